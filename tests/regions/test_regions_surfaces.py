"""Surfaces, graphs and connectivity, against the same features as plain arrays."""

import pickle

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from nibabel import cifti2, gifti
from nilearn.surface import InMemoryMesh, SurfaceImage
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

import predconf as pc
from predconf import regions

FORMULA, ROWS, SIDE = "y ~ pred + age", 60, 12
OPTIONS = {"n_resamples": 39, "rng": 0, "cv": 3}
NAMES = {1: "front", 2: "middle", 3: "back"}
CODES = np.array([0, 0] + [1] * 4 + [2] * 6 + [3] * 10 + [0, 0], np.int32)
_rng = np.random.default_rng(0)
DATA = pd.DataFrame(_rng.normal(size=(ROWS, 2)), columns=["y", "age"])
X = (_rng.normal(size=(ROWS, 2 * SIDE)) + np.outer(DATA["y"], CODES == 1)).astype(np.float32)

# A ribbon bent into a hairpin, whose ends are 1 mm apart in space and far apart along it.
_path = [(0, 0), (0, 2), (0, 4), (1, 4), (1, 2), (1, 0)]
POINTS = np.array([(x, y, z) for x, y in _path for z in (0, 2)], np.float32)
FACES = np.array([(i, i + 1, i + 2) for i in range(SIDE - 2)], np.int32)
MESH = {"left": InMemoryMesh(POINTS - [9, 0, 0], FACES), "right": InMemoryMesh(POINTS, FACES)}
CORTEX = cifti2.BrainModelAxis.from_surface(np.arange(SIDE), SIDE, "CortexLeft")
CORTEX += cifti2.BrainModelAxis.from_surface(np.arange(SIDE), SIDE, "CortexRight")


def surface(values, mesh=MESH):
    return SurfaceImage(mesh, dict(zip(mesh, np.split(values.T, len(mesh)), strict=True)))


def as_gifti(values, names=None):
    image = nib.GiftiImage(darrays=[gifti.GiftiDataArray(x) for x in np.atleast_2d(values)])
    for code, name in (names or {}).items():
        image.labeltable.labels.append(gifti.GiftiLabel(code))
        image.labeltable.labels[-1].label = name
    return image


def as_cifti(values, names=None, axis=CORTEX):
    maps = cifti2.ScalarAxis(["map"] * len(np.atleast_2d(values)))
    if names:
        maps = cifti2.LabelAxis(["atlas"], {x: (y, (0, 0, 0, 1)) for x, y in names.items()})
    return nib.Cifti2Image(np.atleast_2d(values), (maps, axis))


def gifti_mesh():
    arrays = (("pointset", POINTS), ("triangle", FACES))
    return nib.GiftiImage(darrays=[gifti.GiftiDataArray(x, intent) for intent, x in arrays])


def values_of(image):
    if isinstance(image, SurfaceImage):
        return np.concatenate([image.data.parts[side] for side in MESH])
    return image.agg_data() if isinstance(image, nib.GiftiImage) else image.get_fdata()[0]


def saved(image, path):
    nib.save(image, path)
    return path


@pytest.fixture(scope="module")
def expected():
    return regions.roi(X, [NAMES.get(x) for x in CODES], FORMULA, DATA, **OPTIONS).to_frame()


@pytest.mark.parametrize("kind", ["nilearn", "nilearn list", "gifti", "gifti pairs", "cifti"])
def test_a_surface_atlas_gives_the_result_of_the_arrays(kind, expected, tmp_path):
    names = None
    if kind == "gifti":
        images = [saved(as_gifti(x), tmp_path / f"{i}.func.gii") for i, x in enumerate(X)]
        atlas = saved(as_gifti(CODES, NAMES), tmp_path / "atlas.label.gii")
    elif kind == "gifti pairs":
        images = [dict(zip(MESH, map(as_gifti, np.split(x, 2)), strict=True)) for x in X]
        atlas, names = surface(CODES), NAMES
    elif kind == "cifti":
        images = saved(as_cifti(X), tmp_path / "all.dscalar.nii")
        atlas = saved(as_cifti(CODES, NAMES), tmp_path / "atlas.dlabel.nii")
    else:
        images = surface(X) if kind == "nilearn" else [surface(x) for x in X]
        atlas, names = surface(CODES), NAMES
    results = regions.roi(images, atlas, FORMULA, DATA, names=names, **OPTIONS)
    results = pickle.loads(pickle.dumps(results))
    pd.testing.assert_frame_equal(results.to_frame(), expected)
    assert list(expected["pvalue_fwer"] <= 0.05) == [True, False, False]
    painted = np.append(np.nan, expected["delta"])[CODES]
    assert_allclose(values_of(results.to_image()), painted, rtol=1e-6)


@pytest.mark.parametrize("kind", ["nilearn", "cifti"])
def test_a_searchlight_measures_along_the_mesh(kind):
    lengths = np.linalg.norm(POINTS[:, None] - POINTS, axis=-1)
    edges = np.abs(np.subtract.outer(range(SIDE), range(SIDE))) <= 2
    near = shortest_path(sparse.block_diag([lengths * edges] * 2).toarray()) <= 2.5
    assert lengths[0, 10] == 1 and not near[0, 10]
    images = surface(X) if kind == "nilearn" else as_cifti(X)
    options = OPTIONS | {"correct": False}  # A shared correction depends on the other spheres.
    results = regions.searchlight(images, MESH, FORMULA, DATA, radius=2.5, **options)
    table = results.to_frame()
    assert_array_equal(table["n_features"], near.sum(axis=1))
    alone = regions.roi(X[:, near[3]], ["a"] * near[3].sum(), FORMULA, DATA, **options).to_frame()
    numbers = ["delta", "statistic", "pvalue"]
    assert_allclose(table.loc[[("left", 3)], numbers], alone[numbers])
    assert table.loc[("left", 3), "pvalue_tfce"] <= 0.05 < table.loc["right", "pvalue_tfce"].min()
    assert_allclose(values_of(results.to_image("tfce")), table["tfce"])
    again = pickle.loads(pickle.dumps(results))
    assert str(again.summary()) == str(results.summary())
    assert "does not show where the effect starts" in " ".join(str(again.summary()).split())


def test_a_searchlight_leaves_out_what_cifti_leaves_out():
    axis = CORTEX[2:]
    images = as_cifti(X[:, 2:], axis=axis)
    table = regions.searchlight(images, MESH, FORMULA, DATA, radius=2.5, **OPTIONS).to_frame()
    mask = surface(1 * (np.arange(2 * SIDE) >= 2))
    masked = regions.searchlight(surface(X), mask, FORMULA, DATA, radius=2.5, **OPTIONS)
    pd.testing.assert_frame_equal(table, masked.to_frame())


def test_a_graph_counts_steps():
    chain = sparse.eye_array(2 * SIDE, k=1)
    tables = [
        regions.searchlight(X, x, FORMULA, DATA, radius=2, **OPTIONS).to_frame()
        for x in (np.arange(2 * SIDE), chain, (chain + chain.T).toarray())
    ]
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0])


def test_the_plot_colours_the_significant_region_alone():
    results = regions.roi(as_cifti(X), as_cifti(CODES, NAMES), FORMULA, DATA, **OPTIONS)
    with pytest.raises(pc.PredconfError, match="background="):
        results.plot_brain(ax=Figure().subplots())
    ax = results.plot_brain(background=surface(CODES), ax=Figure().subplots())
    coloured = {
        text.get_text(): bool(np.ptp(view.get_facecolors()[:, :3], axis=1).any())
        for text, view in zip(ax.texts, ax.collections, strict=True)
    }
    assert coloured == {
        f"{side} {view}": side == "left" for side in MESH for view in ("lateral", "medial")
    }


def test_weights_come_back_on_the_surface():
    results = regions.summarize_weights(surface(X), surface(CODES), FORMULA, DATA)
    weights = values_of(results.to_image("weight", voxels=True))
    assert_allclose(weights[CODES > 0], results.features["weight"])


def test_mismatched_surfaces_give_both_sizes():
    one = {"left": MESH["left"]}
    volume = nib.Nifti1Image(np.ones((2, 3, 4, ROWS), np.float32), np.eye(4))
    for images, atlas, message in (
        (as_gifti(X[:, :20]), as_gifti(CODES), "20 vertices, but the atlas has 24"),
        (surface(X[:, :SIDE], one), surface(CODES), "12 vertices, but the atlas has 24"),
        (X[:, :21], surface(CODES), r"20 vertices of the atlas.*\(60, 21\)"),
        (as_cifti(X, axis=CORTEX[::-1]), as_cifti(CODES), "other brain structures"),
        (surface(X[:, :SIDE], {"right": MESH["right"]}), surface(CODES[:SIDE], one), "right.*left"),
        (volume, surface(CODES), "must be a surface"),
        (as_gifti(X), volume.slicer[..., 0], "X is a surface"),
        (as_gifti(X), CODES, "must be an image too"),
    ):
        with pytest.raises(pc.PredconfError, match=message):
            regions.roi(images, atlas, FORMULA, DATA)
    for images, positions, message in (
        (as_gifti(X), gifti_mesh(), "24 vertices, but the mask has 12"),
        (as_gifti(X), as_gifti(CODES), "no mesh"),
        (as_cifti(X), gifti_mesh(), "which side"),
        (X, sparse.eye_array(30), r"\(30, 30\), but X has 24"),
    ):
        with pytest.raises(pc.PredconfError, match=message):
            regions.searchlight(images, positions, FORMULA, DATA, radius=2)


NETWORKS = ["visual", "default", "visual", "motor", "default", "motor", None]


def connectivity():
    matrices = np.random.default_rng(1).normal(size=(ROWS, 7, 7))
    matrices[:, [0, 2], [1, 4]] += 2 * DATA[["y"]].to_numpy()
    matrices += matrices.mT.copy()
    matrices[:, range(7), range(7)] = np.inf  # Fisher's z of 1
    return matrices


def test_connectivity_gives_each_pair_of_networks_once_without_the_diagonal():
    matrices = connectivity()
    results = regions.roi(matrices, NETWORKS, FORMULA, DATA, **OPTIONS)
    table = results.to_frame()
    assert len({frozenset(x) for x in table.index}) == len(table) == 6
    assert list(table["n_features"]) == [1 if a == b else 4 for a, b in table.index]
    assert list(table.index[table["pvalue_fwer"] <= 0.05]) == [("visual", "default")]
    edges = matrices[:, [0, 0, 1, 2], [1, 4, 2, 4]]
    alone = regions.roi(edges, ["a"] * 4, FORMULA, DATA, **OPTIONS).to_frame()
    numbers = ["delta", "statistic", "pvalue"]
    assert_allclose(table.loc[[("visual", "default")], numbers], alone[numbers])
    by_axes = regions.roi(
        matrices, {"first": NETWORKS, "second": NETWORKS}, FORMULA, DATA, **OPTIONS
    )
    pd.testing.assert_frame_equal(by_axes.to_frame(), table)
    reverse = results.cross_validation(("default", "visual"))
    assert reverse.partition["prediction"] == pytest.approx(alone["delta"].item())

    image = pickle.loads(pickle.dumps(results)).plot(ax=Figure().subplots()).images[0].get_array()
    assert image[0, 1] == image[1, 0] == table.loc[("visual", "default"), "partial_corr"]


def test_connectivity_mistakes_are_named():
    with pytest.raises(pc.PredconfError, match=r"7 nodes.* 6"):
        regions.roi(connectivity(), NETWORKS[:6], FORMULA, DATA)
    with pytest.raises(pc.PredconfError, match="needs symmetric matrices"):
        regions.roi(np.triu(connectivity()), NETWORKS, FORMULA, DATA)


def sizes(images, atlas, **options):
    results = regions.roi(images, atlas, FORMULA, DATA, n_resamples=0, cv=2, **options)
    return results.to_frame()["n_features"].to_dict()


def test_a_code_indexes_freesurfers_names():
    codes = np.repeat([-1, 1, 2, 4], [3, 5, 7, 9])
    names = [b"unknown", b"bankssts", b"cuneus", b"corpuscallosum", b"fusiform"]
    expected = {"bankssts": 5, "cuneus": 7, "fusiform": 9}
    for given in (names, pd.Series(names), dict(enumerate(names))):
        assert sizes(surface(X), surface(codes), names=given) == expected
    assert sizes(surface(X), surface(codes.clip(0)), names=[*names, b"insula"]) == expected
    assert sizes(surface(X), surface(codes)) == {1: 5, 2: 7, 4: 9}


@pytest.mark.parametrize("image", [as_gifti, as_cifti])
def test_key_zero_is_a_region_unless_it_is_named_as_the_background(image):
    rest = {"front": 4, "middle": 6, "back": 10}
    assert sizes(image(X), image(CODES, {0: "pole"} | NAMES)) == {"pole": 4} | rest
    for name in ("???", "Background+FreeSurfer_Defined_Medial_Wall"):
        assert sizes(image(X), image(CODES, {0: name} | NAMES)) == rest


def sided(image, side):
    image.meta["AnatomicalStructurePrimary"] = f"Cortex{side}"
    return image


def test_a_left_atlas_is_refused_on_right_data():
    half, left = X[:, :SIDE], sided(as_gifti(CODES[:SIDE]), "Left")
    right = sided(as_gifti(half), "Right")
    for images, atlas in (
        (right, left),
        ({"right": as_gifti(half)}, left),
        ({"left": right}, left),
        (as_cifti(half, axis=CORTEX[SIDE:]), left),
        (surface(half, {"right": MESH["right"]}), left),
        (right, surface(CODES[:SIDE], {"left": MESH["left"]})),
    ):
        with pytest.raises(pc.PredconfError, match="hemispheres differ"):
            sizes(images, atlas)
    results = regions.roi(as_gifti(half), left, FORMULA, DATA, n_resamples=0)
    assert dict(results.to_image().meta) == dict(left.meta)
    with pytest.raises(pc.PredconfError, match="hemispheres differ"):
        results.plot_brain(
            level=None, background=sided(gifti_mesh(), "Right"), ax=Figure().subplots()
        )


def test_a_cifti_map_says_that_it_is_dense_scalars():
    results = regions.roi(as_cifti(X), as_cifti(CODES), FORMULA, DATA, n_resamples=0)
    assert results.to_image().nifti_header.get_intent()[0] == "ConnDenseScalar"
