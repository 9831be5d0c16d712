"""This module keeps the partition's bootstrap intervals, and words them for a report."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from predconf._analyses.bootstrap import check_enough_resamples, partition_intervals
from predconf._base import check_level, warn
from predconf._core.parallel import check_resamples, resolve_seed
from predconf._model.analysis import Analysis
from predconf._model.options import FitOptions
from predconf._present.document import Figure, Section, Summary
from predconf._present.plots.bars import forest
from predconf._present.tables import ReportTable
from predconf._storage import Storable

_FEWEST_GROUPS = 10


def describe_bootstrap(analysis: Analysis, options: FitOptions, count: int, level: float) -> str:
    """Describe the bootstrap for a paper's methods, and warn where the groups are too few."""
    units = "matched sets" if analysis.first.outcome.matched_sets else "rows"
    dependence = options.dependence(analysis.first.outcome)
    if sizes := dependence.group_counts:
        units = " crossed with ".join(f"{size:,} whole groups" for size in sizes)
        if min(sizes) < _FEWEST_GROUPS:
            warn(f"{min(sizes)} groups are too few for a bootstrap; its intervals are unreliable.")
    if dependence.time:
        units = f"{units} crossed with blocks of time" if sizes else "blocks of time"
    if dependence.strata_count:
        units += " within strata (Rao and Wu)"
    text = (
        f"{100 * level:g}% intervals are bias-corrected percentiles of {count:,} bootstrap "
        f"resamples of {units}, with the predictions, knots and smoothing held fixed."
    )
    if analysis.first.predictions.out_of_fold:
        text += " They are widened by √2, as the folds train on each other's rows."
    if analysis.imputations > 1:
        text += " Those of the imputations were combined by Rubin's rules."
    return text


def bootstrap_partition(
    analysis: Analysis, n_resamples: int, level: float, groups: Any, rng: Any, n_jobs: int | None
) -> PartitionIntervals:
    """Check the arguments, and bootstrap the partition of the formula as typed."""
    count = check_resamples(n_resamples)
    seed = resolve_seed(rng)
    level = check_level("confidence_level", level)
    first = analysis.first
    check_enough_resamples(count, level)
    table = partition_intervals(analysis, groups, count, level, seed, n_jobs)
    methods = describe_bootstrap(
        analysis, first.options.regrouped(first.confound_model, groups), count, level
    )
    return PartitionIntervals(table, methods, level, seed)


@dataclass(frozen=True, eq=False)
class PartitionIntervals(Storable, kind="partition intervals"):
    """This holds the table of `bootstrap()`, and what a report says of its method."""

    table: pd.DataFrame
    methods: str
    level: float  # the confidence level
    seed: int

    def _section(self) -> Section:
        estimate, low, high = self.table.loc["prediction"]
        summary = Summary(
            "Bootstrap intervals",
            f"For the formula as typed, the increment is {estimate:.4f} ({100 * self.level:g}% "
            f"bootstrap interval {low:.4f} to {high:.4f}).",
            [ReportTable("Estimates with intervals", self.table)],
            notes=[
                "The row prediction is the increment: what the prediction explains beyond the "
                "confounds, and not alone. It cannot be negative, so this interval cannot show "
                "that it is above zero. Publish the conclusion's interval."
            ],
        )
        draw = partial(forest, self.table.iloc[:3], "Share explained")
        figure = Figure("The parts with their intervals. Here prediction is the increment.", draw)
        return Section(summary, self.methods, [figure], seed=self.seed)
