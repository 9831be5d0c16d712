"""Which rows of the data a scorer was handed, and which classes its estimator means."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, quoted
from predconf._crossval.outputs import length_of
from predconf._design.design import Design
from predconf._outcomes.base import Outcome
from predconf._storage import Storable

_ROUTE = (
    "call sklearn.set_config(enable_metadata_routing=True) and pass rows=np.arange(len(data)) to "
    "fit, or params={'rows': np.arange(len(data))} to cross_val_score"
)


@dataclass(frozen=True, eq=False)
class RowFinder(Storable, kind="row finder"):
    """`given` is each observation's position among the `count` rows of the data, in order."""

    index: pd.Index | None
    count: int
    given: Array

    @classmethod
    def of(cls, design: Design) -> Self:
        table = design.table
        return cls(table.given_index, table.given_rows, design.given_rows)

    def by_position(self, design: Design) -> Self:
        """Without its index, for rows that are counted as in this other design."""
        other = self.of(design)
        labelled = self.index is not None and other.index is not None
        if self.count != other.count or (labelled and not self.index.equals(other.index)):  # type: ignore[union-attr]
            raise PredconfError(
                "The estimator's scorer was made from other rows than these. Give scorer() the "
                "same data."
            )
        return replace(self, index=None)

    def _by_index(self, X: Any) -> Array:
        if not isinstance(X, pd.DataFrame | pd.Series) or self.index is None:
            lacking = "X" if self.index is not None else "data"
            raise PredconfError(
                f"The scorer cannot tell which rows these are, as {lacking} has no index. Give X "
                f"and data as pandas frames with one index. For arrays, and for RFECV, {_ROUTE}."
            )
        if not self.index.is_unique:
            raise PredconfError(
                f"The index of the data repeats labels. Reset it there and in X, or {_ROUTE}."
            )
        positions = self.index.get_indexer(X.index)
        if (positions < 0).any():
            raise PredconfError(
                f"X has rows that the scorer's data do not, such as "
                f"{quoted(X.index[positions < 0], 3)}. Give both the same index."
            )
        return np.asarray(positions)

    def find(self, X: Any, rows: Any) -> tuple[Array, Array]:
        """For each observation that is scored, its row in X and its place among those used."""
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


def check_target(target: Array, outcome: Outcome, observations: Array) -> None:
    """An index that was reset finds the wrong rows, and then y does not follow their outcome."""
    if target.dtype.names:
        target = target[target.dtype.names[-1]]
    elif target.ndim > 1 or outcome.has("horizon="):  # these have no one form to compare with
        return
    observed = outcome.observed[observations]
    if outcome.classes or target.dtype.kind not in "fiub":
        codes = pd.factorize(target)[0]
        agrees = len(set(zip(codes, observed, strict=True))) == len(set(observed))
    else:
        steps = np.diff(target.astype(float)[observed.argsort()])
        agrees = bool((steps >= 0).all() or (steps <= 0).all())
    if not agrees:
        raise PredconfError(
            f"y does not follow {outcome.name} in the rows that the index of X names. Give X and "
            f"data the same index. If y is meant to be something else, {_ROUTE}."
        )


def places_of_classes(
    labels: list[Any], target: Array | None, outcome: Outcome, observations: Array
) -> tuple[list[int], int]:
    """Where each of a classifier's labels stands among the outcome's values, and their number.

    The labels may be the outcome's own, or a recoding that y shows.
    """
    values, codes = np.unique(outcome.observed, return_inverse=True)
    own = {label: place for place, label in enumerate(outcome.classes or values.tolist())}
    shown = {} if target is None else dict(zip(target, codes[observations].tolist(), strict=True))
    absent, unused = set(labels) - set(shown), set(own.values()) - set(shown.values())
    if shown and len(absent) == len(unused) == 1:
        shown[absent.pop()] = unused.pop()
    # Where y lacks more classes, a coding that fits the others tells them.
    numbered = {number: own[label] for number, label in enumerate(sorted(own))}
    for coding in (shown, own, numbered) if shown else (own,):
        if set(labels) <= set(coding) and shown.items() <= coding.items():
            return [coding[label] for label in labels], len(own)
    raise PredconfError(
        f"The classifier's labels, {quoted(labels)}, cannot be matched to those of "
        f"{outcome.name}. Train it on that column."
    )
