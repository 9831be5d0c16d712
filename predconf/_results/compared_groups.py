"""This module presents several predictions within each group."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from predconf._core.parameters import with_shared_parameters
from predconf._inference.estimates.pvalues import holm
from predconf._present.document import Section, Summary
from predconf._present.plots.bars import forest
from predconf._present.tables import ReportTable, row_label
from predconf._present.text import phrases, several_fits
from predconf._present.text.sentences import shared_flags
from predconf._results.by_group import GroupResults
from predconf._results.presentable import Presentable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 60


@dataclass(frozen=True, repr=False, eq=False)
class ComparedGroupResults(Presentable, kind="compared groups"):
    """These results hold each of several predictions within each group.

    `ComparisonResults.by` makes them.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> results = pc.compare("progression ~ pred + age", data, ["pred", "bp"], n_resamples=99)
    >>> print(results.by("sex").summary().finding)
    There is no evidence that any slope differs between the levels of sex.
    """

    _groups: Mapping[Any, GroupResults]

    @property
    def _first(self) -> GroupResults:
        return next(iter(self._groups.values()))

    def to_frame(self) -> pd.DataFrame:
        """Give the conclusion of each prediction in each group.

        :returns: a data frame with a row for each prediction and group. Its columns are those of
            `GroupResults.to_frame`.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.compare("progression ~ pred + age", data, ["pred", "bp"], n_resamples=99)
        >>> results.by("sex").to_frame()["delta"].unstack().round(2)
        sex            1     2
        prediction
        bp          0.12  0.16
        pred        0.38  0.31
        """
        frames = [groups.to_frame() for groups in self._groups.values()]
        labels = [
            (name, level)
            for name, frame in zip(self._groups, frames, strict=True)
            for level in frame.index
        ]
        index = pd.MultiIndex.from_tuples(labels, names=["prediction", frames[0].index.name])
        return pd.concat(frames).set_axis(index)

    @property
    def heterogeneity(self) -> pd.DataFrame:
        """This table has each prediction's test that its slope is the same in every group.

        ``pvalue_holm`` is corrected for the number of predictions.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.compare("progression ~ pred + age", data, ["pred", "bp"], n_resamples=99)
        >>> results.by("sex").heterogeneity["pvalue"].round(2).to_dict()
        {'pred': 0.88, 'bp': 0.58}
        """
        tests = [groups.heterogeneity for groups in self._groups.values()]
        frame = pd.DataFrame(
            [(test.statistic, test.pvalue) for test in tests],
            pd.Index(list(self._groups), tupleize_cols=False),
            ["statistic", "pvalue"],
        )
        return frame.assign(pvalue_holm=holm(frame["pvalue"].to_numpy()))

    def _numbers(self) -> dict[str, Any]:
        return super()._numbers() | {"heterogeneity": self.heterogeneity}

    @property
    def _finding(self) -> str:
        group = self._first._frame.index.name
        pvalues = self.heterogeneity["pvalue_holm"]
        if pvalues.isna().all():
            return f"Of equal slopes, there is {phrases.state_test(self._first.heterogeneity)}."
        if uneven := [str(name) for name in pvalues.index[pvalues <= 1 - self._first._level]]:
            return f"The slope of {phrases.listing(uneven)} differs between the levels of {group}."
        return f"There is no evidence that any slope differs between the levels of {group}."

    def summary(self) -> Summary:
        frame = self.to_frame()
        facts = self._first._facts
        group = frame.index.names[1]
        each = self._groups.items()
        score = [name for name in frame if name.startswith("raw_")][:1]
        shown = frame[["nobs", *score, "delta", "delta_low", "delta_high", "pvalue", "status"]]
        notes = [
            "A column that starts with raw_ scores the prediction as it was given. delta is the "
            f"increment within the group, with {100 * self._first._level:g}% limits. Its p-values "
            "are not corrected for their number, and a small group has little power.",
            *several_fits.legend(frame["status"]),
            *dict.fromkeys(note for _, groups in each for note in groups._notes_on_groups),
        ]
        return Summary(
            f"Comparison by {group}: {facts.formula}",
            self._finding,
            [
                ReportTable(
                    f"Prediction, {group}",
                    shown,
                    dict.fromkeys(score, "z.3f"),
                    most_rows=_MOST_ROWS,
                ),
                ReportTable("Test of equal slopes", self.heterogeneity, {"statistic": ".2f"}),
                *several_fits.corrections_by_fit(
                    {name: by_group._corrections for name, by_group in each}
                ),
            ],
            shared_flags({name: groups._verdicts.value for name, groups in each}, facts),
            [*notes, *phrases.assumptions(facts)],
        )

    @with_shared_parameters
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw each prediction's increment in each group, with its interval.

        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.compare("progression ~ pred + age", data, ["pred", "bp"], n_resamples=99)
        >>> ax = results.by("sex").plot()
        """
        frame = self.to_frame()[["delta", "delta_low", "delta_high"]]
        first = self._first
        frame.columns, frame.index = ["estimate", "low", "high"], list(map(row_label, frame.index))
        return forest(frame, f"Δ{first._facts.symbol}, with {100 * first._level:g}% interval", ax)

    def _section(self) -> Section:
        corrections = {name: groups._corrections for name, groups in self._groups.items()}
        methods = [
            f"Each prediction's model was fitted anew within each level of "
            f"{self._first._frame.index.name}. Its slopes were tested for equality, with Holm's "
            "correction for the number of predictions.",
            *several_fits.corrections_by_fit(corrections),
        ]
        figure = self._figure("Each prediction's increment in each group.")
        return Section(self.summary(), " ".join(methods), [figure])
