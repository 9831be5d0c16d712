"""Bootstrap intervals for the partition, and for the measures of the three models."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.measures.metrics import LEVEL, metrics_table, read_settings
from predconf._base import Array, PredconfError, check_level, warn
from predconf._core.parallel import check_resamples, resolve_seed
from predconf._fit.irls import Fit
from predconf._inference.partition import PARTS, signed_root, split_shares
from predconf._inference.resampling.bootstrap import (
    Refits,
    Resampler,
    interval,
    refit_on_draws,
    share_interval,
)
from predconf._model.analysis import Analysis
from predconf._model.evaluation import Evaluation
from predconf._model.options import FitOptions
from predconf._present.document import Figure, Section, Summary
from predconf._present.plots.bars import forest
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._storage import Storable

_FEWEST_GROUPS = 10


def check_draws(count: int, level: float) -> None:
    if count < (fewest := max(round(1 / (1 - level)) - 1, 19)):
        raise PredconfError(f"A {100 * level:g}% interval needs n_resamples of {fewest:,} or more.")


def _check_groups(options: FitOptions) -> None:
    if options.groups is not None and options.groups.size < _FEWEST_GROUPS:
        warn(
            f"{options.groups.size} groups are too few for a bootstrap; its intervals are "
            "unreliable."
        )


def usable_refits(
    fits: list[Fit], resampler: Resampler, count: int, seed: int, n_jobs: int | None
) -> Refits:
    """A draw with a constant outcome has nothing to explain."""
    refits = refit_on_draws(fits, resampler, count, seed, n_jobs)
    usable = refits.deviance[0] > 1e-5 * fits[0].deviance
    if usable.mean() < 0.5:
        raise PredconfError("The outcome is constant in most resamples, so there is no interval.")
    if not usable.all():
        warn(f"The outcome was constant in {np.sum(~usable):,} resamples, which were left out.")
    return refits.take(usable)


def describe_draws(evaluation: Evaluation, options: FitOptions, count: int, level: float) -> str:
    """It also warns where the units are too few."""
    _check_groups(options)
    units = "matched sets" if evaluation.outcome.matched_sets else "rows"
    if options.groups is not None:
        units = f"{options.groups.size:,} whole groups"
    units += " within strata (Rao and Wu)" * (options.strata is not None)
    return (
        f"{100 * level:g}% intervals are bias-corrected percentiles of {count:,} bootstrap "
        f"resamples of {units}, with the predictions, knots and smoothing held fixed."
    ) + " They are widened by √2, as the folds train on each other." * (options.folds is not None)


def signs_of(evaluation: Evaluation, draws: Array) -> tuple[float, Array] | None:
    """The prediction's coefficient and its draws, where it has just one."""
    return (evaluation.nested.coef[0], draws) if evaluation.nested.rank == 1 else None


def _partition_table(
    evaluation: Evaluation, groups: Any, count: int, level: float, seed: int, n_jobs: int | None
) -> pd.DataFrame:
    resampler = evaluation.options.regrouped(evaluation.setup, groups).resampler(evaluation.outcome)
    fits = [evaluation.setup.null, evaluation.baseline.fit, evaluation.alone.full, evaluation.full]
    refits = usable_refits(fits, resampler, count, seed, n_jobs)
    (_, confounds, alone, _), partial = refits.left, refits.removed[3]
    draws = split_shares(confounds, np.minimum(alone, 1), confounds * (1 - partial))

    parts, signs = evaluation.parts, signs_of(evaluation, refits.last_coef[3])
    limits = np.transpose(interval(parts, draws, level, resampler))
    limits[2:] = limits[2:].clip(np.minimum(parts[2:, None], 0), 1)
    limits[0] = share_interval(parts[0], draws[0], signs, level, resampler)
    corr = evaluation.partial_corr
    corr_limits = np.full(2, corr)
    if signs is not None:
        roots = signed_root(partial, evaluation.outcome.sign * signs[1])
        corr_limits = np.clip(interval(np.asarray(corr), roots, level, resampler), -1, 1)
    partial_limits = share_interval(evaluation.partial_r2, partial, signs, level, resampler)
    table = pd.DataFrame(
        np.vstack([limits, corr_limits, partial_limits]),
        [*PARTS, "partial_corr", "partial_r2"],
        ["low", "high"],
    )
    table.insert(0, "estimate", [*parts, corr, evaluation.partial_r2])
    return table


def bootstrap_partition(
    analysis: Analysis, n_resamples: int, level: float, groups: Any, rng: Any, n_jobs: int | None
) -> PartitionIntervals:
    count, seed = check_resamples(n_resamples), resolve_seed(rng)
    level, first = check_level("confidence_level", level), analysis.first
    check_draws(count, level)
    table = analysis.mean(lambda x: _partition_table(x, groups, count, level, seed, n_jobs))
    methods = describe_draws(first, first.options.regrouped(first.setup, groups), count, level)
    return PartitionIntervals(table, methods, level, seed)


@dataclass(frozen=True, eq=False)
class PartitionIntervals(Storable, kind="partition intervals"):
    table: pd.DataFrame
    methods: str
    level: float
    seed: int

    def _section(self) -> Section:
        estimate, low, high = self.table.loc["prediction"]
        summary = Summary(
            "Bootstrap intervals",
            f"The increment is {estimate:.4f} ({100 * self.level:g}% interval {low:.4f} to "
            f"{high:.4f}).",
            [ReportTable("Estimates with intervals", self.table)],
            notes=["An increment cannot be negative, so judge whether it is zero by the test."],
        )
        draw = partial(forest, self.table.iloc[:3], "Share explained")
        figure = Figure("The parts with their intervals.", draw)
        return Section(summary, self.methods, [figure], seed=self.seed)


def measure_models(
    analysis: Analysis, n_resamples: int, rng: Any, n_jobs: int | None, **settings: Any
) -> ModelMeasures:
    count, seed, first = check_resamples(n_resamples, 0), resolve_seed(rng), analysis.first
    chosen = read_settings(first.outcome, **settings)
    if count:
        check_draws(count, LEVEL)
    table = analysis.mean(lambda x: metrics_table(x, chosen, count, seed, n_jobs))
    methods = describe_draws(first, first.options, count, LEVEL) if count else ""
    given = {name: value for name, value in vars(chosen).items() if value is not None}
    return ModelMeasures(table, given, methods, seed if count else None)


@dataclass(frozen=True, eq=False)
class ModelMeasures(Storable, kind="model measures"):
    table: pd.DataFrame
    settings: dict[str, float]
    methods: str
    seed: int | None

    def _section(self) -> Section:
        name, main = phrases.measure_name(self.table.index[0]), self.table.iloc[0]
        limits = "" if self.seed is None else f" (95% interval {main.low:z.3f} to {main.high:z.3f})"
        raw = self.table["confounds"].isna()
        body: list[ReportTable | str] = [ReportTable("Models", self.table[~raw].iloc[:, :6])]
        if raw.any():
            alone = self.table.loc[raw, ["prediction", "prediction_low", "prediction_high"]]
            body.append(
                ReportTable("Raw prediction", alone.set_axis(["estimate", "low", "high"], axis=1))
            )
        notes = [
            "gain is the full model less the confound model. It has no p-value of its own, as the "
            "test of the prediction already asks whether it is zero.",
            "The models are scored on the rows that they were fitted to.",
        ]
        given = ", ".join(f"{name} = {value:g}" for name, value in self.settings.items())
        finding = (
            f"With the prediction, {name} goes from {main.confounds:.3f} to {main.full:.3f}, a "
            f"gain of {main.gain:z.3f}{limits}." + f" Settings: {given}." * bool(given)
        )
        return Section(
            Summary("Measures", finding, body, notes=notes), self.methods, seed=self.seed
        )
