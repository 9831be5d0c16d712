"""These readers take files other than text. Each indexes the rows by their number in the file."""

from __future__ import annotations

import codecs
import re
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa

from predconf._base import PredconfError, nearest, quoted
from predconf._cli.cells import MERGED, UNSTORED
from predconf._cli.header import WantedColumns, header_rows
from predconf._foreign_internals import stored_cells

UNREADABLE_IN_R = (
    "it holds something besides plain data, such as a function, a table or a column of raw "
    "bytes. Save the data frame without that, with saveRDS()"
)
# pyreadstat decodes with iconv, which spells these encodings otherwise than Python does.
_ICONV_NAMES = {"mac-roman": "macintosh", "utf-8-sig": "utf-8", "iso2022-jp": "iso-2022-jp"}


def _filled_cells(sheet: Any) -> dict[int, dict[int, Any]]:
    """Return the values of the cells that have one, by row and then by column."""
    rows: dict[int, dict[int, Any]] = defaultdict(dict)
    for (row, column), cell in stored_cells(sheet).items():
        if cell.value is not None:
            rows[row][column] = cell.value
    return rows


def _asks_for_recalculation(path: Path) -> bool:
    """Read the workbook's own setting. openpyxl reports True also where the file has none."""
    with ZipFile(path) as archive:
        parts = [name for name in archive.namelist() if re.fullmatch(r"xl/workbook\d*\.xml", name)]
        pattern = rb"""fullCalcOnLoad=["'](1|true)"""
        return any(re.search(pattern, archive.read(name)) for name in parts)


def _mark_uncalculated(path: Path, sheet: Any, rows: dict[int, dict[int, Any]]) -> None:
    """Mark the formulas that were never calculated.

    They look like empty cells, unless the formulas are loaded. Some writers store 0 for each
    instead, and ask for a recalculation.
    """
    import openpyxl

    placeholders = (None, 0) if _asks_for_recalculation(path) else (None,)
    if not any(cell.value in placeholders for cell in stored_cells(sheet).values()):
        return
    typed = stored_cells(openpyxl.load_workbook(path)[sheet.title])
    formulas = {at: cell.value for at, cell in typed.items() if cell.data_type == "f"}
    calculated = any(sheet.cell(*at).value not in placeholders for at in formulas)
    for at, formula in formulas.items():
        cell = sheet.cell(*at)
        empty_text = calculated and cell.value is None and cell.data_type != "n"
        if cell.value in placeholders and not empty_text:
            # An array formula stands in the first cell of the range that it fills.
            filled = openpyxl.worksheet.cell_range.CellRange(
                getattr(formula, "ref", cell.coordinate)
            )
            for row, column in filled.cells:
                if (row, column) in typed:
                    rows[row][column] = UNSTORED


def _mark_merged(sheet: Any, rows: dict[int, dict[int, Any]], header_row: int) -> None:
    """Mark the cells of each merged block but its first, which alone holds the value."""
    for block in sheet.merged_cells.ranges:
        is_note = block.min_row == block.max_row and len(rows.get(block.min_row, ())) <= 1
        if not is_note:
            for row, column in islice(block.cells, 1, None):
                if row > header_row:
                    rows[row][column] = MERGED


def read_workbook(path: Path, options: Namespace, wanted: WantedColumns) -> pd.DataFrame:
    """Read the sheet whose header holds most of the wanted columns."""
    import openpyxl  # pandas would give merged cells and errors such as #REF! as empty cells

    book = {sheet.title: sheet for sheet in openpyxl.load_workbook(path, data_only=True).worksheets}
    if options.sheet not in (None, *book):
        raise PredconfError(f"No sheet {options.sheet!r}. {nearest(options.sheet, book)}")
    sheets = {name: _filled_cells(book[name]) for name in book if options.sheet in (None, name)}
    scores = {
        (name, row + 1): (wanted.score(rows.get(row + 1, {}).values()),)
        for name, rows in sheets.items()
        for row in header_rows(options.skip_rows)
    }
    top = next((list(rows[min(rows)].values()) for rows in sheets.values() if rows), "")
    name, first = best = wanted.best(scores, top, "--sheet and --skip-rows")
    if len(rivals := {key[0]: 1 for key, score in scores.items() if score == scores[best]}) > 1:
        raise PredconfError(f"Sheets {quoted(rivals)} have the same columns. Choose with --sheet.")
    sheet = book[name]
    rows = sheets[name]
    _mark_uncalculated(path, sheet, rows)
    _mark_merged(sheet, rows, first)
    columns = range(1, max(rows[first]) + 1)
    below = sorted(row for row in rows if row > first)
    cells = [list(map(rows[row].get, columns)) for row in below]
    return pd.DataFrame(
        cells, below, [rows[first].get(column, "") for column in columns], dtype=object
    )


def _typed(body: pd.DataFrame, value_labels: dict[str, dict[Any, str]]) -> pd.DataFrame:
    """Number the rows from 1, and mark the table as one whose file stores each column's type."""
    body = body.reset_index(drop=not any(body.index.names), allow_duplicates=True)
    body.index += 1
    body.attrs = {"value_labels": value_labels}
    return body


def _from_arrow(body: pd.DataFrame) -> pd.DataFrame:
    """Turn Arrow's unordered categorical columns into text.

    Programs store their levels in order of first appearance, which has no meaning.
    """
    body = _typed(body, {})
    for name, cells in body.select_dtypes("category").items():
        body[name] = cells if cells.cat.ordered else cells.cat.rename_categories(str).astype(object)
    return body


def read_statistical(path: Path, options: Namespace, _: WantedColumns) -> pd.DataFrame:
    """Read a Stata, SPSS or SAS file, with its value labels."""
    import pyreadstat  # which turns declared missing-value codes into NaN

    kind = path.suffix.lower()[1:].replace("xpt", "xport").replace("zsav", "sav")
    encoding = options.encoding and codecs.lookup(options.encoding).name.replace("_", "-")
    encoding = _ICONV_NAMES.get(encoding, encoding)
    body, metadata = getattr(pyreadstat, f"read_{kind}")(str(path), encoding=encoding)
    return _typed(body, metadata.variable_value_labels)


def _r_column(values: Any, metadata: dict[str, Any]) -> pd.Series:
    """Convert an R vector by its attributes: class, levels and declared missing values."""
    if not hasattr(values, "dtype") or values.size != len(values):
        return pd.Series([[]])  # stands for a matrix or a list, which is refused if it is used
    classes = list(metadata.get("class", ()))
    values = getattr(values, "values", values).ravel()
    if "integer64" in classes:
        return pd.Series(values.view("i8"), dtype="Int64").replace(-(2**63), pd.NA)
    cells = pd.Series(values)
    if "factor" in classes:
        levels = ["<NA>" if level is None else level for level in metadata["levels"]]
        codes = cells.fillna(0).astype(int) - 1
        return pd.Series(pd.Categorical.from_codes(codes, levels, "ordered" in classes))
    if "Date" in classes or "POSIXct" in classes:
        return pd.to_datetime(cells, unit="D" if "Date" in classes else "s", errors="coerce")
    cells = cells.mask(cells.between(*metadata["na_range"])) if "na_range" in metadata else cells
    return cells.mask(cells.isin(metadata["na_values"])) if "na_values" in metadata else cells


def _r_frame(columns: dict[str, Any], frame: dict[str, Any]) -> pd.DataFrame:
    """Convert an R data frame, given its columns and its attributes."""
    cells = []
    value_labels = {}
    for name in frame["names"]:
        column: Any = columns[name] if type(columns[name]) is tuple else (columns[name], {})
        values, metadata = column
        cells.append(_r_column(values, metadata).rename(str(name)))
        if hasattr(labels := metadata.get("labels"), "to_series"):  # rdata drops the labels of text
            value_labels[name] = {code: text for text, code in labels.to_series().items()}
    return _typed(pd.concat(cells, axis=1), value_labels)


def _r_sequence(state: Any) -> tuple[Any, Any]:
    """Expand a sequence that R stored as its length, start and step. rdata cuts n:1 short."""
    from rdata.parser import DEFAULT_ALTREP_MAP

    length, start, step = map(int, state.value)
    metadata, _ = DEFAULT_ALTREP_MAP[b"compact_intseq"](state)
    return metadata, (start + step * np.arange(length)).astype(np.int32)


def read_r(path: Path, options: Namespace, _: WantedColumns) -> pd.DataFrame:
    """Read the one data frame of an .rds or .RData file."""
    import rdata

    # Columns of these classes keep their attributes. Any other is its bare values.
    kept = ("factor", "haven_labelled", "labelled", "integer64", "Date", "POSIXct")
    classes: Any = {**dict.fromkeys(kept, lambda *column: column), "data.frame": _r_frame}
    compact = {**rdata.parser.DEFAULT_ALTREP_MAP, b"compact_intseq": _r_sequence}
    parsed = rdata.parser.parse_file(path, altrep_constructor_dict=compact)
    try:
        found = rdata.conversion.convert(parsed, classes, default_encoding=options.encoding)
    except UnicodeError:
        raise
    except (AssertionError, AttributeError, KeyError, NotImplementedError, TypeError, ValueError):
        # The file was parsed, so it is not damaged.
        raise PredconfError(f"Cannot read {options.file!r}: {UNREADABLE_IN_R}.") from None
    single = path.suffix.lower() == ".rds"
    frames = [
        item for item in ([found] if single else found.values()) if isinstance(item, pd.DataFrame)
    ]
    if len(frames) != 1:
        raise PredconfError(f"The file has {len(frames)} data frames. Save one, with saveRDS().")
    return frames[0]


READERS: dict[str, Callable[..., pd.DataFrame]] = {
    **dict.fromkeys((".xlsx", ".xlsm"), read_workbook),
    **dict.fromkeys((".parquet", ".pq"), lambda path, *_: _from_arrow(pd.read_parquet(path))),
    **dict.fromkeys((".feather", ".arrow"), lambda path, *_: _from_arrow(pd.read_feather(path))),
    ".arrows": lambda path, *_: _from_arrow(pa.ipc.open_stream(path).read_pandas()),
    **dict.fromkeys((".dta", ".sav", ".zsav", ".sas7bdat", ".xpt"), read_statistical),
    **dict.fromkeys((".rds", ".rda", ".rdata"), read_r),
}
