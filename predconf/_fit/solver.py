"""Penalised weighted least squares, factorised once for any number of right-hand sides."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from predconf._base import Array
from predconf._fit.blocks import Blocks
from predconf._fit.cholesky import inverse_factor
from predconf._fit.coded import CodedBasis
from predconf._fit.conjugate import conjugate_gradients
from predconf._fit.likelihood import CoupledInformation, Information
from predconf._fit.space import CANCELLATION, DesignBasis, product, row_chunks
from predconf._fit.stacked import StackedBasis

# Keeps the Cholesky factor real when weights span many orders of magnitude.
_JITTER = 1e-14
_SOLVED = 1e-13  # the relative error of an iterative solution
_USUAL_STEPS = 12  # that one takes; each costs as much as a column of the Gram matrix
_MOST_STEPS = 100
# For a solution that is guided by other factors. A step costs as much as so many columns of a
# dense Gram matrix.
_ROUGH, _COLUMNS_FOR_A_STEP, _FEWEST_GUIDED_STEPS, _MOST_GUIDED_STEPS = 1e-2, 15, 6, 15
_HELD_AT_ZERO = 1e100  # a penalty


class Gram:
    """X'WX, held as level totals, level means and the cross-product within levels.

    A coupled information says nothing about the levels. They get that of its working weights,
    which makes the matrix invertible and changes no other coefficient.

    Nothing is computed until it is asked for. Before Python 3.12, `cached_property` would make
    all threads wait for each other while it is.
    """

    def __init__(self, space: DesignBasis, information: Information) -> None:
        self.space, self.information, self.weights = space, information, information.weights
        self._levels: tuple[Array, Array] | None = None
        self._totals: Array | None = None
        self._within: Array | None = None

    @property
    def coupled(self) -> bool:
        return isinstance(self.information, CoupledInformation)

    def _level_moments(self) -> tuple[Array, Array]:
        if self._levels is None:
            if self.coupled or isinstance(self.space, CodedBasis):
                self._levels = self.space.level_moments(self.weights)
            else:
                totals, means, self._within = self.space.moments(self.weights)
                self._levels = totals, means
        return self._levels

    @property
    def totals(self) -> Array:
        if self._levels is not None:
            return self._levels[0]
        if self._totals is None:
            self._totals = self.space.level_totals(self.weights)
        return self._totals

    @property
    def means(self) -> Array:
        return self._level_moments()[1]

    @property
    def within(self) -> Array:
        if self._within is None:
            if isinstance(self.information, CoupledInformation):
                floor = self.floor[..., None, self.space.levels.size :] * np.eye(self.space.width)
                self._within = self.space.coupled_cross(self.information) + floor
            else:
                totals, means, self._within = self.space.moments(self.weights)
                self._levels = self._levels or (totals, means)
        return self._within

    @property
    def floor(self) -> Array:
        """What the diagonal of a coupled information gets, so that it stays positive."""
        return CANCELLATION * self.totals.sum(axis=-1, keepdims=True) * self.space.mean_squares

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


class _Factors(NamedTuple):
    pivots: Array
    means: Array
    diagonal: Array  # of the Schur complement's Cholesky factor
    root: Array  # that factor's inverse


class Solver:
    """H = X'WX + diag(penalty), with the absorbed levels eliminated by a Schur complement."""

    def __init__(self, gram: Gram, penalty: Array | None = None) -> None:
        self.gram, self.space = gram, gram.space
        self.penalty = np.zeros(self.space.size) if penalty is None else penalty
        self._known: _Factors | None = None
        self._absorbing: Solver | None = None
        self._blocks: tuple[Array, Array, Blocks] | None = None

    @property
    def _by_blocks(self) -> bool:
        return isinstance(self.space, StackedBasis) and self.space.has_blocks

    @property
    def _spares_factors(self) -> bool:
        """Whether a large factor's codes give a quicker way to solve."""
        return self._by_blocks or isinstance(self.space, CodedBasis)

    @property
    def _factors(self) -> _Factors:
        if self._known is None:
            self._known = self._factorise()
        return self._known

    def _factorise(self) -> _Factors:
        gram, split = self.gram, self.space.levels.size
        ridge = self.penalty[..., :split]
        means, schur, pivots = gram.means, gram.within, gram.totals + ridge
        if ridge.any():
            means = gram.means * (gram.totals / pivots)[..., None, :]
            schur = schur + (means * ridge[..., None, :]) @ gram.means.mT
        width = schur.shape[-1]
        extra = self.penalty[..., split:] + _JITTER * width * schur.diagonal(0, -2, -1) + 1e-300
        schur = schur + extra[..., None] * np.eye(width)
        try:
            return _Factors(pivots, means, *inverse_factor(schur))
        except np.linalg.LinAlgError:
            if not gram.coupled:
                raise
            # Risk sets with late entry are differences of sums. As hazards diverge, rounding
            # outweighs their curvature, and is taken as a bound on it.
            lowest = np.linalg.eigvalsh(schur)[..., :1, None]
            shift = 2 * np.maximum(-lowest, 0) + gram.floor[..., -1:, None]
            return _Factors(pivots, means, *inverse_factor(schur + shift * np.eye(width)))

    @property
    def pivots(self) -> Array:
        return self._factors.pivots

    @property
    def means(self) -> Array:
        return self._factors.means

    @property
    def root(self) -> Array:
        return self._factors.root

    @cached_property
    def inverse(self) -> Array:
        """The block of H's inverse that belongs to the columns."""
        return self.root.mT @ self.root

    def last_covariance(self, count: int) -> Array:
        """The block of H's inverse that belongs to the last columns."""
        size = self.space.size
        if self._spares_factors:
            batch = self.gram.totals.shape[:-1]
            units = np.broadcast_to(np.eye(count, size, size - count), (*batch, count, size))
            return self.solve(units)[..., -count:]
        corner = self.root[..., -count:, -count:]  # the root is triangular
        return corner.mT @ corner

    def solve(self, rhs: Array, tolerance: float = _SOLVED) -> Array:
        """H's inverse applied to (..., k, size).

        A coded factor spares the factorisation. With independent rows it is absorbed. With coupled
        rows, that model of the working weights guides conjugate gradients to the `tolerance`.
        """
        if not isinstance(self.space, CodedBasis):
            return self.solve_factorised(rhs)
        if not self.gram.coupled:
            return self._solve_working(rhs)
        for_each_gram = rhs[..., 0].size / self.gram.totals[..., 0].size
        if for_each_gram * _USUAL_STEPS < self.space.width:
            solution = conjugate_gradients(
                self._times, self._solve_working, rhs, tolerance, _MOST_STEPS
            )
            if solution is not None:
                return solution
        return self.solve_factorised(rhs)

    def solve_near(self, guide: Solver, rhs: Array) -> Array | None:
        """Roughly, by conjugate gradients from the factors of like weights. It gives None where
        this model's own factors would be the quicker."""
        steps = min(self.space.width // _COLUMNS_FOR_A_STEP, _MOST_GUIDED_STEPS)
        if steps < _FEWEST_GUIDED_STEPS or guide is self or self._spares_factors:
            return None
        return conjugate_gradients(self._times, guide.solve_factorised, rhs, _ROUGH, steps)

    def _times(self, coef: Array) -> Array:
        diagonal = (self.penalty + self.gram.floor)[..., None, :]
        return self.space.project(self.gram.weigh(self.space.predict(coef))) + diagonal * coef

    def _solve_working(self, rhs: Array) -> Array:
        space = self.space
        assert isinstance(space, CodedBasis)
        if self._absorbing is None:
            gram = Gram(space.absorbing, Information(self.gram.weights))
            penalty = self.penalty + self.gram.floor if self.gram.coupled else self.penalty
            self._absorbing = Solver(gram, space.to_absorbing(penalty, _HELD_AT_ZERO))
        return space.from_absorbing(self._absorbing.solve(space.to_absorbing(rhs)))

    def _solve_blocks(self, rhs: Array) -> Array:
        """The observations' intercepts are eliminated first, and then the factor's levels."""
        space = self.space
        assert isinstance(space, StackedBasis)
        if self._blocks is None:
            totals, shares, blocks = space.blocks(self.gram.weights)
            penalty = self.penalty[..., space.levels.size :] + 1e-300
            self._blocks = totals[..., None, :], shares[..., None, :, :], blocks.plus(penalty)
        totals, shares, blocks = self._blocks
        levels, dense = np.split(rhs, [space.levels.size], axis=-1)
        dense = blocks.solve(dense - space.sums(shares * levels[..., None, :]))
        levels = levels / totals - (shares * space.combine(dense)).sum(axis=-2)
        return np.concatenate([levels, dense], axis=-1)

    def solve_factorised(self, rhs: Array) -> Array:
        """The same for a caller that needs the factors anyway, or solves very often."""
        if self._by_blocks:
            return self._solve_blocks(rhs)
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
        return 2 * np.log(self._factors.diagonal).sum(axis=-1) + np.log(self.pivots).sum(axis=-1)

    @cached_property
    def inverse_diagonal(self) -> Array:
        """Only penalties multiply it, so fixed levels get zeros."""
        levels = np.zeros((*self.root.shape[:-2], self.space.levels.size))
        if self.penalty[..., : levels.shape[-1]].any():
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

    @property
    def class_hats(self) -> Array:
        """(observations, classes, classes): the diagonal blocks of u'u, for a stacked space."""
        assert isinstance(self.space, StackedBasis)
        forms = self.space.class_forms(self.inverse)
        roots = self.gram.root_weights.reshape(len(forms), -1)
        shares = roots**2 / self.pivots[:, None]
        means = np.vecdot(forms, shares[:, None])
        means -= np.vecdot(means, shares)[:, None] / 2
        forms -= means[:, None] + means[..., None]
        forms *= roots[:, None] * roots[..., None]
        return forms

    @cached_property
    def leverage(self) -> Array:
        if isinstance(self.space, StackedBasis):
            weights = self.gram.root_weights**2
            hats = self.class_hats.diagonal(0, 1, 2).ravel()
            return hats + weights / self.space.levels.expand(self.pivots)
        leverage = np.empty(self.space.nobs)
        for rows in row_chunks(self.space.nobs, len(self.root)):
            dense, level = self.hat_factors(rows)
            leverage[rows] = np.einsum("pn,pn->n", dense, dense) + level**2
        return leverage
