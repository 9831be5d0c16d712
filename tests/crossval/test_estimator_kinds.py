"""Estimators, images and hand-overs that could silently give another result."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pandas as pd
import pytest
import sklearn
from nibabel import Nifti1Image
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler
from sklearn.svm import SVC

import predconf as pc
from predconf import regions
from predconf._crossval.shortcut import Shortcut

N, FORMULA, QUICK = 120, "y ~ pred + age", {"n_resamples": 0}
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(N, 4)), columns=list("abcd"))
DATA = pd.DataFrame({"age": RNG.normal(size=N), "family": np.arange(N) // 4})
DATA["y"] = X.a + DATA.age + RNG.normal(size=N)
DATA["grade"] = pd.qcut(DATA.y, 3, labels=["low", "mid", "high"]).astype(str)
LABELS = ["front", "front", "back", "back"]


def test_inner_splitters_get_the_groups_of_the_training_rows():
    search = GridSearchCV(Ridge(), {"alpha": [0.1, 10, 30]}, cv=GroupKFold(3))
    options, groups = {"cv": GroupKFold(3), "groups": "family"}, DATA.family
    expected = cross_val_predict(
        search, X, DATA.y, groups=groups, cv=GroupKFold(3), params={"groups": groups}
    )
    results = pc.cross_validate(search, X, FORMULA, DATA, **options)
    assert_allclose(np.ravel(results.predictions), expected)
    scan = regions.roi(X, ["all"] * 4, FORMULA, DATA, estimator=search, **options, **QUICK)
    assert scan.to_frame()["delta"].item() == pytest.approx(results.partition["prediction"])


def test_a_frozen_model_is_refused_and_a_frozen_step_warned_of():
    frozen = FrozenEstimator(Ridge().fit(X, DATA.y))
    for estimator in (frozen, make_pipeline(frozen)):
        with pytest.raises(pc.PredconfError, match="not trained in the folds"):
            pc.cross_validate(estimator, X, FORMULA, DATA)
    pipeline = make_pipeline(FrozenEstimator(StandardScaler().fit(X.to_numpy())), Ridge())
    with pytest.warns(pc.PredconfWarning, match="not trained in the folds"):
        pc.cross_validate(pipeline, X.to_numpy(), FORMULA, DATA)
    with pytest.warns(pc.PredconfWarning, match="not trained in the folds"):
        regions.roi(X, ["all"] * 4, FORMULA, DATA, estimator=pipeline, **QUICK)


@pytest.mark.parametrize(
    "build",
    [
        lambda shape: SVC(decision_function_shape=shape),
        lambda shape: make_pipeline(StandardScaler(), SVC(decision_function_shape=shape)),
        lambda shape: GridSearchCV(SVC(), {"decision_function_shape": [shape]}, cv=2),
    ],
)
def test_pairs_of_classes_are_not_read_as_classes(build):
    options = {"family": "multinomial", "cv": KFold(3)}
    found, expected = (
        pc.cross_validate(build(shape), X, "grade ~ pred + age", DATA, **options).predictions
        for shape in ("ovo", "ovr")
    )
    assert_allclose(found, expected)


def test_a_multiclass_svc_has_weights_for_each_class():
    """Each class is told by the feature of its name."""
    classes = X[list("abc")].idxmax(axis=1)
    weights = regions.weight_map(SVC(kernel="linear").fit(X, classes), X)
    assert weights.argmax(axis=1).tolist() == [0, 1, 2]


def test_workers_keep_scikit_learns_configuration():
    by_name = ColumnTransformer([("kept", "passthrough", ["a", "b"])])
    pipeline = make_pipeline(StandardScaler(), by_name, Ridge())
    with sklearn.config_context(transform_output="pandas"):
        serial, parallel = (
            pc.cross_validate(pipeline, X, FORMULA, DATA, cv=KFold(3), n_jobs=n).predictions
            for n in (1, 2)
        )
    assert_allclose(parallel, serial)


@pytest.mark.parametrize("coded", [(DATA.y > DATA.y.median()) - 0.5, pd.qcut(DATA.y, 2)])
def test_a_classifier_takes_any_coding_of_two_classes(coded):
    found, expected = (
        pc.cross_validate(
            LogisticRegression(), X, FORMULA, DATA.assign(y=y), family="binomial", cv=KFold(3)
        ).predictions
        for y in (coded, DATA.y > DATA.y.median())
    )
    assert_allclose(found, expected)


def test_weights_pass_through_a_column_transformer():
    columns = ColumnTransformer([("scaled", StandardScaler(), list("dbca"))])
    found, expected = (
        regions.summarize_weights(
            X, LABELS, FORMULA, DATA, estimator=make_pipeline(step, Ridge()), cv=KFold(3), **QUICK
        ).to_frame()
        for step in (columns, StandardScaler())
    )
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize(
    ("steps", "width"),
    [
        ((PCA(whiten=True), Ridge()), 150),
        ((SplineTransformer(sparse_output=True), Ridge()), 4),
        ((SplineTransformer(sparse_output=True), LinearRegression()), 4),
    ],
)
def test_the_linear_short_cut_equals_the_loop_or_is_not_taken(steps, width, monkeypatch):
    features = np.random.default_rng(1).normal(size=(N, width))
    results = pc.cross_validate(make_pipeline(*steps), features, FORMULA, DATA, cv=KFold(3))
    quick = results.permutation_test(5, rng=0).null_distribution
    monkeypatch.setattr(Shortcut, "applies", lambda *_: False)
    assert_allclose(quick, results.permutation_test(5, rng=0).null_distribution, atol=1e-7)


def image(values):
    return Nifti1Image(np.asarray(values, dtype=float), np.eye(4))


def test_names_from_a_table_are_never_shifted():
    images, atlas = image(X.to_numpy().T.reshape(4, 1, 1, N)), image([[[1]], [[2]], [[3]], [[3]]])
    names = pd.Series(["first", "second", "third", "absent"])
    with pytest.raises(pc.PredconfError, match="3 regions, but names lists 4"):
        regions.roi(images, atlas, FORMULA, DATA, names=names, **QUICK)
    for given in (names[:3], names.set_axis([1, 2, 3, 4])):
        frame = regions.roi(images, atlas, FORMULA, DATA, names=given, **QUICK).to_frame()
        assert frame["delta"].idxmax() == "first"


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, lambda x: x > 0])
def test_an_adjacency_matrix_is_not_read_as_coordinates(form):
    chain = form(np.eye(4, k=1) + np.eye(4, k=-1))
    found, expected = (
        regions.searchlight(X, x, FORMULA, DATA, radius=1, cv=KFold(3), **QUICK).to_frame()
        for x in (chain, np.arange(4))
    )
    assert_allclose(found["delta"], expected["delta"])


def test_a_report_with_a_brain_map_leaves_the_backend_alone(tmp_path):
    """In a process of its own, as the tests' backend is the one that nilearn would switch to."""
    code = """
import sys, matplotlib, numpy as np, nibabel
from predconf import regions
matplotlib.use("svg")
rng, before = np.random.default_rng(0), dict(matplotlib.rcParams)
values, codes = rng.normal(size=(4, 3, 3, 40)), np.arange(36.0).reshape(4, 3, 3) // 18 + 1
images = [nibabel.Nifti1Image(x, np.eye(4)) for x in (values, codes)]
regions.roi(*images, "y ~ pred", {"y": values[0, 0, 0]}, n_resamples=19).report(sys.argv[1])
assert dict(matplotlib.rcParams) == before
assert not getattr(sys.modules.get("matplotlib.pyplot"), "get_fignums", list)()
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "map.html"], check=True)
    assert (tmp_path / "map.html").stat().st_size > 5000


def test_reports_at_once_leave_matplotlibs_settings_alone(tmp_path):
    before = dict(matplotlib.rcParams)
    fits = [pc.ols("y ~ pred", DATA.assign(pred=X[name])).fit() for name in "ab"]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda fit, name: fit.report(tmp_path / f"{name}.html"), fits, "ab"))
    assert dict(matplotlib.rcParams) == before


def test_pygam_gets_the_coefficient_of_a_tiny_prediction():
    results = pc.ols(FORMULA, DATA.assign(pred=1e-5 * X.a)).fit()
    gam = results.to_pygam()
    place = list(gam.exog).index("pred")
    assert gam.coef_[place] == pytest.approx(results.params["pred"], rel=1e-5)
    assert_allclose(gam.predict(gam.exog), results.fittedvalues, atol=1e-5)


def test_statsmodels_names_the_clustered_errors_that_it_holds():
    results = pc.ols(FORMULA, DATA.assign(pred=X.a)).fit(groups="family")
    theirs = results.to_statsmodels()
    assert theirs.bse["pred"] == pytest.approx(results.bse["pred"])
    assert theirs.pvalues["pred"] == pytest.approx(results.pvalues["pred"], rel=1e-6, abs=0)
    assert "CR2" in str(theirs.summary())
