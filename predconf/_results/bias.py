"""This module says whether the prediction follows the confounds more than the outcome implies."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._analyses.bias import bias_table, trend, with_trends
from predconf._base import PredconfError, warn
from predconf._core.facts import ModelFacts
from predconf._core.findings import Finding
from predconf._core.parallel import check_resamples, resolve_seed
from predconf._core.parameters import with_shared_parameters
from predconf._inference.estimates.pvalues import holm
from predconf._model.analysis import average
from predconf._present.document import Section, Summary, state_pvalue
from predconf._present.plots.bars import ranked_bars
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._present.text.sentences import say_all
from predconf._results.concluding import Concluding
from predconf._results.presentable import Presentable
from predconf._storage import Deferred

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def bias_test(
    results: Concluding, n_resamples: int, blocks: Any, groups: Any, rng: Any, n_jobs: int | None
) -> BiasResults:
    """Test by permutation whether the prediction depends on the confounds, given the outcome."""
    analysis = results._analysis
    count = check_resamples(n_resamples)
    seed = resolve_seed(rng)
    if not analysis.first.design.confound_terms:
        raise PredconfError("The formula has no confounds, so there is no bias to test.")
    tests = [bias_table(fits, count, blocks, groups, seed, n_jobs) for fits in analysis.nested_fits]
    _, shuffler, untested = tests[0]
    how = "shuffled among rows with nearly the same outcome"
    if blocks is not None:
        how += " and the same block"
    if moved := shuffler.groups:
        how = f"{'flipped in sign' if shuffler.flips else how} as {moved.size:,} whole groups"
    if untested:
        warn(" ".join(say_all(untested, analysis.facts)))
    frame = average([test[0] for test in tests], analysis.combiner)
    frame.insert(4, "pvalue_holm", [np.nan, *holm(frame["pvalue"].to_numpy()[1:])])
    increment = Deferred(lambda: (results.increment, results.pvalue))
    return BiasResults(with_trends(frame), analysis.facts, how, untested, count, seed, increment)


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
    0.010). It rises by 0.17 SD for each SD of bmi.
    """

    _frame: pd.DataFrame
    _facts: ModelFacts
    _shuffling: str  # how the residuals were permuted, in words
    _untested: list[Finding]  # a message for each term that the permutations cannot test
    _count: int  # of permutations
    seed: int
    #: These are the increment and the p-value of the fit's conclusion.
    _increment: Deferred[tuple[float, float]] | None = None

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
            ``effect`` is how far the prediction moves, in its own standard deviations: for each
            standard deviation of a number, or from a factor's lowest level to its highest.
            ``direction`` says which way.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.bias_test(199, rng=0).to_frame()["partial_r2"].round(3).to_dict()
        {'all confounds': 0.085, 'age': 0.031, 'bmi': 0.075}
        """
        return self._frame.copy()

    @property
    def _strongest(self) -> str:
        """This sentence gives the direction and size of the clearest bias, if there is any."""
        frame = self._frame.reindex(
            columns=["partial_r2", "null_mean", "pvalue_holm", "effect", "direction"]
        )
        biased = frame[(frame["pvalue_holm"] <= 0.05) & frame["effect"].notna()]
        if biased.empty:
            return ""
        term = (biased["partial_r2"] - biased["null_mean"]).idxmax()
        effect, direction = biased.loc[term, ["effect", "direction"]]
        if direction == trend(effect):
            return f" It {direction} by {abs(effect):.2f} SD for each SD of {term}."
        return f" For {term}, it puts {direction} by {effect:.2f} SD."

    @property
    def _two_questions(self) -> list[ReportTable]:
        """This table sets the test of the increment beside the bias test, which is its converse."""
        if self._increment is None:
            return []
        rows = {
            "Does it follow the outcome, given the confounds?": self._increment.value,
            "Does it follow the confounds, given the outcome?": (self.statistic, self.pvalue),
        }
        frame = pd.DataFrame(list(rows.values()), list(rows), ["share", "pvalue"])
        return [
            ReportTable(
                "Two questions",
                frame.assign(of=[self._facts.outcome, "the prediction"])[["share", "of", "pvalue"]],
            )
        ]

    def summary(self) -> Summary:
        facts = self._facts
        finding = (
            f"Given {facts.outcome}, the confounds explain {phrases.percent(self.statistic)} "
            f"of the prediction, against {phrases.percent(self._frame['null_mean'].iloc[0])} by "
            f"chance ({state_pvalue(self.pvalue)})."
        )
        note = (
            "A prediction can both add to the confounds and be biased by them, and can be biased "
            "though it shares nothing with them. partial_r2 is the share of the prediction that "
            "is explained, and null_mean is the share that chance gives. effect is in standard "
            "deviations of the prediction: for each standard deviation of a number, or from a "
            "factor's lowest level to its highest, which chance inflates where levels are many."
        )
        formats = {"effect": "+.2f"}
        return Summary(
            f"Bias test: {facts.formula}",
            finding + self._strongest,
            [*self._two_questions, ReportTable("Bias by confound", self._frame, formats)],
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
