"""These are R's operators. True and false count as 1 and 0, and missing values propagate."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from predconf._base import PredconfError, quoted
from predconf._core.limits import check_length
from predconf._formula.rlang.levels import level_text
from predconf._formula.rlang.values import Factor
from predconf._formula.rlang.vectors import (
    Column,
    Rows,
    is_logical,
    is_missing,
    items_of,
    keep_integer,
    labels_of,
    numbers,
    operands,
    typed_like,
)


def _power(base: Any, exponent: Any) -> Any:
    """Raise to a power as R does: zero has no sign, and a negative base needs a whole exponent."""
    result = (base + 0.0) ** exponent
    whole = exponent % 1 == 0
    return result if whole.all() else np.where((base < 0) & ~whole, np.nan, result)


ARITHMETIC: dict[str, Any] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": _power,
    # In R, a remainder or a whole quotient of zero has no sign.
    **dict.fromkeys(("%%", "%"), lambda x, y: np.mod(x, y) + 0.0),
    **dict.fromkeys(("%/%", "//"), lambda x, y: np.where(np.isinf(x), x / y, x // y + 0.0)),
}
_COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


def unary(symbol: str, value: Any) -> Any:
    if symbol == "~" and not is_logical(value):
        raise PredconfError("~ negates true and false only; for numbers write x == 0")
    if symbol in "!~":
        return compare("==", value if is_logical(value) else typed_like(numbers(value), [value]), 0)
    return keep_integer(
        typed_like(-numbers(value) if symbol == "-" else numbers(value), [value]), [value]
    )


def binary(symbol: str, left: Any, right: Any) -> Any:
    if symbol in ARITHMETIC:
        result = typed_like(ARITHMETIC[symbol](*operands([left, right])), [left, right])
        return result if symbol in ("/", "**") else keep_integer(result, [left, right])
    if symbol in _COMPARISONS:
        return compare(symbol, left, right)
    if symbol in ("&", "|"):
        return _logic(symbol == "|", left, right)
    return _is_in(left, right) if symbol == "%in%" else _sequence(left, right)


def _with_missing(truth: Any, missing_rows: Any) -> Any:
    return np.where(missing_rows, np.nan, truth) if missing_rows.any() else truth.astype(float)


def _logic(decisive: bool, left: Any, right: Any) -> Any:
    """Combine two conditions. One true decides an "or", and one false an "and", even beside NA."""
    a, b = operands([left, right])
    missing_a, missing_b = np.isnan(a), np.isnan(b)
    decided = ((a != 0) & ~missing_a) | ((b != 0) & ~missing_b) if decisive else (a == 0) | (b == 0)
    truth = _with_missing(decided == decisive, (missing_a | missing_b) & ~decided)
    return typed_like(truth, [left, right], logical=True)


def compare(symbol: str, left: Any, right: Any) -> Any:
    sides = [left, right]
    if any(isinstance(side, Factor | str) for side in sides):
        a, b = _comparable_codes(sides, ranked=symbol not in ("==", "!="))
    else:
        a, b = operands(sides)
    return typed_like(
        _with_missing(_COMPARISONS[symbol](a, b), np.isnan(a) | np.isnan(b)), sides, True
    )


def mismatch(sides: Sequence[Any]) -> str:
    """Describe the two sides, if they compare labels and have none in common."""
    fixed = [item for side in sides if not isinstance(side, Rows) for item in items_of(side)]
    labelled = any(isinstance(item, Factor | str) for item in (*sides, *fixed))
    if (
        not labelled
        or any(map(is_missing, fixed))
        or not any(isinstance(side, Rows) for side in sides)
    ):
        return ""
    left, right = (
        list(map(level_text, labels_of(side).levels if isinstance(side, Rows) else items_of(side)))
        for side in sides
    )
    apart = left and set(left).isdisjoint(right)
    return f"one side holds {quoted(left)} and the other {quoted(right)}" if apart else ""


def _comparable_codes(sides: list[Any], ranked: bool) -> list[Any]:
    """Turn labels into numbers that compare as the labels do."""
    places: dict[str, int] = {}
    if ranked:
        order = next((side for side in sides if isinstance(side, Factor) and side.ordered), None)
        if order is None or order.r_order:
            raise PredconfError(
                "labels have no order to compare by. Use == or %in%, or give one with "
                "ordered(x, levels=c(...))"
            )
        places = {level_text(level): place for place, level in enumerate(order.levels)}
        others = [side for side in sides if isinstance(side, Rows) and side is not order]
        if any(labels_of(side).levels != order.levels for side in others):
            raise PredconfError("the two sides have different levels")

    def place(level: Any) -> float:
        if is_missing(level):
            return np.nan
        if ranked and level_text(level) not in places:
            raise PredconfError(f"it has no level {level!r}; its levels are {quoted(places)}")
        return places.setdefault(level_text(level), len(places))

    found: list[Any] = []
    for side in sides:
        if isinstance(side, Rows):
            factor = labels_of(side)
            found.append(np.array([*map(place, factor.levels), np.nan])[factor.codes])
        elif len(items := items_of(side)) == 1:
            found.append(np.float64(place(items[0])))
        else:
            raise PredconfError("== takes one value. For several write x %in% c('a', 'b')")
    return found


def _is_in(value: Any, options: Any) -> Any:
    """This is R's %in%, whose answer is never missing."""
    if not isinstance(value, Rows):
        raise PredconfError("%in% needs a column on its left")
    items = items_of(options)
    missing_listed = any(map(is_missing, items))
    if isinstance(value, Column) and not any(isinstance(item, str) for item in items):
        found = np.isin(value.values, numbers(items)) | (np.isnan(value.values) & missing_listed)
    else:
        factor = labels_of(value)
        texts = {level_text(item) for item in items if not is_missing(item)}
        found = np.array(
            [*(level_text(level) in texts for level in factor.levels), missing_listed]
        )[factor.codes]
    return Column(found.astype(float), logical=True)


def _sequence(first: Any, last: Any) -> Any:
    """This is R's a:b, which counts from a to b."""
    if isinstance(first, Rows) or isinstance(last, Rows):
        raise PredconfError(
            "inside a call, a:b counts from a to b. Write a * b or interaction(a, b)"
        )
    start, stop = float(numbers(first)), float(numbers(last))
    steps = np.arange(check_length(abs(stop - start) + 1 + 1e-10)) * (1 if stop >= start else -1)
    return (int(start) if start.is_integer() else start) + steps
