import pickle

import matplotlib.pyplot as plt
import nibabel
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import RepeatedKFold

from predconf import regions

FORMULA = "y ~ pred + age + dose"
LABELS = np.repeat(["real", "first", "second", "noise"], 2)
TEST = {"n_resamples": 99, "rng": 0}
SHAPES = {
    "a curve in age": lambda age, dose: age**2,
    "nonlinear effects": lambda age, dose: 2 * np.cos(1.5 * age) * np.sin(dose),
}


def sample(shape):
    rng = np.random.default_rng(0)
    age, dose, signal, noise = rng.normal(size=(4, 300))
    shared = shape(age, dose)
    X = rng.normal(size=(300, 8)) + np.repeat([signal, shared, shared, 0 * age], 2, axis=0).T
    return X, pd.DataFrame({"age": age, "dose": dose, "y": age + shared + signal + noise})


@pytest.mark.parametrize("train", ["raw", "adjusted"])
@pytest.mark.parametrize("name", SHAPES)
def test_table_sentence_plot_and_image_hold_the_corrected_result(name, train):
    X, data = sample(SHAPES[name])
    results = pickle.loads(pickle.dumps(regions.roi(X, LABELS, FORMULA, data, train=train, **TEST)))
    table = results.to_frame()
    assert table["status"].tolist() == ["survives", "explained", "explained", "not significant"]
    assert table["corrected_for"].str.contains(name).all()
    assert ((table["delta_low"] > 0) == (table["pvalue"] <= 0.05)).all()
    assert results.summary().finding.startswith("1 of 4 regions")
    atlas = nibabel.Nifti1Image(np.arange(1.0, 5).reshape(4, 1, 1), np.eye(4))
    image = results.to_image(level=0.05, atlas=atlas, names=list(table.index)).get_fdata().ravel()
    np.testing.assert_allclose(image, [table["delta"]["real"], *[np.nan] * 3], rtol=1e-6)
    lengths = sorted(bar.get_width() for bar in results.plot().patches)
    assert lengths[-1] == pytest.approx(table["statistic"]["real"] / np.sqrt(5))
    plt.close("all")


def test_repeated_folds_are_corrected():
    X, data = sample(SHAPES["nonlinear effects"])
    cv = RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)
    table = regions.roi(X, LABELS, FORMULA, data, cv=cv, n_resamples=39, rng=0).to_frame()
    assert table["status"][:3].tolist() == ["survives", "explained", "explained"]


def test_a_searchlight_is_corrected():
    X, data = sample(SHAPES["a curve in age"])
    table = regions.searchlight(X, np.arange(8), FORMULA, data, radius=0, **TEST).to_frame()
    assert table["status"][:6].tolist() == ["survives"] * 2 + ["explained"] * 4


@pytest.mark.parametrize("sizes", [[8] * 30, [*range(1, 16)] * 2], ids=["equal", "unequal"])
def test_unnamed_families_are_kept_whole(sizes):
    rng = np.random.default_rng(0)
    family = rng.permutation(np.repeat(range(len(sizes)), sizes))
    X = rng.normal(size=(240, 24)) + 2 * rng.normal(size=(30, 24))[family]
    data = pd.DataFrame({"family": family, "age": rng.normal(size=240)})
    data["y"] = 2 * rng.normal(size=30)[family] + rng.normal(size=240)
    results = regions.roi(X, np.arange(24) // 8, "y ~ pred + age", data, **TEST)
    table = results.to_frame()
    assert ("Holm" in str(results.summary())) == (len(set(sizes)) > 1)
    assert (table["status"] == "explained").all()
    assert table["corrected_for"].str.contains("dependence within family").all()


@pytest.mark.parametrize("count", [0, 99])
def test_a_region_that_runs_backwards_adds_nothing(count):
    rng = np.random.default_rng(0)
    age, trait, noise = rng.normal(size=(3, 200))
    arguments = ((trait + 2 * age)[:, None], ["insula"], "y ~ pred + age")
    data = {"y": trait - age + noise, "age": age}
    row = regions.roi(*arguments, data, n_resamples=count).to_frame().loc["insula"]
    typed = regions.roi(*arguments, data, n_resamples=count, correct=False).to_frame().loc["insula"]
    assert row["delta"] == row["delta_low"] == 0 < row["delta_high"]
    assert row["delta_formula"] == typed["delta"] > typed["delta_low"] > 0


@pytest.mark.parametrize("name", ["select", "sparse", "mkl", "summarize_weights"])
def test_weight_maps_train_on_what_the_confounds_leave(name):
    rng = np.random.default_rng(0)
    age, signal, noise = rng.normal(size=(3, 150))
    X = np.column_stack([signal, 3 * age]) + rng.normal(size=(150, 2))
    options = {"cv": 2} | ({"n_subsamples": 10, "rng": 0} if name == "sparse" else {})
    arguments = (X, ["real", "age"], "y ~ pred + age", {"y": 3 * age + signal + noise, "age": age})
    for change, first, question in [
        ({}, "real", "beyond the confounds lies"),
        ({"train": "raw"}, "age", "what the model uses"),
        ({"correct": False}, "age", "what the model uses"),
    ]:
        results = getattr(regions, name)(*arguments, **options, **change)
        assert results.ranked().index[0] == first
        assert question in results.summary().finding


def test_a_fitted_model_and_a_formula_without_confounds_stay_raw():
    X, data = sample(SHAPES["a curve in age"])
    fitted = Ridge().fit(X, data["y"])
    given = regions.summarize_weights(X, LABELS, FORMULA, data, estimator=fitted)
    np.testing.assert_allclose(given.features["weight"], fitted.coef_)
    assert regions.summarize_weights(X, LABELS, "y ~ pred", data).to_dict()["train"] == "raw"
