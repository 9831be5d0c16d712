"""This module applies the remedies of the checks, until the corrected model passes them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from predconf._analyses import remedies
from predconf._analyses.checks.diagnosis import LEAST_RATIO, SHAPES, Verdicts, verdicts_of
from predconf._analyses.checks.leftover import shape_flag_level
from predconf._analyses.checks.residuals import checks_of
from predconf._analyses.learned_shape import learn_shape, smoothed_confounds
from predconf._base import PredconfError, warn
from predconf._core.conclusion import ALPHA, Answer
from predconf._core.findings import Finding, found
from predconf._core.parallel import progress
from predconf._design.learned_columns import has_learned_shape
from predconf._design.variants import with_confounds
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import NestedFits

#: The findings that say how the rows were sampled, in the order in which they are corrected. Each
#: has the code of its correction.
_OF_DESIGN = {
    "stacked_imputations": "pooled_imputations",
    "unnamed_folds": "guessed_folds",
    "stacked_repeats": "averaged_repeats",
    "survey_weights": "sampling_weights",
    "imprecise_weights": "sampling_weights",
    "grouped_by": "guessed_groups",
    "slopes_differ": "guessed_groups",
    "serial_dependence": "guessed_time",
}
#: These corrections rest on a guess, so they may raise the p-value but never lower it.
GUESSES = ("guessed_folds", "guessed_groups", "guessed_time")
_MISSED_TERMS = {"missed_curve": "added_curve", "missed_interaction": "added_interaction"}
#: Robust errors cure the first two. The others stay flagged, as the estimate is still in doubt.
_CURED_BY_ROBUST_ERRORS = ("unequal_variance", "overdispersion")
_NEED_ROBUST_ERRORS = (
    *_CURED_BY_ROBUST_ERRORS,
    "decisive_rows",
    "outlying_rows",
    "confounds_not_proportional",
    "prediction_not_proportional",
)
_NEED_CR2 = ("few_clusters", "few_survey_units")
_NEED_PERMUTATION = ("separation", "few_events", "wide_sandwich")
_MOST_ADDED_TERMS = 2
_MOST_OF_DESIGN = 4
_FAILURES = (PredconfError, ArithmeticError, np.linalg.LinAlgError)


def _classical_error_is_off(fits: NestedFits) -> bool:
    """Say whether the classical standard error is a tenth too small, or a tenth too large.

    A learned shape leaves the test to the rows with close neighbours, whose variance is often not
    that of the others.
    """
    if not fits.is_classical or not fits.nested.rank or (checks := checks_of(fits)).categorical:
        return False
    return not 1 / LEAST_RATIO < checks.unequal_variance()[1] < LEAST_RATIO


class Correction:
    """This is an analysis with the remedies of its checks applied, and the record of them.

    :ivar analysis: the corrected model.
    :ivar steps: what was done, in order.
    :ivar remaining: the checks of the corrected model, without the flags that were cured.
    :ivar efficiency: the share of a real increment that a learned shape leaves.
    :ivar ceiling: the increment just before a shape was learned.
    :ivar permutes: whether only a permutation test of the corrected model can be trusted.
    """

    def __init__(self, analysis: Analysis, verdicts: Verdicts, n_jobs: int | None = None) -> None:
        self.analysis = analysis
        self.remaining = verdicts
        self.steps: list[Finding] = []
        self.efficiency = 1.0
        self.ceiling = np.inf
        self.permutes = False
        self._n_jobs = n_jobs
        self._tried: list[Finding] = []

    @classmethod
    def of(
        cls, analysis: Analysis, verdicts: Verdicts, n_jobs: int | None = None, learn: bool = False
    ) -> Correction:
        """Correct an analysis, given its checks. With `learn`, a shape is learned in any case."""
        correction = cls(analysis, verdicts, n_jobs)
        if analysis.first.nested.rank and not analysis.first.leaks:
            for _ in progress(correction._change_the_model(learn), "Corrections"):
                correction._check_again()
            correction._change_the_test()
        return correction

    @classmethod
    def repeated(cls, analysis: Analysis, answer: Answer, ceiling: float) -> Correction:
        """Carry a conclusion's corrections over to its corrected model on some of the rows.

        Those rows may have too few events or units for the usual test, though all rows have enough.
        """
        correction = cls(analysis, {})
        correction.efficiency = answer.efficiency
        correction.ceiling = ceiling
        of_test = ("permutation_test", "ran_backwards")
        correction.steps = [step for step in answer.steps if step.code not in of_test]
        if analysis.first.nested.rank and not analysis.first.leaks:
            correction._change_the_test()
            for step in answer.steps:
                if step.code == "permutation_test":
                    correction._permute(step.values["cause"])
        return correction

    def _flagged(self) -> Iterator[tuple[str, Finding]]:
        for verdict in self.remaining.values():
            if verdict.flagged and verdict.finding:
                yield verdict.finding.code, verdict.finding

    def _check_again(self) -> None:
        # A stored result lacks the unused columns, so only its stored checks know of them.
        unmended = {
            name: verdict
            for name, verdict in self.remaining.items()
            if verdict.flagged and verdict.finding in self._tried and name not in SHAPES
        }
        self.remaining = verdicts_of(self.analysis) | unmended

    def _count(self, codes: Any) -> int:
        return sum(step.code in codes for step in self.steps)

    def _attempt(self, step: Finding, refit: Callable[[], Analysis]) -> bool:
        """Take a step if the model can be fitted with it, and still has a test."""
        with suppress(*_FAILURES), np.errstate(all="ignore"):
            analysis = refit()
            lost = analysis.test().reason and not self.analysis.test().reason
            if (
                not lost
                or not analysis.first.nested.rank
                or analysis.first.options.groups_span_folds
            ):
                self.analysis = analysis
                self.steps.append(step)
                return True
        return False

    def _change_the_model(self, learn: bool) -> Iterator[None]:
        """Take one step at a time. The checks must be made again after each."""
        misses_shape = self._misses_shape()
        if self._add_training():
            # The learners take up most of a shape. What they leave can pass every check, and still
            # decide the test.
            learn |= misses_shape
            yield
        while self.analysis.first.nested.rank and (
            self._mend_design() or self._add_missed_term() or self._learn_shape(learn)
        ):
            yield

    def _add_training(self) -> bool:
        if not self.analysis.first.design.trained:
            return False
        columns = [fits.design.trained_columns for fits in self.analysis.nested_fits]
        step = found("added_training")
        if self._attempt(step, lambda: remedies.with_columns(self.analysis, columns)):
            return True
        warn(
            "The conclusion does not use training=, as there are too few test rows or events to "
            "fit the model with the learners' predictions."
        )
        return False

    def _apply(self, finding: Finding | None, code: str) -> bool:
        """Apply a finding's remedy, unless it has failed before."""
        if finding is None or finding in self._tried:
            return False
        values = finding.values
        # A factor would change what is estimated, so a guessed grouping changes only the errors.
        remedy = values.get("correction") or values["remedy"]
        step = found(code, name=values.get("name") or values.get("subject", ""), remedy=remedy)
        if remedy and self._attempt(step, lambda: remedies.with_remedy(self.analysis, remedy)):
            return True
        self._tried.append(finding)
        return False

    def _mend_design(self) -> bool:
        flagged = dict(self._flagged())
        return self._count(_OF_DESIGN.values()) < _MOST_OF_DESIGN and any(
            self._apply(flagged.get(code), step) for code, step in _OF_DESIGN.items()
        )

    def _add_missed_term(self) -> bool:
        flagged = dict(self._flagged())
        return self._count(_MISSED_TERMS.values()) < _MOST_ADDED_TERMS and any(
            self._apply(flagged.get(code), step) for code, step in _MISSED_TERMS.items()
        )

    def _misses_shape(self) -> bool:
        return any(self.remaining[name].flagged for name in SHAPES if name in self.remaining)

    def _learn_shape(self, in_any_case: bool) -> bool:
        flagged = self._misses_shape()
        # One shape seldom comes alone, and two mark a prediction that follows many.
        if named := self._count(_MISSED_TERMS.values()):
            level = shape_flag_level(self.analysis.first, forewarned=True)
            flagged |= self.remaining["leftover"].pvalue <= level
            flagged |= named > 1 and self.analysis.test().pvalue <= ALPHA
        step = found("learned_shape")
        if not (flagged or in_any_case) or step in (*self.steps, *self._tried):
            return False
        if has_learned_shape(self.analysis.first.design):
            return False
        count = len(self.steps)
        self._add_smooths()
        ceiling = float(self.analysis.mean(lambda fits: fits.parts[0]))
        learned = []

        def refit() -> Analysis:
            for fits in progress(self.analysis.nested_fits, "Fits"):
                if (shape := learn_shape(fits, self._n_jobs)) is None:
                    raise PredconfError("There is no shape to learn.")
                learned.append(shape)
            return remedies.with_columns(self.analysis, [shape.columns for shape in learned])

        if self.analysis.first.nested.rank and self._attempt(step, refit):
            self.efficiency = min(float(np.mean([shape.efficiency for shape in learned])), 1.0)
            self.ceiling = ceiling
        else:
            self._tried.append(step)
        return len(self.steps) > count

    def _add_smooths(self) -> None:
        before = self.analysis
        terms, names = smoothed_confounds(before.first)

        def refit() -> Analysis:
            after = remedies.with_formula(before, with_confounds(before.first.design, terms))
            if after.first.baseline.fit.separated and not before.first.baseline.fit.separated:
                raise PredconfError("The smooths separate the outcome.")
            return after

        if names:
            self._attempt(found("added_smooths", names=names), refit)

    def _change_the_test(self) -> None:
        """Choose errors and a test that the remaining faults do not mislead."""
        flagged = dict(self._flagged())
        causes = [code for code in _NEED_ROBUST_ERRORS if code in flagged]
        if causes and self.analysis.first.is_classical:
            if self._use_robust_errors(causes[0]):
                self._cure(_CURED_BY_ROBUST_ERRORS)
            else:  # a single row has a coefficient of its own, or the prediction separates
                self._permute(causes[0])
        elif self._count(["learned_shape"]) and _classical_error_is_off(self.analysis.first):
            self._use_robust_errors("unequal_variance")
        if any(warning.code in _NEED_CR2 for warning in self.analysis.fit_warnings):
            self._attempt(
                found("small_sample_errors"),
                lambda: remedies.with_remedy(self.analysis, {"cov_type": "CR2"}),
            )
        warnings = [warning.code for warning in self.analysis.fit_warnings]
        for cause in (code for code in _NEED_PERMUTATION if code in warnings):
            self._permute(cause)

    def _use_robust_errors(self, cause: str) -> bool:
        step = found("robust_errors", cause=cause)
        return self._attempt(step, lambda: remedies.with_remedy(self.analysis, {"cov_type": "HC3"}))

    def _permute(self, cause: str) -> None:
        first = self.analysis.first
        possible = self.analysis.imputations == 1 and not first.dependence.bars_shuffling
        if possible and not self.permutes and not first.predictions.out_of_fold:
            self.permutes = True
            self.steps.append(found("permutation_test", cause=cause))

    def _cure(self, codes: tuple[str, ...]) -> None:
        self.remaining = {
            name: verdict
            for name, verdict in self.remaining.items()
            if not (verdict.finding and verdict.finding.code in codes)
        }

    def permutation_made(self, made: bool) -> None:
        """Record whether the rows allowed the permutation test that was chosen."""
        if made:
            self._cure((*_NEED_PERMUTATION, *_CURED_BY_ROBUST_ERRORS))
        else:
            self.permutes = False
            self.steps.pop()
