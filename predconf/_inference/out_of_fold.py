"""This module tests predictions whose folds were trained on each other's rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._fit.baseline import Adjuster, Baseline
from predconf._fit.grouping import Grouping
from predconf._inference.dependence.kinds import Dependence
from predconf._inference.estimates.combiner import normal_scores
from predconf._inference.estimates.pvalues import t_pvalue
from predconf._inference.fold_offsets import FEWEST_ROWS, centre_in_folds
from predconf._inference.nested import Nested

#: Folds correlate, which at most doubles the variance of their sum for a linear learner.
FOLD_SE_INFLATION = float(np.sqrt(2))
_FEW_FOLDS = 5


@dataclass(frozen=True)
class FoldTest:
    """The fold test sums each fold's studentised score.

    Given its training rows, that score is standard normal under the null. With skewed values it has
    a small bias, from two sources: working weights may depend on a row's outcome, and a fold's
    estimated variance moves with its score. Over many folds that would add up, so both are then
    avoided.
    """

    baseline: Baseline
    folds: Grouping  # of the fitted rows
    dependence: Dependence  # whose variances include `FOLD_SE_INFLATION`

    @property
    def _has_many_folds(self) -> bool:
        large = self.folds.counts >= FEWEST_ROWS * self.baseline.outcome.rows_per_obs
        return int(large.sum()) > _FEW_FOLDS

    def _adjuster(self, rows: Array) -> Adjuster:
        adjuster = self.baseline.on_rows(rows)
        outcome = self.baseline.outcome
        if not (self._has_many_folds and self.baseline.fit.coupled and outcome.rows_per_obs == 1):
            return adjuster
        # One source: these working weights, such as cumulative hazards, hold the row's outcome.
        return adjuster.reweighted(None if outcome.weights is None else outcome.weights[rows])

    @cached_property
    def _units(self) -> list[tuple[Array, Adjuster]]:
        """These are the folds with enough rows to refit the confounds, then the rest as one."""
        baseline = self.baseline
        rows_per_obs = self.baseline.outcome.rows_per_obs
        units = []
        small = np.ones(baseline.space.nobs, bool)
        for fold in np.flatnonzero(self.folds.counts >= FEWEST_ROWS * rows_per_obs):
            rows = np.flatnonzero(self.folds.codes == fold)
            adjuster = self._adjuster(rows)
            # Refitting the confounds in a fold must leave it most of its information.
            if len(rows) - adjuster.edf >= 0.75 * len(rows) * (1 - baseline.edf / len(small)):
                units.append((rows, adjuster))
                small[rows] = False
        if small.any():
            units.append((np.flatnonzero(small), self._adjuster(np.flatnonzero(small))))
        return units

    def _centred(self, values: Array, rows: Array, adjuster: Adjuster) -> Array:
        """Remove the folds' own means from pooled folds, where each is large enough."""
        rows_per_obs = self.baseline.outcome.rows_per_obs
        folds = self.folds.take(rows)
        if folds.size == 1 or rows_per_obs > 1:
            return values
        return centre_in_folds(values, adjuster, folds)

    def _over_all_folds(self, column: Array) -> float:
        """Return one z from all rows, as a fold holds too few blocks of time for a variance."""
        values = self._centred(column[None], np.arange(len(column)), self.baseline)
        nested = Nested(self.baseline, values)
        test = nested.test(self.dependence.covariance(nested.full), "t")
        tail = t_pvalue(abs(test.statistic), test.df, "greater")
        return float(np.sign(test.statistic) * normal_scores(tail))

    def statistics(self, candidates: Array) -> Array:
        """Return z for (batch, rows) columns that should rise with eta, or NaN for an aliased
        one."""
        if self.dependence.bars_shuffling:
            return np.array([self._over_all_folds(column) for column in candidates])
        residuals = np.zeros(candidates.shape)
        for rows, adjuster in self._units:
            values = self._centred(candidates[:, None, rows], rows, adjuster)
            residuals[:, rows] = adjuster.residualize(values).values[:, 0]
        products = self.baseline.fit.contributions(residuals)
        total, size = np.zeros((2, len(candidates)))
        for rows, _ in self._units:
            terms = products[:, rows]
            variances = self.dependence.take(rows).variances(terms)
            # The other source: a fold's variance moves with its sum. So many folds pool theirs.
            if self._has_many_folds:
                total = total + terms.sum(axis=1)
                size = size + variances
            else:
                weight = len(rows) * residuals[:, rows].any(axis=1)
                total += terms.sum(axis=1) * np.sqrt(weight / (variances + 1e-300))
                size += weight
        return total / np.sqrt(np.where(size > 0, size, np.nan))
