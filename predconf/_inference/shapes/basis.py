"""This module gives a few columns that span the broad shapes of the confounds.

They are the leading eigenvectors of the confounds' kernel. Some of the rows stand for all as its
columns (Nyström's method), so the cost is linear in the rows. Those rows are the "landmarks". A
shape is "broad" if it changes slowly with the confounds.
"""

from __future__ import annotations

import numpy as np

from predconf._base import Array
from predconf._inference.shapes.kernel import ConfoundSpace, project_out

_MOST_CELLS = 20_000_000
_LANDMARKS_FOR_A_VECTOR = 3


def kernel_basis(space: ConfoundSpace, scales: Array, known: Array, count: int) -> Array:
    """Return up to `count` orthonormal columns beyond the orthonormal `known`, broadest first."""
    landmarks = min(max(_MOST_CELLS // space.nobs, count), _LANDMARKS_FOR_A_VECTOR * count)
    distances = np.zeros((space.nobs, min(landmarks, space.nobs)))
    for coordinate, scale in zip(space.coordinates, scales, strict=True):
        differences = np.abs(coordinate.ranks[:, None] - coordinate.ranks[:landmarks])
        distances += scale * (differences > 0 if coordinate.values is None else differences)
    kernel = project_out(known, np.exp(-distances))
    values, vectors = np.linalg.eigh(kernel.T @ kernel)
    kept = np.flatnonzero(values > 1e-9 * space.nobs)[::-1][:count]
    return kernel @ (vectors[:, kept] / np.sqrt(values[kept]))
