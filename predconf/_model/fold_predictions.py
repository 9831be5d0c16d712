"""Out-of-fold predictions, made ready to be judged on all rows at once."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from predconf._base import Array
from predconf._formula.rlang.values import Factor, Numeric, Value
from predconf._inference.fold_offsets import FoldAlignment, constant_in_folds, mean_of_other_rows
from predconf._model.options import FitOptions
from predconf._model.raw import class_columns, single_column
from predconf._model.setup import Setup

#: The ways to have learned nothing, by their findings' codes. Each completes "the prediction is".
IDLE = {
    "constant_in_folds": "constant within each fold",
    "mean_of_others": "the mean of the other rows",
}


class FoldPredictions:
    def __init__(self, setup: Setup, options: FitOptions) -> None:
        assert options.folds is not None
        self._setup, self._folds, self._grouped = setup, options.folds, options.groups is not None
        self._align = FoldAlignment(setup.by_observation, options.folds)

    def idleness(self, scores: Array) -> Array:
        """For each (..., classes, observations) raw prediction, a key of `IDLE` or no text."""
        outcome = self._setup.outcome
        targets = outcome.for_regressor[None]
        if outcome.depth > 1:
            targets = outcome.y.reshape(-1, outcome.depth).T
        constant = constant_in_folds(scores, self._folds, self._grouped)
        mean = mean_of_other_rows(scores, 1.0 * targets, self._setup.by_observation, self._folds)
        return np.select([mean, constant], ["mean_of_others", "constant_in_folds"], "")

    def terms(self, terms: Array, idleness: Array) -> Array:
        """The (..., q, observations) terms to fit. A model that learned nothing has none."""
        return np.where((idleness == "")[..., None, None], self._align(terms), 0.0)

    def _own_idleness(self) -> Array:
        design, outcome = self._setup.design, self._setup.outcome
        scores = single_column(design) if outcome.depth == 1 else None
        if scores is not None:
            return self.idleness(scores[None])
        if outcome.classes and (columns := class_columns(design, outcome.classes)) is not None:
            ranks = np.arange(len(columns))[None]
            return self.idleness(columns if outcome.depth > 1 else ranks @ columns)
        return np.array("")

    def prepared(self) -> tuple[Setup, str]:
        """The setup with its own prediction's `terms`, and its idleness. Raw values stay."""
        design, idleness = self._setup.design, self._own_idleness()
        changed: dict[str, Value] = {}
        for source, value in design.values.items():
            predicts = set(design.variables_of((source,))) & set(design.prediction)
            if not predicts or source == design.formula.outcome:
                continue
            if isinstance(value, Numeric):
                changed[source] = replace(value, columns=self.terms(value.columns, idleness))
            elif isinstance(value, Factor) and idleness != "":
                changed[source] = replace(value, codes=np.zeros_like(value.codes))
        return self._setup.with_prediction_of(design.with_values(changed)), str(idleness)
