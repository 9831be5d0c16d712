"""This module cuts a time series into blocks that are long enough to count as independent.

The "persistence" is the AR(1) coefficient that the autocorrelations imply. The higher it is, the
longer the blocks are. The "memory" is about 1 / (1 - persistence), in steps of time.
"""

from __future__ import annotations

import numpy as np

from predconf._base import Array
from predconf._fit.grouping import Grouping

FEWEST_BLOCKS = 6
# A block is this many times as long as the terms' memory. It was set by simulation.
_MEMORIES = 9.0
_LEAST_CORRELATION = 0.02


def blocks_of(times: Grouping, count: int) -> Grouping:
    """Cut a series into `count` blocks of whole times, with about equal numbers of rows."""
    if count >= times.size:
        return times
    middles = (np.cumsum(times.counts) - times.counts / 2) / len(times.codes)
    blocks = Grouping.of((middles * count).astype(np.intp))
    return Grouping(blocks.codes[times.codes], blocks.size)


def _autocorrelations(values: Array, times: Grouping, rows_per_obs: int, lags: Array) -> Array:
    """Return the autocorrelations of the sums at each time. Each class is a series of its own."""
    series = Grouping(times.codes[::rows_per_obs], times.size).sum(
        values.reshape(-1, rows_per_obs).T
    )
    series -= series.mean(axis=1, keepdims=True)
    # Where the model has a term for each time, the sums are rounding errors.
    total = np.sum(series**2) + 1e-9 * (values @ values) + 1e-300
    return np.array([np.sum(series[:, lag:] * series[:, :-lag]) for lag in lags]).clip(0) / total


def block_count(residuals: Array, direction: Array, times: Grouping, rows_per_obs: int) -> int:
    """Return the number of blocks for the sum of residuals * direction.

    The terms of that sum correlate by the product of the two autocorrelations. Long lags count too,
    since noise can hide a slow drift at the short ones.
    """
    size = times.size
    lags = 2 ** np.arange(max(size // 8, 1).bit_length())
    first, second, of_products = (
        _autocorrelations(series, times, rows_per_obs, lags)
        for series in (residuals, direction, residuals * direction)
    )
    # Where a time has several rows, their products can persist although their sums do not.
    alike = np.maximum(first * second, np.where(of_products > 3 / np.sqrt(size), of_products, 0))
    clear = (alike > max(_LEAST_CORRELATION, 4 / size)) | (lags == 1)
    persistence = np.max(alike[clear] ** (1 / lags[clear]), initial=1e-6)
    count = size * (1 - persistence) / np.sqrt(persistence) / _MEMORIES
    return min(max(int(min(count, size ** (2 / 3) / 2)) + 1, FEWEST_BLOCKS), size)
