"""This module holds the follow-up analyses that every result offers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from predconf._analyses.attribution import attribute
from predconf._analyses.measures.metrics import censoring_warnings
from predconf._analyses.measures.sample import Settings
from predconf._core.arguments import Censoring, Column, PlotKind, Seed
from predconf._core.parameters import with_shared_parameters
from predconf._present.text.measures import measure_flags, warn_of_flags
from predconf._present.text.sentences import checks_table
from predconf._results.attribution import AttributionResults
from predconf._results.bias import BiasResults, bias_test
from predconf._results.bootstrap import bootstrap_partition
from predconf._results.by_group import GroupResults, by_group
from predconf._results.calibration import CalibrationResults, calibrate
from predconf._results.concluding import Concluding, concluded_fit
from predconf._results.figures import figure_of
from predconf._results.measurement_error import MeasurementErrorResults, measurement_error
from predconf._results.meta import MetaResults, pool_centres
from predconf._results.metrics import measure_models
from predconf._results.presentable import Reportable
from predconf._results.quantiles import tabulate_quantiles
from predconf._results.record import numbers_of
from predconf._results.robustness import RobustnessResults, robustness
from predconf._results.settings import settings_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Kept = TypeVar("_Kept", bound=Reportable)


class Questions(Concluding):
    """This mixin holds the follow-up analyses. The latest of each kind is kept for the report."""

    def _numbers(self) -> dict[str, Any]:
        return numbers_of(self)

    def _kept(self, name: str, result: _Kept) -> _Kept:
        """Keep a follow-up for the report, and return it."""
        self._follow_ups[name] = result
        return result

    def _settings(self, *settings: Any) -> Settings:
        return settings_for(self._analysis, *settings)

    @with_shared_parameters
    def bootstrap(
        self,
        n_resamples: int = 1999,
        *,
        confidence_level: float = 0.95,
        groups: Column | None = None,
        rng: Seed | None = None,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Give confidence intervals for the `partition`, `partial_corr` and `partial_r2`.

        An increment cannot be negative, so do not judge by its interval whether it is zero. Use
        `test` for that.

        :param n_resamples: the number of bootstrap resamples.
        :param groups: a column name or array that marks rows which are drawn together, such as
            families. The default is the groups that were given to `Model.fit`.
        :returns: a data frame of each ``estimate``, with its limits ``low`` and ``high``. As in
            `partition`, the row ``prediction`` is the increment beyond the confounds.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.bootstrap(199, rng=0).round(2)
                      estimate   low  high
        prediction        0.14  0.08  0.23
        shared            0.19  0.13  0.27
        confounds         0.11  0.05  0.17
        unexplained       0.57  0.46  0.65
        partial_corr      0.44  0.34  0.57
        partial_r2        0.19  0.12  0.32
        """
        result = bootstrap_partition(
            self._analysis, n_resamples, confidence_level, groups, rng, n_jobs
        )
        return self._kept("bootstrap", result).table.copy()

    @with_shared_parameters
    def metrics(
        self,
        n_resamples: int = 999,
        *,
        prevalence: float | None = None,
        horizon: float | None = None,
        threshold: float | None = None,
        censoring: Censoring | None = None,
        by: Column | None = None,
        rng: Seed | None = None,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Say what the prediction adds in the field's usual measures, such as the AUC or the RMSE.

        Three models are fitted to the outcome and scored: ``prediction`` is the prediction *alone*
        (not the increment, as it is in `partition`), ``confounds`` is the confounds alone, and
        ``full`` is both. Rows that start with ``raw_`` score the prediction exactly as it was
        given, with nothing fitted.

        :param n_resamples: the number of bootstrap resamples. With 0 there are no intervals and no
            optimism.
        :param prevalence: the share of the population that has the event, where the sample has more
            cases than that. The rows are then weighted to it, and the liability-scale R² is added.
        :param by: a column name or array, such as the site. Each level is then fitted by itself,
            and the rows are (level, measure). A level that cannot be fitted gets NaN, and is named
            in a warning.
        :returns: a data frame with a row for each measure. ``gain`` is ``full`` less ``confounds``,
            and ``optimism`` is how much of the gain will be lost on new rows. ``low`` and ``high``
            are the 95% limits of the gain less its optimism. ``prediction_low`` and
            ``prediction_high`` are the limits of ``prediction``. The row ``new_information`` is
            each model's share of the full model's likelihood-ratio statistic.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.metrics(0)[["prediction", "confounds", "full", "gain"]].round(2)
                         prediction  confounds   full  gain
        r2                     0.32       0.29   0.43  0.14
        mae                   47.55      50.35  44.19 -6.17
        rmse                  58.63      60.00  53.87 -6.13
        new_information        0.75       0.68   1.00  0.32
        raw_r2                 0.23        NaN    NaN   NaN
        raw_correlation        0.57        NaN    NaN   NaN
        """
        settings = self._settings(prevalence, horizon, threshold, censoring)
        result = measure_models(self._analysis, settings, n_resamples, rng, n_jobs, by)
        warn_of_flags(result.flags)
        return self._kept("metrics" if by is None else "metrics by", result).table.copy()

    @with_shared_parameters
    def calibration(
        self,
        by: Column | None = None,
        *,
        horizon: float | None = None,
        prevalence: float | None = None,
        censoring: Censoring | None = None,
    ) -> CalibrationResults:
        """Ask whether the prediction, as it was given, is right on average and along its range.

        No confound is adjusted for.

        :param by: a column name or array, such as the site. Calibration is then also given within
            each of its levels.
        :param horizon: for a survival outcome, the time by which the prediction is the risk of an
            event. Without it, the prediction is read as a log hazard ratio.
        :returns: `CalibrationResults`, with the slope, the intercept and a smooth curve.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> round(results.calibration().slope, 2)
        0.83
        """
        settings = self._settings(prevalence, horizon, None, censoring)
        result = calibrate(self._analysis, by, settings)
        warn_of_flags(result._flags)
        return self._kept("calibration", result)

    @with_shared_parameters
    def meta(
        self,
        group: Column,
        *,
        horizon: float | None = None,
        prevalence: float | None = None,
        censoring: Censoring | None = None,
    ) -> MetaResults:
        """Ask whether the prediction would hold in a new centre, by a random-effects meta-analysis.

        The corrected model is fitted to each centre by itself. The adjusted effect is then pooled
        over the centres. So are the AUC, calibration in the large, the calibration slope and
        observed over expected, where the prediction has them.

        :param group: a column name or array that gives each row's centre.
        :returns: `MetaResults`, with each measure's mean and the range to expect in a new centre.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes().assign(site=lambda x: x.index % 4)
        >>> pooled = pc.ols("progression ~ pred + age", data).fit().meta("site")
        >>> pooled.to_frame().loc["effect", ["estimate", "new_low", "new_high"]].round(1).tolist()
        [0.8, 0.6, 1.1]
        """
        settings = self._settings(prevalence, horizon, None, censoring)
        result = pool_centres(concluded_fit(self), group, settings)
        warn_of_flags(result._flags)
        return self._kept("meta", result)

    @with_shared_parameters
    def quantiles(
        self,
        count: int = 10,
        *,
        reference: int | Sequence[int] = 1,
        confidence_level: float = 0.95,
    ) -> pd.DataFrame:
        """Cut the prediction into groups of equal size, and give each group's adjusted effect.

        :param count: the number of groups, such as 10 for deciles.
        :param reference: the group that the others are compared with, where 1 is the lowest. A
            list, such as ``[5, 6]``, takes several together.
        :returns: a data frame with a row for each group: its ``lowest`` and ``highest`` prediction,
            its ``nobs`` and any ``events``, and the ``estimate`` of its ratio or difference against
            the reference, with limits and a p-value. The estimate is NaN for a group that is empty
            or has no finite ratio, or whose contrast with the reference is aliased with the
            confounds.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.quantiles(4)["estimate"].round().tolist()
        [0.0, 18.0, 54.0, 73.0]
        """
        result = tabulate_quantiles(self._analysis, count, reference, confidence_level)
        return self._kept("quantiles", result).table.copy()

    def robustness(
        self, benchmark: str | Sequence[str] | None = None, *, alpha: float = 0.05
    ) -> RobustnessResults:
        """Ask how strong an unmeasured confound would have to be to overturn the finding.

        The method is that of Cinelli and Hazlett (2020), applied to the corrected model.

        :param benchmark: the name of a measured confound to compare it with, or a list of names.
            The default is each confound.
        :param alpha: the significance level that the finding must keep.
        :returns: `RobustnessResults`. Their ``value`` is the share of both outcome and prediction
            that such a confound would have to explain.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age", data).fit()
        >>> round(results.robustness().value, 2)
        0.47
        """
        return self._kept("robustness", robustness(concluded_fit(self), benchmark, alpha))

    def measurement_error(self, reliabilities: Mapping[str, float]) -> MeasurementErrorResults:
        """Test the prediction again, allowing for confounds that were measured with error.

        Adjusting for a noisy confound removes only part of its effect, and leaves the rest to the
        prediction.

        :param reliabilities: the reliability of each noisy confound, such as ``{"ses": 0.8}``. That
            is the share of its variance which is not error. Each must enter the formula as a
            straight line.
        :returns: `MeasurementErrorResults`, with the corrected coefficient and test.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> corrected = results.measurement_error({"bmi": 0.8})
        >>> corrected.to_frame()["estimate"].round(2).to_dict()
        {'as measured': 0.6, 'corrected': 0.54}
        """
        return self._kept("measurement error", measurement_error(self._analysis, reliabilities))

    def diagnose(self) -> pd.DataFrame:
        """Check the assumptions of the test, and say what to change where one fails.

        The checks look for missed curves and interactions, unequal variances, dependent rows,
        influential rows and more.

        :returns: a data frame with a row for each check: its ``pvalue``, whether it is ``flagged``,
            and the ``detail`` in words. For a flag, ``advice`` is what to change, and ``code`` is
            the whole call with that change.

        >>> import predconf as pc
        >>> data = pc.simulate.situation("unequal_variance", rng=0)
        >>> checks = pc.ols("y ~ pred + age + sex + site", data).fit().diagnose()
        >>> checks.loc[checks["flagged"], "advice"].to_dict()
        {'variance': 'model.fit(cov_type="HC3")'}
        """
        return checks_table(self._verdicts, self._analysis.facts)

    @with_shared_parameters
    def attribute(self, n_resamples: int = 200, *, rng: Seed | None = None) -> AttributionResults:
        """Ask which confounds the prediction shares its explanation with.

        The ``shared`` part of `partition` is split over the confound terms by Shapley values: each
        term gets what it takes from the increment, averaged over the orders in which terms can be
        added.

        :param n_resamples: how many orders to sample, where there are more than 12 terms. With
            fewer terms, all orders are used.
        :returns: `AttributionResults`, with each term's part.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.attribute().to_frame()["shared"].round(3).to_dict()
        {'age': 0.021, 'bmi': 0.166}
        """
        frame, orders, seed = attribute(self._analysis, n_resamples, rng)
        return self._kept("attribution", AttributionResults(frame, self._facts, orders, seed))

    @with_shared_parameters
    def by(self, group: Column, *, confidence_level: float = 0.95) -> GroupResults:
        """Ask whether the prediction works equally well in each group, such as each sex or site.

        The corrected model is fitted again within each group. For the range to expect in a new
        site, use `meta`.

        :param group: a column name or array that gives each row's group.
        :returns: `GroupResults`, with each group's increment and slope, and a test that all slopes
            are equal.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age", data).fit()
        >>> results.by("sex").to_frame()["estimate"].round(2).to_dict()
        {1: 0.93, 2: 0.91}
        """
        result = by_group(concluded_fit(self), group, confidence_level)
        return self._kept(f"by {result._frame.index.name}", result)

    @with_shared_parameters
    def bias_test(
        self,
        n_resamples: int = 9999,
        *,
        blocks: Column | None = None,
        groups: Column | None = None,
        rng: Seed | None = None,
        n_jobs: int | None = None,
    ) -> BiasResults:
        """Ask whether the prediction depends on the confounds, among rows with the same outcome.

        This is the reverse of `test`, which asks whether it follows the outcome among rows with the
        same confounds. A prediction can do both, or neither.

        :param n_resamples: the number of permutations.
        :param groups: a column name or array that marks rows which are moved together, such as
            families. The default is the groups that were given to `Model.fit`.
        :returns: `BiasResults`, with a test of all confounds together, and the test, size and
            direction of each.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.bias_test(199, rng=0).pvalue
        0.01
        """
        result = bias_test(self, n_resamples, blocks, groups, rng, n_jobs)
        return self._kept("bias", result)

    @with_shared_parameters
    def plot(
        self,
        kind: PlotKind = "partition",
        term: str | None = None,
        *,
        ax: Axes | None = None,
        horizon: float | None = None,
        prevalence: float | None = None,
        censoring: Censoring | None = None,
    ) -> Axes:
        """Draw one picture of the results, of the prediction's performance, or of the residuals.

        - ``"partition"`` shows the four shares of `partition` as one bar.
        - ``"added_variable"`` shows outcome against prediction, with the confounds taken out of
          both.
        - ``"confound"`` shows one confound's fitted effect, with its band.
        - ``"observed"`` shows the outcome against the prediction, and ``"distribution"`` a
          histogram of the prediction, for cases and controls apart.
        - ``"quantiles"`` shows the adjusted effect in each quantile of the prediction.
        - ``"calibration"`` shows the calibration curve.
        - For risks, ``"roc"`` shows ROC curves, ``"risk"`` each row's risk with and without the
          prediction, and ``"decision"`` the net benefit at each threshold.
        - ``"residuals"``, ``"scale"`` and ``"qq"`` check the residuals' mean, spread and
          distribution.

        :param kind: one of the pictures above.
        :param term: for ``"confound"``, the name of the confound. The default is the first.
        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> ax = results.plot("confound", "bmi")
        >>> ax.get_xlabel()
        'bmi'
        """
        settings = self._settings(prevalence, horizon, None, censoring)
        fit_warnings = censoring_warnings(self._analysis.first, settings)
        warn_of_flags(measure_flags(fit_warnings, self._facts))
        answer = self._answer if kind == "partition" else None
        return figure_of(self._analysis, kind, term, settings, answer).draw(ax)
