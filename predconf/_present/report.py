"""Reports as HTML, LaTeX, Markdown and Word."""

from __future__ import annotations

import os
import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from predconf._base import PredconfError
from predconf._present import files
from predconf._present.document import Section
from predconf._present.layout import PAGE_WIDTH, Block, lay_out
from predconf._present.markup import escape_latex, escape_markdown, printable

_IMAGE_FORMATS = {".html": "svg", ".tex": "pdf", ".md": "png", ".docx": "png"}
# Jinja's own delimiters are common in LaTeX.
_LATEX_DELIMITERS: dict[str, Any] = {
    "block_start_string": "<%",
    "block_end_string": "%>",
    "variable_start_string": "<<",
    "variable_end_string": ">>",
    "comment_start_string": "<#",
    "comment_end_string": "#>",
}
_LONG_WORD = re.compile(r"\S{21,}")


class _Verbatim(str):
    """Already in the report's language. Everything else that a template prints is escaped."""


def _breakable_latex(text: str) -> str:
    """TeX cannot hyphenate a name such as left_superior_temporal, and would run off the page."""
    marked = _LONG_WORD.sub(
        lambda word: "\0".join(re.findall(r".{1,12}[_.,:/(+-](?!\d)|.{1,18}", word[0])),
        printable(text),
    )
    return r"\allowbreak{}".join(map(escape_latex, marked.split("\0")))


def _code_span(text: str) -> str:
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return _Verbatim(f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}")


_ESCAPES: dict[str, Callable[[str], str]] = {
    ".html": lambda text: escape(printable(text)),
    ".tex": _breakable_latex,
    ".md": escape_markdown,
}


def _fill(ending: str, title: str, blocks: list[Block], figures: files.FigureFolder) -> bytes:
    import jinja2

    def finalize(value: Any) -> str:
        return value if isinstance(value, _Verbatim) else _ESCAPES[ending](str(value))

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("predconf._present"),
        finalize=finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **(_LATEX_DELIMITERS if ending == ".tex" else {}),
    )
    environment.filters |= {
        "base64": lambda image: _Verbatim(b64encode(image).decode()),
        "link": lambda image: _Verbatim(figures.add(image)),
        "code": _code_span,
        "minus": lambda cell: re.sub("^-", "−", cell),
        "share": lambda width: f"{width / PAGE_WIDTH:.3f}",
        "rare": lambda text: [(x, f"{ord(x):04X}") for x in sorted(set(text)) if not x.isascii()],
        "verbatim": _Verbatim,
    }
    template = environment.get_template(f"report{ending}.jinja")
    return template.render(title=title, blocks=blocks).encode()


def check_destination(path: str | os.PathLike[str]) -> Path:
    """Refuse a path that cannot take a report, before any work is spent on it."""
    if not isinstance(path, str | os.PathLike):
        raise PredconfError(f'The report needs a path such as "report.html"; got {path!r}.')
    target = Path(os.path.expanduser(path))
    problem = ""
    if target.suffix.lower() not in _IMAGE_FORMATS:
        problem = "its name must end in .html, .tex, .md or .docx"
    elif not os.path.isdir(target.parent):
        problem = f"there is no folder {str(target.parent)!r}"
    elif os.path.isdir(target):
        problem = "it is a folder"
    elif os.path.exists(target) and not os.access(target, os.W_OK):
        problem = "the file is read-only"
    if problem:
        raise PredconfError(f"Cannot write the report {str(target)!r}: {problem}.")
    return target


def write_report(path: str | os.PathLike[str], sections: Sequence[Section]) -> None:
    """The first section gives the title. LaTeX and Markdown get a folder of figures beside them."""
    target = check_destination(path)
    ending, title = target.suffix.lower(), sections[0].summary.title
    blocks = lay_out(sections, _IMAGE_FORMATS[ending])
    figures = files.FigureFolder(target, _IMAGE_FORMATS[ending])
    if ending == ".docx":
        from predconf._present.word import word_document

        content = word_document(title, blocks)
    else:
        content = _fill(ending, title, blocks, figures)
    try:
        files.save(target, content, figures)
    except OSError as error:
        reason = error.strerror or error
        raise PredconfError(f"Cannot write the report {str(target)!r}: {reason}.") from error
