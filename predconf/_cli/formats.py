"""Files other than text. Each reader returns the rows, indexed by their number in the file."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import PredconfError, nearest, quoted
from predconf._cli.cells import MERGED
from predconf._cli.header import Wanted, header_rows


def read_workbook(path: Path, options: Namespace, wanted: Wanted) -> pd.DataFrame:
    import openpyxl  # pandas would give merged cells and errors such as #REF! as empty cells

    book = {x.title: x for x in openpyxl.load_workbook(path, data_only=True).worksheets}
    if options.sheet not in (None, *book):
        raise PredconfError(f"No sheet {options.sheet!r}. {nearest(options.sheet, book)}")
    sheets = {name: list(book[name].values) for name in book if options.sheet in (None, name)}
    scores = {
        (name, row): (wanted.score(rows[row]),)
        for name, rows in sheets.items()
        for row in header_rows(options.skip_rows, len(rows))
    }
    top = next((rows[0] for rows in sheets.values() if rows), "")
    name, row = best = wanted.best(scores, top, "--sheet and --skip-rows")
    if len(rivals := {key[0]: 1 for key, score in scores.items() if score == scores[best]}) > 1:
        raise PredconfError(f"Sheets {quoted(rivals)} have the same columns. Choose with --sheet.")
    grid = pd.DataFrame(sheets[name], range(1, len(sheets[name]) + 1), dtype=object)
    for merged in book[name].merged_cells.ranges:
        grid.iloc[merged.min_row : merged.max_row, merged.min_col - 1] = MERGED
    return grid.iloc[row + 1 :].set_axis([x or "" for x in sheets[name][row]], axis=1)


def _typed(body: pd.DataFrame, value_labels: dict[str, dict[Any, str]]) -> pd.DataFrame:
    body = body.reset_index(drop=not any(body.index.names), allow_duplicates=True)
    body.index += 1
    body.attrs = {"value_labels": value_labels}
    return body


def _read_statistical(path: Path, *_: object) -> pd.DataFrame:
    import pyreadstat  # which turns declared missing-value codes into NaN

    kind = path.suffix.lower()[1:].replace("xpt", "xport").replace("zsav", "sav")
    body, about = getattr(pyreadstat, f"read_{kind}")(str(path))
    return _typed(body, about.variable_value_labels)


def _r_frame(columns: dict[str, Any], _: object) -> pd.DataFrame:
    frame, value_labels = {}, {}
    for name, column in columns.items():
        values, about = column if isinstance(column, tuple) else (column, {})
        if np.size(values) != len(values) if hasattr(values, "shape") else True:
            values = list(values)  # a matrix or a list, which is refused if it is used
        cells = pd.Series(values.squeeze() if getattr(values, "ndim", 1) > 1 else values)
        missing = cells.isin(about.get("na_values", [])) if about else False
        missing |= cells.between(*about["na_range"]) if "na_range" in about else False
        frame[str(name)] = cells.mask(missing) if about else cells
        if (labels := about.get("labels")) is not None:
            value_labels[name] = {code: text for text, code in labels.to_series().items()}
    return _typed(pd.DataFrame(frame), value_labels)


def _read_r(path: Path, *_: object) -> pd.DataFrame:
    import rdata

    # rdata alone would drop haven's labels and missing codes, and take bit64's bits for floats.
    classes: Any = {**rdata.conversion.DEFAULT_CLASS_MAP, "data.frame": _r_frame}
    classes["haven_labelled"] = lambda values, about: (values, about)
    classes["integer64"] = lambda values, _: np.ma.masked_equal(values.view("i8"), -(2**63))
    single = path.suffix.lower() == ".rds"
    found: Any = (rdata.read_rds if single else rdata.read_rda)(path, constructor_dict=classes)
    frames = [x for x in ([found] if single else found.values()) if isinstance(x, pd.DataFrame)]
    if len(frames) != 1:
        raise PredconfError(f"The file has {len(frames)} data frames. Save one, with saveRDS().")
    return frames[0]


READERS: dict[str, Callable[..., pd.DataFrame]] = {
    **dict.fromkeys((".xlsx", ".xlsm"), read_workbook),
    **dict.fromkeys((".parquet", ".pq"), lambda path, *_: _typed(pd.read_parquet(path), {})),
    **dict.fromkeys((".feather", ".arrow"), lambda path, *_: _typed(pd.read_feather(path), {})),
    **dict.fromkeys((".dta", ".sav", ".zsav", ".sas7bdat", ".xpt"), _read_statistical),
    **dict.fromkeys((".rds", ".rda", ".rdata"), _read_r),
}
