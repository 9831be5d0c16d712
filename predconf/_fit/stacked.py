"""The column space of a model with a row for each observation and class.

Each column of the observations becomes one for each contrast of the classes. That Kronecker
product is kept as its two factors, which saves a factor of the classes squared in memory.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from predconf._base import MAX_CELLS, Array, PredconfError
from predconf._fit.grouping import Grouping
from predconf._fit.space import CANCELLATION, Space, product, row_chunks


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
        if rows == slice(None):
            return self.columns
        observations, classes = np.divmod(np.arange(*rows.indices(self.nobs)), self.depth)
        products = self.basis[:, None, observations] * self.contrasts[:, classes]
        return products.reshape(self.width, -1)

    def predict(self, coef: Array) -> Array:
        levels, dense = np.split(coef, [self.levels.size], axis=-1)
        by_class = product(dense.reshape(*coef.shape[:-1], len(self.basis), -1), self.contrasts)
        values = self.basis.T @ by_class
        values += levels[..., None]
        return values.reshape(*coef.shape[:-1], self.nobs)

    def project(self, values: Array) -> Array:
        by_class = values.reshape(*values.shape[:-1], -1, self.depth)
        dense = product(self.basis @ by_class, self.contrasts.T)
        totals = by_class @ np.ones(self.depth)
        return np.concatenate([totals, dense.reshape(*values.shape[:-1], self.width)], axis=-1)

    def moments(self, weights: Array | None) -> tuple[Array, Array, Array]:
        basis, contrasts, count = self.basis, self.contrasts, len(self.basis)
        weights = np.ones(self.nobs) if weights is None else weights
        batch = weights.shape[:-1]
        weights = weights.reshape(*batch, -1, self.depth)
        totals = np.maximum(weights @ np.ones(self.depth), 1e-300)
        shares = contrasts @ weights.mT / totals[..., None, :]
        means = (basis[:, None] * shares[..., None, :, :]).reshape(*batch, self.width, -1)
        by_class = np.zeros((*batch, count**2, self.depth))
        within = np.zeros((*batch, self.width, self.width))
        for rows in row_chunks(basis.shape[1], self.width):
            pairs = (basis[:, None, rows] * basis[:, rows]).reshape(count**2, -1)
            by_class += pairs @ weights[..., rows, :]
            scaled = means[..., rows] * np.sqrt(totals[..., None, rows])
            within -= scaled @ scaled.mT
        crossed = by_class @ (contrasts[:, None] * contrasts).reshape(-1, self.depth).T
        crossed = crossed.reshape(*batch, count, count, len(contrasts), len(contrasts))
        crossed = crossed.swapaxes(-3, -2).reshape(within.shape)
        np.einsum("...ii->...i", crossed)[...] *= 1 + CANCELLATION * self.width
        within += crossed
        return totals, means, within

    def take(self, rows: Array) -> Space:
        """The rows must be whole observations."""
        return self.with_observations(self.observations.take(rows[:: self.depth] // self.depth))

    def with_observations(self, observations: Space) -> StackedSpace:
        return StackedSpace.of(observations, self.orthonormal)

    def beside(self, block: Array) -> Space:
        maps = (self.to_raw, self.to_levels, self.intercepts)
        return Space(self.levels, self.columns, self.penalties, *maps).beside(block)
