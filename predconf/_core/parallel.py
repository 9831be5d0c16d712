"""This module seeds random numbers, shares work among workers, and shows a progress bar."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from importlib import import_module
from numbers import Integral
from threading import Timer
from typing import Any, TypeVar

import numpy as np

from predconf._base import PredconfError, check_count

_T = TypeVar("_T")
MAX_RESAMPLES = 10_000_000
_QUIET_SECONDS = 2
_LARGEST_KEPT = 31 * 2**20  # bytes


def generator(rng: Any) -> np.random.Generator:
    """Make numpy's generator from the user's `rng`, or refuse a value that is no seed."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise PredconfError(
            f"rng must be a whole number from 0 up, a numpy Generator or None; got {rng!r}."
        ) from None


def resolve_seed(rng: Any) -> int:
    """Give one integer that fixes all the resamples, so that a report can state it."""
    source = generator(rng)
    return int(rng if isinstance(rng, Integral) else source.integers(2**32))


def stream(seed: int, number: int) -> np.random.Generator:
    """Give a batch its own generator, so that no result depends on which worker runs it."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(number,)))


def check_resamples(count: Any, fewest: int = 1) -> int:
    return check_count("n_resamples", count, fewest, MAX_RESAMPLES)


def check_jobs(n_jobs: int | None) -> int | None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise PredconfError(f"n_jobs must be None, a count of workers, or -1; got {n_jobs!r}.")
    return n_jobs


def run(
    function: Callable[[Any, Any], _T],
    shared: Any,
    tasks: Sequence[Any],
    n_jobs: int | None,
    label: str,
    threads: bool = False,
) -> Generator[_T, None, None]:
    """Yield function(shared, task) for each task, in order. `threads` suits pure numpy work."""
    check_jobs(n_jobs)
    # Once it has freed a block this large, glibc keeps smaller ones for reuse. Otherwise each
    # task fetches its arrays from the system anew, which can take a quarter of the time.
    np.empty(_LARGEST_KEPT, np.uint8)
    with closing(_results(function, shared, tasks, n_jobs, threads)) as results:
        yield from progress(results, label, len(tasks))


def progress(
    steps: Iterable[_T], label: str, count: int | None = None
) -> Generator[_T, None, None]:
    """Yield the steps, with a bar where someone is watching and they take long.

    `count` is for steps that have no length. Without either, the bar only counts.
    """
    if "ipykernel" not in sys.modules and (sys.stderr is None or not sys.stderr.isatty()):
        yield from steps
        return
    # The text bar works in notebooks too, and needs no widgets.
    from tqdm import tqdm

    with tqdm(steps, label, count, leave=False, delay=_QUIET_SECONDS) as bar:
        # Left to itself, the bar appears only after a step, and the first may be a long one.
        timer = Timer(_QUIET_SECONDS * 1.1, bar.update, [0])
        timer.daemon = True
        timer.start()
        try:
            yield from bar
        finally:
            timer.cancel()


def _results(
    function: Callable[[Any, Any], _T],
    shared: Any,
    tasks: Sequence[Any],
    n_jobs: int | None,
    threads: bool,
) -> Any:
    """Run the tasks here, or through joblib where there are several workers."""
    import joblib

    backend = joblib.parallel.get_active_backend()[0]
    client = getattr(backend, "client", None)
    if client is not None:
        shared = _place_on_cluster(client, shared)
        n_jobs = -1 if n_jobs is None else n_jobs
    elif len(tasks) == 1 or joblib.effective_n_jobs(n_jobs) == 1:
        yield from (function(shared, task) for task in tasks)
        return
    # scikit-learn's own wrappers carry its configuration to the workers.
    tools = import_module("sklearn.utils.parallel") if "sklearn" in sys.modules else joblib
    # The multiprocessing backend can only give all its results at once.
    return_as = "generator" if backend.supports_return_generator else "list"
    workers = tools.Parallel(n_jobs, return_as=return_as, prefer="threads" if threads else None)
    yield from workers(tools.delayed(function)(shared, task) for task in tasks)


def _place_on_cluster(client: Any, shared: Any) -> Any:
    """Put the shared data on a Dask cluster as a future, which each worker fetches once.

    Scattered data would die with the worker that holds it, while a task's result is made again.
    """
    import cloudpickle

    return client.submit(cloudpickle.loads, cloudpickle.dumps(shared), pure=False)
