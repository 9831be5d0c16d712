"""What the user asked for, from which a setup is made for any prediction or rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from predconf._base import Array, PredconfError, check_choice
from predconf._core.calls import Call
from predconf._design.design import Design
from predconf._design.table import Table
from predconf._formula.rlang.cleaning import as_numbers
from predconf._formula.syntax.formula import is_on_right, parse
from predconf._model.setup import Setup
from predconf._outcomes.base import Family
from predconf._outcomes.registry import choose_family

PRED = "pred"
WEIGHT_TYPES = ("precision", "frequency", "sampling")


def with_pred(formula: str) -> str:
    """A formula that names only the confounds gets the prediction as a plain term."""
    named = is_on_right(formula, PRED) or parse(formula).has_dot
    return formula if named else f"{formula} + {PRED}"


def is_plain(setup: Setup) -> bool:
    return setup.design.prediction_terms == [(PRED,)]


def block_for(setup: Setup, values: Array, alone: bool = False) -> Array:
    """The prediction's columns for each observation, with these values for `pred`."""
    design = setup.design.with_prediction({PRED: values})
    beside = () if alone else design.confound_terms
    return design.matrix(design.prediction_terms, beside, absorb=False).columns


def block_formula(setup: Setup, labels: Sequence[Any]) -> tuple[str, list[str]]:
    """The formula with a column for each label in place of `pred`, and their names."""
    if not is_plain(setup):
        raise PredconfError("For a prediction of several columns, write plain pred.")
    design, stem = setup.design, f"{PRED}_"
    endings = [str(label).replace("`", "'") for label in labels]
    while any(stem + x in design.table or stem + x in design.variables for x in endings):
        stem += "_"
    names = [stem + ending for ending in endings]
    terms = " + ".join(f"`{name}`" for name in names)
    return f"{design.formula.expanded} - {PRED} + {terms}", names


@dataclass(frozen=True)
class Specification:
    formula: str
    table: Table
    family: Family
    call: Call
    prediction: str | Sequence[str] = PRED
    missing: str = "drop"
    weights: Any = None
    weight_type: str | None = None
    offset: Any = None
    context: Mapping[str, Any] | None = None
    supplied: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        call: Call,
        formula: str,
        data: Any,
        family: Any = "gaussian",
        link: str | None = None,
        event: Any = None,
        **options: Any,
    ) -> Specification:
        """The options are the fields from `prediction` to `context`."""
        typed = {} if isinstance(family, Family) else {"family": family}
        call = call.given(**typed, link=link, event=event, **options)
        chosen = cls(formula, Table(data), choose_family(family, link, event), call, **options)
        if chosen.weight_type is not None:
            check_choice("weight_type", chosen.weight_type, WEIGHT_TYPES)
            if chosen.weights is None and chosen.weight_type != "precision":
                raise PredconfError(f"weight_type={chosen.weight_type!r} needs weights=.")
        return chosen._expanded() if chosen.weight_type == "frequency" else chosen

    def _expanded(self) -> Specification:
        """With each row repeated, so that every result is that of one row for each person."""
        counts = as_numbers(self.table.argument(self.weights, "weights"), "weights")
        if self.missing == "raise" and np.isnan(counts).any():
            raise PredconfError('Missing values in weights. Fill them, or use missing="drop".')
        table = self.table.repeated(np.where(np.isnan(counts), 0, counts))
        return replace(self, table=table, weights=None)

    def setup(self, keep: Array | None = None) -> Setup:
        design = Design(
            self.formula,
            self.table,
            prediction=self.prediction,
            missing=self.missing,
            weights=self.weights,
            offset=self.offset,
            context=self.context,
            supplied=self.supplied,
            keep=keep,
        )
        return Setup(design, self.family, self.weight_type)

    def with_values(self, values: Array | None = None) -> Specification:
        """With these for `pred`. By default it holds numbers that any usual transform accepts."""
        values = np.linspace(0.25, 0.75, self.table.nrows) if values is None else values
        supplied = {**self.supplied, PRED: values}
        return replace(self, formula=with_pred(self.formula), supplied=supplied)

    def with_columns(self, values: Array, labels: Sequence[Any]) -> Specification:
        """With (k, rows) columns in place of a plain `pred`, each named after its label."""
        if len(values) == 1:
            return self.with_values(values[0])
        formula, names = block_formula(self.with_values().setup(), labels)
        supplied = {**self.with_values().supplied, **dict(zip(names, values, strict=True))}
        return replace(self, formula=formula, prediction=names, supplied=supplied)
