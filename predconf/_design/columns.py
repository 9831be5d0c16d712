"""This module reads many candidate predictions into one array."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._design.table import Table
from predconf._formula.rlang.cleaning import as_numbers


@dataclass(frozen=True)
class Columns:
    """These are the candidates' names and values, with the reason for each that is unreadable."""

    names: pd.Index
    values: Array  # (columns, rows); may be a view of the user's data
    unreadable: dict[int, str]  # why a column is all NaN


def read_columns(predictions: Any, table: Table, label: str = "predictions") -> Columns:
    """Read names of the data's columns, a data frame, a dict, or an array of rows by columns."""
    if isinstance(predictions, str):
        predictions = [predictions]
    if hasattr(predictions, "toarray"):  # a sparse matrix
        predictions = predictions.toarray()
    if isinstance(predictions, pd.Series) and predictions.dtype.kind in "fiu":
        predictions = predictions.to_frame()
    if isinstance(predictions, list | tuple) and len({np.shape(row) for row in predictions}) > 1:
        raise PredconfError(f"The rows of {label} differ in length.")
    if np.ndim(predictions) == 1 and all(isinstance(name, str) for name in predictions):
        predictions = pd.DataFrame({name: table.column(name) for name in predictions})
        return _as_columns(predictions, table, label)
    if hasattr(predictions, "get_columns"):
        predictions = {column.name: column for column in predictions.get_columns()}
    if isinstance(predictions, Mapping):
        predictions = pd.DataFrame(
            {name: table.aligned(y, repr(name)) for name, y in predictions.items()}
        )
    else:
        table.check_order(predictions, label)
        rows = table.source_rows
        if rows is not None and np.shape(predictions)[:1] == (table.given_rows,):
            predictions = pd.DataFrame(predictions, copy=False).iloc[rows]
    return _as_columns(predictions, table, label)


def _as_columns(predictions: Any, table: Table, label: str) -> Columns:
    if (
        np.ndim(predictions) not in (1, 2)
        or len(predictions) != table.nrows
        or not np.size(predictions)
    ):
        raise PredconfError(
            f"{label} must have a row for each of the {table.nrows:,} rows of the data and a "
            f"column for each {label[:-1]}; its shape is {np.shape(predictions)}."
        )
    frame = pd.DataFrame(predictions, copy=False)
    if all(dtype.kind in "fiub" for dtype in set(frame.dtypes)):
        return Columns(frame.columns, frame.to_numpy(float, na_value=np.nan).T, {})
    values = np.full(frame.shape[::-1], np.nan)
    unreadable = {}
    for place, (name, column) in enumerate(frame.items()):
        try:
            values[place] = as_numbers(column, str(name))
        except PredconfError as error:
            unreadable[place] = str(error)
    return Columns(frame.columns, values, unreadable)
