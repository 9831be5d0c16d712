"""X as a matrix of rows by features, from an array, a data frame or images."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from predconf._base import Array, PredconfError, quoted
from predconf._crossval.plan import Plan
from predconf._design.table import Table
from predconf._model.template import Template
from predconf.regions._images import Volume, are_images


def make_plan(
    formula: str,
    data: Any,
    family: Any,
    cv: Any,
    groups: Any,
    *,
    link: str | None = None,
    event: Any = None,
    missing: str = "drop",
    context: Any = None,
) -> Plan:
    options = {"missing": missing, "context": context}
    return Plan(Template(formula, Table(data), family, link, event, options), cv, groups)


def as_floats(X: Any, name: str = "X") -> Array:
    """A copy, so that a result does not change with the user's array."""
    try:
        if isinstance(X, pd.DataFrame):
            return X.to_numpy(dtype=float, na_value=np.nan, copy=True)
        if isinstance(X, np.ma.MaskedArray):
            return np.ma.filled(X.astype(float), np.nan)
        return np.array(X.toarray() if sparse.issparse(X) else np.asarray(X), dtype=float)
    except (TypeError, ValueError) as error:
        raise PredconfError(f"{name} must hold numbers only: {error}.") from None


@dataclass(frozen=True)
class Features:
    values: Array  # (rows used, features); each feature is contiguous
    names: pd.Index
    shape: tuple[int, ...]  # of one row of X, before it was flattened
    volume: Volume | None

    @classmethod
    def read(cls, X: Any, plan: Plan, volume: Volume | None) -> Features:
        plan.problem.design.table.check_order(X, "X")
        if are_images(X):
            if volume is None:
                raise PredconfError(
                    "X holds images, so the second argument must be an image too: an atlas or, "
                    "for a searchlight, a mask."
                )
            X = volume.read_rows(X)
        values = as_floats(X)
        if values.ndim < 2 or values.size == 0:
            raise PredconfError(f"X must be rows by features; its shape is {values.shape}.")
        shape = values.shape[1:]
        if volume is not None:
            names = volume.index
            if shape != (len(names),):
                raise PredconfError(
                    f"X must be images, or have a column for each of the {len(names):,} voxels of "
                    f"{volume.name}; its shape is {values.shape}."
                )
        elif len(shape) > 1:
            names = pd.MultiIndex.from_product([range(size) for size in shape])
        else:
            names = pd.Index(getattr(X, "columns", range(shape[0]))).copy()
        values = plan.select_rows(values.reshape(len(values), -1))
        return cls(np.asfortranarray(values), names, shape, volume)

    def count_varying(self) -> int:
        if count := np.count_nonzero(np.ptp(self.values, axis=0)):
            return int(count)
        raise PredconfError("Every feature of X is constant.")

    def require_finite(self, among: Any = slice(None)) -> None:
        broken = ~np.asarray(np.isfinite(self.values).all(axis=0))[among]
        if broken.any():
            raise PredconfError(
                f"X has missing or infinite values in {broken.sum():,} feature(s): "
                f"{quoted(map(label_text, self.names[among][broken][:4]), 3)}. Leave them out (for "
                "images, with a mask), or impute them."
            )


def label_text(label: Any) -> str:
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
