import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from nibabel import Nifti1Image
from nilearn.decoding import SearchLight
from scipy import ndimage
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import KFold
from sklearn.svm import LinearSVC

import predconf as pc
from predconf import regions

AFFINE = np.array([[-2.0, 0, 0, 10], [0, 3, 0, -6], [0, 0, 3, 4], [0, 0, 0, 1]])
NAMES = {2: "signal", 5: "confound", 7: "<b>$n_o$ise"}
FORMULA = "y ~ pred + age"


def image(values, affine=AFFINE):
    return Nifti1Image(np.asarray(values, dtype=float), affine)


def simulate(n=200):
    rng, codes = np.random.default_rng(0), np.zeros((11, 3, 3))
    codes[:2], codes[4:7], codes[9:] = 2, 7, 5
    age, signal, noise = rng.normal(size=(3, n))
    values = rng.normal(size=(*codes.shape, n))
    values[codes == 2] += signal
    values[codes == 5] += age
    y = age + signal + noise
    return values, codes, pd.DataFrame({"y": y, "age": age, "ill": y > 0})


VALUES, CODES, DATA = simulate()
IMAGES, ATLAS, MASK = image(VALUES), image(CODES), image(np.ones(CODES.shape))
OUTCOMES = [("y", "gaussian"), ("ill", "binomial")]
TEST = {"n_resamples": 199, "rng": 0}


@pytest.fixture(scope="module")
def found():
    return regions.roi(IMAGES, ATLAS, FORMULA, DATA, names=NAMES, **TEST)


@pytest.mark.parametrize(("outcome", "family"), OUTCOMES)
def test_roi_finds_both_regions_unadjusted_and_only_the_signal_adjusted(outcome, family):
    for terms, expected in [("pred", ["signal", "confound"]), ("pred + age", ["signal"])]:
        frame = regions.roi(
            IMAGES, ATLAS, f"{outcome} ~ {terms}", DATA, names=NAMES, family=family, **TEST
        ).to_frame()
        assert list(frame.index[frame["pvalue_fwer"] <= 0.05]) == expected


@pytest.mark.parametrize(("outcome", "family"), OUTCOMES)
def test_searchlight_finds_both_regions_unadjusted_and_only_the_signal_adjusted(outcome, family):
    for terms, codes in [("pred", [2, 5]), ("pred + age", [2])]:
        results = regions.searchlight(
            IMAGES, MASK, f"{outcome} ~ {terms}", DATA, radius=3, family=family, **TEST
        )
        significant = results.to_image("pvalue_fwer").get_fdata() <= 0.05
        inside = np.isin(CODES, codes)
        assert significant[inside].all()
        assert not significant[~ndimage.binary_dilation(inside)].any()


@pytest.mark.filterwarnings("ignore:Use a custom estimator")
@pytest.mark.parametrize(
    ("outcome", "family", "estimator", "scoring", "column"),
    [
        ("y", "gaussian", Ridge(), "r2", "r2"),
        ("ill", "binomial", RidgeClassifier(), "roc_auc", "auc"),
        ("ill", "binomial", LinearSVC(dual=False), "roc_auc", "auc"),
    ],
)
def test_unadjusted_scores_are_nilearns(outcome, family, estimator, scoring, column):
    rng = np.random.default_rng(1)
    inside = rng.random(CODES.shape) < 0.8
    chosen = inside & (rng.random(CODES.shape) < 0.15)
    mask, centers, shared = image(inside), image(chosen), {"radius": 4, "cv": KFold(2)}
    theirs = SearchLight(mask, centers, estimator=estimator, scoring=scoring, **shared)
    theirs.fit(IMAGES, DATA[outcome].to_numpy())
    shared |= {"estimator": estimator, "family": family, "n_resamples": 0, "centers": centers}
    ours = regions.searchlight(IMAGES, mask, f"{outcome} ~ pred", DATA, **shared)
    scores = ours.to_image(column).get_fdata()
    np.testing.assert_allclose(scores[chosen], theirs.scores_[chosen], atol=1e-9)
    assert np.isnan(scores[~chosen]).all()
    assert ours.to_frame().index[0] == tuple((AFFINE @ [*np.argwhere(chosen)[0], 1])[:3])


def test_files_lists_and_masked_arrays_give_the_result_of_the_arrays(tmp_path):
    data, values = DATA[:30], VALUES[..., :30]
    paths = [tmp_path / f"{99 - row}.nii" for row in range(30)]
    for row, path in enumerate(paths):
        image(values[..., row]).to_filename(path)
    image(values).to_filename(tmp_path / "all.nii.gz")
    ATLAS.to_filename(tmp_path / "atlas.nii.gz")
    masked, options = values[CODES > 0].T, {"n_resamples": 0, "cv": 3}
    labels = pd.Categorical(pd.Series(CODES[CODES > 0]).map(NAMES), list(NAMES.values()))
    expected = regions.roi(masked, labels, FORMULA, data, **options).to_frame()
    for X, names in [
        (paths, NAMES),
        (pd.Series(map(str, paths)), list(NAMES.values())),
        (str(tmp_path / "all.nii.gz"), ["Background", *NAMES.values()]),
        (masked, {str(code): name for code, name in NAMES.items()}),
    ]:
        results = regions.roi(X, tmp_path / "atlas.nii.gz", FORMULA, data, names=names, **options)
        pd.testing.assert_frame_equal(results.to_frame(), expected)


def test_a_mask_trims_the_regions_and_one_name_joins_them():
    inside = np.ones(CODES.shape)
    inside[0], inside[9:] = 0, 0
    options = {"mask": image(inside), "n_resamples": 0}
    frame = regions.roi(IMAGES, ATLAS, FORMULA, DATA, names=list("abc"), **options).to_frame()
    assert frame["n_features"].to_dict() == {"a": 9, "c": 27}
    frame = regions.roi(IMAGES, ATLAS, FORMULA, DATA, names=list("aab"), n_resamples=0).to_frame()
    assert frame["n_features"].to_dict() == {"a": 36, "b": 27}


def test_a_map_holds_each_regions_value_and_nan_elsewhere(found):
    frame, mapped = found.to_frame(), found.to_image()
    np.testing.assert_array_equal(mapped.affine, AFFINE)
    for code, name in NAMES.items():
        assert (mapped.get_fdata()[code == CODES] == frame.loc[name, "delta"]).all()
    assert np.isnan(found.to_image("pvalue").get_fdata()[CODES == 0]).all()
    np.testing.assert_array_equal(np.isfinite(found.to_image(level=0.05).get_fdata()), CODES == 2)


@pytest.mark.parametrize("mask", [None, MASK])
def test_a_map_stays_in_the_space_of_the_atlas(mask):
    atlas = image(CODES)
    atlas.set_sform(AFFINE, "mni")
    atlas.set_qform(AFFINE, "scanner")
    atlas.header.set_xyzt_units("mm")
    header = regions.roi(IMAGES, atlas, FORMULA, DATA, mask=mask, n_resamples=0).to_image().header
    assert (header["sform_code"], header["qform_code"], header.get_xyzt_units()[0]) == (4, 1, "mm")


def test_a_name_for_a_volumes_zero_is_not_dropped_in_silence():
    with pytest.warns(pc.PredconfWarning, match="'pole' is left out"):
        regions.roi(IMAGES, ATLAS, FORMULA, DATA, names={0: "pole"} | NAMES, n_resamples=0)


def test_a_weight_image_reproduces_the_prediction():
    X = VALUES[CODES > 0].T
    model = Ridge().fit(X, DATA["y"])
    results = regions.summarize_weights(IMAGES, ATLAS, FORMULA, DATA, estimator=model)
    weights = np.nan_to_num(results.to_image(voxels=True).get_fdata())
    np.testing.assert_allclose(
        np.tensordot(weights, VALUES, 3) + model.intercept_, model.predict(X)
    )
    assert results.to_image().get_fdata()[0, 0, 0] == results.to_frame().loc[2, "share"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": image(VALUES[1:])}, r"shape of X is \(10, 3, 3\), but that of the atlas is \(11,"),
        ({"X": image(VALUES, np.abs(AFFINE))}, "affine of X"),
        ({"X": [image(CODES), image(CODES, np.eye(4))]}, "affine of image 1 of X"),
        ({"X": [IMAGES]}, "must be one 3D image"),
        ({"X": MASK}, "must be a 4D image"),
        ({"X": image(VALUES[..., 1:])}, "each of the 200 rows"),
        ({"X": "absent.nii"}, "Cannot read X"),
        ({"X": np.ones((200, 5))}, "each of the 63 voxels of the atlas"),
        ({"X": image(np.where(VALUES > 4, np.nan, VALUES))}, "missing or infinite"),
        ({"labels": ["a", "b"]}, "must be an image too"),
        ({"labels": image(CODES / 2)}, "whole numbers"),
        ({"labels": image(0 * CODES)}, "Every voxel of the atlas is zero"),
        ({"mask": image(CODES, np.eye(4))}, "affine of X"),
        ({"names": ["a", "b", "c", "d"]}, "3 regions, but names lists 4"),
        ({"names": {2: "a"}}, "lacks the atlas's code"),
    ],
)
def test_a_mismatch_is_named(change, message):
    with pytest.raises(pc.PredconfError, match=message):
        regions.roi(**{"X": IMAGES, "labels": ATLAS} | change, formula=FORMULA, data=DATA)


def test_an_array_has_no_brain_map():
    results = regions.roi(VALUES[0, 0].T, list("abc"), FORMULA, DATA, n_resamples=0)
    with pytest.raises(pc.PredconfError, match="atlas or mask image"):
        results.to_image()


def test_plots_show_the_table_with_labels_as_text(found):
    ax = found.plot()
    assert [bar.get_width() for bar in ax.patches] == list(found.ranked()["statistic"] / np.sqrt(5))
    assert [text.get_text() for text in ax.texts] == [f"{x:.4f}" for x in found.ranked()["delta"]]
    assert r"<b>\$n_o\$ise" in [label.get_text() for label in ax.get_yticklabels()]
    figure, ax = plt.subplots()
    assert found.plot_brain(ax=ax) is ax
    drawn = np.ma.concatenate([x.images[-1].get_array().ravel() for x in figure.axes if x.images])
    np.testing.assert_allclose(drawn.compressed(), found.to_frame().loc["signal", "delta"])
    plt.close("all")


def test_reports_hold_the_brain_map_and_open_no_window(found, tmp_path):
    weights = regions.summarize_weights(IMAGES, ATLAS, FORMULA, DATA, names=NAMES, **TEST)
    for results, phrase in [(found, "family-wise"), (weights, "were adjusted for the confounds")]:
        results.report(tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text()
        assert phrase in page
        assert "in the brain" in page
        assert "&lt;b&gt;$n_o$ise" in page
    assert not plt.get_fignums()


def test_nilearn_and_matplotlib_load_on_first_use():
    code = "import sys, predconf.regions; print({'nilearn', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
