"""A formula in which `pred` stands for predictions that come later."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from predconf._base import Array, PredconfError
from predconf._design.design import Design
from predconf._design.formula import parse
from predconf._design.table import Table
from predconf._model.problem import Problem
from predconf._outcomes.response import resolve_family

PRED = "pred"


def with_pred(formula: str) -> str:
    """A formula that names only the confounds gets the prediction as a plain term."""
    sources = " ".join(sum(parse(formula).terms, ()))
    return formula if re.search(rf"(?<![\w.]){PRED}(?![\w.])", sources) else f"{formula} + {PRED}"


def is_plain(problem: Problem) -> bool:
    return problem.design.prediction_terms == [(PRED,)]


def block_for(problem: Problem, values: Array, alone: bool = False) -> Array:
    """The prediction block, with these values for `pred` in the rows used."""
    design = problem.design.with_prediction({PRED: values})
    beside = () if alone else design.confound_terms
    return problem.stack(design.matrix(design.prediction_terms, beside, absorb=False).columns)


@dataclass(frozen=True)
class Template:
    """Everything about a model but its prediction. `options` go to `Design`."""

    formula: str
    table: Table
    family: Any = "gaussian"
    link: str | None = None
    event: Any = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def problem(self, values: Any = None, keep: Array | None = None) -> Problem:
        """Without `values`, `pred` holds numbers that any usual transform accepts."""
        values = np.linspace(0.25, 0.75, self.table.nrows) if values is None else values
        design = Design(
            with_pred(self.formula), self.table, supplied={PRED: values}, keep=keep, **self.options
        )
        return Problem(design, resolve_family(self.family, self.link), self.event)

    def block_problem(self, values: Array) -> Problem:
        """With (rows, k) columns in place of a plain `pred`."""
        if not is_plain(self.problem()):
            raise PredconfError("For a prediction of several columns, write plain pred.")
        columns = {PRED + "_" * place: column for place, column in enumerate(values.T)}
        formula = " + ".join([self.formula, *columns])
        design = Design(
            formula, self.table, prediction=list(columns), supplied=columns, **self.options
        )
        return Problem(design, resolve_family(self.family, self.link), self.event)
