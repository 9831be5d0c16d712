"""This module reads the raw prediction as numbers: one column, or a column for each class."""

from __future__ import annotations

from typing import Any

import numpy as np

from predconf._base import Array
from predconf._design.design import Design


def single_column(design: Design) -> Array | None:
    """Give the raw prediction where it is one column of numbers, and otherwise None."""
    values, *others = design.raw_prediction.values()
    return values.to_numpy(float) if not others and values.dtype.kind in "fb" else None


def class_columns(design: Design, classes: list[Any]) -> Array | None:
    """Give each class's score as (classes, observations), or None where the columns are not that.

    A column belongs to the class that its name ends in, or else to the class in its place. One
    column of labels names the predicted class.
    """
    labels = [str(label) for label in classes]
    raw = design.raw_prediction
    if len(raw) == 1:
        predicted = next(iter(raw.values())).astype(object).to_numpy()
        columns = np.array([predicted == label for label in classes], dtype=float)
        return columns if columns.any(axis=0).all() else None
    if len(raw) != len(labels) or any(values.dtype.kind not in "fb" for values in raw.values()):
        return None
    columns = np.array(list(raw.values()), dtype=float)
    endings = [max(filter(name.endswith, labels), key=len, default="") for name in raw]
    if sorted(endings) != sorted(labels):
        return columns
    return columns[[endings.index(label) for label in labels]]
