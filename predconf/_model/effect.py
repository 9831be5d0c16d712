"""This module gives the prediction's adjusted effect on the outcome's natural scale."""

from __future__ import annotations

import numpy as np
import pandas as pd

from predconf._base import Array
from predconf._inference.estimates.estimates import LIMITS, Estimates
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import NestedFits
from predconf._outcomes.base import Outcome

_ROWS = ["per_sd", "per_unit"]


def term_sd(fits: NestedFits) -> float:
    """Return the SD of a one-column prediction, weighted only where weights stand for people."""
    column = fits.confound_model.prediction_matrix.columns[0]
    outcome = fits.outcome
    if fits.confound_model.weight_type != "sampling" and not outcome.has_trials:
        return float(column.std(ddof=1))
    weights = outcome.observation_weights
    assert weights is not None
    variance = np.cov(column, aweights=weights, ddof=0)
    return float(np.sqrt(variance * weights.sum() / (weights.sum() - 1)))


def slope(fits: NestedFits) -> Estimates:
    """Estimate the prediction's coefficient for each class, unless it has several columns."""
    if len(fits.confound_model.prediction_matrix.columns) != 1:
        return Estimates.unknown()
    return fits.coefficients.at(fits.coefficients.of_prediction)


def effect_table(analysis: Analysis) -> pd.DataFrame:
    """Tabulate the effect per SD and per unit, with 95% confidence intervals."""
    limits = analysis.estimates(slope).limits()
    outcome = analysis.first.outcome
    index = pd.Index(_ROWS)
    if (
        outcome.rows_per_obs > 1
        and len(analysis.first.confound_model.prediction_matrix.columns) == 1
    ):
        index = pd.MultiIndex.from_product([_ROWS, outcome.classes[1:]])
    table = np.vstack([limits * analysis.mean(term_sd), limits])
    return pd.DataFrame(as_reported(table, outcome), index, LIMITS)


def as_reported(effects: Array, outcome: Outcome) -> Array:
    """Turn effects on the scale of the link into ratios, where the link gives ratios."""
    with np.errstate(over="ignore"):
        return np.exp(effects) if outcome.words.ratio else effects
