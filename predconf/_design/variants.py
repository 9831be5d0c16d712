"""Other designs on the same data: fewer rows, or other confound terms."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from predconf._base import Array
from predconf._design.design import Design
from predconf._design.formula import Term, spell
from predconf._design.values import Numeric, Offset, Smooth

_FEWEST_FOR_A_CURVE = 5


def on_rows(design: Design, rows: Array) -> Design:
    """The design that the same call would give on these of its rows."""
    offset = design.offset
    if offset is not None:  # the formula will add its own offsets again
        offset = offset - sum(x.values for x in design.values.values() if isinstance(x, Offset))
    return Design(
        design.text,
        {name: values[rows].reset_index(drop=True) for name, values in design.variables.items()},
        prediction=design.prediction,
        weights=None if design.weights is None else design.weights[rows],
        offset=None if offset is None else offset[rows],
        context=design._context,
    )


def source_of(design: Design, term: Term) -> str:
    return ":".join(map(design.formula.source, term))


def with_confounds(design: Design, confounds: Sequence[str]) -> str:
    """The formula with its outcome, prediction and offsets, and these confound terms."""
    kept = [source_of(design, x) for x in design.formula.terms if x not in design.confound_terms]
    outcome = design.formula.source(design.formula.outcome)
    return f"{outcome} ~ {' + '.join(dict.fromkeys([*kept, *confounds]))}"


def confound_names(design: Design) -> list[str]:
    return list(
        dict.fromkeys(x for term in design.confound_terms for x in design.variables_of(term))
    )


def without(design: Design, name: str) -> list[str]:
    return [
        source_of(design, x) for x in design.confound_terms if name not in design.variables_of(x)
    ]


def is_curve(design: Design, source: str) -> bool:
    value = design.values[source]
    return isinstance(value, Smooth) or (isinstance(value, Numeric) and value.spline)


def _is_number(design: Design, name: str) -> bool:
    values = design.variables[name]
    return values.dtype.kind == "f" and values.nunique() >= _FEWEST_FOR_A_CURVE


def straightened(design: Design) -> list[str]:
    """Every curve becomes a line, and every surface a product."""

    def straight(source: str) -> str:
        if not is_curve(design, source):
            return design.formula.source(source)
        names = [spell(name) for name in design.variables_of((source,))]
        return names[0] if len(names) == 1 else f"({'*'.join(names)})"

    return [":".join(map(straight, term)) for term in design.confound_terms]


def smoothed(design: Design) -> list[str]:
    """Every main effect of a number becomes s()."""

    def smooth(term: Term) -> str:
        names, value = design.variables_of(term), design.values[term[0]]
        numeric = len(term) == len(names) == 1 and isinstance(value, Numeric)
        return (
            f"s({spell(names[0])})"
            if numeric and _is_number(design, names[0])
            else source_of(design, term)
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
