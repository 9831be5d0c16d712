"""This module models counts, as Poisson, quasi-Poisson or negative binomial."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._core.findings import Finding, found
from predconf._design.design import Design
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._fit.likelihood import Information, Slopes
from predconf._outcomes import reading
from predconf._outcomes.base import Family, LikelihoodShares
from predconf._outcomes.glm import GLM_FEATURES, GeneralizedLinear
from predconf._outcomes.links import RowTerms
from predconf._outcomes.words import Words

# Beyond this, the negative binomial is the Poisson to within rounding.
_MAX_THETA = 1e8
_MIN_THETA = 1e-6
_STIRLING_FROM = 1e3
_MAX_THETA_STEPS = 100


def excess_variance(excess: Array, variances: Array, pairs: Array | float = 1.0) -> float:
    """Return the z of Dean's (1992) test, from each row's excess squared error."""
    return float(excess.sum() / np.sqrt(2 * np.sum(pairs * variances**2) + 1e-300))


@dataclass(frozen=True, kw_only=True, eq=False)
class Poisson(GeneralizedLinear):
    """This outcome is a count whose variance equals its mean."""

    links = ("log", "identity", "sqrt")
    peer_names = ("Poisson", "poisson")

    @classmethod
    def read(cls, design: Design, family: Family) -> Self:
        return cls.of(reading.counts(design, whole=cls.known_scale), design, family)

    def row_terms(self, y: Array, eta: Array) -> RowTerms:
        mean = self.link.inverse(eta)
        return self.terms_from(y, mean, 2 * special.kl_div(y, mean), mean)

    @cached_property
    def _saturated_likelihood(self) -> Array:
        return self.total(special.xlogy(self.y, self.y) - self.y - special.gammaln(self.y + 1))

    def log_likelihood(self, fit: Fit) -> float:
        return float(self._saturated_likelihood - fit.deviance / 2) if self.known_scale else np.nan

    def overdispersion(self, fit: Fit) -> tuple[float, str] | None:
        variance = self.prior_weights * self.expected(fit)
        error = self.prior_weights * self.y - variance
        excess = error**2 - error - (1 - fit.leverage) * variance
        return (excess_variance(excess, variance), "quasipoisson") if self.known_scale else None

    def cdf_bounds(self, fit: Fit) -> tuple[Array, Array] | None:
        count = self.y.round()
        mean = self.expected(fit)
        below = np.where(count > 0, special.pdtr(count - 1, mean), 0)
        return (below, special.pdtr(count, mean)) if self.known_scale else None

    @property
    def words(self) -> Words:
        return replace(super().words, ratio="rate ratio" if self.family.link == "log" else "")


@dataclass(frozen=True, kw_only=True, eq=False)
class QuasiPoisson(Poisson):
    """This is the Poisson model with an estimated dispersion."""

    known_scale = False
    supports = GLM_FEATURES


class _WithTheta(Information):
    """This information also carries the negative binomial θ that was fitted with it."""

    def __init__(self, weights: Array, theta: Array) -> None:
        super().__init__(weights)
        self.theta = theta  # (..., 1)


def theta_of(information: Information) -> Array:
    assert isinstance(information, _WithTheta)
    return information.theta


def _rising_terms(y: Array, theta: Array) -> Array:
    """Return log Γ(y + θ) - log Γ(θ) - y log θ, and its first two derivatives in θ.

    For a large θ these are small differences of large numbers, so Stirling's series is used.
    """
    both = y + theta
    growth = np.log1p(y / theta)
    direct = [
        special.gammaln(both) - special.gammaln(theta) - y * np.log(theta),
        special.digamma(both) - special.digamma(theta) - y / theta,
        special.zeta(2, both) - special.zeta(2, theta) + y / theta**2,
    ]
    series = [
        (both - 0.5) * growth - y + (1 / both - 1 / theta) / 12,
        growth - y / theta + y / (2 * both * theta) + (theta**-2 - both**-2) / 12,
        y**2 / (both * theta**2) - y * (both + theta) / (2 * (both * theta) ** 2),
    ]
    return np.where(theta < _STIRLING_FROM, direct, series)


@dataclass(frozen=True, kw_only=True, eq=False)
class NegativeBinomial(LikelihoodShares, Poisson):
    """This outcome is a count whose variance is mean + mean² / θ.

    Each model has its own θ, as in MASS::glm.nb, unless the user fixed it. The deviance is measured
    from the saturated Poisson model, so that it differs between two models by their likelihood
    ratio whatever their θ.
    """

    peer_names = ("NegativeBinomial", "")
    supports = GLM_FEATURES

    @property
    def size(self) -> Array:
        return self.total(np.ones(len(self.y)))

    @cached_property
    def _histogram(self) -> tuple[Array, Array]:
        """These are the distinct counts and their total weights, as gamma functions are slow."""
        values, codes = np.unique(self.y, return_inverse=True)
        totals = Grouping(codes, len(values)).sum(self.prior_weights[..., None, :])
        return values, totals[..., 0, :]

    def _rising(self, theta: Array) -> Array:
        """Return the `_rising_terms`, summed over the rows."""
        values, totals = self._histogram
        return np.vecdot(_rising_terms(values, theta), totals)

    def _best_theta(self, mean: Array, near: Information | None) -> Array:
        """Find the maximum-likelihood θ for these means, by Newton's method in log θ.

        Counts that vary no more than Poisson ones get the largest θ.
        """
        y = self.y
        excess = self.total((y - mean) ** 2 - y)[..., None]
        theta = np.where(excess > 0, self.total(mean**2)[..., None] / excess, _MAX_THETA)
        if near is not None:
            theta = np.where((excess > 0) & (theta_of(near) < _MAX_THETA), theta_of(near), theta)
        theta = theta.clip(_MIN_THETA, _MAX_THETA)
        for _ in range(_MAX_THETA_STEPS):
            share = mean / (theta + mean)
            rising = self._rising(theta)
            ratio = (y + theta) * share / theta
            slope = rising[1] + self.total(ratio - np.log1p(mean / theta))
            curve = rising[2] + self.total((2 * share - ratio * (2 - share)) / theta)
            slope, curve = slope[..., None], curve[..., None] * theta + slope[..., None]
            step = np.nan_to_num(np.where(curve < 0, -slope / curve, np.sign(slope)))
            last = theta
            theta = (theta * np.exp(step.clip(-2, 2))).clip(_MIN_THETA, _MAX_THETA)
            # Newton's error is the square of its last step, and a huge θ hardly matters.
            if np.all(np.abs(np.log(theta / last)) < 1e-6 + 1e-9 * theta):
                break
        return theta

    def evaluate(self, eta: Array, near: Information | None = None) -> Slopes:
        y = self.y
        fixed = self.family.theta
        with np.errstate(all="ignore"):
            mean = self.mean(eta)
            shape = np.broadcast(mean, self.prior_weights).shape[:-1]
            theta = self._best_theta(mean, near) if fixed is None else np.full((*shape, 1), fixed)
            # The Poisson deviance, and what θ changes in it.
            rows = 2 * (special.kl_div(y, mean) - mean + (y + theta) * np.log1p(mean / theta))
            _, score, weight = self.terms_from(y, mean, rows, mean + mean**2 / theta)
            deviance = self.total(rows) - 2 * self._rising(theta)[0]
        prior = self.prior_weights
        return Slopes(deviance, score * prior, _WithTheta(weight * prior, theta))

    def weight_slope(self, eta: Array, information: Information) -> Array:
        assert self.link.slope is not None
        mean = self.mean(eta)
        extra = self.link.slope(mean) / (theta_of(information) + mean)
        return super().weight_slope(eta, information) - extra

    def usual_deviance(self, fit: Fit) -> float:
        y = self.y
        mean = self.expected(fit)
        theta = theta_of(fit.information)
        spread = (y + theta) * np.log1p((y - mean) / (mean + theta))
        return float(2 * self.total(special.xlogy(y, y / mean) - spread))

    def parameters(self, edf: float) -> float:
        return edf + (self.family.theta is None)

    def extras(self, fit: Fit) -> dict[str, float]:
        return {"theta": float(theta_of(fit.information)[0])}

    def overdispersion(self, fit: Fit) -> tuple[float, str] | None:
        if self.family.theta is None:
            return None
        excess = fit.pearson**2 - (1 - fit.leverage)
        return float(excess.sum() / np.sqrt(excess @ excess)), "negbin"

    def cdf_bounds(self, fit: Fit) -> tuple[Array, Array]:
        count = self.y.round()
        theta = theta_of(fit.information)
        chance = theta / (theta + self.expected(fit))
        below = np.where(count > 0, special.betainc(theta, np.maximum(count, 1), chance), 0)
        return below, special.betainc(theta, count + 1, chance)

    def remarks(self, design: Design) -> list[Finding]:
        return [found("likelihood_r2")]

    @property
    def words(self) -> Words:
        link = "" if self.family.link == "log" else f" ({self.family.link} link)"
        model = f"negative binomial{link}"
        return replace(super().words, model=model, symbol="R²", variation="randomness")

    def describe(self, fit: Fit | None) -> str:
        if self.family.theta is not None:
            return f"θ is fixed at {self.family.theta:.4g}."
        if fit is None:
            return ""
        theta = self.extras(fit)["theta"]
        if theta > _MAX_THETA / 100:
            return "θ is infinite: the counts vary no more than Poisson counts."
        return f"θ = {theta:.4g} in the full model."
