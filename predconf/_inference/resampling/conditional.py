"""This module tests by permutation that columns are independent of others, given a variable.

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
from predconf._inference.resampling.engine import Batch, batch_size, batches_of_resamples, resample
from predconf._inference.resampling.shuffling import Shuffler

_SMALLEST_BIN = 8


def neighbours(values: Array) -> Grouping:
    """Group the rows into bins of close values. Ties stay together."""
    size = max(_SMALLEST_BIN, np.sqrt(len(values)) / 2)
    return Grouping.of(np.searchsorted(np.sort(values), values) // size)


@dataclass(frozen=True)
class ConditionalTest:
    """This test asks whether some sets of columns explain residuals on the `given` columns."""

    given: Adjuster
    extended: Sequence[Adjuster]  # each holds the given columns and one set to be tested
    residuals: Array  # (k, n), orthonormal
    shuffler: Shuffler
    seed: int

    def shares(self, values: Array) -> Array:
        """Return each set's partial R² for (batch, k, n) values, as (sets, batch)."""
        left = self.given.remove_fit(values)
        explained = []
        for model in self.extended:
            sums = model.space.project(left)
            explained.append(np.vecdot(model.solve(sums), sums).sum(axis=-1))
        return np.array(explained) / np.maximum(np.vecdot(left, left).sum(axis=-1), 1e-300)

    def _null_batch(self, batch: Batch) -> Array:
        moved = self.shuffler.rearrange(self.residuals.T.ravel(), batch.generator(), len(batch))
        return self.shares(moved.reshape(len(batch), self.shuffler.nobs, -1).mT)

    def null(self, count: int, n_jobs: int | None) -> Array:
        batches = batches_of_resamples(count, batch_size(self.residuals.size), self.seed)
        return resample(self._null_batch, batches, n_jobs)
