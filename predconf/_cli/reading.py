"""From a file to the columns that the formula and the flags name."""

from __future__ import annotations

import csv
import io
import os
import re
import warnings
from argparse import Namespace
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import PredconfError, nearest, quoted
from predconf._cli.cells import CellReader
from predconf._cli.header import Wanted, fold

_WORKBOOKS = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".mat", ".rds", ".rdata", ".sav", ".dta", ".gz", ".zip")
_SEPARATORS = ",;\t| "
_HEADER_ROWS = 50  # how far down the header is looked for
_SUMMARY_ROW = re.compile(r"((grand|sub) ?)?(totals?|sum|mean|average|median)\b.{0,12}")


def _load(path: Path, read: Callable[[], Any]) -> Any:
    """Each library has its own errors for a damaged file, and they share no base class."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # of styles that it drops
            return read()
    except UnicodeError:
        reason = (
            "it is not text in the expected encoding. Give --encoding, such as cp1252 "
            "(Excel on Windows) or utf-16"
        )
    except MemoryError:
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        if isinstance(error, LookupError) and "encoding" in reason:
            reason += ". Check --encoding"
        elif not isinstance(error, OSError):
            reason = f"it is damaged, or not a {path.suffix} file ({reason[:80]})"
    raise PredconfError(f"Cannot read {str(path)!r}: {reason}.")


def _header_rows(options: Namespace, count: int) -> range:
    if options.skip_rows is None:
        return range(min(count, _HEADER_ROWS))
    if options.skip_rows >= count:
        raise PredconfError(f"--skip-rows {options.skip_rows} leaves nothing of the file.")
    return range(options.skip_rows, options.skip_rows + 1)


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _blank(grid: pd.DataFrame) -> np.ndarray:
    """Rows with nothing in them. Each column is looked at only where those before were empty."""
    rows = np.arange(len(grid))
    for _, column in grid.items():
        cells = column.iloc[rows]
        rows = rows[(cells.isna() | (cells.astype(str).str.strip() == "")).to_numpy()]
        if not len(rows):
            break
    return np.isin(np.arange(len(grid)), rows)


def _read_text(path: Path, options: Namespace, wanted: Wanted) -> pd.DataFrame:
    text = _load(path, lambda: path.read_text(options.encoding)).removeprefix("\ufeff")
    if not text.strip():
        raise PredconfError(f"{str(path)!r} is empty.")
    lines = list(islice(io.StringIO(text), _HEADER_ROWS + (options.skip_rows or 0)))
    scores = {
        (row, separator): wanted.score(_split(lines[row], separator))
        for separator in options.sep or _SEPARATORS
        for row in _header_rows(options, len(lines))
    }
    row, separator = max(scores, key=scores.__getitem__)
    if not scores[row, separator]:
        raise wanted.missing_header(lines[row].strip(), "or --sep, --skip-rows and --encoding")
    # Emptied, not skipped: a stray quote in a title would swallow the lines below it.
    text = "\n" * row + text[sum(map(len, lines[:row])) :]
    advice = (
        f"Check its quotes and decimal commas, or --sep and --skip-rows (read as {separator!r}, "
        f"with the header on line {row + 1})."
    )
    try:
        # Only the Python engine tells a line that is short from one whose last cells are empty.
        grid = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            header=None,
            skiprows=row,
            dtype=object,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            engine="python",
        )
    except (pd.errors.ParserError, csv.Error) as error:
        reason = str(error).split(". ")[0]
        raise PredconfError(f"The file is not a regular table: {reason}. {advice}") from None
    grid.index += row + 1
    grid = grid[~_blank(grid)]
    named = [place for place, name in grid.iloc[0].items() if name.strip()]
    if (short := grid[named[-1]].isna()).any():
        raise PredconfError(
            f"Row {short.idxmax()} has {grid.loc[short.idxmax()].count()} fields and the header "
            f"{named[-1] + 1}. Complete or delete it, or check --sep and --skip-rows."
        )
    return grid


def _read_workbook(path: Path, options: Namespace, wanted: Wanted) -> pd.DataFrame:
    settings = {"header": None, "dtype": object, "keep_default_na": False, "engine": "openpyxl"}
    sheets = _load(path, lambda: pd.read_excel(path, sheet_name=None, **settings))
    if options.sheet is not None:
        if options.sheet not in sheets:
            raise PredconfError(f"No sheet {options.sheet!r}. {nearest(options.sheet, sheets)}")
        sheets = {options.sheet: sheets[options.sheet]}
    scores = {
        (name, row): wanted.score(sheet.iloc[row])
        for name, sheet in sheets.items()
        if len(sheet) > (options.skip_rows or 0)
        for row in _header_rows(options, len(sheet))
    }
    if not scores:
        raise PredconfError(f"{str(path)!r} has no rows to read. Check --sheet and --skip-rows.")
    name, row = best = max(scores, key=scores.__getitem__)
    if not scores[best]:
        first = ", ".join(map(str, sheets[name].iloc[row]))
        raise wanted.missing_header(first, "or --sheet and --skip-rows")
    rivals = dict.fromkeys(key[0] for key, score in scores.items() if score == scores[best])
    if len(rivals) > 1:
        raise PredconfError(f"Sheets {quoted(rivals)} have the same columns. Choose with --sheet.")
    grid = sheets[name].iloc[row:]
    grid.index += 1
    return grid[~_blank(grid)]


def _refuse_summary_row(body: pd.DataFrame) -> None:
    """A row of totals under the data would be fitted as one more subject."""
    for row in body.index[-3:]:
        for place, cell in body.loc[row].items():
            if _SUMMARY_ROW.fullmatch(fold(cell)) and (body[place] == cell).sum() == 1:
                raise PredconfError(f"Row {row} is a summary ({cell!r}), not data. Delete it.")


def _check_flags_apply(ending: str, options: Namespace) -> None:
    given = {"--sheet": options.sheet is not None and ending not in _WORKBOOKS}
    given["--sep"] = options.sep is not None and ending in _WORKBOOKS + _PARQUET
    given["--skip-rows"] = options.skip_rows is not None and ending in _PARQUET
    for flag in filter(given.get, given):
        raise PredconfError(f"{flag} does not apply to a {ending or 'text'} file.")


def read_data(options: Namespace, wanted: Wanted) -> pd.DataFrame:
    """Rows are indexed by their number in the file, which is how messages refer to them."""
    path = Path(os.path.expanduser(options.file))
    ending = path.suffix.lower()
    if ending in _OTHER_FORMATS:
        raise PredconfError(f"{ending} files are not read. Save it as .csv, .xlsx or .parquet.")
    _check_flags_apply(ending, options)
    if ending in _PARQUET:
        body = _load(path, lambda: pd.read_parquet(path, engine="pyarrow"))
        if any(body.index.names):
            body = body.reset_index(allow_duplicates=True)
        header = list(map(str, body.columns))
        body.index = pd.RangeIndex(1, len(body) + 1)
    else:
        grid = (_read_workbook if ending in _WORKBOOKS else _read_text)(path, options, wanted)
        header, body = list(map(str, grid.iloc[0])), grid.iloc[1:]
        _refuse_summary_row(body)
    if body.empty:
        raise PredconfError(f"{str(path)!r} has a header but no rows.")
    places = wanted.places(header)
    used = {name: body.iloc[:, place] for name, place in places.items()}
    reader = CellReader(options, body)
    columns = {x: reader.read(x, cells, x in wanted.labels) for x, cells in used.items()}
    # The other names stay, as empty columns, so that a misspelling gets its suggestion.
    others = [x.strip() for i, x in enumerate(header) if i not in places.values() and x.strip()]
    nothing = pd.Series(np.nan, body.index)
    return pd.DataFrame(dict.fromkeys(others, nothing) | columns, copy=False)
