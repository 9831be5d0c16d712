"""This module tests all the columns of a screen under one model, as typed or as corrected."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array
from predconf._core.parallel import run
from predconf._design.columns import Columns
from predconf._fit.baseline import batches
from predconf._inference.estimates.combiner import Combiner
from predconf._inference.estimates.pvalues import false_discovery, holm
from predconf._inference.resampling.residuals import ResidualPermutation
from predconf._inference.resampling.shuffling import Shuffler
from predconf._model.analysis import Analysis, average, by_repeat
from predconf._model.confound_model import ConfoundModel
from predconf._model.options import FitOptions
from predconf._model.request import Request
from predconf._model.shufflers import shuffler_of_residuals
from predconf._screening.column_scores import Screening
from predconf._screening.one_by_one import score_each
from predconf._screening.outcome_scores import OutcomeScreening
from predconf._screening.scores import ScreenScores, Testing, table_of

_CELLS = 2**21


@dataclass(frozen=True)
class Screen:
    """This is a call of `screen`, with its arguments read."""

    request: Request
    predictions: Columns
    outcomes: Columns | None
    testing: Testing
    blocks: Any
    n_jobs: int | None

    @property
    def names(self) -> pd.Index:
        return (self.outcomes or self.predictions).names

    @cached_property
    def of_outcomes(self) -> OutcomeScreening | None:
        if self.outcomes is None:
            return None
        return OutcomeScreening(self.request, self.predictions, self.outcomes, self.testing)

    @cached_property
    def confound_model(self) -> ConfoundModel:
        """This is the model on all usable rows, with a placeholder for the columns."""
        if self.of_outcomes:
            return self.of_outcomes.confound_model
        return self.request.with_values().confound_model()

    @cached_property
    def imputations(self) -> list[tuple[ConfoundModel, FitOptions]]:
        return self.request.imputed(self.confound_model)

    @property
    def options(self) -> FitOptions:
        return self.imputations[0][1]

    @cached_property
    def shuffler(self) -> Shuffler | None:
        if not self.testing.count:
            return None
        model = self.imputations[0][0]
        dependence = self.options.dependence(model.outcome)
        return shuffler_of_residuals(
            model, dependence, self.blocks, outcome_moves=self.outcomes is None
        )

    def without_permutations(self) -> Screen:
        return replace(self, testing=replace(self.testing, count=0, clusters=None))

    def analysis_of(self, values: Array) -> Analysis:
        return self.request.analysis(self.request.with_values(values).confound_model())

    def analysis(self, position: int) -> Analysis:
        """Fit one column in full."""
        if self.of_outcomes:
            return self.of_outcomes.analysis(position)
        return self.analysis_of(self.predictions.values[position])

    def table(self) -> pd.DataFrame:
        """Test every column, and correct the p-values for their number."""
        names = self.names
        testing = self.testing
        options = self.options
        options.predictions(self.imputations[0][0]).require_testable_columns()
        if self.of_outcomes:
            scores = self.of_outcomes.score(options, self.shuffler, self.n_jobs)
            frame = table_of([scores], names, testing)
        elif len(self.imputations) > 1:
            unreadable = self.predictions.unreadable
            scores = ScreenScores([unreadable.get(column, "") for column in range(len(names))])
            readable = np.flatnonzero(scores.notes == "").tolist()
            score_each(scores, self.analysis, readable, None, self.n_jobs)
            frame = table_of([scores.sided(testing, options)], names, testing)
        else:
            frame = self._in_batches()
        frame.insert(5, "pvalue_fdr", false_discovery(frame["pvalue"].to_numpy()))
        if options.prediction_kind.out_of_fold:
            frame.insert(6, "pvalue_holm", holm(frame["pvalue"].to_numpy()))
        frame["nobs"], frame["note"] = frame.pop("nobs").fillna(0).astype(int), frame.pop("note")
        return frame

    def _in_batches(self) -> pd.DataFrame:
        """Test all predictions of one outcome in batches, and average the repeats."""
        confound_model, options = self.imputations[0]
        testing = self.testing
        shuffler = self.shuffler
        size = len(self.names)
        frames = []
        for number, (model, fitted) in enumerate(by_repeat(confound_model, options)):
            fitted.predictions(model).require_independent_folds()
            rows = confound_model.design.used.copy()
            rows[rows] = True if options.repeats is None else options.repeats.codes == number
            baseline = model.baseline  # a fault of the confound model is no one column's
            clusters = fitted.clusters(model.outcome)
            permutation = ResidualPermutation(baseline, shuffler, clusters) if shuffler else None
            job = Screening(model, fitted, self.predictions, rows, testing, permutation)
            # A cluster can reach any column, so a map is permuted whole.
            parts = (
                [slice(0, size)]
                if testing.clusters
                else batches(size, model.prediction_block.size, _CELLS)
            )
            outputs = list(run(Screening.score, job, parts, self.n_jobs, "Columns", True))
            frames.append(table_of(outputs, pd.RangeIndex(size), testing))
        notes = [
            next(filter(None, row_notes), "")
            for row_notes in zip(*(repeat["note"] for repeat in frames), strict=True)
        ]
        frame = average(frames, Combiner())
        frame = frame.assign(nobs=frames[0]["nobs"], note=np.array(notes, object))
        return frame.set_axis(self.names)
