"""This module presents the prediction's effect within each group."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._analyses.by_group import compared_column, for_levels, group_table
from predconf._analyses.checks.diagnosis import STRUCTURAL, Verdicts
from predconf._analyses.concluded_fit import ConcludedFit
from predconf._base import Array, check_level
from predconf._core.facts import ModelFacts
from predconf._core.hypothesis import HypothesisTest
from predconf._core.parameters import with_shared_parameters
from predconf._present.document import Section, Summary
from predconf._present.plots.bars import forest
from predconf._present.tables import ReportTable
from predconf._present.text import conclusion, phrases, several_fits
from predconf._present.text.sentences import flags_of
from predconf._results.presentable import Presentable
from predconf._storage import Deferred

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def by_group(fit: ConcludedFit, group: Any, level: float) -> GroupResults:
    """Fit the corrected model within each group, and test that the slopes are equal."""
    level = check_level("confidence_level", level)
    fit = for_levels(fit, group)
    first = fit.corrected.first
    frame, test, directions = group_table(fit, group, level)
    return GroupResults(
        frame,
        test,
        fit.typed.facts,
        Deferred(lambda: fit.uncured(STRUCTURAL)),
        first.dependence.reported_cov_type,
        level,
        directions,
        compared_column(first)[1],
        conclusion.corrections(fit.carried_over),
    )


@dataclass(frozen=True, repr=False, eq=False)
class GroupResults(Presentable, kind="groups"):
    """These results hold the prediction's effect within each group. `Results.by` makes them.

    :ivar heterogeneity: the `HypothesisTest` that the slope is the same in every group.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> results = pc.ols("progression ~ pred + age", data).fit()
    >>> by_sex = results.by("sex")
    >>> round(by_sex.heterogeneity.pvalue, 2)
    0.88
    """

    _frame: pd.DataFrame
    heterogeneity: HypothesisTest
    _facts: ModelFacts
    _verdicts: Deferred[Verdicts]
    _cov_type: str
    _level: float  # the confidence level
    _directions: Array  # the sign of each group's slope, or 0 where it has none
    _scored: bool  # whether the slope is of a fitted combination of several prediction columns
    _corrections: Sequence[str] = ()

    def to_frame(self) -> pd.DataFrame:
        """Give the conclusion of each group's own fit of the corrected model.

        :returns: a data frame with a row for each group. ``delta`` is the increment, with the
            limits ``delta_low`` and ``delta_high``. ``estimate`` is the prediction's slope, with
            the limits ``low`` and ``high``. ``delta_formula`` and ``pvalue_formula`` are those of
            the formula as typed. Columns that start with ``raw_`` score the prediction as it was
            given. Where a group cannot be fitted, ``note`` says why.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age", data).fit()
        >>> by_sex = results.by("sex")
        >>> by_sex.to_frame()["delta"].round(2).to_dict()
        {1: 0.38, 2: 0.31}
        """
        return self._frame.copy()

    @property
    def _notes_on_groups(self) -> list[str]:
        return [
            f"For the level{'s' * (len(rows) > 1)} {phrases.listing(list(map(str, rows.index)))} "
            f"of {rows.index.name}: {note}."
            for note, rows in self._frame.groupby("note")
            if note
        ]

    def summary(self) -> Summary:
        facts = self._facts
        frame = self._frame
        finding = (
            f"Test of equal slopes over the levels of {frame.index.name}: "
            f"{phrases.state_test(self.heterogeneity)}."
        )
        if known := np.count_nonzero(self._directions):
            side = "positive" if facts.expected_sign > 0 else "negative"
            expected = np.sum(self._directions == facts.expected_sign)
            finding += f" The direction is {side} in {expected} of {known} groups."
        slope = "the prediction's coefficient in that group's own fit"
        if self._scored:
            slope = (
                "the slope, in that group, of the score that the prediction's terms get in the "
                "fit of all rows (so 1 is the same effect as in all rows)"
            )
        notes = [
            f"delta is the increment within the group, and estimate is {slope}. Each has "
            f"{100 * self._level:g}% limits. The p-values are not corrected for the number of "
            "groups, and a small group has little power.",
            *several_fits.legend(frame.get("status", [])),
            *self._notes_on_groups,
        ]
        formats = dict.fromkeys(["estimate", "low", "high"], "#.3g")
        columns = ["nobs", "delta", "delta_low", "delta_high", "pvalue", "status", *formats]
        body: list[ReportTable | str] = [
            ReportTable(frame.index.name, frame.filter(columns), formats, most_rows=30),
            *several_fits.corrections_of_all_rows(self._corrections),
        ]
        title = f"By {frame.index.name}: {facts.formula}"
        flags = flags_of(self._verdicts.value, facts)
        return Summary(title, finding, body, flags, [*notes, *phrases.assumptions(facts)])

    @with_shared_parameters
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw a forest plot of the prediction's slope in each group.

        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age", data).fit()
        >>> ax = results.by("sex").plot()
        """
        label = f"Slope of the prediction, with {100 * self._level:g}% interval"
        return forest(self._frame, label, ax)

    def _section(self) -> Section:
        methods = (
            f"{phrases.model_methods(self._facts)} The model was fitted anew within each level of "
            f"{self._frame.index.name} ({self._cov_type} covariance). The prediction's slopes were "
            f"compared by {self.heterogeneity.method}, with a small-sample correction."
        )
        methods = " ".join([methods, *self._corrections])
        figure = self._figure("The slope in each group.")
        return Section(self.summary(), methods, [figure])
