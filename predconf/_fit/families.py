"""Exponential families and links: what IRLS needs to know about an outcome."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from predconf._base import Array

LINKS = {
    "gaussian": ("identity", "log", "inverse"),
    "binomial": ("logit", "probit", "cloglog"),
    "quasibinomial": ("logit", "probit", "cloglog"),
    "poisson": ("log", "identity", "sqrt"),
    "quasipoisson": ("log", "identity", "sqrt"),
    "gamma": ("inverse", "log", "identity"),
    "multinomial": ("log",),
}
_TINY = 1e-150
_CACHED_ROWS = 8192  # so that the temporary arrays stay in the processor's cache


class _Link(NamedTuple):
    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]


_LINKS = {
    "identity": _Link(lambda mu: mu, lambda eta: eta),
    "log": _Link(np.log, lambda eta: np.maximum(np.exp(eta), _TINY)),
    "inverse": _Link(np.reciprocal, np.reciprocal),
    "sqrt": _Link(np.sqrt, lambda eta: np.where(eta > 0, eta**2, np.nan)),
    "logit": _Link(special.logit, special.expit),
    "probit": _Link(special.ndtri, special.ndtr),
    "cloglog": _Link(lambda mu: np.log(-np.log1p(-mu)), lambda eta: -np.expm1(-np.exp(eta))),
}
_SLOPES: dict[str, Callable[[Array], Array]] = {
    "identity": np.ones_like,
    "log": lambda mu: mu,
    "inverse": lambda mu: -(mu**2),
    "sqrt": lambda mu: 2 * np.sqrt(mu),
}


@dataclass(frozen=True)
class Family:
    """A multinomial outcome is fitted as Poisson counts with an intercept for each observation."""

    name: str
    link: str

    @property
    def linear(self) -> bool:
        return (self.name, self.link) == ("gaussian", "identity")

    @property
    def binomial(self) -> bool:
        return self.name.endswith("binomial")

    @property
    def known_scale(self) -> bool:
        return self.name in ("binomial", "poisson", "multinomial")

    @property
    def discrete(self) -> bool:
        return self.name not in ("gaussian", "gamma")

    @property
    def sign(self) -> int:
        """Whether the mean rises (+1) or falls (-1) with the linear predictor."""
        return -1 if self.link == "inverse" else 1

    def mean(self, eta: Array) -> Array:
        with np.errstate(over="ignore"):
            return _LINKS[self.link].inverse(eta)

    def predictor(self, mu: Array) -> Array:
        return _LINKS[self.link].forward(mu)

    def weight_slope(self, eta: Array) -> Array:
        """The derivative of the log Fisher weight."""
        if self.link == "logit":
            return -np.tanh(eta / 2)
        step = 1e-5 * (np.abs(eta) if self.link in ("identity", "inverse", "sqrt") else 1.0)
        above, below = (self.evaluate(np.ones(1), eta + side * step)[2] for side in (1, -1))
        return np.log(above / below) / (2 * step)

    def evaluate(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        """Each row's deviance, score and Fisher weight. An invalid mean has deviance NaN.

        The binomial deviance leaves out the saturated term, which does not depend on eta.
        """
        with np.errstate(all="ignore"):
            if self.link == "logit":
                return _logit_terms(y, eta)
            if self.binomial:
                return _binomial_terms(y, eta, self.link)
            mu = self.mean(eta)
            residual = y - mu
            variance: Array | float
            if self.name == "gaussian":
                deviance, variance = residual**2, 1.0
            elif self.name == "gamma":
                deviance, variance = 2 * (residual / mu - np.log(y / mu)), mu**2
            else:
                deviance, variance = 2 * special.kl_div(y, mu), mu
            slope = _SLOPES[self.link](mu)
            ratio = slope / variance
            return deviance, residual * ratio, slope * ratio


def _logit_terms(y: Array, eta: Array) -> tuple[Array, Array, Array]:
    odds = np.exp(np.copysign(eta, -1))
    major = 1 / (1 + odds)
    minor = odds * major
    miss = y - ~np.signbit(eta)
    deviance = 2 * (np.log1p(odds) - miss * eta)
    return deviance, miss + np.copysign(minor, eta), np.maximum(major * minor, _TINY)


def _binomial_terms(y: Array, eta: Array, link: str) -> tuple[Array, Array, Array]:
    # On the log scale, so that neither tail rounds to 0 or 1.
    if link == "probit":
        log_mu, log_rest = special.log_ndtr(eta), special.log_ndtr(-eta)
        log_slope = -0.5 * (eta**2 + np.log(2 * np.pi))
    else:
        eta = np.clip(eta, -300, 300)
        log_rest = -np.exp(eta)
        log_mu, log_slope = np.log(-np.expm1(log_rest)), eta + log_rest
    up = np.exp(log_slope - log_mu)
    down = -log_rest if link == "cloglog" else np.exp(log_slope - log_rest)
    deviance = -2 * (y * log_mu + (1 - y) * log_rest)
    return deviance, y * up - (1 - y) * down, np.maximum(up * down, _TINY)


@dataclass(frozen=True)
class Outcome:
    """The response with its family, prior weights and offset. Weights may be a batch."""

    y: Array
    family: Family
    weights: Array | None = None
    offset: Array | None = None

    def take(self, rows: Array) -> Outcome:
        weights = None if self.weights is None else self.weights[rows]
        offset = None if self.offset is None else self.offset[rows]
        return Outcome(self.y[rows], self.family, weights, offset)

    def repeated(self, counts: Array) -> Outcome:
        return replace(self, weights=counts if self.weights is None else counts * self.weights)

    def total(self, values: Array) -> Array:
        return values.sum(axis=-1) if self.weights is None else np.vecdot(values, self.weights)

    @cached_property
    def mean_weight(self) -> float:
        return 1.0 if self.weights is None else float(self.weights.mean())

    @cached_property
    def _saturated(self) -> Array | float:
        y = self.y
        if not self.family.binomial or not np.any(y * (1 - y)):
            return 0.0
        return -2 * self.total(special.entr(y) + special.entr(1 - y))

    def evaluate(self, eta: Array) -> tuple[Array, Array, Array | None]:
        """Deviance, scores and working weights (None when all are 1). eta excludes the offset."""
        with np.errstate(invalid="ignore", over="ignore"):
            if self.family.linear:
                residual = self.y - (eta if self.offset is None else eta + self.offset)
                score = residual if self.weights is None else residual * self.weights
                return np.vecdot(score, residual), score, self.weights
            if len(self.y) <= _CACHED_ROWS:
                deviance, score, weight = self._terms(eta, slice(None))
                return deviance + self._saturated, score, weight
            shape = np.broadcast(eta, self.y if self.weights is None else self.weights).shape
            deviances, score, weight = [], np.empty(shape), np.empty(shape)
            for start in range(0, len(self.y), _CACHED_ROWS):
                rows = slice(start, start + _CACHED_ROWS)
                deviance, score[..., rows], weight[..., rows] = self._terms(eta, rows)
                deviances.append(deviance)
            return np.sum(deviances, axis=0) + self._saturated, score, weight

    def _terms(self, eta: Array, rows: slice) -> tuple[Array, Array, Array]:
        eta = eta[..., rows] if self.offset is None else eta[..., rows] + self.offset[rows]
        deviance, score, weight = self.family.evaluate(self.y[rows], eta)
        if self.weights is None:
            return deviance.sum(axis=-1), score, weight
        prior = self.weights[..., rows]
        return np.vecdot(deviance, prior), score * prior, weight * prior

    def mean(self, eta: Array) -> Array:
        return self.family.mean(eta if self.offset is None else eta + self.offset)

    def starting_level(self) -> float:
        """A constant eta that gives a valid mean in every row."""
        offset = 0.0
        if self.offset is not None:
            must_be_positive = self.family.link in ("identity", "inverse", "sqrt")
            low = must_be_positive and not self.family.linear
            offset = float(self.offset.min() if low else self.offset.mean())
        with np.errstate(all="ignore"):
            return float(self.family.predictor(np.average(self.y, weights=self.weights))) - offset
