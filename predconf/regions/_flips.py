"""This module gives family-wise p-values a second null distribution, by sign flips.

What features share through the confounds is removed from the observed map, but a permutation turns
it into noise that all regions share. The permuted maps then move together, and their maxima are too
small. Flipping the signs of the outcome's residuals, with the predictions held fixed, keeps the
observed map's dependence. It is right where the models are stable across folds, as they are when
the features predict the confounds. The larger p-value is the one reported.

A "map" is the test statistics of all regions, for the data or for one resample.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._crossval.scoring import FoldScoring
from predconf._fit.baseline import Adjuster
from predconf._fit.grouping import Grouping
from predconf._fit.space import orthonormalize
from predconf._inference.folds import Fold
from predconf._inference.resampling.engine import Batch
from predconf._model.options import FitOptions


@dataclass(frozen=True)
class Flips:
    """This makes null maps by giving each independent row or group a random sign."""

    scoring: FoldScoring
    units: Grouping  # of the fitted rows; each has one sign
    folds: list[tuple[int, Fold, Adjuster]]  # with their rounds

    @classmethod
    def of(cls, scoring: FoldScoring, folds: list[Fold], groups: Grouping | None) -> Flips:
        baseline = scoring.confound_model.baseline
        units = FitOptions(groups=groups).clusters(scoring.outcome)
        scored = [
            (number, fold, baseline.on_rows(fold.rows))
            for (number, _), fold in zip(scoring.test_sets, folds, strict=True)
            if fold.is_large_enough
        ]
        return cls(scoring, units or Grouping.of(np.arange(baseline.space.nobs)), scored)

    @cached_property
    def _codes(self) -> list[Array]:
        return [np.unique(self.units.codes[fold.rows]) for _, fold, _ in self.folds]

    def terms(self, predictions: Array, statistics: Array) -> Array:
        """Split each region's statistic into the contributions of the independent units.

        The result is (regions, columns, the units of each fold in turn).
        """
        scoring = self.scoring
        baseline = scoring.confound_model.baseline
        blocks = scoring.tested_blocks(predictions)
        terms = [np.zeros((len(blocks), blocks.shape[2], 0))]
        total = np.zeros(len(blocks))
        for number, fold, adjuster in self.folds:
            block = blocks[:, number].take(fold.rows, axis=-1)
            products = adjuster.residualize(block).values * baseline.fit.score[fold.rows]
            products = self.units.take(fold.rows).sum(products)
            terms.append(orthonormalize(products, 1e-9 * np.linalg.norm(products, axis=-1))[0])
            total += fold.scores(block, None)[0]
        # The statistic is the sum over folds, scaled for how much they correlate.
        scale = np.divide(statistics, total, out=np.ones(len(total)), where=np.abs(total) > 1e-9)
        # The outcome's residuals show only this share of its variance.
        scale /= np.sqrt(1 - baseline.edf / baseline.space.nobs)
        return np.concatenate(terms, axis=-1) * np.abs(scale)[:, None, None]

    def maps(self, terms: Array, batch: Batch) -> Array:
        """Give the (resamples, regions) statistics under random signs.

        The signs come from a child of each permutation's random stream, so they are independent of
        it.
        """
        coins = [rng.spawn(1)[0].integers(2, size=self.units.size) for rng in batch.generators()]
        signs = 2.0 * np.array(coins) - 1
        maps = np.zeros((len(batch), len(terms)))
        start = 0
        for codes in self._codes:
            for column in terms[..., start : start + len(codes)].swapaxes(0, 1):
                sums = signs[:, codes] @ column.T
                maps += sums if self.scoring.is_signed else sums**2
            start += len(codes)
        return maps


def stack_terms(pieces: list[tuple[Array, Array]], size: int) -> Array:
    """Join pairs of some regions' places and their terms. Regions with fewer columns get zeros."""
    terms = np.zeros((size, max(values.shape[1] for _, values in pieces), pieces[0][1].shape[2]))
    for places, values in pieces:
        terms[places, : values.shape[1]] = values
    return terms
