"""Tail probabilities, computed in the tail so that small ones stay exact."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from predconf._base import Array

ALTERNATIVES = ("two-sided", "greater", "less")


def t_pvalue(statistic: ArrayLike, df: ArrayLike, alternative: str = "two-sided") -> Array:
    """Student's t; infinite degrees of freedom give the normal."""
    if alternative == "two-sided":
        return 2 * special.stdtr(df, -np.abs(statistic))
    return special.stdtr(df, np.negative(statistic) if alternative == "greater" else statistic)


def t_critical(df: ArrayLike, confidence_level: float) -> Array:
    tail = (1 - confidence_level) / 2
    return -np.where(np.isinf(df), special.ndtri(tail), special.stdtrit(df, tail))


def binomial_interval(successes: int, trials: int, level: float = 0.95) -> tuple[float, float]:
    """Clopper and Pearson's interval."""
    tail, failures = (1 - level) / 2, trials - successes
    low = special.betaincinv(successes, failures + 1, tail) if successes else 0.0
    high = special.betaincinv(successes + 1, failures, 1 - tail) if failures else 1.0
    return float(low), float(high)


def false_discovery(pvalues: Array) -> Array:
    """Benjamini and Hochberg's adjustment. NaN is no test, and is not counted."""
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    scaled = pvalues[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted


def holm(pvalues: Array) -> Array:
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    scaled = pvalues[order] * np.arange(len(order), 0, -1)
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted
