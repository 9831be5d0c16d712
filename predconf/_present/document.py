"""What a result has to say, apart from any format."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from predconf._present import markup


def format_pvalue(value: float) -> str:
    if value < 1e-300:
        return "<1e-300"
    return f"{value:#.2g}" if value < 0.1 else f"{value:.2f}"


def state_pvalue(value: float) -> str:
    return f"p = {format_pvalue(value)}".replace("= <", "< ")


def format_cell(value: Any, column: str = "", spec: str | None = None) -> str:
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


@dataclass(frozen=True)
class ReportTable:
    """Floats get four decimals, or their column's entry in `formats`; p-values two digits."""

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
        shown = self.frame.iloc[: self.most_rows]
        names = [str(name) for name in shown.columns]
        rows = []
        for label, *values in shown.itertuples(name=None):
            cells = zip(values, names, strict=True)
            label = ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
            rows.append(
                [label, *(format_cell(x, name, self.formats.get(name)) for x, name in cells)]
            )
        if hidden := len(self.frame) - len(shown):
            rows.append([f"({hidden:,} more)", *[""] * len(names)])
        return rows


@dataclass(frozen=True)
class Flag:
    check: str
    problem: str
    advice: str


@dataclass(frozen=True)
class Summary:
    """A result's finding, tables, flags and notes, as text, HTML or LaTeX."""

    title: str
    finding: str
    body: Sequence[ReportTable | str]
    flags: Sequence[Flag] = ()
    notes: Sequence[str] = ()

    @property
    def tables(self) -> list[pd.DataFrame]:
        return [part.frame for part in self.body if isinstance(part, ReportTable)]

    def as_text(self) -> str:
        return markup.summary_text(self)

    def as_html(self) -> str:
        return markup.summary_html(self)

    def as_latex(self) -> str:
        return markup.summary_latex(self)

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


@dataclass(frozen=True)
class Figure:
    caption: str
    draw: Callable[[Any], Any]  # takes the axes to draw on


@dataclass(frozen=True)
class Section:
    """One result's part of a report."""

    summary: Summary
    methods: str
    figures: Sequence[Figure] = ()
    tables: Sequence[ReportTable] = ()  # beyond those of the summary
    seed: int | None = None
