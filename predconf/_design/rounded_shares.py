"""This module restores the fixed sum of class probabilities that were rounded.

The probabilities of all classes sum to 1, so one of them is aliased. After rounding, or in single
precision, that column would be fitted as a predictor made of nothing but rounding error.

A "run" is a set of consecutive columns, such as the probabilities of one classifier.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from predconf._base import Array
from predconf._formula.rlang.values import Numeric, Value

_TOTALS = (1.0, 100.0)
_SINGLE_PRECISION = 1e-6  # the error of one column, as a share of the total
_TWO_DECIMALS = 0.005


def with_exact_sums(values: Mapping[str, Value]) -> dict[str, Value]:
    """Give new values to those terms that end a run whose sum is fixed but for rounding."""
    columns = {
        source: value.columns[0]
        for source, value in values.items()
        if isinstance(value, Numeric) and len(value.columns) == 1
    }
    sources = list(columns)
    changed = _last_columns(list(columns.values()))
    return {sources[place]: Numeric(column[None]) for place, column in changed}


def columns_with_exact_sums(columns: Array) -> Array:
    """Give a copy of (columns, rows) values in which each such sum is exact."""
    exact = np.array(columns, dtype=float)
    for place, column in _last_columns(list(columns)):
        exact[place] = column
    return exact


def _last_columns(columns: list[Array]) -> Iterator[tuple[int, Array]]:
    """Yield the place and the mended values of the last column in each run with a fixed sum."""
    for start, stop, total in _runs(columns):
        errors = sum(columns[start:stop]) - np.asarray(total)
        if _is_rounding(errors, columns[start:stop], total):
            yield stop - 1, columns[stop - 1] - errors


def _runs(columns: list[Array]) -> Iterator[tuple[int, int, float]]:
    """Yield the start, stop and total of each run of columns whose means allow a fixed sum."""
    if len(columns) < 2:
        return
    yield 0, len(columns), 0.0  # The log odds of all classes are often centred.
    cumulative = np.cumsum([0, *(column.mean() for column in columns)])
    for total in _TOTALS:
        for start in range(len(columns) - 1):
            distances = np.abs(cumulative[start + 2 :] - cumulative[start] - total)
            if distances.min() < 2 * _TWO_DECIMALS * total:
                yield start, start + 2 + int(distances.argmin()), total


def _is_rounding(errors: Array, columns: list[Array], total: float) -> bool:
    largest = np.abs(errors).max()
    if not total:
        smallest_spread = min(column.std() for column in columns)
        return bool(0 < largest <= 10 * _SINGLE_PRECISION * smallest_spread * len(columns))
    if not largest or min(column.min() for column in columns) < 0:
        return False
    per_column = largest / (total * len(columns))
    # Rounding errs both ways. A rare class that was left out only ever lowers the sum.
    both_ways = min(errors.max(), -errors.min()) > largest / 4
    return bool(per_column <= _SINGLE_PRECISION or (both_ways and per_column <= _TWO_DECIMALS))
