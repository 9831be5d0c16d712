"""The model constructors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from predconf._core.calls import Call
from predconf._model.request import Request
from predconf._results.model import Model


def _model(function: str, family: Any, arguments: Mapping[str, Any]) -> Model:
    """`arguments` are the constructor's own. Only `glm` names its family in a call."""
    request = Request.read(Call(function), {**arguments, "family": family})
    call = request.call
    if function != "glm":
        call = Call(function, {x: text for x, text in call.options.items() if x != "family"})
    if function == "logit":  # shares of trials need glm, so that no score is read as one
        request = replace(request, family=replace(request.family, proportions=False))
    return Model(request.setup(), call)


def ols(
    formula: str,
    data: Any,
    *,
    prediction: str | Sequence[str] = "pred",
    missing: str = "drop",
    weights: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    context: Mapping[str, Any] | None = None,
) -> Model:
    """A linear or additive model of a continuous outcome.

    :param formula: such as ``"y ~ pred + s(age) + site"``. Terms that use the prediction are
        tested together; all others are confounds.
    :param data: a pandas or polars data frame, or a dict of arrays.
    :param prediction: the column or columns that hold the prediction.
    :param missing: ``"drop"`` incomplete rows, or ``"raise"``.
    :param weights: a column name or array.
    :param weight_type: ``"precision"`` (the default: inverse variances, as in R's ``lm``),
        ``"frequency"`` (each row stands for so many people) or ``"sampling"`` (a survey's).
    :param offset: a column name or array, on the scale of the link.
    :param context: outside objects that the formula may use, by name.
    """
    return _model("ols", "gaussian", locals())


def glm(
    formula: str,
    data: Any,
    *,
    family: Any = "gaussian",
    link: str | None = None,
    event: Any = None,
    cause: Any = None,
    prediction: str | Sequence[str] = "pred",
    missing: str = "drop",
    weights: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    context: Mapping[str, Any] | None = None,
) -> Model:
    """A generalised linear or additive model of the outcome. See `ols` for the rest.

    :param family: ``"gaussian"``, ``"binomial"``, ``"quasibinomial"``, ``"poisson"``,
        ``"quasipoisson"``, ``"negbin"``, ``"gamma"``, ``"multinomial"``, ``"ordinal"``, ``"cox"``,
        ``"finegray"``, ``"clogit"``, or a statsmodels family object.
    :param link: such as ``"probit"``, ``"cloglog"`` or ``"log"``. The default is R's.
    :param event: as in `logit`.
    :param cause: as in `coxph`.
    :param weights: prior weights; for a binomial proportion, the number of trials.
    """
    return _model("glm", family, locals())


def logit(
    formula: str,
    data: Any,
    *,
    event: Any = None,
    prediction: str | Sequence[str] = "pred",
    missing: str = "drop",
    weights: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    context: Mapping[str, Any] | None = None,
) -> Model:
    """A logistic model of an outcome with two values. See `ols` for the other arguments.

    :param event: the value whose probability is modelled. The default is the later level.
    """
    return _model("logit", "binomial", locals())


def mnlogit(
    formula: str,
    data: Any,
    *,
    prediction: str | Sequence[str] = "pred",
    missing: str = "drop",
    weights: Any = None,
    weight_type: str | None = None,
    context: Mapping[str, Any] | None = None,
) -> Model:
    """A multinomial logistic model of several classes. See `ols` for the arguments.

    Name a decoder's probability columns in `prediction`, and use each in the formula.
    """
    return _model("mnlogit", "multinomial", locals())


def ordinal(
    formula: str,
    data: Any,
    *,
    link: str = "logit",
    prediction: str | Sequence[str] = "pred",
    missing: str = "drop",
    weights: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    context: Mapping[str, Any] | None = None,
) -> Model:
    """A cumulative model of ordered grades. See `glm` for the other arguments.

    The order is that of the numbers, or of an ordered categorical. A positive effect means a
    higher grade.

    :param link: ``"logit"`` (proportional odds) or ``"probit"``.
    """
    return _model("ordinal", "ordinal", locals())


def coxph(
    formula: str,
    data: Any,
    *,
    cause: Any = None,
    prediction: str | Sequence[str] = "pred",
    missing: str = "drop",
    weights: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    context: Mapping[str, Any] | None = None,
) -> Model:
    """Cox's model of a time to an event, with Efron's rule for ties. See `glm` for the arguments.

    :param formula: such as ``"Surv(time, event) ~ pred + s(age) + strata(site)"``, or with
        ``Surv(start, stop, event)``. A positive effect means an earlier event.
    :param cause: where events compete, the value of the status whose hazard is modelled. A censored
        time has the status 0, or a factor's first level. Risks at a horizon then allow for the
        other causes, each of which gets a model with the same terms.
    """
    return _model("coxph", "cox", locals())


def finegray(
    formula: str,
    data: Any,
    *,
    cause: Any = None,
    prediction: str | Sequence[str] = "pred",
    missing: str = "drop",
    weights: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    context: Mapping[str, Any] | None = None,
) -> Model:
    """Fine and Gray's model of who will have an event, where other events can rule it out.

    Its coefficients and robust errors are those of R's ``cmprsk::crr``. Its test is a robust
    score test, and assumes that censoring does not follow the prediction, which `diagnose` checks.
    See `glm` for the other arguments.

    :param formula: such as ``"Surv(time, status) ~ pred + s(age) + strata(site)"``. A positive
        effect means a higher cumulative incidence.
    :param cause: the value of the status that is the event of interest; it must be given. A
        censored time has the status 0, or a factor's first level. All other values compete.
    :returns: a `Model`, whose ``fit()`` gives the results.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> data["time"], data["status"] = 400 - data["progression"], data.index % 3
    >>> results = pc.finegray("Surv(time, status) ~ pred + age", data, cause=1).fit()
    >>> results.test().method
    'robust score test'
    """
    return _model("finegray", "finegray", locals())


def clogit(
    formula: str,
    data: Any,
    *,
    event: Any = None,
    prediction: str | Sequence[str] = "pred",
    missing: str = "drop",
    weights: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    context: Mapping[str, Any] | None = None,
) -> Model:
    """Conditional logistic regression for matched sets. See `logit` for the other arguments.

    :param formula: such as ``"case ~ pred + age + strata(set)"``.
    """
    return _model("clogit", "clogit", locals())
