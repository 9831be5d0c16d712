"""Which columns of a map are neighbours."""

from __future__ import annotations

from math import prod
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from predconf._base import PredconfError
from predconf._inference.tfce import Clusters


def of_grid(shape: tuple[int, ...]) -> Clusters:
    """Points in C order, which are neighbours where they differ by one step along one axis."""
    places = np.arange(np.prod(shape)).reshape(shape)
    along = [np.moveaxis(places, axis, 0) for axis in range(len(shape))]
    first, second = (
        np.concatenate([x[ends].ravel() for x in along]) for ends in (np.s_[:-1], np.s_[1:])
    )
    return Clusters(first, second, places.size)


def of_matrix(matrix: Any) -> Clusters:
    links = sparse.csr_array(matrix) != 0
    edges = sparse.triu(links + links.T, 1, format="coo")
    return Clusters(edges.row.astype(np.intp), edges.col.astype(np.intp), links.shape[0])


def read_adjacency(
    adjacency: Any, count: int, given: tuple[int, ...]
) -> tuple[Clusters | None, tuple[int, ...]]:
    """The neighbours, and the shape of the map where it is a grid. It was `given` in that shape."""
    if adjacency is None:
        return None, given
    shape = (count,) if isinstance(adjacency, str) and adjacency == "sequence" else adjacency
    if (
        isinstance(shape, tuple | list)
        and shape
        and all(isinstance(x, Integral) and int(x) > 0 for x in shape)
    ):
        shape = tuple(map(int, shape))
        if given and [x for x in shape if x > 1] != [x for x in given if x > 1]:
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
    return of_matrix(adjacency), given
