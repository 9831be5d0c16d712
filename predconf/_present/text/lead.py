"""The tables that open a report, and could go into a paper as they are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.participants import Cell
from predconf._core.facts import ModelFacts
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._present.text.measures import CALIBRATION, with_limits

#: By their labels: the values of the confound and full models, and an estimate with its limits.
Rows = dict[str, list[str]]
_AT_THRESHOLD = ("sensitivity", "specificity", "net_benefit")


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value == round(value) else f"{value:.3g}"


def _alone(cells: Mapping[str, str]) -> Rows:
    return {phrases.capitalized(label): ["", "", text] for label, text in cells.items()}


def count_rows(counts: Mapping[str, float]) -> Rows:
    return _alone({x: "not reached" if np.isnan(n) else _number(n) for x, n in counts.items()})


def raw_rows(
    measures: pd.DataFrame,
    calibration: pd.DataFrame | None,
    settings: Mapping[str, Any],
    risk: float,
) -> Rows:
    """Discrimination, calibration and net benefit of the prediction as it was given."""
    horizon, threshold = settings.get("horizon"), settings.get("threshold")
    by = "" if horizon is None else f" by time {horizon:g}"
    cells = {f"Observed risk{by}" if by else "Prevalence": f"{risk:.3f}"} if settings else {}
    raw = {
        name.removeprefix("raw_"): with_limits(x.prediction, x.prediction_low, x.prediction_high)
        for name, x in measures.iterrows()
        if name.startswith("raw_")
    }
    for name in (x for x in raw if x not in _AT_THRESHOLD):
        cells[f"As given: {phrases.measure_name(name)}{'' if name == 'concordance' else by}"] = raw[
            name
        ]
    if calibration is not None and calibration.index[0] == "all rows":
        for name, (label, spec) in CALIBRATION.items():
            value, low, high = calibration.iloc[0].reindex([name, f"{name}_low", f"{name}_high"])
            if not np.isnan(value):
                cells[f"As given: {label}"] = with_limits(value, low, high, spec)
    for name in (x for x in raw if x in _AT_THRESHOLD):
        cells[f"As given: {phrases.measure_name(name)} at {threshold:g}"] = raw[name]
    if threshold is not None:
        everyone = (risk - threshold) / (1 - threshold)
        cells[f"Treating all: net benefit at {threshold:g}"] = f"{everyone:z.3f}"
    return _alone(cells)


def partition_rows(
    facts: ModelFacts, partition: pd.Series, intervals: tuple[pd.DataFrame, float] | None
) -> Rows:
    limits, level = intervals or (pd.DataFrame(np.nan, partition.index, ["low", "high"]), 0.95)
    other_level = f", {level:.0%} interval" if level != 0.95 else ""
    parts = {
        "prediction": f"Δ{facts.symbol}, beyond the confounds",
        "shared": f"{facts.symbol} shared with the confounds",
        "confounds": f"{facts.symbol} of the confounds only",
    }
    return {
        label + other_level: [
            "",
            "",
            with_limits(partition[x], limits["low"][x], limits["high"][x], "z.4f"),
        ]
        for x, label in parts.items()
    }


def effect_rows(name: str, effect: pd.DataFrame) -> Rows:
    cells = {}
    for label, (value, low, high) in effect.iloc[: len(effect) // 2].dropna(how="all").iterrows():
        heading = f"{name}, {label[-1]}" if effect.index.nlevels > 1 else name
        cells[heading] = with_limits(value, low, high, "#.3g")
    return _alone(cells)


def gain_rows(measures: pd.DataFrame) -> Rows:
    rows = {}
    for name, x in measures.dropna(subset="gain").iterrows():
        label, optimism = phrases.capitalized(phrases.measure_name(name)), x.get("optimism", np.nan)
        gain = with_limits(x.gain - np.nan_to_num(optimism), x.low, x.high)
        label += ", gain" if np.isnan(optimism) else ", gain less optimism"
        rows[label] = [f"{x.confounds:z.3f}", f"{x.full:z.3f}", gain]
    return rows


def lead_table(rows: Rows, tests: Mapping[str, str]) -> ReportTable:
    rows = rows | _alone(tests)
    columns = ["confounds", "with prediction", "estimate (95% interval)"]
    return ReportTable("Main results", pd.DataFrame(list(rows.values()), list(rows), columns))


def _cell(cell: Cell) -> str:
    if cell.quartiles is not None:
        low, middle, high = map(_number, cell.quartiles)
        return f"{middle} ({low} to {high})"
    return _number(cell.number) + ("" if np.isnan(cell.share) else f" ({cell.share:.0%})")


def participants_table(
    headings: list[str], rows: Mapping[str, list[Cell]], facts: ModelFacts
) -> ReportTable:
    frame = pd.DataFrame([list(map(_cell, cells)) for cells in rows.values()], list(rows), headings)
    which = " in the first imputation" if facts.imputations > 1 else ""
    return ReportTable(f"Participants{which}: count, or median (quartiles)", frame, most_rows=80)
