"""Files other than text. Each reader returns the rows, indexed by their number in the file."""

from __future__ import annotations

import codecs
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from predconf._base import PredconfError, nearest, quoted
from predconf._cli.cells import MERGED, UNSTORED
from predconf._cli.header import Wanted, header_rows


def _filled_cells(sheet: Any) -> dict[int, dict[int, Any]]:
    """By row and column. sheet.values would make every cell up to the last formatted one."""
    rows: dict[int, dict[int, Any]] = defaultdict(dict)
    for (row, column), cell in sheet._cells.items():
        if cell.value is not None:
            rows[row][column] = cell.value
    return rows


def read_workbook(path: Path, options: Namespace, wanted: Wanted) -> pd.DataFrame:
    import openpyxl  # pandas would give merged cells and errors such as #REF! as empty cells

    book = {x.title: x for x in openpyxl.load_workbook(path, data_only=True).worksheets}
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
    sheet, rows = book[name], sheets[name]
    # A formula that was never computed looks like an empty cell, unless formulas are loaded.
    if any(cell.value is None for cell in sheet._cells.values()):
        typed = openpyxl.load_workbook(path)[name]._cells
        formulas = [sheet.cell(*at) for at in typed if typed[at].data_type == "f"]
        computed = any(cell.value is not None for cell in formulas)  # then "" is a stored value
        for cell in formulas:
            if cell.value is None and (cell.data_type == "n" or not computed):
                rows[cell.row][cell.column] = UNSTORED
    for row, column in (at for merged in sheet.merged_cells.ranges for at in merged.left[1:]):
        rows[row][column] = MERGED
    columns, below = range(1, max(rows[first]) + 1), sorted(x for x in rows if x > first)
    cells = [list(map(rows[row].get, columns)) for row in below]
    return pd.DataFrame(cells, below, [rows[first].get(x, "") for x in columns], dtype=object)


def _typed(body: pd.DataFrame, value_labels: dict[str, dict[Any, str]]) -> pd.DataFrame:
    body = body.reset_index(drop=not any(body.index.names), allow_duplicates=True)
    body.index += 1
    body.attrs = {"value_labels": value_labels}
    return body


def _from_arrow(body: pd.DataFrame) -> pd.DataFrame:
    """Writers list an unordered dictionary as the rows come, so its order means nothing."""
    for name, cells in (body := _typed(body, {})).select_dtypes("category").items():
        body[name] = cells if cells.cat.ordered else cells.cat.rename_categories(str).astype(object)
    return body


def read_statistical(path: Path, options: Namespace, _: Wanted) -> pd.DataFrame:
    import pyreadstat  # which turns declared missing-value codes into NaN

    kind = path.suffix.lower()[1:].replace("xpt", "xport").replace("zsav", "sav")
    encoding = options.encoding and codecs.lookup(options.encoding).name  # as iconv spells it
    body, about = getattr(pyreadstat, f"read_{kind}")(str(path), encoding=encoding)
    return _typed(body, about.variable_value_labels)


def _r_column(values: Any, about: dict[str, Any]) -> pd.Series:
    if not hasattr(values, "dtype") or values.size != len(values):
        return pd.Series([[]])  # stands for a matrix or a list, which is refused if it is used
    classes, values = list(about.get("class", ())), getattr(values, "values", values).ravel()
    if "integer64" in classes:
        return pd.Series(values.view("i8"), dtype="Int64").replace(-(2**63), pd.NA)
    cells = pd.Series(values)
    if "factor" in classes:
        levels = ["<NA>" if level is None else level for level in about["levels"]]
        codes = cells.fillna(0).astype(int) - 1
        return pd.Series(pd.Categorical.from_codes(codes, levels, "ordered" in classes))
    if "Date" in classes or "POSIXct" in classes:
        return pd.to_datetime(cells, unit="D" if "Date" in classes else "s", errors="coerce")
    cells = cells.mask(cells.between(*about["na_range"])) if "na_range" in about else cells
    return cells.mask(cells.isin(about["na_values"])) if "na_values" in about else cells


def _r_frame(columns: dict[str, Any], frame: dict[str, Any]) -> pd.DataFrame:
    cells, value_labels = [], {}
    for name in frame["names"]:
        column: Any = columns[name] if type(columns[name]) is tuple else (columns[name], {})
        values, about = column
        cells.append(_r_column(values, about).rename(str(name)))
        if hasattr(labels := about.get("labels"), "to_series"):  # rdata drops the labels of text
            value_labels[name] = {code: text for text, code in labels.to_series().items()}
    return _typed(pd.concat(cells, axis=1), value_labels)


def read_r(path: Path, options: Namespace, _: Wanted) -> pd.DataFrame:
    import rdata

    # Columns of these classes keep their attributes. Any other is its bare values.
    kept = ("factor", "haven_labelled", "labelled", "integer64", "Date", "POSIXct")
    classes: Any = {**dict.fromkeys(kept, lambda *column: column), "data.frame": _r_frame}
    read = rdata.read_rds if (single := path.suffix.lower() == ".rds") else rdata.read_rda
    found: Any = read(path, constructor_dict=classes, default_encoding=options.encoding)
    frames = [x for x in ([found] if single else found.values()) if isinstance(x, pd.DataFrame)]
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
