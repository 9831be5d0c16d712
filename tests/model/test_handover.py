"""statsmodels and pygam refit the full model and find what we found."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import predconf as pc


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 400
    age, z, site = rng.uniform(20, 80, n), rng.random(n), rng.integers(4, size=n)
    school = rng.integers(60, size=n)
    effect = np.sin(age / 10) + np.sin(4 * z) + site / 4 + np.sin(school) - 0.5
    pred = effect + rng.normal(size=n)
    y = effect / 2 + pred / 2 + rng.normal(size=n)
    frame = {
        "y": y,
        "case": y > 0,
        "count": rng.poisson(np.exp(1 + y / 4)),
        "cost": rng.gamma(10, np.exp(y / 8)),
        "kind": np.array(list("xyz"))[np.digitize(y, [-0.5, 0.5])],
        "pred": np.append(np.nan, pred[1:]),
        "age": age,
        "z": z,
        "site": np.array(list("abcd"))[site],
        "sex": rng.choice(list("fm"), n),
        "school": school,
        "w": rng.integers(1, 4, n),
    }
    return pd.DataFrame(frame, index=np.arange(n) + 1000)


@pytest.mark.parametrize("fitting", [{}, {"cov_type": "HC3"}, {"groups": "school"}])
@pytest.mark.parametrize(
    "formula, options",
    [
        ("y ~ pred + bs(age, df=4) + site", {}),
        ("y ~ pred * sex + relevel(site, 'c') + age + I(2 * age)", {"weights": "w"}),
        ("y ~ 0 + site + pred + offset(z)", {}),
        ("y ~ pred", {}),
        ("case ~ pred + age + site", {"family": "binomial", "link": "cloglog", "weights": "w"}),
        ("count ~ pred + site", {"family": "quasipoisson", "offset": "z"}),
        ("cost ~ pred + age", {"family": "gamma"}),
        ("kind ~ pred + age + site", {"family": "multinomial"}),
    ],
)
def test_statsmodels_without_smooths(data, formula, options, fitting):
    ours = pc.glm(formula, data, **options).fit(**fitting)
    theirs = ours.to_statsmodels()
    assert theirs.cov_type == ours.cov_type
    assert list(theirs.params.index) == list(ours.params.dropna().index)
    assert_allclose(theirs.params, ours.params.dropna(), rtol=1e-6)
    assert_allclose(theirs.bse, ours.bse.dropna(), rtol=1e-6)
    if "groups" not in fitting:
        assert_allclose(theirs.pvalues, ours.pvalues.dropna(), rtol=1e-5)
    assert_allclose(theirs.predict(), ours.fittedvalues, rtol=1e-6)
    assert "pred" in str(theirs.summary())


SMOOTH = [
    ("y ~ pred + s(age) + site", {}),
    ("y ~ pred + s(age) + s(z, k=6)", {"weights": "w"}),
    ("y ~ pred + pred:sex + sex + s(age, by=sex, k=8)", {}),
    ("y ~ pred + te(age, z) + s(site, bs='re')", {}),
    ("y ~ pred + s(school, bs='re') + site", {}),
    ("case ~ pred + s(age) + site", {"family": "binomial"}),
    ("count ~ pred + s(age)", {"family": "poisson"}),
    ("cost ~ pred + s(age)", {"family": "gamma"}),
]


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
@pytest.mark.parametrize(
    "formula, options", [*SMOOTH, ("count ~ pred + s(age)", {"family": "poisson", "offset": "z"})]
)
def test_statsmodels_with_smooths(data, formula, options, cov_type):
    ours = pc.glm(formula, data, **options).fit(cov_type)
    theirs = ours.to_statsmodels()
    assert theirs.fittedvalues.index.equals(ours.fittedvalues.index)
    assert_allclose(theirs.fittedvalues, ours.fittedvalues, rtol=1e-6)
    assert theirs.df_resid == pytest.approx(ours.df_resid)
    for member in ("params", "bse", "pvalues"):
        assert_allclose(getattr(theirs, member)["pred"], getattr(ours, member)["pred"], rtol=1e-5)
    assert_allclose(theirs.params, ours.params[theirs.params.index], rtol=1e-5, atol=1e-8)
    assert_allclose(theirs.bse, ours.bse[theirs.params.index], rtol=1e-3)


@pytest.mark.parametrize(
    "formula, options",
    [
        ("y ~ pred * sex + bs(age, df=4) + site + I(2 * pred)", {}),
        ("y ~ pred + s(age) + s(school, bs='re') + sex", {}),
        ("count ~ pred + s(age) + offset(z)", {"family": "negbin"}),
        ("kind ~ pred + scale(age) + site", {"family": "multinomial"}),
    ],
)
def test_statsmodels_predicts_from_the_original_columns(data, formula, options):
    ours = pc.glm(formula, data, **options).fit()
    theirs = pickle.loads(pickle.dumps(ours.to_statsmodels()))
    new = data[:6].drop(columns=["y", "count", "kind"])  # The first row lacks its prediction.
    assert theirs.predict(new).index.equals(new.index)
    assert_allclose(theirs.predict(new), ours.predict(new), rtol=1e-5)
    if not options:
        assert_allclose(theirs.get_prediction(new[1:]).predicted_mean, ours.predict(new[1:]))
    with pytest.raises(pc.PredconfError, match="age"):
        theirs.predict(new.drop(columns="age"))


def test_statsmodels_analysis_of_variance(data):
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    formula = "y ~ sex + site + pred + pred:sex + age"
    theirs = pc.ols(formula, data).fit().to_statsmodels()
    for kind in (2, 3):
        expected = anova_lm(ols(formula, data).fit(), typ=kind)
        found = anova_lm(theirs, typ=kind).rename({"sex:pred": "pred:sex"})
        assert_allclose(found.loc[expected.index], expected)
    weighted = pc.ols("y ~ site + pred", data, weights="w").fit()
    sequential = anova_lm(weighted.to_statsmodels())
    assert sequential.loc["pred", "F"] == pytest.approx(weighted.test("t").statistic ** 2)


def test_statsmodels_going_astray_is_reported(data):
    res = pc.ols("y ~ pred + age + I(age**2) + I(age**3)", data.eval("age = age * 3e4")).fit()
    with pytest.warns(pc.PredconfWarning, match="does not reproduce"):
        res.to_statsmodels()


@pytest.mark.parametrize("formula, options", [*SMOOTH, ("y ~ pred + age + site", {})])
def test_pygam(data, formula, options):
    pytest.importorskip("pygam")
    ours = pc.glm(formula, data, **options).fit()
    theirs = ours.to_pygam()
    # Its splines are of another kind, so the two fits are close and no more.
    gap = theirs.predict_mu(theirs.exog) - ours.fittedvalues
    assert gap.std() < 0.05 * ours.fittedvalues.std()
    assert theirs.statistics_["edof"] == pytest.approx(ours.nobs - ours.df_resid, abs=0.5)
    for place, name in enumerate(theirs.exog):
        if name.startswith(("pred", "site[")):
            assert theirs.coef_[place] == pytest.approx(ours.params[name], abs=0.1 * ours.bse[name])


def test_pygam_under_the_inverse_link_gives_the_same_fit_or_none(data):
    pytest.importorskip("pygam")
    skewed = data.assign(cost=np.random.default_rng(0).gamma(0.7, np.exp(data["y"] / 8)))
    ours = pc.glm("cost ~ pred + age", skewed, family="gamma").fit()
    assert_allclose(ours.to_pygam().coef_[:2], ours.params[["pred", "age"]], rtol=1e-4)
    tiny = pc.glm("I(cost / 1e8) ~ pred + age", skewed, family="gamma").fit()
    with pytest.raises(pc.PredconfError, match="does not reproduce"):
        tiny.to_pygam()


def test_what_cannot_be_handed_over(data, monkeypatch):
    with pytest.raises(pc.PredconfError, match="multinomial logistic model takes neither"):
        pc.mnlogit("kind ~ pred + s(age)", data).fit().to_statsmodels()
    with pytest.raises(pc.PredconfError, match="probit link"):
        pc.glm("case ~ pred", data, family="binomial", link="probit").fit().to_pygam()
    with pytest.raises(pc.PredconfError, match="no offset"):
        pc.ols("y ~ pred + offset(z)", data).fit().to_pygam()
    monkeypatch.setitem(sys.modules, "pygam", None)
    with pytest.raises(pc.PredconfError, match=r"predconf\[pygam\]"):
        pc.ols("y ~ pred", data).fit().to_pygam()
