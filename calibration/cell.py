"""One simulated setting, and how it is run."""

import time
import warnings
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from predconf import PredconfError, PredconfWarning
from predconf._core.parallel import progress

ALPHA = 0.05
NOMINAL, AT_MOST = (0.035, 0.065), (0.0, 0.065)
NOMINAL_IN_500 = (0.03, 0.075)
FEW_FLAGS = (0.0, 0.10)
_CHUNK = 50
_SAMPLE_SECONDS = 0.03

Outcomes = Mapping[str, bool | float]


@dataclass(frozen=True)
class Cell:
    """`simulate` draws one data set and says what happened. `targets` bound those rates."""

    table: str
    name: str
    simulate: Callable[[np.random.Generator], Outcomes]
    runs: int = 2000
    targets: Mapping[str, tuple[float, float]] = field(default_factory=dict)


def _simulate(cell: Cell, numbers: range) -> list[Outcomes]:
    # The seed follows from the cell's name, so that none is chosen.
    key = zlib.crc32(f"{cell.table}/{cell.name}".encode())
    outcomes = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PredconfWarning)
        for number in numbers:
            try:
                outcomes.append(cell.simulate(np.random.default_rng([key, number])))
            except PredconfError as error:
                # Confounds that separate the outcome outright are refused, with no p-value.
                if "fully determined" not in str(error):
                    raise
    return outcomes


def _run_some(cell: Cell, numbers: range) -> list[Outcomes]:
    with threadpool_limits(1):
        return _simulate(cell, numbers)


def run_cell(cell: Cell, runs: int | None = None, n_jobs: int = 1) -> pd.Series:
    """The rate of each outcome, and the number of runs that gave a result."""
    runs = runs or cell.runs
    chunks = [range(start, min(start + _CHUNK, runs)) for start in range(0, runs, _CHUNK)]
    workers = Parallel(n_jobs, return_as="generator")
    pieces = progress(workers(delayed(_run_some)(cell, x) for x in chunks), cell.name, len(chunks))
    outcomes = pd.DataFrame([row for piece in pieces for row in piece], dtype=float)
    return pd.concat([outcomes.mean(), pd.Series({"runs": len(outcomes)})])


def cpu_seconds(cell: Cell) -> float:
    """For all its runs, from a short sample. The first run may import things, and is left out."""
    times = [time.process_time()]
    with threadpool_limits(1):
        while len(times) < 3 or times[-1] - times[1] < _SAMPLE_SECONDS:
            _simulate(cell, range(len(times), len(times) + 1))
            times.append(time.process_time())
    return (times[-1] - times[1]) / (len(times) - 2) * cell.runs


def misses(cell: Cell, rates: pd.Series) -> list[str]:
    return [
        f"{cell.table}, {cell.name}: {name} is {rates[name]:.1%}, not {low:.1%} to {high:.1%}"
        for name, (low, high) in cell.targets.items()
        if not low <= round(rates[name], 9) <= high
    ]
