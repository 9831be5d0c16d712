"""This module removes what an out-of-fold prediction owes to its fold, not to its features.

A fold's model has learned the means of the other folds, which correlate negatively with its own.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._fit.baseline import Adjuster
from predconf._fit.grouping import Grouping

#: A smaller fold would lose too much of its prediction by having a mean of its own.
FEWEST_ROWS = 10
_CHANCE = 1e-3  # of finding that the folds' fits differ, where they do not
_SWEEPS = 3  # further passes of centring within the folds
_ROUNDING = 1e-9
_NEARLY_EXACT = 0.99  # a correlation
_NEAR = 3  # standard deviations of the other rows' mean


def centre_in_folds(values: Array, confounds: Adjuster, folds: Grouping) -> Array:
    """Subtract each fold's mean residual from (..., k, observations) values."""
    weights = confounds.working_weights
    totals = folds.counts if weights is None else folds.sum(weights)
    means = folds.sum(confounds.remove_fit(values), weights) / totals
    return values - folds.expand(means * (folds.counts >= FEWEST_ROWS))


@dataclass(frozen=True)
class FoldAlignment:
    """This gives all folds' predictions one mean, and one regression on the confounds.

    The regressions differ where a site is split between folds, as each model then has its own mean
    of it. They are aligned only where an F test shows this, because removing each fold's regression
    costs the prediction its degrees of freedom.
    """

    confounds: Adjuster  # least squares, on the observations
    folds: Grouping

    @cached_property
    def _own_fits(self) -> list[tuple[Array, Adjuster]]:
        space = self.confounds.space
        weights = self.confounds.working_weights
        large = np.flatnonzero(self.folds.counts >= FEWEST_ROWS)
        fits = []
        for fold in large:
            rows = np.flatnonzero(self.folds.codes == fold)
            own_weights = None if weights is None else weights[rows]
            fits.append((rows, Adjuster.least_squares(space.take(rows), own_weights)))
        return fits

    def _fitted_in_folds(self, values: Array) -> tuple[Array, Array]:
        """Regress the overall residuals on the confounds in each fold; return fits and
        residuals."""
        residuals = self.confounds.remove_fit(values)
        fitted, left = np.zeros((2, *values.shape))
        for rows, fold_fit in self._own_fits:
            left[..., rows] = fold_fit.remove_fit(residuals[..., rows])
            fitted[..., rows] = residuals[..., rows] - left[..., rows]
        return fitted, left

    def _disagreement(self, values: Array) -> Array:
        """Return 0 while the folds' F statistic is below its critical value, and 1 from twice
        that."""
        size = sum(fold_fit.edf for _, fold_fit in self._own_fits)
        dfs = size - self.confounds.edf, sum(len(rows) for rows, _ in self._own_fits) - size
        if dfs[0] < 0.5 or dfs[1] < FEWEST_ROWS:
            return np.zeros(values.shape[:-1])
        between, within = (
            np.sum((part * self.confounds.root_weights) ** 2, axis=-1) / df
            for part, df in zip(self._fitted_in_folds(values), dfs, strict=True)
        )
        chance = within * special.fdtri(*dfs, 1 - _CHANCE)
        return np.clip(between / (chance + 1e-300) - 1, 0, 1)

    def __call__(self, values: Array) -> Array:
        """Align (..., k, observations) values."""
        if self.folds.size == 1:
            return values
        aligned = centred = centre_in_folds(values, self.confounds, self.folds)
        share = self._disagreement(centred)
        if not share.any():
            return centred
        # One sweep leaves the confounds' fit to the folds' means, which would count as shared.
        for _ in range(_SWEEPS):
            aligned = centre_in_folds(aligned, self.confounds, self.folds)
        aligned = aligned - self._fitted_in_folds(aligned)[0]
        return centred + share[..., None] * (aligned - centred)


def constant_in_folds(scores: Array, folds: Grouping, grouped: bool) -> Array:
    """Say whether each (..., k, observations) prediction has one value for each fold.

    The rows of a small fold may be one subject's, and share their features, if they are `grouped`.
    """
    telling = folds.counts[folds.counts >= (FEWEST_ROWS if grouped else 2)]
    if folds.size == 1 or telling.sum() <= len(folds.codes) / 2:
        return np.zeros(scores.shape[:-2], bool)
    within = scores - folds.expand(folds.mean(scores))
    spread = np.ptp(scores, axis=(-2, -1))
    return (np.abs(within).max(axis=(-2, -1)) <= _ROUNDING * spread) & (spread > 0)


def mean_of_other_rows(
    scores: Array, targets: Array, confounds: Adjuster, folds: Grouping
) -> Array:
    """Say whether each (..., k, observations) prediction is the training mean of the `targets`.

    A model that learned nothing predicts that mean. In small folds it mirrors the row's own
    outcome. Where the folds were not kept, each row may have been one.
    """
    nobs = len(folds.codes)
    folds = folds if folds.size > 1 else Grouping(np.arange(nobs), nobs)
    if np.median(folds.expand(folds.counts)) >= FEWEST_ROWS:
        return np.zeros(scores.shape[:-2], bool)
    totals = targets.sum(axis=-1, keepdims=True)
    others = folds.expand((totals - folds.sum(targets)) / (nobs - folds.counts))
    spread = scores.std(axis=-1)
    usual = others.std(axis=-1)
    # Beside strong confounds, a small but real signal shows only in the residuals.
    left = confounds.remove_fit(scores)
    mirror = confounds.remove_fit(others)
    sizes = np.linalg.norm(left, axis=-1) * np.linalg.norm(mirror, axis=-1)
    correlation = np.vecdot(left, mirror) / (sizes + 1e-300) * (spread > 0)
    # On any scale, as with log odds. The other rows' median is a step function of their mean.
    steps = np.diff(np.take_along_axis(scores, np.broadcast_to(others.argsort(), scores.shape), -1))
    exact = (correlation >= _NEARLY_EXACT) | ((steps >= 0).all(axis=-1) & (spread > 0))
    # On the outcome's scale, as with a lasso that selects a feature in a few folds.
    close = (np.median(np.abs(scores - others), axis=-1) <= _NEAR * usual) & (spread >= usual / 2)
    return np.asarray((exact | (close & (correlation > 0))).all(axis=-1))
