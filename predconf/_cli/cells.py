"""A column's cells as numbers or labels. Where they could mean two things, the user decides."""

from __future__ import annotations

import re
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, quoted, warn
from predconf._cli.header import fold
from predconf._design.formula import spell
from predconf._present.markup import printable

# What R, MATLAB, pandas and Excel write for a missing value.
_MISSING = {"NA", "NaN", "nan", "<NA>", "#N/A", "<missing>", "<undefined>"}
# Among numbers these too can only mean missing; among labels they may be real.
_PERHAPS_MISSING = {"na", "n/a", "n.a.", "nan", "null", ".", "-", "--", "–", "—", "?"}
_PERHAPS_MISSING |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d{1,4})?|[-+]?[iI]nf", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DECORATED = re.compile(r"[-+(<>~'$€£¥ ]*[.,]?\d")
_MARKED = re.compile(
    r"[-+(]*(?:[$€£¥] ?[-\d.,' ]+|[\d.,' ]+[%$€£¥]|\d+(?:[.,' ]\d{3})+[.,]?\d*)\)?"
)
_INVISIBLE = re.compile("[\xad\u200b\u200e\u200f\u2060\ufeff]")
_MOST_NUMERIC_LABELS = 10
_MOST_STRAYS = 3  # more labels than this on single rows are a pattern, not slips
_SAMPLE_CELLS = 20_000


def _tidy(cell: str) -> str:
    if not (cell.isascii() and cell.isprintable()):
        cell = _INVISIBLE.sub("", printable(cell)).replace("−", "-")
    return " ".join(cell.split())


def _number(text: str) -> float:
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else np.nan


class CellReader:
    def __init__(self, options: Namespace, body: pd.DataFrame) -> None:
        self._options, self._body = options, body
        self._codes = {_tidy(code) for code in options.na}
        self._real = {_tidy(label) for label in options.not_na}
        self._numeric_codes = [x for x in map(_number, self._codes) if not np.isnan(x)]

    def read(self, name: str, cells: pd.Series, as_labels: bool) -> pd.Series:
        if isinstance(cells.dtype, pd.CategoricalDtype):
            coded = [x for x in cells.cat.categories if _tidy(str(x)) in self._codes]
            return cells.cat.remove_categories(coded)
        if cells.dtype.kind in "fiu":
            return cells.mask(cells.isin(self._numeric_codes))
        if cells.dtype.kind != "O":
            return cells
        try:
            codes, values = pd.factorize(cells)
        except TypeError:
            raise PredconfError(f"Column {name!r} must hold single values, not lists.") from None
        column = _Column(name, cells.index, codes, values.tolist())
        numbers = np.array([_number(text) for text in column.texts])
        missing = np.isin(numbers, self._numeric_codes)
        missing |= column.where(({""} | self._codes | (_MISSING - self._real)).__contains__)
        doubtful = column.where(
            lambda x: x.casefold() in _PERHAPS_MISSING and x not in self._real, np.isnan(numbers)
        )
        words = np.isnan(numbers) & ~missing
        if not (words & ~doubtful).any():
            missing |= doubtful
            if not as_labels or _distinct(numbers[~missing]):
                self._check_decimal_marks(column, ~missing)
                return pd.Series(
                    np.append(np.where(missing, np.nan, numbers), np.nan)[codes], cells.index
                )
        elif not as_labels:
            _refuse_damaged_numbers(column, ~missing & ~doubtful, words & ~doubtful)
        if (unsure := doubtful & ~missing).any():
            text = column.texts[unsure.argmax()]
            raise PredconfError(
                f"{column.quote(unsure)}. Say whether that is missing, with --na={text!r}, or a "
                f"label, with --not-na={text!r}."
            )
        if (assumed := missing & column.where(lambda x: x == "NA" and x not in self._codes)).any():
            warn(f"{column.quote(assumed)}, read as missing. If it is a label, add --not-na NA.")
        return self._labels(column, missing)

    @cached_property
    def _file_marks(self) -> set[str]:
        """The marks that are decimal beyond doubt, as in 0.25 or 1,5, in the first rows."""
        sample = self._body.iloc[: _SAMPLE_CELLS // self._body.shape[1] + 1].to_numpy().ravel()
        texts = (_tidy(cell) for cell in sample if isinstance(cell, str))
        return set("".join(filter(_has_certain_mark, texts))) & set(".,")

    def _check_decimal_marks(self, column: _Column, kept: Array) -> None:
        """Once this passes, every point and comma in the column is a decimal mark."""
        written = kept & column.written
        found = {x: column.where(re.compile(f"[{x}]").search, written) for x in ".,"}
        marks = {mark for mark, where in found.items() if where.any()}
        if given := self._options.decimal:
            for mark in marks - {given}:
                raise PredconfError(
                    f"{column.quote(found[mark])}, but --decimal is {given!r}. Save the file "
                    "with one decimal mark and no thousands separators."
                )
        elif len(marks) == 2:
            raise PredconfError(
                f"{column.quote(found[','])}, and other numbers have a point. Save the file with "
                "one decimal mark and no thousands separators."
            )
        elif marks and not any(map(_has_certain_mark, column.texts[written])):
            mark = marks.pop()
            if self._file_marks != {mark} and (mark == "," or "," in self._file_marks):
                raise PredconfError(
                    f"{column.quote(found[mark])}, which may mark decimals or thousands. For "
                    f"decimals add --decimal {mark!r}; for thousands, save the file without them."
                )

    def _labels(self, column: _Column, missing: Array) -> pd.Series:
        counts: dict[str, int] = defaultdict(int)
        for place in np.flatnonzero(~missing):
            counts[column.texts[place]] += column.counts[place]
        alike = defaultdict(list)
        for text in sorted(counts, key=lambda text: (-counts[text], text)):
            alike[_sort_key(text)].append(text)
        choice = self._options.similar_labels
        twins = [texts for texts in alike.values() if len(texts) > 1]
        if twins and choice is None:
            raise PredconfError(
                f"Column {column.name!r} has the labels {quoted(twins[0])}. Say whether they are "
                "the same, with --similar-labels merge, or not, with --similar-labels keep."
            )
        _warn_of_strays(column, counts)
        # In R's order, where letter case does not decide which level is the event.
        groups = [alike[key] for key in sorted(alike)]
        if choice == "keep":
            groups = [[text] for texts in groups for text in sorted(texts)]
        places = {text: place for place, texts in enumerate(groups) for text in texts}
        recoded = np.array([*(places.get(text, -1) for text in column.texts), -1])
        levels = [texts[0] for texts in groups]
        labels = pd.Series(pd.Categorical.from_codes(recoded[column.codes], levels), column.index)
        if list(map(fold, levels)) == ["false", "true"]:
            return (labels == levels[1]).astype("boolean").mask(labels.isna())
        return labels


class _Column:
    """A column as its distinct values, so that each is looked at once."""

    def __init__(self, name: str, index: pd.Index, codes: Array, values: list[Any]) -> None:
        self.name, self.index, self.codes = name, index, codes
        self.texts = np.array([_tidy(str(value)) for value in values], dtype=object)
        # A workbook's numeric cells have no decimal mark to doubt.
        self.written = np.array([isinstance(value, str) for value in values], dtype=bool)
        self.counts = np.bincount(codes + 1, minlength=len(values) + 1)[1:]

    def where(self, test: Callable[[str], object], among: Array | None = None) -> Array:
        found = np.ones(len(self.texts), bool) if among is None else among.copy()
        found[found] = list(map(test, self.texts[found]))
        return found

    def quote(self, where: Array) -> str:
        place = where.argmax()
        row = self.index[(self.codes == place).argmax()]
        return f"Column {self.name!r} has {self.texts[place][:40]!r} in row {row}"


def _distinct(numbers: Array) -> bool:
    """Whether labels survive being read as numbers. 1.1 and 1.10, or long identifiers, do not."""
    return len(np.unique(numbers)) == len(numbers)


def _sort_key(label: str) -> tuple[bool, Any]:
    if _NUMBER.fullmatch(label):
        return False, Decimal(label.replace(",", "."))
    return True, label.casefold().replace(" ", "")


def _warn_of_strays(column: _Column, counts: dict[str, int]) -> None:
    """A label with something stuck to it, as in "Oslo*", becomes a level of its own."""
    single = [text for text, count in counts.items() if count == 1]
    common = [text for text, count in counts.items() if count > 2 and len(text) > 2]
    if len(single) > _MOST_STRAYS:
        return
    for text in single:
        if near := [other for other in common if other in text]:
            where = column.quote(column.where(text.__eq__))
            warn(f"{where} only, and it counts as a label of its own. Should it be {near[0]!r}?")


def _has_certain_mark(text: str) -> bool:
    marked = "." in text or "," in text
    return bool(marked and _NUMBER.fullmatch(text) and not _MAYBE_THOUSANDS.fullmatch(text))


def _refuse_damaged_numbers(column: _Column, kept: Array, words: Array) -> None:
    """Numbers with units, separators or a stray word would otherwise be fitted as a factor."""
    numbers, name = kept & ~words, column.name
    as_labels = f"If they are labels, write C({spell(name)})."
    decorated = column.where(_DECORATED.match, words)
    marked = column.where(_MARKED.fullmatch, words)
    if marked.any() or decorated.sum() > max(_MOST_NUMERIC_LABELS, words.sum() / 2):
        raise PredconfError(
            f"{column.quote(marked if marked.any() else decorated)}, which is not a plain number. "
            f"Save it without units or thousands separators, and dates as numbers. {as_labels}"
        )
    if column.counts[numbers].sum() > column.counts[words].sum() or numbers.sum() > 2 * words.sum():
        raise PredconfError(
            f"{column.quote(words)}, among numbers. Correct it, or give it to --na if it means "
            f"missing. {as_labels}"
        )
