"""Looking inside a scikit-learn estimator: its steps, its searches and its frozen parts."""

from __future__ import annotations

from typing import Any

import numpy as np

from predconf._base import Array, PredconfError, warn


def steps_of(model: Any, searched: bool = True) -> list[Any]:
    """Its steps, out of any pipelines, and with `searched` out of fitted parameter searches."""
    from sklearn.pipeline import Pipeline

    if isinstance(model, Pipeline):
        return [inner for _, step in model.steps for inner in steps_of(step, searched)]
    if searched and hasattr(model, "best_estimator_"):
        return steps_of(model.best_estimator_)
    return [] if model is None or isinstance(model, str) else [model]


def estimator_name(estimator: Any) -> str:
    return " + ".join(type(step).__name__ for step in steps_of(estimator, False))


def _distribution_name(values: Any) -> str:
    return str(getattr(getattr(values, "dist", values), "name", "a distribution"))


def _grid_of(search: Any) -> str:
    grid = getattr(search, "param_grid", None) or search.param_distributions
    items = [item for part in (grid if isinstance(grid, list) else [grid]) for item in part.items()]
    lists = (
        f"{name} in {{{', '.join(f'{x:g}' if isinstance(x, float) else str(x) for x in values)}}}"
        if np.iterable(values)
        else f"{name} drawn from {_distribution_name(values)}"
        for name, values in items
    )
    return "; ".join(lists)


def describe_estimator(estimator: Any) -> str:
    """For a methods paragraph: each step with its settings, and each search with its grid."""

    def describe(step: Any) -> str:
        if not hasattr(step, "param_grid") and not hasattr(step, "param_distributions"):
            return " ".join(repr(step).split())
        inner = (
            f"{5 if step.cv is None else step.cv}-fold"
            if isinstance(step.cv, int | None)
            else step.cv
        )
        return (
            f"{describe_estimator(step.estimator)}, tuned within each training set by "
            f"{type(step).__name__} ({inner}; {_grid_of(step)})"
        )

    return " + ".join(map(describe, steps_of(estimator, False)))


def checked_estimator(estimator: Any) -> Any:
    """A copy that gives one score for each class."""
    from sklearn.base import clone
    from sklearn.frozen import FrozenEstimator

    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise PredconfError(
            f"estimator must be a scikit-learn estimator, such as Ridge(); got {estimator!r}."
        )
    if isinstance(steps_of(estimator, False)[-1], FrozenEstimator):
        raise PredconfError(
            "A FrozenEstimator is not trained in the folds, so this is no cross-validation. If it "
            "never saw these rows, give its predictions to ols or logit."
        )
    estimator = clone(estimator)
    options = estimator.get_params()
    return estimator.set_params(
        **{x: "ovr" for x in options if x.endswith("decision_function_shape")}
    )


def warn_if_frozen(estimator: Any) -> None:
    from sklearn.frozen import FrozenEstimator

    if any(isinstance(x, FrozenEstimator) for x in estimator.get_params().values()):
        warn(
            "A FrozenEstimator is not trained in the folds. If it was fitted on these rows' "
            "outcomes, they leak into every prediction, and the p-value is too small."
        )


def with_inner_groups(estimator: Any, target: Array, groups: Array | None) -> Any:
    """An unfitted copy, whose inner splitters that need groups have those of the training rows."""
    from sklearn.base import clone

    fresh = clone(estimator)
    if groups is None:
        return fresh
    inner = {
        name: list(value.split(np.zeros(len(groups)), target, groups))
        for name, value in fresh.get_params().items()
        if name.rpartition("__")[2] == "cv"
        and hasattr(value, "get_metadata_routing")
        and value.get_metadata_routing().consumes("split", ["groups"])
    }
    return fresh.set_params(**inner)
