"""These functions look inside a scikit-learn estimator, and fit copies of it.

A "step" is a transformer or predictor in a pipeline. A "search" tunes hyperparameters, as
``GridSearchCV`` does.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from predconf._base import Array, PredconfError, warn

# These hand each of their parts all the rows, in order. Others, such as bagging, may not.
_KEEP_ROWS = (
    "Pipeline",
    "FeatureUnion",
    "ColumnTransformer",
    "TransformedTargetRegressor",
    "VotingClassifier",
    "VotingRegressor",
    "MultiOutputRegressor",
    "OneVsRestClassifier",
    "OutputCodeClassifier",
    "AdaBoostClassifier",
    "SelectFromModel",
    "RFE",
)


def sklearn_name(step: Any) -> str:
    """Give the name of the step's class if that class is scikit-learn's own, and otherwise ""."""
    return type(step).__name__ if type(step).__module__.startswith("sklearn.") else ""


def steps_of(model: Any, searched: bool = True) -> list[Any]:
    """List the model's steps, out of any pipelines and, with `searched`, out of fitted searches."""
    from sklearn.pipeline import Pipeline

    if isinstance(model, Pipeline):
        return [inner for _, step in model.steps for inner in steps_of(step, searched)]
    if searched and hasattr(model, "best_estimator_"):
        return steps_of(model.best_estimator_)
    return [] if model is None or isinstance(model, str) else [model]


def predictor_of(model: Any) -> Any:
    """Give the part that predicts: the last step, out of any searches and wrappers."""
    last = steps_of(model)[-1]
    for name in ("estimator_", "estimator"):
        if hasattr(inner := getattr(last, name, None), "predict"):
            return predictor_of(inner)
    return last


def _searched_values(search: Any) -> list[tuple[str, Any]]:
    """List each parameter that a search tunes, with its values or their distribution."""
    grid = getattr(search, "param_grid", None) or getattr(search, "param_distributions", {})
    return [item for part in (grid if isinstance(grid, list) else [grid]) for item in part.items()]


def parts_of(estimator: Any) -> list[Any]:
    """List the estimator, its parameters at every depth, and the values that its searches try."""
    is_estimator = hasattr(estimator, "get_params") and not isinstance(estimator, type)
    parts = [estimator, *(estimator.get_params().values() if is_estimator else ())]
    lists = [
        values for part in parts for _, values in _searched_values(part) if np.iterable(values)
    ]
    tried = [part for values in lists for value in values for part in parts_of(value)]
    return [part for part in parts + tried if not isinstance(part, type)]


def estimator_name(estimator: Any) -> str:
    return " + ".join(type(step).__name__ for step in steps_of(estimator, False))


def _distribution_name(values: Any) -> str:
    return str(getattr(getattr(values, "dist", values), "name", "a distribution"))


def _value_text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _grid_of(search: Any) -> str:
    """Describe the values that a search tries."""
    lists = (
        f"{name} in {{{', '.join(map(_value_text, values))}}}"
        if np.iterable(values)
        else f"{name} drawn from {_distribution_name(values)}"
        for name, values in _searched_values(search)
    )
    return "; ".join(lists)


def describe_estimator(estimator: Any) -> str:
    """Describe each step with its settings, and each search with its grid, for a report."""

    def describe(step: Any) -> str:
        if not hasattr(step, "param_grid") and not hasattr(step, "param_distributions"):
            return " ".join(repr(step).split())
        inner = (
            f"{5 if step.cv is None else step.cv}-fold"
            if isinstance(step.cv, int | None)
            else step.cv
        )
        scoring = f"; scoring={step.scoring!r}" if getattr(step, "scoring", None) else ""
        return (
            f"{describe_estimator(step.estimator)}, tuned within each training set by "
            f"{type(step).__name__} ({inner}; {_grid_of(step)}{scoring})"
        )

    return " + ".join(map(describe, steps_of(estimator, False)))


def checked_estimator(estimator: Any) -> Any:
    """Give a copy that scores each class once. Refuse what cannot be cross-validated."""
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
        **{name: "ovr" for name in options if name.endswith("decision_function_shape")}
    )


def warn_if_frozen(estimator: Any) -> None:
    from sklearn.frozen import FrozenEstimator

    if any(isinstance(part, FrozenEstimator) for part in estimator.get_params().values()):
        warn(
            "A FrozenEstimator is not trained in the folds. If it was fitted on these rows' "
            "outcomes, they leak into every prediction, and the p-value is too small."
        )


def _splits_groups(value: Any) -> bool:
    """Say whether the value is a splitter that needs groups, as ``GroupKFold`` does."""
    is_splitter = hasattr(value, "split") and hasattr(value, "get_metadata_routing")
    return is_splitter and bool(value.get_metadata_routing().consumes("split", ["groups"]))


def fit_copy(
    estimator: Any, X: Any, target: Array, groups: Array | None, rows: Array | None = None
) -> Any:
    """Fit a copy of the estimator, and give its inner splitters the groups of their own rows.

    `rows` are the rows' positions in the data, which a predconf scorer inside the estimator needs.
    """
    from sklearn import config_context
    from sklearn.base import clone

    fresh = clone(estimator)
    routed = {} if rows is None else {"rows": rows}
    if groups is not None and _fix_outer_splits(fresh, target, groups):
        routed["groups"] = groups
    if not routed:
        return fresh.fit(X, target)
    try:
        with config_context(enable_metadata_routing=True):
            return fresh.fit(X, target, **routed)
    except (TypeError, NotImplementedError) as error:
        part = "splitter" if rows is None else "search"
        cure = "a number of folds" if rows is None else "another scorer"
        raise PredconfError(
            f"scikit-learn cannot pass the {' and '.join(routed)} through this estimator to its "
            f"inner {part}. Give that one {cure}, or put the search around the whole estimator. "
            f"({error})"
        ) from error


def _fix_outer_splits(fresh: Any, target: Array, groups: Array) -> bool:
    """Replace each grouped splitter that sees all the rows by its splits. Say if any are left.

    A list of splits also serves the estimators that cannot pass groups on.
    """
    options = fresh.get_params()
    for name, splitter in options.items():
        *path, parameter = name.split("__")
        if parameter != "cv" or not _splits_groups(splitter):
            continue
        wrappers = [options.get("__".join(path[:depth]), fresh) for depth in range(len(path))]
        if all(sklearn_name(wrapper) in _KEEP_ROWS for wrapper in wrappers):
            splits = list(splitter.split(np.zeros(len(groups)), target, groups))
            fresh.set_params(**{name: splits})
    return any(map(_splits_groups, parts_of(fresh)))
