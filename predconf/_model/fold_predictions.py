"""Out-of-fold predictions, made ready to be judged on all rows at once."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from predconf._base import Array
from predconf._formula.rlang.values import Factor, Numeric, Value
from predconf._inference.fold_offsets import FoldAlignment, constant_in_folds, mean_of_other_rows
from predconf._model.confound_model import ConfoundModel
from predconf._model.options import FitOptions
from predconf._model.raw import class_columns, single_column

#: The ways to have learned nothing, by their findings' codes. Each completes "the prediction is".
DEGENERATE = {
    "constant_in_folds": "constant within each fold",
    "mean_of_others": "the mean of the other rows",
}


class FoldPredictions:
    def __init__(self, confound_model: ConfoundModel, options: FitOptions) -> None:
        assert options.folds is not None
        self._confound_model, self._folds, self._grouped = (
            confound_model,
            options.folds,
            options.groups is not None,
        )
        self._align = FoldAlignment(confound_model.by_observation, options.folds)

    def degenerate_reason(self, scores: Array) -> Array:
        """Give each (..., classes, observations) raw prediction a key of `DEGENERATE`, or ""."""
        outcome = self._confound_model.outcome
        targets = outcome.for_regressor[None]
        if outcome.rows_per_obs > 1:
            targets = outcome.y.reshape(-1, outcome.rows_per_obs).T
        constant = constant_in_folds(scores, self._folds, self._grouped)
        mean = mean_of_other_rows(
            scores, 1.0 * targets, self._confound_model.by_observation, self._folds
        )
        return np.select([mean, constant], ["mean_of_others", "constant_in_folds"], "")

    def terms(self, terms: Array, degenerate_reason: Array) -> Array:
        """The (..., q, observations) terms to fit. A model that learned nothing has none."""
        return np.where((degenerate_reason == "")[..., None, None], self._align(terms), 0.0)

    def _own_degenerate_reason(self) -> Array:
        design, outcome = self._confound_model.design, self._confound_model.outcome
        scores = single_column(design) if outcome.rows_per_obs == 1 else None
        if scores is not None:
            return self.degenerate_reason(scores[None])
        if outcome.classes and (columns := class_columns(design, outcome.classes)) is not None:
            ranks = np.arange(len(columns))[None]
            return self.degenerate_reason(columns if outcome.rows_per_obs > 1 else ranks @ columns)
        return np.array("")

    def prepared(self) -> tuple[ConfoundModel, str]:
        """The setup with its own prediction's `terms`, and its idleness. Raw values stay."""
        design, degenerate_reason = self._confound_model.design, self._own_degenerate_reason()
        changed: dict[str, Value] = {}
        for source, value in design.values.items():
            predicts = set(design.variables_of((source,))) & set(design.prediction)
            if not predicts or source == design.formula.outcome:
                continue
            if isinstance(value, Numeric):
                changed[source] = replace(
                    value, columns=self.terms(value.columns, degenerate_reason)
                )
            elif isinstance(value, Factor) and degenerate_reason != "":
                changed[source] = replace(value, codes=np.zeros_like(value.codes))
        return self._confound_model.with_prediction_of(design.with_values(changed)), str(
            degenerate_reason
        )
