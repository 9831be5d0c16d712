"""What every kind of result can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from numbers import Real
from os import PathLike
from typing import Any, Protocol

import pandas as pd

from predconf._base import VERSION
from predconf._core.hypothesis import HypothesisTest
from predconf._present.document import Figure, Section, Summary
from predconf._present.plain import plain
from predconf._present.report.writing import check_destination, write_report
from predconf._storage import Storable


class Reportable(Protocol):
    def _section(self) -> Section: ...


class Presentable(Storable, ABC):
    @abstractmethod
    def summary(self) -> Summary:
        """The finding with its tables and notes. It has `as_text`, `as_html` and `as_latex`."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The numbers, as a new data frame."""

    @abstractmethod
    def plot(self, *, ax: Any = None) -> Any:
        """Draw on `ax`, or on a new figure, and return the axes."""

    @abstractmethod
    def _section(self) -> Section:
        """This result's part of a report."""

    @cached_property
    def _follow_ups(self) -> dict[str, Reportable]:
        """The latest analysis of each kind that was run on this result, for its report."""
        return {}

    def to_dict(self) -> dict[str, Any]:
        """The finding, numbers, flags and notes, as plain values that ``json.dumps`` takes.

        Tables are dicts of rows, and NaN is None. A flag's ``code`` names its kind of problem, and
        stays when the wording changes. The command line's ``--json`` prints this.

        >>> import predconf as pc
        >>> results = pc.ols("progression ~ pred + bmi", pc.datasets.load_diabetes()).fit()
        >>> results.to_dict()["test"]["method"]
        't test'
        """
        summary = self.summary()
        record = {"version": VERSION, "kind": self._kind, "finding": summary.finding}
        return plain(record | self._numbers() | {"flags": summary.flags, "notes": summary.notes})

    def _numbers(self) -> dict[str, Any]:
        """For `to_dict`: each public attribute that is a number, text or test, and the table."""
        values = {x: getattr(self, x) for x in dir(self) if not x.startswith("_")}
        single = Real | str | tuple | HypothesisTest | None
        numbers = {name: x for name, x in values.items() if isinstance(x, single)}
        return numbers | {"table": self.to_frame()}

    def report(self, path: str | PathLike[str]) -> None:
        """Write a report: ``.html``, ``.tex``, ``.md`` or ``.docx``; or its tables alone as
        ``.xlsx`` or ``.csv``.

        It includes the latest permutation test, intervals and bounds that were run on this result.
        """
        check_destination(path)
        write_report(path, self._sections())

    def _figure(self, caption: str) -> Figure:
        """Its default plot, for a report."""
        return Figure(caption, lambda ax: self.plot(ax=ax))

    def _sections(self) -> list[Section]:
        return [self._section(), *(x._section() for x in self._follow_ups.values())]

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
