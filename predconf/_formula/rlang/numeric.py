"""These are R's functions of numbers, which work row by row or summarise a column."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from predconf._base import Array, PredconfError, check_choice, check_count
from predconf._core.limits import check_length
from predconf._formula.rlang.calls import TransformState, check_flag
from predconf._formula.rlang.values import Factor
from predconf._formula.rlang.vectors import (
    Column,
    Rows,
    items_of,
    missing_mask,
    numbers,
    operands,
    typed_like,
)

_FEW_PLACES = 10  # of quantiles; for more, one sort is the faster


def elementwise(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: typed_like(function(numbers(x)), [x])


def log(x: Any, base: Any = None) -> Any:
    if base is None:
        return typed_like(np.log(numbers(x)), [x])
    values, bases = operands([x, base])
    exact = {2: np.log2, 10: np.log10}.get(base) if np.ndim(bases) == 0 else None
    return typed_like(exact(values) if exact else np.log(values) / np.log(bases), [x, base])


def round_(x: Any, digits: Any = 0, *, decimals: Any = None) -> Any:
    """Round to the nearer of the two candidates as they are stored, and in a tie to the even."""
    digits = check_count("digits", digits if decimals is None else decimals, -300, 300)
    values = numbers(x)
    scale = 10.0**digits
    if digits == 0:
        return typed_like(np.rint(values), [x])
    floor = np.floor(values * scale)
    low, high = floor / scale, np.ceil(values * scale) / scale
    below, above = values - low, high - values
    return typed_like(
        np.where((below < above) | ((below == above) & (floor % 2 == 0)), low, high), [x]
    )


def rowwise_extreme(strict: Any, lenient: Any) -> Callable[..., Any]:
    """Make pmin or pmax from two NumPy functions, of which `lenient` skips missing values."""

    def extreme(*values: Any, na_rm: Any = False) -> Any:
        if not values:
            raise PredconfError("it needs values to compare")
        return typed_like(
            reduce(lenient if check_flag("na.rm", na_rm) else strict, operands(values)), values
        )

    return extreme


def qnorm(p: Any, mean: Any = 0, sd: Any = 1, lower_tail: Any = True) -> Any:
    return _location_scale(lambda x, m, s: m + s * special.ndtri(x), [p, mean, sd], lower_tail)


def qlogis(p: Any, location: Any = 0, scale: Any = 1, lower_tail: Any = True) -> Any:
    return _location_scale(
        lambda x, m, s: m + s * special.logit(x), [p, location, scale], lower_tail
    )


def pnorm(q: Any, mean: Any = 0, sd: Any = 1, lower_tail: Any = True) -> Any:
    return _location_scale(lambda x, m, s: special.ndtr((x - m) / s), [q, mean, sd], lower_tail)


def plogis(q: Any, location: Any = 0, scale: Any = 1, lower_tail: Any = True) -> Any:
    return _location_scale(
        lambda x, m, s: special.expit((x - m) / s), [q, location, scale], lower_tail
    )


def _location_scale(function: Any, inputs: list[Any], lower_tail: Any) -> Any:
    """Apply a symmetric distribution's function. Its upper tail is the lower one mirrored."""
    x, centre, spread = operands(inputs)
    sign = 1 if check_flag("lower.tail", lower_tail) else -1
    return typed_like(function(x, centre, np.where(spread < 0, np.nan, sign * spread)), inputs)


def is_na(x: Any) -> Any:
    return typed_like(
        missing_mask(x) if isinstance(x, Rows) else np.isnan(numbers(x)), [x], logical=True
    )


def _vector(x: Any) -> Array:
    if not isinstance(x, Rows) or np.ndim(numbers(x)) != 1:
        raise PredconfError("it needs one numeric variable")
    return np.asarray(numbers(x))


def scale(
    x: Any, center: Any = True, scale: Any = True, *, ddof: int = 1, state: TransformState
) -> Column:
    """Centre and scale as R does. A number for `center` or `scale` is the value to use."""
    values = _vector(x)

    def fit() -> tuple[Any, Any]:
        seen = values if state.rows is None else values[state.rows]
        if not (finite := np.isfinite(seen)).all():
            seen = seen[finite]
        mean = seen.sum() / max(len(seen), 1) if center is True else _one_number("center", center)
        if scale is not True:
            return mean, 1.0 if scale is False else _one_number("scale", scale)
        seen = seen - mean
        return mean, np.sqrt(seen @ seen / max(len(seen) - ddof, 1)) or 1.0

    mean, spread = state.once("moments", fit)
    return Column((values - mean) / spread)


def _one_number(name: str, value: Any) -> float:
    if isinstance(value, Rows) or np.ndim(numbers(value)):
        raise PredconfError(f"{name} must be TRUE, FALSE or one number")
    return float(numbers(value))


def standardize(
    x: Any, center: Any = True, rescale: Any = True, ddof: int = 0, *, state: TransformState
) -> Column:
    flags = check_flag("center", center), check_flag("rescale", rescale)
    return scale(x, *flags, ddof=ddof, state=state)


def rank(
    x: Any, na_last: Any = None, ties_method: str = "average", *, state: TransformState
) -> Column:
    check_choice("ties.method", ties_method, ("average", "first", "min", "max"))
    values = _vector(x)
    missing_rows = np.isnan(values)
    # R would rank missing values last and keep their rows, which is rarely what is meant.
    if (
        na_last != "keep"
        and (missing_rows if state.rows is None else missing_rows[state.rows]).any()
    ):
        raise PredconfError('it has missing values. Add na.last="keep" to drop their rows')
    from scipy.stats import rankdata

    return Column(
        rankdata(values, ties_method.replace("first", "ordinal"), nan_policy="omit").astype(float)
    )


def _non_missing(values: Any, na_rm: Any) -> Array:
    """Pool the values that are not missing. Only a typed na.rm=FALSE refuses missing ones.

    R's answer would then be NA, which fits nothing.
    """
    pooled = np.concatenate([np.ravel(numbers(value)) for value in values])
    missing_rows = np.isnan(pooled)
    if missing_rows.all() or (missing_rows.any() and not check_flag("na.rm", na_rm)):
        advice = "" if missing_rows.all() else ". Use na.rm=TRUE"
        raise PredconfError(f"it summarises missing values{advice}")
    return pooled[~missing_rows] if missing_rows.any() else pooled


def summary_of_one(function: Callable[[Array], Any]) -> Callable[..., Any]:
    """Make an R function, such as median(), that summarises one variable."""
    return lambda x, na_rm=True: float(function(_non_missing([x], na_rm)))


def summary_of_all(function: Callable[[Array], Any]) -> Callable[..., Any]:
    """Make an R function, such as max(), that summarises all its arguments together."""
    return lambda *values, na_rm=True: float(function(_non_missing(values, na_rm)))


def mean(x: Any, trim: Any = 0, na_rm: Any = True) -> float:
    values = _non_missing([x], na_rm)
    if isinstance(trim, bool) or not 0 <= _one_number("trim", trim) < 0.5:
        raise PredconfError("trim must be at least 0 and below 0.5")
    cut = int(len(values) * trim)
    return float((np.sort(values)[cut:-cut] if cut else values).mean())


def var(x: Any, *, na_rm: Any = True) -> float:
    values = _non_missing([x], na_rm)
    return float(values.var(ddof=1)) if len(values) > 1 else np.nan


def _partitioned(values: Array, places: Array) -> Array:
    """Do as `np.partition`, which is several times as fast given one place at a time."""
    if len(places) > _FEW_PLACES:
        return np.sort(values)
    ordered = np.array(values)
    for start, place in zip(np.r_[0, places + 1], places, strict=False):
        ordered[start:].partition(place - start)
    return ordered


def quantiles(values: Array, probs: Any) -> Array:
    """Return R's default quantiles, which are type 7 of Hyndman and Fan (1996).

    A cut point that should equal a value of the data does so exactly.
    """
    places = 1 + (len(values) - 1) * np.asarray(probs, dtype=float)
    sides = np.array([np.floor(places), np.ceil(places)], dtype=int) - 1
    low, high = _partitioned(values, np.unique(sides))[sides]
    return np.where(low == high, low, (1 - places % 1) * low + places % 1 * high)


def quantile(
    x: Any,
    probs: Any = (0, 0.25, 0.5, 0.75, 1),
    na_rm: Any = True,
    names: Any = True,
    type: Any = 7,
) -> Any:
    shares = numbers(items_of(probs))
    if type != 7 or not np.all((shares >= 0) & (shares <= 1)):
        raise PredconfError("probs must lie from 0 to 1, and type must be 7, which is R's default")
    return typed_like(quantiles(_non_missing([x], na_rm), shares), [probs])


def range_(*values: Any, na_rm: Any = True) -> Any:
    """This is R's range(), but whole numbers alone give Python's, as in range(30, 70, 10)."""
    if all(isinstance(value, int) for value in values):
        check_length(len(range(*values)))
        return range(*values)
    seen = _non_missing(values, na_rm)
    return [float(seen.min()), float(seen.max())]


def length(x: Any) -> int:
    if isinstance(x, Rows):
        return len(x.codes) if isinstance(x, Factor) else x.values.size
    return len(items_of(x))


def seq(start: Any = 1, to: Any = None, by: Any = None, length_out: Any = None) -> Array:
    if [to, by, length_out].count(None) != 1 and (to is None or by is not None):
        raise PredconfError("write seq(from, to, by) or seq(from, to, length.out=)")
    first = _one_number("from", start)
    if length_out is not None:
        count = check_length(np.ceil(_one_number("length.out", length_out)))
        last = first + (count - 1) * _one_number("by", by) if to is None else _one_number("to", to)
        return np.linspace(first, last, count)
    last = _one_number("to", to)
    step = (1 if last >= first else -1) if by is None else _one_number("by", by)
    if step == 0 or (last - first) / step < 0:
        raise PredconfError("by must lead from the first value to the last")
    values = first + step * np.arange(check_length((last - first) / step + 1 + 1e-10))
    return np.minimum(values, last) if step > 0 else np.maximum(values, last)


def combine(*values: Any) -> list[Any]:
    """This is R's c(). Text beside numbers is compared as text wherever it is used."""
    return [item for value in values if value is not None for item in items_of(value)]
