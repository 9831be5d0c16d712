"""Look for cliffs: each outcome and follow-up, at ten times the rows, sites, clusters or terms.

It prints the CPU seconds before and after, and then what grew faster than its work. Work that
passes the time limit is stopped.
"""

from __future__ import annotations

import argparse
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import predconf as pc
from benchmarks.data import clinical

LEFT = {
    "gaussian": "y",
    "binomial": "case",
    "negbin": "count",
    "multinomial": "grade",
    "ordinal": "grade",
    "cox": "Surv(time, event)",
    "finegray": "Surv(time, cause)",
    "clogit": "highest",
}
DRAWS = 19
FOLLOW_UPS: dict[str, Callable[[Any], object]] = {
    "summary": lambda x: str(x.summary()),
    "coefficients": lambda x: x.coefficients,
    "anova": lambda x: x.anova(),
    "permutation_test": lambda x: x.permutation_test(DRAWS, rng=0),
    "bootstrap": lambda x: x.bootstrap(DRAWS, rng=0),
    "metrics": lambda x: x.metrics(DRAWS, rng=0),
    "calibration": lambda x: x.calibration(),
    "robustness": lambda x: x.robustness(),
    "attribute": lambda x: x.attribute(DRAWS, rng=0),
    "by": lambda x: x.by("half"),
    "bias_test": lambda x: x.bias_test(DRAWS, rng=0),
    "learned": lambda x: x.test("learned"),
    "predict": lambda x: x.predict(),
}
# These fit a model for each term, so their work is squared.
_FOR_EACH_TERM = {"anova", "robustness"}
_SLACK = 2.0
_NOTICED = 0.5  # seconds


@dataclass(frozen=True)
class Sizes:
    rows: int = 4_000
    sites: int = 30
    confounds: int = 3
    clusters: int = 0


AXES = {
    "rows": Sizes(),
    "sites": Sizes(),
    "confounds": Sizes(),
    "clusters": Sizes(clusters=100),
}


def work_growth(axis: str, follow_up: str) -> float:
    """How much more work ten times the size is. Sites and clusters add no rows."""
    if axis == "rows" or follow_up == "coefficients":
        return 10
    if axis == "confounds" and follow_up == "attribute":
        # All 16 sets of four terms, and then the sets along each sampled order of 31.
        return 10 * DRAWS * 30 / 16
    if axis == "confounds":
        return 100 if follow_up in _FOR_EACH_TERM else 10
    return 1.5


def fit_of(family: str, sizes: Sizes) -> Callable[[], Any]:
    rng, rows = np.random.default_rng(2), np.arange(sizes.rows)
    extra = pd.DataFrame(rng.normal(size=(sizes.rows, sizes.confounds))).add_prefix("x")
    data = clinical(sizes.rows, sizes.sites).join(extra)
    data = data.assign(
        count=rng.poisson(np.exp(data["y"] / 2)),
        cause=data["event"] * rng.integers(1, 3, sizes.rows),
        grade=data["grade"] // 2,
        set=rows // 4,
        highest=data["y"] == data["y"].groupby(rows // 4).transform("max"),
        half=rows // 4 % 2,
        cluster=rows * sizes.clusters // sizes.rows,
    )
    terms = ["pred", *extra, "site", *["strata(set)"] * (family == "clogit")]
    formula, options = f"{LEFT[family]} ~ {' + '.join(terms)}", {}
    if family == "finegray":
        options["cause"] = 1
    groups = "cluster" if sizes.clusters else None
    return lambda: pc.glm(formula, data, family=family, **options).fit(groups=groups)


class _TooSlow(BaseException):
    """Like an interrupt, it passes every handler of errors."""


def _stop(*_: object) -> None:
    raise _TooSlow


def timed(work: Callable[..., Any], limit: float, *arguments: Any) -> tuple[float, Any]:
    """CPU seconds and the result. Past the limit they are infinite, and of a refusal NaN."""
    signal.signal(signal.SIGPROF, _stop)
    start = time.process_time()
    try:
        signal.setitimer(signal.ITIMER_PROF, limit)
        result = work(*arguments)
        return time.process_time() - start, result
    except _TooSlow:
        return np.inf, None
    except pc.PredconfError:
        return np.nan, None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def times_of(family: str, sizes: Sizes, names: list[str], limit: float) -> pd.Series:
    seconds, results = timed(fit_of(family, sizes), limit)
    times = {x: timed(FOLLOW_UPS[x], limit, results)[0] if results else np.nan for x in names}
    return pd.Series({"fit": seconds} | times)


def cliffs(
    family: str, axis: str, before: pd.Series, after: pd.Series, limit: float
) -> Iterator[str]:
    """Work that was stopped is known only to take as long as the `limit`."""
    for name in after.index:
        allowed = _SLACK * work_growth(axis, name) * before[name]
        if min(after[name], limit) > max(allowed, _NOTICED) or before[name] == np.inf:
            large = "the limit" if after[name] == np.inf else f"{after[name]:.2f} s"
            yield f"{family}, {name}, {axis}: from {before[name]:.2f} s to {large}"


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("only", nargs="*", help="outcomes, follow-ups or axes; the default is all")
    parser.add_argument("--limit", type=float, default=20, help="CPU seconds for each piece")
    options = parser.parse_args()
    if unknown := set(options.only).difference(LEFT, FOLLOW_UPS, AXES):
        parser.error(
            f"no {', '.join(unknown)}; choose from {', '.join([*LEFT, *FOLLOW_UPS, *AXES])}"
        )
    families, names, axes = (
        [x for x in kind if x in options.only] or list(kind) for kind in (LEFT, FOLLOW_UPS, AXES)
    )
    warnings.simplefilter("ignore", pc.PredconfWarning)
    found = []
    with threadpool_limits(1):
        times_of(families[0], Sizes(rows=400, sites=3), names, options.limit)  # for the imports
        for family in families:
            known, table = {}, {}
            for axis in axes:
                small = AXES[axis]
                for sizes in (small, replace(small, **{axis: 10 * getattr(small, axis)})):
                    if sizes not in known:
                        known[sizes] = times_of(family, sizes, names, options.limit)
                    table[axis, getattr(sizes, axis)] = known[sizes]
                found += cliffs(family, axis, known[small], known[sizes], options.limit)
            print(f"\n{family}\n{pd.DataFrame(table).round(2).to_string(na_rep='')}", flush=True)
    print("", *(found or ["Nothing grew faster than its work."]), sep="\n")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
