"""This module decides which rows are fitted, and why the others are dropped."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._formula.rlang.vectors import Rows, missing_mask
from predconf._formula.terms.expression import Expression


def missing_by_cause(
    expressions: Mapping[str, Expression],
    names: Mapping[str, Sequence[str]],
    columns: Mapping[str, Rows],
) -> dict[str, Array]:
    """Return the rows that each column makes missing, or each term that adds more, as cut() can.

    Rows where arithmetic is undefined are not among them: they are an error, if they are kept.
    """
    causes: dict[str, Array] = {}
    for source, expression in expressions.items():
        if not expression.missing_rows.any():
            continue
        left = (
            expression.missing_rows
            if expression.undefined is None
            else expression.missing_rows & ~expression.undefined
        )
        for name in names[source]:
            if (
                name in columns
                and (missing_here := missing_mask(columns[name]) & expression.missing_rows).any()
            ):
                causes[name] = causes.get(name, False) | missing_here
                left = left & ~missing_here
        if left.any():
            causes[expression.label] = causes.get(expression.label, False) | left
    return causes


def select_rows(
    causes: Mapping[str, Array], extras: Mapping[str, Array], missing: str, start: Array
) -> tuple[Array, dict[str, int]]:
    """Return the rows of `start` that are complete, and how many rows each cause drops.

    A "cause" is a column or term with missing values. `extras` are the weights and the offset.
    """
    masks = [*causes.items(), *((name, np.isnan(values)) for name, values in extras.items())]
    masks = [(name, mask) for name, mask in masks if mask.any()]
    dropped = {name: int(mask.sum()) for name, mask in masks}
    if masks and missing == "raise":
        raise PredconfError(
            f'Missing values in {counts(dropped)}. Fill them, or use missing="drop".'
        )
    if "weights" in extras:
        if np.any(extras["weights"] < 0):
            raise PredconfError("weights must not be negative.")
        if (zero := extras["weights"] == 0).any():
            masks.append(("zero weight", zero))
            dropped["zero weight"] = int(zero.sum())
    used = start.copy()
    for _, mask in masks:
        used &= ~mask
    return used, dropped


def counts(dropped: Mapping[str, int]) -> str:
    """Word the number of dropped rows for each cause, as in "age (3), site (1)"."""
    return ", ".join(f"{name} ({count:,})" for name, count in dropped.items())


def without_labels(message: str) -> str:
    """Remove the row label of `some_rows`, which may name a patient, from a message to be kept."""
    return re.sub(r" \(first at index (\([^()]*\)|[^()])*\)", "", message)


def some_rows(mask: Array, index: pd.Index) -> str:
    """Word how many rows a mask holds, and which is the first. See `without_labels`."""
    count = int(mask.sum())
    return f"{count:,} row{'s' if count > 1 else ''} (first at index {index[mask.argmax()]})"
