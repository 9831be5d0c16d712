"""One call of the scikit-learn scorer, which a search makes for each candidate and fold."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import predconf as pc
from benchmarks.case import Case

ROWS, TEST_ROWS = 1000, 200


def trained(family: str, calls: int) -> dict[str, Any]:
    from sklearn.linear_model import LogisticRegression, Ridge

    rng = np.random.default_rng(0)
    X, age = pd.DataFrame(rng.normal(size=(ROWS, 20))), rng.normal(size=ROWS)
    y = age + X[0] + rng.normal(size=ROWS)
    y, model = (y, Ridge()) if family == "gaussian" else (1 * (y > 0), LogisticRegression())
    columns = {"y": y, "age": age, "sex": rng.integers(2, size=ROWS)}
    data = pd.DataFrame(columns | {"site": pd.Categorical(rng.integers(10, size=ROWS))})
    scorer = pc.scorer("y ~ pred + age + sex + site", data, family=family)
    model.fit(X[TEST_ROWS:], y[TEST_ROWS:])
    return {"call": partial(scorer, model, X[:TEST_ROWS], y[:TEST_ROWS]), "calls": calls}


def ours(data: dict[str, Any]) -> dict[str, Any]:
    return {"score": [data["call"]() for _ in range(data["calls"])]}


CASES = [
    Case(
        family,
        f"100 calls of the scorer, {family}; 200 test rows of 1,000, age, sex and 10 sites",
        partial(trained, family),
        ours,
        size=100,
        warmup=2,
        seconds=1.0,
    )
    for family in ("gaussian", "binomial")
]
