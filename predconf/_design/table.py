"""This module reads columns out of the user's data, without changing the data."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, nearest, quoted
from predconf._core.limits import MAX_ROWS


class Table:
    """A table wraps a pandas or polars frame, or a mapping of arrays.

    It is a snapshot: a later `by("site")` must not read rows that have since been sorted.
    """

    def __init__(self, data: Any) -> None:
        self.index: pd.Index | None = None
        if isinstance(data, pd.DataFrame):
            # Lazily where pandas copies on write.
            data = data.copy(deep=int(pd.__version__.split(".")[0]) < 3)
            keys = list(data.columns)
            self.nrows = len(data)
            self.index = data.index
        elif _is_polars(data) and hasattr(data, "get_column"):
            data = data.clone()
            keys = list(data.columns)
            self.nrows = len(data)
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
        self.given_rows = self.nrows
        self.given_index = self.index
        self.source_rows: Array | None = None  # after `take`, the given row behind each row
        self._labels = _RowLabels(self.index)
        self.names = [str(key) for key in keys]
        self._keys = dict(zip(self.names, keys, strict=True))
        levels = () if self.index is None else self.index.names
        #: A named level of the index can be read like a column, but `.` does not stand for it.
        self.level_names = [None if level is None else str(level) for level in levels]

    @property
    def snapshot(self) -> Any:
        """These are all the data as they were given, whichever rows have been taken since."""
        return self._data

    def __contains__(self, name: object) -> bool:
        return name in self._keys or name in self.level_names

    def suggestion(self, name: str) -> str:
        """Return a sentence with the nearest name among the columns and the index's levels."""
        return nearest(name, [*self.names, *filter(None, self.level_names)])

    def column(self, name: str) -> pd.Series:
        """Return a column, or a named level of the index, with its rows numbered from 0."""
        if name not in self:
            raise PredconfError(f"The data have no column {name!r}. {self.suggestion(name)}")
        if name not in self._keys and self.given_index is not None:
            if self.level_names.count(name) > 1:
                raise PredconfError(f"The index has several levels named {name!r}. Rename them.")
            level = self.level_names.index(name)
            # pandas would take a position for a name where some level is named by that number.
            index = self.given_index.set_names([None] * len(self.level_names))
            return self.aligned(index.get_level_values(level), f"Level {name!r} of the index")
        if self.names.count(name) > 1:
            raise PredconfError(f"The data have several columns named {name!r}. Rename them.")
        return self.aligned(self._data[self._keys[name]], f"Column {name!r}")

    def argument(self, value: Any, name: str) -> pd.Series:
        """Read an argument such as `weights`, which is a column's name or a value for each row."""
        return self.column(value) if isinstance(value, str) else self.aligned(value, name)

    def repeated(self, counts: Any) -> Table:
        """Repeat each row as often as `counts` says. Columns are expanded when they are read."""
        counts = np.asarray(counts, dtype=float)
        if counts.shape != (self.nrows,) or not np.all(
            (counts >= 0) & (counts == np.floor(counts))
        ):
            raise PredconfError(
                "Frequency weights must be a whole number, 0 or more, for each row."
            )
        if not 0 < counts.sum() <= MAX_ROWS:
            raise PredconfError(
                f"Frequency weights must add up to between 1 and {MAX_ROWS:,}; they add up to "
                f"{counts.sum():,.0f}."
            )
        return self.take(np.repeat(np.arange(self.nrows), counts.astype(np.intp)))

    def take(self, rows: Array) -> Table:
        """Return a view of these rows. Arguments with a value for each original row still fit."""
        other = copy(self)
        other.nrows = len(rows)
        other.index = None if self.index is None else self.index[rows]
        other.source_rows = rows if self.source_rows is None else self.source_rows[rows]
        return other

    def has_value_per_row(self, values: Any) -> bool:
        """Say whether this is a vector with a value for each row."""
        if len(values) not in (self.nrows, self.given_rows):
            return False
        return np.ndim(values[0]) == 0 if isinstance(values, list | tuple) else np.ndim(values) == 1

    def aligned(self, values: Any, label: str, repeated: bool = False) -> pd.Series:
        """Return the values as a series with one for each row of this table.

        After `take`, values for the original rows are taken in the same way. Where both have the
        same length, `repeated` says that the values were taken already.
        """
        if _is_polars(values) and hasattr(values, "dtype"):
            values = _from_polars(values)
        elif isinstance(values, np.ma.MaskedArray):
            values = pd.Series(values)
        elif isinstance(values, pd.MultiIndex):
            complete = np.all([codes >= 0 for codes in values.codes], axis=0)
            values = pd.Series(values.to_flat_index()).where(complete)
        else:
            self.check_order(values, label)
        try:
            shape = np.shape(values)
        except ValueError:
            raise PredconfError(f"{label} must hold a single value for each row.") from None
        if shape not in {shape for n in (self.nrows, self.given_rows) for shape in ((n,), (n, 1))}:
            raise PredconfError(
                f"{label} must have one value for each of the {self.given_rows:,} rows of the "
                f"data; its shape is {shape}."
            )
        if len(shape) == 2:
            values = np.asarray(values.toarray() if hasattr(values, "toarray") else values)[:, 0]
        series = pd.Series(values, copy=False)
        done = shape[0] == self.nrows and (repeated or self.nrows != self.given_rows)
        if self.source_rows is not None and not done:
            series = series.iloc[self.source_rows]
        return series.reset_index(drop=True)

    def check_order(self, values: Any, label: str) -> None:
        """Refuse a pandas object whose index differs, as rows are matched by position."""
        if not isinstance(values, pd.Series | pd.DataFrame):
            return
        if (
            self.source_rows is not None
            and self.index is not None
            and values.index.equals(self.index)
        ):
            return
        if len(values) == self.given_rows:
            self._labels.check(values.index, label)
        elif len(values) == self.nrows:
            _RowLabels(self.index).check(values.index, label)


class _RowLabels:
    """This check makes all labelled inputs have the same labels, in the same order.

    The index 0, 1, 2, ... is what pandas gives to rows with no labels, so it goes with any other,
    unless the two share most of their labels. Then it may as well be meant as labels.
    """

    def __init__(self, index: pd.Index | None) -> None:
        self._seen = [] if index is None else [(index, "the data")]

    def check(self, index: pd.Index, label: str) -> None:
        if any(index is known or index.equals(known) for known, _ in self._seen):
            return
        for known, owner in self._seen:
            shared = (
                index.isin(known) if index.nlevels == known.nlevels else np.zeros(len(index), bool)
            )
            if (is_default(index) or is_default(known)) and shared.mean() <= 0.5:
                continue
            if shared.all():
                problem = f"has the index of {owner} in another order. Reindex it to match"
            else:
                problem = (
                    f"has rows that {owner} does not, such as {quoted(index[~shared], 3)}. Select "
                    "the same rows in both, in the same order"
                )
            raise PredconfError(
                f"{label} {problem}, or pass .to_numpy() if its rows already line up."
            )
        self._seen.append((index, label))


def is_default(index: pd.Index) -> bool:
    """Say whether this is the unnamed index 0, 1, 2, ... of rows with no labels."""
    return (
        index.dtype.kind in "iu" and index.name is None and index.equals(pd.RangeIndex(len(index)))
    )


def _is_polars(value: Any) -> bool:
    return type(value).__module__.startswith("polars")


def _from_polars(column: Any) -> Any:
    if type(column.dtype).__name__ == "Enum":
        return pd.Categorical(column.to_list(), column.dtype.categories.to_list(), ordered=True)
    if type(column.dtype).__name__ == "Categorical":
        return pd.Categorical(column.to_list())
    return column.to_numpy()
