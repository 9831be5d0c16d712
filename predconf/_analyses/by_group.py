"""This module estimates the prediction's slope in each group, and tests whether they differ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.concluded_fit import ConcludedFit
from predconf._analyses.conclusion import Concluded
from predconf._analyses.instability import se_inflation_of_slopes
from predconf._analyses.interaction import joint_interaction
from predconf._analyses.measures.raw import raw_performance
from predconf._analyses.separation import PENALISED, penalised_slope
from predconf._analyses.subsets import Subset, read_levels, subsets
from predconf._base import Array
from predconf._core.hypothesis import HypothesisTest
from predconf._core.parallel import progress
from predconf._design.variants import main_terms, prediction_columns
from predconf._fit.grouping import Grouping
from predconf._inference.dependence.kinds import Survey
from predconf._inference.estimates.estimates import LIMITS, Estimates
from predconf._inference.estimates.heterogeneity import heterogeneity
from predconf._inference.estimates.pvalues import no_test
from predconf._inference.nested import Nested
from predconf._inference.resampling.shuffling import constant_within
from predconf._model.analysis import Analysis
from predconf._model.fit_warnings import MIN_EVENTS_PER_PARAMETER
from predconf._model.nested_fits import NestedFits

_COLUMNS = [
    *("nobs", "delta", "partial_corr", "pvalue", *LIMITS, "note"),
    *("delta_low", "delta_high", "status", "delta_formula", "pvalue_formula"),
]
_FEW_EVENTS = "few events, so p may be too small"


def compared_column(fits: NestedFits) -> tuple[Array, bool]:
    """Return the column whose slope is compared, and whether it is a score fitted to several.

    Interactions are left out: with them the score would already hold each group's own slope.
    """
    design = fits.design
    terms = main_terms(design)
    columns = fits.confound_model.block(terms, ()) if terms else prediction_columns(design)
    outcome = fits.outcome
    if len(columns) * len(outcome.class_contrasts) == 1:
        return outcome.stack(columns)[0], False
    nested = Nested(fits.baseline, columns)
    return outcome.combine(nested.coef @ nested.mix[nested.kept], columns), True


def slope_in(
    subset: Subset, columns: Sequence[Array], penalise: bool = False
) -> tuple[Estimates, str]:
    """Estimate the slope of each fit's compared column within a group, and give a note on it.

    Where the column separates the outcome there is no estimate, or with `penalise` a penalised one.
    """
    if (analysis := subset.analysis) is None:
        return Estimates.unknown(), subset.reason
    each = []
    note = ""
    for fit, rows, column in zip(analysis.nested_fits, subset.rows, columns, strict=True):
        nested = Nested(fit.baseline, column[None, rows])
        if penalise and nested.diverges:
            each.append(penalised_slope(nested, fit.dependence))
            note = PENALISED
            continue
        if reason := nested.test(fit.dependence.covariance(nested.full), "t").reason:
            return Estimates.unknown(), reason
        each.append(fit.estimates(nested.full, nested.contrasts))
    if not note and analysis.first.events_per_parameter < MIN_EVENTS_PER_PARAMETER:
        note = "few events, so the errors are rough" if penalise else _FEW_EVENTS
    return analysis.combiner.estimates(each), note


def cautious_limits(limits: Array, typed: Array, null: float = 0.0) -> Array:
    """Widen an estimate's limits to the formula's, where only a correction would exclude `null`."""
    (estimate, low, high), (_, typed_low, typed_high) = limits, typed
    if low > null >= typed_low or high < null <= typed_high:
        return np.array([estimate, min(low, typed_low), max(high, typed_high)])
    return limits


def are_independent(fits: NestedFits, group: Any) -> bool:
    """Say whether each of the fit's groups, matched sets and blocks of time lies in one level."""
    codes = fits.outcome.per_row(read_levels(fits.design, group)[1].codes)
    return all(constant_within(codes, grouping) for grouping in fits.dependence.groupings)


def for_levels(fit: ConcludedFit, group: Any) -> ConcludedFit:
    """Return the conclusion as it applies to a separate fit in each level of the column `group`."""
    factor = read_levels(fit.typed.first.design, group)[1]
    return fit.within(Grouping(factor.codes, len(factor.levels)))


def raw_scores_of(analysis: Analysis) -> dict[str, float]:
    """Score the prediction as it was given, under names such as raw_auc."""
    scores = analysis.mean(lambda fits: raw_performance(fits.design, fits.outcome))
    return dict(scores.add_prefix("raw_"))


def _conclusion_row(concluded: Concluded, level: float) -> dict[str, Any]:
    answer = concluded.answer
    increment = concluded.increment(level)
    return {
        "delta": answer.increment,
        "delta_low": increment.low,
        "delta_high": increment.high,
        "partial_corr": answer.partial_corr,
        "pvalue": answer.test.pvalue,
        "status": answer.status,
    }


def _equal_slopes(
    fit: ConcludedFit,
    group: Any,
    every: list[Subset],
    slopes: list[Estimates],
    columns: list[Array],
) -> HypothesisTest:
    """Test that the slope is the same in every group."""
    analysis = fit.corrected
    first = fit.corrected.first
    share = se_inflation_of_slopes(analysis, every) / first.dependence.se_inflation
    slopes = [
        subset.with_df_of_groups(replace(slope, errors=slope.errors * share), first)
        for subset, slope in zip(every, slopes, strict=True)
    ]
    information = np.array([subset.information(first) for subset in every])
    test = heterogeneity(Estimates.joined(slopes), information)
    pairs = zip(every, slopes, strict=True)
    known = [subset for subset, slope in pairs if np.isfinite(slope.values[0])]
    if isinstance(first.dependence, Survey):
        return joint_interaction(analysis, known, columns)
    if not are_independent(fit.typed.first, group):
        name = read_levels(first.design, group)[0]
        units = "blocks of time" if fit.typed.first.dependence.time else "groups"
        reason = f"the fit's {units} span levels of {name}, so the estimates are not independent"
        return no_test(test.method, len(every) - 1, reason)
    # A guessed grouping must not cost the user the test, so its covariance is allowed for.
    return test if are_independent(first, group) else joint_interaction(analysis, known, columns)


def group_table(
    fit: ConcludedFit, group: Any, level: float
) -> tuple[pd.DataFrame, HypothesisTest, Array]:
    """Return a row for each group, the test of equal slopes, and the sign of each slope."""
    typed = fit.typed
    analysis = fit.corrected
    typed_columns = columns = [compared_column(fits)[0] for fits in typed.nested_fits]
    as_typed = every = list(subsets(typed, group))
    if analysis is not typed:
        columns = [compared_column(fits)[0] for fits in analysis.nested_fits]
        every = list(subsets(analysis, group, as_centres=fit.guessed))
    plain_by_level = {subset.level: subset for subset in as_typed}
    rows = []
    slopes = []
    directions = []
    for subset in progress(every, "Conclusions"):
        row: dict[str, Any] = {"nobs": subset.nobs, "status": "no test"}
        plain = plain_by_level.get(subset.level, subset)
        permuted = False
        if plain.analysis:
            row["delta_formula"] = plain.analysis.mean(lambda fits: fits.parts[0])
            row["pvalue_formula"] = plain.analysis.test().pvalue
            if plain.analysis.first.outcome.rows_per_obs == typed.first.outcome.rows_per_obs:
                row |= raw_scores_of(plain.analysis)
        if subset.analysis:
            concluded = fit.on_part(plain.analysis or subset.analysis, subset.analysis)
            row |= _conclusion_row(concluded, level)
            subset = subset._replace(analysis=concluded.corrected)
            permuted = concluded.correction.permutes
        slope, note = slope_in(subset, columns)
        limits = slope.limits(level)[0]
        if analysis is not typed and plain is not subset:
            limits = cautious_limits(limits, slope_in(plain, typed_columns)[0].limits(level)[0])
        if permuted and note in ("", _FEW_EVENTS):
            note = "p is from a permutation test, and the limits of the slope are rough"
        rows.append(row | dict(zip(LIMITS, limits, strict=True)) | {"note": note})
        slopes.append(slope)
        directions.append(subset.analysis.direction if subset.analysis else 0)
    name, factor = read_levels(analysis.first.design, group)
    frame = pd.DataFrame(
        rows, pd.Index(factor.levels, name=name), [*_COLUMNS, *raw_scores_of(typed)]
    )
    return frame, _equal_slopes(fit, group, every, slopes, columns), np.array(directions)
