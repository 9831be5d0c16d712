"""The prediction's adjusted effect, on the outcome's natural scale."""

from __future__ import annotations

import numpy as np
import pandas as pd

from predconf._base import Array
from predconf._inference.estimates.pvalues import t_critical
from predconf._model.evaluation import Evaluation

_ROWS, _COLUMNS = ["per_sd", "per_unit"], ["estimate", "low", "high"]


def term_sd(evaluation: Evaluation) -> float:
    """Of a prediction of one column. Only weights that stand for people are used."""
    column, outcome = evaluation.setup.prediction_matrix.columns[0], evaluation.outcome
    if evaluation.setup.weight_type != "sampling" and not outcome.has_trials:
        return float(column.std(ddof=1))
    weights = outcome.observation_weights
    assert weights is not None
    variance = np.cov(column, aweights=weights, ddof=0)
    return float(np.sqrt(variance * weights.sum() / (weights.sum() - 1)))


def effect_table(limits: Array, sd: float, classes: list[object]) -> pd.DataFrame:
    """From (3, contrasts) estimates and limits for one unit, on the scale of the link."""
    index = pd.MultiIndex.from_product([_ROWS, classes]) if classes else pd.Index(_ROWS)
    return pd.DataFrame(np.vstack([limits.T * sd, limits.T]), index, _COLUMNS)


def link_effect(evaluation: Evaluation) -> pd.DataFrame:
    """NaN for a prediction of several columns, which has no one effect."""
    coefficients, outcome = evaluation.coefficients, evaluation.outcome
    if len(evaluation.setup.prediction_matrix.columns) != 1:
        return pd.DataFrame(np.nan, _ROWS, _COLUMNS)
    places = coefficients.of_prediction
    estimates = coefficients.estimates[places]
    margins = coefficients.errors_at(places) * t_critical(coefficients.dfs_at(places), 0.95)
    limits = np.array([estimates, estimates - margins, estimates + margins])
    return effect_table(limits, term_sd(evaluation), outcome.classes[1:] * (outcome.depth > 1))


def natural(effect: pd.DataFrame, ratio_name: str) -> pd.DataFrame:
    with np.errstate(over="ignore"):
        return np.exp(effect) if ratio_name else effect
