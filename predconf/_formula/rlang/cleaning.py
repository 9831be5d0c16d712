"""This module reads a column of the user's data as numbers or as labels."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from predconf._base import Array, PredconfError, quoted
from predconf._formula.syntax.nodes import spell

_TIMES = (
    datetime.date | datetime.time | datetime.timedelta | pd.Period | np.datetime64 | np.timedelta64
)
_MONTH = r"(?:\d{1,2}|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
_DATE = re.compile(
    rf"(?:\d{{4}}[-/.]{_MONTH}[-/.]\d{{1,2}}|(?:19|20)\d\d-(?:0\d|1[0-2])"
    rf"|{_MONTH}[-/. ]{_MONTH}(?:[-/. ]|, )(?:\d\d|\d{{4}})"
    rf"|\d\d[a-z]{{3}}\d{{4}})(?:[ T]\d\d?:\d\d.*)?",
    re.IGNORECASE,
)


def clean(values: pd.Series, name: str, as_labels: bool = False) -> pd.Series:
    """Return a column as floats, booleans or a categorical. Text of numbers becomes numbers."""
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
        raise _not_numbers(name, str(dtype))
    return _from_objects(values, name, as_labels)


def _not_numbers(name: str, kind: str) -> PredconfError:
    return PredconfError(
        f"Column {name!r} holds {kind} values. Convert it to real numbers (such as days "
        f"since the start), or write C({spell(name)}) to treat it as a factor."
    )


def _from_objects(values: pd.Series, name: str, as_labels: bool) -> pd.Series:
    """Read a column of text or other objects, looking at each distinct value once."""
    try:
        codes, uniques = pd.factorize(values)
    except TypeError as error:
        raise PredconfError(f"Column {name!r} must hold single values: {error}.") from None
    labels = pd.Series(np.asarray(uniques, dtype=object), dtype=object)
    if len(labels) and all(isinstance(label, bool | np.bool_) for label in labels):
        return values.astype("boolean")
    time = None if as_labels else next((item for item in labels if isinstance(item, _TIMES)), None)
    if time is not None:
        raise _not_numbers(name, type(time).__name__)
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
    recoded = np.append(levels.codes.astype(np.intp), -1)[codes]
    return pd.Series(pd.Categorical.from_codes(recoded, levels.categories, validate=False))


def _refuse_damaged_numbers(name: str, text: pd.Series, words: Array, counts: Array) -> None:
    """Refuse numbers with a decimal comma or a stray word, which would become a factor."""
    if text[words].str.fullmatch(r"[-+]?[\d.]*,\d[\d.,]*([eE][-+]?\d+)?").all():
        raise PredconfError(
            f"Column {name!r} holds numbers written with a comma, such as "
            f"{text[words].iloc[0]!r}. Read the file with the right decimal mark."
        )
    numbers = ~words & (counts > 0)
    if counts[numbers].sum() > counts[words].sum() or numbers.sum() > max(2 * words.sum(), 5):
        raise PredconfError(
            f"Column {name!r} is mostly numbers but also holds {quoted(text[words], 3)}. Correct "
            f"that or mark it as missing; if the values are labels, write C({spell(name)})."
        )


def as_numbers(values: pd.Series, name: str) -> Array:
    """Return a float array, for a column such as the weights, which cannot be labels."""
    values = clean(values, name)
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = clean(values.astype(object), name)
    if isinstance(values.dtype, pd.CategoricalDtype):
        raise PredconfError(f"{name} must be numeric; it holds {quoted(values.cat.categories, 3)}.")
    return values.to_numpy(dtype=float, na_value=np.nan)


def holds_whole_numbers(values: pd.Series) -> bool:
    """Say whether every value is text that spells a whole number, as codes for sites often do."""

    def whole(value: Any) -> bool:
        return isinstance(value, str) and bool(re.fullmatch(r"\s*([-+]?[0-9]+)?\s*", value))

    # The first rows settle it for most columns.
    if not all(whole(value) or pd.isna(value) is True for value in values.array[:3].tolist()):
        return False
    try:
        distinct = values.dropna().unique()
    except TypeError:
        return False
    return all(map(whole, distinct)) and any(label.strip() for label in distinct)


def looks_like_dates(levels: Sequence[Any]) -> bool:
    """Say whether most labels are dates. Such a column often has a word like "unknown" too."""
    sample = levels[:: max(len(levels) // 50, 1)]
    return sum(bool(_DATE.fullmatch(str(level).strip())) for level in sample) > max(
        len(sample) / 2, 1
    )
