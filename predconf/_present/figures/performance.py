"""Figures of how well the models tell outcomes apart, and of what the prediction changes."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd

from predconf._analyses.measures.calibration import calibration_table
from predconf._analyses.measures.measures import Scored, fitted_models
from predconf._analyses.measures.raw import like_the_outcome, net_benefit, raw_risks
from predconf._analyses.measures.sample import Sample, Settings
from predconf._analyses.quantiles import quantile_effects
from predconf._analyses.residuals import binned_means
from predconf._base import Array, PredconfError
from predconf._design.variants import raw_label
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import NestedFits
from predconf._present.document import Figure
from predconf._present.plots import graphs, style

_NAMES = ("prediction", "confounds", "both")
_MOST_POINTS = 1_000
_HISTOGRAM_BINS = 30


def _risk_models(fits: NestedFits, settings: Settings, kind: str) -> list[Scored]:
    outcome = fits.outcome
    if settings.horizon is None and not outcome.has("threshold="):
        needs = "horizon=" if outcome.has("horizon=") else "a binary or survival outcome"
        raise PredconfError(f'plot("{kind}") draws risks, so it needs {needs}.')
    return fitted_models(fits, settings)


def _by(horizon: float | None) -> str:
    return "" if horizon is None else f" by time {horizon:g}"


def _rates(sample: Sample, risks: Array, thresholds: Array) -> tuple[Array, Array]:
    """The shares of the cases and of the controls whose risk reaches each threshold."""
    order = np.argsort(risks)
    below = np.searchsorted(risks[order], thresholds)
    cases, controls = (1 - np.append(0, np.cumsum(x[order]))[below] / x.sum() for x in sample.sides)
    return cases, controls


def _three_risks(models: list[Scored], given: Array | None) -> dict[str, Array]:
    """The prediction as it was given, where there is such a one, and the refitted models."""
    risks = {f"{name}, refitted": x.predicted[0] for name, x in zip(_NAMES, models, strict=True)}
    if given is None:
        return risks
    return {"prediction as given": given} | dict(list(risks.items())[1:])


def roc(fits: NestedFits, settings: Settings) -> Figure:
    models, series = _risk_models(fits, settings, "roc"), []
    sample, rising = models[0].sample, fits.options.expected_sign > 0
    for name, risks in _three_risks(models, fits.raw_prediction if rising else None).items():
        steps = np.unique(risks)
        cases, controls = _rates(
            sample, risks, np.append(steps[:: -(-len(steps) // _MOST_POINTS)], np.inf)
        )
        auc = sample.area(risks).item()
        series.append((f"{name} ({auc:.3f})", controls, cases))
    chance = [("chance", np.arange(2), np.arange(2))]
    draw = partial(graphs.lines, series, ("1 − specificity", "Sensitivity"), guides=chance)
    return Figure(f"ROC curves{_by(settings.horizon)}, each with its AUC.", draw)


def decision(fits: NestedFits, settings: Settings) -> Figure:
    models = _risk_models(fits, settings, "decision")
    sample, top = models[0].sample, np.quantile(models[2].predicted, 0.98)
    thresholds = np.linspace(0, min(max(top, 1.2 * (settings.threshold or 0)), 0.95), 100)
    series = [
        (name, thresholds, net_benefit(sample.sides, _rates(sample, x, thresholds), thresholds))
        for name, x in _three_risks(models, raw_risks(fits, sample)).items()
    ]
    everyone = net_benefit(sample.sides, (np.ones(1), np.ones(1)), thresholds)
    guides = [("treat all", thresholds, everyone), ("treat none", thresholds, 0 * thresholds)]
    labels = f"Threshold of risk{_by(settings.horizon)}", "Net benefit"
    limits = -0.15 * everyone[0], 1.05 * everyone[0]
    return Figure(
        "Decision curves: true positives less false positives, which are weighted by the odds of "
        "the threshold, for each person. A refitted model is scored on the rows that it was "
        "fitted to.",
        partial(graphs.lines, series, labels, guides=guides, ylim=limits),
    )


def distribution(fits: NestedFits, settings: Settings) -> Figure:
    values, outcome = fits.raw_prediction, fits.outcome
    if values is None:
        raise PredconfError(
            'plot("distribution") needs a prediction of one number, for an outcome with one linear '
            'predictor. Use plot("partition").'
        )
    groups, split, mark = {"all rows": outcome.weights}, "", None
    if settings.horizon is not None or outcome.has("threshold="):
        sample = Sample.of(fits, settings)
        names = (f"{x}{_by(settings.horizon)}" for x in ("no event", "event"))
        groups, split = dict(zip(names, sample.sides[::-1], strict=True)), ", by the outcome"
        mark = None if raw_risks(fits, sample) is None else settings.threshold
    edges = np.histogram_bin_edges(values, _HISTOGRAM_BINS)
    counts = {name: np.histogram(values, edges, weights=x)[0] for name, x in groups.items()}
    series = [(name, x / x.sum()) for name, x in counts.items()]
    draw = partial(graphs.histograms, edges, series, style.shorten(raw_label(fits.design)), mark)
    return Figure(f"The distribution of the prediction as it was given{split}.", draw)


def risk(fits: NestedFits, settings: Settings) -> Figure:
    _, before, after = _risk_models(fits, settings, "risk")
    cases, controls = before.sample.sides
    series = [
        (name, before.predicted[0, rows], after.predicted[0, rows])
        for name, rows in (
            ("no event", controls > cases),
            ("event", (cases >= controls) & (cases > 0)),
        )
    ]
    labels = f"Risk{_by(settings.horizon)} from the confounds", "Risk with the prediction too"
    return Figure(
        "Each row's refitted risk before and after the prediction is added. It helps where events "
        "lie above the line, and the others below it.",
        partial(graphs.against_diagonal, series, labels),
    )


def observed(fits: NestedFits) -> Figure:
    outcome, design = fits.outcome, fits.design
    values = like_the_outcome(design) if outcome.levels is None else None
    if values is None:
        other = "added_variable" if fits.raw_prediction is None else "quantiles"
        raise PredconfError(
            'plot("observed") needs an outcome and a prediction that are one number each. Use '
            f'plot("{other if fits.nested.rank else "residuals"}").'
        )
    labels = style.shorten(raw_label(design)), style.shorten(outcome.words.target, 34)
    bins = binned_means(values, outcome.y, outcome.weights)
    draw = partial(graphs.binned_scatter, values, outcome.y, bins, *labels, reference=None)
    return Figure("The outcome against the raw prediction, not adjusted.", draw)


def calibration(analysis: Analysis, settings: Settings) -> Figure:
    curves = calibration_table(analysis, None, settings)[1]
    names = [x.removesuffix("all rows").removesuffix(": ") or "smooth curve" for x in curves]
    return calibration_figure(list(zip(names, curves.values(), strict=True)), settings.horizon)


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
        partial(
            graphs.steps,
            quantile_effects(analysis, count)[0].query("nobs > 0"),
            labels,
            bool(ratio),
        ),
    )
