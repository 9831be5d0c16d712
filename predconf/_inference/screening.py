"""This module tests many candidate predictions against one confound model.

A "map" holds a statistic for each candidate, such as each voxel of a brain image. `Clusters` here
are neighbouring candidates, for threshold-free cluster enhancement (TFCE), and not groups of rows.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._fit.baseline import Baseline, Residuals
from predconf._inference.estimates.pvalues import t_pvalue
from predconf._inference.resampling.engine import Batch, each_batch, extremity, tally
from predconf._inference.resampling.residuals import ResidualPermutation, Studentizer
from predconf._inference.tfce import Clusters


@dataclass(frozen=True)
class Scores:
    """This record holds the classical test of each candidate."""

    drop: Array  # the fall in penalised deviance
    sign: Array  # NaN for several columns
    statistic: Array
    pvalue: Array
    separates: Array  # the full model has separation, and the confound model has none
    converged: Array


def can_batch(baseline: Baseline) -> bool:
    """Say whether the residual degrees of freedom are free of each full model's own weights."""
    outcome = baseline.outcome
    return outcome.linear or outcome.known_scale or not baseline.space.penalized


def score_batch(baseline: Baseline, residuals: Residuals) -> Scores:
    """Return the default classical test of each candidate, as `Nested` would give it."""
    gains = baseline.gains(residuals)
    outcome = baseline.outcome
    rank = residuals.kept.sum(axis=1)
    slope = (gains.coef * residuals.kept).sum(axis=1)
    sign = np.where(rank > 1, np.nan, np.sign(slope) * outcome.sign)
    drop = np.where(rank > 0, gains.drop, 0.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        if outcome.known_scale:
            statistic, pvalue = drop, special.chdtrc(rank, drop)
        else:
            df = baseline.space.nobs - baseline.fit.edf - rank
            if baseline.space.penalized:  # what a candidate takes from the smooths' freedom
                taken = baseline.regress(residuals.values)
                df += (gains.covariance * (taken * baseline.penalty @ taken.mT)).sum((1, 2))
            scale = gains.pearson / df
            variance = (gains.covariance.diagonal(0, 1, 2) * residuals.kept).sum(axis=1) * scale
            t = slope / np.sqrt(variance)
            f = drop / rank / scale
            statistic = np.where(rank == 1, t, f)
            pvalue = np.where(rank == 1, t_pvalue(t, df), special.fdtrc(rank, df, f))
    tested = (rank > 0) & gains.converged
    statistic = np.where(tested, statistic, np.nan)
    pvalue = np.where(tested, pvalue, np.nan)
    separates = gains.separated & ~baseline.fit.separated
    return Scores(drop, sign, statistic, pvalue, separates, gains.converged)


@dataclass(frozen=True)
class Tally:
    """This record counts the permutations of some candidates. Larger values are more extreme.

    The maxima are (2, permutations): under shuffles and under sign flips. A family-wise p-value
    rests on the far tail, where shuffles are too liberal under unequal variances and flips under
    skewed noise.
    """

    observed: Array
    reached: Array  # how many permutations are at least as extreme as each observed statistic
    largest: Array  # each permutation's maximum over the candidates
    enhanced: Array | None = None  # the TFCE scores
    largest_enhanced: Array | None = None


def tally_maps(
    observed: Array,
    nulls: Iterable[tuple[Array, Array]],
    alternative: str,
    clusters: Clusters | None,
) -> Tally:
    """Count how often batches of shuffled and of sign-flipped maps reach the observed z values."""
    side = -1 if alternative == "less" else 1

    def enhanceable(maps: Array) -> Array:
        return maps if alternative == "two-sided" else np.maximum(side * maps, 0)

    def maxima(maps: Array) -> list[Array]:
        largest = extremity(maps, alternative).max(axis=1)
        return [largest, clusters.largest(enhanceable(maps))] if clusters else [largest]

    def summarize(pair: tuple[Array, Array]) -> tuple[Array, Array]:
        first = maxima(pair[0])
        second = first if pair[1] is pair[0] else maxima(pair[1])
        return extremity(pair[0], alternative).T, np.array([first, second])

    sizes = extremity(observed, alternative)
    reached, largest = tally(sizes, map(summarize, nulls))
    if clusters is None:
        return Tally(sizes, reached, largest[:, 0])
    return Tally(
        sizes, reached, largest[:, 0], clusters.scores(enhanceable(observed)), largest[:, 1]
    )


def permute_batch(
    permutation: ResidualPermutation,
    values: Array,
    count: int,
    seed: int,
    alternative: str,
    clusters: Clusters | None,
) -> Tally:
    """Permute a batch of candidates. All batches share the permutations, through the seed."""
    studentizer = permutation.studentizer(values)
    flipping = permutation.flipping()
    observer = permutation.observer(values, studentizer)

    def maps(batch: Batch) -> tuple[Array, Array]:
        rng = batch.generator()
        shuffled = _as_z(studentizer.statistics(permutation.draw(rng, len(batch))), studentizer)
        if flipping is None:
            return shuffled, shuffled
        return shuffled, _as_z(studentizer.statistics(flipping.draw(rng, len(batch))), studentizer)

    batches = permutation.batches(count, seed)
    nulls = each_batch(maps, batches) if clusters else map(maps, batches)
    return tally_maps(_as_z(permutation.observed(observer), observer), nulls, alternative, clusters)


def _as_z(statistics: Array, studentizer: Studentizer) -> Array:
    """Transform t to about a normal, so that a column resting on few rows is not always the
    maximum.
    """
    if studentizer.directions.shape[1] > 1:
        statistics = np.sqrt(np.abs(statistics))
    if studentizer.restricted:  # bounded by its number of rows already
        return statistics
    sizes = np.log1p(statistics**2 / studentizer.df)
    sizes *= studentizer.df
    return np.copysign(np.sqrt(sizes, out=sizes), statistics, out=sizes)
