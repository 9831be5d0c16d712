"""The test again, given how reliably some confounds were measured."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.reliability import Correction
from predconf._base import Array, PredconfError
from predconf._core.facts import ModelFacts
from predconf._inference.estimates.pvalues import t_critical, t_pvalue
from predconf._model.analysis import Analysis
from predconf._present.document import Figure, Section, Summary, state_pvalue
from predconf._present.plots import graphs
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._results.presentable import Presentable

_ALPHA = 0.05
_COLUMNS = ["estimate", "low", "high", "statistic", "pvalue"]


def _read(reliabilities: Any) -> dict[str, float]:
    if not isinstance(reliabilities, Mapping) or not reliabilities:
        raise PredconfError('Give the reliability of each noisy confound, as in {"ses": 0.8}.')
    for name, value in reliabilities.items():
        if not isinstance(value, Real) or not 0 < float(value) <= 1:
            raise PredconfError(
                f"The reliability of {name} must be above 0 and at most 1; got {value!r}."
            )
    return {name: float(value) for name, value in reliabilities.items()}


class _Corrected:
    def __init__(self, analysis: Analysis, names: list[str]) -> None:
        self._corrections = [Correction(x, names) for x in analysis.evaluations]
        self._side, self._count = analysis.test().alternative, len(names)

    def row(self, reliabilities: Array | float) -> list[float]:
        """In the order of `_COLUMNS`, and NaN where the reliabilities are impossible."""
        each = [x.at(np.broadcast_to(reliabilities, self._count)) for x in self._corrections]
        pairs = [(x[0][0], np.sqrt(x[1][0, 0])) if x else (np.nan, np.nan) for x in each]
        (estimate, error), df = np.mean(pairs, axis=0), self._corrections[0].df
        margin, pvalue = error * t_critical(df, 0.95), t_pvalue(estimate / error, df, self._side)
        return [estimate, estimate - margin, estimate + margin, estimate / error, float(pvalue)]

    def curve(self) -> pd.DataFrame:
        """With one reliability for all the named confounds, from 1 down to the least possible."""
        levels = np.arange(100, 0, -1) / 100
        frame = pd.DataFrame(
            [self.row(x) for x in levels], pd.Index(levels, name="reliability"), _COLUMNS
        )
        return frame[frame["estimate"].notna().cummin()]

    def tipping_point(self, curve: pd.DataFrame) -> float:
        def holds(row: Any) -> bool:
            return bool(row[-1] <= _ALPHA and row[0] * curve["estimate"].iloc[0] > 0)

        failing = [level for level, *row in curve.itertuples() if not holds(row)]
        if not failing or failing[0] == 1:
            return failing[0] if failing else np.nan
        low, high = failing[0], failing[0] + 0.01
        for _ in range(20):
            middle = (low + high) / 2
            low, high = (low, middle) if holds(self.row(middle)) else (middle, high)
        return high


def measurement_error(analysis: Analysis, reliabilities: Any) -> MeasurementErrorResults:
    given, first = _read(reliabilities), analysis.first
    first.outcome.require("measurement_error()")
    if first.nested.rank > 1:
        raise PredconfError("measurement_error() needs a prediction of one column.")
    if reason := analysis.test().reason:
        raise PredconfError(f"There is no test to correct, as {reason}.")
    corrected = _Corrected(analysis, list(given))
    rows, curve = (
        [corrected.row(x) for x in (1.0, np.array(list(given.values())))],
        corrected.curve(),
    )
    if np.isnan(rows[1][0]):
        raise PredconfError(
            f"These reliabilities are impossible: the other terms, the prediction and the outcome "
            f"explain more of {phrases.listing(list(given))} than its reliable part. The data "
            f"allow about {curve.index[-1]:.2f} or more{', if all are alike' * (len(given) > 1)}."
        )
    frame = pd.DataFrame(rows, ["as measured", "corrected"], _COLUMNS)
    tipping, exact = corrected.tipping_point(curve), first.outcome.linear
    return MeasurementErrorResults(tipping, given, frame, curve, exact, analysis.facts)


@dataclass(frozen=True, repr=False, eq=False)
class MeasurementErrorResults(Presentable, kind="measurement error"):
    """Made by `Results.measurement_error`."""

    #: Below this reliability, for all the named confounds alike, p exceeds 0.05. It is 1 where the
    #: test is not significant as it is, and NaN where no possible reliability overturns it.
    critical_reliability: float
    _given: dict[str, float]
    _frame: pd.DataFrame
    _curve: pd.DataFrame
    _exact: bool
    _facts: ModelFacts

    @property
    def pvalue(self) -> float:
        """Of the corrected test."""
        return float(self._frame["pvalue"].iloc[1])

    def to_frame(self) -> pd.DataFrame:
        """The prediction's coefficient, its 95% interval and its test, before and after."""
        return self._frame.copy()

    def summary(self) -> Summary:
        given = phrases.listing([f"{value:g} for {name}" for name, value in self._given.items()])
        before, after = self._frame["estimate"]
        finding = (
            f"With a reliability of {given}, the prediction's coefficient goes from {before:#.3g} "
            f"to {after:#.3g} ({state_pvalue(self.pvalue)})."
        )
        if np.isnan(self.critical_reliability):
            finding += " No possible reliability makes the finding disappear."
        elif self.critical_reliability < 1:
            finding += (
                f" The finding disappears below a reliability of {self.critical_reliability:.2f}."
            )
        notes = [
            "Reliability is the share of a confound's variance, in these rows, that is not error. "
            "The errors are taken to be independent of everything else, the prediction included."
        ]
        notes += ["For a logistic model the correction is an approximation."] * (not self._exact)
        formats = dict.fromkeys(_COLUMNS[:3], "#.3g") | {"statistic": ".2f"}
        table = ReportTable("Coefficient of the prediction", self._frame, formats)
        return Summary(f"Measurement error: {self._facts.formula}", finding, [table], notes=notes)

    def plot(self, *, ax: Any = None) -> Any:
        """The coefficient and its 95% interval at each reliability."""
        curve = self._curve.assign(x=self._curve.index)
        widths = curve["high"] - curve["low"]
        shown = curve[widths <= 5 * widths.iloc[0]]  # it explodes near the least possible
        label = f"Reliability of {phrases.listing(list(self._given))}"
        marks = np.array(list(self._given.values()))
        return graphs.curves([("", shown)], marks, label, "Coefficient of the prediction", ax)

    def _section(self) -> Section:
        methods = (
            "The error variances that the reliabilities imply were subtracted from the "
            f"cross-products of the columns{'' if self._exact else ' (regression calibration)'}, "
            "with a sandwich variance that allows for that step."
        )
        figure = Figure("The coefficient at each reliability.", lambda ax: self.plot(ax=ax))
        return Section(self.summary(), methods, [figure])
