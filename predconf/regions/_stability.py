"""This module has the sparse models, and stability selection (Meinshausen and Bühlmann, 2010)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import ElasticNetCV, MultiTaskElasticNetCV, enet_path
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

from predconf._base import Array, PredconfError
from predconf._core.parallel import run, stream
from predconf._crossval.learner import Learner
from predconf._crossval.training import TrainingFold
from predconf.regions._indicators import best_class, indicators
from predconf.regions._weight_map import mean_imputed, weights_of

# These shares of the largest useful penalty are tried eight at a time, so the path can end early.
_PATH = np.geomspace(1, 1e-3, 136).reshape(-1, 8)
_MAX_ITER = 10_000


def elastic_net(l1_ratio: float, several: bool = False) -> Any:
    """Make an elastic net that tunes its penalty in shuffled folds, as data often come sorted."""
    kind = MultiTaskElasticNetCV if several else ElasticNetCV
    folds = KFold(5, shuffle=True, random_state=0)
    return kind(l1_ratio=l1_ratio, eps=0.01, cv=folds, max_iter=_MAX_ITER)


class ElasticNetClassifier(ClassifierMixin, BaseEstimator):
    """This classifier fits an elastic net to class indicators, as ``RidgeClassifier`` fits a ridge.

    All classes share their features.
    """

    def __init__(self, l1_ratio: float = 1.0) -> None:
        self.l1_ratio = l1_ratio

    def fit(self, X: Array, y: Array) -> Self:
        self.classes_ = np.unique(y)
        fitted = elastic_net(self.l1_ratio, len(self.classes_) > 2).fit(
            X, indicators(y).T.squeeze()
        )
        self.coef_ = fitted.coef_
        self.intercept_ = fitted.intercept_
        self.alpha_ = fitted.alpha_
        return self

    def decision_function(self, X: Array) -> Array:
        return np.asarray(X @ self.coef_.T + self.intercept_)

    def predict(self, X: Array) -> Array:
        return best_class(self.classes_, self.decision_function(X))


def first_to_enter(X: Array, y: Array, l1_ratio: float, count: int) -> Array:
    """Mark the `count` features that the elastic net takes first as its penalty falls."""
    X = np.asfortranarray(StandardScaler().fit_transform(X))
    y = y - y.mean(axis=0)
    largest = np.linalg.norm(X.T @ y.reshape(len(y), -1), axis=1).max() / len(y) / l1_ratio
    sizes = np.zeros(X.shape[1])
    start = None
    for shares in _PATH if largest > 0 else ():
        options = {"l1_ratio": l1_ratio, "alphas": largest * shares, "max_iter": _MAX_ITER}
        path = enet_path(X, y, coef_init=start, **options)[1]
        start = path[..., -1].copy(order="F")
        along = np.abs(path).reshape(-1, *path.shape[-2:]).sum(axis=0).T
        enough = np.count_nonzero(along, axis=1) >= count
        sizes = along[enough.argmax() if enough.any() else -1]
        if enough.any():
            break
    chosen = np.zeros(len(sizes), bool)
    chosen[np.argsort(-sizes, kind="stable")[:count]] = True
    return chosen & (sizes > 0)


@dataclass(frozen=True)
class Stability:
    """Stability selection counts how often each feature is selected in random halves of the rows.

    With a `count`, the elastic net selects that many. Otherwise the learner's estimator selects.
    """

    learner: Learner
    l1_ratio: float
    count: int | None
    seed: int

    def half(self, number: int) -> Array:
        """Draw half of the groups or, without groups, half of the rows of each class."""
        outcome = self.learner.outcome
        rng = stream(self.seed, number)
        groups = self.learner.splits.groups or outcome.matched_sets
        if groups:
            taken = rng.permutation(groups.size) < groups.size // 2
            return np.flatnonzero(taken[groups.codes])
        order = rng.permutation(len(outcome.observed))
        if outcome.balanced_on is not None:
            order = order[np.argsort(outcome.balanced_on[order], kind="stable")]
        return np.sort(order[rng.integers(2) :: 2])

    def select(self, number: int) -> Array:
        """Mark the features that are selected in one half."""
        learner = self.learner
        training_fold = TrainingFold(learner.scoring.confound_model, self.half(number))
        X = learner.inputs(training_fold, training_fold.rows[:1])[0]
        y = learner.target(training_fold)
        if self.count is not None:
            y = indicators(y).T.squeeze() if learner.classifier else y
            return first_to_enter(X, y, self.l1_ratio, self.count)
        try:
            fitted = learner.fit(training_fold, X)
        except ValueError as error:
            raise PredconfError(f"The estimator failed on half of the rows: {error}") from error
        return np.asarray(weights_of(fitted, mean_imputed(np.asarray(X))).any(axis=0))

    def frequencies(self, subsamples: int, n_jobs: int | None) -> Array:
        """Give the share of the halves that select each feature."""
        total = np.zeros(self.learner.X.shape[1])
        for chosen in run(Stability.select, self, range(subsamples), n_jobs, "Subsamples"):
            total += chosen
        return total / subsamples
