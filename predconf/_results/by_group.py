"""The prediction's effect within each group."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._analyses.by_group import compared_column, group_table
from predconf._analyses.checks.diagnosis import STRUCTURAL, Verdicts, verdicts_of
from predconf._base import Array, check_level
from predconf._core.facts import ModelFacts
from predconf._core.hypothesis import HypothesisTest
from predconf._core.parameters import with_shared_parameters
from predconf._model.analysis import Analysis
from predconf._present.document import Section, Summary
from predconf._present.plots.bars import forest
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._present.text.sentences import flags_of
from predconf._results.presentable import Presentable
from predconf._storage import Deferred

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def by_group(analysis: Analysis, group: Any, level: float) -> GroupResults:
    level, first = check_level("confidence_level", level), analysis.first
    frame, test, directions = group_table(analysis, group, level)
    verdicts = Deferred(lambda: verdicts_of(analysis, STRUCTURAL))
    scored, cov_type = compared_column(first)[1], first.dependence.reported_cov_type
    return GroupResults(frame, test, analysis.facts, verdicts, cov_type, level, directions, scored)


@dataclass(frozen=True, repr=False, eq=False)
class GroupResults(Presentable, kind="groups"):
    """These results hold the prediction's effect within each group. `Results.by` makes them.

    :ivar heterogeneity: the `HypothesisTest` that the slope is the same in every group.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
    >>> by_sex = results.by("sex")
    >>> round(by_sex.heterogeneity.pvalue, 2)
    0.85
    """

    _frame: pd.DataFrame
    heterogeneity: HypothesisTest
    _facts: ModelFacts
    _verdicts: Deferred[Verdicts]
    _cov_type: str
    _level: float
    _directions: Array
    _scored: bool

    def to_frame(self) -> pd.DataFrame:
        """Give the results of each group's own fit.

        :returns: a data frame with a row for each group. ``delta`` is the increment, and
            ``estimate`` the prediction's slope, with the limits ``low`` and ``high``. Where a group
            cannot be fitted, ``note`` says why.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> by_sex = results.by("sex")
        >>> by_sex.to_frame()["delta"].round(2).to_dict()
        {1: 0.2, 2: 0.15}
        """
        return self._frame.copy()

    def summary(self) -> Summary:
        facts, frame = self._facts, self._frame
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
            f"delta is the increment within the group. estimate is {slope}, with a "
            f"{100 * self._level:g}% interval. The p-values of the groups are not corrected, and "
            "a small group has little power.",
            *(
                f"{note}: {phrases.listing(list(map(str, x.index)))}."
                for note, x in frame.groupby("note")
                if note
            ),
        ]
        formats = dict.fromkeys(["estimate", "low", "high"], "#.3g") | {"partial_corr": "+.3f"}
        table = ReportTable(frame.index.name, frame.drop(columns="note"), formats, most_rows=30)
        title, flags = (
            f"By {frame.index.name}: {facts.formula}",
            flags_of(self._verdicts.value, facts),
        )
        return Summary(title, finding, [table], flags, [*notes, *phrases.assumptions(facts)])

    @with_shared_parameters
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw a forest plot of the prediction's slope in each group.

        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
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
        figure = self._figure("The slope in each group.")
        return Section(self.summary(), methods, [figure])
