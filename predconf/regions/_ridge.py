"""The default estimator, and ridge regression for many regions and permutations at once."""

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
from predconf._crossval.training import FARTHEST, within_reach
from predconf.regions._indicators import indicators

# Past this condition number the normal equations lose digits, and scikit-learn changes solver.
_WORST_CONDITION = 1e9


def learns_classes(scoring: FoldScoring) -> bool:
    """Whether the default learners are classifiers. Where they can, they learn from residuals."""
    outcome = scoring.outcome
    return bool(outcome.classes) and (not scoring.training.adjusted or outcome.rows_per_obs > 1)


def ridge_for(scoring: FoldScoring, size: int) -> Any:
    """A penalty that grows with the number of features shrinks small and large regions alike."""
    return (RidgeClassifier if learns_classes(scoring) else Ridge)(alpha=float(size))


def default_estimator(scoring: FoldScoring, size: int) -> Any:
    return make_pipeline(StandardScaler(), ridge_for(scoring, size))


def describe_model(estimator: Any) -> str:
    if estimator is None:
        return "a ridge model of the standardised features, with a penalty equal to their number,"
    return describe_estimator(estimator)


@dataclass(frozen=True)
class BatchRidge:
    """Gives what `Learner.predict` gives, paired where it can be, for regions of one size."""

    scoring: FoldScoring
    raw_targets: Array  # (prediction columns, rows)
    standardize: bool
    alpha: float | None  # None: the region's size

    @classmethod
    def of(cls, estimator: Any, scoring: FoldScoring, X: Array, largest: int) -> BatchRidge | None:
        """None where the result would not be exactly the estimator's."""
        model = default_estimator(scoring, largest) if estimator is None else estimator
        *before, last = [x for _, x in model.steps] if type(model) is Pipeline else [model]
        if type(last) not in (Ridge, RidgeClassifier) or not all(map(_standardizes, before)):
            return None
        outcome, alpha = scoring.outcome, last.alpha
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
            count, y = len(outcome.classes), outcome.observed
            if any(len(np.unique(y[train])) != count for train, _ in scoring.splits.pairs):
                return None
            targets = indicators(y)
        return cls(scoring, targets, bool(before), None if estimator is None else alpha)

    def predict(self, X: Array, orders: Array) -> Array:
        """For X of (regions, features, rows): (regions, orders, rounds, columns, rows).

        The first order is the data's own.
        """
        scoring = self.scoring
        if not scoring.training.adjusted:
            return self._shuffled(X, orders)

        def fit(number: int, known: Array, rows: Array) -> Array:
            return self._fit(scoring.lessons[number].adjust(X), None, number, known, rows)

        own = predict_targets(scoring.splits, self._targets, scoring.shows_stability, fit)[:, None]
        if len(orders) == 1:
            return own
        return np.concatenate([own, self._shuffled(scoring.all_rows.adjust(X), orders[1:])], axis=1)

    def _shuffled(self, X: Array, orders: Array) -> Array:
        splits, paired = self.scoring.splits, self.scoring.shows_stability
        if self.scoring.keeps_splits:
            fit = partial(self._fit, X, None)
            return predict_shuffles(splits, self._targets, orders, paired, fit)
        fits = (partial(self._fit, X, order) for order in orders)
        return np.stack([predict_targets(splits, self._targets, paired, x) for x in fits], axis=1)

    def _targets(self, number: int) -> Array:
        training_fold = self.scoring.lessons[number]
        return (
            training_fold.residuals
            if self.scoring.training.adjusted
            else self.raw_targets[:, training_fold.rows]
        )

    def _fit(self, X: Array, order: Array | None, number: int, known: Array, rows: Array) -> Array:
        training_fold = self.scoring.lessons[number]
        train, rows = (
            (training_fold.rows, rows)
            if order is None
            else (order[training_fold.rows], order[rows])
        )
        seen, unseen = self._prepare(X.take(train, axis=-1), X.take(rows, axis=-1))
        mean = known.mean(axis=-1, keepdims=True)
        return (
            _ridge(seen, unseen, known - mean, X.shape[1] if self.alpha is None else self.alpha)
            + mean
        )

    def _prepare(self, seen: Array, unseen: Array) -> tuple[Array, Array]:
        mean, count = seen.mean(axis=-1, keepdims=True), seen.shape[-1]
        seen -= mean
        unseen -= mean
        if self.standardize:
            scale = np.sqrt(np.vecdot(seen, seen) / count)[..., None]
            # As in StandardScaler, a spread that is only rounding error is left unscaled.
            scale[scale <= count * np.abs(mean) * np.finfo(float).eps] = 1
            seen /= scale
            unseen /= scale
            if self.scoring.training.bounded and np.abs(unseen).max() > FARTHEST:
                unseen = within_reach(seen, unseen)
        return seen, unseen


def _standardizes(step: Any) -> bool:
    return type(step) is StandardScaler and bool(step.with_std)


def _ridge(seen: Array, unseen: Array, targets: Array, alpha: float) -> Array:
    """(regions, targets, test rows), by the cheapest order of the products."""
    _, size, rows = seen.shape
    tests = unseen.shape[-1]
    if size > rows:
        return targets @ np.linalg.solve(seen.mT @ seen + alpha * np.eye(rows), seen.mT @ unseen)
    gram = seen @ seen.mT + alpha * np.eye(size)
    if len(targets) <= tests:
        return np.linalg.solve(gram, seen @ targets.T).mT @ unseen
    solved = np.linalg.solve(gram, unseen)
    if size * (rows + tests) < rows * tests:
        return (targets @ seen.mT) @ solved
    return targets @ (seen.mT @ solved)
