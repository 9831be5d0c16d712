"""This module recognises a column that was made from the prediction, such as its class label.

Rows with the same label are alike in the prediction, but that does not make them dependent.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._fit.grouping import Grouping
from predconf._inference.resampling.shuffling import constant_within
from predconf._model.nested_fits import NestedFits

_MOST_LABELS = 100
_LEVEL = 0.01


def _cuts(values: Array, groups: Grouping) -> bool:
    """Say whether the groups are intervals of the values, with no wide gaps between them."""
    order = np.argsort(values, kind="stable")
    steps = np.diff(values[order])
    changes = np.diff(groups.codes[order]) != 0
    varies_within = np.count_nonzero(steps) > 3 * groups.size
    unbroken = np.count_nonzero(changes) < 2 * groups.size
    return bool(varies_within and unbroken and steps[changes].sum() < np.ptp(values) / 4)


def _marks_one_end(values: Array, residuals: Array, groups: Grouping) -> bool:
    """Say whether one group holds the highest values, and the others do not differ at all."""
    top = int(groups.mean(values).argmax())
    others = groups.codes != top
    if np.mean(values[~others] > np.quantile(values[others], 0.9)) < 0.8:
        return False
    rest = groups.take(np.flatnonzero(others))
    left = residuals[others] - residuals[others].mean()
    between = np.sum(rest.sum(left) ** 2 / rest.counts) / np.mean(left**2)
    return bool(special.chdtrc(rest.size - 1, between) > _LEVEL)


def follows_from_prediction(fits: NestedFits, groups: Grouping, residuals: Array) -> bool:
    """Say whether the groups are bands of the prediction, or the class that it favours.

    `residuals` are the prediction's, as (classes, observations).
    """
    raw = fits.design.raw_prediction.values()
    columns = np.array([values.to_numpy(float) for values in raw if values.dtype.kind == "f"])
    if not len(columns) or groups.size > _MOST_LABELS:
        return False
    if len(columns) > 1 and constant_within(groups.codes, Grouping.of(columns.argmax(axis=0))):
        return True
    return any(_cuts(values, groups) for values in columns) or (
        len(columns) == 1 and _marks_one_end(columns[0], residuals[0], groups)
    )
