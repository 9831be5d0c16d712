"""This module presents a screen's table of tests, with their corrections for multiplicity."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts
from predconf._analyses.many.conclusions import FOR_MULTIPLICITY, Corrections, deciding_column
from predconf._base import PredconfError, check_choice
from predconf._core.facts import ModelFacts
from predconf._core.parameters import with_shared_parameters
from predconf._present.document import Section, Summary
from predconf._present.plots import bars, maps
from predconf._present.tables import ReportTable
from predconf._present.text import many, phrases
from predconf._present.text.sentences import flags_of
from predconf._results.presentable import Presentable
from predconf._storage import Deferred

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEVEL = 0.05
_MOST_BARS = 30
TFCE_METHODS = (
    " The same permutations gave family-wise p-values of the threshold-free cluster enhancement "
    "(Smith and Nichols, 2009; E = 0.5, H = 2, in steps of 0.1)."
)
TFCE_NOTE = (
    "A significant cluster shows that there is an effect somewhere in it. It does not show where "
    "the effect starts or ends, nor that each of its points has one. For that, read pvalue_fwer."
)


@dataclass(frozen=True, repr=False, eq=False)
class ScreenResults(Presentable, kind="screen"):
    """These results hold a test of each of many predictions or outcomes. `screen` makes them.

    :ivar seed: the number to give as ``rng`` to get the same permutations again, or None if there
        were none.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> results = pc.screen("progression ~ pred + bmi", data, ["s1", "s3", "s5"])
    >>> print(results.summary().finding)
    2 of 3 predictions explain progression beyond the confounds, at a false discovery rate of
    5%, after allowing for a curve in bmi. The direction is positive in 1 and NEGATIVE in 1.
    """

    seed: int | None
    _frame: pd.DataFrame
    _title: str
    _unit: str  # the noun for one row of the table, such as "prediction" or "outcome"
    _facts: ModelFacts
    _methods: str  # the text of the report's methods section
    _verdicts: Deferred[Verdicts]  # of the assumption checks, on the top column
    _alternative: str
    _shape: tuple[int, ...]  # of the map, where its points lie on a grid
    _corrections: Corrections = field(default_factory=Corrections, kw_only=True)

    def to_frame(self) -> pd.DataFrame:
        """Give the result of each prediction or outcome, in the order in which they were given.

        - ``delta`` is the increment beyond the confounds, and ``partial_corr`` has its direction.
        - ``statistic`` and ``pvalue`` are of the column's own test, and ``pvalue_fdr`` is corrected
          for the false discovery rate.
        - Permutations add ``pvalue_perm``, which is not corrected, and ``pvalue_fwer``, which is
          corrected for the family-wise error.
        - ``adjacency`` adds ``tfce`` and ``pvalue_tfce``, the test of clusters.
        - ``folds`` adds ``pvalue_holm``, which is corrected for the family-wise error.
        - ``nobs`` counts the rows used, and ``note`` names any problem with the column.
        - ``low`` and ``high`` are the 95% limits of ``delta``, for that column alone.
        - ``status`` is as in a `Conclusion`, by the p-value that the summary uses.
        - ``corrected_for`` says what these numbers allow for that the formula does not.
          ``delta_formula`` and ``pvalue_formula`` are those of the formula as typed.

        :returns: a data frame with a row for each.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.screen("progression ~ pred + bmi", data, ["s1", "s3", "s5"])
        >>> results.to_frame().query("pvalue_fdr < 0.05").index.tolist()
        ['s3', 's5']
        """
        return self._frame.copy()

    @property
    def _corrected(self) -> tuple[str, str]:
        """This names the column of the correction that the summary uses, and its error rate."""
        column = deciding_column(self._frame)
        return column, FOR_MULTIPLICITY[column]

    @property
    def _marked(self) -> pd.Series:
        """This marks the rows that are significant after that correction."""
        return self._frame[self._corrected[0]] <= LEVEL

    @property
    def _ranked(self) -> pd.DataFrame:
        keys = [self._corrected[0], "pvalue", "delta"]
        return self._frame.sort_values(keys, ascending=[True, True, False], kind="stable")

    def _directions(self) -> str:
        if self._alternative != "two-sided":
            side = "positive" if self._alternative == "greater" else "negative"
            return f" The test is one-sided, for a {side} direction."
        signs = np.sign(self._frame["partial_corr"][self._marked.to_numpy()])
        rising, falling = int((signs > 0).sum()), int((signs < 0).sum())
        # The direction that was not expected is in capitals.
        up, down = (
            ("positive", "NEGATIVE") if self._facts.expected_sign > 0 else ("POSITIVE", "negative")
        )
        if rising and falling:
            return f" The direction is {up} in {rising:,} and {down} in {falling:,}."
        return f" The direction is {up if rising else down} in all." if rising or falling else ""

    def _finding(self, verb: str) -> str:
        """Write the main sentence. With clusters, it is about them and not about each point."""
        frame = self._frame
        column, name = self._corrected
        count = f"{self._marked.sum():,} of {frame[column].notna().sum():,} {self._unit}s"
        claim = f"{verb} {phrases.beyond(self._facts)}, at a {name} of {LEVEL:.0%}"
        after = many.after_allowing(self._corrections)
        text = f"{count} {claim}{after}."
        if column == "pvalue_tfce":
            alone = (frame["pvalue_fwer"] <= LEVEL).sum()
            text = f"{count} lie in clusters that {claim} (TFCE){after}."
            text += f" Point by point (max-T): {alone:,}."
        return text

    @property
    def _correction_notes(self) -> list[str]:
        notes = many.sentences(self._corrections, self._unit)
        if notes and (lost := (self._frame["status"] == "explained").sum()):
            notes.insert(0, f"{lost:,} more would be significant under the formula as typed.")
        if self._corrections.unchecked:
            notes.insert(0, many.unchecked_warning(self._corrections, self._unit))
        return notes

    def summary(self) -> Summary:
        frame = self._frame
        facts = self._facts
        verb = "are explained" if self._unit == "outcome" else f"explain {facts.outcome}"
        finding = self._finding(verb) + self._directions()
        notes = phrases.closing_notes(facts)
        if "pvalue_tfce" in frame:
            notes.insert(0, TFCE_NOTE)
        if noted := int((frame["note"] != "").sum()):
            notes.insert(0, f"to_frame() has a note on {noted:,} of its rows.")
        notes = self._correction_notes + notes
        shown = [
            column
            for column in frame
            if column in ("delta", "partial_corr", "pvalue", *FOR_MULTIPLICITY)
        ]
        table = ReportTable(
            f"Top {self._unit}s", self._ranked[shown], {"partial_corr": "+.3f"}, most_rows=10
        )
        flags = flags_of(self._verdicts.value, facts, "in the top column")
        return Summary(self._title, finding, [table, phrases.rows_sentence(facts)], flags, notes)

    @property
    def _effect(self) -> tuple[pd.Series, str]:
        if self._frame["partial_corr"].isna().all():
            return self._frame["delta"], f"Δ{self._facts.symbol} {phrases.beyond(self._facts)}"
        return self._frame["partial_corr"], "Partial correlation"

    def _as_matrix(self, values: pd.Series) -> pd.DataFrame:
        if len(self._shape) == 2 and values.index.nlevels != 2:
            return pd.DataFrame(values.to_numpy().reshape(self._shape))
        if values.index.nlevels != 2 or not values.index.is_unique:
            raise PredconfError(
                'plot("map") needs a shape of two axes as adjacency, or labels of two levels.'
            )
        return values.unstack().reindex(
            index=values.index.unique(0), columns=values.index.unique(1)
        )

    @with_shared_parameters
    def plot(
        self, kind: Literal["ranking", "course", "map"] | None = None, *, ax: Axes | None = None
    ) -> Axes:
        """Draw the effect of each column, and mark those that are significant after correction.

        :param kind: ``"ranking"`` draws bars or, for many columns, the effect against the p-value.
            ``"course"`` draws the columns in order, as for time points. ``"map"`` draws a grid of
            two axes, such as time by time or network by network. The default suits the
            ``adjacency``.
        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.screen("progression ~ pred + bmi", data, ["s1", "s3", "s5"])
        >>> ax = results.plot()
        """
        if kind is None:
            axes = len(self._shape)
            kind = "course" if axes == 1 else "map" if axes == 2 else "ranking"
        check_choice("kind", kind, ("ranking", "course", "map"))
        effect, name = self._effect
        frame = self._frame
        column, correction = self._corrected
        where = "in a cluster (TFCE), " if column == "pvalue_tfce" else ""
        label = f"{where}{correction} ≤ {LEVEL:.0%}" if frame[column].notna().any() else ""
        if kind == "map":
            return maps.matrix(
                self._as_matrix(effect), self._as_matrix(1.0 * self._marked), name, label, ax
            )
        if kind == "course":
            dots = frame["pvalue_fwer"] <= LEVEL if "pvalue_tfce" in frame else None
            return maps.course(effect, self._marked, dots, name, label, ax)
        return self._plot_ranking(label, ax)

    def _plot_ranking(self, label: str, ax: Any) -> Any:
        frame = self._ranked
        effect, name = self._effect
        if len(frame) > _MOST_BARS:
            return bars.volcano(effect, self._frame["pvalue"], self._marked, name, label, ax)
        # An increment has no sign, so a prediction that runs backwards is drawn to the left.
        signed = frame["delta"] * np.where(frame["partial_corr"] < 0, -1, 1)
        name = f"Δ{self._facts.symbol} {phrases.beyond(self._facts)}"
        if (signed < 0).any():
            name += "\n(to the left where the direction is negative)"
        return bars.ranked_bars(signed, name, ax, frame[self._corrected[0]] <= LEVEL, label)

    def _section(self) -> Section:
        figure = self._figure(f"The {self._unit}s, beyond the confounds.")
        more = ReportTable(
            f"All {self._unit}s", self._ranked, {"statistic": ".2f", "tfce": ".1f"}, most_rows=100
        )
        return Section(
            self.summary(),
            " ".join([self._methods, *many.sentences(self._corrections, self._unit)]),
            [figure],
            [more] if len(self._frame) > 10 else [],
            self.seed,
        )
