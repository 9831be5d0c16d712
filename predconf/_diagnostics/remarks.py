"""Things about the columns that are legal but often a mistake."""

from __future__ import annotations

import re
from collections import Counter

import numpy as np
import pandas as pd

from predconf._base import Array, quoted
from predconf._design.design import Design
from predconf._design.formula import Term, spell
from predconf._design.values import Factor, Numeric, RandomIntercept, Smooth

_MISSING_CODES = {-1, -7, -8, -9} | {
    sign * int(digit * length) for sign in (1, -1) for digit in "789" for length in range(2, 8)
}
_LABEL_LIKE = re.compile(r"site|scanner|cent(er|re)|batch|cohort|family|hospital|(^|_)id$", re.I)


def data_notes(design: Design) -> list[str]:
    notes = []
    for name, values in design.variables.items():
        if isinstance(values.dtype, pd.CategoricalDtype):
            notes += _near_twins(name, values)
        elif values.dtype.kind == "f":
            notes += _missing_codes(name, values.to_numpy())
    plain = {x for term in design.confound_terms for x in term if x in design.formula.lookups}
    for source in sorted(plain):
        value, name = design.values[source], design.formula.name_of(source)
        if isinstance(value, Numeric) and (count := _count_of_codes(name, value.columns[0])):
            notes.append(
                f"{name} takes {count} whole values and is adjusted as a straight line. "
                f"If they are labels, write C({spell(name)})."
            )
    return notes + _unadjusted(design)


def _unadjusted(design: Design) -> list[str]:
    adjusted = {name for term in design.confound_terms for name in design.variables_of(term)}
    tested = (name for term in design.prediction_terms for name in design.variables_of(term))
    return [
        f"The prediction's terms use {name}, but no confound uses {name}, so the prediction may "
        f"be credited with its effect. Add {spell(name)} as a term."
        for name in dict.fromkeys(tested)
        if name not in adjusted and name not in design.prediction
    ]


def _missing_codes(name: str, values: Array) -> list[str]:
    notes = []
    for extreme in {values.min(), values.max()} & _MISSING_CODES:
        rest = values[values != extreme]
        if len(rest) == 0 or rest.min() == rest.max():
            continue
        gap = min(abs(extreme - rest.min()), abs(extreme - rest.max()))
        if gap > 3 * rest.std() or (extreme < -1 and rest.min() >= 0):
            notes.append(
                f"{name} is {extreme:.0f} in {len(values) - len(rest):,} rows, far from its other "
                "values. If that is a code for missing, replace it with NaN."
            )
    return notes


def _count_of_codes(name: str, values: Array) -> int:
    if np.any(values != np.round(values)):
        return 0
    distinct = np.unique(values)
    numbered = distinct[0] in (0, 1) and distinct[-1] < 1.2 * len(distinct) + 1 <= 61
    return len(distinct) if len(distinct) > 2 and (numbered or _LABEL_LIKE.search(name)) else 0


def _near_twins(name: str, values: pd.Series) -> list[str]:
    labels = [str(level) for level in values.unique()]
    counts = Counter(label.strip().casefold() for label in labels)
    twins = sorted(label for label in labels if counts[label.strip().casefold()] > 1)
    if not twins:
        return []
    return [f"{name} has levels that differ only in case or spaces: {quoted(twins)}."]


def term_kind(design: Design, term: Term) -> str:
    value = design.values[term[0]]
    if len(term) > 1:
        return "interaction"
    if isinstance(value, Factor):
        return "factor"
    if isinstance(value, Smooth):
        return "smooth"
    if isinstance(value, RandomIntercept):
        return "random intercept"
    return "basis" if isinstance(value, Numeric) and len(value.columns) > 1 else "linear"
