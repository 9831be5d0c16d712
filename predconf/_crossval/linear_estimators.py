"""These functions recognise the estimators whose prediction is linear in the outcome."""

from __future__ import annotations

from typing import Any

import numpy as np

from predconf._crossval.estimators import sklearn_name, steps_of
from predconf._foreign_internals import pca_solver

# These transformers ignore both the outcome and the order of the rows. A subclass might not.
_UNSUPERVISED = (
    "StandardScaler",
    "MinMaxScaler",
    "MaxAbsScaler",
    "RobustScaler",
    "Normalizer",
    "PolynomialFeatures",
    "SplineTransformer",
    "SimpleImputer",
    "VarianceThreshold",
)


def is_unsupervised(step: Any) -> bool:
    """Say whether the step is known to ignore both the outcome and the order of the rows."""
    if sklearn_name(step) == "PCA":
        return pca_solver(step) in ("full", "covariance_eigh")
    return sklearn_name(step) in _UNSUPERVISED


def as_linear_regressor(step: Any) -> Any:
    """Give the step as a regressor that is linear in the outcome, or None if it is none."""
    from sklearn.base import clone
    from sklearn.linear_model import Ridge

    options = step.get_params()
    direct = options.get("solver", "auto") in ("auto", "cholesky", "svd")
    if not direct or options.get("positive") or np.ndim(options.get("alpha")) > 0:
        return None
    if sklearn_name(step) == "RidgeClassifier" and options.pop("class_weight") is None:
        return Ridge(**options)
    return (
        clone(step) if sklearn_name(step) in ("Ridge", "LinearRegression", "KernelRidge") else None
    )


def for_residuals(estimator: Any) -> Any:
    """Turn a ridge classifier into the ridge regression that it is, which can learn residuals."""
    from sklearn.pipeline import make_pipeline

    *before, last = steps_of(estimator, False)
    ignore_labels = all(sklearn_name(step) in (*_UNSUPERVISED, "PCA") for step in before)
    if sklearn_name(last) != "RidgeClassifier" or not ignore_labels:
        return estimator
    if (ridge := as_linear_regressor(last)) is None:
        return estimator
    return make_pipeline(*before, ridge) if before else ridge
