"""This module stores what a design is rebuilt from as plain data: its columns and `context`.

`context` is the user's dict of values and functions that a formula may name. Functions and other
objects that are not plain data are called "code". A "form" is the tag that says how a value was
stored. Saved files hold these forms. A later release may add forms, but must read all that are
here.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from predconf._design.table import Table, is_default
from predconf._formula.rlang.values import Factor
from predconf._formula.rlang.vectors import Column, Rows, stored_factor, to_series
from predconf._formula.syntax.names import prefixes, uses_in
from predconf._formula.syntax.nodes import Integer, Node
from predconf._formula.terms.expression import FittedState, Unsaved

VERSION = 1
# Labels beyond this many times the number of rows are more likely identifiers than row numbers.
_SPARSEST_ROW_NUMBERS = 100


class _NotPlainError(Exception):
    """This error says that a value, such as a function, cannot be stored as plain data."""

    pass


def encode(value: Any) -> Any:
    """Return a value as plain data. Scalars, lists and arrays stay; a dict names any other form."""
    value = value.item() if isinstance(value, np.generic) else value
    value = int(value) if isinstance(value, Integer) else value
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiubU":
        return np.array(value)
    if isinstance(value, list | range):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"form": "tuple", "items": encode(list(value))}
    if isinstance(value, Mapping | pd.Series):
        form = "series" if isinstance(value, pd.Series) else "dict"
        items = [item for _, item in value.items()]
        return {"form": form, "keys": encode(list(value.keys())), "items": encode(items)}
    if isinstance(value, Column):
        form = "logical" if value.logical else "integers" if value.integer else "numbers"
        return {"form": form, "values": value.values.copy()}
    if isinstance(value, Factor):
        return _encode_factor(value)
    raise _NotPlainError


def _encode_factor(factor: Factor) -> dict[str, Any]:
    # Levels such as dates and intervals are saved as the text that names their coefficients.
    levels = [
        level if type(level) in (bool, int, float, str) else str(level) for level in factor.levels
    ]
    return {
        "form": "text" if factor.text and levels == factor.levels else "factor",
        "codes": factor.codes.astype(np.min_scalar_type(-len(levels) - 1)),
        "levels": levels,
        "ordered": bool(factor.ordered),
    }


def decode(stored: Any) -> Any:
    """Return the value that `encode` was given."""
    if isinstance(stored, list):
        return [decode(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    form = stored["form"]
    if form in ("numbers", "logical", "integers"):
        values = np.asarray(stored["values"], dtype=float)
        return Column(values, form == "logical", form == "integers")
    if form in ("text", "factor"):
        codes = np.asarray(stored["codes"], dtype=np.intp)
        return stored_factor(codes, list(stored["levels"]), stored["ordered"], form == "text")
    if form == "code":
        return _imported(stored["name"], stored["path"])
    if form == "tuple":
        return tuple(decode(stored["items"]))
    keys = decode(stored["keys"])
    items = decode(stored["items"])
    return pd.Series(items, keys) if form == "series" else dict(zip(keys, items, strict=True))


def as_given(column: Rows) -> pd.Series:
    """Return a series that a design reads back as this column."""
    series = to_series(column)
    if isinstance(column, Column) and column.integer and not (series.abs() > 2**53).any():
        return series.astype("Int64")
    return series.astype(object) if isinstance(column, Factor) and column.text else series


def _imported(name: str, path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError):
        return Unsaved(name)


def encode_context(context: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return the stored entries, and the names of those that are code, kept as import paths."""
    entries = {}
    code = []
    for name, value in context.items():
        try:
            entries[name] = encode(value)
        except _NotPlainError:
            entries[name] = {"form": "code", "name": name, "path": _path_to(value)}
            code.append(name)
    return entries, code


def _path_to(value: Any) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    name = getattr(value, "__qualname__", getattr(value, "__name__", ""))
    module = getattr(value, "__module__", "numpy")
    path = f"{module}:{name}"
    return path if name and _imported("", path) is value else ""


def results_of_code(tree: Node, fitted: FittedState, code: Collection[str]) -> dict[str, Any]:
    """Return what the user's code gave, so that the design can be rebuilt without that code."""
    results = {}
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if node.text in fitted.results:
            coded = any(
                name in code for use in uses_in(node) for name in (use.name, *prefixes(use))
            )
            # Values that come from no column, such as random draws, cannot be had again either.
            if coded or "fixed to rows" in fitted.learnt[node.text]:
                with suppress(_NotPlainError):
                    results[node.text] = encode(fitted.results[node.text])
                    continue
        waiting += node.children
    return results


def encode_index(index: pd.Index | None) -> Any:
    """Keep only an index that looks like row numbers. Other labels may say who the rows are."""
    if index is None or index.dtype.kind not in "iu" or index.name is not None or index.hasnans:
        return None
    if index.max() >= _SPARSEST_ROW_NUMBERS * len(index):
        return None
    return "default" if is_default(index) else index.to_numpy(np.int64, copy=True)


def table_of(columns: Mapping[str, Any], index: Any) -> Table:
    """Rebuild a table from its stored columns and index."""
    frame = pd.DataFrame({name: as_given(decode(column)) for name, column in columns.items()})
    if index is None:
        return Table({name: column.array for name, column in frame.items()})
    return Table(frame.set_axis(index) if isinstance(index, np.ndarray) else frame)
