"""The column space of a model with a row for each observation and class.

Each column of the observations becomes one for each contrast of the classes. That Kronecker
product is kept as its two factors, which saves a factor of the classes squared in memory.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from predconf._base import MAX_CELLS, Array, PredconfError
from predconf._fit.grouping import Grouping
from predconf._fit.space import CANCELLATION, Space, product, row_chunks, shown

_FEW_VECTORS = 4


def stack(columns: Array, contrasts: Array) -> Array:
    """(..., p, observations) to (..., p * contrasts, observations * classes), multiplied out."""
    *batch, count, nobs = columns.shape
    width, rows = count * len(contrasts), nobs * contrasts.shape[1]
    if width * rows > MAX_CELLS:
        raise PredconfError(
            f"With {contrasts.shape[1]} classes this needs {rows:,} rows by {width:,} columns; "
            f"the limit is {MAX_CELLS:,} cells. Merge classes, or use fewer terms."
        )
    return (columns[..., None, :, None] * contrasts[:, None]).reshape(*batch, width, rows)


def _times(left: Array, basis: Array) -> Array:
    """BLAS copies a matrix before a product, which for a few vectors is most of the work."""
    if left[..., 0].size > _FEW_VECTORS:
        return product(left, basis)
    return (np.ascontiguousarray(left)[..., None, :] @ basis)[..., 0, :]


def _pairs(left: Array, right: Array) -> Array:
    """Each row of (..., k, n) `left` times the rows of `right` from the same place on."""
    count, start = left.shape[-2], 0
    pairs = np.empty((*left.shape[:-2], count * (count + 1) // 2, left.shape[-1]))
    for row in range(count):
        stop = start + count - row
        np.multiply(left[..., [row], :], right[..., row:, :], out=pairs[..., start:stop, :])
        start = stop
    return pairs


def _pair_sums(columns: Array, weights: Array) -> Array:
    """(..., pairs, k): the products of `_pairs` of (p, n) columns, with (..., k, n) weights."""
    if 2 * weights[..., 0].size > len(columns):
        return _pairs(columns, columns) @ weights.mT
    crosses = (columns * weights[..., None, :]) @ columns.T
    return crosses[..., *np.triu_indices(len(columns))].mT


def _pair_places(count: int) -> Array:
    """(count, count): where `_pairs` puts each pair, in either order."""
    places = np.zeros((count, count), np.intp)
    places[np.triu_indices(count)] = np.arange(count * (count + 1) // 2)
    return np.maximum(places, places.T)


@dataclass(frozen=True, kw_only=True)
class StackedSpace(Space):
    """`basis` has a value for each observation, and starts with a constant. Levels are those."""

    observations: Space  # the same columns, as a model of one number for each observation
    contrasts: Array  # (classes - 1, classes), with a mean square of 1

    @classmethod
    def of(cls, observations: Space, orthonormal: Array) -> StackedSpace:
        """Its raw columns are the stacked constant, and then the stacked raw columns."""
        nobs, (count, depth) = observations.nobs, orthonormal.shape
        to_raw = np.pad(np.vstack([observations.to_levels, observations.to_raw]), ((0, 0), (1, 0)))
        to_raw[0, 0] = 1
        penalties = depth * observations.penalties.repeat(count, axis=1)
        return cls(
            Grouping(np.arange(nobs).repeat(depth), nobs),
            np.vstack([np.ones(nobs), observations.columns]),
            np.pad(penalties, ((0, 0), (nobs, 0))),
            np.kron(to_raw, np.sqrt(depth) * np.eye(count)),
            np.broadcast_to(0.0, (nobs, observations.size * count)),
            observations.intercepts,
            observations=observations,
            contrasts=np.sqrt(depth) * orthonormal,
        )

    @property
    def depth(self) -> int:
        return int(self.contrasts.shape[1])

    @property
    def orthonormal(self) -> Array:
        return self.contrasts / np.sqrt(self.depth)

    @property
    def width(self) -> int:
        return len(self.basis) * len(self.contrasts)

    @cached_property
    def columns(self) -> Array:
        return stack(self.basis, self.contrasts)

    def columns_at(self, rows: slice) -> Array:
        observations, classes = np.divmod(np.arange(*rows.indices(self.nobs)), self.depth)
        products = self.basis[:, None, observations] * self.contrasts[:, classes]
        return products.reshape(self.width, -1)

    def last_columns(self, count: int) -> Array:
        return stack(self.basis[len(self.basis) - count // len(self.contrasts) :], self.contrasts)

    def predict(self, coef: Array) -> Array:
        levels, dense = np.split(coef, [self.levels.size], axis=-1)
        by_contrast = dense.reshape(*coef.shape[:-1], len(self.basis), -1).mT
        values = _times(by_contrast, self.basis).mT @ self.contrasts
        values += levels[..., None]
        return values.reshape(*coef.shape[:-1], self.nobs)

    def project(self, values: Array) -> Array:
        by_class = values.reshape(*values.shape[:-1], -1, self.depth)
        dense = _times(self.contrasts @ by_class.mT, self.basis.T).mT
        totals = by_class @ np.ones(self.depth)
        return np.concatenate([totals, dense.reshape(*values.shape[:-1], self.width)], axis=-1)

    def moments(self, weights: Array | None) -> tuple[Array, Array, Array]:
        basis, contrasts = self.basis, self.contrasts
        weights = np.ones(self.nobs) if weights is None else weights
        batch = weights.shape[:-1]
        weights = weights.reshape(*batch, -1, self.depth).mT
        totals = np.maximum(np.ones(self.depth) @ weights, 1e-300)
        sums = contrasts @ weights
        shares = sums / totals[..., None, :]
        means = (basis[:, None] * shares[..., None, :, :]).reshape(*batch, self.width, -1)
        # Both factors are symmetric, so a quarter of the products are distinct.
        contrast_pairs = _pairs(contrasts, contrasts)
        packed: Array | float = 0.0
        for rows in self._runs():
            spread = contrast_pairs @ weights[..., rows]
            spread -= _pairs(sums[..., rows], shares[..., rows])
            packed = packed + _pair_sums(basis[:, rows], spread)
        first, second = _pair_places(len(basis)), _pair_places(len(contrasts))
        within = np.asarray(packed)[..., first[:, None, :, None], second[:, None]]
        within = within.reshape(*batch, self.width, self.width)
        squares = (basis**2 @ weights.mT @ contrasts.T**2).reshape(*batch, self.width)
        return (
            totals,
            means,
            within + CANCELLATION * self.width * squares[..., None] * np.eye(self.width),
        )

    def _runs(self) -> Iterable[slice]:
        """Of observations."""
        return shown(row_chunks(self.basis.shape[1], self.width), self.width)

    def class_forms(self, matrix: Array) -> Array:
        """(observations, classes, classes): x' matrix z, for any two rows of one observation."""
        basis, count, depth = self.basis, len(self.basis), self.depth
        blocks = matrix.reshape(count, depth - 1, count, depth - 1).swapaxes(1, 2)
        blocks = self.contrasts.T @ blocks @ self.contrasts
        blocks = blocks + blocks.swapaxes(0, 1) * (1 - np.eye(count))[..., None, None]
        packed = blocks[np.triu_indices(count)][:, *np.triu_indices(depth)]
        forms = [_pairs(basis[:, rows], basis[:, rows]).T @ packed for rows in self._runs()]
        return np.concatenate(forms)[:, _pair_places(depth)]

    def project_each(self, values: Array) -> Array:
        """(columns, observations): each one's part of the columns' products with (n,) values."""
        by_contrast = self.contrasts @ values.reshape(-1, self.depth).T
        return (self.basis[:, None] * by_contrast).reshape(self.width, -1)

    def less(self, removed: Array) -> StackedSpace:
        """With the last columns less these (k, earlier size) combinations of the earlier ones."""
        split = self.levels.size
        to_raw, earlier = self.to_raw.copy(), removed.shape[1] - split
        to_raw[:, earlier:] -= to_raw[:, :earlier] @ removed[:, split:].T
        parts = {x.name: getattr(self, x.name) for x in fields(StackedSpace) if x.name != "to_raw"}
        return AdjustedSpace(**parts, to_raw=to_raw, removed=removed)

    def take(self, rows: Array) -> Space:
        """The rows must be whole observations."""
        return self.with_observations(self.observations.take(rows[:: self.depth] // self.depth))

    def with_observations(self, observations: Space) -> StackedSpace:
        return StackedSpace.of(observations, self.orthonormal)

    def beside(self, block: Array) -> Space:
        maps = (self.to_raw, self.to_levels, self.intercepts)
        return Space(self.levels, self.columns, self.penalties, *maps).beside(block)


@dataclass(frozen=True, kw_only=True)
class AdjustedSpace(StackedSpace):
    """Its last columns are residuals under weights that differ by class, so they are no product.

    They are held as a product less a combination of the levels and the earlier columns.
    """

    removed: Array  # (k, earlier size)

    @property
    def _earlier(self) -> int:
        return self.width - len(self.removed)

    def _adjust(self, values: Array, of_levels: Array | float | None = None) -> Array:
        """Turns (..., width, m) sums with the product's columns into sums with these, in place."""
        levels, dense = np.hsplit(self.removed, [self.levels.size])
        values[..., self._earlier :, :] -= dense @ values[..., : self._earlier, :]
        if of_levels is not None:
            values[..., self._earlier :, :] -= levels * of_levels
        return values

    @cached_property
    def columns(self) -> Array:
        earlier = stack(self.basis, self.contrasts)
        earlier[self._earlier :] = self.last_columns(len(self.removed))
        return earlier

    def columns_at(self, rows: slice) -> Array:
        return self.columns[:, rows]

    def last_columns(self, count: int) -> Array:
        columns = super().last_columns(count)
        for column, removed in zip(columns, self.removed[len(self.removed) - count :], strict=True):
            column -= super().predict(np.pad(removed, (0, len(self.removed))))
        return columns

    def predict(self, coef: Array) -> Array:
        earlier, last = np.split(coef, [self.removed.shape[1]], axis=-1)
        return super().predict(np.concatenate([earlier - last @ self.removed, last], axis=-1))

    def project(self, values: Array) -> Array:
        earlier, last = np.split(super().project(values), [self.removed.shape[1]], axis=-1)
        return np.concatenate([earlier, last - earlier @ self.removed.T], axis=-1)

    def moments(self, weights: Array | None) -> tuple[Array, Array, Array]:
        totals, means, within = super().moments(weights)
        return totals, self._adjust(means, 1.0), self._adjust(self._adjust(within).mT)

    def class_forms(self, matrix: Array) -> Array:
        """They leave out the levels' part, which is the same for all of an observation's rows."""
        turn = self._adjust(np.eye(self.width))
        return super().class_forms(turn.T @ matrix @ turn)

    def project_each(self, values: Array) -> Array:
        totals = values.reshape(-1, self.depth).sum(axis=1)
        return self._adjust(super().project_each(values), totals)

    def less(self, removed: Array) -> StackedSpace:
        return replace(self, to_raw=super().less(removed).to_raw, removed=self.removed + removed)

    def take(self, rows: Array) -> Space:
        return Space.take(self, rows)
