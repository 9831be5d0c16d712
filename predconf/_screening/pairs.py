"""This module permutes many outcomes together, each with its own prediction and its own rows.

A pair is an outcome's residuals with its prediction's residuals, both given the confounds. The
statistic is the sum of their products over the root of the sum of the squared products, so the rows
that an outcome lacks can simply be zero. Those products are the "terms". A "map" here is the
statistics of all outcomes under one permutation.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from predconf._base import Array
from predconf._core.parallel import stream
from predconf._fit.baseline import Baseline
from predconf._fit.grouping import Grouping
from predconf._inference.dependence.leverage import capped_inflation
from predconf._inference.resampling.engine import (
    Batch,
    batch_size,
    batches_of_resamples,
    each_batch,
)
from predconf._inference.resampling.shuffling import Shuffler
from predconf._inference.screening import Tally, tally_maps
from predconf._screening.scores import Testing

_TINY = 1e-300
_PROBES = 32


def by_unit(terms: Array, groups: Grouping | None) -> Array:
    """Sum the rows' terms within each group, if there are groups."""
    return terms if groups is None else groups.sum(terms)


def share_kept(baseline: Baseline, directions: Array, groups: Grouping) -> Array:
    """Estimate the share of the variance of the groups' scores that survives adjustment.

    With one sign for each group, a direction loses to the confounds what the groups' own leverage
    takes. This is Hutchinson's trace estimator. Its signs are fixed, so that the statistic does not
    depend on the seed.
    """
    roots = baseline.root_weights
    kept = np.zeros(len(directions))
    for signs in stream(0, 0).choice([-1.0, 1.0], (_PROBES, groups.size)):
        left = baseline.remove_fit(directions * signs[groups.codes]) * roots
        kept += np.vecdot(left, left) / _PROBES
    return np.minimum(kept / (np.vecdot(directions * roots, directions * roots) + _TINY), 1)


def filled(predictions: Array, present: Array) -> Array:
    """Extend the predictions to all rows, by recycling their own values into the missing ones.

    Zeros that were permuted onto an outcome's rows would leave its statistic too few terms.
    """
    return predictions[
        :, np.where(present, np.cumsum(present) - 1, (np.cumsum(~present) - 1) % present.sum())
    ]


def permute_maps(
    observed: Array,
    shuffle: Callable[[Array], Array],
    flip: Callable[[Array], Array],
    shuffler: Shuffler,
    groups: Grouping | None,
    tested: Array,
    testing: Testing,
) -> Tally:
    """Count how often permutations and sign flips reach the observed statistics.

    `shuffle` and `flip` turn (resamples, rows) orders or signs into (resamples, outcomes)
    statistics.
    """
    flipping = Shuffler.of_signs(shuffler.nobs, groups)

    def maps(batch: Batch) -> tuple[Array, Array]:
        rng = batch.generator()
        flipped = flip(flipping.rearrange(np.ones(shuffler.nobs), rng, len(batch)))
        return flipped if shuffler.flips else shuffle(shuffler.orders(rng, len(batch))), flipped

    size = batch_size(max(shuffler.nobs, len(observed)), 2**20)
    nulls = each_batch(maps, batches_of_resamples(testing.count, size, testing.seed))
    clusters = testing.clusters and testing.clusters.among(tested)
    return tally_maps(observed, nulls, testing.alternative, clusters)


class Pair(NamedTuple):
    """These are the residuals of outcomes that have the same rows, and of their predictions.

    `observed` holds the statistics. The other arrays are shaped (outcomes or 1, rows).
    """

    observed: Array
    terms: Array  # whose signs are flipped
    predictions: Array  # which are shuffled
    outcomes: Array

    @classmethod
    def of(
        cls, baseline: Baseline, directions: Array, scores: Array, groups: Grouping | None
    ) -> Pair:
        """Build it from the predictions' residuals and the outcomes' scores, given the confounds.

        Both residuals are orthogonal to the same columns, so their products vary more than they
        seem to. A permutation undoes that, and so only the observed statistic is corrected for
        leverage.
        """
        terms = baseline.fit.information.contributions(directions, scores)
        inflation = capped_inflation(baseline.fit.leverage)
        spread = terms * inflation if groups is None else groups.sum(terms)
        observed = terms.sum(axis=1) / np.sqrt(np.vecdot(spread, spread) + _TINY)
        if groups is not None:
            observed *= np.sqrt(share_kept(baseline, directions, groups))
        if baseline.outcome.discrete:
            # Pearson residuals of near-certain rows are far from exchangeable, unlike raw scores.
            directions = directions - directions.mean(axis=1, keepdims=True)
        else:
            directions = directions * baseline.root_weights
            scores = scores / baseline.root_weights
        return cls(observed, terms * inflation, directions, scores * inflation)


class Pairs:
    """This collects the pairs of all outcomes on all rows, and permutes them together."""

    def __init__(self, size: int, shuffler: Shuffler, groups: Grouping | None) -> None:
        self._shuffler = shuffler
        self._groups = groups
        self._observed = np.zeros(size)
        self._terms, self._predictions, self._outcomes = np.zeros((3, size, shuffler.nobs))

    def put(self, positions: Array, present: Array, pair: Pair) -> None:
        cells = positions if present.all() else np.ix_(positions, present)
        self._observed[positions] = pair.observed
        self._terms[cells] = pair.terms
        self._outcomes[cells] = pair.outcomes
        self._predictions[positions] = filled(pair.predictions, present)

    def permute(self, tested: Array, testing: Testing) -> Tally:
        shuffler = self._shuffler
        groups = self._groups
        terms, predictions, outcomes = (
            np.ascontiguousarray(values[tested].T)
            for values in (self._terms, self._predictions, self._outcomes)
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
                [
                    products.sum(axis=1)
                    / np.sqrt(np.einsum("mn,mn->m", products, products) + _TINY)
                    for products in moved
                ]
            )

        return permute_maps(
            self._observed[tested],
            shuffle,
            lambda signs: signs @ terms,
            shuffler,
            groups,
            tested,
            testing,
        )
