"""This module says how the fitted rows depend on each other.

One object owns all that follows from it: the variance of a sum over the rows, a fit's covariance,
what a bootstrap resamples, and what a permutation may move. Out-of-fold predictions make rows
depend on each other too, so the same object carries their inflation of standard errors.
"""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from predconf._base import Array
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._fit.stacked import StackedBasis
from predconf._inference.dependence.by_class import ClassSandwich
from predconf._inference.dependence.covariance import (
    ClusterSandwich,
    Covariance,
    Inflated,
    Sandwich,
)
from predconf._inference.dependence.score_covariance import (
    CorrectedSurveyCovariance,
    ScoreSandwich,
    SurveyCovariance,
)
from predconf._inference.resampling.bootstrap import Resampler
from predconf._inference.resampling.shuffling import Shuffler


@dataclass(frozen=True)
class Dependence:
    """This base class stands for independent observations.

    `clusters` are the fitted rows that belong to one observation: its classes, or its matched set.
    """

    rows: int
    cov_type: str = "nonrobust"
    clusters: Grouping | None = None
    _: KW_ONLY
    #: `variances`, `matrix`, `covariance` and `resampler` multiply standard errors by this.
    se_inflation: float = 1.0
    #: The groupings of the observations that the user named: none, one, or two that are crossed.
    groups: tuple[Grouping, ...] = ()
    #: Each observation's time, in a series or a panel.
    time: Grouping | None = None
    #: The `cov_type` that results report. `cov_type` differs where a model needs a substitute.
    reported_cov_type: str = "nonrobust"

    #: Why the observations cannot be permuted, or "" if they can.
    bars_shuffling: ClassVar[str] = ""

    @property
    def uninflated(self) -> Dependence:
        """This is the dependence for what does not rest on the prediction's association with the
        outcome, such as the effect of a confound."""
        return self if self.se_inflation == 1 else replace(self, se_inflation=1.0)

    @property
    def group_counts(self) -> list[int]:
        """This lists the number of groups in each grouping that the user named."""
        return [grouping.size for grouping in self.groups]

    @property
    def strata_count(self) -> int:
        """This is the number of a survey's sampling strata, and 0 for any other design."""
        return 0

    @property
    def independent_units(self) -> int:
        """This is one more than the degrees of freedom of a variance."""
        return self._resampler().independent_units

    @property
    def named_structure(self) -> str:
        """This names the ways in which the user said that rows belong together."""
        names = ["groups", "crossed groups"][: len(self.groups)] + ["time"] * bool(self.time)
        return " and ".join(names) or "none"

    def is_like(self, other: Dependence) -> bool:
        """Say whether both have the same groups, times, type of covariance and inflation."""

        def traits(dependence: Dependence) -> list[Any]:
            groupings = (*dependence.groups, dependence.time)
            codes = [grouping.codes for grouping in groupings if grouping]
            return [dependence.reported_cov_type, dependence.se_inflation, codes]

        return all(map(np.array_equal, traits(self), traits(other)))

    @property
    def classical(self) -> bool:
        """This says whether the standard errors are the model-based ones."""
        return self.cov_type == "nonrobust"

    @property
    def robust_by_row(self) -> bool:
        """This says whether the errors allow for unequal variances, but for no dependence."""
        return self.cov_type.startswith("HC")

    @property
    def units(self) -> Grouping:
        return self.clusters or Grouping(np.arange(self.rows), self.rows)

    @property
    def groupings(self) -> list[Grouping]:
        """These are the ways in which the fitted rows belong together."""
        return [self.clusters] if self.clusters else []

    @property
    def widest(self) -> Grouping:
        """This is the grouping whose units tie the most rows together."""
        return min(self.groupings or [self.units], key=lambda grouping: grouping.size)

    def fitted_to(self, fit: Fit, direction: Array) -> Dependence:
        """Adapt to the sum of this fit's scores along one direction. Only a time series does."""
        return self

    def totals(self, terms: Array) -> Array:
        """Turn (..., rows) terms into vectors whose cross-product is the covariance of their sums.

        They lack `se_inflation`, so take a standard error from `variances` or `matrix` instead.
        """
        return terms if self.clusters is None else self.clusters.sum(terms)

    def variances(self, terms: Array) -> Array:
        """Return the variances of the sums of (..., rows) terms that have a mean of zero."""
        return self._variances(terms) * self.se_inflation**2

    def _variances(self, terms: Array) -> Array:
        totals = self.totals(terms)
        return np.vecdot(totals, totals)

    def matrix(self, terms: Array) -> Array:
        """Return the covariance of the sums of (k, rows) terms that have a mean of zero."""
        return self._matrix(terms) * self.se_inflation**2

    def _matrix(self, terms: Array) -> Array:
        totals = self.totals(terms)
        return totals @ totals.mT

    def effective_units(self, shares: Array) -> float:
        """Return Kish's effective number of units, from each row's share of the information."""
        shares = self.units.sum(shares)
        return float(shares.sum() ** 2 / (shares @ shares))

    def covariance(self, fit: Fit) -> Covariance:
        """Return the covariance of the coefficients of a model of these rows."""
        covariance = self.uninflated._covariance(fit)
        return covariance if self.se_inflation == 1 else Inflated(covariance, self)

    def _covariance(self, fit: Fit) -> Covariance:
        if self.classical:
            return Covariance(fit)
        if fit.coupled or self.cov_type == "CR0":
            return ScoreSandwich(fit, self)
        if isinstance(fit.space, StackedBasis):
            return ClassSandwich(fit, self.cov_type, self.clusters)
        return Sandwich(fit, self.cov_type, self.clusters)

    def resampler(self) -> Resampler:
        """Return the bootstrap scheme that keeps dependent rows together."""
        resampler = self._resampler()
        return replace(resampler, se_inflation=resampler.se_inflation * self.se_inflation)

    def _resampler(self) -> Resampler:
        return Resampler(self.units)

    def shuffler(self, rows_per_obs: int, blocks: Grouping | None, matched: bool) -> Shuffler:
        """Return what permutes the residuals, of which each observation has `rows_per_obs`.

        Residuals are permuted only within `blocks`. `matched` says that these are matched sets.
        """
        return Shuffler(self.rows // rows_per_obs, blocks, None)

    def take(self, rows: Array) -> Dependence:
        """Return the dependence among some of the rows, such as a fold's."""
        clusters = self.clusters and self.clusters.take(rows)
        return Dependence(len(rows), self.cov_type, clusters, se_inflation=self.se_inflation)

    def _groups(self, rows_per_obs: int) -> Grouping:
        return Grouping(self.units.codes[::rows_per_obs], self.units.size)


class Clustered(Dependence):
    """The observations come in independent groups, such as families."""

    def _covariance(self, fit: Fit) -> Covariance:
        if self.classical or self.cov_type == "CR0":
            return super()._covariance(fit)
        return ClusterSandwich(fit, self.units)

    def shuffler(self, rows_per_obs: int, blocks: Grouping | None, matched: bool) -> Shuffler:
        if matched:
            return Shuffler.of_signs(self.rows // rows_per_obs, self._groups(rows_per_obs))
        return Shuffler(self.rows // rows_per_obs, blocks, self._groups(rows_per_obs))


@dataclass(frozen=True, kw_only=True)
class Survey(Dependence):
    """The observations come in sampling units, drawn with replacement within strata."""

    strata: Grouping  # of the units
    #: How many units each stratum has in the whole sample. Those with no row left count as zeros.
    sizes: Array

    @property
    def strata_count(self) -> int:
        return self.strata.size

    def totals(self, terms: Array) -> Array:
        totals = super().totals(terms)
        factors = self.sizes / (self.sizes - 1)
        means = self.strata.sum(totals) / self.sizes
        present = (totals - self.strata.expand(means)) * self.strata.expand(np.sqrt(factors))
        absent = means * np.sqrt((self.sizes - self.strata.counts) * factors)
        return np.concatenate([present, absent], axis=-1)

    def _covariance(self, fit: Fit) -> Covariance:
        if self.cov_type == "CR2":
            return CorrectedSurveyCovariance(fit, self, self.strata, self.sizes)
        return SurveyCovariance(fit, self)

    def _resampler(self) -> Resampler:
        return Resampler(self.units, self.strata, self.sizes)

    def shuffler(self, rows_per_obs: int, blocks: Grouping | None, matched: bool) -> Shuffler:
        """Flip signs, since rows with unlike sampling weights are not exchangeable."""
        return Shuffler.of_signs(self.rows // rows_per_obs, self._groups(rows_per_obs))
