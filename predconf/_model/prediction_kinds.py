"""Predictions are either fixed or out of fold, and one class holds what follows from each.

The class prepares the prediction's terms, tests one prediction or a batch, sets the inflation of
standard errors, and refuses the analyses that would not be valid.

To "align" the folds is to give their predictions one mean and, where those differ, one regression
on the confounds (`FoldAlignment`). A column is "oriented" if its sign is such that the outcome
should rise with it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from predconf._base import Array, PredconfError
from predconf._core.hypothesis import HypothesisTest
from predconf._design.variants import enters_raw
from predconf._fit.baseline import Baseline
from predconf._fit.grouping import Grouping
from predconf._formula.rlang.values import Factor, Numeric, Value
from predconf._inference.dependence.covariance import Covariance
from predconf._inference.dependence.kinds import Dependence
from predconf._inference.estimates.pvalues import no_test, t_pvalue, t_test
from predconf._inference.fold_offsets import FoldAlignment, constant_in_folds, mean_of_other_rows
from predconf._inference.nested import Nested
from predconf._inference.out_of_fold import FOLD_SE_INFLATION, FoldTest
from predconf._inference.screening import Scores, can_batch
from predconf._model.confound_model import ConfoundModel
from predconf._model.raw import class_columns, single_column

FOLD_TEST = "fold test"
#: The ways in which a model can have learned nothing, by the codes of their findings. Each text
#: completes "the prediction is".
DEGENERATE = {
    "constant_in_folds": "constant within each fold",
    "mean_of_others": "the mean of the other rows",
}


class Candidate(NamedTuple):
    """This is one prediction that has been added to a baseline model, and is to be tested."""

    nested: Nested
    dependence: Dependence
    #: Each kind of test needs only one of the next two, so they are computed on request.
    covariance: Callable[[], Covariance]
    #: A column that the outcome should rise with, if the prediction has a single direction.
    oriented: Callable[[], Array | None]
    #: A key of `DEGENERATE`, or "".
    degenerate_reason: str


class Candidates(NamedTuple):
    """This is a batch of predictions, each of which is to be tested against the confound model."""

    raw: Array  # (batch, observations)
    terms: Array  # (batch, columns, observations), as the formula transforms them
    classical: Scores  # their tests under the model-based variance


class BatchTests(NamedTuple):
    """These are the default tests of the predictions in a batch."""

    statistics: Array
    pvalues: Array
    #: Why a prediction has no test, by its position in the batch.
    reasons: dict[int, str]


def oriented(columns: Array, residuals: Array, raw: Array, baseline: Baseline) -> Array:
    """Flip each of (..., rows) columns whose residuals fall as the raw prediction rises."""
    agreement = np.vecdot(residuals, raw * baseline.root_weights**2)
    return columns * np.where(agreement < 0, -1, 1)[..., None]


@dataclass(frozen=True)
class FixedPredictions:
    """These predictions come from a model that was trained on none of the analysed rows.

    They are ordinary covariates, so they enter the model as given and every test applies.
    """

    confound_model: ConfoundModel

    out_of_fold: ClassVar[bool] = False
    #: `FitOptions.dependence` builds this factor into every variance, covariance and resampler.
    se_inflation: ClassVar[float] = 1.0

    def degenerate_reason(self, raw: Array) -> Array:
        """Give each (..., classes, observations) raw prediction a key of `DEGENERATE`, or ""."""
        return np.full(raw.shape[:-2], "")

    def terms(self, terms: Array, degenerate_reason: Array) -> Array:
        """Return the (..., columns, observations) terms as they are to be fitted."""
        return terms

    def prepared(self) -> tuple[ConfoundModel, str]:
        """Return the model with `terms` applied to its own prediction, and `degenerate_reason`."""
        return self.confound_model, ""

    def test(
        self, candidate: Candidate, kind: str | None, alternative: str | None
    ) -> HypothesisTest:
        """Test one prediction. None stands for the default kind or alternative."""
        alternative = "two-sided" if alternative is None else alternative
        return candidate.nested.test(candidate.covariance(), kind, alternative)

    def test_batch(self, candidates: Candidates, dependence: Dependence) -> BatchTests:
        """Give each prediction the result that `test` gives by default."""
        baseline = self.confound_model.baseline
        classical = candidates.classical
        tests = BatchTests(classical.statistic.copy(), classical.pvalue.copy(), {})
        if dependence.classical and can_batch(baseline):
            return tests
        for index in np.flatnonzero(~np.isnan(classical.pvalue)).tolist():
            nested = Nested(baseline, self.confound_model.outcome.stack(candidates.terms[index]))
            test = nested.test(dependence.covariance(nested.full))
            tests.statistics[index] = test.statistic
            tests.pvalues[index] = test.pvalue
            if test.reason:
                tests.reasons[index] = test.reason
        return tests

    def require_testable_columns(self) -> None:
        """Refuse a screen in which no single column could have a valid test."""

    def require_independent_folds(self) -> None:
        """Refuse predictions whose models trained on rows that depend on those they predict."""

    def require_fixed(self, analysis: str, instead: str) -> None:
        """Refuse an analysis that conditions on the predictions, unless they are fixed."""


@dataclass(frozen=True)
class OutOfFoldPredictions(FixedPredictions):
    """These predictions come from models that were trained on each other's test rows.

    They depend on the other rows' outcomes. So the folds are aligned before the fit, standard
    errors are inflated, and the one-sided fold test (`FoldTest`) is the only test.
    """

    folds: Grouping  # of the observations
    #: The one-sided alternative, "greater" or "less".
    side: str
    #: Whether the user named groups, whose rows may share their features.
    grouped: bool
    #: Whether a fold's model was trained on rows that depend on those that it predicts.
    groups_span_folds: bool

    out_of_fold = True
    se_inflation = FOLD_SE_INFLATION

    @cached_property
    def _align(self) -> FoldAlignment:
        return FoldAlignment(self.confound_model.by_observation, self.folds)

    def degenerate_reason(self, raw: Array) -> Array:
        outcome = self.confound_model.outcome
        confounds = self.confound_model.by_observation
        targets = outcome.for_regressor[None]
        if outcome.rows_per_obs > 1:
            targets = outcome.y.reshape(-1, outcome.rows_per_obs).T
        constant = constant_in_folds(raw, self.folds, self.grouped)
        mean = mean_of_other_rows(raw, 1.0 * targets, confounds, self.folds)
        return np.select([mean, constant], ["mean_of_others", "constant_in_folds"], "")

    def terms(self, terms: Array, degenerate_reason: Array) -> Array:
        """Align the folds' terms. A model that learned nothing gets terms of zero."""
        return np.where((degenerate_reason == "")[..., None, None], self._align(terms), 0.0)

    def _own_degenerate_reason(self) -> Array:
        design = self.confound_model.design
        outcome = self.confound_model.outcome
        raw = single_column(design) if outcome.rows_per_obs == 1 else None
        if raw is not None:
            return self.degenerate_reason(raw[None])
        columns = class_columns(design, outcome.classes) if outcome.classes else None
        if columns is None:
            return np.array("")
        ranks = np.arange(len(columns))[None]
        return self.degenerate_reason(columns if outcome.rows_per_obs > 1 else ranks @ columns)

    def prepared(self) -> tuple[ConfoundModel, str]:
        design = self.confound_model.design
        reason = self._own_degenerate_reason()
        changed: dict[str, Value] = {}
        for source, value in design.values.items():
            predicts = set(design.variables_of((source,))) & set(design.prediction)
            if not predicts or source == design.formula.outcome:
                continue
            if isinstance(value, Numeric):
                changed[source] = replace(value, columns=self.terms(value.columns, reason))
            elif isinstance(value, Factor) and reason != "":
                changed[source] = replace(value, codes=np.zeros_like(value.codes))
        return self.confound_model.with_prediction_of(design.with_values(changed)), str(reason)

    def _z_statistics(self, baseline: Baseline, dependence: Dependence, columns: Array) -> Array:
        """Compute the fold test's statistic for each of (batch, rows) oriented columns."""
        outcome = self.confound_model.outcome
        folds = Grouping(outcome.per_row(self.folds.codes), self.folds.size)
        return FoldTest(baseline, folds, dependence).statistics(columns) * outcome.sign

    def test(
        self, candidate: Candidate, kind: str | None, alternative: str | None
    ) -> HypothesisTest:
        if kind is not None or alternative not in (None, self.side):
            raise PredconfError(
                "Out-of-fold predictions have only the one-sided fold test: even useless ones "
                "tend to run against the outcome, so every other test would reject too often. "
                "Call test() with no arguments."
            )
        if self.groups_span_folds:
            return no_test(FOLD_TEST, np.inf, "rows of one group lie in several folds")
        if candidate.degenerate_reason:
            reason = f"the prediction is {DEGENERATE[candidate.degenerate_reason]}"
            return no_test(FOLD_TEST, np.inf, reason)
        column = candidate.oriented()
        if column is None:
            return no_test(FOLD_TEST, np.inf, "the prediction's columns have no one direction")
        nested = candidate.nested
        z = self._z_statistics(nested.baseline, candidate.dependence, column[None])[0]
        if np.isnan(z) or nested.rank == 0:
            return no_test(FOLD_TEST, np.inf, "the prediction is a function of the confounds")
        return t_test(z, np.inf, FOLD_TEST, self.side)

    def test_batch(self, candidates: Candidates, dependence: Dependence) -> BatchTests:
        """Test along each term if it is one column, and otherwise along the raw prediction."""
        baseline = self.confound_model.baseline
        columns = candidates.raw
        if candidates.terms.shape[1] == 1:
            columns = candidates.terms[:, 0]
            if not enters_raw(self.confound_model.design):
                residuals = baseline.remove_fit(candidates.terms)[:, 0]
                columns = oriented(columns, residuals, candidates.raw, baseline)
        z = self._z_statistics(baseline, dependence, columns)
        return BatchTests(z, t_pvalue(z, np.inf, self.side), {})

    def require_testable_columns(self) -> None:
        if self.confound_model.outcome.rows_per_obs > 1:
            raise PredconfError(
                "With an outcome of several classes, a single column has no direction, so it has "
                "no fold test."
            )

    def require_independent_folds(self) -> None:
        if self.groups_span_folds:
            raise PredconfError(
                "Rows of one group lie in several folds, so there is no valid test."
            )

    def require_fixed(self, analysis: str, instead: str) -> None:
        raise PredconfError(
            f"{analysis} treats the predictions as fixed, but out-of-fold predictions depend on "
            f"the other rows' outcomes, so its p-values would be too small. {instead}"
        )
