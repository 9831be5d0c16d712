"""This module solves penalised weighted least squares, for any number of right-hand sides.

The absorbed factor is eliminated first, and the rest is solved by a Cholesky factorisation.
"""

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
# Conjugate gradients usually take this many steps. Each costs as much as a Gram matrix's column.
_USUAL_STEPS = 12
_MOST_STEPS = 100
# These govern `solve_near`.
_ROUGH = 1e-2  # its relative error
_COLUMNS_FOR_A_STEP = 15  # a step costs as much as so many columns of a dense Gram matrix
_FEWEST_GUIDED_STEPS, _MOST_GUIDED_STEPS = 6, 15
_HELD_AT_ZERO = 1e100  # the penalty that fixes a reference level's coefficient at zero


class Gram:
    """The Gram matrix X'WX is held as level totals, level means and a within-level cross-product.

    A coupled information says nothing about the absorbed levels. They get the information of its
    working weights, which makes the matrix invertible and changes no other coefficient.

    Nothing is computed until it is asked for. `cached_property` is avoided because, before Python
    3.12, it makes all threads wait for each other.
    """

    def __init__(self, space: DesignBasis, information: Information) -> None:
        self.space = space
        self.information = information
        self.weights = information.weights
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
        """This is the total weight of each absorbed level."""
        if self._levels is not None:
            return self._levels[0]
        if self._totals is None:
            self._totals = self.space.level_totals(self.weights)
        return self._totals

    @property
    def means(self) -> Array:
        """These are the weighted means of the columns in each absorbed level."""
        return self._level_moments()[1]

    @property
    def within(self) -> Array:
        """This is X'WX for the columns, once they are centred within the absorbed levels."""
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
        """This tiny ridge keeps a coupled information positive definite despite rounding."""
        return CANCELLATION * self.totals.sum(axis=-1, keepdims=True) * self.space.mean_squares

    def weigh(self, values: Array) -> Array:
        """Multiply (..., k, n) vectors by W."""
        if self.weights is None:
            return values
        weights = self.weights[..., None, :]
        levels = self.space.levels
        if not isinstance(self.information, CoupledInformation):
            return values * weights
        means = levels.sum(values, self.weights) / self.totals[..., None, :]
        return self.information.apply(values) + weights * levels.expand(means)

    @cached_property
    def root_weights(self) -> Array:
        return np.ones(self.space.nobs) if self.weights is None else np.sqrt(self.weights)


class _Factors(NamedTuple):
    """This is the factorisation of H: the absorbed levels' diagonal, and the Schur complement."""

    pivots: Array  # each absorbed level's total weight, plus its penalty
    means: Array  # the columns' weighted sums in each level, divided by its pivot
    diagonal: Array  # of the Schur complement's Cholesky factor
    root: Array  # that factor's inverse


class Solver:
    """A solver applies the inverse of H = X'WX + diag(penalty).

    The absorbed levels have a diagonal block, so they are eliminated by a Schur complement.
    """

    def __init__(self, gram: Gram, penalty: Array | None = None) -> None:
        self.gram = gram
        self.space = gram.space
        self.penalty = np.zeros(self.space.size) if penalty is None else penalty
        self._known: _Factors | None = None
        self._absorbing: Solver | None = None
        self._blocks: tuple[Array, Array, Blocks] | None = None

    @property
    def _by_blocks(self) -> bool:
        return isinstance(self.space, StackedBasis) and self.space.has_blocks

    @property
    def _spares_factors(self) -> bool:
        """This says whether a factor held as codes lets H be solved without a dense
        factorisation."""
        return self._by_blocks or isinstance(self.space, CodedBasis)

    @property
    def _factors(self) -> _Factors:
        if self._known is None:
            self._known = self._factorise()
        return self._known

    def _factorise(self) -> _Factors:
        gram = self.gram
        split = self.space.levels.size
        ridge = self.penalty[..., :split]
        means = gram.means
        schur = gram.within
        pivots = gram.totals + ridge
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
        """This is the block of H's inverse that belongs to the columns."""
        return self.root.mT @ self.root

    def last_covariance(self, count: int) -> Array:
        """Return the block of H's inverse that belongs to the last `count` columns."""
        size = self.space.size
        if self._spares_factors:
            batch = self.gram.totals.shape[:-1]
            units = np.broadcast_to(np.eye(count, size, size - count), (*batch, count, size))
            return self.solve(units)[..., -count:]
        corner = self.root[..., -count:, -count:]  # the root is triangular
        return corner.mT @ corner

    def solve(self, rhs: Array, tolerance: float = _SOLVED) -> Array:
        """Apply H's inverse to (..., k, size) vectors.

        A `CodedBasis` needs no dense factorisation. With independent rows, its factor is absorbed.
        With coupled rows, that model preconditions conjugate gradients, which run to the relative
        `tolerance`.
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
        """Solve roughly by conjugate gradients, preconditioned by `guide`, which has similar
        weights.

        This returns None where factorising H itself would be quicker.
        """
        steps = min(self.space.width // _COLUMNS_FOR_A_STEP, _MOST_GUIDED_STEPS)
        if steps < _FEWEST_GUIDED_STEPS or guide is self or self._spares_factors:
            return None
        return conjugate_gradients(self._times, guide.solve_factorised, rhs, _ROUGH, steps)

    def _times(self, coef: Array) -> Array:
        """Multiply (..., k, size) vectors by H."""
        diagonal = (self.penalty + self.gram.floor)[..., None, :]
        return self.space.project(self.gram.weigh(self.space.predict(coef))) + diagonal * coef

    def _solve_working(self, rhs: Array) -> Array:
        """Solve with the diagonal working weights in place of W, absorbing the coded factor."""
        space = self.space
        assert isinstance(space, CodedBasis)
        if self._absorbing is None:
            gram = Gram(space.absorbing, Information(self.gram.weights))
            penalty = self.penalty + self.gram.floor if self.gram.coupled else self.penalty
            self._absorbing = Solver(gram, space.to_absorbing(penalty, _HELD_AT_ZERO))
        return space.from_absorbing(self._absorbing.solve(space.to_absorbing(rhs)))

    def _solve_blocks(self, rhs: Array) -> Array:
        """Solve a multinomial model by eliminating the observations, and then a factor's levels."""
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
        """Apply H's inverse by its factorisation, which pays for a caller that solves often."""
        if self._by_blocks:
            return self._solve_blocks(rhs)
        split = self.space.levels.size
        reduced = rhs[..., split:] - product(rhs[..., :split], self.means.mT)
        dense = product(product(reduced, self.root.mT), self.root)
        levels = rhs[..., :split] / self.pivots[..., None, :] - product(dense, self.means)
        return np.concatenate([levels, dense], axis=-1)

    def regress(self, values: Array) -> Array:
        """Return the regression coefficients of (..., k, n) responses."""
        return self.solve(self.space.project(self.gram.weigh(values)))

    def residualize(self, values: Array) -> Array:
        fitted = self.space.predict(self.regress(values))
        return np.subtract(values, fitted, out=fitted)

    @cached_property
    def log_determinant(self) -> Array:
        return 2 * np.log(self._factors.diagonal).sum(axis=-1) + np.log(self.pivots).sum(axis=-1)

    @cached_property
    def inverse_diagonal(self) -> Array:
        """This is the diagonal of H's inverse. Unpenalised levels get 0, as no caller needs
        them."""
        levels = np.zeros((*self.root.shape[:-2], self.space.levels.size))
        if self.penalty[..., : levels.shape[-1]].any():
            levels = 1 / self.pivots + ((self.root @ self.means) ** 2).sum(axis=-2)
        return np.concatenate([levels, (self.root**2).sum(axis=-2)], axis=-1)

    @cached_property
    def edf(self) -> Array:
        """These are the effective degrees of freedom of each coefficient."""
        if not self.penalty.any():
            return np.ones(self.space.size)
        return 1 - self.penalty * self.inverse_diagonal

    def hat_factors(self, rows: slice = slice(None)) -> tuple[Array, Array]:
        """Return (u, v): the hat matrix is u'u, plus v_i v_j where rows i and j share a level."""
        levels = self.space.levels
        roots = self.gram.root_weights[rows]
        centred = self.space.columns_at(rows) - levels.expand(self.means, rows)
        return self.root @ centred * roots, roots * levels.expand(self.pivots**-0.5, rows)

    @property
    def class_hats(self) -> Array:
        """These are a multinomial model's (observations, classes, classes) diagonal blocks of
        u'u."""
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
