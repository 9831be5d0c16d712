"""This module computes p-values, in the tail so that small ones stay exact."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from predconf._base import Array
from predconf._core.hypothesis import HypothesisTest

ALTERNATIVES = ("two-sided", "greater", "less")


def t_pvalue(statistic: ArrayLike, df: ArrayLike, alternative: str = "two-sided") -> Array:
    """Return the p-value of Student's t. Infinite degrees of freedom give the normal's."""
    if alternative == "two-sided":
        return 2 * special.stdtr(df, -np.abs(statistic))
    return special.stdtr(df, np.negative(statistic) if alternative == "greater" else statistic)


def t_critical(df: ArrayLike, confidence_level: float) -> Array:
    """Return the multiple of a standard error that gives a two-sided confidence interval."""
    tail = (1 - confidence_level) / 2
    return -np.where(np.isinf(df), special.ndtri(tail), special.stdtrit(df, tail))


def one_sided(pvalues: ArrayLike, signs: ArrayLike, alternative: str) -> Array:
    """Turn two-sided p-values into those of `alternative`, given the signs of their effects."""
    if alternative == "two-sided":
        return np.asarray(pvalues)
    tails = np.divide(pvalues, 2)
    return np.where(np.greater(signs, 0) == (alternative == "greater"), tails, 1 - tails)


def false_discovery(pvalues: Array) -> Array:
    """Adjust p-values by Benjamini and Hochberg's rule. NaN is no test, and is not counted."""
    from scipy.stats import false_discovery_control  # which is slow to import

    adjusted = pvalues.copy()
    tested = ~np.isnan(pvalues)
    adjusted[tested] = false_discovery_control(pvalues[tested])
    return adjusted


def holm(pvalues: Array) -> Array:
    """Adjust p-values by Holm's rule. statsmodels' version runs the garbage collector each time."""
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    scaled = pvalues[order] * np.arange(len(order), 0, -1)
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted


def t_test(
    statistic: float, df: float, method: str, alternative: str = "two-sided"
) -> HypothesisTest:
    pvalue = float(t_pvalue(statistic, df, alternative))
    return HypothesisTest(float(statistic), df, pvalue, method, "t", alternative)


def f_test(statistic: float, rank: float, df: float, method: str) -> HypothesisTest:
    pvalue = float(special.fdtrc(rank, df, statistic))
    return HypothesisTest(float(statistic), (rank, df), pvalue, method, "F")


def chi2_test(statistic: float, rank: float, method: str) -> HypothesisTest:
    pvalue = float(special.chdtrc(rank, statistic))
    return HypothesisTest(float(statistic), rank, pvalue, method, "χ²")


def no_test(method: str, rank: float, reason: str) -> HypothesisTest:
    """Return the record of a test that could not be made, with the reason."""
    return HypothesisTest(np.nan, rank, np.nan, method, "", reason=reason)
