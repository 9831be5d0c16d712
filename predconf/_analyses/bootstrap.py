"""This module gives bootstrap confidence intervals for the partition."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, warn
from predconf._fit.irls import Fit
from predconf._inference.estimates.estimates import FISHER, ROOT
from predconf._inference.partition import PARTS, signed_root, split_shares
from predconf._inference.resampling.bootstrap import (
    Refits,
    Resampler,
    interval,
    refit_on_resamples,
    share_interval,
)
from predconf._model.analysis import Analysis, average
from predconf._model.nested_fits import NestedFits

_SCALES = {"prediction": ROOT, "partial_r2": ROOT, "partial_corr": FISHER}


def check_enough_resamples(count: int, level: float) -> None:
    """Refuse a number of resamples that is too small for an interval at this level."""
    if count < (fewest := max(round(1 / (1 - level)) - 1, 19)):
        raise PredconfError(f"A {100 * level:g}% interval needs n_resamples of {fewest:,} or more.")


def usable_refits(
    sets: list[list[Fit]], resampler: Resampler, count: int, seed: int, n_jobs: int | None
) -> list[Refits]:
    """Refit each set of models to the same resamples, less those whose outcome is constant."""
    each = refit_on_resamples(sets, resampler, count, seed, n_jobs)
    usable = each[0].deviance[0] > 1e-5 * sets[0][0].deviance
    if usable.mean() < 0.5:
        raise PredconfError("The outcome is constant in most resamples, so there is no interval.")
    if not usable.all():
        warn(f"The outcome was constant in {np.sum(~usable):,} resamples, which were left out.")
    return [refits.take(usable) for refits in each]


def signs_of(fits: NestedFits, resampled: Array) -> tuple[float, Array] | None:
    """Return the prediction's coefficient and its resampled values, where it has just one."""
    return (fits.nested.coef[0], resampled) if fits.nested.rank == 1 else None


def overshoots(fits: NestedFits) -> bool:
    """Say whether an interval is widened so far that it can pass the most that could be gained.

    Few blocks of time and out-of-fold predictions each widen it. Other intervals are not cut
    there, as the unexplained share is itself an estimate.
    """
    return bool(fits.dependence.time) and fits.predictions.out_of_fold


def largest_increment(analysis: Analysis) -> float:
    """Return the highest value that the increment's interval may reach. See `overshoots`."""
    parts = analysis.mean(lambda fits: fits.parts)
    return float(parts[0] + parts[3]) if overshoots(analysis.first) else 1.0


def _partition_table(
    fits: NestedFits, groups: Any, count: int, level: float, seed: int, n_jobs: int | None
) -> pd.DataFrame:
    """Return one fit's shares and partial correlation, with their intervals."""
    options = fits.options.regrouped(fits.confound_model, groups)
    resampler = fits.dependence_under(options).resampler()
    models = [fits.confound_model.null, fits.baseline.fit, fits.alone.full, fits.full]
    [refits] = usable_refits([models], resampler, count, seed, n_jobs)
    _, confounds, alone, _ = refits.left
    partial = refits.removed[3]
    resampled = split_shares(confounds, np.minimum(alone, 1), confounds * (1 - partial))

    parts = fits.parts
    signs = signs_of(fits, refits.last_coef[3])
    limits = np.transpose(interval(parts, resampled, level, resampler))
    limits[2:] = limits[2:].clip(np.minimum(parts[2:, None], 0), 1)
    limits[0] = share_interval(parts[0], resampled[0], signs, level, resampler)
    corr = fits.partial_corr
    corr_limits = np.full(2, corr)
    if signs is not None:
        roots = signed_root(partial, fits.outcome.sign * signs[1])
        corr_limits = np.clip(interval(np.asarray(corr), roots, level, resampler), -1, 1)
    partial_limits = share_interval(fits.partial_r2, partial, signs, level, resampler)
    table = pd.DataFrame(
        np.vstack([limits, corr_limits, partial_limits]),
        [*PARTS, "partial_corr", "partial_r2"],
        ["low", "high"],
    )
    table.insert(0, "estimate", [*parts, corr, fits.partial_r2])
    return table


def partition_intervals(
    analysis: Analysis, groups: Any, count: int, level: float, seed: int, n_jobs: int | None
) -> pd.DataFrame:
    """Return the partition with its intervals, combined over repeats and imputations."""
    tables = [
        _partition_table(fits, groups, count, level, seed, n_jobs) for fits in analysis.nested_fits
    ]
    means = average(tables, analysis.combiner)["estimate"]
    means["partial_corr"] = analysis.partial_corr
    limits = analysis.intervals(tables, level, _SCALES)
    limits.loc["prediction"] = limits.loc["prediction"].clip(upper=largest_increment(analysis))
    return around(limits, means)


def around(limits: pd.DataFrame, estimates: pd.Series) -> pd.DataFrame:
    """Widen intervals that were pooled on a transformed scale, to hold the arithmetic means."""
    low = np.minimum(limits["low"], estimates)
    high = np.maximum(limits["high"], estimates)
    return pd.DataFrame({"estimate": estimates, "low": low, "high": high})
