"""This module tells users of R and statsmodels how a familiar name is spelled here."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from predconf._base import PredconfError, check_level, nearest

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
    **dict.fromkeys(
        ["fvalue", "f_pvalue"],
        "Use anova() to test the prediction and the confounds. To test all slopes of a linear "
        "model together, use wald_test(np.eye(len(results.params))[1:]).",
    ),
    "scale": 'Use nuisance["scale"].',
    "get_robustcov_results": 'Use update(cov_type="HC3"), or update(groups=...).',
    "cov_kwds=": 'For clusters, use fit(groups="family"); for a time series, fit(time="day").',
    "level=": "For a 90% interval, use conf_int(alpha=0.1).",
    "test=": "Leave it out, as the test is chosen to suit the fit.",
    "typ=": "Leave it out, as anova() of one fit is of type II.",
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
#: For each argument, these are the functions under `with_spellings` that take it.
_TAKEN_BY: dict[str, dict[str, None]] = defaultdict(dict)


class NoSuchMember(PredconfError, AttributeError):
    """This refusal is an AttributeError too, so `hasattr` and other libraries' tables carry on."""


class NoSuchArgument(PredconfError, TypeError):
    """This refusal is a TypeError too, as Python's own is for an unknown argument."""


def with_spellings(function: _Function) -> _Function:
    """Make a function answer an argument that it lacks with the spelling or the place to use."""
    parameters = [
        name
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self" and parameter.kind is not parameter.VAR_POSITIONAL
    ]
    for name in parameters:
        _TAKEN_BY[name][f"{function.__name__}()"] = None

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name in keywords:
            if name not in parameters:
                refuse_familiar_argument(function.__name__, name)
                hint = nearest(name, parameters) if parameters else "Leave it out."
                if name in _TAKEN_BY:
                    hint = f"It is an argument of {', '.join(_TAKEN_BY[name])}."
                raise NoSuchArgument(f"{function.__name__}() has no {name}=. {hint}")
        return function(*arguments, **keywords)

    return cast(_Function, checked)


def refuse_member_of_results(owner: str, name: str, results: type) -> None:
    """Refuse a member of the `results` class that was asked of something else."""
    if name in SPELLINGS or (not name.startswith("_") and hasattr(results, name)):
        raise NoSuchMember(
            f"{owner} has no {name}. Call .fit() on a model, and ask its results. "
            f"{SPELLINGS.get(name, f'Use results.{name}.')}"
        )


def level_of(alpha: float) -> float:
    """Give the confidence level of `alpha`. R's users may have given the level itself."""
    alpha = check_level("alpha", alpha)
    if alpha > 0.5:
        raise PredconfError(
            f"alpha is one less the confidence level, and at most 0.5; got {alpha:g}. For a "
            f"{100 * alpha:g}% interval, use alpha={1 - alpha:g}."
        )
    return 1 - alpha


def refuse_familiar_argument(function: str, name: str) -> None:
    """Refuse an argument of R or statsmodels, and say what to write instead."""
    if f"{name}=" in SPELLINGS:
        raise NoSuchArgument(f"{function}() has no {name}=. {SPELLINGS[f'{name}=']}")
