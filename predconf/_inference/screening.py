"""Tests of many candidates against one baseline."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._fit.baseline import Baseline, Residuals
from predconf._inference.pvalues import t_pvalue
from predconf._inference.resampling.residuals import (
    ResidualPermutation,
    Studentizer,
    batch_size,
    tie_floor,
)
from predconf._parallel import numbered_batches, stream


@dataclass(frozen=True)
class Scores:
    """One value for each candidate."""

    drop: Array
    sign: Array  # NaN for several columns
    statistic: Array
    pvalue: Array
    separates: Array
    converged: Array


def can_batch(baseline: Baseline) -> bool:
    """Otherwise the residual degrees of freedom depend on each full model's own weights."""
    family = baseline.outcome.family
    return family.linear or family.known_scale or not baseline.space.penalized


def score_batch(baseline: Baseline, residuals: Residuals) -> Scores:
    """The default classical test of each candidate, as `Nested` would give it."""
    gains, family = baseline.gains(residuals), baseline.outcome.family
    rank = residuals.kept.sum(axis=1)
    slope = (gains.coef * residuals.kept).sum(axis=1)
    sign = np.where(rank > 1, np.nan, np.sign(slope) * family.sign)
    drop = np.where(rank > 0, gains.drop, 0.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        if family.known_scale:
            statistic, pvalue = drop, special.chdtrc(rank, drop)
        else:
            df = baseline.space.nobs - baseline.fit.edf - rank
            if baseline.space.penalized:  # what a candidate takes from the smooths' freedom
                taken = baseline.solver.regress(residuals.values)
                df += (gains.covariance * (taken * baseline.solver.penalty @ taken.mT)).sum((1, 2))
            scale = gains.pearson / df
            variance = (gains.covariance.diagonal(0, 1, 2) * residuals.kept).sum(axis=1) * scale
            t, f = slope / np.sqrt(variance), drop / rank / scale
            statistic = np.where(rank == 1, t, f)
            pvalue = np.where(rank == 1, t_pvalue(t, df), special.fdtrc(rank, df, f))
    tested = (rank > 0) & gains.converged
    statistic, pvalue = (np.where(tested, x, np.nan) for x in (statistic, pvalue))
    separates = gains.separated & ~baseline.fit.separated
    return Scores(drop, sign, statistic, pvalue, separates, gains.converged)


def permute_batch(
    permutation: ResidualPermutation, values: Array, count: int, seed: int
) -> tuple[Array, Array, Array]:
    """Each candidate's size, how often shuffles reached it, and (2, count) maxima.

    The maxima are under shuffles and under sign flips. A family-wise p-value rests on the far
    tail, where shuffles are too liberal under unequal variances and flips under skewed noise.
    The draws depend on the seed alone, so all batches of candidates share them.
    """
    studentizer, flipping = permutation.studentizer(values), permutation.flipping()
    observer = permutation.observer(values, studentizer)
    observed = np.abs(permutation.observed(observer))
    floor, reached, largest = tie_floor(observed), np.zeros(len(values), int), []
    for number, size in numbered_batches(count, batch_size(values.shape[-1])):
        rng = stream(seed, number)
        null = np.abs(studentizer.statistics(permutation.draw(rng, size)))
        reached += np.count_nonzero(null >= floor, axis=0)
        flipped = studentizer.statistics(flipping.draw(rng, size)) if flipping else null
        largest.append([_common_scale(x, studentizer).max(axis=1) for x in (null, flipped)])
    return _common_scale(observed, observer), reached, np.hstack(largest)


def _common_scale(statistics: Array, studentizer: Studentizer) -> Array:
    """Near a normal's square, so that a column resting on few rows does not own the maximum."""
    squares = statistics**2 if studentizer.directions.shape[1] == 1 else np.abs(statistics)
    if studentizer.restricted:  # bounded by its number of rows already
        return squares
    return studentizer.df * np.log1p(squares / studentizer.df)


def family_wise(observed: Array, largest: Array) -> Array:
    """Max-T p-values, with the +1. NaN stays NaN."""
    reached = len(largest) - np.searchsorted(np.sort(largest), tie_floor(observed))
    return np.where(np.isnan(observed), np.nan, (reached + 1) / (len(largest) + 1))
