"""Calls that leave R's rules: numpy, the methods of a column, and functions from `context`.

Python's functions mostly turn a gap into an ordinary value, as `np.digitize` and `isin` do. So a
row that goes in with a gap comes out with one, unless the function is meant for gaps.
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
    gaps_of,
    spread,
    take,
    to_series,
)

# A row's result depends on the rows around it.
POSITIONAL = {
    *("shift", "roll", "diff", "pct_change"),
    *("ffill", "bfill", "interpolate", "rolling", "expanding", "ewm"),
}
MATCHING = {"isin", "eq", "ne", "equal", "not_equal"}
_MEANT_FOR_GAPS = {
    *POSITIONAL,
    *("isna", "isnull", "notna", "notnull", "isnan", "isfinite"),
    *("fillna", "nan_to_num", "combine_first", "fmin", "fmax", "where", "mask", "replace"),
}
_ARRAYS = (np.ndarray, np.generic, pd.Series, pd.Index, pd.DataFrame)
_DATA = (*_ARRAYS, list, tuple, dict, int, float, str)


@dataclass(frozen=True)
class Handle:
    """An object on the way from a column to a column, such as `site.str` or `x.groupby(site)`."""

    target: Any
    gaps: Array | None


def rows_in(value: Any) -> list[Rows | Handle]:
    """Whatever stands for a column, at any depth of lists."""
    if isinstance(value, list | tuple):
        return [found for item in value for found in rows_in(item)]
    return [value] if isinstance(value, Rows | Handle) else []


def _gaps(values: Sequence[Any]) -> Array | None:
    found = (x.gaps if isinstance(x, Handle) else gaps_of(x) for x in rows_in(values))
    masks = [mask for mask in found if mask is not None and mask.any()]
    return reduce(np.logical_or, masks) if masks else None


def _for_python(value: Any, rows: Array | None, plain_text: bool) -> Any:
    """A copy, as the user's own functions may write in place."""
    if type(value) in (list, tuple):
        return type(value)(_for_python(item, rows, plain_text) for item in value)
    if not isinstance(value, Rows):
        return value.target if isinstance(value, Handle) else value
    value = value if rows is None else take(value, rows)
    if isinstance(value, Column) and value.values.ndim == 2:
        return value.values.T.copy()
    series = to_series(value, copy=True)
    return (
        series.astype(object) if plain_text and isinstance(value, Factor) and value.text else series
    )


def as_rows(result: Any, nrows: int) -> Rows | None:
    """None unless it has a value for each row."""
    if (
        isinstance(result, Mapping)
        and result
        and all(np.shape(x) == (nrows,) for x in result.values())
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
    """A column, a handle, or a constant that summarises the inputs."""
    meant = name in _MEANT_FOR_GAPS
    # A condition with a gap cannot choose, even in a function that is meant for gaps.
    gaps = _gaps(
        [x for x in inputs[1:] if isinstance(x, Column) and x.logical] if meant else inputs
    )

    def attempt(rows: Array | None) -> Any:
        result = function(*(_for_python(value, rows, meant) for value in inputs))
        column = as_rows(result, nrows if rows is None else int(rows.sum()))
        if column is None and learnt.get("gave rows"):
            raise PredconfError("it does not give one value for each row")
        if column is None:
            return result if isinstance(result, _DATA) else Handle(result, gaps)
        return column if rows is None else spread(column, rows)

    if gaps is None or gaps.all() or any(isinstance(value, Handle) for value in inputs):
        result = attempt(None)
    else:
        # Many functions fail on a gap or spread it everywhere. They get the complete rows.
        try:
            result = attempt(None)
        except Exception:
            result = None
        if result is None or _all_missing(result, gaps):
            result = attempt(~gaps)
    if not isinstance(result, Rows):
        return result
    learnt["gave rows"] = True
    if learnt.setdefault("imputes", gaps is not None and name == "" and _imputes(inputs, result)):
        return result
    return result if gaps is None else spread(take(result, ~gaps), ~gaps)


def _all_missing(result: Any, gaps: Array) -> bool:
    if isinstance(result, Rows):
        return bool(gaps_of(result)[~gaps].all())
    return not isinstance(result, Handle) and bool(np.all(pd.isna(result)))


def _imputes(inputs: Sequence[Any], result: Rows) -> bool:
    """A function from `context` that returns a measurement unchanged, apart from its gaps."""
    given = next((value for value in inputs if isinstance(value, Rows)), None)
    if not isinstance(given, Column) or not isinstance(result, Column):
        return False
    seen = ~np.isnan(given.values)
    return (
        given.values.shape == result.values.shape
        and np.array_equal(given.values[seen], result.values[seen])
        and len(np.unique(given.values[seen])) > 2
    )
