"""This module has the default estimator, and fits ridge regressions in many regions at once."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from predconf._base import Array
from predconf._crossval.estimators import describe_estimator
from predconf._crossval.linear_estimators import as_linear_regressor
from predconf._crossval.scoring import FoldScoring
from predconf._crossval.shortcut import predict_shuffles, predict_targets
from predconf._crossval.training import OUTLIER_SDS, clip_outliers
from predconf.regions._indicators import indicators

# Past this condition number the normal equations lose digits, and scikit-learn changes solver.
_WORST_CONDITION = 1e9


def learns_classes(scoring: FoldScoring) -> bool:
    """Say whether the default estimators are classifiers. Where they can, they learn residuals."""
    outcome = scoring.outcome
    return bool(outcome.classes) and (not scoring.training.adjusted or outcome.rows_per_obs > 1)


def ridge_for(scoring: FoldScoring, size: int) -> Any:
    """Make a ridge model whose penalty is its number of features, to shrink all regions alike."""
    return (RidgeClassifier if learns_classes(scoring) else Ridge)(alpha=float(size))


def default_estimator(scoring: FoldScoring, size: int) -> Any:
    return make_pipeline(StandardScaler(), ridge_for(scoring, size))


def describe_model(estimator: Any) -> str:
    if estimator is None:
        return "a ridge model of the standardised features, with a penalty equal to their number,"
    return describe_estimator(estimator)


@dataclass(frozen=True)
class BatchRidge:
    """This gives what `Learner.predict` gives, for many regions of one size at once.

    Wherever the folds allow it, the predictions are "paired": each fold's model also predicts the
    fold before it. See `Splits.rows_to_predict`. An "order" is a permutation of the rows of X.
    """

    scoring: FoldScoring
    raw_targets: Array  # (prediction columns, rows)
    standardize: bool
    alpha: float | None  # None: the region's size

    @classmethod
    def of(cls, estimator: Any, scoring: FoldScoring, X: Array, largest: int) -> BatchRidge | None:
        """Make the batch form of the estimator, or give None if that would not be exact."""
        model = default_estimator(scoring, largest) if estimator is None else estimator
        *before, last = [step for _, step in model.steps] if type(model) is Pipeline else [model]
        if type(last) not in (Ridge, RidgeClassifier) or not all(map(_standardizes, before)):
            return None
        outcome = scoring.outcome
        alpha = last.alpha
        if (
            as_linear_regressor(last) is None
            or not last.fit_intercept
            or not isinstance(alpha, int | float)
        ):
            return None
        spread = 1.0 if before else np.nanmax(X.var(axis=0), initial=0)
        if not len(X) * largest * spread < alpha * _WORST_CONDITION:
            return None
        targets = outcome.for_regressor[None].astype(float)
        if type(last) is RidgeClassifier and not scoring.training.adjusted:
            count = len(outcome.classes)
            y = outcome.observed
            if any(len(np.unique(y[train])) != count for train, _ in scoring.splits.pairs):
                return None
            targets = indicators(y)
        return cls(scoring, targets, bool(before), None if estimator is None else alpha)

    def predict(self, X: Array, orders: Array) -> Array:
        """Predict from (regions, features, rows) X, as (regions, orders, rounds, columns, rows).

        The first order is the data's own.
        """
        scoring = self.scoring
        if not scoring.training.adjusted:
            return self._shuffled(X, orders)

        def fit(number: int, known: Array, rows: Array) -> Array:
            return self._fit(scoring.training_folds[number].adjust(X), None, number, known, rows)

        unpermuted = predict_targets(scoring.splits, self._targets, scoring.shows_stability, fit)[
            :, None
        ]
        if len(orders) == 1:
            return unpermuted
        return np.concatenate(
            [unpermuted, self._shuffled(scoring.all_rows.adjust(X), orders[1:])], axis=1
        )

    def _shuffled(self, X: Array, orders: Array) -> Array:
        splits = self.scoring.splits
        paired = self.scoring.shows_stability
        if self.scoring.keeps_splits:
            fit = partial(self._fit, X, None)
            return predict_shuffles(splits, self._targets, orders, paired, fit)
        fits = (partial(self._fit, X, order) for order in orders)
        return np.stack(
            [predict_targets(splits, self._targets, paired, each) for each in fits], axis=1
        )

    def _targets(self, number: int) -> Array:
        training_fold = self.scoring.training_folds[number]
        return (
            training_fold.residuals
            if self.scoring.training.adjusted
            else self.raw_targets[:, training_fold.rows]
        )

    def _fit(self, X: Array, order: Array | None, number: int, known: Array, rows: Array) -> Array:
        """Fit one fold to its `known` targets, and predict the `rows`. X[..., order] replaces X."""
        training_fold = self.scoring.training_folds[number]
        train = training_fold.rows
        if order is not None:
            train = order[train]
            rows = order[rows]
        X_train, X_test = self._prepare(X.take(train, axis=-1), X.take(rows, axis=-1))
        mean = known.mean(axis=-1, keepdims=True)
        return (
            _ridge(X_train, X_test, known - mean, X.shape[1] if self.alpha is None else self.alpha)
            + mean
        )

    def _prepare(self, X_train: Array, X_test: Array) -> tuple[Array, Array]:
        """Centre and scale the training and test features, by the training rows."""
        mean = X_train.mean(axis=-1, keepdims=True)
        count = X_train.shape[-1]
        X_train -= mean
        X_test -= mean
        if self.standardize:
            scale = np.sqrt(np.vecdot(X_train, X_train) / count)[..., None]
            # As in StandardScaler, a spread that is only rounding error is left unscaled.
            scale[scale <= count * np.abs(mean) * np.finfo(float).eps] = 1
            X_train /= scale
            X_test /= scale
            if self.scoring.training.bounded and np.abs(X_test).max() > OUTLIER_SDS:
                X_test = clip_outliers(X_train, X_test)
        return X_train, X_test


def _standardizes(step: Any) -> bool:
    return type(step) is StandardScaler and bool(step.with_std)


def _ridge(X_train: Array, X_test: Array, targets: Array, alpha: float) -> Array:
    """Give ridge predictions, as (regions, targets, test rows).

    It solves the primal or the dual normal equations, and multiplies in the cheapest order.
    """
    _, size, rows = X_train.shape
    tests = X_test.shape[-1]
    if size > rows:
        return targets @ np.linalg.solve(
            X_train.mT @ X_train + alpha * np.eye(rows), X_train.mT @ X_test
        )
    gram = X_train @ X_train.mT + alpha * np.eye(size)
    if len(targets) <= tests:
        return np.linalg.solve(gram, X_train @ targets.T).mT @ X_test
    solved = np.linalg.solve(gram, X_test)
    if size * (rows + tests) < rows * tests:
        return (targets @ X_train.mT) @ solved
    return targets @ (X_train.mT @ solved)
