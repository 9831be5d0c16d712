"""The results of one prediction."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, check_level
from predconf._inference.nested import HypothesisTest
from predconf._inference.partition import PARTS, split_deviance
from predconf._inference.pvalues import t_critical, t_pvalue
from predconf._model.evaluation import Evaluation
from predconf._present.document import Section, Summary
from predconf._present.presentable import Presentable

if TYPE_CHECKING:
    from predconf._questions.attribution import AttributionResults
    from predconf._questions.bias import BiasResults
    from predconf._questions.by_group import GroupResults
    from predconf._questions.permutation import PermutationResults
    from predconf._results.models import Model


class Results(Presentable):
    """What a prediction explains beyond the confounds. Made by `Model.fit`."""

    def __init__(self, model: Model, evaluation: Evaluation) -> None:
        self.model, self._evaluation = model, evaluation
        self._problem = evaluation.problem

    @property
    def partition(self) -> pd.Series:
        """``prediction``, ``shared``, ``confounds`` and ``unexplained``. They sum to 1."""
        return pd.Series(self._evaluation.parts, PARTS)

    @property
    def adjusted_partition(self) -> pd.Series:
        """The partition from R² or D² adjusted for degrees of freedom."""
        evaluation = self._evaluation
        return pd.Series(split_deviance(*evaluation.deviances / evaluation.residual_dfs), PARTS)

    @property
    def explained(self) -> pd.Series:
        """R² or D² of the ``prediction``, ``confounds`` and ``full`` models."""
        null, confounds, alone, full = self._evaluation.deviances
        shares = 1 - np.array([alone, confounds, full]) / null
        return pd.Series(shares, ["prediction", "confounds", "full"])

    @property
    def partial_corr(self) -> float:
        """The signed root of `partial_r2`; NaN for a prediction of several columns."""
        return self._evaluation.partial_corr

    @property
    def partial_r2(self) -> float:
        """The increment as a share of what the confounds leave unexplained."""
        return self._evaluation.partial_r2

    @property
    def performance(self) -> pd.Series:
        """Scores of the prediction as it was given: not recalibrated, and not adjusted."""
        from predconf._performance.raw import raw_performance

        return raw_performance(self._problem)

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._problem.design.nobs

    @property
    def df_resid(self) -> float:
        """The full model's residual degrees of freedom."""
        return float(self._evaluation.residual_dfs[-1])

    @property
    def cov_type(self) -> str:
        """The covariance behind `test`, `bse` and `pvalues`."""
        return self._evaluation.cov_type

    @property
    def terms(self) -> pd.DataFrame:
        """Each term's role, type and (effective) degrees of freedom."""
        from predconf._model.terms import term_table

        return term_table(self._evaluation)

    @property
    def params(self) -> Any:
        """The full model's coefficients. Aliased ones are NaN."""
        coefficients = self._evaluation.coefficients
        return coefficients.labelled(coefficients.estimates)

    @property
    def bse(self) -> Any:
        """Standard errors. Those of coefficients that diverge are NaN."""
        coefficients = self._evaluation.coefficients
        return coefficients.labelled(coefficients.errors)

    @property
    def tvalues(self) -> Any:
        """`params` over `bse`."""
        return self.params / self.bse

    @property
    def pvalues(self) -> Any:
        """Two-sided Wald p-values of the coefficients. For the prediction, prefer `test`."""
        coefficients = self._evaluation.coefficients
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = coefficients.estimates / coefficients.errors
        return coefficients.labelled(t_pvalue(ratios, coefficients.dfs))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals. As in statsmodels, column 0 is the lower limit and 1 the upper."""
        coefficients = self._evaluation.coefficients
        critical = t_critical(coefficients.dfs, 1 - check_level("alpha", alpha))
        margin = coefficients.labelled(critical * coefficients.errors)
        limits = [self.params - margin, self.params + margin]
        if self._problem.multinomial:
            limits = [limit.unstack() for limit in limits]
        return pd.concat(limits, axis=1, keys=[0, 1])

    def _by_row(self, values: Array) -> Any:
        index = self._problem.design.index
        if self._problem.multinomial:
            return pd.DataFrame(
                values.reshape(self.nobs, -1), index, self._problem.response.classes
            )
        return pd.Series(values, index)

    @property
    def fittedvalues(self) -> Any:
        """The full model's fitted means (probabilities, for classes), for the rows used."""
        return self._by_row(self._problem.outcome.mean(self._evaluation.full.eta))

    @property
    def resid(self) -> Any:
        """The outcome less `fittedvalues`."""
        return self._by_row(self._problem.outcome.y) - self.fittedvalues.to_numpy()

    def test(self, kind: str | None = None, alternative: str = "two-sided") -> HypothesisTest:
        """Test that the prediction adds nothing to the confounds.

        :param kind: ``"t"``, ``"F"``, ``"lr"``, ``"wald"`` or ``"score"``. The default is t or F
            where the scale is estimated and LR otherwise, or a robust test under `cov_type`.
        :param alternative: ``"two-sided"``, ``"greater"`` (the outcome rises with the
            prediction's term) or ``"less"``.
        """
        return self._evaluation.nested.test(self._evaluation.covariance, kind, alternative)

    def anova(self) -> pd.DataFrame:
        """Drop in turn the prediction, all confounds, and each confound term."""
        from predconf._model.anova import anova_table

        return anova_table(self._evaluation)

    def permutation_test(
        self,
        n_resamples: int = 9999,
        *,
        blocks: Any = None,
        groups: Any = None,
        alternative: str = "two-sided",
        rng: Any = None,
        n_jobs: int | None = None,
    ) -> PermutationResults:
        """Test the prediction by permuting the confound model's residuals.

        The statistic is studentised, so the test holds under unequal variances. Its very
        small p-values then need `blocks`.

        :param blocks: shuffle only within these, such as sites.
        :param groups: rows that move as one, such as families. The default is the fit's.
        :param rng: a seed or a numpy generator. It fixes the result for every `n_jobs`.
        """
        from predconf._questions.permutation import permute_fixed

        result = permute_fixed(
            self._evaluation, n_resamples, blocks, groups, alternative, rng, n_jobs
        )
        self._follow_ups["permutation"] = result._section()
        return result

    def bootstrap(
        self,
        n_resamples: int = 1999,
        *,
        confidence_level: float = 0.95,
        groups: Any = None,
        rng: Any = None,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Intervals for the four parts, `partial_corr` and `partial_r2`.

        :param groups: resample these instead of rows. The default is the fit's.
        """
        from predconf._questions.bootstrap import bootstrap_partition

        table, section = bootstrap_partition(
            self._evaluation, n_resamples, confidence_level, groups, rng, n_jobs
        )
        self._follow_ups["bootstrap"] = section
        return table

    def diagnose(self) -> pd.DataFrame:
        """Check the test's assumptions: each check's ``pvalue``, ``flagged`` and ``advice``."""
        if not hasattr(self, "_diagnosis"):
            from predconf._diagnostics.diagnosis import diagnose

            self._diagnosis = diagnose(self._evaluation)
        return self._diagnosis.copy()

    def attribute(self, n_resamples: int = 200, *, rng: Any = None) -> AttributionResults:
        """Split the shared part over the confound terms, by Shapley values.

        :param n_resamples: the orders of terms to sample, where there are more than 12 terms.
        """
        from predconf._questions.attribution import attribute

        return attribute(self._evaluation, n_resamples, rng)

    def by(self, group: Any, *, confidence_level: float = 0.95) -> GroupResults:
        """The prediction's effect within each group, and a test that all are equal."""
        from predconf._questions.by_group import by_group

        return by_group(self._evaluation, group, confidence_level)

    def bias_test(
        self,
        n_resamples: int = 9999,
        *,
        blocks: Any = None,
        groups: Any = None,
        rng: Any = None,
        n_jobs: int | None = None,
    ) -> BiasResults:
        """Test that the prediction is independent of the confounds, given the outcome."""
        from predconf._questions.bias import bias_test

        return bias_test(self._evaluation, n_resamples, blocks, groups, rng, n_jobs)

    def to_frame(self) -> pd.DataFrame:
        """One row: the partition, the partial correlation and the test."""
        test = self.test()
        df, df_denom = np.append(test.df, np.nan)[:2]
        row = {
            "nobs": self.nobs,
            "delta": self.partition["prediction"],
            **self.partition.iloc[1:],
            "partial_corr": self.partial_corr,
            "partial_r2": self.partial_r2,
            "statistic": test.statistic,
            "df": df,
            "df_denom": df_denom,
            "pvalue": test.pvalue,
            "method": test.method,
        }
        return pd.DataFrame([row], [", ".join(self._problem.design.prediction)])

    def summary(self) -> Summary:
        """The finding with its tables, flags and notes. It runs `diagnose`."""
        from predconf._results.summary import summarize

        return summarize(self)

    def plot(self, kind: str = "partition", term: str | None = None, *, ax: Any = None) -> Any:
        """Draw on `ax`, or on a new figure, and return the axes.

        :param kind: ``"partition"``, ``"added_variable"``, ``"confound"`` (a fitted curve with
            its band), ``"residuals"``, ``"scale"`` or ``"qq"``.
        :param term: for ``"confound"``, which one. The default is the first.
        """
        from predconf._figures.catalogue import draw

        if term is not None and kind != "confound":
            raise PredconfError('term= goes with kind="confound".')
        return draw(self, kind, term, ax)

    def _section(self) -> Section:
        from predconf._results.summary import report_section

        return report_section(self)

    def to_statsmodels(self) -> Any:
        """The full model, fitted by statsmodels on the same rows and columns."""
        from predconf._model.handover import to_statsmodels

        return to_statsmodels(self._evaluation)

    def to_pygam(self) -> Any:
        """A fitted pygam model with the same terms. It needs the ``pygam`` extra."""
        from predconf._model.handover import to_pygam

        return to_pygam(self._evaluation)
