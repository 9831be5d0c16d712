"""This module lists the columns of the data that might say which rows belong together."""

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

#: In a remedy, these stand for an array of groups that the user gave, and for the order of the
#: rows.
GIVEN_GROUPS = Code("groups")
ROW_NUMBERS = Code("range(len(data))")
_MOST_COLUMNS = 300
_SAMPLE = 200
_TIME_WORDS = re.compile(
    r"(?<![a-z])(t|time|timestamp|date|datetime|hour|day|week|month|quarter|year|yr|period|wave)"
    r"(?![a-z])"
)
_ISO_DATE = re.compile(r"\d{4}-\d\d")


@dataclass(frozen=True)
class Candidate:
    """This is a column, or a level of the index, that might give the rows' groups or times."""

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
        """This groups rows by value. It is None if any is missing, or a fraction and no time."""
        with suppress(TypeError, ValueError):  # cells that are lists
            if not self._named_as_time and np.any(_as_numbers(self._sample) % 1 > 0):
                return None
            codes, levels = self._levels
            return Grouping(codes, len(levels)) if codes.min() >= 0 else None
        return None

    @cached_property
    def numbers(self) -> Array | None:
        """These are the groups' labels, where those are numbers, even if they are held as text."""
        if self.adjusted or np.isnan(_as_numbers(self._sample)).any():
            return None
        numbers = _as_numbers(self._levels[1])
        return numbers if np.isfinite(numbers).all() else None

    @property
    def counts_copies(self) -> bool:
        """This says whether it holds the frequency weights, which follow from the outcome."""
        rows = self.design.table.source_rows
        if rows is None or self.values.dtype.kind not in "fiu":
            return False
        return np.array_equal(self.values.to_numpy(float, na_value=np.nan), np.bincount(rows)[rows])

    @property
    def _named_as_time(self) -> bool:
        return bool(_TIME_WORDS.search(words_of(self.name)))

    @cached_property
    def times(self) -> Grouping | None:
        """This is the rank of each row, where the column's name or values say that it is a time."""
        dated = self.values.dtype.kind == "M" or isinstance(self.values.dtype, pd.PeriodDtype)
        if not dated and self.values.dtype.kind not in "fiub":
            dated = any(_ISO_DATE.match(str(value)) for value in self._sample.iloc[:1])
        if not (dated or self._named_as_time) or self.groups is None:
            return None
        if (ordered := in_time_order(pd.Series(self._levels[1]))) is None:
            return None
        ranks, distinct = pd.factorize(ordered, sort=True)
        return Grouping(ranks[self.groups.codes], len(distinct))


def words_of(name: str) -> str:
    """Return a column's name in lower case, with a space between the words of camelCase."""
    return re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _as_numbers(values: Any) -> Array:
    return np.asarray(pd.to_numeric(np.asarray(values, object), errors="coerce"), float)


def _index_level(level: int) -> Code:
    return Code(f"data.index.get_level_values({level})")


def argument_values(design: Design, argument: Any) -> Any:
    """Return what the user would give `fit` for an argument of a remedy, which may be code."""
    if not isinstance(argument, Code):
        return argument
    table = design.table
    if argument == ROW_NUMBERS:
        return np.arange(table.given_rows)
    for level in range(0 if table.given_index is None else table.given_index.nlevels):
        if argument == _index_level(level):
            return table.given_index.get_level_values(level)  # type: ignore[union-attr]
    raise PredconfError(f"The data no longer have {argument.text}.")


def candidates_of(design: Design, confounds: Sequence[Confound]) -> Iterator[Candidate]:
    """Yield the levels of the index and the columns that might give groups or times.

    The outcome and the prediction are left out. So is a numeric confound, unless it is a time, or
    may be an identifier that entered the formula as a straight line.
    """
    table = design.table
    index = design.table.index
    if index is not None and (given := table.given_index) is not None:
        dated = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)
        for level, name in enumerate(
            index.names if dated or index.nlevels > 1 or not given.is_unique else ()
        ):
            values = pd.Series(index.get_level_values(level))
            argument = _index_level(level)
            yield Candidate(f"index{f' {name}' if name else ''}", argument, values, design)
    factors = {confound.name for confound in confounds if not confound.numeric}
    # An identifier that entered the formula as a straight line adjusts for nothing.
    codes = {
        confound.name
        for confound in confounds
        if confound.is_whole and confound.plain_terms and not confound.may_be_codes
    }
    numeric = {confound.name for confound in confounds if confound.numeric}
    names = [
        name for name in table.names if name not in design.variables or name in factors | numeric
    ]
    for name in names[:_MOST_COLUMNS]:
        with suppress(PredconfError):  # a repeated name
            candidate = Candidate(name, name, table.column(name), design, name in factors)
            if (name not in numeric - codes or candidate.times) and not candidate.counts_copies:
                yield candidate
