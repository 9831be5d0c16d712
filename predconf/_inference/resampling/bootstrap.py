"""The partition of resampled data, and intervals from it.

A draw is a vector of counts, so a batch of draws is one batch of weighted fits. Knots,
smoothing parameters and the residualised prediction stay as they were estimated.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit, fit_glm
from predconf._inference.pvalues import t_critical
from predconf._inference.resampling.residuals import batch_size
from predconf._parallel import numbered_batches, run, stream

# Keeps a coefficient defined in a draw that lacks its rows.
_RIDGE = 1e-9
_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Refits:
    """For each model (first axis) and draw (second)."""

    deviance: Array
    penalized: Array
    last_coef: Array


def _refit(fit: Fit, counts: Array) -> Array:
    space = fit.space
    ridge = _RIDGE * fit.solver.gram.totals.mean() * (fit.solver.penalty == 0)
    if not space.random:
        ridge[: space.levels.size] = 0
    # A start at a diverged estimate would be far from this draw's.
    start = space.constant(fit.outcome.starting_level()) if fit.separated else fit.coef
    outcome = fit.outcome.repeated(counts)
    refit = fit_glm(space, outcome, fit.solver.penalty + ridge, start, _TOLERANCE)
    penalized = refit.deviance + refit.coef**2 @ fit.solver.penalty
    return np.array(np.broadcast_arrays(refit.deviance, penalized, refit.coef[..., -1]))


def _refit_batch(shared: tuple[Sequence[Fit], Grouping, int], task: tuple[int, int]) -> Array:
    fits, units, seed = shared
    number, count = task
    drawn = stream(seed, number).integers(units.size, size=(count, units.size))
    drawn += units.size * np.arange(count)[:, None]
    counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(count, -1).astype(float)
    counts = counts[:, units.codes]
    return np.stack([_refit(fit, counts) for fit in fits], axis=1)


def refit_on_draws(
    fits: Sequence[Fit], units: Grouping | None, count: int, seed: int, n_jobs: int | None
) -> Refits:
    nobs = fits[0].space.nobs
    units = units or Grouping(np.arange(nobs), nobs)
    width = max(len(fit.space.columns) for fit in fits) + 4
    tasks = numbered_batches(count, batch_size(nobs * width, 2**19))
    pieces = run(_refit_batch, (fits, units, seed), tasks, n_jobs, "Bootstrap", True)
    return Refits(*np.concatenate(list(pieces), axis=-1))


def expansion(units: int, level: float) -> float:
    """How much too narrow a bootstrap of few units is, beside a t interval."""
    normal = special.ndtri((1 + level) / 2)
    return float(np.sqrt(units / (units - 1)) * t_critical(units - 1, level) / normal)


def interval(estimate: Array, draws: Array, level: float, units: int) -> tuple[Array, Array]:
    """Percentiles of (..., draws), recentred.

    Explained shares are biased upwards in a sample, and twice over in a resample of it. So the
    draws are moved to have their median at the bias-corrected estimate.
    """
    tail = (1 - level) / 2
    low, middle, high = np.quantile(draws, [tail, 0.5, 1 - tail], axis=-1, method="weibull")
    centre, stretch = 2 * estimate - middle, expansion(units, level)
    low, high = centre + stretch * (low - middle), centre + stretch * (high - middle)
    return np.minimum(low, estimate), np.maximum(high, estimate)


def share_interval(
    estimate: float, draws: Array, signs: tuple[float, Array] | None, level: float, units: int
) -> tuple[float, float]:
    """For a share that cannot be negative. `signs` are the coefficient's, where there is one.

    The signed root is near normal even at zero, where the share itself is not. The interval
    starts at exactly 0 when that of the root holds 0.
    """
    if signs is None:
        low, high = map(float, interval(np.asarray(estimate), draws, level, units))
        return max(low, 0.0), min(high, 1.0)
    root = np.sign(signs[0]) * np.sqrt(estimate)
    low, high = map(float, interval(root, np.sign(signs[1]) * np.sqrt(draws), level, units))
    near, far = sorted([low**2, high**2])
    return 0.0 if low <= 0 <= high else near, min(far, 1.0)


def simultaneous(
    estimate: Array, draws: Array, level: float, units: int
) -> tuple[Array, Array, Array]:
    """Margins that hold for all (k,) estimates at once, and p-values alone and corrected."""
    deviations = draws - draws.mean(axis=1, keepdims=True)
    errors = np.maximum(deviations.std(axis=1), 1e-12)
    sizes = np.abs(deviations) / errors[:, None]
    largest, inflation = sizes.max(axis=0), np.sqrt(units / (units - 1))
    # The bootstrap's scale is a normal's. With few units, the estimate's is Student's.
    tails = special.stdtr(units - 1, -np.abs(estimate) / errors / inflation)
    observed = -special.ndtri(tails)[:, None] - 1e-3
    alone, corrected = (
        (1 + (x >= observed).sum(axis=1)) / (1 + len(largest)) for x in (sizes, largest)
    )
    critical = -special.stdtrit(
        units - 1, special.ndtr(-np.quantile(largest, level, method="weibull"))
    )
    return critical * inflation * errors, alone, corrected
