"""The one loop of every permutation test and bootstrap: it batches, seeds, dispatches and counts.

A scheme says how to draw, and a statistic what to compute. Both come as one function of a `Batch`.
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
    """Some draws. Their streams follow from the seed alone, so workers cannot change a result."""

    seed: int
    number: int
    draws: range

    def __len__(self) -> int:
        return len(self.draws)

    def generator(self) -> np.random.Generator:
        """One stream for the whole batch, where draws are cheap."""
        return stream(self.seed, self.number)

    def generators(self) -> Iterator[np.random.Generator]:
        """A stream for each draw, so that any size of batch gives the same draws."""
        return (stream(self.seed, draw) for draw in self.draws)


def batch_size(rows: int, cells: int = _BATCH_CELLS) -> int:
    return int(np.clip(cells // rows, 1, _MAX_BATCH))


def batches_of_draws(count: int, size: int, seed: int) -> list[Batch]:
    starts = range(0, count, size)
    return [Batch(seed, x // size, range(x, min(x + size, count))) for x in starts]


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
    """The statistic of every draw. Draws run along the last axis."""
    return np.concatenate(list(each_batch(statistic, batches, n_jobs, label, threads)), axis=-1)


def extremity(statistic: Array, alternative: str) -> Array:
    if alternative == "two-sided":
        return np.abs(statistic)
    return statistic if alternative == "greater" else -statistic


def tie_floor(observed: Array) -> Array:
    """A resampled value counts as reaching the observed one from here up."""
    return observed * (1 - _TIES * np.sign(observed)) - _TIES


def count_reaching(null: Array, observed: Array | float, alternative: str = "greater") -> Array:
    """How many of (..., draws) are as extreme as (...) observed values. A failed draw counts."""
    floor = tie_floor(extremity(np.asarray(observed), alternative))
    return np.count_nonzero(~(extremity(null, alternative) < floor[..., None]), axis=-1)


def resampled_pvalue(reached: Array, count: int) -> Array:
    """The observed data count as one of the draws, so the p-value is never 0."""
    return (reached + 1) / (count + 1)


def family_wise(observed: Array, largest: Array) -> Array:
    """Max-T p-values from each draw's largest statistic. NaN stays NaN."""
    reached = len(largest) - np.searchsorted(np.sort(largest), tie_floor(observed))
    return np.where(np.isnan(observed), np.nan, resampled_pvalue(reached, len(largest)))


def tally(observed: Array, nulls: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
    """For many candidates, in memory that does not grow with the draws.

    Each item holds a batch's (candidates, draws) statistics and its (..., draws) maxima. This
    gives how often each observed value was reached, and all the maxima.
    """
    reached, largest = np.zeros(len(observed), int), []
    for null, maxima in nulls:
        reached += count_reaching(null, observed)
        largest.append(maxima)
    return reached, np.concatenate(largest, axis=-1)
