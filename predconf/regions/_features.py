"""This module reads the arguments that all strategies share, and X as a matrix of features.

A "strategy" is one of the package's public analyses, such as `roi` or `mkl`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from predconf._base import Array, PredconfError, nearest, quoted
from predconf._core.calls import Call
from predconf._core.parallel import check_resamples, resolve_seed
from predconf._crossval.scoring import FoldScoring
from predconf._crossval.splits import Splits
from predconf._crossval.training import OUTLIER_SDS, Training
from predconf._storage import Storable
from predconf.regions._images import Anatomy, are_images
from predconf.regions._surfaces import Surface

_MODEL_OPTIONS = ("link", "event", "cause", "missing", "context")
_MOST_NAMED = 30


def make_scoring(
    call: Call,
    formula: str,
    data: Any,
    family: Any,
    cv: Any,
    groups: Any,
    training: Training,
    options: Mapping[str, Any],
    correct: bool,
    adjusts_by_default: bool = False,
) -> FoldScoring:
    """Check the model's arguments, draw the folds, and prepare to score predictions in them.

    With `adjusts_by_default`, the estimator is trained on residuals on the confounds, provided that
    the formula has confounds and `correct` is True.
    """
    for name in options.keys() - _MODEL_OPTIONS:
        known = [
            *_MODEL_OPTIONS,
            "estimator",
            "family",
            "cv",
            "train",
            "n_resamples",
            "rng",
            "groups",
            "blocks",
            "n_jobs",
            "names",
            "mask",
            "correct",
        ]
        raise PredconfError(f"{call.function} has no argument {name!r}. {nearest(name, known)}")
    splits = Splits.draw(call, formula, data, cv, groups, family=family, correct=correct, **options)
    if adjusts_by_default and correct and splits.confound_model.design.confound_terms:
        training = replace(training, adjusted=True)
    return FoldScoring(splits, training)


def read_permutations(n_resamples: int, rng: Any, blocks: Any) -> tuple[int, int]:
    """Check the arguments of the permutations, and give their number and their seed."""
    count = check_resamples(n_resamples, 0)
    seed = resolve_seed(rng)
    if blocks is not None and not count:
        raise PredconfError("blocks= is for permutations. Give n_resamples too.")
    return count, seed


def as_floats(X: Any, name: str = "X") -> Array:
    """Copy X into an array of floats, so that a result does not change with the user's array."""
    try:
        if isinstance(X, pd.DataFrame):
            return X.to_numpy(dtype=float, na_value=np.nan, copy=True)
        if isinstance(X, np.ma.MaskedArray):
            return np.ma.filled(X.astype(float), np.nan)
        return np.array(X.toarray() if sparse.issparse(X) else np.asarray(X), dtype=float)
    except (TypeError, ValueError) as error:
        raise PredconfError(f"{name} must hold numbers only: {error}.") from None


@dataclass(frozen=True)
class Features(Storable, kind="regions.features"):
    """This is X as a matrix of rows by features, with the features' names and places."""

    values: Array  # (rows used, features); each feature is contiguous
    names: pd.Index
    shape: tuple[int, ...]  # of one row of X, before it was flattened
    anatomy: Anatomy | None  # the voxel or vertex of each feature, if an image gave them

    @classmethod
    def read(cls, X: Any, splits: Splits, anatomy: Anatomy | None) -> Features:
        splits.confound_model.design.table.check_order(X, "X")
        if are_images(X):
            if anatomy is None:
                raise PredconfError(
                    "X holds images, so the second argument must be an image too: an atlas or, "
                    "for a searchlight, a mask."
                )
            anatomy = anatomy.within(X) if isinstance(anatomy, Surface) else anatomy
            X = anatomy.read_rows(X)
        values = as_floats(X)
        if values.ndim < 2 or values.size == 0:
            raise PredconfError(f"X must be rows by features; its shape is {values.shape}.")
        shape = values.shape[1:]
        if anatomy is not None:
            names = anatomy.index
            if shape != (len(names),):
                raise PredconfError(
                    f"X must be images, or have a column for each of the {len(names):,} "
                    f"{anatomy.points} of {anatomy.name}; its shape is {values.shape}."
                )
        elif len(shape) > 1:
            names = pd.MultiIndex.from_product([range(size) for size in shape])
        else:
            names = pd.Index(getattr(X, "columns", range(shape[0]))).copy()
        values = splits.select_rows(values.reshape(len(values), -1))
        return cls(np.asfortranarray(values), names, shape, anatomy)

    @property
    def for_estimator(self) -> Any:
        """This is X with a data frame's column names, by which the user's pipeline may select."""
        named = self.names.nlevels == 1 and all(isinstance(name, str) for name in self.names)
        return pd.DataFrame(self.values, columns=self.names, copy=False) if named else self.values

    def is_symmetric(self) -> bool:
        """Say whether each row is a square matrix that equals its transpose."""
        if len(self.shape) != 2 or self.shape[0] != self.shape[1] or self.shape[0] < 2:
            return False
        matrices = (row.reshape(self.shape) for row in self.values)
        return all(
            np.allclose(matrix, matrix.T, rtol=1e-5, atol=1e-8, equal_nan=True)
            for matrix in matrices
        )

    def count_varying(self) -> int:
        if count := np.count_nonzero(np.ptp(self.values, axis=0)):
            return int(count)
        raise PredconfError("Every feature of X is constant.")

    def _with_outliers(self) -> Array:
        """List the features with a row over `OUTLIER_SDS` SDs from the rest, the worst first."""
        values = self.values
        count = len(values)
        with np.errstate(invalid="ignore"):  # a feature with a missing value is left out
            mean = values.mean(axis=0)
            farthest = np.maximum(values.max(axis=0) - mean, mean - values.min(axis=0))
            # That row's part of the sum of squares, and then the other rows' variance.
            of_farthest = farthest**2 * count / (count - 1)
            others = np.maximum(count * values.var(axis=0) - of_farthest, 1e-12 * of_farthest) / (
                count - 1
            )
            distances = np.sqrt(of_farthest * count / (count - 1) / others) * (
                np.ptp(values, axis=0) > 0
            )
        extreme = np.flatnonzero(distances > OUTLIER_SDS)
        return extreme[np.argsort(-distances[extreme], kind="stable")]

    def outlier_notes(self, used: Array, training: Training) -> list[str]:
        """Write a note on the `used` features whose outliers standardising would blow up."""
        extreme = self._with_outliers()
        names = [label_text(name) for name in self.names[extreme[np.isin(extreme, used)]]]
        if not names:
            return []
        risk = (
            f"A test row is held to {OUTLIER_SDS} SDs, or to the range of the training rows."
            if training.bounded
            else "Such a row can get an absurd prediction, which outweighs all the others."
        )
        return [
            f"{len(names):,} feature(s) are nearly constant, or have a row over {OUTLIER_SDS} SDs "
            f"from the rest: {quoted(names, _MOST_NAMED)}. {risk} Consider leaving them out."
        ]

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
