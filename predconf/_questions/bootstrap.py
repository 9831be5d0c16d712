"""Bootstrap intervals for the partition."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, check_level, warn
from predconf._fit.grouping import Grouping
from predconf._inference.partition import PARTS, full_deviance, signed_root, split_deviance
from predconf._inference.resampling.bootstrap import interval, refit_on_draws, share_interval
from predconf._model.evaluation import Evaluation
from predconf._parallel import check_resamples, resolve_seed
from predconf._present.document import Figure, ReportTable, Section, Summary

_FEWEST_GROUPS = 10


def check_draws(count: int, level: float) -> None:
    if count < (fewest := max(round(1 / (1 - level)) - 1, 19)):
        raise PredconfError(f"A {100 * level:g}% interval needs n_resamples of {fewest:,} or more.")


def usable_draws(null_deviance: Array, observed: float, groups: Grouping | None) -> Array:
    """A draw with a constant outcome has nothing to explain."""
    usable = null_deviance > 1e-5 * observed
    if usable.mean() < 0.5:
        raise PredconfError("The outcome is constant in most resamples, so there is no interval.")
    if not usable.all():
        warn(f"The outcome was constant in {np.sum(~usable):,} resamples, which were left out.")
    if groups is not None and groups.size < _FEWEST_GROUPS:
        warn(f"{groups.size} groups are too few for a bootstrap; its intervals are unreliable.")
    return usable


def describe_draws(count: int, groups: Grouping | None, level: float) -> str:
    units = "rows" if groups is None else f"{groups.size:,} whole groups"
    return (
        f"{100 * level:g}% intervals are bias-corrected percentiles of {count:,} bootstrap "
        f"resamples of {units}, with the predictions, knots and smoothing held fixed."
    )


def bootstrap_partition(
    evaluation: Evaluation,
    n_resamples: int,
    level: float,
    groups: Any,
    rng: Any,
    n_jobs: int | None,
) -> tuple[pd.DataFrame, Section]:
    problem, nested = evaluation.problem, evaluation.nested
    count, seed = check_resamples(n_resamples), resolve_seed(rng)
    level = check_level("confidence_level", level)
    check_draws(count, level)
    groups = problem.grouping(groups, "groups") or evaluation.groups
    units = problem.design.nobs if groups is None else groups.size
    fits = [problem.null, evaluation.baseline.fit, evaluation.alone.full, evaluation.full]
    refits = refit_on_draws(fits, problem.clusters(groups), count, seed, n_jobs)
    usable = usable_draws(refits.deviance[0], evaluation.deviances[0], groups)
    (null, confounds, alone, _), penalized = refits.deviance[:, usable], refits.penalized[:, usable]
    full = full_deviance(confounds, penalized[1] - penalized[3])
    draws = split_deviance(null, confounds, np.minimum(alone, null), full)
    partial = 1 - full / np.maximum(confounds, 1e-300)

    parts, sign = evaluation.parts, problem.family.sign
    limits = np.transpose(interval(parts, draws, level, units))
    limits[2:] = limits[2:].clip(np.minimum(parts[2:, None], 0), 1)
    signs = (nested.coef[0], refits.last_coef[3, usable]) if nested.rank == 1 else None
    limits[0] = share_interval(parts[0], draws[0], signs, level, units)
    corr = evaluation.partial_corr
    corr_limits = np.full(2, corr)
    if signs is not None:
        roots = signed_root(partial, sign * signs[1])
        corr_limits = np.clip(interval(np.asarray(corr), roots, level, units), -1, 1)
    partial_limits = share_interval(evaluation.partial_r2, partial, signs, level, units)
    table = pd.DataFrame(
        np.vstack([limits, corr_limits, partial_limits]),
        [*PARTS, "partial_corr", "partial_r2"],
        ["low", "high"],
    )
    table.insert(0, "estimate", [*parts, corr, evaluation.partial_r2])
    return table, _section(table.copy(), describe_draws(count, groups, level), level, seed)


def _section(table: pd.DataFrame, methods: str, level: float, seed: int) -> Section:
    def draw(ax: Any) -> Any:
        from predconf._present.plots import forest

        return forest(table.iloc[:3], "Share explained", ax)

    estimate, low, high = table.loc["prediction"]
    finding = (
        f"The increment is {estimate:.4f} ({100 * level:g}% interval {low:.4f} to {high:.4f})."
    )
    note = "An increment cannot be negative, so judge whether it is zero by the test."
    summary = Summary(
        "Bootstrap intervals",
        finding,
        [ReportTable("Estimates with intervals", table)],
        notes=[note],
    )
    return Section(summary, methods, [Figure("The parts with their intervals.", draw)], seed=seed)
