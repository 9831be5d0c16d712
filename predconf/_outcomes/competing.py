"""This module holds what the cause-specific and the Fine–Gray model share."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from predconf._base import Array
from predconf._core.findings import Finding
from predconf._design.design import Design
from predconf._formula.rlang.values import Survival
from predconf._outcomes.base import Family
from predconf._outcomes.causes import Causes, several_events
from predconf._outcomes.cox import Cox


@dataclass(frozen=True, kw_only=True, eq=False)
class Competing(Cox):
    """This outcome is a time to one of several events, of which each rules out the others.

    y is 1 where the row ends in the cause of interest.
    """

    competing: Array  # the place of a row's cause in `causes.competing`, from 1; otherwise 0
    causes: Causes

    row_fields = (*Cox.row_fields, "competing")
    supports = Cox.supports | {"cause="}

    @classmethod
    def _read_status(cls, design: Design, times: Survival, family: Family) -> dict[str, Any]:
        y, competing, causes = several_events(design, times, family.cause)
        return {"y": y, "competing": competing, "causes": causes}

    def _fields_of(self, kind: type[Cox]) -> dict[str, Any]:
        """Return the arguments that make an outcome of another class from these rows."""
        return {item.name: getattr(self, item.name) for item in fields(kind)} | {"sorted_times": []}

    def _cox_model_of(self, ending: Array) -> Cox:
        """Return the Cox outcome whose event is marked by `ending`, such as a competing cause.

        It lacks the offset, which belongs to the cause of interest.
        """
        return replace(Cox(**self._fields_of(Cox)), y=1.0 * ending, offset=None)

    @property
    def censored(self) -> Array:
        return (self.y == 0) & (self.competing == 0)

    @property
    def balanced_on(self) -> Array:
        return self.y.astype(int) + 2 * (self.competing > 0)

    def risk_warnings(self, design: Design) -> list[Finding]:
        return []

    @property
    def _other_endings(self) -> str:
        causes = self.causes
        count = np.count_nonzero(self.competing)
        present = ", ".join(
            repr(causes.competing[place - 1]) for place in np.unique(self.competing) if place
        )
        competing = f"{count:,} rows have a competing one ({present})"
        return (
            f" The event is {causes.event!r}; {competing if count else 'none competes with it'}, "
            f"and {self.censored.sum():,} are censored ({causes.censored!r})."
        )
