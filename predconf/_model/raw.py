"""The prediction's columns as they were given, before the formula made terms of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from predconf._base import Array
from predconf._design.design import Design


def single_column(design: Design) -> Array | None:
    """Where the prediction is one column of numbers."""
    values = design.variables[design.prediction[0]]
    single = len(design.prediction) == 1 and values.dtype.kind in "fb"
    return values.to_numpy(float) if single else None


def class_columns(design: Design, classes: list[Any]) -> Array | None:
    """(classes, observations): each class's score, or None where the columns are not that.

    A column belongs to the class that its name ends in, or else to the class in its place. One
    column of labels names the predicted class.
    """
    labels, names = [str(x) for x in classes], design.prediction
    variables = [design.variables[name] for name in names]
    if len(names) == 1:
        predicted = variables[0].astype(object).to_numpy()
        columns = np.array([predicted == label for label in classes], dtype=float)
        return columns if columns.any(axis=0).all() else None
    if len(names) != len(labels) or any(x.dtype.kind not in "fb" for x in variables):
        return None
    columns = np.array(variables, dtype=float)
    endings = [max((x for x in labels if name.endswith(x)), key=len, default="") for name in names]
    return (
        columns[[endings.index(x) for x in labels]]
        if sorted(endings) == sorted(labels)
        else columns
    )
