"""The columns of the data that might say which rows belong together."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.checks.confounds import Confound
from predconf._base import Array, PredconfError
from predconf._core.findings import Code
from predconf._design.design import Design
from predconf._fit.grouping import Grouping
from predconf._model.groupings import in_time_order

_MOST_COLUMNS = 300
_SAMPLE = 200
_TIME_WORDS = re.compile(
    r"(?<![a-z])(t|time|timestamp|date|datetime|hour|day|week|month|quarter|year|yr|period|wave)"
    r"(?![a-z])"
)
_ISO_DATE = re.compile(r"\d{4}-\d\d")


@dataclass(frozen=True)
class Candidate:
    name: str
    #: The value of `groups` or `time` that stands for it.
    argument: str | Code
    values: pd.Series  # of the whole table
    design: Design
    #: Whether the formula gives each of its levels an intercept already.
    adjusted: bool = False

    @cached_property
    def _sample(self) -> pd.Series:
        return self.values.iloc[:: -(-len(self.values) // _SAMPLE)].dropna().astype(object)

    @cached_property
    def _levels(self) -> tuple[Array, Any]:
        whole = self.design.nobs == len(self.values)
        return pd.factorize(self.values if whole else self.values[self.design.used])

    @cached_property
    def groups(self) -> Grouping | None:
        """None for fractions, unless they are times, and for a column with gaps."""
        with suppress(TypeError, ValueError):  # cells that are lists
            if not self._named_as_time and np.any(_as_numbers(self._sample) % 1 > 0):
                return None
            codes, levels = self._levels
            return Grouping(codes, len(levels)) if codes.min() >= 0 else None
        return None

    @cached_property
    def numbers(self) -> Array | None:
        """Of the groups, where their labels are numbers. A column of text may hold those too."""
        if self.adjusted or np.isnan(_as_numbers(self._sample)).any():
            return None
        numbers = _as_numbers(self._levels[1])
        return numbers if np.isfinite(numbers).all() else None

    @property
    def _named_as_time(self) -> bool:
        return bool(_TIME_WORDS.search(re.sub("(?<=[a-z])(?=[A-Z])", " ", self.name).lower()))

    @cached_property
    def times(self) -> Grouping | None:
        """The rank of each row, where the column's name or values say that it is a time."""
        dated = self.values.dtype.kind == "M" or isinstance(self.values.dtype, pd.PeriodDtype)
        if not dated and self.values.dtype.kind not in "fiub":
            dated = any(_ISO_DATE.match(str(x)) for x in self._sample.iloc[:1])
        if not (dated or self._named_as_time) or self.groups is None:
            return None
        if (ordered := in_time_order(pd.Series(self._levels[1]))) is None:
            return None
        ranks, distinct = pd.factorize(ordered, sort=True)
        return Grouping(ranks[self.groups.codes], len(distinct))


def _as_numbers(values: Any) -> Array:
    return np.asarray(pd.to_numeric(np.asarray(values, object), errors="coerce"), float)


def candidates_of(design: Design, confounds: Sequence[Confound]) -> Iterator[Candidate]:
    """The index and the columns, but for the outcome, the prediction and measured confounds."""
    table, index = design.table, design.table.index
    if index is not None and table.source_rows is None:
        dated = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)
        for level, name in enumerate(
            index.names if dated or index.nlevels > 1 or not index.is_unique else ()
        ):
            values = pd.Series(index.get_level_values(level))
            argument = Code(f"data.index.get_level_values({level})")
            yield Candidate(f"index{f' {name}' if name else ''}", argument, values, design)
    factors = {x.name for x in confounds if not x.numeric}
    # An identifier that entered the formula as a straight line adjusts for nothing.
    codes = {x.name for x in confounds if x.is_whole and x.plain_terms and not x.may_be_codes}
    numeric = {x.name for x in confounds if x.numeric}
    names = [x for x in table.names if x not in design.variables or x in factors | numeric]
    for name in names[:_MOST_COLUMNS]:
        with suppress(PredconfError):  # a repeated name
            candidate = Candidate(name, name, table.column(name), design, name in factors)
            if name not in numeric - codes or candidate.times:
                yield candidate
