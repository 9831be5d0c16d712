"""Threshold-free cluster enhancement, adjacency, and the plots of maps."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

import predconf as pc
from predconf._inference import screening
from predconf._screening.adjacency import from_adjacency, of_grid

FORMULA = "y ~ pred + age"


def by_loop(values, adjacent):
    scores = np.zeros(len(values))
    for height in np.arange(1, 10 * np.abs(values).max() + 1) / 10:
        for inside in (values >= height, values <= -height):
            labels = connected_components(adjacent[inside][:, inside], directed=False)[1]
            scores[inside] += 0.1 * height**2 * np.sqrt(np.bincount(labels)[labels])
    return scores


def grid(rows, columns):
    places = np.argwhere(np.ones((rows, columns)))
    return np.abs(places[:, None] - places).sum(axis=-1) == 1


def sample(points=24, true=slice(6, 14)):
    rng = np.random.default_rng(0)
    age, trait = rng.normal(size=(2, 80))
    X = rng.normal(size=(80, points)) + age[:, None]
    X[:, true] += trait[:, None]
    return pd.DataFrame({"y": trait + age, "age": age}), X


def screened(X=None, **options):
    data, default = sample()
    return pc.screen(FORMULA, data, default if X is None else X, n_resamples=39, rng=0, **options)


@pytest.mark.parametrize("density", [0, 0.02, 0.2])
def test_scores_equal_a_loop_over_heights_on_any_graph(density):
    rng = np.random.default_rng(0)
    adjacent, maps = rng.random((50, 50)) < density, rng.normal(size=(4, 50))
    maps[1], maps[2] = maps[1].round() * 1.03, 0  # plateaus, and nothing at all
    expected = np.array([by_loop(x, adjacent) for x in maps])
    assert_allclose([from_adjacency(adjacent).scores(x) for x in maps], expected)
    assert_allclose(from_adjacency(adjacent).largest(maps), expected.max(axis=1))


def test_scores_are_nilearns():
    from nilearn.mass_univariate._utils import calculate_tfce

    values = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(9, 8, 7)), 1)
    # nilearn spreads its heights evenly up to the maximum, and does not multiply by their step.
    values *= (4 + 1e-9) / np.abs(values).max()
    faces = ndimage.generate_binary_structure(3, 1)
    theirs = calculate_tfce(values[..., None], faces, dh=0.1, two_sided_test=True)
    assert_allclose(of_grid(values.shape).scores(values.ravel()), 0.1 * np.abs(theirs).ravel())


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_p_values_equal_a_loop_over_the_permuted_maps(monkeypatch, alternative):
    seen, tally_maps = [], screening.tally_maps

    def record(observed, nulls, *rest):
        seen.extend([observed, *nulls])
        return tally_maps(observed, seen[1:], *rest)

    monkeypatch.setattr(screening, "tally_maps", record)
    data, X = sample(12, slice(2, 6))
    X[:, 4:6] *= -1
    options = {"adjacency": (3, 4), "alternative": alternative, "n_resamples": 9, "rng": 0}
    table = pc.screen(FORMULA, data, X, **options).to_frame()
    limits = {"two-sided": (-np.inf, np.inf), "greater": (0, np.inf), "less": (-np.inf, 0)}
    scores = by_loop(seen[0].clip(*limits[alternative]), grid(3, 4))
    maxima = [[by_loop(x.clip(*limits[alternative]), grid(3, 4)).max() for x in y] for y in seen[1]]
    reached = (np.array(maxima)[..., None] >= scores - 1e-9).sum(axis=1).max(axis=0)
    assert_allclose(table["tfce"], scores)
    assert_allclose(table["pvalue_tfce"], (reached + 1) / 10)
    assert np.array_equal(np.sign(seen[0]), np.sign(table["partial_corr"]))


def test_every_way_to_give_adjacency_agrees_and_leaves_max_t_alone():
    line, plane = grid(1, 24), grid(4, 6)
    tables = []
    for ways in (
        ["sequence", (24,), [1, 24], line],
        [(4, 6), sparse.coo_matrix(np.triu(plane)), sparse.csr_array(plane + np.eye(24))],
    ):
        first, *others = (screened(adjacency=x).to_frame() for x in ways)
        for other in others:
            pd.testing.assert_frame_equal(first, other)
        tables.append(first)
    assert not np.allclose(tables[0]["tfce"], tables[1]["tfce"])
    pd.testing.assert_frame_equal(
        tables[0].drop(columns=["tfce", "pvalue_tfce"]), screened().to_frame()
    )


@pytest.mark.parametrize("side", ["predictions", "outcomes"])
def test_a_point_without_a_test_splits_its_cluster(side):
    data, X = sample()
    X[:, 10] = 1
    cut = grid(1, 24)
    cut[9, 10] = cut[10, 9] = False

    def table(X, adjacency):
        given = (X, None) if side == "predictions" else (data["y"], X)
        return screened(given[0], outcomes=given[1], adjacency=adjacency).to_frame()

    whole, apart = table(X, "sequence"), table(np.delete(X, 10, axis=1), cut[:23, :23])
    assert whole.loc[10, ["tfce", "pvalue_tfce"]].isna().all()
    assert_allclose(whole.drop(10)[["tfce", "pvalue_tfce"]], apart[["tfce", "pvalue_tfce"]])


@pytest.mark.parametrize(
    ("adjacency", "message"),
    [
        ((5, 5), r"\(5, 5\), which is 25 points, but there are 24"),
        (sparse.eye_array(30), r"\(30, 30\), but there are 24"),
        (np.ones((24, 23)), r"\(24, 23\), but there are 24"),
        (np.abs(np.arange(24.0)[:, None] - np.arange(24)), "distances"),
        ("grid", "adjacency must be"),
    ],
)
def test_a_wrong_adjacency_is_named(adjacency, message):
    with pytest.raises(pc.PredconfError, match=message):
        screened(adjacency=adjacency)


def test_an_array_with_more_axes_is_a_map_of_that_shape():
    X = sample()[1]
    stacked = screened(X.reshape(80, 4, 6), adjacency=(4, 6)).to_frame()
    assert stacked.index[7] == (1, 1)
    pd.testing.assert_frame_equal(
        stacked.reset_index(drop=True), screened(adjacency=(4, 6)).to_frame()
    )
    with pytest.raises(pc.PredconfError, match=r"\(6, 4\), but .* \(4, 6\)"):
        screened(X.reshape(80, 4, 6), adjacency=(6, 4))
    with pytest.raises(pc.PredconfError, match=r"\(4, 6\), but .* \(6, 4\)"):
        screened(X.reshape(80, 4, 6), outcomes=X.reshape(80, 6, 4))


def test_the_course_shades_the_significant_stretch_and_the_summary_limits_its_meaning():
    results = screened(pd.DataFrame(sample()[1], columns=10 * np.arange(24)), adjacency="sequence")
    table, ax = results.to_frame(), results.plot(ax=Figure().subplots())
    assert list(table.index[table["pvalue_tfce"] <= 0.05]) == list(range(60, 140, 10))
    assert [(x.get_x(), x.get_width()) for x in ax.patches] == [(55, 80)]
    assert_allclose(ax.lines[1].get_ydata(), table["partial_corr"])
    assert "does not show where the effect starts" in " ".join(str(results.summary()).split())
    with pytest.raises(pc.PredconfError, match="two axes"):
        results.plot("map")


def test_the_map_holds_each_point_in_its_place():
    results = screened(adjacency=(4, 6))
    image = results.plot(ax=Figure().subplots()).images[0].get_array()
    assert_allclose(image, results.to_frame()["partial_corr"].to_numpy().reshape(4, 6))
