"""Covariances made from each row's part of the score: for coupled rows, and for surveys."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from predconf._base import Array
from predconf._fit.baseline import batches
from predconf._fit.irls import Fit
from predconf._inference.dependence.covariance import LEVERAGE_POWERS, Covariance

if TYPE_CHECKING:
    from predconf._inference.dependence.kinds import Dependence


class ScoreSandwich(Covariance):
    """Where rows share risk sets or thresholds. HC0 and the clustered form are those of R."""

    robust = True

    def __init__(self, fit: Fit, dependence: Dependence) -> None:
        super().__init__(fit)
        self.name, self.dependence = dependence.cov_type, dependence

    @property
    def label(self) -> str:
        return "cluster-robust" if self.name == "cluster" else self.name

    def _totals(self, influence: Array) -> Array:
        """(k, rows) to vectors whose cross-product is the covariance."""
        fit, totals = self.fit, self.dependence.totals(influence)
        if self.name == "HC1":
            count = totals.shape[1]
            return totals * np.sqrt(count / max(count - fit.space.width, 1))
        if self.name in ("HC2", "HC3"):
            leverage = (fit.hat_factors()[0] ** 2).sum(axis=0)
            leverage = self.dependence.totals(leverage)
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


class SurveyCovariance(ScoreSandwich):
    """Taylor linearisation, with the degrees of freedom of R's svyglm."""

    has_own_df = True

    @property
    def label(self) -> str:
        return "design-based"

    def df(self, contrasts: Array) -> float:
        fit, outcome = self.fit, self.fit.outcome
        # Strata, matched sets and the rows of several classes have intercepts that do not count.
        coefficients = outcome.parameters(fit.edf) if fit.coupled or outcome.depth > 1 else fit.edf
        return self.dependence.resampler().independent_units - coefficients
