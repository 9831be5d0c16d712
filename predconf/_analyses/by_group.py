"""This module estimates the prediction's slope in each group, and tests whether they differ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.instability import se_inflation_of_slopes
from predconf._analyses.interaction import survey_interaction
from predconf._analyses.separation import PENALISED, penalised_slope
from predconf._analyses.subsets import Subset, read_levels, subsets
from predconf._base import Array
from predconf._core.hypothesis import HypothesisTest
from predconf._design.variants import main_terms, prediction_columns
from predconf._inference.dependence.kinds import Survey
from predconf._inference.estimates.estimates import LIMITS, Estimates
from predconf._inference.estimates.heterogeneity import heterogeneity
from predconf._inference.estimates.pvalues import no_test
from predconf._inference.nested import Nested
from predconf._inference.resampling.shuffling import constant_within
from predconf._model.analysis import Analysis
from predconf._model.fit_warnings import MIN_EVENTS_PER_PARAMETER
from predconf._model.nested_fits import NestedFits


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
    for fit, members, column in zip(analysis.nested_fits, subset.members, columns, strict=True):
        nested = Nested(fit.baseline, column[None, fit.outcome.per_row(members)])
        if penalise and nested.diverges:
            each.append(penalised_slope(nested, fit.dependence))
            note = PENALISED
            continue
        if reason := nested.test(fit.dependence.covariance(nested.full), "t").reason:
            return Estimates.unknown(), reason
        each.append(fit.estimates(nested.full, nested.contrasts))
    if not note and analysis.first.events_per_parameter < MIN_EVENTS_PER_PARAMETER:
        note = (
            "few events, so the errors are rough"
            if penalise
            else "few events, so p may be too small"
        )
    return analysis.combiner.estimates(each), note


def group_table(
    analysis: Analysis, group: Any, level: float
) -> tuple[pd.DataFrame, HypothesisTest, Array]:
    """Return a row for each group, the test of equal slopes, and each group's direction."""
    columns = [compared_column(fits)[0] for fits in analysis.nested_fits]
    rows, slopes, directions = [], [], []
    for subset in (every := list(subsets(analysis, group))):
        slope, note = slope_in(subset, columns)
        own = subset.analysis
        sizes = [np.nan] * 3
        if own:
            sizes = [own.mean(lambda fits: fits.parts[0]), own.partial_corr, own.test().pvalue]
        rows.append([subset.nobs, *sizes, *slope.limits(level)[0], note])
        slopes.append(slope)
        directions.append(own.direction if own else 0)
    share = se_inflation_of_slopes(analysis, every) / analysis.first.dependence.se_inflation
    slopes = [replace(slope, errors=slope.errors * share) for slope in slopes]
    name, factor = read_levels(analysis.first.design, group)
    headings = ["nobs", "delta", "partial_corr", "pvalue", *LIMITS, "note"]
    frame = pd.DataFrame(rows, pd.Index(factor.levels, name=name), headings)
    first = analysis.first
    slopes = [
        group.with_df_of_groups(slope, first) for group, slope in zip(every, slopes, strict=True)
    ]
    information = np.array([group.information(first) for group in every])
    test = heterogeneity(Estimates.joined(slopes), information)
    levels = first.outcome.per_row(factor.codes)
    if isinstance(first.dependence, Survey):
        known = [
            group
            for group, slope in zip(every, slopes, strict=True)
            if np.isfinite(slope.values[0])
        ]
        test = survey_interaction(analysis, known, columns)
    elif not all(constant_within(levels, grouping) for grouping in first.dependence.groupings):
        units = "blocks of time" if first.dependence.time else "groups"
        reason = f"the fit's {units} span levels of {name}, so the estimates are not independent"
        test = no_test(test.method, len(frame) - 1, reason)
    return frame, test, np.array(directions)
