"""This module cuts the raw prediction at its quantiles, and gives each part's adjusted effect.

A part is the rows between two neighbouring quantiles, such as one decile.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from predconf._analyses.participants import events_of
from predconf._base import Array, PredconfError
from predconf._fit.irls import DIVERGING_STEP
from predconf._inference.estimates.estimates import LIMITS, Estimates
from predconf._inference.nested import Nested
from predconf._inference.weighted_quantiles import repeated_quantiles
from predconf._model.analysis import Analysis
from predconf._model.effect import as_reported
from predconf._model.nested_fits import NestedFits
from predconf._model.trials import trial_counts

#: These are the reasons for a part to have no estimate.
EMPTY = "ties leave no rows there"
ALIASED = "the confounds determine which rows lie there and which in the reference"
UNBOUNDED = "the ratio is 0 or infinite, as when there or in the reference none or all have events"
_ROUNDING = 1e-6


def _parts(fits: NestedFits, count: int) -> Array:
    """Give each row's part, from 1. Tied rows stay together, so a part may be empty."""
    values = fits.raw_prediction
    if values is None or not fits.nested.rank:
        raise PredconfError(
            "The quantiles need a prediction of one number for each row, which is not a function "
            "of the confounds. An outcome of several unordered classes has none."
        )
    shares = np.arange(1, count) / count
    trials = trial_counts(fits.confound_model)
    if trials is not None:
        edges = repeated_quantiles(values, trials, shares)
    elif fits.confound_model.weight_type == "sampling" or fits.outcome.has_trials:
        edges = np.quantile(values, shares, weights=fits.outcome.weights, method="inverted_cdf")
    else:
        edges = np.quantile(values, shares)
    return np.searchsorted(edges, values) + 1


def _is_estimable(fits: NestedFits, dummies: Array, rank: int) -> Array:
    """Say of each part's dummy whether it has no share in any alias with the confounds.

    Dropping an aliased dummy, as a fit does, would silently make its part another reference.
    """
    if rank == len(dummies):
        return np.ones(rank, bool)
    residuals = fits.confound_model.by_observation.remove_fit(dummies)
    residuals = residuals / np.linalg.norm(dummies, axis=1, keepdims=True)
    aliases = np.linalg.eigh(residuals @ residuals.T)[1][:, : len(dummies) - rank]
    return np.linalg.norm(aliases, axis=1) < _ROUNDING


def _effects(fits: NestedFits, count: int, reference: Sequence[int]) -> tuple[Estimates, Array]:
    """Give each part's effect against the reference, and the reason where it has none."""
    parts = _parts(fits, count)
    every = np.arange(1, count + 1)
    if not np.isin(parts, reference).any():
        raise PredconfError(
            f"Ties leave the reference with no rows. Choose among {np.unique(parts).tolist()}."
        )
    compared = np.setdiff1d(parts, reference)
    fits.confound_model.check_residual_df(fits.baseline.space.size + len(compared))
    reasons = np.where(np.isin(every, [*compared, *reference]), "", EMPTY).astype(object)
    unknown = replace(Estimates.unknown(count), names=every)
    if not len(compared):
        return unknown, reasons
    dummies = 1.0 * (parts == compared[:, None])
    nested = Nested(fits.baseline, dummies)
    reasons[compared[~_is_estimable(fits, dummies, nested.rank)] - 1] = ALIASED
    if not nested.rank:
        return unknown, reasons
    fitted = compared[nested.kept]
    # A part with no events has no finite ratio. The others keep theirs.
    growing = nested.full.separated & (
        np.abs(nested.contrasts @ nested.full.last_step) > DIVERGING_STEP
    )
    reasons[fitted[growing & (reasons[fitted - 1] == "")] - 1] = UNBOUNDED
    known = reasons[fitted - 1] == ""
    values, errors, df = fits.estimates(nested.full, nested.contrasts).as_array()[:, known]
    return Estimates(values, errors, df, fitted[known]).matched(every), reasons


def _sizes(fits: NestedFits, count: int) -> pd.DataFrame:
    """Give each part's range, and its numbers of observations and events."""
    events = events_of(fits.outcome)
    trials = trial_counts(fits.confound_model)
    rows = pd.DataFrame(
        {"value": fits.raw_prediction, "nobs": 1 if trials is None else trials, "events": events}
    )
    parts = rows.groupby(_parts(fits, count))
    sizes = parts["value"].agg(lowest="min", highest="max").assign(nobs=parts["nobs"].sum())
    if events is not None:
        sizes["events"] = parts["events"].sum()
    return sizes.reindex(range(1, count + 1)).astype(float).fillna({"nobs": 0, "events": 0})


def quantile_effects(
    analysis: Analysis, count: int, reference: Sequence[int] = (1,), level: float = 0.95
) -> tuple[pd.DataFrame, dict[int, str]]:
    """Compare each of `count` parts of the prediction with those of `reference` taken together.

    Beside the table, it gives the reason for each part that has no estimate.
    """
    each = {fits: _effects(fits, count, reference) for fits in analysis.nested_fits}
    effects = analysis.estimates(lambda fits: each[fits][0])
    limits = effects.limits(level)
    limits[np.array(reference) - 1, 0] = 0
    table = analysis.mean(partial(_sizes, count=count)).rename_axis("quantile")
    counts = table.columns.intersection(["nobs", "events"])
    table[counts] = table[counts].round().astype(int)
    table[LIMITS] = as_reported(limits, analysis.first.outcome)
    table["pvalue"] = effects.pvalues()
    reasons = np.max([reasons for _, reasons in each.values()], axis=0)
    return table, {part: reason for part, reason in enumerate(reasons, 1) if reason}
