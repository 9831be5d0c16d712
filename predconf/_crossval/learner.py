"""Out-of-fold predictions of a scikit-learn estimator, with the rows of X in any order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing, get_tags

from predconf._base import Array, PredconfError
from predconf._crossval.plan import Plan
from predconf._parallel import run


class Learner:
    """`X` holds the rows used, as `Plan.select_rows` gives them."""

    def __init__(self, estimator: Any, X: Any, plan: Plan) -> None:
        if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
            raise PredconfError(
                f"estimator must be a scikit-learn estimator, such as Ridge(); got {estimator!r}."
            )
        self.estimator, self.X, self.plan = clone(estimator), X, plan
        self.classifier = is_classifier(estimator)
        self.pairwise = get_tags(estimator).input_tags.pairwise
        if self.pairwise and np.shape(X)[1] > np.shape(X)[0]:
            self.X = np.asarray(X)[:, plan.problem.design.used]
        if plan.problem.multinomial and not self.classifier:
            raise PredconfError("An outcome of several classes needs a classifier.")

    @cached_property
    def classes(self) -> list[Any]:
        """For two classes, the event is the last. Empty where `predict` gives the prediction."""
        response = self.plan.problem.response
        if not self.classifier:
            return []
        values = np.unique(response.y)
        return response.classes or (list(values) if len(values) == 2 else [])

    @cached_property
    def target(self) -> Array:
        """A classifier sees the user's own labels, which its class weights may name."""
        response = self.plan.problem.response
        if self.classifier and response.classes:
            return np.asarray(response.classes)[response.y.astype(int)]
        return response.y

    def _rows(self, rows: Array, train: Array) -> Any:
        X = _safe_indexing(self.X, rows)
        return _safe_indexing(X, train, axis=1) if self.pairwise else X

    def fit_fold(
        self, number: int, order: Array | None = None, paired: bool = False
    ) -> tuple[Any, Array]:
        """The fitted estimator and its (columns, asked rows) prediction. X[order] replaces X."""
        train, test = self.plan.splits[number][0], self.plan.asked(number, paired)[1]
        seen, unseen = (train, test) if order is None else (order[train], order[test])
        try:
            fitted = clone(self.estimator).fit(self._rows(seen, seen), self.target[train])
            prediction = self._output(fitted, self._rows(unseen, seen))
        except (ValueError, TypeError, AttributeError) as error:
            reason = str(error).strip().splitlines()[0]
            raise PredconfError(f"The estimator failed in fold {number}: {reason}") from error
        if (
            prediction.shape != (self.plan.problem.depth, len(test))
            or not np.isfinite(prediction).all()
        ):
            raise PredconfError(
                f"In fold {number} the estimator did not give one finite prediction a row."
            )
        return fitted, prediction

    def _output(self, fitted: Any, X: Any) -> Array:
        if not self.classes:
            return np.asarray(fitted.predict(X), dtype=float).T.reshape(-1, _length(X))
        known = list(fitted.classes_)
        lowest = 0.0
        if hasattr(fitted, "predict_proba"):
            scores = fitted.predict_proba(X).T
        elif hasattr(fitted, "decision_function"):
            scores = fitted.decision_function(X).T
            scores = np.array([-scores, scores]) if scores.ndim == 1 else scores
            lowest = scores.min()
        else:
            scores = fitted.predict(X) == np.array(known)[:, None]
        # A class that the training rows lack is never predicted.
        columns = np.full((len(self.classes), scores.shape[1]), lowest)
        columns[[self.classes.index(label) for label in known]] = scores
        return columns if self.plan.problem.multinomial else columns[1:]

    def assemble(self, pieces: list[Array], paired: bool = False) -> Array:
        """Each fold's prediction, as a batch of one."""
        predictions = self.plan.empty(1, paired)
        for number, piece in enumerate(pieces):
            rounds, rows = self.plan.asked(number, paired)
            predictions[0, rounds, :, rows] = piece.T
        return predictions

    def pair(self, fitted: Sequence[Any]) -> Array:
        """The paired predictions of the folds' `fitted` estimators, as a batch of one."""
        pieces = [
            self._output(fitted[number], self._rows(self.plan.asked(number, True)[1], train))
            for number, (train, _) in enumerate(self.plan.splits)
        ]
        return self.assemble(pieces, True)

    def fit_folds(self, n_jobs: int | None = None) -> tuple[list[Any], Array]:
        folds = range(len(self.plan.splits))
        fitted, pieces = zip(*run(Learner.fit_fold, self, folds, n_jobs, "Folds"), strict=True)
        return list(fitted), self.assemble(list(pieces))

    def predict(self, orders: Array, paired: bool) -> Array:
        """One refit of every fold for each of the (batch, observations) orders."""
        folds = range(len(self.plan.splits))
        return np.concatenate(
            [self.assemble([self.fit_fold(x, y, paired)[1] for x in folds], paired) for y in orders]
        )


def _length(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)
