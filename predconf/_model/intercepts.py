"""This module refuses crossed random intercepts that would take too long to fit."""

from __future__ import annotations

from collections.abc import Sequence

from predconf._base import PredconfError
from predconf._design.design import Design
from predconf._fit.grouping import Grouping
from predconf._formula.rlang.values import RandomIntercept
from predconf._formula.syntax.formula import Term
from predconf._inference.resampling.shuffling import constant_within

# Rows times the squared levels of the intercepts that take columns. This much takes about a minute.
_MOST_WORK = 3e10


def refuse_large_crossing(design: Design, terms: Sequence[Term]) -> None:
    """Refuse crossed random intercepts that would need too many columns.

    Only the largest random intercept is absorbed. Each other one has a column for each level.
    """
    groupings = {
        term: Grouping(value.factor.codes, len(value.factor.levels))
        for term in terms
        if isinstance(value := design.values[term[0]], RandomIntercept)
    }
    by_size = sorted(groupings, key=lambda term: -groupings[term].size)
    if design.nobs * sum(groupings[term].size for term in by_size[1:]) ** 2 <= _MOST_WORK:
        return
    pair = [term for term in groupings if term in by_size[:2]]
    inner, outer = by_size[:2]
    nested = constant_within(groupings[outer].codes, groupings[inner])
    names = [design.variables_of(term) for term in ([outer] if nested else pair)]
    listed = ", ".join(f'"{columns[0]}"' for columns in names)
    advice = f"use fit(groups={listed if nested else f'[{listed}]'})"
    if any(len(columns) > 1 for columns in names):
        advice = "give their labels to fit(groups=...)"
    labels = " and ".join(design.formula.label(term) for term in pair)
    sizes = " and ".join(f"{groupings[term].size:,}" for term in pair)
    raise PredconfError(
        f"The random intercepts {labels} have {sizes} levels in {design.nobs:,} rows, which would "
        f"take minutes to fit. Remove both terms and {advice}, which allows for the dependence. "
        "To adjust for the levels of one of them as well, keep that term."
    )
