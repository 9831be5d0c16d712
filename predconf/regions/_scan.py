"""A cross-validated model for each region, tested with permutations that all regions share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from predconf._base import Array, PredconfError
from predconf._crossval.learner import Learner
from predconf._crossval.plan import Plan
from predconf._crossval.refitting import draw_orders, pairs_folds, predictor
from predconf._crossval.shortcut import Shortcut
from predconf._fit.baseline import batches
from predconf._inference.folds import Fold
from predconf._inference.pvalues import false_discovery
from predconf._inference.resampling.residuals import tie_floor
from predconf._inference.resampling.shuffling import Shuffler
from predconf._inference.screening import family_wise
from predconf._parallel import run
from predconf.regions._features import Features, label_text
from predconf.regions._labels import Regions
from predconf.regions._ridge import BatchRidge, default_estimator

LEVEL = 0.05
_FOR_NULL_MEAN = 200  # predictions, over all regions together
_BATCH_CELLS, _TASK_CELLS = 2**20, 2**24
_MOST_IN_A_TASK = 1024
_REFITS_IN_A_TASK = 32


@dataclass(frozen=True)
class Models:
    """The estimator of each region. None stands for the default."""

    estimator: Any
    features: Features
    regions: Regions
    plan: Plan

    def learner(self, place: int) -> Learner:
        members, estimator = self.regions.members[place], self.estimator
        if estimator is None:
            estimator = default_estimator(self.plan, len(members))
        return Learner(estimator, self.features.values[:, members], self.plan)

    def fit(self, place: int) -> tuple[Learner, list[Any], Array]:
        """The region's learner, its fitted estimators, and its predictions as a batch of one."""
        learner = self.learner(place)
        try:
            folds = [learner.fit_fold(number) for number in range(len(self.plan.splits))]
        except PredconfError as error:
            raise PredconfError(f"In {label_text(self.regions.names[place])!r}: {error}") from error
        return learner, [x for x, _ in folds], learner.assemble([x for _, x in folds])


class Scan(NamedTuple):
    frame: pd.DataFrame
    predictions: Array  # (regions, columns, rows)
    chance: Array  # a sample of the predictions under permutation


class _Piece(NamedTuple):
    """What a task finds in some of its regions."""

    places: Array
    null: Array  # (regions, permutations)
    chance: Array
    # These two come with the first permutations alone.
    numbers: Array | None  # (regions, 4): delta, partial correlation, statistic, raw score
    predictions: Array | None


@dataclass(frozen=True)
class _Job:
    models: Models
    ridge: BatchRidge | None
    shuffler: Shuffler | None
    folds: list[Fold]
    seed: int
    kept: Array  # for each region, how many of its first permutations go into the sample

    def score(self, task: tuple[Array, range]) -> list[_Piece]:
        places, numbers = task
        plan = self.models.plan
        orders = np.arange(plan.problem.design.nobs)[None]
        if self.shuffler:
            orders = np.vstack([orders, draw_orders(self.shuffler, self.seed, numbers)])
        pieces = []
        for some, predictions in self._predict(places, orders):
            shape = predictions.shape[2:]
            statistics = plan.statistics(predictions.reshape(-1, *shape), self.folds)
            statistics = statistics.reshape(len(some), -1)
            predictions = plan.own(predictions)
            chance = predictions[:, 1:][np.array(numbers) < self.kept[some, None]]
            found = pooled = None
            if numbers.start == 0:
                observed = predictions[:, 0]
                found = np.column_stack(
                    [*plan.increments(observed), statistics[:, 0], _raw_scores(plan, observed)]
                )
                pooled = np.ma.masked_invalid(observed).mean(axis=1).filled(np.nan)
            pieces.append(_Piece(some, statistics[:, 1:], chance, found, pooled))
        return pieces

    def _predict(self, places: Array, orders: Array) -> Iterator[tuple[Array, Array]]:
        """Some regions, and their predictions under each order. The first order is the data's."""
        members, columns = self.models.regions.members, self.models.features.values.T
        if self.ridge is None:
            for place in places:
                learner, fitted, predictions = self.models.fit(place)
                if paired := pairs_folds(learner, fitted):
                    predictions = learner.pair(fitted)
                if len(orders) > 1:
                    quick = Shortcut.applies(learner, fitted)
                    predict = predictor(learner, len(orders), quick, paired)
                    predictions = np.concatenate([predictions, predict(orders[1:])])
                yield np.array([place]), predictions[None]
            return
        plan = self.models.plan
        each = plan.empty(1, plan.shows_stability).size * len(orders)
        for size, run_of_places in groupby(places, lambda place: len(members[place])):
            alike = np.array(list(run_of_places))
            for part in batches(len(alike), each + size * orders.shape[1], _BATCH_CELLS):
                X = columns[np.array([members[place] for place in alike[part]])]
                yield alike[part], self.ridge.predict(X, orders)


def raw_score_name(plan: Plan) -> str:
    if plan.problem.multinomial:
        return "accuracy"
    return "auc" if plan.problem.response.classes else "r2"


def _raw_scores(plan: Plan, predictions: Array) -> Array:
    """The mean over folds of each one's score as it stands: not recalibrated, and not adjusted."""
    name, scores = raw_score_name(plan), []
    for number, rows in plan.units:
        y, values = plan.problem.response.y[rows], predictions[:, number][..., rows]
        if name == "accuracy":
            scores.append(np.mean(values.argmax(axis=1) == y, axis=1))
        elif np.ptp(y) and name == "auc":
            events, ranks = y.sum(), rankdata(values[:, 0], axis=1)
            scores.append((ranks @ y / events - (events + 1) / 2) / (len(y) - events))
        elif np.ptp(y):
            scores.append(1 - np.mean((y - values[:, 0]) ** 2, axis=1) / y.var())
    return np.mean(scores, axis=0)


def _prepare(models: Models) -> tuple[Array, BatchRidge | None, bool]:
    """The regions that vary, by size; their batch ridge; whether one fit serves all shuffles."""
    features, regions, plan = models.features, models.regions, models.plan
    if models.learner(0).pairwise:
        raise PredconfError(
            "Each region is a set of features, so a precomputed kernel cannot serve."
        )
    used = np.zeros(len(features.names), bool)
    for members in regions.members:
        used[members] = True
    if models.estimator is None:
        features.require_finite(used)
    varies = (features.values != features.values[0]).any(axis=0)
    places = np.flatnonzero([varies[members].any() for members in regions.members])
    if not len(places):
        raise PredconfError("Every feature in these regions is constant.")
    sizes = regions.sizes
    places = places[np.argsort(sizes[places], kind="stable")]
    X = features.values if used.all() else features.values[:, used]
    ridge = BatchRidge.of(models.estimator, plan, X, sizes.max()) if np.isfinite(X).all() else None
    if ridge and models.estimator is None:
        return places, ridge, plan.keeps_splits
    # One fit by scikit-learn itself, which checks the estimator's parameters.
    learner, fitted, _ = models.fit(places[0])
    return places, ridge, plan.keeps_splits if ridge else Shortcut.applies(learner, fitted)


def _tasks(
    plan: Plan, places: Array, count: int, batched: bool, quick: bool
) -> list[tuple[Array, range]]:
    cells = plan.empty(1).size
    step = int(np.clip(_BATCH_CELLS // cells, 1, _MOST_IN_A_TASK)) if quick else _REFITS_IN_A_TASK
    width = 1
    if batched:
        refits = 1 if quick else len(plan.splits)
        width = min(_TASK_CELLS // (cells * refits * (min(step, count) + 1)), _MOST_IN_A_TASK)
    return [
        (places[part], range(start, min(start + step, count)))
        for part in batches(len(places), 1, width)
        for start in range(0, max(count, 1), step)
    ]


def scan(
    models: Models, shuffler: Shuffler | None, count: int, seed: int, n_jobs: int | None
) -> Scan:
    plan, regions = models.plan, models.regions
    places, ridge, quick = _prepare(models)
    folds = plan.folds
    if shuffler and shuffler.groups is not plan.groups:
        folds = plan.make_folds(shuffler.groups)
    kept = np.zeros(len(regions.names), int)
    kept[places[:: -(-len(places) // _FOR_NULL_MEAN)]] = -(-_FOR_NULL_MEAN // len(places))
    job = _Job(models, ridge, shuffler, folds, seed, kept)
    tasks = _tasks(plan, places, count, ridge is not None, quick)

    size, nobs = len(regions.names), plan.problem.design.nobs
    numbers, predictions = (
        np.full((size, 4), np.nan),
        np.full((size, plan.problem.depth, nobs), np.nan),
    )
    observed, reached, largest, chance = numbers[:, 2], np.zeros(size), np.full(count, -np.inf), []
    results = run(_Job.score, job, tasks, n_jobs, "Regions", ridge is not None)
    for (_, drawn), pieces in zip(tasks, results, strict=True):
        for piece in pieces:
            if piece.numbers is not None:
                numbers[piece.places], predictions[piece.places] = piece.numbers, piece.predictions
            floors = tie_floor(observed[piece.places])[:, None]
            reached[piece.places] += np.count_nonzero(~(piece.null < floors), axis=1)
            so_far = largest[drawn.start : drawn.stop]
            np.maximum(so_far, piece.null.max(axis=0), out=so_far)
            chance.append(piece.chance)

    untested = np.isnan(observed) | (count == 0)
    pvalue = np.where(untested, np.nan, (reached + 1) / (count + 1))
    fwer = np.where(untested, np.nan, family_wise(observed, largest))
    notes = np.where(np.isin(np.arange(size), places), "", "constant").astype(object)
    columns = {
        "delta": numbers[:, 0],
        "partial_corr": numbers[:, 1],
        "statistic": observed,
        "pvalue": pvalue,
        "pvalue_fdr": false_discovery(pvalue),
        "pvalue_fwer": fwer,
        raw_score_name(plan): numbers[:, 3],
        "n_features": regions.sizes,
        "nobs": nobs,
        "note": notes,
    }
    return Scan(pd.DataFrame(columns, regions.names), predictions, np.concatenate(chance))
