"""Covariances made from each row's part of the score: for coupled rows, and for surveys."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from predconf._base import Array
from predconf._fit.baseline import batches
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._inference.dependence.covariance import LEVERAGE_POWERS, Covariance


class ScoreSandwich(Covariance):
    """Where rows share risk sets or thresholds. HC0 and the clustered form are those of R."""

    def __init__(self, fit: Fit, name: str, clusters: Grouping | None) -> None:
        super().__init__(fit)
        self.name, self.clusters = name, clusters

    @property
    def label(self) -> str:
        return "cluster-robust" if self.name == "cluster" else self.name

    def _totals(self, influence: Array) -> Array:
        """(k, rows) to vectors whose cross-product is the covariance."""
        fit, clusters = self.fit, self.clusters
        totals = influence if clusters is None else clusters.sum(influence)
        if self.name == "HC1":
            count = totals.shape[1]
            return totals * np.sqrt(count / max(count - fit.space.width, 1))
        if self.name in ("HC2", "HC3"):
            leverage = (fit.hat_factors()[0] ** 2).sum(axis=0)
            leverage = leverage if clusters is None else clusters.sum(leverage)
            return totals / (1 - leverage.clip(max=0.75)) ** LEVERAGE_POWERS[self.name]
        return totals

    def matrix(self, contrasts: Array) -> Array:
        totals = self._totals(self.fit.influence(contrasts))
        return totals @ totals.T

    def variances(self, contrasts: Array) -> Array:
        parts = batches(len(contrasts), self.fit.space.nobs, 2**23)
        totals = (self._totals(self.fit.influence(contrasts[part])) for part in parts)
        return np.concatenate([np.vecdot(x, x) for x in totals])

    def variances_with(self, contrasts: Array, variances: Array, contributions: Array) -> Array:
        totals = self._totals(self.fit.influence(contrasts) + contributions)
        return np.vecdot(totals, totals)


@dataclass(frozen=True)
class Survey:
    """Sampling units, drawn with replacement within strata."""

    units: Grouping  # of the fitted rows
    strata: Grouping  # of the units
    #: How many units each stratum has in the whole sample. Those with no row left count as zeros.
    sizes: Array

    @property
    def df(self) -> int:
        return self.units.size - self.strata.size

    def deviations(self, influence: Array) -> Array:
        """(k, rows) to vectors whose cross-product is the design-based covariance."""
        totals, factors = self.units.sum(influence), self.sizes / (self.sizes - 1)
        means = self.strata.sum(totals) / self.sizes
        present = (totals - self.strata.expand(means)) * self.strata.expand(np.sqrt(factors))
        return np.hstack([present, means * np.sqrt((self.sizes - self.strata.counts) * factors)])


class SurveyCovariance(ScoreSandwich):
    """Taylor linearisation, with the degrees of freedom of R's svyglm."""

    has_own_df = True

    def __init__(self, fit: Fit, survey: Survey, coefficients: float) -> None:
        super().__init__(fit, "survey", survey.units)
        self._survey, self._coefficients = survey, coefficients

    @property
    def label(self) -> str:
        return "design-based"

    def _totals(self, influence: Array) -> Array:
        return self._survey.deviations(influence)

    def df(self, contrasts: Array) -> float:
        return self._survey.df + 1 - self._coefficients
