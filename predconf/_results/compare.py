"""Several predictions on the same rows: which is better, beyond the confounds?"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from predconf._base import Array, PredconfError, check_level
from predconf._core.calls import Call
from predconf._core.parallel import check_resamples, resolve_seed
from predconf._design.columns import read_columns
from predconf._design.table import Table
from predconf._model.analysis import Analysis
from predconf._model.options import FitOptions
from predconf._model.setup import Setup
from predconf._model.specification import PRED, Specification, with_pred
from predconf._present.text.sentences import warn_of
from predconf._results.bootstrap import check_draws
from predconf._results.comparison import ComparisonResults, compare_analyses
from predconf._results.evaluated import Evaluated

_MAX_MODELS = 50


def compare(
    formula: Any,
    data: Any = None,
    predictions: Any = None,
    *,
    family: Any = "gaussian",
    n_resamples: int = 1999,
    confidence_level: float = 0.95,
    groups: Any = None,
    cov_type: str | None = None,
    rng: Any = None,
    n_jobs: int | None = None,
    link: str | None = None,
    event: Any = None,
    weights: Any = None,
    offset: Any = None,
    missing: str = "drop",
    context: Mapping[str, Any] | None = None,
    weight_type: str | None = None,
    strata: Any = None,
    folds: Any = None,
    repeats: Any = None,
    expect: str = "positive",
) -> ComparisonResults:
    """Compare predictions by what they add to the confounds, on the rows that all of them have.

    Cross-validations of one formula on the same rows are compared as they stand:
    ``compare({"svm": first, "forest": second})``. The arguments of the model and of its fit are as
    in `glm` and `Model.fit`.

    :param formula: ``pred`` stands for each prediction in turn.
    :param predictions: column names, or a data frame, dict or array of rows by columns. For a
        prediction of several columns, such as class probabilities, give a list of their names
        in a dict: ``{"A": ["a1", "a2", "a3"], "B": ["b1", "b2", "b3"]}``.
    :param n_resamples: bootstrap draws, shared by all predictions.
    :param groups: dependent rows. They are resampled whole, and make the tests cluster-robust.
    """
    count, seed = check_resamples(n_resamples), resolve_seed(rng)
    level = check_level("confidence_level", confidence_level)
    check_draws(count, level)
    model = {
        "link": link,
        "event": event,
        "weights": weights,
        "weight_type": weight_type,
        "offset": offset,
        "context": context,
    }
    fit = {
        "cov_type": cov_type,
        "groups": groups,
        "strata": strata,
        "folds": folds,
        "repeats": repeats,
    }
    if isinstance(formula, str):
        call = Call("compare").given(**fit, expect=expect)
        specification = Specification.of(call, formula, data, family, missing=missing, **model)
        analyses = _fit_each(specification, predictions, fit | {"expect": expect})
    elif any(x is not None for x in (data, predictions, *model.values(), *fit.values())):
        raise PredconfError("Results bring their own data and model, so give compare those alone.")
    else:
        analyses = _of_results(formula)
    return compare_analyses(analyses, count, level, seed, n_jobs)


def _check_number(models: Mapping[Any, Any]) -> None:
    if not 2 <= len(models) <= _MAX_MODELS:
        raise PredconfError(
            f"compare takes 2 to {_MAX_MODELS} predictions; got {len(models):,}. Try screen."
        )


def _of_results(results: Any) -> dict[Any, Analysis]:
    if isinstance(results, list | tuple):
        results = {f"model {place + 1}": x for place, x in enumerate(results)}
    if not isinstance(results, Mapping) or not all(
        isinstance(x, Evaluated) for x in results.values()
    ):
        raise PredconfError(
            "compare takes a formula, data and predictions, or a dict of cross-validation results."
        )
    _check_number(results)
    analyses = {name: x._analysis for name, x in results.items()}
    first, *others = analyses.values()
    for other in others:
        pairs = list(zip(first.evaluations, other.evaluations, strict=False))
        if len(first.evaluations) != len(other.evaluations) or not all(_alike(*x) for x in pairs):
            raise PredconfError(
                "These results differ in their rows, outcome, confounds, groups or repeats, so "
                "they cannot be paired. Cross-validate each on the same data and formula."
            )
    return analyses


def _alike(first: Any, second: Any) -> bool:
    def traits(x: Any) -> list[Any]:
        groups = x.options.groups
        labels = [x.outcome.model_name, x.options.folds is None, x.options.cov_type]
        return [labels, x.outcome.y, groups and groups.codes, x.design.used]

    if not all(map(np.array_equal, traits(first), traits(second))):
        return False
    return bool(np.allclose(first.baseline.fit.eta, second.baseline.fit.eta, rtol=1e-6, atol=1e-9))


def _fit_each(
    specification: Specification, predictions: Any, fit: dict[str, Any]
) -> dict[Any, Analysis]:
    models = _read_models(predictions, specification.table)
    gaps = {name: np.isnan(values).any(axis=0) for name, values in models.items()}
    for name in (x for x in models if gaps[x].any() and specification.missing == "raise"):
        raise PredconfError(f'Missing values in {name!r}. Fill them, or use missing="drop".')
    complete = ~np.any(list(gaps.values()), axis=0)
    analyses: dict[Any, Analysis] = {}
    first: Setup | None = None
    for name, values in models.items():
        try:
            setup = specification.with_columns(values, range(1, len(values) + 1)).setup(
                None if complete.all() else complete
            )
        except PredconfError as error:
            specification.with_values().setup()  # a fault of the formula is not this prediction's
            raise PredconfError(f"With {name!r} as pred: {error}") from error
        others = {
            x: n
            for x, n in setup.design.dropped.items()
            if x not in (PRED, *setup.design.prediction)
        }
        setup.design.dropped = others | {
            str(x): int(rows.sum()) for x, rows in gaps.items() if rows.any()
        }
        setup.design.text = with_pred(specification.formula)
        if first:
            setup.share_confound_model(first)
        analyses[name] = Analysis.of(setup, FitOptions.read(setup, **fit), specification.call)
        warn_of(analyses[name].doubts, specification.call, f"With {name!r} as pred: ")
        first = first or setup
    return analyses


def _read_models(predictions: Any, table: Table) -> dict[Any, Array]:
    def names_columns(value: Any) -> bool:
        return isinstance(value, str) or (
            isinstance(value, list | tuple) and all(isinstance(x, str) for x in value)
        )

    if isinstance(predictions, Mapping) and any(
        isinstance(x, Evaluated) for x in predictions.values()
    ):
        raise PredconfError("Results bring their own data and model, so give compare those alone.")
    if isinstance(predictions, Mapping) and all(map(names_columns, predictions.values())):
        read = {name: read_columns(columns, table) for name, columns in predictions.items()}
        models = {name: columns.values for name, columns in read.items()}
        reasons = [x for columns in read.values() for x in columns.unreadable.values()]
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
