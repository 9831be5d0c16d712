"""The split by variance components, against dense matrices that are written out in full."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

from predconf._fit.grouping import Grouping
from predconf._inference.shapes import variance_components
from predconf._inference.shapes.kernel import ConfoundSpace, Coordinate
from predconf._inference.shapes.shape_test import shape_pvalues

SCALES = np.array([1.5, 0.7, 0.4])


def confounds(nobs, rng, factors=(), units=()):
    numbers, labels = rng.normal(size=(nobs, 2)), rng.integers(3, size=nobs)
    ranks = (stats.rankdata(numbers, axis=0) - 0.5) / nobs
    coordinates = [*map(Coordinate, ranks.T, numbers.T), Coordinate(labels.astype(float))]
    return ConfoundSpace(coordinates, numbers, [Grouping.of(labels), *factors], units)


def dense_kernel(space, rows):
    first, second, labels = (coordinate.ranks[rows] for coordinate in space.coordinates)
    distances = [
        abs(first[:, None] - first),
        abs(second[:, None] - second),
        labels[:, None] != labels,
    ]
    return np.exp(-np.tensordot(SCALES, distances, 1))


@pytest.mark.parametrize("block", [200, 60], ids=["one block", "two blocks"])
def test_the_own_covariance_is_the_intercept_of_a_weighted_regression(block, monkeypatch):
    rng = np.random.default_rng(0)
    space = confounds(120, rng)
    shape = space.columns.prod(axis=1, keepdims=True)
    outcome, prediction = shape + rng.normal(size=(2, 120, 1))
    spectrum = variance_components._Spectrum(0.85, 1.0, (0.8, 2.0))
    monkeypatch.setattr(variance_components, "_BLOCK", block)
    monkeypatch.setattr(variance_components, "length_scales", lambda *_: SCALES)
    monkeypatch.setattr(variance_components._Spectrum, "fit", lambda *_: spectrum)
    split = variance_components.split_prediction(space, outcome, prediction, False, None)

    values, products = [], []
    for rows in space.blocks(SCALES, block):
        free = linalg.null_space(space.additive_basis(rows).T)
        eigenvalues, vectors = linalg.eigh(free.T @ dense_kernel(space, rows) @ free)
        rotation = (free @ vectors).T
        values.extend(eigenvalues**0.85)
        products.extend(((rotation @ outcome[rows]) * (rotation @ prediction[rows])).ravel())
    values = np.array(values)
    weights = 1 / ((1 + 0.8 * values) * (1 + 2 * values))
    intercept = np.polyfit(values, products, 1, w=np.sqrt(weights))[1]
    assert np.vdot(split.own, outcome) / len(values) == pytest.approx(intercept, rel=1e-5)


def test_the_variance_ratio_is_the_best_of_the_dense_likelihoods():
    rng = np.random.default_rng(0)
    kernel = dense_kernel(confounds(80, rng), np.arange(80))
    values, vectors = linalg.eigh(kernel)
    residuals = rng.multivariate_normal(np.zeros(80), np.eye(80) + 5 * kernel)

    def likelihood(ratio):
        covariance = np.eye(80) + ratio * kernel
        scale = residuals @ linalg.solve(covariance, residuals) / 80
        return stats.multivariate_normal(cov=scale * covariance).logpdf(residuals)

    ratio, twice = variance_components._variance_ratio((vectors.T @ residuals) ** 2, values)
    assert 0 < ratio == max(variance_components._RATIOS, key=likelihood)
    assert twice == pytest.approx(2 * likelihood(ratio) + 80 * np.log(2 * np.pi * np.e))


def test_blocks_hold_each_row_once_and_keep_small_levels_whole():
    rng = np.random.default_rng(0)
    wards = Grouping.of(np.minimum(rng.permutation(900) // 3, 200))
    blocks = confounds(900, rng, [wards]).blocks(SCALES, 100)
    assert_allclose(np.sort(np.concatenate(blocks)), np.arange(900))
    assert max(map(len, blocks)) <= 100
    for rows in blocks:
        assert set(np.bincount(wards.codes[rows], minlength=201)[:200]) <= {0, 3}


@pytest.mark.parametrize("clustered", [False, True])
def test_the_shape_tests_keep_their_level_under_unequal_variances(clustered):
    rng, family = np.random.default_rng(0), np.arange(100) // 4
    pvalues = []
    for _ in range(200):
        space = confounds(100, rng, units=[Grouping.of(family)] * clustered)
        noise = rng.normal(size=100) + clustered * rng.normal(size=25)[family]
        pvalues.append(shape_pvalues(space, (noise * np.exp(space.columns[:, 0] / 3))[:, None]))
    assert np.less(pvalues, 0.05).sum(axis=0).max() <= stats.binom.ppf(0.999, 200, 0.05)
    assert shape_pvalues(space, space.columns.prod(axis=1, keepdims=True)).min() < 0.01
