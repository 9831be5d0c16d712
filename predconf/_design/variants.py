"""Other designs on the same data: fewer rows, or other confound terms."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from predconf._base import Array
from predconf._design.design import Design
from predconf._formula.rlang.values import Factor, Numeric, Smooth, Survival
from predconf._formula.syntax.formula import Term
from predconf._formula.syntax.nodes import spell

_FEWEST_FOR_A_CURVE = 5


def on_rows(design: Design, rows: Array) -> Design:
    """The design that the same call would give on these of its rows.

    The outcome keeps its values: scale(y) must not mean something else in each subset.
    """
    subset = design.restricted(rows)
    outcome = design.values[design.formula.outcome]
    if isinstance(outcome, Factor):
        outcome = replace(outcome, codes=outcome.codes[rows]).compact()
    elif isinstance(outcome, Numeric):
        outcome = Numeric(outcome.columns[:, rows])
    elif isinstance(outcome, Survival):
        outcome = outcome.take(rows)
    return subset.with_values({design.formula.outcome: outcome})


def source_of(term: Term) -> str:
    return ":".join(term)


def with_confounds(design: Design, confounds: Sequence[str]) -> str:
    """The formula with its outcome, prediction and offsets, and these confound terms.

    An interaction of the prediction goes when its confound does. Otherwise it would bring that
    confound's effect back, as the prediction's.
    """
    text = " + ".join(confounds)
    gone = {
        x
        for x in confound_names(design)
        if not re.search(rf"(?<![\w.]){re.escape(x)}(?![\w.])", text)
    }
    kept = [
        ":".join(
            x for x in term if not gone & set(design.variables_of((x,))) or _predicts(design, x)
        )
        for term in design.formula.terms
        if term in design.prediction_terms
    ]
    sorted_terms = (*design.prediction_terms, *design.confound_terms)
    offsets = [source_of(x) for x in design.formula.terms if x not in sorted_terms]
    outcome = design.formula.outcome
    return f"{outcome} ~ {' + '.join(dict.fromkeys([*kept, *offsets, *confounds]))}"


def _predicts(design: Design, source: str) -> bool:
    return bool(set(design.variables_of((source,))) & set(design.prediction))


def confound_names(design: Design) -> list[str]:
    return list(
        dict.fromkeys(x for term in design.confound_terms for x in design.variables_of(term))
    )


def without(design: Design, name: str) -> list[str]:
    return [source_of(x) for x in design.confound_terms if name not in design.variables_of(x)]


def is_curve(design: Design, source: str) -> bool:
    value = design.values[source]
    return isinstance(value, Smooth) or (isinstance(value, Numeric) and value.spline)


def _is_number(design: Design, name: str) -> bool:
    values = design.variables[name]
    return values.dtype.kind == "f" and values.nunique() >= _FEWEST_FOR_A_CURVE


def _as_number(design: Design, name: str) -> str:
    """Whole numbers held as text would be read as labels, if they stood alone."""
    return f"as.numeric({spell(name)})" if name in design.read_as_numbers else spell(name)


def straightened(design: Design) -> list[str]:
    """Every spline or power becomes a line, and every surface a product."""

    def straight(source: str) -> str:
        text, names = source, design.variables_of((source,))
        power = len(names) == 1 and re.fullmatch(r"I\(.* \*\* \d+\)", text)
        if not (power or is_curve(design, source)):
            return text
        parts = [
            x
            if (x := f"C({spell(name)})") in text.replace("factor(", "C(")
            else _as_number(design, name)
            for name in names
        ]
        return parts[0] if len(parts) == 1 else f"({'*'.join(parts)})"

    return [":".join(map(straight, term)) for term in design.confound_terms]


def smoothed(design: Design) -> list[str]:
    """Every main effect of a number becomes s()."""

    def smooth(term: Term) -> str:
        names, value = design.variables_of(term), design.values[term[0]]
        numeric = len(term) == len(names) == 1 and isinstance(value, Numeric)
        return (
            f"s({spell(names[0])})" if numeric and _is_number(design, names[0]) else source_of(term)
        )

    return [smooth(term) for term in design.confound_terms]


def prediction_columns(design: Design) -> Array:
    """The prediction as it was given; labels become dummies."""
    columns = []
    for name in design.prediction:
        values = design.variables[name]
        if values.dtype.kind in "fb":
            columns.append(values.to_numpy(float))
        else:
            columns += [np.asarray(values == level, float) for level in values.unique()]
    return np.array(columns)
