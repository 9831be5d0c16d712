"""The figures of one prediction, for `plot` and for its report."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pandas as pd

from predconf._analyses.confound_effects import term_groups
from predconf._analyses.measures.calibration import looks_calibrated_in_scale
from predconf._base import PredconfError, check_choice
from predconf._inference.partition import PARTS
from predconf._model.analysis import Analysis
from predconf._present.document import Figure
from predconf._present.figures import performance
from predconf._present.figures import residuals as checks
from predconf._present.figures.confounds import confound_figure, find_group, group_label
from predconf._present.plots import bars
from predconf._present.text import phrases

_CHECKS = {
    "added_variable": checks.added_variable,
    "residuals": checks.residuals,
    "scale": checks.scale,
    "qq": checks.qq,
}
_PERFORMANCE = {
    "observed": performance.observed,
    "quantiles": performance.quantiles,
    "roc": performance.roc,
    "calibration": performance.calibration,
    "risk": performance.risk,
    "decision": performance.decision,
}
_MOST_CONFOUNDS = 12


def _partition(analysis: Analysis) -> Figure:
    first = analysis.first
    frame = pd.DataFrame(
        [analysis.mean(lambda x: x.parts)], [", ".join(first.design.prediction)], PARTS
    )
    share = f"{first.outcome.variation} in {first.design.outcome_name}"
    return Figure(
        f"The {share}: explained only by the prediction, by both, only by the confounds, and by "
        "neither.",
        partial(bars.partition_bars, frame, f"Share of the {share}"),
    )


def figure_of(analysis: Analysis, kind: str, term: str | None, horizon: float | None) -> Figure:
    check_choice("kind", kind, ("partition", "confound", *_CHECKS, *_PERFORMANCE))
    if term is not None and kind != "confound":
        raise PredconfError('term= goes with kind="confound".')
    if horizon is not None and kind not in ("roc", "calibration", "risk", "decision"):
        raise PredconfError('horizon= goes with "roc", "calibration", "risk" and "decision".')
    if kind == "partition":
        return _partition(analysis)
    if kind == "confound":
        return confound_figure(analysis.first, find_group(analysis.first.design, term))
    return (
        _CHECKS[kind](analysis.first)
        if kind in _CHECKS
        else _PERFORMANCE[kind](analysis.first, horizon)
    )


def _performance_figures(analysis: Analysis, horizon: float | None) -> list[Figure]:
    evaluation, figures = analysis.first, []
    kinds = ["observed"] * (evaluation.outcome.measured_as == "continuous") + ["quantiles", "roc"]
    kinds += ["calibration"] * (horizon is not None or looks_calibrated_in_scale(evaluation))
    for kind in (*kinds, "risk", "decision"):
        with suppress(PredconfError):  # each refuses an outcome or a prediction that it cannot show
            figures.append(_PERFORMANCE[kind](evaluation, horizon))
    return figures


def report_figures(analysis: Analysis, horizon: float | None = None) -> list[Figure]:
    evaluation = analysis.first
    design, outcome = evaluation.design, evaluation.outcome
    figures, omitted = [_partition(analysis)], []
    if evaluation.nested.rank:
        figures += [checks.added_variable(evaluation), *_performance_figures(analysis, horizon)]
    groups = term_groups(design)
    for terms in groups[:_MOST_CONFOUNDS]:
        try:
            figures.append(confound_figure(evaluation, terms))
        except PredconfError as error:
            omitted.append(str(error))
    if rest := [group_label(design, terms) for terms in groups[_MOST_CONFOUNDS:]]:
        omitted.append(f"Not drawn, for space: {phrases.listing(rest)}.")
    figures[-1] = replace(figures[-1], caption=" ".join([figures[-1].caption, *omitted]))
    figures.append(checks.residuals(evaluation))
    # The mean of a class fixes its variance and shape, and a quasi family assumes no shape.
    if not outcome.residual_name:
        figures.append(checks.scale(evaluation))
        if not math.isnan(outcome.log_likelihood(evaluation.full)):
            figures.append(checks.qq(evaluation))
    return figures
