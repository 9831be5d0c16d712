"""What an expression in a formula can evaluate to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._design.table import level_codes

Margins = list[tuple[Array, int]]  # each variable of a smooth, with the size of its basis


@dataclass(frozen=True)
class Numeric:
    columns: Array  # (k, n)
    spline: bool = False


@dataclass(frozen=True)
class Factor:
    codes: Array
    levels: list[Any]
    reference: int = 0
    contrast: Any = None  # a formulaic contrast; None is treatment coding
    ordered: bool = False

    def coding(self, reduced: bool) -> tuple[Array, list[str]]:
        """A (columns, levels) matrix and the columns' suffixes."""
        identity = np.eye(len(self.levels))
        if not reduced:
            return identity, [f"[{level}]" for level in self.levels]
        if self.contrast is None or len(self.levels) == 1:
            return np.delete(identity, self.reference, axis=0), self.treatment_suffixes()
        matrix = self.contrast.get_coding_matrix(self.levels)
        pattern = self.contrast.get_factor_format(self.levels, True)
        return matrix.to_numpy(float).T, [pattern.format(name="", field=x) for x in matrix.columns]

    def treatment_suffixes(self) -> list[str]:
        return [f"[T.{x}]" for place, x in enumerate(self.levels) if place != self.reference]


@dataclass(frozen=True)
class Smooth:
    columns: Array
    penalties: Array  # (smoothing parameters, columns): the diagonal of each penalty
    margins: Margins
    by: Array | None = None  # (curves, n): what each curve is multiplied by


@dataclass(frozen=True)
class RandomIntercept:
    factor: Factor


@dataclass(frozen=True)
class Offset:
    values: Array


@dataclass(frozen=True)
class Strata:
    factor: Factor


@dataclass(frozen=True)
class Survival:
    stop: Array
    event: Array  # 1.0 for an event, 0.0 for a censored time
    start: Array | None = None


Value = Numeric | Factor | Smooth | RandomIntercept | Offset | Strata | Survival


def as_factor(values: Any) -> Factor:
    if isinstance(values, Factor):
        return values
    codes, levels = level_codes(values)
    if codes.min() < 0:
        raise PredconfError("some rows fall in none of its levels")
    return Factor(codes, levels, ordered=getattr(getattr(values, "dtype", 0), "ordered", False))


def as_value(result: Any, nobs: int) -> Value:
    if isinstance(result, Value):
        return result
    if isinstance(result, Mapping):
        result = np.column_stack(list(result.values()))
    if np.shape(result)[:1] != (nobs,) or np.ndim(result) > 2:
        raise PredconfError("it does not give one value for each row")
    if np.ndim(result) == 1 and pd.Series(result, copy=False).dtype.kind not in "fiu":
        return as_factor(result)
    return Numeric(np.atleast_2d(np.asarray(result, dtype=float).T))


def as_vector(values: Any) -> Array:
    """The argument of a numeric transform."""
    if isinstance(values, Value) or isinstance(getattr(values, "dtype", 0), pd.CategoricalDtype):
        raise PredconfError("it needs a numeric variable, not a factor or a basis")
    vector = np.asarray(values, dtype=float)
    if vector.ndim != 1:
        raise PredconfError("it needs one numeric variable")
    if not np.isfinite(vector).all():
        raise PredconfError("its argument is infinite or undefined in some rows")
    return vector


def row_products(left: Array, right: Array) -> Array:
    """Every product of a left and a right column; the left varies fastest, as in R."""
    return (right[:, None] * left[None]).reshape(-1, left.shape[-1])
