"""This module handles ``pred``, the name in a formula for predictions that are supplied later."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from predconf._base import Array, PredconfError
from predconf._design.variants import enters_raw
from predconf._formula.syntax.formula import is_on_right, parse
from predconf._model.confound_model import ConfoundModel
from predconf._model.raw import single_column

PRED = "pred"


def with_pred(formula: str) -> str:
    """Add the prediction as a plain term to a formula that names only the confounds."""
    named = is_on_right(formula, PRED) or parse(formula).has_dot
    return formula if named else f"{formula} + {PRED}"


def is_plain(confound_model: ConfoundModel) -> bool:
    """Say whether `pred` enters the formula as it is, in no function or interaction."""
    return confound_model.design.prediction_terms == [(PRED,)]


def is_one_raw_column(confound_model: ConfoundModel) -> bool:
    """Say whether the one term is the raw prediction itself, as in pred or I(1 - pred)."""
    design = confound_model.design
    first, *others = design.prediction_terms
    return not others and len(first) == 1 and enters_raw(design)


def raw_for(confound_model: ConfoundModel, predictions: Array) -> Array:
    """Give the raw prediction that the formula makes of each (..., observations) `pred`.

    Missing values stay missing. Where the formula makes labels, the values stay as they are.
    """
    design = confound_model.design
    if not any(tree.children for tree in design.raw_expressions.values()):
        return predictions
    raw = np.array(predictions, dtype=float, order="C")
    for values in raw.reshape(-1, design.nobs):
        known = ~np.isnan(values)
        filled = np.where(known, values, np.median(values[known]) if known.any() else np.nan)
        if known.any() and (made := single_column(design.with_columns({PRED: filled}))) is not None:
            values[known] = made[known]
    return raw


def block_for(confound_model: ConfoundModel, values: Array, alone: bool = False) -> Array:
    """Return the prediction's (columns, observations) terms, with these values for `pred`.

    With `alone`, they are coded as in a model that has no confounds.
    """
    design = confound_model.design.with_prediction({PRED: values})
    beside = () if alone else design.confound_terms
    return design.matrix(design.prediction_terms, beside, absorb=False).columns


def block_formula(confound_model: ConfoundModel, labels: Sequence[Any]) -> tuple[str, list[str]]:
    """Return the formula with a column for each label in place of `pred`, and their names."""
    if not is_plain(confound_model):
        raise PredconfError(
            "For a prediction of several columns, write plain pred in the formula, with no "
            "function or interaction around it."
        )
    design = confound_model.design
    stem = f"{PRED}_"
    endings = [str(label).replace("`", "'") for label in labels]
    while any(
        stem + ending in design.table or stem + ending in design.variables for ending in endings
    ):
        stem += "_"
    names = [stem + ending for ending in endings]
    terms = " + ".join(f"`{name}`" for name in names)
    return f"{design.formula.expanded} - {PRED} + {terms}", names
