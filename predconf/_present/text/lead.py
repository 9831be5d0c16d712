"""This module words the tables that open a report, which could go into a paper as they are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.participants import Cell
from predconf._base import Array
from predconf._core.conclusion import Answer
from predconf._core.facts import ModelFacts
from predconf._present.tables import ReportTable, format_pvalue
from predconf._present.text import phrases
from predconf._present.text.measures import CALIBRATION, with_limits

#: These are a table's cells, by the labels of their rows.
Rows = dict[str, str]
_AT_THRESHOLD = ("sensitivity", "specificity", "net_benefit")


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value == round(value) else f"{value:.3g}"


def count_rows(counts: Mapping[str, float]) -> Rows:
    """Write counts as cells. A NaN is a median follow-up that was not reached."""
    return {label: "not reached" if np.isnan(n) else _number(n) for label, n in counts.items()}


def raw_rows(
    measures: pd.DataFrame,
    calibration: pd.DataFrame | None,
    settings: Mapping[str, Any],
    risk: float,
) -> Rows:
    """Give the discrimination, calibration and net benefit of the prediction as it was given.

    `risk` is the prevalence, or the observed risk by the horizon.
    """
    horizon = settings.get("horizon")
    threshold = settings.get("threshold")
    by = "" if horizon is None else f" by time {horizon:g}"
    cells = {f"Observed risk{by}" if by else "Prevalence": f"{risk:.3f}"} if settings else {}
    raw = {
        name.removeprefix("raw_"): with_limits(
            row.prediction, row.prediction_low, row.prediction_high
        )
        for name, row in measures.iterrows()
        if name.startswith("raw_")
    }
    for name in (measure for measure in raw if measure not in _AT_THRESHOLD):
        cells[phrases.measure_name(name) + ("" if name == "concordance" else by)] = raw[name]
    if calibration is not None and calibration.index[0] == "all rows":
        for name, (label, spec) in CALIBRATION.items():
            value, low, high = calibration.iloc[0].reindex([name, f"{name}_low", f"{name}_high"])
            if not np.isnan(value):
                cells[label] = with_limits(value, low, high, spec)
    for name in (measure for measure in raw if measure in _AT_THRESHOLD):
        cells[f"{phrases.measure_name(name)} at {threshold:g}"] = raw[name]
    if threshold is not None:
        everyone = (risk - threshold) / (1 - threshold)
        cells[f"Treating all: net benefit at {threshold:g}"] = f"{everyone:z.3f}"
    return cells


def partition_rows(answer: Answer, facts: ModelFacts) -> Rows:
    """Give the conclusion's increment with its interval and p-value, and the other shares."""
    added, shared, confounds, _ = answer.partition
    low, high = map(phrases.percent, (answer.low, answer.high))
    test = answer.test
    sides = "" if test.alternative == "two-sided" else "one-sided "
    return {
        f"Increment (Δ{facts.symbol})": f"{phrases.percent(added)} ({low} to {high})",
        f"P-value ({sides}{test.method})": "no test" if test.reason else format_pvalue(test.pvalue),
        "Shared by prediction and confounds": phrases.percent(shared),
        "Explained by the prediction alone": phrases.percent(added + shared),
        "Explained by the confounds alone": phrases.percent(confounds + shared),
    }


def effect_rows(name: str, effect: pd.DataFrame) -> Rows:
    """Give the effect per standard deviation with its interval, in a row for each class."""
    cells = {}
    for label, values in effect.iloc[: len(effect) // 2].dropna(how="all").iterrows():
        heading = f"{name}, {label[-1]}" if effect.index.nlevels > 1 else name
        value, low, high = map(phrases.rounded, values)
        cells[heading] = value if values.isna().any() else f"{value} ({low} to {high})"
    return cells


def gain_table(measures: pd.DataFrame) -> list[ReportTable]:
    """Tabulate what the prediction adds to each measure. That of R² is the increment itself."""
    gains = measures.dropna(subset="gain").drop("r2", errors="ignore")
    rows = {}
    for name, row in gains.iterrows():
        gain = with_limits(row.gain - np.nan_to_num(row.get("optimism", 0)), row.low, row.high)
        label = phrases.capitalized(phrases.measure_name(name))
        rows[label] = [f"{row.confounds:z.3f}", f"{row.full:z.3f}", gain]
    resampled = "optimism" in gains and gains["optimism"].notna().any()
    columns = ["confounds", "with prediction"]
    columns.append("optimism-corrected gain (95% CI)" if resampled else "gain")
    frame = pd.DataFrame(list(rows.values()), list(rows), columns)
    return [ReportTable("Models with and without the prediction", frame)] if rows else []


def estimates_table(title: str, rows: Rows) -> ReportTable:
    """Make a table of one column from these cells."""
    cells = pd.Series(rows, dtype=object)
    cells = cells.rename(lambda label: "correlation" if label == "r" else label)
    cells = cells.rename(phrases.capitalized)
    return ReportTable(title, cells.to_frame("estimate (95% CI)"))


def _quartile_format(quartiles: list[Array]) -> str:
    """Give a variable enough decimals to show two digits of its interquartile range."""
    values = np.array(quartiles)
    # A year has no thousands separator.
    separator = "," if np.abs(values).max() >= 10_000 else ""
    spread = np.ptp(values[0]) or np.abs(values).max()
    if (values == values.round()).all() or not np.isfinite(spread):
        return f"z{separator}.0f"
    return f"z{separator}.{max(0, 1 - int(np.floor(np.log10(spread))))}f"


def _cells(cells: list[Cell]) -> list[str]:
    """Write one row of the participants: counts with any shares, or medians with quartiles."""
    if quartiles := [cell.quartiles for cell in cells if cell.quartiles is not None]:
        spec = _quartile_format(quartiles)
        return [f"{mid:{spec}} ({low:{spec}} to {high:{spec}})" for low, mid, high in quartiles]
    return [
        _number(cell.number) + ("" if np.isnan(cell.share) else f" ({cell.share:.0%})")
        for cell in cells
    ]


def participants_table(
    headings: list[str], rows: Mapping[str, list[Cell]], facts: ModelFacts
) -> ReportTable:
    """Make the table that describes the participants, as the first of a paper does."""
    frame = pd.DataFrame(list(map(_cells, rows.values())), list(rows), headings)
    which = " in the first imputation" if facts.imputations > 1 else ""
    return ReportTable(f"Participants{which}: count, or median (quartiles)", frame, most_rows=80)
