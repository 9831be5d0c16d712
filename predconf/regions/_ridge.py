"""The default estimator, and ridge regression for many regions and permutations at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from predconf._base import Array
from predconf._crossval.plan import Plan

# Past this condition number the normal equations lose digits, and scikit-learn changes solver.
_WORST_CONDITION = 1e9


def ridge_for(plan: Plan, size: int) -> Any:
    """A penalty that grows with the number of features shrinks small and large regions alike."""
    return (RidgeClassifier if plan.problem.response.classes else Ridge)(alpha=float(size))


def default_estimator(plan: Plan, size: int) -> Any:
    return make_pipeline(StandardScaler(), ridge_for(plan, size))


def describe_estimator(estimator: Any) -> str:
    if estimator is None:
        return "a ridge model of the standardised features, with a penalty equal to their number,"
    steps = [step for _, step in getattr(estimator, "steps", [("", estimator)])]
    return " + ".join(type(step).__name__ for step in steps if hasattr(step, "fit"))


@dataclass(frozen=True)
class BatchRidge:
    """Gives what `Learner.predict` gives, paired where it can be, for regions of one size."""

    plan: Plan
    targets: Array  # (prediction columns, rows)
    standardize: bool
    alpha: float | None  # None: the region's size

    @classmethod
    def of(cls, estimator: Any, plan: Plan, X: Array, largest: int) -> BatchRidge | None:
        """None where the result would not be exactly the estimator's."""
        model = default_estimator(plan, largest) if estimator is None else estimator
        *before, last = [x for _, x in model.steps] if type(model) is Pipeline else [model]
        if type(last) not in (Ridge, RidgeClassifier) or not all(map(_standardizes, before)):
            return None
        options, response = last.get_params(), plan.problem.response
        plain = options["fit_intercept"] and not options["positive"]
        if not plain or options["solver"] not in ("auto", "cholesky", "svd"):
            return None
        alpha = options["alpha"]
        if options.get("class_weight") is not None or not isinstance(alpha, int | float):
            return None
        spread = 1.0 if before else np.nanmax(X.var(axis=0), initial=0)
        if not len(X) * largest * spread < alpha * _WORST_CONDITION:
            return None
        targets = response.y[None].astype(float)
        if type(last) is RidgeClassifier:
            count = len(response.classes)
            if any(len(np.unique(response.y[train])) != count for train, _ in plan.splits):
                return None
            codes = np.arange(count)[-plan.problem.depth :]
            targets = np.where(response.y == codes[:, None], 1.0, -1.0)
        return cls(plan, targets, bool(before), None if estimator is None else alpha)

    def predict(self, X: Array, orders: Array) -> Array:
        """For X of (regions, features, rows): (regions, orders, rounds, columns, rows)."""
        plan = self.plan
        if not plan.keeps_splits:
            return np.stack([self._predict(X[..., x], self.targets) for x in orders], axis=1)
        # Shuffling X within folds is shuffling the outcome the other way, so one fit serves all.
        depth, nobs = self.targets.shape
        places = (
            np.arange(len(orders) * depth).reshape(-1, depth, 1) * nobs + orders[:, None]
        ).ravel()
        shuffled = np.empty(len(places))
        shuffled[places] = np.tile(self.targets.ravel(), len(orders))
        fitted = self._predict(X, shuffled.reshape(-1, nobs)).reshape(len(X), -1, len(places))
        return (
            fitted.take(places, axis=2).reshape(len(X), -1, len(orders), depth, nobs).swapaxes(1, 2)
        )

    def _predict(self, X: Array, targets: Array) -> Array:
        plan, paired = self.plan, self.plan.shows_stability
        fitted = np.full((len(X), plan.rounds[-1] + 1 + paired, *targets.shape), np.nan)
        for number, (train, _) in enumerate(plan.splits):
            rounds, test = plan.asked(number, paired)
            seen, unseen = self._prepare(X.take(train, axis=-1), X.take(test, axis=-1))
            known = targets.take(train, axis=-1)
            mean = known.mean(axis=-1, keepdims=True)
            alpha = X.shape[1] if self.alpha is None else self.alpha
            values = _ridge(seen, unseen, known - mean, alpha) + mean
            fitted.swapaxes(1, 2)[:, :, rounds, test] = values
        return fitted

    def _prepare(self, seen: Array, unseen: Array) -> tuple[Array, Array]:
        mean, count = seen.mean(axis=-1, keepdims=True), seen.shape[-1]
        seen -= mean
        unseen -= mean
        if self.standardize:
            scale = np.sqrt(np.vecdot(seen, seen) / count)[..., None]
            # As in StandardScaler, a spread that is only rounding error is left unscaled.
            scale[scale <= count * np.abs(mean) * np.finfo(float).eps] = 1
            seen /= scale
            unseen /= scale
        return seen, unseen


def _standardizes(step: Any) -> bool:
    return type(step) is StandardScaler and bool(step.with_std)


def _ridge(seen: Array, unseen: Array, targets: Array, alpha: float) -> Array:
    """(regions, targets, test rows), by the cheapest order of the products."""
    _, size, rows = seen.shape
    tests = unseen.shape[-1]
    if size > rows:
        return targets @ np.linalg.solve(seen.mT @ seen + alpha * np.eye(rows), seen.mT @ unseen)
    gram = seen @ seen.mT + alpha * np.eye(size)
    if len(targets) <= tests:
        return np.linalg.solve(gram, seen @ targets.T).mT @ unseen
    solved = np.linalg.solve(gram, unseen)
    if size * (rows + tests) < rows * tests:
        return (targets @ seen.mT) @ solved
    return targets @ (seen.mT @ solved)
