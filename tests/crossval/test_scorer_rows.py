"""The scorer finds the right rows and classes, and its pickles name nobody."""

import json
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import ensemble
from sklearn import model_selection as ms
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifierCV
from sklearn.multiclass import OneVsOneClassifier
from test_scorer import BEYOND, DATA, FORMULA, LARGE, LARGE_X, Column, X

import predconf as pc
from predconf import _storage

NUMBERS = 7_000_003 + 17 * np.arange(240)
DATES = pd.date_range("1950-03-01", periods=240, tz="UTC")


@pytest.mark.parametrize(
    "index, of_x",
    [
        (DATA.index, DATA.index.astype("category")),
        (pd.Index(NUMBERS), pd.Index(NUMBERS.astype(float))),
        (DATES, DATES.tz_convert("Asia/Tokyo").as_unit("s")),
        (pd.MultiIndex.from_arrays([DATA.index, NUMBERS]),) * 2,
    ],
)
def test_a_pickled_scorer_holds_no_label_and_still_finds_its_rows(index, of_x):
    data, features = DATA.set_axis(index), X.set_axis(of_x)
    stored = pickle.dumps(pc.scorer(FORMULA, data))
    for label in (b"PATIENT", NUMBERS[5].tobytes(), pickle.dumps(DATES[5])[20:-4]):
        assert label not in stored
    loaded = pickle.loads(pickle.dumps(pickle.loads(stored)))
    assert loaded(Column(), features[::-3]) == pytest.approx(BEYOND(Column(), X[::-3]))
    with pytest.raises(pc.PredconfError, match="do not"):
        loaded(Column(), X.reset_index(drop=True))
    search = ms.GridSearchCV(Column(), {"place": [0]}, scoring=loaded, cv=2)
    assert pc.cross_validate(search, X.to_numpy(), FORMULA, data, cv=2).nobs == 240


def test_a_scorer_that_was_stored_with_its_index_still_works():
    finder = {"index": DATA.index, "count": 240, "given": np.arange(240)}
    kind, name, (form, keys, values) = BEYOND.__reduce__()[1][1]
    values[keys.index("_finder")] = ("object", "row finder", _storage._encode(finder))
    old = _storage.load(2, (kind, name, (form, keys, values)))
    assert old(Column(), X[:50]) == pytest.approx(BEYOND(Column(), X[:50]))
    assert b"PATIENT" not in pickle.dumps(old)


def test_stored_results_keep_row_numbers_but_no_patient_numbers():
    def stored(index):
        data = DATA.set_axis(index)
        return pickle.dumps(pc.cross_validate(Ridge(), X.set_axis(index), FORMULA, data, cv=2))

    assert NUMBERS[5].tobytes() not in stored(NUMBERS)
    assert list(pickle.loads(stored(3 * np.arange(240))).predictions.index[:3]) == [0, 3, 6]


def test_folds_that_are_people_are_written_out_by_number(tmp_path):
    data = DATA.assign(person=[f"PATIENT-{row // 40}" for row in range(240)])
    results = pc.cross_validate(
        Ridge(), X, FORMULA, data, cv=ms.LeaveOneGroupOut(), groups="person"
    )
    assert results.folds.index[0] == "PATIENT-0"
    results.report(tmp_path / "report.md")
    assert "PATIENT" not in (tmp_path / "report.md").read_text() + json.dumps(results.to_dict())
    assert b"PATIENT" not in pickle.dumps(results)


@pytest.mark.parametrize(
    "left, options",
    [
        ("Surv(strong_time, status > 0)", {"family": "cox"}),
        ("strong_count", {"family": "negbin"}),
        ("strong_count", {"family": "poisson"}),
        ("strong_time", {"family": "gamma", "link": "log", "expect": "negative"}),
        ("strong_grade", {"family": "ordinal"}),
    ],
)
def test_the_mean_score_of_a_strong_prediction_is_its_increment(left, options):
    rng, eta = np.random.default_rng(1), 1.2 * LARGE_X["real"] + 0.5 * LARGE["age"]
    data = LARGE.assign(
        pred=LARGE_X["real"],
        strong_time=rng.exponential(np.exp(-eta)),
        strong_count=rng.poisson(np.exp(eta / 1.5) * rng.gamma(3, 1 / 3, 2400)),
        strong_grade=np.digitize(eta + rng.logistic(size=2400), [-1, 1]),
    )
    formula = f"{left} ~ pred + age"
    beyond = pc.scorer(formula, data, **options)
    scores = [beyond(Column(), LARGE_X[fold::5]) for fold in range(5)]
    model = pc.glm(formula, data, **{key: options[key] for key in options if key != "expect"})
    assert np.mean(scores) == pytest.approx(model.fit().partition["prediction"], rel=0.03)


@pytest.mark.parametrize(
    "target",
    [
        lambda data: -np.log(data["time"]),
        lambda data: data["event"],
        lambda data: data["time"].where(data["event"], -data["time"]),
        lambda data: data[["event", "time"]],
        lambda data: data[["time", "event"]].to_records(index=False),
    ],
)
def test_survival_rows_are_checked_against_any_form_of_y(target):
    data = DATA.assign(event=DATA["status"] > 0).reset_index(drop=True)
    resorted = data.sort_values("age").reset_index(drop=True)
    arguments = Column(), X.reset_index(drop=True), target(data)
    assert pc.scorer("Surv(time, event) ~ age", data, family="cox")(*arguments) > 0
    with pytest.raises(pc.PredconfError, match="does not follow"):
        pc.scorer("Surv(time, event) ~ age", resorted, family="cox")(*arguments)


def test_a_proxy_of_the_outcome_keeps_its_classes():
    beyond, features = pc.scorer("case ~ age", DATA, family="binomial"), X.to_numpy()
    proxy = np.where(np.arange(240) % 4, DATA["case"], 1 - DATA["case"])
    model = LogisticRegression().fit(features, proxy)
    for rows in map(np.arange, range(100, 112)):
        without_y = beyond(model, features[rows], rows=rows)
        assert beyond(model, features[rows], proxy[rows], rows=rows) == without_y > 0
    renamed = np.array(["no", "yes"])[proxy]
    with pytest.raises(pc.PredconfError, match="cannot be matched"):
        beyond(model.fit(features, renamed), features, renamed, rows=np.arange(240))


def test_classes_that_cut_a_number_take_its_order():
    labels = np.where(DATA["y"] > 0, "high", "low")
    assert BEYOND(LogisticRegression().fit(X, labels), X, labels) > 0.03


def test_selectors_get_advice_that_works():
    beyond, rows = pc.scorer("case ~ age", DATA, family="binomial"), np.arange(240)
    selector = SequentialFeatureSelector(Ridge(), n_features_to_select=1, scoring=BEYOND, cv=2)
    with pytest.raises(pc.PredconfError, match=r"SequentialFeatureSelector.*pass rows="):
        BEYOND(Column(), X.to_numpy())
    with sklearn.config_context(enable_metadata_routing=True):
        selector.fit(X.iloc[:, ::-1], DATA["y"], rows=rows)
        assert list(selector.get_feature_names_out()) == ["real"]
        with pytest.raises(pc.PredconfError, match="use GridSearchCV of a RidgeClassifier"):
            RidgeClassifierCV(scoring=beyond).fit(X, DATA["case"], rows=rows)


@pytest.mark.parametrize("weight_type", ["frequency", "sampling"])
def test_several_scorers_take_sample_weights(weight_type):
    weighted = pc.scorer(FORMULA, DATA, weights="w", weight_type=weight_type)
    scoring = {"beyond": weighted, "r2": "r2"}
    search = ms.GridSearchCV(Ridge(), {"alpha": [1]}, scoring=scoring, refit="beyond", cv=2)
    assert search.fit(X, DATA["y"], sample_weight=DATA["w"] / 2).best_score_ > 0.03
    with pytest.warns(pc.PredconfWarning, match="give the scorer the same weights="):
        BEYOND(Column(), X, sample_weight=DATA["w"])


class CheckedGroupKFold(ms.GroupKFold):
    """It checks its splits against the groups in the last column of X."""

    checked = 0

    def split(self, X, y=None, groups=None):
        for train, test in super().split(X, y, groups):
            true_groups = np.asarray(X)[:, -1]
            assert not np.isin(true_groups[test], true_groups[train]).any()
            CheckedGroupKFold.checked += 1
            yield train, test


def test_wrappers_that_pick_rows_keep_inner_groups_whole():
    def run(wrapper, inner, formula, **options):
        search = ms.GridSearchCV(inner, {"tol": [1e-3]}, cv=CheckedGroupKFold(2))
        features, CheckedGroupKFold.checked = X.assign(set=DATA["set"] / 60), 0
        pc.cross_validate(wrapper(search), features, formula, DATA, groups="set", cv=2, **options)
        return CheckedGroupKFold.checked

    assert run(lambda search: ensemble.BaggingRegressor(search, 2), Ridge(), FORMULA) == 8
    assert run(OneVsOneClassifier, LogisticRegression(), "grade ~ age", family="multinomial") == 12
    with pytest.raises(pc.PredconfError, match="cannot pass the groups"):
        run(ensemble.AdaBoostRegressor, Ridge(), FORMULA)


def test_the_settings_of_joblib_and_scikit_learn_change_no_result():
    pytest.importorskip("polars")
    model = pc.ols(FORMULA, DATA.assign(pred=X["real"])[:120])
    expected = model.fit().test("learned").pvalue
    with sklearn.config_context(transform_output="polars"):
        assert model.fit().test("learned").pvalue == pytest.approx(expected)
    serial = pc.cross_validate(Ridge(), X, FORMULA, DATA)
    with joblib.parallel_config(backend="multiprocessing"):
        parallel = pc.cross_validate(Ridge(), X, FORMULA, DATA, n_jobs=2)
    assert parallel.predictions.to_numpy() == pytest.approx(serial.predictions.to_numpy())
