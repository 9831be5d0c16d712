"""The figures of one prediction, for `plot` and for its report."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from predconf._base import PredconfError, check_choice
from predconf._figures import residuals as checks
from predconf._figures.confounds import confound_figure, find_group, group_label
from predconf._figures.effects import term_groups
from predconf._present import plots, wording
from predconf._present.document import Figure

if TYPE_CHECKING:
    from predconf._results.fixed import Results

_CHECKS = {
    "added_variable": checks.added_variable,
    "residuals": checks.residuals,
    "scale": checks.scale,
    "qq": checks.qq,
}
_MOST_CONFOUNDS = 12


def _partition(results: Results) -> Figure:
    design, variation = results._problem.design, wording.variation(results._problem)
    frame = results.partition.to_frame(", ".join(design.prediction)).T
    share = f"{variation} in {design.outcome_name}"
    return Figure(
        f"The {share}: explained only by the prediction, by both, only by the confounds, and by "
        "neither.",
        partial(plots.partition_bars, frame, f"Share of the {share}"),
    )


def draw(results: Results, kind: str, term: str | None, ax: Any) -> Any:
    check_choice("kind", kind, ("partition", "confound", *_CHECKS))
    if kind == "partition":
        figure = _partition(results)
    elif kind == "confound":
        figure = confound_figure(results._evaluation, find_group(results._problem.design, term))
    else:
        figure = _CHECKS[kind](results._evaluation)
    return figure.draw(ax)


def report_figures(results: Results) -> list[Figure]:
    evaluation, problem = results._evaluation, results._problem
    figures, omitted = [_partition(results)], []
    if evaluation.nested.rank:
        figures.append(checks.added_variable(evaluation))
    groups = term_groups(problem.design)
    for terms in groups[:_MOST_CONFOUNDS]:
        try:
            figures.append(confound_figure(evaluation, terms))
        except PredconfError as error:
            omitted.append(str(error))
    if rest := [group_label(problem.design, terms) for terms in groups[_MOST_CONFOUNDS:]]:
        omitted.append(f"Not drawn, for space: {wording.listing(rest)}.")
    figures[-1] = replace(figures[-1], caption=" ".join([figures[-1].caption, *omitted]))
    figures.append(checks.residuals(evaluation))
    # The mean of a class fixes its variance and shape, and a quasi family assumes no shape.
    if not problem.response.classes:
        figures.append(checks.scale(evaluation))
        if not problem.family.name.startswith("quasi"):
            figures.append(checks.qq(evaluation))
    return figures
