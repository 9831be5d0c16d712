"""How the fitted rows depend on each other.

One object owns all that follows from it: the variance of a sum over the rows, a fit's covariance,
what a bootstrap draws, and what a permutation may move.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from predconf._base import Array
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._fit.stacked import StackedBasis
from predconf._inference.dependence.by_class import ClassSandwich
from predconf._inference.dependence.covariance import ClusterSandwich, Covariance, Sandwich
from predconf._inference.dependence.score_covariance import (
    CorrectedSurveyCovariance,
    ScoreSandwich,
    SurveyCovariance,
)
from predconf._inference.resampling.bootstrap import Resampler
from predconf._inference.resampling.shuffling import Shuffler


@dataclass(frozen=True)
class Dependence:
    """Independent observations. `clusters` are the fitted rows that belong to one: its classes,
    or its matched set."""

    rows: int
    cov_type: str = "nonrobust"
    clusters: Grouping | None = None

    #: Why no observation may trade places with another, where that is so.
    bars_shuffling: ClassVar[str] = ""

    @property
    def classical(self) -> bool:
        """Whether the errors are the model's own."""
        return self.cov_type == "nonrobust"

    @property
    def robust_by_row(self) -> bool:
        """Whether the errors allow for unequal variances, and for no dependence."""
        return self.cov_type.startswith("HC")

    @property
    def units(self) -> Grouping:
        return self.clusters or Grouping(np.arange(self.rows), self.rows)

    @property
    def groupings(self) -> list[Grouping]:
        """Each way in which the fitted rows belong together."""
        return [self.clusters] if self.clusters else []

    @property
    def widest(self) -> Grouping:
        """Of its groupings, the one whose units tie the most rows together."""
        return min(self.groupings or [self.units], key=lambda x: x.size)

    def fitted_to(self, fit: Fit, direction: Array) -> Dependence:
        """For the sum of this fit's scores along one direction. Only time needs to know it."""
        return self

    def totals(self, terms: Array) -> Array:
        """(..., rows) terms as vectors whose cross-product is the covariance of their sums."""
        return terms if self.clusters is None else self.clusters.sum(terms)

    def variances(self, terms: Array) -> Array:
        """Of the sums of (..., rows) terms that have a mean of zero."""
        totals = self.totals(terms)
        return np.vecdot(totals, totals)

    def matrix(self, terms: Array) -> Array:
        """The covariance of the sums of (k, rows) such terms."""
        totals = self.totals(terms)
        return totals @ totals.mT

    def effective_units(self, shares: Array) -> float:
        """How many equal units would be as informative as these, from each row's share."""
        shares = self.units.sum(shares)
        return float(shares.sum() ** 2 / (shares @ shares))

    def covariance(self, fit: Fit) -> Covariance:
        if self.classical:
            return Covariance(fit)
        if fit.coupled or self.cov_type == "CR0":
            return ScoreSandwich(fit, self)
        if isinstance(fit.space, StackedBasis):
            return ClassSandwich(fit, self.cov_type, self.clusters)
        return Sandwich(fit, self.cov_type, self.clusters)

    def resampler(self, se_inflation: float = 1.0) -> Resampler:
        return Resampler(self.units, se_inflation=se_inflation)

    def shuffler(self, rows_per_obs: int, blocks: Grouping | None, matched: bool) -> Shuffler:
        """Return what permutes the residuals, of which each observation has `rows_per_obs`.

        `matched` says that the blocks are matched sets.
        """
        return Shuffler(self.rows // rows_per_obs, blocks, None)

    def take(self, rows: Array) -> Dependence:
        """For the sums over some of the rows, such as a fold's."""
        return Dependence(len(rows), self.cov_type, self.clusters and self.clusters.take(rows))

    def _groups(self, rows_per_obs: int) -> Grouping:
        return Grouping(self.units.codes[::rows_per_obs], self.units.size)


class Clustered(Dependence):
    """Independent groups of observations, such as families."""

    def covariance(self, fit: Fit) -> Covariance:
        if self.classical or self.cov_type == "CR0":
            return super().covariance(fit)
        return ClusterSandwich(fit, self.units)

    def shuffler(self, rows_per_obs: int, blocks: Grouping | None, matched: bool) -> Shuffler:
        if matched:
            return Shuffler.of_signs(self.rows // rows_per_obs, self._groups(rows_per_obs))
        return Shuffler(self.rows // rows_per_obs, blocks, self._groups(rows_per_obs))


@dataclass(frozen=True, kw_only=True)
class Survey(Dependence):
    """Sampling units, drawn with replacement within strata."""

    strata: Grouping  # of the units
    #: How many units each stratum has in the whole sample. Those with no row left count as zeros.
    sizes: Array

    def totals(self, terms: Array) -> Array:
        totals, factors = super().totals(terms), self.sizes / (self.sizes - 1)
        means = self.strata.sum(totals) / self.sizes
        present = (totals - self.strata.expand(means)) * self.strata.expand(np.sqrt(factors))
        absent = means * np.sqrt((self.sizes - self.strata.counts) * factors)
        return np.concatenate([present, absent], axis=-1)

    def covariance(self, fit: Fit) -> Covariance:
        kind = CorrectedSurveyCovariance if self.cov_type == "CR2" else SurveyCovariance
        return kind(fit, self)

    def resampler(self, se_inflation: float = 1.0) -> Resampler:
        return Resampler(self.units, self.strata, self.sizes, se_inflation)

    def shuffler(self, rows_per_obs: int, blocks: Grouping | None, matched: bool) -> Shuffler:
        """Rows with unlike sampling weights are not exchangeable, but their signs are."""
        return Shuffler.of_signs(self.rows // rows_per_obs, self._groups(rows_per_obs))
