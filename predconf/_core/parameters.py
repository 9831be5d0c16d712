"""This module holds the help on parameters that many functions share, and hands it out."""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])
_FIELD = re.compile(r"^:param (\w+):.*\n(?:    .*\n)*", re.MULTILINE)
_AFTER_FIELDS = re.compile(r"^(?=:returns?:|>>> )|\Z", re.MULTILINE)

_SHARED = {
    # The model.
    "formula": (
        'the model in R\'s notation, such as ``"y ~ pred + s(age) + site"``. The terms that use '
        "the prediction are tested together, and all others are confounds. ``s()`` fits a curve."
    ),
    "data": (
        "a pandas or polars data frame, or a dict of arrays, with the columns that the formula "
        "names. It is never changed."
    ),
    "prediction": "the name of the column that holds the prediction, or a list of several.",
    "family": (
        'the kind of outcome: ``"gaussian"`` (continuous); ``"binomial"`` or ``"quasibinomial"`` '
        '(two values, or a proportion); ``"poisson"``, ``"quasipoisson"`` or ``"negbin"`` '
        '(counts); ``"gamma"`` (positive amounts); ``"multinomial"`` (classes); ``"ordinal"`` '
        '(grades); ``"cox"`` or ``"finegray"`` (times to an event); ``"clogit"`` (matched sets); '
        "or a statsmodels family object."
    ),
    "link": (
        'the link function, such as ``"probit"``, ``"cloglog"`` or ``"log"``. The default is the '
        "one that R uses for the family."
    ),
    "event": (
        "for an outcome with two values, the value whose probability is modelled. The default is "
        'the later of the two, such as 1, True or ``"yes"``.'
    ),
    "cause": (
        "for a survival outcome with competing events, the value of the status that marks the "
        "event of interest. A censored time has the status 0, or a factor's first level."
    ),
    "missing": (
        '``"drop"`` leaves out the rows that lack a value which the model needs, and ``"raise"`` '
        "makes such a row an error."
    ),
    "weights": "each row's weight, as a column name or an array. `weight_type` says what it means.",
    "weight_type": (
        '``"precision"`` (the default) reads the weights as inverse variances, as R\'s ``lm`` '
        'does. With ``"frequency"``, each row stands for that many people. ``"sampling"`` is for '
        "a survey's weights."
    ),
    "offset": (
        "a term whose coefficient is fixed at 1, such as the log of the time at risk. It is a "
        "column name or an array, on the scale of the link."
    ),
    "context": (
        "a dict of your own values and functions that the formula may use by name, such as "
        '``{"cutoff": 65}``.'
    ),
    # The fit.
    "cov_type": (
        'how standard errors are computed. ``"nonrobust"`` gives the classical ones, and is the '
        'default for most models. ``"HC0"`` to ``"HC3"`` allow for unequal variances. '
        '``"cluster"`` is the default with `groups`, and is corrected for having few of them; '
        '``"CR0"`` leaves that correction out, and ``"CR2"`` adds it for a survey.'
    ),
    "groups": (
        "a column name or array that marks rows which belong together, such as families, one "
        "person's visits or a survey's sampling units. Tests then allow for that, and resampling "
        'keeps each group whole. Give a list of two, such as ``["person", "item"]``, for groupings '
        "that cross."
    ),
    "strata": 'a survey\'s strata, as a column name or array. It needs ``weight_type="sampling"``.',
    "folds": (
        "for predictions made by cross-validation, the column that gives each row's test fold, or "
        "True if you did not keep the folds. The test is then the one-sided fold test, which "
        "allows for the folds having trained on each other's rows."
    ),
    "repeats": (
        "where the data hold several repeats of a cross-validation, one below the other, the "
        "column that gives each row's repeat."
    ),
    "expect": (
        '``"positive"`` if the outcome should rise with the prediction, and ``"negative"`` if it '
        "should fall. It sets the side of the fold test, and which direction is reported as wrong."
    ),
    "correct": (
        "whether the conclusion applies the remedy of each check that fails. With False, it is "
        "that of the formula as typed, and the checks only raise flags."
    ),
    "subset": (
        "the rows to use, as True or False for each row, such as ``data.age > 50``, or the name of "
        "such a column. A survey keeps its whole design, and gives the other rows a weight of zero."
    ),
    "training": (
        "a table with the outcome and the confounds of the rows that trained the model. It needs "
        "no features. The confounds then learn from the same rows as the prediction did, which "
        "tells a real increment from a shape of the confounds better than the test rows can."
    ),
    "imputations": (
        "where the data hold several imputed copies, one below the other, the column that numbers "
        "them. The copies are combined by Rubin's rules. Copy 0 is taken for the original data, "
        "as SPSS, Stata and mice save them, and is left out."
    ),
    "time": (
        "for a time series, the column that gives each row's time, or True if the rows are in "
        "order of time. Tests then allow for neighbours being alike. With `groups`, the rows are "
        "a panel."
    ),
    # The follow-up analyses.
    "blocks": (
        "a column name or array, such as the site. Rows are then shuffled only within each of its "
        "levels."
    ),
    "confidence_level": "the confidence level of the intervals, between 0 and 1.",
    "horizon": (
        "for a survival outcome, the time by which the risk of an event is taken, in the units of "
        "the outcome's times."
    ),
    "prevalence": (
        "the share of the population that has the event, where the sample has more cases than "
        "that, as in a case-control study. The rows are then weighted to it."
    ),
    "threshold": (
        "the risk from which a row is called a case. It adds sensitivity, specificity, balanced "
        "accuracy and net benefit."
    ),
    "censoring": (
        'how the measures at a `horizon` allow for censored times. ``"km"`` takes censoring to '
        'depend on time alone, and ``"confounds"`` lets it depend on the confounds too. The '
        'default is ``"confounds"`` where the data show that it does, and otherwise ``"km"``.'
    ),
    "rng": (
        "a seed, or a numpy ``Generator``, which makes the random draws repeatable. By default "
        "they differ at each call."
    ),
    "n_jobs": (
        "how many workers share the work, where -1 uses every core. The default is one. The "
        "result does not depend on it."
    ),
    "ax": "the matplotlib axes to draw on. By default a new figure is made.",
}


def with_shared_parameters(function: _Function, more: Mapping[str, str] | None = None) -> _Function:
    """Complete a docstring with the shared help on each parameter that it does not describe.

    `more` is the help that one part of the package shares, and comes before the common help.
    """
    if function.__doc__ is None:  # python -OO removes docstrings
        return function
    text = inspect.cleandoc(function.__doc__) + "\n"
    documented = {field[1]: field[0] for field in _FIELD.finditer(text)}
    names = inspect.signature(function).parameters
    shared = {**_SHARED, **(more or {})}
    fields = "".join(documented.pop(name, "") or _field(name, shared.get(name)) for name in names)
    fields += "".join(documented.values())
    before, after = _AFTER_FIELDS.split(_FIELD.sub("", text), maxsplit=1)
    gap = "" if after.startswith(":") else "\n"
    function.__doc__ = f"{before.rstrip()}\n\n{fields}{gap}{after}"
    return function


@cache
def _field(name: str, text: str | None) -> str:
    """Write one wrapped ``:param:`` field, or nothing for a parameter that has no shared help."""
    if text is None:
        return ""
    field = f":param {name}: {text}"
    return textwrap.fill(field, 92, subsequent_indent="    ", break_on_hyphens=False) + "\n"
