"""This module holds the cumulative link model of ordered categories (McCullagh, 1980).

P(y <= k) = F(threshold k - eta), so a higher eta means a higher category.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from predconf._base import Array, PredconfError, quoted
from predconf._design.design import Design
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._fit.likelihood import TINY, CoupledInformation, Information, Slopes
from predconf._fit.space import cross_product
from predconf._formula.rlang.values import Factor
from predconf._outcomes import reading
from predconf._outcomes.base import Family, Outcome, OwnCoefficients
from predconf._outcomes.links import LINKS
from predconf._outcomes.words import Words

_ENDS = 1e6  # stands for the infinite thresholds below the first category and above the last
_SETTLED = 1e-8  # a gain in deviance so small that the quadratic approximation of it is exact
_MAX_STEPS = 200
# In a resample that lacks a category, this weight keeps the two thresholds around it in order.
_LEAST_WEIGHT = 1e-9


class _RowTerms(NamedTuple):
    """These are each row's log-likelihood and its derivatives in the two thresholds around it."""

    value: Array
    up: Array  # the slope in the upper one
    down: Array  # minus the slope in the lower one
    # Minus the Hessian is diag(upper, lower) + coupling * [[1, -1], [-1, 1]].
    upper: Array
    lower: Array
    coupling: Array


def _logit_terms(above: Array, below: Array, pull: Array) -> _RowTerms:
    # With pull = 1 / (exp(above - below) - 1), the probability is a product with nothing to cancel.
    under = 1 / (1 + np.exp(-above))
    over = 1 / (1 + np.exp(below))
    value = np.log(under * over / (1 + pull))
    up, down = 1 - under, 1 - over
    return _RowTerms(value, up + pull, down + pull, under * up, over * down, pull * (1 + pull))


def _probit_terms(above: Array, below: Array) -> _RowTerms:
    # From the nearer tail, where the two probabilities do not both round to 1.
    high = special.log_ndtr(np.minimum(above, -below))
    value = high + np.log(-np.expm1(special.log_ndtr(np.minimum(below, -above)) - high))
    up, down = (
        np.exp(-0.5 * (distance**2 + np.log(2 * np.pi)) - value) for distance in (above, below)
    )
    return _RowTerms(
        value, up, down, up * (up - down + above), down * (down - up - below), up * down
    )


class _Thresholds(CoupledInformation):
    """This is the information in eta that is left once the thresholds have adapted to it."""

    def __init__(
        self, categories: Grouping, terms: _RowTerms, thresholds: Array, eta: Array
    ) -> None:
        super().__init__(np.maximum(terms.upper + terms.lower, TINY))
        self.categories = categories
        self.terms = terms
        self.thresholds = thresholds
        self.eta = eta
        up, down, upper, lower, coupling = (
            categories.sum(term[..., None, :])[..., 0, :] for term in terms[1:]
        )
        self.gradient = up[..., :-1] - down[..., 1:]
        diagonal = (upper + coupling)[..., :-1] + (lower + coupling)[..., 1:]
        count = diagonal.shape[-1]
        beside = -coupling[..., 1:, None] * np.eye(count, k=1)
        matrix = (diagonal[..., None] * (1 + 1e-14) + TINY) * np.eye(count) + beside + beside.mT
        self.covariance = np.linalg.inv(matrix)

    def _pull(self, values: Array) -> Array:
        """Turn (..., k, n) changes in eta into the changes in the score of each threshold."""
        sums = self.categories.sum
        terms = self.terms
        return sums(values, terms.upper)[..., :-1] + sums(values, terms.lower)[..., 1:]

    def moves(self, values: Array) -> Array:
        """Return how far the best thresholds move with (..., k, n) changes in eta."""
        return self._pull(values) @ self.covariance

    def around(self, moves: Array) -> tuple[Array, Array]:
        """Take (..., k, thresholds) values at the threshold above each row, and at that below."""
        padded = np.pad(moves, [(0, 0)] * (moves.ndim - 1) + [(1, 1)])
        return self.categories.expand(padded[..., 1:]), self.categories.expand(padded[..., :-1])

    def push(self, moves: Array) -> Array:
        """Apply the transpose of `_pull`."""
        above, below = self.around(moves)
        return above * self.terms.upper[..., None, :] + below * self.terms.lower[..., None, :]

    def threshold_scores(self, moves: Array) -> Array:
        """Return each row's score along (..., k, thresholds) moves of the thresholds."""
        above, below = self.around(moves)
        return above * self.terms.up - below * self.terms.down

    def apply(self, values: Array) -> Array:
        return values * self.weights[..., None, :] - self.push(self.moves(values))

    def cross(self, columns: Array) -> Array:
        pull = self._pull(columns)
        return cross_product(columns, self.weights) - pull @ self.covariance @ pull.mT

    def contributions(self, values: Array, score: Array) -> Array:
        return values * score + self.threshold_scores(self.moves(values))


def _thresholds_of(information: Information) -> _Thresholds:
    assert isinstance(information, _Thresholds)
    return information


@dataclass(frozen=True, kw_only=True, eq=False)
class Ordinal(Outcome):
    """This outcome is one of some ordered categories. y is its place among them, from 0."""

    categories: list[Any]

    links = ("logit", "probit")
    supports = frozenset({"offset", "to_statsmodels()", 'plot("qq")'})
    measured_as = "ordinal"
    proportionality = "proportional_odds"

    @classmethod
    def read(cls, design: Design, family: Family) -> Self:
        value = reading.left_side(design)
        name = design.outcome_name
        factor = reading.classes(design)
        numbered = all(isinstance(level, int | float) for level in factor.levels)
        if (
            isinstance(value, Factor)
            and not value.ordered
            and not (numbered and factor.levels == sorted(factor.levels))
        ):
            raise PredconfError(
                f"The outcome {name} holds labels with no order: {quoted(factor.levels)}. Give "
                f'the order from low to high, as in ordered({name}, levels=c("low", "high")), or '
                "make it an ordered categorical."
            )
        return cls(
            y=factor.codes.astype(float),
            categories=factor.levels,
            weights=design.weights,
            offset=design.offset,
            family=family,
            name=name,
        )

    def take(self, rows: Array) -> Self:
        present, codes = np.unique(self.y[rows], return_inverse=True)
        categories = [self.categories[int(code)] for code in present]
        return replace(super().take(rows), y=codes.astype(float), categories=categories)

    def repeated(self, counts: Array) -> Self:
        return super().repeated(np.maximum(counts, _LEAST_WEIGHT))

    @cached_property
    def levels(self) -> Grouping:
        return Grouping.single(len(self.y))

    @cached_property
    def _by_category(self) -> Grouping:
        return Grouping(self.y.astype(np.intp), len(self.categories))

    @cached_property
    def _totals(self) -> Array:
        """These are the total weights of the categories."""
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        return self._by_category.sum(weights[..., None, :])[..., 0, :]

    def _start(self, eta: Array, near: Information | None) -> Array:
        """Return starting thresholds: the last ones moved with eta, or else the marginal ones."""
        shares = np.cumsum(self._totals, axis=-1)
        marginal = LINKS[self.family.link].forward(shares[..., :-1] / shares[..., -1:])
        start = marginal + eta.mean(axis=-1, keepdims=True)
        if near is None:
            return start
        last = _thresholds_of(near)
        moved = last.thresholds + last.moves((eta - last.eta)[..., None, :])[..., 0, :]
        return np.where(np.all(np.diff(moved) > 0, axis=-1, keepdims=True), moved, start)

    def _terms(self, eta: Array, thresholds: Array) -> _RowTerms:
        ends = np.full((*thresholds.shape[:-1], 1), _ENDS)
        padded = np.concatenate([-ends, thresholds, ends], axis=-1)
        expand = self._by_category.expand
        above = expand(padded[..., 1:]) - eta
        below = expand(padded[..., :-1]) - eta
        if self.family.link == "logit":
            # Ends this far out already have a chance of 1, and a much larger exp is slow.
            pull = expand(1 / np.expm1(np.diff(padded).clip(max=300)))
            terms = _logit_terms(above.clip(max=300), below.clip(min=-300), pull)
        else:
            terms = _probit_terms(above, below)
        return (
            terms if self.weights is None else _RowTerms(*(term * self.weights for term in terms))
        )

    def evaluate(self, eta: Array, near: Information | None = None) -> Slopes:
        """Fit the thresholds by Newton's method with step halving, for each member of a batch."""
        eta = self.with_offset(eta)
        with np.errstate(all="ignore"):
            thresholds = self._start(eta, near)
            terms = self._terms(eta, thresholds)
            deviance = -2 * terms.value.sum(axis=-1)
            for _ in range(_MAX_STEPS):
                fitted = _Thresholds(self._by_category, terms, thresholds, eta)
                step = np.vecdot(fitted.covariance, fitted.gradient[..., None, :])
                gain = np.vecdot(step, fitted.gradient)
                moving = (gain > _SETTLED * self.mean_weight) & (deviance < np.inf)
                if not np.any(moving):
                    break
                length = np.where(moving, 1.0, 0.0)[..., None]
                for _ in range(60):
                    terms = self._terms(eta, thresholds + length * step)
                    tried = -2 * terms.value.sum(axis=-1)
                    worse = moving & ~(tried <= deviance * (1 + 1e-12))
                    if not np.any(worse):
                        break
                    length[worse] /= 2
                thresholds = thresholds + length * step
                deviance = tried
            fitted.thresholds = fitted.thresholds + step
            score = terms.down - terms.up + fitted.push(step[..., None, :])[..., 0, :]
        return Slopes(deviance - gain, score, fitted)

    def _cumulative(self, eta: Array, information: Information) -> Array:
        """Return the (..., n, categories + 1) probabilities of a category below each."""
        thresholds = _thresholds_of(information).thresholds[..., None, :]
        inner = LINKS[self.family.link].inverse(thresholds - eta[..., None])
        return np.concatenate([0 * inner[..., :1], inner, 1 + 0 * inner[..., :1]], axis=-1)

    def predicted(self, eta: Array, information: Information) -> Array:
        return np.diff(self._cumulative(eta, information))

    @property
    def predicted_columns(self) -> list[Any]:
        return self.categories

    def residuals(self, fit: Fit) -> Array:
        chosen = np.eye(len(self.categories))[self._by_category.codes]
        return chosen - self.predicted(self.with_offset(fit.eta), fit.information)

    def expected(self, fit: Fit) -> Array:
        chances = self.predicted(self.with_offset(fit.eta), fit.information)
        return chances @ np.arange(len(self.categories))

    def log_likelihood(self, fit: Fit) -> float:
        return float(-fit.deviance / 2)

    def parameters(self, edf: float) -> float:
        return edf + len(self.categories) - 2

    def own_coefficients(self, fit: Fit) -> OwnCoefficients:
        fitted = _thresholds_of(fit.information)
        return OwnCoefficients(
            [f"{low}|{high}" for low, high in pairwise(self.categories)],
            fitted.thresholds,
            fitted.push(fitted.covariance),
            np.diag(fitted.covariance),
            fitted.threshold_scores(fitted.covariance),
        )

    def informative_events(self, fit: Fit) -> float:
        """Count the rows outside the commonest category.

        The count is scaled so that, in events per parameter, all thresholds count as one intercept.
        """
        return float(self._totals.sum() - self._totals.max()) * self.parameters(fit.edf) / fit.edf

    def cdf_bounds(self, fit: Fit) -> tuple[Array, Array]:
        cumulative = self._cumulative(self.with_offset(fit.eta), fit.information)
        rows = np.arange(len(self.y))
        codes = self._by_category.codes
        return cumulative[rows, codes], cumulative[rows, codes + 1]

    def with_trends(self, fit: Fit, steady: Array, varying: Array) -> tuple[Array, Array]:
        """Let a varying column move each threshold in proportion to the share of rows below it."""
        fitted = _thresholds_of(fit.information)
        terms = fitted.terms
        shares = np.cumsum(self._totals)[:-1] / self._totals.sum()
        above, below = fitted.around(2 * shares[None] - 1)
        # How each column moves the upper and the lower end of each row's interval.
        upper, lower = (-np.vstack([steady, varying * shift]) for shift in (above, below))
        coupling = terms.coupling * (upper - lower)
        bent_upper, bent_lower = terms.upper * upper + coupling, terms.lower * lower - coupling
        pull = fitted.categories.sum(bent_upper)[:, :-1] + fitted.categories.sum(bent_lower)[:, 1:]
        information = bent_upper @ upper.T + bent_lower @ lower.T
        return (
            upper @ terms.up - lower @ terms.down,
            information - pull @ fitted.covariance @ pull.T,
        )

    def residual_df(self, fit: Fit) -> float:
        return len(self.y) - self.parameters(fit.edf)

    @property
    def balanced_on(self) -> Array:
        return self._by_category.codes

    @property
    def words(self) -> Words:
        logistic = self.family.link == "logit"
        return Words(
            "ordinal logistic" if logistic else "ordinal probit",
            self.name,
            f"{'log odds' if logistic else 'probit'} of a higher {self.name}",
            ratio="odds ratio" if logistic else "",
            residual="Grade less its expected value",
            expected="Expected grade, counted from 0",
            axis="the grades",
        )

    def describe(self, fit: Fit | None) -> str:
        shown = [str(label) for label in self.categories]
        shown = shown if len(shown) <= 7 else [*shown[:3], "...", shown[-1]]
        return f"Order: {' < '.join(shown)}; a positive effect means a higher {self.name}."
