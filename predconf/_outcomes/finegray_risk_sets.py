"""This module holds Fine and Gray's risk sets, in which a row stays after a competing event.

At time t such a row weighs G(t) / G(its own time), where G is the chance of being uncensored just
before a time. That weight is a product of one factor for the time and one for the row, so running
sums give every risk set in one pass (Kawaguchi and others, 2021). A "slot" is a time at which a
stratum has events; see `RiskSets`.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._fit.grouping import Grouping
from predconf._fit.likelihood import TINY
from predconf._outcomes.risk_sets import RiskSets


def _next_slots(sets: RiskSets, rows: Array) -> tuple[Grouping, Array]:
    """Return the slot after each of these rows' exits, and whether its stratum has one."""
    exits = sets.exits[rows]
    strata = sets.strata.codes
    after = np.minimum(exits + 1, sets.size - 1)
    return Grouping(after, sets.size), (after > exits) & (strata[after] == strata[exits])


class Schedule:
    """A schedule holds the order of the events, the competing events and the censored times.

    It needs no weights, so resamples share it. A row with a competing event returns to the risk
    sets, with a weight, in the slot after its exit.
    """

    def __init__(
        self, sets: RiskSets, stop: Array, y: Array, competing: Array, strata: Grouping
    ) -> None:
        self.censored = (y == 0) & ~competing
        #: Its slots are the times at which rows are censored.
        self.censoring = censoring = RiskSets(None, stop, self.censored, strata)
        self.rows = np.flatnonzero(competing)
        self.returns, self.has_return = _next_slots(sets, self.rows)
        # For the slots of events and the competing rows: the last censoring up to, and before it.
        died = np.flatnonzero(y)
        earlier = censoring.exits - censoring.exits_at_slot
        upto, self.before_slots = np.zeros((2, sets.size), np.intp)
        upto[sets.exits[died]] = censoring.exits[died]
        self.before_slots[sets.exits[died]] = earlier[died]
        self.upto_slots = Grouping(upto, censoring.size)
        self.before_rows = earlier[self.rows]

    @cached_property
    def next_censoring(self) -> tuple[Grouping, Array]:
        return _next_slots(self.censoring, self.rows)


class FineGrayRiskSets(RiskSets):
    """These risk sets weight a competing event by G, the Kaplan–Meier curve of censoring.

    Each stratum has its own curve, and the prior weights may be a batch. As in R's cmprsk, a row
    whose event ties with a censored time was at risk of that censoring.
    """

    def __init__(self, sets: RiskSets, schedule: Schedule, weights: Array | None) -> None:
        vars(self).update(vars(sets))
        self._schedule = schedule
        self._weights = weights
        censoring = schedule.censoring
        counts = np.ones(len(sets.exits)) if weights is None else weights
        at_risk, censored = (sums[..., 0, :] for sums in censoring.sums(counts[..., None, :]))
        self._exposed = np.maximum(at_risk, TINY)
        self._censoring_hazards = censored / self._exposed
        logs = censoring.accumulate(np.log(np.maximum(1 - self._censoring_hazards, TINY)))
        curve = np.maximum(np.exp(logs), TINY)
        self.of_slots = curve[..., schedule.before_slots]  # G just before each slot
        self._inverses = 1 / curve[..., schedule.before_rows]
        self.of_rows = self._inverses * schedule.has_return  # 1 / G, for rows that return

    def sums(self, values: Array, weights: Array | None = None) -> tuple[Array, Array]:
        at_risk, at_event = super().sums(values, weights)
        rows = self._schedule.rows
        factors = self.of_rows if weights is None else self.of_rows * weights[..., rows]
        returning = self._schedule.returns.sum(values.take(rows, axis=-1), factors)
        return at_risk + self.accumulate(returning) * self.of_slots[..., None, :], at_event

    def spread(self, at_risk: Array, at_event: Array) -> Array:
        values = super().spread(at_risk, at_event)
        schedule = self._schedule
        later = self.accumulate(at_risk * self.of_slots[..., None, :], -1)
        values[..., schedule.rows] += schedule.returns.expand(later) * self.of_rows[..., None, :]
        return values

    def censoring_missed(self, steps: Array) -> Array:
        """Return how far each row's expected events move with its own hazard of censoring.

        For a row with a competing event, that is the sum of the later steps of hazard, each times
        the cumulative hazard of censoring since its own time. The other rows get 0.
        """
        schedule = self._schedule
        missed = np.zeros(len(self.exits))
        met = steps * self.of_slots
        plain, timed = schedule.returns.expand(
            self.accumulate(np.array([met, -met * np.log(self.of_slots)]), -1)
        )
        missed[schedule.rows] = (timed - plain * np.log(self._inverses)) * self.of_rows
        return missed

    def through_censoring(self, values: Array, risk: Array, hazards: Array, pulls: Array) -> Array:
        """Return each row's part of the score along (..., k, n) values that acts through G.

        This is psi in Fine and Gray (1999). `hazards` are the slots' steps, and `pulls` are those
        steps times the values' means in the risk sets.
        """
        schedule = self._schedule
        censoring = self._schedule.censoring
        returns, has_return = schedule.next_censoring
        factors = risk[schedule.rows] * self._inverses * has_return

        def before(terms: Array) -> Array:
            return censoring.accumulate(returns.sum(terms, factors))

        def after(steps: Array) -> Array:
            return censoring.accumulate(schedule.upto_slots.sum(steps, self.of_slots), -1)

        # How the score moves with the hazard of censoring at each time, for each row at risk.
        slopes = before(values.take(schedule.rows, axis=-1)) * after(hazards[None])
        slopes -= before(np.ones((1, len(factors)))) * after(pulls)
        slopes /= self._exposed
        expected = censoring.accumulate(slopes * self._censoring_hazards)
        parts = slopes[..., censoring.exits] * schedule.censored - expected[..., censoring.exits]
        return parts if self._weights is None else parts * self._weights
