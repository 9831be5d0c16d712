"""This module finds the original data, which SPSS, Stata and mice stack with the imputations.

The "original data" are the rows before imputation, with their values still missing. `members` holds
a mask of the table's rows for each label of the imputation column.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._design.design import Design

#: The column by which Stata matches the rows of an imputation to those of the original data.
STATA_ID = "_mi_id"
_ZERO = re.compile(r"0+(\.0*)?(?![\d.])")
# A lag or a rolling mean leaves a smaller share of missing values than this at the top of a table.
_MORE_THAN_A_LAG = 0.1


def place_of_original(
    design: Design, labels: Sequence[Any], members: Sequence[Array]
) -> int | None:
    """Return the place of the original data among the labels, or None if they are not stacked.

    SPSS labels them. The number 0 may also be that of the first imputation, so the data decide.
    """
    names = [str(label).lower() for label in labels]
    if named := [place for place, name in enumerate(names) if name.startswith("original")]:
        return named[0]
    if not _ZERO.match(names[0]):
        return None
    first, *others = members
    if STATA_ID in design.table or _only_complete_cases(design, first, others):
        return 0
    lost = [np.count_nonzero(rows & ~design.used) for rows in members]
    for column in _columns(design):
        missing = [np.count_nonzero(column.isna().to_numpy() & rows) for rows in members]
        if missing[0] <= max(missing[1:]):
            continue
        # The missing values may lie outside the formula, as in the features of the model.
        if lost[0] > max(lost[1:]) or _was_imputed(
            column[first], [column[rows] for rows in others]
        ):
            return 0
    return None


def _columns(design: Design) -> Iterator[pd.Series]:
    for name in design.table.names:
        with suppress(PredconfError):  # An odd column that the formula does not use stops no fit.
            yield design.table.column(name)


def _hashes(values: pd.Series | pd.DataFrame) -> pd.Series:
    return pd.util.hash_pandas_object(values, index=False)


def _is_part_of(part: pd.Series, whole: pd.Series) -> bool:
    """Say whether `whole` holds each value of `part` at least as often."""
    return bool((whole.value_counts().sub(part.value_counts(), fill_value=0) >= 0).all())


def _was_imputed(original: pd.Series, copies: Sequence[pd.Series]) -> bool:
    """Say whether the copies keep a column's observed values, and impute its missing ones."""
    observed = _hashes(original.dropna().astype(str))
    filled = [_hashes(copy.astype(str)) for copy in copies]
    if not all(_is_part_of(observed, copy) for copy in filled):
        return False
    vary = not all(_is_part_of(filled[0], copy) for copy in filled[1:])
    return vary or original.isna().mean() > _MORE_THAN_A_LAG


def holds_complete_cases(design: Design, original: Array, imputation: Array) -> bool:
    """Say whether an imputation has each of the original rows that the formula can use."""
    values = {name: column.to_numpy() for name, column in design.variables.items()}
    hashes = _hashes(pd.DataFrame(values))
    return _is_part_of(hashes[original[design.used]], hashes[imputation[design.used]])


def _only_complete_cases(design: Design, first: Array, others: Sequence[Array]) -> bool:
    """Say whether the first rows are the complete cases, as after a filter on an imputed column."""
    fewer = len(others) > 1 and all(first.sum() < rows.sum() for rows in others)
    return fewer and all(holds_complete_cases(design, first, rows) for rows in others)
