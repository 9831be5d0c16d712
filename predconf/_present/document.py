"""What a result has to say: its summary, and its part of a report."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from predconf._present.tables import ReportTable, format_pvalue
from predconf._present.templating import Block, fill
from predconf._storage import Storable

_WIDTH = 88


def state_pvalue(value: float) -> str:
    return f"p = {format_pvalue(value)}".replace("= <", "< ")


def _wrap(text: str, first: str = "") -> str:
    indents = {"initial_indent": first, "subsequent_indent": " " * len(first)}
    wrapper = textwrap.TextWrapper(_WIDTH, break_long_words=False, break_on_hyphens=False)
    vars(wrapper).update(indents)
    return wrapper.fill(text)


@dataclass(frozen=True)
class Flag(Storable, kind="flag"):
    check: str
    problem: str
    advice: str
    code: str = ""  # names the kind of problem, and stays when its wording changes


@dataclass(frozen=True)
class Summary(Storable, kind="summary"):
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
        title = _wrap(self.title)
        blocks = [f"{title}\n{'=' * min(len(title), _WIDTH)}\n{_wrap(self.finding)}"]
        blocks += [_wrap(part) if isinstance(part, str) else part.as_text() for part in self.body]
        if self.flags:
            # Advice is not wrapped, so that it can be pasted.
            flags = (
                f"{_wrap(f'{x.check}: {x.problem}', '! ')}\n    {x.advice}" for x in self.flags
            )
            blocks.append("\n".join(["Flags", *flags]))
        if self.notes:
            blocks.append("\n".join(["Notes", *(_wrap(note, "- ") for note in self.notes)]))
        return "\n\n".join(blocks)

    def as_html(self) -> str:
        return self._fill(".html")

    def as_latex(self) -> str:
        """A fragment that needs no LaTeX package."""
        return self._fill(".tex")

    def _fill(self, ending: str) -> str:
        blocks = [Block("finding", self.finding)]
        blocks += [Block("paragraph" if isinstance(x, str) else "table", x) for x in self.body]
        lists = (Block("flags", self.flags), Block("notes", self.notes))
        blocks += [block for block in lists if block.content]
        return fill("summary", ending, title=self.title, blocks=blocks)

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
    lead: ReportTable | None = None  # a table for a paper, shown before the others
