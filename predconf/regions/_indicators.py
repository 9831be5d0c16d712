"""These functions code classes as ±1, for the classifiers that fit a linear score to each."""

from __future__ import annotations

import numpy as np

from predconf._base import Array


def indicators(y: Array) -> Array:
    """Give (scores, rows) indicators: one for the second of two classes, or one for each of
    several.
    """
    classes = np.unique(y)
    return np.where(y == (classes if len(classes) > 2 else classes[-1:])[:, None], 1.0, -1.0)


def best_class(classes: Array, scores: Array) -> Array:
    """Turn what ``decision_function`` gives into what ``predict`` gives."""
    return classes[1 * (scores > 0) if scores.ndim == 1 else scores.argmax(axis=1)]
