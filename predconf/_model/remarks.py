"""This module notices features of the columns that are legal but often a mistake."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from predconf._base import Array
from predconf._core.findings import Finding, found
from predconf._design.design import Design
from predconf._formula.rlang.values import Factor, Numeric
from predconf._formula.syntax.formula import Term
from predconf._formula.syntax.nodes import spell
from predconf._model.confound_model import ConfoundModel
from predconf._model.terms import confound_dfs

_MISSING_CODES = {-1, -7, -8, -9} | {
    sign * int(digit * length) for sign in (1, -1) for digit in "789" for length in range(2, 8)
}
LABEL_LIKE = re.compile(r"site|scanner|cent(er|re)|batch|cohort|family|hospital|(^|_)id$", re.I)
_INTERVAL = re.compile(r"[\[(][^,]+, ?[^,]+[\])]")
_MANY_DROPPED = 0.3
_SAMPLE = 2_000  # rows that are enough to see what kind of values a column holds


def remarks_on(confound_model: ConfoundModel) -> list[Finding]:
    design = confound_model.design
    dfs = confound_dfs(confound_model)
    idle = [term for term in design.confound_terms if dfs[term] == 0]
    active = [term for term in design.confound_terms if dfs[term] != 0]
    remarks = [*_on_values(design), *_on_terms(design, active), *_unadjusted(design)]
    remarks += [found("idle_term", term=design.formula.label(term)) for term in idle]
    missing = {cause: count for cause, count in design.dropped.items() if cause != "zero weight"}
    if missing and (share := 1 - design.nobs / design.table.nrows) >= _MANY_DROPPED:
        remarks.append(
            found("many_dropped", share=share, cause=max(missing, key=missing.__getitem__))
        )
    if confound_model.set_aside is not None:
        remarks.append(found("original_data", label=confound_model.set_aside))
    if not design.formula.intercept:
        remarks.append(found("kept_intercept"))
    return remarks + confound_model.outcome.remarks(design)


def _on_values(design: Design) -> Iterator[Finding]:
    """Notice levels that differ only in spelling, numbers or dates read as labels, and codes
    for missing values, such as -99.
    """
    for name, values in design.variables.items():
        if isinstance(values.dtype, pd.CategoricalDtype):
            labels = [str(level) for level in values.cat.categories]
            counts = Counter(label.strip().casefold() for label in labels)
            if twins := sorted(label for label in labels if counts[label.strip().casefold()] > 1):
                yield found("near_twins", name=name, levels=twins)
            if name in design.read_as_labels:
                yield found("digits_as_labels", name=name, count=len(labels), spelling=spell(name))
            if name in design.date_like:
                yield found("dates_as_labels", name=name, count=len(labels))
        elif values.dtype.kind == "f":
            yield from _missing_codes(name, values.to_numpy())


def _on_terms(design: Design, terms: list[Term]) -> Iterator[Finding]:
    """Notice category codes that enter as a line, and numbers that were cut into intervals."""
    for source in dict.fromkeys(part for term in terms for part in term):
        value = design.values[source]
        names = design.variables_of((source,))
        if isinstance(value, Numeric) and source in design.formula.lookups:
            if count := _count_of_codes(names[0], value.columns[0]):
                yield found("codes_as_line", name=names[0], count=count, spelling=spell(names[0]))
        elif isinstance(value, Factor) and len(names) == 1:
            cut = source.startswith("cut(")
            if cut or all(_INTERVAL.fullmatch(str(level)) for level in value.levels):
                spelling = "x" if source in design.formula.lookups else spell(names[0])
                yield found("bands", term=design.formula.label((source,)), spelling=spelling)


def _unadjusted(design: Design) -> list[Finding]:
    """Notice variables in the prediction's terms that are no confound, or are in the outcome."""
    adjusted = {name for term in design.confound_terms for name in design.variables_of(term)}
    # The outcome cannot be added as a term, and `I(pred - age)` of age has it on purpose.
    adjusted |= {*design.prediction, *design.variables_of((design.formula.outcome,))}
    tested = (name for term in design.prediction_terms for name in design.variables_of(term))
    findings = [
        found("unadjusted_variable", name=name, spelling=spell(name))
        for name in dict.fromkeys(tested)
        if name not in adjusted
    ]
    in_outcome = set(design.variables_of((design.formula.outcome,)))
    shared = [
        name
        for term in design.prediction_terms
        for name in design.variables_of(term)
        if name in in_outcome
    ]
    return findings + [
        found("outcome_in_prediction", name=name, spelling=spell(design.prediction[0]))
        for name in dict.fromkeys(shared)
        if name not in design.prediction
    ]


def _missing_codes(name: str, values: Array) -> Iterator[Finding]:
    """Notice values such as -99 that may stand for missing data.

    Such a code lies far from the rest, or is a repeated whole number in the tail of fractions.
    """
    lowest = values.min()
    highest = values.max()
    sample = values[:: -(-len(values) // _SAMPLE)]
    fractional = np.mean(sample != np.round(sample)) > 0.75
    if not fractional and lowest not in _MISSING_CODES and highest not in _MISSING_CODES:
        return
    whole = np.isin(sample, list(_MISSING_CODES))
    if not (codes := {lowest, highest, *sample[whole & fractional]} & _MISSING_CODES):
        return
    low, high = np.quantile(sample[~whole], [0.01, 0.99]) if not whole.all() else (0, 0)
    for code in sorted(candidate for candidate in codes if not low <= candidate <= high):
        rest = values[values != code]
        if len(rest) == 0 or rest.min() == rest.max():
            continue
        count = len(values) - len(rest)
        gap = max(rest.min() - code, code - rest.max())
        near = np.count_nonzero(np.abs(rest - code) < 0.5)
        heaped = fractional and count >= max(3, 2 * int(near))
        if heaped or gap > 3 * rest.std() or (code < -1 and rest.min() >= 0):
            yield found("missing_code", name=name, code=code, count=count)


def _count_of_codes(name: str, values: Array) -> int:
    """Count the distinct values if they look like the codes of categories, and otherwise give 0."""
    if any(np.any(sample != np.round(sample)) for sample in (values[:_SAMPLE], values)):
        return 0
    distinct = pd.unique(values)
    numbered = distinct.min() in (0, 1) and distinct.max() < 1.2 * len(distinct) + 1 <= 61
    return len(distinct) if len(distinct) > 2 and (numbered or LABEL_LIKE.search(name)) else 0
