"""This module factorises a batch of matrices whose columns may differ greatly in size."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dtrtri

from predconf._base import Array

# From this width, a loop over triangular inverses beats one call for general ones.
_LOOPED_WIDTH = 12


def _triangular_inverse(factors: Array) -> Array:
    if factors.shape[-1] < _LOOPED_WIDTH:
        return np.linalg.inv(factors)
    inverses = np.empty(factors.shape)
    for index in np.ndindex(factors.shape[:-2]):
        inverses[index] = dtrtri(factors[index].T)[0].T
    return inverses


def inverse_factor(matrices: Array) -> tuple[Array, Array]:
    """Return the diagonal of the Cholesky factor, and that factor's inverse."""
    scales = np.sqrt(np.abs(matrices.diagonal(0, -2, -1)))
    factor = np.linalg.cholesky(matrices / scales[..., None] / scales[..., None, :])
    return factor.diagonal(0, -2, -1) * scales, _triangular_inverse(factor) / scales[..., None, :]
