"""This module says what the fitter needs to know about an outcome. `_outcomes` has the kinds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from predconf._base import Array

TINY = 1e-150  # the least working weight, so that none is divided by zero


class Information:
    """The information is minus the log-likelihood's second derivative in eta.

    Here rows are independent, so it is diagonal. `weights` is that diagonal, and None means that
    all are 1.
    """

    def __init__(self, weights: Array | None) -> None:
        self.weights = weights

    def contributions(self, values: Array, score: Array) -> Array:
        """Return each row's contribution to the score of (..., k, n) columns, for a sandwich."""
        return values * score


class CoupledInformation(Information, ABC):
    """This information is not diagonal: rows share a risk set, a matched set or thresholds.

    Such a likelihood ignores a constant added to eta within an absorbed level. `weights` are the
    working weights of the nearest model with independent rows.
    """

    weights: Array

    @abstractmethod
    def apply(self, values: Array) -> Array:
        """Multiply (..., k, n) vectors by the information."""

    def cross(self, columns: Array) -> Array:
        """Return X'IX, for (..., p, n) columns X and this information I."""
        return self.apply(columns) @ columns.mT


class Slopes(NamedTuple):
    """This is a likelihood evaluated at some eta: its deviance, score and information."""

    deviance: Array
    score: Array
    information: Information


@dataclass(frozen=True, kw_only=True, eq=False)
class Likelihood(ABC):
    """A likelihood holds the response of the fitted rows. Weights and eta may be a batch."""

    y: Array
    weights: Array | None = None
    offset: Array | None = None

    #: The fields that have a value for each row.
    row_fields: ClassVar[tuple[str, ...]] = ("y", "weights", "offset")
    #: Whether the variance follows from the model, so that no dispersion is estimated.
    known_scale: ClassVar[bool] = True
    #: Whether some outcome values have positive probability, so that separation can occur.
    discrete: ClassVar[bool] = True
    #: False where the fit only solves an estimating equation, so that just a sandwich is valid.
    true_likelihood: ClassVar[bool] = True
    #: Whether the fitted rows are the observations, and any sample follows the same model.
    independent_rows: ClassVar[bool] = False

    @abstractmethod
    def evaluate(self, eta: Array, near: Information | None = None) -> Slopes:
        """Evaluate the likelihood at `eta`, which excludes the offset.

        `near` is the information at a close eta. It starts the search for any nuisance parameters.
        """

    @property
    def linear(self) -> bool:
        """This says whether the model is least squares, which one Newton step solves."""
        return False

    @property
    def saturated_deviance(self) -> Array | float:
        """This is the part of the deviance that does not depend on eta."""
        return 0.0

    @property
    def sign(self) -> int:
        """This is +1 if the outcome rises with eta, and -1 if it falls."""
        return 1

    @property
    def rows_per_obs(self) -> int:
        """This is the number of fitted rows for each observation, such as one for each class."""
        return 1

    @property
    def categorical(self) -> bool:
        """This says whether the mean fixes a row's distribution, so overdispersion is
        impossible."""
        return True

    @property
    def constant(self) -> bool:
        """This says whether the response is the same in all these rows."""
        return bool(np.ptp(self.y) == 0)

    def parameters(self, edf: float) -> float:
        """Count the parameters of a fit with these effective degrees of freedom, as AIC does."""
        return edf

    def starting_level(self) -> float:
        """Return a constant eta that is valid in every row."""
        return 0.0

    def weight_slope(self, eta: Array, information: Information) -> Array | float:
        """Return d log(weight) / d eta. With 0, REML treats the working weights as fixed."""
        return 0.0

    def with_offset(self, eta: Array) -> Array:
        return eta if self.offset is None else eta + self.offset

    def take(self, rows: Array) -> Self:
        values = {name: getattr(self, name) for name in self.row_fields}
        taken = {name: value[rows] for name, value in values.items() if value is not None}
        return replace(self, **taken)

    def repeated(self, counts: Array) -> Self:
        """Return the likelihood of resamples that hold each row `counts` times."""
        return replace(self, weights=counts if self.weights is None else counts * self.weights)

    def total(self, values: Array) -> Array:
        """Return the sum over the rows, weighted by the prior weights."""
        return values.sum(axis=-1) if self.weights is None else np.vecdot(values, self.weights)

    @cached_property
    def mean_weight(self) -> float:
        return 1.0 if self.weights is None else float(self.weights.mean())

    def share_left(self, deviance: Array, null: Array) -> Array:
        """Return the share that a model leaves unexplained, which is 1 - R² or its analogue."""
        return deviance / null

    def share_removed(self, drop: Array, before: Array) -> Array:
        """Return the partial R² of a drop in deviance from the deviance `before`."""
        return np.minimum(drop / np.maximum(before, 1e-300), 1)

    def increment(self, drop: Array, before: Array, null: Array) -> Array:
        """Return the rise in R² for a drop in deviance from the deviance `before`."""
        return self.share_left(before, null) * self.share_removed(drop, before)
