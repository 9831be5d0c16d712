"""This module makes the unpenalised bases bs, ns, cr, cc, rcs and poly."""

from __future__ import annotations

from collections.abc import Callable
from math import factorial
from typing import Any

import numpy as np

from predconf._base import Array, PredconfError, check_count
from predconf._core.limits import MAX_BASIS, MAX_DEGREE, check_size
from predconf._foreign_internals import call_with_state
from predconf._formula.rlang.calls import TransformState, check_flag
from predconf._formula.rlang.numeric import quantiles
from predconf._formula.rlang.values import Numeric, as_vector

_CACHED_ROWS = 8192
_MOST_PIECES = 12  # of a spline whose polynomials are quicker to evaluate than scipy's recursion


def evaluate_basis(spline: Any, x: Array, width: int) -> Array:
    """Evaluate a spline basis at x, as (width, n), in runs of rows that stay in the cache."""
    check_size(width, len(x), "this spline")
    basis = np.empty((width, len(x)))
    polynomials = _as_cubics(spline) if len(x) > _CACHED_ROWS else None
    for start in range(0, len(x), _CACHED_ROWS):
        rows = slice(start, start + _CACHED_ROWS)
        basis[:, rows] = polynomials(x[rows]) if polynomials else spline(x[rows]).T
    return basis


def _as_cubics(spline: Any) -> Callable[[Array], Array] | None:
    """Return a faster form of a cubic spline with few pieces, or None for any other.

    It saves about a fifth of a linear model's time on a million rows. Each piece is a Taylor
    polynomial at its first knot, so a column that is zero there is exactly so.
    """
    knots = np.unique(spline.t if hasattr(spline, "t") else spline.x)
    if getattr(spline, "k", 3) != 3 or len(knots) > _MOST_PIECES:
        return None
    taylor = np.concatenate([spline(knots, order) / factorial(order) for order in range(4)]).T
    places = np.arange(len(knots), dtype=np.uint8)[:, None]

    def at(x: Array) -> Array:
        piece = (x >= knots[1:, None]).sum(axis=0, dtype=np.uint8)
        powers = np.empty((4, len(knots), len(x)))
        offsets = x - knots[piece]
        powers[0] = piece == places
        for order in range(3):
            np.multiply(powers[order], offsets, out=powers[order + 1])
        return taylor @ powers.reshape(-1, len(x))

    return at


def straight_beyond(spline: Any, x: Array, bounds: Any, width: int) -> Array:
    """Evaluate a natural spline basis, which goes on as a line outside its bounds."""
    clipped = x.clip(*bounds)
    basis = evaluate_basis(spline, clipped, width)
    if len(beyond := np.flatnonzero(x != clipped)):
        basis[:, beyond] += spline(clipped[beyond], 1).T * (x - clipped)[beyond]
    return basis


def _b_splines(knots: Array, degree: int, has_intercept: bool) -> Any:
    """Make a B-spline basis. Without `has_intercept`, its first function is left out."""
    from scipy.interpolate import BSpline

    return BSpline(knots, np.eye(len(knots) - degree - 1)[:, 0 if has_intercept else 1 :], degree)


def _points(name: str, values: Any) -> Array:
    points = np.sort(np.ravel(np.asarray(values, dtype=float)))
    check_count(f"the number of {name}", len(points), 0, MAX_BASIS)
    if not np.isfinite(points).all():
        raise PredconfError(f"{name} must be finite numbers")
    return points


def _quantile_knots(x: Array, count: int, bounds: Array) -> Array:
    """Place the inner knots at equally spaced quantiles, as R's bs() and ns() do."""
    inside = x if bounds[0] <= x.min() <= x.max() <= bounds[1] else x[x == x.clip(*bounds)]
    if count and not len(inside):
        raise PredconfError("no value lies between the boundary knots")
    knots = quantiles(inside, np.arange(1, count + 1) * (1 / (count + 1)))
    # As in current R, a knot on a boundary moves an eighth of the way to the next knot.
    for bound, nearest in zip(bounds, (np.min, np.max), strict=True):
        if (on_bound := knots == bound).any() and not on_bound.all():
            knots[on_bound] += (nearest(knots[~on_bound]) - bound) / 8
    return knots


def _knot_vector(x: Array, count: int, knots: Any, bounds: Array, degree: int) -> Array:
    """Return the inner knots between the boundary knots, which are repeated degree + 1 times."""
    inner = np.sort(_quantile_knots(x, count, bounds)) if knots is None else _points("knots", knots)
    # Ties are kept, as in R, except those that would only add a column of zeros.
    inner = inner[(inner > bounds[0]) & (inner < bounds[1])]
    inner = inner[np.arange(len(inner)) - np.searchsorted(inner, inner) <= degree]
    return np.concatenate([[bounds[0]] * (degree + 1), inner, [bounds[1]] * (degree + 1)])


def _bounds(x: Array, both: Any, lower: float | None, upper: float | None) -> Array:
    if both is None:
        both = (x.min() if lower is None else lower, x.max() if upper is None else upper)
    if np.size(both) != 2:
        raise PredconfError("Boundary.knots must be two numbers")
    return _points("boundary knots", both)


def bs(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    intercept: bool = False,
    boundary_knots: Any = None,
    upper_bound: float | None = None,
    *,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    state: TransformState,
) -> Numeric:
    """Make B-splines, with the knots and the columns that R's bs() gives."""
    x = as_vector(x)
    degree = check_count("degree", degree, 0, MAX_DEGREE)
    has_intercept = check_flag("intercept", intercept) or check_flag(
        "include_intercept", include_intercept
    )
    fewest = degree + has_intercept
    count = 0
    if df is not None and knots is None:
        count = check_count("df", df, max(fewest, 1), MAX_BASIS) - fewest
    if isinstance(boundary_knots, int | float):  # patsy has the lower bound in this place
        lower_bound = boundary_knots
        boundary_knots = None
    bounds = state.once("bounds", lambda: _bounds(x, boundary_knots, lower_bound, upper_bound))
    if bounds[0] == bounds[1]:
        return Numeric(x[None], spline=True)
    vector = state.once("knots", lambda: _knot_vector(x, count, knots, bounds, degree))
    spline = _b_splines(vector, degree, has_intercept)
    return Numeric(evaluate_basis(spline, x, spline.c.shape[1]), spline=True)


def ns(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    boundary_knots: Any = None,
    *,
    state: TransformState | None = None,
) -> Numeric:
    """Make natural cubic splines, with the knots and the columns that R's ns() gives."""
    x = as_vector(x)
    state = state or TransformState()
    has_intercept = check_flag("intercept", intercept)
    count = (
        0 if df is None else check_count("df", df, 1 + has_intercept, MAX_BASIS) - 1 - has_intercept
    )
    bounds = state.once("bounds", lambda: _bounds(x, boundary_knots, None, None))
    if bounds[0] == bounds[1]:
        return Numeric(x[None], spline=True)
    vector = state.once("knots", lambda: _knot_vector(x, count, knots, bounds, 3))
    spline = _b_splines(vector, 3, has_intercept)
    straight_ends = np.linalg.qr(spline(bounds, 2).T, mode="complete")[0][:, 2:]
    spline = type(spline)(vector, spline.c @ straight_ends, 3)
    return Numeric(straight_beyond(spline, x, bounds, spline.c.shape[1]), spline=True)


def _regression_spline(name: str) -> Callable[..., Numeric]:
    """Wrap formulaic's natural ("cr") or cyclic ("cc") cubic regression spline."""

    def spline(
        x: Any,
        df: int | None = None,
        knots: Any = None,
        *,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: Any = None,
        extrapolation: str = "extend",
        state: TransformState,
    ) -> Numeric:
        from formulaic.transforms import TRANSFORMS

        x = as_vector(x)
        if df is None and knots is None:
            raise PredconfError(f"give df or knots, as in {name}(x, df=5)")
        df = None if df is None else check_count("df", df, 1, MAX_BASIS)
        knots = None if knots is None else _points("knots", knots)
        check_size(df or np.size(knots), len(x), "this spline")
        if state.once("constant", lambda: x.min() == x.max()):
            return Numeric(x[None], spline=True)
        columns = call_with_state(
            TRANSFORMS[name],
            state.once("state", dict),
            x,
            df=df,
            knots=knots,
            lower_bound=lower_bound,
            upper_bound=upper_bound,
            constraints=constraints,
            extrapolation=extrapolation,
        )
        return Numeric(np.array([np.asarray(column) for column in columns.values()]), spline=True)

    return spline


cr, cc = _regression_spline("cr"), _regression_spline("cc")


def rcs(x: Any, parms: Any = 5, *, state: TransformState) -> Numeric:
    """Make Harrell's restricted cubic spline, as R's rms does. `parms` gives or counts knots."""
    x = as_vector(x)
    knots = state.once("knots", lambda: np.unique(_harrell_knots(x, parms)))
    if len(knots) < 3:
        raise PredconfError("it has fewer than 3 distinct knots. Give them, or use a factor")
    check_size(len(knots), len(x), "this spline")
    cubes = np.maximum(x - knots[:, None], 0) ** 3 / (knots[-1] - knots[0]) ** 2
    # The last two cubes cancel each other one's curvature beyond the last knot.
    share = ((knots[-1] - knots[:-2]) / (knots[-1] - knots[-2]))[:, None]
    return Numeric(
        np.vstack([x, cubes[:-2] - share * cubes[-2] + (share - 1) * cubes[-1]]), spline=True
    )


def _harrell_knots(x: Array, parms: Any) -> Array:
    """Place the knots at Harrell's default quantiles, with Hmisc's rules for tied values."""
    if np.size(parms) > 1:
        return _points("knots", parms)
    count = check_count("the number of knots", parms, 3, MAX_BASIS)
    distinct, counts = np.unique(x, return_counts=True)
    if len(distinct) <= count + 2:
        return distinct[1:-1]
    margin = 0.1 if count == 3 else 0.05 if count <= 6 else 0.025
    # An end that holds 5% of the rows gets a knot at the next value, unless inner values tie too.
    heaped = counts / len(x) >= 0.05
    low, high = heaped[[0, -1]] & ~heaped[1:-1].any()
    rest = np.sort(x[(~low | (x > distinct[1])) & (~high | (x < distinct[-2]))])
    free = count - int(low) - int(high)
    knots = quantiles(rest, np.linspace(margin if free > 2 else 0.5, 1 - margin, free))
    if len(np.unique(knots)) < min(free, 3):
        raise PredconfError(
            "too many values are tied to place its knots. Give them, as c(20, 40, 60)"
        )
    if len(rest) < 100 and free > 1:  # the outer knots keep five values beyond or at them
        knots[0], knots[-1] = knots[0] if low else rest[4], knots[-1] if high else rest[-5]
    return np.concatenate([distinct[1:2][: int(low)], knots, distinct[-2:-1][: int(high)]])


def poly(x: Any, degree: int = 1, raw: bool = False, *, state: TransformState) -> Numeric:
    """Make orthogonal polynomials, as R's poly() does, or with `raw` plain powers."""
    from formulaic.transforms import poly as orthogonal

    x = as_vector(x)
    if isinstance(degree, np.ndarray) or isinstance(raw, np.ndarray):
        raise PredconfError("it takes one variable. For a surface write poly(x, 2) * poly(z, 2)")
    degree = check_count("degree", degree, 1, MAX_DEGREE)
    if check_flag("raw", raw):
        return Numeric(x ** np.arange(1, degree + 1)[:, None], spline=True)
    # Beyond this degree the recurrence would normalise rounding error into a column.
    degree = min(degree, state.once("most", lambda: len(np.unique(x)) - 1))
    if not degree:
        return Numeric(x[None], spline=True)
    mean, spread = state.once("moments", lambda: (x.mean(), x.std()))
    columns = call_with_state(orthogonal, state.once("state", dict), (x - mean) / spread, degree)
    return Numeric(np.asarray(columns).T, spline=True)
