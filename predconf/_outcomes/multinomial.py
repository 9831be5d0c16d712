"""This module models several classes that have no order."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special
from scipy.linalg import helmert

from predconf._base import Array, PredconfError
from predconf._design.design import Design
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._fit.likelihood import TINY, Information, Slopes
from predconf._fit.stacked import stack
from predconf._outcomes import reading
from predconf._outcomes.base import Family, Outcome
from predconf._outcomes.binomial import Binomial
from predconf._outcomes.glm import GLM_FEATURES
from predconf._outcomes.words import Words, of_probabilities


@dataclass(frozen=True, kw_only=True, eq=False)
class Multinomial(Outcome):
    """This outcome is one of several classes, fitted as Poisson counts (Baker, 1994).

    It has a fitted row for each observation and class, and an intercept for each observation. Those
    intercepts make the information diagonal in the rows.
    """

    links = ("log",)
    supports = GLM_FEATURES - {"offset"}
    measured_as = "classes"

    @classmethod
    def read(cls, design: Design, family: Family) -> Self:
        factor = reading.classes(design)
        rows_per_obs = len(factor.levels)
        weights = design.weights
        return cls(
            y=np.eye(rows_per_obs)[factor.codes].ravel(),
            weights=None if weights is None else weights.repeat(rows_per_obs),
            family=family,
            name=design.outcome_name,
            classes=factor.levels,
        )

    def evaluate(self, eta: Array, near: Information | None = None) -> Slopes:
        by_class = eta.reshape(*eta.shape[:-1], -1, self.rows_per_obs)
        with np.errstate(invalid="ignore"):
            shifted = by_class - by_class.max(axis=-1, keepdims=True)
        mean = np.exp(shifted)
        totals = mean @ np.ones(self.rows_per_obs)
        mean /= totals[..., None]
        losses = np.log(totals) - shifted[..., np.arange(len(self.observed)), self.observed]
        mean = np.maximum(mean, TINY, out=mean).reshape(eta.shape)
        if self.weights is None:
            return Slopes(2 * losses.sum(axis=-1), self.y - mean, Information(mean))
        deviance = 2 * np.vecdot(losses, self.weights[..., :: self.rows_per_obs])
        return Slopes(deviance, (self.y - mean) * self.weights, Information(mean * self.weights))

    def weight_slope(self, eta: Array, information: Information) -> float:
        return 1.0

    def expected(self, fit: Fit) -> Array:
        return self.predicted(fit.eta, fit.information).reshape(fit.eta.shape)

    @property
    def rows_per_obs(self) -> int:
        return len(self.classes)

    @cached_property
    def observed(self) -> Array:
        return self.y.reshape(-1, self.rows_per_obs).argmax(axis=1)

    @cached_property
    def levels(self) -> Grouping:
        nobs = len(self.y) // self.rows_per_obs
        return Grouping(self.per_row(np.arange(nobs)), nobs)

    @property
    def units(self) -> Grouping:
        return self.levels

    @cached_property
    def class_contrasts(self) -> Array:
        """These are orthonormal, so that no class is the reference for a penalty or a rank.

        With two classes the contrast rises towards the later one, as in a logistic model.
        """
        return -helmert(self.rows_per_obs)

    def stack(self, columns: Array) -> Array:
        return stack(columns, self.class_contrasts)

    def one_class(self, code: int) -> Outcome:
        y = 1.0 * (self.observed == code)
        family = Family("binomial", "logit")
        return Binomial(y=y, weights=self.observation_weights, family=family, name=self.name)

    def check_complete(self) -> None:
        if len(np.unique(self.observed)) < self.rows_per_obs:
            raise PredconfError("it lacks a class")

    def predicted(self, eta: Array, information: Information) -> Array:
        return special.softmax(eta.reshape(*eta.shape[:-1], -1, self.rows_per_obs), axis=-1)

    @property
    def predicted_columns(self) -> list[Any]:
        return self.classes

    def log_likelihood(self, fit: Fit) -> float:
        return float(-fit.deviance / 2)

    def informative_events(self, fit: Fit) -> float:
        mean = self.expected(fit)
        totals = np.bincount(self.observed, self.observation_weights, self.rows_per_obs)
        return float(min(totals.min() * (self.rows_per_obs - 1), self.total(mean * (1 - mean))))

    def cdf_bounds(self, fit: Fit) -> tuple[Array, Array]:
        mean = self.expected(fit)
        chosen = self.y == 1
        upper = mean.reshape(-1, self.rows_per_obs).cumsum(axis=1).ravel()[chosen]
        return upper - mean[chosen], upper

    @property
    def words(self) -> Words:
        scale = f"log odds against {self.name} = {self.classes[0]}"
        return of_probabilities("multinomial logistic", self.name, scale)

    def describe(self, fit: Fit | None) -> str:
        return f"{self.name} has {self.rows_per_obs} classes; the reference is {self.classes[0]}."
