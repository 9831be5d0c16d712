"""This module bootstraps measures, and corrects them for optimism.

Optimism is what a measure loses on rows that the model has not seen. Efron's bootstrap estimates it
by fitting to each resample, and scoring that fit on the original rows too.

A "number" is one reported value, such as a model's AUC, and its `place` is its index among them.
`counts` say how often each resample draws each row.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from predconf._analyses.measures.measures import Models
from predconf._analyses.measures.sample import Sample
from predconf._base import Array
from predconf._fit.irls import Fit
from predconf._inference.estimates.pvalues import t_critical
from predconf._inference.resampling.bootstrap import Resampler, interval
from predconf._inference.resampling.shortcuts import Approximation, refitted

_APPROXIMATIONS = (
    Approximation(1, 512),
    Approximation(2, 1024),
    Approximation(3, 4096),
    Approximation(4),
)
# The optimism is a mean of small terms, so it needs far fewer resamples than an interval.
_OPTIMISM_RESAMPLES = 100
_FEWEST_RESAMPLES = 19


@dataclass(frozen=True)
class Scoring:
    """This holds some fits to a sample, and the function that gives the numbers wanted of them."""

    fits: Sequence[Fit]
    sample: Sample
    numbers: Callable[[Models], Sequence[Array]]

    def _of(self, models: Models, size: int) -> Array:
        """Give the (numbers, size) values of a batch of models."""
        with np.errstate(all="ignore"):  # A resample may hold only one class.
            return np.array([np.broadcast_to(values, size) for values in self.numbers(models)])

    @cached_property
    def _by_bins(self) -> dict[int | None, Array]:
        return {}

    def estimates(self, bins: int | None = None) -> Array:
        """Give the numbers of the original fits, with the scores in this many bins if any."""
        if bins not in self._by_bins:
            self._by_bins[bins] = self._of(Models.as_fitted(self.fits, self.sample, bins), 1)
        return self._by_bins[bins]

    def _refitted(self, counts: Array, approximation: Approximation) -> Models:
        fits = refitted(self.fits, counts, approximation)
        sample = self.sample.resampled(counts, approximation)
        return Models.as_fitted(fits, sample, approximation.bins)

    def on_resamples(self, counts: Array, approximation: Approximation) -> Array:
        """Give the (numbers, resamples) values, less what binning does to the estimates
        themselves.
        """
        values = self._of(self._refitted(counts, approximation), len(counts))
        return values + (self.estimates() - self.estimates(approximation.bins))

    def with_optimism(self, counts: Array, approximation: Approximation) -> Array:
        """Give, as (2, numbers, resamples), each resample's values and their optimism.

        The original models also differ between a resample and the original rows, by nothing on
        average. That difference serves as a control variate: it removes most of the noise.
        """
        drawn = self._refitted(counts, approximation)
        size = len(counts)
        resample = drawn.sample
        kept = [resample.outcome.evaluate(fit.eta, fit.information).deviance for fit in self.fits]
        # A refit loses as much deviance on the original rows as it gains on its own, to second
        # order. Unlike the loss itself, that stays finite where a resample is separated.
        lost = [
            fit.deviance + before - refit.deviance
            for fit, before, refit in zip(self.fits, kept, drawn.fits, strict=True)
        ]
        apparent = self._of(drawn, size)
        carried = self._of(
            Models(drawn.fits, resample, self.sample, lost, approximation.bins), size
        )
        fixed = self._of(Models(self.fits, self.sample, resample, kept, approximation.bins), size)
        start = self.estimates(approximation.bins)
        return np.array([apparent + self.estimates() - start, apparent - carried - (fixed - start)])


@dataclass(frozen=True)
class Resampled:
    """This holds the estimates, their bootstrap values and each resample's optimism (`losses`).

    Each array has the numbers along its first axis.
    """

    estimates: Array
    values: Array
    losses: Array
    resampler: Resampler

    @classmethod
    def of(
        cls, scoring: Scoring, resampler: Resampler, count: int, seed: int, n_jobs: int | None
    ) -> Resampled:
        """Run the bootstrap, with the cheapest approximate refit that is accurate enough."""
        resamples = resampler.resamples(scoring.fits, count, seed, n_jobs)
        approximation = resamples.cheapest_approximation(scoring.on_resamples, _APPROXIMATIONS)
        values, losses = resamples.first(_OPTIMISM_RESAMPLES).of(
            scoring.with_optimism, approximation
        )
        rest = resamples.after(_OPTIMISM_RESAMPLES)
        if rest.batches:
            values = np.hstack([values, rest.of(scoring.on_resamples, approximation)])
        return cls(scoring.estimates()[:, 0], values, losses, resampler)

    def _limits(self, place: int, centre: float, level: float, smooth: bool) -> Array:
        values = self.values[place, np.isfinite(self.values[place])]
        if np.isnan(centre) or len(values) < _FEWEST_RESAMPLES:
            return np.full(2, np.nan)
        return np.array(interval(np.asarray(centre), values, level, self.resampler, smooth))

    def limits(self, place: int, level: float, smooth: bool) -> Array:
        """Give the confidence interval of a number in the population, under the best-fitting
        models.
        """
        return self._limits(place, self.estimates[place], level, smooth)

    def on_new_rows(self, place: int, level: float) -> Array:
        """Give a number's optimism, and the confidence interval of the number less that."""
        losses = self.losses[place, np.isfinite(self.losses[place])]
        if len(losses) < 2:
            return np.full(3, np.nan)
        centre = self.estimates[place] - losses.mean()
        reach = self._limits(place, centre, level, smooth=False) - centre
        # The loss varies between samples too, which the number's own resamples do not show.
        reach = np.hypot(reach, losses.std(ddof=1) * t_critical(np.inf, level))
        return np.array([losses.mean(), centre - reach[0], centre + reach[1]])
