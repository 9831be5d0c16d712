"""Is the raw prediction calibrated, overall and in each group?"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.measures.calibration import (
    COLUMNS,
    calibration_table,
)
from predconf._analyses.measures.metrics import read_settings
from predconf._core.facts import ModelFacts
from predconf._model.analysis import Analysis
from predconf._present.document import Section, Summary
from predconf._present.figures.performance import calibration_figure
from predconf._present.tables import ReportTable
from predconf._results.presentable import Presentable


def calibrate(analysis: Analysis, by: Any, horizon: float | None) -> CalibrationResults:
    horizon = read_settings(analysis.first.outcome, None, horizon, None).horizon
    return CalibrationResults(*calibration_table(analysis, by, horizon), analysis.facts, horizon)


@dataclass(frozen=True, repr=False, eq=False)
class CalibrationResults(Presentable, kind="calibration"):
    """Made by `Results.calibration`. The numbers are those of the first row of `to_frame`."""

    _frame: pd.DataFrame
    _curves: dict[str, pd.DataFrame]
    _facts: ModelFacts
    _horizon: float | None

    @property
    def intercept(self) -> float:
        """Fitted together with the slope, on the scale of the link. It is 0 for a right one."""
        return float(self._frame["intercept"].iloc[0])

    @property
    def slope(self) -> float:
        """Below 1 where the predictions are too extreme, and above 1 where they are too timid."""
        return float(self._frame["slope"].iloc[0])

    @property
    def observed_expected(self) -> float:
        """The mean outcome over the mean prediction; NaN where either can be negative."""
        return float(self._frame["observed_expected"].iloc[0])

    @property
    def curve(self) -> pd.DataFrame:
        """``predicted`` values, with the smoothed ``observed`` and its ``low`` and ``high``."""
        return next(iter(self._curves.values())).copy()

    def to_frame(self) -> pd.DataFrame:
        """A row for all rows and for each group, with 95% intervals; for each class in turn."""
        return self._frame.copy()

    def _numbers(self) -> dict[str, Any]:
        return super()._numbers() | {"curve": self.curve.to_dict("records")}

    def summary(self) -> Summary:
        frame, first = self._frame, self._frame.iloc[0]
        finding = (
            f"The calibration slope ({frame.index[0]}) is {first.slope:.2f} (95% interval "
            f"{first.slope_low:.2f} to {first.slope_high:.2f}), where 1 is right."
        )
        if not np.isnan(first.observed_expected):
            finding += f" Observed over expected is {first.observed_expected:.2f}."
        if len(frame) > 1:
            off = ((frame["slope_low"] > 1) | (frame["slope_high"] < 1)).iloc[1:]
            finding += (
                f" The slope's interval leaves out 1 in {off.sum()} of the {len(off)} other rows."
            )
        shown = frame.dropna(axis=1, how="all").drop(
            columns=["intercept_low", "intercept_high"], errors="ignore"
        )
        table = ReportTable("Calibration", shown, dict.fromkeys(COLUMNS[1:], "z.3f"), most_rows=30)
        note = "This is of the prediction as it was given, and is not adjusted for the confounds."
        if not len(self.curve):
            note += " It is read as a linear predictor, which has a slope but no intercept."
        return Summary(f"Calibration: {self._facts.formula}", finding, [table], notes=[note])

    def plot(self, *, ax: Any = None) -> Any:
        """The smooth curve of all rows, with its 95% band, and that of each group."""
        return calibration_figure(list(self._curves.items()), self._horizon).draw(ax)

    def _section(self) -> Section:
        methods = (
            f"Calibration was judged by a {self._facts.model} model of the outcome on the raw "
            "prediction alone, on the scale of its link, and by a natural spline of it."
        )
        curves = list(self._curves.items())
        figures = [calibration_figure(curves, self._horizon)] if len(self.curve) else []
        return Section(self.summary(), methods, figures)
