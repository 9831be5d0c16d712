"""This module permutes outcomes whose test has several columns, such as classes or a spline.

The statistic is a robust score statistic: the quadratic form of the summed products of the two
residuals, in the inverse of their own cross-product. It is put on the normal scale, as outcomes may
differ in their number of columns. `pairs` explains "pair" and "terms".
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._fit.baseline import batches
from predconf._fit.grouping import Grouping
from predconf._inference.dependence.leverage import capped_inflation
from predconf._inference.resampling.residuals import observation_leverage
from predconf._inference.resampling.shuffling import Shuffler
from predconf._inference.screening import Tally
from predconf._model.nested_fits import NestedFits
from predconf._screening.pairs import by_unit, filled, permute_maps, share_kept
from predconf._screening.scores import Testing


def _whitening(terms: Array) -> Array:
    """Return the matrix that turns (k, units) terms into orthonormal ones."""
    sizes, axes = np.linalg.eigh(terms @ terms.T)
    kept = sizes > 1e-12 * sizes[-1]
    return (axes[:, kept] / np.sqrt(sizes[kept])).T


def _as_z(forms: Array, df: int) -> Array:
    """Convert chi-square statistics to the normal deviates with the same two-sided p-value."""
    return -special.ndtri(np.maximum(special.chdtrc(df, forms), 1e-300) / 2)


def groups_of_observations(clusters: Grouping | None, rows_per_obs: int) -> Grouping | None:
    """Convert clusters of fitted rows to groups of observations, or None if each is its own."""
    if clusters is None or (
        rows_per_obs > 1 and clusters.size * rows_per_obs == len(clusters.codes)
    ):
        return None
    return Grouping(clusters.codes[::rows_per_obs], clusters.size)


class WidePair(NamedTuple):
    """These are the (columns, observations) residuals of one outcome and of its prediction."""

    observed: float
    terms: Array  # whose signs are flipped; their sums over the units are orthonormal
    predictions: Array  # which are shuffled
    outcomes: Array

    @classmethod
    def of(cls, fits: NestedFits) -> WidePair:
        """Build it from one outcome's fits, with the correction for leverage of `Pair.of`."""
        baseline = fits.baseline
        outcome = fits.outcome
        confound_model = fits.confound_model
        rows_per_obs = outcome.rows_per_obs
        directions = fits.nested.directions
        fit = baseline.fit
        groups = groups_of_observations(fits.clusters, rows_per_obs)
        terms = (
            fit.contributions(directions).reshape(len(directions), -1, rows_per_obs).sum(axis=-1)
        )
        leverage = observation_leverage(baseline, rows_per_obs)[::rows_per_obs]
        inflation = capped_inflation(leverage)
        score = terms.sum(axis=1)
        inflated = terms * inflation
        whiten = _whitening(inflated if groups is None else groups.sum(terms))
        form = np.sum((whiten @ score) ** 2)
        if groups is not None:
            by_row = Grouping(outcome.per_row(groups.codes), groups.size)
            form *= share_kept(baseline, directions, by_row).mean()
        scores = outcome.class_contrasts @ fit.score.reshape(-1, rows_per_obs).T
        if rows_per_obs > 1:
            left = confound_model.by_observation.residualize(
                confound_model.prediction_matrix.columns[None]
            )
            directions = left.values[left.kept]
        if outcome.discrete:
            directions = directions - directions.mean(axis=1, keepdims=True)
        else:
            directions = directions * baseline.root_weights
            scores = scores / baseline.root_weights
        flipped = _whitening(by_unit(inflated, groups)) @ inflated
        return cls(float(_as_z(form, len(whiten))), flipped, directions, scores * inflation)

    def flipped(self, signs: Array) -> Array:
        """Compute the statistic under each row of sign flips."""
        sums = signs @ self.terms.T
        return _as_z(np.vecdot(sums, sums), len(self.terms))

    def shuffled(self, orders: Array, groups: Grouping | None) -> Array:
        """Compute the statistic under each permutation of the prediction's residuals."""
        width = len(self.predictions) * len(self.outcomes)
        forms = []
        for part in batches(len(orders), width * orders.shape[1], 2**17):
            moved = self.predictions[:, orders[part]].swapaxes(0, 1)
            terms = (moved[:, :, None] * self.outcomes).reshape(len(moved), width, -1)
            terms = by_unit(terms, groups)
            score = terms.sum(axis=-1)
            variance = terms @ terms.mT
            variance += (1e-12 * variance.trace(0, 1, 2) + 1e-300)[:, None, None] * np.eye(width)
            forms.append(np.vecdot(score, np.linalg.solve(variance, score[..., None])[..., 0]))
        return _as_z(np.concatenate(forms), width)


class WidePairs:
    """This collects the pairs of all outcomes on all observations, and permutes them together."""

    def __init__(self, shuffler: Shuffler, groups: Grouping | None) -> None:
        self._shuffler = shuffler
        self._groups = groups
        self._pairs: dict[int, WidePair] = {}

    def put(self, position: int, present: Array, pair: WidePair) -> None:
        terms, outcomes = (
            np.zeros((len(values), len(present))) for values in (pair.terms, pair.outcomes)
        )
        terms[:, present] = pair.terms
        outcomes[:, present] = pair.outcomes
        self._pairs[position] = WidePair(
            pair.observed, terms, filled(pair.predictions, present), outcomes
        )

    def permute(self, tested: Array, testing: Testing) -> Tally:
        pairs = [self._pairs[position] for position in np.flatnonzero(tested).tolist()]
        return permute_maps(
            np.array([pair.observed for pair in pairs]),
            lambda orders: np.transpose([pair.shuffled(orders, self._groups) for pair in pairs]),
            lambda signs: np.transpose([pair.flipped(signs) for pair in pairs]),
            self._shuffler,
            self._groups,
            tested,
            testing,
        )
