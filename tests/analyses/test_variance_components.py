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
    monkeypatch.setattr(variance_components, "_MOST_DOUBLINGS", 0)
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

    ratio = variance_components._variance_ratio((vectors.T @ residuals) ** 2, values)
    assert 0 < ratio == max(variance_components._RATIOS, key=likelihood)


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


def test_the_errors_of_leaving_one_out_are_those_of_kriging_each_row(monkeypatch):
    rng, rows = np.random.default_rng(0), np.arange(60)
    space = confounds(60, rng)
    values = space.columns.prod(axis=1, keepdims=True)  # The ratio of 3 predicts this better.
    block = variance_components._decompose(space, SCALES, rows)
    monkeypatch.setattr(variance_components, "_RATIOS", np.array([0, 3.0]))
    errors = variance_components._leave_one_out_errors([block], values)

    basis = space.additive_basis(rows)
    covariance = np.eye(60) + 3 * dense_kernel(space, rows) / block.values.mean()
    for row in rows:
        others, zeros = rows != row, np.zeros((basis.shape[1],) * 2)
        system = np.block(
            [[covariance[others][:, others], basis[others]], [basis[others].T, zeros]]
        )
        weights = linalg.solve(system, np.append(covariance[others, row], basis[row]))[:59]
        error = values[row, 0] - weights @ values[others, 0]
        assert errors[row] == pytest.approx(error**2 * (1 - basis[row] @ basis[row]), rel=1e-5)


@pytest.mark.parametrize("fine", [False, True])
def test_the_kernel_is_sharpened_for_a_fine_shape_and_not_for_unequal_variances(fine):
    rng, start = np.random.default_rng(0), SCALES * [1, 1, 0.01]
    space = confounds(500, rng)
    sides = rng.normal(size=(2, 500, 1)) * np.exp(space.columns[:, :1] / 2)
    if fine:
        sides = sides / 10 + np.sin(5 * space.columns.sum(axis=1, keepdims=True))
    scales, _ = variance_components._sharpened(space, start, [np.arange(500)], tuple(sides))
    assert (scales > start).all() == fine


def test_a_partner_helps_to_see_a_shared_ripple_and_its_own_is_ignored():
    rng = np.random.default_rng(0)
    seen = []
    for _ in range(40):
        space = confounds(300, rng)
        ripple = np.sin(4 * space.columns.sum(axis=1, keepdims=True))
        plain, first, second = rng.normal(size=(3, 300, 1))
        pairs = [
            (ripple + first, None),
            (ripple + first, ripple + second),
            (plain, ripple + second),
        ]
        seen.append([shape_pvalues(space, *pair)[2] < 0.05 for pair in pairs])
    alone, shared, in_partner = np.sum(seen, axis=0)
    assert shared > alone and in_partner <= stats.binom.ppf(0.999, 40, 0.05)


def test_training_rows_raise_the_efficiency_by_less_than_their_power_would():
    rng = np.random.default_rng(0)
    space = confounds(300, rng)
    shape = np.sin(2 * space.columns.sum(axis=1, keepdims=True))
    outcome, prediction = shape + rng.normal(size=(2, 300, 1)) / 3
    plain, trained = (
        variance_components.split_prediction(space, outcome, prediction, flag, None)
        for flag in (False, True)
    )
    at_its_power = np.vdot(trained.own, prediction) / np.vdot(trained.own, trained.own)
    assert plain.efficiency < trained.efficiency < at_its_power
