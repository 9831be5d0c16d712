"""This module evaluates fitted expressions on new rows, for prediction."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from predconf._base import PredconfError
from predconf._design.learned_columns import is_learned
from predconf._design.table import Table
from predconf._formula.rlang.cleaning import as_numbers, clean
from predconf._formula.rlang.values import Factor
from predconf._formula.rlang.vectors import Column, Rows, from_series, labels_of, same
from predconf._formula.syntax.nodes import Node
from predconf._formula.terms.expression import Expression, FittedState, Scope, columns_in


class NewColumns(dict[str, Rows]):
    """This mapping reads each new column on first use, with the type and levels of the fit."""

    def __init__(self, table: Table, fitted: Mapping[str, Rows], from_context: list[str]) -> None:
        self._table = table
        self._fitted = fitted
        self._from_context = from_context

    def __missing__(self, name: str) -> Rows:
        if is_learned(name) and name not in self._table:
            raise PredconfError(
                f"{name!r} was learned for the fitted rows, so this corrected model cannot predict "
                "others. Use the results as typed"
            )
        if name in self._from_context and name not in self._table:
            raise PredconfError(
                f"{name!r} came from context= and belongs to the fitted rows. Give the new data a "
                "column of that name"
            )
        self[name] = _read_like(self._table.column(name), self._fitted[name], name)
        return self[name]


def _read_like(values: pd.Series, fitted: Rows, name: str) -> Rows:
    if isinstance(fitted, Factor):
        return labels_of(from_series(clean(values, name, as_labels=True))).coded_as(
            fitted, extend=True
        )
    numbers = as_numbers(values, name)
    if fitted.logical and not np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
        raise PredconfError(f"{name!r} was true or false in the fitted rows, and must be so here")
    return Column(numbers, fitted.logical)


def evaluate_on_new_rows(
    tree: Node, label: str, fitted: FittedState, old: Scope, new: Scope
) -> Expression:
    """Evaluate a fitted expression on new rows, and refuse it unless it works row by row.

    A user's function may look at all its rows, and would then be fitted again unseen. It works row
    by row if old and new rows together give what each gives alone.
    """
    expression = Expression(tree, label, new, fitted=fitted)
    if not expression.unchecked_calls:
        return expression
    old = replace(old, saved={})
    both = replace(
        new,
        column=lambda name: _join(new.column(name), old.column(name)),
        nrows=new.nrows + old.nrows,
    )
    before, together = (Expression(tree, label, scope, fitted=fitted) for scope in (old, both))
    parts = zip(*(columns_in(part.result) for part in (expression, before, together)), strict=True)
    if not all(same(_join(first, second), whole) for first, second, whole in parts):
        raise PredconfError(
            f"{label} cannot be carried to new rows, as {expression.unchecked_calls[-1]} depends "
            "on the other rows. Store it as a column of the data, and fit again."
        )
    return expression


def _join(first: Rows, second: Rows) -> Rows:
    """Put the rows of the second column below those of the first."""
    if isinstance(first, Column) and isinstance(second, Column):
        return Column(np.concatenate([first.values, second.values], axis=-1), first.logical)
    head = labels_of(first)
    tail = labels_of(second).coded_as(head, extend=True)
    return replace(tail, codes=np.concatenate([head.codes, tail.codes]))
