"""These are the values that an expression in a formula can have."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, quoted
from predconf._formula.rlang.levels import collation_key, level_codes, level_text, occurring

Margins = list[tuple[Array, int]]  # each variable of a smooth, with the size of its basis


@dataclass(frozen=True)
class Numeric:
    """This is a term of one or more numeric columns, such as a variable or a spline basis."""

    columns: Array  # (k, n)
    spline: bool = False

    @property
    def width(self) -> int:
        return len(self.columns)


@dataclass(frozen=True)
class Factor:
    """A factor holds each row's code, the levels, and how they are to be contrasted."""

    codes: Array  # -1 marks a missing value, until those rows are dropped
    levels: list[Any]
    reference: int = 0  # the position of the reference level in `levels`
    contrast: Any = None  # a formulaic contrast; None is treatment coding
    ordered: bool = False
    text: bool = False  # what R holds as a character vector, and not as a factor
    sorted_from: int | None = None  # from this place on, the levels are in Python's order of text

    @property
    def r_order(self) -> list[Any] | None:
        """These are the levels as R would sort them, or None where R's order is the same."""
        start = self.sorted_from
        if start is None or not all(isinstance(level, str) for level in self.levels):
            return None
        order = self.levels[:start] + sorted(self.levels[start:], key=collation_key)
        return None if order == self.levels else order

    def compact(self) -> Factor:
        """Return the factor without the levels that no row has."""
        codes, used = occurring(self.codes, len(self.levels))
        if used.all():
            return self
        return replace(
            self,
            codes=codes,
            levels=[level for level, kept in zip(self.levels, used, strict=True) if kept],
            reference=int(used[: self.reference].sum() * used[self.reference]),
            sorted_from=self.sorted_from and int(used[: self.sorted_from].sum()),
        )

    def with_first(self, place: int) -> Factor:
        """Return the factor with the level at this position moved to the front."""
        order = [place, *(other for other in range(len(self.levels)) if other != place)]
        start = self.sorted_from
        return Factor(
            np.append(np.argsort(order), -1)[self.codes],
            [self.levels[other] for other in order],
            ordered=self.ordered,
            sorted_from=None if start is None else start + (place >= start),
        )

    def without_rows(self) -> Factor:
        return replace(self, codes=np.zeros(0, dtype=np.intp))

    def coded_as(self, fitted: Factor, extend: bool = False) -> Factor:
        """Code these rows by the levels of `fitted`. Others are refused, or with `extend` added."""
        compacted = self.compact()
        places = {level_text(level): place for place, level in enumerate(fitted.levels)}
        unseen = [level for level in compacted.levels if level_text(level) not in places]
        if unseen and not extend:
            raise PredconfError(
                f"the fitted rows had no level {quoted(unseen)}, only {quoted(fitted.levels)}. "
                "Recode or drop those rows"
            )
        places |= {
            level_text(level): len(fitted.levels) + place for place, level in enumerate(unseen)
        }
        codes = np.array([*(places[level_text(level)] for level in compacted.levels), -1])[
            compacted.codes
        ]
        start = None if unseen else fitted.sorted_from
        return replace(fitted, codes=codes, levels=fitted.levels + unseen, sorted_from=start)

    def coding(self, reduced: bool) -> tuple[Array, list[str]]:
        """Return the contrast matrix, shaped (columns, levels), and the columns' suffixes.

        A `reduced` factor has one column fewer than levels. Otherwise each level has a dummy.
        """
        identity = np.eye(len(self.levels))
        if not reduced:
            return identity, [f"[{level}]" for level in self.levels]
        if self.contrast is None or len(self.levels) == 1:
            return np.delete(identity, self.reference, axis=0), self.treatment_suffixes()
        matrix = self.contrast.get_coding_matrix(self.levels)
        pattern = self.contrast.get_factor_format(self.levels, True)
        return matrix.to_numpy(float).T, [
            pattern.format(name="", field=field) for field in matrix.columns
        ]

    def treatment_suffixes(self) -> list[str]:
        return [
            f"[T.{level}]" for place, level in enumerate(self.levels) if place != self.reference
        ]


@dataclass(frozen=True)
class Smooth:
    """This is a penalised spline term, in a basis where each penalty is diagonal."""

    basis: Array | Callable[[], Array]  # a large one is made when it is needed, and not kept
    penalties: Array  # (smoothing parameters, columns): the diagonal of each penalty
    margins: Margins
    by: Array | None = None  # (curves, n): what each curve is multiplied by

    @property
    def columns(self) -> Array:
        return self.basis() if callable(self.basis) else self.basis

    @property
    def width(self) -> int:
        return int(self.penalties.shape[1])


@dataclass(frozen=True)
class RandomIntercept:
    """This term gives each level an intercept, which is shrunk by a ridge penalty."""

    factor: Factor


@dataclass(frozen=True)
class Offset:
    """This term enters the linear predictor with its coefficient fixed at 1."""

    values: Array


@dataclass(frozen=True)
class Strata:
    """This term gives the strata of a Cox model, or the matched sets of a conditional one."""

    factor: Factor


@dataclass(frozen=True)
class Survival:
    """This is an outcome of Surv(): a time and a status, and perhaps a time of entry."""

    stop: Array  # the time of the event or of censoring
    #: 1.0 for an event, 0.0 for a censored time. None where the status is not coded as these two.
    event: Array | None
    status: Factor  # as it was given
    start: Array | None = None  # the time of entry into the risk set

    def take(self, rows: Array) -> Survival:
        """Return these rows. The status keeps all its levels, so each keeps its meaning."""
        event, start = (
            None if column is None else column[rows] for column in (self.event, self.start)
        )
        status = replace(self.status, codes=self.status.codes[rows])
        return Survival(self.stop[rows], event, status, start)


Value = Numeric | Factor | Smooth | RandomIntercept | Offset | Strata | Survival


def as_factor(values: Any) -> Factor:
    if isinstance(values, Factor):
        return values
    if np.ndim(values) != 1:
        raise PredconfError("it needs one variable of the data")
    codes, levels = level_codes(values)
    if (codes < 0).any():
        raise PredconfError("some rows fall in none of its levels")
    return Factor(codes, levels, ordered=getattr(getattr(values, "dtype", 0), "ordered", False))


def as_vector(values: Any) -> Array:
    """Check that the argument of a numeric transform is one finite variable, and return it."""
    if isinstance(values, Value) or isinstance(getattr(values, "dtype", 0), pd.CategoricalDtype):
        raise PredconfError("it needs a numeric variable, not a factor or a basis")
    if not isinstance(values, np.ndarray | pd.Series) or values.ndim != 1:
        raise PredconfError("it needs one numeric variable")
    vector = np.asarray(values, dtype=float)
    if not np.isfinite(vector).all():
        raise PredconfError("its argument is infinite or undefined in some rows")
    return vector


def row_products(left: Array, right: Array) -> Array:
    """Multiply each left column by each right one. The left varies fastest, as in R."""
    return (right[:, None] * left[None]).reshape(len(left) * len(right), left.shape[-1])
