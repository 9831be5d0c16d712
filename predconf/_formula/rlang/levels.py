"""This module finds and compares the levels of a factor, and sorts them as R does."""

from __future__ import annotations

import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array

_PUNCTUATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"  # in Unicode's default order, before digits


def level_codes(values: Any) -> tuple[Array, list[Any]]:
    """Return each row's code, and the levels that occur, in order."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        ones = values == 1
        if 0 < ones.sum() == np.count_nonzero(values) < len(values):  # the usual two classes
            return ones.astype(np.intp), shown_levels(np.arange(2).astype(values.dtype))
        codes, levels = pd.factorize(values, sort=True)
        if values.dtype.kind == "f" and np.isclose(levels[1:], levels[:-1], 1e-14, 0).any():
            merged = pd.factorize(np.array([level_text(level) for level in levels.tolist()]))[0]
            codes = np.append(merged, -1)[codes]
            levels = levels[np.diff(merged, prepend=-1) > 0]
        return codes, shown_levels(levels)
    labels = pd.Categorical(values)
    codes, used = occurring(labels.codes.astype(np.intp), len(labels.categories))
    return codes, shown_levels(labels.categories[used])


def occurring(codes: Array, count: int) -> tuple[Array, Array]:
    """Renumber the codes among the levels that occur, and mark those. Missing stays -1."""
    used = np.bincount(codes + 1, minlength=count + 1)[1:] > 0
    return codes if used.all() else np.append(np.cumsum(used) - 1, -1)[codes], used


def shown_levels(levels: Any) -> list[Any]:
    """Return the levels as a list, with whole floats as integers."""
    return [
        int(level) if isinstance(level, float) and level.is_integer() else level
        for level in levels.tolist()
    ]


def level_text(level: Any) -> str:
    """Return the text by which R compares levels, so that 1, 1.0 and "1" are one level."""
    if isinstance(level, bool | np.bool_):
        return "TRUE" if level else "FALSE"
    if isinstance(level, float) and not level.is_integer():
        level = float(f"{level:.15g}")  # R's digits, in which 3 * 0.1 is 0.3
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def collation_key(text: str) -> tuple[Any, ...]:
    """Sort as R does in an English locale: by letter, then accent, then lower case first."""
    decomposed = unicodedata.normalize("NFD", text)
    letters = [letter for letter in decomposed.casefold() if not unicodedata.combining(letter)]
    ranks = [
        _PUNCTUATION.find(letter) if letter in _PUNCTUATION else 100 + ord(letter)
        for letter in letters
    ]
    return ranks, decomposed.casefold(), text.swapcase()
