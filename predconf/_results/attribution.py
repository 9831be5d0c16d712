"""The shared part, split over the confound terms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

from predconf._core.facts import ModelFacts
from predconf._present.document import Section, Summary
from predconf._present.plots.bars import ranked_bars
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._results.presentable import Presentable


@dataclass(frozen=True, repr=False, eq=False)
class AttributionResults(Presentable, kind="attribution"):
    """Made by `Results.attribute`."""

    _frame: pd.DataFrame
    _facts: ModelFacts
    _orders: int
    seed: int | None

    def to_frame(self) -> pd.DataFrame:
        """Each term's part of ``shared``, and its Monte Carlo error (0 where it is exact)."""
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

    def plot(self, *, ax: Any = None) -> Any:
        return ranked_bars(self._ranked["shared"], f"Shared {self._facts.symbol}", ax)

    def _section(self) -> Section:
        orders = f"{self._orders:,} sampled" if self._orders else "all"
        methods = (
            f"{phrases.model_methods(self._facts)} The shared part was split over the confound "
            f"terms by Shapley values, from {orders} orders of the terms."
        )
        figure = self._figure("Each term's part of what is shared.")
        return Section(self.summary(), methods, [figure], seed=self.seed)
