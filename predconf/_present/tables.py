"""This module writes a table's cells as text, and cuts its columns to the width of a page."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from predconf._present.markup import printable
from predconf._storage import Storable

MOST_ROWS = 1_000
# Widths are in characters of a table's font.
PAGE_WIDTH = 96
_GAP = 3
_WRAP_LABELS = 38
_WRAP_TEXT = 46
_LEAST_LABELS = 22


def format_pvalue(value: float) -> str:
    if value < 1e-300:
        return "<1e-300"
    return f"{value:#.2g}" if value < 0.1 else f"{value:.2f}"


def format_cell(value: Any, column: str = "", spec: str | None = None) -> str:
    """Write one cell. A float follows the format `spec`, or else what its column's name implies."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not isinstance(value, float | np.floating):
        return "" if value is None else str(value)
    if np.isnan(value):
        return "–"
    if spec is None and column.startswith("pvalue"):
        if value == 0 and column.endswith("_low"):  # an interval's limit, not an underflow
            return "0"
        return format_pvalue(float(value))
    return format(value, spec or "z.4f")


def row_label(label: Any) -> str:
    """Write a row's label, with the levels of a MultiIndex joined by commas."""
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)


@dataclass(frozen=True)
class ReportTable(Storable, kind="table"):
    """This is a data frame with a title, and the formats in which to print it.

    Floats get four decimals, or their column's entry in `formats`. P-values get two digits.
    """

    title: str
    frame: pd.DataFrame
    formats: Mapping[str, str] = field(default_factory=dict)
    header: bool = True
    most_rows: int | None = None

    @property
    def headings(self) -> list[str]:
        return [self.title, *(str(name) if self.header else "" for name in self.frame.columns)]

    @property
    def right_aligned(self) -> list[bool]:
        return [False, *(dtype.kind in "fiu" for dtype in self.frame.dtypes)]

    @property
    def rows(self) -> list[list[str]]:
        """These are the printed rows as text, each starting with its label."""
        shown = self.frame.iloc[: self.most_rows]
        names = [str(name) for name in shown.columns]
        rows = []
        for label, *values in shown.itertuples(name=None):
            cells = zip(values, names, strict=True)
            texts = (format_cell(value, name, self.formats.get(name)) for value, name in cells)
            rows.append([row_label(label), *texts])
        if hidden := len(self.frame) - len(shown):
            rows.append([f"({hidden:,} more)", *[""] * len(names)])
        return rows

    def as_text(self) -> str:
        lines = [self.headings, *([f"  {row[0]}", *row[1:]] for row in self.rows)]
        columns = []
        for cells, right in zip(zip(*lines, strict=True), self.right_aligned, strict=True):
            width = max(map(len, cells))
            columns.append([cell.rjust(width) if right else cell.ljust(width) for cell in cells])
        return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


@dataclass(frozen=True)
class Panel:
    """A panel holds as many of a table's columns as fit across a page, beside its row labels."""

    headings: list[str]
    rows: list[list[str]]
    right_aligned: list[bool]
    widths: list[int]


def _width(text: str) -> int:
    """Estimate the width of text. Capitals and underscores are wider than digits, by about half."""
    return len(text) + sum(char.isupper() or char == "_" for char in text) // 2


def panels(table: ReportTable) -> list[Panel]:
    """Cut a table into panels that each fit across a page."""
    table = replace(table, most_rows=min(table.most_rows or MOST_ROWS, MOST_ROWS))
    lines = [list(map(printable, line)) for line in [["", *table.headings[1:]], *table.rows]]
    right = table.right_aligned
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    limits = [_WRAP_LABELS, *[_WRAP_TEXT] * (len(widths) - 1)]
    widths = [min(width, limit) + _GAP for width, limit in zip(widths, limits, strict=True)]
    spare = PAGE_WIDTH - sum(widths[1:])
    if spare >= _LEAST_LABELS:
        widths[0] = min(widths[0], spare)  # wrapped labels, where they keep the table whole
    runs = [[0]]
    for column in range(1, len(widths)):
        room = PAGE_WIDTH - sum(widths[placed] for placed in runs[-1])
        if not right[column] and 30 <= room < widths[column]:
            widths[column] = room  # wrapping text reads better than another panel
        if widths[column] > room:
            runs.append([0])
        runs[-1].append(column)
    headings, *rows = lines
    return [
        Panel(
            [headings[column] for column in run],
            [[row[column] for column in run] for row in rows],
            [right[column] for column in run],
            [widths[column] for column in run],
        )
        for run in runs
    ]
