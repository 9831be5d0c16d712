"""This module runs the permutation test of a fixed prediction, and holds any such test's
results.

A prediction is "fixed" if it is not out of fold: the model that made it was trained on other rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, check_choice
from predconf._core.calls import Call
from predconf._core.findings import Finding, found
from predconf._core.parallel import check_resamples, resolve_seed
from predconf._core.parameters import with_shared_parameters
from predconf._inference.checks import Checks
from predconf._inference.estimates.pvalues import ALTERNATIVES
from predconf._inference.nested import require_one_column
from predconf._inference.resampling.engine import count_reaching, resampled_pvalue
from predconf._inference.resampling.residuals import ResidualPermutation
from predconf._inference.resampling.shuffling import Shuffler
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import NestedFits
from predconf._model.shufflers import shuffler_of_residuals
from predconf._present.document import Section, Summary, state_pvalue
from predconf._present.plots.bars import null_histogram
from predconf._present.tables import ReportTable
from predconf._present.text.sentences import say, warn_of
from predconf._results.presentable import Presentable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class PermutationResults(Presentable, kind="permutation"):
    """These results hold a permutation test. `Results.permutation_test` makes them.

    :ivar statistic: the statistic of the data as they are.
    :ivar null_distribution: an array of the statistic in each permutation.
    :ivar alternative: the side that was tested: ``"two-sided"``, ``"greater"`` or ``"less"``.
    :ivar seed: the number to give as ``rng`` to get the same permutations again.
    :ivar method: a sentence that says what was shuffled.
    :ivar delta: after `cross_validate`, the mean of the folds' increments, and otherwise NaN.
    :ivar null_mean_delta: the mean of `delta` over the permutations, which is what chance gives.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
    >>> test = results.permutation_test(199, rng=0)
    >>> print(test.summary().finding)
    HC3-studentised t = 7.180, p = 0.0050 (two-sided; 199 permutations).
    """

    statistic: float
    null_distribution: Array
    alternative: str
    seed: int
    method: str
    _statistic_name: str
    _remarks: list[Finding]
    _call: Call
    delta: float = np.nan
    null_mean_delta: float = np.nan

    @property
    def n_resamples(self) -> int:
        """This is the number of permutations that were made.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> test = results.permutation_test(199, rng=0)
        >>> test.n_resamples
        199
        """
        return len(self.null_distribution)

    @property
    def _count_as_extreme(self) -> int:
        """This counts the permutations whose statistic is at least as extreme as the data's."""
        return int(count_reaching(self.null_distribution, self.statistic, self.alternative))

    @property
    def pvalue(self) -> float:
        """This is the share of permutations whose statistic is at least as extreme as the data's.

        The data count as one of the permutations, so it is never 0.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> test = results.permutation_test(199, rng=0)
        >>> test.pvalue
        0.005
        """
        if np.isnan(self.statistic):
            return np.nan
        return float(resampled_pvalue(np.array(self._count_as_extreme), self.n_resamples))

    @property
    def pvalue_interval(self) -> tuple[float, float]:
        """This is a 95% interval for the p-value that endless permutations would give.

        If it includes your significance level, run more permutations.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> test = results.permutation_test(199, rng=0)
        >>> [round(limit, 3) for limit in test.pvalue_interval]
        [0.0, 0.018]
        """
        if np.isnan(self.statistic):
            return np.nan, np.nan
        from scipy.stats import binomtest  # which is slow to import

        low, high = binomtest(self._count_as_extreme, self.n_resamples).proportion_ci()
        return float(low), float(high)

    def to_frame(self) -> pd.DataFrame:
        """Put the test in one row.

        :returns: a data frame with the statistic, the p-value and `pvalue_interval`.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> test = results.permutation_test(199, rng=0)
        >>> test.to_frame()[["statistic", "pvalue", "n_resamples"]].round(3)
                           statistic  pvalue  n_resamples
        HC3-studentised t       7.18   0.005          199
        """
        low, high = self.pvalue_interval
        row = {"statistic": self.statistic, "pvalue": self.pvalue}
        row |= {"pvalue_low": low, "pvalue_high": high, "n_resamples": self.n_resamples}
        if not np.isnan(self.delta):
            row |= {"delta": self.delta, "null_mean_delta": self.null_mean_delta}
        return pd.DataFrame([row], [self._statistic_name])

    def summary(self) -> Summary:
        sides = "two-sided" if self.alternative == "two-sided" else f"one-sided, {self.alternative}"
        finding = (
            f"{self._statistic_name} = {self.statistic:.3f}, {state_pvalue(self.pvalue)} "
            f"({sides}; {self.n_resamples:,} permutations)."
        )
        if np.isnan(self.statistic):
            finding = "There is no test, as the prediction is a function of the confounds."
        frame = self.to_frame()
        body: list[ReportTable | str] = [
            ReportTable("", frame.iloc[:, :5], {"statistic": ".3f", "pvalue_low": ".2g"})
        ]
        if not np.isnan(self.delta):
            body.append(
                f"The mean fold increment is {self.delta:.4f}. By chance alone it would be "
                f"{self.null_mean_delta:.4f} (its mean over the permutations)."
            )
        notes = [
            self.method,
            ("pvalue_low and pvalue_high are 95% limits for the p-value of endless permutations."),
        ]
        return Summary(
            "Permutation test",
            finding,
            body,
            notes=notes + [say(remark, self._call) for remark in self._remarks],
        )

    @with_shared_parameters
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw a histogram of the permutations' statistics, and mark the observed one.

        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> ax = results.permutation_test(199, rng=0).plot()
        """
        return null_histogram(self.null_distribution, self.statistic, self._statistic_name, ax)

    def _section(self) -> Section:
        methods = (
            f"{self.method} The p-value counts the observed data among {self.n_resamples:,} "
            "random permutations."
        )
        caption = "The statistic under permutation, and its observed value."
        figures = [] if np.isnan(self.statistic) else [self._figure(caption)]
        return Section(self.summary(), methods, figures, seed=self.seed)


def describe_shuffling(shuffler: Shuffler) -> str:
    """Return the words that complete "The residuals were ..."."""
    if shuffler.groups is not None and shuffler.flips:
        return f"flipped in sign as {shuffler.groups.size:,} whole groups"
    text = "shuffled"
    if shuffler.groups is not None:
        text += f" as {shuffler.groups.size:,} whole groups"
    return text if shuffler.blocks is None else f"{text} within {shuffler.blocks.size:,} blocks"


def _variances_differ(fits: NestedFits) -> bool:
    """Say whether the outcome's variance clearly grows with that of the prediction."""
    if not fits.nested.rank or fits.partial_r2 > 1 - 1e-9:
        return False
    checks = Checks(fits.nested, fits.dependence)
    return not checks.categorical and checks.unequal_variance()[0] < 0.001


def permute_fixed(
    analysis: Analysis,
    n_resamples: int,
    blocks: Any,
    groups: Any,
    alternative: str,
    rng: Any,
    n_jobs: int | None,
) -> PermutationResults:
    """Test a fixed prediction by permuting the confound model's residuals (Freedman and Lane)."""
    instead = "Use test()" + (
        "." if analysis.imputations > 1 else ", or retrain with cross_validate."
    )
    analysis.require_one_fit("This permutation_test()", instead)
    fits = analysis.first
    confound_model = fits.confound_model
    nested = fits.nested
    outcome = fits.outcome
    count = check_resamples(n_resamples)
    seed = resolve_seed(rng)
    check_choice("alternative", alternative, ALTERNATIVES)
    if alternative != "two-sided":
        require_one_column(nested.rank)
    options = fits.options.regrouped(confound_model, groups)
    dependence = fits.dependence_under(options)
    if dependence.groups and (count_of_groups := dependence.group_counts[0]) <= nested.rank + 1:
        raise PredconfError(f"{count_of_groups} groups are too few to test this prediction.")
    columns = confound_model.prediction_matrix.columns if nested.rank else None
    shuffler = shuffler_of_residuals(confound_model, dependence, blocks, columns)
    permutation = ResidualPermutation(confound_model.baseline, shuffler, dependence.clusters)
    if nested.rank:
        studentizer, observed_studentizer = permutation.of_block(nested)
        statistic = float(permutation.observed(observed_studentizer)[0])
        null = permutation.null(studentizer, count, seed, n_jobs)
        if count > 20 and np.ptp(null) <= 1e-9 * np.abs(null).max():
            raise PredconfError(
                "Every permutation gives the same statistic: the prediction has the same pattern "
                "in every group. Use the cluster-robust test, fit(groups=...).test()."
            )
    else:
        warn_of(analysis.fit_warnings, analysis.call)
        statistic = np.nan
        null = np.full(count, np.nan)
    kind = ("t" if nested.rank <= 1 else "Wald") if outcome.linear else "score"
    variance = "cluster" if dependence.groups else "HC2" if permutation.discrete else "HC3"
    name = f"{variance}-studentised {kind}"
    method = (
        f"The confound model's residuals were {describe_shuffling(shuffler)} "
        f"(Freedman–Lane), and the {name} statistic of the prediction was recomputed."
    )
    remarks = [found("far_tail")] if blocks is None and _variances_differ(fits) else []
    remarks += [found("curves_remain"), found("fixed_predictions")]
    return PermutationResults(
        statistic, null, alternative, seed, method, name, remarks, analysis.call
    )
