"""This module tells users of R and statsmodels how a familiar name is spelled here."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from predconf._base import PredconfError

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: A name that ends in "=" is an argument, and any other is a member of the results.
SPELLINGS = {
    "coef": "Use params.",
    "confint": "Use conf_int().",
    "vcov": "Use cov_params().",
    "fitted": "Use fittedvalues.",
    "residuals": "Use resid.",
    "tidy": "Use coefficients.",
    "glance": "Use headline().",
    "summary2": "Use summary(), or coefficients for the table.",
    "f_test": "Use wald_test().",
    "drop1": "Use anova().",
    "scale": 'Use nuisance["scale"].',
    "get_robustcov_results": 'Use update(cov_type="HC3"), or update(groups=...).',
    "cov_kwds=": 'For clusters, use fit(groups="family"); for a time series, fit(time="day").',
    "disp=": "Leave it out, as the fitter prints no log.",
    "maxiter=": "Leave it out, as a fit runs until it converges, or else is refused.",
    "scalar=": "Leave it out, as the statistic is always a single number.",
    "exposure=": "Write offset(log(exposure)) in the formula.",
    "freq_weights=": 'Use weights=, with weight_type="frequency".',
    "var_weights=": "Use weights=.",
    **dict.fromkeys(
        ["at=", "atexog=", "dummy="], "For these options, use to_statsmodels().get_margeff()."
    ),
}


class NoSuchMember(PredconfError, AttributeError):
    """This refusal is an AttributeError too, so `hasattr` and other libraries' tables carry on."""


class NoSuchArgument(PredconfError, TypeError):
    """This refusal is a TypeError too, as Python's own is for an unknown argument."""


def with_spellings(function: _Function) -> _Function:
    """Make a function answer a familiar argument that it lacks with the spelling to use."""
    parameters = inspect.signature(function).parameters

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name in keywords:
            if name not in parameters:
                refuse_familiar_argument(function.__name__, name)
        return function(*arguments, **keywords)

    return cast(_Function, checked)


def refuse_familiar_argument(function: str, name: str) -> None:
    """Refuse an argument of R or statsmodels, and say what to write instead."""
    if f"{name}=" in SPELLINGS:
        raise NoSuchArgument(f"{function}() has no {name}=. {SPELLINGS[f'{name}=']}")
