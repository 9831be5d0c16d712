"""This module writes a report as HTML, LaTeX, Markdown or Word, or its tables as a
workbook or CSV.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from predconf._base import PredconfError
from predconf._present.document import Section
from predconf._present.report import files, sheets
from predconf._present.report.layout import lay_out
from predconf._present.templating import fill

_IMAGE_FORMATS = {".html": "svg", ".tex": "pdf", ".md": "png", ".docx": "png"}
_TABLE_WRITERS = {".xlsx": sheets.workbook, ".csv": sheets.long_csv}


def check_destination(path: str | os.PathLike[str]) -> Path:
    """Refuse a path that cannot take a report, before any work is spent on it."""
    if not isinstance(path, str | os.PathLike):
        raise PredconfError(f'The report needs a path such as "report.html"; got {path!r}.')
    target = Path(os.path.expanduser(path))
    problem = ""
    if target.suffix.lower() not in _IMAGE_FORMATS | _TABLE_WRITERS:
        problem = "its name must end in .html, .tex, .md, .docx, .xlsx or .csv"
    elif not os.path.isdir(target.parent):
        problem = f"there is no folder {str(target.parent)!r}"
    elif os.path.isdir(target):
        problem = "it is a folder"
    elif os.path.exists(target) and not os.access(target, os.W_OK):
        problem = "the file is read-only"
    if problem:
        raise PredconfError(f"Cannot write the report {str(target)!r}: {problem}.")
    return target


def _content(sections: Sequence[Section], ending: str, figures: files.FigureFolder) -> bytes:
    """Make the bytes of the report's file, and add to `figures` any images that it links to."""
    if ending in _TABLE_WRITERS:
        return _TABLE_WRITERS[ending](sections)
    title = sections[0].summary.title
    blocks = lay_out(sections, _IMAGE_FORMATS[ending])
    if ending == ".docx":
        from predconf._present.report.docx import word_document  # which loads python-docx

        return word_document(title, blocks)
    return fill("report", ending, title=title, blocks=blocks, link=figures.add).encode()


def check_title(title: object) -> None:
    """Refuse a title that is not text, or is blank."""
    if title is not None and not (isinstance(title, str) and title.strip()):
        raise PredconfError(f"The report's title must be some text; got {title!r}.")


def write_report(
    path: str | os.PathLike[str], sections: Sequence[Section], title: str | None = None
) -> None:
    """Write the report, under `title` or else the first section's.

    LaTeX and Markdown get a folder of figures beside them.
    """
    target = check_destination(path)
    if title is not None:
        first, *others = sections
        summary = replace(first.summary, title=" ".join(title.split()))
        sections = [replace(first, summary=summary), *others]
    ending = target.suffix.lower()
    figures = files.FigureFolder(target, _IMAGE_FORMATS.get(ending, ""))
    try:
        files.save(target, _content(sections, ending, figures), figures)
    except OSError as error:
        reason = error.strerror or error
        raise PredconfError(f"Cannot write the report {str(target)!r}: {reason}.") from error
