"""The adjusted effect of each quantile of the prediction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from predconf._analyses.participants import events_of
from predconf._base import Array, PredconfError
from predconf._fit.irls import DRIFT
from predconf._inference.estimates.estimates import LIMITS, Estimates
from predconf._inference.nested import Nested
from predconf._model.analysis import Analysis
from predconf._model.effect import natural
from predconf._model.nested_fits import NestedFits


def _parts(fits: NestedFits, count: int) -> Array:
    """Each row's part, from 1. Tied rows stay together, so a part may be empty."""
    values = fits.raw_prediction
    if values is None or not fits.nested.rank:
        raise PredconfError(
            "The quantiles need a prediction of one number for each row, which is not a function "
            "of the confounds. An outcome of several unordered classes has none."
        )
    shares, outcome = np.arange(1, count) / count, fits.outcome
    if fits.confound_model.weight_type == "sampling" or outcome.has_trials:
        edges = np.quantile(values, shares, weights=outcome.weights, method="inverted_cdf")
    else:
        edges = np.quantile(values, shares)
    return np.searchsorted(edges, values) + 1


def _effects(fits: NestedFits, count: int, reference: Sequence[int]) -> Estimates:
    parts, every = _parts(fits, count), np.arange(1, count + 1)
    if not np.isin(parts, reference).any():
        raise PredconfError(
            f"Ties leave the reference with no rows. Choose among {np.unique(parts).tolist()}."
        )
    names = np.setdiff1d(parts, reference)
    fits.confound_model.check_residual_df(fits.baseline.space.size + len(names))
    nested = Nested(fits.baseline, 1.0 * (parts == names[:, None]))
    if not nested.rank:
        return replace(Estimates.unknown(count), names=every)
    effects = fits.estimates(nested.full, nested.contrasts)
    # A part with no events has no finite ratio. The others keep theirs.
    finite = ~(nested.full.separated & (np.abs(nested.contrasts @ nested.full.last_step) > DRIFT))
    values, errors, df = effects.as_array()[:, finite]
    return Estimates(values, errors, df, names[nested.kept][finite]).matched(every)


def _sizes(fits: NestedFits, count: int) -> pd.DataFrame:
    events = events_of(fits.outcome)
    rows = pd.DataFrame({"value": fits.raw_prediction, "events": events})
    parts, every = rows.groupby(_parts(fits, count)), range(1, count + 1)
    sizes = parts["value"].agg(lowest="min", highest="max", nobs="size")
    if events is not None:
        sizes["events"] = parts["events"].sum()
    return sizes.reindex(every).astype(float).fillna({"nobs": 0, "events": 0})


def quantile_effects(
    analysis: Analysis, count: int, reference: Sequence[int] = (1,), level: float = 0.95
) -> pd.DataFrame:
    """Each of `count` parts of the prediction, against those of `reference` taken together."""
    effects = analysis.estimates(partial(_effects, count=count, reference=reference))
    limits = effects.limits(level)
    limits[np.array(reference) - 1, 0] = 0
    table = analysis.mean(partial(_sizes, count=count)).rename_axis("quantile")
    counts = table.columns.intersection(["nobs", "events"])
    table[counts] = table[counts].round().astype(int)
    table[LIMITS], table["pvalue"] = natural(limits, analysis.first.outcome), effects.pvalues()
    return table
