"""This module sums over the levels of a factor, without its dummy matrix."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from predconf._base import Array
from predconf._storage import Storable

# Below these sizes one matrix product beats a bincount for each vector.
_DENSE_LEVELS = 64
_DENSE_CELLS = 2**18
_DENSE_VECTORS = 3  # fewer do not repay the making of its matrix
_SPARSEST = 8  # the largest code for each row, up to which counting beats sorting


@dataclass(frozen=True)
class Grouping(Storable, kind="grouping"):
    """A grouping is a factor: each row has an integer code, from 0 to `size` - 1."""

    codes: Array
    size: int

    @classmethod
    def single(cls, nobs: int) -> Grouping:
        """Return the grouping that puts all rows in one level."""
        return cls(np.broadcast_to(np.intp(0), nobs), 1)

    @classmethod
    def of(cls, labels: Array) -> Grouping:
        """Return the grouping whose levels are the distinct labels, in sorted order."""
        integers = labels.dtype.kind == "i" and len(labels) > 0
        if integers and 0 <= labels.min() <= labels.max() < _SPARSEST * len(labels):
            places = np.cumsum(np.bincount(labels) > 0) - 1  # which needs no sorting
            return cls(places[labels], int(places[-1]) + 1)
        levels, codes = np.unique(labels, return_inverse=True)
        return cls(codes, len(levels))

    @cached_property
    def counts(self) -> Array:
        if self.size == 1:
            return np.array([len(self.codes)])
        return np.bincount(self.codes, minlength=self.size)

    @cached_property
    def _indicator(self) -> Array | None:
        if self.size > _DENSE_LEVELS or self.size * len(self.codes) > _DENSE_CELLS:
            return None
        return np.eye(self.size)[self.codes]

    def sum(self, values: Array, weights: Array | None = None) -> Array:
        """Sum (..., k, n) values within levels, with optional (..., n) weights."""
        if weights is not None:
            if self.size == 1:
                return values @ weights[..., None]
            if values.ndim == 2 and weights.ndim == 1 and self._indicator is None:
                return self._weighted_sum(values, weights)
            values = values * weights[..., None, :]
        if self.size == 1:
            return values.sum(axis=-1, keepdims=True)
        flat = values.reshape(-1, len(self.codes))
        shape = (*values.shape[:-1], self.size)
        if len(flat) >= _DENSE_VECTORS and self._indicator is not None:
            return (flat @ self._indicator).reshape(shape)
        return np.reshape([np.bincount(self.codes, row, self.size) for row in flat], shape)

    @cached_property
    def _members(self) -> sparse.coo_array:
        """This sparse matrix marks each group's rows. A product with it sums faster than
        bincount.
        """
        nobs = len(self.codes)
        places = (self.codes.astype(np.int32), np.arange(nobs, dtype=np.int32))
        return sparse.coo_array((np.broadcast_to(1.0, nobs), places), (self.size, nobs))

    def _weighted_sum(self, values: Array, weights: Array) -> Array:
        members = copy(self._members)
        members.data = np.ascontiguousarray(weights, float)
        return np.reshape([members @ row for row in values], (len(values), self.size))

    def mean(self, values: Array) -> Array:
        return self.sum(values) / self.counts

    def take(self, rows: Array) -> Grouping:
        return Grouping.of(self.codes[rows])

    def expand(self, values: Array, rows: slice = slice(None)) -> Array:
        """Give each row its level's value. The result broadcasts against (..., n)."""
        return values if self.size == 1 else values.take(self.codes[rows], axis=-1, mode="clip")

    def members_by_size(self) -> list[Array]:
        """Return a (levels, size) array of row numbers for each distinct size of level."""
        order = np.argsort(self.codes, kind="stable")
        starts = np.cumsum(self.counts) - self.counts
        sizes = np.unique(self.counts[self.counts > 0])
        return [order[starts[self.counts == size, None] + np.arange(size)] for size in sizes]
