"""The scikit-learn scorer of the increment."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.feature_selection import RFECV
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import predconf as pc

FORMULA = "y ~ pred + age + site"


class Column(RegressorMixin, BaseEstimator):
    """It predicts one column of X, whatever it was trained on."""

    def __init__(self, place=0, factor=1):
        self.place, self.factor = place, factor

    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        return self.factor * np.asarray(X)[:, self.place]


def cohort(n):
    rng = np.random.default_rng(0)
    age, real, noise = rng.normal(size=(3, n))
    y = 1.2 * age + 0.6 * real + rng.normal(size=n)
    columns = {"y": y, "age": age, "site": rng.choice(list("abc"), n), "case": 1 * (y > 0)}
    columns |= {"grade": np.digitize(y, [-1, 1]), "count": rng.poisson(np.exp(y / 3))}
    columns |= {"time": rng.exponential(np.exp(-y / 2)), "status": rng.choice(3, n)}
    columns |= {"set": np.arange(n) // 4, "w": rng.integers(1, 4, n)}
    data = pd.DataFrame(columns, [f"PATIENT-{x}" for x in range(n)])
    data["best"] = 1 * (data["y"] == data.groupby("set")["y"].transform("max"))
    X = pd.DataFrame({"real": real, "aged": age + noise / 10, "noise": rng.normal(size=n)})
    return X.set_axis(data.index), data


X, DATA = cohort(240)
LARGE_X, LARGE = cohort(2400)
BEYOND = pc.scorer(FORMULA, DATA)


def test_the_score_is_that_of_a_loop():
    known = np.c_[DATA["age"], pd.get_dummies(DATA["site"]).to_numpy(float)]

    def left(values, known):
        return values - known @ np.linalg.lstsq(known, values)[0]

    errors, own = left(DATA["y"].to_numpy(), known), left(X["real"].to_numpy()[:50], known[:50])
    square = (own @ errors[:50]) ** 2 / (own @ own) / (errors @ errors / 236)
    partial = (square - 1 + np.exp(-square)) / (50 - 4 - 1)
    expected = partial * errors.var() / DATA["y"].var(ddof=0)
    assert BEYOND(Column(), X[:50], DATA["y"][:50]) == pytest.approx(expected)
    assert BEYOND(Column(factor=-1e-3), X[:50][::-1]) == pytest.approx(-expected)
    assert pc.scorer(FORMULA, DATA, expect="negative")(Column(), X[:50]) == pytest.approx(-expected)
    assert BEYOND(Column(factor=0), X[:50]) == 0


@pytest.mark.parametrize(
    "formula, options",
    [
        ("y ~ pred + s(age)", {}),
        ("y ~ bs(pred, df=4) + age", {}),
        ("y ~ exp(pred) + age", {}),
        (FORMULA, {"weights": "w", "weight_type": "frequency"}),
        (FORMULA, {"weights": "w", "offset": "status"}),
        ("case ~ pred + age", {"family": "binomial"}),
        ("count ~ pred + age", {"family": "negbin"}),
        ("grade ~ pred + age", {"family": "ordinal"}),
        ("best ~ pred + age + strata(set)", {"family": "clogit"}),
        ("Surv(time, status) ~ pred + age", {"family": "cox", "cause": 1}),
        ("Surv(time, status) ~ pred + age", {"family": "finegray", "cause": 2}),
    ],
)
def test_on_all_rows_it_is_the_increment(formula, options):
    score = pc.scorer(formula, LARGE, **options)(Column(), LARGE_X)
    results = pc.glm(formula, LARGE.assign(pred=LARGE_X["real"]), **options).fit()
    assert score == pytest.approx(results.partition["prediction"], abs=0.002)
    assert score > 2 * 0.002


@pytest.mark.parametrize("outcome, family", [("y", "gaussian"), ("case", "binomial")])
def test_small_folds_do_not_bias_it(outcome, family):
    beyond = pc.scorer(f"{outcome} ~ pred + age + site", LARGE, family=family)
    folds = [LARGE_X[start : start + 30] for start in range(0, 2400, 30)]
    for model in (Column(0), Column(2)):
        scores = np.array([beyond(model, fold) for fold in folds])
        assert abs(scores.mean() - beyond(model, LARGE_X)) < 2 * scores.std() / np.sqrt(80)


@pytest.mark.parametrize("outcome, family", [("case", "binomial"), ("grade", "multinomial")])
def test_a_classifiers_labels_may_be_any_recoding(outcome, family):
    beyond, y = pc.scorer(f"{outcome} ~ pred + age", DATA, family=family), DATA[outcome]
    scores = [
        beyond(LogisticRegression(tol=1e-8).fit(X, labels), X[:120], labels[:120])
        for labels in (y, 2 - y, y.map({0: "z", 1: "a", 2: "m"}))
    ]
    assert scores == pytest.approx([scores[0]] * 3, rel=1e-4) and scores[0] > 0.03


def test_a_search_picks_real_signal_where_r2_picks_the_confound():
    def best(scoring):
        search = ms.GridSearchCV(Column(), {"place": [0, 1, 2]}, scoring=scoring, cv=3)
        return X.columns[search.fit(X, DATA["y"]).best_params_["place"]]

    assert (best(BEYOND), best("r2")) == ("real", "aged")
    importance = permutation_importance(
        Ridge().fit(X, DATA["y"]), X, DATA["y"], scoring=BEYOND, n_repeats=2, random_state=0
    )
    assert importance.importances_mean[0] > 0.05


def test_arrays_and_rfecv_find_their_rows_by_routing():
    by_index, rows = ms.cross_val_score(Ridge(), X, DATA["y"], scoring=BEYOND), np.arange(240)
    with sklearn.config_context(enable_metadata_routing=True):
        arrays = X.to_numpy(), DATA["y"].to_numpy()
        routed = ms.cross_val_score(Ridge(), *arrays, scoring=BEYOND, params={"rows": rows})
        selector = RFECV(Ridge(), scoring=BEYOND, cv=3).fit(X, DATA["y"], rows=rows)
    assert routed == pytest.approx(by_index)
    assert selector.support_[0]


def test_a_pickled_scorer_scores_alike_as_workers_need():
    data = DATA.assign(age=DATA["age"].mask(DATA["set"] == 3))
    beyond = pc.scorer("y ~ pred + s(age)", data, weights="w", weight_type="frequency")
    copy = pickle.loads(pickle.dumps(beyond))
    assert copy(Column(), X[:60]) == pytest.approx(beyond(Column(), X[:60]))
    assert beyond(Column(), X[:60]) == beyond(Column(), X[:60].drop(X.index[12:16]))


def test_cross_validate_tells_an_inner_scorer_its_rows():
    data = DATA.assign(age=DATA["age"].mask(DATA["set"] == 3))
    beyond, kept = pc.scorer(FORMULA, data), data["age"].notna()
    search = ms.GridSearchCV(Column(), {"place": [0, 1]}, scoring=beyond, cv=2)
    results = pc.cross_validate(make_pipeline(search), X.to_numpy(), FORMULA, data, cv=2)
    by_hand = search.fit(X[kept][118:], data["y"][kept][118:])
    assert results.estimators[0][-1].best_score_ == pytest.approx(by_hand.best_score_)
    assert "scoring=scorer(" in results._origin
    assert b"PATIENT" not in pickle.dumps(results)
    with pytest.raises(pc.PredconfError, match="other rows"):
        pc.cross_validate(search, X[::-1], FORMULA, data[::-1])


def test_rows_are_never_paired_by_guess():
    numbered = DATA.reset_index(drop=True).sample(frac=1, random_state=0)
    reset = numbered.reset_index(drop=True)
    for beyond, arguments, options, message in [
        (BEYOND, (X.to_numpy(),), {}, "X has no index"),
        (pc.scorer(FORMULA, DATA.to_dict("list")), (X,), {}, "data has no index"),
        (BEYOND, (reset,), {}, "rows that the scorer's data do not"),
        (pc.scorer(FORMULA, numbered), (reset[["age"]], reset["y"]), {}, "y does not follow"),
        (pc.scorer(FORMULA, DATA.set_index(DATA["set"])), (X,), {}, "repeats labels"),
        (BEYOND, (X,), {"rows": X.index}, "position in the data"),
        (BEYOND, (X.iloc[[0, 0, 1]],), {}, "twice"),
        (BEYOND, (X[:4],), {}, "too little"),
    ]:
        with pytest.raises(pc.PredconfError, match=message):
            beyond(Column(), *arguments, **options)
