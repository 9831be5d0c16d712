"""This module approximates the bootstrap of large data, where a pilot shows that it is safe.

A resample's coefficients lie near the fit's own, and so does its information. So a few Newton steps
from the fit, with the fit's own factorisation, all but reach them. This is the k-step bootstrap of
Davidson and MacKinnon (1999). The "pilot" is the first few resamples, which are computed both
exactly and approximately.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from predconf._base import Array
from predconf._core.parallel import run
from predconf._fit.irls import Fit
from predconf._fit.likelihood import Likelihood
from predconf._inference.resampling.engine import Batch, batch_size


class Approximation(NamedTuple):
    """This record says how roughly the statistic of a resample may be computed."""

    steps: int | None = None  # Newton steps from the fit; None iterates to convergence
    bins: int | None = None  # bins of predicted values for an AUC or concordance; None sorts them


#: A statistic takes (resamples, rows) counts to (..., resamples) values.
Statistic = Callable[[Array, Approximation], Array]

EXACT = Approximation()
_FEWEST_ROWS = 1_000
_FEWEST_RESAMPLES = 199
_CELLS = 2**16  # of a batch. Larger arrays are fetched from the system each time.
_PILOT = 20
# The end of a 95% interval has this Monte Carlo error, in SDs of the resamples over sqrt(count).
_LIMIT_ERROR = 2.67
# Unrelated errors of this share of the resamples' SD widen an interval by 2%.
_MOST_NOISE = 0.2


def stepped(fit: Fit, outcome: Likelihood, steps: int) -> Fit:
    """Take some Newton steps from `fit`, for an outcome with a batch of weights.

    Only the result's `coef`, `eta` and `deviance` are those of the resamples.
    """
    space = fit.space
    coef = fit.coef
    eta = fit.eta
    for _ in range(steps):
        deviance, score, _ = outcome.evaluate(eta, fit.information)
        gradient = space.project(score[..., None, :]) - (fit.penalty * coef)[..., None, :]
        step = fit.solve(gradient)
        # The last step's gain is taken from the quadratic that it minimises.
        penalized = deviance + coef**2 @ fit.penalty - np.vecdot(step, gradient)[..., 0]
        coef = coef + step[..., 0, :]
        eta = space.predict(coef[..., None, :])[..., 0, :]
    deviance = penalized - coef**2 @ fit.penalty
    return replace(fit, outcome=outcome, coef=coef, eta=eta, deviance=deviance)


def refitted(fits: Sequence[Fit], counts: Array, approximation: Approximation) -> list[Fit]:
    """Refit several models of one outcome to a batch of resamples."""
    if approximation.steps is None:
        return [fit.refit(counts) for fit in fits]
    outcome = fits[0].outcome.repeated(counts)
    return [stepped(fit, outcome, approximation.steps) for fit in fits]


def _on_batches(
    work: tuple[Statistic, Approximation, Callable[[Batch], Array]], batches: list[Batch]
) -> Array:
    statistic, approximation, counts = work
    return statistic(np.concatenate([counts(batch) for batch in batches]), approximation)


@dataclass(frozen=True)
class Resamples:
    """These are seeded bootstrap resamples, which are the same under any approximation."""

    counts: Callable[[Batch], Array]
    batches: list[Batch]
    rows: int
    n_jobs: int | None

    def first(self, count: int) -> Resamples:
        """Return the whole batches that hold the first `count` resamples."""
        return replace(
            self, batches=[batch for batch in self.batches if batch.indices.start < count]
        )

    def after(self, count: int) -> Resamples:
        """Return the batches that `first` omits."""
        return replace(
            self, batches=[batch for batch in self.batches if batch.indices.start >= count]
        )

    def of(self, statistic: Statistic, approximation: Approximation) -> Array:
        """Return the statistic of every resample."""
        size = 1
        if approximation.steps is not None:
            # Steps hold no matrix for each resample, so several batches fit in memory at once.
            size = math.ceil(batch_size(self.rows, _CELLS) / len(self.batches[0]))
        groups = [self.batches[start : start + size] for start in range(0, len(self.batches), size)]
        work = (statistic, approximation, self.counts)
        values = run(_on_batches, work, groups, self.n_jobs, "Bootstrap", True)
        return np.concatenate(list(values), axis=-1)

    def cheapest_approximation(
        self, statistic: Statistic, approximations: Sequence[Approximation]
    ) -> Approximation:
        """Return the first approximation that leaves a pilot's intervals within Monte Carlo
        error."""
        count = self.batches[-1].indices.stop
        if self.rows < _FEWEST_ROWS or count < _FEWEST_RESAMPLES:
            return EXACT
        pilot = self.first(_PILOT)
        exact = pilot.of(statistic, EXACT)
        with np.errstate(all="ignore"):  # steps that are too few may leave the link's range
            for approximation in approximations:
                if _agree(pilot.of(statistic, approximation), exact, count):
                    return approximation
        return EXACT


def _agree(rough: Array, exact: Array, count: int) -> bool:
    """Say whether approximate and exact values would give the same interval from `count`
    resamples."""
    if not np.array_equal(np.isfinite(rough), np.isfinite(exact)):
        return False
    rough, exact = np.ma.masked_invalid(rough), np.ma.masked_invalid(exact)
    errors = rough - exact
    spread = exact.std(axis=-1) + 1e-9
    noise = errors.std(axis=-1) / spread
    moved = np.abs(errors.mean(axis=-1)) + 1.96 * np.abs(rough.std(axis=-1) - exact.std(axis=-1))
    # In so few resamples, noise that moves no interval seems to move it by this much.
    seeming = 3 * noise / np.sqrt(exact.shape[-1])
    fine = (noise <= _MOST_NOISE) & (moved / spread <= _LIMIT_ERROR / np.sqrt(count) + seeming)
    return bool(fine.filled(True).all())
