"""This module finds what each name in a formula stands for, and reads those that are columns."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from predconf._base import PredconfError
from predconf._design.table import Table
from predconf._formula.rlang.cleaning import clean, holds_whole_numbers, looks_like_dates
from predconf._formula.rlang.values import Factor
from predconf._formula.rlang.vectors import Column, Rows, from_series
from predconf._formula.syntax import dialects
from predconf._formula.syntax.formula import ParsedFormula, parse
from predconf._formula.syntax.names import Root, Use, prefixes, uses_in
from predconf._formula.syntax.nodes import spell
from predconf._formula.terms import transforms
from predconf._formula.terms.expression import Unsaved


def parse_for(text: str, table: Table, supplied: Mapping[str, Any]) -> ParsedFormula:
    """Parse a formula for this table. An error says if a column's name needs backticks."""
    try:
        return parse(text, list(dict.fromkeys([*table.names, *supplied])))
    except PredconfError as error:
        if isinstance(text, str) and (hint := _backtick_hint(text, table)):
            raise PredconfError(f"{error} {hint}") from None
        raise


def _unquoted(text: str, table: Table) -> list[str]:
    """List the columns that were typed in full, but that need backticks."""
    bare = re.sub(r"`[^`]*`|\"[^\"]*\"|'[^']*'", "``", text)
    return [
        name
        for name in table.names
        if name in bare
        and re.search(r"[^\W\d]", name)
        and not re.fullmatch(r"[\w.]+", name)
        and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", bare)
    ]


def _backtick_hint(text: str, table: Table) -> str:
    names = _unquoted(text, table)
    return f"For the column {names[0]!r} write {spell(names[0])}." if names else ""


class Variables:
    """This class resolves a formula's names. `supplied` columns replace the data's own."""

    def __init__(
        self,
        text: str,
        formula: ParsedFormula,
        table: Table,
        context: Mapping[str, Any],
        supplied: Mapping[str, Any],
    ) -> None:
        self._text = text
        self._formula = formula
        self._table = table
        self._context = context
        self._supplied = supplied
        # These say what each name stands for, by (name, whether called, whether quoted).
        self.roots: dict[tuple[str, bool, bool], Root] = {}
        self.of_source: dict[str, list[str]] = {}  # the columns that each source reads
        self._roles: dict[str, set[str]] = {}  # each column's values of `Use.role`
        for source, uses in formula.uses.items():
            found = [(self._resolve(use, source), use) for use in uses]
            self.roots |= {
                (use.name, use.role == "function", use.quoted): root for root, use in found
            }
            columns = [(root, use) for root, use in found if root.kind == "column"]
            self.of_source[source] = list(dict.fromkeys(root.name for root, _ in columns))
            for root, use in columns:
                outcome = use.role == "either" and source == formula.outcome
                role = "number" if outcome or root.attributes else use.role
                self._roles.setdefault(root.name, set()).add(role)
        self._check_removed()
        self.context = {
            root.name: context[root.name] for root in self.roots.values() if root.kind == "context"
        }
        for name, value in self.context.items():
            if isinstance(value, pd.DataFrame):
                table.check_order(value, name)

    def _is_in_data(self, name: str) -> bool:
        """Say whether it is a column, or a level of the index that `context` does not hide."""
        return name in self._table and (name not in self._context or name in self._table.names)

    def _is_column(self, name: str) -> bool:
        if name in self._supplied or self._is_in_data(name):
            return True
        value: Any = self._context.get(name)
        sized = hasattr(value, "__len__") and not isinstance(value, str | type | Mapping)
        return sized and self._table.has_value_per_row(value)

    def _resolve(self, use: Use, source: str) -> Root:
        """Find what a name stands for. A called name is a function; any other is a column first."""
        name = use.name
        called = use.role == "function"
        if called and not use.quoted:
            value = self._context.get(name)
            # As in R, something that cannot be called does not hide a function.
            if callable(value) or isinstance(value, Unsaved):
                return Root("context", name)
            if name in transforms.FUNCTIONS:
                return Root("function", name)
            if callable(transforms.CONSTANTS.get(name)):
                return Root("constant", name)
        plain = source in self._formula.lookups
        for start in prefixes(use)[: 1 if plain else None]:
            attributes = tuple(name[len(start) + 1 :].split(".")) if start != name else ()
            if self._is_column(start):
                if not attributes or hasattr(pd.Series, attributes[0]):
                    return Root("column", start, attributes)
            elif start in self._context:
                return Root("context", start, attributes)
            elif start in transforms.CONSTANTS and not plain and not use.quoted:
                return Root("constant", start, attributes)
        if name in transforms.PASSED_ON and re.search(rf"\.\w+\({name}\)", source):
            return Root("constant", name)
        if f"contr.{name}" in transforms.CONSTANTS and re.search(rf"\bC\(.*, {name}[,)]", source):
            return Root("constant", f"contr.{name}")
        self._refuse(use, source)

    def _refuse(self, use: Use, source: str) -> NoReturn:
        """Raise the error for a name that stands for nothing, with the likeliest remedy."""
        name = use.name
        table = self._table
        advice = _backtick_hint(self._text, table)
        if use.role == "function" and not advice:
            if name in dialects.INSTEAD_OF_FUNCTION:
                instead = dialects.instead_of_call(name, self._formula.trees.get(source))
                raise PredconfError(f"Formulas have no {name}(). {instead}")
            owner, _, method = name.rpartition(".")
            if not (owner and hasattr(pd.Series, method)) or owner in ("as", "is"):
                raise PredconfError(
                    f"{source} uses {name!r}, which is not a known function. {_near_function(name)}"
                    "Compute it in the data, or pass a Python function in context=."
                )
            name = owner
        advice = advice or dialects.instead_of_name(name, table) or table.suggestion(name)
        if source in (name, spell(name)) or source in self._formula.lookups or use.quoted:
            raise PredconfError(f"The data have no column {name!r}. {advice}")
        raise PredconfError(
            f"{source} uses {name!r}, which is not a column of the data. {advice} "
            "Outside objects come in through context=."
        )

    def _check_removed(self) -> None:
        """Check the names in terms that the formula subtracts, which no model column uses."""
        for tree in self._formula.removed:
            for use in uses_in(tree):
                self._resolve(use, tree.text)
            # motion-peak is legal beside the columns motion and peak, but is hardly meant so.
            for name in _unquoted(self._text, self._table):
                if f"-{tree.text}" in name:
                    raise PredconfError(
                        f"{name} is read as a term less the term {tree.text}. For the column write "
                        f"{spell(name)}; to remove a term put spaces around the minus."
                    )

    def read(self, prediction: Sequence[str]) -> dict[str, Rows]:
        """Read each column on all rows, and note in three lists of names how text was read."""
        self.read_as_labels: list[str] = []
        self.read_as_numbers: list[str] = []
        self.date_like: list[str] = []
        columns = {}
        for name, roles in self._roles.items():
            values = self._raw(name)
            as_labels = "label" in roles
            text = values.dtype.kind in "OSU" and not isinstance(values.dtype, pd.CategoricalDtype)
            if text and not as_labels and holds_whole_numbers(values):
                # Codes held as text are labels, unless the formula computes with them.
                as_labels = roles == {"either"} and name not in prediction
                (self.read_as_labels if as_labels else self.read_as_numbers).append(name)
            column = columns[name] = from_series(clean(values, name, as_labels), text)
            if values.dtype.kind in "iu" and isinstance(column, Column):
                columns[name] = Column(column.values, integer=True)
            if isinstance(column, Factor):
                if text and not as_labels and looks_like_dates(column.levels):
                    self.date_like.append(name)
                if not text and "code" in roles:
                    _check_codes(name, column)
        return columns

    def _raw(self, name: str) -> pd.Series:
        if name in self._supplied:
            return self._table.aligned(self._supplied[name], name, repeated=True)
        if self._is_in_data(name):
            return self._table.column(name)
        return self._table.aligned(self._context[name], name)


def _near_function(name: str) -> str:
    """Suggest a function with nearly this name. Of c() and C(), it takes the first listed."""
    spellings = [function.replace("as_", "as.") for function in transforms.FUNCTIONS]
    known = {function.casefold(): function for function in reversed(spellings)}
    close = get_close_matches(name.casefold(), known, 1, 0.85)
    return f"Did you mean {known[close[0]]!r}? " if close else ""


def _check_codes(name: str, factor: Factor) -> None:
    """Refuse as.numeric() of a categorical of numbers, where R's codes are not those numbers."""
    numeric = all(
        isinstance(level, int | float) and not isinstance(level, bool) for level in factor.levels
    )
    if numeric and not np.array_equal(factor.levels, np.arange(len(factor.levels)) + 1):
        raise PredconfError(
            f"{name!r} is a categorical of numbers, and R would take its codes from 1 in their "
            f"place. For the numbers write as.numeric(as.character({spell(name)})); for the codes, "
            f"as.numeric(factor({spell(name)}))."
        )
