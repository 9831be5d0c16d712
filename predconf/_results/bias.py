"""Does the prediction follow the confounds more than the outcome implies?"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._analyses.bias import bias_table
from predconf._base import PredconfError, warn
from predconf._core.facts import ModelFacts
from predconf._core.findings import Finding
from predconf._core.parallel import check_resamples, resolve_seed
from predconf._core.parameters import with_shared_parameters
from predconf._inference.estimates.pvalues import holm
from predconf._model.analysis import Analysis, average
from predconf._present.document import Section, Summary, state_pvalue
from predconf._present.plots.bars import ranked_bars
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._present.text.sentences import say_all
from predconf._results.presentable import Presentable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def bias_test(
    analysis: Analysis, n_resamples: int, blocks: Any, groups: Any, rng: Any, n_jobs: int | None
) -> BiasResults:
    count, seed = check_resamples(n_resamples), resolve_seed(rng)
    if not analysis.first.design.confound_terms:
        raise PredconfError("The formula has no confounds, so there is no bias to test.")
    tests = [bias_table(x, count, blocks, groups, seed, n_jobs) for x in analysis.nested_fits]
    _, shuffler, untested = tests[0]
    how = "shuffled among rows with nearly the same outcome"
    if blocks is not None:
        how += " and the same block"
    if moved := shuffler.groups:
        how = f"{'flipped in sign' if shuffler.flips else how} as {moved.size:,} whole groups"
    if untested:
        warn(" ".join(say_all(untested, analysis.facts)))
    frame = average([x[0] for x in tests], analysis.combiner)
    frame["pvalue_holm"] = [np.nan, *holm(frame["pvalue"].to_numpy()[1:])]
    return BiasResults(frame, analysis.facts, how, untested, count, seed)


@dataclass(frozen=True, repr=False, eq=False)
class BiasResults(Presentable, kind="bias"):
    """These results say whether the prediction depends on the confounds, given the outcome.

    That is, they ask whether rows with the same outcome get different predictions because of their
    confounds. `Results.bias_test` makes them.

    :ivar seed: the number to give as ``rng`` to get the same permutations again.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
    >>> bias = results.bias_test(199, rng=0)
    >>> print(bias.summary().finding)
    Given progression, the confounds explain 8.5% of the prediction, against 2.8% by chance (p =
    0.010).
    """

    _frame: pd.DataFrame
    _facts: ModelFacts
    _shuffling: str
    _untested: list[Finding]
    _count: int
    seed: int

    @property
    def statistic(self) -> float:
        """This is the share of the prediction that the confounds explain, given the outcome.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> round(results.bias_test(199, rng=0).statistic, 3)
        0.085
        """
        return float(self._frame["partial_r2"].iloc[0])

    @property
    def pvalue(self) -> float:
        """This is the p-value of all confounds together. A small one shows a bias.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.bias_test(199, rng=0).pvalue
        0.01
        """
        return float(self._frame["pvalue"].iloc[0])

    def to_frame(self) -> pd.DataFrame:
        """Give the test of all confounds together, and then of each term by itself.

        :returns: a data frame. ``partial_r2`` is the share of the prediction that is explained, and
            ``null_mean`` what chance gives. ``pvalue_holm`` is corrected for the number of terms.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.bias_test(199, rng=0).to_frame()["partial_r2"].round(3).to_dict()
        {'all confounds': 0.085, 'age': 0.031, 'bmi': 0.075}
        """
        return self._frame.copy()

    def summary(self) -> Summary:
        facts = self._facts
        finding = (
            f"Given {facts.outcome}, the confounds explain {phrases.percent(self.statistic)} "
            f"of the prediction, against {phrases.percent(self._frame['null_mean'].iloc[0])} by "
            f"chance ({state_pvalue(self.pvalue)})."
        )
        note = (
            "This test asks whether the prediction follows the confounds among rows with the "
            "same outcome. The main test asks whether it follows the outcome among rows with the "
            "same confounds. A prediction can do both, or neither. partial_r2 is the share of "
            "the prediction that is explained, and null_mean is the share that chance gives."
        )
        return Summary(
            f"Bias test: {facts.formula}",
            finding,
            [ReportTable("Bias by confound", self._frame)],
            notes=[*say_all(self._untested, facts), note],
        )

    @with_shared_parameters
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw a bar for what each term explains of the prediction, beyond the outcome and chance.

        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> ax = results.bias_test(199, rng=0).plot()
        """
        frame = self._frame
        marked = frame["pvalue_holm"].fillna(frame["pvalue"]) <= 0.05
        label = "Share of the prediction explained, less chance"
        return ranked_bars(
            frame["partial_r2"] - frame["null_mean"], label, ax, marked, "corrected p ≤ 0.05"
        )

    def _section(self) -> Section:
        figure = self._figure("Confounds in the prediction, given the outcome.")
        methods = (
            "To test that the prediction is independent of "
            f"{phrases.listing(list(self._frame.index[1:]))} given {self._facts.outcome}, its "
            f"residuals on a flexible function of the outcome were {self._shuffling} "
            f"{self._count:,} times ({self._facts.nobs:,} rows, unweighted). The statistic is the "
            "share of them that the confounds explain."
        )
        return Section(self.summary(), methods, [figure], seed=self.seed)
