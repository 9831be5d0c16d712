"""This module weighs the evidence that an assumption fails in a way that moves the test.

A variable "follows" some columns if they predict it, given the confound model. An omitted term
biases the prediction's z only if both the outcome and the prediction follow it. Significance is "at
stake" where allowing for the failure would take z below its critical value.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._inference.dependence.kinds import Dependence
from predconf._inference.dependence.leverage import capped_inflation
from predconf._inference.nested import Nested
from predconf._inference.resampling.residuals import observation_leverage

CRITICAL_Z = 1.96
#: A check flags below the first p-value, or below the second where significance is at stake.
FLAG_LEVEL = 0.02
LENIENT_FLAG_LEVEL = 0.1
_BEYOND_LEVEL = 0.001  # of the F test in `follows_beyond`
_LEAST_FREEDOM = 0.05  # the floor of 1 - leverage, where that is a divisor
_MOST_ABSORBED = 0.2  # the share of the differences between clusters that new columns can fit
_SMALLEST_ROOT = 0.3  # the slope of a root is infinite at zero
_INFLUENTIAL_Z = 1.75  # in z. Ordinary skewed data often have a row that supplies 1.


def upper_tail(z: float) -> float:
    return float(special.ndtr(-z))


def _correlation(left: Array, right: Array) -> float:
    left, right = left - left.mean(), right - right.mean()
    return float(left @ right / max(np.sqrt((left @ left) * (right @ right)), 1e-300))


@dataclass(frozen=True)
class OmittedTerm:
    """This says how adding a term that the confound model omits would change the prediction's z."""

    pvalue: float
    before: float  # the prediction's z
    after: float  # and what it would be with the term adjusted for
    shift: float  # the part of z that the term supplies, beyond chance
    rank: int = 0  # the number of the term's columns that are not aliased
    #: These are the sums of squares that the term takes from the prediction and from the outcome.
    explained: tuple[float, float] = (0.0, 0.0)

    @property
    def move(self) -> float:
        """This is how far the term moves z."""
        return float(min(abs(self.shift), abs(self.before - self.after)))

    @property
    def material(self) -> bool:
        """This says whether z moves enough to matter: by a quarter, and by a tenth of itself."""
        return self.move > max(0.25, 0.1 * abs(self.before))

    @property
    def overturns(self) -> bool:
        """This says whether the term takes a significant z below the critical value."""
        return abs(self.before) > CRITICAL_Z > abs(self.after)

    def threatens(self, tests: float = 1.0) -> bool:
        """Say whether to flag the term, as one of so many `tests`. A right model is seldom
        flagged.
        """
        suspect = self.overturns and self.pvalue * np.sqrt(tests) < LENIENT_FLAG_LEVEL
        return self.material and (tests * self.pvalue < FLAG_LEVEL or bool(suspect))


class Checks:
    """This tests a fit's assumptions, from the residuals of the outcome and of the prediction.

    Both are residuals on the confounds, with unit variance. They are "whitened", that is,
    multiplied by `roots`, the roots of the working weights. `z` is their standardised product.
    `own_z` is the z of the test that the user sees, which may be robust, and changes are reported
    on its scale.
    """

    def __init__(self, nested: Nested, dependence: Dependence, own_z: float = np.nan) -> None:
        self.nested = nested
        self.dependence = dependence.uninflated
        self._own_z = own_z
        self.baseline = nested.baseline
        fit = nested.baseline.fit
        self.df = fit.space.nobs - fit.edf
        self.rows_per_obs = fit.outcome.rows_per_obs
        self.categorical = fit.outcome.categorical
        self.outcome = fit.pearson if self.categorical else self._standardized(fit.pearson)
        self.roots = self.baseline.root_weights
        self.prediction = self._standardized(nested.leading_direction * self.roots)
        self.z = float(self.outcome @ self.prediction / np.sqrt(self.df))

    def _standardized(self, values: Array) -> Array:
        return values * np.sqrt(self.df / max(float(values @ values), 1e-300))

    def for_pooling(self, residuals: Array) -> Array:
        """Return residuals that can be summed over rows.

        Where a row's weight depends on its own time or category, whitened residuals have a mean of
        their own, and only the plain scores do not.
        """
        if not self.baseline.fit.coupled:
            return residuals
        return residuals * self.roots / np.sqrt(np.mean(self.roots**2))

    def _variance(self, weights: Array, residuals: Array) -> float:
        """Return the variance of a weighted sum: the larger of the model's and the robust one."""
        return float(max(weights @ weights, self.dependence.variances(weights * residuals)))

    def on_scale_of_test(self, change: OmittedTerm) -> OmittedTerm:
        """Restate a change in z on the scale of the fit's own test, such as a clustered one."""
        if not np.isfinite(self._own_z):
            return change
        ratio = abs(self._own_z / change.before) if abs(change.before) > 1 else 1.0
        ratio *= np.sign(self._own_z * change.before) if abs(change.before) > 1 else 1.0
        after = self._own_z + ratio * (change.after - change.before)
        return replace(change, before=self._own_z, after=after, shift=ratio * change.shift)

    def follows_beyond(self, larger: OmittedTerm, smaller: OmittedTerm) -> bool:
        """Say whether a term explains clearly more of both residuals than one nested in it."""
        extra = larger.rank - smaller.rank
        df = self.df - larger.rank
        if extra <= 0:
            return False
        totals = np.array([self.df, self.outcome @ self.outcome])
        gains = np.maximum(np.subtract(larger.explained, smaller.explained), 0)
        ratios = gains / extra / np.maximum(totals - larger.explained, 1e-12) * df
        return bool(np.all(special.fdtrc(extra, df, ratios) <= _BEYOND_LEVEL))

    def test_omitted(self, columns: Array) -> OmittedTerm | None:
        """Test whether outcome and prediction both follow these omitted columns.

        It returns None if the model spans them already, or has too few rows for them.
        """
        roots = self.roots
        sizes = np.sqrt(np.einsum("kn,kn,n->k", columns, columns, roots**2)) + 1e-300
        extra = self.baseline.remove_fit(columns)
        extra *= roots
        values, vectors = np.linalg.eigh(extra @ extra.T / np.outer(sizes, sizes))
        new = values > 1e-10
        rank = int(new.sum())
        if rank == 0 or rank > self.df - 3:
            return None
        whiten = (vectors[:, new] / np.sqrt(values[new])).T / sizes
        in_outcome, in_prediction = (
            whiten @ (extra @ residuals) for residuals in (self.outcome, self.prediction)
        )
        # The product of the two residuals splits into the columns' part, `overlap`, and the `rest`.
        overlap = in_outcome @ in_prediction
        df = self.df - rank
        rest = self.z * np.sqrt(self.df) - overlap
        # A real effect adds equally to the product in every dimension, so it gives the columns
        # `odds` times the rest. Only the `excess` over that points to an omitted term.
        odds = rank / df
        followed = in_prediction @ whiten @ extra
        variance = max(
            self._variance(followed, self.outcome),
            self._variance(in_outcome @ whiten @ extra, self.prediction),
        )
        of_rest = 0.0
        if dependent := bool(self.dependence.groups or self.dependence.time):
            # Columns that are constant within clusters take up far more of both by chance. This
            # then compares the slopes between and within clusters, and both have an error.
            chance = float(self.dependence.variances((whiten @ extra) * self.prediction).sum())
            odds = max(odds, chance / max(self.df - chance, _LEAST_FREEDOM * self.df))
            of_rest = odds**2 * self._variance(self.prediction - followed, self.outcome)
        excess = overlap - odds * rest
        scale = 1.0 if self.categorical else (self.df - in_outcome @ in_outcome) / df
        after = rest / np.sqrt(max(scale * (self.df - in_prediction @ in_prediction), 1e-12))
        pvalue = 2 * upper_tail(abs(excess) / np.sqrt(max(variance + of_rest, 1e-300)))
        if dependent:
            pvalue = min(pvalue, self._wald_pvalue(whiten @ extra, excess, of_rest))
        shift = float(excess / np.sqrt(self.df))
        explained = float(in_prediction @ in_prediction), float(in_outcome @ in_outcome)
        return self.on_scale_of_test(
            OmittedTerm(pvalue, self.z, float(after), shift, rank, explained)
        )

    def _wald_pvalue(self, basis: Array, excess: float, of_rest: float) -> float:
        """Test the `excess` with a variance from the residuals that the orthonormal `basis` leaves.

        Residuals that still hold the omitted term count it as variance, so among few clusters or
        blocks of time they cannot show even a strong one. `of_rest` is the variance of what was
        subtracted to give the excess.
        """
        dependence = self.dependence
        units = filter(None, (*dependence.groups, dependence.time))
        step = self.rows_per_obs
        absorbed = max(
            np.sum(
                clusters.sum(basis.reshape(len(basis), -1, step).transpose(0, 2, 1)) ** 2
                / clusters.counts
            )
            / (clusters.size * max(step - 1, 1))
            for clusters in units
        )
        if absorbed > _MOST_ABSORBED:
            return 1.0
        outcome, prediction = (
            basis @ residuals @ basis for residuals in (self.outcome, self.prediction)
        )
        variance = max(
            self._variance(prediction, self.outcome - outcome),
            self._variance(outcome, self.prediction - prediction),
        )
        error = np.sqrt(variance / (1 - absorbed) ** 2 + of_rest + 1e-300)
        df = max(min(grouping.size for grouping in dependence.groupings) - 1, 1)
        return float(2 * special.stdtr(df, -abs(excess) / error))

    @cached_property
    def _full_residuals(self) -> Array:
        return self._standardized(self.nested.full.pearson)

    def unequal_variance(self) -> tuple[float, float]:
        """Return a p-value, and the factor by which the classical standard error is too small."""
        errors = self._full_residuals * capped_inflation(self.nested.full.leverage)
        ratio = float(np.linalg.norm(self.prediction * errors) / np.sqrt(self.df))
        if self.nested.baseline.outcome.discrete:
            weights = self.prediction**2
            terms = (weights - weights.mean()) * (errors**2 - np.mean(errors**2))
            return upper_tail(terms.sum() / np.sqrt(terms @ terms + 1e-300)), ratio
        # Roots, because the correlation of two skewed spreads is far from normal.
        sizes = np.abs(errors) ** 0.5
        spreads = np.abs(self.prediction * capped_inflation(self.baseline.leverage)) ** 0.5
        z = _correlation(sizes, spreads) * np.sqrt(self.df)
        if z > CRITICAL_Z:  # only a small p-value is worth these further passes over the rows
            # Where both are skewed, the error of the prediction's slope makes them alike by chance,
            # as in Glejser's test. `slope` is how the errors' mean size follows a shift in them.
            slope = np.mean(errors / (2 * np.maximum(sizes, _SMALLEST_ROOT) ** 3)) / sizes.std()
            skew = _correlation(spreads, self.prediction)
            z /= np.sqrt(max(1 + skew**2 * slope * (slope - 2 * _correlation(sizes, errors)), 1))
        return upper_tail(z), ratio

    def imprecise_weights(self, weights: Array) -> float:
        """Test whether the weighted residuals grow with the weights, as a survey's do."""
        residual_correlation = _correlation(np.sqrt(np.abs(self._full_residuals)), weights**0.25)
        return upper_tail(residual_correlation * np.sqrt(self.df))

    @cached_property
    def partialled(self) -> tuple[Array, Array]:
        """These are the outcome's and the prediction's residuals, each regressed on the other.

        Rows that are sorted by one of them then do not make the other look autocorrelated.
        """
        outcome, prediction = map(self.for_pooling, (self.outcome, self.prediction))
        product = outcome @ prediction
        of_outcome = outcome - prediction * (product / (prediction @ prediction))
        if self.baseline.outcome.discrete:  # a strong effect is far from linear in the residuals
            of_outcome = self.for_pooling(self.nested.full.score / np.maximum(self.roots, 1e-12))
        return of_outcome, prediction - outcome * (product / (outcome @ outcome))

    def influential_observations(self) -> Array:
        """Return the observations that each supply nearly a significant z by themselves."""
        # A row's push is its term of z, signed so that a positive one strengthens the finding.
        pushes = self.outcome * self.prediction * (np.sign(self.z) / np.sqrt(self.df))
        if pushes.max() * self.rows_per_obs < _INFLUENTIAL_Z * _LEAST_FREEDOM:
            return np.zeros(0, int)
        pushes /= np.maximum(
            1 - observation_leverage(self.baseline, self.rows_per_obs), _LEAST_FREEDOM
        )
        return np.flatnonzero(pushes.reshape(-1, self.rows_per_obs).sum(axis=1) > _INFLUENTIAL_Z)
