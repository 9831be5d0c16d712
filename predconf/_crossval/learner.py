"""This module trains a scikit-learn estimator in each fold, and collects its predictions.

For permutation tests, the rows of X can be taken in any order. scikit-learn loads on first use, as
it is slow to import.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._core.parallel import run
from predconf._crossval.estimators import checked_estimator, fit_copy, predictor_of
from predconf._crossval.linear_estimators import for_residuals
from predconf._crossval.outputs import class_scores, predicted_values
from predconf._crossval.scorer import bind_scorers
from predconf._crossval.scoring import FoldScoring
from predconf._crossval.survival_learners import (
    survival_target,
    takes_records,
)
from predconf._crossval.training import TrainingFold, clip_outliers, numbers_to_adjust
from predconf._foreign_internals import take_features


class Learner:
    """A learner is an estimator with its features and folds, ready to be trained.

    `X` holds the rows used, as `Splits.select_rows` gives them. Wherever a method takes an `order`,
    the permuted features ``X[order]`` replace X. See `Splits` for the layout of predictions, and
    for what paired predictions are.
    """

    def __init__(self, estimator: Any, X: Any, scoring: FoldScoring) -> None:
        from sklearn.base import is_classifier, is_regressor
        from sklearn.utils import get_tags

        self.X = X
        self.scoring = scoring
        self.training = scoring.training
        self.splits = scoring.splits
        self.outcome = scoring.outcome
        estimator = checked_estimator(estimator)
        if self.training.adjusted:
            estimator = for_residuals(estimator)
        self.estimator = estimator
        self.classifier = is_classifier(estimator) and not takes_records(predictor_of(estimator))
        self._has_our_scorer = bind_scorers(self.estimator, scoring.confound_model)
        #: This says whether X is a precomputed kernel or distance matrix, of rows by rows.
        self.pairwise = get_tags(estimator).input_tags.pairwise
        if self.pairwise and np.shape(X)[1] > np.shape(X)[0]:
            self.X = np.asarray(X)[:, scoring.confound_model.design.used]
        if self.classifier and self.outcome.has("horizon="):
            raise PredconfError(
                "A survival outcome needs a regressor, or an estimator of risk scores."
            )
        self.censored_times = survival_target(self.estimator, self.outcome)
        #: Labels and censored times have no residuals, so for them only X is adjusted.
        self.learns_residuals = (
            self.training.adjusted
            and not self.classifier
            and self.censored_times is None
            and (is_regressor(estimator) or not self.outcome.has("horizon="))
        )
        if self.outcome.rows_per_obs > 1 and not (self.classifier or self.learns_residuals):
            raise PredconfError("An outcome of several classes needs a classifier.")
        if self.training.adjusted:
            if self.pairwise:
                raise PredconfError('train="adjusted" needs features, not a precomputed kernel.')
            self._numbers = numbers_to_adjust(X)

    @cached_property
    def _codes(self) -> tuple[list[Any], Array]:
        """These are a classifier's labels, with the event last, and each row's place among them."""
        outcome = self.outcome
        values, codes = np.unique(outcome.observed, return_inverse=True)
        # Its class weights may name the user's own labels, but it takes no fractions or intervals.
        labels = outcome.classes or values.tolist()
        are_text = all(isinstance(label, str) for label in labels)
        are_whole = all(isinstance(label, int | float) and label % 1 == 0 for label in labels)
        return labels if are_text or are_whole else list(range(len(labels))), codes

    @property
    def classes(self) -> list[Any]:
        """These are the labels that are scored. There are none where `predict` gives the
        prediction.
        """
        labels = self._codes[0] if self.classifier else []
        return labels if self.outcome.balanced_on is not None or len(labels) == 2 else []

    @cached_property
    def _raw_target(self) -> Array:
        """This is the outcome of all rows, in the form that the estimator takes."""
        from sklearn.base import is_regressor

        if self.classes:
            return np.asarray(self.classes)[self._codes[1]]
        if self.censored_times is not None:
            return self.censored_times
        return (
            self.outcome.for_regressor
            if is_regressor(self.estimator)
            else self.outcome.for_estimator
        )

    def target(self, training_fold: TrainingFold) -> Array:
        """Give what the estimator learns in these training rows: the outcome, or its residuals."""
        if not self.learns_residuals:
            return self._raw_target[training_fold.rows]
        return (
            training_fold.residuals[0]
            if self.outcome.rows_per_obs == 1
            else training_fold.residuals.T
        )

    def _adjusted(self, training_fold: TrainingFold, order: Array | None) -> Any:
        """Give the residuals of all rows of X on the confounds. It is the residuals that are
        permuted.
        """
        if order is None:
            values = training_fold.adjust(self._numbers.T)
        else:
            values = self.scoring.all_rows.adjust(self._numbers.T)[:, order]
            # A target that is not residualised still depends on the confounds, with which shuffled
            # features would correlate by chance.
            values = values if self.learns_residuals else training_fold.adjust(values)
        if hasattr(self.X, "columns"):
            return pd.DataFrame(values.T, columns=self.X.columns)
        return values.T

    def inputs(
        self, training_fold: TrainingFold, rows: Array, order: Array | None = None
    ) -> tuple[Any, Any]:
        """Give the features of the training rows, and those of the `rows` to predict."""
        X = self.X
        train = training_fold.rows
        if self.training.adjusted:
            X = self._adjusted(training_fold, order)
        elif order is not None:
            train = order[train]
            rows = order[rows]
        X_train, X_test = take_features(X, train), take_features(X, rows)
        if self.pairwise:
            return take_features(X_train, train, axis=1), take_features(X_test, train, axis=1)
        return X_train, clip_outliers(X_train.T, X_test.T).T if self.training.bounded else X_test

    def fit(self, training_fold: TrainingFold, X: Any) -> Any:
        """Fit a copy of the estimator to the training rows, whose features are X."""
        target = self.target(training_fold)
        groups = self.splits.groups or self.outcome.matched_sets
        codes = groups.codes[training_fold.rows] if groups else None
        rows = (
            self.splits.confound_model.design.given_rows[training_fold.rows]
            if self._has_our_scorer
            else None
        )
        try:
            return fit_copy(self.estimator, X, target, codes, rows)
        except ValueError:
            if not self.classes:
                raise
            # Some classifiers, such as XGBoost's, take no labels but 0, 1, 2 and so on.
            numbers = np.unique(self._codes[1][training_fold.rows], return_inverse=True)[1]
            if set(numbers) == set(target):
                raise
            return fit_copy(self.estimator, X, numbers, codes, rows)

    def places_of_classes(self, fitted: Any, train: Array) -> list[int]:
        """Say where each class of a model that was `fitted` to these rows stands in `classes`."""
        present = np.unique(self._codes[1][train]).tolist()
        if set(fitted.classes_) == {self.classes[place] for place in present}:
            return [self.classes.index(label) for label in fitted.classes_]
        return present

    def fit_fold(
        self, number: int, order: Array | None = None, paired: bool = False
    ) -> tuple[Any, Array]:
        """Train one fold, and give the fitted estimator and its (columns, rows) prediction."""
        training_fold = self.scoring.training_folds[number]
        test = self.splits.rows_to_predict(number, paired)[1]
        X_train, X_test = self.inputs(training_fold, test, order)
        try:
            fitted = self.fit(training_fold, X_train)
            prediction = self._output(fitted, X_test, training_fold.rows)
        except (ValueError, TypeError, AttributeError, LookupError, ArithmeticError) as error:
            reason = str(error).strip().partition("\n")[0]
            if self.learns_residuals:
                reason += ' (With train="adjusted" its target is residuals, of either sign.)'
            raise PredconfError(f"The estimator failed in fold {number}: {reason}") from error
        if (
            prediction.shape != (self.outcome.rows_per_obs, len(test))
            or not np.isfinite(prediction).all()
        ):
            raise PredconfError(
                f"In fold {number} the estimator did not give one finite prediction a row."
            )
        return fitted, prediction

    def _output(self, fitted: Any, X: Any, train: Array) -> Array:
        """Give the (columns, rows) prediction of an estimator fitted to the rows `train`."""
        if not self.classes:
            return predicted_values(fitted, X)
        places = self.places_of_classes(fitted, train)
        return class_scores(fitted, X, places, len(self.classes), self.outcome.rows_per_obs)

    def assemble(self, pieces: list[Array], paired: bool = False) -> Array:
        """Join the folds' predictions into a batch of one."""
        predictions = self.splits.empty(1, paired)
        for number, piece in enumerate(pieces):
            rounds, rows = self.splits.rows_to_predict(number, paired)
            predictions[0, rounds, :, rows] = piece.T
        return predictions

    def pair(self, fitted: Sequence[Any]) -> Array:
        """Give the paired predictions of the folds' `fitted` estimators, as a batch of one."""
        pieces = []
        for number, training_fold in enumerate(self.scoring.training_folds):
            X_test = self.inputs(training_fold, self.splits.rows_to_predict(number, True)[1])[1]
            pieces.append(self._output(fitted[number], X_test, training_fold.rows))
        return self.assemble(pieces, True)

    def predict_all_rows(self, number: int, fitted: Any) -> Array:
        """Predict every row by the `fitted` estimator of one fold, its training rows included."""
        training_fold = self.scoring.training_folds[number]
        rows = np.arange(self.splits.nobs)
        return self._output(fitted, self.inputs(training_fold, rows)[1], training_fold.rows)

    def fit_folds(self, n_jobs: int | None = None) -> tuple[list[Any], Array]:
        """Train all folds, with workers, and give their estimators and predictions."""
        folds = range(len(self.splits.pairs))
        fitted, pieces = zip(*run(Learner.fit_fold, self, folds, n_jobs, "Folds"), strict=True)
        return list(fitted), self.assemble(list(pieces))

    def fit_in_order(
        self, order: Array | None = None, paired: bool = False
    ) -> tuple[list[Any], Array]:
        """Do what `fit_folds` does, in this process and with no progress bar."""
        folds = [self.fit_fold(number, order, paired) for number in range(len(self.splits.pairs))]
        return [fitted for fitted, _ in folds], self.assemble([piece for _, piece in folds], paired)

    def predict(self, orders: Array, paired: bool) -> Array:
        """Train every fold again for each of the (batch, observations) orders, and predict."""
        return np.concatenate([self.fit_in_order(order, paired)[1] for order in orders])
