"""This module builds sandwiches from each row's score, for coupled rows and for surveys."""

from __future__ import annotations

import numpy as np

from predconf._base import Array
from predconf._fit.baseline import batches
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._inference.dependence.covariance import (
    LEVERAGE_POWERS,
    Covariance,
    Sandwich,
    ScoreSums,
)


class ScoreSandwich(Covariance):
    """This is R's plain sandwich for clusters (CR0), and HC0 to HC3 for coupled rows."""

    robust = True

    def __init__(self, fit: Fit, dependence: ScoreSums) -> None:
        super().__init__(fit)
        self.name = dependence.cov_type
        self.dependence = dependence

    @property
    def label(self) -> str:
        return "cluster-robust" if self.name == "CR0" else self.name

    def _totals(self, influence: Array) -> Array:
        """Turn (k, rows) influences into vectors whose cross-product is the covariance."""
        fit = self.fit
        totals = self.dependence.totals(influence)
        if self.name == "HC1":
            count = totals.shape[1]
            return totals * np.sqrt(count / max(count - fit.space.width, 1))
        if self.name in ("HC2", "HC3"):
            leverage = (fit.hat[0] ** 2).sum(axis=0)
            leverage = self.dependence.totals(leverage)
            return totals / (1 - leverage.clip(max=0.75)) ** LEVERAGE_POWERS[self.name]
        return totals

    def matrix(self, contrasts: Array) -> Array:
        totals = self._totals(self.fit.influence(contrasts))
        return totals @ totals.T

    def variances(self, contrasts: Array) -> Array:
        parts = batches(len(contrasts), self.fit.space.nobs, 2**23)
        totals = (self._totals(self.fit.influence(contrasts[part])) for part in parts)
        return np.concatenate([np.vecdot(total, total) for total in totals])

    def variances_with(self, contrasts: Array, variances: Array, contributions: Array) -> Array:
        totals = self._totals(self.fit.influence(contrasts) + contributions)
        return np.vecdot(totals, totals)


class SurveyCovariance(ScoreSandwich):
    """This is a survey's Taylor linearisation, with the degrees of freedom of R's svyglm."""

    has_own_df = True

    @property
    def label(self) -> str:
        return "design-based"

    def df(self, contrasts: Array) -> float:
        fit = self.fit
        outcome = self.fit.outcome
        # Strata, matched sets and the rows of several classes have intercepts that do not count.
        coefficients = (
            outcome.parameters(fit.edf) if fit.coupled or outcome.rows_per_obs > 1 else fit.edf
        )
        return self.dependence.independent_units - coefficients


class CorrectedSurveyCovariance(Sandwich):
    """This is a survey's covariance with CR2's correction for leverage."""

    has_own_df = True

    def __init__(self, fit: Fit, survey: ScoreSums, strata: Grouping, sizes: Array) -> None:
        super().__init__(fit, "CR2", survey.clusters)
        self.survey = survey
        self.strata = strata
        self.sizes = sizes

    @property
    def label(self) -> str:
        return "design-based (CR2)"

    def _totals(self, parts: Array) -> Array:
        return self.survey.totals(parts)

    def joint_df(self, df: float, rank: int) -> float:
        return df - rank + 1

    def df(self, contrasts: Array) -> float:
        """Return Satterthwaite's df, taking all rows to be equally noisy whatever their weights."""
        strata = self.strata
        sizes = self.sizes
        weights = self.fit.outcome.weights
        squares = self._corrected(contrasts)[0] ** 2
        shares = self.survey.units.sum(squares if weights is None else squares * weights)
        spread = strata.sum(shares**2) * sizes * (sizes - 2) + strata.sum(shares) ** 2
        return float(np.min(shares.sum(axis=1) ** 2 / (spread @ (sizes - 1.0) ** -2)))
