"""Evidence that an assumption fails in a way that moves the test of the prediction."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._fit.baseline import Baseline
from predconf._fit.grouping import Grouping
from predconf._inference.nested import Nested
from predconf._inference.resampling.residuals import observation_leverage

CRITICAL_Z = 1.96
_HEAVY = 1.75  # in z. Ordinary skewed data often have a row that supplies 1.


def _upper_tail(z: float) -> float:
    return float(special.ndtr(-z))


def _correlation(left: Array, right: Array) -> float:
    left, right = left - left.mean(), right - right.mean()
    return float(left @ right / max(np.sqrt((left @ left) * (right @ right)), 1e-300))


@dataclass(frozen=True)
class Leftover:
    """Structure that the confound model leaves in both the outcome and the prediction."""

    pvalue: float
    before: float  # the prediction's z
    after: float  # and what it would be with that structure adjusted for
    shift: float  # the part of z that the structure supplies, beyond chance

    @property
    def material(self) -> bool:
        change = min(abs(self.shift), abs(self.before - self.after))
        return change > max(0.25, 0.1 * abs(self.before))

    @property
    def overturns(self) -> bool:
        return abs(self.before) > CRITICAL_Z > abs(self.after)


class Checks:
    """Works on whitened residuals with unit variance: the outcome's and the prediction's."""

    def __init__(self, nested: Nested, clusters: Grouping | None, depth: int) -> None:
        self.nested, self.clusters, self.depth = nested, clusters, depth
        self.solver, fit = nested.baseline.solver, nested.baseline.fit
        self.df = fit.space.nobs - fit.edf
        family, y = fit.outcome.family, fit.outcome.y
        self.categorical = depth > 1 or (family.binomial and not np.any(y * (1 - y)))
        self.outcome = fit.pearson if self.categorical else self._standardized(fit.pearson)
        whitened = nested.directions * self.solver.gram.root_weights
        # A block is judged by the combination of its columns that the test responds to.
        mix = np.linalg.lstsq(whitened @ whitened.T, whitened @ self.outcome)[0]
        self.prediction = self._standardized(whitened[0] if nested.rank == 1 else mix @ whitened)
        self.z = float(self.outcome @ self.prediction / np.sqrt(self.df))

    def _standardized(self, values: Array) -> Array:
        return values * np.sqrt(self.df / max(float(values @ values), 1e-300))

    def _variance(self, weights: Array, residuals: Array) -> float:
        """Of their product's sum: the larger of the model's estimate and the robust one."""
        terms = weights * residuals
        terms = terms if self.clusters is None else self.clusters.sum(terms)
        return float(max(weights @ weights, terms @ terms))

    def leftover(self, columns: Array) -> Leftover | None:
        """Both must show the structure, so the p-value is the larger of their two."""
        roots = self.solver.gram.root_weights
        sizes = np.sqrt(columns**2 @ roots**2) + 1e-300
        extra = self.solver.residualize(columns)
        extra *= roots
        values, vectors = np.linalg.eigh(extra @ extra.T / np.outer(sizes, sizes))
        new = values > 1e-10
        rank = int(new.sum())
        if rank == 0 or rank > self.df - 3:
            return None
        whiten = (vectors[:, new] / np.sqrt(values[new])).T / sizes
        in_outcome, in_prediction = (whiten @ (extra @ x) for x in (self.outcome, self.prediction))
        overlap, df = in_outcome @ in_prediction, self.df - rank
        rest = self.z * np.sqrt(self.df) - overlap
        # A real effect makes the two agree in every direction, these included.
        excess = overlap - rank * rest / df
        variance = max(
            self._variance(in_prediction @ whiten @ extra, self.outcome),
            self._variance(in_outcome @ whiten @ extra, self.prediction),
        )
        scale = 1.0 if self.categorical else (self.df - in_outcome @ in_outcome) / df
        after = rest / np.sqrt(max(scale * (self.df - in_prediction @ in_prediction), 1e-12))
        pvalue = 2 * _upper_tail(abs(excess) / np.sqrt(max(variance, 1e-300)))
        return Leftover(pvalue, self.z, float(after), float(excess / np.sqrt(self.df)))

    @cached_property
    def _full_residuals(self) -> Array:
        return self._standardized(self.nested.full.pearson)

    def unequal_variance(self) -> tuple[float, float]:
        """A p-value, and the factor by which the classical standard error is too small."""
        leverage = np.minimum(self.nested.full.solver.leverage, 1 - 1e-6)
        errors = self._full_residuals / np.sqrt(1 - leverage)
        weights = self.prediction**2
        ratio = float(np.sqrt(weights @ errors**2 / self.df))
        if self.nested.baseline.outcome.family.discrete:
            terms = (weights - weights.mean()) * (errors**2 - np.mean(errors**2))
            return _upper_tail(terms.sum() / np.sqrt(terms @ terms + 1e-300)), ratio
        spreads = np.abs(self.prediction) / np.sqrt(np.maximum(1 - self.solver.leverage, 1e-6))
        # Roots, because the correlation of two skewed spreads is far from normal.
        likeness = _correlation(np.sqrt(np.abs(errors)), np.sqrt(spreads))
        return _upper_tail(likeness * np.sqrt(self.df)), ratio

    def overdispersion(self) -> tuple[float, float]:
        """The score test of Dean (1992), and the Pearson dispersion."""
        fit = self.nested.full
        outcome = fit.outcome
        trials = np.ones(len(outcome.y)) if outcome.weights is None else outcome.weights
        mean = outcome.mean(fit.eta)
        chance = mean if outcome.family.binomial else 0.0
        error, variance = trials * (outcome.y - mean), trials * mean * (1 - chance)
        excess = error**2 - (1 - 2 * chance) * error - (1 - fit.solver.leverage) * variance
        pairs = np.maximum(1 - 1 / trials, 0) if outcome.family.binomial else 1.0
        z = excess.sum() / np.sqrt(2 * np.sum(pairs * variance**2) + 1e-300)
        return _upper_tail(z), float(fit.pearson @ fit.pearson / (len(mean) - fit.edf))

    def dependence(self) -> tuple[float, float]:
        """A p-value for neighbouring rows being alike in both, and the variance inflation.

        Each is first freed of the other, so that sorting the rows by one of them does no harm.
        """
        pair = (self.outcome, self.prediction)
        freed = (own - other * (own @ other) / (other @ other) for own, other in (pair, pair[::-1]))
        likeness = [_correlation(x[self.depth :], x[: -self.depth]) for x in freed]
        return _upper_tail(min(likeness) * np.sqrt(self.df)), 1 + 2 * likeness[0] * likeness[1]

    def decisive_observations(self) -> Array:
        """Those that each supply nearly a significant z, where the effect is gone without them."""
        left = np.maximum(1 - observation_leverage(self.solver, self.depth), 0.05)
        pushes = np.sign(self.z) * self.outcome * self.prediction / left / np.sqrt(self.df)
        heavy = pushes.reshape(-1, self.depth).sum(axis=1) > _HEAVY
        rows = np.flatnonzero(~heavy.repeat(self.depth))
        baseline = self.nested.baseline
        outcome = baseline.outcome.take(rows)
        if not heavy.any() or np.ptp(outcome.y) == 0 or self.df - self.depth * heavy.sum() < 3:
            return np.zeros(0, int)
        reduced = Baseline(baseline.space.take(rows), outcome, baseline.log_lambda)
        rest = Nested(reduced, self.nested.directions[:, rows])
        scale = 1.0 if outcome.family.known_scale else rest.full.deviance / self.df
        holds = rest.rank and special.chdtrc(rest.rank, rest.drop / max(scale, 1e-300)) < 0.1
        return np.zeros(0, int) if holds else np.flatnonzero(heavy)
