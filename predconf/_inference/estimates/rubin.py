"""Rubin's rules. Imputations run along the first axis."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from predconf._base import Array


class Pooled(NamedTuple):
    estimate: Array
    error: Array
    df: Array
    missing_information: Array


def pool_scalars(estimates: Array, variances: Array, complete_df: float) -> Pooled:
    """With Barnard and Rubin's (1999) degrees of freedom, as in R's mice."""
    count = len(estimates)
    within, between = variances.mean(axis=0), (1 + 1 / count) * estimates.var(axis=0, ddof=1)
    share = np.maximum(between / (within + between), 1e-4)
    df = (count - 1) / share**2
    if np.isfinite(complete_df):
        observed = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - share)
        df = df * observed / (df + observed)
    increase = between / within
    missing = (increase + 2 / (df + 3)) / (increase + 1)
    return Pooled(estimates.mean(axis=0), np.sqrt(within + between), df, missing)


def pool_block(
    estimates: Array, covariances: Array, complete_df: float
) -> tuple[float, float, float]:
    """The D1 statistic, its denominator df, and the relative increase in variance."""
    count, rank = estimates.shape
    within, mean = covariances.mean(axis=0), estimates.mean(axis=0)
    increase = (1 + 1 / count) * np.trace(np.linalg.solve(within, np.cov(estimates.T))) / rank
    statistic = mean @ np.linalg.solve(within, mean) / (rank * (1 + increase))
    return (
        float(statistic),
        _block_df(max(increase, 1e-12), rank, count, complete_df),
        float(increase),
    )


def _block_df(increase: float, rank: int, count: int, complete_df: float) -> float:
    """Li, Raghunathan and Rubin's (1991), or Reiter's (2007) for finite complete-data df."""
    size = rank * (count - 1)
    if size <= 4:
        return min(size * (1 + 1 / rank) * (1 + 1 / increase) ** 2 / 2, complete_df)
    if not np.isfinite(complete_df):
        return 4 + (size - 4) * (1 + (1 - 2 / size) / increase) ** 2
    a = increase * size / (size - 2)
    observed = (complete_df + 1) / (complete_df + 3) * complete_df
    near, far = observed - 2 * (1 + a), observed - 4 * (1 + a)
    if far <= 0:  # the series fails where so little information is left
        return observed / (1 + increase)
    terms = (
        near / ((1 + a) ** 2 * far)
        + 8 * near / ((1 + a) * far**2)
        + 4 / ((1 + a) * far)
        + 4 / (far * near)
        + 16 * near / far**3
        + 8 / far**2
    )
    return 4 + 1 / (1 / far + a**2 * terms / (size - 4))
