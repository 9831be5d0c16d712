"""This module holds what generalised linear models share, and the Gaussian and Gamma ones."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy import special

from predconf._base import Array, PredconfError
from predconf._core.findings import Finding, found
from predconf._design.design import Design
from predconf._fit.irls import Fit
from predconf._fit.likelihood import Information, Slopes
from predconf._outcomes import reading
from predconf._outcomes.base import Family, Outcome
from predconf._outcomes.links import LINKS, Link, RowTerms
from predconf._outcomes.words import Words

_CACHED_ROWS = 16_384  # so that the temporary arrays stay in the processor's cache
GLM_FEATURES = frozenset({"offset", "to_statsmodels()", 'plot("scale")', 'plot("qq")'})


@dataclass(frozen=True, kw_only=True, eq=False)
class GeneralizedLinear(Outcome):
    """This outcome has independent rows, whose mean follows eta through a link."""

    supports: ClassVar[frozenset[str]] = GLM_FEATURES | {"to_pygam()"}
    independent_rows = True
    #: The distribution's name in statsmodels and in pygam.
    peer_names: ClassVar[tuple[str, str]]

    @classmethod
    def of(cls, y: Array, design: Design, family: Family) -> Self:
        """Return the outcome of these values, with the design's weights and offset."""
        name = design.outcome_name
        return cls(y=y, weights=design.weights, offset=design.offset, family=family, name=name)

    @abstractmethod
    def row_terms(self, y: Array, eta: Array) -> RowTerms:
        """Return each row's deviance, score and Fisher weight, before the prior weights.

        An invalid mean has a deviance of NaN.
        """

    def terms_from(
        self, y: Array, mean: Array, deviance: Array, variance: Array | float
    ) -> RowTerms:
        """Return the `row_terms` of a family with this mean, deviance and variance function."""
        assert self.link.slope is not None
        slope = self.link.slope(mean)
        ratio = slope / variance
        return deviance, (y - mean) * ratio, slope * ratio

    @property
    def link(self) -> Link:
        return LINKS[self.family.link]

    @property
    def sign(self) -> int:
        """This is 1 where the mean rises with eta, and -1 where it falls."""
        return 1 if self.link.rises else -1

    @property
    def categorical(self) -> bool:
        return False

    def pooled_terms(self, y: Array, eta: Array) -> RowTerms:
        """Return `row_terms` for a caller that needs only the sum of the deviances."""
        return self.row_terms(y, eta)

    def evaluate(self, eta: Array, near: Information | None = None) -> Slopes:
        with np.errstate(all="ignore"):
            if len(self.y) <= 2 * _CACHED_ROWS:
                deviance, score, weight = self._weighted_terms(eta, slice(None))
                return Slopes(deviance + self.saturated_deviance, score, Information(weight))
            shape = np.broadcast(eta, self.y if self.weights is None else self.weights).shape
            deviances = []
            score = np.empty(shape)
            weight = np.empty(shape)
            for start in range(0, len(self.y), _CACHED_ROWS):
                rows = slice(start, start + _CACHED_ROWS)
                deviance, score[..., rows], weight[..., rows] = self._weighted_terms(eta, rows)
                deviances.append(deviance)
        total = np.sum(deviances, axis=0) + self.saturated_deviance
        return Slopes(total, score, Information(weight))

    def _weighted_terms(self, eta: Array, rows: slice) -> RowTerms:
        eta = eta[..., rows] if self.offset is None else eta[..., rows] + self.offset[rows]
        if self.weights is None:
            deviance, score, weight = self.pooled_terms(self.y[rows], eta)
            return deviance.sum(axis=-1), score, weight
        deviance, score, weight = self.row_terms(self.y[rows], eta)
        prior = self.weights[..., rows]
        return np.vecdot(deviance, prior), score * prior, weight * prior

    def weight_slope(self, eta: Array, information: Information) -> Array:
        """Return the derivative in eta of the log Fisher weight, by a central difference."""
        at = self.with_offset(eta)
        step = 1e-5 * (np.abs(at) if self.link.needs_positive_eta else 1.0)
        with np.errstate(all="ignore"):
            above, below = (self.row_terms(np.ones(1), at + side * step)[2] for side in (1, -1))
        return np.log(above / below) / (2 * step)

    def starting_level(self) -> float:
        offset = 0.0
        if self.offset is not None:
            low = self.link.needs_positive_eta and not self.linear
            offset = float(self.offset.min() if low else self.offset.mean())
        with np.errstate(all="ignore"):
            return float(self.link.forward(np.average(self.y, weights=self.weights))) - offset

    def mean(self, eta: Array) -> Array:
        """Return the mean of the outcome, for an eta that excludes the offset."""
        with np.errstate(over="ignore"):
            return self.link.inverse(self.with_offset(eta))

    def predicted(self, eta: Array, information: Information) -> Array:
        with np.errstate(over="ignore"):
            return self.link.inverse(eta)

    def expected(self, fit: Fit) -> Array:
        return self.mean(fit.eta)

    @property
    def prior_weights(self) -> Array:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @property
    def words(self) -> Words:
        link = self.family.link
        scale = self.name if link == "identity" else f"{link} of mean {self.name}"
        ratio = "ratio of means" if link == "log" else ""
        return Words(f"{self.family.name} ({link} link)", self.name, scale, ratio=ratio)


@dataclass(frozen=True, kw_only=True, eq=False)
class Gaussian(GeneralizedLinear):
    """This outcome is normal. Under the identity link, its model is least squares."""

    links = ("identity", "log", "inverse")
    peer_names = ("Gaussian", "normal")
    known_scale = discrete = False

    @classmethod
    def read(cls, design: Design, family: Family) -> Self:
        outcome = cls.of(reading.numbers(design), design, family)
        if not outcome.linear and outcome.y.mean() <= 0:
            raise PredconfError(
                f"The {family.link} link needs {outcome.name} to be positive on average."
            )
        return outcome

    def has(self, feature: str) -> bool:
        return super().has(feature) or (feature == "measurement_error()" and self.linear)

    @property
    def linear(self) -> bool:
        return self.family.link == "identity"

    def row_terms(self, y: Array, eta: Array) -> RowTerms:
        mean = self.link.inverse(eta)
        return self.terms_from(y, mean, (y - mean) ** 2, 1.0)

    def evaluate(self, eta: Array, near: Information | None = None) -> Slopes:
        if not self.linear:
            return super().evaluate(eta)
        with np.errstate(invalid="ignore", over="ignore"):
            residual = self.y - self.with_offset(eta)
            score = residual if self.weights is None else residual * self.weights
            return Slopes(np.vecdot(score, residual), score, Information(self.weights))

    def log_likelihood(self, fit: Fit) -> float:
        nobs = len(self.y)
        with np.errstate(divide="ignore"):
            spread = np.log(2 * np.pi * fit.deviance / nobs)
        return float(np.log(self.prior_weights).sum() - nobs * (spread + 1)) / 2

    def remarks(self, design: Design) -> list[Finding]:
        two = np.all((self.y == self.y.min()) | (self.y == self.y.max()))
        return [found("two_values", outcome=self.name)] if two else []

    @property
    def words(self) -> Words:
        linear = Words("linear", self.name, self.name, "R²", "variance")
        return linear if self.linear else super().words


@dataclass(frozen=True, kw_only=True, eq=False)
class Gamma(GeneralizedLinear):
    """This outcome is positive, with a standard deviation in proportion to its mean."""

    links = ("inverse", "log", "identity")
    peer_names = ("Gamma", "gamma")
    known_scale = discrete = False

    @classmethod
    def read(cls, design: Design, family: Family) -> Self:
        y = reading.numbers(design)
        if y.min() <= 0:
            raise PredconfError(
                f"A Gamma outcome must be positive, but {design.outcome_name} reaches {y.min():g}."
            )
        return cls.of(y, design, family)

    def row_terms(self, y: Array, eta: Array) -> RowTerms:
        mean = self.link.inverse(eta)
        return self.terms_from(y, mean, 2 * ((y - mean) / mean - np.log(y / mean)), mean**2)

    def log_likelihood(self, fit: Fit) -> float:
        shape = self.prior_weights / fit.scale
        scaled = shape * self.y / self.expected(fit)
        return float(
            np.sum(shape * np.log(scaled) - scaled - np.log(self.y) - special.gammaln(shape))
        )

    def cdf_bounds(self, fit: Fit) -> tuple[Array, Array]:
        shape = self.prior_weights / max(fit.scale, 1e-300)
        return (special.gammainc(shape, shape * self.y / self.expected(fit)),) * 2
