"""This module holds what a result has to say: its summary, and its part of a report."""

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
    """Write a p-value for a sentence, as in "p = 0.012"."""
    return f"p = {format_pvalue(value)}".replace("= <", "< ")


def _wrap(text: str, first: str = "") -> str:
    """Wrap a paragraph, whose later lines hang under a bullet that is given as `first`."""
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_long_words=False,
        break_on_hyphens=False,
    )


@dataclass(frozen=True)
class Flag(Storable, kind="flag"):
    """A flag names an assumption that looks wrong, with the problem and the advice that
    cures it.
    """

    check: str
    problem: str
    advice: str
    code: str = ""  # names the kind of problem, and stays when its wording changes
    corrected: bool = False  # whether the conclusion allows for it already


@dataclass(frozen=True)
class Summary(Storable, kind="summary"):
    """A summary holds a result's finding, tables, flags and notes. ``summary()`` makes one.

    It prints as text, and shows as HTML in a notebook.

    :ivar title: the kind of analysis, with its formula.
    :ivar finding: the main result, in a sentence or two.
    :ivar body: the tables and paragraphs, in order. `tables` gives the tables as data frames.
    :ivar flags: the assumptions that look wrong. Each has the name of its ``check``, the
        ``problem``, the ``advice`` that cures it, and a ``code`` for programs to test.
    :ivar notes: further remarks, as a list of sentences.

    >>> import predconf as pc
    >>> data = pc.simulate.situation("unequal_variance", rng=0)
    >>> summary = pc.ols("y ~ pred + age + sex + site", data).fit().summary()
    >>> [flag.code for flag in summary.flags]
    ['unequal_variance']
    """

    title: str
    finding: str
    body: Sequence[ReportTable | str]
    flags: Sequence[Flag] = ()
    notes: Sequence[str] = ()

    @property
    def tables(self) -> list[pd.DataFrame]:
        """This list holds the summary's tables as data frames, with their numbers unrounded.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.summary().tables[0].round(3)
                                            R²  adjusted
        prediction alone                 0.324     0.321
        of which shared with confounds   0.187     0.185
        of which beyond confounds (ΔR²)  0.137     0.136
        confounds alone                  0.292     0.286
        prediction and confounds         0.429     0.422
        """
        return [part.frame for part in self.body if isinstance(part, ReportTable)]

    @property
    def _open_flags(self) -> list[Flag]:
        """These are the flags that still need the user, and so are shown."""
        return [flag for flag in self.flags if not flag.corrected]

    def as_text(self) -> str:
        """Write the summary as plain text, as ``print`` shows it.

        :returns: the text.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> print(results.summary().as_text().splitlines()[0])
        Linear regression: progression ~ pred + age + bmi
        """
        title = _wrap(self.title)
        blocks = [f"{title}\n{'=' * min(len(title), _WIDTH)}\n{_wrap(self.finding)}"]
        blocks += [_wrap(part) if isinstance(part, str) else part.as_text() for part in self.body]
        if self._open_flags:
            # Advice is not wrapped, so that it can be pasted.
            flags = (
                f"{_wrap(f'{flag.check}: {flag.problem}', '! ')}\n    {flag.advice}"
                for flag in self._open_flags
            )
            blocks.append("\n".join(["Flags", *flags]))
        if self.notes:
            blocks.append("\n".join(["Notes", *(_wrap(note, "- ") for note in self.notes)]))
        return "\n\n".join(blocks)

    def as_html(self) -> str:
        """Write the summary as HTML, to be placed in a page. For a whole page, use ``report``.

        :returns: the HTML, as a string.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> "<table" in results.summary().as_html()
        True
        """
        return self._fill(".html")

    def as_latex(self) -> str:
        """Write the summary as LaTeX, to be placed in a document. It needs no LaTeX package.

        :returns: the LaTeX, as a string.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> "{tabular}" in results.summary().as_latex()
        True
        """
        return self._fill(".tex")

    def _fill(self, ending: str) -> str:
        blocks = [Block("finding", self.finding)]
        blocks += [
            Block("paragraph" if isinstance(part, str) else "table", part) for part in self.body
        ]
        lists = (Block("flags", self._open_flags), Block("notes", self.notes))
        blocks += [block for block in lists if block.content]
        return fill("summary", ending, title=self.title, blocks=blocks)

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


@dataclass(frozen=True)
class Figure:
    """A figure is a caption, and a function that draws the picture when it is wanted."""

    caption: str
    draw: Callable[[Any], Any]  # takes the axes to draw on


@dataclass(frozen=True)
class Section:
    """A section is one result's part of a report."""

    summary: Summary
    methods: str  # a paragraph for a paper's methods
    figures: Sequence[Figure] = ()
    tables: Sequence[ReportTable] = ()  # beyond those of the summary
    seed: int | None = None
    lead: Figure | None = None  # shown right under the summary's main result
    appendix: bool = False
    numbers: ReportTable | None = None  # unrounded, for spreadsheets only
