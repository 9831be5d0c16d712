"""This module checks that one fitted model is nested in another, and finds what the other adds."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from predconf._base import Array, PredconfError, quoted
from predconf._fit.baseline import Adjuster
from predconf._formula.syntax.formula import Term
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import NestedFits

_OUTSIDE = 1e-5  # the relative size of a residual that is more than rounding


def terms_of(fits: NestedFits) -> list[Term]:
    return [*fits.design.confound_terms, *fits.design.prediction_terms]


def added_terms(larger: NestedFits, smaller: NestedFits) -> list[Term]:
    known = set(map(frozenset, terms_of(smaller)))
    return [term for term in terms_of(larger) if frozenset(term) not in known]


def _same(first: Array | None, second: Array | None) -> bool:
    if first is None or second is None:
        return first is second
    return first.shape == second.shape and bool(np.allclose(first, second, rtol=1e-12, atol=0))


def _difference(first: NestedFits, second: NestedFits) -> str:
    """Name something other than their terms in which two fits differ, or return ""."""
    ours, theirs = first.outcome, second.outcome
    if first.design.nobs != second.design.nobs:
        return (
            f"rows ({first.design.nobs:,} and {second.design.nobs:,}). If values are missing, "
            "drop those rows from the data before both fits"
        )
    alike = {
        "families": ours.family == theirs.family,
        "outcomes, or their rows are in different orders": (
            _same(ours.y, theirs.y) and _same(ours.observed, theirs.observed)
        ),
        "weights": _same(first.design.weights, second.design.weights),
        "offsets": _same(ours.offset, theirs.offset),
        "strata": _same(
            *(outcome.levels.codes if outcome.levels else None for outcome in (ours, theirs))
        ),
        "folds": first.predictions.out_of_fold == second.predictions.out_of_fold,
        "groups or kinds of standard errors": first.dependence.is_like(second.dependence),
    }
    return next((name for name, same in alike.items() if not same), "")


def _spans(larger: NestedFits, smaller: NestedFits, terms: Sequence[Term]) -> bool:
    """Say whether the larger model's columns span these terms of the smaller.

    One generic combination of the terms' columns stands for them all. So a line is found to be
    nested in a spline, and columns of one name but of other values are not.
    """
    space = smaller.confound_model.observation_space(terms)
    combination = space.predict(np.random.default_rng(0).normal(size=(1, space.size)))
    wider = Adjuster.least_squares(larger.confound_model.observation_space(terms_of(larger)))
    residuals = wider.remove_fit(wider.remove_fit(combination))
    return bool(np.linalg.norm(residuals) <= _OUTSIDE * np.linalg.norm(combination))


def _contains(larger: NestedFits, smaller: NestedFits) -> bool:
    if not added_terms(larger, smaller):
        return False
    if not larger.predictions.out_of_fold:
        return _spans(larger, smaller, terms_of(smaller))
    # Each model aligns the folds' predictions on its own confounds, so the raw values are compared.
    ours, theirs = larger.design, smaller.design
    return (
        set(map(frozenset, theirs.prediction_terms)) <= set(map(frozenset, ours.prediction_terms))
        and all(
            name in ours.variables and ours.variables[name].equals(theirs.variables[name])
            for name in theirs.prediction
        )
        and _spans(larger, smaller, theirs.confound_terms)
    )


def larger_first(first: Analysis, second: Analysis) -> tuple[Analysis, Analysis]:
    """Put two nested analyses in order. Any other pair is refused."""
    if (first.imputations, len(first.nested_fits)) != (second.imputations, len(second.nested_fits)):
        raise PredconfError("The two fits have different numbers of imputations or repeats.")
    pairs = list(zip(first.nested_fits, second.nested_fits, strict=True))
    for pair in pairs:
        if difference := _difference(*pair):
            raise PredconfError(
                f"The two fits cannot be compared, as they have different {difference}."
            )
    if all(_contains(ours, theirs) for ours, theirs in pairs):
        return first, second
    if all(_contains(theirs, ours) for ours, theirs in pairs):
        return second, first
    raise PredconfError(
        f"Neither of {quoted([first.facts.formula, second.facts.formula])} adds terms to the "
        "other, on the same values, so they are not nested. To compare two predictions, use "
        "compare(); for two formulas, see aic."
    )
