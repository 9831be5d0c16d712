"""This module prepares what an estimator is trained on: the data, or their residuals.

Training on the residuals on the confounds steers the estimator towards what the confounds do not
explain. It does not replace the adjustment: the predictions are still tested beside the confounds.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from scipy import sparse

from predconf._base import Array, PredconfError, check_choice
from predconf._fit.baseline import Adjuster, Baseline
from predconf._model.confound_model import ConfoundModel
from predconf._storage import Storable

Train: TypeAlias = Literal["raw", "adjusted"]

#: A value this many SDs from the training rows is an outlier. A normal feature never is.
OUTLIER_SDS = 10
# With this weight the other rows decide only what the training rows cannot: a new site's mean.
_OTHER_ROWS = 1e-9
_NOTHING_LEFT = 1e-6  # Residuals below this share of a feature's SD are rounding error.

ADJUSTED_METHODS = (
    "Within each training fold, the features were replaced by their residuals on the confounds, "
    "and for a regressor so was the outcome or its score. "
)
ADJUSTED_NOTE = (
    'With train="adjusted" the learner sees only residuals on the confounds, so the prediction '
    "shares little with them, and is not on the outcome's scale. Read the increment and its "
    "test; the raw scores and the calibration mean nothing here."
)
BACKWARDS_ADVICE = (
    "Where adjusting for the confounds reverses a feature's slope, a model that is trained on "
    'the raw outcome learns the wrong sign. Use train="adjusted".'
)


@dataclass(frozen=True)
class Training(Storable, kind="training"):
    """This records how the data are prepared for the estimator."""

    adjusted: bool = False  # The estimator is trained on residuals.
    bounded: bool = False  # The test rows go through `clip_outliers`.

    @classmethod
    def read(cls, train: Train, bounded: bool = False) -> Self:
        check_choice("train", train, ("raw", "adjusted"))
        return cls(train == "adjusted", bounded)

    @property
    def name(self) -> Train:
        return "adjusted" if self.adjusted else "raw"


@dataclass(frozen=True)
class TrainingFold:
    """A training fold is some rows, with the confound models that are fitted to them alone."""

    confound_model: ConfoundModel
    rows: Array

    @cached_property
    def residuals(self) -> Array:
        """These are the outcome's score residuals on the confounds, as (columns, training rows).

        Each is a row's derivative of the log-likelihood in the linear predictor, signed to rise
        with the outcome. In least squares they are the ordinary residuals.
        """
        outcome = self.confound_model.outcome
        fitted = outcome.rows_of(self.rows)
        fit = Baseline(self.confound_model.baseline.space.take(fitted), outcome.take(fitted)).fit
        mean_weight = 1.0 if outcome.weights is None else outcome.weights[fitted].mean()
        return outcome.sign * fit.score.reshape(-1, outcome.rows_per_obs).T / mean_weight

    @cached_property
    def _confounds(self) -> Adjuster:
        weights = np.full(self.confound_model.design.nobs, _OTHER_ROWS)
        weights[self.rows] = 1
        if (prior := self.confound_model.outcome.observation_weights) is not None:
            weights *= prior
        return Adjuster.least_squares(self.confound_model.by_observation.space, weights)

    def adjust(self, X: Array) -> Array:
        """Subtract from (..., all rows) features their least-squares fit in the training rows."""
        flat = X.reshape(-1, X.shape[-1])
        flat = flat - flat[:, self.rows[:1]]  # so that a constant is exactly zero
        left = self._confounds.remove_fit(flat)
        # A scaler would blow up what is only rounding error.
        left[left[:, self.rows].std(axis=1) <= _NOTHING_LEFT * flat.std(axis=1)] = 0
        return left.reshape(X.shape)


def numbers_to_adjust(X: Any) -> Array:
    """Give X as a dense matrix of finite numbers, or refuse it."""
    try:
        values = np.zeros(0) if sparse.issparse(X) else np.asarray(X, dtype=float)
    except (TypeError, ValueError):
        values = np.zeros(0)
    if values.ndim != 2 or not np.isfinite(values).all():
        raise PredconfError(
            'train="adjusted" regresses each feature on the confounds, so X must be a dense table '
            'of numbers with none missing. Encode and impute it first, or use train="raw".'
        )
    return values


def clip_outliers(X_train: Array, X_test: Array) -> Array:
    """Clip the (..., rows) test features to the range of the training features, or to `OUTLIER_SDS`
    SDs if that is wider.

    Where a feature is nearly constant, one new row can lie thousands of SDs out, and its prediction
    would then outweigh all the others.
    """
    mean = X_train.mean(axis=-1, keepdims=True)
    reach = OUTLIER_SDS * X_train.std(axis=-1, keepdims=True)
    low = np.minimum(mean - reach, X_train.min(axis=-1, keepdims=True))
    return X_test.clip(low, np.maximum(mean + reach, X_train.max(axis=-1, keepdims=True)))
