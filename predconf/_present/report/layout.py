"""This module lays sections out as a numbered run of blocks, which every format renders
in order.
"""

from __future__ import annotations

import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from itertools import count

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


def report_parts(sections: Sequence[Section]) -> Iterator[Block | ReportTable | Figure | str]:
    """Yield a report's parts in order. Every number comes before the first figure."""
    for place, section in enumerate(sections):
        summary = section.summary
        if place:
            yield Block("heading", summary.title)
        yield Block("finding", summary.finding)
        # Flags qualify the finding, so they come before anything else is read.
        if summary._open_flags:
            yield Block("flags", summary._open_flags)
        lead = [section.lead] if section.lead else []
        for part in (*lead, *summary.body, *section.tables):
            yield (
                part if isinstance(part, str) or part.title else replace(part, title=summary.title)
            )
        if summary.notes:
            yield Block("notes", summary.notes)
    if figures := [figure for section in sections for figure in section.figures]:
        yield Block("heading", "Figures")
        yield from figures
    yield Block("heading", "Methods")
    yield from dict.fromkeys(section.methods for section in sections if section.methods)
    yield Block("heading", "Software")
    yield from _software(sections)


def lay_out(sections: Sequence[Section], image_format: str) -> list[Block]:
    """Number the tables and figures, and render the figures."""
    tables, figures = count(1), count(1)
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
