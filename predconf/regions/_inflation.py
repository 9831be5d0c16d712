"""How far the fold sum may vary beyond its permutation null, where features predict the confounds.

Each fold trains on the others' test rows, so the folds' statistics correlate, by up to the share
of noise in what the model has left to learn. Shuffled features leave it the confounds' part of the
outcome too. Features that predict the confounds do not, so their folds correlate more.
"""

from __future__ import annotations

import numpy as np

from predconf._analysis.problem import Problem
from predconf._base import Array

_WORTH_A_FLAG = 1.03  # less comes from chance correlation with the confounds


def variance_ratios(problem: Problem, predictions: Array) -> Array:
    """A generous estimate, from 1 to 2, for each of (regions, columns, rows) predictions."""
    tested = ~np.isnan(predictions).any(axis=(0, 1))

    def centred(values: Array) -> Array:
        values = values[..., tested]
        return (values - values.mean(axis=-1, keepdims=True)).reshape(*values.shape[:-2], -1)

    def squared_correlation(values: Array) -> Array:
        sizes = np.vecdot(values, values) * (fitted @ fitted)
        return np.asarray((values @ fitted) ** 2 / (sizes + 1e-300))

    outcome = problem.outcome
    fitted, y = (
        centred(x.reshape(-1, problem.depth).T)
        for x in (outcome.mean(problem.baseline.fit.eta), outcome.y)
    )
    confounded, learned = squared_correlation(y), squared_correlation(centred(predictions))
    ratios = (1 + (1 - confounded) / (1 - confounded * learned)) / (2 - confounded)
    return np.where(ratios < _WORTH_A_FLAG, 1.0, ratios)
