"""Maps of what lies beyond the confounds: reversed slopes, far rows, signs, limits and pictures."""

import json
import pickle

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from nilearn.surface import InMemoryMesh, SurfaceImage
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import predconf as pc
from predconf import regions

N, FORMULA = 200, "y ~ pred + c"
RNG = np.random.default_rng(0)
C, T, E = RNG.normal(size=(3, N))
DATA = pd.DataFrame({"y": T + 2 * C + E, "c": C})
X = pd.DataFrame(
    np.column_stack([T - 2 * C, -T, 3 * C, 0 * C]) + RNG.normal(size=(N, 4)) / 2,
    columns=["left pars opercularis", "right pars opercularis", "Insula", "left cuneus"],
)
LABELS, STRATEGIES = list(X), ["select", "sparse", "mkl", "summarize_weights"]
QUICK = {"select": {"k": 2}, "sparse": {"n_subsamples": 6, "n_selected": 2, "rng": 0}}


def fresh():
    return Figure().subplots()


@pytest.fixture(scope="module")
def found():
    results = regions.roi(X, LABELS, FORMULA, DATA, train="adjusted", n_resamples=99, rng=0)
    return pickle.loads(pickle.dumps(results))


def test_a_reversed_region_is_named_and_the_advice_finds_it(found):
    for count in (0, 99):
        raw = regions.roi(X, LABELS, FORMULA, DATA, n_resamples=count, rng=0)
        assert list(raw.to_frame()["note"]) == ["backwards", "", "", ""]
        assert "1 run BACKWARDS" in raw.summary().finding
        assert "'left pars opercularis'" in (note := raw.summary().notes[0])
        assert 'train="adjusted"' in note
    table = found.to_frame()
    assert list(table["pvalue_fwer"] <= 0.05) == [True, True, False, False]
    assert list(np.sign(table["direction"][:2])) == [1, -1]
    assert found.cross_validation(LABELS[0]).test().pvalue < 1e-4


def test_the_limits_are_close_to_the_bootstraps(found):
    limits = found.cross_validation(LABELS[1]).bootstrap(999, rng=0).loc["prediction"]
    row = found.to_frame().loc[LABELS[1]]
    width = limits["high"] - limits["low"]
    assert row["delta_high"] - row["delta_low"] == pytest.approx(width, rel=0.1)
    assert row["delta_low"] == pytest.approx(limits["low"], abs=0.15 * width)


@pytest.mark.parametrize("name", STRATEGIES)
def test_following_a_confound_changes_nothing_for_an_adjusted_strategy(name):
    options = {"train": "adjusted", "cv": 2, **QUICK.get(name, {})}
    first, second = (
        getattr(regions, name)(x, LABELS, FORMULA, DATA, **options)
        for x in (X, X.assign(Insula=X["Insula"] - 3 * C))
    )
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame(), atol=1e-3)
    assert set(first.ranked().index[:2]) == set(LABELS[:2])
    assert "not adjusted" not in str(first.summary())


@pytest.mark.parametrize("name", ["roi", *STRATEGIES])
def test_a_nearly_constant_feature_is_named_and_blows_up_no_prediction(name):
    vessel = 1e-5 * (DATA["y"] + X["left cuneus"]).to_numpy()
    vessel[0] = 1
    options = {"cv": 2, "n_resamples": 0, **QUICK.get(name, {})}
    results = getattr(regions, name)(
        X.assign(vessel=vessel), [*LABELS, "v"], FORMULA, DATA, **options
    )
    predictions = getattr(results, "model", results).predictions
    assert np.abs(predictions).to_numpy().max() < 4 * DATA["y"].abs().max()
    assert any(
        "1 feature(s) are nearly constant" in x and "'vessel'" in x for x in results.summary().notes
    )
    if name == "roi":
        assert_allclose(predictions["v"], results.cross_validation("v").predictions)


def test_the_ranking_has_a_threshold_that_parts_the_significant_regions():
    rng = np.random.default_rng(1)
    features = rng.normal(size=(N, 80)) + np.outer(E, np.linspace(1, 0, 80))
    results = regions.roi(features, range(80), FORMULA, DATA, n_resamples=39, rng=0, cv=2)
    ax, significant = results.plot(ax=fresh()), results.to_frame()["pvalue_fwer"] <= 0.05
    widths = np.array([bar.get_width() for bar in ax.patches])
    assert np.sum(widths > ax.lines[-1].get_xdata()[0]) == significant.sum() > 30


def test_the_axis_does_not_grow_with_the_folds():
    few, many = (
        regions.roi(X, LABELS, FORMULA, DATA, cv=folds, n_resamples=0).plot(ax=fresh()).patches[0]
        for folds in (3, 12)
    )
    assert many.get_width() == pytest.approx(few.get_width(), rel=0.2)


def test_the_increments_are_drawn_with_their_limits_and_directions(found):
    ax, table = found.plot("increment", ax=fresh()), found.to_frame().sort_values("delta")[::-1]
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    assert_allclose(ends, table[["delta_low", "delta_high"]])
    legend = ax.get_legend()
    colours = {x.get_text(): y for x, y in zip(legend.texts, legend.legend_handles, strict=True)}
    falling = ax.patches[list(table.index).index(LABELS[1])]
    assert falling.get_facecolor() == colours["falls with y"].get_facecolor()


def test_weight_plots_have_no_empty_rows_and_show_the_folds():
    options = {"train": "adjusted", "cv": 3}
    stable = regions.sparse(X, LABELS, FORMULA, DATA, **options, **QUICK["sparse"])
    ax = stable.plot(ax=fresh())
    assert len(ax.patches) == 2
    assert ax.lines[-1].get_xdata()[0] == 0.75
    weights = pickle.loads(
        pickle.dumps(regions.summarize_weights(X, LABELS, FORMULA, DATA, **options))
    )
    ax = weights.plot("pattern", ax=fresh())
    expected = weights.to_frame()["pattern"].sort_values()[::-1]
    assert_allclose([bar.get_width() for bar in ax.patches], expected)
    folds = np.array([line.get_xdata() for line in ax.lines[1:]])
    assert folds.shape == (3, 4)
    assert_allclose(folds.mean(axis=0)[:2], expected[:2])
    with pytest.raises(pc.PredconfError, match="kind must be"):
        weights.plot("frequency")


def test_mkl_gives_a_short_list_and_says_how_stable_it_is():
    results = regions.mkl(X, LABELS, FORMULA, DATA, n_selected=2, train="adjusted", cv=3)
    selected = results.to_frame()["selected"]
    assert selected.sum() == pytest.approx(2)
    assert set(results.ranked().index[:2]) == set(LABELS[:2])
    always, ever = sum(selected == 1), sum(selected > 0)
    sentence = f"keeps 2 of the 4 regions: {always} are kept by every fold, and {ever} by at least"
    assert sentence in " ".join(results.summary().notes)


def test_a_table_is_drawn_on_freesurfers_atlases(found):
    delta = found.to_frame()["delta"].to_numpy()
    half = InMemoryMesh(np.eye(4)[:, :3], np.array([[0, 1, 2], [1, 2, 3]]))
    codes = np.array([-1, 1, 2, 3])
    atlas = SurfaceImage({"left": half, "right": half}, {"left": codes, "right": codes})
    names = [b"unknown", b"cuneus", b"insula", b"parsopercularis"]
    parts = found.to_image(atlas=atlas, names=names).data.parts
    assert_allclose(parts["left"], [np.nan, *delta[[3, 2, 0]]])
    assert_allclose(parts["right"], [np.nan, np.nan, *delta[[2, 1]]])

    volume = nib.Nifti1Image(np.array([0.0, 1018, 2018, 1035]).reshape(4, 1, 1), np.eye(4))
    names = {1018: "ctx-lh-parsopercularis", 2018: "rh_parsopercularis_thickness", 1035: "L_insula"}
    with pytest.warns(pc.PredconfWarning, match="not in the atlas.*'left cuneus'"):
        ax = found.plot_brain("direction", atlas=volume, names=names, ax=fresh())
    drawn = np.unique(ax.images[-1].get_array().compressed())
    assert_allclose(drawn, sorted(found.to_frame()["direction"][:2]))
    with pytest.raises(pc.PredconfError, match="No region has a name in the atlas"):
        found.to_image(atlas=volume)


def test_to_dict_holds_plain_values(found):
    labels = pd.DataFrame({"side": list("lrlr"), "lobe": np.array([1, 1, 2, 2])})
    weights = regions.summarize_weights(X, labels, FORMULA, DATA, n_resamples=19, rng=0)
    first, second = found.to_dict(), weights.to_dict()
    for values in (first, second):
        assert json.loads(json.dumps(values, allow_nan=False)) == values
    assert [row["delta"] for row in first["table"].values()] == list(found.to_frame()["delta"])
    assert (first["train"], first["table"]["Insula"]["r2"]) == ("adjusted", None)
    assert second["partition"] == weights.partition.to_dict()
    assert second["permutation"]["pvalue"] == weights.permutation.pvalue


@pytest.mark.parametrize("strategy", [regions.roi, regions.summarize_weights])
def test_folds_of_a_sorted_file_are_noticed_and_shuffled_ones_are_not(strategy):
    data = DATA.assign(site=np.repeat(list("abcdefgh"), N // 8))
    for cv, noticed in ((5, True), (KFold(5, shuffle=True, random_state=0), False)):
        results = strategy(X, LABELS, f"{FORMULA} + site", data, cv=cv, n_resamples=0)
        assert ("nearly coincide with 'site'" in " ".join(results.summary().notes)) == noticed


def test_the_report_keeps_each_limit_beside_its_increment():
    many = np.random.default_rng(1).normal(size=(N, 11))
    results = regions.roi(many, range(11), FORMULA, DATA, train="adjusted", n_resamples=19, rng=0)
    (table,) = results._section().tables
    assert list(table.frame) == ["delta", "low", "high", "direction", "pvalue_fwer", "pvalue_fdr"]
    assert len(table.frame) == 11
