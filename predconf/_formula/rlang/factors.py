"""These are R's functions that make factors and text, or turn them into numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, check_count, quoted
from predconf._core.limits import MAX_COLUMNS
from predconf._formula.rlang.calls import TransformState, check_flag
from predconf._formula.rlang.levels import level_text
from predconf._formula.rlang.values import Factor
from predconf._formula.rlang.vectors import (
    Column,
    Rows,
    as_text,
    is_logical,
    is_missing,
    items_of,
    keep_integer,
    labels_of,
    numbers,
    operands,
    text_factor,
    typed_like,
)

_MISSING_LEVEL = "<NA>"


def place_of(factor: Factor, level: Any) -> int:
    """Return the position of a level among a factor's levels."""
    for place, known in enumerate(factor.levels):
        if level_text(level) in (level_text(known), str(known)):
            return place
    raise PredconfError(f"it has no level {level!r}; its levels are {quoted(factor.levels)}")


def with_levels(factor: Factor, levels: Any) -> Factor:
    """Give a factor these levels in this order. Rows with any other become missing."""
    wanted = [level for level in items_of(levels) if not is_missing(level)]
    places = {level_text(level): place for place, level in enumerate(wanted)}
    if len(places) < len(wanted):
        raise PredconfError("levels= lists a level twice")
    found = [places.get(level_text(level), places.get(str(level), -1)) for level in factor.levels]
    if factor.levels and all(isinstance(level, bool) for level in factor.levels) and max(found) < 0:
        found = [places.get(str(int(level)), -1) for level in factor.levels]
    for level, place in zip(factor.levels, found, strict=True):
        if place >= 0:
            wanted[place] = level
    return Factor(np.array([*found, -1])[factor.codes], wanted, ordered=factor.ordered)


def _relabelled(factor: Factor, labels: Any) -> Factor:
    """Rename the levels in order. Levels that get the same label are merged."""
    names = [level_text(label) for label in items_of(labels)]
    count = len(factor.levels)
    if len(names) == 1 < count:
        names = [f"{names[0]}{place + 1}" for place in range(count)]
    if len(names) != count:
        raise PredconfError(
            f"it has {len(names)} labels for the {count} levels {quoted(factor.levels)}"
        )
    codes, levels = pd.factorize(np.array(names, dtype=object))
    return Factor(np.append(codes, -1)[factor.codes], list(levels), ordered=factor.ordered)


def _check_order(factor: Factor) -> None:
    """Refuse a factor of text whose levels R and Python would sort differently."""
    if factor.r_order:
        raise PredconfError(
            f"it depends on the order of the levels, which is {quoted(factor.levels)} in Python "
            f"but {quoted(factor.r_order)} in R. Give the order with factor(x, levels=c(...))"
        )


def factor(
    x: Any,
    levels: Any = None,
    labels: Any = None,
    exclude: Any = np.nan,
    ordered: Any = None,
    *,
    state: TransformState,
) -> Factor:
    given = labels_of(x)
    excluded = [] if exclude is None else items_of(exclude)
    # As in R, missing values are a level unless they are excluded, or left out of the levels.
    if not any(map(is_missing, excluded)):
        given = add_na(given, ifany=True, state=state)
        if levels is not None:
            levels = [_MISSING_LEVEL if is_missing(level) else level for level in items_of(levels)]
    result = state.factor(given) if levels is None else with_levels(given, levels)
    if unwanted := {level_text(level) for level in excluded if not is_missing(level)}:
        kept = with_levels(
            result, [level for level in result.levels if level_text(level) not in unwanted]
        )
        result = replace(kept, sorted_from=result.sorted_from)
    if labels is not None:
        _check_order(result)
        result = _relabelled(result, labels)
    ordered = given.ordered if ordered is None else check_flag("ordered", ordered)
    return replace(result, ordered=ordered, text=False, reference=0, contrast=None)


def ordered(x: Any, levels: Any = None, labels: Any = None, *, state: TransformState) -> Factor:
    return factor(x, levels, labels, ordered=True, state=state)


def add_na(x: Any, ifany: Any = False, *, state: TransformState) -> Factor:
    """Make missing values a level of their own, as R's addNA() does."""
    given = labels_of(x)
    missing_rows = given.codes < 0
    if not state.once("has missing values", missing_rows.any) and check_flag("ifany", ifany):
        return given
    codes = np.where(missing_rows, len(given.levels), given.codes)
    return Factor(codes, [*given.levels, _MISSING_LEVEL], ordered=given.ordered)


def relevel(x: Any, ref: Any, *, state: TransformState) -> Factor:
    given = state.factor(labels_of(x), unused=True)
    count = len(given.levels)
    if isinstance(ref, bool | str) or not isinstance(x, Factor) or x.text:
        # R takes only factors, and a number as a position. For other columns it is the value.
        return given.with_first(place_of(given, ref))
    position = check_count("ref, as a position among the levels,", ref, 1, 10**9) - 1
    named = [
        place for place, level in enumerate(given.levels) if level_text(level) == level_text(ref)
    ]
    if position >= count:
        return given.with_first(place_of(given, ref))
    if named and named != [position]:
        raise PredconfError(
            f"ref={ref} could be that level or, as in R, the level at that position. "
            f"Write ref='{ref}' or ref='{given.levels[position]}'"
        )
    _check_order(given)
    return given.with_first(position)


def crossed(factors: Sequence[Factor], separator: str = ", ", lexical: bool = True) -> Factor:
    """Make a level for each combination that occurs. If `lexical`, the last varies fastest."""
    result = factors[0]
    for other in factors[1:]:
        slow, fast = (result, other) if lexical else (other, result)
        count = len(fast.levels)
        missing_rows = (slow.codes < 0) | (fast.codes < 0)
        joint = np.where(missing_rows, np.nan, slow.codes * count + fast.codes)
        codes, found = pd.factorize(joint, sort=True)
        pairs = [
            (slow.levels[code // count], fast.levels[code % count]) for code in found.astype(int)
        ]
        names = [separator.join(map(level_text, pair if lexical else pair[::-1])) for pair in pairs]
        if len(set(names)) < len(names):
            raise PredconfError(f"different combinations get one name when joined by {separator!r}")
        result = Factor(codes, names)
    return result


def interaction(
    *variables: Any, drop: Any = False, sep: str = ".", lex_order: Any = False
) -> Factor:
    if not variables:
        raise PredconfError("it needs variables, as in interaction(site, sex)")
    return crossed(list(map(labels_of, variables)), sep, check_flag("lex.order", lex_order))


def cut(
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
    dig_lab: Any = 3,
    ordered_result: Any = False,
    *,
    state: TransformState,
) -> Rows:
    if not isinstance(x, Column) or x.logical or x.values.ndim != 1:
        raise PredconfError("it needs one numeric variable")
    right = check_flag("right", right)
    closed = check_flag("include.lowest", include_lowest)
    points = state.once("breaks", lambda: _cut_points(x.values, numbers(items_of(breaks))))
    codes = np.searchsorted(points, x.values, side="left" if right else "right") - 1
    if closed:
        codes[x.values == points[0 if right else -1]] = 0 if right else len(points) - 2
    codes[codes >= len(points) - 1] = -1
    if labels is False:
        return Column(np.where(codes < 0, np.nan, codes + 1))
    names = _interval_names(points, check_count("dig.lab", dig_lab, 1, 17), right, closed)
    result = Factor(codes, names, ordered=check_flag("ordered_result", ordered_result))
    if labels is not None and len(items_of(labels)) != len(names):
        raise PredconfError(f"it has {len(names)} intervals, but {len(items_of(labels))} labels")
    return result if labels is None else _relabelled(result, labels)


def _cut_points(values: Array, breaks: Any) -> Array:
    """Return the sorted breaks, or R's equal intervals where `breaks` is their number."""
    if np.ndim(breaks):
        check_count("the number of breaks", len(breaks), 2, MAX_COLUMNS)
        points = np.sort(breaks[~np.isnan(breaks)])
    else:
        count = check_count("the number of intervals", float(breaks), 2, MAX_COLUMNS)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        points = np.linspace(low, high, count + 1)
        points[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    if len(points) < 2 or not np.all(points[1:] > points[:-1]):
        raise PredconfError(f"its breaks are not distinct: {quoted(points)}. Use fewer")
    return points


def _interval_names(points: Array, fewest_digits: int, right: bool, closed: bool) -> list[str]:
    """Name the intervals as R's cut() does, with enough digits to tell the breaks apart."""
    for digits in range(fewest_digits, 18):
        shown = [f"{point + 0:.{digits}g}".replace("inf", "Inf") for point in points]
        if len(set(shown)) == len(shown):
            break
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(shown)]
    if closed:
        end = 0 if right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return names


def ifelse(test: Any, yes: Any, no: Any) -> Any:
    branches = [yes, no]
    # With one condition for all rows, R would repeat the first row's value.
    if not isinstance(test, Column) and any(isinstance(branch, Rows | str) for branch in branches):
        raise PredconfError("its condition must be true or false for each row")
    if not any(isinstance(branch, Factor | str) for branch in branches):
        condition, *options = operands([test, yes, no])
        chosen = np.where(np.isnan(condition), np.nan, np.where(condition != 0, *options))
        # As in R, the type comes from the branches; one that is NA leaves it to the other.
        result = typed_like(chosen, [test, yes, no], logical=all(map(is_logical, branches)))
        return keep_integer(result, branches)
    if any(isinstance(branch, Factor) and not branch.text for branch in branches):
        raise PredconfError(
            "R would put a factor's codes in place of its labels. Write as.character(x)"
        )
    texts: list[str] = []
    codes: list[Any] = []
    for branch in branches:
        if isinstance(branch, Rows):
            part = as_text(branch)
            codes.append(np.where(part.codes < 0, -1, part.codes + len(texts)))
            texts += part.levels
        elif len(items := items_of(branch)) != 1:
            raise PredconfError("each branch must be one value, or a value for each row")
        else:
            codes.append(-1 if is_missing(items[0]) else len(texts))
            texts.append(level_text(items[0]))
    chosen = np.where(np.isnan(test.values), -1, np.where(test.values != 0, codes[0], codes[1]))
    return text_factor(chosen, texts).compact()


def as_numeric(x: Any, *, state: TransformState) -> Any:
    """Return a factor's codes from 1, as R does, or the numbers that text spells."""
    if not isinstance(x, Factor):
        return typed_like(numbers(x), [x])
    if x.text:
        texts = pd.Series(map(level_text, x.levels), dtype=object)
        spelt = pd.to_numeric(texts, errors="coerce").to_numpy(float)
        if len(words := texts[np.isnan(spelt)]):
            raise PredconfError(
                f"{quoted(words, 3)} is no number. For codes write as.numeric(factor(x))"
            )
        return Column(np.append(spelt, np.nan)[x.codes])
    coded = state.factor(x, unused=True)
    _check_order(coded)
    return Column(np.where(coded.codes < 0, np.nan, coded.codes + 1))


def as_integer(x: Any, *, state: TransformState) -> Any:
    return typed_like(np.trunc(numbers(as_numeric(x, state=state))) + 0, [x])


def as_logical(x: Any) -> Any:
    values = numbers(x)
    return typed_like(np.where(np.isnan(values), np.nan, values != 0), [x], logical=True)
