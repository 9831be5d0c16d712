"""What must hold for every model, on seeded random data."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import predconf as pc

OUTCOMES = {
    "gaussian": "y",
    "binomial": "case",
    "poisson": "count",
    "gamma": "cost",
    "multinomial": "kind",
}
TERMS = {
    "plain": ["pred", "age", "site", "sex"],
    "splines": ["pred", "bs(age, df=4)", "ns(motion, df=2)", "site"],
    "interactions": ["pred", "pred:sex", "sex", "age", "sex:age", "site"],
    "smooth": ["pred", "s(age)", "site"],
    "smooths": ["pred", "s(age, k=8)", "s(motion, k=6)", "sex"],
    "smooth and block": ["pred", "pred:sex", "sex", "s(age, k=8)"],
    "smooth and curve": ["poly(pred, 2)", "s(age, k=8)"],
    "by": ["pred", "sex", "s(age, k=6, by=sex)"],
    "tensor": ["pred", "te(age, motion, k=4)"],
    "random": ["pred", "s(site, bs='re')", "s(age, k=6)"],
    "many levels": ["pred", "s(school, bs='re')", "sex"],
}
MODELS = [(x, terms) for x in ("gaussian", "binomial") for terms in TERMS] + [
    (x, terms)
    for x in ("poisson", "gamma", "multinomial")
    for terms in ("plain", "interactions", "smooths", "random")
]


def simulate(seed, n=400, strength=0.4):
    rng = np.random.default_rng(seed)
    age, motion = rng.uniform(20, 80, n), rng.exponential(size=n)
    site, sex, school = (rng.integers(count, size=n) for count in (4, 2, 55))
    effect = np.sin(age / 10) + np.cos(motion) / 2 + site / 4 - sex / 2 + np.sin(school) / 2
    signal = rng.normal(size=n)
    eta = effect - effect.mean() + strength * signal
    utilities = np.stack([0 * eta, eta, -eta / 2]) + rng.gumbel(size=(3, n))
    return pd.DataFrame(
        {
            "y": eta + rng.normal(size=n),
            "case": rng.random(n) < expit(eta),
            "count": rng.poisson(np.exp(eta / 2)),
            "cost": rng.gamma(5, np.exp(eta / 3)),
            "kind": np.array(list("xyz"))[utilities.argmax(axis=0)],
            "pred": effect + signal,
            "age": age,
            "motion": motion,
            "site": np.array(list("abcd"))[site],
            "sex": np.array(list("fm"))[sex],
            "school": school,
            "group": rng.integers(25, size=n),
        }
    )


def fit(family, terms, data, **options):
    formula = f"{OUTCOMES[family]} ~ {' + '.join(terms)}"
    link = "log" if family == "gamma" else None
    return pc.glm(formula, data, family=family, link=link).fit(**options)


def answer(res):
    first = res._analysis.first
    robust = first.nested.test(replace(first.dependence, cov_type="HC3").covariance(first.full))
    return [*res.adjusted_partition, res.partial_corr, res.test().statistic, robust.statistic]


def reversed_levels(values):
    return pd.Categorical(values, sorted(set(values), reverse=True))


@pytest.mark.filterwarnings("ignore:There are only")
@pytest.mark.parametrize("family, name", MODELS)
def test_invariances(family, name):
    terms, data = TERMS[name], simulate(MODELS.index((family, name)))
    res = fit(family, terms, data)
    assert res.partition.sum() == pytest.approx(1, abs=1e-12)
    assert res.adjusted_partition.sum() == pytest.approx(1, abs=1e-12)
    added = res.explained["full"] - res.explained["confounds"]
    assert res.partition["prediction"] == pytest.approx(added, abs=1e-12)
    assert res.partial_r2 == pytest.approx(added / (1 - res.explained["confounds"]))
    # As in R, a model of pred:sex without sex depends on where the prediction is zero.
    origin = 0 if "pred:sex" in terms else 50
    variants = {
        "row order": (terms, data.sample(frac=1, random_state=0)),
        "term order": (terms[::-1], data),
        "units": (
            terms,
            data.assign(
                age=1e9 + 3e7 * data["age"],
                motion=data["motion"] / 1e9,
                pred=(data["pred"] + origin) / 1e8,
                y=1e8 + 1e6 * data["y"],
                cost=data["cost"] / 1e6,
            ),
        ),
        "reference": (
            terms,
            data.assign(**{x: reversed_levels(data[x]) for x in ("site", "sex", "school", "kind")}),
        ),
    }
    # REML is iterated to a tolerance, where everything else is solved to rounding error.
    tolerance = 1e-5 if any(x.startswith(("s(", "te(")) for x in terms) else 1e-7
    for change, variant in variants.items():
        other = answer(fit(family, *variant))
        assert_allclose(other, answer(res), rtol=tolerance, atol=tolerance / 10, err_msg=change)


@pytest.mark.filterwarnings("ignore:There are only")
@pytest.mark.parametrize("family, name", MODELS)
def test_useless_prediction_never_lowers_the_fit(family, name):
    """The increment is checked against the fits themselves, as the reported one is clipped."""
    data = simulate(100 + MODELS.index((family, name)), strength=0)
    res = fit(family, TERMS[name], data)
    fits = res._analysis.first
    drop = fits.baseline.fit.penalized_deviance - fits.full.penalized_deviance
    assert drop > 0
    assert res.partition["prediction"] == pytest.approx(drop / fits.deviances[0])


@pytest.mark.parametrize("family, name", [x for x in MODELS if x[1] in ("smooths", "random")])
def test_coefficient_agrees_with_the_test(family, name):
    for options in ({}, {"cov_type": "HC3"}, {"groups": "group"}):
        res = fit(family, TERMS[name], simulate(1), **options)
        if family != "multinomial":
            assert res.pvalues["pred"] == pytest.approx(res.test("t").pvalue)
        assert 0 < res.test("formula").pvalue < 0.05
        assert res.anova().loc["prediction", "pvalue"] == pytest.approx(res.test("formula").pvalue)


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
def test_whole_weights_are_repeated_rows(family):
    data, counts = simulate(2), np.resize([1, 2, 3], 400)
    formula = f"{OUTCOMES[family]} ~ pred + age + site"
    weighted = pc.glm(formula, data, family=family, weights=counts).fit()
    repeated = pc.glm(formula, data.loc[data.index.repeat(counts)], family=family).fit()
    assert_allclose(weighted.partition, repeated.partition)
    assert_allclose(weighted.bse, repeated.bse)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_data_that_span_many_chunks(family):
    small, formula = simulate(7), f"{OUTCOMES[family]} ~ pred + bs(age, df=3) + C(school)"
    small = small.assign(school=small["school"] % 10, w=small["group"] % 3 + 1)
    large = pd.concat([small] * 200)
    one = pc.glm(formula, small, family=family, weights="w", offset="motion").fit("HC0")
    many = pc.glm(formula, large, family=family, weights="w", offset="motion").fit("HC0")
    assert_allclose(many.partition, one.partition, rtol=1e-7)
    assert_allclose(many.bse * np.sqrt(200), one.bse, rtol=1e-6)


@pytest.mark.parametrize("name", ["plain", "smooth", "random"])
def test_units_of_the_weights_do_not_matter(name):
    data, formula = simulate(3), "y ~ " + " + ".join(TERMS[name])
    small, large = (pc.ols(formula, data, weights=x * data["age"]).fit() for x in (1e-9, 1e9))
    assert_allclose(answer(small), answer(large), rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}, {"groups": "group"}])
def test_two_classes_are_a_logistic_model(options):
    data, formula = simulate(4), "case ~ pred + age + site"
    several, binary = (
        model(formula, data).fit(correct=False, **options) for model in (pc.mnlogit, pc.logit)
    )
    assert_allclose(answer(several)[:4], answer(binary)[:4])
    assert_allclose(several.params[True], binary.params, rtol=1e-6)
    assert_allclose(several.bse[True], binary.bse, rtol=1e-6)
    assert several.test().pvalue == pytest.approx(binary.test().pvalue)
    assert_allclose(answer(several)[4:], answer(binary)[4:], rtol=1e-6)


def test_probabilities_that_sum_to_one_lose_a_column():
    data = simulate(5)
    odds = np.exp(np.outer(data["pred"], [0, 1, -0.5]))
    data[["px", "py", "pz"]] = odds / odds.sum(axis=1, keepdims=True)
    three = pc.mnlogit("kind ~ px + py + pz + age", data, prediction=["px", "py", "pz"]).fit()
    two = pc.mnlogit("kind ~ py + pz + age", data, prediction=["py", "pz"]).fit()
    assert three.test().df == 4
    assert_allclose(answer(three), answer(two), rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_random_intercepts_leave_the_prediction_nothing_between_levels(family):
    data = simulate(6)
    shifted = data.assign(pred=data["pred"] + 5 * np.cos(data["school"]))
    terms = TERMS["many levels"]
    results = [fit(family, terms, table).test().statistic for table in (data, shifted)]
    assert results[0] == pytest.approx(results[1], rel=1e-3)
