"""This module reads the left side of a formula as numbers or as classes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, quoted
from predconf._core.findings import Finding, found
from predconf._core.limits import MAX_CLASSES
from predconf._design.design import Design
from predconf._formula.rlang.cleaning import as_numbers
from predconf._formula.rlang.values import Factor, Numeric, Survival, as_factor

# A constant outcome with no intercept is how Bradley and Terry's model is written on differences.
_PAIRED = (
    " For paired preferences, give each of the two options a row, and use "
    'clogit("chosen ~ pred + length + strata(pair)", data).'
)


def left_side(design: Design) -> Any:
    """Return the value of the expression to the left of ~."""
    return design.values[design.formula.outcome]


def single_column(design: Design) -> Numeric | Factor:
    """Return the outcome, which must be one column that is not constant."""
    name = design.outcome_name
    value = left_side(design)
    if isinstance(value, Survival):
        raise PredconfError(f'{name} is a time to an event. Use coxph, or family="cox".')
    if not isinstance(value, Numeric | Factor) or len(getattr(value, "columns", "y")) != 1:
        raise PredconfError(
            f"The outcome {name} must be a single column. For cbind(successes, failures) use "
            'family="binomial".'
        )
    y = value.codes if isinstance(value, Factor) else value.columns[0]
    if np.ptp(y) <= 1e-14 * abs(y[0]):
        only = value.levels[y[0]] if isinstance(value, Factor) else f"{y[0]:g}"
        raise PredconfError(
            f"The outcome {name} is constant in the {len(y):,} rows used: it has one class or "
            f"value, {only}.{'' if design.formula.intercept else _PAIRED}"
        )
    return value


def numbers(design: Design) -> Array:
    """Return the outcome as numbers, and refuse labels."""
    value = single_column(design)
    name = design.outcome_name
    if isinstance(value, Numeric):
        return value.columns[0]
    try:
        return as_numbers(pd.Series(value.levels), name)[value.codes]
    except PredconfError:
        raise PredconfError(
            f"The outcome {name} holds labels ({quoted(value.levels, 3)}). Use the binomial "
            "family (logit) for two classes, or the multinomial (mnlogit) for more."
        ) from None


def counts(design: Design, whole: bool) -> Array:
    """Return the outcome as counts, which must be whole numbers if `whole` is true."""
    y = numbers(design)
    name = design.outcome_name
    if y.min() < 0:
        raise PredconfError(f"Counts cannot be negative, but {name} reaches {y.min():g}.")
    if whole and np.any(fractional := np.abs(y - np.round(y)) > 1e-8):
        raise PredconfError(
            f"The outcome {name} holds {y[fractional][0]:g}, which is no count. "
            'Use family="quasipoisson", or model the counts with an offset.'
        )
    return y


def _factor(design: Design) -> Factor:
    value = single_column(design)
    return value if isinstance(value, Factor) else as_factor(value.columns[0])


def classes(design: Design) -> Factor:
    """Return the outcome as a factor, and refuse one with too many levels."""
    factor = _factor(design)
    if len(factor.levels) > MAX_CLASSES:
        raise PredconfError(
            f"The outcome {design.outcome_name} has {len(factor.levels):,} classes; the limit is "
            f"{MAX_CLASSES}."
        )
    return factor


def events(design: Design, event: Any) -> tuple[Array, list[Any]]:
    """Return each row's 0 or 1, and the two labels with the event last."""
    factor = _factor(design)
    name = design.outcome_name
    levels = factor.levels
    if len(levels) != 2:
        raise PredconfError(
            f"The outcome {name} must take two values, but takes {len(levels):,}: "
            f"{quoted(levels)}. Drop or recode the others, or use mnlogit for several classes."
        )
    place = 1
    if event is not None:
        matches = [i for i, level in enumerate(levels) if level == event or str(level) == event]
        if not matches:
            raise PredconfError(f"event={event!r} is not a value of {name}: {quoted(levels)}.")
        place = matches[0]
    return (factor.codes == place).astype(float), [levels[1 - place], levels[place]]


def event_order_warnings(design: Design, event: Any, labels: list[Any]) -> list[Finding]:
    """Warn where R would model the other event, as only Python sorts capitals first."""
    in_r = getattr(left_side(design), "r_order", None)
    if event is not None or not in_r or not labels or in_r[-1] == labels[-1]:
        return []
    return [found("event_order", outcome=design.outcome_name, ours=labels[-1], in_r=in_r[-1])]
