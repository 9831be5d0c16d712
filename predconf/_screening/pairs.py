"""Permutations that many outcomes share, each with its own prediction and its own rows.

The statistic is the sum of the products of the two residuals, over the root of the sum of those
squared, so the rows that an outcome lacks can simply be zero.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from predconf._base import Array
from predconf._core.parallel import stream
from predconf._fit.baseline import Baseline
from predconf._fit.grouping import Grouping
from predconf._inference.resampling.engine import Batch, batch_size, batches_of_draws, each_batch
from predconf._inference.resampling.shuffling import Shuffler
from predconf._inference.screening import Tally, tally_maps
from predconf._screening.sheet import Testing

_TINY = 1e-300
_PROBES = 32


def by_unit(terms: Array, groups: Grouping | None) -> Array:
    return terms if groups is None else groups.sum(terms)


def share_kept(baseline: Baseline, directions: Array, groups: Grouping) -> Array:
    """The share of the variance of the groups' scores that their residuals still show.

    With one sign for each group, a direction loses to the confounds what the groups' own
    leverage takes. The signs are fixed, so that the statistic does not depend on the seed.
    """
    roots, kept = baseline.root_weights, np.zeros(len(directions))
    for signs in stream(0, 0).choice([-1.0, 1.0], (_PROBES, groups.size)):
        left = baseline.remove_fit(directions * signs[groups.codes]) * roots
        kept += np.vecdot(left, left) / _PROBES
    return np.minimum(kept / (np.vecdot(directions * roots, directions * roots) + _TINY), 1)


def filled(predictions: Array, seen: Array) -> Array:
    """On all rows, with its own values in the gaps.

    Zeros shuffled onto an outcome's rows would leave its statistic too few terms.
    """
    return predictions[:, np.where(seen, np.cumsum(seen) - 1, (np.cumsum(~seen) - 1) % seen.sum())]


def permute_maps(
    observed: Array,
    shuffle: Callable[[Array], Array],
    flip: Callable[[Array], Array],
    shuffler: Shuffler,
    groups: Grouping | None,
    tested: Array,
    testing: Testing,
) -> Tally:
    """`shuffle` and `flip` turn (draws, rows) orders or signs into (draws, outcomes) statistics."""
    flipping = Shuffler.of_signs(shuffler.nobs, groups)

    def maps(batch: Batch) -> tuple[Array, Array]:
        rng = batch.generator()
        flipped = flip(flipping.rearrange(np.ones(shuffler.nobs), rng, len(batch)))
        return flipped if shuffler.flips else shuffle(shuffler.orders(rng, len(batch))), flipped

    size = batch_size(max(shuffler.nobs, len(observed)), 2**20)
    nulls = each_batch(maps, batches_of_draws(testing.count, size, testing.seed))
    clusters = testing.clusters and testing.clusters.among(tested)
    return tally_maps(observed, nulls, testing.alternative, clusters)


class Pair(NamedTuple):
    """Of outcomes with the same rows. The last three are (outcomes or 1, rows)."""

    observed: Array
    terms: Array  # whose signs are flipped
    predictions: Array  # which are shuffled
    outcomes: Array

    @classmethod
    def of(
        cls, baseline: Baseline, directions: Array, scores: Array, groups: Grouping | None
    ) -> Pair:
        """From residualised predictions, and the outcomes' scores under the confound model.

        Both residuals lack the same directions, so their products vary more than they seem to. A
        rearrangement undoes that, and so only the observed statistic is corrected for it.
        """
        terms = baseline.fit.information.contributions(directions, scores)
        inflation = 1 / np.sqrt(np.maximum(1 - baseline.fit.leverage, 1e-6))
        spread = terms * inflation if groups is None else groups.sum(terms)
        observed = terms.sum(axis=1) / np.sqrt(np.vecdot(spread, spread) + _TINY)
        if groups is not None:
            observed *= np.sqrt(share_kept(baseline, directions, groups))
        if baseline.outcome.discrete:
            # Pearson residuals of near-certain rows are far from exchangeable, unlike raw scores.
            directions = directions - directions.mean(axis=1, keepdims=True)
        else:
            directions, scores = directions * baseline.root_weights, scores / baseline.root_weights
        return cls(observed, terms * inflation, directions, scores * inflation)


class Pairs:
    """The pairs of all outcomes, on all rows."""

    def __init__(self, size: int, shuffler: Shuffler, groups: Grouping | None) -> None:
        self._shuffler, self._groups, self._observed = shuffler, groups, np.zeros(size)
        self._terms, self._predictions, self._outcomes = np.zeros((3, size, shuffler.nobs))

    def put(self, places: Array, seen: Array, pair: Pair) -> None:
        cells = places if seen.all() else np.ix_(places, seen)
        self._observed[places] = pair.observed
        self._terms[cells], self._outcomes[cells] = pair.terms, pair.outcomes
        self._predictions[places] = filled(pair.predictions, seen)

    def permute(self, tested: Array, testing: Testing) -> Tally:
        shuffler, groups = self._shuffler, self._groups
        terms, predictions, outcomes = (
            np.ascontiguousarray(x[tested].T)
            for x in (self._terms, self._predictions, self._outcomes)
        )
        terms /= np.sqrt((by_unit(terms.T, groups) ** 2).sum(axis=1) + _TINY)
        shared = groups is None and np.all(predictions == predictions[:, :1])
        squares = outcomes**2 if shared else None

        def shuffle(orders: Array) -> Array:
            if squares is not None:
                moved = predictions[orders, 0]
                return moved @ outcomes / np.sqrt(moved**2 @ squares + _TINY)
            moved = (by_unit((predictions[order] * outcomes).T, groups) for order in orders)
            return np.array(
                [x.sum(axis=1) / np.sqrt(np.einsum("mn,mn->m", x, x) + _TINY) for x in moved]
            )

        return permute_maps(
            self._observed[tested], shuffle, lambda x: x @ terms, shuffler, groups, tested, testing
        )
