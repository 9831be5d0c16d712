"""The figures of one prediction, for `plot` and for its report."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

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

_OF_ONE_FIT = {
    "added_variable": checks.added_variable,
    "residuals": checks.residuals,
    "scale": checks.scale,
    "qq": checks.qq,
    "observed": performance.observed,
}
_OF_RISKS = {"roc": performance.roc, "risk": performance.risk, "decision": performance.decision}
_KINDS = ("partition", "confound", "quantiles", "calibration", *_OF_ONE_FIT, *_OF_RISKS)
_MOST_IMPUTATIONS = 20
_MOST_CONFOUNDS = 12


def _partition(analysis: Analysis) -> Figure:
    first = analysis.first
    frame = pd.DataFrame(
        [analysis.mean(lambda x: x.parts)], [", ".join(first.design.prediction)], PARTS
    )
    if analysis.imputations > 1:
        frame.index = pd.Index(["pooled"])
        for number, evaluation in enumerate(analysis.checked[:_MOST_IMPUTATIONS], 1):
            frame.loc[f"imputation {number}"] = evaluation.parts
    share = f"{first.outcome.words.variation} in {first.design.outcome_name}"
    return Figure(
        f"The {share}: explained only by the prediction, by both, only by the confounds, and by "
        "neither.",
        partial(bars.partition_bars, frame, f"Share of the {share}"),
    )


def figure_of(
    analysis: Analysis, kind: str, term: str | None = None, horizon: float | None = None
) -> Figure:
    check_choice("kind", kind, _KINDS)
    if term is not None and kind != "confound":
        raise PredconfError('term= goes with kind="confound".')
    if horizon is not None and kind not in ("calibration", *_OF_RISKS):
        raise PredconfError('horizon= goes with "roc", "calibration", "risk" and "decision".')
    first = analysis.first
    if kind == "partition":
        return _partition(analysis)
    if kind == "quantiles":
        return performance.quantiles(analysis)
    if kind == "calibration":
        return performance.calibration(analysis, horizon)
    if kind == "confound":
        return _of_first(analysis, confound_figure(first, find_group(first.design, term)))
    figure = _OF_RISKS[kind](first, horizon) if kind in _OF_RISKS else _OF_ONE_FIT[kind](first)
    return _of_first(analysis, figure)


def _of_first(analysis: Analysis, figure: Figure) -> Figure:
    """A figure of single rows shows one imputation, and says so."""
    if analysis.imputations == 1:
        return figure
    title = f"First of {analysis.imputations} imputations"

    def draw(ax: Any) -> Any:
        ax = figure.draw(ax)
        ax.set_title(title, loc="right", fontsize="small")
        return ax

    return Figure(figure.caption, draw)


def _performance_figures(analysis: Analysis, horizon: float | None) -> Iterator[Figure]:
    kinds = ["quantiles", "roc", "calibration", "risk", "decision"]
    if analysis.first.outcome.measured_as == "continuous":
        kinds.insert(0, "observed")
    if horizon is None and not looks_calibrated_in_scale(analysis.first):
        kinds.remove("calibration")
    for kind in kinds:
        with suppress(PredconfError):  # each refuses an outcome or a prediction that it cannot show
            timed = kind in ("calibration", *_OF_RISKS)
            yield figure_of(analysis, kind, horizon=horizon if timed else None)


def report_figures(analysis: Analysis, horizon: float | None = None) -> list[Figure]:
    evaluation = analysis.first
    design, outcome = evaluation.design, evaluation.outcome
    figures, omitted = [_partition(analysis)], []
    if evaluation.nested.rank:
        figures += [figure_of(analysis, "added_variable"), *_performance_figures(analysis, horizon)]
    groups = term_groups(design)
    for terms in groups[:_MOST_CONFOUNDS]:
        try:
            figures.append(_of_first(analysis, confound_figure(evaluation, terms)))
        except PredconfError as error:
            omitted.append(str(error))
    if rest := [group_label(design, terms) for terms in groups[_MOST_CONFOUNDS:]]:
        omitted.append(f"Not drawn, for space: {phrases.listing(rest)}.")
    figures[-1] = replace(figures[-1], caption=" ".join([figures[-1].caption, *omitted]))
    figures.append(figure_of(analysis, "residuals"))
    # The mean of a class fixes its variance and shape, and a quasi family assumes no shape.
    if not outcome.words.residual:
        figures.append(figure_of(analysis, "scale"))
        if not math.isnan(outcome.log_likelihood(evaluation.full)):
            figures.append(figure_of(analysis, "qq"))
    return figures
