"""This module makes other designs on the same data: with fewer rows, or other confounds.

The "raw" prediction is its expression in the formula, without any link or basis around it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from predconf._base import Array
from predconf._design.design import Design
from predconf._design.raw_expressions import reads_only_through, unwrapped
from predconf._design.rounded_shares import columns_with_exact_sums
from predconf._formula.rlang.values import Factor, Numeric, Smooth, Survival
from predconf._formula.syntax.formula import Term
from predconf._formula.syntax.nodes import Node, spell

_FEWEST_FOR_A_CURVE = 5


def on_rows(design: Design, rows: Array) -> Design:
    """Return the design that the same call would give on these of its rows.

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
    """Return a term as a formula spells it."""
    return ":".join(term)


def with_confounds(design: Design, confounds: Sequence[str]) -> str:
    """Return the formula with its outcome, prediction and offsets, and these confound terms.

    An interaction of the prediction goes when its confound does. Otherwise it would bring that
    confound's effect back, as the prediction's.
    """
    text = " + ".join(confounds)
    gone = {
        name
        for name in confound_names(design)
        if not re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", text)
    }
    kept = [
        ":".join(
            source
            for source in term
            if not gone & set(design.variables_of((source,))) or _predicts(design, source)
        )
        for term in design.formula.terms
        if term in design.prediction_terms
    ]
    sorted_terms = (*design.prediction_terms, *design.confound_terms)
    offsets = [source_of(term) for term in design.formula.terms if term not in sorted_terms]
    outcome = design.formula.outcome
    return f"{outcome} ~ {' + '.join(dict.fromkeys([*kept, *offsets, *confounds]))}"


def _predicts(design: Design, source: str) -> bool:
    return bool(set(design.variables_of((source,))) & set(design.prediction))


def confound_names(design: Design) -> list[str]:
    return list(
        dict.fromkeys(name for term in design.confound_terms for name in design.variables_of(term))
    )


def without(design: Design, name: str) -> list[str]:
    """List the confound terms that do not use this column."""
    return [
        source_of(term) for term in design.confound_terms if name not in design.variables_of(term)
    ]


def is_curve(design: Design, source: str) -> bool:
    value = design.values[source]
    return isinstance(value, Smooth) or (isinstance(value, Numeric) and value.spline)


def _is_number(design: Design, name: str) -> bool:
    """Say whether a column is numeric, with enough distinct values for a curve."""
    values = design.variables[name]
    return values.dtype.kind == "f" and values.nunique() >= _FEWEST_FOR_A_CURVE


def _as_number(design: Design, name: str) -> str:
    """Spell a column as a number. Whole numbers held as text would otherwise be labels."""
    return f"as.numeric({spell(name)})" if name in design.read_as_numbers else spell(name)


def straightened(design: Design) -> list[str]:
    """List the confound terms with each spline or power as a linear term.

    A smooth of several variables becomes their main effects and interactions.
    """

    def straight(source: str) -> str:
        text = source
        names = design.variables_of((source,))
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
    """List the confound terms with each main effect of a number as s()."""

    def smooth(term: Term) -> str:
        names = design.variables_of(term)
        value = design.values[term[0]]
        numeric = len(term) == len(names) == 1 and isinstance(value, Numeric)
        return (
            f"s({spell(names[0])})" if numeric and _is_number(design, names[0]) else source_of(term)
        )

    return [smooth(term) for term in design.confound_terms]


def raw_label(design: Design) -> str:
    """Name the raw prediction for a reader, as in "1 - surv"."""
    return ", ".join(str(values.name) for values in design.raw_prediction.values())


def raw_spelling(design: Design) -> str:
    """Write the raw prediction's first column as a formula must have it."""
    return next(iter(design.raw_expressions.values())).text


def is_raw(design: Design, source: str) -> bool:
    """Say whether part of a term is a plain column, or the raw prediction as it stands."""
    if source in design.formula.lookups:
        return True
    core, wrappers = unwrapped(design.formula.trees[source], design.columns_of)
    return not wrappers and any(core.text == tree.text for tree in design.raw_expressions.values())


def enters_raw(design: Design) -> bool:
    """Say whether the prediction's terms hold no link, basis or other function of it."""
    return all(is_raw(design, source) for term in design.prediction_terms for source in term)


def main_terms(design: Design) -> list[Term]:
    """Give the terms that are functions of the raw prediction alone, and so no interactions."""

    def other_columns(tree: Node) -> int:
        return sum(name not in design.prediction for name in design.columns_of(tree))

    def is_main(source: str) -> bool:
        tree = design.formula.trees[source]
        core = unwrapped(tree, design.columns_of)[0]
        return not other_columns(tree) or any(
            reads_only_through(core, raw, other_columns) for raw in design.raw_expressions.values()
        )

    return [term for term in design.prediction_terms if all(map(is_main, term))]


def prediction_columns(design: Design) -> Array:
    """Give the raw prediction as numbers. Labels become dummies."""
    columns = []
    for values in design.raw_prediction.values():
        if values.dtype.kind in "fb":
            columns.append(values.to_numpy(float))
        else:
            columns += [np.asarray(values == level, float) for level in values.unique()]
    return columns_with_exact_sums(np.array(columns))
