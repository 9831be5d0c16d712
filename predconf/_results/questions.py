"""The follow-up questions that every result answers."""

from __future__ import annotations

from typing import Any, TypeVar

import pandas as pd

from predconf._analyses.attribution import attribute
from predconf._present.figures.catalogue import figure_of
from predconf._present.text.sentences import checks_table
from predconf._results.attribution import AttributionResults
from predconf._results.bias import BiasResults, bias_test
from predconf._results.bootstrap import bootstrap_partition
from predconf._results.by_group import GroupResults, by_group
from predconf._results.calibration import CalibrationResults, calibrate
from predconf._results.measurement_error import MeasurementErrorResults, measurement_error
from predconf._results.metrics import measure_models
from predconf._results.presentable import Reportable
from predconf._results.quantities import Quantities
from predconf._results.robustness import RobustnessResults, robustness

_Kept = TypeVar("_Kept", bound=Reportable)


class Questions(Quantities):
    """The follow-up analyses. The latest of each kind is kept for the report."""

    def _kept(self, name: str, result: _Kept) -> _Kept:
        self._follow_ups[name] = result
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
        self._warn_about_risks(horizon)
        settings = {"prevalence": prevalence, "horizon": horizon, "threshold": threshold}
        result = measure_models(self._analysis, n_resamples, rng, n_jobs, **settings)
        return self._kept("metrics", result).table.copy()

    def calibration(self, by: Any = None, *, horizon: float | None = None) -> CalibrationResults:
        """The raw prediction's intercept, slope, observed over expected, and smooth curve.

        :param by: also within each level of this column, such as each site.
        :param horizon: for survival, the time by which the prediction is the risk of an event.
            Without it, the prediction is read as a log hazard ratio.
        """
        self._warn_about_risks(horizon)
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
        frame, orders, seed = attribute(self._analysis, n_resamples, rng)
        return AttributionResults(frame, self._analysis.facts, orders, seed)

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
        self._warn_about_risks(horizon)
        return figure_of(self._analysis, kind, term, horizon).draw(ax)
