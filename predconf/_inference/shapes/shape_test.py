"""This module tests whether a residual follows any shape of the confounds.

Each test is the score test of a variance component: a sum of products of different units'
residuals, weighted by a kernel. Its null distribution is that of flipping the units' signs, which
holds under unequal variances and within clusters. A chi-square is matched to three of its cumulants
(Zhang, 2005).
"""

from __future__ import annotations

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._fit.grouping import Grouping
from predconf._inference.shapes.kernel import (
    ConfoundSpace,
    orthonormal,
    project_out,
    project_out_both,
)

_BLOCK = 500
_SMALL_BLOCK = 260
_MOST_ROWS_IN_FULL_BLOCKS = 4_000
_SHARPNESS = (0.5, 4.0)  # mean distances between two rows, for a broad and a fine shape
_LEAST_FREEDOM = 0.1  # one less the leverage


def _cumulants(kernel: Array, residuals: Array, basis: Array, units: list[Grouping]) -> Array:
    """Return the centred statistic of one block, its variance and its third cumulant."""
    products = kernel * (residuals @ residuals.T)
    leverage = (basis**2).sum(axis=1)
    kin = np.zeros(kernel.shape, bool)
    for grouping in units:
        kin |= grouping.codes[:, None] == grouping.codes
        # A unit's residuals are shrunk as far as the basis can follow their pattern, as in CR2.
        fitted = sum((grouping.sum(basis.T * column) ** 2).sum(axis=0) for column in residuals.T)
        sizes = grouping.sum((residuals**2).sum(axis=1)) + 1e-300
        leverage = np.maximum(leverage, (fitted / sizes)[grouping.codes])
    shrinkage = leverage / np.maximum(1 - leverage, _LEAST_FREEDOM)
    np.fill_diagonal(kin, True)
    within = products.sum(axis=1, where=kin) if units else products.diagonal().copy()
    products[kin] = 0
    statistic = products.sum() - shrinkage @ within
    roots = np.sqrt(1 + shrinkage)
    products *= roots
    products *= roots[:, None]
    by_unit = [grouping.sum(grouping.sum(products).T) for grouping in units] or [products]
    widest = max(by_unit, key=lambda matrix: float(np.vdot(matrix, matrix)))
    single = widest.astype(np.float32)  # the third cumulant needs few digits, and takes most time
    third = 8 * float((single @ single.T * single).sum(dtype=float))
    return np.array([statistic, 2 * np.vdot(widest, widest), third])


def _pvalue(statistic: float, variance: float, third: float) -> float:
    if variance <= 1e-12:
        return 1.0
    z = statistic / np.sqrt(variance)
    df = 8 / max(third / variance**1.5, 1e-3) ** 2
    return float(special.chdtrc(df, max(df + z * np.sqrt(2 * df), 0)))


def shape_pvalues(space: ConfoundSpace, residuals: Array) -> Array:
    """Test (observations, q) residuals for curves, for a broad shape and for a fine one.

    "Curves" are additive splines of single confounds. A "broad" shape changes slowly with the
    confounds taken together, and a "fine" one changes over short distances.
    """
    totals = np.zeros((1 + len(_SHARPNESS), 3))
    scales = space.even_scales
    largest = _BLOCK if space.nobs <= _MOST_ROWS_IN_FULL_BLOCKS else _SMALL_BLOCK
    for rows in space.blocks(scales, largest):
        units = [grouping.take(rows) for grouping in space.units]
        smoothed = np.hstack(
            [space.adjusted_basis(rows)]
            + [
                np.column_stack([coordinate.values[rows], coordinate.linear_spline(rows, 3)])
                for coordinate in space.coordinates
                if coordinate.smooth and coordinate.values is not None
            ]
        )
        adjusted = orthonormal(smoothed)
        knots = space.affordable_knots(len(rows), 3)
        curves = orthonormal(project_out(adjusted, space.curves(rows, knots, of_smooths=False)))
        left = project_out(adjusted, residuals[rows])
        totals[0] += _cumulants(curves @ curves.T, left, adjusted, units)
        additive = np.hstack([adjusted, curves])
        left = project_out(curves, left)
        distances = space.distances(rows, scales)
        for total, sharpness in zip(totals[1:], _SHARPNESS, strict=True):
            kernel = project_out_both(additive, np.exp(-sharpness * distances))
            total += _cumulants(kernel, left, additive, units)
    return np.array([_pvalue(*total) for total in totals])
