"""This module gives results their conclusion: the increment, its interval and one test."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts
from predconf._analyses.checks.stored import checked_again
from predconf._analyses.concluded_fit import ConcludedFit
from predconf._analyses.conclusion import Concluded, permutation_test
from predconf._base import check_choice
from predconf._core.arguments import Alternative, TestKind
from predconf._core.conclusion import Answer, Conclusion
from predconf._core.hypothesis import LEARNED_TEST, PERMUTATION, HypothesisTest, LearnedTest
from predconf._inference.estimates.pvalues import one_sided, t_pvalue
from predconf._inference.nested import KINDS
from predconf._inference.partition import PARTS
from predconf._model.analysis import Analysis
from predconf._model.effect import effect_table
from predconf._present.text.conclusion import conclusion_of
from predconf._results.quantities import Quantities
from predconf._storage import Deferred

if TYPE_CHECKING:
    from predconf._results.results import Results


def columns_of_test(test: HypothesisTest, effect: pd.DataFrame) -> dict[str, Any]:
    """Return the columns of `headline` that hold a test, and the effect per standard deviation."""
    df, df_denom = np.append(test.df, np.nan)[:2]
    row: dict[str, Any] = {"statistic": test.statistic, "df": df, "df_denom": df_denom}
    row |= {"pvalue": test.pvalue, "method": test.method}
    per_sd = effect.iloc[0] * (np.nan if effect.index.nlevels > 1 else 1)
    return row | dict(zip(["effect", "effect_low", "effect_high"], per_sd, strict=True))


class Concluding(Quantities):
    """This mixin holds the members that draw a conclusion, and so are corrected."""

    _n_jobs: int | None = None
    #: This says whether the stored checks are those of a release that drew no conclusion.
    _has_older_checks = False

    @abstractmethod
    def _results_of(self, analysis: Analysis) -> Results:
        """Return the results of a corrected analysis."""

    @cached_property
    def _current_verdicts(self) -> Verdicts:
        """These are the checks that the corrections follow."""
        if self._has_older_checks:
            return checked_again(self._analysis, self._verdicts)
        return self._verdicts

    @cached_property
    def _concluded(self) -> Concluded:
        correct = self._analysis.first.options.correct
        verdicts = self._current_verdicts if correct else None
        return Concluded.of(self._analysis, verdicts, self._n_jobs)

    @cached_property
    def _answer(self) -> Answer:
        return self._concluded.answer

    @cached_property
    def _conclusion(self) -> Conclusion:
        return conclusion_of(self._answer, self._facts)

    @cached_property
    def _corrected(self) -> Any:
        concluded = self._concluded
        if concluded.corrected is self._analysis:
            return self
        results = self._results_of(concluded.corrected)
        results._concluded = concluded.as_its_own()
        results._corrected = results
        for fit in getattr(results, "fits", ()):
            fit._concluded = Concluded.of(fit._analysis, correct=False)
        return results

    @property
    def conclusion(self) -> Conclusion:
        """This is the answer to publish: the increment, its 95% interval, and one test.

        Each check of `diagnose` that fails and has a remedy applies it, and ``corrections`` says
        what was done. ``fit(correct=False)`` turns that off.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> pc.ols("progression ~ pred + age + sex + bmi", data).fit().conclusion
        pred explains 16.5% (95% CI 9.5% to 25.4%) of the variance in progression beyond the
        confounds (t(216) = 8.14, p = 3.0e-14).
        """
        return self._conclusion

    @property
    def increment(self) -> float:
        """This is the share of the outcome that the prediction explains beyond the confounds.

        It is the estimate of `conclusion`. For the formula as typed, see `partition`.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> round(pc.ols("progression ~ pred + age + sex + bmi", data).fit().increment, 3)
        0.165
        """
        return self._answer.increment

    @property
    def pvalue(self) -> float:
        """This is the p-value of `conclusion`, for the test that the prediction adds nothing.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> pc.ols("progression ~ pred + age + bmi", data).fit().pvalue < 0.001
        True
        """
        return self._answer.test.pvalue

    @property
    def corrected(self) -> Results:
        """These are the `Results` of the model that `conclusion` is drawn from.

        Where the checks changed nothing in the model, they are these results themselves. A learned
        shape is a nonparametric estimate of a function of the confounds that the formula omits. It
        is the column ``.learned_shape`` of their formula. It takes up some of a real effect too, so
        their `partition` then understates `increment`.

        >>> import predconf as pc
        >>> data = pc.simulate.situation("interaction", 400, rng=0)
        >>> results = pc.ols("y ~ pred + age + sex", data).fit()
        >>> results.corrected.model.formula
        'y ~ pred + age + sex + age:sex'
        """
        return self._corrected

    def test(
        self, kind: TestKind | None = None, alternative: Alternative | None = None
    ) -> HypothesisTest:
        """Test that the prediction adds nothing to the confounds.

        :param kind: the default, ``"checked"``, is the test of `conclusion`. ``"formula"`` is the
            usual test of the formula as typed: t or F where the model estimates a variance, and
            otherwise the likelihood ratio; with robust errors it is a robust test, and for
            out-of-fold predictions the one-sided fold test. ``"t"``, ``"F"``, ``"lr"`` (likelihood
            ratio), ``"wald"`` and ``"score"`` are of the formula as typed too. ``"learned"``
            adjusts for a learned shape of the confounds even where no check asks for that, and also
            reports the ``increment`` that remains.
        :param alternative: ``"two-sided"`` (the default); ``"greater"``, to test that the outcome
            rises with the prediction's term; or ``"less"``, to test that it falls.
        :returns: a `HypothesisTest`, with the ``statistic`` and the ``pvalue``.

        Here the prediction adds nothing, but the formula misses an interaction of age and sex:

        >>> import predconf as pc
        >>> data = pc.simulate.situation("interaction", 400, rng=0)
        >>> results = pc.ols("y ~ pred + age + sex", data).fit()
        >>> results.test("formula").pvalue < 0.05, results.test().pvalue < 0.05
        (True, False)
        """
        if kind is not None:
            check_choice("kind", kind, (*KINDS, "formula", "learned", "checked"))
        if kind not in (None, "checked", "learned"):
            return self._analysis.test(None if kind == "formula" else kind, alternative)
        if alternative is not None:  # this raises if the model allows no such alternative
            self._analysis.test(None, alternative)
        if kind == "learned":
            return self._learned_test(alternative)
        if kind == "checked" and not self._analysis.first.options.correct:
            return self._sided(self._checked.test, self._checked.corrected, alternative)
        if alternative is None:
            return self._answer.test
        return self._sided(self._answer.test, self.corrected._analysis, alternative)

    @cached_property
    def _checked(self) -> Concluded:
        """This is the corrected conclusion of a fit that was made with ``correct=False``."""
        return Concluded.of(self._analysis, self._current_verdicts, self._n_jobs, correct=True)

    @cached_property
    def _learned(self) -> Concluded:
        return Concluded.of(
            self._analysis, self._current_verdicts, self._n_jobs, correct=True, learn=True
        )

    def _learned_test(self, alternative: str | None) -> LearnedTest:
        learned = self._learned
        test = self._sided(learned.corrected_test, learned.corrected, alternative)
        fields = asdict(replace(test, method=LEARNED_TEST))
        return LearnedTest(**fields, increment=learned.answer.increment)

    def _sided(
        self, test: HypothesisTest, corrected: Analysis, alternative: str | None
    ) -> HypothesisTest:
        """Return a conclusion's test under another alternative."""
        if alternative in (None, test.alternative) or test.reason:
            return test
        assert alternative is not None
        if test.pvalue == 1:
            return replace(test, alternative=alternative)
        if test.distribution == PERMUTATION:
            return permutation_test(corrected, alternative, self._n_jobs)
        if test.alternative != "two-sided":
            pvalue = t_pvalue(test.statistic, test.df, alternative)
        else:
            source = self._analysis if test == self._analysis.test() else corrected
            pvalue = one_sided(test.pvalue, source.partial_corr, alternative)
        return replace(test, pvalue=float(pvalue), alternative=alternative)

    @property
    def _concluded_partition(self) -> pd.Series:
        return pd.Series(self._answer.partition, PARTS)

    def headline(self) -> pd.DataFrame:
        """Put the conclusion in one row, so that several results can be stacked in a table.

        :returns: a data frame of one row. ``delta`` is the increment beyond the confounds, with
            the limits ``low`` and ``high``. The rest of the partition, the partial correlation, the
            test and the effect per standard deviation follow, all of the corrected model.
            ``delta_formula`` and ``pvalue_formula`` are those of the formula as typed.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + sex + bmi", data).fit()
        >>> results.headline()[["nobs", "delta", "shared", "partial_corr", "effect"]].round(3)
              nobs  delta  shared  partial_corr  effect
        pred   221  0.165   0.159         0.485  33.699
        """
        answer = self._answer
        corrected = self.corrected._analysis
        test = answer.test
        effect = effect_table(corrected)
        row: dict[str, Any] = {"nobs": self.corrected.nobs, "delta": answer.increment}
        row |= dict(self._concluded_partition.iloc[1:])
        row |= {"partial_corr": answer.partial_corr, "partial_r2": answer.partial_r2}
        row |= columns_of_test(test, effect)
        row |= answer.as_row() | {"formula": self._facts.formula}
        return pd.DataFrame([row], [", ".join(self._facts.prediction)])

    def to_frame(self) -> pd.DataFrame:
        """Put the conclusion in one row. It is the same as `headline`.

        :returns: a data frame of one row, in which ``delta`` is the increment.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + sex + bmi", data).fit()
        >>> results.to_frame()[["nobs", "delta", "shared"]].round(3)
              nobs  delta  shared
        pred   221  0.165   0.159
        """
        return self.headline()


def concluded_fit(results: Concluding) -> ConcludedFit:
    """Hand the conclusion of these results to an analysis that follows it up."""
    verdicts = Deferred(lambda: results._verdicts)
    return ConcludedFit(results._analysis, results.corrected._analysis, results._answer, verdicts)
