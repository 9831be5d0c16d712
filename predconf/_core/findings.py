"""This module holds what an analysis found, as data. `_present.text.sentences` words each code."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from predconf._storage import Storable


@dataclass(frozen=True)
class Finding(Storable, kind="finding"):
    """A finding is a code, such as "few_events", with the values that its sentence quotes.

    Results store these, so later releases must still know each code and the names of its values.
    """

    code: str
    values: Mapping[str, Any] = field(default_factory=dict)


def found(code: str, /, **values: Any) -> Finding:
    """Make a finding from its code and values."""
    return Finding(code, values)


@dataclass(frozen=True)
class Rows(Storable, kind="rows"):
    """These are rows of the user's data that a finding points to. Positions count from 0."""

    positions: list[int]
    labels: list[Any] | None = None  # their index, where it is unique
    outcome: str | None = None  # a column of the outcome, where a missing value drops a row

    def _record(self) -> dict[str, Any]:
        # Labels may be patients' identifiers, which a shared result must not carry.
        return {"positions": self.positions, "outcome": self.outcome}


@dataclass(frozen=True)
class Verdict(Storable, kind="verdict"):
    """A verdict is the result of one check of an assumption.

    One that is not flagged has a finding only if the check could not be made.
    """

    pvalue: float = np.nan
    flagged: bool = False
    finding: Finding | None = None


@dataclass(frozen=True)
class Code(Storable, kind="code"):
    """This marks an argument in a remedy as Python source, so that it is not quoted as a name."""

    text: str
