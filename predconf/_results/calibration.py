"""This module says whether the raw prediction is calibrated, overall and in each group."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._analyses.measures.calibration import (
    COLUMNS,
    calibration_table,
    calibration_warnings,
)
from predconf._analyses.measures.observed import SEPARATED
from predconf._analyses.measures.sample import Settings
from predconf._core.facts import ModelFacts
from predconf._core.parameters import with_shared_parameters
from predconf._model.analysis import Analysis
from predconf._present.document import Flag, Section, Summary
from predconf._present.figures.performance import calibration_figure
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._present.text.measures import (
    grouped_reasons,
    measure_flags,
    state_settings,
    with_limits,
)
from predconf._results.presentable import Presentable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = [
    "nobs",
    "in_the_large",
    "slope",
    "slope_low",
    "slope_high",
    "observed_expected",
    "ici",
    "e90",
    "intercept",
]


def calibrate(analysis: Analysis, by: Any, settings: Settings) -> CalibrationResults:
    """Measure the raw prediction's calibration, and flag what makes the measures unreliable."""
    frame, curves, reasons = calibration_table(analysis, by, settings)
    flags = measure_flags(calibration_warnings(analysis.first, settings), analysis.facts)
    if separated := [name for name, reason in reasons.items() if reason == SEPARATED]:
        problem = (
            f"The prediction separates the outcome in {phrases.listing(separated)}, so the slope "
            "is infinite there."
        )
        advice = "Check that the outcome did not leak. Use in_the_large and observed_expected."
        flags.append(Flag("separation", problem, advice, "separation"))
    facts = analysis.facts
    horizon = settings.horizon
    return CalibrationResults(frame, curves, facts, horizon, settings.given, reasons, flags)


@dataclass(frozen=True, repr=False, eq=False)
class CalibrationResults(Presentable, kind="calibration"):
    """These results say whether the prediction, as it was given, matches the outcome in size.

    `Results.calibration` makes them. The properties are those of the first row of `to_frame`, which
    is of all rows together or, for several classes, of the first class.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> calibration = pc.ols("progression ~ pred", data).fit().calibration()
    >>> print(calibration.summary().finding)
    The calibration slope (all rows) is 0.83 (95% interval 0.67 to 0.99), where 1 is right.
    Calibration in the large is -19.67 (-27.54 to -11.80), where 0 is right. Observed over
    expected is 0.88 (0.83 to 0.93).
    """

    _frame: pd.DataFrame
    _curves: dict[str, pd.DataFrame]
    _facts: ModelFacts
    _horizon: float | None
    _settings: dict[str, Any] = field(default_factory=dict)
    _reasons: dict[str, str] = field(default_factory=dict)  # why a row has no slope
    _flags: Sequence[Flag] = ()

    @property
    def _first(self) -> pd.Series:
        """This is the first row of the table, with NaN in any columns that a stored result
        lacks.
        """
        return self._frame.iloc[0].reindex(COLUMNS).astype(float)

    @property
    def in_the_large(self) -> float:
        """This is how far the predictions are off on average, on the scale of the link.

        It is the intercept with the slope held at 1. It is 0 for a calibrated prediction, and above
        0 where the predictions are too low.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> calibration = pc.ols("progression ~ pred", data).fit().calibration()
        >>> round(calibration.in_the_large, 1)
        -19.7
        """
        return float(self._first["in_the_large"])

    @property
    def intercept(self) -> float:
        """This is the intercept that is fitted together with `slope`, on the scale of the link.

        To judge whether the predictions are too high or too low, read `in_the_large`.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> calibration = pc.ols("progression ~ pred", data).fit().calibration()
        >>> round(calibration.intercept, 1)
        8.6
        """
        return float(self._first["intercept"])

    @property
    def slope(self) -> float:
        """This is the slope of the outcome on the prediction, which should be 1.

        Below 1, the predictions are too extreme. Above 1, they stay too close to their mean.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> calibration = pc.ols("progression ~ pred", data).fit().calibration()
        >>> round(calibration.slope, 2)
        0.83
        """
        return float(self._first["slope"])

    @property
    def observed_expected(self) -> float:
        """This is the mean outcome divided by the mean prediction, which should be 1.

        It is NaN where either can be negative.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> calibration = pc.ols("progression ~ pred", data).fit().calibration()
        >>> round(calibration.observed_expected, 2)
        0.88
        """
        return float(self._first["observed_expected"])

    @property
    def ici(self) -> float:
        """This is the integrated calibration index: the predictions' mean distance from `curve`.

        It is in the outcome's units, and is 0 for a calibrated prediction.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> calibration = pc.ols("progression ~ pred", data).fit().calibration()
        >>> round(calibration.ici, 1)
        22.0
        """
        return float(self._first["ici"])

    @property
    def e90(self) -> float:
        """This is the distance from `curve` that 90% of the predictions stay within.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> calibration = pc.ols("progression ~ pred", data).fit().calibration()
        >>> round(calibration.e90, 1)
        28.9
        """
        return float(self._first["e90"])

    @property
    def curve(self) -> pd.DataFrame:
        """This table holds the calibration curve: the smoothed outcome at each predicted value.

        Its columns are ``predicted``, ``observed``, and the 95% limits ``low`` and ``high``.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> calibration = pc.ols("progression ~ pred", data).fit().calibration()
        >>> calibration.curve.head(2).round()
           predicted  observed   low   high
        0       69.0     105.0  70.0  140.0
        1       81.0     101.0  75.0  126.0
        """
        return next(iter(self._curves.values())).copy()

    def to_frame(self) -> pd.DataFrame:
        """Give each measure of calibration, with its 95% interval where it has one.

        :returns: a data frame with a row for all rows together, and one for each level of ``by``.
            An outcome of several classes has these for each class.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> calibration = pc.ols("progression ~ pred", data).fit().calibration()
        >>> calibration.to_frame()[["slope", "slope_low", "slope_high"]].round(2)
                  slope  slope_low  slope_high
        all rows   0.83       0.67        0.99
        """
        return self._frame.copy()

    def _numbers(self) -> dict[str, Any]:
        return super()._numbers() | {"curve": self.curve.to_dict("records")}

    def _stated(self, name: str) -> str:
        """Write one measure of the first row with its interval."""
        value, low, high = self._first[[name, f"{name}_low", f"{name}_high"]]
        return with_limits(value, low, high, "z.2f", named=name == "slope")

    @property
    def _finding(self) -> str:
        frame = self._frame
        slope = self._stated("slope")
        large = self._stated("in_the_large")
        finding = f"The calibration slope ({frame.index[0]}) is {slope}, where 1 is right."
        if reason := self._reasons.get(frame.index[0]):
            finding = f"There is no calibration slope ({frame.index[0]}), as {reason}."
        if not np.isnan(self.in_the_large):
            finding += f" Calibration in the large is {large}, where 0 is right."
        if not np.isnan(self.observed_expected):
            finding += f" Observed over expected is {self._stated('observed_expected')}."
        if len(frame) > 1:
            off = ((frame["slope_low"] > 1) | (frame["slope_high"] < 1)).iloc[1:]
            finding += (
                f" In {off.sum()} of the table's {len(off)} other rows, the slope's interval "
                "excludes 1."
            )
        return f"{finding} {state_settings(self._settings)}".strip()

    def summary(self) -> Summary:
        names = [name for name in _SHOWN if name in self._frame]
        shown = self._frame[names].dropna(axis=1, how="all")
        table = ReportTable("Calibration", shown, dict.fromkeys(COLUMNS[1:], "z.3f"), most_rows=30)
        note = "This judges the prediction as it was given, and is not adjusted for the confounds."
        if not len(self.curve) and not self._reasons:
            note += (
                " It is read as a linear predictor, which has a slope but no intercept. Write a "
                "hazard or odds ratio as log(pred) in the formula."
            )
        notes = [*(f"No slope for {reason}" for reason in grouped_reasons(self._reasons)), note]
        return Summary(
            f"Calibration: {self._facts.formula}", self._finding, [table], self._flags, notes
        )

    @with_shared_parameters
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the calibration curve of all rows with its 95% band, and the curve of each group.

        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> calibration = pc.ols("progression ~ pred", data).fit().calibration()
        >>> ax = calibration.plot()
        """
        return calibration_figure(list(self._curves.items()), self._horizon).draw(ax)

    def _section(self) -> Section:
        methods = (
            "Calibration was judged by a model of the outcome on the raw prediction alone, on the "
            "scale of its link: with a free slope, with the slope held at 1 (in the large), and as "
            "a natural spline (the curve, the ICI and E90)."
        )
        curves = list(self._curves.items())
        figures = [calibration_figure(curves, self._horizon)] if len(self.curve) else []
        return Section(self.summary(), methods, figures)
