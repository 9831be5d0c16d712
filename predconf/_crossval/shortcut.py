"""All permutations as one multi-output fit, for estimators where that is exact.

Shuffling X within folds is the same as shuffling the outcome the other way. Least squares, ridge
and kernel ridge are linear in the outcome, so one fit serves every shuffle.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from predconf._base import Array
from predconf._crossval.learner import Learner

# These ignore both the outcome and the order of the rows. A subclass might not.
_UNSUPERVISED = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
    preprocessing.Normalizer,
    preprocessing.PolynomialFeatures,
    preprocessing.SplineTransformer,
    SimpleImputer,
    VarianceThreshold,
)
_MAX_HAT_CELLS = 2**24


def _steps(estimator: Any) -> list[Any]:
    if type(estimator) is not Pipeline:
        return [] if estimator is None or estimator == "passthrough" else [estimator]
    return [inner for _, step in estimator.steps for inner in _steps(step)]


def _is_unsupervised(step: Any) -> bool:
    if type(step) is PCA:
        return getattr(step, "_fit_svd_solver", None) in ("full", "covariance_eigh")
    return type(step) in _UNSUPERVISED


def _as_regressor(step: Any) -> Any:
    """The step as a regressor that is linear in the outcome, or None."""
    options = step.get_params()
    direct = options.get("solver", "auto") in ("auto", "cholesky", "svd")
    if not direct or options.get("positive") or np.ndim(options.get("alpha")) > 0:
        return None
    if type(step) is RidgeClassifier and options.pop("class_weight") is None:
        return Ridge(**options)
    return clone(step) if type(step) in (Ridge, LinearRegression, KernelRidge) else None


def is_linear(learner: Learner, fitted: Sequence[Any]) -> bool:
    """Whether the prediction is one column, linear in the outcome, in each `fitted` fold."""
    if learner.plan.problem.multinomial or (learner.classifier and len(learner.classes) != 2):
        return False
    pipelines = [_steps(estimator) for estimator in fitted]
    unsupervised = all(_is_unsupervised(step) for steps in pipelines for step in steps[:-1])
    return unsupervised and _as_regressor(pipelines[0][-1]) is not None


class Shortcut:
    """Has `Learner.predict`'s meaning, for orders that stay within folds."""

    def __init__(self, learner: Learner, count: int, paired: bool) -> None:
        self.plan = plan = learner.plan
        *preparation, last = _steps(learner.estimator)
        steps = [*map(clone, preparation), _as_regressor(last)]
        self._model = Pipeline([(str(number), step) for number, step in enumerate(steps)])
        self._X, self._target = learner.X, plan.problem.response.y
        if learner.classifier:
            self._target = 2.0 * (learner.target == learner.classes[1]) - 1
        self._paired = paired
        self._folds = [(train, *plan.asked(x, paired)) for x, (train, _) in enumerate(plan.splits)]
        self._hats = None
        nobs = len(self._target)
        if nobs <= 2 * count and nobs**2 <= _MAX_HAT_CELLS:
            self._hats = [self._fit(np.eye(len(x)), x, rows) for x, _, rows in self._folds]
            self._X = None

    @staticmethod
    def applies(learner: Learner, fitted: Sequence[Any]) -> bool:
        """`fitted` are the estimators of the folds."""
        dense = not learner.pairwise and not sparse.issparse(learner.X)
        return dense and learner.plan.keeps_splits and is_linear(learner, fitted)

    def _fit(self, targets: Array, train: Array, test: Array) -> Array:
        """(batch, training rows) to (batch, test rows)."""
        model = clone(self._model).fit(_safe_indexing(self._X, train), targets.T)
        return model.predict(_safe_indexing(self._X, test)).reshape(len(test), -1).T

    def predict(self, orders: Array) -> Array:
        targets = np.empty(orders.shape)
        fitted = self.plan.empty(len(orders), self._paired)[:, :, 0]
        np.put_along_axis(targets, orders, self._target, axis=1)
        for number, (train, rounds, rows) in enumerate(self._folds):
            if self._hats is None:
                fitted[:, rounds, rows] = self._fit(targets[:, train], train, rows)
            else:
                fitted[:, rounds, rows] = targets[:, train] @ self._hats[number]
        return np.take_along_axis(fitted, orders[:, None], axis=2)[:, :, None]
