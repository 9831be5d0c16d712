"""This module makes a random-effects meta-analysis of independent estimates.

A "centre" is the site or study that gave one estimate. The "inflation" is the factor
`Dependence.se_inflation`, by which out-of-fold predictions widen standard errors.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize

from predconf._base import Array
from predconf._inference.dependence.kinds import Dependence
from predconf._inference.estimates.estimates import Estimates

# Multiples of the largest variance that the search starts from. The likelihood can have two peaks.
_GRID = np.append(0, np.geomspace(1e-12, 10, 130))


@dataclass(frozen=True)
class RandomEffects:
    """In this model the true values vary with an SD of τ, which is estimated by REML.

    It needs two estimates or more, each with an error above 0.
    """

    values: Array
    errors: Array
    #: The dependence that gave the errors. The error of the mean gets its inflation too.
    dependence: Dependence

    @cached_property
    def variances(self) -> Array:
        """These lack the inflation, which would hide some of the spread between the estimates."""
        return (self.errors / self.dependence.se_inflation) ** 2

    def _restricted_deviance(self, between: float) -> float:
        weights = 1 / (self.variances + between)
        squares = weights @ (self.values - np.average(self.values, weights=weights)) ** 2
        return float(squares - np.log(weights).sum() + np.log(weights.sum()))

    @cached_property
    def between(self) -> float:
        """This is τ², the variance of the true values, found on a grid and then refined."""
        grid = _GRID * (self.values.var(ddof=1) + self.variances.max())
        best = int(np.argmin([self._restricted_deviance(between) for between in grid]))
        if best == 0:
            return 0.0
        bounds = grid[best - 1], grid[min(best + 1, len(grid) - 1)]
        options = {"xatol": 1e-9 * bounds[1]}
        return float(
            optimize.minimize_scalar(self._restricted_deviance, None, bounds, options=options).x
        )

    @cached_property
    def weights(self) -> Array:
        """These are the estimates' weights in the mean, which add up to 1."""
        weights = 1 / (self.variances + self.between)
        return weights / weights.sum()

    @cached_property
    def mean(self) -> Estimates:
        """This is the mean of the true values, with Hartung and Knapp's standard error."""
        mean = self.weights @ self.values
        df = len(self.values) - 1.0
        error = (
            np.sqrt(self.weights @ (self.values - mean) ** 2 / df) * self.dependence.se_inflation
        )
        return Estimates(np.array([mean]), np.array([error]), np.array([df]))

    @property
    def in_new_centre(self) -> Estimates:
        """This predicts the true value in one more centre, on k - 2 degrees of freedom."""
        mean = self.mean
        if len(self.values) < 3:
            return Estimates.unknown()
        return Estimates(mean.values, np.sqrt(mean.errors**2 + self.between), mean.df - 1)

    @property
    def i2(self) -> float:
        """This is I², against Higgins and Thompson's typical variance within a centre."""
        weights = 1 / self.variances
        typical = (len(weights) - 1) * weights.sum() / (weights.sum() ** 2 - weights @ weights)
        return float(self.between / (self.between + typical))
