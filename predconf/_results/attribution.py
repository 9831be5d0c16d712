"""This module presents the shared part of the partition, split over the confound terms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from predconf._core.facts import ModelFacts
from predconf._core.parameters import with_shared_parameters
from predconf._present.document import Section, Summary
from predconf._present.plots.bars import ranked_bars
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._results.presentable import Presentable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class AttributionResults(Presentable, kind="attribution"):
    """These results say which confounds the prediction shares its explanation with.

    `Results.attribute` makes them.

    :ivar seed: the seed of the orders of terms that were sampled, or None if all were used.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
    >>> print(results.attribute().summary().finding)
    The prediction shares 18.7% of the variance with the confounds. The largest part, 16.58
    percentage points, is due to bmi.
    """

    _frame: pd.DataFrame
    _facts: ModelFacts
    _orders: int  # how many orderings of the terms were sampled, or 0 if all were used
    seed: int | None

    def to_frame(self) -> pd.DataFrame:
        """Give each confound term's part of the ``shared`` share.

        :returns: a data frame with a row for each term. The parts add up to
            ``partition["shared"]``. Their Monte Carlo error is 0 unless the orders of terms were
            sampled.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.attribute().to_frame().round(3)
             shared  mc_error
        age   0.021       0.0
        bmi   0.166       0.0
        """
        return self._frame.copy()

    @property
    def _ranked(self) -> pd.DataFrame:
        return self._frame.sort_values("shared", ascending=False, key=abs)

    def summary(self) -> Summary:
        ranked = self._ranked if self._orders else self._ranked[["shared"]]
        finding = (
            f"The prediction shares {phrases.percent(ranked['shared'].sum())} of the "
            f"{self._facts.variation} with the confounds. The largest part, "
            f"{100 * ranked['shared'].iloc[0]:.2f} percentage points, is due to {ranked.index[0]}."
        )
        note = (
            "Each value is how much the term lowers the increment, averaged over the orders in "
            "which terms can be added. Correlated terms split the credit; a negative value raises "
            "the increment. This describes overlap, not cause."
        )
        return Summary(
            f"Attribution: {self._facts.formula}",
            finding,
            [ReportTable("Shared part by term", ranked)],
            notes=[note],
        )

    @with_shared_parameters
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw a bar for each confound term's part of the shared share, with the largest first.

        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> ax = results.attribute().plot()
        """
        return ranked_bars(self._ranked["shared"], f"Shared {self._facts.symbol}", ax)

    def _section(self) -> Section:
        orders = f"{self._orders:,} sampled" if self._orders else "all"
        methods = (
            f"{phrases.model_methods(self._facts)} The shared part was split over the confound "
            f"terms by Shapley values, from {orders} orders of the terms."
        )
        figure = self._figure("Each term's part of what is shared.")
        return Section(self.summary(), methods, [figure], seed=self.seed)
