"""The numbers that every result has: its partition, tests, coefficients and fitted values."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts, verdicts_of
from predconf._analyses.learned_standing import ShapeTests
from predconf._analyses.measures.raw import raw_performance
from predconf._base import PredconfError, check_choice, check_level
from predconf._core.facts import ModelFacts
from predconf._core.hypothesis import HypothesisTest, Standing
from predconf._inference.nested import KINDS
from predconf._inference.partition import PARTS
from predconf._model.analysis import Analysis
from predconf._model.anova import anova_table
from predconf._model.effect import effect_table
from predconf._model.evaluation import MODELS, Evaluation
from predconf._model.prediction import predict
from predconf._model.terms import term_table
from predconf._present.text.measures import warn_of_flags
from predconf._present.text.sentences import flags_on_risks
from predconf._results.presentable import Presentable
from predconf._results.record import numbers_of


class NoPooledForm(PredconfError, AttributeError):
    """As an AttributeError too, it lets `hasattr` and the completion of names carry on."""


class Quantities(Presentable):
    """Each is combined over any repeats and imputations."""

    @cached_property
    @abstractmethod
    def _analysis(self) -> Analysis: ...

    @cached_property
    def _verdicts(self) -> Verdicts:
        return verdicts_of(self._analysis)

    @cached_property
    def _shape_tests(self) -> ShapeTests:
        return ShapeTests(self._analysis)

    @property
    def _standing(self) -> Standing:
        return self._shape_tests.standing(self._verdicts)

    @property
    def _facts(self) -> ModelFacts:
        return self._analysis.facts

    @property
    def partition(self) -> pd.Series:
        """``prediction``, ``shared``, ``confounds`` and ``unexplained``. They sum to 1."""
        return pd.Series(self._analysis.mean(lambda x: x.parts), PARTS)

    @property
    def adjusted_partition(self) -> pd.Series:
        """The partition from R² or D² adjusted for degrees of freedom."""
        return pd.Series(self._analysis.mean(lambda x: x.adjusted_parts), PARTS)

    @property
    def explained(self) -> pd.Series:
        """R² or D² of the ``prediction``, ``confounds`` and ``full`` models."""
        left = self._analysis.mean(
            lambda x: x.outcome.share_left(x.deviances[[2, 1, 3]], x.deviances[0])
        )
        return pd.Series(1 - left, MODELS)

    @property
    def partial_corr(self) -> float:
        """The signed root of `partial_r2`; NaN for a prediction of several columns, or none."""
        return self._analysis.partial_corr

    @property
    def partial_r2(self) -> float:
        """The increment as a share of what the confounds leave unexplained."""
        return float(self._analysis.mean(lambda x: x.partial_r2))

    @property
    def effect(self) -> pd.DataFrame:
        """The adjusted effect ``per_sd`` and ``per_unit`` of the prediction, with 95% limits.

        It is an odds, hazard or rate ratio where the link gives one. Several classes have a row
        each, and a prediction of several columns has NaN.
        """
        return effect_table(self._analysis)

    @property
    def performance(self) -> pd.Series:
        """Scores of the prediction as it was given: not recalibrated, and not adjusted."""
        return self._analysis.mean(lambda x: raw_performance(x.design, x.outcome))

    @property
    def terms(self) -> pd.DataFrame:
        """Each term's role, type and (effective) degrees of freedom."""
        return self._analysis.mean(term_table)

    def test(self, kind: str | None = None, alternative: str | None = None) -> HypothesisTest:
        """Test that the prediction adds nothing to the confounds.

        Out-of-fold predictions have the one-sided fold test, and of the kinds only the last two.

        :param kind: ``"t"``, ``"F"``, ``"lr"``, ``"wald"`` or ``"score"``. The default is t or F
            where the scale is estimated and LR otherwise, or a robust test under `cov_type`.
            `finegray` has a robust score test, and no LR.
            ``"learned"`` learns the confounds' shape from the data, and has the ``increment`` that
            remains. ``"checked"`` is the default test where `diagnose` flags no shape, and
            otherwise the more cautious of the two.
        :param alternative: ``"two-sided"`` (the default), ``"greater"`` (the outcome rises with
            the prediction's term) or ``"less"``.

        >>> import predconf as pc
        >>> data = pc.simulate.situation("interaction", 400, rng=0)
        >>> results = pc.ols("y ~ pred + age + sex", data).fit()
        >>> results.test().pvalue < 0.05, results.test("checked").pvalue < 0.05
        (True, False)
        """
        if kind is not None:
            check_choice("kind", kind, (*KINDS, "learned", "checked"))
        if kind == "learned":
            return self._shape_tests.learned(alternative)
        if kind == "checked":
            return self._shape_tests.checked(self._verdicts, alternative)
        return self._analysis.test(kind, alternative)

    def anova(self) -> pd.DataFrame:
        """Drop in turn the prediction, all confounds, and each confound term.

        Where a term has no test, ``note`` says why.
        """
        return anova_table(self._analysis)

    @property
    def nobs(self) -> int:
        """The number of rows used; with repeats, in the first."""
        return self._facts.nobs

    @property
    def df_resid(self) -> float:
        """The full model's residual degrees of freedom."""
        return float(self._analysis.mean(lambda x: x.outcome.residual_df(x.full)))

    @property
    def cov_type(self) -> str:
        """The covariance behind `test`, `bse` and `pvalues`; ``"survey"`` for sampling weights."""
        return self._analysis.first.options.cov_type

    @property
    def params(self) -> Any:
        """The full model's coefficients, and then any thresholds. Aliased ones are NaN."""
        return self._by_class(self._analysis.mean(lambda x: x.coefficients.params))

    def _by_class(self, values: pd.Series) -> Any:
        """Several classes get a column each."""
        if (index := values.index).nlevels == 1:
            return values.rename(None)
        classes, names = index.unique(0), index.unique(1)
        return pd.DataFrame(values.to_numpy().reshape(len(classes), -1).T, names, classes)

    @property
    def bse(self) -> Any:
        """Standard errors. Those of coefficients that diverge are NaN."""
        return self._by_class(self.coefficients["std_error"])

    @property
    def tvalues(self) -> Any:
        """`params` over `bse`."""
        return self.params / self.bse

    @property
    def pvalues(self) -> Any:
        """Two-sided Wald p-values of the coefficients. For the prediction, prefer `test`."""
        return self._by_class(self.coefficients["pvalue"])

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row for each coefficient: its estimate, error, Wald test and 95% limits."""
        estimates, first = (
            self._analysis.estimates(lambda x: x.coefficients.all),
            self._analysis.first,
        )
        # The fold test is the only one that holds for an out-of-fold prediction.
        untested = first.coefficients.is_of_prediction & (first.options.folds is not None)
        # Beside a leak, the other coefficients and their errors are rounding error.
        untested |= ~first.coefficients.is_of_prediction & first.leaks
        columns = {"estimate": estimates.values, "std_error": estimates.errors}
        columns |= {"statistic": estimates.statistics, "df": estimates.df}
        table = pd.DataFrame(columns, estimates.names)
        table["pvalue"] = np.where(untested, np.nan, estimates.pvalues())
        table[["low", "high"]] = estimates.limits()[:, 1:]
        missing = estimates.missing_information
        return table if missing is None else table.assign(fmi=missing)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals. As in statsmodels, column 0 is the lower limit and 1 the upper."""
        estimates = self._analysis.estimates(lambda x: x.coefficients.all)
        limits = estimates.limits(1 - check_level("alpha", alpha))
        return pd.DataFrame(limits[:, 1:], estimates.names)

    def _of_likelihood(self, name: str, number: Callable[[Evaluation], float]) -> float:
        if self._analysis.imputations > 1:
            raise NoPooledForm(
                f"{name} has no pooled form, as each imputation has a likelihood of its own. Read "
                "it from each of results.fits, and compare models by test() or anova()."
            )
        return float(self._analysis.mean(number))

    @property
    def deviance(self) -> float:
        """The full model's, as R gives it. For least squares it is the residual sum of squares."""
        return self._of_likelihood("deviance", lambda x: x.outcome.usual_deviance(x.full))

    @property
    def llf(self) -> float:
        """The full model's log-likelihood. A quasi family and sampling weights have none."""
        return self._of_likelihood("llf", lambda x: x.log_likelihood)

    @property
    def aic(self) -> float:
        """As in R, an estimated scale counts as a parameter. A smooth counts its effective df."""
        return self._of_likelihood("aic", lambda x: 2 * (x.parameters - x.log_likelihood))

    @property
    def nuisance(self) -> pd.Series:
        """The full model's ``scale``, and a negative binomial's ``theta``."""
        return self._analysis.mean(
            lambda x: pd.Series({"scale": x.full.scale, **x.outcome.extras(x.full)})
        )

    def predict(
        self, data: Any = None, model: str = "full", *, horizon: float | None = None
    ) -> Any:
        """Fitted values on the outcome's scale, with the fitted knots, centres and levels.

        Classes and grades get a probability each. Cox and conditional logistic models give the
        hazard or odds relative to the average row of the stratum.

        :param data: new rows, which need no outcome. One with a gap gets NaN.
        :param model: ``"full"``, ``"confounds"`` or ``"prediction"``.
        :param horizon: for a survival outcome, give the probability of an event by this time.
        """
        warn_of_flags(flags_on_risks(self._facts, horizon))
        if data is None:
            return self._analysis.by_row(lambda x: predict(x, None, model, horizon))
        return self._analysis.mean(lambda x: predict(x, data, model, horizon))

    @property
    def fittedvalues(self) -> Any:
        """`predict` for the rows used."""
        return self.predict()

    @property
    def resid(self) -> Any:
        """The outcome less what the full model expects; for Cox, the martingale residuals."""
        return self._analysis.by_row(
            lambda x: x.outcome.labelled(x.outcome.residuals(x.full), x.design.index)
        )

    def headline(self) -> pd.DataFrame:
        """One row: the partition, the partial correlation, the test and the effect per SD."""
        partition, test, effect = self.partition, self.test(), self.effect
        row = {"nobs": self.nobs, "delta": partition["prediction"], **partition.iloc[1:]}
        row |= {"partial_corr": self.partial_corr, "partial_r2": self.partial_r2}
        row |= dict(
            zip(
                ["statistic", "df", "df_denom"],
                [test.statistic, *np.append(test.df, np.nan)[:2]],
                strict=True,
            )
        )
        row |= {"pvalue": test.pvalue, "method": test.method}
        per_sd = effect.iloc[0] * (np.nan if effect.index.nlevels > 1 else 1)
        row |= dict(zip(["effect", "effect_low", "effect_high"], per_sd, strict=True))
        return pd.DataFrame([row], [", ".join(self._facts.prediction)])

    def to_frame(self) -> pd.DataFrame:
        """The same as `headline`."""
        return self.headline()

    def _numbers(self) -> dict[str, Any]:
        return numbers_of(self)
