"""This module measures how alike two observations are in their confounds.

Observations are along the first axis throughout this package. They are in a shuffled order that
follows from their values, so any stretch of them is a random sample.

The kernel is exp(−Σ scale · distance), summed over the confounds. So `scales` are inverse length
scales, one for each confound.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from predconf._base import Array
from predconf._fit.grouping import Grouping

_FEWEST_FOR_A_DUMMY = 10  # rows of one level in a block
_LARGEST_WHOLE_LEVEL = 32
_LEAST_SHARE_IN_SMALL_LEVELS = 0.1


@dataclass(frozen=True)
class Coordinate:
    """This is one confound. A factor has the codes of its levels as `ranks`, and no `values`."""

    ranks: Array  # between 0 and 1 for a number
    values: Array | None = None
    #: Whether the formula gives it a penalised smooth.
    smooth: bool = False

    @cached_property
    def mean_distance(self) -> float:
        """This is the distance between two random observations, on average."""
        if self.values is None:
            shares = np.bincount(self.ranks.astype(np.intp)) / len(self.ranks)
            return float(1 - shares @ shares)
        ordered = np.sort(self.ranks[:10_000])
        places = 2 * np.arange(len(ordered)) - len(ordered) + 1
        return max(float(2 * places @ ordered / len(ordered) ** 2), 1e-4)

    def distances(self, rows: Array, dtype: type = float) -> Array:
        """Return the differences in rank between these rows. Two levels of a factor differ by 1."""
        ranks: Array = self.ranks[rows].astype(dtype)
        distances = np.abs(ranks[:, None] - ranks)
        return distances if self.values is not None else np.minimum(distances, 1, out=distances)

    def linear_spline(self, rows: Array, count: int) -> Array:
        """Return the (rows, count) basis of a linear spline in the ranks, with even knots."""
        if self.values is None:
            return np.zeros((len(rows), 0))
        return np.maximum(self.ranks[rows, None] - np.arange(count) / count, 0)


@dataclass(frozen=True)
class ConfoundSpace:
    """This places each observation at a point, which has a coordinate for each confound.

    The kernel rests on distances between these points. In this package, `space` means this, and not
    a model's column space as in `_fit`. It also holds what the formula already adjusts for.
    """

    coordinates: Sequence[Coordinate]
    #: These are the formula's unpenalised columns, as (observations, k), apart from its `factors`.
    columns: Array
    factors: Sequence[Grouping]
    #: These are the ways in which observations depend on each other, such as their families.
    units: Sequence[Grouping]

    @property
    def nobs(self) -> int:
        return len(self.columns)

    @cached_property
    def mean_distances(self) -> Array:
        return np.array([coordinate.mean_distance for coordinate in self.coordinates])

    @property
    def even_scales(self) -> Array:
        """These weigh all confounds alike, and give two random observations a distance of 1."""
        return 1 / (self.mean_distances * len(self.coordinates))

    def distances(self, rows: Array, scales: Array) -> Array:
        """Return the city-block distances between these rows, with a scale for each confound."""
        from scipy.spatial.distance import cdist

        numbers = []
        distances = np.zeros((len(rows), len(rows)))
        for coordinate, scale in zip(self.coordinates, scales, strict=True):
            ranks = coordinate.ranks[rows]
            if coordinate.values is None:
                distances += scale * (ranks[:, None] != ranks)
            else:
                numbers.append(scale * ranks)
        if numbers:
            points = np.column_stack(numbers)
            distances += cdist(points, points, "cityblock")
        return distances

    def neighbours(self, most_rows: int, count: int) -> sparse.csr_array:
        """Mark each pair of the first rows in which one is among the other's `count` nearest."""
        from scipy.spatial import KDTree

        ranks = [coordinate.ranks[:most_rows] for coordinate in self.coordinates]
        points = np.column_stack(ranks) * self.even_scales
        size = len(points)
        # Neighbours need not be exact, and among many confounds that would be slow.
        nearest = KDTree(points).query(points, min(count + 1, size), eps=1)[1]
        own = np.arange(size)[:, None]
        pairs = np.unique(np.minimum(own, nearest) * size + np.maximum(own, nearest))
        first, second = np.divmod(pairs, size)
        return sparse.csr_array((1.0 * (first != second), (first, second)), (size, size))

    def _kept_together(self) -> Array | None:
        """Give each row the position of the first in its level, if a factor has small levels.

        The intercept of a small level carries a part of each row's shape to the others. That would
        pass for their own variation, unless one block holds the whole level.
        """
        if not self.factors:
            return None
        factor = max(self.factors, key=lambda factor: factor.size)
        counts = factor.counts[factor.codes]
        small = (counts > 1) & (counts <= _LARGEST_WHOLE_LEVEL)
        if small.mean() < _LEAST_SHARE_IN_SMALL_LEVELS:
            return None
        firsts, codes = np.unique(factor.codes, return_index=True, return_inverse=True)[1:]
        return np.where(small, firsts[codes], np.arange(self.nobs))

    def blocks(self, scales: Array, largest: int) -> list[Array]:
        """Halve the rows along their widest coordinate until no block is larger than this.

        The blocks are the leaves of a k-d tree, so close rows mostly share one.
        """
        blocks = []
        waiting = [np.arange(self.nobs)]
        leaders = self._kept_together()
        while waiting:
            rows = waiting.pop()
            if len(rows) <= largest:
                blocks.append(rows)
                continue
            sample = rows[:500]
            spreads = scales * [_spread(coordinate, sample) for coordinate in self.coordinates]
            widest = self.coordinates[int(np.argmax(np.round(spreads / scales.max(), 2)))]
            # The position breaks ties, and the mask keeps each half in its shuffled order.
            ranks = widest.ranks[rows]
            positions = rows
            if leaders is not None:
                positions = leaders[rows]
                levels = Grouping.of(positions)
                ranks = levels.expand(levels.mean(ranks))
            keys = ranks + positions * (1e-3 / self.nobs**2)
            order = np.argpartition(keys, len(rows) // 2)
            lower = np.zeros(len(rows), bool)
            lower[order[: len(rows) // 2]] = True
            if leaders is not None:
                lower &= positions != positions[order[len(rows) // 2]]
            waiting += [rows[~lower], rows[lower]]
        return blocks

    def adjusted_basis(self, rows: Array) -> Array:
        """Return the (rows, k) columns of the formula that matter within this block."""
        parts = [np.ones((len(rows), 1))]
        if self.columns.shape[1] <= len(rows) / 2 or len(rows) == self.nobs:
            parts.append(self.columns[rows])
        for factor in self.factors:
            levels, counts = np.unique(factor.codes[rows], return_counts=True)
            # A level that is scattered thinly over the blocks takes little from any one of them.
            present = (counts >= _FEWEST_FOR_A_DUMMY) | (2 * counts > factor.counts[levels])
            parts.append(factor.codes[rows, None] == levels[present])
        return np.hstack(parts)

    def curves(self, rows: Array, knots: int, of_smooths: bool = True) -> Array:
        """Return (rows, k) columns that give each numeric confound a linear spline with so many
        knots.
        """
        parts = [np.zeros((len(rows), 0))]
        for coordinate in self.coordinates:
            if coordinate.values is not None and (of_smooths or not coordinate.smooth):
                parts += [coordinate.values[rows, None], coordinate.linear_spline(rows, knots)]
        return np.hstack(parts)

    def affordable_knots(self, nobs: int, most: int) -> int:
        """Return how many knots each confound can have, and leave most of so many rows free."""
        numbers = sum(coordinate.values is not None for coordinate in self.coordinates)
        return int(np.clip(nobs / 5 / max(numbers, 1) - 1, 0, most))

    def additive_basis(self, rows: Array, most_knots: int = 3) -> Array:
        """Return orthonormal columns for the formula and a curve in each confound, in a block."""
        curves = self.curves(rows, self.affordable_knots(len(rows), most_knots))
        return orthonormal(np.hstack([self.adjusted_basis(rows), curves]))


def _spread(coordinate: Coordinate, rows: Array) -> float:
    """Return how far apart a split along this coordinate would put the two halves."""
    ranks = coordinate.ranks[rows]
    if coordinate.values is None:
        return float(np.mean(ranks != ranks[0])) / 2
    return float(ranks.std())


def orthonormal(columns: Array) -> Array:
    """Return an orthonormal basis of the span of (rows, k) columns."""
    sizes = np.sqrt(np.einsum("nk,nk->k", columns, columns))
    columns = columns[:, sizes > 1e-9] / sizes[sizes > 1e-9]
    values, vectors = np.linalg.eigh(columns.T @ columns)
    kept = values > 1e-9
    return columns @ (vectors[:, kept] / np.sqrt(values[kept]))


def project_out(basis: Array, values: Array) -> Array:
    """Return the residuals of (rows, k) values on an orthonormal basis."""
    return values - basis @ (basis.T @ values)


def project_out_both(basis: Array, matrix: Array) -> Array:
    """Return (I − H) A (I − H) for a symmetric A, where H projects on an orthonormal basis."""
    product = matrix @ basis
    half = (product - basis @ (basis.T @ product) / 2) @ basis.T
    return matrix - half - half.T
