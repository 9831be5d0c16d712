"""This module draws the one conclusion of an analysis: its increment, interval and test."""

from __future__ import annotations

import warnings
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from predconf._analyses.checks.diagnosis import Verdicts, verdicts_of
from predconf._analyses.checks.stored import lost_columns
from predconf._analyses.corrections import GUESSES, Correction
from predconf._analyses.increment import Increment, estimate_increment
from predconf._base import Array, PredconfError, PredconfWarning
from predconf._core.conclusion import ALPHA, Answer, Status
from predconf._core.findings import found
from predconf._core.hypothesis import PERMUTATION, HypothesisTest
from predconf._inference.estimates.pvalues import no_test
from predconf._inference.resampling.residuals import ResidualPermutation
from predconf._model.analysis import Analysis
from predconf._model.shufflers import shuffler_of_residuals

_SEED = 0
_FEWEST_PERMUTATIONS = 199
_MOST_PERMUTATIONS = 9_999
_PERMUTED_CELLS = 5_000_000


def permutation_test(
    analysis: Analysis, alternative: str = "two-sided", n_jobs: int | None = None
) -> HypothesisTest:
    """Make the permutation test with a fixed seed, and as many permutations as are quick."""
    fits = analysis.first
    model = fits.confound_model
    rank = fits.nested.rank
    count = _PERMUTED_CELLS // (len(fits.outcome.y) * rank) // 200 * 200 - 1
    count = int(np.clip(count, _FEWEST_PERMUTATIONS, _MOST_PERMUTATIONS))
    with warnings.catch_warnings(action="ignore", category=PredconfWarning):
        shuffler = shuffler_of_residuals(
            model, fits.dependence, None, model.prediction_matrix.columns
        )
    sizes = [
        np.square(values).reshape(shuffler.nobs, -1).sum(axis=1).astype(np.float32)
        for values in (fits.baseline.fit.score, fits.nested.leading_direction)
    ]
    shuffler = shuffler.by_rank(np.lexsort(sizes).argsort())
    permutation = ResidualPermutation(fits.baseline, shuffler, fits.clusters)
    studentizer, observer = permutation.of_block(fits.nested)
    statistic = float(permutation.observed(observer)[0])
    null = permutation.null(studentizer, count, _SEED, n_jobs)
    if not np.isfinite(statistic) or np.ptp(null) <= 1e-9 * np.abs(null).max():
        raise PredconfError("Every permutation gives the same statistic.")
    extreme = {"two-sided": np.abs, "greater": np.positive, "less": np.negative}[alternative]
    beyond = np.count_nonzero(extreme(null) >= extreme(statistic) - 1e-9 * abs(statistic))
    pvalue = (beyond + 1) / (count + 1)
    return HypothesisTest(statistic, rank, pvalue, "permutation test", PERMUTATION, alternative)


def _nothing_left(test: HypothesisTest) -> HypothesisTest:
    """Return this test as it is where a correction leaves no evidence at all."""
    return replace(test, statistic=0.0, pvalue=1.0)


@dataclass(frozen=True)
class Concluded:
    """This is an analysis as typed, with its correction and the conclusion that follows."""

    typed: Analysis
    correction: Correction
    n_jobs: int | None = None
    #: A correction needs this column, which a stored result lacks. There is then no valid test.
    lost_column: str | None = None

    @classmethod
    def of(
        cls,
        analysis: Analysis,
        verdicts: Verdicts | None = None,
        n_jobs: int | None = None,
        *,
        correct: bool | None = None,
        learn: bool = False,
    ) -> Concluded:
        """Check and correct an analysis. `correct` overrides the argument of that name to `fit`.

        With `learn`, a shape is learned even if no check flags one.
        """
        if not (analysis.first.options.correct if correct is None else correct):
            return cls(analysis, Correction(analysis, {}))
        verdicts = verdicts_of(analysis) if verdicts is None else verdicts
        if lost := lost_columns(analysis, verdicts):
            return cls(analysis, Correction(analysis, verdicts), n_jobs, next(iter(lost.values())))
        return cls(analysis, Correction.of(analysis, verdicts, n_jobs, learn), n_jobs)

    @property
    def corrected(self) -> Analysis:
        return self.correction.analysis

    def as_its_own(self) -> Concluded:
        """Return the conclusion of the corrected model, which needs no further correction."""
        correction = copy(self.correction)
        correction.steps = [step for step in correction.steps if step.code == "permutation_test"]
        return Concluded(self.corrected, correction, self.n_jobs)

    @cached_property
    def corrected_test(self) -> HypothesisTest:
        correction = self.correction
        if self.lost_column:
            reason = (
                f"a valid one must allow for {self.lost_column}, which was not stored with these "
                "results; use update(data=...)"
            )
            return no_test(self.typed.test().method, self.typed.first.nested.rank, reason)
        if correction.permutes:
            try:
                test = permutation_test(self.corrected, n_jobs=self.n_jobs)
            except PredconfError:
                correction.permutation_made(False)
            else:
                correction.permutation_made(True)
                return test
        return self.corrected.test()

    @cached_property
    def _reversed(self) -> bool:
        """This says whether the correction reversed the effect's sign, which leaves no finding."""
        first = self.corrected.first
        if self.corrected is self.typed or not first.nested.rank:
            return False
        pairs = (self.typed.first, first)
        if first.nested.rank == 1:
            return self.typed.partial_corr * self.corrected.partial_corr < 0
        terms = [fits.nested.fitted_term for fits in pairs]
        return terms[0].shape == terms[1].shape and bool(terms[0] @ terms[1] < 0)

    @cached_property
    def test(self) -> HypothesisTest:
        """This is the corrected model's test, but never significant unless the formula's is."""
        typed = self.typed.test()
        test = self.corrected_test
        if not self.correction.steps or (test.reason and self.corrected.first.nested.rank):
            return test
        if test.reason:
            return _nothing_left(typed)
        if self._reversed and test.pvalue <= ALPHA:
            return _nothing_left(test)
        guessed = any(step.code in GUESSES for step in self.correction.steps)
        less_cautious = test.pvalue < typed.pvalue and (
            guessed or test.pvalue <= ALPHA < typed.pvalue
        )
        return typed if less_cautious else test

    @property
    def backwards(self) -> bool:
        """This says whether the effect counts as none, because of its direction.

        Out-of-fold predictions of a model that learned little run against the outcome.
        """
        corrected = self.corrected
        if self._reversed and self.typed.test().pvalue <= ALPHA:
            return True
        if not (corrected.first.predictions.out_of_fold and corrected.first.options.correct):
            return False
        sign = corrected.direction or np.sign(corrected.test().statistic)
        return bool(sign == -corrected.facts.expected_sign and not self.test.pvalue <= ALPHA)

    def increment(self, level: float = 0.95) -> Increment:
        """Estimate the increment, with limits at this confidence level."""
        if self.lost_column:
            return Increment(float(self.typed.mean(lambda fits: fits.parts[0])), np.nan, np.nan)
        test = self.test
        default_test = self.corrected.test()
        if test.pvalue <= 1 / (_FEWEST_PERMUTATIONS + 1) and test.distribution == PERMUTATION:
            # So few permutations cannot say how far beyond chance the statistic is.
            test = default_test if default_test.pvalue < test.pvalue else test
        return estimate_increment(
            self.corrected,
            test,
            level,
            efficiency=self.correction.efficiency,
            ceiling=self.correction.ceiling,
            backwards=self.backwards,
        )

    @property
    def _status(self) -> Status:
        if self.test.reason:
            return "no test"
        if self.test.pvalue <= ALPHA:
            return "survives" if self.correction.steps else "significant"
        return "explained" if self.typed.test().pvalue <= ALPHA else "not significant"

    def _partition(self, increment: float) -> Array:
        """Keep what the prediction explains alone, and split it at this increment."""
        added, shared, confounds, unexplained = self.corrected.mean(lambda fits: fits.parts)
        return np.array([increment, shared + (added - increment), confounds, unexplained])

    def _partial(self, increment: float) -> tuple[float, float]:
        """Return the partial R² and the partial correlation that go with this increment."""
        corrected = self.corrected
        added, *_, unexplained = corrected.mean(lambda fits: fits.parts)
        if increment == added:
            return float(corrected.mean(lambda fits: fits.partial_r2)), corrected.partial_corr
        share = increment / (increment + unexplained)
        return float(share), float(np.sign(corrected.partial_corr) * np.sqrt(share)) + 0.0

    @cached_property
    def answer(self) -> Answer:
        increment = self.increment()
        typed = self.typed
        direction = self.corrected.direction if self.corrected.direction_is_clear else 0
        partial_r2, partial_corr = self._partial(increment.estimate)
        return Answer(
            *increment,
            self.test,
            self._status,
            self._partition(increment.estimate),
            partial_r2,
            partial_corr,
            direction,
            [*self.correction.steps, *[found("ran_backwards")] * self.backwards],
            self.correction.remaining,
            self.correction.efficiency,
            float(typed.mean(lambda fits: fits.parts[0])),
            typed.test(),
            self.correction.ceiling,
        )
