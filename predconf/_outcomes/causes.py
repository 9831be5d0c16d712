"""This module reads the status in Surv(): the censored value, the event and its competitors."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from predconf._base import Array, PredconfError, quoted
from predconf._core.findings import Finding, found
from predconf._design.design import Design
from predconf._formula.rlang.levels import collation_key, level_codes, level_text
from predconf._formula.rlang.values import Factor, Survival
from predconf._formula.syntax.nodes import Node, call, spell

_MOST_VALUES = 20
_MEANS_CENSORED = re.compile(r"0|(right.?)?cens.*|alive|none|no.?event|event.?free", re.IGNORECASE)


class Causes(NamedTuple):
    """These are the labels of a status, by what each one means."""

    censored: Any
    event: Any
    competing: list[Any]


def status_node(design: Design) -> Node | None:
    """Return the syntax tree of the status in Surv(), or None where it has none."""
    arguments = design.formula.trees[design.formula.outcome].arguments
    named = {key: node for key, node in arguments if key}
    unnamed = iter(node for key, node in arguments if not key)
    _, second, third = (
        named.get(name) or next(unnamed, None) for name in ("time", "time2", "event")
    )
    return third or second


def _status_text(design: Design) -> str:
    node = status_node(design)
    return "the status" if node is None else node.text


def _as_first_level(status: str, level: Any) -> str:
    """Write the R expression that makes this level of the status its first."""
    return f"relevel(factor({status}), ref={level_text(level)!r})"


def _states_its_order(node: Node | None) -> bool:
    """Say whether the formula itself states which level comes first."""
    if node is None or node.function not in ("relevel", "factor", "ordered"):
        return False
    return any(key in (None, "ref", "levels") for key, _ in node.arguments[1:])


def _could_be_causes(levels: list[Any]) -> bool:
    numbers = (level for level in levels if isinstance(level, int | float))
    return len(levels) <= _MOST_VALUES and all(
        number >= 0 and number == round(number) for number in numbers
    )


def _censored_level(status: Factor, node: Node | None) -> Any:
    """Return R's first level, or None where it may be first by an accident of sorting."""
    levels = status.r_order or status.levels
    named = [level for level in levels if _MEANS_CENSORED.fullmatch(level_text(level))]
    if _states_its_order(node):
        return status.levels[0]
    if named:
        return levels[0] if levels[0] in named else None
    texts = [str(level) for level in levels]
    numbers = all(isinstance(level, int | float) for level in levels)
    by_accident = texts in (sorted(texts), sorted(texts, key=collation_key))
    return None if by_accident or (numbers and levels == sorted(levels)) else levels[0]


def _likely_censored(levels: list[Any], codes: Array, stop: Array) -> Any:
    """Guess the censored level for advice, from its label or from the longest times."""
    named = [level for level in levels if _MEANS_CENSORED.fullmatch(level_text(level))]
    counts = np.bincount(codes[stop >= np.quantile(stop, 0.9)])
    return named[0] if named else levels[counts.argmax()]


def single_event(design: Design, times: Survival) -> Array:
    """Return each row's 0 or 1 for the event, where no cause was named."""
    if times.event is not None:
        return times.event
    status = _status_text(design)
    levels = times.status.compact().levels
    problem = (
        f"In {design.outcome_name}, the event must be coded 0/1, 1/2 or true/false, but holds "
        f"{quoted(levels)}."
    )
    if len(levels) < 3 or not _could_be_causes(levels):
        raise PredconfError(
            f"{problem} Say which value is the event, as in Surv(time, {status} == {levels[-1]!r})."
        )
    raise PredconfError(
        f"{problem} If these are competing events, name the one of interest, as in "
        f'cause={levels[1]!r}. Then family="cox" models its rate among those who are still free '
        'of every event, and family="finegray" its cumulative incidence. If the other values all '
        f"mean a censored time, write {status} == {levels[1]!r}."
    )


def several_events(design: Design, times: Survival, cause: Any) -> tuple[Array, Array, Causes]:
    """Return each row's 0 or 1 for the cause, its competing cause or 0, and the labels."""
    status = times.status
    text = _status_text(design)
    levels = times.status.levels
    if hidden := _hidden_status(design, times):
        raise PredconfError(
            f"{text} hides the competing events, as it turns them into censored times. Give "
            f"{spell(hidden[0])} itself to Surv(), and name the event in cause=."
        )
    if not _could_be_causes(levels):
        raise PredconfError(
            f"In {design.outcome_name}, the status must be labels or whole numbers from 0, at most "
            f"{_MOST_VALUES} of them, but holds {quoted(levels)}."
        )
    if cause is None:
        raise PredconfError(
            f"Name the event of interest with cause=. The values of {text} are {quoted(levels)}."
        )
    wanted = level_text(cause.item() if isinstance(cause, np.generic) else cause)
    event = next((level for level in levels if wanted in (level_text(level), str(level))), None)
    if event is None:
        raise PredconfError(f"cause={cause!r} is not a value of {text}: {quoted(levels)}.")
    censored = _censored_level(status, status_node(design))
    if censored is None:
        likely = _likely_censored(levels, status.codes, times.stop)
        listed = ", ".join(map(repr, [0, *levels]))
        raise PredconfError(
            f"It is not clear which value of {text} means a censored time: {quoted(levels)}. That "
            f"must be 0, or the first level. If it is {likely!r}, write "
            f"{_as_first_level(text, likely)}. If no time is censored, write "
            f"factor({text}, levels=c({listed}))."
        )
    if censored == event:
        raise PredconfError(
            f"cause={cause!r} is the value of {text} that means a censored time, as 0 or the first "
            f"level does. The events are {quoted(level for level in levels if level != censored)}."
        )
    others = [level for level in levels if level not in (censored, event)]
    numbers = np.array(
        [others.index(level) + 1 if level in others else 0 for level in levels], np.int8
    )
    y = 1.0 * (status.codes == levels.index(event))
    return y, numbers[status.codes], Causes(censored, event, others)


def _hidden_status(design: Design, times: Survival) -> tuple[str, Factor] | None:
    """Return the column behind a condition such as status == 1, if it merges non-events."""
    node = status_node(design)
    if node is None or times.event is None:
        return None
    names = {part.value for part in node.walk() if part.kind in ("name", "quoted")}
    names &= set(design.variables)
    if len(names) != 1 or node.kind in ("name", "quoted"):
        return None
    name = names.pop()
    column = Factor(*level_codes(design.variables[name].to_numpy()))
    several = len(np.unique(column.codes[times.event == 0])) > 1
    return (name, column) if several and _could_be_causes(column.levels) else None


def censored_competitors(design: Design, times: Survival) -> list[Finding]:
    """Find a condition that may censor competing events, and the call that keeps them."""
    if not (hidden := _hidden_status(design, times)):
        return []
    name, column = hidden
    node = status_node(design)
    assert node is not None and times.event is not None
    free = times.event == 0
    levels = column.levels
    events, others = (
        [levels[code] for code in np.unique(column.codes[rows])] for rows in (~free, free)
    )
    left = Factor(column.codes[free], levels).compact()
    censored = _likely_censored(left.levels, left.codes, times.stop[free])
    status = spell(name)
    if len(events) > 1:
        as_text = f"as.character({status})" if isinstance(events[0], str) else status
        status = f"ifelse({node.text}, {events[0]!r}, {as_text})"
    if censored != 0:
        status = _as_first_level(status, censored)
    tree = design.formula.trees[design.formula.outcome]
    arguments = [
        (key, argument._replace(text=status) if argument is node else argument)
        for key, argument in tree.arguments
    ]
    right = design.text.split("~", 1)[1].strip()
    remedy = {"formula": f"{call(tree.children[0], arguments).text} ~ {right}", "cause": events[0]}
    competing = [level for level in others if level != censored]
    return [
        found("censored_competitors", name=name, values=competing, censored=censored, remedy=remedy)
    ]
