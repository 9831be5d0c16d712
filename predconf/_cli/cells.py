"""This module reads cells as numbers or labels.

Labels are the levels of a factor. Where cells could mean two things, an error names the flag that
decides.
"""

from __future__ import annotations

import re
from argparse import Namespace
from collections import defaultdict
from contextlib import suppress
from decimal import Decimal
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from predconf._base import Array, PredconfError, quoted, warn
from predconf._cli.header import WantedColumns, normalized
from predconf._formula.syntax.nodes import spell
from predconf._present.markup import printable

TEXT = pd.ArrowDtype(pa.string())
MERGED = "<merged with another cell>"
UNSTORED = "<a formula with no stored value>"
# What R, MATLAB, pandas and Excel write for a missing value.
_MISSING = {"", "NA", "NaN", "nan", "<NA>", "#N/A", "<missing>", "<undefined>"}
# Among numbers these too can only mean missing; among labels they may be real.
_PERHAPS_MISSING = r"(?i)n/?a|n\.a\.|nan|null|[.?–—]|--?|#(div/0!|value!|ref!|num!|name\?|null!)"
_NUMBER = r"[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]{1,4})?|[-+]?[iI]nf"
# A number with thousands separators, whose marks take the place of %s.
_GROUPED = r"[-+]?[1-9]\d{0,2}(?:[%s]\d{3})+"
# Text that starts like a number, perhaps after a sign, a bracket or a currency symbol.
_DECORATED = r"[-+(<>~'$€£¥ ]*[.,]?\d"
# A number with a currency symbol, a percent sign or thousands separators.
_MARKED = r"[-+(]*(?:[$€£¥] ?[-\d.,' ]+|[\d.,' ]+[%$€£¥]|\d+(?:[.,' ]\d{3})+[.,]?\d*)\)?"
_FOOTER_ROWS = 12


def _tidy(cell: Any) -> Any:
    """Remove stray spaces and invisible characters from text. Other cells stay as they are."""
    if isinstance(cell, str) and not (cell.isascii() and cell.isprintable()):
        cell = re.sub("[\xad\u200b\u200e\u200f\u2060\ufeff]", "", printable(cell)).replace("−", "-")
    return " ".join(cell.split()) if isinstance(cell, str) else cell


def _refuse(cells: pd.Series, rest: str) -> None:
    """Raise an error that quotes the first of these cells, if there is one."""
    if len(cells):
        raise PredconfError(f"{_quote(cells)}{rest}")


def _quote(cells: pd.Series) -> str:
    return f"Column {cells.name!r} has {str(cells.iloc[0])[:40]!r} in row {cells.index[0]}"


def _sort_key(label: str) -> tuple[bool, Any]:
    """Sort numbers by value, and then words. Labels with the same key count as similar."""
    number = re.fullmatch(_NUMBER, label)
    return not number, Decimal(label.replace(",", ".")) if number else normalized(label).replace(
        " ", ""
    )


def _certainly_decimal(text: str) -> bool:
    """Say whether this is a number whose point or comma cannot separate thousands."""
    return bool(re.fullmatch(_NUMBER, text) and not re.fullmatch(_GROUPED % ".,", text))


class CellReader:
    """This reader turns a file's columns into numbers or factors, as the flags direct."""

    def __init__(self, options: Namespace, body: pd.DataFrame, value_labels: Any) -> None:
        self._options = options
        self._body = body
        self._value_labels = value_labels
        self._codes = set(map(_tidy, options.na))  # the user's missing-value codes
        self._real = set(map(_tidy, options.not_na))  # what the user says is not missing
        self._missing = self._codes | (_MISSING - self._real)
        self._numeric_codes = [float(key) for word, key in map(_sort_key, self._codes) if not word]
        self._decimal = options.decimal or {".": ",", ",": "."}.get(options.thousands)
        if self._decimal and self._decimal == options.thousands:
            raise PredconfError("--decimal and --thousands must be different marks.")

    def read(self, name: str, cells: pd.Series, wanted: WantedColumns) -> pd.Series:
        """Return one column as numbers or labels, with its missing-value codes as missing."""
        value_labels = (self._value_labels or {}).get(cells.name)
        cells = cells.rename(name)
        as_labels = name in wanted.labels
        if isinstance(cells.dtype, pd.CategoricalDtype):
            coded = [
                level for level in cells.cat.categories if self._is_missing_code(_tidy(str(level)))
            ]
            return cells.cat.remove_categories(coded)
        if cells.dtype.kind in "fiu":
            cells = self._without_numeric_codes(cells)
        if value_labels and name == wanted.imputations:
            return _imputation_numbers(cells, value_labels)
        if value_labels:
            cells = self._apply_value_labels(cells, value_labels, name in wanted.coded)
        if cells.dtype.kind not in "OU" or cells.dtype == "category":
            return cells
        if cells.dtype == TEXT and not as_labels:
            with suppress(pa.ArrowInvalid):  # plain numbers need no look at each value
                return self._numbers(cells)
        try:
            codes, values = pd.factorize(cells, use_na_sentinel=False)
        except TypeError:
            raise PredconfError(f"Column {name!r} must hold single values, not lists.") from None
        # Each distinct value is looked at once, under the number of its first row.
        rows = cells.index[~pd.Series(codes).duplicated()]
        distinct = pd.Series(list(map(_tidy, values.tolist())), rows, object, name)
        distinct[distinct.isna()] = ""
        return self._read_distinct(distinct, codes, as_labels).iloc[codes].set_axis(cells.index)

    def _is_missing_code(self, label: str) -> bool:
        is_word, key = _sort_key(label)
        return label in self._codes or (not is_word and float(key) in self._numeric_codes)

    def _without_numeric_codes(self, numbers: pd.Series) -> pd.Series:
        """Make the codes of --na missing, in the precision that the column was stored in."""
        if not self._numeric_codes:
            return numbers
        values = numbers.to_numpy(float, na_value=np.nan)
        codes = np.array(self._numeric_codes)
        with np.errstate(over="ignore"):
            if numbers.dtype == np.float16:
                codes = codes.astype(np.float16)
            elif numbers.dtype.kind == "f" and np.array_equal(
                values, values.astype(np.float32), equal_nan=True
            ):
                # Single precision holds 999.9 as 999.900024, also after it is widened again.
                codes = codes.astype(np.float32)
        return numbers.mask(np.isin(values, codes))

    def _apply_value_labels(self, cells: pd.Series, labels: Any, coded: bool) -> pd.Series:
        """Turn Stata's or SPSS's labelled codes into a factor, unless `coded` wants codes."""
        cells = cells.mask(
            cells.isin([code for code in labels if {code, _tidy(labels[code])} & self._codes])
        )
        labelled = cells[cells.isin(list(labels))].dropna()
        flag = "add --ignore-value-labels"
        if labelled.empty or self._options.ignore_value_labels:
            return cells
        code = labelled.iloc[0]
        factor = cells.astype("category")
        if len(labelled) < cells.count() and not isinstance(code, str):
            for code in labelled.unique():
                if f"{code:.15g}" not in self._real:
                    _refuse(
                        labelled[labelled == code],
                        f", labelled {labels[code]!r}, among unlabelled numbers. If that means "
                        f"missing, add --na={code:.15g}; if it is a number, add "
                        f"--not-na={code:.15g}. To read every column as its codes, {flag}.",
                    )
            return cells
        if coded:
            warn(f"Column {cells.name!r} is read as its codes, which the formula uses as numbers.")
            return cells
        warn(f"Column {cells.name!r} is read as its value labels. For its codes, {flag}.")
        if isinstance(code, str):
            return cells.replace(labels)
        names = [labels[code] for code in factor.cat.categories]
        if len(set(names)) < len(names):
            return factor
        # Of two labels the later is the event, as in text. The codes 0 and 1 say which it is.
        by_label = len(names) == 2 and list(factor.cat.categories) != [0, 1]
        order = sorted(names, key=_sort_key) if by_label else names
        return factor.cat.rename_categories(names).cat.reorder_categories(order)

    def _numbers(self, cells: pd.Series) -> pd.Series:
        """Parse the cells as numbers. It raises ArrowInvalid if one is neither that nor missing."""
        texts = cells.astype(str).astype(TEXT) if cells.dtype == object else cells.str.strip()
        if (missing := texts.isin(self._missing)).any():
            texts = texts.mask(missing)
        # A workbook's numeric cells have no decimal mark that could be misread.
        written = cells.map(type).eq(str) if cells.dtype == object else True
        if mark := self._options.thousands:
            grouped = written & texts.str.fullmatch(rf"{_GROUPED % mark}(?:[^{mark}\d]\d*)?")
            texts = texts.mask(grouped.fillna(False), texts.str.replace(mark, ""))
        found = {mark: written & texts.str.contains(mark, regex=False, na=False) for mark in ".,"}
        marks = [mark for mark in found if found[mark].any()]
        pointed = texts.str.replace(",", ".") if "," in marks else texts
        numbers = pa.array(pointed).cast(pa.float64()).to_numpy(zero_copy_only=False)
        numbers = pd.Series(numbers, cells.index)
        for mark in marks:
            if (self._decimal or marks[0]) != mark:
                advice = "Save the file with one decimal mark, or give --thousands."
                _refuse(texts[found[mark]], f", but its decimal mark is another. {advice}")
            if self._decimal or any(map(_certainly_decimal, texts[found[mark]])):
                continue
            # 1.686 beside 454 is doubtful in any file.
            mixed = numbers[~found[mark].to_numpy(bool)].abs().max() >= 10
            if mixed or self._file_marks - {mark} or (mark == "," and not self._file_marks):
                advice = f"Add --decimal {mark!r} or --thousands {mark!r}."
                _refuse(texts[found[mark]], f", which may mark decimals or thousands. {advice}")
        return self._without_numeric_codes(numbers)

    @cached_property
    def _file_marks(self) -> set[str]:
        """These marks are decimal beyond doubt in the first rows, as in 0.25 or 1,5."""
        cells = (
            cell.strip()
            for cell in self._body.iloc[:200, :100].to_numpy().flat
            if type(cell) is str
        )
        return set("".join(filter(_certainly_decimal, cells))) & set(".,")

    def _read_distinct(self, cells: pd.Series, codes: Array, as_labels: bool) -> pd.Series:
        """Read a column's distinct values. `codes` gives the position of each row's value."""
        texts = cells.map(str).astype(object)
        counts = np.bincount(codes)
        _refuse(texts[texts == MERGED], ", which leaves it empty. Unmerge and fill the cells.")
        _refuse(texts[texts == UNSTORED], ". Save the workbook from Excel, or clear the cell.")
        missing = texts.isin(self._missing)
        if self._numeric_codes:
            missing |= texts.map(_sort_key).isin([_sort_key(code) for code in self._codes])
        maybe_missing = texts.str.fullmatch(_PERHAPS_MISSING) & ~texts.isin(self._real) & ~missing
        with suppress(pa.ArrowInvalid):
            numbers = self._numbers(cells.mask(missing | maybe_missing, ""))
            typed_as_text = self._value_labels is not None and (cells == texts).all()
            if typed_as_text and (numbers.dropna() % 1 == 0).all():
                # Codes stored as text stay text, as they would in a data frame.
                return texts.mask(numbers.isna())
            # As labels, 1.1 and 1.10, or long identifiers, would not survive being numbers.
            # Nor would months such as 03.2020 keep their order.
            months = texts.str.fullmatch(r"0\d\.\d{4}").any()
            if not as_labels or (numbers.dropna().is_unique and not months):
                return numbers
        if not as_labels:
            _refuse_damaged_numbers(
                texts[~missing & ~maybe_missing], counts[~missing & ~maybe_missing]
            )
        for text in texts[maybe_missing]:
            advice = f"missing, with --na={text!r}, or a label, with --not-na={text!r}."
            _refuse(texts[maybe_missing], f". Say whether that is {advice}")
        if "NA" not in self._codes and len(assumed := texts[missing & (texts == "NA")]):
            warn(f"{_quote(assumed)}, read as missing. If it is a label, add --not-na NA.")
        if not missing.iloc[0] and 2 < len(texts) == counts[texts != ""].sum() + 1 < len(codes) / 2:
            advice = "If they were merged cells, fill them in."
            _refuse(texts[texts == ""], f": each label stands once, above empty cells. {advice}")
        return self._labels(texts[~missing], counts[~missing]).reindex(cells.index)

    def _labels(self, texts: pd.Series, counts: Array) -> pd.Series:
        """Make a factor of distinct texts, and refuse or merge those that are nearly the same."""
        totals = pd.Series(counts).groupby(texts.to_numpy()).sum()
        choice = self._options.similar_labels
        alike = defaultdict(list)
        for text in totals.sort_values(ascending=False, kind="stable").index:
            alike[_sort_key(text)].append(text)
        for duplicates in (group for group in alike.values() if len(group) > 1 and choice is None):
            raise PredconfError(
                f"Column {texts.name!r} has the labels {quoted(duplicates)}. Say whether they are "
                "the same, with --similar-labels merge, or not, with --similar-labels keep."
            )
        # A label with something stuck to it, as in "Oslo*", is a slip unless there are many.
        seen_once = totals.index[totals == 1]
        for text in seen_once if len(seen_once) <= 3 else ():
            for near in [
                label for label in totals.index[totals > 2] if len(label) > 2 and label in text
            ][:1]:
                warn(f"{_quote(texts[texts == text])} only. Should it be {near!r}?")
        # In R's order, where letter case does not decide which level is the event.
        groups = [alike[key] for key in sorted(alike)]
        groups = (
            [[label] for group in groups for label in sorted(group)] if choice == "keep" else groups
        )
        levels = {text: group[0] for group in groups for text in group}
        labels = texts.map(levels).astype(pd.CategoricalDtype([group[0] for group in groups]))
        if [normalized(group[0]) for group in groups] == ["false", "true"]:
            return (labels == groups[1][0]).astype("boolean")
        return labels


def _imputation_numbers(cells: pd.Series, labels: dict[Any, str]) -> pd.Series:
    """Read the imputation's number. SPSS labels only 0, the original data, in any language."""
    numbers = cells.astype("category")
    names = {code: labels.get(code, str(code)) for code in numbers.cat.categories}
    if list(labels) == [0]:
        names[0] = "Original data"
    return numbers.cat.rename_categories(names) if len(set(names.values())) == len(names) else cells


def _refuse_damaged_numbers(texts: pd.Series, counts: Array) -> None:
    """Refuse numbers with units, separators or a stray word, which would become a factor."""
    numeric = texts.str.fullmatch(_NUMBER)
    as_labels = f"For labels, write C({spell(texts.name)})."
    words = texts[~numeric]
    advice = "Give --thousands, or save it without units, dates as numbers"
    decorated = words[words.str.match(_DECORATED)]
    marked = words[words.str.fullmatch(_MARKED)]
    damaged = decorated if len(decorated) > max(10, len(words) / 2) else marked
    _refuse(damaged, f", which is not a plain number. {advice}. {as_labels}")
    if counts[numeric].sum() > counts[~numeric].sum() or numeric.sum() > 2 * len(words):
        _refuse(words, f", among numbers. Correct it, or if it means missing use --na. {as_labels}")


def refuse_summary_rows(columns: list[pd.Series]) -> None:
    """Refuse a closing row of totals or means, which would be fitted as one more subject."""
    numbers = [column.to_numpy() for column in columns if column.dtype == float][:8]

    @cache
    def statistics(place: int, start: int, stop: int) -> tuple[Array, Array]:
        """Return a column's values in these rows, and seven statistics of them."""
        x = numbers[place][start:stop]
        x = x[np.isfinite(x)] if np.isfinite(x).sum() > 1 else np.zeros(2)
        middle = np.median(x[-20_000:])  # exact only in a small file, where it matters
        return x, np.array([x.sum(), x.mean(), x.std(ddof=1), middle, x.min(), x.max(), len(x)])

    def summarises(row: int, start: int, stop: int) -> bool:
        """Say whether the row's numbers equal statistics of those rows, beyond chance."""
        chance = np.ones(7)  # of matching each statistic by accident
        duplicates = np.ones(stop - start, bool)  # the rows above that equal this one
        for place, value in (
            (i, column[row]) for i, column in enumerate(numbers) if np.isfinite(column[row])
        ):
            above, known = statistics(place, start, stop)
            step = next((10.0**-k for k in range(9) if round(value, k) == value), 1e-9)
            # A total may come from values that were rounded later.
            slack = np.maximum(0.501 * step, [2e-3 * abs(value), *[1e-9 * abs(value)] * 6])
            if not (equal := abs(known - value) <= slack).any():
                return False
            spread = max(known[2], step)
            density = spread / (spread**2 + (value - known[1]) ** 2)
            share = np.mean(abs(above - value) <= step / 2)
            chance[equal] *= np.clip(slack * density, share, 1)[equal]
            duplicates &= numbers[place][start:stop] == value
        return chance.min() < 1e-5 and not duplicates.any()

    size = len(numbers[0]) if numbers else 0
    for row in range(max(5, size - _FOOTER_ROWS), size):
        # A subtotal covers the run of rows whose sums come nearest to it.
        runs = [
            np.nancumsum(column[row - 1 :: -1][:5000]) / column[row]
            for column in numbers
            if abs(column[row]) > 0
        ]
        length = 3 + sum((abs(run[2:] - 1) for run in runs), np.zeros(1)).argmin()
        stops = range(max(5, size - _FOOTER_ROWS), row + 1)
        if summarises(row, int(row - length), row) or any(
            summarises(row, 0, stop) for stop in stops
        ):
            raise PredconfError(
                f"Row {columns[0].index[row]} is a summary of the rows above it, such as their "
                "sum or mean. Delete it and any like it; if it is a subject, move it to the top."
            )
