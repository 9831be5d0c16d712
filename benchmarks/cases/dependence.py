"""What it costs to allow for crossed groups."""

from __future__ import annotations

from functools import partial
from typing import Any

import pandas as pd

import predconf as pc
from benchmarks.case import Case, Peer
from benchmarks.cases.fitting import SPLINE
from benchmarks.data import cohort


def _people_by_items(rows: int) -> pd.DataFrame:
    return cohort(rows).assign(person=lambda x: x.index // 100, item=lambda x: x.index % 100)


def _fit(groups: list[str] | None, data: pd.DataFrame) -> dict[str, Any]:
    results = pc.ols(f"y ~ pred + {SPLINE}", data).fit(groups=groups)
    results.test("formula")
    return {"partition": results.partition}


CASES = [
    Case(
        "two-way",
        "two-way clusters, 10,000 people by 100 items",
        _people_by_items,
        partial(_fit, ["person", "item"]),
        size=1_000_000,
        warmup=2_000,
        peers=[Peer("the plain fit", partial(_fit, None), speedup=1 / 3)],
    )
]
