"""This module gives the quantiles of rows that each stand for several trials."""

from __future__ import annotations

import numpy as np

from predconf._base import Array


def rows_at_ranks(values: Array, counts: Array, ranks: Array) -> Array:
    """Give the row at each rank, counted from 0, once each row is repeated by its count."""
    order = np.argsort(values, kind="stable")
    return order[np.searchsorted(np.cumsum(counts[order]), ranks, side="right")]


def repeated_quantiles(values: Array, counts: Array, shares: Array | float) -> Array:
    """Give what np.quantile would (R's type 7) if each row were repeated by its whole count."""
    ranks = np.asarray(shares) * (counts.sum() - 1)
    below = values[rows_at_ranks(values, counts, np.floor(ranks))]
    above = values[rows_at_ranks(values, counts, np.ceil(ranks))]
    return below + (above - below) * (ranks - np.floor(ranks))
