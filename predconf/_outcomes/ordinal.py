"""Ordered grades: P(y <= k) = F(threshold k - eta), so a higher eta means a higher grade."""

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

_ENDS = 1e6  # stands for the infinite thresholds below the first grade and above the last
_SETTLED = 1e-8  # a gain in deviance so small that the quadratic approximation of it is exact
_MAX_STEPS = 200
# In a resample that lacks a grade, this weight keeps the two thresholds around it in order.
_LEAST_WEIGHT = 1e-9


class _RowTerms(NamedTuple):
    """Of each row's log-likelihood, in the thresholds above and below its grade."""

    value: Array
    up: Array  # the slope in the upper one
    down: Array  # minus the slope in the lower one
    # Minus the Hessian is diag(upper, lower) + gap * [[1, -1], [-1, 1]].
    upper: Array
    lower: Array
    gap: Array


def _logit_terms(above: Array, below: Array, pull: Array) -> _RowTerms:
    # With pull = 1 / (exp(above - below) - 1), the probability is a product with nothing to cancel.
    under, over = 1 / (1 + np.exp(-above)), 1 / (1 + np.exp(below))
    value = np.log(under * over / (1 + pull))
    up, down = 1 - under, 1 - over
    return _RowTerms(value, up + pull, down + pull, under * up, over * down, pull * (1 + pull))


def _probit_terms(above: Array, below: Array) -> _RowTerms:
    # From the nearer tail, where the two probabilities do not both round to 1.
    high = special.log_ndtr(np.minimum(above, -below))
    value = high + np.log(-np.expm1(special.log_ndtr(np.minimum(below, -above)) - high))
    up, down = (np.exp(-0.5 * (x**2 + np.log(2 * np.pi)) - value) for x in (above, below))
    return _RowTerms(
        value, up, down, up * (up - down + above), down * (down - up - below), up * down
    )


class _Thresholds(CoupledInformation):
    """The information in eta that is left once the thresholds have adapted to it."""

    def __init__(self, grades: Grouping, terms: _RowTerms, thresholds: Array, eta: Array) -> None:
        super().__init__(np.maximum(terms.upper + terms.lower, TINY))
        self.grades, self.terms, self.thresholds, self.eta = grades, terms, thresholds, eta
        up, down, upper, lower, gap = (grades.sum(x[..., None, :])[..., 0, :] for x in terms[1:])
        self.gradient = up[..., :-1] - down[..., 1:]
        diagonal = (upper + gap)[..., :-1] + (lower + gap)[..., 1:]
        count = diagonal.shape[-1]
        beside = -gap[..., 1:, None] * np.eye(count, k=1)
        matrix = (diagonal[..., None] * (1 + 1e-14) + TINY) * np.eye(count) + beside + beside.mT
        self.covariance = np.linalg.inv(matrix)

    def _pull(self, values: Array) -> Array:
        """(..., k, n) changes in eta to their pull on each threshold."""
        sums, terms = self.grades.sum, self.terms
        return sums(values, terms.upper)[..., :-1] + sums(values, terms.lower)[..., 1:]

    def moves(self, values: Array) -> Array:
        """How the best thresholds follow (..., k, n) changes in eta."""
        return self._pull(values) @ self.covariance

    def around(self, moves: Array) -> tuple[Array, Array]:
        """(..., k, thresholds) at the threshold above each row, and at the one below."""
        padded = np.pad(moves, [(0, 0)] * (moves.ndim - 1) + [(1, 1)])
        return self.grades.expand(padded[..., 1:]), self.grades.expand(padded[..., :-1])

    def push(self, moves: Array) -> Array:
        """The transpose of `_pull`."""
        above, below = self.around(moves)
        return above * self.terms.upper[..., None, :] + below * self.terms.lower[..., None, :]

    def threshold_scores(self, moves: Array) -> Array:
        """Each row's score along (..., k, thresholds) moves."""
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
    """y is the grade's place among `grades`, from 0."""

    grades: list[Any]

    links = ("logit", "probit")
    supports = frozenset({"offset", "to_statsmodels()", 'plot("qq")'})
    measured_as = "ordinal"
    proportionality = "proportional_odds"

    @classmethod
    def read(cls, design: Design, family: Family) -> Self:
        value, name, factor = (
            reading.left_side(design),
            design.outcome_name,
            reading.classes(design),
        )
        numbered = all(isinstance(x, int | float) for x in factor.levels)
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
            grades=factor.levels,
            weights=design.weights,
            offset=design.offset,
            family=family,
            name=name,
        )

    def take(self, rows: Array) -> Self:
        present, codes = np.unique(self.y[rows], return_inverse=True)
        grades = [self.grades[int(code)] for code in present]
        return replace(super().take(rows), y=codes.astype(float), grades=grades)

    def repeated(self, counts: Array) -> Self:
        return super().repeated(np.maximum(counts, _LEAST_WEIGHT))

    @cached_property
    def levels(self) -> Grouping:
        return Grouping.single(len(self.y))

    @cached_property
    def _by_grade(self) -> Grouping:
        return Grouping(self.y.astype(np.intp), len(self.grades))

    @cached_property
    def _totals(self) -> Array:
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        return self._by_grade.sum(weights[..., None, :])[..., 0, :]

    def _start(self, eta: Array, near: Information | None) -> Array:
        """Where the last thresholds would follow eta to, or else those of the grades' shares."""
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
        padded, expand = np.concatenate([-ends, thresholds, ends], axis=-1), self._by_grade.expand
        above, below = expand(padded[..., 1:]) - eta, expand(padded[..., :-1]) - eta
        if self.family.link == "logit":
            # Ends this far out already have a chance of 1, and a much larger exp is slow.
            pull = expand(1 / np.expm1(np.diff(padded).clip(max=300)))
            terms = _logit_terms(above.clip(max=300), below.clip(min=-300), pull)
        else:
            terms = _probit_terms(above, below)
        return terms if self.weights is None else _RowTerms(*(x * self.weights for x in terms))

    def evaluate(self, eta: Array, near: Information | None = None) -> Slopes:
        """The thresholds are fitted by Newton's method, for each member of a batch."""
        eta = self.with_offset(eta)
        with np.errstate(all="ignore"):
            thresholds = self._start(eta, near)
            terms = self._terms(eta, thresholds)
            deviance = -2 * terms.value.sum(axis=-1)
            for _ in range(_MAX_STEPS):
                fitted = _Thresholds(self._by_grade, terms, thresholds, eta)
                step = np.vecdot(fitted.covariance, fitted.gradient[..., None, :])
                gain = np.vecdot(step, fitted.gradient)
                if not np.any(moving := (gain > _SETTLED * self.mean_weight) & (deviance < np.inf)):
                    break
                length = np.where(moving, 1.0, 0.0)[..., None]
                for _ in range(60):
                    terms = self._terms(eta, thresholds + length * step)
                    tried = -2 * terms.value.sum(axis=-1)
                    if not np.any(worse := moving & ~(tried <= deviance * (1 + 1e-12))):
                        break
                    length[worse] /= 2
                thresholds, deviance = thresholds + length * step, tried
            fitted.thresholds = fitted.thresholds + step
            score = terms.down - terms.up + fitted.push(step[..., None, :])[..., 0, :]
        return Slopes(deviance - gain, score, fitted)

    def _cumulative(self, eta: Array, information: Information) -> Array:
        """(..., n, grades + 1): the probability of a grade below each."""
        thresholds = _thresholds_of(information).thresholds[..., None, :]
        inner = LINKS[self.family.link].inverse(thresholds - eta[..., None])
        return np.concatenate([0 * inner[..., :1], inner, 1 + 0 * inner[..., :1]], axis=-1)

    def predicted(self, eta: Array, information: Information) -> Array:
        return np.diff(self._cumulative(eta, information))

    @property
    def predicted_columns(self) -> list[Any]:
        return self.grades

    def residuals(self, fit: Fit) -> Array:
        chosen = np.eye(len(self.grades))[self._by_grade.codes]
        return chosen - self.predicted(self.with_offset(fit.eta), fit.information)

    def expected(self, fit: Fit) -> Array:
        chances = self.predicted(self.with_offset(fit.eta), fit.information)
        return chances @ np.arange(len(self.grades))

    def log_likelihood(self, fit: Fit) -> float:
        return float(-fit.deviance / 2)

    def parameters(self, edf: float) -> float:
        return edf + len(self.grades) - 2

    def own_coefficients(self, fit: Fit) -> OwnCoefficients:
        fitted = _thresholds_of(fit.information)
        return OwnCoefficients(
            [f"{low}|{high}" for low, high in pairwise(self.grades)],
            fitted.thresholds,
            fitted.push(fitted.covariance),
            np.diag(fitted.covariance),
            fitted.threshold_scores(fitted.covariance),
        )

    def informative_events(self, fit: Fit) -> float:
        """The rows outside the commonest grade. Further thresholds cost none of them."""
        return float(self._totals.sum() - self._totals.max()) * self.parameters(fit.edf) / fit.edf

    def probability_limits(self, fit: Fit) -> tuple[Array, Array]:
        cumulative = self._cumulative(self.with_offset(fit.eta), fit.information)
        rows, codes = np.arange(len(self.y)), self._by_grade.codes
        return cumulative[rows, codes], cumulative[rows, codes + 1]

    def with_trends(self, fit: Fit, steady: Array, varying: Array) -> tuple[Array, Array]:
        """A varying column moves each threshold in proportion to the share of rows below it."""
        fitted = _thresholds_of(fit.information)
        terms, shares = fitted.terms, np.cumsum(self._totals)[:-1] / self._totals.sum()
        above, below = fitted.around(2 * shares[None] - 1)
        # How each column moves the upper and the lower end of each row's interval.
        upper, lower = (-np.vstack([steady, varying * x]) for x in (above, below))
        gap = terms.gap * (upper - lower)
        bent_upper, bent_lower = terms.upper * upper + gap, terms.lower * lower - gap
        pull = fitted.grades.sum(bent_upper)[:, :-1] + fitted.grades.sum(bent_lower)[:, 1:]
        information = bent_upper @ upper.T + bent_lower @ lower.T
        return (
            upper @ terms.up - lower @ terms.down,
            information - pull @ fitted.covariance @ pull.T,
        )

    def residual_df(self, fit: Fit) -> float:
        return len(self.y) - self.parameters(fit.edf)

    @property
    def balanced_on(self) -> Array:
        return self._by_grade.codes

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
        shown = [str(x) for x in self.grades]
        shown = shown if len(shown) <= 7 else [*shown[:3], "...", shown[-1]]
        return f"Order: {' < '.join(shown)}; a positive effect means a higher {self.name}."
