"""The family the user asked for, and the outcome coded for it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, check_choice, quoted
from predconf._design.design import Design
from predconf._design.limits import MAX_CLASSES
from predconf._design.table import as_numbers
from predconf._design.values import Factor, Numeric, as_factor
from predconf._fit.families import LINKS, Family

_SYNONYMS = {"ols": "gaussian", "logit": "binomial", "logistic": "binomial"}
_SYNONYMS |= {"mnlogit": "multinomial", "inversepower": "inverse"}


def _canonical(name: str) -> str:
    name = name.lower().replace("-", "").replace("_", "")
    return _SYNONYMS.get(name, name)


def resolve_family(family: Any, link: str | None = None) -> Family:
    """From a name, or from a statsmodels family object or class."""
    if isinstance(family, Family):
        return family
    if not isinstance(family, str):
        family = family() if isinstance(family, type) else family
        if link is None and hasattr(family, "link"):
            link = type(family.link).__name__.lower().replace("inversepower", "inverse")
        family = type(family).__name__
    name = _canonical(family)
    check_choice("family", name, LINKS)
    link = LINKS[name][0] if link is None else link
    check_choice(f"The link of the {name} family", link, LINKS[name])
    return Family(name, link)


@dataclass(frozen=True)
class Response:
    y: Array  # numbers; for classes, their codes
    classes: list[Any] = field(default_factory=list)  # for two classes, the event is the last


def code_response(design: Design, family: Family, event: Any, proportions: bool) -> Response:
    name, value = design.outcome_name, design.values[design.formula.outcome]
    if not isinstance(value, Numeric | Factor) or len(getattr(value, "columns", "y")) != 1:
        raise PredconfError(f"The outcome {name} must be a single column.")
    y = value.codes if isinstance(value, Factor) else value.columns[0]
    if np.ptp(y) <= 1e-14 * abs(y[0]):
        raise PredconfError(f"The outcome {name} is constant in the {len(y):,} rows used.")
    if event is not None and not family.binomial:
        raise PredconfError(f"event= is for binary outcomes, not for the {family.name} family.")
    if family.binomial and proportions and event is None and _are_proportions(value):
        _check_proportions(name, y, design.weights, family)
        return Response(y)
    if family.binomial or family.name == "multinomial":
        factor = value if isinstance(value, Factor) else as_factor(y)
        return _binary(name, factor, event) if family.binomial else _classes(name, factor)
    if isinstance(value, Factor):
        y = _numbers_from_labels(name, value)
    _check_range(name, y, family)
    return Response(y)


def _are_proportions(value: Numeric | Factor) -> bool:
    if isinstance(value, Factor):
        return False
    y = value.columns[0]
    return bool(y.min() >= 0 and y.max() <= 1 and np.any(y * (1 - y)))


def _check_proportions(name: str, y: Array, weights: Array | None, family: Family) -> None:
    successes = y if weights is None else y * weights
    if family.known_scale and not np.allclose(successes, np.round(successes), rtol=0, atol=0.01):
        raise PredconfError(
            f"The outcome {name} holds fractions such as {y[(y > 0) & (y < 1)][0]:g}. Give the "
            'numbers of trials as weights=, use family="quasibinomial", or drop those rows.'
        )


def _binary(name: str, factor: Factor, event: Any) -> Response:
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
    return Response((factor.codes == place).astype(float), [levels[1 - place], levels[place]])


def _classes(name: str, factor: Factor) -> Response:
    if len(factor.levels) > MAX_CLASSES:
        raise PredconfError(
            f"The outcome {name} has {len(factor.levels):,} classes; the limit is {MAX_CLASSES}."
        )
    return Response(factor.codes, factor.levels)


def _numbers_from_labels(name: str, factor: Factor) -> Array:
    try:
        return as_numbers(pd.Series(factor.levels), name)[factor.codes]
    except PredconfError:
        raise PredconfError(
            f"The outcome {name} holds labels ({quoted(factor.levels, 3)}). Use the binomial "
            "family (logit) for two classes, or the multinomial (mnlogit) for more."
        ) from None


def _check_range(name: str, y: Array, family: Family) -> None:
    if family.name == "gamma" and y.min() <= 0:
        raise PredconfError(f"A Gamma outcome must be positive, but {name} reaches {y.min():g}.")
    if family.name.endswith("poisson") and y.min() < 0:
        raise PredconfError(f"Counts cannot be negative, but {name} reaches {y.min():g}.")
    if family.name == "poisson" and np.any(fractional := np.abs(y - np.round(y)) > 1e-8):
        raise PredconfError(
            f"The outcome {name} holds {y[fractional][0]:g}, which is no count. "
            'Use family="quasipoisson", or model the counts with an offset.'
        )
    if family.name == "gaussian" and not family.linear and y.mean() <= 0:
        raise PredconfError(f"The {family.link} link needs {name} to be positive on average.")
