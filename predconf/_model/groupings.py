"""This module reads the arguments that say which rows belong together: groups, blocks and time.

"Groups" are clusters of dependent rows, and "blocks" are the sets within which rows are permuted.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._design.design import Design
from predconf._design.rows import some_rows
from predconf._design.times import as_times
from predconf._fit.grouping import Grouping
from predconf._inference.resampling.shuffling import constant_within
from predconf._model.confound_model import ConfoundModel
from predconf._outcomes.base import Outcome


def read_grouping(design: Design, value: Any, name: str) -> Grouping | None:
    """Encode an argument such as `blocks` on the rows used."""
    if value is None or isinstance(value, Grouping):
        return value
    in_formula = isinstance(value, str) and value in design.variables
    if not in_formula and (values := design.table.argument(value, name)).dtype == np.int64:
        return Grouping.of(values.to_numpy()[design.used])  # counting beats sorting the labels
    factor = design.labels(value, name)
    return Grouping(factor.codes, len(factor.levels))


def each_grouping(design: Design, groups: Any) -> list[Any]:
    """Return `groups` as a list of columns or arrays. A list of row labels counts as one."""
    table = design.table
    if isinstance(groups, pd.DataFrame):
        return [column for _, column in groups.items()]
    if isinstance(groups, np.ndarray) and groups.ndim == 2 and groups.shape[1] == 2:
        return list(groups.T)
    # A long list of labels that does not fit the rows is refused later, for its length.
    few = isinstance(groups, list | tuple) and 0 < len(groups) < min(table.given_rows, 6)
    if few and all(np.ndim(item) or isinstance(item, str) for item in groups):
        return list(groups)
    return [] if groups is None else [groups]


def read_groups(confound_model: ConfoundModel, groups: Any) -> list[Grouping]:
    """Return no grouping, one, or two that are crossed. Of two nested ones, the outer suffices."""
    if len(given := each_grouping(confound_model.design, groups)) > 2:
        raise PredconfError(
            f"groups takes one column or two; got {len(given)}. Adjust for the one with the fewest "
            "levels in the formula."
        )
    read = [x for value in given if (x := read_grouping(confound_model.design, value, "groups"))]
    for grouping in read:
        if grouping.size < 2:
            raise PredconfError("groups has a single value, so there are no independent groups.")
        require_whole_sets(confound_model.outcome, grouping, "groups")
    if len(read) == 2:
        larger, smaller = sorted(read, key=lambda grouping: grouping.size)
        return [larger] if constant_within(larger.codes, smaller) else read
    return read


def require_whole_sets(outcome: Outcome, grouping: Grouping | None, name: str) -> None:
    if grouping and (sets := outcome.matched_sets) and not constant_within(grouping.codes, sets):
        raise PredconfError(f"A matched set lies in several {name}. Each set must stay whole.")


def in_time_order(values: pd.Series) -> pd.Series | None:
    """Return values that sort as time does, or None for labels such as "Jan" or "1/2/20"."""
    try:
        return as_times(values)
    except PredconfError:
        return None


def read_time(confound_model: ConfoundModel, time: Any) -> Grouping | None:
    """Return the rank of each row's time. True stands for the order of the rows."""
    design = confound_model.design
    if time is None or time is False:
        return None
    if time is True:
        sets = confound_model.outcome.matched_sets
        times = Grouping.of(design.given_rows if sets is None else _first_rows(sets))
    else:
        values = design.table.argument(time, "time")[design.used]
        if values.isna().any():
            rows = some_rows(values.isna().to_numpy(), design.index)
            raise PredconfError(f"time is missing in {rows}. Fill it, or drop those rows.")
        codes, levels = pd.factorize(as_times(values), sort=True)
        times = Grouping(codes, len(levels))
    if times.size < 3:
        raise PredconfError(
            f"time has {times.size} value(s), too few for a series. Adjust for it in the formula."
        )
    require_whole_sets(confound_model.outcome, times, "times")
    return times


def _first_rows(sets: Grouping) -> Array:
    return np.unique(sets.codes, return_index=True)[1][sets.codes]
