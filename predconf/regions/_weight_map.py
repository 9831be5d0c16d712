"""This module finds the weight that a fitted linear model or pipeline gives each feature.

Those weights are its "weight map". Its "score" is its linear output, such as a decision function.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import preprocessing
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.utils.validation import check_is_fitted

from predconf._base import Array, PredconfError
from predconf._crossval.estimators import sklearn_name, steps_of
from predconf._crossval.survival_learners import on_linear_scale, takes_records
from predconf._fit.baseline import batches
from predconf.regions._features import as_floats

_DIVIDERS = (preprocessing.StandardScaler, preprocessing.RobustScaler, preprocessing.MaxAbsScaler)
_LINEAR = 1e-4  # of the output's spread; some models compute in single precision
_ROUNDING = 1e-13  # a smaller change in the output is none, so that a weight of zero stays zero
_TRIAL_POINTS = 8


def weight_map(model: BaseEstimator, X: ArrayLike | pd.DataFrame) -> Array:
    """Give the weights w for which a fitted model's score is ``X @ w.T`` plus a constant.

    They are in the units of X, through any scaling, selection or projection in a pipeline, and
    are not adjusted for confounds. A predicted time or hazard ratio is taken on the log scale. A
    model that is not linear is refused.

    :param model: a fitted estimator, pipeline or parameter search. Dual coefficients serve too.
    :param X: rows by features. For an SVM or kernel ridge on a precomputed linear kernel, these
        must be the training rows.
    :returns: a weight for each feature or, for several classes, a row of them for each score.

    >>> from sklearn.linear_model import LinearRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from predconf.regions import weight_map
    >>> X, y = [[0, 0], [1, 0], [0, 10], [1, 10]], [0, 2, 5, 7]
    >>> weight_map(make_pipeline(StandardScaler(), LinearRegression()).fit(X, y), X).round(2)
    array([2. , 0.5])
    """
    if not is_fitted(model):
        raise PredconfError(f"weight_map needs a fitted model; got {model!r}.")
    values = as_floats(X)
    if values.ndim != 2 or len(values) < 2:
        raise PredconfError(f"X must be several rows by features; its shape is {values.shape}.")
    check_columns(model, X)
    weights = weights_of(model, mean_imputed(values))
    return weights[0] if len(weights) == 1 else weights


def is_fitted(model: Any) -> bool:
    try:
        check_is_fitted(model)
    except (NotFittedError, TypeError):
        return False
    # Some estimators create their fitted attributes at once, as None.
    learned = [value for name, value in vars(steps_of(model)[-1]).items() if name.endswith("_")]
    return not learned or any(value is not None for value in learned)


def mean_imputed(X: Array) -> Array:
    """Replace each feature's missing values by its mean."""
    missing = ~np.isfinite(X)
    return (
        np.where(missing, np.ma.array(X, mask=missing).mean(axis=0).filled(0), X)
        if missing.any()
        else X
    )


def check_columns(model: Any, X: Any) -> None:
    known = getattr(steps_of(model)[0], "feature_names_in_", None)
    if known is not None and list(known) != list(getattr(X, "columns", known)):
        raise PredconfError(
            "The columns of X are not those that the model was fitted on, in order."
        )


def weights_of(model: Any, X: Array) -> Array:
    """Give the (scores, features) weights, from the last step back through the pipeline."""
    steps = steps_of(model)
    inputs = [X]
    try:
        for step in steps[:-1]:
            inputs.append(_call(step, "transform", inputs[-1]))
        weights = _final(steps[-1], inputs.pop())
    except PredconfError:
        raise
    except ValueError as error:
        raise PredconfError(f"The model cannot be applied to X: {error}") from error
    for step in steps[-2::-1]:
        weights = _pull_back(step, weights, inputs.pop())
    return weights


def _dense(values: Any) -> Array:
    return np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=float)


def _call(step: Any, method: str, X: Array) -> Array:
    names = getattr(step, "feature_names_in_", None)
    given = X.copy() if names is None else pd.DataFrame(X, columns=names, copy=True)
    return _dense(getattr(step, method)(given)).reshape(len(X), -1)


def _score(model: Any, X: Array) -> Array:
    """Give the model's (rows, scores) output, on the scale where a linear model is linear."""
    if hasattr(model, "decision_function") and not takes_records(model):
        return _call(model, "decision_function", X)
    if hasattr(model, "predict_proba"):
        logs = np.log(np.maximum(_call(model, "predict_proba", X), np.finfo(float).tiny))
        return np.diff(logs) if logs.shape[1] == 2 else logs - logs.mean(axis=1, keepdims=True)
    if not hasattr(model, "predict"):
        raise PredconfError(f"{type(model).__name__} makes no prediction, so it has no weights.")
    return on_linear_scale(model, _call(model, "predict", X))


def _are_weights(coefficients: Array, model: Any, X: Array) -> bool:
    """Say whether the model's ``coef_`` are the weights of its score.

    Outside scikit-learn they may hold a path, an intercept, dual values or the other sign.
    """
    if coefficients.shape[1:] != X.shape[1:]:
        return False
    if sklearn_name(model):
        return True
    scores = _score(model, X)
    sums = X @ coefficients.T
    if scores.shape != sums.shape:
        return False
    # A link may lie between the two, so only their order must agree.
    steps = np.diff(np.take_along_axis(scores, sums.argsort(axis=0), axis=0), axis=0)
    return bool(steps.min() >= -_LINEAR * np.ptp(scores))


def _final(model: Any, X: Array) -> Array:
    """Give the weights of a pipeline's last step, whose input is X."""
    kernel = getattr(model, "kernel", None)
    if kernel == "precomputed":
        return _from_precomputed(model, X)
    if getattr(model, "n_features_in_", X.shape[1]) != X.shape[1]:
        raise PredconfError(
            f"The model was fitted on {model.n_features_in_:,} features, but X has {X.shape[1]:,}."
        )
    if hasattr(model, "decision_function_shape") and kernel == "linear" and len(model.classes_) > 2:
        # An SVC has weights for each pair of classes. A class's score sums those of its pairs.
        first, second = np.triu_indices(len(model.classes_), 1)
        classes = np.eye(len(model.classes_))
        return (classes[first] - classes[second]).T @ _dense(model.coef_)
    if hasattr(model, "coef_"):
        coefficients = np.atleast_2d(_dense(model.coef_))
        if _are_weights(coefficients, model, X):
            return coefficients.copy()
    if kernel == "linear" and hasattr(model, "X_fit_"):
        return np.atleast_2d(model.dual_coef_.T @ _dense(model.X_fit_))
    if hasattr(model, "get_support") and hasattr(model, "estimator_"):
        return _pull_back(model, weights_of(model.estimator_, X[:, model.get_support()]), X)
    rescaled = isinstance(model, TransformedTargetRegressor)
    if rescaled and type(model.transformer_) is preprocessing.StandardScaler:
        return weights_of(model.regressor_, X) * _scale(model.transformer_)
    return _probe(model, lambda rows: _score(model, rows), X)


def _from_precomputed(model: Any, X: Array) -> Array:
    """Give the weights of a model that was fitted to the linear kernel of X."""
    if model.n_features_in_ != len(X):
        raise PredconfError(
            f"The kernel was made from {model.n_features_in_:,} rows, so X must be those rows."
        )
    if len(getattr(model, "classes_", ())) > 2 or not hasattr(model, "dual_coef_"):
        raise PredconfError('For the weights of this model, fit it with kernel="linear".')
    if hasattr(model, "support_"):
        return np.asarray(model.dual_coef_ @ X[model.support_])
    return np.atleast_2d(model.dual_coef_.T @ X)


def _scale(scaler: Any) -> Any:
    return 1.0 if scaler.scale_ is None else scaler.scale_


def _pull_back(step: Any, weights: Array, X: Array) -> Array:
    """Turn weights on a step's output into weights on its input, X."""
    kept = None
    if hasattr(step, "get_support"):
        kept = step.get_support()
    elif type(step) is SimpleImputer and not step.add_indicator and np.isnan(step.missing_values):
        kept = ~np.isnan(step.statistics_)
    if kept is not None:
        wide = np.zeros((len(weights), X.shape[1]))
        wide[:, kept] = weights
        return wide
    if type(step) in _DIVIDERS:
        return weights / _scale(step)
    if type(step) is preprocessing.MinMaxScaler:
        return weights * step.scale_
    if type(step) is PCA:
        whitened = weights / np.sqrt(step.explained_variance_) if step.whiten else weights
        return whitened @ step.components_
    return _probe(step, lambda rows: _call(step, "transform", rows) @ weights.T, X)


def _probe(step: Any, function: Callable[[Array], Array], X: Array) -> Array:
    """Find an unknown step's slopes by finite differences, and check that it is linear."""
    centre, spread = X.mean(axis=0), X.std(axis=0)
    spread[spread == 0] = 1
    base = function(centre[None])
    slopes = []
    for part in batches(len(centre), len(centre)):
        moves = np.eye(part.stop - part.start, len(centre), part.start) * spread
        changes = function(centre + moves) - base
        changes[np.abs(changes) < _ROUNDING * np.abs(base)] = 0
        slopes.append(changes / spread[part, None])
    weights = np.vstack(slopes).T
    # Points off the data too: with more features than rows, the data alone prove too little.
    away = np.random.default_rng(0).uniform(-1, 1, (_TRIAL_POINTS, len(centre))) * spread
    trial = np.vstack([X - centre, away])
    change = function(centre + trial) - base
    if not np.abs(change - trial @ weights.T).max() <= _LINEAR * np.abs(change).max():
        raise PredconfError(
            f"{type(step).__name__} is not linear in its input, so the model has no weight map. "
            "Use a linear model, or roi(), which takes any estimator."
        )
    return weights


def activation_pattern(weights: Array, X: Array) -> Array:
    """Give how each feature moves with the scores: Σₓ W Σₛ⁻¹ (Haufe et al., 2014)."""
    centred = X - X.mean(axis=0)
    # Scores of all classes sum to a constant, so one direction among them is rounding error.
    return np.linalg.pinv(centred @ weights.T, rtol=1e-8) @ centred
