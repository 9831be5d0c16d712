"""This module runs a "scan": it cross-validates a model in each region, and tests them all.

The regions share their permutations. Family-wise p-values compare each statistic with every
permutation's largest (Westfall and Young's max-T).

A region's "place" is its position among the regions. An "order" is a permutation of the features'
rows, and a "map" is the statistics of all regions under one order or one set of sign flips.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from predconf._analyses.measures.raw import RAW_SCORES, main_score
from predconf._base import Array, PredconfError
from predconf._core.parallel import run
from predconf._crossval.learner import Learner
from predconf._crossval.refitting import (
    FOR_NULL_MEAN,
    draw_orders,
    folds_for,
    pairs_folds,
    predictor,
)
from predconf._crossval.scoring import FoldScoring
from predconf._crossval.shortcut import Shortcut
from predconf._fit.baseline import batches
from predconf._inference.estimates.pvalues import false_discovery
from predconf._inference.folds import Fold
from predconf._inference.out_of_fold import FOLD_SE_INFLATION
from predconf._inference.resampling.engine import (
    Batch,
    batches_of_resamples,
    family_wise,
    resampled_pvalue,
    tally,
)
from predconf._inference.resampling.shuffling import Shuffler
from predconf._inference.tfce import Clusters
from predconf._screening.results import LEVEL
from predconf.regions._effects import directions, increment_interval
from predconf.regions._features import Features, label_text
from predconf.regions._flips import Flips, stack_terms
from predconf.regions._labels import Regions
from predconf.regions._ridge import BatchRidge, default_estimator

_MAP_CELLS = 2**24  # of the statistics that are held for all regions at once
_BATCH_CELLS = 2**20
_TASK_CELLS = 2**24
_MOST_IN_A_TASK = 1024
_REFITS_IN_A_TASK = 32
_NUMBERS = ("delta", "delta_low", "delta_high", "partial_corr", "statistic")


@dataclass(frozen=True)
class Models:
    """This makes the model of each region. An `estimator` of None stands for the default ridge."""

    estimator: Any
    features: Features
    regions: Regions
    scoring: FoldScoring

    def learner(self, place: int) -> Learner:
        members = self.regions.members[place]
        estimator = self.estimator
        if estimator is None:
            estimator = default_estimator(self.scoring, len(members))
        return Learner(estimator, self.features.values[:, members], self.scoring)

    def fit(self, place: int) -> tuple[Learner, list[Any], Array]:
        """Give a region's learner, its fitted estimators, and its predictions as a batch of one."""
        learner = self.learner(place)
        try:
            return learner, *learner.fit_in_order()
        except PredconfError as error:
            raise PredconfError(f"In {label_text(self.regions.names[place])!r}: {error}") from error


class Scan(NamedTuple):
    """A scan holds the table of all regions' tests, and their predictions."""

    frame: pd.DataFrame
    predictions: Array  # (regions, columns, rows)
    null_predictions: Array  # a sample of the predictions under permutation
    threshold: float  # a larger statistic is significant, family-wise


class _Piece(NamedTuple):
    """A piece is what one task finds in some of its regions."""

    places: Array
    null: Array  # (regions, permutations)
    null_predictions: Array
    # These come with the first permutations alone.
    numbers: Array | None  # (regions, 6): those of _NUMBERS, and the unadjusted score
    predictions: Array | None
    terms: Array | None  # the contributions to each statistic, whose signs `Flips` flips


@dataclass(frozen=True)
class _Job:
    """A job holds what every worker needs to score regions under permutations."""

    models: Models
    ridge: BatchRidge | None
    shuffler: Shuffler | None
    folds: list[Fold]
    flips: Flips | None
    kept: Array  # for each region, how many of its first permutations go into `null_predictions`

    def score(self, task: tuple[Array, Batch]) -> list[_Piece]:
        """Score some regions under one batch of permutations."""
        places, batch = task
        scoring = self.models.scoring
        orders = np.arange(scoring.splits.nobs)[None]
        numbers = batch.indices
        if self.shuffler:
            orders = np.vstack([orders, draw_orders(self.shuffler, batch)])
        pieces = []
        for some, predictions in self._predict(places, orders):
            shape = predictions.shape[2:]
            statistics = scoring.statistics(predictions.reshape(-1, *shape), self.folds)
            statistics = statistics.reshape(len(some), -1)
            predictions = scoring.splits.without_pairs(predictions)
            null_predictions = predictions[:, 1:][np.array(numbers, int) < self.kept[some, None]]
            found = pooled = terms = None
            if numbers.start == 0:
                observed = predictions[:, 0]
                delta, correlation = scoring.increments(observed)
                interval = increment_interval(scoring, observed, delta)
                raw = _raw_scores(scoring, observed)
                found = np.column_stack([delta, *interval, correlation, statistics[:, 0], raw])
                pooled = np.ma.masked_invalid(observed).mean(axis=1).filled(np.nan)
                terms = self.flips.terms(observed, statistics[:, 0]) if self.flips else None
            pieces.append(_Piece(some, statistics[:, 1:], null_predictions, found, pooled, terms))
        return pieces

    def _predict(self, places: Array, orders: Array) -> Iterator[tuple[Array, Array]]:
        """Yield some regions and their predictions under each order. The first is the data's."""
        members = self.models.regions.members
        columns = self.models.features.values.T
        if self.ridge is None:
            for place in places:
                learner, fitted, predictions = self.models.fit(place)
                paired = pairs_folds(learner, fitted)
                if paired:
                    predictions = learner.pair(fitted)
                if len(orders) > 1:
                    quick = Shortcut.applies(learner, fitted)
                    predict = predictor(learner, len(orders), quick, paired)
                    predictions = np.concatenate([predictions, predict(orders[1:])])
                yield np.array([place]), predictions[None]
            return
        scoring = self.models.scoring
        each = scoring.splits.empty(1, scoring.shows_stability).size * len(orders)
        for size, run_of_places in groupby(places, lambda place: len(members[place])):
            alike = np.array(list(run_of_places))
            for part in batches(len(alike), each + size * orders.shape[1], _BATCH_CELLS):
                X = columns[np.array([members[place] for place in alike[part]])]
                yield alike[part], self.ridge.predict(X, orders)


def _raw_scores(scoring: FoldScoring, predictions: Array) -> Array:
    """Give each prediction's mean score over the folds, neither recalibrated nor adjusted."""
    if scoring.training.adjusted:  # the predictions are not on the outcome's scale
        return np.full(len(predictions), np.nan)
    predictions = scoring.raw(predictions)
    outcome = scoring.outcome
    score = RAW_SCORES[main_score(outcome)]
    folds = (
        (outcome.take(outcome.rows_of(rows)), predictions[:, number][..., rows])
        for number, rows in scoring.test_sets
    )
    scores = [score(fold, values) for fold, values in folds if not fold.constant]
    return np.mean(scores, axis=0) if scores else np.full(len(predictions), np.nan)


def _prepare(models: Models) -> tuple[Array, BatchRidge | None, bool]:
    """Check the features, and choose how the regions are fitted.

    It gives the regions that vary, sorted by size; their batch ridge, if any; and whether one fit
    serves all permutations.
    """
    features = models.features
    regions = models.regions
    scoring = models.scoring
    if models.learner(0).pairwise:
        raise PredconfError(
            "Each region is a set of features, so a precomputed kernel cannot serve."
        )
    used = np.zeros(len(features.names), bool)
    for members in regions.members:
        used[members] = True
    if models.estimator is None or scoring.training.adjusted:
        features.require_finite(used)
    varies = (features.values != features.values[0]).any(axis=0)
    places = np.flatnonzero([varies[members].any() for members in regions.members])
    if not len(places):
        raise PredconfError("Every feature in these regions is constant.")
    sizes = regions.sizes
    places = places[np.argsort(sizes[places], kind="stable")]
    X = features.values if used.all() else features.values[:, used]
    ridge = (
        BatchRidge.of(models.estimator, scoring, X, sizes.max()) if np.isfinite(X).all() else None
    )
    if ridge and models.estimator is None:
        return places, ridge, scoring.keeps_splits
    # One fit by scikit-learn itself, which checks the estimator's parameters.
    learner, fitted, _ = models.fit(places[0])
    return places, ridge, scoring.keeps_splits if ridge else Shortcut.applies(learner, fitted)


def _tasks(
    scoring: FoldScoring, places: Array, count: int, seed: int, batched: bool, quick: bool
) -> tuple[list[Batch], list[Array]]:
    """Give the batches of permutations, and the parts into which each batch's regions are cut."""
    cells = scoring.splits.empty(1).size
    step = _REFITS_IN_A_TASK  # This many permutations go into a task.
    width = 1  # This many regions do.
    if quick:
        step = int(
            np.clip(min(_BATCH_CELLS // cells, _MAP_CELLS // len(places)), 1, _MOST_IN_A_TASK)
        )
    if batched:
        refits = 1 if quick else len(scoring.splits.pairs)
        width = min(_TASK_CELLS // (cells * refits * (min(step, count) + 1)), _MOST_IN_A_TASK)
    permutation_batches = batches_of_resamples(count, step, seed) or [Batch(seed, 0, range(0))]
    return permutation_batches, [places[part] for part in batches(len(places), 1, width)]


def as_z(scoring: FoldScoring, statistics: Array) -> Array:
    """Put a sum over folds on the scale of a z score, which does not grow with their number."""
    folds = len(scoring.folds)
    return statistics / np.sqrt(folds) if scoring.is_signed else np.sqrt(np.abs(statistics) / folds)


def _runs_backwards(scoring: FoldScoring, statistics: Array, threshold: float) -> Array:
    """Say whether each statistic would be significant with its sign turned.

    Without permutations, the threshold is Bonferroni's.
    """
    if np.isfinite(threshold):
        return statistics < -abs(threshold)
    return as_z(scoring, statistics) < special.ndtri(LEVEL / len(statistics)) * FOLD_SE_INFLATION


def _threshold(largest: Array) -> float:
    """Give the family-wise critical value, from the (null distributions, permutations) maxima.

    It is NaN if there are too few permutations for a p-value of 0.05.
    """
    allowed = int(LEVEL * (largest.shape[1] + 1) + 1e-9)
    return float(np.sort(largest)[:, -allowed].max()) if allowed else np.nan


def scan(
    models: Models,
    shuffler: Shuffler | None,
    clusters: Clusters | None,
    count: int,
    seed: int,
    n_jobs: int | None,
) -> Scan:
    """Score every region, and test it against `count` permutations and as many sign flips."""
    scoring = models.scoring
    regions = models.regions
    places, ridge, quick = _prepare(models)
    size = len(regions.names)
    nobs = scoring.splits.nobs
    # The null mean of the increment comes from a sample, spread evenly over the regions.
    kept = np.zeros(size, int)
    kept[places[:: ceil(len(places) / FOR_NULL_MEAN)]] = ceil(FOR_NULL_MEAN / len(places))
    folds = folds_for(scoring, shuffler)
    flips = Flips.of(scoring, folds, shuffler.groups) if shuffler else None
    job = _Job(models, ridge, shuffler, folds, flips, kept)
    permutation_batches, parts = _tasks(scoring, places, count, seed, ridge is not None, quick)
    tasks = [(part, batch) for batch in permutation_batches for part in parts]
    results = run(_Job.score, job, tasks, n_jobs, "Regions", ridge is not None)
    numbers = np.full((size, len(_NUMBERS) + 1), np.nan)
    predictions = np.full((size, scoring.outcome.rows_per_obs, nobs), np.nan)
    observed = numbers[:, _NUMBERS.index("statistic")]  # This view fills as the tasks finish.
    null_predictions = []

    def as_heights(statistics: Array) -> Array:
        """Give the heights for clustering, in which only effects in the right direction count."""
        return np.fmax(as_z(scoring, statistics), 0)

    def maxima(maps: Array) -> list[Array]:
        enhanced = [clusters.largest(as_heights(maps))] if clusters and count else []
        return [maps[:, places].max(axis=1), *enhanced]

    def null_maps() -> Iterator[tuple[Array, Array]]:
        """Yield each batch's null statistics and their maxima, and store the observed results."""
        pieces = []
        terms = np.zeros(0)
        for batch in permutation_batches:
            null = np.full((size, len(batch)), -np.inf)
            for piece in (found for _ in parts for found in next(results)):
                if piece.numbers is not None:
                    numbers[piece.places] = piece.numbers
                    predictions[piece.places] = piece.predictions
                if piece.terms is not None:
                    pieces.append((piece.places, piece.terms))
                null[piece.places] = piece.null
                null_predictions.append(piece.null_predictions)
            if pieces:
                terms = stack_terms(pieces, size)
                pieces = []
            maps = [null.T, flips.maps(terms, batch)] if flips else [null.T]
            yield null, np.array([maxima(of_null) for of_null in maps])

    def corrected(values: Array, kind: int) -> Array:
        """Give the larger family-wise p-value of the two nulls. `kind` is 1 for TFCE, or else 0."""
        return np.max([family_wise(values, of_null) for of_null in largest[:, kind]], axis=0)

    with closing(results):
        reached, largest = tally(observed, null_maps())
    untested = np.isnan(observed) | (count == 0)
    pvalue = np.where(untested, np.nan, resampled_pvalue(reached, count))
    columns = {
        name: numbers[:, _NUMBERS.index(name)] for name in ("delta", "partial_corr", "statistic")
    }
    columns |= {"pvalue": pvalue, "pvalue_fdr": false_discovery(pvalue)}
    columns["pvalue_fwer"] = np.where(untested, np.nan, corrected(observed, 0))
    columns |= {main_score(scoring.outcome): numbers[:, -1], "n_features": regions.sizes}
    frame = pd.DataFrame(columns, regions.names).assign(nobs=nobs)
    if clusters and count:
        frame["tfce"] = np.where(untested, np.nan, clusters.scores(as_heights(observed)))
        frame["pvalue_tfce"] = corrected(frame["tfce"].to_numpy(), 1)
    frame["note"] = np.where(np.isin(np.arange(size), places), "", "constant").astype(object)
    threshold = _threshold(largest[:, 0])
    frame.loc[_runs_backwards(scoring, observed, threshold), "note"] = "backwards"
    frame["delta_low"], frame["delta_high"] = numbers[:, 1], numbers[:, 2]
    frame["direction"] = directions(scoring.confound_model, models.features.values, regions)
    return Scan(frame, predictions, np.concatenate(null_predictions), threshold)
