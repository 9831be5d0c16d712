"""Tail probabilities, computed in the tail so that small ones stay exact."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from predconf._base import Array
from predconf._core.hypothesis import HypothesisTest

ALTERNATIVES = ("two-sided", "greater", "less")


def t_pvalue(statistic: ArrayLike, df: ArrayLike, alternative: str = "two-sided") -> Array:
    """Student's t; infinite degrees of freedom give the normal."""
    if alternative == "two-sided":
        return 2 * special.stdtr(df, -np.abs(statistic))
    return special.stdtr(df, np.negative(statistic) if alternative == "greater" else statistic)


def t_critical(df: ArrayLike, confidence_level: float) -> Array:
    tail = (1 - confidence_level) / 2
    return -np.where(np.isinf(df), special.ndtri(tail), special.stdtrit(df, tail))


def one_sided(pvalues: ArrayLike, signs: ArrayLike, alternative: str) -> Array:
    """From two-sided p-values and the signs of their effects. A two-sided one stays as it is."""
    if alternative == "two-sided":
        return np.asarray(pvalues)
    tails = np.divide(pvalues, 2)
    return np.where(np.greater(signs, 0) == (alternative == "greater"), tails, 1 - tails)


def false_discovery(pvalues: Array) -> Array:
    """Benjamini and Hochberg's adjustment. NaN is no test, and is not counted."""
    from scipy.stats import false_discovery_control  # which is slow to import

    adjusted, tested = pvalues.copy(), ~np.isnan(pvalues)
    adjusted[tested] = false_discovery_control(pvalues[tested])
    return adjusted


def holm(pvalues: Array) -> Array:
    """statsmodels has this too, but it runs the garbage collector on every call."""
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
    return HypothesisTest(np.nan, rank, np.nan, method, "", reason=reason)
