"""The adjusted effect of each quantile, as a result keeps it for its report."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from predconf._analyses.quantiles import quantile_effects
from predconf._base import PredconfError, check_count, check_level
from predconf._model.analysis import Analysis
from predconf._present.document import Section, Summary
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._present.text.measures import with_limits
from predconf._storage import Storable

_MOST_PARTS = 100


def tabulate_quantiles(
    analysis: Analysis, count: int, reference: int | Sequence[int], level: float
) -> QuantileEffects:
    count, level = (
        check_count("count", count, 2, _MOST_PARTS),
        check_level("confidence_level", level),
    )
    listed = reference if isinstance(reference, Iterable) else [reference]
    parts = sorted({check_count("reference", x, 1, count) for x in listed})
    if not 0 < len(parts) < count:
        raise PredconfError(f"reference must name some of the {count} parts, and not all.")
    words = analysis.first.outcome.words
    table = quantile_effects(analysis, count, parts, level)
    return QuantileEffects(table, words.ratio or f"difference in {words.scale}", parts, level)


@dataclass(frozen=True, eq=False)
class QuantileEffects(Storable, kind="quantile effects"):
    table: pd.DataFrame
    effect: str
    reference: list[int]
    level: float

    def _section(self) -> Section:
        table, parts = self.table, phrases.listing(list(map(str, self.reference)))
        others = table.drop(index=self.reference)
        top = others.iloc[-1]
        highest = with_limits(top.estimate, top.low, top.high, "#.3g")
        finding = (
            f"With the prediction cut into {len(table)} parts of equal size, the adjusted "
            f"{self.effect} of part {others.index[-1]} against part {parts} is {highest}, with "
            f"{100 * self.level:g}% limits."
        )
        formats = dict.fromkeys(["lowest", "highest", "estimate", "low", "high"], "#.3g")
        notes = [
            "The p-values are not corrected. test() uses the whole prediction, and has more power."
        ]
        if others["estimate"].isna().any():
            notes.append("A part has no estimate where it is empty, or its ratio is 0 or infinite.")
        return Section(
            Summary("Quantiles", finding, [ReportTable("Part", table, formats)], notes=notes), ""
        )
