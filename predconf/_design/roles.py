"""This module sorts a design's terms into prediction, confounds, offsets and strata."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from predconf._base import Array, PredconfError
from predconf._core.limits import MAX_LEVEL_SHARE
from predconf._design.rows import counts
from predconf._formula.rlang.factors import crossed
from predconf._formula.rlang.values import (
    Factor,
    Numeric,
    Offset,
    RandomIntercept,
    Strata,
    Survival,
    Value,
)
from predconf._formula.syntax.formula import ParsedFormula, Term
from predconf._formula.syntax.nodes import spell


def sort_terms(
    formula: ParsedFormula, values: Mapping[str, Value], predicting: Collection[str], name: str
) -> tuple[list[Term], list[Term]]:
    """Return the prediction's terms and the confounds'. `predicting` lists what uses the former."""
    prediction = []
    confounds = []
    for term in formula.terms:
        label = formula.label(term)
        parts = [values[source] for source in term]
        predicts = any(source in predicting for source in term)
        if any(isinstance(part, Survival) for part in parts):
            raise PredconfError(f"{label}: Surv() is an outcome. Put it to the left of ~.")
        special = any(not isinstance(part, Numeric | Factor) for part in parts)
        if special and len(term) > 1:
            raise PredconfError(
                f"{label}: s(), te(), strata() and offset() cannot be part of an interaction. "
                "Write s(x, by=factor) or te(x, z)."
            )
        if special and predicts:
            raise PredconfError(
                f"{label}: the prediction cannot be penalised, an offset or in strata(). "
                f"For a curve write ns({spell(name)}, df=3)."
            )
        if predicts:
            prediction.append(term)
        elif not isinstance(parts[0], Offset | Strata):
            confounds.append(term)
    return prediction, confounds


def total_offset(parts: Sequence[Value], given: Array | None) -> Array | None:
    """Add the formula's offset() terms to the offset that was given as an argument."""
    for part in parts:
        if isinstance(part, Offset):
            given = part.values + (0 if given is None else given)
    return given


def all_strata(parts: Sequence[Value]) -> Factor | None:
    """Cross the formula's strata() terms into one factor."""
    factors = [part.factor for part in parts if isinstance(part, Strata)]
    return crossed(factors) if factors else None


def factor_in(value: Value) -> Factor | None:
    """Return the factor of a plain factor, a random intercept or strata, and otherwise None."""
    factor = value.factor if isinstance(value, RandomIntercept | Strata) else value
    return factor if isinstance(factor, Factor) else None


def has_too_many_levels(factor: Factor) -> bool:
    return len(factor.levels) > MAX_LEVEL_SHARE * len(factor.codes)


def identifier_error(
    label: str, factor: Factor, lost: Mapping[str, int], digits: bool
) -> PredconfError:
    """Explain why a factor has too many levels for its rows.

    `lost` counts the dropped rows, where the factor would have been fine with them. `digits` says
    that its labels are whole numbers held as text.
    """
    facts = f"{label} has {len(factor.levels):,} levels in {len(factor.codes):,} rows"
    if lost:
        return PredconfError(
            f"Too few rows are left: {facts}, after dropping those with missing values in "
            f"{counts(lost)}. Fill the gaps, or leave out the terms that have them."
        )
    advice = (
        f"If this text stands for numbers, write as.numeric({label})."
        if digits
        else "Drop it from the formula."
    )
    return PredconfError(
        f"{facts}, so it is an identifier and leaves no degrees of freedom; the limit is "
        f"{MAX_LEVEL_SHARE:.0%} of the rows. {advice}"
    )
