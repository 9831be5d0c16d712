"""Figures of how well the models tell outcomes apart, and of what the prediction changes."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd

from predconf._analyses.measures.calibration import calibration_table
from predconf._analyses.measures.measures import Scored, measures_for, net_benefit
from predconf._analyses.measures.metrics import models_of, read_settings
from predconf._analyses.measures.raw import like_the_outcome
from predconf._analyses.quantiles import quantile_effects
from predconf._analyses.residuals import binned_means
from predconf._base import Array, PredconfError
from predconf._model.analysis import Analysis
from predconf._model.evaluation import Evaluation
from predconf._present.document import Figure
from predconf._present.plots import graphs, style

_NAMES = ("prediction", "confounds", "both")
_MOST_POINTS = 1_000


def _risk_models(evaluation: Evaluation, horizon: float | None, kind: str) -> list[Scored]:
    outcome = evaluation.outcome
    if horizon is None and not outcome.has("threshold="):
        needs = "horizon=" if outcome.has("horizon=") else "a binary or survival outcome"
        raise PredconfError(f'plot("{kind}") is of risks, so it needs {needs}.')
    return models_of(evaluation, read_settings(outcome, None, horizon, None))


def _by(horizon: float | None) -> str:
    return "" if horizon is None else f" by time {horizon:g}"


def _rates(model: Scored, thresholds: Array) -> tuple[Array, Array]:
    """The shares of the cases and of the controls whose risk reaches each threshold."""
    order = np.argsort(model.predicted[0])
    below = np.searchsorted(model.predicted[0, order], thresholds)
    cases, controls = (
        1 - np.append(0, np.cumsum(x[order]))[below] / x.sum() for x in model.sample.sides
    )
    return cases, controls


def roc(evaluation: Evaluation, horizon: float | None) -> Figure:
    series = []
    for name, model in zip(_NAMES, _risk_models(evaluation, horizon, "roc"), strict=True):
        risks = np.unique(model.predicted)
        cases, controls = _rates(model, np.append(risks[:: -(-len(risks) // _MOST_POINTS)], np.inf))
        auc = measures_for(model.outcome, model.sample.settings)["auc"](model).item()
        series.append((f"{name} ({auc:.3f})", controls, cases))
    chance = [("chance", np.arange(2), np.arange(2))]
    draw = partial(graphs.lines, series, ("1 − specificity", "Sensitivity"), guides=chance)
    return Figure(f"ROC curves of the three models{_by(horizon)}, each with its AUC.", draw)


def decision(evaluation: Evaluation, horizon: float | None) -> Figure:
    models = _risk_models(evaluation, horizon, "decision")
    sides, top = models[0].sample.sides, np.quantile(models[2].predicted, 0.98)
    thresholds = np.linspace(0, min(top, 0.95), 100)
    series = [
        (name, thresholds, net_benefit(sides, _rates(model, thresholds), thresholds))
        for name, model in zip(_NAMES, models, strict=True)
    ]
    everyone = net_benefit(sides, (np.ones(1), np.ones(1)), thresholds)
    guides = [("treat all", thresholds, everyone), ("treat none", thresholds, 0 * thresholds)]
    labels = f"Threshold of risk{_by(horizon)}", "Net benefit"
    limits = -0.15 * everyone[0], 1.05 * everyone[0]
    return Figure(
        "Decision curves: true positives less false positives, which are weighted by the odds of "
        "the threshold, for each person.",
        partial(graphs.lines, series, labels, guides=guides, ylim=limits),
    )


def risk(evaluation: Evaluation, horizon: float | None) -> Figure:
    _, before, after = _risk_models(evaluation, horizon, "risk")
    cases, controls = before.sample.sides
    series = [
        (name, before.predicted[0, rows], after.predicted[0, rows])
        for name, rows in (
            ("no event", controls > cases),
            ("event", (cases >= controls) & (cases > 0)),
        )
    ]
    labels = f"Risk{_by(horizon)} from the confounds", "Risk with the prediction too"
    return Figure(
        "Each row's risk before and after the prediction is added. It helps where events lie "
        "above the line, and the others below it.",
        partial(graphs.against_diagonal, series, labels),
    )


def observed(evaluation: Evaluation) -> Figure:
    outcome, design = evaluation.outcome, evaluation.design
    values = like_the_outcome(design) if outcome.levels is None else None
    if values is None:
        raise PredconfError(
            'plot("observed") needs an outcome and a prediction that are one number each. Use '
            'plot("added_variable").'
        )
    labels = style.shorten(design.prediction[0]), style.shorten(outcome.words.target, 34)
    bins = binned_means(values, outcome.y, outcome.weights)
    draw = partial(graphs.binned_scatter, values, outcome.y, bins, *labels, reference=None)
    return Figure("The outcome against the raw prediction, not adjusted.", draw)


def calibration(analysis: Analysis, horizon: float | None) -> Figure:
    read_settings(analysis.first.outcome, None, horizon, None)
    curves = calibration_table(analysis, None, horizon)[1]
    names = [x.removesuffix("all rows").removesuffix(": ") or "smooth curve" for x in curves]
    return calibration_figure(list(zip(names, curves.values(), strict=True)), horizon)


def calibration_figure(curves: list[tuple[str, pd.DataFrame]], horizon: float | None) -> Figure:
    if not len(curves[0][1]):
        raise PredconfError(
            "A calibration curve needs predicted values that vary, and this is a score. For "
            "survival, give the predicted risk by some time, and that time as horizon=."
        )
    labels = f"Predicted{_by(horizon)}", "Observed"
    return Figure(
        "Calibration of the raw prediction: a spline of the outcome on it.",
        partial(graphs.calibration_curves, curves, labels),
    )


def quantiles(analysis: Analysis) -> Figure:
    first = analysis.first
    outcome, nobs = first.outcome, first.design.nobs
    count = 10 if min(nobs, 5 * outcome.informative_events(first.full)) >= 1_000 else 5
    part, ratio = "tenth" if count == 10 else "fifth", outcome.words.ratio
    name = ratio.capitalize() or f"Difference in {style.shorten(outcome.words.scale, 28)}"
    labels = f"{part.capitalize()} of the prediction", f"{name}\nagainst the lowest {part}"
    return Figure(
        f"The adjusted effect of each {part} of the prediction, with 95% intervals.",
        partial(graphs.steps, quantile_effects(analysis, count), labels, bool(ratio)),
    )
