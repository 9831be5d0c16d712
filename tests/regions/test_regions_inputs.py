import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.svm import SVR

import predconf as pc
from predconf import regions

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 12))
DATA = pd.DataFrame({"y": RNG.normal(size=40), "age": RNG.normal(size=40)})
LABELS = list("bbbbaaaacccc")
FRAME = pd.DataFrame(X, columns=[f"f{number}" for number in range(12)])


def table(X=X, labels=LABELS, **options):
    return regions.roi(X, labels, "y ~ pred + age", DATA, n_resamples=0, cv=2, **options).to_frame()


@pytest.mark.parametrize(
    ("features", "labels"),
    [
        (FRAME, np.array(LABELS)),
        (FRAME, pd.Series(LABELS)),
        (FRAME, pd.Series(LABELS, FRAME.columns).iloc[::-1]),
        (FRAME, dict(zip(FRAME.columns[::-1], LABELS[::-1], strict=True))),
        (FRAME.astype("Float64"), pd.Index(LABELS)),
        (pl.from_pandas(FRAME), pl.Series(LABELS)),
        (X.tolist(), tuple(LABELS)),
        (sparse.csr_array(X), LABELS),
        (X.reshape(40, 3, 4), np.reshape(LABELS, (3, 4))),
        (X.reshape(40, 3, 4), {"region": list("bac"), "time": None}),
        (np.column_stack([X, np.full(40, np.nan)]), [*LABELS, None]),
    ],
)
def test_every_form_of_the_input_gives_the_same_table(features, labels):
    expected = table()
    assert list(expected.index) == ["b", "a", "c"]
    pd.testing.assert_frame_equal(table(features, labels), expected)


def test_categories_set_the_order_of_the_regions():
    assert list(table(labels=pd.Categorical(LABELS, list("cxab"))).index) == ["c", "a", "b"]


def test_axes_of_a_recording_combine_into_regions():
    epochs = X.reshape(40, 2, 3, 2)
    axes = {"channel": ["Cz", "Pz"], "window": [None, "early", "early"], "band": None}
    frame = table(epochs, axes)
    assert frame.index.names == ["channel", "window"]
    assert list(frame.index) == [("Cz", "early"), ("Pz", "early")]
    alone = table(epochs[:, 1, 1:].reshape(40, -1), ["x"] * 4)
    assert frame.loc[("Pz", "early"), "delta"] == pytest.approx(alone.loc["x", "delta"])
    chosen = table(epochs, axes, regions=("Pz", "early"))
    pd.testing.assert_frame_equal(chosen, frame.iloc[1:])
    by_feature = pd.DataFrame({"channel": np.repeat(["Cz", "Pz"], 6), "band": ["α", "β"] * 6})
    axes = {"channel": ["Cz", "Pz"], "window": None, "band": ["α", "β"]}
    pd.testing.assert_frame_equal(table(X, by_feature), table(epochs, axes))
    weights = regions.summarize_weights(epochs, axes, "y ~ age", DATA)
    assert weights.features.loc[(1, 2, 0), "region"] == ("Pz", "α")


def test_coordinates_are_matched_to_the_columns_by_name():
    positions = pd.DataFrame(RNG.normal(size=(12, 3)), FRAME.columns)
    frames = [
        regions.searchlight(FRAME, x, "y ~ age", DATA, radius=1.5, n_resamples=0).to_frame()
        for x in (positions.to_numpy(), positions.iloc[::-1])
    ]
    pd.testing.assert_frame_equal(*frames)
    distances = np.linalg.norm(positions.to_numpy()[:, None] - positions.to_numpy(), axis=-1)
    assert list(frames[0]["n_features"]) == list((distances <= 1.5).sum(axis=1))


@pytest.mark.parametrize("name", ["roi", "select", "sparse", "mkl", "summarize_weights"])
def test_the_users_data_are_not_changed(name):
    features, data = np.asfortranarray(X), DATA.copy()
    options = {"n_subsamples": 2} if name == "sparse" else {}
    getattr(regions, name)(features, LABELS, "y ~ age", data, cv=2, n_resamples=0, **options)
    np.testing.assert_array_equal(features, X)
    pd.testing.assert_frame_equal(data, DATA)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("roi", {"labels": LABELS[1:]}, "each of the 12 features of X; it has 11"),
        ("roi", {"labels": None}, "a label for each feature"),
        ("roi", {"labels": [None] * 12}, "No feature of X has a label"),
        ("roi", {"labels": [["a"]] * 12}, "single name or number"),
        ("roi", {"X": FRAME, "labels": {"f0": "a"}}, "by name, and lacks 'f1'"),
        ("roi", {"X": X[1:]}, "each of the 40 rows"),
        ("roi", {"X": X[:, 0]}, "rows by features"),
        ("roi", {"X": FRAME.assign(f3="left")}, "numbers only"),
        ("roi", {"X": FRAME.iloc[::-1]}, "another order"),
        ("roi", {"X": 0 * X}, "constant"),
        ("roi", {"X": X.reshape(40, 3, 4), "labels": {"channel": list("abc")}}, "needs 2 entries"),
        ("roi", {"X": X.reshape(40, 3, 4), "labels": {"t": range(4), "c": None}}, "has 3 entries"),
        ("roi", {"X": X.reshape(40, 3, 4), "labels": np.ones((4, 3))}, "has the shape"),
        ("roi", {"regions": ["A"]}, "no region 'A'. Did you mean 'a'"),
        ("roi", {"regions": []}, "names no region"),
        ("roi", {"names": ["a"]}, "go with an atlas"),
        ("roi", {"estimator": Ridge}, "scikit-learn estimator"),
        ("roi", {"estimator": Ridge(max_iter=-1)}, "max_iter"),
        ("roi", {"estimator": SVR(kernel="precomputed")}, "precomputed"),
        ("roi", {"n_resamples": 0, "blocks": "age"}, "Give n_resamples"),
        ("searchlight", {"labels": np.ones((11, 3)), "radius": 1}, "each of the 12 features"),
        ("searchlight", {"labels": np.full((12, 3), np.nan), "radius": 1}, "missing"),
        ("searchlight", {"labels": np.ones((12, 3)), "radius": -1}, "radius must"),
        ("searchlight", {"labels": X.T, "radius": 9, "centers": [0, 1]}, "True or False"),
        ("select", {"k": 13}, "k must be a whole number from 1 to 12"),
        ("select", {"k": []}, "empty"),
        ("select", {"method": "t"}, "method must be"),
        ("select", {"estimator": "ridge"}, "scikit-learn estimator"),
        ("select", {"method": "rfe", "estimator": SVR()}, "needs a coef_"),
        ("sparse", {"l1_ratio": 0}, "l1_ratio must"),
        ("sparse", {"threshold": 0.5}, "threshold must"),
        ("sparse", {"estimator": Ridge(), "n_selected": 2}, "default estimator"),
        ("roi", {"train": "residual"}, "train must be"),
        ("mkl", {"n_selected": 4}, "n_selected must be a whole number from 1 to 3"),
        ("summarize_weights", {"estimator": Ridge().fit(X, X[:, 4]), "train": "adjusted"}, "clone"),
        ("mkl", {"C": 0}, "C must"),
        ("mkl", {"X": np.where(X > 2, np.inf, X)}, "missing or infinite"),
        ("summarize_weights", {"estimator": SVR()}, "SVR is not linear"),
        ("summarize_weights", {"estimator": Ridge().fit(X[:, :3], X[:, 4])}, "on 3 features"),
        ("summarize_weights", {"blocks": "age"}, "Give n_resamples"),
    ],
)
def test_a_mistake_is_named(name, change, message):
    options = {"X": X, "labels": LABELS} | change
    features, labels = options.pop("X"), options.pop("labels")
    with pytest.raises(pc.PredconfError, match=message):
        getattr(regions, name)(features, labels, "y ~ pred + age", DATA, **options)


@pytest.mark.parametrize(
    ("unit", "message"), [(0.001, "all the features"), (10, "only its centre")]
)
def test_coordinates_in_another_unit_get_a_warning(unit, message):
    with pytest.warns(pc.PredconfWarning, match=message):
        regions.searchlight(X, unit * np.arange(12), "y ~ age", DATA, radius=5, n_resamples=0)
