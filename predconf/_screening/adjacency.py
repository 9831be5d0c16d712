"""Which columns of a map are neighbours."""

from __future__ import annotations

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


def read_adjacency(adjacency: Any, count: int) -> tuple[Clusters, tuple[int, ...]]:
    """The neighbours, and the shape of the map where it is a grid."""
    shape = (count,) if isinstance(adjacency, str) and adjacency == "sequence" else adjacency
    if (
        isinstance(shape, tuple | list)
        and shape
        and all(isinstance(x, Integral) and int(x) > 0 for x in shape)
    ):
        if np.prod(shape, dtype=float) != count:
            raise PredconfError(
                f"adjacency has the shape {tuple(shape)}, which is {np.prod(shape, dtype=float):,.0f} "
                f"points, but there are {count:,} columns."
            )
        return of_grid(tuple(shape)), tuple(map(int, shape))
    if not (sparse.issparse(adjacency) or isinstance(adjacency, np.ndarray)) or adjacency.ndim != 2:
        raise PredconfError(
            'adjacency must be "sequence", a shape such as (20, 30), or a sparse matrix.'
        )
    if adjacency.shape != (count, count):
        raise PredconfError(
            f"adjacency has the shape {adjacency.shape}, but there are {count:,} columns."
        )
    return of_matrix(adjacency), ()
