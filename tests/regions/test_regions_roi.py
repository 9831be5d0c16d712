import warnings
from copy import copy

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.stats.multitest import multipletests

import predconf as pc
from predconf.regions import _scan, roi
from predconf.regions._flips import Flips
from predconf.regions._ridge import BatchRidge

# One feature, a few, and more than there are training rows.
LABELS = np.repeat(["one", "few", "twin", "wide"], [1, 4, 4, 70])
FORMULA = "y ~ pred + age"


def sample(n=60):
    rng = np.random.default_rng(0)
    age, X = rng.normal(size=n), rng.normal(size=(n, len(LABELS)))
    y = age + rng.normal(size=n)
    X = X * rng.uniform(0.5, 20, len(LABELS)) + 100 + age[:, None]
    data = {"y": y, "age": age, "site": np.arange(n) % 2, "kin": np.arange(n) // 2}
    data |= {"ill": np.where(y > 0, "case", "control"), "count": rng.poisson(np.exp(age / 2))}
    return X, pd.DataFrame(data).assign(kind=pd.qcut(y, 3, labels=list("abc")))


def default(size, classes):
    return make_pipeline(StandardScaler(), (RidgeClassifier if classes else Ridge)(alpha=size))


SETTINGS = {
    "default": {},
    "many permutations": {"n_resamples": 30},
    "unscaled ridge": {"estimator": Ridge(3.0)},
    "event": {"formula": "ill ~ pred + age", "family": "binomial", "event": "case"},
    "regressor on classes": {"formula": "ill ~ age", "family": "binomial", "estimator": Ridge()},
    "three classes": {"formula": "kind ~ pred + age", "family": "multinomial"},
    "counts": {"formula": "count ~ pred + age", "family": "poisson"},
    "smooth": {"formula": "y ~ pred + s(age, k=4)"},
    "curved prediction": {"formula": "y ~ poly(pred, 2) + age"},
    "groups": {"groups": "kin"},
    "blocks": {"blocks": "site"},
    "repeats": {"cv": RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)},
    "untested rows": {"cv": TimeSeriesSplit(3)},
    "adjusted": {"train": "adjusted", "formula": "y ~ pred + s(age, k=4) + site"},
    "adjusted classes": {"train": "adjusted", "formula": "kind ~ age", "family": "multinomial"},
    "adjusted repeats": {
        "train": "adjusted",
        "cv": RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
    },
    "short cut": {"estimator": make_pipeline(PCA(1, svd_solver="full"), Ridge())},
    "no short cut": {"estimator": KNeighborsRegressor()},
    "classifier": {
        "formula": "ill ~ pred + age",
        "family": "binomial",
        "estimator": make_pipeline(StandardScaler(), LogisticRegression()),
    },
}


@pytest.mark.parametrize("name", SETTINGS)
def test_each_row_is_that_region_cross_validated_alone(name, monkeypatch):
    flipped, maps = [], Flips.maps
    monkeypatch.setattr(Flips, "maps", lambda *x: flipped.append(maps(*x)) or flipped[-1])
    X, data = sample()
    options = {"formula": FORMULA, "cv": 3, "n_resamples": 3, "estimator": None, "blocks": None}
    options |= SETTINGS[name] | {"correct": False}
    chosen = None if name == "default" else ["few", "wide"]
    results = roi(X, LABELS, data=data, rng=5, regions=chosen, **options)
    estimator, count, blocks = map(options.pop, ["estimator", "n_resamples", "blocks"])
    frame, tests = results.to_frame(), []
    for region, row in frame.iterrows():
        own = X[:, region == LABELS]
        model = estimator or default(own.shape[1], "nomial" in options.get("family", ""))
        alone = pc.cross_validate(model, own, data=data, **options)
        tests.append(test := alone.permutation_test(count, blocks=blocks, rng=5))
        np.testing.assert_allclose(results.predictions[region], alone.predictions, atol=1e-9)
        np.testing.assert_allclose(
            row[["delta", "partial_corr", "statistic", "pvalue"]].astype(float),
            [alone.partition["prediction"], alone.partial_corr, test.statistic, test.pvalue],
            rtol=1e-6,
        )
    shuffled = np.max([test.null_distribution for test in tests], axis=0)
    largest = np.array([shuffled, np.vstack(flipped).max(axis=1)])
    expected = [((largest >= test.statistic).sum(axis=1).max() + 1) / (count + 1) for test in tests]
    np.testing.assert_allclose(frame["pvalue_fwer"], expected)
    np.testing.assert_allclose(
        frame["pvalue_fdr"], multipletests(frame["pvalue"], method="fdr_bh")[1]
    )
    assert 0 < results.null_mean_delta < 0.15


@pytest.mark.parametrize(("cv", "count"), [(3, 2), (2, 21), (12, 1)])
def test_the_batch_equals_refitting_every_shuffle(monkeypatch, cv, count):
    X, data = sample(42)
    X[:, 2], X[1:, 3] = 0.1, 7.0  # constant, and constant in some training rows
    options = {"cv": cv, "n_resamples": count, "rng": 1, "regions": ["few", "wide"]}
    batch = roi(X, LABELS, FORMULA, data, **options)
    monkeypatch.setattr(BatchRidge, "of", lambda *_: None)
    monkeypatch.setattr(_scan.Shortcut, "applies", lambda *_: False)
    plain = roi(X, LABELS, FORMULA, data, **options)
    pd.testing.assert_frame_equal(batch.to_frame(), plain.to_frame(), rtol=1e-8)
    assert batch.null_mean_delta == pytest.approx(plain.null_mean_delta)


@pytest.mark.parametrize(
    "estimator",
    [
        Ridge(fit_intercept=False),
        Ridge(positive=True),
        Ridge(solver="lsqr"),
        Ridge(1e-12),
        RidgeClassifier(class_weight="balanced"),
        make_pipeline(StandardScaler(with_std=False), Ridge()),
    ],
    ids=str,
)
def test_a_ridge_that_the_batch_cannot_match_is_left_to_scikit_learn(estimator):
    X, data = sample()
    options = {"formula": "ill ~ age", "data": data, "family": "binomial", "cv": 2}
    results = roi(X[:, 1:5], ["a"] * 4, estimator=estimator, n_resamples=0, **options)
    alone = pc.cross_validate(estimator, X[:, 1:5], **options)
    np.testing.assert_allclose(results.predictions["a"], alone.predictions, atol=1e-9)


def test_increment_and_raw_scores_match_statsmodels_and_scikit_learn():
    X, data = sample()
    results, own = roi(X, LABELS, FORMULA, data, n_resamples=0), X[:, LABELS == "few"]
    stored = data.assign(pred=results.predictions["few"], fold=0)
    for fold, (_, rows) in enumerate(KFold().split(X)):
        stored.loc[rows, "fold"] = fold
    stored["pred"] -= (
        smf.ols("pred ~ age", stored).fit().resid.groupby(stored["fold"]).transform("mean")
    )
    gain = smf.ols(FORMULA, stored).fit().rsquared - smf.ols("y ~ age", stored).fit().rsquared
    row = results.to_frame().loc["few"]
    assert row["delta_formula"] == pytest.approx(gain)
    assert row["r2"] == pytest.approx(cross_val_score(default(4, False), own, data["y"]).mean())
    for outcome, family, column, scoring in [
        ("ill", "binomial", "auc", "roc_auc"),
        ("kind", "multinomial", "accuracy", "accuracy"),
    ]:
        frame = roi(X, LABELS, f"{outcome} ~ age", data, family=family, n_resamples=0).to_frame()
        scores = cross_val_score(default(4, True), own, list(data[outcome]), scoring=scoring)
        assert frame.loc["few", column] == pytest.approx(scores.mean())


def test_the_result_ignores_how_the_work_is_cut(monkeypatch):
    X, data = sample()
    whole = roi(X, LABELS, FORMULA, data, n_resamples=70, rng=2)
    monkeypatch.setattr(_scan, "_MOST_IN_A_TASK", 3)
    cut = roi(X, LABELS, FORMULA, data, n_resamples=70, rng=2, n_jobs=2)
    pd.testing.assert_frame_equal(whole.to_frame(), cut.to_frame(), rtol=1e-9)
    assert whole.null_mean_delta == pytest.approx(cut.null_mean_delta)


def test_dask_workers_give_the_serial_result(monkeypatch):
    import joblib
    from distributed import Client, LocalCluster

    X, data = sample()
    monkeypatch.setattr(_scan, "_MOST_IN_A_TASK", 5)
    arguments, options = (X, np.arange(79.0), FORMULA, data), {"n_resamples": 9, "rng": 0}
    options |= {"radius": 2, "centers": np.arange(79) < 12}
    serial = pc.regions.searchlight(*arguments, **options)
    where = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, protocol="tcp://", **where) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        spread = pc.regions.searchlight(*arguments, **options)
    pd.testing.assert_frame_equal(serial.to_frame(), spread.to_frame())


def test_a_constant_region_is_noted_and_spoils_no_other():
    X, data = sample()
    X[:, LABELS == "twin"] = 3
    results = roi(X, LABELS, FORMULA, data, n_resamples=19, rng=0)
    others = roi(X, LABELS, FORMULA, data, n_resamples=19, rng=0, regions=["one", "few", "wide"])
    frame = results.to_frame()
    assert frame.loc["twin", "note"] == "constant"
    assert frame.loc["twin", ["delta", "pvalue", "pvalue_fwer"]].isna().all()
    pd.testing.assert_frame_equal(frame.drop("twin"), others.to_frame())
    assert results.ranked().index[-1] == "twin"
    assert "of 3 regions" in repr(results)


def test_rows_without_a_confound_are_dropped_from_x_too():
    X, data = sample()
    data.loc[[3, 40], "age"], X[3] = np.nan, np.nan
    kept = data["age"].notna().to_numpy()
    dropped = roi(X, LABELS, FORMULA, data, n_resamples=9, rng=0)
    clean = roi(X[kept], LABELS, FORMULA, data[kept], n_resamples=9, rng=0)
    pd.testing.assert_frame_equal(dropped.to_frame(), clean.to_frame())
    pd.testing.assert_frame_equal(dropped.predictions, clean.predictions)


def test_missing_features_need_an_estimator_that_takes_them():
    X, data = sample()
    X[0, 2] = np.nan
    with pytest.raises(
        pc.PredconfError, match=r"missing or infinite values in 1 feature\(s\): '2'"
    ):
        roi(X, LABELS, FORMULA, data)
    with pytest.raises(pc.PredconfError, match=r"In 'few'.*NaN"):
        roi(X, LABELS, FORMULA, data, estimator=Ridge(), n_resamples=0)
    imputing = make_pipeline(SimpleImputer(), Ridge())
    frame = roi(X, LABELS, FORMULA, data, estimator=imputing, n_resamples=0).to_frame()
    assert frame["delta"].notna().all()


@pytest.mark.parametrize(
    "name", ["default", "three classes", "curved prediction", "groups", "repeats"]
)
def test_signs_that_are_not_flipped_give_the_observed_statistic(name, monkeypatch):
    X, data = sample()
    calls, maps = [], Flips.maps
    monkeypatch.setattr(Flips, "maps", lambda *x: calls.append(x) or maps(*x))
    options = {"formula": FORMULA, "cv": 3, "n_resamples": 1} | SETTINGS[name]
    observed = roi(X, LABELS, data=data, rng=0, **options).to_frame()["statistic"]
    flips, terms, batch = calls[0]
    as_one = copy(flips)  # every unit takes the sign of the first
    vars(as_one)["_codes"] = [0 * codes for codes in flips._codes]
    baseline = flips.scoring.confound_model.baseline
    left = (1 - baseline.edf / baseline.space.nobs) ** (0.5 if flips.scoring.is_signed else 1)
    np.testing.assert_allclose(np.abs(maps(as_one, terms, batch)[0]) * left, observed.abs())


def test_flips_keep_apart_the_regions_that_a_shared_confound_joins_in_shuffles(monkeypatch):
    """The largest of 40 independent z averages 2.16. That of shuffles is far smaller here."""
    flipped, maps = [], Flips.maps
    monkeypatch.setattr(Flips, "maps", lambda *x: flipped.append(maps(*x)) or flipped[-1])
    rng = np.random.default_rng(0)
    age, noise = rng.normal(size=(2, 100))
    X, data = rng.normal(size=(100, 40)) + 3 * age[:, None], {"y": age + noise, "age": age}
    roi(X, np.arange(40), FORMULA, data, n_resamples=199, rng=0)
    null = np.vstack(flipped)
    assert (null / null.std(axis=0)).max(axis=1).mean() == pytest.approx(2.16, abs=0.15)


def test_a_missed_curve_is_flagged_although_real_signal_comes_first():
    rng = np.random.default_rng(0)
    age, signal, noise, *rest = rng.normal(size=(5, 300))
    data = pd.DataFrame({"age": age, "y": 2 * signal + age**2 + noise})
    X = np.column_stack([signal + 0.1 * rest[0], age**2 + rest[1]])
    with pytest.warns(pc.PredconfWarning, match=r"nonlinearity \(in 'curve'\)"):
        results = roi(X, ["signal", "curve"], FORMULA, data, n_resamples=99, rng=0, correct=False)
    assert list(results.ranked().index) == ["signal", "curve"]
    assert results.to_frame().loc["curve", "pvalue_fwer"] <= 0.05
    (flag,) = results.summary().flags
    with warnings.catch_warnings(action="error"):
        mended = roi(X, ["signal", "curve"], flag.advice.split('"')[1], data, n_resamples=99, rng=0)
    assert list(mended.to_frame()["pvalue_fwer"] <= 0.05) == [True, False]
    assert results.cross_validation("curve").diagnose().loc["nonlinearity", "flagged"]


def test_without_permutations_there_is_no_pvalue_and_no_claim():
    X, data = sample()
    results = roi(X, LABELS, FORMULA, data, n_resamples=0)
    assert results.to_frame().filter(like="pvalue").isna().all().all()
    assert "give n_resamples" in results.summary().finding
    assert results.seed is None
    assert np.isnan(results.null_mean_delta)
