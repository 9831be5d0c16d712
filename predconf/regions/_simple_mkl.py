"""This module solves SimpleMKL (Rakotomamonjy, Bach, Canu and Grandvalet, 2008) for linear kernels.

J(d) is the optimal value of the SVM with the kernel Σ d_m K_m. It is convex, and is minimised over
the simplex by reduced-gradient descent.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from predconf._base import Array

_NARROW = 32  # up to this many features, a kernel is cheaper to compute again than to keep
_LINE_STEPS = 20
_FLAT = 0.3  # the line search ends once the slope has shrunk to this share
_NEGLIGIBLE = 1e-12
_ENTRIES_FOR_EACH = 4  # kernels that may enter, for each that is to stay


class Kernels:
    """This holds one linear kernel for each set of columns of X."""

    def __init__(self, X: Array, members: Sequence[Array]) -> None:
        self._X = X
        self._members = members
        self.size = len(members)
        self._owner = np.full(X.shape[1], self.size)
        for number, columns in enumerate(members):
            self._owner[columns] = number
        self._kept = {
            number: X[:, columns] @ X[:, columns].T
            for number, columns in enumerate(members)
            if len(columns) > _NARROW
        }
        self._narrow = ~np.isin(self._owner, list(self._kept))

    def among(self, chosen: Array) -> Kernels:
        return Kernels(self._X, [self._members[number] for number in chosen])

    def combine(self, weights: Array) -> Array:
        """Give the weighted sum of the kernels."""
        by_column = np.append(weights, 0)[self._owner] * self._narrow
        X = self._X[:, by_column != 0]
        total = X * by_column[by_column != 0] @ X.T
        for number, kernel in self._kept.items():
            if weights[number]:
                total += weights[number] * kernel
        return total

    def norms(self, duals: Array) -> Array:
        """Give Σ β' K_m β for each kernel, summed over the rows β of `duals`."""
        squares = ((duals @ self._X) ** 2).sum(axis=0)
        return np.bincount(self._owner, squares, self.size + 1)[:-1]


@dataclass(frozen=True)
class Solution:
    """A solution is the SVM at some kernel weights, with J and its gradient there."""

    weights: Array
    duals: Array  # (problems, rows): y_i α_i, or α_i − α_i* in regression
    intercepts: Array
    objective: float
    gradient: Array

    @property
    def gap(self) -> float:
        """This is the relative duality gap. It covers all kernels, so one of weight zero can
        return.
        """
        gap = self.weights @ self.gradient - self.gradient.min()
        return float(gap / self.objective) if self.objective > 0 else 0.0


@dataclass(frozen=True)
class Problem:
    """A problem is some SVMs, one for each row of `targets`, that share the kernel weights.

    Their objectives add up to J.
    """

    kernels: Kernels
    targets: Array  # ±1 for classes
    svm: Any  # takes a precomputed kernel

    def at(self, weights: Array) -> Solution:
        """Fit the SVMs at these kernel weights."""
        kernel = self.kernels.combine(weights)
        duals = np.zeros(self.targets.shape)
        intercepts = np.zeros(len(self.targets))
        for number, target in enumerate(self.targets):
            fitted = self.svm.fit(kernel, target)
            duals[number, fitted.support_] = fitted.dual_coef_[0]
            intercepts[number] = fitted.intercept_[0]
        gradient = -self.kernels.norms(duals) / 2
        linear = np.sum(duals * self.targets) - self.svm.epsilon * np.abs(duals).sum()
        return Solution(weights, duals, intercepts, linear + weights @ gradient, gradient)

    def _moved(self, start: Solution, direction: Array, step: float) -> Solution:
        weights = start.weights + step * direction
        weights[weights < _NEGLIGIBLE] = 0
        return self.at(weights / weights.sum())

    def _descend(self, best: Solution) -> Solution:
        """Follow one gradient, dropping each kernel whose weight reaches zero, while J falls."""
        largest = best.weights.argmax()
        direction = best.gradient[largest] - best.gradient
        while True:
            direction[(best.weights == 0) & (direction < 0)] = 0
            direction[largest] = 0
            direction[largest] = -direction.sum()
            falling = direction < 0
            if direction @ best.gradient >= 0 or (best.weights[falling] == 0).any():
                return best
            longest = np.min(best.weights[falling] / -direction[falling])
            edge = self._moved(best, direction, longest)
            if direction @ edge.gradient > 0:
                return self._line_search(best, edge, direction, longest)
            best = edge

    def _line_search(
        self, start: Solution, edge: Solution, direction: Array, longest: float
    ) -> Solution:
        """Bracket the zero of the slope, which every SVM fit gives for free."""
        first = direction @ start.gradient
        steps = [0.0, longest]
        slopes = [first, direction @ edge.gradient]
        best = min(start, edge, key=lambda solution: solution.objective)
        for _ in range(_LINE_STEPS):
            share = np.clip(slopes[0] / (slopes[0] - slopes[1]), 0.1, 0.9)
            step = steps[0] + share * (steps[1] - steps[0])
            trial = self._moved(start, direction, step)
            slope = direction @ trial.gradient
            best = min(best, trial, key=lambda solution: solution.objective)
            if abs(slope) <= _FLAT * -first and best is not start:
                break
            steps[int(slope > 0)] = step
            slopes[int(slope > 0)] = slope
        return best

    def solve(self, start: Array, tol: float, max_iter: int) -> tuple[Solution, int]:
        """Minimise J, and give the solution and the number of gradients that it took."""
        best = self.at(start)
        count = 1
        while best.gap > tol and count < max_iter:
            previous = best
            best = self._descend(best)
            count += 1
            if best is previous:
                break
        return best, count

    def solve_with_few(
        self, start: Array, most: int, tol: float, max_iter: int
    ) -> tuple[Solution, int]:
        """Do what `solve` does, with at most `most` kernels. The gap is that among those kernels.

        They enter one by one. Each time the kernel along which J falls fastest is added, and the
        weights are solved for again, which may drop another.
        """
        best = self.at(start)
        weights = np.zeros(len(start))
        total = 0
        for _ in range(_ENTRIES_FOR_EACH * most):
            entering = np.where(weights > 0, np.inf, best.gradient).argmin()
            chosen = np.union1d(np.flatnonzero(weights), [entering])
            smaller = replace(self, kernels=self.kernels.among(chosen))
            inner, count = smaller.solve(weights[chosen] if total else np.ones(1), tol, max_iter)
            total += count
            weights = np.zeros(len(start))
            weights[chosen] = inner.weights
            best = replace(inner, weights=weights, gradient=-self.kernels.norms(inner.duals) / 2)
            if np.count_nonzero(weights) == most or best.gap <= tol or not weights[entering]:
                break
        rivals = np.where(weights > 0, best.gradient, 0)
        return replace(best, gradient=rivals), total
