"""Out-of-fold predictions of models that learned nothing, and of some that learned too well."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import LeaveOneOut

import predconf as pc

N, FORMULA = 60, "y ~ pred + age"


def cohort():
    rng = np.random.default_rng(0)
    age, X = rng.normal(size=N), rng.normal(size=(N, 2))
    y = age + X[:, 0] + rng.normal(size=N)
    columns = {"y": y, "age": age, "real": X[:, 0], "row": np.arange(N)}
    return X, pd.DataFrame(columns | {"case": 1 * (y > 0.3), "grade": np.digitize(y, [-1, 1])})


X, DATA = cohort()


def of_others(values, folds, summary=np.mean):
    return np.array([summary(np.asarray(values)[folds != fold]) for fold in folds])


def assert_adds_nothing(results, cause):
    assert results.partition[["prediction", "shared"]].abs().max() < 1e-9
    assert np.isnan(results.test().pvalue)
    assert cause in results.summary().finding


ROW, THREES = np.arange(N), np.arange(N) // 3
MEANS = of_others(DATA["y"], ROW)
DEGENERATE = {
    "mean": (FORMULA, MEANS, ROW),
    "folds not kept": (FORMULA, MEANS, True),
    "median": (FORMULA, of_others(DATA["y"], ROW, np.median), ROW),
    "other units": (FORMULA, 100 * MEANS + 7, ROW),
    "a feature in a few folds": (FORMULA, MEANS - (ROW % 20 == 0) * DATA["y"] / 5, ROW),
    "spline": ("y ~ bs(pred, df=4) + age", MEANS, ROW),
    "three out": (FORMULA, of_others(DATA["y"], THREES), THREES),
    "probability": ("case ~ qlogis(pred) + age", of_others(DATA["case"], ROW), ROW),
    "log odds": ("case ~ pred + age", logit(of_others(DATA["case"], THREES)), THREES),
}


@pytest.mark.parametrize("formula, pred, folds", DEGENERATE.values(), ids=DEGENERATE)
def test_the_mean_of_the_other_rows_adds_nothing(formula, pred, folds):
    constructor = pc.logit if formula.startswith("case") else pc.ols
    with pytest.warns(pc.PredconfWarning, match="mean of the other rows"):
        results = constructor(formula, DATA.assign(pred=pred)).fit(folds=folds)
    assert_adds_nothing(results, "mean of the other rows")


@pytest.mark.parametrize(
    "estimator, outcome, family",
    [
        (Lasso(10), "y", "gaussian"),
        (DummyClassifier(), "case", "binomial"),
        (DummyClassifier(), "grade", "multinomial"),
        (DummyClassifier(), "grade", "ordinal"),
    ],
)
def test_nor_does_it_in_cross_validate(estimator, outcome, family):
    formula = f"{outcome} ~ pred + age"
    results = pc.cross_validate(estimator, X, formula, DATA, family=family, cv=LeaveOneOut())
    assert_adds_nothing(results, "mean of the other rows")
    assert results.folds["prediction"].abs().max() < 1e-9


@pytest.mark.parametrize("count", [5, 12])
def test_a_prediction_that_is_constant_within_folds_names_them(count):
    data = DATA.assign(pred=np.sin(ROW % count))
    with pytest.warns(pc.PredconfWarning, match="constant within each fold"):
        results = pc.ols(FORMULA, data).fit(folds=ROW % count)
    assert_adds_nothing(results, "constant within each fold")


def test_real_predictions_in_small_folds_are_not_taken_for_idle():
    # Its coefficients are so shrunk that it stays close to the mean of the other rows.
    confounded = DATA.assign(y=DATA["y"] + 20 * DATA["age"])
    close = confounded.assign(pred=of_others(confounded["y"], ROW) + DATA["real"] / 5)
    assert pc.ols(FORMULA, close).fit(folds="row").test().pvalue < 0.05
    falling = pc.ols(FORMULA, DATA.assign(pred=-DATA["real"] / 1000))
    assert falling.fit(folds="row", expect="negative").test().pvalue < 0.05
    visits = pd.concat([DATA, DATA.assign(y=DATA["y"] + np.sin(ROW))], ignore_index=True)
    by_subject = pc.ols(FORMULA, visits.assign(pred=visits["real"]))
    assert by_subject.fit(folds="row", groups="row").test().pvalue < 0.05


def test_compare_and_screen_do_not_rank_it_first():
    data = DATA.assign(idle=MEANS, weak=MEANS * 100 + X[:, 1])
    names = ["idle", "weak", "real"]
    with pytest.warns(pc.PredconfWarning, match="mean of the other rows"):
        compared = pc.compare(FORMULA, data, names, folds="row", n_resamples=39, rng=0)
    assert compared.to_frame().loc["weak", "delta"] == 0
    deltas = compared.to_frame()["delta_formula"]
    assert deltas["idle"] == 0 < deltas["real"] < deltas["weak"]
    assert compared.summary().finding.startswith("real adds most")
    screened = pc.screen(FORMULA, data, names, folds="row").to_frame()
    assert screened.loc["idle", ["delta", "note"]].tolist() == [0, "the mean of the other rows"]


@pytest.mark.parametrize("gap", [0, 1])
def test_separation_is_flagged_under_folds(gap):
    data = DATA.assign(pred=expit(4 * (DATA["y"] - 0.3)) + gap * DATA["case"])
    with pytest.warns(pc.PredconfWarning, match="separated by 'pred'"):
        results = pc.logit("case ~ pred + age", data).fit(folds=ROW % 3)
    assert [flag.code for flag in results.summary().flags] == ["separation_in_folds"]
    assert results.test().pvalue < 0.01


@pytest.mark.parametrize(
    "ask",
    [
        "pc.cross_validate(estimator, X, FORMULA, data, missing='raise')",
        "pc.cross_validate(estimator, X, FORMULA, data.to_dict('list'), cv=cv)",
        "pc.regions.roi(X, labels, FORMULA, data, n_resamples=0, estimator=estimator)",
        "pc.ols(FORMULA, data, weights=weights).fit()",
        "pc.compare(FORMULA, data, predictions, n_resamples=39, rng=0)",
    ],
)
def test_advice_to_drop_a_row_runs_and_cures(ask):
    far = X.copy()
    far[7, 0] = 300
    names = {"pc": pc, "pd": pd, "FORMULA": FORMULA, "estimator": Ridge(), "labels": ["a", "a"]}
    names |= {"X": far, "predictions": far, "cv": ROW % 3, "weights": np.ones(N)}
    names["data"] = DATA.assign(pred=far[:, 0]).set_axis([f"p{x}" for x in ROW])
    [flag] = (x for x in eval(ask, names).summary().flags if x.check.startswith("influence"))
    cured = eval(flag.advice, names).summary()
    assert "59 used" in str(cured)
    assert not [x for x in cured.flags if x.check.startswith("influence")]
