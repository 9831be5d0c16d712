"""What the analysis found, as data. `_present.text.sentences` puts each code into words."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from predconf._storage import Storable


@dataclass(frozen=True)
class Finding(Storable, kind="finding"):
    """Results store these, so a code and the names of its values must stay readable."""

    code: str
    values: Mapping[str, Any] = field(default_factory=dict)


def found(code: str, /, **values: Any) -> Finding:
    return Finding(code, values)


@dataclass(frozen=True)
class Rows(Storable, kind="rows"):
    """Rows of the user's data that a finding points to. Positions count from 0."""

    positions: list[int]
    labels: list[Any] | None = None  # their index, where it is unique
    outcome: str | None = None  # a column of the outcome, whose gaps would drop them

    def _record(self) -> dict[str, Any]:
        # Labels may be patients' identifiers, which a shared result must not carry.
        return {"positions": self.positions, "outcome": self.outcome}


@dataclass(frozen=True)
class Verdict(Storable, kind="verdict"):
    """The result of one check. One that is not flagged has a finding if it could not be made."""

    pvalue: float = np.nan
    flagged: bool = False
    finding: Finding | None = None


@dataclass(frozen=True)
class Code(Storable, kind="code"):
    """An argument in a remedy that is an expression, and not a column's name."""

    text: str
