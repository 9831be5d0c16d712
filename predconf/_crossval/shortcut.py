"""This module computes all permutations in one multi-output fit, where that is exact.

Permuting X within folds is the same as permuting the outcome the other way. Least squares, ridge
and kernel ridge are linear in the outcome, so one fit serves every permutation. A "target" is a
vector that the estimator is trained to predict, such as one permutation of the outcome.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from predconf._base import Array
from predconf._crossval.estimators import sklearn_name, steps_of
from predconf._crossval.learner import Learner
from predconf._crossval.linear_estimators import as_linear_regressor, is_unsupervised
from predconf._crossval.splits import Splits

#: From a fold's number, (targets, training rows) values and the rows to predict, to the
#: (models, targets, rows) predictions of one model or several.
LinearFit = Callable[[int, Array, Array], Array]
#: From a fold's number to its (targets, training rows) values.
Targets = Callable[[int], Array]

_MAX_HAT_CELLS = 2**24


def predict_targets(splits: Splits, targets: Targets, paired: bool, fit: LinearFit) -> Array:
    """Give the out-of-fold predictions of each target, as (models, rounds, targets, rows)."""
    fitted = None
    for number in range(len(splits.pairs)):
        rounds, rows = splits.rows_to_predict(number, paired)
        values = fit(number, targets(number), rows)
        if fitted is None:
            shape = len(values), splits.round_count + paired, values.shape[1], splits.nobs
            fitted = np.full(shape, np.nan)
        fitted.swapaxes(1, 2)[:, :, rounds, rows] = values
    assert fitted is not None
    return fitted


def predict_shuffles(
    splits: Splits, targets: Targets, orders: Array, paired: bool, fit: LinearFit
) -> Array:
    """Predict under each permutation of X, as (models, orders, rounds, columns, rows).

    The `orders` must keep every row within its fold.
    """
    rows_per_obs = splits.confound_model.outcome.rows_per_obs
    nobs = splits.nobs
    inverses = np.empty_like(orders)
    np.put_along_axis(inverses, orders, np.arange(nobs)[None], axis=1)

    def shuffled(number: int) -> Array:
        train = splits.pairs[number][0]
        every = np.zeros((rows_per_obs, nobs))
        every[:, train] = targets(number)
        moved = every.take(inverses.take(train, axis=1), axis=1)
        return moved.swapaxes(0, 1).reshape(-1, len(train))

    fitted = predict_targets(splits, shuffled, paired, fit)
    places = (
        np.arange(len(orders) * rows_per_obs).reshape(-1, rows_per_obs, 1) * nobs + orders[:, None]
    ).ravel()
    back = fitted.reshape(*fitted.shape[:2], -1).take(places, axis=2)
    return back.reshape(*fitted.shape[:2], len(orders), rows_per_obs, nobs).swapaxes(1, 2)


def is_linear(learner: Learner, fitted: Sequence[Any]) -> bool:
    """Say whether the prediction is one column that is linear in the outcome, in every fold."""
    if learner.outcome.rows_per_obs > 1 or (learner.classifier and len(learner.classes) != 2):
        return False
    if hasattr(learner.estimator, "steps") and sklearn_name(learner.estimator) != "Pipeline":
        return False
    pipelines = [steps_of(estimator, False) for estimator in fitted]
    unsupervised = all(is_unsupervised(step) for steps in pipelines for step in steps[:-1])
    return unsupervised and as_linear_regressor(pipelines[0][-1]) is not None


class Shortcut:
    """A shortcut gives what `Learner.predict` gives, with one fit of each fold for all orders.

    The orders must keep every row within its fold. Where there are few rows, each fold's hat matrix
    is computed once, so that a permutation costs only a matrix product.
    """

    def __init__(self, learner: Learner, count: int, paired: bool) -> None:
        from sklearn.pipeline import make_pipeline

        *preparation, last = steps_of(learner.estimator, False)
        self._model = make_pipeline(*preparation, as_linear_regressor(last))
        self._learner = learner
        self._splits = learner.splits
        self._paired = paired
        self._hats: list[Array] = []
        nobs = self._splits.nobs
        if nobs <= 2 * count and nobs**2 <= _MAX_HAT_CELLS:
            self._hats = [
                self._fit(fold, np.eye(len(train)), self._splits.rows_to_predict(fold, paired)[1])[
                    0
                ]
                for fold, (train, _) in enumerate(self._splits.pairs)
            ]

    @staticmethod
    def applies(learner: Learner, fitted: Sequence[Any]) -> bool:
        """Say whether the shortcut is exact for this learner, whose folds gave the `fitted`
        estimators.

        One permutation of one fold is also tried both ways. Rounding can depend on the order of the
        rows, as when a component of no variance is whitened, and some solvers only iterate.
        """
        dense = not learner.pairwise and not sparse.issparse(learner.X)
        if not (dense and learner.scoring.keeps_splits and is_linear(learner, fitted)):
            return False
        train, test = learner.splits.pairs[0]
        order = np.arange(learner.splits.nobs)
        order[train] = np.roll(train, 1)[::-1]
        shortcut = Shortcut(learner, count=0, paired=False)
        target = shortcut._targets(0)
        moved = np.empty((1, len(order)))
        moved[:, order[train]] = target
        quick = shortcut._fit(0, moved[:, train], test)[0]
        plain = learner.fit_fold(0, order)[1]
        return bool(np.allclose(quick, plain, rtol=0, atol=1e-7 * np.std(target)))

    def _targets(self, number: int) -> Array:
        """Give the target of a fold, with two classes coded as -1 and 1."""
        learner = self._learner
        target = learner.target(learner.scoring.training_folds[number])[None]
        return 2.0 * (target == learner.classes[1]) - 1 if learner.classifier else target

    def _fit(self, number: int, targets: Array, rows: Array) -> Array:
        from sklearn.base import clone

        if self._hats:
            return (targets @ self._hats[number])[None]
        training_fold = self._learner.scoring.training_folds[number]
        unmoved = np.arange(self._splits.nobs)
        X_train, X_test = self._learner.inputs(training_fold, rows, unmoved)
        model = clone(self._model).fit(X_train, targets.T)
        return model.predict(X_test).reshape(len(rows), -1).T[None]

    def predict(self, orders: Array) -> Array:
        return predict_shuffles(self._splits, self._targets, orders, self._paired, self._fit)[0]
