"""This module turns a report's sections into one list of blocks, which every format renders.

A block is one piece of the report, such as a heading, a paragraph, or a numbered table or figure.
"""

from __future__ import annotations

import platform
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from itertools import count
from typing import TypeAlias

import pandas as pd

from predconf._base import VERSION
from predconf._present.document import Figure, Section
from predconf._present.report.images import render
from predconf._present.tables import Panel, ReportTable, panels
from predconf._present.templating import Block

_LIBRARIES = ("numpy", "scipy", "pandas", "formulaic", "scikit-learn", "matplotlib")


@dataclass(frozen=True)
class PagedTable:
    """This is a numbered table of a report, cut into panels that fit the page."""

    label: str
    title: str
    panels: list[Panel]


@dataclass(frozen=True)
class Picture:
    """This is a numbered figure of a report, rendered as an image."""

    label: str
    caption: str
    image: bytes


def _software(sections: Sequence[Section]) -> list[ReportTable]:
    """Make the tables of versions and seeds that a reader needs to repeat the analysis."""
    versions = {"predconf": VERSION, "Python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in _LIBRARIES}
    tables = [ReportTable("Versions", pd.Series(versions).to_frame("version"))]
    if seeded := [section for section in sections if section.seed is not None]:
        # As text, since a seed is copied and must have no thousands separators.
        seeds = pd.DataFrame({"seed": [str(section.seed) for section in seeded]})
        tables.append(
            ReportTable("Seeds", seeds.set_axis([section.summary.title for section in seeded]))
        )
    return tables


_Part: TypeAlias = Block | ReportTable | Figure | str


def _section_parts(section: Section, opening: bool = False) -> Iterator[_Part]:
    """Yield one section's parts. Only the main result that opens a report is highlighted."""
    summary = section.summary
    if summary.finding:
        yield Block("finding", summary.finding) if opening else summary.finding
    # Flags qualify the finding, so they come before anything else is read.
    if summary._open_flags:
        yield Block("flags", summary._open_flags)
    if section.lead:
        yield section.lead
    for part in (*summary.body, *section.tables):
        yield part if isinstance(part, str) or part.title else replace(part, title=summary.title)
    if section.methods and not opening:
        yield f"Methods: {section.methods}"
    if summary.notes:
        yield Block("notes", summary.notes)
    yield from section.figures


def report_parts(sections: Sequence[Section]) -> Iterator[_Part]:
    """Yield a report's parts: the first section, its methods, the others, and the appendices."""
    first, *others = sections
    yield from _section_parts(first, opening=True)
    if first.methods:
        yield Block("heading", "Methods")
        yield first.methods
    letters = iter(string.ascii_uppercase)
    for section in sorted(others, key=lambda section: section.appendix):
        label = f"Appendix {next(letters)}. " if section.appendix else ""
        yield Block("heading", label + section.summary.title)
        yield from _section_parts(section)
    yield Block("heading", "Software")
    yield from _software(sections)


def lay_out(sections: Sequence[Section], image_format: str) -> list[Block]:
    """Number the tables and figures, and render the figures."""
    tables = count(1)
    figures = count(1)
    blocks = []
    for part in report_parts(sections):
        if isinstance(part, ReportTable):
            table = PagedTable(f"Table {next(tables)}", part.title, panels(part))
            blocks.append(Block("paged_table", table))
        elif isinstance(part, Figure):
            image = render(part, image_format)
            blocks.append(Block("figure", Picture(f"Figure {next(figures)}", part.caption, image)))
        else:
            blocks.append(Block("paragraph", part) if isinstance(part, str) else part)
    return blocks
