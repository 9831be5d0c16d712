"""This module builds covariances from clustered ones, for crossed groups and for time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from predconf._base import Array
from predconf._fit.irls import Fit
from predconf._inference.dependence.covariance import Covariance


def two_way_variances(first: Array, second: Array, cells: Array) -> Array:
    """Return V1 + V2 - V12 (Cameron, Gelbach and Miller, 2011), with V1 and V2 at least V12."""
    return np.maximum(first, cells) + np.maximum(second, cells) - cells


def two_way_matrix(first: Array, second: Array, cells: Array) -> Array:
    """Apply `two_way_variances` in every direction, which keeps the matrix positive definite."""
    total = first + second + cells
    if not np.isfinite(total).all() or not total.diagonal().all():
        return total
    scales = np.sqrt(total.diagonal())
    sizes, axes = np.linalg.eigh(total / np.outer(scales, scales))
    axes = axes[:, sizes > 1e-12]
    roots = np.sqrt(sizes[sizes > 1e-12])
    whiten, restore = axes / roots / scales[:, None], axes * roots * scales[:, None]
    matrix = cells.copy()
    for one_way in (first, second):
        excess, vectors = np.linalg.eigh(whiten.T @ (one_way - cells) @ whiten)
        matrix += (restore @ vectors * excess.clip(0)) @ (restore @ vectors).T
    return matrix


class TwoWay(Covariance):
    """This covariance is clustered two ways.

    `parts` are clustered by the first grouping, by the second, and by their "cells", which are the
    combinations of the two.
    """

    robust = True

    def __init__(self, parts: Sequence[Covariance]) -> None:
        super().__init__(parts[0].fit)
        self.parts = parts
        self.name = parts[0].name
        self.has_own_df = parts[0].has_own_df

    @property
    def label(self) -> str:
        return f"two-way {self.parts[0].label}"

    def matrix(self, contrasts: Array) -> Array:
        return two_way_matrix(*(part.matrix(contrasts) for part in self.parts))

    def variances(self, contrasts: Array) -> Array:
        return two_way_variances(*(part.variances(contrasts) for part in self.parts))

    def variances_with(self, contrasts: Array, variances: Array, contributions: Array) -> Array:
        each = (part.variances_with(contrasts, variances, contributions) for part in self.parts)
        return two_way_variances(*each)

    def df(self, contrasts: Array) -> float:
        return float(np.min([part.df(contrasts) for part in self.parts[:2]]))

    def joint_df(self, df: float, rank: int) -> float:
        return self.parts[0].joint_df(df, rank)


class OverBlocks(Covariance):
    """This covariance gives each contrast blocks of time that suit its own autocorrelation.

    `count` gives their number from residuals and a direction, and `of_count` their covariance.
    """

    name = "cluster"
    robust = True
    has_own_df = True

    def __init__(
        self,
        fit: Fit,
        label: str,
        count: Callable[[Array, Array], int],
        of_count: Callable[[int], Covariance],
    ) -> None:
        super().__init__(fit)
        self._label = label
        self._count = count
        self._of_count = of_count
        self._known: dict[int, Covariance] = {}

    @property
    def label(self) -> str:
        return self._label

    def _count_for(self, contrast: Array) -> int:
        fit = self.fit
        solved = fit.solve(contrast[None])[0]
        direction = fit.space.predict(solved[None])[0] * fit.root_weights**2
        # The residuals are those of the null. A chance fit lowers the others' autocorrelation.
        step = contrast @ fit.coef / max(contrast @ solved, 1e-300)
        return self._count(fit.score + step * direction, direction)

    def _for(self, contrasts: Array) -> Covariance:
        count = min(map(self._count_for, contrasts))
        if count not in self._known:
            self._known = {count: self._of_count(count)}
        return self._known[count]

    def matrix(self, contrasts: Array) -> Array:
        return self._for(contrasts).matrix(contrasts)

    def variances(self, contrasts: Array) -> Array:
        return np.concatenate(
            [self._for(contrast).variances(contrast) for contrast in contrasts[:, None]]
        )

    def variances_with(self, contrasts: Array, variances: Array, contributions: Array) -> Array:
        return self._for(contrasts).variances_with(contrasts, variances, contributions)

    def df(self, contrasts: Array) -> float:
        return self._for(contrasts).df(contrasts)

    def joint_df(self, df: float, rank: int) -> float:
        return df - rank + 1
