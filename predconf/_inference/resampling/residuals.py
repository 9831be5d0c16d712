"""This module permutes residuals as Freedman and Lane (1983) do, with a studentised statistic.

For least squares the statistic is the HC3 t, or the HC3 Wald statistic of several columns.
Otherwise it is a robust score statistic. Nothing is refitted: each permutation costs a few matrix
products.

A "candidate" is one prediction to be tested, with q columns. A row of a discrete outcome is
"near-certain" if its working weight is near 0, as when its fitted probability is near 0 or 1.
"""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from predconf._base import Array
from predconf._fit.baseline import Adjuster, Baseline, batches
from predconf._fit.grouping import Grouping
from predconf._fit.space import orthonormalize
from predconf._fit.stacked import StackedBasis
from predconf._inference.dependence.leverage import capped_inflation
from predconf._inference.resampling.by_class import ClassStudentizer, winsorized
from predconf._inference.resampling.engine import Batch, batch_size, batches_of_resamples, resample
from predconf._inference.resampling.shuffling import Shuffler

if TYPE_CHECKING:
    from predconf._inference.nested import Nested

_WINSORIZE_AT = 4.0  # in standard deviations among the rows that inform the test


def observation_leverage(model: Adjuster, rows_per_obs: int) -> Array:
    """Return each row's leverage. With several classes, it is the mean over an observation's."""
    if rows_per_obs == 1:
        return model.leverage
    return np.repeat(
        (model.leverage.reshape(-1, rows_per_obs).sum(axis=1) - 1) / (rows_per_obs - 1),
        rows_per_obs,
    )


@dataclass(frozen=True)
class Studentizer:
    """A studentizer divides a score by its sandwich standard error.

    It scores (m, q, n) candidates against (b, n) residuals. Both are "whitened", that is,
    multiplied by the roots of the working weights.
    """

    directions: Array  # orthonormal within each candidate; aliased ones are zero
    leverage: Array  # of the confound model
    clusters: Grouping | None
    #: Take the variance from the confound model's residuals (HC2). With few informative events,
    #: the full model's residuals give the observed statistic tails that no shuffle has.
    restricted: bool

    @classmethod
    def of(
        cls,
        values: Array,
        model: Adjuster,
        clusters: Grouping | None,
        rows_per_obs: int,
        restricted: bool,
    ) -> Studentizer:
        whitened = values * model.root_weights
        floors = 1e-9 * np.sqrt(np.vecdot(whitened, whitened))
        directions = orthonormalize(whitened, floors)[0]
        return cls(directions, observation_leverage(model, rows_per_obs), clusters, restricted)

    @cached_property
    def _inflated(self) -> Array:
        """These are the directions with the correction for leverage: HC2's if restricted, or
        HC3's."""
        if self.restricted:
            return self.directions * capped_inflation(self.leverage)
        left = 1 - self.leverage - (self.directions**2).sum(axis=1)
        return self.directions / np.maximum(left, 1e-6)[:, None]

    @cached_property
    def _moments(self) -> tuple[Array, Array, Array]:
        squares = self._inflated[:, 0] ** 2
        direction = self.directions[:, 0]
        tilted = squares * direction
        return squares, tilted, np.vecdot(tilted, direction)

    @cached_property
    def df(self) -> Array:
        """These are the approximate degrees of freedom of each candidate's variance estimate."""
        shares = (self._inflated**2).sum(axis=1)
        shares = shares if self.clusters is None else self.clusters.sum(shares)
        return np.maximum(shares.sum(axis=1) ** 2 / np.vecdot(shares, shares) - 1, 1e-3)

    def statistics(self, residuals: Array) -> Array:
        """Return (b, m) statistics, which are signed for one column and quadratic forms for
        more."""
        count, width, nobs = self.directions.shape
        if width == 1 and self.clusters is None:
            squares, tilted, fourth = self._moments
            score = residuals @ self.directions[:, 0].T
            variance = (residuals * residuals) @ squares.T
            floor = 1e-13 * variance + 1e-300
            if not self.restricted:
                # The full model's residual, squared and expanded, so that it is never formed.
                variance += score * (score * fourth - 2 * (residuals @ tilted.T))
            return score / np.sqrt(np.maximum(variance, floor, out=variance), out=variance)
        parts = batches(count, width * nobs * len(residuals), 2**19)
        return np.hstack([self._general(part, residuals) for part in parts])

    def _general(self, part: slice, residuals: Array) -> Array:
        directions = self.directions[part]
        score = residuals @ directions.mT  # (m, b, q)
        left = residuals if self.restricted else residuals - score @ directions
        terms = left[..., None, :] * self._inflated[part, None]
        if self.clusters is not None:
            terms = self.clusters.sum(terms)
        variance = terms @ terms.mT
        ridge = 1e-13 * (np.trace(variance, 0, -2, -1) + np.vecdot(score, score)) + 1e-300
        if score.shape[-1] == 1:
            return (score[..., 0] / np.sqrt(variance[..., 0, 0] + ridge)).T
        variance += ridge[..., None, None] * np.eye(score.shape[-1])
        return np.vecdot(score, np.linalg.solve(variance, score[..., None])[..., 0]).T


Studentizes = Studentizer | ClassStudentizer


class ResidualPermutation:
    """This scheme rearranges the confound model's residuals, and residualises them again."""

    def __init__(self, baseline: Baseline, shuffler: Shuffler, clusters: Grouping | None) -> None:
        self.baseline = baseline
        self.shuffler = shuffler
        self.clusters = clusters
        self.rows_per_obs = baseline.space.nobs // shuffler.nobs
        self._adjuster: Adjuster = baseline
        self.discrete = baseline.outcome.discrete
        if self.discrete:
            # Pearson residuals of near-certain rows are tiny or huge, and would not be
            # exchangeable even roughly. Raw scores are bounded.
            self._adjuster = baseline.reweighted(baseline.outcome.weights)
        self.residuals = baseline.fit.score / self._adjuster.root_weights

    def studentizer(self, values: Array) -> Studentizer:
        """Return the studentizer of permuted data, for (m, q, n) residualised candidates."""
        if self._adjuster is not self.baseline:
            # An outlier in a near-certain row has no say in the observed statistic. Shuffled
            # to an uncertain row it would be the whole statistic, and make the null too narrow.
            weights = self.baseline.root_weights**2
            reach = _WINSORIZE_AT * np.sqrt(values**2 @ weights / weights.sum())[..., None]
            values = self._adjuster.remove_fit(values.clip(-reach, reach))
        return Studentizer.of(
            values, self._adjuster, self.clusters, self.rows_per_obs, self.discrete
        )

    def observer(self, values: Array, studentizer: Studentizer) -> Studentizer:
        """Return the studentizer of the observed data, whose variance needs the working weights."""
        if self._adjuster is self.baseline:
            return studentizer
        return Studentizer.of(
            values, self.baseline, self.clusters, self.rows_per_obs, self.discrete
        )

    def of_block(self, nested: Nested) -> tuple[Studentizes, Studentizes]:
        """Return the `studentizer` and the `observer` of one prediction."""
        space = nested.residual_space
        baseline = self.baseline
        if isinstance(space, StackedBasis) and nested.rank > 1:
            clipped = self._adjuster.adjust_stacked(winsorized(space, baseline, _WINSORIZE_AT))
            return self._by_class(clipped, self._adjuster), self._by_class(space, baseline)
        values = nested.directions[None] * baseline.outcome.sign
        studentizer = self.studentizer(values)
        return studentizer, self.observer(values, studentizer)

    def _by_class(self, space: StackedBasis, model: Adjuster) -> ClassStudentizer:
        leverage = observation_leverage(model, self.rows_per_obs)
        return ClassStudentizer.of(space, model, leverage, self.clusters)

    def observed(self, observer: Studentizes) -> Array:
        return observer.statistics(self.baseline.fit.pearson[None])[0]

    def flipping(self) -> ResidualPermutation | None:
        """Return this scheme with sign flips in place of shuffles, or None if it flips already."""
        if self.shuffler.flips:
            return None
        other = copy(self)
        other.shuffler = Shuffler.of_signs(self.shuffler.nobs, self.shuffler.groups)
        return other

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return self.without_confounds(self.shuffler.rearrange(self.residuals, rng, count))

    def without_confounds(self, residuals: Array) -> Array:
        if self._adjuster.working_weights is None:
            return self._adjuster.remove_fit(residuals)
        roots = self._adjuster.root_weights
        return self._adjuster.remove_fit(residuals / roots) * roots

    def batches(self, count: int, seed: int) -> list[Batch]:
        return batches_of_resamples(count, batch_size(len(self.residuals)), seed)

    def null(self, studentizer: Studentizes, count: int, seed: int, n_jobs: int | None) -> Array:
        """Return the null distribution of one candidate's statistic."""
        return resample(partial(self._null_batch, studentizer), self.batches(count, seed), n_jobs)

    def _null_batch(self, studentizer: Studentizes, batch: Batch) -> Array:
        return studentizer.statistics(self.draw(batch.generator(), len(batch)))[:, 0]
