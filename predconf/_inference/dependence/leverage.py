"""This module corrects a sandwich for leverage, which pulls a fit's residuals towards zero.

With H a row's or a cluster's block of the hat matrix, each influence is multiplied by (I - H) to
the power of minus a half (HC2, and Bell and McCaffrey's CR2), or of minus one (HC3 and the
jackknife).
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._fit.factorised import Factorised
from predconf._fit.grouping import Grouping
from predconf._fit.space import with_progress

# A direction that the model fits exactly leaves no residual to estimate a variance from.
FITTED_EXACTLY = 1e-9
_MAX_LEVEL_CELLS = 2e7
# In large data H is small, and a few terms of the power series replace its eigenvectors.
_SERIES_FROM = 100_000
_SERIES_TERMS = 4
_SERIES_ERROR = 0.02


def inflation(leverage: Array, power: float) -> Array:
    """Return (1 - leverage) ** -power, or 0 where the leverage is 1."""
    exact = leverage > 1 - FITTED_EXACTLY
    left = 1 - leverage
    left[exact] = 1
    inflation = 1 / np.sqrt(left) if power == 0.5 else left**-power
    inflation[exact] = 0
    return inflation


def capped_inflation(leverage: Array) -> Array:
    """Return (1 - leverage) ** -0.5, but at most 1,000. It works in one array, for speed."""
    left = 1 - leverage
    np.sqrt(left.clip(min=1e-6, out=left), out=left)
    return np.reciprocal(left, out=left)


def _crossed_squares(fitted: Array) -> float:
    """Sum C * (C + C') over all pairs of (clusters, d) matrices, with C their cross-product."""
    count, _, width = fitted.shape
    columns = np.ascontiguousarray(fitted.mT)
    total = 0.0
    for first in with_progress(range(count), count * width):
        later = columns[first:].reshape(-1, columns.shape[-1])
        crossed = (later @ fitted[first]).reshape(-1, width, width)
        sums = np.einsum("tab,tab->t", crossed, crossed + crossed.mT)
        total += 2 * sums.sum() - sums[0]
    return total


class RowLeverage:
    """This corrects (k, rows) influences, scaled by the roots of the weights, row by row."""

    def __init__(self, model: Factorised, power: float) -> None:
        self.model = model
        self.power = power

    def corrected(self, influence: Array) -> tuple[Array, Array]:
        """Return the corrected influences, and each one's sum of squares where leverage is 1."""
        leverage = self.model.leverage
        lost = (influence[:, leverage > 1 - FITTED_EXACTLY] ** 2).sum(axis=1)
        return influence * inflation(leverage, self.power), lost


class ClusterLeverage(RowLeverage):
    """This corrects influences cluster by cluster."""

    def __init__(self, model: Factorised, power: float, clusters: Grouping) -> None:
        super().__init__(model, power)
        self.clusters = clusters
        self._levels = model.space.levels

    @cached_property
    def _nested_levels(self) -> Array:
        """This marks the absorbed factor's levels that are fixed effects and lie in one cluster.

        That cluster's hat matrix can leave them out.
        """
        levels = self._levels
        codes = self.clusters.codes
        if levels.size == 1:
            return np.array([self.clusters.size == 1])
        home = np.zeros(levels.size, np.intp)
        home[levels.codes] = codes
        nested = np.ones(levels.size, bool)
        nested[levels.codes[home[levels.codes] != codes]] = False
        return nested & (not self.model.space.random)

    @cached_property
    def _cells(self) -> Grouping | None:
        """This crosses the clusters with the absorbed levels, unless that gives too many cells."""
        levels = self._levels
        clusters = self.clusters
        if levels.size == 1:
            return clusters
        if (size := clusters.size * levels.size) > _MAX_LEVEL_CELLS:
            return None
        return Grouping(clusters.codes * levels.size + levels.codes, size)

    @cached_property
    def _blocks(self) -> list[tuple[Array, Array, Array]]:
        """For each size of cluster, this holds the rows and their hat matrices' eigenpairs."""
        dense, level = self.model.hat
        codes = self._levels.codes
        codes = np.where(self._nested_levels[codes], -1, codes)
        blocks = []
        for rows in self.clusters.members_by_size():
            rows = np.take_along_axis(rows, np.argsort(codes[rows], axis=1), axis=1)
            local = np.cumsum(np.diff(codes[rows], axis=1, prepend=-1) > 0, axis=1)
            dummies = (local[..., None] == np.arange(1, local.max() + 1)) * level[rows, None]
            factor = np.concatenate([dense.T[rows], dummies], axis=-1)
            vectors, roots, _ = np.linalg.svd(factor, full_matrices=False)
            blocks.append((rows, vectors, roots**2))
        return blocks

    def _by_series(self, influence: Array, cells: Grouping) -> Array | None:
        """Correct one influence by the binomial series in H, or return None if that is slow."""
        dense, level = self.model.hat
        clusters = self.clusters
        total = influence.copy()
        term = influence
        for order in range(_SERIES_TERMS):
            moved = cells.expand(cells.sum(term[None], level)[0]) * level
            for column, sums in zip(dense, clusters.sum(dense, term), strict=True):
                moved += column * clusters.expand(sums)
            term = moved * ((self.power + order) / (order + 1))
            total += term
            if term @ term < _SERIES_ERROR**2 * (total @ total):
                return total
        return None

    def corrected(self, influence: Array) -> tuple[Array, Array]:
        lost = np.zeros(len(influence))
        if self._nested_levels.any():
            along = self._levels.sum(influence, self.model.hat[1])
            lost += (along[:, self._nested_levels] ** 2).sum(axis=1)
        if influence.shape[1] >= _SERIES_FROM and (cells := self._cells):
            rows = [self._by_series(row, cells) for row in influence]
            if all(row is not None for row in rows):
                return np.array(rows), lost
        corrected = influence.copy()
        for members, vectors, values in self._blocks:
            along = influence[:, members].transpose(1, 0, 2) @ vectors
            lost += (along**2 * (values > 1 - FITTED_EXACTLY)[:, None]).sum(axis=(0, 2))
            change = (along * (inflation(values, self.power) - 1)[:, None]) @ vectors.mT
            corrected[:, members] += change.transpose(1, 0, 2)
        return corrected, lost

    def df(self, influence: Array) -> float:
        """Return Satterthwaite's degrees of freedom, from corrected influences.

        For several contrasts it is the approximate Hotelling test of Pustejovsky and Tipton (2018).
        """
        # Under the working model, clusters i and j's contributions to contrasts s and t have
        # covariance within[s, t, i] * (i == j) - fitted[s, i] @ fitted[t, j].
        within = np.array([self.clusters.sum(influence, row) for row in influence])
        fitted = np.array([self._fitted_part(row) for row in influence])
        count = len(influence)
        size = self.clusters.size
        if fitted.shape[-1] > count * size:
            flat = fitted.reshape(count * size, -1)
            fitted = np.transpose(np.linalg.qr(flat.T, mode="r")).reshape(count, size, -1)
        sizes, axes = np.linalg.eigh(within.sum(axis=-1) - np.einsum("sid,tid->st", fitted, fitted))
        if sizes[0] <= 0:
            return np.nan
        whiten = axes / np.sqrt(sizes)
        within = np.einsum("sa,sti,tb->abi", whiten, within, whiten, optimize=True)
        fitted = np.tensordot(whiten.T, fitted, 1)
        overlap = np.einsum("sid,tid->sti", fitted, fitted)
        within_trace = within.trace()
        overlap_trace = overlap.trace()
        variance = (within * (within - 2 * overlap)).sum() + within_trace @ (
            within_trace - 2 * overlap_trace
        )
        return float(count * (count + 1) / (variance + _crossed_squares(fitted)))

    def _fitted_part(self, influence: Array) -> Array:
        dense, level = self.model.hat
        part = self.clusters.sum(dense, influence).T
        # With too many clusters and levels, the levels' share is negligible.
        if self._nested_levels.all() or self._cells is None:
            return part
        by_level = np.bincount(self._cells.codes, level * influence, self._cells.size)
        return np.hstack([part, by_level.reshape(self.clusters.size, -1)])
