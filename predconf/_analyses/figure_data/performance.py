"""This module computes the curves and points that show how well the models tell outcomes apart."""

from __future__ import annotations

import numpy as np

from predconf._analyses.measures.measures import Scored, fitted_models
from predconf._analyses.measures.raw import net_benefit, on_outcome_scale, raw_risks
from predconf._analyses.measures.sample import Sample, Settings
from predconf._analyses.residuals import binned_means
from predconf._base import Array, PredconfError
from predconf._core.figure_data import Histograms, Line, RiskCurves, Scatter
from predconf._model.nested_fits import NestedFits

_MOST_POINTS = 1_000
_HISTOGRAM_BINS = 30
_THRESHOLDS = 100


def _risk_models(fits: NestedFits, settings: Settings, kind: str) -> list[Scored]:
    """Give the prediction, confound and full models, or refuse an outcome that has no risks."""
    outcome = fits.outcome
    if settings.horizon is None and not outcome.has("threshold="):
        needs = "horizon=" if outcome.has("horizon=") else "a binary or survival outcome"
        raise PredconfError(f'plot("{kind}") draws risks, so it needs {needs}.')
    return fitted_models(fits, settings)


def _positive_rates(sample: Sample, risks: Array, thresholds: Array) -> tuple[Array, Array]:
    """Give the shares of the cases and of the controls whose risk reaches each threshold."""
    order = np.argsort(risks)
    below = np.searchsorted(risks[order], thresholds)
    cases, controls = (
        1 - np.append(0, np.cumsum(weights[order]))[below] / weights.sum()
        for weights in sample.case_control_weights
    )
    return cases, controls


def _three_risks(models: list[Scored], raw: Array | None) -> list[Array]:
    """Give each model's risks. Any `raw` prediction replaces those of the prediction model."""
    refitted = [model.predicted[0] for model in models]
    return refitted if raw is None else [raw, *refitted[1:]]


def roc_curves(fits: NestedFits, settings: Settings) -> tuple[RiskCurves, list[float]]:
    """Give the three ROC curves, and the area under each."""
    models = _risk_models(fits, settings, "roc")
    sample = models[0].sample
    raw = fits.raw_prediction if fits.options.expected_sign > 0 else None
    lines = []
    areas = []
    for risks in _three_risks(models, raw):
        distinct = np.unique(risks)
        stride = -(-len(distinct) // _MOST_POINTS)
        cases, controls = _positive_rates(sample, risks, np.append(distinct[::stride], np.inf))
        lines.append((controls, cases))
        areas.append(sample.area(risks).item())
    return RiskCurves(lines, raw is not None), areas


def decision_curves(fits: NestedFits, settings: Settings) -> tuple[RiskCurves, Line]:
    """Give Vickers and Elkin's net benefit of the three models, and of treating everyone."""
    models = _risk_models(fits, settings, "decision")
    sample = models[0].sample
    highest = max(np.quantile(models[2].predicted, 0.98), 1.2 * (settings.threshold or 0))
    thresholds = np.linspace(0, min(highest, 0.95), _THRESHOLDS)
    raw = raw_risks(fits, sample)
    lines: list[Line] = []
    for risks in _three_risks(models, raw):
        rates = _positive_rates(sample, risks, thresholds)
        lines.append((thresholds, net_benefit(sample.case_control_weights, rates, thresholds)))
    treat_all = net_benefit(sample.case_control_weights, (np.ones(1), np.ones(1)), thresholds)
    return RiskCurves(lines, raw is not None), (thresholds, treat_all)


def prediction_histograms(fits: NestedFits, settings: Settings) -> Histograms:
    """Bin the raw prediction, for controls and cases apart where the outcome has them."""
    values = fits.raw_prediction
    if values is None:
        raise PredconfError(
            'plot("distribution") needs a prediction of one number, for an outcome with one linear '
            'predictor. Use plot("partition").'
        )
    groups = [fits.outcome.weights]
    threshold = None
    if settings.horizon is not None or fits.outcome.has("threshold="):
        sample = Sample.of(fits, settings)
        groups = list(sample.case_control_weights[::-1])
        threshold = None if raw_risks(fits, sample) is None else settings.threshold
    edges = np.histogram_bin_edges(values, _HISTOGRAM_BINS)
    counts = [np.histogram(values, edges, weights=weights)[0] for weights in groups]
    return Histograms(edges, [count / count.sum() for count in counts], threshold)


def risks_before_and_after(fits: NestedFits, settings: Settings) -> list[Line]:
    """Give the confound and the full model's risks, for the controls and then for the cases."""
    _, before, after = _risk_models(fits, settings, "risk")
    cases, controls = before.sample.case_control_weights
    groups = (controls > cases, (cases >= controls) & (cases > 0))
    return [(before.predicted[0, rows], after.predicted[0, rows]) for rows in groups]


def outcome_against_prediction(fits: NestedFits) -> Scatter:
    """Give the outcome against the raw prediction, on the scale of the formula's left side."""
    outcome = fits.outcome
    values = on_outcome_scale(fits.design) if outcome.levels is None else None
    if values is None:
        other = "added_variable" if fits.raw_prediction is None else "quantiles"
        raise PredconfError(
            'plot("observed") needs an outcome and a prediction that are one number each. Use '
            f'plot("{other if fits.nested.rank else "residuals"}").'
        )
    return Scatter(values, outcome.y, binned_means(values, outcome.y, outcome.weights))


def parts_to_draw(fits: NestedFits) -> int:
    """Choose tenths of the prediction where rows and events are many, and otherwise fifths."""
    events = fits.outcome.informative_events(fits.full)
    return 10 if min(fits.design.nobs, 5 * events) >= 1_000 else 5
