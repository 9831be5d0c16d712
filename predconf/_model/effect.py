"""The prediction's adjusted effect, on the outcome's natural scale."""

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
    """Of a prediction of one column. Only weights that stand for people are used."""
    column, outcome = fits.confound_model.prediction_matrix.columns[0], fits.outcome
    if fits.confound_model.weight_type != "sampling" and not outcome.has_trials:
        return float(column.std(ddof=1))
    weights = outcome.observation_weights
    assert weights is not None
    variance = np.cov(column, aweights=weights, ddof=0)
    return float(np.sqrt(variance * weights.sum() / (weights.sum() - 1)))


def slope(fits: NestedFits) -> Estimates:
    """The prediction's coefficient, for each class. A prediction of several columns has none."""
    if len(fits.confound_model.prediction_matrix.columns) != 1:
        return Estimates.unknown()
    return fits.coefficients.at(fits.coefficients.of_prediction)


def effect_table(analysis: Analysis) -> pd.DataFrame:
    limits, outcome = analysis.estimates(slope).limits(), analysis.first.outcome
    index = pd.Index(_ROWS)
    if (
        outcome.rows_per_obs > 1
        and len(analysis.first.confound_model.prediction_matrix.columns) == 1
    ):
        index = pd.MultiIndex.from_product([_ROWS, outcome.classes[1:]])
    table = np.vstack([limits * analysis.mean(term_sd), limits])
    return pd.DataFrame(natural(table, outcome), index, LIMITS)


def natural(effects: Array, outcome: Outcome) -> Array:
    """Effects on the scale of the link, as ratios where the link gives them."""
    with np.errstate(over="ignore"):
        return np.exp(effects) if outcome.words.ratio else effects
