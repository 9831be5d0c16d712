"""This module says what a survival estimator is trained on, and how its prediction is read.

A prediction is either a risk score or a survival time, and the two have opposite signs.
scikit-survival and XGBoost are known by their interfaces, so neither is imported.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from predconf._base import Array, PredconfError
from predconf._crossval.estimators import parts_of, predictor_of
from predconf._outcomes.base import Outcome

_XGBOOST_COX = "survival:cox"


def _survival_objective(model: Any) -> str:
    """Give a booster's objective if that reads its target as censored times, and otherwise ""."""
    options = model.get_params(deep=False) if hasattr(model, "get_params") else {}
    name = str(options.get("objective") or options.get("loss_function") or "")
    return name if name.lower().startswith(("survival", "cox")) else ""


def takes_records(model: Any) -> bool:
    """Say whether the model is trained on scikit-survival's array of events and times."""
    kinds = [kind.__name__ for kind in type(model).__mro__]
    return "SurvivalAnalysisMixin" in kinds or "_predict_risk_score" in dir(model)


def survival_target(estimator: Any, outcome: Outcome) -> Array | None:
    """Give the censored times as this estimator reads them, or None if it takes none."""
    last = predictor_of(estimator)
    objective = _survival_objective(last)
    parts = parts_of(estimator)
    searched = [part for part in parts if isinstance(part, str) and part.startswith("survival:")]
    other = {*searched, *map(_survival_objective, parts)} - {objective, ""}
    if other:
        raise PredconfError(
            f"One part of the estimator has the objective {min(other)!r}, and the part that "
            "predicts has another. All parts get the same target, so give them the same objective."
        )
    if not objective and not takes_records(last):
        return None
    if not outcome.has("horizon="):
        raise PredconfError(
            f"{type(last).__name__} is set up for censored times. Write Surv(time, event) to the "
            'left of ~, with family="cox".'
        )
    records = outcome.for_estimator
    if "start" in (records.dtype.names or ()):
        raise PredconfError(
            f"{type(last).__name__} cannot take start times. Use a plain regressor, which is "
            "trained on martingale residuals."
        )
    if not objective:
        return records
    if objective != _XGBOOST_COX:
        raise PredconfError(
            f"The objective {objective!r} needs a target that predconf cannot give. Use XGBoost's "
            f"{_XGBOOST_COX!r}, or a plain regressor, which is trained on martingale residuals."
        )
    # The sign marks a censored row, so no time may be zero. Only their order matters.
    times = records["time"]
    times = times if times.min() > 0 else np.unique(times, return_inverse=True)[1] + 1.0
    return np.where(records["event"], times, -times)


def predicts_time(fitted: Any) -> bool:
    """Say whether the model predicts a survival time, which falls as the risk rises."""
    return not getattr(predictor_of(fitted), "_predict_risk_score", True)


def on_linear_scale(fitted: Any, predicted: Array) -> Array:
    """Take the logarithm of a predicted time or hazard ratio. Others stay as they are."""
    if not predicts_time(fitted) and not _survival_objective(predictor_of(fitted)):
        return predicted
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(predicted)
