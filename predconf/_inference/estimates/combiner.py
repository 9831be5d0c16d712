"""This module combines the numbers of several fits into those of one result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._core.hypothesis import HypothesisTest
from predconf._inference.estimates.estimates import PLAIN, Estimates, Scale
from predconf._inference.estimates.pvalues import t_pvalue, t_test


class Combiner:
    """A combiner takes the mean over the repeats of a cross-validation.

    A single fit is the mean of one. Repeats share their rows, so their mean is given no smaller an
    error than each has. Arrays have the fits along their first axis.
    """

    def mean(self, values: Array, scale: Scale = PLAIN) -> Array:
        """Combine estimates that come without an error."""
        return np.mean(values, axis=0)

    def estimates(self, each: Sequence[Estimates]) -> Estimates:
        """Combine estimates with their errors, matched by name."""
        names = each[0].names
        values, errors, df = np.mean(
            [estimates.matched(names).as_array() for estimates in each], axis=0
        )
        return Estimates(values, errors, df, names)

    def intervals(self, limits: Array, level: float, scale: Scale = PLAIN) -> Array:
        """Combine (fits, values, 3) estimates whose intervals need not be symmetric."""
        return np.mean(limits, axis=0)

    def pvalues(self, pvalues: Array) -> Array:
        """Combine one-sided p-values by their mean normal score.

        A mean of standard normals varies no more than one of them, so this is valid under any
        dependence.
        """
        if len(pvalues) == 1:
            return pvalues[0]
        return t_pvalue(*self._mean_statistic(normal_scores(pvalues), np.inf), "greater")

    def test(self, each: Sequence[HypothesisTest]) -> HypothesisTest:
        """Combine the fits' tests into one. If any fit has no test, neither has the result."""
        first = max(each, key=lambda test: bool(test.reason))
        if len(each) == 1 or first.reason:
            return first
        if first.distribution != "t":
            return self._unsigned_test(each)
        statistics, dfs = np.array([(test.statistic, test.df) for test in each]).T
        statistic, df = self._mean_statistic(statistics, float(dfs.mean()))
        return t_test(float(statistic), float(df), self._name(first.method), first.alternative)

    def _mean_statistic(self, statistics: Array, df: float) -> tuple[Array, Array | float]:
        """Combine statistics that have a standard error of 1, and give the result's df."""
        return statistics.mean(axis=0), df

    def _unsigned_test(self, each: Sequence[HypothesisTest]) -> HypothesisTest:
        """Combine F or chi-square tests, which have no direction."""
        statistic = float(np.mean([test.statistic for test in each]))
        pvalue = float(self.pvalues(np.array([test.pvalue for test in each])))
        return replace(each[0], statistic=statistic, pvalue=pvalue)

    def _name(self, method: str) -> str:
        return method


def normal_scores(pvalues: Array) -> Array:
    """Return the standard normal deviates that have these upper tails."""
    return -special.ndtri(np.clip(pvalues, 1e-300, 1 - 1e-16))
