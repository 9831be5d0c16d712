"""This module keeps the adjusted effect of each quantile, and words it for a report.

A "part" is the rows between two adjacent quantiles of the prediction. Parts are numbered from 1.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pandas as pd

from predconf._analyses.quantiles import ALIASED, quantile_effects
from predconf._base import PredconfError, check_count, check_level, warn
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
    """Check the arguments, and warn where the parts cannot be compared with the reference."""
    count = check_count("count", count, 2, _MOST_PARTS)
    level = check_level("confidence_level", level)
    listed = reference if isinstance(reference, Iterable) else [reference]
    parts = sorted({check_count("reference", part, 1, count) for part in listed})
    if not 0 < len(parts) < count:
        raise PredconfError(f"reference must name some of the {count} parts, and not all.")
    words = analysis.first.outcome.words
    effect = words.ratio or f"difference in {words.scale}"
    table, reasons = quantile_effects(analysis, count, parts, level)
    if aliased := [part for part, reason in reasons.items() if reason == ALIASED]:
        warn(_no_estimate(aliased, ALIASED))
    elif "events" in table and not table.loc[parts, "events"].any():
        option = analysis.call.option("reference", int(table["events"].idxmax()))
        warn(f"The reference has no events, so no ratio is finite. Choose another, as in {option}.")
    return QuantileEffects(table, effect, parts, level, reasons)


def _named(parts: Iterable[int]) -> str:
    numbers = list(map(str, parts))
    return f"part{'s' * (len(numbers) > 1)} {phrases.listing(numbers)}"


def _no_estimate(parts: Iterable[int], reason: str) -> str:
    return f"There is no estimate for {_named(parts)}: {reason}."


@dataclass(frozen=True, eq=False)
class QuantileEffects(Storable, kind="quantile effects"):
    """This holds the table of `quantiles()`, and why any part has no estimate."""

    table: pd.DataFrame
    #: This names what the estimates are, such as "odds ratio".
    effect: str
    reference: list[int]
    #: This is the confidence level.
    level: float
    reasons: dict[int, str] = field(default_factory=dict)

    def _finding(self) -> str:
        sizes = self.table["nobs"]
        cut = f"{len(sizes)} parts of equal size"
        if sizes.max() - sizes.min() > 1:
            filled = sizes[sizes > 0]
            cut = f"{len(filled)} part{'s' * (len(filled) > 1)} of {filled.min():,}"
            cut += f" to {filled.max():,}" * (filled.nunique() > 1) + " observations"
        opening = f"With the prediction cut into {cut}"
        reference = _named(self.reference)
        known = self.table.drop(index=self.reference).dropna(subset="estimate")
        if known.empty:
            return f"{opening}, no part has an adjusted {self.effect} against {reference}."
        top = known.iloc[-1]
        return (
            f"{opening}, the adjusted {self.effect} of part {known.index[-1]} against {reference} "
            f"is {with_limits(top.estimate, top.low, top.high, '#.3g')}"
            + ("." if pd.isna(top.low) else f", with {100 * self.level:g}% limits.")
        )

    def _section(self) -> Section:
        formats = dict.fromkeys(["lowest", "highest", "estimate", "low", "high"], "#.3g")
        notes = [
            "The p-values are not corrected. test() uses the whole prediction, and has more power."
        ]
        missing: dict[str, list[int]] = {}
        for part in self.table.index[self.table["estimate"].isna()]:
            reason = self.reasons.get(part, "it is empty, or its ratio is 0 or infinite")
            missing.setdefault(reason, []).append(part)
        notes += [_no_estimate(parts, reason) for reason, parts in missing.items()]
        tables = [ReportTable("Part", self.table, formats)]
        return Section(Summary("Quantiles", self._finding(), tables, notes=notes), "")
