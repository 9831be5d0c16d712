"""The levels of a factor: finding them, comparing them, and the order that R gives them."""

from __future__ import annotations

import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array

_PUNCTUATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"  # in Unicode's default order, before digits


def level_codes(values: Any) -> tuple[Array, list[Any]]:
    """Codes and the levels that occur, in order. Whole floats are shown as integers."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        ones = values == 1
        if 0 < ones.sum() == np.count_nonzero(values) < len(values):  # the usual two classes
            return ones.astype(np.intp), shown_levels(np.arange(2).astype(values.dtype))
        codes, levels = pd.factorize(values, sort=True)
        if values.dtype.kind == "f" and np.isclose(levels[1:], levels[:-1], 1e-14, 0).any():
            merged = pd.factorize(np.array([level_text(x) for x in levels.tolist()]))[0]
            codes, levels = np.append(merged, -1)[codes], levels[np.diff(merged, prepend=-1) > 0]
        return codes, shown_levels(levels)
    labels = pd.Categorical(values)
    codes, used = occurring(labels.codes.astype(np.intp), len(labels.categories))
    return codes, shown_levels(labels.categories[used])


def occurring(codes: Array, count: int) -> tuple[Array, Array]:
    """The codes among the levels that occur, and which do. A gap keeps the code -1."""
    used = np.bincount(codes + 1, minlength=count + 1)[1:] > 0
    return codes if used.all() else np.append(np.cumsum(used) - 1, -1)[codes], used


def shown_levels(levels: Any) -> list[Any]:
    return [int(x) if isinstance(x, float) and x.is_integer() else x for x in levels.tolist()]


def level_text(level: Any) -> str:
    """Levels are the same where their texts are, as in R: 1, 1.0 and "1" are one level."""
    if isinstance(level, bool | np.bool_):
        return "TRUE" if level else "FALSE"
    if isinstance(level, float) and not level.is_integer():
        level = float(f"{level:.15g}")  # R's digits, in which 3 * 0.1 is 0.3
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def collation_key(text: str) -> tuple[Any, ...]:
    """Sorts as R does in an English locale: by letter, then by accent, then lower case first."""
    decomposed = unicodedata.normalize("NFD", text)
    letters = [x for x in decomposed.casefold() if not unicodedata.combining(x)]
    ranks = [_PUNCTUATION.find(x) if x in _PUNCTUATION else 100 + ord(x) for x in letters]
    return ranks, decomposed.casefold(), text.swapcase()
