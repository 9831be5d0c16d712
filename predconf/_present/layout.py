"""Sections laid out as a numbered run of blocks, which every format renders in order."""

from __future__ import annotations

import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from itertools import count
from typing import Any, NamedTuple

import pandas as pd

from predconf._base import VERSION
from predconf._present.document import Figure, ReportTable, Section
from predconf._present.images import render
from predconf._present.markup import printable

MOST_ROWS = 1_000
# Widths are in characters of a table's type.
PAGE_WIDTH = 96
_GAP = 3
_WRAP_LABELS, _WRAP_TEXT = 38, 46
_LEAST_LABELS = 22
_LIBRARIES = ("numpy", "scipy", "pandas", "formulaic", "scikit-learn", "matplotlib")


class Block(NamedTuple):
    kind: str  # heading, finding, paragraph, table, figure, flags or notes
    content: Any


@dataclass(frozen=True)
class Panel:
    """As many of a table's columns as fit across a page, beside its row labels."""

    headings: list[str]
    rows: list[list[str]]
    right: list[bool]
    widths: list[int]


@dataclass(frozen=True)
class PagedTable:
    label: str
    title: str
    panels: list[Panel]


@dataclass(frozen=True)
class Picture:
    label: str
    caption: str
    image: bytes


def _width(text: str) -> int:
    """Capitals and underscores are wider than digits, by about half."""
    return len(text) + sum(char.isupper() or char == "_" for char in text) // 2


def panels(table: ReportTable) -> list[Panel]:
    table = replace(table, most_rows=min(table.most_rows or MOST_ROWS, MOST_ROWS))
    lines = [list(map(printable, line)) for line in [["", *table.headings[1:]], *table.rows]]
    right = table.right_aligned
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    limits = [_WRAP_LABELS, *[_WRAP_TEXT] * (len(widths) - 1)]
    widths = [min(width, limit) + _GAP for width, limit in zip(widths, limits, strict=True)]
    if (spare := PAGE_WIDTH - sum(widths[1:])) >= _LEAST_LABELS:
        widths[0] = min(widths[0], spare)  # wrapped labels, where they keep the table whole
    runs = [[0]]
    for column in range(1, len(widths)):
        room = PAGE_WIDTH - sum(widths[x] for x in runs[-1])
        if not right[column] and 30 <= room < widths[column]:
            widths[column] = room  # wrapping text reads better than another panel
        if widths[column] > room:
            runs.append([0])
        runs[-1].append(column)
    everything: list[list[Any]] = [*lines, right, widths]
    cut = [[[line[x] for x in run] for line in everything] for run in runs]
    return [Panel(part[0], part[1:-2], part[-2], part[-1]) for part in cut]


def _software(sections: Sequence[Section]) -> list[ReportTable]:
    versions = {"predconf": VERSION, "Python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in _LIBRARIES}
    tables = [ReportTable("Versions", pd.Series(versions).to_frame("version"))]
    if seeded := [section for section in sections if section.seed is not None]:
        # As text, since a seed is copied and must have no thousands separators.
        seeds = pd.DataFrame({"seed": [str(x.seed) for x in seeded]})
        tables.append(ReportTable("Seeds", seeds.set_axis([x.summary.title for x in seeded])))
    return tables


def _parts(sections: Sequence[Section]) -> Iterator[Block | ReportTable | Figure | str]:
    for place, section in enumerate(sections):
        summary = section.summary
        if place:
            yield Block("heading", summary.title)
        yield Block("finding", summary.finding)
        # Flags qualify the finding, so they come before anything else is read.
        if summary.flags:
            yield Block("flags", summary.flags)
        for part in (*summary.body, *section.tables):
            yield (
                part if isinstance(part, str) or part.title else replace(part, title=summary.title)
            )
        if summary.notes:
            yield Block("notes", summary.notes)
        yield from section.figures
    yield Block("heading", "Methods")
    yield from dict.fromkeys(section.methods for section in sections if section.methods)
    yield Block("heading", "Software")
    yield from _software(sections)


def lay_out(sections: Sequence[Section], image_format: str) -> list[Block]:
    tables, figures, blocks = count(1), count(1), []
    for part in _parts(sections):
        if isinstance(part, ReportTable):
            blocks.append(
                Block("table", PagedTable(f"Table {next(tables)}", part.title, panels(part)))
            )
        elif isinstance(part, Figure):
            image = render(part, image_format)
            blocks.append(Block("figure", Picture(f"Figure {next(figures)}", part.caption, image)))
        else:
            blocks.append(Block("paragraph", part) if isinstance(part, str) else part)
    return blocks
