"""statsmodels, patsy and NIST as oracles."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn import metrics

import predconf as pc

LINKS = sm.families.links
pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 300
    age, z, pred = rng.uniform(20, 80, n), rng.random(n), rng.normal(size=n)
    y = np.sin(age / 10) + pred / 2 + rng.normal(size=n)
    return pd.DataFrame(
        {
            "y": y,
            "case": (y > 0).astype(int),
            "count": rng.poisson(np.exp(1 + y / 4)),
            "cost": rng.gamma(10, np.exp(y / 8)),
            "kind": np.digitize(y, [-0.5, 0.5]),
            "pred": pred,
            "age": age,
            "age at scan": age,
            "z": z,
            "site": rng.choice(list("abcd"), n).astype(object),
            "sex": rng.choice(list("fm"), n).astype(object),
            "dose": rng.choice([1, 2, 4], n),
            "w": rng.integers(1, 4, n),
        }
    )


def assert_same_coefficients(ours, theirs):
    names = theirs.params.index
    assert sorted(ours.params.index) == sorted(names)
    for member in ("params", "bse", "tvalues", "pvalues"):
        assert_allclose(getattr(ours, member).loc[names], getattr(theirs, member), rtol=1e-6)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1", "HC2", "HC3"])
def test_weighted_least_squares(data, cov_type):
    formula = "y ~ pred + age * sex + site"
    ours = pc.ols(formula, data, weights="w").fit(cov_type)
    theirs = smf.wls(formula, data, weights=data["w"]).fit(cov_type=cov_type, use_t=True)
    assert_same_coefficients(ours, theirs)
    assert_allclose(ours.conf_int(0.1).loc[theirs.params.index], theirs.conf_int(0.1), rtol=1e-6)
    assert_allclose(ours.resid, theirs.resid, rtol=1e-6)
    assert ours.explained["full"] == pytest.approx(theirs.rsquared)
    assert 1 - ours.adjusted_partition["unexplained"] == pytest.approx(theirs.rsquared_adj)
    assert (ours.nobs, ours.df_resid) == (theirs.nobs, theirs.df_resid)


def test_type_two_anova(data):
    formula = "y ~ pred + age * sex + site"
    theirs = sm.stats.anova_lm(smf.ols(formula, data).fit(), typ=2).drop(["pred", "Residual"])
    ours = pc.ols(formula, data).fit().anova().loc[theirs.index]
    assert_allclose(ours[["deviance", "df", "statistic", "pvalue"]], theirs, rtol=1e-6)


@pytest.mark.parametrize(
    "outcome, family",
    [
        ("case", sm.families.Binomial()),
        ("case", sm.families.Binomial(LINKS.Probit())),
        ("case", sm.families.Binomial(LINKS.CLogLog())),
        ("count", sm.families.Poisson()),
        ("count", sm.families.Poisson(LINKS.Sqrt())),
        ("cost", sm.families.Gamma()),
        ("cost", sm.families.Gamma(LINKS.Log())),
        ("cost", sm.families.Gaussian(LINKS.Log())),
    ],
)
def test_family_objects(data, outcome, family):
    formula, offset = f"{outcome} ~ pred + age + site", data["z"] / 100
    ours = pc.glm(formula, data, family=family, weights="w", offset=offset).fit()
    model = smf.glm(formula, data, family=family, var_weights=data["w"], offset=offset)
    theirs = model.fit(tol=1e-12, tol_criterion="params", use_t=outcome == "cost")
    assert_same_coefficients(ours, theirs)
    assert_allclose(ours.fittedvalues, theirs.fittedvalues, rtol=1e-6)
    assert ours.explained["full"] == pytest.approx(1 - theirs.deviance / theirs.null_deviance)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_multinomial(data, cov_type):
    formula = "kind ~ pred + age + site"
    theirs = smf.mnlogit(formula, data).fit(cov_type=cov_type, disp=False)
    ours = pc.mnlogit(formula, data).fit(cov_type)
    assert_same_coefficients(ours, theirs)
    assert ours.explained["full"] == pytest.approx(theirs.prsquared)


@pytest.mark.parametrize(
    "terms",
    [
        "Q('age at scan')",
        "C(site, Treatment('c'))",
        "C(site, Treatment(reference='c'))",
        "C(site, Treatment(1))",
        "C(site, Treatment(-1))",
        "C(site, levels=['d', 'b', 'a', 'c'])",
        "C(site, Sum)",
        "C(site, Helmert)",
        "C(site, Diff)",
        "C(site, Poly)",
        "C(site, [[1, 0], [0, 1], [0, 0], [-1, -1]])",
        "C(dose)",
        "center(age) + standardize(z)",
        "np.log(age) + I(z ** 2)",
        "I(age > 50)",
        "bs(age, df=6)",
        "bs(age, df=4, degree=1)",
        "bs(age, knots=[40, 60], lower_bound=0, upper_bound=100)",
        "cr(age, df=5, constraints='center')",
        "cc(age, df=4, constraints='center')",
        "sex * bs(age, df=4)",
        "site / age",
        "(age + z + sex) ** 2 - age:z",
    ],
)
def test_patsy_spellings_give_its_coefficients(data, terms):
    ours = pc.ols(f"y ~ pred + {terms}", data).fit()
    theirs = sm.OLS(*patsy.dmatrices(f"y ~ pred + {terms}", data)).fit()
    assert_allclose(np.sort(ours.params), np.sort(theirs.params), rtol=1e-6)
    assert_allclose(np.sort(ours.bse), np.sort(theirs.bse), rtol=1e-6)


@pytest.mark.parametrize(
    "terms",
    [
        "cr(age, df=5)",
        "cr(age, knots=[40, 60])",
        "cc(age, df=5)",
        "bs(age, df=6, include_intercept=True)",
        "te(cr(age, df=3), cc(z, df=3))",
        "te(cr(age, df=3), cr(z, df=3), constraints='center')",
        "site:sex",
        "site:sex:age + sex",
    ],
)
def test_patsy_spellings_give_its_model(data, terms):
    ours = pc.ols(f"y ~ pred + {terms}", data).fit()
    y, columns = patsy.dmatrices(f"y ~ pred + {terms}", data)
    coef, _, rank, _ = np.linalg.lstsq(columns, y[:, 0], rcond=1e-10)
    assert_allclose(ours.fittedvalues, columns @ coef, rtol=1e-6)
    assert ours.df_resid == len(data) - rank


def test_longley_to_nine_digits():
    """The certified values of NIST's Statistical Reference Datasets."""
    certified = {
        "Intercept": (-3482258.63459582, 890420.383607373),
        "GNPDEFL": (15.0618722713733, 84.9149257747669),
        "GNP": (-0.358191792925910e-01, 0.334910077722432e-01),
        "UNEMP": (-2.02022980381683, 0.488399681651699),
        "ARMED": (-1.03322686717359, 0.214274163161675),
        "POP": (-0.511041056535807e-01, 0.226073200069370),
        "YEAR": (1829.15146461355, 455.478499142212),
    }
    data, columns = sm.datasets.longley.load_pandas().data, list(certified)[1:]
    for prediction in columns:
        res = pc.ols(f"TOTEMP ~ {' + '.join(columns)}", data, prediction=prediction).fit()
        assert_allclose(np.c_[res.params, res.bse], list(certified.values()), rtol=1e-9)
        assert res.explained["full"] == pytest.approx(0.995479004577296, rel=1e-9)


def test_raw_performance(data):
    data = data.assign(p=np.round(1 / (1 + np.exp(-data["pred"])), 1))
    scores = pc.ols("y ~ pred + age", data, weights="w").fit().performance
    assert scores["r2"] == pytest.approx(metrics.r2_score(data.y, data.pred, sample_weight=data.w))
    scores = pc.logit("case ~ p + age", data, prediction="p", weights="w").fit().performance
    for name, score in (("auc", metrics.roc_auc_score), ("brier", metrics.brier_score_loss)):
        assert scores[name] == pytest.approx(score(data.case, data.p, sample_weight=data.w))
