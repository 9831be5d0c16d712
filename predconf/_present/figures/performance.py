"""This module labels the figures of how good the prediction is, and of what it adds.

The "raw" prediction is the column as it was given. A "refitted" risk is a fitted value of a model
of the outcome on these rows. The `horizon` is the time by which a survival outcome's risk is taken.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._core.figure_data import Histograms, Line, RiskCurves, Scatter
from predconf._present.document import Figure
from predconf._present.plots import bars, graphs, style

_CONTROLS_AND_CASES = ("no event", "event")


def _by_time(horizon: float | None) -> str:
    return "" if horizon is None else f" by time {horizon:g}"


def _named(curves: RiskCurves) -> list[tuple[str, Array, Array]]:
    first = "prediction as given" if curves.starts_with_raw else "prediction, refitted"
    names = (first, "confounds, refitted", "both, refitted")
    return [(name, *line) for name, line in zip(names, curves.lines, strict=True)]


def partition_figure(parts: pd.DataFrame, variation: str, outcome: str) -> Figure:
    """Show each row's four shares of the outcome's variance or deviance as a stacked bar."""
    share = f"{variation} in {outcome}"
    return Figure(
        f"The {share}: explained only by the prediction, by both, only by the confounds, and by "
        "neither.",
        partial(bars.partition_bars, parts, f"Share of the {share}"),
    )


def roc_figure(curves: RiskCurves, areas: Sequence[float], horizon: float | None) -> Figure:
    """Show the ROC curves, with their areas in the legend."""
    series = [
        (f"{name} ({area:.3f})", x, y)
        for (name, x, y), area in zip(_named(curves), areas, strict=True)
    ]
    chance = [("chance", np.arange(2), np.arange(2))]
    draw = partial(graphs.lines, series, ("1 − specificity", "Sensitivity"), guides=chance)
    return Figure(f"ROC curves{_by_time(horizon)}, each with its AUC.", draw)


def decision_figure(curves: RiskCurves, treat_all: Line, horizon: float | None) -> Figure:
    """Show the net benefit at each threshold, beside that of treating everyone and nobody."""
    thresholds, benefit = treat_all
    guides = [("treat all", thresholds, benefit), ("treat none", thresholds, 0 * thresholds)]
    labels = f"Threshold of risk{_by_time(horizon)}", "Net benefit"
    ylim = -0.15 * benefit[0], 1.05 * benefit[0]
    return Figure(
        "Decision curves: true positives less false positives, which are weighted by the odds of "
        "the threshold, for each person. A refitted model is scored on the rows that it was "
        "fitted to.",
        partial(graphs.lines, _named(curves), labels, guides=guides, ylim=ylim),
    )


def distribution_figure(data: Histograms, prediction: str, horizon: float | None) -> Figure:
    """Show a histogram of the raw prediction, or one for the controls and one for the cases."""
    names = ["all rows"]
    split = ""
    if len(data.shares) > 1:
        names = [group + _by_time(horizon) for group in _CONTROLS_AND_CASES]
        split = ", by the outcome"
    series = list(zip(names, data.shares, strict=True))
    draw = partial(graphs.histograms, data.edges, series, style.shorten(prediction), data.threshold)
    return Figure(f"The distribution of the prediction as it was given{split}.", draw)


def risk_figure(groups: Sequence[Line], horizon: float | None) -> Figure:
    """Show the full model's risks against the confound model's, for controls and for cases."""
    series = [(name, *risks) for name, risks in zip(_CONTROLS_AND_CASES, groups, strict=True)]
    labels = f"Risk{_by_time(horizon)} from the confounds", "Risk with the prediction too"
    return Figure(
        "Each row's refitted risk before and after the prediction is added. It helps where events "
        "lie above the line, and the others below it.",
        partial(graphs.against_diagonal, series, labels),
    )


def observed_figure(points: Scatter, prediction: str, target: str) -> Figure:
    """Show the outcome against the raw prediction."""
    labels = style.shorten(prediction), style.shorten(target, 34)
    draw = partial(graphs.binned_scatter, *points, *labels, reference=None)
    return Figure("The outcome against the raw prediction, not adjusted.", draw)


def calibration_figure(curves: list[tuple[str, pd.DataFrame]], horizon: float | None) -> Figure:
    """Show the calibration curves, of which the first is that of all rows."""
    if not len(curves[0][1]):
        raise PredconfError(
            "A calibration curve needs predicted values that vary, and this is a score. For "
            "survival, give the predicted risk by some time, and that time as horizon=."
        )
    labels = f"Predicted{_by_time(horizon)}", "Observed"
    return Figure(
        "Calibration of the raw prediction: a spline of the outcome on it.",
        partial(graphs.calibration_curves, curves, labels),
    )


def quantile_figure(effects: pd.DataFrame, ratio: str, scale: str) -> Figure:
    """Show the effect of each decile or quintile group of the prediction, against the lowest.

    It is a ratio if `ratio` names one, such as the odds ratio, or else a difference on `scale`.
    """
    part = "tenth" if len(effects) == 10 else "fifth"
    name = ratio.capitalize() or f"Difference in {style.shorten(scale, 28)}"
    labels = f"{part.capitalize()} of the prediction", f"{name}\nagainst the lowest {part}"
    return Figure(
        f"The adjusted effect of each {part} of the prediction, with 95% intervals.",
        partial(graphs.steps, effects.query("nobs > 0"), labels, bool(ratio)),
    )
