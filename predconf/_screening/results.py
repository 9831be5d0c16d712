"""A table of many tests, with their corrections."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from predconf._model.problem import Problem
from predconf._present import wording
from predconf._present.document import Figure, Flag, ReportTable, Section, Summary
from predconf._present.presentable import Presentable

_LEVEL = 0.05
_MOST_BARS = 30


class ScreenResults(Presentable):
    """Made by `screen`. `to_frame` has a row for each prediction, in the order given."""

    _unit = "prediction"

    def __init__(
        self,
        frame: pd.DataFrame,
        title: str,
        problem: Problem,
        methods: str,
        notes: Sequence[str],
        seed: int | None,
        flags: Callable[[], list[Flag]] = list,
    ) -> None:
        self._frame, self._title, self._problem = frame, title, problem
        self._methods, self._notes, self._flags = methods, notes, flags
        #: The seed of the permutations, if there were any.
        self.seed = seed

    def to_frame(self) -> pd.DataFrame:
        """A row for each.

        The columns are ``delta``, ``partial_corr``, ``statistic``, ``pvalue``, ``pvalue_fdr``,
        ``nobs`` and ``note``. Permutations add ``pvalue_perm`` (uncorrected) and ``pvalue_fwer``.
        """
        return self._frame.copy()

    @property
    def _corrected(self) -> tuple[str, str]:
        if "pvalue_fwer" in self._frame:
            return "pvalue_fwer", "family-wise error"
        return "pvalue_fdr", "false discovery rate"

    @property
    def _ranked(self) -> pd.DataFrame:
        keys = [self._corrected[0], "pvalue", "delta"]
        return self._frame.sort_values(keys, ascending=[True, True, False], kind="stable")

    def summary(self) -> Summary:
        frame, (column, name) = self._frame, self._corrected
        finding = (
            f"{(frame[column] <= _LEVEL).sum():,} of {frame[column].notna().sum():,} {self._unit}s "
            f"explain {self._problem.design.outcome_name} beyond the confounds, at a {name} of "
            f"{_LEVEL:.0%}."
        )
        notes = [*wording.design_notes(self._problem), *self._notes]
        if noted := int((frame["note"] != "").sum()):
            notes.insert(0, f"to_frame() has a note on {noted:,} of its rows.")
        shown = [x for x in frame if x in ("delta", "partial_corr", "pvalue", "pvalue_fdr", column)]
        table = ReportTable(
            f"Top {self._unit}s", self._ranked[shown], {"partial_corr": "+.3f"}, most_rows=10
        )
        body: list[ReportTable | str] = [table, wording.rows_sentence(self._problem)]
        return Summary(self._title, finding, body, self._flags(), notes)

    def plot(self, *, ax: Any = None) -> Any:
        """Each increment as a bar or, for many, effect against p-value."""
        from predconf._present import plots

        frame, (column, name) = self._ranked, self._corrected
        marked, label = frame[column] <= _LEVEL, f"{name} ≤ {_LEVEL:.0%}"
        increment = f"Δ{wording.measure(self._problem)} beyond the confounds"
        if len(frame) <= _MOST_BARS:
            return plots.ranked_bars(frame["delta"], increment, ax, marked, label)
        if frame["partial_corr"].isna().all():
            return plots.volcano(frame["delta"], frame["pvalue"], marked, increment, label, ax)
        effect = frame["partial_corr"]
        return plots.volcano(effect, frame["pvalue"], marked, "Partial correlation", label, ax)

    def _section(self) -> Section:
        figure = Figure(f"The {self._unit}s, beyond the confounds.", lambda ax: self.plot(ax=ax))
        more = ReportTable(f"All {self._unit}s", self._ranked, {"statistic": ".2f"}, most_rows=100)
        return Section(
            self.summary(), self._methods, [figure], [more] * (len(self._frame) > 10), self.seed
        )
