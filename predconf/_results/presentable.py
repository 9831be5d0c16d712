"""This module holds what every kind of result can do: print, tabulate, plot and report."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol

import pandas as pd

from predconf._base import VERSION
from predconf._core.hypothesis import HypothesisTest
from predconf._core.parameters import with_shared_parameters
from predconf._present.document import Figure, Section, Summary
from predconf._present.plain import plain
from predconf._present.report.writing import check_destination, check_title, write_report
from predconf._storage import Storable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Reportable(Protocol):
    """This is anything that can be a section of a report."""

    def _section(self) -> Section: ...


class Presentable(Storable, ABC):
    """This is the base of all results. It prints, reports and exports what a subclass
    summarises.
    """

    @abstractmethod
    def summary(self) -> Summary:
        """State the finding in words, with all its tables and notes.

        :returns: a `Summary`, which prints as text, and can be turned into HTML or LaTeX.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.attribute().summary().title
        'Attribution: progression ~ pred + age + bmi'
        """

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Give the numbers, as a new data frame."""

    @abstractmethod
    @with_shared_parameters
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw on `ax`, or on a new figure, and return the axes."""

    @abstractmethod
    def _section(self) -> Section:
        """Make this result's part of a report."""

    @cached_property
    def _follow_ups(self) -> dict[str, Reportable]:
        """These are the latest analyses of each kind that were run on this result, for its
        report.
        """
        return {}

    def to_dict(self) -> dict[str, Any]:
        """Give the finding, numbers, flags and notes as plain values, which ``json.dumps`` takes.

        The command line's ``--json`` prints this.

        :returns: a dict. Tables are dicts of rows, and NaN is None. A flag's ``code`` names its
            kind of problem, and stays the same when the wording changes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.to_dict()["test"]["method"]
        't test'
        """
        summary = self.summary()
        record = {"version": VERSION, "kind": self._kind, "finding": summary.finding}
        return plain(record | self._numbers() | {"flags": summary.flags, "notes": summary.notes})

    def _numbers(self) -> dict[str, Any]:
        """Give `to_dict` the table, and each public attribute that is a number, text or test."""
        values = {name: getattr(self, name) for name in dir(self) if not name.startswith("_")}
        single = Real | str | tuple | HypothesisTest | None
        numbers = {name: value for name, value in values.items() if isinstance(value, single)}
        return numbers | {"table": self.to_frame()}

    def report(self, path: str | PathLike[str], *, title: str | None = None) -> None:
        """Write a report with the finding, its tables and figures, and a paragraph of methods.

        :param path: the file to write. Its ending chooses the format: ``.html``, ``.tex``, ``.md``
            or ``.docx``, or ``.xlsx`` or ``.csv`` for the tables alone.
        :param title: the report's title. The default is that of `summary`.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.attribute().report("attribution.csv")
        """
        check_destination(path)
        check_title(title)
        write_report(path, self._sections(), title)

    def _figure(self, caption: str) -> Figure:
        """Make the default plot into a figure for a report."""
        return Figure(caption, lambda ax: self.plot(ax=ax))

    def _sections(self) -> list[Section]:
        return [self._section(), *(part._section() for part in self._follow_ups.values())]

    def _printed(self) -> Summary:
        """Return what a print or a notebook shows of this result."""
        return self.summary()

    def __repr__(self) -> str:
        return self._printed().as_text()

    def _repr_html_(self) -> str:
        return self._printed().as_html()
