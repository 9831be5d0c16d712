"""Reading columns out of the user's data, as floats or as labels, without changing it."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from predconf._base import Array, PredconfError, nearest, quoted


class Table:
    """A pandas or polars frame, or a mapping of arrays.

    It is a snapshot: a later `by("site")` must not read rows that have since been sorted.
    """

    def __init__(self, data: Any) -> None:
        self.index: pd.Index | None = None
        if isinstance(data, pd.DataFrame):
            # Lazily where pandas copies on write.
            data = data.copy(deep=int(pd.__version__.split(".")[0]) < 3)
            keys, self.nrows, self.index = list(data.columns), len(data), data.index
        elif _is_polars(data) and hasattr(data, "get_column"):
            data = data.clone()
            keys, self.nrows = list(data.columns), len(data)
        elif isinstance(data, Mapping):
            data = {key: copy(values) for key, values in data.items()}
            keys = list(data)
            lengths = [len(data[key]) for key in keys if np.ndim(data[key]) > 0]
            self.nrows = max(set(lengths), key=lengths.count, default=0)
            indexes = (value.index for value in data.values() if isinstance(value, pd.Series))
            self.index = next((index for index in indexes if len(index) == self.nrows), None)
        else:
            raise PredconfError(
                "data must be a pandas or polars data frame, or a dict of arrays; "
                f"got {type(data).__name__}."
            )
        if self.nrows == 0:
            raise PredconfError("data has no rows.")
        self._data = data
        self.names = [str(key) for key in keys]
        self._keys = dict(zip(self.names, keys, strict=True))

    def __contains__(self, name: str) -> bool:
        return name in self._keys

    def column(self, name: str) -> pd.Series:
        if name not in self:
            raise PredconfError(f"The data have no column {name!r}. {nearest(name, self.names)}")
        if self.names.count(name) > 1:
            raise PredconfError(f"The data have several columns named {name!r}. Rename them.")
        return self.aligned(self._data[self._keys[name]], f"Column {name!r}")

    def argument(self, value: Any, name: str) -> pd.Series:
        """An argument such as `weights`: a column's name, or a value for each row."""
        return self.column(value) if isinstance(value, str) else self.aligned(value, name)

    def aligned(self, values: Any, label: str) -> pd.Series:
        if _is_polars(values) and hasattr(values, "dtype"):
            values = _from_polars(values)
        elif isinstance(values, np.ma.MaskedArray):
            values = pd.Series(values)
        else:
            self.check_order(values, label)
        shape = np.shape(values)
        if shape == (self.nrows, 1):
            values = np.asarray(values)[:, 0]
        elif shape != (self.nrows,):
            raise PredconfError(
                f"{label} must have one value for each of the {self.nrows:,} rows of the data; "
                f"its shape is {shape}."
            )
        return pd.Series(values, copy=False).reset_index(drop=True)

    def check_order(self, values: Any, label: str) -> None:
        """Rows are matched by position, so a reordered index would pair the wrong people."""
        if self.index is None or not isinstance(values, pd.Series | pd.DataFrame):
            return
        index = values.index
        differs = len(index) == self.nrows and not index.equals(self.index)
        if differs and index.isin(self.index).all():
            raise PredconfError(
                f"{label} has the index of the data in another order. Reindex it to match, "
                "or pass .to_numpy() if its rows already line up."
            )


def _is_polars(value: Any) -> bool:
    return type(value).__module__.startswith("polars")


def _from_polars(column: Any) -> Any:
    if type(column.dtype).__name__ == "Enum":
        return pd.Categorical(column.to_list(), column.dtype.categories.to_list(), ordered=True)
    if type(column.dtype).__name__ == "Categorical":
        return pd.Categorical(column.to_list())
    return column.to_numpy()


def clean(values: pd.Series, name: str, as_labels: bool = False) -> pd.Series:
    """Floats, booleans or a categorical. Text that holds numbers is read as numbers."""
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return values
    if types.is_bool_dtype(dtype):
        return values.astype("boolean" if values.hasnans else bool)
    if types.is_numeric_dtype(dtype) and not types.is_complex_dtype(dtype):
        if as_labels and types.is_integer_dtype(dtype) and values.abs().max() > 2**53:
            return values.astype("category")
        return pd.Series(values.to_numpy(dtype=float, na_value=np.nan, copy=True), copy=False)
    if dtype.kind in "mMc" and not as_labels:
        raise PredconfError(
            f"Column {name!r} holds {dtype} values. Convert it to real numbers (such as days "
            f"since the start), or write C({name}) to treat it as a factor."
        )
    return _from_objects(values, name, as_labels)


def _from_objects(values: pd.Series, name: str, as_labels: bool) -> pd.Series:
    try:
        codes, uniques = pd.factorize(values)
    except TypeError as error:
        raise PredconfError(f"Column {name!r} must hold single values: {error}.") from None
    labels = pd.Series(np.asarray(uniques, dtype=object), dtype=object)
    if len(labels) and all(isinstance(label, bool | np.bool_) for label in labels):
        return values.astype("boolean")
    text = labels.map(str).astype(object).str.strip()
    blank = (text == "").to_numpy()
    if not as_labels:
        numbers = pd.to_numeric(text.mask(blank), errors="coerce").to_numpy(float, na_value=np.nan)
        words = np.isnan(numbers) & ~blank
        if not words.any():
            return pd.Series(np.append(numbers, np.nan)[codes])
        counts = np.bincount(codes + 1, minlength=len(labels) + 1)[1:]
        _refuse_damaged_numbers(name, text, words, counts * ~blank)
    if not all(isinstance(label, str) for label in labels) and labels.map(type).nunique() > 1:
        labels = labels.map(str)
    levels = pd.Categorical(labels.mask(blank))
    recoded = np.append(levels.codes, -1)[codes]
    return pd.Series(pd.Categorical.from_codes(recoded, levels.categories, validate=False))


def _refuse_damaged_numbers(name: str, text: pd.Series, words: Array, counts: Array) -> None:
    if text[words].str.fullmatch(r"[-+]?[\d.]*,\d[\d.,]*([eE][-+]?\d+)?").all():
        raise PredconfError(
            f"Column {name!r} holds numbers written with a comma, such as "
            f"{text[words].iloc[0]!r}. Read the file with the right decimal mark."
        )
    numbers = ~words & (counts > 0)
    if counts[numbers].sum() > counts[words].sum() or numbers.sum() > max(2 * words.sum(), 5):
        raise PredconfError(
            f"Column {name!r} is mostly numbers but also holds {quoted(text[words], 3)}. Correct "
            f"that or mark it as missing; if the values are labels, write C({name})."
        )


def as_numbers(values: pd.Series, name: str) -> Array:
    """A float array, for things that cannot be labels."""
    values = clean(values, name)
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = clean(values.astype(object), name)
    if isinstance(values.dtype, pd.CategoricalDtype):
        raise PredconfError(f"{name} must be numeric; it holds {quoted(values.cat.categories, 3)}.")
    return values.to_numpy(dtype=float, na_value=np.nan)


def level_codes(values: Any) -> tuple[Array, list[Any]]:
    """Codes and the levels that occur, in order. Whole floats are shown as integers."""
    labels = pd.Categorical(values)
    codes, levels = labels.codes.astype(np.intp), labels.categories
    used = np.bincount(codes + 1, minlength=len(levels) + 1)[1:] > 0
    if not used.all():
        codes, levels = np.append(np.cumsum(used) - 1, -1)[codes], levels[used]
    whole = [int(x) if isinstance(x, float) and x.is_integer() else x for x in levels.tolist()]
    return codes, whole
