"""Unpenalised bases: bs, ns, cr, cc and poly."""

from __future__ import annotations

from typing import Any

import numpy as np

from predconf._base import Array, PredconfError, check_count
from predconf._design.limits import MAX_BASIS, MAX_DEGREE, check_size
from predconf._design.values import Numeric, as_vector


def evaluate_basis(spline: Any, x: Array, width: int) -> Array:
    """A vector-valued scipy spline at x, as (width, n), in pieces that stay in the cache."""
    check_size(width, len(x), "this spline")
    basis = np.empty((width, len(x)))
    for start in range(0, len(x), 8192):
        basis[:, start : start + 8192] = spline(x[start : start + 8192]).T
    return basis


def _bspline(x: Array, knots: Array, mix: Array, degree: int) -> Numeric:
    from scipy.interpolate import BSpline

    spline = BSpline(knots, np.ascontiguousarray(mix), degree)
    return Numeric(evaluate_basis(spline, x, mix.shape[1]), spline=True)


def _knot_vector(x: Array, count: int, knots: Any, bounds: Array, degree: int) -> Array:
    if knots is None:
        inside = x if bounds[0] <= x.min() <= x.max() <= bounds[1] else x[x == x.clip(*bounds)]
        knots = np.quantile(np.sort(inside), np.arange(1, count + 1) / (count + 1))
    inner = np.sort(np.atleast_1d(np.asarray(knots, dtype=float)))
    check_count("the number of knots", len(inner), 0, MAX_BASIS)
    # Ties are kept, as in R, except those that would only add a column of zeros.
    inner = inner[(inner > bounds[0]) & (inner < bounds[1])]
    inner = inner[np.arange(len(inner)) - np.searchsorted(inner, inner) <= degree]
    return np.concatenate([[bounds[0]] * (degree + 1), inner, [bounds[1]] * (degree + 1)])


def _bounds(x: Array, both: Any, lower: float | None, upper: float | None) -> Array:
    if both is None:
        both = (x.min() if lower is None else lower, x.max() if upper is None else upper)
    return np.sort(np.asarray(both, dtype=float))


def bs(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    *,
    intercept: bool = False,
    boundary_knots: Any = None,
) -> Numeric:
    x = as_vector(x)
    degree = check_count("degree", degree, 0, MAX_DEGREE)
    fewest = degree + (include_intercept or intercept)
    count = 0 if df is None else check_count("df", df, max(fewest, 1), MAX_BASIS) - fewest
    bounds = _bounds(x, boundary_knots, lower_bound, upper_bound)
    if bounds[0] == bounds[1]:
        return Numeric(x[None], spline=True)
    vector = _knot_vector(x, count, knots, bounds, degree)
    mix = np.eye(len(vector) - degree - 1)
    return _bspline(x, vector, mix[:, 0 if fewest > degree else 1 :], degree)


def ns(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    boundary_knots: Any = None,
) -> Numeric:
    """Natural cubic splines, with the knots and the columns that R gives."""
    from scipy.interpolate import BSpline

    x = as_vector(x)
    count = 0 if df is None else check_count("df", df, 1 + intercept, MAX_BASIS) - 1 - intercept
    bounds = _bounds(x, boundary_knots, None, None)
    if bounds[0] == bounds[1]:
        return Numeric(x[None], spline=True)
    vector = _knot_vector(x, count, knots, bounds, 3)
    kept = np.eye(len(vector) - 4)[:, 0 if intercept else 1 :]
    straight_ends = np.linalg.qr(BSpline(vector, kept, 3)(bounds, 2).T, mode="complete")[0][:, 2:]
    mix = kept @ straight_ends
    clipped = x.clip(*bounds)
    basis = _bspline(clipped, vector, mix, 3)
    beyond = np.flatnonzero(x != clipped)
    basis.columns[:, beyond] += (
        BSpline(vector, mix, 3)(clipped[beyond], 1).T * (x - clipped)[beyond]
    )
    return basis


def _regression_spline(name: str, x: Any, df: int | None, knots: Any, **options: Any) -> Numeric:
    from formulaic.transforms import TRANSFORMS

    x = as_vector(x)
    if df is None and knots is None:
        raise PredconfError(f"give df or knots, as in {name}(x, df=5)")
    if df is not None:
        df = check_count("df", df, 1, MAX_BASIS)
    if knots is not None:
        check_count("the number of knots", np.size(knots), 0, MAX_BASIS)
    check_size(df or np.size(knots), len(x), "this spline")
    if x.min() == x.max():
        return Numeric(x[None], spline=True)
    columns = TRANSFORMS[name](x, df=df, knots=knots, **options)
    return Numeric(np.array([np.asarray(column) for column in columns.values()]), spline=True)


def cr(x: Any, df: int | None = None, knots: Any = None, **options: Any) -> Numeric:
    return _regression_spline("cr", x, df, knots, **options)


def cc(x: Any, df: int | None = None, knots: Any = None, **options: Any) -> Numeric:
    return _regression_spline("cc", x, df, knots, **options)


def poly(x: Any, degree: int = 1, raw: bool = False) -> Numeric:
    from formulaic.transforms import poly as orthogonal

    x = as_vector(x)
    degree = check_count("degree", degree, 1, MAX_DEGREE)
    if raw:
        return Numeric(x ** np.arange(1, degree + 1)[:, None], spline=True)
    # Beyond this degree the recurrence would normalise rounding error into a column.
    degree = min(degree, len(np.unique(x)) - 1)
    columns = np.asarray(orthogonal((x - x.mean()) / x.std(), degree)).T if degree else x[None]
    return Numeric(columns, spline=True)
