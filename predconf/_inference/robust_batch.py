"""This module gives HC3 tests of many least-squares slopes at once, in closed form."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._fit.baseline import Baseline
from predconf._inference.dependence.leverage import FITTED_EXACTLY, inflation
from predconf._inference.estimates.pvalues import t_pvalue

# These are ratios of the robust error to the classical one. The first needs evidence of unequal
# variances beside it. The second needs none, as one outlier can cause it.
_SUSPECT_RATIO = 1.1
_CLEAR_RATIO = 1.5
_SUSPECT_Z = 1.645


def has_closed_form(baseline: Baseline) -> bool:
    return baseline.outcome.linear and not baseline.space.penalized


@dataclass(frozen=True)
class RobustSlopes:
    """This holds (slopes or 1, rows) residuals on the confounds, times the roots of the weights."""

    baseline: Baseline
    outcomes: Array
    predictions: Array

    @cached_property
    def _directions(self) -> Array:
        sizes = np.sqrt(np.vecdot(self.predictions, self.predictions))
        return self.predictions / np.maximum(sizes, 1e-300)[:, None]

    @cached_property
    def _scores(self) -> Array:
        return np.vecdot(self._directions, self.outcomes)

    @cached_property
    def _residuals(self) -> Array:
        """These are the residuals of each full model."""
        return self.outcomes - self._scores[:, None] * self._directions

    @cached_property
    def _errors(self) -> Array:
        """These are the HC3 errors of the scores, or NaN where one rests on a single row."""
        squares = self._directions**2
        leverage = self.baseline.leverage + squares
        parts = self._directions * inflation(leverage, 1.0) * self._residuals
        lost = np.vecdot(squares, leverage > 1 - FITTED_EXACTLY) > 1e-6
        return np.where(lost, np.nan, np.sqrt(np.vecdot(parts, parts)))

    @property
    def _df(self) -> float:
        return self.baseline.space.nobs - self.baseline.edf - 1

    def tests(self, far_tail: bool = False) -> tuple[Array, Array]:
        """Return the t statistics and their two-sided p-values.

        A correction for many tests rests on very small p-values, for which the usual degrees of
        freedom are too many. `far_tail` takes Satterthwaite's instead, which count only the rows
        that inform each error.
        """
        df: Array | float = self._df
        if far_tail:
            squares = self._directions**2
            df = np.clip(1 / (np.vecdot(squares, squares) + 1e-300), 1, self._df)
        with np.errstate(divide="ignore", invalid="ignore"):
            statistics = self._scores / self._errors
        return statistics, t_pvalue(statistics, df)

    def are_needed(self) -> Array:
        """Say for each slope whether its classical error is too small beyond chance."""
        residuals = self._residuals
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = self._errors / np.sqrt(np.vecdot(residuals, residuals) / self._df)
        needed = ratios >= _CLEAR_RATIO
        suspects = np.flatnonzero((ratios >= _SUSPECT_RATIO) & ~needed)
        # Roots are used, because the correlation of two skewed spreads is far from normal.
        sizes, spreads = (
            np.sqrt(np.abs(np.broadcast_to(values, residuals.shape)[suspects]))
            for values in (residuals, self._directions)
        )
        sizes -= sizes.mean(axis=1, keepdims=True)
        spreads -= spreads.mean(axis=1, keepdims=True)
        errors = np.sqrt(np.vecdot(sizes, sizes) * np.vecdot(spreads, spreads) / self._df)
        needed[suspects] = np.vecdot(sizes, spreads) > _SUSPECT_Z * errors
        return needed
