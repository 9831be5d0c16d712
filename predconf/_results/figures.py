"""This module makes the figures of one prediction, for `plot` and for its report.

It asks `_analyses.figure_data` for each figure's numbers, and hands them to `_present.figures`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args

import pandas as pd

from predconf._analyses.confound_effects import term_groups
from predconf._analyses.figure_data import performance as performance_data
from predconf._analyses.figure_data import residuals as residual_data
from predconf._analyses.figure_data.confounds import confound_effects, find_group, group_label
from predconf._analyses.measures.calibration import calibration_table
from predconf._analyses.measures.sample import Settings
from predconf._analyses.quantiles import quantile_effects
from predconf._analyses.residuals import normal_quantiles
from predconf._base import PredconfError, check_choice, quoted
from predconf._core.arguments import PlotKind
from predconf._core.conclusion import Answer
from predconf._design.rows import without_labels
from predconf._design.variants import raw_label
from predconf._inference.partition import PARTS
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import NestedFits
from predconf._present.document import Figure
from predconf._present.figures import performance, residuals
from predconf._present.figures.confounds import confound_figure
from predconf._present.text import phrases

_WITH_SETTINGS = ("calibration", "distribution", "roc", "risk", "decision")
_NO_SETTINGS = Settings()
_MOST_IMPUTATIONS = 20
_MOST_CONFOUNDS = 6


def figure_of(
    analysis: Analysis,
    kind: str,
    term: str | None = None,
    settings: Settings = _NO_SETTINGS,
    answer: Answer | None = None,
) -> Figure:
    """Make the figure of this kind, or refuse an outcome or a prediction that it cannot show."""
    check_choice("kind", kind, get_args(PlotKind))
    if term is not None and kind != "confound":
        raise PredconfError('term= goes with kind="confound".')
    if settings.given and kind not in _WITH_SETTINGS:
        raise PredconfError(f"{next(iter(settings.given))}= goes with {quoted(_WITH_SETTINGS)}.")
    if kind == "partition":
        assert answer is not None
        return _partition(analysis, answer)
    if kind == "quantiles":
        return _quantiles(analysis)
    if kind == "calibration":
        return _calibration(analysis, settings)
    return _titled_if_imputed(analysis, _of_single_rows(analysis.first, kind, term, settings))


def _partition(analysis: Analysis, answer: Answer) -> Figure:
    """Draw the conclusion's shares. Where nothing was corrected, each imputation has a bar too."""
    design = analysis.first.design
    parts = pd.DataFrame([answer.partition], [raw_label(design)], PARTS)
    if analysis.imputations > 1 and not answer.steps:
        parts.index = pd.Index(["pooled"])
        for number, fits in enumerate(analysis.checked[:_MOST_IMPUTATIONS], 1):
            parts.loc[f"imputation {number}"] = fits.parts
    variation = analysis.first.outcome.words.variation
    return performance.partition_figure(parts, variation, design.outcome_name)


def _quantiles(analysis: Analysis) -> Figure:
    effects, _ = quantile_effects(analysis, performance_data.parts_to_draw(analysis.first))
    words = analysis.first.outcome.words
    return performance.quantile_figure(effects, words.ratio, words.scale)


def _calibration(analysis: Analysis, settings: Settings) -> Figure:
    curves = [
        (name.removesuffix("all rows").removesuffix(": ") or "smooth curve", curve)
        for name, curve in calibration_table(analysis, None, settings)[1].items()
    ]
    return performance.calibration_figure(curves, settings.horizon)


def _of_single_rows(fits: NestedFits, kind: str, term: str | None, settings: Settings) -> Figure:
    """Make a figure that shows the rows of one data set, and so cannot pool imputations."""
    horizon = settings.horizon
    match kind:
        case "confound":
            return confound_figure(confound_effects(fits, find_group(fits.design, term)))
        case "added_variable":
            return residuals.added_variable_figure(residual_data.added_variable(fits))
        case "residuals":
            return residuals.residual_figure(residual_data.residuals_against_fitted(fits))
        case "scale":
            return residuals.spread_figure(residual_data.spread_against_fitted(fits))
        case "qq":
            fits.outcome.require('plot("qq")')
            return residuals.qq_figure(*normal_quantiles(fits))
        case "observed":
            points = performance_data.outcome_against_prediction(fits)
            target = fits.outcome.words.target
            return performance.observed_figure(points, raw_label(fits.design), target)
        case "distribution":
            histograms = performance_data.prediction_histograms(fits, settings)
            return performance.distribution_figure(histograms, raw_label(fits.design), horizon)
        case "roc":
            return performance.roc_figure(*performance_data.roc_curves(fits, settings), horizon)
        case "risk":
            risks = performance_data.risks_before_and_after(fits, settings)
            return performance.risk_figure(risks, horizon)
    return performance.decision_figure(*performance_data.decision_curves(fits, settings), horizon)


def _titled_if_imputed(analysis: Analysis, figure: Figure) -> Figure:
    """Make a figure of single rows say that it shows the first imputation only."""
    if analysis.imputations == 1:
        return figure
    title = f"First of {analysis.imputations} imputations"

    def draw(ax: Any) -> Any:
        ax = figure.draw(ax)
        ax.set_title(title, loc="right", fontsize="small")
        return ax

    return Figure(figure.caption, draw)


def possible_figures(
    analysis: Analysis, kinds: Sequence[str], settings: Settings = _NO_SETTINGS
) -> list[Figure]:
    """Make those of these figures of the prediction that suit the outcome."""
    figures = []
    for kind in kinds if analysis.first.nested.rank else ():
        own_settings = settings if kind in _WITH_SETTINGS else _NO_SETTINGS
        with suppress(PredconfError):  # Each refuses what it cannot show.
            figures.append(figure_of(analysis, kind, settings=own_settings))
    return figures


def diagnostic_figures(analysis: Analysis) -> list[Figure]:
    """Make the figures of the residuals, and of the first few confounds' effects."""
    fits = analysis.first
    design = fits.design
    outcome = fits.outcome
    figures = [*possible_figures(analysis, ["added_variable"]), figure_of(analysis, "residuals")]
    # A categorical outcome's mean fixes its distribution, and a quasi family assumes none.
    if not outcome.words.residual:
        figures.append(figure_of(analysis, "scale"))
        if not math.isnan(outcome.log_likelihood(fits.full)):
            figures.append(figure_of(analysis, "qq"))
    groups = term_groups(design)
    omitted = []
    for terms in groups[:_MOST_CONFOUNDS]:
        try:
            figure = confound_figure(confound_effects(fits, terms))
            figures.append(_titled_if_imputed(analysis, figure))
        except PredconfError as error:
            omitted.append(without_labels(str(error)))
    if rest := [group_label(design, terms) for terms in groups[_MOST_CONFOUNDS:]]:
        omitted.append(f"Not drawn, for space: {phrases.listing(rest)}.")
    figures[-1] = replace(figures[-1], caption=" ".join([figures[-1].caption, *omitted]))
    return figures
