"""This module holds the constructors, such as `ols`, which bind a formula to data."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Literal, TypeVar

from predconf._core.arguments import Column, Data, FamilyChoice, LinkName, Missing, WeightType
from predconf._core.calls import Call
from predconf._core.parameters import with_shared_parameters
from predconf._model.request import Request
from predconf._model.subset import on_subset
from predconf._results.model import Model
from predconf._results.spellings import with_spellings

_Function = TypeVar("_Function", bound=Callable[..., Model])
#: The constructors by name, so that `Results.update` can repeat a call.
BY_NAME: dict[str, Callable[..., Model]] = {}


def _constructor(function: _Function) -> _Function:
    """Complete a constructor's help, add hints for R's and statsmodels' arguments, and list it."""
    function = with_spellings(with_shared_parameters(function))
    BY_NAME[function.__name__] = function
    return function


def _model(function: str, family: Any, arguments: Mapping[str, Any]) -> Model:
    """Make a model from a constructor's own `arguments`. Only `glm` names its family in a call."""
    request = Request.read(Call(function), {**arguments, "family": family})
    # Copies are kept for update(), as the user may change the originals.
    given = {name: copy(value) for name, value in arguments.items() if name != "data"}
    given["data"] = request.table.snapshot
    request = on_subset(request, arguments["subset"])
    call = request.call
    if function != "glm":
        call = Call(
            function, {name: text for name, text in call.options.items() if name != "family"}
        )
    if function == "logit":  # proportions need glm, so that no score is mistaken for one
        request = replace(request, family=replace(request.family, proportions=False))
    return Model(request.confound_model(), call, given)


@_constructor
def ols(
    formula: str,
    data: Data,
    *,
    prediction: str | Sequence[str] = "pred",
    subset: Column | None = None,
    missing: Missing = "drop",
    weights: Column | None = None,
    weight_type: WeightType | None = None,
    offset: Column | None = None,
    context: Mapping[str, object] | None = None,
    training: Data | None = None,
) -> Model:
    """Set up a linear model, to ask how much of a continuous outcome a prediction explains.

    The results split the outcome's variance into what the prediction shares with the confounds and
    what it adds to them, and test that increment. A term such as ``s(age)`` adjusts for a curve.

    :returns: a `Model`. Call its ``fit()`` to get the `Results`.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> results = pc.ols("progression ~ pred + age + sex + bmi", data).fit()
    >>> results.partition.round(3).to_dict()
    {'prediction': 0.165, 'shared': 0.159, 'confounds': 0.139, 'unexplained': 0.537}
    >>> results.test()
    t test: t(216) = 8.145, p = 3.021e-14
    """
    return _model("ols", "gaussian", locals())


@_constructor
def glm(
    formula: str,
    data: Data,
    *,
    family: FamilyChoice = "gaussian",
    link: LinkName | None = None,
    event: Hashable | None = None,
    cause: Hashable | None = None,
    prediction: str | Sequence[str] = "pred",
    subset: Column | None = None,
    missing: Missing = "drop",
    weights: Column | None = None,
    weight_type: WeightType | None = None,
    offset: Column | None = None,
    context: Mapping[str, object] | None = None,
    training: Data | None = None,
) -> Model:
    """Set up a model of any kind of outcome, to ask what a prediction adds to the confounds.

    Use it for counts, proportions and positive amounts, or for a link other than the usual one. The
    other outcomes have shorter names too, such as `ols`, `logit` and `coxph`.

    :param weights: each row's weight, as a column name or an array. For a binomial proportion, it
        is the number of trials. `weight_type` gives it another meaning.
    :returns: a `Model`. Call its ``fit()`` to get the `Results`.

    >>> import predconf as pc
    >>> data = pc.simulate.situation("plain", family="poisson", effect=0.5, rng=0)
    >>> results = pc.glm("y ~ pred + age + sex + site", data, family="poisson").fit()
    >>> results.effect.round(2)  # rate ratios
              estimate   low  high
    per_sd        1.54  1.30  1.84
    per_unit      1.37  1.21  1.56
    """
    return _model("glm", family, locals())


@_constructor
def logit(
    formula: str,
    data: Data,
    *,
    event: Hashable | None = None,
    prediction: str | Sequence[str] = "pred",
    subset: Column | None = None,
    missing: Missing = "drop",
    weights: Column | None = None,
    weight_type: WeightType | None = None,
    offset: Column | None = None,
    context: Mapping[str, object] | None = None,
    training: Data | None = None,
) -> Model:
    """Set up a logistic model, to ask what a prediction adds for an outcome with two values.

    The results split the deviance, and give the prediction's odds ratio, adjusted for the
    confounds. If the prediction is a probability, write it as ``logit(pred)`` in the formula.

    :returns: a `Model`. Call its ``fit()`` to get the `Results`.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> data["worse"] = data["progression"] > 150
    >>> results = pc.logit("worse ~ pred + age + bmi", data).fit()
    >>> results.effect.round(2)  # odds ratios
              estimate   low  high
    per_sd        2.96  2.00  4.39
    per_unit      1.02  1.01  1.03
    """
    return _model("logit", "binomial", locals())


@_constructor
def mnlogit(
    formula: str,
    data: Data,
    *,
    prediction: str | Sequence[str] = "pred",
    subset: Column | None = None,
    missing: Missing = "drop",
    weights: Column | None = None,
    weight_type: WeightType | None = None,
    context: Mapping[str, object] | None = None,
    training: Data | None = None,
) -> Model:
    """Set up a multinomial model, to ask what a prediction adds for an outcome of several classes.

    The classes have no order; for grades, use `ordinal`.

    :param prediction: the name of the column that holds the prediction. For a classifier's
        probabilities, give a list of their columns, and use each of them in the formula.
    :returns: a `Model`. Call its ``fit()`` to get the `Results`.

    >>> import predconf as pc
    >>> data = pc.simulate.situation("plain", rng=0)
    >>> pc.mnlogit("site ~ pred + age + sex", data).fit().test()
    likelihood-ratio test: χ²(3) = 34.79, p = 1.35e-07
    """
    return _model("mnlogit", "multinomial", locals())


@_constructor
def ordinal(
    formula: str,
    data: Data,
    *,
    link: Literal["logit", "probit"] = "logit",
    prediction: str | Sequence[str] = "pred",
    subset: Column | None = None,
    missing: Missing = "drop",
    weights: Column | None = None,
    weight_type: WeightType | None = None,
    offset: Column | None = None,
    context: Mapping[str, object] | None = None,
    training: Data | None = None,
) -> Model:
    """Set up a cumulative model, to ask what a prediction adds for an outcome of ordered grades.

    Grades are ordered categories, given as numbers or as an ordered categorical. A positive effect
    means a higher grade.

    :param link: ``"logit"`` gives the proportional odds model, and ``"probit"`` the ordered probit.
    :returns: a `Model`. Call its ``fit()`` to get the `Results`.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> data["grade"] = data["progression"] // 100
    >>> results = pc.ordinal("grade ~ pred + age + bmi", data).fit()
    >>> results.effect.round(2)  # odds ratios of a higher grade
              estimate   low  high
    per_sd        2.44  1.78  3.33
    per_unit      1.02  1.01  1.02
    """
    return _model("ordinal", "ordinal", locals())


@_constructor
def coxph(
    formula: str,
    data: Data,
    *,
    cause: Hashable | None = None,
    prediction: str | Sequence[str] = "pred",
    subset: Column | None = None,
    missing: Missing = "drop",
    weights: Column | None = None,
    weight_type: WeightType | None = None,
    offset: Column | None = None,
    context: Mapping[str, object] | None = None,
    training: Data | None = None,
) -> Model:
    """Set up Cox's model, to ask what a prediction adds for the time to an event.

    Tied times are handled by Efron's rule, as in R. A positive effect means an earlier event.

    :param formula: the model in R's notation, such as ``"Surv(time, event) ~ pred + s(age) +
        strata(site)"``. For late entry, write ``Surv(start, stop, event)``. The terms that use the
        prediction are tested together, and all others are confounds.
    :param cause: where events compete, the value of the status whose hazard is modelled. A censored
        time has the status 0, or a factor's first level. Risks at a horizon then allow for the
        other causes, each of which gets a model with the same terms.
    :returns: a `Model`. Call its ``fit()`` to get the `Results`.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> data["time"], data["event"] = 400 - data["progression"], data.index % 3 > 0
    >>> results = pc.coxph("Surv(time, event) ~ pred + age + bmi", data).fit()
    >>> results.effect.round(2)  # hazard ratios
              estimate   low  high
    per_sd        1.97  1.60  2.41
    per_unit      1.01  1.01  1.02
    """
    return _model("coxph", "cox", locals())


@_constructor
def finegray(
    formula: str,
    data: Data,
    *,
    cause: Hashable | None = None,
    prediction: str | Sequence[str] = "pred",
    subset: Column | None = None,
    missing: Missing = "drop",
    weights: Column | None = None,
    weight_type: WeightType | None = None,
    offset: Column | None = None,
    context: Mapping[str, object] | None = None,
    training: Data | None = None,
) -> Model:
    """Set up Fine and Gray's model, to ask what a prediction adds where events compete.

    It models who will have the event, when another event can rule it out. Its coefficients and
    robust errors are those of R's ``cmprsk::crr``. Its test is a robust score test, and assumes
    that censoring does not depend on the prediction, which `Results.diagnose` checks.

    :param formula: the model in R's notation, such as ``"Surv(time, status) ~ pred + s(age) +
        strata(site)"``. The terms that use the prediction are tested together, and all others are
        confounds. A positive effect means a higher cumulative incidence.
    :param cause: the value of the status that is the event of interest; it must be given. A
        censored time has the status 0, or a factor's first level. All other values compete.
    :returns: a `Model`. Call its ``fit()`` to get the `Results`.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> data["time"], data["status"] = 400 - data["progression"], data.index % 3
    >>> results = pc.finegray("Surv(time, status) ~ pred + age", data, cause=1).fit()
    >>> results.test().method
    'robust score test'
    """
    return _model("finegray", "finegray", locals())


@_constructor
def clogit(
    formula: str,
    data: Data,
    *,
    event: Hashable | None = None,
    prediction: str | Sequence[str] = "pred",
    subset: Column | None = None,
    missing: Missing = "drop",
    weights: Column | None = None,
    weight_type: WeightType | None = None,
    offset: Column | None = None,
    context: Mapping[str, object] | None = None,
    training: Data | None = None,
) -> Model:
    """Set up a conditional logistic model, to ask what a prediction adds within matched sets.

    Each case is compared only with its own controls, so whatever they were matched on is adjusted
    for.

    :param formula: the model in R's notation, with the sets in ``strata()``, such as ``"case ~ pred
        + age + strata(pair)"``. The terms that use the prediction are tested together, and all
        others are confounds.
    :returns: a `Model`. Call its ``fit()`` to get the `Results`.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> data["case"], data["block"] = data["progression"] > 150, data.index % 20
    >>> results = pc.clogit("case ~ pred + bmi + strata(block)", data).fit()
    >>> results.effect.round(2)  # odds ratios
              estimate   low  high
    per_sd        2.95  1.94  4.48
    per_unit      1.02  1.01  1.03
    """
    return _model("clogit", "clogit", locals())
