"""This module gives a table of fits the columns ``pvalue_checked`` and ``finding``.

They hold each fit's p-value after any corrections, and its status, such as "survives". "Format 1"
and "format 2" are earlier versions of the format in which results are stored.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.concluded_fit import ConcludedFit
from predconf._core.conclusion import ALPHA
from predconf._core.hypothesis import HypothesisTest, LearnedTest
from predconf._present.text import phrases
from predconf._storage import Deferred, Storable

_COLUMNS = ["pvalue_checked", "finding"]


def checked_rows(fits: Mapping[Any, ConcludedFit]) -> Deferred[dict[Any, tuple[float, str]]]:
    """Give each fit's corrected p-value and status, which take time if it is not corrected."""

    def rows() -> dict[Any, tuple[float, str]]:
        answers = {name: fit.checked() for name, fit in fits.items()}
        return {name: (answer.test.pvalue, answer.status) for name, answer in answers.items()}

    return Deferred(rows)


def with_checked(frame: pd.DataFrame, rows: Mapping[Any, tuple[float, str]]) -> pd.DataFrame:
    """Return a copy of the table with the two columns. Format 1 stored no such rows."""
    if not rows:
        return frame.copy()
    each = [rows.get(name, (np.nan, "not checked")) for name in frame.index]
    return pd.concat([frame, pd.DataFrame(each, frame.index, _COLUMNS)], axis=1)


@dataclass(frozen=True)
class _Standing(Storable, kind="standing"):
    """Format 2 stored this for each fit: its own test, and those for a shape that it misses."""

    own: HypothesisTest  # of the formula as typed
    checked: HypothesisTest | None = None  # gives pvalue_checked; None if the fit was not checked
    learned: LearnedTest | None = None  # adjusts for a shape that was estimated from the data

    @property
    def row(self) -> tuple[float, str]:
        pvalue = self.checked.pvalue if self.checked else np.nan
        if not self.own.pvalue <= ALPHA:
            return pvalue, "no test" if self.own.reason else "not significant"
        if self.learned is None:
            return pvalue, "significant" if self.checked else "not checked"
        return pvalue, "survives" if pvalue <= ALPHA else "explained"

    @property
    def sentences(self) -> list[str]:
        if self.checked and self.learned:
            return [
                "The formula misses a shape of the confounds. After the learned test, "
                f"{phrases.percent(self.learned.increment)} remains "
                f"({phrases.state_test(self.checked)}). The numbers above are as typed."
            ]
        missed = "The formula misses a shape of the confounds, which may explain the finding."
        return [] if self.checked else [missed]


def without_standings(record: dict[str, Any]) -> dict[str, Any]:
    """Convert the record of a table of fits from format 2."""
    if "_standings" not in record:
        return record
    standings = record.pop("_standings").value
    return record | {
        "_checked": Deferred.known({name: standing.row for name, standing in standings.items()}),
        "_corrections": {name: standing.sentences for name, standing in standings.items()},
    }
