"""This module tests the prediction, the confounds together, and each confound term."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from predconf._core.hypothesis import HypothesisTest
from predconf._core.parallel import progress
from predconf._formula.syntax.formula import Term
from predconf._inference.estimates.pvalues import chi2_test, f_test, no_test
from predconf._inference.nested import Nested
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import NestedFits
from predconf._model.nesting import added_terms, larger_first, terms_of

# Beyond this, a factor is never expanded into dummy columns to be tested.
_MAX_DENSE_LEVELS = 200


def _classical(fits: NestedFits, drop: float, rank: float) -> HypothesisTest:
    """Test a drop in deviance by the likelihood ratio, or by F where the scale is estimated."""
    full = fits.full
    if rank < 1e-6:
        return no_test("aliased", 0, "it is aliased")
    if full.outcome.known_scale:
        return chi2_test(drop, rank, "likelihood-ratio test")
    with np.errstate(divide="ignore"):
        ratio = np.divide(drop / rank, full.scale)
    return f_test(ratio, rank, full.space.nobs - full.edf, "F test")


class _Row(NamedTuple):
    """This is one line of the analysis of deviance, for one fit."""

    rank: float  # the degrees of freedom of the tested terms
    drop: float  # the fall in deviance when they are added
    test: HypothesisTest
    #: The columns that were tested, where they mean the same in every imputation.
    block: Nested | None = None


def _block_test(fits: NestedFits, nested: Nested, smooth: bool) -> HypothesisTest:
    """Test a block of columns by the test that suits the fit's errors and the kind of term."""
    if nested is fits.nested and fits.predictions.out_of_fold:
        return fits.test
    known = fits.outcome.known_scale
    dependence = fits.dependence.uninflated  # as only confounds come this far under folds
    # A penalty can hide a term's separation, which shrinks its sandwich to nothing.
    fragile = smooth or nested.too_wide_for_hc or (known and nested.baseline.space.penalized)
    if fragile and dependence.robust_by_row and nested is not fits.nested:
        return nested.robust_score_test(dependence)
    if not np.all(nested.full.converged & nested.baseline.fit.converged):
        return no_test("did not converge", nested.rank, "the model did not converge")
    if not dependence.classical:
        covariance = dependence.covariance(nested.full)
        return nested.test(covariance, None if known and not covariance.has_own_df else "F")
    if smooth and known and nested.rank:
        # The likelihood ratio of a whole unpenalised basis is too liberal.
        return chi2_test(nested.score_statistic, nested.rank, "score test")
    return _classical(fits, nested.drop, nested.rank)


def _drop_terms(
    fits: NestedFits, terms: Sequence[Term], others: Sequence[Term], as_block: bool
) -> _Row:
    """Test `terms` by comparing the model of `others` with and without them."""
    confound_model = fits.confound_model
    design = fits.design
    without = confound_model.fit_terms(others)
    matrix = confound_model.matrix([*others, *terms])
    smooth = any(map(design.is_penalized, terms))
    robust = not fits.dependence.classical
    absorbed = matrix.absorbed
    wide = absorbed and absorbed.term in terms and len(absorbed.factor.levels) > _MAX_DENSE_LEVELS
    if not wide and (as_block or smooth or robust or without.space.penalized):
        # Fits with different penalties are not nested, so the terms enter unpenalised.
        nested = Nested(without, confound_model.block(terms, others))
        test = _block_test(fits, nested, smooth)
        return _Row(nested.rank, nested.drop, test, None if smooth else nested)
    both = confound_model.fit_terms([*others, *terms]).fit
    rank = both.edf - without.fit.edf
    drop = max(float(without.fit.deviance - both.deviance), 0)
    if not np.all(both.converged & without.fit.converged):
        return _Row(rank, np.nan, no_test("did not converge", rank, "the model did not converge"))
    if robust or both.space.penalized:
        return _Row(rank, drop, no_test("too many levels to test", rank, "it has too many levels"))
    return _Row(rank, drop, _classical(fits, drop, rank))


def _rows(fits: NestedFits, as_blocks: bool) -> list[tuple[str, _Row]]:
    design = fits.design
    nested = fits.nested
    confounds = design.confound_terms
    prediction = design.prediction_terms
    test = _block_test(fits, nested, False)
    rows = [("prediction", _Row(nested.rank, nested.drop, test, nested))]
    if confounds:
        rows.append(("confounds", _drop_terms(fits, confounds, prediction, as_blocks)))
    for term in progress(confounds, "Terms"):
        others = [other for other in (*confounds, *prediction) if not set(term) <= set(other)]
        row = _drop_terms(fits, [term], others, as_blocks)
        rows.append((design.formula.label(term), row))
    return rows


def _sizes(fits: NestedFits, row: _Row) -> list[float]:
    """Return a row's degrees of freedom, drop in deviance and increment."""
    null, full = fits.deviances[[0, -1]]
    share = fits.outcome.increment(np.asarray(row.drop), full + row.drop, null)
    return [row.rank, row.drop, float(share)]


def _table(analysis: Analysis, each: Sequence[Sequence[tuple[str, _Row]]]) -> pd.DataFrame:
    """Combine the labelled rows of each imputation and repeat into one table."""
    table = []
    for labelled in zip(*each, strict=True):
        rows = [row for _, row in labelled]
        blocks = [row.block for row in rows if row.block]
        if analysis.pools_coefficients and len(blocks) == len(rows):
            test = analysis.test_of(blocks)[0]
        else:
            test = analysis.combiner.test([row.test for row in rows])
        sizes = np.mean(list(map(_sizes, analysis.nested_fits, rows)), axis=0)
        table.append([*sizes, test.statistic, test.pvalue, test.method, test.reason])
    columns = ["df", "deviance", "delta", "statistic", "pvalue", "method", "note"]
    return pd.DataFrame(table, [label for label, _ in each[0]], columns)


def anova_table(analysis: Analysis) -> pd.DataFrame:
    """Make a type II table, which tests each term without the interactions that contain it."""
    as_blocks = analysis.pools_coefficients
    return _table(analysis, [_rows(fits, as_blocks) for fits in analysis.nested_fits])


def _added_row(larger: NestedFits, smaller: NestedFits, as_block: bool) -> tuple[str, _Row]:
    design = larger.design
    added = added_terms(larger, smaller)
    label = " + ".join(design.formula.label(term) for term in design.formula.terms if term in added)
    if any(term in design.prediction_terms for term in added):
        larger.predictions.require_fixed(f"anova() of {label}", "Use test() or compare().")
    shared = [term for term in terms_of(larger) if term not in added]
    if not added_terms(smaller, larger):
        return label, _drop_terms(larger, added, shared, as_block)
    # A term was replaced by one that contains it, as a line is by a spline.
    baseline = smaller.confound_model.fit_terms(terms_of(smaller))
    nested = Nested(baseline, larger.confound_model.block(added, shared))
    smooth = any(map(design.is_penalized, added))
    test = _block_test(larger, nested, smooth)
    # Which of the block's columns are aliased may differ between imputations, so D2 pools them.
    return label, _Row(nested.rank, nested.drop, test)


def _step_table(larger: Analysis, smaller: Analysis, largest: Analysis) -> pd.DataFrame:
    """Test one step of a sequence. As in R, a classical F test has the largest model's scale."""
    each = []
    for fits, fewer, most in zip(
        larger.nested_fits, smaller.nested_fits, largest.nested_fits, strict=True
    ):
        label, row = _added_row(fits, fewer, larger.pools_coefficients)
        if fits is not most and row.test.method == "F test" and not row.test.reason:
            row = row._replace(test=_classical(most, row.drop, row.rank))
        each.append([(label, row)])
    return _table(larger, each)


def nested_anova_table(*analyses: Analysis) -> pd.DataFrame:
    """Test the terms by which each of several nested models differs from the one before it."""
    steps = [larger_first(*pair) for pair in pairwise(analyses)]
    largest = steps[0][0]
    for larger, _ in steps:
        if larger is not largest:
            largest = larger_first(largest, larger)[0]
    return pd.concat([_step_table(*step, largest) for step in steps])
