"""This module tests whether a residual follows any shape of the confounds.

Each test is the score test of a variance component: a sum of products of different units'
residuals, weighted by a kernel. Its null distribution is that of flipping the units' signs, which
holds under unequal variances and within clusters. A chi-square is matched to three of its cumulants
(Zhang, 2005). The matrices have single precision, which is enough for a check and twice as fast.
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
_MOST_ROWS_IN_FULL_BLOCKS = 1_000
_BROAD, _FINE = 1.0, 7.0  # mean distances between two rows
_LEAST_FREEDOM = 0.1  # one less the leverage


def _cumulants(
    kernel: Array, residuals: Array, basis: Array, units: list[Grouping], partner: Array | None
) -> Array:
    """Return the centred statistic of one block, its variance and its third cumulant.

    A row's residual is multiplied by the other rows' residuals, plus their `partner` if given.
    """
    left = right = residuals
    if partner is not None:
        both = residuals + partner
        left, right = np.hstack([residuals, both]), np.hstack([both, residuals]) / 2
    products = left.astype(np.float32) @ right.T.astype(np.float32)
    products *= kernel
    leverage = (basis**2).sum(axis=1)
    within = products.diagonal().astype(float)
    np.fill_diagonal(products, 0)
    for grouping in units:
        kin = grouping.codes[:, None] == grouping.codes
        within += products.sum(axis=1, where=kin, dtype=float)
        products[kin] = 0
        # A unit's residuals are shrunk as far as the basis can follow their pattern, as in CR2.
        fitted = sum((grouping.sum(basis.T * column) ** 2).sum(axis=0) for column in residuals.T)
        sizes = grouping.sum((residuals**2).sum(axis=1)) + 1e-300
        leverage = np.maximum(leverage, (fitted / sizes)[grouping.codes])
    shrinkage = leverage / np.maximum(1 - leverage, _LEAST_FREEDOM)
    statistic = float(products.sum()) - shrinkage @ within
    roots = np.sqrt(1 + shrinkage).astype(np.float32)
    products *= roots
    products *= roots[:, None]
    by_unit = [grouping.sum(grouping.sum(products).T) for grouping in units] or [products]
    squares = [float(np.vdot(matrix, matrix)) for matrix in by_unit]
    widest = by_unit[int(np.argmax(squares))].astype(np.float32, copy=False)
    return np.array([statistic, 2 * max(squares), 8 * float(np.vdot(widest @ widest.T, widest))])


def _centred(kernel: Array, basis: Array) -> Array:
    """Project an orthonormal basis out of a kernel, and shift its other eigenvalues to a mean of 0.

    A sharp kernel is nearly the identity. Projected, that part links all rows, and would add
    variance to the sign flips although the statistic has none from it.
    """
    basis = basis.astype(np.float32)
    trace = np.trace(kernel) - np.vdot(basis, kernel @ basis)
    kernel[np.diag_indices_from(kernel)] -= trace / max(len(basis) - basis.shape[1], 1)
    return project_out_both(basis, kernel)


def _pvalue(statistic: float, variance: float, third: float) -> float:
    if variance <= 1e-6:  # The formula spans the kernel, and only rounding error is left.
        return 1.0
    z = statistic / np.sqrt(variance)
    df = 8 / max(third / variance**1.5, 1e-3) ** 2
    return float(special.chdtrc(df, max(df + z * np.sqrt(2 * df), 0)))


def shape_pvalues(space: ConfoundSpace, residuals: Array, partner: Array | None = None) -> Array:
    """Test (observations, q) residuals for curves, for a broad shape and for a fine one.

    "Curves" are additive splines of single confounds. A "broad" shape changes slowly with the
    confounds taken together, and a "fine" one changes over short distances. That is hard to see, so
    its test also counts what the residuals share with a `partner` of their size, such as the
    outcome's. A shape in the partner alone adds nothing on average.
    """
    totals = np.zeros((3, 3))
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
        single = curves.astype(np.float32)
        totals[0] += _cumulants(single @ single.T.copy(), left, adjusted, units, None)
        additive = np.hstack([adjusted, curves])
        left = project_out(curves, left)
        distances = space.distances(rows, scales).astype(np.float32)
        broad, fine = (_centred(np.exp(-size * distances), additive) for size in (_BROAD, _FINE))
        totals[1] += _cumulants(broad, left, additive, units, None)
        beside = None if partner is None else project_out(additive, partner[rows])
        totals[2] += _cumulants(fine, left, additive, units, beside)
    return np.array([_pvalue(*total) for total in totals])
