"""Penalised terms, s() and te(), in a basis where every penalty is diagonal."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from predconf._base import Array, PredconfError, check_choice, check_count
from predconf._design.limits import MAX_BASIS, check_size
from predconf._design.splines import evaluate_basis
from predconf._design.values import (
    Factor,
    Margins,
    Numeric,
    RandomIntercept,
    Smooth,
    as_factor,
    as_value,
    as_vector,
    row_products,
)

DEFAULT_K = 20
DEFAULT_MARGIN_K = 5


def _cubic_margin(x: Array, k: int) -> tuple[Array, Array]:
    """The space and penalty of mgcv's "cr" basis. The first column is the constant."""
    from scipy.interpolate import CubicSpline

    distinct = np.unique(x)
    k = min(k, len(distinct))
    if k == 1:
        return np.ones((1, len(x))), np.zeros(1)
    low, span = distinct[0], distinct[-1] - distinct[0]
    knots = np.interp(np.linspace(0, len(distinct) - 1, k), np.arange(len(distinct)), distinct)
    knots = (knots - low) / span
    gaps, line = np.diff(knots), knots - knots.mean()
    # A spline with values v at the knots has roughness (Dv)' inv(B) (Dv).
    differences = np.diff(np.diff(np.eye(k), axis=0) / gaps[:, None], axis=0)
    band = np.diag((gaps[:-1] + gaps[1:]) / 3)
    inner = np.arange(k - 3)
    band[inner, inner + 1] = band[inner + 1, inner] = gaps[1:-1] / 6
    root = np.linalg.solve(np.linalg.cholesky(band), differences)
    _, roughness, curves = np.linalg.svd(root, full_matrices=False)
    values = np.vstack([np.full(k, k**-0.5), line / np.linalg.norm(line), curves[::-1]])
    spline = CubicSpline(knots, values.T, bc_type="natural")
    basis = evaluate_basis(spline, (x - low) / span, k)
    return basis, np.concatenate([[0.0, 0.0], roughness[::-1] ** 2])


def _smooth(columns: Array, penalties: Array, by: Any, margins: Margins) -> Smooth:
    nobs = columns.shape[1]
    penalties = penalties[penalties.any(axis=1)]
    if by is None:
        return Smooth(columns[1:], penalties[:, 1:], margins)
    # The constant stays, so that each curve has its own level even without `by` as a term.
    modifier = as_value(by, nobs)
    if not isinstance(modifier, Factor):
        return Smooth(columns * as_vector(by), penalties, margins, as_vector(by)[None])
    count = len(modifier.levels)
    check_size(count * len(columns), nobs, "a curve for each level of by=")
    dummies = modifier.codes == np.arange(count)[:, None]
    stacked = block_diag(*[penalties] * count).reshape(-1, count * len(columns))
    return Smooth(row_products(columns, dummies), stacked, margins, dummies)


def s(*variables: Any, k: int | None = None, by: Any = None, bs: str = "cr") -> Any:
    check_choice("bs", bs, ("cr", "re"))
    if len(variables) != 1:
        raise PredconfError("s() takes one variable and k= by name; for a surface write te(x, z)")
    if bs == "re":
        if by is not None:
            raise PredconfError("a random intercept takes no by=")
        return RandomIntercept(as_factor(variables[0]))
    if isinstance(
        as_value(variables[0], len(getattr(variables[0], "codes", variables[0]))), Factor
    ):
        raise PredconfError('it is a factor. Use it as a plain term, or with bs="re"')
    x = as_vector(variables[0])
    # The default must leave degrees of freedom over in a small sample.
    size = check_count("k", k, 3, MAX_BASIS) if k is not None else min(DEFAULT_K, len(x) // 4)
    basis, penalty = _cubic_margin(x, max(size, 3))
    return _smooth(basis, penalty[None], by, [(x, len(basis))])


def te(
    *variables: Any,
    k: Any = DEFAULT_MARGIN_K,
    by: Any = None,
    bs: str = "cr",
    constraints: str = "center",
) -> Any:
    """Of variables, mgcv's penalised surface. Of bases, patsy's unpenalised product."""
    check_choice("bs", bs, ("cr",))
    check_choice("constraints", constraints, ("center",))  # every model has an intercept
    if len(variables) < 2:
        raise PredconfError("te() takes two or more variables; for one write s(x)")
    if all(isinstance(variable, Numeric) for variable in variables):
        if by is not None:
            raise PredconfError("a product of bases takes no by=; write te(...):factor")
        given = [variable.columns for variable in reversed(variables)]
        check_size(int(np.prod([len(basis) for basis in given])), given[0].shape[1], "te()")
        return Numeric(reduce(row_products, given), spline=True)
    vectors = [as_vector(variable) for variable in variables]
    sizes = [check_count("k", size, 3, MAX_BASIS) for size in np.broadcast_to(k, len(vectors))]
    check_size(int(np.prod(sizes, dtype=float)), len(vectors[0]), "te()")
    bases, roughness = zip(*map(_cubic_margin, vectors, sizes), strict=True)
    grids = np.meshgrid(*roughness, indexing="ij")
    penalties = np.array([grid.ravel(order="F") for grid in grids])
    margins = list(zip(vectors, map(len, bases), strict=True))
    return _smooth(reduce(row_products, bases), penalties, by, margins)
