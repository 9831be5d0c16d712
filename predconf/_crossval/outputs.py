"""These functions turn a fitted estimator's output into the columns that ``pred`` stands for."""

from __future__ import annotations

from typing import Any

import numpy as np

from predconf._base import Array
from predconf._crossval.estimators import steps_of
from predconf._crossval.survival_learners import on_linear_scale, predicts_time
from predconf._design.rounded_shares import columns_with_exact_sums


def length_of(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def predicted_values(fitted: Any, X: Any) -> Array:
    """Give `predict` as (columns, rows). For a survival outcome it rises with the risk."""
    values = on_linear_scale(fitted, np.asarray(fitted.predict(X), dtype=float))
    return (-values if predicts_time(fitted) else values).T.reshape(-1, length_of(X))


def class_scores(fitted: Any, X: Any, places: list[int], count: int, rows_per_obs: int) -> Array:
    """Give a classifier's (rows_per_obs, rows) scores.

    They are the event's score, the expected ordinal category, or a score for each class. `places`
    say where each of the classifier's classes stands among the outcome's `count`.
    """
    lowest = 0.0
    is_ordinal = rows_per_obs == 1 and count > 2
    if hasattr(fitted, "predict_proba"):
        scores = fitted.predict_proba(X).T
    elif hasattr(fitted, "decision_function") and not is_ordinal:
        # A search's grid may have asked for pairs of classes again.
        if hasattr(last := steps_of(fitted)[-1], "decision_function_shape"):
            last.decision_function_shape = "ovr"
        scores = fitted.decision_function(X).T
        scores = np.array([-scores, scores]) if scores.ndim == 1 else scores
        lowest = scores.min()
    else:
        scores = fitted.predict(X) == np.array(fitted.classes_)[:, None]
    # A class that the training rows lack is never predicted.
    columns = np.full((count, scores.shape[1]), lowest)
    columns[places] = scores
    if is_ordinal:
        return np.arange(count)[None] @ columns
    return columns_with_exact_sums(columns) if rows_per_obs > 1 else columns[1:]
