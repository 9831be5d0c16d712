"""The test that learns the confounds' shape."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import predconf as pc
from benchmarks.case import Case
from benchmarks.cases.fitting import OUTCOMES

_CONFOUNDS = list("abcdef")


def _with_a_product(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, len(_CONFOUNDS))), columns=_CONFOUNDS)
    shared, own = data["a"] * data["b"] + np.sin(data["c"]), rng.normal(size=rows)
    eta = shared + 0.5 * own
    outcomes = {"y": eta + rng.normal(size=rows), "case": eta + rng.logistic(size=rows) > 0}
    return data.assign(pred=shared + own, **outcomes)


def _learned(family: str, data: pd.DataFrame) -> dict[str, Any]:
    formula = f"{OUTCOMES[family]} ~ pred + {' + '.join(_CONFOUNDS)}"
    return {"statistic": pc.glm(formula, data, family=family).fit().test("learned").statistic}


CASES = [
    Case(
        f"shape-{family}",
        "fit and learned test; 2,000 rows, 6 confounds",
        _with_a_product,
        partial(_learned, family),
        size=2_000,
        warmup=200,
        growth=12,
        seconds=3,
    )
    for family in ("gaussian", "binomial")
]
