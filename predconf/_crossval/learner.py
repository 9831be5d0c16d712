"""Out-of-fold predictions of a scikit-learn estimator, with the rows of X in any order.

scikit-learn loads on first use, as it is slow to import.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from predconf._base import Array, PredconfError
from predconf._core.parallel import run
from predconf._crossval.estimators import checked_estimator, fit_copy, predictor_of
from predconf._crossval.outputs import class_scores, predicted_values
from predconf._crossval.scorer import bind_scorers
from predconf._crossval.scoring import FoldScoring
from predconf._crossval.survival_learners import (
    survival_target,
    takes_records,
)


class Learner:
    """`X` holds the rows used, as `Splits.select_rows` gives them."""

    def __init__(self, estimator: Any, X: Any, scoring: FoldScoring) -> None:
        from sklearn.base import is_classifier
        from sklearn.utils import get_tags

        self.estimator, self.X, self.scoring = checked_estimator(estimator), X, scoring
        self.splits, self.outcome = scoring.splits, scoring.outcome
        self.classifier = is_classifier(estimator) and not takes_records(predictor_of(estimator))
        self._scored = bind_scorers(self.estimator, scoring.setup)
        self.pairwise = get_tags(estimator).input_tags.pairwise
        if self.pairwise and np.shape(X)[1] > np.shape(X)[0]:
            self.X = np.asarray(X)[:, scoring.setup.design.used]
        if self.outcome.depth > 1 and not self.classifier:
            raise PredconfError("An outcome of several classes needs a classifier.")
        if self.classifier and self.outcome.has("horizon="):
            raise PredconfError(
                "A survival outcome needs a regressor, or an estimator of risk scores."
            )
        self.censored_times = survival_target(self.estimator, self.outcome)

    @cached_property
    def _codes(self) -> tuple[list[Any], Array]:
        """The labels that a classifier sees, with the event last, and each row's place in them."""
        outcome = self.outcome
        values, codes = np.unique(outcome.observed, return_inverse=True)
        # Its class weights may name the user's own labels, but it takes no fractions or intervals.
        labels = outcome.classes or values.tolist()
        usable = all(isinstance(x, str) for x in labels) or all(
            isinstance(x, int | float) and x == round(x) for x in labels
        )
        return labels if usable else list(range(len(labels))), codes

    @property
    def classes(self) -> list[Any]:
        """Empty where `predict` gives the prediction."""
        labels = self._codes[0] if self.classifier else []
        return labels if self.outcome.balanced_on is not None or len(labels) == 2 else []

    @cached_property
    def target(self) -> Array:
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

    def rows(self, rows: Array, train: Array) -> Any:
        from sklearn.utils import _safe_indexing

        X = _safe_indexing(self.X, rows)
        return _safe_indexing(X, train, axis=1) if self.pairwise else X

    def fit_rows(self, train: Array, seen: Array) -> Any:
        """A copy that has learned the outcome of the rows `train` from the rows `seen` of X."""
        groups = self.splits.groups or self.outcome.matched_sets
        X, codes = self.rows(seen, seen), groups.codes[train] if groups else None
        rows = self.splits.setup.design.given_rows[train] if self._scored else None
        try:
            return fit_copy(self.estimator, X, self.target[train], codes, rows)
        except ValueError:
            if not self.classes:
                raise
            # Some classifiers, such as XGBoost's, take no labels but 0, 1, 2 and so on.
            numbers = np.unique(self._codes[1][train], return_inverse=True)[1]
            if set(numbers) == set(self.target[train]):
                raise
            return fit_copy(self.estimator, X, numbers, codes, rows)

    def places_of_classes(self, fitted: Any, train: Array | slice) -> list[int]:
        """Where each class of a model that was `fitted` to these rows stands in `classes`."""
        present = np.unique(self._codes[1][train]).tolist()
        if set(fitted.classes_) == {self.classes[place] for place in present}:
            return [self.classes.index(label) for label in fitted.classes_]
        return present

    def fit_fold(
        self, number: int, order: Array | None = None, paired: bool = False
    ) -> tuple[Any, Array]:
        """The fitted estimator and its (columns, rows) prediction. X[order] replaces X."""
        train, test = self.splits.pairs[number][0], self.splits.rows_to_predict(number, paired)[1]
        seen, unseen = (train, test) if order is None else (order[train], order[test])
        try:
            fitted = self.fit_rows(train, seen)
            prediction = self._output(fitted, self.rows(unseen, seen), train)
        except (ValueError, TypeError, AttributeError, LookupError, ArithmeticError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise PredconfError(f"The estimator failed in fold {number}: {reason}") from error
        if prediction.shape != (self.outcome.depth, len(test)) or not np.isfinite(prediction).all():
            raise PredconfError(
                f"In fold {number} the estimator did not give one finite prediction a row."
            )
        return fitted, prediction

    def _output(self, fitted: Any, X: Any, train: Array) -> Array:
        if not self.classes:
            return predicted_values(fitted, X)
        places = self.places_of_classes(fitted, train)
        return class_scores(fitted, X, places, len(self.classes), self.outcome.depth)

    def assemble(self, pieces: list[Array], paired: bool = False) -> Array:
        """Each fold's prediction, as a batch of one."""
        predictions = self.splits.empty(1, paired)
        for number, piece in enumerate(pieces):
            rounds, rows = self.splits.rows_to_predict(number, paired)
            predictions[0, rounds, :, rows] = piece.T
        return predictions

    def pair(self, fitted: Sequence[Any]) -> Array:
        """The paired predictions of the folds' `fitted` estimators, as a batch of one."""
        pieces = [
            self._output(
                fitted[number],
                self.rows(self.splits.rows_to_predict(number, True)[1], train),
                train,
            )
            for number, (train, _) in enumerate(self.splits.pairs)
        ]
        return self.assemble(pieces, True)

    def fit_folds(self, n_jobs: int | None = None) -> tuple[list[Any], Array]:
        folds = range(len(self.splits.pairs))
        fitted, pieces = zip(*run(Learner.fit_fold, self, folds, n_jobs, "Folds"), strict=True)
        return list(fitted), self.assemble(list(pieces))

    def fit_in_order(
        self, order: Array | None = None, paired: bool = False
    ) -> tuple[list[Any], Array]:
        """As `fit_folds`, in this process and with no progress bar. X[order] replaces X."""
        folds = [self.fit_fold(number, order, paired) for number in range(len(self.splits.pairs))]
        return [fitted for fitted, _ in folds], self.assemble([piece for _, piece in folds], paired)

    def predict(self, orders: Array, paired: bool) -> Array:
        """One refit of every fold for each of the (batch, observations) orders."""
        return np.concatenate([self.fit_in_order(order, paired)[1] for order in orders])
