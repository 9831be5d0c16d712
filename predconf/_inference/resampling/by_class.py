"""This module has the permutation statistic of a multinomial model, in its Kronecker form."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from predconf._base import Array
from predconf._fit.baseline import Adjuster
from predconf._fit.grouping import Grouping
from predconf._fit.stacked import StackedBasis
from predconf._inference.dependence.leverage import capped_inflation


def winsorized(space: StackedBasis, model: Adjuster, farthest: float) -> StackedBasis:
    """Clip the residuals of the columns that `space` adds to `model`, at `farthest` SDs.

    Residuals and SDs are weighted towards the observations whose class is uncertain.
    """
    assert isinstance(model.space, StackedBasis)
    by_class = (model.root_weights**2).reshape(-1, space.rows_per_obs)
    weights = by_class.sum(axis=1)
    weights = np.maximum(weights - np.vecdot(by_class, by_class) / weights, 1e-12 * weights)
    basis = space.basis.copy()
    first = len(model.space.basis)
    left = Adjuster.least_squares(model.space.observations, weights).remove_fit(basis[first:])
    reach = farthest * np.sqrt(left**2 @ weights / weights.sum())[:, None]
    basis[first:] += left.clip(-reach, reach) - left
    return replace(space, basis=basis)


@dataclass(frozen=True)
class ClassStudentizer:
    """This is a restricted `Studentizer` of one candidate: the last `rank` columns of `space`.

    "Restricted" means that the variance comes from the confound model's residuals.
    """

    space: StackedBasis
    rank: int
    roots: Array  # of the weights that whiten the residuals
    inflation: Array  # of each observation, for its leverage
    groups: Grouping | None  # of the observations

    @classmethod
    def of(
        cls, space: StackedBasis, model: Adjuster, leverage: Array, clusters: Grouping | None
    ) -> ClassStudentizer:
        """Studentise the columns that `space` adds to `model`, which must be residuals on it."""
        inflation = capped_inflation(leverage[:: space.rows_per_obs])
        groups = None
        if clusters is not None and clusters.size < space.levels.size:
            groups = Grouping(clusters.codes[:: space.rows_per_obs], clusters.size)
        return cls(space, space.width - model.space.width, model.root_weights, inflation, groups)

    def statistics(self, residuals: Array) -> Array:
        """Return the (b, 1) robust score statistics of (b, n) residuals."""
        return np.array([[self._form(row)] for row in residuals])

    def _form(self, residuals: Array) -> float:
        terms = self.space.project_each(residuals * self.roots)[-self.rank :]
        score = terms.sum(axis=1)
        terms *= self.inflation
        terms = terms if self.groups is None else self.groups.sum(terms)
        variance = terms @ terms.T
        variance += (1e-13 * (variance.trace() + score @ score) + 1e-300) * np.eye(self.rank)
        return float(score @ np.linalg.solve(variance, score))
