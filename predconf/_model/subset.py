"""This module applies the argument `subset`, which chooses the rows to fit."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._design.table import Table
from predconf._formula.rlang.cleaning import as_numbers
from predconf._model.request import Request

_HOW = "subset takes True or False for each row, as in subset=data.age > 50"


def _chosen_rows(table: Table, subset: Any) -> Array:
    """Read the mask. As in R, a row whose condition is missing is left out."""
    if isinstance(subset, str) and subset not in table and not subset.isidentifier():
        raise PredconfError(f"{_HOW}, or the name of such a column; got {subset!r}.")
    try:
        values = table.argument(subset, "subset")
    except PredconfError as error:
        raise PredconfError(f"{error} In general, {_HOW}.") from None
    # Numbers would be positions in R, labels in statsmodels, or else meant as a mask.
    if pd.api.types.infer_dtype(values.dropna()) != "boolean":
        raise PredconfError(f"{_HOW}; got values of type {values.dtype}.")
    chosen = values.astype("boolean").to_numpy(bool, na_value=False)
    if not chosen.any():
        raise PredconfError("subset is False in every row, which leaves nothing to fit.")
    return chosen


def on_subset(request: Request, subset: Any) -> Request:
    """Restrict a request to some rows, as if the data had no others.

    A survey gets a domain analysis instead: its other rows still count as sampled units.
    """
    if subset is None:
        return request
    table = request.table
    request = replace(request, call=request.call.given(subset=subset))
    chosen = _chosen_rows(table, subset)
    if request.weight_type != "sampling":
        return replace(request, table=table.take(np.flatnonzero(chosen)))
    weights = as_numbers(table.argument(request.weights, "weights"), "weights")
    return replace(request, weights=np.where(chosen, weights, 0))
