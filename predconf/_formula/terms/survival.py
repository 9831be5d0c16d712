"""This module gives Surv() and strata() the meaning that R's survival package gives them."""

from __future__ import annotations

from typing import Any

import numpy as np

from predconf._base import PredconfError
from predconf._formula.rlang.calls import TransformState
from predconf._formula.rlang.factors import crossed
from predconf._formula.rlang.values import Factor, Strata, Survival, as_factor, as_vector


def surv(time: Any, time2: Any = None, event: Any = None, type: str | None = None) -> Survival:
    """Read Surv(time, event) or Surv(start, stop, event). As in R, events may be 0/1 or 1/2."""
    times = [as_vector(given) for given in (time, time2) if given is not None and event is not None]
    if event is None:
        times = [as_vector(time)]
        event = time2
    if type not in (None, "mstate", "counting" if len(times) == 2 else "right"):
        raise PredconfError(
            "only right censoring is supported: Surv(time, event) or Surv(start, stop, event)"
        )
    if (lowest := min(given.min() for given in times)) < 0:
        raise PredconfError(f"it has a negative time, {lowest:g}. Correct or drop those rows")
    start = times[0] if len(times) == 2 else None
    stop = times[-1]
    if start is not None and (late := start >= stop).any():
        raise PredconfError(
            f"stop must be after start, but is not in {late.sum():,} rows (start "
            f"{start[late][0]:g}, stop {stop[late][0]:g}). Correct or drop those rows"
        )
    if isinstance(event, Factor):
        return Survival(stop, None, event, start)
    codes = np.ones(len(stop)) if event is None else as_vector(event)
    status = as_factor(codes)
    if type == "mstate":  # R then takes the status as a factor, whose first level is censoring
        return Survival(stop, None, status, start)
    for censored in (0, 1):
        if set(status.levels) <= {censored, censored + 1}:
            return Survival(stop, codes - censored, status, start)
    return Survival(stop, None, status, start)


def strata(*variables: Any, state: TransformState) -> Strata:
    if not variables:
        raise PredconfError("it needs a variable, as in strata(site)")
    return Strata(state.factor(crossed([as_factor(variable) for variable in variables])))
