"""This module describes the participants, as the first table of a paper does."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from predconf._analyses.subsets import read_levels
from predconf._base import Array
from predconf._design.variants import confound_names
from predconf._model.nested_fits import NestedFits
from predconf._outcomes.base import Outcome
from predconf._outcomes.risk_sets import at_or_before

_MOST_COLUMNS = 4
_MOST_LEVELS = 8


def events_of(outcome: Outcome, horizon: float | None = None) -> Array | None:
    """Return each row's count of events by any horizon, or None if the outcome has no events."""
    if outcome.has_trials:
        return np.round(outcome.y * outcome.weights)
    if outcome.measured_as not in ("binary", "survival", "matched"):
        return None
    return outcome.y if horizon is None else outcome.y * at_or_before(outcome.observed, horizon)


class Cell(NamedTuple):
    """A cell of the table holds a count with its share, or a median with its quartiles."""

    number: float = np.nan
    share: float = np.nan
    quartiles: Array | None = None


def _columns(fits: NestedFits, by: Any) -> dict[str, Array]:
    """Return the rows behind each column: all, and each of a few centres or else each outcome."""
    outcome = fits.outcome
    design = fits.design
    columns = {"all": np.ones(design.nobs, bool)}
    if by is not None:
        name, factor = read_levels(design, by)
        if len(factor.levels) <= _MOST_COLUMNS:
            levels = enumerate(factor.levels)
            return columns | {f"{name} = {level}": factor.codes == code for code, level in levels}
    if outcome.has("cause="):
        censored = outcome.censored
        event = outcome.y > 0
        endings = {"censored": censored, "event": event, "competing event": ~censored & ~event}
        return columns | {name: rows for name, rows in endings.items() if rows.any()}
    if (events := events_of(outcome)) is not None and not outcome.has_trials:
        return columns | {"no event": events == 0, "event": events > 0}
    return columns


def _variable(name: str, values: pd.Series, columns: list[Array]) -> dict[str, list[Cell]]:
    """Return one variable's rows of the table: its quartiles, or the counts of its levels."""
    if values.dtype.kind in "fiu" and values.nunique() > 2:
        numbers = values.to_numpy(float)
        return {
            name: [
                Cell(quartiles=np.quantile(numbers[rows], [0.25, 0.5, 0.75])) for rows in columns
            ]
        }
    counts = values.value_counts()
    counts = counts[counts > 0]
    if len(counts) > _MOST_LEVELS:
        return {f"{name}, levels": [Cell(values[rows].nunique()) for rows in columns]}
    labels = {
        level: f"{level:g}" if isinstance(level, float) else level
        for level in counts.sort_index().index
    }
    return {
        f"{name} = {text}": _shares(np.asarray(values == level), columns)
        for level, text in labels.items()
    }


def _shares(marked: Array, columns: list[Array]) -> list[Cell]:
    return [Cell(marked[rows].sum(), marked[rows].mean()) for rows in columns]


def participants(fits: NestedFits, by: Any) -> tuple[list[str], dict[str, list[Cell]]]:
    """Return the headings, and the cells of each row. They count rows, whatever their weights."""
    design = fits.design
    outcome = fits.outcome
    named = {name: rows for name, rows in _columns(fits, by).items() if rows.any()}
    columns = list(named.values())
    rows = {"Rows": [Cell(rows.sum()) for rows in columns]}
    if (events := events_of(outcome)) is not None and "event" not in named:
        rows["Events"] = [Cell(events[rows].sum()) for rows in columns]
    variables = {str(values.name): values for values in design.raw_prediction.values()}
    variables |= {name: design.variables[name] for name in confound_names(design)}
    if outcome.measured_as == "survival":
        variables = {"Time observed": pd.Series(outcome.observed)} | variables
    elif events is None:
        values = (
            np.array(outcome.classes, object)[outcome.observed.astype(int)]
            if outcome.classes
            else outcome.observed
        )
        variables = {design.outcome_name: pd.Series(values)} | variables
    for name, values in variables.items():
        if not any(heading.startswith(f"{name} = ") for heading in named):
            rows |= _variable(name, values, columns)
    return list(named), rows
