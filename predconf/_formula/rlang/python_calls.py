"""This module runs a formula's Python calls: NumPy, a column's methods, and `context`.

`context` is the user's dict of values and functions that a formula may name.

Python's functions mostly turn a missing value into an ordinary one, as `np.digitize` and `isin` do.
So a row that goes in missing comes out missing, unless the function is meant for missing values.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._formula.rlang.cleaning import clean
from predconf._formula.rlang.values import Factor
from predconf._formula.rlang.vectors import (
    Column,
    Rows,
    from_series,
    missing_mask,
    spread,
    take,
    to_series,
)

# A row's result depends on the rows around it.
POSITIONAL = {
    *("shift", "roll", "diff", "pct_change"),
    *("ffill", "bfill", "interpolate", "rolling", "expanding", "ewm"),
}
# These test for equal values, as == and %in% do.
MATCHING = {"isin", "eq", "ne", "equal", "not_equal"}
_HANDLES_MISSING = {
    *POSITIONAL,
    *("isna", "isnull", "notna", "notnull", "isnan", "isfinite"),
    *("fillna", "nan_to_num", "combine_first", "fmin", "fmax", "where", "mask", "replace"),
}
_ARRAYS = (np.ndarray, np.generic, pd.Series, pd.Index, pd.DataFrame)
_DATA = (*_ARRAYS, list, tuple, dict, int, float, str)


@dataclass(frozen=True)
class Intermediate:
    """This is a step between two columns, such as `site.str` or `x.groupby(site)`."""

    target: Any  # the Python object, on which the next method is called
    missing_rows: Array | None  # a mask of the rows where an input was missing


def rows_in(value: Any) -> list[Rows | Intermediate]:
    """List whatever stands for a column, at any depth of lists."""
    if isinstance(value, list | tuple):
        return [found for item in value for found in rows_in(item)]
    return [value] if isinstance(value, Rows | Intermediate) else []


def _any_missing(values: Sequence[Any]) -> Array | None:
    """Return the rows where any input is missing, or None if there are none."""
    found = (
        column.missing_rows if isinstance(column, Intermediate) else missing_mask(column)
        for column in rows_in(values)
    )
    masks = [mask for mask in found if mask is not None and mask.any()]
    return reduce(np.logical_or, masks) if masks else None


def _for_python(value: Any, rows: Array | None, plain_text: bool) -> Any:
    """Convert a column to pandas or NumPy. It is a copy, as a user's function may write to it."""
    if type(value) in (list, tuple):
        return type(value)(_for_python(item, rows, plain_text) for item in value)
    if not isinstance(value, Rows):
        return value.target if isinstance(value, Intermediate) else value
    value = value if rows is None else take(value, rows)
    if isinstance(value, Column) and value.values.ndim == 2:
        return value.values.T.copy()
    series = to_series(value, copy=True)
    return (
        series.astype(object) if plain_text and isinstance(value, Factor) and value.text else series
    )


def as_rows(result: Any, nrows: int) -> Rows | None:
    """Return a result as a column, or None unless it has a value for each row."""
    if (
        isinstance(result, Mapping)
        and result
        and all(np.shape(column) == (nrows,) for column in result.values())
    ):
        result = np.column_stack(list(result.values()))
    shape = np.shape(result) if isinstance(result, list) else getattr(result, "shape", None)
    if not isinstance(shape, tuple) or shape[:1] != (nrows,) or len(shape) > 2:
        return None
    if len(shape) == 2:
        matrix = np.array(result, dtype=float).T
        return Column(matrix[0] if len(matrix) == 1 else matrix)
    series = pd.Series(result, copy=False)
    text = not isinstance(series.dtype, pd.CategoricalDtype)
    return from_series(clean(series, "the result", as_labels=series.dtype.kind not in "fiu"), text)


def run(
    function: Callable[..., Any],
    inputs: Sequence[Any],
    name: str,
    nrows: int,
    learnt: dict[str, Any],
) -> Any:
    """Call the function, and return a column, an intermediate, or a summary of the inputs.

    `learnt` records how the call behaved on the fitted rows, so that new rows are treated alike.
    """
    handles_missing = name in _HANDLES_MISSING
    # A missing condition cannot choose, even in a function that handles missing values.
    missing_rows = _any_missing(
        [given for given in inputs[1:] if isinstance(given, Column) and given.logical]
        if handles_missing
        else inputs
    )

    def attempt(rows: Array | None) -> Any:
        result = function(*(_for_python(value, rows, handles_missing) for value in inputs))
        column = as_rows(result, nrows if rows is None else int(rows.sum()))
        if column is None and learnt.get("gave rows"):
            raise PredconfError("it does not give one value for each row")
        if column is None:
            return result if isinstance(result, _DATA) else Intermediate(result, missing_rows)
        return column if rows is None else spread(column, rows)

    if (
        missing_rows is None
        or missing_rows.all()
        or any(isinstance(value, Intermediate) for value in inputs)
    ):
        result = attempt(None)
    else:
        # Many functions fail on a missing value, or spread it. They get the complete rows.
        try:
            result = attempt(None)
        except Exception:
            result = None
        if result is None or _all_missing(result, missing_rows):
            result = attempt(~missing_rows)
    if not isinstance(result, Rows):
        return result
    learnt["gave rows"] = True
    if learnt.setdefault(
        "imputes", missing_rows is not None and name == "" and _imputes(inputs, result)
    ):
        return result
    return result if missing_rows is None else spread(take(result, ~missing_rows), ~missing_rows)


def _all_missing(result: Any, missing_rows: Array) -> bool:
    if isinstance(result, Rows):
        return bool(missing_mask(result)[~missing_rows].all())
    return not isinstance(result, Intermediate) and bool(np.all(pd.isna(result)))


def _imputes(inputs: Sequence[Any], result: Rows) -> bool:
    """Say whether the result is the first input, changed only where that is missing."""
    given = next((value for value in inputs if isinstance(value, Rows)), None)
    if not isinstance(given, Column) or not isinstance(result, Column):
        return False
    seen = ~np.isnan(given.values)
    return (
        given.values.shape == result.values.shape
        and np.array_equal(given.values[seen], result.values[seen])
        and len(np.unique(given.values[seen])) > 2
    )
