"""The model constructors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from predconf._base import warn
from predconf._design.design import Design
from predconf._model.evaluation import Evaluation
from predconf._model.problem import Problem
from predconf._outcomes.response import resolve_family
from predconf._results.fixed import Results


class Model:
    """A formula bound to data. Made by `ols`, `logit`, `glm` and `mnlogit`."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.formula = problem.design.text
        self.nobs = problem.design.nobs

    def fit(self, cov_type: str = "nonrobust", groups: Any = None) -> Results:
        """Fit the null, confound, prediction and full models on the same rows.

        :param cov_type: ``"nonrobust"``, ``"HC0"`` to ``"HC3"``, or ``"cluster"``.
        :param groups: a column name or array that marks dependent rows, such as families.
            It implies ``"cluster"``, and is the default for resampling.
        """
        evaluation = Evaluation(self._problem, cov_type, groups)
        for doubt in evaluation.doubts:
            warn(doubt)
        return Results(self, evaluation)

    def __repr__(self) -> str:
        return f"<predconf model {self.formula!r} on {self.nobs:,} rows; call .fit()>"


def glm(
    formula: str,
    data: Any,
    *,
    family: Any = "gaussian",
    link: str | None = None,
    prediction: str | Sequence[str] = "pred",
    missing: str = "drop",
    weights: Any = None,
    offset: Any = None,
    context: Mapping[str, Any] | None = None,
) -> Model:
    """A generalised linear or additive model of the outcome. See `ols` for the rest.

    :param family: ``"gaussian"``, ``"binomial"``, ``"quasibinomial"``, ``"poisson"``,
        ``"quasipoisson"``, ``"gamma"``, or a statsmodels family object.
    :param link: such as ``"probit"``, ``"cloglog"`` or ``"log"``. The default is R's.
    :param weights: prior weights; for a binomial proportion, the number of trials.
    :param offset: a column name or array, on the scale of the link.
    """
    resolved = resolve_family(family, link)
    design = Design(
        formula,
        data,
        prediction=prediction,
        missing=missing,
        weights=weights,
        offset=offset,
        context=context,
    )
    return Model(Problem(design, resolved))


def ols(
    formula: str,
    data: Any,
    *,
    prediction: str | Sequence[str] = "pred",
    missing: str = "drop",
    weights: Any = None,
    context: Mapping[str, Any] | None = None,
) -> Model:
    """A linear or additive model of a continuous outcome.

    :param formula: such as ``"y ~ pred + s(age) + site"``. Terms that use the prediction are
        tested together; all others are confounds.
    :param data: a pandas or polars data frame, or a dict of arrays.
    :param prediction: the column or columns that hold the prediction.
    :param missing: ``"drop"`` incomplete rows, or ``"raise"``.
    :param weights: a column name or array of inverse-variance weights, as in R's ``lm``.
    :param context: outside objects that the formula may use, by name.
    """
    return glm(
        formula, data, prediction=prediction, missing=missing, weights=weights, context=context
    )


def logit(
    formula: str,
    data: Any,
    *,
    prediction: str | Sequence[str] = "pred",
    missing: str = "drop",
    weights: Any = None,
    context: Mapping[str, Any] | None = None,
    event: Any = None,
) -> Model:
    """A logistic model of an outcome with two values. See `ols` for the other arguments.

    :param event: the value whose probability is modelled. The default is the later level.
    """
    design = Design(
        formula, data, prediction=prediction, missing=missing, weights=weights, context=context
    )
    return Model(Problem(design, resolve_family("binomial"), event, proportions=False))


def mnlogit(
    formula: str,
    data: Any,
    *,
    prediction: str | Sequence[str] = "pred",
    missing: str = "drop",
    weights: Any = None,
    context: Mapping[str, Any] | None = None,
) -> Model:
    """A multinomial logistic model of several classes. See `ols` for the arguments.

    Name a decoder's probability columns in `prediction`, and use each in the formula.
    """
    return glm(
        formula,
        data,
        family="multinomial",
        prediction=prediction,
        missing=missing,
        weights=weights,
        context=context,
    )
