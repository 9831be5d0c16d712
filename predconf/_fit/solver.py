"""Penalised weighted least squares, factorised once for any number of right-hand sides."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri

from predconf._base import Array
from predconf._fit.likelihood import CoupledInformation, Information
from predconf._fit.space import CANCELLATION, Space, product, row_chunks

# Keeps the Cholesky factor real when weights span many orders of magnitude.
_JITTER = 1e-14
# From this width, a loop over triangular inverses beats one call for general ones.
_LOOPED_WIDTH = 12


def _triangular_inverse(factors: Array) -> Array:
    if factors.shape[-1] < _LOOPED_WIDTH:
        return np.linalg.inv(factors)
    inverses = np.empty(factors.shape)
    for index in np.ndindex(factors.shape[:-2]):
        inverses[index] = dtrtri(factors[index].T)[0].T
    return inverses


class Gram:
    """X'WX, held as level totals, level means and the cross-product within levels.

    A coupled information says nothing about the levels. They get that of its working weights,
    which makes the matrix invertible and changes no other coefficient.
    """

    def __init__(self, space: Space, information: Information) -> None:
        self.space, self.information, self.weights = space, information, information.weights
        if isinstance(information, CoupledInformation):
            self.totals, self.means = space.level_moments(self.weights)
            floor = CANCELLATION * self.totals.sum(axis=-1)[..., None, None]
            self.within = information.cross(space.columns) + floor * np.eye(space.width)
        else:
            self.totals, self.means, self.within = space.moments(self.weights)

    def weigh(self, values: Array) -> Array:
        """W applied to (..., k, n)."""
        if self.weights is None:
            return values
        weights, levels = self.weights[..., None, :], self.space.levels
        if not isinstance(self.information, CoupledInformation):
            return values * weights
        means = levels.sum(values, self.weights) / self.totals[..., None, :]
        return self.information.apply(values) + weights * levels.expand(means)

    @cached_property
    def root_weights(self) -> Array:
        return np.ones(self.space.nobs) if self.weights is None else np.sqrt(self.weights)


class Solver:
    """H = X'WX + diag(penalty), with the absorbed levels eliminated by a Schur complement."""

    def __init__(self, gram: Gram, penalty: Array | None = None) -> None:
        self.gram, self.space = gram, gram.space
        self.penalty = np.zeros(self.space.size) if penalty is None else penalty
        split = self.space.levels.size
        ridge = self.penalty[..., :split]
        self.pivots = gram.totals + ridge
        self.means, schur = gram.means, gram.within
        if ridge.any():
            self.means = gram.means * (gram.totals / self.pivots)[..., None, :]
            schur = schur + (self.means * ridge[..., None, :]) @ gram.means.mT
        width = schur.shape[-1]
        extra = self.penalty[..., split:] + _JITTER * width * schur.diagonal(0, -2, -1) + 1e-300
        schur = schur + extra[..., None] * np.eye(width)
        self._scales = np.sqrt(schur.diagonal(0, -2, -1))
        scaled = schur / self._scales[..., None] / self._scales[..., None, :]
        self._factor = np.linalg.cholesky(scaled)
        self.root = _triangular_inverse(self._factor) / self._scales[..., None, :]

    @cached_property
    def inverse(self) -> Array:
        """The block of H's inverse that belongs to the columns."""
        return self.root.mT @ self.root

    def solve(self, rhs: Array) -> Array:
        """H's inverse applied to (..., k, size)."""
        split = self.space.levels.size
        reduced = rhs[..., split:] - product(rhs[..., :split], self.means.mT)
        dense = product(product(reduced, self.root.mT), self.root)
        levels = rhs[..., :split] / self.pivots[..., None, :] - product(dense, self.means)
        return np.concatenate([levels, dense], axis=-1)

    def regress(self, values: Array) -> Array:
        """Coefficients of (..., k, n) responses."""
        return self.solve(self.space.project(self.gram.weigh(values)))

    def residualize(self, values: Array) -> Array:
        fitted = self.space.predict(self.regress(values))
        return np.subtract(values, fitted, out=fitted)

    @cached_property
    def log_determinant(self) -> Array:
        diagonal = self._factor.diagonal(0, -2, -1) * self._scales
        return 2 * np.log(diagonal).sum(axis=-1) + np.log(self.pivots).sum(axis=-1)

    @cached_property
    def inverse_diagonal(self) -> Array:
        levels = 1 / self.pivots + ((self.root @ self.means) ** 2).sum(axis=-2)
        return np.concatenate([levels, (self.root**2).sum(axis=-2)], axis=-1)

    @cached_property
    def edf(self) -> Array:
        """Effective degrees of freedom of each coefficient."""
        if not self.penalty.any():
            return np.ones(self.space.size)
        return 1 - self.penalty * self.inverse_diagonal

    def hat_factors(self, rows: slice = slice(None)) -> tuple[Array, Array]:
        """(u, v) such that the hat matrix is u'u, plus v_i v_j where i and j share a level."""
        levels, roots = self.space.levels, self.gram.root_weights[rows]
        centred = self.space.columns_at(rows) - levels.expand(self.means, rows)
        return self.root @ centred * roots, roots * levels.expand(self.pivots**-0.5, rows)

    @cached_property
    def leverage(self) -> Array:
        leverage = np.empty(self.space.nobs)
        for rows in row_chunks(self.space.nobs, len(self.root)):
            dense, level = self.hat_factors(rows)
            leverage[rows] = np.einsum("pn,pn->n", dense, dense) + level**2
        return leverage
