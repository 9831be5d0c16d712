"""This module tests whether rows that are close in the confounds are alike in both residuals.

That would show a misspecified functional form. The statistic is a bivariate Moran's I: it sums one
row's outcome residual times its neighbours' prediction residuals. A real increment lies in the
products within a row, and does not move it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from predconf._base import Array
from predconf._fit.grouping import Grouping
from predconf._inference.checks import Leftover, upper_tail

NEAREST = 10
_MOST_MULTIPLIED = 16


def shares_in_products(confounds: Array, residuals: Array, promise: Array) -> Array:
    """Score each of (k, rows) confounds by its part in two-way and three-way interactions.

    The score is the largest share of the residuals' variance, beyond chance, that such a product
    explains. Only the confounds with the highest `promise` are tried.

    Among many confounds no rows are close, so the relevant ones must be picked out first. The
    factors of an interaction do not show one at a time.
    """
    tried = np.argsort(-promise)[:_MOST_MULTIPLIED]
    shares = np.zeros(len(confounds))
    centred = confounds[tried] - confounds[tried].mean(axis=1, keepdims=True)
    squared = centred**2
    chance = 2 * np.log(len(tried) ** 3 * len(residuals) / 6)  # about the largest squared z
    for residual in residuals:
        for third in (1.0, *centred):
            weights = residual * third
            variances = (squared * weights**2) @ squared.T + 1e-300
            squares = ((centred * weights) @ centred.T) ** 2 / variances
            shares[tried] = np.maximum(shares[tried], squares.max(axis=1) - chance)
    return shares / confounds.shape[1]


class Neighbourhood(ABC):
    """A neighbourhood is a symmetric relation between different observations."""

    pairs: float  # ordered
    #: Large units, such as blocks of time, within which the statistic's terms may be alike.
    units: Grouping | None = None

    @abstractmethod
    def sums(self, values: Array) -> Array:
        """Sum (k, observations) values over each observation's neighbours."""

    def moments(self, outcome: Array, prediction: Array) -> tuple[float, float]:
        """Return the statistic and its variance.

        The variance is the larger of those given each residual, so both must show the structure.
        """
        near_outcome, near_prediction = self.sums(outcome), self.sums(prediction)
        given = [(outcome * near_prediction).sum(axis=0), (prediction * near_outcome).sum(axis=0)]
        products = (outcome * prediction).sum(axis=0, keepdims=True)
        shared = max(float(np.sum(products * self.sums(products))), 0)
        if self.units:
            given += [self.units.sum(terms - terms.mean()) for terms in given]
        return float(given[0].sum()), max(terms @ terms for terms in given) + shared / len(outcome)

    def leftover(self, outcome: Array, prediction: Array, df: float, before: float) -> Leftover:
        """Test (classes, observations) residuals of unit variance for shared structure.

        `before` is the z statistic of the formula's test.
        """
        total, variance = self.moments(outcome, prediction)
        shift = total / max(self.pairs, 1) * outcome.shape[1] / np.sqrt(df)
        z = np.sign(before) * total / np.sqrt(variance + 1e-300)
        return Leftover(upper_tail(z), before, before - shift, shift)


class Nearest(Neighbourhood):
    """Two rows are neighbours if either is among the other's nearest, and they share no group."""

    def __init__(self, points: Array, groups: Grouping | None) -> None:
        nobs = len(points)
        crowd = 0 if groups is None else min(int(np.ceil(nobs / groups.size)) - 1, 2 * NEAREST)
        others = KDTree(points).query(points, min(NEAREST + 1 + crowd, nobs))[1]
        rows = np.broadcast_to(np.arange(nobs)[:, None], others.shape)
        apart = rows != others if groups is None else groups.codes[rows] != groups.codes[others]
        links = sparse.csr_array((np.ones(apart.sum()), (rows[apart], others[apart])), (nobs, nobs))
        self._links = links.maximum(links.T)
        self.pairs = float(self._links.nnz)

    def sums(self, values: Array) -> Array:
        return (self._links @ values.T).T


class SameCell(Neighbourhood):
    """Two rows are neighbours if they share a cell of a grid, which costs one pass to sum."""

    def __init__(self, cells: Grouping, groups: Grouping | None) -> None:
        self._cells = cells
        self._kin = None  # the rows that share both a cell and a group, and so are no pair
        self.pairs = float(cells.counts @ (cells.counts - 1.0))
        if groups is not None:
            self._kin = Grouping.of(groups.codes.astype(np.int64) * cells.size + cells.codes)
            self.pairs -= float(self._kin.counts @ (self._kin.counts - 1.0))

    def sums(self, values: Array) -> Array:
        own = values if self._kin is None else self._kin.expand(self._kin.sum(values))
        return self._cells.expand(self._cells.sum(values)) - own
