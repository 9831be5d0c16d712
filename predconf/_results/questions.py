"""The follow-up questions that every result answers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import pandas as pd

from predconf._analyses.attribution import attribute
from predconf._analyses.measures.metrics import censoring_doubts
from predconf._analyses.measures.sample import Settings, read_settings
from predconf._core.arguments import Censoring
from predconf._present.figures.catalogue import figure_of
from predconf._present.text.measures import measure_flags, warn_of_flags
from predconf._present.text.sentences import checks_table
from predconf._results.attribution import AttributionResults
from predconf._results.bias import BiasResults, bias_test
from predconf._results.bootstrap import bootstrap_partition
from predconf._results.by_group import GroupResults, by_group
from predconf._results.calibration import CalibrationResults, calibrate
from predconf._results.measurement_error import MeasurementErrorResults, measurement_error
from predconf._results.meta import MetaResults, pool_centres
from predconf._results.metrics import measure_models
from predconf._results.presentable import Reportable
from predconf._results.quantiles import tabulate_quantiles
from predconf._results.quantities import Quantities
from predconf._results.robustness import RobustnessResults, robustness

_Kept = TypeVar("_Kept", bound=Reportable)


class Questions(Quantities):
    """The follow-up analyses. The latest of each kind is kept for the report."""

    def _kept(self, name: str, result: _Kept) -> _Kept:
        self._follow_ups[name] = result
        return result

    def _settings(self, *settings: Any) -> Settings:
        return read_settings(self._analysis.first.outcome, *settings)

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
        censoring: Censoring = "km",
        by: Any = None,
        rng: Any = None,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """A row for each measure of the refitted ``prediction``, ``confounds`` and ``full`` models.

        ``gain`` is full less confounds, and ``optimism`` is how much of it will be lost on new
        rows. ``low`` and ``high`` are the 95% limits of what remains. ``prediction_low`` and
        ``prediction_high`` are those of the first column. Rows that start with ``raw_`` score the
        prediction as it was given.

        :param n_resamples: bootstrap draws. With 0 there is no interval and no optimism.
        :param prevalence: in the population, where cases were oversampled. Rows are weighted to
            it, and it adds the liability-scale R².
        :param horizon: the time at which a survival outcome's AUC and Brier score are taken.
        :param threshold: the risk from which a row is called a case, for sensitivity,
            specificity, balanced accuracy and net benefit.
        :param censoring: ``"confounds"`` allows for censoring that depends on them.
        :param by: a column, such as the site. The rows are then (level, measure), each level
            fitted by itself. One that cannot be has NaN, and is named in a warning.

        >>> import predconf as pc
        >>> results = pc.ols("progression ~ pred + bmi", pc.datasets.load_diabetes()).fit()
        >>> results.metrics(0, by="sex").loc[(2, "raw_r2"), "prediction"].round(2).item()
        0.02
        """
        settings = self._settings(prevalence, horizon, threshold, censoring)
        result = measure_models(self._analysis, settings, n_resamples, rng, n_jobs, by)
        warn_of_flags(result.flags)
        return self._kept("metrics" if by is None else "metrics by", result).table.copy()

    def calibration(
        self,
        by: Any = None,
        *,
        horizon: float | None = None,
        prevalence: float | None = None,
        censoring: Censoring = "km",
    ) -> CalibrationResults:
        """Whether the raw prediction is right on average and along its range, with a smooth curve.

        :param by: also within each level of this column, such as each site.
        :param horizon: for survival, the time by which the prediction is the risk of an event.
            Without it, the prediction is read as a log hazard ratio.
        :param prevalence: as in `metrics`, and so is `censoring`.
        """
        settings = self._settings(prevalence, horizon, None, censoring)
        result = calibrate(self._analysis, by, settings)
        warn_of_flags(result._flags)
        return self._kept("calibration", result)

    def meta(
        self,
        group: Any,
        *,
        horizon: float | None = None,
        prevalence: float | None = None,
        censoring: Censoring = "km",
    ) -> MetaResults:
        """Would the prediction hold in a new centre? A random-effects summary over the centres.

        It pools the adjusted effect and, where they exist, the raw prediction's AUC, calibration
        in the large, slope, and observed over expected.

        :param group: the column that names each row's centre.
        :param horizon: as in `metrics`, and so are `prevalence` and `censoring`.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes().assign(site=lambda x: x.index % 6)
        >>> pooled = pc.ols("progression ~ pred + bmi", data).fit().meta("site")
        >>> pooled.to_frame().loc["effect", ["estimate", "new_low", "new_high"]].round(1).tolist()
        [0.6, -0.5, 1.7]
        """
        settings = self._settings(prevalence, horizon, None, censoring)
        result = pool_centres(self._analysis, group, settings)
        warn_of_flags(result._flags)
        return self._kept("meta", result)

    def quantiles(
        self,
        count: int = 10,
        *,
        reference: int | Sequence[int] = 1,
        confidence_level: float = 0.95,
    ) -> pd.DataFrame:
        """The adjusted effect of each of `count` equal parts of the prediction, as a table.

        Each row has its ``lowest`` and ``highest`` prediction, ``nobs``, any ``events``, and the
        ratio or difference against the reference, with its limits and p-value.

        :param reference: a part, counted from 1, or several taken together: ``[5, 6]``.

        >>> import predconf as pc
        >>> results = pc.ols("progression ~ pred + bmi", pc.datasets.load_diabetes()).fit()
        >>> results.quantiles(4)["estimate"].round().tolist()
        [0.0, 19.0, 55.0, 74.0]
        """
        result = tabulate_quantiles(self._analysis, count, reference, confidence_level)
        return self._kept("quantiles", result).table.copy()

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
        prevalence: float | None = None,
        censoring: Censoring = "km",
    ) -> Any:
        """Draw on `ax`, or on a new figure, and return the axes.

        :param kind: ``"partition"``; ``"added_variable"``; ``"confound"`` (a fitted curve with
            its band); ``"observed"`` (against the prediction); ``"quantiles"`` (the adjusted
            effect by quantile); ``"distribution"``; ``"calibration"``; for risks, ``"roc"``,
            ``"risk"`` (before against after) and ``"decision"``; and the checks
            ``"residuals"``, ``"scale"`` and ``"qq"``.
        :param term: for ``"confound"``, which one. The default is the first.
        :param horizon: for a survival outcome, the time by which risks are taken.
        :param prevalence: as in `metrics`, and so is `censoring`.
        """
        settings = self._settings(prevalence, horizon, None, censoring)
        doubts = censoring_doubts(self._analysis.first, settings)
        warn_of_flags(measure_flags(doubts, self._facts, horizon))
        return figure_of(self._analysis, kind, term, settings).draw(ax)
