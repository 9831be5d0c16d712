"""This module runs every permutation test and bootstrap: it batches, seeds and counts.

A scheme says how to resample, and a statistic what to compute. Both come as one function of a
`Batch`. A resample "reaches" the observed statistic if it is at least as extreme.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from predconf._base import Array
from predconf._core.parallel import run, stream

_T = TypeVar("_T")
_TIES = 1e-9
_BATCH_CELLS = 2**17
_MAX_BATCH = 256


@dataclass(frozen=True)
class Batch:
    """A batch is some resamples. They follow from the seed alone, so workers cannot change them."""

    seed: int
    number: int
    indices: range

    def __len__(self) -> int:
        return len(self.indices)

    def generator(self) -> np.random.Generator:
        """Return one random stream for the whole batch, which suits cheap resamples."""
        return stream(self.seed, self.number)

    def generators(self) -> Iterator[np.random.Generator]:
        """Return a stream for each resample, so that any size of batch gives the same resamples."""
        return (stream(self.seed, index) for index in self.indices)


def batch_size(rows: int, cells: int = _BATCH_CELLS) -> int:
    return int(np.clip(cells // rows, 1, _MAX_BATCH))


def batches_of_resamples(count: int, size: int, seed: int) -> list[Batch]:
    starts = range(0, count, size)
    return [Batch(seed, start // size, range(start, min(start + size, count))) for start in starts]


def _call(statistic: Callable[[Batch], _T], batch: Batch) -> _T:
    return statistic(batch)


def each_batch(
    statistic: Callable[[Batch], _T],
    batches: list[Batch],
    n_jobs: int | None = None,
    label: str = "Permutations",
    threads: bool = True,
) -> Iterator[_T]:
    return run(_call, statistic, batches, n_jobs, label, threads)


def resample(
    statistic: Callable[[Batch], Array],
    batches: list[Batch],
    n_jobs: int | None,
    label: str = "Permutations",
    threads: bool = True,
) -> Array:
    """Return the statistic of every resample. Resamples run along the last axis."""
    return np.concatenate(list(each_batch(statistic, batches, n_jobs, label, threads)), axis=-1)


def extremity(statistic: Array, alternative: str) -> Array:
    """Put a statistic on a scale where larger values speak more for the alternative."""
    if alternative == "two-sided":
        return np.abs(statistic)
    return statistic if alternative == "greater" else -statistic


def tie_floor(observed: Array) -> Array:
    """Return the least resampled value that counts as reaching the observed one, despite
    rounding."""
    return observed * (1 - _TIES * np.sign(observed)) - _TIES


def count_reaching(null: Array, observed: Array | float, alternative: str = "greater") -> Array:
    """Count the (..., resamples) values that are as extreme as the observed. A NaN counts."""
    floor = tie_floor(extremity(np.asarray(observed), alternative))
    return np.count_nonzero(~(extremity(null, alternative) < floor[..., None]), axis=-1)


def resampled_pvalue(reached: Array, count: int) -> Array:
    """Count the observed data as a resample, so that p is never 0 (Phipson and Smyth, 2010)."""
    return (reached + 1) / (count + 1)


def family_wise(observed: Array, largest: Array) -> Array:
    """Return Westfall and Young's max-T p-values, from each resample's largest statistic."""
    reached = len(largest) - np.searchsorted(np.sort(largest), tie_floor(observed))
    return np.where(np.isnan(observed), np.nan, resampled_pvalue(reached, len(largest)))


def tally(observed: Array, nulls: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Count for many candidates, in memory that does not grow with the resamples.

    Each item of `nulls` holds a batch's (candidates, resamples) statistics and its (..., resamples)
    maxima. This returns how often each observed value was reached, and all the maxima.
    """
    reached = np.zeros(len(observed), int)
    largest = []
    for null, maxima in nulls:
        reached += count_reaching(null, observed)
        largest.append(maxima)
    return reached, np.concatenate(largest, axis=-1)
