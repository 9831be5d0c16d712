"""This module fills the HTML, LaTeX and Markdown templates that summaries and reports share."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Callable
from functools import cache
from html import escape
from typing import Any, NamedTuple

from predconf._present.markup import escape_latex, escape_markdown, printable
from predconf._present.tables import PAGE_WIDTH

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


class Block(NamedTuple):
    """A block is one piece of a summary or a report, such as a heading or a table."""

    kind: str  # heading, finding, paragraph, table, paged_table, figure, flags or notes
    content: Any


class _Verbatim(str):
    """This marks text that is in the report's markup already. Templates escape all other text."""


def _breakable_latex(text: str) -> str:
    """Escape text for LaTeX, and let long names break, which TeX would run off the page."""
    marked = _LONG_WORD.sub(
        lambda word: "\0".join(re.findall(r".{1,12}[_.,:/(+-](?!\d)|.{1,18}", word[0])),
        printable(text),
    )
    return r"\allowbreak{}".join(map(escape_latex, marked.split("\0")))


def _code_span(text: str) -> str:
    """Write text as Markdown code, inside more backticks than it has itself."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return _Verbatim(f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}")


_ESCAPES: dict[str, Callable[[str], str]] = {
    ".html": lambda text: escape(printable(text)),
    ".tex": _breakable_latex,
    ".md": escape_markdown,
}


@cache
def _environment(ending: str) -> Any:
    """Make the Jinja environment for the files with this ending, which escapes every value."""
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
        "code": _code_span,
        "minus": lambda cell: re.sub("^-", "−", cell),
        "share": lambda width: f"{width / PAGE_WIDTH:.3f}",
        "rare": lambda text: [
            (character, f"{ord(character):04X}")
            for character in sorted(set(text))
            if not character.isascii()
        ],
        "verbatim": _Verbatim,
    }
    return environment


def fill(template: str, ending: str, **values: Any) -> str:
    """Render the named template in the format that a file ending such as ".html" stands for."""
    return _environment(ending).get_template(f"{template}{ending}.jinja").render(values)
