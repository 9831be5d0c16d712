"""Bootstrap intervals of measures, with what they lose on rows that the models have not seen."""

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

_EFFORTS = (Approximation(1, 512), Approximation(2, 1024), Approximation(3, 4096), Approximation(4))
# The optimism is a mean of small terms, so it needs far fewer draws than a limit does.
_OPTIMISM_DRAWS = 100
_FEWEST_DRAWS = 19


@dataclass(frozen=True)
class Scoring:
    """Some fits to a sample, and the numbers that are wanted of them."""

    fits: Sequence[Fit]
    sample: Sample
    numbers: Callable[[Models], Sequence[Array]]

    def _of(self, models: Models, size: int) -> Array:
        with np.errstate(all="ignore"):  # a draw may hold one class
            return np.array([np.broadcast_to(x, size) for x in self.numbers(models)])

    @cached_property
    def _by_bins(self) -> dict[int | None, Array]:
        return {}

    def estimates(self, bins: int | None = None) -> Array:
        if bins not in self._by_bins:
            self._by_bins[bins] = self._of(Models.as_fitted(self.fits, self.sample, bins), 1)
        return self._by_bins[bins]

    def _refitted(self, counts: Array, approximation: Approximation) -> Models:
        fits, sample = (
            refitted(self.fits, counts, approximation),
            self.sample.resampled(counts, approximation),
        )
        return Models.as_fitted(fits, sample, approximation.bins)

    def draws(self, counts: Array, approximation: Approximation) -> Array:
        """(numbers, draws). What bins do to the estimates themselves is taken off."""
        values = self._of(self._refitted(counts, approximation), len(counts))
        return values + (self.estimates() - self.estimates(approximation.bins))

    def with_optimism(self, counts: Array, approximation: Approximation) -> Array:
        """(2, numbers, draws): `draws`, and how much of each is lost on the original rows.

        The original models also differ between the two, by nothing on average. Taking that off
        leaves the mean as it is, and removes most of the noise.
        """
        drawn, size = self._refitted(counts, approximation), len(counts)
        resample = drawn.sample
        kept = [resample.outcome.evaluate(x.eta, x.information).deviance for x in self.fits]
        # A refit loses as much deviance on the original rows as it gains on its own, to second
        # order. Unlike the loss itself, that stays finite where a draw is separated.
        lost = [
            fit.deviance + before - refit.deviance
            for fit, before, refit in zip(self.fits, kept, drawn.fits, strict=True)
        ]
        own = self._of(drawn, size)
        carried = self._of(
            Models(drawn.fits, resample, self.sample, lost, approximation.bins), size
        )
        fixed = self._of(Models(self.fits, self.sample, resample, kept, approximation.bins), size)
        start = self.estimates(approximation.bins)
        return np.array([own + self.estimates() - start, own - carried - (fixed - start)])


@dataclass(frozen=True)
class Resampled:
    """Each array has the numbers along its first axis."""

    estimates: Array
    draws: Array
    losses: Array
    resampler: Resampler

    @classmethod
    def of(
        cls, scoring: Scoring, resampler: Resampler, count: int, seed: int, n_jobs: int | None
    ) -> Resampled:
        draws = resampler.draws(scoring.fits, count, seed, n_jobs)
        approximation = draws.cheapest_approximation(scoring.draws, _EFFORTS)
        values, losses = draws.first(_OPTIMISM_DRAWS).of(scoring.with_optimism, approximation)
        if (rest := draws.after(_OPTIMISM_DRAWS)).batches:
            values = np.hstack([values, rest.of(scoring.draws, approximation)])
        return cls(scoring.estimates()[:, 0], values, losses, resampler)

    def _limits(self, place: int, centre: float, level: float, smooth: bool) -> Array:
        draws = self.draws[place, np.isfinite(self.draws[place])]
        if np.isnan(centre) or len(draws) < _FEWEST_DRAWS:
            return np.full(2, np.nan)
        return np.array(interval(np.asarray(centre), draws, level, self.resampler, smooth))

    def limits(self, place: int, level: float, smooth: bool) -> Array:
        """Of a number in the population, with the models that suit it best."""
        return self._limits(place, self.estimates[place], level, smooth)

    def on_new_rows(self, place: int, level: float) -> Array:
        """A number's optimism, and the limits of the number less that."""
        losses = self.losses[place, np.isfinite(self.losses[place])]
        if len(losses) < 2:
            return np.full(3, np.nan)
        centre = self.estimates[place] - losses.mean()
        reach = self._limits(place, centre, level, smooth=False) - centre
        # The loss varies between samples too, and the draws of the number do not show it.
        reach = np.hypot(reach, losses.std(ddof=1) * t_critical(np.inf, level))
        return np.array([losses.mean(), centre - reach[0], centre + reach[1]])
