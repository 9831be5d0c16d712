"""This module computes the three models' fitted values, on the fitted rows or on new ones."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, check_choice
from predconf._design.design import Design
from predconf._fit.irls import Fit
from predconf._model.nested_fits import MODELS, NestedFits
from predconf._outcomes.base import NewRows, Outcome
from predconf._outcomes.risk_sets import at_or_before


def new_columns(fits: NestedFits, model: str, data: Any) -> tuple[Design, Array, Array]:
    """Return a model's design on new rows, their absorbed levels, and their raw columns."""
    design = fits.design
    confound_model = fits.confound_model
    confounds = [] if model == "prediction" else design.confound_terms
    predicting = [] if model == "confounds" else design.prediction_terms
    new = design.on_new_rows(data, [*confounds, *predicting])
    matrix = new.matrix(confounds, absorb=confound_model.outcome.levels is None)
    block = new.matrix(predicting, confounds, absorb=False).columns
    columns = np.vstack([confound_model.raw_columns(matrix), block])
    factor = matrix.absorbed.factor if matrix.absorbed else new.strata
    codes = (
        np.zeros(new.nobs * confound_model.outcome.rows_per_obs, np.intp)
        if factor is None
        else factor.codes
    )
    return new, codes, columns


def _new_rows(fits: NestedFits, model: str, data: Any) -> tuple[Design, NewRows]:
    """Evaluate a model's terms on new data, ready for computing the linear predictor."""
    new, codes, columns = new_columns(fits, model, data)

    def eta_of(fit: Fit) -> Array:
        space = fit.space
        levels, dense = np.split(fit.coef, [space.levels.size])
        eta = fits.outcome.combine(space.to_raw @ dense, columns)
        return eta + (levels + space.to_levels @ dense)[codes]

    return new, NewRows(eta_of, 0.0 if new.offset is None else new.offset, codes)


def _just_before(last: float, times: Array) -> float:
    """Return a round horizon that lies before the last time and after every other."""
    gap = min(last - times[~at_or_before(last, times)].max(initial=0), last / 1000)
    return last - 10 ** np.floor(np.log10(gap))


def check_horizon(outcome: Outcome, horizon: Any) -> float:
    outcome.require("horizon=")
    last = outcome.observed.max()
    if not isinstance(horizon, Real) or not float(horizon) > 0:
        raise PredconfError(
            f"horizon must be a time above 0 and below the longest follow-up, {last:g}; got "
            f"{horizon!r}."
        )
    if at_or_before(last, float(horizon)):
        raise PredconfError(
            f"horizon must be below the longest follow-up, {last:g}, because some rows must "
            f"outlast it; got {horizon}. The end of follow-up is "
            f"horizon={_just_before(last, outcome.observed):.10g}."
        )
    return float(horizon)


def _on_outcome_scale(
    outcome: Outcome, fit: Fit, horizon: float | None, new: NewRows | None = None
) -> Array:
    """Return means or class probabilities, or risks by the horizon where one is given."""
    if horizon is not None:
        return outcome.risk_by(fit, check_horizon(outcome, horizon), new)
    eta = outcome.with_offset(fit.eta)
    levels = fit.space.levels.codes
    if new is not None:
        eta = new.eta_of(fit) + new.offset
        levels = new.levels
    return outcome.predicted(eta - outcome.origins(fit, levels), fit.information)


def predict(
    fits: NestedFits, data: Any = None, model: str = "full", horizon: float | None = None
) -> Any:
    """Predict from one of the three models. New rows with a missing value in a term get NaN."""
    check_choice("model", model, MODELS)
    outcome = fits.outcome
    fit = fits.by_model[model]
    if data is None:
        return outcome.labelled(_on_outcome_scale(outcome, fit, horizon), fits.design.index)
    new, rows = _new_rows(fits, model, data)
    known = _on_outcome_scale(outcome, fit, horizon, rows)
    values = np.full((new.table.nrows, *known.shape[1:]), np.nan)
    values[new.used] = known
    index = pd.RangeIndex(len(values)) if new.table.index is None else new.table.index
    return outcome.labelled(values, index)
