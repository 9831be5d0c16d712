"""This module makes the penalised terms s() and te(), in a basis with diagonal penalties.

A "margin" is the spline basis of one variable: s() has one, and te() multiplies several.
"""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from predconf._base import Array, PredconfError, check_choice, check_count
from predconf._core.limits import MAX_BASIS, check_size
from predconf._formula.rlang.calls import TransformState
from predconf._formula.rlang.factors import crossed
from predconf._formula.rlang.values import (
    Factor,
    Margins,
    Numeric,
    RandomIntercept,
    Smooth,
    as_factor,
    as_vector,
    row_products,
)
from predconf._formula.terms.splines import straight_beyond

DEFAULT_K = 20
DEFAULT_MARGIN_K = 5
_KEPT_CELLS = 2**25  # a larger basis would double the memory of the fit


def _cubic_margin(
    x: Array, k: int, state: TransformState, key: str = "margin"
) -> tuple[Array, Array]:
    """Return the basis and penalty of mgcv's "cr" spline. The first column is the constant."""
    spline, low, span, penalty = state.once(key, lambda: _fit_margin(x, k))
    if spline is None:
        return np.ones((1, len(x))), penalty
    return _margin_at(spline, low, span, x), penalty


def _margin_at(spline: Any, low: float, span: float, x: Array, first: int = 0) -> Array:
    """Evaluate a fitted basis at x, from its column `first` onwards."""
    return straight_beyond(spline, (x - low) / span, (0.0, 1.0), len(spline.x))[first:]


def _fit_margin(x: Array, k: int) -> tuple[Any, float, float, Array]:
    """Fit a cubic regression spline basis, with knots at quantiles of the distinct values.

    The penalty is the integrated squared second derivative (Wood 2017, Generalized Additive Models,
    chapter 5), and the basis is rotated to its eigenvectors. The result is the spline on [0, 1],
    the minimum and range of x, and the penalty's diagonal.
    """
    from scipy.interpolate import CubicSpline

    distinct = np.unique(x)
    k = min(k, len(distinct))
    if k == 1:
        return None, 0.0, 1.0, np.zeros(1)
    low = distinct[0]
    span = distinct[-1] - distinct[0]
    knots = np.interp(np.linspace(0, len(distinct) - 1, k), np.arange(len(distinct)), distinct)
    knots = (knots - low) / span
    spacings = np.diff(knots)
    line = knots - knots.mean()
    # A spline with values v at the knots has roughness (Dv)' inv(B) (Dv).
    differences = np.diff(np.diff(np.eye(k), axis=0) / spacings[:, None], axis=0)
    band = np.diag((spacings[:-1] + spacings[1:]) / 3)
    inner = np.arange(k - 3)
    band[inner, inner + 1] = band[inner + 1, inner] = spacings[1:-1] / 6
    root = np.linalg.solve(np.linalg.cholesky(band), differences)
    _, roughness, curves = np.linalg.svd(root, full_matrices=False)
    values = np.vstack([np.full(k, k**-0.5), line / np.linalg.norm(line), curves[::-1]])
    spline = CubicSpline(knots, values.T, bc_type="natural")
    return spline, low, span, np.concatenate([[0.0, 0.0], roughness[::-1] ** 2])


def _smooth(
    columns: Array, penalties: Array, by: Any, margins: Margins, state: TransformState
) -> Smooth:
    """Make a smooth of a basis: one curve, one for each level of `by`, or one times `by`."""
    nobs = columns.shape[1]
    penalties = penalties[penalties.any(axis=1)]
    if by is None:
        return Smooth(columns[1:], penalties[:, 1:], margins)
    # The constant stays, so that each curve has its own intercept even without `by` as a term.
    if not _is_labels(by):
        return Smooth(columns * as_vector(by), penalties, margins, as_vector(by)[None])
    modifier = state.factor(by)
    count = len(modifier.levels)
    check_size(count * len(columns), nobs, "a curve for each level of by=")
    dummies = modifier.codes == np.arange(count)[:, None]
    stacked = block_diag(*[penalties] * count).reshape(-1, count * len(columns))
    return Smooth(row_products(columns, dummies), stacked, margins, dummies)


def _is_labels(values: Any) -> bool:
    return isinstance(values, Factor) or getattr(values, "dtype", None) == np.dtype(bool)


def random_intercept(*variables: Any, state: TransformState) -> RandomIntercept:
    for values in variables:
        if isinstance(values, np.ndarray) and values.dtype.kind == "f" and np.any(values % 1):
            raise PredconfError(
                "a random intercept needs labels, and these are fractions. Random slopes are not "
                "supported. For a curve write s(x); if the values are labels, wrap them in factor()"
            )
    return RandomIntercept(
        state.factor(crossed([as_factor(variable) for variable in variables], ":"))
    )


def s(
    *variables: Any, k: int | None = None, by: Any = None, bs: str = "cr", state: TransformState
) -> Any:
    """This is mgcv's s(): a penalised cubic spline, or with bs="re" a random intercept."""
    check_choice("bs", bs, ("cr", "re"))
    if len(variables) != 1:
        raise PredconfError("s() takes one variable and k= by name; for a surface write te(x, z)")
    if bs == "re":
        if by is not None:
            raise PredconfError("a random intercept takes no by=")
        return random_intercept(*variables, state=state)
    if _is_labels(variables[0]):
        raise PredconfError('it is a factor. Use it as a plain term, or with bs="re"')
    x = as_vector(variables[0])
    # The default must leave degrees of freedom over in a small sample.
    size = check_count("k", k, 3, MAX_BASIS) if k is not None else min(DEFAULT_K, len(x) // 4)
    if by is None and len(x) * size > _KEPT_CELLS:
        spline, low, span, penalty = state.once("margin", lambda: _fit_margin(x, size))
        if penalty.any():
            make = partial(_margin_at, spline, low, span, x, first=1)
            return Smooth(make, penalty[None, 1:], [(x, len(penalty))])
    basis, penalty = _cubic_margin(x, max(size, 3), state)
    return _smooth(basis, penalty[None], by, [(x, len(basis))], state)


def te(
    *variables: Any,
    k: Any = DEFAULT_MARGIN_K,
    by: Any = None,
    bs: str = "cr",
    constraints: str = "center",
    state: TransformState,
) -> Any:
    """This is mgcv's penalised tensor product of variables, or patsy's plain one of bases."""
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
    fitted = (
        _cubic_margin(variable, sizes[i], state, f"margin {i}")
        for i, variable in enumerate(vectors)
    )
    bases, roughness = zip(*fitted, strict=True)
    grids = np.meshgrid(*roughness, indexing="ij")
    penalties = np.array([grid.ravel(order="F") for grid in grids])
    margins = list(zip(vectors, map(len, bases), strict=True))
    return _smooth(reduce(row_products, bases), penalties, by, margins, state)
