"""This module refuses survival data in which only those who had an event were given a time."""

from __future__ import annotations

import numpy as np
import pandas as pd

from predconf._base import PredconfError
from predconf._design.design import Design
from predconf._formula.rlang.values import Survival
from predconf._outcomes.base import Outcome
from predconf._outcomes.causes import status_node
from predconf._outcomes.reading import left_side

_FEWEST_LOST = 3
# Where no time is censored, a smaller share of rows without a status may be merely unknown.
_LEAST_SHARE_BLANK = 0.05


def require_follow_up(design: Design, outcome: Outcome) -> None:
    """Refuse data where a missing time or status drops the rows of one kind, such as the censored.

    What is left would be a sample chosen by its outcome, and no imputation can mend that.
    """
    if not design.dropped or not isinstance(left_side(design), Survival):
        return
    if (node := status_node(design)) is None:
        return
    names = [
        name for name in design.variables_of((design.formula.outcome,)) if name in design.table
    ]
    in_status = {part.value for part in node.walk() if part.kind in ("name", "quoted")}
    if not (status_names := [name for name in names if name in in_status]):
        return
    columns = pd.DataFrame({name: design.table.column(name).to_numpy() for name in names})
    lost = columns.isna().any(axis=1).to_numpy() & ~design.used
    blank = columns[status_names].isna().any(axis=1).to_numpy() & lost
    censored = np.count_nonzero(outcome.censored)
    if not censored and blank.sum() >= max(_FEWEST_LOST, _LEAST_SHARE_BLANK * len(blank)):
        raise PredconfError(
            f"{design.outcome_name} has no censored row, and {blank.sum():,} rows were dropped as "
            f"{', '.join(status_names)} is missing. If those had no event, give them the status 0 "
            "and the time when their follow-up ended. If they are unknown, drop them first."
        )
    known = (design.used | lost) & ~blank
    by_status = pd.Series(lost[known]).groupby(
        [columns[name].to_numpy()[known] for name in status_names], sort=False
    )
    table = by_status.agg(["sum", "size"])
    count, size = table.iloc[int(table["sum"].to_numpy().argmax())]
    elsewhere = (table["sum"].sum() - count) / max(known.sum() - size, 1)
    mostly_lost = size < known.sum() and count / size > max(0.5, 2 * elsewhere)
    # A small group with a status of its own, such as "unknown", may well lack its times.
    if mostly_lost and count >= _FEWEST_LOST and (count > censored or count > known.sum() / 10):
        raise PredconfError(
            f"In {design.outcome_name}, the time is missing in {count:,} of {size:,} rows where "
            f"{', '.join(status_names)} is {table['sum'].idxmax()}, so dropping them would choose "
            "the sample by its outcome. Every row needs a time: for a censored one, that is when "
            "its follow-up ended."
        )
