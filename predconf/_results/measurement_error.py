"""This module repeats the test, given how reliably some confounds were measured."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._analyses.reliability import COLUMNS, Corrected, read_reliabilities
from predconf._base import PredconfError
from predconf._core.facts import ModelFacts
from predconf._core.parameters import with_shared_parameters
from predconf._model.analysis import Analysis
from predconf._present.document import Section, Summary, state_pvalue
from predconf._present.plots import graphs
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._results.presentable import Presentable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def measurement_error(analysis: Analysis, reliabilities: Any) -> MeasurementErrorResults:
    """Correct the prediction's coefficient and test for error in the named confounds."""
    given = read_reliabilities(reliabilities)
    first = analysis.first
    first.outcome.require("measurement_error()")
    if first.nested.rank > 1:
        raise PredconfError("measurement_error() needs a prediction of one column.")
    if reason := analysis.test().reason:
        raise PredconfError(f"There is no test to correct, as {reason}.")
    corrected = Corrected(analysis, list(given))
    rows = [corrected.row(reliability) for reliability in (1.0, np.array(list(given.values())))]
    curve = corrected.curve()
    if np.isnan(rows[1][0]):
        raise PredconfError(
            "These reliabilities are impossible: the other terms, the prediction and the outcome "
            f"together explain more of {phrases.listing(list(given))} than its reliable part. The "
            f"data allow a reliability of about {curve.index[-1]:.2f} or "
            f"more{', if all are alike' if len(given) > 1 else ''}."
        )
    frame = pd.DataFrame(rows, ["as measured", "corrected"], COLUMNS)
    tipping = corrected.tipping_point(curve)
    exact = first.outcome.linear
    return MeasurementErrorResults(tipping, given, frame, curve, exact, analysis.facts)


@dataclass(frozen=True, repr=False, eq=False)
class MeasurementErrorResults(Presentable, kind="measurement error"):
    """These results correct the test for confounds that were measured with error.

    `Results.measurement_error` makes them.

    :ivar critical_reliability: the reliability below which p exceeds 0.05, if all the named
        confounds have the same. It is 1 if the test is not significant to begin with, and NaN if no
        possible reliability overturns it.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
    >>> corrected = results.measurement_error({"bmi": 0.8})
    >>> print(corrected.summary().finding)
    With a reliability of 0.8 for bmi, the prediction's coefficient goes from 0.602 to 0.536 (p
    = 7.8e-09). The finding disappears below a reliability of 0.51.
    """

    critical_reliability: float
    #: These are the reliabilities that the user gave, by confound.
    _given: dict[str, float]
    _frame: pd.DataFrame
    #: This table has the corrected coefficient at each of a range of reliabilities.
    _curve: pd.DataFrame
    #: This is true for least squares. Otherwise the correction is an approximation.
    _exact: bool
    _facts: ModelFacts

    @property
    def pvalue(self) -> float:
        """This is the prediction's p-value after the correction.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.measurement_error({"bmi": 0.8}).pvalue < 0.001
        True
        """
        return float(self._frame["pvalue"].iloc[1])

    def to_frame(self) -> pd.DataFrame:
        """Give the prediction's coefficient, its 95% interval and its test, before and after.

        :returns: a data frame with the rows ``as measured`` and ``corrected``.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.measurement_error({"bmi": 0.8}).to_frame().round(2)
                     estimate   low  high  statistic  pvalue
        as measured      0.60  0.44  0.77       7.28     0.0
        corrected        0.54  0.36  0.71       6.01     0.0
        """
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
        if not self._exact:
            notes.append("For a logistic model the correction is an approximation.")
        formats = dict.fromkeys(COLUMNS[:3], "#.3g") | {"statistic": ".2f"}
        table = ReportTable("Coefficient of the prediction", self._frame, formats)
        return Summary(f"Measurement error: {self._facts.formula}", finding, [table], notes=notes)

    @with_shared_parameters
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the prediction's coefficient, with its 95% interval, against the reliability.

        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> ax = results.measurement_error({"bmi": 0.8}).plot()
        """
        curve = self._curve.assign(x=self._curve.index)
        widths = curve["high"] - curve["low"]
        shown = curve[widths <= 5 * widths.iloc[0]]  # they diverge at the lowest reliability
        label = f"Reliability of {phrases.listing(list(self._given))}"
        marks = np.array(list(self._given.values()))
        return graphs.curves([("", shown)], marks, label, "Coefficient of the prediction", ax)

    def _section(self) -> Section:
        methods = (
            "The error variances that the reliabilities imply were subtracted from the "
            f"cross-products of the columns{'' if self._exact else ' (regression calibration)'}, "
            "with a sandwich variance that allows for that step."
        )
        figure = self._figure("The coefficient at each reliability.")
        return Section(self.summary(), methods, [figure])
