"""How a formula calls one of predconf's functions, and what the call remembers for new rows."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

from predconf._base import Array, PredconfError, quoted
from predconf._formula.rlang.values import Factor, as_factor

# R's names for arguments that Python cannot have, or that patsy names otherwise.
_SPELLINGS = {"from": "start", "Boundary": "boundary_knots", "object": "x"}

_Kept = TypeVar("_Kept")


@dataclass
class TransformState:
    """What one call learnt from the fitted rows. A function gets it as its argument `memory`."""

    learnt: dict[str, Any] = field(default_factory=dict)
    rows: Array | None = None  # a mask of the rows to learn from; None for all

    def once(self, key: str, compute: Callable[[], _Kept]) -> _Kept:
        """Computed on the fitted rows, and recalled on any others."""
        if key not in self.learnt:
            self.learnt[key] = compute()
        kept: _Kept = self.learnt[key]
        return kept

    def factor(self, values: Any, key: str = "levels", unused: bool = False) -> Factor:
        """With the levels that occurred in the fitted rows, and if asked the unused ones too."""
        factor = as_factor(values)
        if key in self.learnt:
            return factor.coded_as(self.learnt[key])
        factor = factor if unused else factor.compact()
        self.learnt[key] = factor.without_rows()
        return factor


@cache
def _parameters(function: Callable[..., Any]) -> tuple[list[str], list[str], list[str], bool, bool]:
    """Those by position, by name only and required; if it takes more of them, and a memory."""
    listed = inspect.signature(function).parameters
    own = [x for x in listed.values() if x.name != "memory"]
    return (
        [x.name for x in own if x.kind is x.POSITIONAL_OR_KEYWORD],
        [x.name for x in own if x.kind is x.KEYWORD_ONLY],
        [x.name for x in own if x.kind is x.POSITIONAL_OR_KEYWORD and x.default is x.empty],
        any(x.kind is x.VAR_POSITIONAL for x in own),
        "memory" in listed,
    )


def invoke(
    function: Callable[..., Any],
    arguments: Sequence[tuple[str | None, Any]],
    memory: TransformState,
) -> Any:
    """Arguments are matched as in R: by full name, by the start of a name, then by position.

    A parameter has R's name, in lower case and with underscores for dots.
    """
    positional, by_name, required, variadic, remembers = _parameters(function)
    named = {key: value for key, value in arguments if key is not None}
    spelt = {key: _SPELLINGS.get(key, key.replace(".", "_")) for key in named}
    bound = {}
    for key in sorted(named, key=lambda key: spelt[key] not in positional + by_name):
        matches = [x for x in positional + by_name if x == spelt[key]]
        matches = matches or [x for x in positional if x.startswith(spelt[key]) and x not in bound]
        if len(matches) != 1 or matches[0] in bound:
            known = quoted((x.replace("_", ".") for x in positional + by_name), 12) or "unnamed"
            problem = "an ambiguous" if matches else "no"
            raise PredconfError(f"it has {problem} argument {key!r}; its arguments are {known}")
        bound[matches[0]] = named[key]
    rest = [value for key, value in arguments if key is None]
    free = [name for name in positional if name not in bound]
    if len(rest) > len(free) and not variadic:
        raise PredconfError(f"it takes at most {len(positional)} unnamed arguments")
    bound |= dict(zip(free, rest, strict=False))
    if absent := [name for name in required if name not in bound]:
        raise PredconfError(f"it needs the argument {absent[0]!r}")
    if remembers:
        bound["memory"] = memory
    return function(*rest, **bound) if variadic else function(**bound)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, int | float) or value not in (0, 1):
        raise PredconfError(f"{name} must be TRUE or FALSE")
    return bool(value)
