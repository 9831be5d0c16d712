"""The figures of one prediction, for `plot` and for its report."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import pandas as pd

from predconf._analyses.confound_effects import term_groups
from predconf._analyses.measures.sample import Settings
from predconf._base import PredconfError, check_choice, quoted
from predconf._core.arguments import PlotKind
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
_OF_RISKS = {
    "distribution": performance.distribution,
    "roc": performance.roc,
    "risk": performance.risk,
    "decision": performance.decision,
}
_WITH_SETTINGS = ("calibration", *_OF_RISKS)
_PLAIN = Settings()
_MOST_IMPUTATIONS = 20
_MOST_CONFOUNDS = 12


def _partition(analysis: Analysis) -> Figure:
    first = analysis.first
    frame = pd.DataFrame(
        [analysis.mean(lambda x: x.parts)], [", ".join(first.design.prediction)], PARTS
    )
    if analysis.imputations > 1:
        frame.index = pd.Index(["pooled"])
        for number, fits in enumerate(analysis.checked[:_MOST_IMPUTATIONS], 1):
            frame.loc[f"imputation {number}"] = fits.parts
    share = f"{first.outcome.words.variation} in {first.design.outcome_name}"
    return Figure(
        f"The {share}: explained only by the prediction, by both, only by the confounds, and by "
        "neither.",
        partial(bars.partition_bars, frame, f"Share of the {share}"),
    )


def figure_of(
    analysis: Analysis, kind: str, term: str | None = None, settings: Settings = _PLAIN
) -> Figure:
    check_choice("kind", kind, get_args(PlotKind))
    if term is not None and kind != "confound":
        raise PredconfError('term= goes with kind="confound".')
    if settings.given and kind not in _WITH_SETTINGS:
        raise PredconfError(f"{next(iter(settings.given))}= goes with {quoted(_WITH_SETTINGS)}.")
    first = analysis.first
    if kind == "partition":
        return _partition(analysis)
    if kind == "quantiles":
        return performance.quantiles(analysis)
    if kind == "calibration":
        return performance.calibration(analysis, settings)
    if kind == "confound":
        return _of_first(analysis, confound_figure(first, find_group(first.design, term)))
    figure = _OF_RISKS[kind](first, settings) if kind in _OF_RISKS else _OF_ONE_FIT[kind](first)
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


def _performance_figures(analysis: Analysis, settings: Settings) -> Iterator[Figure]:
    kinds = ["distribution", "roc", "decision", "risk", "quantiles"]
    if analysis.first.outcome.measured_as == "continuous":
        kinds[0] = "observed"
    for kind in kinds:
        with suppress(PredconfError):  # each refuses an outcome or a prediction that it cannot show
            yield figure_of(analysis, kind, settings=settings if kind in _WITH_SETTINGS else _PLAIN)


def report_figures(
    analysis: Analysis, settings: Settings = _PLAIN, validation: Sequence[Figure] = ()
) -> list[Figure]:
    """`validation` has those of the calibration and the centres, which precede the checks."""
    fits = analysis.first
    design, outcome = fits.design, fits.outcome
    figures, omitted = [_partition(analysis)], []
    if fits.nested.rank:
        figures += _performance_figures(analysis, settings)
    figures += validation
    if fits.nested.rank:
        figures.append(figure_of(analysis, "added_variable"))
    groups = term_groups(design)
    for terms in groups[:_MOST_CONFOUNDS]:
        try:
            figures.append(_of_first(analysis, confound_figure(fits, terms)))
        except PredconfError as error:
            omitted.append(str(error))
    if rest := [group_label(design, terms) for terms in groups[_MOST_CONFOUNDS:]]:
        omitted.append(f"Not drawn, for space: {phrases.listing(rest)}.")
    figures[-1] = replace(figures[-1], caption=" ".join([figures[-1].caption, *omitted]))
    figures.append(figure_of(analysis, "residuals"))
    # The mean of a class fixes its variance and shape, and a quasi family assumes no shape.
    if not outcome.words.residual:
        figures.append(figure_of(analysis, "scale"))
        if not math.isnan(outcome.log_likelihood(fits.full)):
            figures.append(figure_of(analysis, "qq"))
    return figures
