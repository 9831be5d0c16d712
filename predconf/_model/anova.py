"""Tests of the prediction, of all confounds, and of each confound term."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from predconf._core.hypothesis import HypothesisTest
from predconf._formula.syntax.formula import Term
from predconf._inference.nested import Nested, chi2_test, f_test, no_test
from predconf._model.evaluation import Evaluation

# Beyond this, a factor is never expanded into dummy columns to be tested.
_MAX_DENSE_LEVELS = 200


def _classical(evaluation: Evaluation, drop: float, rank: float) -> HypothesisTest:
    full = evaluation.full
    if rank < 1e-6:
        return no_test("aliased", 0, "it is aliased")
    if full.outcome.known_scale:
        return chi2_test(drop, rank, "likelihood-ratio test")
    with np.errstate(divide="ignore"):
        ratio = np.divide(drop / rank, full.scale)
    return f_test(ratio, rank, full.space.nobs - full.edf, "F test")


def _block_test(evaluation: Evaluation, nested: Nested, smooth: bool) -> HypothesisTest:
    known, cov_type = evaluation.outcome.known_scale, evaluation.options.cov_type
    if nested is evaluation.nested and evaluation.options.folds:
        return evaluation.test
    # A penalty can hide a term's separation, which shrinks its sandwich to nothing.
    fragile = smooth or nested.too_wide_for_hc or (known and nested.baseline.space.penalized)
    if fragile and cov_type.startswith("HC") and nested is not evaluation.nested:
        return nested.robust_score_test(evaluation.outcome.units)
    if not np.all(nested.full.converged & nested.baseline.fit.converged):
        return no_test("did not converge", nested.rank, "the model did not converge")
    if cov_type != "nonrobust":
        covariance = evaluation.covariance_of(nested.full)
        return nested.test(covariance, "wald" if known and not covariance.has_own_df else "F")
    if smooth and known and nested.rank:
        # The likelihood ratio of a whole unpenalised basis is too liberal.
        return chi2_test(nested.score_statistic, nested.rank, "score test")
    return _classical(evaluation, nested.drop, nested.rank)


def _drop_terms(
    evaluation: Evaluation, terms: Sequence[Term], others: Sequence[Term]
) -> tuple[float, float, HypothesisTest]:
    setup, design = evaluation.setup, evaluation.design
    without, matrix = setup.fit_terms(others), setup.matrix([*others, *terms])
    smooth = any(map(design.is_penalized, terms))
    robust = evaluation.options.cov_type != "nonrobust"
    absorbed = matrix.absorbed
    wide = absorbed and absorbed.term in terms and len(absorbed.factor.levels) > _MAX_DENSE_LEVELS
    if not wide and (smooth or robust or without.space.penalized):
        # Fits with different penalties are not nested, so the terms enter unpenalised.
        nested = Nested(without, setup.block(terms, others))
        return nested.rank, nested.drop, _block_test(evaluation, nested, smooth)
    both = setup.fit_terms([*others, *terms]).fit
    rank, drop = both.edf - without.fit.edf, max(float(without.fit.deviance - both.deviance), 0)
    if not np.all(both.converged & without.fit.converged):
        return rank, np.nan, no_test("did not converge", rank, "the model did not converge")
    if robust or both.space.penalized:
        return rank, drop, no_test("too many levels to test", rank, "it has too many levels")
    return rank, drop, _classical(evaluation, drop, rank)


def _cells(test: HypothesisTest) -> tuple[float, float, str]:
    return test.statistic, test.pvalue, test.method


def anova_table(evaluation: Evaluation) -> pd.DataFrame:
    """A term is tested without the interactions that contain it (type II)."""
    design, nested = evaluation.design, evaluation.nested
    confounds, prediction = design.confound_terms, design.prediction_terms
    labels = ["prediction"]
    rows = [(float(nested.rank), nested.drop, _block_test(evaluation, nested, False))]
    if confounds:
        labels.append("confounds")
        rows.append(_drop_terms(evaluation, confounds, prediction))
    for term in confounds:
        others = [other for other in (*confounds, *prediction) if not set(term) <= set(other)]
        labels.append(design.formula.label(term))
        rows.append(_drop_terms(evaluation, [term], others))
    null, full = evaluation.deviances[[0, -1]]
    return pd.DataFrame(
        [
            (
                df,
                drop,
                evaluation.outcome.increment(np.asarray(drop), full + drop, null),
                *_cells(test),
            )
            for df, drop, test in rows
        ],
        labels,
        ["df", "deviance", "delta", "statistic", "pvalue", "method"],
    )
