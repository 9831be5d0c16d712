import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR, LinearSVC

import predconf as pc
from predconf._crossval.refitting import draw_orders, pairs_folds, shuffler_of_features
from predconf._crossval.shortcut import Shortcut
from predconf._inference.resampling.engine import Batch

FORMULA = "y ~ pred + age + site"


def sample(family="gaussian", name="plain", n=120):
    data = pc.simulate.situation(name, n, family=family, effect=0.8, rng=0)
    X = np.column_stack([data.pop("pred"), np.random.default_rng(1).normal(size=(n, 4))])
    return X, data


@pytest.mark.parametrize(
    ("estimator", "family", "method"),
    [
        (make_pipeline(StandardScaler(), SVR()), "gaussian", "predict"),
        (LogisticRegression(), "binomial", "predict_proba"),
        (LinearSVC(), "binomial", "decision_function"),
    ],
)
@pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
def test_predictions_are_sklearns_and_folds_are_single_fits(estimator, family, method):
    X, data = sample(family, n=300)
    cv = ms.KFold(3, shuffle=True, random_state=0)
    results = pc.cross_validate(estimator, X, FORMULA, data, family=family, cv=cv)
    expected = ms.cross_val_predict(estimator, X, data["y"], cv=cv, method=method).reshape(300, -1)[
        :, -1
    ]
    assert results.predictions.to_numpy() == pytest.approx(expected, abs=1e-6)
    data["pred"] = results.predictions
    fits = [pc.glm(FORMULA, data.iloc[test], family=family).fit() for _, test in cv.split(X)]
    parts = pd.DataFrame([fit.partition for fit in fits])
    assert results.folds[parts.columns].to_numpy() == pytest.approx(parts.to_numpy(), abs=1e-7)
    assert results.folds["partial_corr"].tolist() == pytest.approx([x.partial_corr for x in fits])
    assert results.partition.sum() == pytest.approx(1)


@pytest.mark.parametrize(("estimator", "linear"), [(Lasso(0.01), False), (Ridge(), True)])
def test_permutations_equal_a_loop_over_shuffled_rows_of_x(estimator, linear):
    X, data = sample()
    results = pc.cross_validate(estimator, X, FORMULA, data, cv=3)
    confounds = np.column_stack([data["age"], pd.get_dummies(data["site"], dtype=float)])

    def residual(values, rows):
        return values[rows] - confounds[rows] @ np.linalg.lstsq(confounds[rows], values[rows])[0]

    def instability(features, y):
        splits = list(ms.KFold(3).split(X))
        models = [Ridge().fit(features[x], y[x]).predict(features) for x, _ in splits]
        size = change = 0
        for own, other, (_, rows) in zip(models, [*models[1:], models[0]], splits, strict=True):
            size += np.sum(residual(own, rows) ** 2)
            change += np.sum(residual(own - other, rows) ** 2)
        return min(1, 2 * change / size)

    def scores(features):
        y = data["y"].to_numpy()
        pred, total, deltas = ms.cross_val_predict(estimator, features, y, cv=3), 0, []
        for _, rows in ms.KFold(3).split(X):
            products = residual(y, slice(None))[rows] * residual(pred, rows)
            total += products.sum() / np.linalg.norm(products)
            deltas.append(
                pc.ols(FORMULA, data.assign(pred=pred).iloc[rows]).fit().partition.iloc[0]
            )
        confounded, learned = np.corrcoef([y - residual(y, slice(None)), y, pred])[0, 1:] ** 2
        unstable = instability(features, y) if linear else 1
        ratio = (1 + unstable * (1 - confounded) / (1 - confounded * learned)) / (2 - confounded)
        return total / np.sqrt(ratio), np.mean(deltas)

    orders = draw_orders(shuffler_of_features(results._scoring, None, None), Batch(5, 0, range(6)))
    null = np.array([scores(X[order]) for order in orders])
    for column, statistic in enumerate(["studentized", "delta"]):
        test = results.permutation_test(6, statistic=statistic, rng=5)
        assert test.statistic == pytest.approx(scores(X)[column])
        assert test.null_distribution == pytest.approx(null[:, column])
        assert test.null_mean_delta == pytest.approx(null[:, 1].mean())
    assert f"{test.null_mean_delta:.4f}" in repr(test)


@pytest.mark.parametrize("count", [6, 70])
@pytest.mark.parametrize(
    ("estimator", "family", "cv"),
    [
        (make_pipeline(StandardScaler(), PCA(3), Ridge(5)), "gaussian", 3),
        (LinearRegression(), "gaussian", ms.TimeSeriesSplit(3)),
        (KernelRidge(kernel="rbf"), "gaussian", ms.ShuffleSplit(1, test_size=0.5, random_state=0)),
        (RidgeClassifier(), "binomial", 3),
    ],
)
def test_the_shortcut_equals_the_plain_loop(estimator, family, cv, count, monkeypatch):
    X, data = sample(family)
    results = pc.cross_validate(estimator, X, FORMULA, data, family=family, cv=cv)
    assert Shortcut.applies(results._learner, results.estimators)
    quick = results.permutation_test(count, blocks="sex", rng=0).null_distribution
    monkeypatch.setattr(Shortcut, "applies", lambda *_: False)
    assert results.permutation_test(6, blocks="sex", rng=0).null_distribution == pytest.approx(
        quick[:6]
    )


@pytest.mark.parametrize(
    ("estimator", "cv"),
    [
        (make_pipeline(SelectKBest(f_regression, k=2), Ridge()), 3),
        (make_pipeline(PCA(2, svd_solver="randomized"), Ridge()), 3),
        (Ridge(positive=True), 3),
        (Ridge(solver="sag"), 3),
        (type("Own", (Ridge,), {})(), 3),
        (Ridge(), ms.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)),
    ],
)
def test_the_shortcut_is_not_taken_where_it_is_not_exact(estimator, cv):
    X, data = sample()
    results = pc.cross_validate(estimator, X, FORMULA, data, cv=cv)
    assert not Shortcut.applies(results._learner, results.estimators)


@pytest.mark.parametrize(
    ("estimator", "cv", "paired"),
    [
        (make_pipeline(StandardScaler(), Ridge()), ms.KFold(3, shuffle=True, random_state=0), True),
        (make_pipeline(SelectKBest(f_regression, k=2), Ridge()), 3, False),
        (Ridge(), ms.TimeSeriesSplit(3), False),
        (Ridge(), ms.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0), False),
        (Ridge(), ms.LeaveOneOut(), False),
    ],
)
def test_only_linear_learners_in_k_fold_are_credited_for_stability(estimator, cv, paired):
    X, data = sample()
    results = pc.cross_validate(estimator, X, FORMULA, data, cv=cv)
    assert pairs_folds(results._learner, results.estimators) == paired


def test_workers_give_the_serial_result():
    X, data = sample()
    results = pc.cross_validate(SVR(), X, FORMULA, data, cv=3)
    serial, parallel = (results.permutation_test(9, rng=0, n_jobs=x) for x in (None, 2))
    assert np.array_equal(serial.null_distribution, parallel.null_distribution)


def test_a_kernel_a_frame_and_a_sparse_matrix_give_the_arrays_result():
    X, data = sample()
    data.loc[5, "age"] = np.nan
    forms = [
        ("linear", X),
        ("precomputed", X @ X.T),
        ("linear", pd.DataFrame(X)),
        ("linear", sparse.coo_array(X)),
    ]
    nulls = [
        pc.cross_validate(KernelRidge(kernel=kernel), features, FORMULA, data)
        .permutation_test(5, rng=0)
        .null_distribution
        for kernel, features in forms
    ]
    assert np.array(nulls[1:]) == pytest.approx(np.tile(nulls[0], (3, 1)))


def test_rows_with_missing_confounds_are_dropped_from_x_and_listed_splits():
    X, data = sample()
    data.loc[[3, 50], "age"] = np.nan
    kept = data["age"].notna().to_numpy()
    clean = pc.cross_validate(Ridge(), X[kept], FORMULA, data[kept])
    assert pc.cross_validate(Ridge(), X, FORMULA, data).predictions.equals(clean.predictions)
    folds = np.arange(120) % 3
    listed = pc.cross_validate(Ridge(), X, FORMULA, data, cv=ms.PredefinedSplit(folds))
    expected = ms.cross_val_predict(
        Ridge(), X[kept], data["y"][kept], cv=ms.PredefinedSplit(folds[kept])
    )
    assert listed.predictions.to_numpy() == pytest.approx(expected)


def test_leaving_out_sites_permutes_within_them():
    X, data = sample()
    results = pc.cross_validate(Ridge(), X, FORMULA, data, cv=ms.LeaveOneGroupOut(), groups="site")
    assert results.folds.notna().all(axis=None)
    assert list(results.folds.index) == sorted(set(data["site"]))
    within = results.permutation_test(19, blocks="site", rng=0)
    assert within.pvalue == 0.05
    default = results.permutation_test(19, rng=0)
    assert default.pvalue == 0.05 and "rows of X were shuffled within folds" in default.method
    by_column = pc.cross_validate(Ridge(), X, FORMULA, data, cv="site").permutation_test(19, rng=0)
    assert by_column.null_distribution == pytest.approx(default.null_distribution)


def test_a_fold_with_one_class_has_no_partition_of_its_own():
    X, data = sample("binomial")
    data.loc[:29, "y"] = 0
    results = pc.cross_validate(
        LogisticRegression(), X, "y ~ pred + age", data, family="binomial", cv=ms.KFold(4)
    )
    assert results.folds["prediction"].isna().tolist() == [True, False, False, False]
    assert np.isfinite(results.partition).all()
    assert np.isfinite(results.permutation_test(5, rng=0).null_distribution).all()


def test_leave_one_out_is_pooled():
    X, data = sample(n=40)
    results = pc.cross_validate(Ridge(), X, FORMULA, data, cv=ms.LeaveOneOut())
    pooled = pc.ols(FORMULA, data.assign(pred=results.predictions)).fit().partition
    assert results.partition.to_numpy() == pytest.approx(pooled.to_numpy())
    assert "pooled" in repr(results)


def test_several_classes_give_a_probability_for_each():
    X, data = sample(n=240)
    data["y"] = pd.qcut(data["y"], 3, labels=["low", "mid", "high"])
    results = pc.cross_validate(
        LogisticRegression(), X, "y ~ pred + age", data, family="multinomial", cv=2
    )
    expected = ms.cross_val_predict(
        LogisticRegression(), X, data["y"].astype(str), cv=2, method="predict_proba"
    )
    assert results.predictions[["high", "low", "mid"]].to_numpy() == pytest.approx(expected)
    assert results.permutation_test(19, rng=0).pvalue == 0.05


def test_a_missed_curve_is_flagged():
    data = pc.simulate.situation("curve", 400, rng=0)
    results = pc.cross_validate(Ridge(), data[["pred"]], "y ~ pred + age + sex", data)
    assert "s(age)" in results.summary().flags[0].advice


def test_mistakes_are_named():
    X, data = sample(name="families")
    for arguments, options, message in [
        ((Ridge(), X[1:]), {}, "one row for each"),
        ((Ridge, X), {}, "scikit-learn estimator"),
        ((Ridge(), X), {"cv": 1}, "Cannot split"),
        ((Ridge(), X), {"cv": [(np.arange(100), np.arange(90, 120))]}, "trained on"),
        ((Ridge(), X * np.nan), {}, "failed in fold 0"),
        ((Ridge(), pd.DataFrame(X)[::-1]), {}, "another order"),
    ]:
        with pytest.raises(pc.PredconfError, match=message):
            pc.cross_validate(*arguments, FORMULA, data, **options)
    leaky = ms.PredefinedSplit(np.arange(120) % 3)
    with pytest.warns(pc.PredconfWarning, match="both training and test"):
        pc.cross_validate(Ridge(), X, FORMULA, data, cv=leaky, groups="family")


def test_changing_the_data_after_fitting_changes_nothing():
    X, data = sample(name="families")
    arrays = {name: np.array(values) for name, values in data.items()} | {"pred": X[:, 0].copy()}
    folds, fit = pc.cross_validate(Ridge(), X, FORMULA, data), pc.ols(FORMULA, arrays).fit()

    def answers():
        tests = (x.permutation_test(9, groups="family", rng=0) for x in (folds, fit))
        return np.array([test.null_distribution for test in tests])

    before = answers()
    data["family"] = np.arange(120) % 30
    X.sort(axis=0)
    arrays["family"][:] = data["family"]
    assert np.array_equal(before, answers())


def test_blocks_that_differ_in_a_confound_must_be_in_the_formula():
    X, data = sample()
    data["band"] = pd.qcut(data["age"], 3, labels=list("abc"))
    with pytest.warns(pc.PredconfWarning, match="Add the blocks"):
        pc.cross_validate(Ridge(), X, FORMULA, data).permutation_test(19, blocks="band", rng=0)
    adjusted = pc.cross_validate(Ridge(), X, FORMULA + " + band", data)
    assert adjusted.permutation_test(19, blocks="band", rng=0).pvalue == 0.05
