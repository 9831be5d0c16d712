import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import predconf as pc

FORMULA = "y ~ pred + age + dose"
SHAPES = {
    "a curve in age": lambda data: data["age"] ** 2,
    "the interaction of age by dose": lambda data: data["age"] * data["dose"],
    "nonlinear effects": lambda data: 2 * np.cos(1.5 * data["age"]) * np.sin(data["dose"]),
}


def sample(shape, rows=300):
    """The first column is real, and ten more follow only the shape, as the outcome does."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["age", "dose"])
    shared, (signal, noise) = shape(data).to_numpy(), rng.normal(size=(2, rows))
    X = rng.normal(size=(rows, 11)) + np.column_stack([signal, *[0.7 * shared] * 10])
    return data.assign(y=data["age"] + shared + signal + noise), X


@pytest.mark.parametrize("name", SHAPES)
def test_a_shared_shape_is_corrected_and_the_real_column_stays(name):
    data, X = sample(SHAPES[name])
    options = {"n_resamples": 199, "rng": 0}
    results = pc.screen(FORMULA, data, X, **options)
    table = results.to_frame()
    typed = pc.screen(FORMULA, data, X, correct=False, **options).to_frame()
    assert (typed["status"] == "significant").all()
    assert table["status"].tolist() == ["survives"] + ["explained"] * 10
    assert table["corrected_for"].str.contains(name).all()
    assert_allclose(table[["delta_formula", "pvalue_formula"]], typed[["delta", "pvalue"]])
    for column in ("pvalue", "pvalue_fdr", "pvalue_perm", "pvalue_fwer"):
        assert (table[column] >= typed[column]).all()
    assert ((table["low"] > 0) == (table["pvalue"] <= 0.05)).all()
    assert (table["delta"].between(table["low"], table["high"])).all()
    assert results.summary().finding.startswith("1 of 11 ")
    assert str(pickle.loads(pickle.dumps(results)).summary()) == str(results.summary())


def test_the_corrected_increment_is_that_of_the_spline():
    data, X = sample(SHAPES["a curve in age"])
    table = pc.screen(FORMULA, data, X).to_frame()
    spline = pc.screen("y ~ pred + bs(age, df=7) + dose", data, X, correct=False).to_frame()
    assert_allclose(table["delta"], spline["delta"])


@pytest.mark.parametrize("name", SHAPES)
def test_many_outcomes_and_clusters_are_corrected(name):
    data, X = sample(SHAPES[name])
    Y = data[["y"]].to_numpy() + np.random.default_rng(1).normal(size=X.shape)
    options = {"outcomes": Y, "adjacency": "sequence", "n_resamples": 99, "rng": 0}
    table = pc.screen(FORMULA, data.drop(columns="y"), X, **options).to_frame()
    assert table["status"].tolist() == ["survives"] + ["explained"] * 10


@pytest.mark.parametrize("with_outcomes", [False, True])
def test_unequal_variances_get_the_hc3_tests_of_statsmodels(with_outcomes):
    rng = np.random.default_rng(0)
    age = rng.normal(size=200)
    noise = rng.normal(size=(200, 41)) * np.exp(0.6 * age)[:, None]
    data, X = pd.DataFrame({"age": age, "y": age + noise[:, 0]}), noise[:, 1:]
    outcomes = np.tile(data[["y"]], 40) if with_outcomes else None
    table = pc.screen("y ~ pred + age", data, X, outcomes=outcomes).to_frame()
    fits = (smf.ols("y ~ pred + age", data.assign(pred=column)) for column in X.T)
    t = np.array([fit.fit(cov_type="HC3").tvalues["pred"] for fit in fits])
    left = X - np.polynomial.polynomial.polyval(age, np.polyfit(age, X, 1)[::-1]).T
    robust = 2 * stats.t.sf(np.abs(t), (left**2).sum(axis=0) ** 2 / (left**4).sum(axis=0))
    assert_allclose(table["pvalue"], np.maximum(robust, table["pvalue_formula"]))
    assert (table["pvalue_formula"] <= 0.05).sum() > 2 * (table["pvalue"] <= 0.05).sum()
    assert (table["corrected_for"] == "unequal variances").all()


@pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
@pytest.mark.parametrize(
    "fault", ["dependence within family", "overdispersion", "sampling weights", "cross-validation"]
)
def test_a_fault_of_the_design_is_corrected_as_in_a_single_fit(fault):
    rng, family = np.random.default_rng(0), np.arange(240) // 6
    data, X = pd.DataFrame({"age": rng.normal(size=240)}), rng.normal(size=(240, 4))
    data["y"], options = rng.normal(size=240) + X[:, 0] / 2, {}
    if fault == "overdispersion":
        data["y"], options = rng.poisson(np.exp(1 + data["y"])), {"family": "poisson"}
    elif fault == "sampling weights":
        data["y"] = data["y"] > 0
        options = {"family": "binomial", "weights": rng.uniform(50, 500, 240)}
    elif fault == "cross-validation":
        data["fold"] = family % 5
    else:
        X += 2 * rng.normal(size=(40, 4))[family]
        data = data.assign(family=family, y=data["y"] + 2 * rng.normal(size=40)[family])
    table = pc.screen("y ~ pred + age", data, X, n_resamples=19, rng=0, **options).to_frame()
    assert table["corrected_for"].str.contains(fault).all()
    top = table["pvalue_formula"].idxmin()
    single = pc.glm("y ~ pred + age", data.assign(pred=X[:, top]), **options).fit()
    assert table.loc[top, "pvalue"] == pytest.approx(single.pvalue, rel=1e-5)


def test_imputations_share_the_correction():
    data, X = sample(SHAPES["a curve in age"])
    stack = pd.concat([data.assign(copy=number) for number in (1, 2)], ignore_index=True)
    table = pc.screen(FORMULA, stack, np.vstack([X, X])[:, :3], imputations="copy").to_frame()
    assert table["status"].tolist() == ["survives", "explained", "explained"]


def test_a_subset_is_the_screen_of_those_rows():
    data, X = sample(SHAPES["a curve in age"])
    rows = (data["dose"] > -0.5).to_numpy()
    table = pc.screen(FORMULA, data, X, subset=rows).to_frame()
    pd.testing.assert_frame_equal(table, pc.screen(FORMULA, data[rows], X[rows]).to_frame())
