"""This module writes a report's tables, unrounded and whole, as a workbook or a CSV file."""

from __future__ import annotations

import csv
import gc
import math
import re
import sys
from collections.abc import Iterator, Sequence
from io import BytesIO, StringIO
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import PredconfError
from predconf._present.document import Section
from predconf._present.markup import printable
from predconf._present.report.layout import report_parts
from predconf._present.tables import ReportTable, format_cell, row_label

_MOST_SHEET_ROWS, _LONGEST_SHEET_NAME = 1_048_575, 31  # Excel's limits
_WIDEST_COLUMN = 90


def _tables(sections: Sequence[Section]) -> list[ReportTable]:
    """List the tables as a report numbers them. A last one holds the words, so no flag is lost."""
    words = []
    for section in sections:
        summary = section.summary
        words.append(("analysis", summary.title))
        if summary.finding:
            words.append(("finding", summary.finding))
        words += [
            ("flag", f"{flag.check}: {flag.problem} {flag.advice}") for flag in summary._open_flags
        ]
        words += [
            ("note", part) for part in (*summary.body, *summary.notes) if isinstance(part, str)
        ]
        if section.methods:
            words.append(("methods", section.methods))
    frame = pd.DataFrame(words, columns=["kind", "text"]).set_index("kind")
    tables = [part for part in report_parts(sections) if isinstance(part, ReportTable)]
    tables += [section.numbers for section in sections if section.numbers]
    return [*tables, ReportTable("Findings, flags and notes", frame)]


def _value(value: Any) -> float | str | None:
    """Give a cell as a finite number, as text, or as None where it is empty."""
    value = value.item() if isinstance(value, np.number) else value
    if isinstance(value, int | float) and not isinstance(value, bool):
        return None if math.isnan(value) else str(value) if math.isinf(value) else value
    return None if value is pd.NA else printable(format_cell(value)) or None


def _lines(table: ReportTable) -> Iterator[list[Any]]:
    """Yield a table's headings, and then each of its rows."""
    yield list(map(printable, table.headings))
    for label, *values in table.frame.itertuples(name=None):
        yield [printable(row_label(label)), *map(_value, values)]


def long_csv(sections: Sequence[Section]) -> bytes:
    """Write a line for each cell, so that tables of any shape make one regular table."""
    file = StringIO()
    writer = csv.writer(file)
    writer.writerow(["number", "table", "row", "column", "value", "text"])
    for number, table in enumerate(_tables(sections), 1):
        (title, *columns), *rows = _lines(table)
        for label, *values in rows:
            for column, value in zip(columns, values, strict=True):
                cell = [None, value] if isinstance(value, str) else [value, None]
                writer.writerow(map(_defused, [number, title, label, column, *cell]))
    # Without the byte-order mark, Excel garbles Δ and ².
    return file.getvalue().encode("utf-8-sig")


def _defused(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would compute, as CSV cannot mark text."""
    risky = isinstance(value, str) and re.match(r"\s*[-+=@]|0\d+$", value)
    return f"'{value}" if risky else value


def _number_format(value: Any) -> str:
    if not isinstance(value, float) or value.is_integer():
        return "General"
    return "0.0000" if abs(value) >= 1e-3 else "0.00E+00"


def _add_sheet(book: Any, number: int, table: ReportTable) -> None:
    from openpyxl.cell import Cell
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    # The number keeps names apart, however they are cut.
    name = re.sub(r"[][:*?/\\'\U00010000-\U0010ffff]", " ", f"{number} {printable(table.title)}")
    sheet = book.create_sheet(" ".join(name.split())[:_LONGEST_SHEET_NAME].strip())
    sheet.freeze_panes = "B2"
    lines = list(_lines(table))
    for place, column in enumerate(zip(*lines, strict=True), 1):
        width = max(len(value) if isinstance(value, str) else 10 for value in column) + 3
        sheet.column_dimensions[get_column_letter(place)].width = min(width, _WIDEST_COLUMN)
    sides = [
        Alignment("right" if right else "left", wrap_text=True) for right in table.right_aligned
    ]
    for line in lines:
        cells = [Cell(sheet, value=value) for value in line]
        for cell, side in zip(cells, sides, strict=True):
            if isinstance(cell.value, str):
                # openpyxl takes =x for a formula and #N/A for an error.
                cell.data_type = "s"
                cell.quotePrefix = True
                cell.alignment = side
            else:
                cell.number_format = _number_format(cell.value)
            if line is lines[0]:
                cell.font = Font(name="Calibri", size=11, bold=True)
        sheet.append(cells)


def workbook(sections: Sequence[Section]) -> bytes:
    """Give the bytes of an Excel file with a sheet for each table."""
    from lxml.etree import LxmlError
    from openpyxl import Workbook

    tables = _tables(sections)
    if max(len(table.frame) for table in tables) > _MOST_SHEET_ROWS:
        raise PredconfError("A table has more rows than a sheet can hold. Write it as .csv.")
    book = Workbook()
    file = BytesIO()
    book.remove(book.active)
    book.properties.creator = None
    for number, table in enumerate(tables, 1):
        _add_sheet(book, number, table)
    # openpyxl writes through temporary files. On a full disk, lxml raises an error of its own,
    # and prints it again when the unfinished writer is collected.
    hook = sys.unraisablehook
    try:
        book.save(file)
        return file.getvalue()
    except LxmlError:
        sys.unraisablehook = lambda _: None
    gc.collect()
    sys.unraisablehook = hook
    raise OSError("there is no room for temporary files")
