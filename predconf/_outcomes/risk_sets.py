"""This module sums over those at risk at each time of an event, in one pass over the rows."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._fit.grouping import Grouping

# Times this close, relative to their mean, are one time that rounding has split, as in R.
_SAME_TIME = 1.5e-8


def time_ranks(times: Array) -> tuple[Array, Array]:
    """Return each time's rank among the distinct times, counted from 1, and those times."""
    distinct, places = np.unique(times, return_inverse=True)
    new = np.diff(distinct, prepend=-np.inf) > _SAME_TIME * np.abs(distinct).mean()
    return np.cumsum(new)[places], np.append(-np.inf, distinct[new])


def at_or_before(times: Array | float, horizon: Array | float) -> Array:
    """Say which times are at or before the horizon, allowing for rounding."""
    return np.asarray(times) <= horizon * (1 + _SAME_TIME)


class RiskSets:
    """Risk sets say which rows are at risk in each slot, a time when a stratum has events.

    Each stratum also opens with an empty slot. A row is at risk in the slots after its entry, up to
    and including its exit. Its entry and exit are the last slots at or before its start and stop.
    """

    def __init__(self, start: Array | None, stop: Array, event: Array, strata: Grouping) -> None:
        ranks, times = time_ranks(stop if start is None else np.append(stop, start))
        keys = ranks.reshape(-1, len(stop)) + strata.codes.astype(np.int64) * len(times)
        died = event > 0
        slots = np.union1d(keys[0, died], np.arange(strata.size) * len(times))
        if keys.max() < 8 * len(ranks):  # a table of every key is faster than a search
            exits, *entries = (np.cumsum(np.bincount(slots, minlength=keys.max() + 1)) - 1)[keys]
        else:
            exits, *entries = np.searchsorted(slots, keys, side="right") - 1
        self.size = len(slots)
        self.times = times[slots % len(times)]
        self.strata = Grouping(slots // len(times), strata.size)
        self.exits = exits
        self.entries = Grouping(entries[0], self.size) if entries else None
        self.exits_at_slot = slots[exits] == keys[0]  # and not between it and the next
        self._cells = Grouping(2 * exits + died, 2 * self.size)
        #: One entry for each event, in the order of the slots, and its rank among its ties.
        self.events = Grouping(np.sort(exits[died]), self.size)
        firsts = np.cumsum(self.events.counts) - self.events.counts
        self.tie_ranks = np.arange(len(self.events.codes)) - firsts[self.events.codes]

    @cached_property
    def _runs(self) -> list[Array]:
        return self.strata.members_by_size()

    def accumulate(self, values: Array, step: int = 1) -> Array:
        """Return running sums of (..., slots) in each stratum; backwards with a step of -1."""
        if self.strata.size == 1:
            return np.cumsum(values[..., ::step], axis=-1)[..., ::step]
        sums = np.empty(values.shape)
        for slots in self._runs:
            sums[..., slots[:, ::step]] = np.cumsum(values[..., slots[:, ::step]], axis=-1)
        return sums

    def of_events(self, values: Array) -> Array:
        """Sum (..., n) values over the events of each slot."""
        return self._cells.sum(values[..., None, :])[..., 0, 1::2]

    def sums(self, values: Array, weights: Array | None = None) -> tuple[Array, Array]:
        """Sum (..., k, n) values over each slot's rows at risk, and over its events."""
        cells = self._cells.sum(values, weights)
        leaving = cells[..., ::2] + cells[..., 1::2]
        if self.entries is not None:
            leaving -= self.entries.sum(values, weights)
        return self.accumulate(leaving, -1), cells[..., 1::2]

    def spread(self, at_risk: Array, at_event: Array) -> Array:
        """Apply the transpose of `sums`, with the part of a row's own event taken away."""
        running = self.accumulate(at_risk)
        cells = np.stack([running, running - at_event], axis=-1).reshape(*running.shape[:-1], -1)
        values = self._cells.expand(cells)
        return values if self.entries is None else values - self.entries.expand(running)
