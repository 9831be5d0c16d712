"""This module holds the link functions, and the binomial likelihood under each of its links."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._fit.likelihood import TINY

#: Each row's deviance, score and Fisher weight.
RowTerms = tuple[Array, Array, Array]
_POOL = 16  # This many rows share one logarithm.
_FEWEST_POOLED = 4_096  # With fewer rows, sharing gains nothing.


class Link(NamedTuple):
    """A link maps a mean to the linear predictor eta, and back."""

    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    slope: Callable[[Array], Array] | None = None  # of the mean in eta, given the mean
    rises: bool = True  # whether the mean increases with eta
    needs_positive_eta: bool = False


def _expit(eta: Array) -> Array:
    """Return the inverse logit. scipy's takes four times as long, as it is not vectorised."""
    with np.errstate(over="ignore"):
        return 1 / (np.exp(-eta) + 1)


LINKS = {
    "identity": Link(lambda mu: mu, lambda eta: eta, np.ones_like, needs_positive_eta=True),
    "log": Link(np.log, lambda eta: np.maximum(np.exp(eta), TINY), lambda mu: mu),
    "inverse": Link(np.reciprocal, np.reciprocal, lambda mu: -(mu**2), False, True),
    "sqrt": Link(
        np.sqrt,
        lambda eta: np.where(eta > 0, eta**2, np.nan),
        lambda mu: 2 * np.sqrt(mu),
        needs_positive_eta=True,
    ),
    "logit": Link(special.logit, _expit),
    "probit": Link(special.ndtri, special.ndtr),
    "cloglog": Link(lambda mu: np.log(-np.log1p(-mu)), lambda eta: -np.expm1(-np.exp(eta))),
}


def binomial_terms(y: Array, eta: Array, link: str) -> RowTerms:
    """Return each row's binomial deviance, score and Fisher weight.

    The deviance leaves out the saturated term, which does not depend on eta.
    """
    if link == "logit":
        return _logit_terms(y, eta)
    # On the log scale, so that neither tail rounds to 0 or 1.
    if link == "probit":
        log_mu, log_rest = special.log_ndtr(eta), special.log_ndtr(-eta)
        log_slope = -0.5 * (eta**2 + np.log(2 * np.pi))
    else:
        eta = np.clip(eta, -300, 300)
        log_rest = -np.exp(eta)
        log_mu = np.log(-np.expm1(log_rest))
        log_slope = eta + log_rest
    up = np.exp(log_slope - log_mu)
    down = -log_rest if link == "cloglog" else np.exp(log_slope - log_rest)
    deviance = -2 * (y * log_mu + (1 - y) * log_rest)
    return deviance, y * up - (1 - y) * down, np.maximum(up * down, TINY)


def _logit_terms(y: Array, eta: Array) -> RowTerms:
    odds = np.exp(np.copysign(eta, -1))
    major = 1 / (1 + odds)
    minor = odds * major
    miss = y - ~np.signbit(eta)
    deviance = 2 * (np.log1p(odds) - miss * eta)
    return deviance, miss + np.copysign(minor, eta), np.maximum(major * minor, TINY)


def binary_logit_terms(y: Array, eta: Array, pooled: bool = False) -> RowTerms:
    """Return the logistic `binomial_terms` in fewer passes, where y is 0 or 1.

    This is the inner loop of most large fits, so its arrays are reused. With `pooled`, a deviance
    may stand for several rows, and only their sum has a meaning.
    """
    sign = (2 * y - 1).astype(eta.dtype, copy=False)
    against = np.multiply(sign, eta)
    np.exp(np.negative(against, out=against).clip(-340, 340, out=against), out=against)
    right = 1 / (1 + against)
    deviance = _pooled_losses(right) if pooled else None
    if deviance is None:
        deviance = np.log1p(against)
    deviance *= 2
    # The odds against the observed class become the score, and its chance the Fisher weight.
    against *= right
    right *= against
    against *= sign
    return deviance, against, right


def _pooled_losses(probabilities: Array) -> Array | None:
    """Return minus the logs of products of the probabilities, as logs are slow.

    It gives None where a product underflows, or the losses are so small that rounding matters.
    """
    *batch, count = probabilities.shape
    if count < _FEWEST_POOLED or count % _POOL:
        return None
    products = probabilities.reshape(*batch, _POOL, -1).prod(axis=-2)
    if not products.min() >= np.finfo(products.dtype).tiny:
        return None
    losses = -np.log(products)
    return losses if losses.sum(axis=-1).min() > 1 else None
