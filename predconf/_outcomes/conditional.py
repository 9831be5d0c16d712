"""This module models matched sets by the exact conditional likelihood of logistic regression."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from predconf._base import Array, PredconfError, quoted
from predconf._core.findings import Finding, found
from predconf._design.design import Design
from predconf._fit.baseline import batches
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._fit.likelihood import TINY, CoupledInformation, Information, Slopes
from predconf._outcomes import reading
from predconf._outcomes.base import Family, Outcome
from predconf._outcomes.words import Words, of_probabilities

MAX_SET_CELLS = 5_000_000  # rows times cases, summed over the sets
_IMAGINARY_STEP = 1e-30


def _inclusion(odds: Array, cases: Array) -> tuple[Array, Array]:
    """Return the chance of each set's number of cases, and each row's chance given that number.

    A row's "chance", throughout this module, is its probability of being a case.
    The odds are of (..., sets, size) independent rows, and the recursion is that of Gail, Lubin and
    Rubinstein (1981). The odds may be complex, which gives a derivative by the complex-step method.
    """
    rest = np.moveaxis(1 / (1 + odds), -1, 0)[..., None]
    chance = np.moveaxis(odds, -1, 0)[..., None] * rest
    # before[j][k] is the chance of k cases among the rows before j.
    before = np.zeros((len(chance) + 1, *odds.shape[:-1], cases.max() + 1), odds.dtype)
    before[0, ..., 0] = 1
    for row in range(len(chance)):
        before[row + 1] = before[row] * rest[row]
        before[row + 1, ..., 1:] += before[row, ..., :-1] * chance[row]
    # needed[k] is the chance that the later rows bring k cases up to the set's number.
    needed = (np.arange(before.shape[-1]) == cases[:, None]) * np.ones_like(before[0])
    total = (before[-1] * needed).sum(axis=-1)
    joint = np.empty(chance.shape[:-1], odds.dtype)
    for row in reversed(range(len(chance))):
        as_case = needed[..., 1:] * chance[row]
        joint[row] = (before[row, ..., :-1] * as_case).sum(axis=-1)
        needed = needed * rest[row]
        needed[..., :-1] += as_case
    return total, np.moveaxis(joint / total, 0, -1)


def _balanced(eta: Array, cases: Array) -> Array:
    """Shift eta in each set to expect about its number of cases, so that nothing underflows."""
    ordered = np.sort(eta, axis=-1)
    low = ordered[..., :1] - 40
    high = ordered[..., -1:] + 40
    for _ in range(14):
        middle = (low + high) / 2
        many = special.expit(eta - middle).sum(axis=-1, keepdims=True) > cases[:, None]
        low, high = np.where(many, middle, low), np.where(many, high, middle)
    return (eta - (low + high) / 2).clip(-300, 300)


class _WithinSets(CoupledInformation):
    """This information is the covariance of which rows are the cases within each set."""

    def __init__(self, outcome: Conditional, chances: Array, odds: list[Array | None]) -> None:
        self._outcome = outcome
        self.chances = chances
        self._odds = odds
        sizes = outcome.levels.expand(outcome.levels.counts)
        # With this factor the working model is exact for pairs, and for equal chances.
        variances = chances * (1 - chances) * sizes / np.maximum(sizes - 1, 1)
        super().__init__(np.maximum(outcome.weigh(variances), TINY))

    def apply(self, values: Array) -> Array:
        outcome = self._outcome
        chances = self.chances[..., None, :]
        # Right for the sets with one case. The others are replaced.
        slopes = chances * (values - outcome.levels.expand(outcome.levels.sum(values * chances)))
        # A second pass takes off what rounding left, where one row has nearly all the chance.
        slopes -= chances * outcome.levels.expand(outcome.levels.sum(slopes))
        for (rows, cases), odds in zip(outcome.alike_sets, self._odds, strict=True):
            if odds is None:
                continue
            for part in batches(values.shape[-2], odds.size * int(cases.max()), 2**22):
                turned = 1 + 1j * _IMAGINARY_STEP * values[..., part, :][..., rows]
                moved = _inclusion(odds[..., None, :, :] * turned, cases)[1]
                slopes[..., part, rows] = moved.imag / _IMAGINARY_STEP
        slopes *= outcome.informative
        return slopes if outcome.weights is None else slopes * outcome.weights[..., None, :]


@dataclass(frozen=True, kw_only=True, eq=False)
class Conditional(Outcome):
    """This outcome says which rows of a matched set are the cases, given how many it has."""

    sets: Array

    row_fields = ("y", "weights", "offset", "sets")
    links = ("logit",)
    supports = frozenset({"offset", "strata()", "event=", "to_statsmodels()"})
    measured_as = "matched"

    @classmethod
    def read(cls, design: Design, family: Family) -> Self:
        if design.strata is None:
            raise PredconfError(
                "A conditional logistic model needs its matched sets: add the term strata(set)."
            )
        y, classes = reading.events(design, family.event)
        outcome = cls(
            y=y,
            classes=classes,
            sets=design.strata.codes,
            weights=design.weights,
            offset=design.offset,
            family=family,
            name=design.outcome_name,
        )
        outcome._check_sets(design.strata.levels, design.table.nrows - design.nobs)
        return outcome

    def _check_sets(self, labels: list[Any], dropped_rows: int) -> None:
        sizes = self.levels.counts
        cases = self._cases
        # Dropping incomplete rows leaves such sets behind, and they then just count for nothing.
        if np.sum((cases == 0) | (cases == sizes)) > dropped_rows:
            lacking, what = (cases == 0, "case") if not cases.all() else (cases == sizes, "control")
            raise PredconfError(
                f"{lacking.sum():,} of the {len(sizes):,} matched sets have no {what}: "
                f"{quoted(labels[code] for code in np.flatnonzero(lacking)[:7])}. The event is "
                f"{self.words.target}. Check the sets and the event, or drop those sets."
            )
        self.check_complete()
        if sizes @ cases > MAX_SET_CELLS:
            raise PredconfError(
                f"The sets are too large for the exact likelihood: rows times cases sum to "
                f"{sizes @ cases:,}, and the limit is {MAX_SET_CELLS:,}. With sets so large, use "
                "logit with the set as a factor."
            )
        if self.weights is not None:
            means = self.levels.expand(self.levels.sum(self.weights) / sizes)
            if not np.allclose(means, self.weights, rtol=1e-9, atol=0):
                raise PredconfError(
                    "A weight counts a whole matched set, so it must not vary within a set."
                )

    @cached_property
    def levels(self) -> Grouping:
        return Grouping.of(self.sets)

    @property
    def units(self) -> Grouping:
        return self.levels

    @property
    def matched_sets(self) -> Grouping:
        return self.levels

    @cached_property
    def _cases(self) -> Array:
        return np.bincount(self.levels.codes, self.y).astype(int)

    @cached_property
    def informative(self) -> Array:
        """This says whether each row's set has both a case and a control."""
        return ((self._cases > 0) & (self._cases < self.levels.counts))[self.levels.codes]

    @property
    def constant(self) -> bool:
        return not self.informative.any()

    def check_complete(self) -> None:
        if self.constant:
            raise PredconfError("No matched set has both a case and a control in the rows used.")

    @cached_property
    def alike_sets(self) -> list[tuple[Array, Array]]:
        """These are the informative sets of each size: their (sets, size) rows, and their cases."""
        by_size = (rows[self.informative[rows[:, 0]]] for rows in self.levels.members_by_size())
        return [(rows, self._cases[self.levels.codes[rows[:, 0]]]) for rows in by_size if len(rows)]

    def weigh(self, values: Array) -> Array:
        """Multiply values by the prior weights, if there are any."""
        return values if self.weights is None else values * self.weights

    def evaluate(self, eta: Array, near: Information | None = None) -> Slopes:
        eta = self.with_offset(eta)
        chances = self.y + np.zeros(eta.shape)
        losses = np.zeros(eta.shape)
        all_odds: list[Array | None] = []
        with np.errstate(all="ignore"):
            for rows, cases in self.alike_sets:
                if cases.max() == 1:
                    logs = special.log_softmax(eta[..., rows], axis=-1)
                    odds = None
                    chances[..., rows] = np.exp(logs)
                    losses[..., rows] = -logs * self.y[rows]
                else:
                    shifted = _balanced(eta[..., rows], cases)
                    odds = np.exp(shifted)
                    total, chances[..., rows] = _inclusion(odds, cases)
                    losses[..., rows] = np.logaddexp(0, shifted * (1 - 2 * self.y[rows]))
                    losses[..., rows[:, 0]] += np.log(total)
                all_odds.append(odds)
        information = _WithinSets(self, chances, all_odds)
        return Slopes(2 * self.total(losses), self.weigh(self.y - chances), information)

    def predicted(self, eta: Array, information: Information) -> Array:
        return np.exp(eta)

    def origins(self, fit: Fit, levels: Array) -> Array:
        return self.levels.mean(self.with_offset(fit.eta))[levels]

    def expected(self, fit: Fit) -> Array:
        assert isinstance(fit.information, _WithinSets)
        return fit.information.chances

    def residuals(self, fit: Fit) -> Array:
        return self.y - self.expected(fit)

    def log_likelihood(self, fit: Fit) -> float:
        return float(-fit.deviance / 2)

    def informative_events(self, fit: Fit) -> float:
        return float(np.minimum(self._cases, self.levels.counts - self._cases).sum())

    def fit_warnings(self, design: Design) -> list[Finding]:
        return reading.event_order_warnings(design, self.family.event, self.classes)

    def remarks(self, design: Design) -> list[Finding]:
        broken = len(np.unique(self.sets[~self.informative]))
        return [found("within_sets"), *([found("broken_sets", count=broken)] if broken else [])]

    @property
    def words(self) -> Words:
        target = f"{self.name} = {self.classes[1]}"
        words = of_probabilities("conditional logistic", target, f"log odds of {target}")
        return replace(words, expected="Fitted probability, within the set")

    def describe(self, fit: Fit | None) -> str:
        return (
            f"Event: {self.words.target} ({int(self.y.sum()):,} rows) in {self.levels.size:,} sets."
        )
