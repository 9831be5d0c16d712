"""What a benchmark consists of."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# From the data to named numbers or arrays. Import a peer inside, so that only its process has it.
Run = Callable[[Any], Mapping[str, Any]]


@dataclass(frozen=True)
class Peer:
    """Another tool on the same work. Every answer that it gives must agree with predconf's."""

    name: str
    run: Run | str  # text is R code, which turns the data frame `d` into a named list
    speedup: float | None = None  # the target: its time over ours is at least this
    memory: float | None = None  # and likewise its peak memory
    rtol: float = 1e-6
    atol: float = 0.0


@dataclass(frozen=True)
class Case:
    name: str
    work: str  # one line for the table
    data: Callable[[int], Any]  # from a size, seeded; not timed
    run: Run
    size: int
    warmup: int  # a small size, run first so that imports are not timed
    peers: Sequence[Peer] = ()
    growth: float | None = None  # the target: ten times the size takes at most this much longer
    memory_growth: float | None = None  # and likewise the peak memory
    gigabytes: float | None = None  # the target for peak memory beyond the data
    seconds: float | None = None  # the target for CPU time
