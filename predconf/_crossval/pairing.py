"""This module finds which rows a scorer was handed, and which classes its estimator means."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from hashlib import blake2b
from itertools import groupby
from operator import itemgetter
from typing import Any, Self

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, quoted
from predconf._crossval.outputs import length_of
from predconf._design.design import Design
from predconf._design.table import is_default
from predconf._outcomes.base import Outcome
from predconf._storage import Storable

_ROUTE = (
    "call sklearn.set_config(enable_metadata_routing=True) and pass rows=np.arange(len(data)) to "
    "fit, or params={'rows': np.arange(len(data))} to cross_val_score"
)


def _as_bytes(label: Any) -> bytes:
    """Encode a label so that those which pandas takes to be equal, such as 7 and 7.0, are equal."""
    if isinstance(label, tuple):
        return repr([_as_bytes(part) for part in label]).encode()
    if isinstance(label, datetime):
        label = pd.Timestamp(label)
        return (label.tz_convert("UTC") if label.tz else label).isoformat().encode()
    if isinstance(label, np.generic):
        label = label.item()
    return repr(int(label) if isinstance(label, float) and label.is_integer() else label).encode()


def _digests(index: pd.Index, salt: bytes) -> Array:
    """Give a one-way hash (BLAKE2b) of each label."""
    return np.array(
        [blake2b(_as_bytes(label), digest_size=12, key=salt).digest() for label in index], "S12"
    )


@dataclass(frozen=True, eq=False)
class RowFinder(Storable, kind="row finder"):
    """A row finder tells which of the scorer's observations are the rows of some X.

    `given` is each observation's position among the `count` rows of the data, in order. Index
    labels may identify people, so a stored finder has their salted hashes, the `digests`, in place
    of `index`.
    """

    index: pd.Index | None
    count: int
    given: Array
    digests: Array | None = None
    salt: bytes = b""

    @classmethod
    def of(cls, design: Design) -> Self:
        table = design.table
        return cls(table.given_index, table.given_rows, design.given_rows)

    @cached_property
    def _hashed(self) -> dict[str, Any]:
        """These fields take the place of the index in a stored record."""
        if self.index is None or is_default(self.index):
            return {}
        # A salt that comes from all the labels keeps the pickle repeatable, as caches need.
        salt = blake2b(_digests(self.index, b"").tobytes(), digest_size=16).digest()
        return {"index": None, "digests": _digests(self.index, salt), "salt": salt}

    def _record(self) -> dict[str, Any]:
        return super()._record() | self._hashed

    @cached_property
    def _keys(self) -> pd.Index | None:
        """These are what rows are looked up in: the data's labels, or their digests."""
        return self.index if self.digests is None else pd.Index(self.digests.tolist())

    def _as_keys(self, index: pd.Index) -> pd.Index:
        return index if self.digests is None else pd.Index(_digests(index, self.salt).tolist())

    def by_position(self, design: Design) -> Self:
        """Give a finder with no labels, for rows that are counted as in this other design."""
        keys = self._keys
        index = design.table.given_index
        other_labels = (
            keys is not None and index is not None and not keys.equals(self._as_keys(index))
        )
        if self.count != design.table.given_rows or other_labels:
            raise PredconfError(
                "The estimator's scorer was made from other rows than these. Give scorer() the "
                "same data."
            )
        return replace(self, index=None, digests=None, salt=b"")

    def _by_index(self, X: Any) -> Array:
        """Give the position in the data of each row of X, from its index label."""
        if self._keys is None:
            raise PredconfError(
                "The scorer cannot tell which rows these are, as its data has no index. Give X "
                f"and data as pandas frames with one index, or {_ROUTE}."
            )
        if not isinstance(X, pd.DataFrame | pd.Series):
            raise PredconfError(
                "The scorer cannot tell which rows these are, as X has no index by the time it "
                "is scored: SequentialFeatureSelector, RFECV, RidgeCV and most pipeline steps turn "
                f"even a data frame into an array. To name the rows by position, {_ROUTE}."
            )
        if not self._keys.is_unique:
            raise PredconfError(
                f"The index of the data repeats labels. Reset it there and in X, or {_ROUTE}."
            )
        positions = self._keys.get_indexer(self._as_keys(X.index))
        if (positions < 0).any():
            raise PredconfError(
                f"X has rows that the scorer's data do not, such as "
                f"{quoted(X.index[positions < 0], 3)}. Give both the same index."
            )
        return np.asarray(positions)

    def find(self, X: Any, rows: Any) -> tuple[Array, Array]:
        """Give each scored observation's row in X, and its place among the observations used."""
        positions = self._by_index(X) if rows is None else np.asarray(rows)
        whole = positions.dtype.kind in "iu" and positions.shape == (length_of(X),)
        if not whole or not np.all((positions >= 0) & (positions < self.count)):
            raise PredconfError(
                f"rows must give each row of X its position in the data, 0 to {self.count - 1:,}."
            )
        in_x = np.full(self.count, -1)
        in_x[positions] = np.arange(len(positions))
        if np.count_nonzero(in_x >= 0) < len(positions):
            raise PredconfError("X holds a row of the data twice. Score each test row once.")
        observations = np.flatnonzero(in_x[self.given] >= 0)
        if not len(observations):
            raise PredconfError("None of these test rows has the outcome and every confound.")
        return in_x[self.given[observations]], observations


def _is_monotone(values: Array, reference: Array) -> bool:
    steps = np.diff(values.astype(float)[reference.argsort()])
    return bool((steps >= 0).all() or (steps <= 0).all())


def _is_function_of(values: Array, reference: Array) -> bool:
    return len(set(zip(pd.factorize(values)[0], reference, strict=True))) == len(set(reference))


def _follows(column: Array, outcome: Outcome, observations: Array) -> bool:
    """Say whether the column could be a recoding of the outcome in these observations."""
    observed = outcome.observed[observations]
    numeric = column.dtype.kind in "fiub"
    if not outcome.has("horizon="):
        if outcome.classes or not numeric:
            return _is_function_of(column, observed)
        return _is_monotone(column, observed)
    # Log times, signed times, event indicators and martingale residuals all rise or fall with the
    # time among rows that ended in the same way.
    endings = (outcome.y + 2 * outcome.censored)[observations]
    if not numeric:
        return _is_function_of(column, endings)
    alike = [endings == ending for ending in np.unique(endings)]
    return all(_is_monotone(column[rows], observed[rows]) for rows in alike) or _is_monotone(
        column, outcome.for_regressor[observations]
    )


def check_target(target: Array, outcome: Outcome, observations: Array) -> None:
    """Refuse a y that does not follow the outcome, since an index that was reset finds wrong rows.

    Where y has several columns or fields, one of those that vary must follow it.
    """
    if target.dtype.names:
        columns = [target[name] for name in target.dtype.names]
    else:
        columns = list(target.reshape(len(target), -1).T)
    # A table of times and logical events becomes an array of objects.
    columns = [pd.Series(column).infer_objects().to_numpy() for column in columns]
    varying = [column for column in columns if (column != column[0]).any()]
    if varying and not any(_follows(column, outcome, observations) for column in varying):
        raise PredconfError(
            f"y does not follow {outcome.name} in the rows that the index of X names. Give X and "
            f"data the same index. If y is meant to be something else, {_ROUTE}."
        )


def places_of_classes(
    labels: list[Any], target: Array | None, outcome: Outcome, observations: Array
) -> tuple[list[int], int]:
    """Give where each of a classifier's labels stands among the outcome's values, and their number.

    The labels may be a recoding that y shows without exception. If y is only a proxy of the
    outcome, they must be the outcome's own.
    """
    if len(labels) < 2:
        raise PredconfError(
            "The classifier has only one class, so its scores cannot be matched to those of "
            f"{outcome.name}. RidgeClassifierCV shows a scorer such a classifier for two classes: "
            "use GridSearchCV of a RidgeClassifier instead."
        )
    values, codes = np.unique(outcome.observed, return_inverse=True)
    outcome_coding = {
        label: place for place, label in enumerate(outcome.classes or values.tolist())
    }
    codes = codes[observations]
    pairs = set()  # Each is a label in y and the outcome's code in the same row.
    if target is not None:
        pairs = set(zip(target.reshape(len(target), -1)[:, 0], codes.tolist(), strict=True))
    shown = dict(pairs)
    if pairs and len(pairs) == len(shown) == len(set(shown.values())):
        absent = set(labels) - set(shown)
        unused = set(outcome_coding.values()) - set(shown.values())
        if len(absent) == len(unused) == 1:
            shown[absent.pop()] = unused.pop()
        # Where y lacks more classes, a coding that fits the others tells them.
        numbered = {
            number: outcome_coding[label] for number, label in enumerate(sorted(outcome_coding))
        }
        for coding in (shown, outcome_coding, numbered):
            if set(labels) <= set(coding) and shown.items() <= coding.items():
                return [coding[label] for label in labels], len(outcome_coding)
    is_coarser = len(labels) < len(outcome_coding) and len(pairs) == len(set(codes))
    ordered = [label for label, _ in groupby(sorted(pairs, key=itemgetter(1)), itemgetter(0))]
    if is_coarser and not outcome.classes and len(ordered) == len(labels) == len(shown):
        # y cuts an ordered outcome into fewer classes, which take the outcome's order.
        return [ordered.index(label) for label in labels], len(labels)
    if set(labels) <= set(outcome_coding) and not is_coarser:
        return [outcome_coding[label] for label in labels], len(outcome_coding)
    raise PredconfError(
        f"The classifier's labels, {quoted(labels)}, cannot be matched to those of "
        f"{outcome.name}. Train it on that column, or on a proxy with the same labels."
    )
