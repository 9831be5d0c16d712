"""This module finds which confounds a shape depends on.

It is automatic relevance determination (Rasmussen and Williams, 2006, section 5.1): a few steps up
the restricted likelihood of a Gaussian process with the kernel exp(−Σ scale · distance).

A shape is "fine" if it changes over short distances in the confounds, and "broad" if it changes
slowly. A kernel's "sharpness" is the mean of Σ scale · distance over pairs of rows, so a sharp
kernel suits a fine shape.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from predconf._base import Array
from predconf._inference.shapes.kernel import ConfoundSpace, project_out

_BLOCK = 400
_FEWEST_BLOCKS = 2
_MOST_BLOCKS = 6
_STEPS = 8
_STEP_SIZE = 0.6
_PULL_TO_EVEN = 0.25  # the precision of a prior on the log scales
_MOST_MULTIPLIED = 16
_ROWS_FOR_PRODUCTS = 1_000
_PRODUCT_WEIGHT = 20  # of the variance that a product explains, beside weights that sum to 1
_SHARPNESS = 2.0  # the mean distance between two rows


def evidence_of_products(space: ConfoundSpace, residuals: Array) -> Array:
    """For each confound, find the largest squared z of an interaction that it takes part in.

    Products of two and of three confounds' centred ranks are tried, and what chance gives is
    subtracted. Such confounds do not show one at a time, so a gradient search would miss them.
    """
    residuals = residuals[:_ROWS_FOR_PRODUCTS]
    ranks = np.array([coordinate.ranks[: len(residuals)] for coordinate in space.coordinates])
    ranks -= ranks.mean(axis=1, keepdims=True)
    # A factor of a product makes the residuals larger at both of its ends.
    sizes = (residuals**2).sum(axis=1)
    promise = np.abs(ranks**2 @ (sizes - sizes.mean())) / ((ranks**2).sum(axis=1) + 1e-300)
    tried = np.argsort(-promise)[:_MOST_MULTIPLIED]
    centred = ranks[tried]
    evidence = np.zeros(len(ranks))
    chance = 2 * np.log(max(len(tried) ** 3 * residuals.shape[1] / 6, 2))  # the largest squared z
    for residual in residuals.T:
        for third in (1.0, *centred):
            weights = residual * third
            variances = (centred**2 * weights**2) @ centred.T**2 + 1e-300
            squares = ((centred * weights) @ centred.T) ** 2 / variances
            evidence[tried] = np.maximum(evidence[tried], squares.max(axis=1) - chance)
    return evidence


class _Likelihood:
    """This is the restricted likelihood of one random block. Single precision is enough here."""

    def __init__(self, space: ConfoundSpace, rows: Array, residuals: Array) -> None:
        distances = [coordinate.distances(rows, np.float32) for coordinate in space.coordinates]
        self._distances = np.reshape(distances, (len(distances), -1))
        basis = space.additive_basis(rows)
        self._basis = basis.astype(np.float32)
        self._residuals = project_out(basis, residuals[rows]).astype(np.float32)

    def gradient(self, scales: Array, ratio: float) -> Array:
        """Return it in the log scales, and last in the log of the shape's variance ratio."""
        basis = self._basis
        residuals = self._residuals
        size = len(basis)
        exponents = scales.astype(np.float32) @ self._distances
        kernel = np.float32(ratio) * np.exp(-exponents).reshape(size, size)
        factor = lapack.spotrf(kernel + np.eye(size, dtype=np.float32), lower=1)[0]
        lower = lapack.spotri(factor, lower=1)[0]
        precision = lower + np.tril(lower, -1).T
        weighted = precision @ basis
        precision -= weighted @ np.linalg.solve(basis.T @ weighted, weighted.T)
        solved = precision @ residuals
        variances = (solved * residuals).sum(axis=0) / max(size - basis.shape[1], 1)
        solved /= np.sqrt(np.maximum(variances, 1e-20) * residuals.shape[1])
        slopes = (solved @ solved.T - precision) * kernel / 2
        return np.append(-(self._distances @ slopes.ravel()) * scales, slopes.sum())


def length_scales(space: ConfoundSpace, residuals: Array) -> Array:
    """Return a scale for each confound's distances, from (observations, k) residuals."""
    # With more rows a fainter shape matters, so more of them are searched.
    count = np.clip(space.nobs // (2 * _BLOCK), _FEWEST_BLOCKS, _MOST_BLOCKS)
    rows = np.arange(min(space.nobs, _BLOCK * count))
    blocks = np.array_split(rows, -(-len(rows) // _BLOCK))
    likelihoods = [_Likelihood(space, block, residuals) for block in blocks]
    shares = evidence_of_products(space, residuals) / min(space.nobs, _ROWS_FOR_PRODUCTS)
    weights = 1 / len(space.coordinates) + _PRODUCT_WEIGHT * shares
    # From a broad start the search can miss a fine shape, and then settles on no shape at all.
    logs = np.append(np.log(_SHARPNESS * weights / weights.sum()), 0.0)
    mean, square = np.zeros(len(logs)), np.zeros(len(logs))
    for step in range(1, _STEPS + 1):  # of Adam (Kingma and Ba, 2015), with a short memory
        scales = np.exp(logs[:-1]) / space.mean_distances
        gradient = np.sum([part.gradient(scales, np.exp(logs[-1])) for part in likelihoods], axis=0)
        gradient[:-1] -= _PULL_TO_EVEN * (logs[:-1] - logs[:-1].mean())
        mean = 0.5 * mean + 0.5 * gradient
        square = 0.7 * square + 0.3 * gradient**2
        move = _STEP_SIZE * mean / (1 - 0.5**step) / (np.sqrt(square / (1 - 0.7**step)) + 0.5)
        logs += move * np.append(np.ones(len(scales)), 1.5)
    # Rounding keeps the errors of single precision out of the result.
    weights = np.exp(np.round(logs[:-1], 1))
    # The fitted sharpness is dropped: unequal variances alone raise it, which costs much power.
    return weights * (_SHARPNESS / weights.sum()) / space.mean_distances
