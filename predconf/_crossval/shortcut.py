"""All permutations as one multi-output fit, for estimators where that is exact.

Shuffling X within folds is the same as shuffling the outcome the other way. Least squares, ridge
and kernel ridge are linear in the outcome, so one fit serves every shuffle.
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
    """(models, rounds, targets, rows): the out-of-fold predictions of each target."""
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
    """(models, orders, rounds, columns, rows), for orders of X that stay within folds."""
    rows_per_obs, nobs = splits.confound_model.outcome.rows_per_obs, splits.nobs
    inverses = np.empty_like(orders)
    np.put_along_axis(inverses, orders, np.arange(nobs)[None], axis=1)

    def shuffled(number: int) -> Array:
        train, every = splits.pairs[number][0], np.zeros((rows_per_obs, nobs))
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
    """Whether the prediction is one column, linear in the outcome, in each `fitted` fold."""
    if learner.outcome.rows_per_obs > 1 or (learner.classifier and len(learner.classes) != 2):
        return False
    if hasattr(learner.estimator, "steps") and sklearn_name(learner.estimator) != "Pipeline":
        return False
    pipelines = [steps_of(estimator, False) for estimator in fitted]
    unsupervised = all(is_unsupervised(step) for steps in pipelines for step in steps[:-1])
    return unsupervised and as_linear_regressor(pipelines[0][-1]) is not None


class Shortcut:
    """Has `Learner.predict`'s meaning, for orders that stay within folds."""

    def __init__(self, learner: Learner, count: int, paired: bool) -> None:
        from sklearn.pipeline import make_pipeline

        *preparation, last = steps_of(learner.estimator, False)
        self._model = make_pipeline(*preparation, as_linear_regressor(last))
        self._learner, self._splits, self._paired = learner, learner.splits, paired
        self._hats: list[Array] = []
        if (nobs := self._splits.nobs) <= 2 * count and nobs**2 <= _MAX_HAT_CELLS:
            self._hats = [
                self._fit(x, np.eye(len(train)), self._splits.rows_to_predict(x, paired)[1])[0]
                for x, (train, _) in enumerate(self._splits.pairs)
            ]

    @staticmethod
    def applies(learner: Learner, fitted: Sequence[Any]) -> bool:
        """`fitted` are the estimators of the folds.

        One shuffle of one fold is also tried both ways. Rounding can depend on the order of the
        rows, as when a component of no variance is whitened, and some solvers only iterate.
        """
        dense = not learner.pairwise and not sparse.issparse(learner.X)
        if not (dense and learner.scoring.keeps_splits and is_linear(learner, fitted)):
            return False
        (train, test), order = learner.splits.pairs[0], np.arange(learner.splits.nobs)
        order[train] = np.roll(train, 1)[::-1]
        shortcut, moved = Shortcut(learner, 0, False), np.empty((1, len(order)))
        moved[:, order[train]] = target = shortcut._targets(0)
        quick, plain = shortcut._fit(0, moved[:, train], test)[0], learner.fit_fold(0, order)[1]
        return bool(np.allclose(quick, plain, rtol=0, atol=1e-7 * np.std(target)))

    def _targets(self, number: int) -> Array:
        learner = self._learner
        target = learner.target(learner.scoring.lessons[number])[None]
        return 2.0 * (target == learner.classes[1]) - 1 if learner.classifier else target

    def _fit(self, number: int, targets: Array, rows: Array) -> Array:
        from sklearn.base import clone

        if self._hats:
            return (targets @ self._hats[number])[None]
        training_fold, unmoved = self._learner.scoring.lessons[number], np.arange(self._splits.nobs)
        seen, unseen = self._learner.inputs(training_fold, rows, unmoved)
        model = clone(self._model).fit(seen, targets.T)
        return model.predict(unseen).reshape(len(rows), -1).T[None]

    def predict(self, orders: Array) -> Array:
        return predict_shuffles(self._splits, self._targets, orders, self._paired, self._fit)[0]
