"""A permutation test that some columns are independent of others, given a third variable.

Residuals on a flexible curve in that variable are shuffled among rows where it is nearly equal.
That keeps any way in which their mean, spread or shape depends on it. Where the variable is
discrete the test is exact.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from predconf._base import Array
from predconf._fit.baseline import Adjuster
from predconf._fit.grouping import Grouping
from predconf._inference.resampling.engine import Batch, batch_size, batches_of_draws, resample
from predconf._inference.resampling.shuffling import Shuffler

_SMALLEST_BIN = 8


def neighbours(values: Array) -> Grouping:
    """Bins of close values. Ties stay together."""
    size = max(_SMALLEST_BIN, np.sqrt(len(values)) / 2)
    return Grouping.of(np.searchsorted(np.sort(values), values) // size)


@dataclass(frozen=True)
class ConditionalTest:
    given: Adjuster
    extended: Sequence[Adjuster]  # each holds the given columns and one set to be tested
    residuals: Array  # (k, n), orthonormal
    shuffler: Shuffler
    seed: int

    def shares(self, values: Array) -> Array:
        """(sets, batch): the share of (batch, k, n) values' residual that each set explains."""
        left = self.given.remove_fit(values)
        sums = [x.space.project(left) for x in self.extended]
        explained = [
            np.vecdot(x.solve(y), y).sum(axis=-1) for x, y in zip(self.extended, sums, strict=True)
        ]
        return np.array(explained) / np.maximum(np.vecdot(left, left).sum(axis=-1), 1e-300)

    def _null_batch(self, batch: Batch) -> Array:
        moved = self.shuffler.rearrange(self.residuals.T.ravel(), batch.generator(), len(batch))
        return self.shares(moved.reshape(len(batch), self.shuffler.nobs, -1).mT)

    def null(self, count: int, n_jobs: int | None) -> Array:
        batches = batches_of_draws(count, batch_size(self.residuals.size), self.seed)
        return resample(self._null_batch, batches, n_jobs)
