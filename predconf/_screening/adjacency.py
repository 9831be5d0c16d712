"""This module reads the layout of a map: its axes, and which of its columns are neighbours."""

from __future__ import annotations

from math import prod
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from predconf._base import PredconfError
from predconf._inference.tfce import Clusters


def of_grid(shape: tuple[int, ...]) -> Clusters:
    """Link the points of a grid, in C order, that differ by one step along one axis."""
    positions = np.arange(np.prod(shape)).reshape(shape)
    along = [np.moveaxis(positions, axis, 0) for axis in range(len(shape))]
    first, second = (
        np.concatenate([moved[ends].ravel() for moved in along]) for ends in (np.s_[:-1], np.s_[1:])
    )
    return Clusters(first, second, positions.size)


def from_adjacency(matrix: Any) -> Clusters:
    """Link the points that have a nonzero entry in an adjacency matrix."""
    links = sparse.csr_array(matrix) != 0
    edges = sparse.triu(links + links.T, 1, format="coo")
    return Clusters(edges.row.astype(np.intp), edges.col.astype(np.intp), links.shape[0])


def read_adjacency(
    adjacency: Any, count: int, given: tuple[int, ...]
) -> tuple[Clusters | None, tuple[int, ...]]:
    """Return the neighbours, and the map's shape if it is a grid. `given` is the data's shape."""
    if adjacency is None:
        return None, given
    shape = (count,) if isinstance(adjacency, str) and adjacency == "sequence" else adjacency
    if (
        isinstance(shape, tuple | list)
        and shape
        and all(isinstance(size, Integral) and int(size) > 0 for size in shape)
    ):
        shape = tuple(map(int, shape))
        if given and [size for size in shape if size > 1] != [size for size in given if size > 1]:
            raise PredconfError(f"adjacency has the shape {shape}, but each map has {given}.")
        if prod(shape) != count:
            raise PredconfError(
                f"adjacency has the shape {shape}, which is {prod(shape):,} points, but there are "
                f"{count:,} columns."
            )
        return of_grid(shape), shape
    if not (sparse.issparse(adjacency) or isinstance(adjacency, np.ndarray)) or adjacency.ndim != 2:
        raise PredconfError(
            'adjacency must be "sequence", a shape such as (20, 30), or a sparse matrix.'
        )
    if adjacency.shape != (count, count):
        raise PredconfError(
            f"adjacency has the shape {adjacency.shape}, but there are {count:,} columns."
        )
    values = sparse.csr_array(adjacency, dtype=float).data
    links = values[values != 0]
    # A mesh's edges may have lengths, but a table of distances would link every pair.
    if not np.all(links > 0) or (len(links) >= count * (count - 1) > 6 and np.ptp(links) > 0):
        raise PredconfError(
            "adjacency must be positive between neighbours and zero elsewhere. For distances or "
            "correlations, compare them with a limit first."
        )
    return from_adjacency(adjacency), given


def flatten(predictions: Any, outcomes: Any) -> tuple[Any, Any, tuple[int, ...]]:
    """Reshape maps of several axes to rows by columns, and return the shape of one map too."""
    first, second = (
        given.shape[1:] if isinstance(given, np.ndarray) and given.ndim > 2 else ()
        for given in (predictions, outcomes)
    )
    if first and second and first != second:
        raise PredconfError(
            f"A row of predictions has the shape {first}, but a row of outcomes has {second}."
        )
    return (
        _as_frame(predictions) if first else predictions,
        _as_frame(outcomes) if second else outcomes,
        first or second,
    )


def _as_frame(values: Any) -> Any:
    columns = pd.MultiIndex.from_product([range(size) for size in values.shape[1:]])
    return pd.DataFrame(values.reshape(len(values), len(columns)), columns=columns, copy=False)
