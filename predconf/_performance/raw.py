"""How good the prediction is as it stands: not recalibrated, and not adjusted."""

from __future__ import annotations

import numpy as np
import pandas as pd

from predconf._base import Array
from predconf._model.problem import Problem


def area_under_curve(y: Array, score: Array, weights: Array) -> float:
    codes = np.unique(score, return_inverse=True)[1]
    events, others = np.bincount(codes, weights * y), np.bincount(codes, weights * (1 - y))
    return float(events @ (np.cumsum(others) - others / 2) / (events.sum() * others.sum()))


def _correlation(y: Array, score: Array, weights: Array) -> float:
    matrix = np.cov(y, score, aweights=weights)
    return float(matrix[0, 1] / np.sqrt(matrix[0, 0] * matrix[1, 1])) if np.ptp(score) else np.nan


def _class_scores(problem: Problem, columns: Array, weights: Array) -> dict[str, float]:
    """A column belongs to the class that its name ends in, or else to the class in its place."""
    classes, names = [str(x) for x in problem.response.classes], problem.design.prediction
    if len(columns) != len(classes):
        return {}
    endings = [max((x for x in classes if name.endswith(x)), key=len, default="") for name in names]
    if sorted(endings) == sorted(classes):
        columns = columns[[endings.index(label) for label in classes]]
    correct = columns.argmax(axis=0) == problem.response.y
    return {"accuracy": float(np.average(correct, weights=weights))}


def raw_performance(problem: Problem) -> pd.Series:
    design, y = problem.design, problem.response.y
    weights = np.ones(design.nobs) if design.weights is None else design.weights
    variables = [design.variables[name] for name in design.prediction]
    scores: dict[str, float] = {}
    if any(values.dtype.kind not in "fb" for values in variables):
        return pd.Series(scores, dtype=float)
    columns = np.array(variables, dtype=float)
    if problem.multinomial:
        scores = _class_scores(problem, columns, weights)
    elif len(columns) == 1:
        score = columns[0]
        error = np.average((y - score) ** 2, weights=weights)
        if problem.family.binomial:
            scores["auc"] = area_under_curve(y, score, weights)
            if score.min() >= 0 and score.max() <= 1:
                scores["brier"] = float(error + np.average(y * (1 - y), weights=weights))
        else:
            scores["r2"] = float(1 - error / np.cov(y, aweights=weights, ddof=0))
            scores["correlation"] = _correlation(y, score, weights)
    return pd.Series(scores, dtype=float)
