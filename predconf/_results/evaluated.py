"""What can be asked of any evaluated prediction, whether it was given or cross-validated."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from typing import Any

import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts, diagnose
from predconf._analyses.measures.raw import raw_performance
from predconf._core.hypothesis import HypothesisTest
from predconf._inference.partition import PARTS
from predconf._model.analysis import Analysis
from predconf._model.anova import anova_table
from predconf._model.effect import link_effect, natural
from predconf._model.evaluation import MODELS
from predconf._model.terms import term_table
from predconf._present.figures.catalogue import figure_of
from predconf._present.text.sentences import checks_table
from predconf._results.attribution import AttributionResults, attribute
from predconf._results.bias import BiasResults, bias_test
from predconf._results.bootstrap import bootstrap_partition, measure_models
from predconf._results.by_group import GroupResults, by_group
from predconf._results.calibration import CalibrationResults, calibrate
from predconf._results.measurement_error import MeasurementErrorResults, measurement_error
from predconf._results.presentable import Presentable
from predconf._results.robustness import RobustnessResults, robustness


class Evaluated(Presentable):
    """With repeats, each number is the mean over them."""

    @property
    @abstractmethod
    def _analysis(self) -> Analysis: ...

    @cached_property
    def _verdicts(self) -> Verdicts:
        return diagnose(self._analysis.first)

    def _kept(self, name: str, result: Any) -> Any:
        self._follow_ups[name] = result
        return result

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
        return float(self._analysis.mean(lambda x: x.partial_corr))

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
        return natural(self._analysis.mean(link_effect), self._analysis.first.outcome.ratio_name)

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

        Out-of-fold predictions have the one-sided fold test, which takes no arguments.

        :param kind: ``"t"``, ``"F"``, ``"lr"``, ``"wald"`` or ``"score"``. The default is t or F
            where the scale is estimated and LR otherwise, or a robust test under `cov_type`.
        :param alternative: ``"two-sided"`` (the default), ``"greater"`` (the outcome rises with
            the prediction's term) or ``"less"``.
        """
        return self._analysis.test(kind, alternative)

    def anova(self) -> pd.DataFrame:
        """Drop in turn the prediction, all confounds, and each confound term."""
        return self._analysis.mean(anova_table)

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
        result = bootstrap_partition(
            self._analysis, n_resamples, confidence_level, groups, rng, n_jobs
        )
        return self._kept("bootstrap", result).table.copy()

    def metrics(
        self,
        n_resamples: int = 999,
        *,
        prevalence: float | None = None,
        horizon: float | None = None,
        threshold: float | None = None,
        rng: Any = None,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """A row for each measure of the ``prediction``, ``confounds`` and ``full`` models.

        ``gain`` is full less confounds, with 95% limits ``low`` and ``high``. ``prediction_low``
        and ``prediction_high`` are those of the first column. Rows that start with ``raw_`` score
        the prediction as it was given.

        :param n_resamples: bootstrap draws. With 0 there are no intervals.
        :param prevalence: in the population, for the liability-scale R² of a binary outcome.
        :param horizon: the time at which a survival outcome's AUC and Brier score are taken.
        :param threshold: the risk from which a row is called a case, for sensitivity,
            specificity, balanced accuracy and net benefit.
        """
        settings = {"prevalence": prevalence, "horizon": horizon, "threshold": threshold}
        result = measure_models(self._analysis, n_resamples, rng, n_jobs, **settings)
        return self._kept("metrics", result).table.copy()

    def calibration(self, by: Any = None, *, horizon: float | None = None) -> CalibrationResults:
        """The raw prediction's intercept, slope, observed over expected, and smooth curve.

        :param by: also within each level of this column, such as each site.
        :param horizon: for survival, the time by which the prediction is the risk of an event.
            Without it, the prediction is read as a log hazard ratio.
        """
        return self._kept("calibration", calibrate(self._analysis, by, horizon))

    def robustness(self, benchmark: Any = None, *, alpha: float = 0.05) -> RobustnessResults:
        """How strong an unmeasured confound would have to be (Cinelli and Hazlett, 2020).

        :param benchmark: the confound, or a list of them, to compare it with. The default is each.
        """
        return self._kept("robustness", robustness(self._analysis, benchmark, alpha))

    def measurement_error(self, reliabilities: Any) -> MeasurementErrorResults:
        """The test again, given how reliably some confounds were measured: ``{"ses": 0.8}``."""
        return self._kept("measurement error", measurement_error(self._analysis, reliabilities))

    def diagnose(self) -> pd.DataFrame:
        """Check the test's assumptions.

        Each check has a ``pvalue``, whether it is ``flagged``, and a ``detail``. For a flag,
        ``advice`` is what to change, and ``code`` is the whole call with that change.
        """
        return checks_table(self._verdicts, self._analysis.facts)

    def attribute(self, n_resamples: int = 200, *, rng: Any = None) -> AttributionResults:
        """Split the shared part over the confound terms, by Shapley values.

        :param n_resamples: the orders of terms to sample, where there are more than 12 terms.
        """
        return attribute(self._analysis, n_resamples, rng)

    def by(self, group: Any, *, confidence_level: float = 0.95) -> GroupResults:
        """The prediction's effect within each group, and a test that all are equal."""
        return by_group(self._analysis, group, confidence_level)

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
        return bias_test(self._analysis, n_resamples, blocks, groups, rng, n_jobs)

    def plot(
        self,
        kind: str = "partition",
        term: str | None = None,
        *,
        ax: Any = None,
        horizon: float | None = None,
    ) -> Any:
        """Draw on `ax`, or on a new figure, and return the axes.

        :param kind: ``"partition"``; ``"added_variable"``; ``"confound"`` (a fitted curve with
            its band); ``"observed"`` (against the prediction); ``"quantiles"`` (the adjusted
            effect by quantile); ``"calibration"``; for risks, ``"roc"``, ``"risk"`` (before against
            after) and ``"decision"``; and the checks ``"residuals"``, ``"scale"`` and ``"qq"``.
        :param term: for ``"confound"``, which one. The default is the first.
        :param horizon: for a survival outcome, the time by which risks are taken.
        """
        return figure_of(self._analysis, kind, term, horizon).draw(ax)
