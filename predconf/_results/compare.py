"""This module asks which of several predictions on the same rows adds most to the confounds."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from predconf._analyses.bootstrap import check_enough_resamples
from predconf._analyses.concluded_fit import ConcludedFit
from predconf._base import Array, PredconfError, check_level
from predconf._core.arguments import (
    Censoring,
    Column,
    CovType,
    Data,
    Expect,
    FamilyChoice,
    LinkName,
    ManyColumns,
    Missing,
    Seed,
    WeightType,
)
from predconf._core.calls import OF_FIT, Call
from predconf._core.parallel import check_jobs, check_resamples, progress, resolve_seed
from predconf._core.parameters import with_shared_parameters
from predconf._design.columns import read_columns
from predconf._design.table import Table
from predconf._model.analysis import Analysis
from predconf._model.confound_model import ConfoundModel
from predconf._model.nested_fits import NestedFits
from predconf._model.placeholder import PRED, with_pred
from predconf._model.request import OF_MODEL, Request
from predconf._model.subset import on_subset
from predconf._outcomes.registry import choose_family
from predconf._present.text.measures import warn_of_flags
from predconf._present.text.sentences import warn_of
from predconf._results.comparison import ComparisonResults, compare_fits
from predconf._results.concluding import concluded_fit
from predconf._results.results import Results
from predconf._results.settings import settings_for

_MAX_MODELS = 50


@with_shared_parameters
def compare(
    formula: str | Mapping[str, Results] | Sequence[Results],
    data: Data | None = None,
    predictions: ManyColumns | None = None,
    *,
    family: FamilyChoice | None = None,
    n_resamples: int = 1999,
    confidence_level: float = 0.95,
    groups: Column | None = None,
    cov_type: CovType | None = None,
    rng: Seed | None = None,
    n_jobs: int | None = None,
    link: LinkName | None = None,
    event: Hashable | None = None,
    cause: Hashable | None = None,
    weights: Column | None = None,
    offset: Column | None = None,
    missing: Missing | None = None,
    context: Mapping[str, object] | None = None,
    weight_type: WeightType | None = None,
    strata: Column | None = None,
    folds: Column | bool | None = None,
    repeats: Column | None = None,
    expect: Expect | None = None,
    imputations: Column | None = None,
    time: Column | bool | None = None,
    horizon: float | None = None,
    prevalence: float | None = None,
    censoring: Censoring | None = None,
    subset: Column | None = None,
    training: Data | None = None,
    correct: bool | None = None,
) -> ComparisonResults:
    """Ask which of several predictions adds most to the confounds.

    They are compared on the rows that all of them have, by a paired bootstrap. Each is checked and
    corrected as if it were fitted alone. For more than 50 predictions, use `screen`.

    :param formula: the model, such as ``"y ~ pred + age"``, where ``pred`` stands for each
        prediction in turn. Or give results that were fitted with one formula on the same rows, as
        in ``compare({"svm": first, "forest": second})``, and leave out `data` and the arguments of
        the model.
    :param predictions: a list of column names, or a data frame, dict or array with a column for
        each prediction. For predictions of several columns, such as class probabilities, give lists
        of names in a dict: ``{"A": ["a1", "a2", "a3"], "B": ["b1", "b2", "b3"]}``.
    :param n_resamples: the number of bootstrap resamples, which all predictions share.
    :returns: `ComparisonResults`, with each prediction's increment and the differences between
        them.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> formula = "progression ~ pred + age"
    >>> results = pc.compare(formula, data, ["pred", "bp"], n_resamples=99, rng=0)
    >>> results.to_frame()["delta"].round(3).to_dict()
    {'pred': 0.288, 'bp': 0.11}
    """
    arguments = dict(locals())
    count = check_resamples(n_resamples)
    seed = resolve_seed(rng)
    level = check_level("confidence_level", confidence_level)
    check_enough_resamples(count, level)
    check_jobs(n_jobs)
    if isinstance(formula, str):
        request = on_subset(Request.read(Call("compare"), arguments), subset)
        analyses = _fit_each(request, predictions)
    else:
        given = _paired_results(formula)
        analyses = {name: results._analysis for name, results in given.items()}
        for analysis in analyses.values():
            _check_agreement(analysis.first, arguments)
    settings = settings_for(next(iter(analyses.values())), prevalence, horizon, None, censoring)
    fits = {
        name: ConcludedFit.of(analysis, n_jobs)
        if isinstance(formula, str)
        else concluded_fit(given[name])
        for name, analysis in progress(analyses.items(), "Conclusions")
    }
    results = compare_fits(fits, count, level, seed, n_jobs, settings)
    warn_of_flags(results._flags)
    return results


def _check_agreement(fitted: NestedFits, arguments: Mapping[str, Any]) -> None:
    """Refuse an argument of the model that differs from what the results were fitted with."""
    family = arguments["family"]
    agrees = {
        "family": family is not None
        and choose_family(family).name == fitted.confound_model.family.name,
        "expect": arguments["expect"]
        == ("positive" if fitted.options.expected_sign > 0 else "negative"),
        "missing": arguments["missing"] == "drop",
        "correct": arguments["correct"] is fitted.options.correct,
    }
    for name in ("data", "predictions", "subset", "training", *OF_MODEL, *OF_FIT):
        if arguments.get(name) is not None and not agrees.get(name):
            raise PredconfError(
                f"Results bring their own data and model, so compare cannot use {name}=. Give "
                "compare those alone, or fit them again with it."
            )


def _check_number(models: Mapping[Any, Any]) -> None:
    if not 2 <= len(models) <= _MAX_MODELS:
        raise PredconfError(
            f"compare takes 2 to {_MAX_MODELS} predictions; got {len(models):,}. For one, use "
            "ols() or glm(); for more, use screen()."
        )


def _paired_results(results: Any) -> Mapping[Any, Results]:
    """Name the results, and refuse those that differ in more than their prediction."""
    if isinstance(results, list | tuple):
        results = {f"model {place + 1}": result for place, result in enumerate(results)}
    if not isinstance(results, Mapping) or not all(
        isinstance(result, Results) for result in results.values()
    ):
        raise PredconfError("compare takes a formula, data and predictions, or a dict of results.")
    _check_number(results)
    analyses = {name: result._analysis for name, result in results.items()}
    first, *others = analyses.values()
    for other in others:
        pairs = list(zip(first.nested_fits, other.nested_fits, strict=False))
        if len(first.nested_fits) != len(other.nested_fits) or not all(
            _alike(*pair) for pair in pairs
        ):
            raise PredconfError(
                "These results differ in their rows, outcome, weights, confounds, groups, repeats "
                "or imputations, so they cannot be paired. Fit each on the same data and formula."
            )
    return results


def _alike(first: Any, second: Any) -> bool:
    """Say whether two fits share their rows, outcome, dependence and confound model."""

    def traits(fits: Any) -> list[Any]:
        labels = [fits.outcome.words.model, fits.options.side]
        return [labels, fits.outcome.y, fits.outcome.weights, fits.design.used]

    if not first.dependence.is_like(second.dependence):
        return False
    if not all(map(np.array_equal, traits(first), traits(second))):
        return False
    return bool(np.allclose(first.baseline.fit.eta, second.baseline.fit.eta, rtol=1e-6, atol=1e-9))


def _fit_each(request: Request, predictions: Any) -> dict[Any, Analysis]:
    """Fit each prediction on the rows that all of them have, with one confound model."""
    models = _read_models(predictions, request.table)
    is_missing = {name: np.isnan(values).any(axis=0) for name, values in models.items()}
    for name in (
        label for label in models if is_missing[label].any() and request.missing == "raise"
    ):
        raise PredconfError(f'Missing values in {name!r}. Fill them, or use missing="drop".')
    complete = ~np.any(list(is_missing.values()), axis=0)
    analyses: dict[Any, Analysis] = {}
    first: ConfoundModel | None = None
    for name, values in models.items():
        try:
            confound_model = request.with_columns(values, range(1, len(values) + 1)).confound_model(
                None if complete.all() else complete
            )
        except PredconfError as error:
            # A fault of the formula is not this prediction's.
            request.with_values().confound_model()
            raise PredconfError(f"With {name!r} as pred: {error}") from error
        design = confound_model.design
        # Learners are fitted to the training rows' confounds once, for all the predictions.
        request = replace(request, training=None)
        if first and first.design.trained:
            design = design.with_trained(first.design.trained_columns, first.design.training_rows)
        dropped = {
            label: n
            for label, n in design.dropped.items()
            if label not in (PRED, *design.prediction)
        }
        dropped |= {str(label): int(rows.sum()) for label, rows in is_missing.items() if rows.any()}
        confound_model = (first or confound_model).with_prediction_of(
            design.described(with_pred(request.formula), dropped)
        )
        analyses[name] = request.analysis(confound_model)
        warn_of(analyses[name].fit_warnings, request.call, f"With {name!r} as pred: ")
        first = first or confound_model
    return analyses


def _read_models(predictions: Any, table: Table) -> dict[Any, Array]:
    """Return each prediction's (columns, rows) values, by its name."""

    def names_columns(value: Any) -> bool:
        return isinstance(value, str) or (
            isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
        )

    if isinstance(predictions, Mapping) and any(
        isinstance(result, Results) for result in predictions.values()
    ):
        raise PredconfError("Results bring their own data and model, so give compare those alone.")
    if isinstance(predictions, Mapping) and all(map(names_columns, predictions.values())):
        read = {name: read_columns(columns, table) for name, columns in predictions.items()}
        models = {name: columns.values for name, columns in read.items()}
        reasons = [reason for columns in read.values() for reason in columns.unreadable.values()]
    else:
        columns = read_columns(predictions, table)
        if not columns.names.is_unique:
            raise PredconfError("Two predictions have the same name. Rename one.")
        models = dict(zip(columns.names, columns.values[:, None], strict=True))
        reasons = list(columns.unreadable.values())
    if reasons:
        raise PredconfError(reasons[0])
    _check_number(models)
    return models
