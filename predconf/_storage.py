"""This module defines what pickle and joblib store: a versioned record of plain data.

Stored files name `predconf._storage.load`, so neither it nor this module may ever move. The kind of
a class and the keys of its record are part of the format too. To change one, raise `FORMAT` and
convert the older records in `load`.
"""

from __future__ import annotations

import dataclasses
import pickle
from collections.abc import Callable, Mapping
from functools import cached_property
from importlib import import_module
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pandas as pd

from predconf._base import PredconfError

FORMAT = 3
_T = TypeVar("_T")
_KINDS: dict[str, type[Storable]] = {}


class Storable:
    """An object of this class is pickled as a record of plain data, so later releases can open it.

    A subclass names its `kind`, which stands in the file for the class. By default, a dataclass is
    stored as its fields.
    """

    _kind: str

    def __init_subclass__(cls, kind: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if kind is not None:
            cls._kind = kind
            _KINDS[kind] = cls

    def _record(self: Any) -> dict[str, Any]:
        """Give the values to store, by name."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        """Rebuild the object from what `_record` gave."""
        return cls(**record)

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (FORMAT, _encode(self))


class Deferred(Generic[_T]):
    """This wraps a costly field of a record, which is computed when it is first read or stored."""

    def __init__(self, compute: Callable[[], _T]) -> None:
        self._compute = compute

    @cached_property
    def value(self) -> _T:
        return self._compute()

    @classmethod
    def known(cls, value: _T) -> Deferred[_T]:
        """Wrap a value that has been computed already."""
        return cls(lambda: value)

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (FORMAT, _encode(self))


class Sealed(Storable, kind="sealed"):
    """This wraps the user's own objects, such as estimators, for storing.

    They are unpickled only when they are needed, so a result still opens where their library has
    changed or is absent.
    """

    def __init__(self, value: Any = None, pickled: bytes | None = None) -> None:
        self._value = value
        self._pickled = pickled

    @property
    def value(self) -> Any:
        if self._value is None and self._pickled is not None:
            self._value = pickle.loads(self._pickled)
        return self._value

    def _record(self) -> dict[str, Any]:
        return {"pickled": self._pickled or pickle.dumps(self._value)}


def load(version: int, record: Any) -> Any:
    """Rebuild a stored object. Pickle calls this when it opens a file."""
    if version > FORMAT:
        raise PredconfError(
            f"This file has format {version}, and this predconf reads formats up to {FORMAT}. "
            "Upgrade predconf."
        )
    return _decode(record)


def _encode(value: Any) -> Any:
    """Turn a value into plain data.

    Scalars and lists stand for themselves. Anything else is a tuple that starts with its type.
    """
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if value is None or type(value) in (bool, int, float, str, bytes):
        return value
    if isinstance(value, Storable):
        return "object", value._kind, _encode(value._record())
    if isinstance(value, Deferred):
        return "deferred", _encode(value.value)
    if isinstance(value, list):
        return [_encode(item) for item in value]
    if isinstance(value, tuple):
        return "tuple", _encode(list(value))
    if isinstance(value, Mapping):
        return "dict", _encode(list(value)), _encode(list(value.values()))
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "O":
            return "objects", list(value.shape), _encode(value.ravel().tolist())
        return "array", value.dtype.str, list(value.shape), value.tobytes()
    if isinstance(value, pd.Index):
        return "index", _encode(list(value.names)), _encode(value.to_numpy())
    if isinstance(value, pd.Series):
        return "series", *_encode([value.to_numpy(), value.index, value.name])
    if isinstance(value, pd.DataFrame):
        # Columns of one type are stored as one block, as there can be one for every voxel.
        alike = len(set(value.dtypes)) == 1
        cells = value.to_numpy().T if alike else [column.to_numpy() for _, column in value.items()]
        return "frame", *_encode([cells, value.index, value.columns])
    # The user's own objects, such as an estimator or a date used as a label, pickle themselves.
    return "foreign", value


def _object(kind: str, record: dict[str, Any]) -> Storable:
    if "." in kind:  # a public module that loads on first use, such as regions
        import_module(f"predconf.{kind.partition('.')[0]}")
    return _KINDS[kind]._from_record(record)


def _index(names: list[Any], labels: Any) -> pd.Index:
    if len(names) > 1:
        return pd.MultiIndex.from_tuples(list(labels), names=names)
    return pd.Index(labels, name=names[0], tupleize_cols=False)


def _frame(cells: Any, index: pd.Index, columns: pd.Index) -> pd.DataFrame:
    by_column = dict(enumerate(cells)) if isinstance(cells, list) else cells.T
    return pd.DataFrame(by_column, index).set_axis(columns, axis=1)


_DECODERS: dict[str, Callable[..., Any]] = {
    "object": _object,
    "deferred": Deferred.known,
    "tuple": tuple,
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "objects": lambda shape, items: np.fromiter(items, object, len(items)).reshape(shape),
    "array": lambda dtype, shape, data: np.frombuffer(data, dtype).reshape(shape).copy(),
    "index": _index,
    "series": lambda values, index, name: pd.Series(values, index, name=name),
    "frame": _frame,
}


def _decode(value: Any) -> Any:
    """Rebuild the value that `_encode` turned into plain data."""
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, tuple):
        return value
    kind, *parts = value
    return parts[0] if kind == "foreign" else _DECODERS[kind](*map(_decode, parts))
