"""This module bootstraps the partition, and makes confidence intervals from the resamples.

A resample is a vector of counts, so a batch of resamples is one batch of weighted fits. Knots,
smoothing parameters and the residualised prediction stay as they were estimated.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._inference.estimates.estimates import Estimates
from predconf._inference.estimates.pvalues import t_critical
from predconf._inference.resampling.engine import (
    Batch,
    batch_size,
    batches_of_resamples,
    resampled_pvalue,
)
from predconf._inference.resampling.shortcuts import Approximation, Resamples, refitted


def _drawn(units: Grouping, rng: np.random.Generator, count: int) -> Array:
    drawn = rng.integers(units.size, size=(count, units.size))
    drawn += units.size * np.arange(count)[:, None]
    counts = np.bincount(drawn.ravel(), minlength=drawn.size).astype(float)
    return counts.reshape(count, -1).take(units.codes, axis=1, mode="clip")


@dataclass(frozen=True)
class Resampler:
    """A resampler draws independent units with replacement, within strata where there are any."""

    units: Grouping  # of the fitted rows
    #: For a survey: each unit's stratum, and how many units each stratum has in the whole sample.
    strata: Grouping | None = None
    sizes: Array | None = None
    #: How much wider than the resamples an interval must be, as for out-of-fold predictions.
    se_inflation: float = 1.0
    #: A second grouping, drawn by itself. A row counts by the product (Owen's pigeonhole).
    crossed_with: Grouping | None = None

    @property
    def independent_units(self) -> int:
        """This is one more than the degrees of freedom of a variance."""
        if self.crossed_with:
            return min(self.units.size, self.crossed_with.size)
        return self.units.size - (0 if self.strata is None else self.strata.size - 1)

    @property
    def inflation(self) -> float:
        """This is the ratio of the standard error to the SD of the resamples."""
        units = self.independent_units
        return self.se_inflation * (np.sqrt(units / (units - 1)) if self.strata is None else 1.0)

    def counts(self, batch: Batch) -> Array:
        """Return how often each resample holds each row, as (resamples, rows)."""
        rng = batch.generator()
        size = self.units.size
        if self.strata is None or self.sizes is None:
            counts = _drawn(self.units, rng, len(batch))
            if self.crossed_with:
                counts *= _drawn(self.crossed_with, rng, len(batch))
            return counts
        # Rao and Wu's rescaling. A plain bootstrap of two units a stratum halves the variance.
        counts = np.empty((len(batch), size))
        for stratum, total in enumerate(self.sizes):
            members = np.flatnonzero(self.strata.codes == stratum)
            drawn = rng.multinomial(total - 1, np.full(total, 1 / total), len(batch))
            counts[:, members] = drawn[:, : len(members)] * total / (total - 1)
        return counts[:, self.units.codes]

    def batches(self, count: int, seed: int, width: int) -> list[Batch]:
        """Split the resamples into batches that suit a widest model of `width` columns."""
        cells = len(self.units.codes) * (width + 4)
        return batches_of_resamples(count, batch_size(cells, 2**19), seed)

    def resamples(
        self, fits: Sequence[Fit], count: int, seed: int, n_jobs: int | None
    ) -> Resamples:
        """Return `count` resamples, batched for refitting these models."""
        batches = self.batches(count, seed, max(fit.space.width for fit in fits))
        return Resamples(self.counts, batches, fits[0].space.nobs, n_jobs)


@dataclass(frozen=True)
class Refits:
    """These arrays have a row for each model, starting with the null, and a column for each
    resample.
    """

    deviance: Array
    last_coef: Array  # the coefficient of each model's last column
    left: Array  # the share that each leaves unexplained
    #: The share of what the second model leaves that each removes, by its penalised deviance.
    removed: Array

    def take(self, resamples: Array) -> Refits:
        return Refits(*(values[:, resamples] for values in vars(self).values()))


def _refit_batch(fits: Sequence[Fit], counts: Array, approximation: Approximation) -> Array:
    numbers = []
    for fit, refit in zip(fits, refitted(fits, counts, approximation), strict=True):
        penalized = refit.deviance + refit.coef**2 @ fit.penalty
        numbers.append(np.broadcast_arrays(refit.deviance, penalized, refit.coef[..., -1]))
    deviance, penalized, last_coef = np.transpose(numbers, (1, 0, 2))
    with np.errstate(divide="ignore", invalid="ignore"):  # a resample's outcome may be constant
        left = refit.outcome.share_left(deviance, deviance[0])
        removed = refit.outcome.share_removed(np.maximum(penalized[1] - penalized, 0), deviance[1])
    return np.array([deviance, last_coef, left, removed])


def _shares(fits: Sequence[Fit], counts: Array, approximation: Approximation) -> Array:
    """Return the shares that the intervals are made from."""
    return _refit_batch(fits, counts, approximation)[2:]


def refit_on_resamples(
    sets: Sequence[Sequence[Fit]], resampler: Resampler, count: int, seed: int, n_jobs: int | None
) -> list[Refits]:
    """Refit each set of models to the same `count` resamples.

    A set starts with the null and its confound model.
    """
    resamples = resampler.resamples([fit for fits in sets for fit in fits], count, seed, n_jobs)
    refits = []
    for fits in sets:
        approximation = resamples.cheapest_approximation(
            partial(_shares, fits), [Approximation(steps) for steps in (1, 2, 4)]
        )
        refits.append(Refits(*resamples.of(partial(_refit_batch, fits), approximation)))
    return refits


def expansion(resampler: Resampler, level: float) -> float:
    """Return the factor that widens percentiles to match a t interval (Hesterberg, 2015)."""
    df = resampler.independent_units - 1
    normal = special.ndtri((1 + level) / 2)
    return float(resampler.inflation * t_critical(df, level) / normal)


def interval(
    estimate: Array, resamples: Array, level: float, resampler: Resampler, smooth: bool = True
) -> tuple[Array, Array]:
    """Return a recentred percentile interval from (..., resamples) values.

    Explained shares are biased upwards in a sample, and twice over in a resample of it. So the
    resamples are moved to have their median at the bias-corrected estimate. A measure that is not
    `smooth`, such as a count above a threshold, has a median too rough to show a bias. Its
    resamples are centred on the estimate itself.
    """
    tail = (1 - level) / 2
    low, middle, high = np.quantile(resamples, [tail, 0.5, 1 - tail], axis=-1, method="weibull")
    centre = 2 * estimate - middle if smooth else estimate
    stretch = expansion(resampler, level)
    low, high = centre + stretch * (low - middle), centre + stretch * (high - middle)
    return np.minimum(low, estimate), np.maximum(high, estimate)


def share_interval(
    estimate: float,
    resamples: Array,
    signs: tuple[float, Array] | None,
    level: float,
    resampler: Resampler,
) -> tuple[float, float]:
    """Return the interval of a share that cannot be negative.

    `signs` are those of the coefficient and its resamples, where there is one. The signed root is
    near normal even at zero, where the share itself is not. The interval starts at exactly 0 when
    that of the root holds 0.
    """
    if signs is None:
        low, high = map(float, interval(np.asarray(estimate), resamples, level, resampler))
        return max(low, 0.0), min(high, 1.0)
    root = np.sign(signs[0]) * np.sqrt(estimate)
    low, high = map(float, interval(root, np.sign(signs[1]) * np.sqrt(resamples), level, resampler))
    smaller, larger = sorted([low**2, high**2])
    return 0.0 if low <= 0 <= high else smaller, min(larger, 1.0)


def standardize(values: Array, resamples: Array, resampler: Resampler) -> tuple[Estimates, Array]:
    """Return (k,) values with their bootstrap errors, and their resamples' absolute z scores."""
    deviations = resamples - resamples.mean(axis=1, keepdims=True)
    errors = np.maximum(deviations.std(axis=1), 1e-12)
    df = np.full(len(values), resampler.independent_units - 1.0)
    return Estimates(values, errors * resampler.inflation, df), np.abs(deviations) / errors[:, None]


def simultaneous(estimates: Estimates, sizes: Array, level: float) -> Array:
    """Return (k, 5) estimates, simultaneous intervals, and p-values before and after max-T.

    `sizes` are the resamples' absolute z scores, as `standardize` gives them.
    """
    largest = sizes.max(axis=0)
    # The bootstrap's scale is a normal's. With few units, the estimate's is Student's.
    observed = -special.ndtri(estimates.pvalues() / 2)[:, None] - 1e-3
    pvalues = [
        resampled_pvalue((null >= observed).sum(axis=1), len(largest)) for null in (sizes, largest)
    ]
    each_level = 1 - 2 * special.ndtr(-np.quantile(largest, level, method="weibull"))
    return np.column_stack([estimates.limits(each_level), *pvalues])
