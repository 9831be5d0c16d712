"""This module matches a formula's arguments to a function, and keeps its state for new rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from inspect import Parameter, signature
from typing import Any, NamedTuple, TypeVar

from predconf._base import Array, PredconfError, quoted
from predconf._formula.rlang.values import Factor, as_factor

# R's names for arguments that Python cannot have, or that patsy names otherwise.
_SPELLINGS = {"from": "start", "Boundary": "boundary_knots", "object": "x"}

_Kept = TypeVar("_Kept")


@dataclass
class TransformState:
    """This holds what one call learnt from the fitted rows, such as knots or levels.

    A function gets it as its argument `state`.
    """

    learnt: dict[str, Any] = field(default_factory=dict)
    rows: Array | None = None  # a mask of the rows to learn from; None for all

    def once(self, key: str, compute: Callable[[], _Kept]) -> _Kept:
        """Compute a value on the fitted rows, and recall it on any others."""
        if key not in self.learnt:
            self.learnt[key] = compute()
        kept: _Kept = self.learnt[key]
        return kept

    def factor(self, values: Any, key: str = "levels", unused: bool = False) -> Factor:
        """Code values by the levels that occurred in the fit. `unused` keeps the others too."""
        factor = as_factor(values)
        if key in self.learnt:
            return factor.coded_as(self.learnt[key])
        factor = factor if unused else factor.compact()
        self.learnt[key] = factor.without_rows()
        return factor


class _Parameters(NamedTuple):
    """These are a function's parameters, sorted by how a formula may give them."""

    positional: list[str]
    by_name: list[str]
    required: list[str]
    variadic: bool  # it takes any number of unnamed arguments
    takes_state: bool


@cache
def _parameters(function: Callable[..., Any]) -> _Parameters:
    listed = signature(function).parameters
    kinds = {name: parameter.kind for name, parameter in listed.items() if name != "state"}
    positional = [name for name in kinds if kinds[name] is Parameter.POSITIONAL_OR_KEYWORD]
    return _Parameters(
        positional,
        by_name=[name for name in kinds if kinds[name] is Parameter.KEYWORD_ONLY],
        required=[name for name in positional if listed[name].default is Parameter.empty],
        variadic=Parameter.VAR_POSITIONAL in kinds.values(),
        takes_state="state" in listed,
    )


def invoke(
    function: Callable[..., Any],
    arguments: Sequence[tuple[str | None, Any]],
    state: TransformState,
) -> Any:
    """Call a function, matching arguments as R does: by name, start of a name, then position.

    A parameter has R's name, in lower case and with underscores for dots.
    """
    positional, by_name, required, variadic, takes_state = _parameters(function)
    named = {key: value for key, value in arguments if key is not None}
    spelt = {key: _SPELLINGS.get(key, key.replace(".", "_")) for key in named}
    bound = {}
    for key in sorted(named, key=lambda key: spelt[key] not in positional + by_name):
        matches = [name for name in positional + by_name if name == spelt[key]]
        matches = matches or [
            name for name in positional if name.startswith(spelt[key]) and name not in bound
        ]
        if len(matches) != 1 or matches[0] in bound:
            known = (
                quoted((name.replace("_", ".") for name in positional + by_name), 12) or "unnamed"
            )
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
    if takes_state:
        bound["state"] = state
    return function(*rest, **bound) if variadic else function(**bound)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, int | float) or value not in (0, 1):
        raise PredconfError(f"{name} must be TRUE or FALSE")
    return bool(value)
