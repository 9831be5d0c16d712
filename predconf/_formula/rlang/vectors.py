"""Expressions compute with these vectors, on all rows of the data and with R's types.

A value for each row is a `Column` or a `Factor`. Anything else is a constant, whatever its length.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, quoted
from predconf._formula.rlang.levels import level_codes, level_text, shown_levels
from predconf._formula.rlang.values import Factor
from predconf._formula.syntax.nodes import Integer


@dataclass(frozen=True)
class Column:
    """A column holds a number, or a row of numbers, for each row of the data."""

    values: Array  # floats with NaN where missing: (n,), or (k, n) for a matrix
    logical: bool = False  # then they are 0, 1 or NaN
    integer: bool = False  # R's type, which matters only in dividing by zero


Rows = Column | Factor


def missing_mask(value: Rows) -> Array:
    if isinstance(value, Factor):
        return value.codes < 0
    missing = np.isnan(value.values)
    return missing if missing.ndim == 1 else np.asarray(missing.any(axis=0))


def take(value: Rows, rows: Array) -> Rows:
    if isinstance(value, Factor):
        return replace(value, codes=value.codes[rows])
    values = value.values[rows] if value.values.ndim == 1 else value.values[:, rows]
    return replace(value, values=values)


def spread(value: Rows, rows: Array) -> Rows:
    """Put the values where the mask `rows` is true, and make the other rows missing."""
    if isinstance(value, Factor):
        codes = np.full(len(rows), -1)
        codes[rows] = value.codes
        return replace(value, codes=codes)
    values = np.full((*value.values.shape[:-1], len(rows)), np.nan)
    values[..., rows] = value.values
    return replace(value, values=values)


def is_missing(value: Any) -> bool:
    return isinstance(value, float) and value != value


def is_logical(value: Any) -> bool:
    """Say whether R's type for it is logical, as it is for NA alone."""
    if isinstance(value, Column):
        return value.logical
    return isinstance(value, bool | np.bool_) or is_missing(value)


def is_integer(value: Any) -> bool:
    """Say whether R computes with it in integers."""
    stored = value.integer if isinstance(value, Column) else isinstance(value, Integer)
    return stored or is_logical(value)


def keep_integer(result: Any, inputs: Sequence[Any]) -> Any:
    """Make the result an integer if all inputs are. Integers have no infinity or signed zero."""
    if is_logical(result) or isinstance(result, np.ndarray) or not all(map(is_integer, inputs)):
        return result
    if isinstance(result, Column):
        return Column(np.where(np.isinf(result.values), np.nan, result.values + 0.0), integer=True)
    return Integer(result) if np.isfinite(result) else np.nan


def items_of(value: Any) -> list[Any]:
    """List the elements of a constant vector. A single value is a vector of one."""
    if isinstance(value, Rows):
        raise PredconfError("it needs fixed values where it was given a column")
    if isinstance(value, np.ndarray | pd.Series | pd.Index):
        return list(np.ravel(value).tolist())
    return list(value) if isinstance(value, list | tuple | range) else [value]


def numbers(value: Any) -> Any:
    """Return the value as floats, with true and false as 1 and 0."""
    if isinstance(value, Column):
        return value.values
    if isinstance(value, Factor):
        raise PredconfError(f"it needs a numeric variable, not labels ({quoted(value.levels, 3)})")
    if isinstance(value, Real | np.bool_):
        return np.float64(value)
    items = items_of(value)
    if not all(isinstance(item, Real | np.bool_) for item in items):
        found = repr(value) if isinstance(value, str | list | None) else "a basis or another object"
        raise PredconfError(f"it needs a numeric variable or a number, not {found}")
    return np.float64(items[0]) if len(items) == 1 else np.array(items, dtype=float)


def operands(values: Sequence[Any]) -> list[Any]:
    """Return numbers that pair up. R would recycle a short vector, which is mostly a mistake."""
    found = [numbers(value) for value in values]
    lengths = {
        len(operand)
        for operand, value in zip(found, values, strict=True)
        if operand.ndim and not isinstance(value, Column)
    }
    if len(lengths) + any(isinstance(value, Column) for value in values) > 1:
        raise PredconfError(
            "it pairs vectors of different lengths. For any of several values write x %in% c(1, 2)"
        )
    return found


def typed_like(result: Any, inputs: Sequence[Any], logical: bool = False) -> Any:
    """Return the result as a column if any input is one, and otherwise as a constant."""
    if any(isinstance(value, Rows) for value in inputs):
        return Column(np.asarray(result, dtype=float), logical)
    if np.ndim(result):
        return result.astype(bool) if logical and not np.isnan(result).any() else result
    number = float(result)
    if logical and number == number:
        return bool(number)
    # Python's functions want integers in places such as shift(-1).
    whole = number.is_integer() and all(isinstance(value, int) for value in inputs)
    return int(number) if whole and abs(number) < 2**53 else number


def labels_of(value: Any) -> Factor:
    """Return any column as a factor. Missing values stay missing."""
    if isinstance(value, Factor):
        return value
    if not isinstance(value, Column) or value.values.ndim != 1:
        raise PredconfError("it needs one variable of the data")
    if value.logical:
        return Factor(np.nan_to_num(value.values, nan=-1).astype(np.intp), [False, True])
    return Factor(*level_codes(value.values))


def text_factor(codes: Array, texts: Sequence[str]) -> Factor:
    """Make R's character vector, as a factor in which equal texts are one level."""
    levels = sorted(set(texts))
    places = {text: place for place, text in enumerate(levels)}
    recoded = np.array([*(places[text] for text in texts), -1])[codes]
    return Factor(recoded, levels, text=True, sorted_from=0)


def as_text(value: Any) -> Factor:
    factor = labels_of(value)
    return text_factor(factor.codes, [level_text(level) for level in factor.levels])


def stored_factor(codes: Array, levels: list[Any], ordered: bool, text: bool) -> Factor:
    return Factor(codes, levels, ordered=ordered, text=text, sorted_from=0 if text else None)


def from_series(values: pd.Series, text: bool = False) -> Rows:
    """Convert floats, booleans or a categorical. `text` says that the latter was plain text."""
    if isinstance(dtype := values.dtype, pd.CategoricalDtype):
        codes = values.array.codes.astype(np.intp)
        levels = shown_levels(dtype.categories)
        return stored_factor(codes, levels, bool(dtype.ordered), text)
    if dtype == np.float64:
        return Column(values.to_numpy())
    return Column(values.to_numpy(dtype=float, na_value=np.nan), dtype.kind == "b")


def to_series(value: Rows, copy: bool = False) -> pd.Series:
    if isinstance(value, Factor):
        labels = pd.Categorical.from_codes(value.codes, value.levels, value.ordered, validate=False)
        return pd.Series(labels, copy=copy)
    if not value.logical:
        return pd.Series(value.values, copy=copy)
    truth = value.values == 1
    missing_rows = np.isnan(value.values)
    return pd.Series(
        pd.arrays.BooleanArray(truth, missing_rows) if missing_rows.any() else truth, copy=False
    )


def same(left: Any, right: Any) -> bool:
    """Say whether two results agree in every row, up to rounding."""
    if isinstance(left, Factor) and isinstance(right, Factor):
        texts = [
            np.array([*map(level_text, side.levels), None])[side.codes] for side in (left, right)
        ]
        return bool(np.array_equal(texts[0], texts[1]))
    if isinstance(left, Column) and isinstance(right, Column):
        alike = left.values.shape == right.values.shape
        return alike and bool(np.allclose(left.values, right.values, 1e-10, 0, equal_nan=True))
    return not isinstance(left, Rows) and bool(np.array_equal(left, right))


def with_missing_filled(value: Rows) -> pd.Series:
    """Return a series in which a missing value has the median, or a level of its own."""
    if (missing_rows := missing_mask(value)).any():
        if isinstance(value, Factor):
            codes = np.where(missing_rows, len(value.levels), value.codes)
            value = replace(value, codes=codes, levels=[*value.levels, "(missing)"])
        else:
            seen = np.sort(value.values[~missing_rows])
            value = replace(
                value,
                values=np.where(
                    missing_rows, seen[len(seen) // 2] if len(seen) else 0, value.values
                ),
            )
    return to_series(value)
