"""This module solves a cross-product that is block diagonal in the levels of a large factor."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._fit.cholesky import inverse_factor


@dataclass(frozen=True)
class Blocks:
    """This symmetric matrix has a (k, k) diagonal block for each level, and a dense border.

    Eliminating the blocks by a Schur complement takes time in proportion to the levels.
    """

    own: Array  # (..., levels, k, k): each level's diagonal block
    mixed: Array  # (..., levels, k, other columns): the border, of levels by other columns
    dense: Array  # (..., other columns, other columns): the corner
    start: int  # where the levels' coefficients lie among the others

    @property
    def _of_levels(self) -> slice:
        return slice(self.start, self.start + self.own.shape[-3] * self.own.shape[-2])

    def _split(self, values: Array) -> tuple[Array, Array]:
        of_levels = values[..., self._of_levels].reshape(*values.shape[:-1], *self.own.shape[-3:-1])
        return of_levels, np.delete(values, self._of_levels, axis=-1)

    def whole(self) -> Array:
        """Return the matrix as one dense array."""
        if not self.own.size:
            return self.dense
        *batch, levels, count, width = self.mixed.shape
        own, others = self._split(np.arange(levels * count + width))
        whole = np.zeros((*batch, own.size + width, own.size + width))
        mixed = self.mixed.reshape(*batch, -1, width)
        whole[..., own[..., None], own[:, None]] = self.own
        whole[..., self._of_levels, others] = mixed
        whole[..., others, self._of_levels] = mixed.mT
        whole[..., others[:, None], others] = self.dense
        return whole

    def plus(self, diagonal: Array) -> Blocks:
        """Return the matrix with `diagonal` added to its diagonal."""
        own, dense = (part[..., None] * np.eye(part.shape[-1]) for part in self._split(diagonal))
        return replace(self, own=self.own + own, dense=self.dense + dense)

    @cached_property
    def _factors(self) -> tuple[Array, Array, Array]:
        roots = inverse_factor(self.own)[1]
        mixed = roots @ self.mixed
        mixed = mixed.reshape(*mixed.shape[:-3], -1, mixed.shape[-1])
        return roots, mixed, inverse_factor(self.dense - mixed.mT @ mixed)[1]

    def solve(self, rhs: Array) -> Array:
        """Apply the inverse to (..., vectors, columns)."""
        roots, mixed, root = self._factors
        of_levels, dense = self._split(rhs)
        of_levels = roots @ np.moveaxis(of_levels, -3, -1)
        flat = of_levels.reshape(*of_levels.shape[:-3], -1, of_levels.shape[-1])
        dense = (dense - flat.mT @ mixed) @ root.mT @ root
        of_levels = roots.mT @ (flat - mixed @ dense.mT).reshape(of_levels.shape)
        parts = dense[..., : self.start], of_levels.reshape(flat.shape).mT, dense[..., self.start :]
        return np.concatenate(parts, axis=-1)
