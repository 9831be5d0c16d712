"""This module gives the covariance of contrasts of a fit's coefficients.

It may be classical, HC or clustered. Contrasts are (k, coefficients) arrays. The clustered
estimator is Bell and McCaffrey's (2002) CR2, with Satterthwaite degrees of freedom (Hotelling's
approximation for several contrasts).

Rows are "coupled" where the likelihood is no sum of separate rows, as in a Cox model. Leverages
then come from the "working model", which is the nearest one with independent rows.
"""

from __future__ import annotations

from functools import cached_property
from typing import Protocol

import numpy as np

from predconf._base import Array
from predconf._core.parallel import progress
from predconf._fit.baseline import batches
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._inference.dependence.leverage import ClusterLeverage, RowLeverage

LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0, "CR2": 0.5}


class ScoreSums(Protocol):
    """This is the part of a `Dependence` that a covariance needs: how to sum over the rows.

    `units` are the clusters, or else the single rows. Given each row's term of a score, `totals`
    sums the terms within units, and `matrix` gives the covariance of their sum over all rows.
    """

    @property
    def cov_type(self) -> str: ...

    @property
    def clusters(self) -> Grouping | None: ...

    @property
    def units(self) -> Grouping: ...

    @property
    def independent_units(self) -> int: ...

    @property
    def se_inflation(self) -> float: ...

    def totals(self, terms: Array) -> Array: ...

    def matrix(self, terms: Array) -> Array: ...


class Covariance:
    """This is the model-based covariance. Under a penalty it is the Bayesian one, as in mgcv."""

    name = "nonrobust"
    #: Whether it is a sandwich, which only a Wald test can use.
    robust = False
    #: Whether it has its own degrees of freedom, so that even a known scale gets t and F tests.
    has_own_df = False
    #: The factor that is included in its standard errors. See `Inflated`.
    se_inflation = 1.0

    def __init__(self, fit: Fit) -> None:
        self.fit = fit

    @property
    def uninflated(self) -> Covariance:
        """This covariance without `se_inflation` is the one for the confounds' coefficients."""
        return self

    @property
    def label(self) -> str:
        return self.name

    def matrix(self, contrasts: Array) -> Array:
        return self.fit.scale * self.fit.solve(contrasts) @ contrasts.T

    def variances(self, contrasts: Array) -> Array:
        return self.fit.scale * np.vecdot(self.fit.solve(contrasts), contrasts)

    def variances_with(self, contrasts: Array, variances: Array, contributions: Array) -> Array:
        """Return the variances of contrasts plus a nuisance parameter, such as a threshold.

        `variances` are that parameter's model-based ones at a fixed linear predictor, and
        `contributions` are each row's part of its error, which a sandwich uses instead.
        """
        return self.variances(contrasts) + variances

    def df(self, contrasts: Array) -> float:
        """Return the degrees of freedom of the covariance estimate, for these contrasts jointly."""
        known = self.fit.outcome.known_scale
        return np.inf if known else self.fit.space.nobs - self.fit.edf

    def each_df(self, contrasts: Array) -> Array:
        """Return the degrees of freedom of each contrast by itself."""
        if self.has_own_df:
            return np.array([self.df(contrast[None]) for contrast in progress(contrasts, "Errors")])
        return np.full(len(contrasts), self.df(contrasts[:1]))

    def joint_df(self, df: float, rank: int) -> float:
        """Return the denominator degrees of freedom of an F test of `rank` contrasts."""
        return df


class Inflated(Covariance):
    """This is another covariance, with its standard errors multiplied by `se_inflation`.

    Out-of-fold predictions need that, as their models were trained on each other's test rows.
    """

    def __init__(self, covariance: Covariance, dependence: ScoreSums) -> None:
        super().__init__(covariance.fit)
        self._covariance = covariance
        self.dependence = dependence
        self.se_inflation = dependence.se_inflation
        self.name = covariance.name
        self.robust = covariance.robust
        self.has_own_df = covariance.has_own_df

    @property
    def uninflated(self) -> Covariance:
        return self._covariance

    @property
    def label(self) -> str:
        return self._covariance.label

    def matrix(self, contrasts: Array) -> Array:
        return self._covariance.matrix(contrasts) * self.se_inflation**2

    def variances(self, contrasts: Array) -> Array:
        return self._covariance.variances(contrasts) * self.se_inflation**2

    def variances_with(self, contrasts: Array, variances: Array, contributions: Array) -> Array:
        plain = self._covariance.variances_with(contrasts, variances, contributions)
        return plain * self.se_inflation**2

    def df(self, contrasts: Array) -> float:
        return self._covariance.df(contrasts)

    def joint_df(self, df: float, rank: int) -> float:
        return self._covariance.joint_df(df, rank)


class Sandwich(Covariance):
    """This is HC0 to HC3. `clusters` are the rows of one observation, where it has several."""

    robust = True

    def __init__(self, fit: Fit, name: str, clusters: Grouping | None = None) -> None:
        super().__init__(fit)
        self.name = name
        self.clusters = clusters
        self._latest: tuple[bytes, tuple[Array, Array]] | None = None

    @cached_property
    def _leverage(self) -> RowLeverage:
        model = self.fit.working_model
        power = LEVERAGE_POWERS[self.name]
        if self.clusters is None:
            return RowLeverage(model, power)
        return ClusterLeverage(model, power, self.clusters)

    def _corrected(self, contrasts: Array) -> tuple[Array, Array]:
        """Return each row's influence on each contrast, and its part of that contrast's error.

        The influence is the weight of the row's Pearson residual in the contrast, corrected for
        leverage. The parts are NaN for a contrast that rests on rows with a leverage of 1, whose
        residuals say nothing of their variance. The latest answer is kept, because a test asks
        twice.
        """
        if self._latest and self._latest[0] == contrasts.tobytes():
            return self._latest[1]
        fit = self.fit
        directions = fit.space.predict(fit.solve(contrasts))
        plain = directions * fit.root_weights
        influence, lost = self._leverage.corrected(plain)
        parts = influence * fit.pearson
        if fit.coupled:  # a row also moves the baseline or the thresholds
            parts += fit.contributions(directions) - directions * fit.score
            if lost.any():  # only the working model's own direction is free of the other columns
                of_working_model = (
                    fit.space.predict(fit.working_model.solve(contrasts)) * fit.root_weights
                )
                lost = self._leverage.corrected(of_working_model)[1]
        parts[lost > 1e-6 * np.vecdot(plain, plain)] = np.nan
        if len(contrasts) == 1:
            self._latest = contrasts.tobytes(), (influence, parts)
        return influence, parts

    @property
    def _correction(self) -> float:
        """This is HC1's factor on the standard errors."""
        space = self.fit.space
        units = space.nobs - (space.levels.size if self.clusters else 0)
        return np.sqrt(units / (space.nobs - self.fit.edf)) if self.name == "HC1" else 1.0

    def _totals(self, parts: Array) -> Array:
        """Return vectors whose cross-product is the covariance."""
        return (parts if self.clusters is None else self.clusters.sum(parts)) * self._correction

    def _errors(self, contrasts: Array) -> Array:
        """Return each independent unit's contribution to the error of each contrast."""
        return self._totals(self._corrected(contrasts)[1])

    def matrix(self, contrasts: Array) -> Array:
        errors = self._errors(contrasts)
        return errors @ errors.T

    def variances(self, contrasts: Array) -> Array:
        parts = batches(len(contrasts), self.fit.space.nobs, 2**23)
        errors = (self._errors(contrasts[part]) for part in parts)
        return np.concatenate([np.vecdot(error, error) for error in errors])

    def variances_with(self, contrasts: Array, variances: Array, contributions: Array) -> Array:
        totals = self._totals(self._corrected(contrasts)[1] + contributions)
        return np.vecdot(totals, totals)


class ClusterSandwich(Sandwich):
    """This is CR2, or with a `power` of 1 the cluster jackknife, with its own degrees of
    freedom."""

    has_own_df = True

    def __init__(self, fit: Fit, clusters: Grouping, power: float = 0.5) -> None:
        super().__init__(fit, "cluster", clusters)
        self._leverage: ClusterLeverage = ClusterLeverage(fit.working_model, power, clusters)

    @property
    def label(self) -> str:
        return "cluster-robust (CR2)"

    def joint_df(self, df: float, rank: int) -> float:
        return df - rank + 1

    def df(self, contrasts: Array) -> float:
        influence, parts = self._corrected(contrasts)
        return np.nan if np.isnan(parts[:, 0]).any() else self._leverage.df(influence)
