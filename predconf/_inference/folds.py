"""This module scores a batch of out-of-fold predictions, fold by fold.

A "candidate" is one prediction of the batch, with q columns. Its "instability" is the share of its
residual variance that other training rows would change.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._fit.baseline import Adjuster, Baseline, Residuals
from predconf._fit.grouping import Grouping
from predconf._inference.nested import Nested
from predconf._inference.partition import full_deviance, split_deviance

MIN_FOLD_DF = 3
# A few folds measure instability roughly, and too low a figure would make the test liberal.
_INSTABILITY_MARGIN = 2


def variance_ratios(
    y: Array, fitted: Array, predictions: Array, instability: Array | float
) -> Array:
    """Return the variance of a sum over folds, relative to that for features that are noise.

    Each fold trains on the others' test rows, so the folds' statistics correlate, by up to the
    share of noise in what the model has left to learn. Shuffled features leave it the confounds'
    part of the outcome too. Features that predict the confounds do not. `y` and the confound
    model's `fitted` values are (columns, rows), and `predictions` is a batch of such. Only the
    unstable share of a prediction takes part.
    """

    def centred(values: Array) -> Array:
        return (values - values.mean(axis=-1, keepdims=True)).reshape(*values.shape[:-2], -1)

    trend = centred(fitted)
    confounded, learned = (
        (values @ trend) ** 2 / (np.vecdot(values, values) * (trend @ trend) + 1e-300)
        for values in (centred(y), centred(predictions))
    )
    return (1 + instability * (1 - confounded) / (1 - confounded * learned)) / (2 - confounded)


def instabilities(size: Array, change: Array, folds: int) -> Array:
    """Return the share of each prediction's residual that other training rows would change.

    `size` and `change` are the residual sums of squares of the prediction and of its difference
    from another fold's. Two of k models differ in 1 / (k - 1) of their training rows.
    """
    noise = _INSTABILITY_MARGIN * change * (folds - 1) / 2
    return np.divide(noise, size, out=np.ones_like(size), where=noise < size)


def _squares(left: Residuals) -> Array:
    """Return the residual sum of squares of each one-column candidate, on its own scale."""
    squares = np.vecdot(left.values, left.values)[:, 0]
    scale = left.mix[:, 0, 0] ** 2
    return np.divide(squares, scale, out=np.zeros_like(scale), where=scale > 0)


class Fold:
    """A fold is some test rows, with the confound terms and smoothing of the model of all rows.

    Candidates are (batch, q, rows of the fold).
    """

    def __init__(
        self, null: Baseline, overall: Baseline, rows: Array, clusters: Grouping | None
    ) -> None:
        self._overall_null = null
        self._overall = overall
        self.rows = rows
        self._clusters = None if clusters is None else Grouping.of(clusters.codes[rows])
        self._outcome = overall.outcome.take(rows)

    @cached_property
    def _adjuster(self) -> Adjuster:
        return self._overall.on_rows(self.rows)

    @cached_property
    def is_large_enough(self) -> bool:
        return bool(len(self.rows) - self._adjuster.edf >= MIN_FOLD_DF)

    @cached_property
    def _null(self) -> Baseline:
        return Baseline(self._overall_null.space.take(self.rows), self._outcome)

    @cached_property
    def _baseline(self) -> Baseline:
        return Baseline(self._adjuster.space, self._outcome, self._overall.log_lambda)

    @cached_property
    def has_partition(self) -> bool:
        """This is False where the fold is too small for the confounds, or its outcome is
        constant."""
        if not self.is_large_enough or self._outcome.constant:
            return False
        return bool(self._null.fit.deviance > 1e-6 * self._overall_null.fit.deviance)

    def scores(self, candidates: Array, changes: Array | None) -> Array:
        """Return (3, batch) values: the statistic, and the two sums that `instabilities` needs."""
        scores = np.zeros((3, len(candidates)))
        if self.is_large_enough:
            left = self._adjuster.residualize(candidates)
            scores[0] = self._studentized(left.values)
            if changes is not None:
                changed = self._adjuster.residualize(changes.take(self.rows, axis=-1))
                scores[1:] = _squares(left), _squares(changed)
        return scores

    def _studentized(self, residuals: Array) -> Array:
        """Return the sum of the residuals' products, over the root of their sum of squares.

        This is the generalised covariance measure of Shah and Peters (2020). The outcome's
        residuals come from all rows, because one fold could separate a binary outcome.
        """
        products = residuals * self._overall.fit.score[self.rows]
        if self._clusters is not None:
            products = self._clusters.sum(products)
        total = products.sum(axis=-1)
        if products.shape[1] == 1:
            return (total / np.sqrt(np.vecdot(products, products) + 1e-300))[:, 0]
        return np.vecdot(total, np.vecdot(np.linalg.pinv(products @ products.mT), total[:, None]))

    def increments(self, candidates: Array) -> tuple[Array, Array]:
        """Return each candidate's increment in R², and its signed partial R²."""
        baseline = self._baseline
        gains = baseline.gains(baseline.residualize(candidates))
        null = self._null.fit.deviance
        confounds = baseline.fit.deviance
        drop = np.minimum(gains.drop, confounds)
        one_column = gains.coef.shape[1] == 1
        sign = np.sign(gains.coef[:, 0]) * self._outcome.sign if one_column else np.nan
        partial = self._outcome.share_removed(drop, np.maximum(confounds, 1e-6 * null))
        return self._outcome.increment(drop, confounds, null), partial * sign

    def partition(self, block: Array, alone: Array) -> Array:
        """Return the fold's partition. `alone` is the block as coded without the confounds."""
        null = self._null.fit.deviance
        confounds = self._baseline.fit.deviance
        prediction = full_deviance(null, np.asarray(Nested(self._null, alone).drop))
        full = full_deviance(confounds, np.asarray(Nested(self._baseline, block).drop))
        return split_deviance(self._outcome, null, confounds, prediction, full)
