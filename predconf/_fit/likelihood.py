"""What the fitter needs to know about an outcome. `_outcomes` has the kinds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from predconf._base import Array

TINY = 1e-150  # the least working weight, so that none is divided by zero


class Information:
    """The curvature of the log-likelihood in eta, where rows are independent.

    `weights` is its diagonal; None means that all are 1.
    """

    def __init__(self, weights: Array | None) -> None:
        self.weights = weights

    def contributions(self, values: Array, score: Array) -> Array:
        """Each row's part of the score along (..., k, n) directions. Sandwiches square these."""
        return values * score


class CoupledInformation(Information, ABC):
    """For rows that share a risk set, a matched set or thresholds.

    Such a likelihood ignores a constant added to eta within a level of the model's space.
    `weights` are the working weights of the nearest model with independent rows.
    """

    weights: Array

    @abstractmethod
    def apply(self, values: Array) -> Array:
        """The information times (..., k, n) vectors."""

    def cross(self, columns: Array) -> Array:
        """X'IX, for (..., p, n) columns."""
        return self.apply(columns) @ columns.mT


class Slopes(NamedTuple):
    """A likelihood at some eta: its deviance, and its first two derivatives in eta."""

    deviance: Array
    score: Array
    information: Information


@dataclass(frozen=True, kw_only=True, eq=False)
class Likelihood(ABC):
    """The response on the rows that are fitted. Weights and eta may be a batch."""

    y: Array
    weights: Array | None = None
    offset: Array | None = None

    #: The fields that have a value for each row.
    row_fields: ClassVar[tuple[str, ...]] = ("y", "weights", "offset")
    #: Whether the variance follows from the model, so that the deviance needs no scale.
    known_scale: ClassVar[bool] = True
    #: Whether the outcome has atoms, so that a model can separate it.
    discrete: ClassVar[bool] = True
    #: False where the fit only solves an estimating equation, so that just a sandwich is valid.
    true_likelihood: ClassVar[bool] = True
    #: Whether the fitted rows are the observations, and any sample of them has a like model.
    independent_rows: ClassVar[bool] = False

    @abstractmethod
    def evaluate(self, eta: Array, near: Information | None = None) -> Slopes:
        """eta excludes the offset. `near` is from a close eta, to start any inner search."""

    @property
    def linear(self) -> bool:
        """Whether this is least squares, which one step solves."""
        return False

    @property
    def saturated_deviance(self) -> Array | float:
        """The part of the deviance that does not depend on eta."""
        return 0.0

    @property
    def sign(self) -> int:
        """Whether the outcome rises (+1) or falls (-1) with eta."""
        return 1

    @property
    def rows_per_obs(self) -> int:
        """The fitted rows of each observation."""
        return 1

    @property
    def categorical(self) -> bool:
        """Whether the model fixes the whole distribution of a row, so no variance can be off."""
        return True

    @property
    def constant(self) -> bool:
        """Whether these rows leave nothing to explain."""
        return bool(np.ptp(self.y) == 0)

    def parameters(self, edf: float) -> float:
        """How many a fit with these effective degrees of freedom has, as the AIC counts them."""
        return edf

    def starting_level(self) -> float:
        """A constant eta that is valid in every row."""
        return 0.0

    def weight_slope(self, eta: Array, information: Information) -> Array | float:
        """The derivative of the log working weight. With 0, REML treats the weights as fixed."""
        return 0.0

    def with_offset(self, eta: Array) -> Array:
        return eta if self.offset is None else eta + self.offset

    def take(self, rows: Array) -> Self:
        values = {name: getattr(self, name) for name in self.row_fields}
        return replace(self, **{name: x[rows] for name, x in values.items() if x is not None})

    def repeated(self, counts: Array) -> Self:
        return replace(self, weights=counts if self.weights is None else counts * self.weights)

    def total(self, values: Array) -> Array:
        return values.sum(axis=-1) if self.weights is None else np.vecdot(values, self.weights)

    @cached_property
    def mean_weight(self) -> float:
        return 1.0 if self.weights is None else float(self.weights.mean())

    def share_left(self, deviance: Array, null: Array) -> Array:
        """What a model leaves unexplained, on the partition's scale."""
        return deviance / null

    def share_removed(self, drop: Array, before: Array) -> Array:
        """The share of what a model leaves that this drop in its deviance removes."""
        return np.minimum(drop / np.maximum(before, 1e-300), 1)

    def increment(self, drop: Array, before: Array, null: Array) -> Array:
        return self.share_left(before, null) * self.share_removed(drop, before)
