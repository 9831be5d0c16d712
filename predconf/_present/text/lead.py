"""The table that opens a report, and could go into a paper as it is."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from predconf._core.facts import ModelFacts
from predconf._present.tables import ReportTable
from predconf._present.text import phrases


def _estimate(value: float, low: float, high: float, spec: str = "z.3f") -> str:
    limits = "" if np.isnan(low) else f" ({low:{spec}} to {high:{spec}})"
    return f"{value:{spec}}{limits}"


def lead_table(
    facts: ModelFacts,
    partition: pd.Series,
    intervals: tuple[pd.DataFrame, float] | None,
    effect: tuple[str, pd.DataFrame],
    measures: pd.DataFrame,
    tests: Mapping[str, str],
) -> ReportTable:
    """`intervals` are those of the partition, with their level."""
    limits, level = intervals or (pd.DataFrame(np.nan, partition.index, ["low", "high"]), 0.95)
    other_level = f", {level:.0%} interval" if level != 0.95 else ""
    parts = {
        "prediction": f"Δ{facts.symbol}, beyond the confounds",
        "shared": f"{facts.symbol} shared with the confounds",
        "confounds": f"{facts.symbol} of the confounds only",
    }
    rows = {
        label + other_level: [
            "",
            "",
            _estimate(partition[x], limits["low"][x], limits["high"][x], "z.4f"),
        ]
        for x, label in parts.items()
    }
    name, table = effect
    for label, (value, low, high) in table.iloc[: len(table) // 2].dropna(how="all").iterrows():
        heading = f"{name}, {label[-1]}" if table.index.nlevels > 1 else name
        rows[heading] = ["", "", _estimate(value, low, high, "#.3g")]
    for measure, x in measures.iterrows():
        label = phrases.capitalized(phrases.measure_name(measure.removeprefix("raw_")))
        if np.isnan(x.confounds):
            raw = f"Raw prediction: {phrases.measure_name(measure.removeprefix('raw_'))}"
            rows[raw] = ["", "", _estimate(x.prediction, x.prediction_low, x.prediction_high)]
        else:
            rows[f"{label}, gain"] = [
                f"{x.confounds:z.3f}",
                f"{x.full:z.3f}",
                _estimate(x.gain, x.low, x.high),
            ]
    rows |= {phrases.capitalized(method): ["", "", text] for method, text in tests.items()}
    columns = ["confounds", "with prediction", "estimate (95% interval)"]
    return ReportTable("Main results", pd.DataFrame(list(rows.values()), list(rows), columns))
