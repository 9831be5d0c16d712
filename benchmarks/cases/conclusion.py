"""The conclusion, with its checks and corrections. Its peer needs doubleml and lightgbm."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import predconf as pc
from benchmarks.case import Case, Peer

_CONFOUNDS = [f"x{number}" for number in range(12)]
_FORMULA = f"y ~ pred + {' + '.join(_CONFOUNDS)}"
_SHAPES: dict[str, Callable[[np.ndarray], Any]] = {
    "right": lambda confounds: 0.0,
    "interaction": lambda confounds: confounds[0] * confounds[1],
    "bump": lambda confounds: 3 * np.exp(-(confounds[:3] ** 2).sum(axis=0) / 2),
}


def _data(shape: str, rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    confounds, (own, noise) = rng.normal(size=(len(_CONFOUNDS), rows)), rng.normal(size=(2, rows))
    shared = confounds.sum(axis=0) / 4 + _SHAPES[shape](confounds)
    data = pd.DataFrame(dict(zip(_CONFOUNDS, confounds, strict=True)))
    return data.assign(pred=shared + own, y=shared + 0.2 * own + noise)


def _concluded(data: pd.DataFrame) -> dict[str, Any]:
    results = pc.ols(_FORMULA, data).fit()
    repr(results)
    return {"slope": results.corrected.params["pred"]}


def _plain_fit(data: pd.DataFrame) -> dict[str, Any]:
    return {"slope": pc.ols(_FORMULA, data).fit().params["pred"]}


def _double_ml(data: pd.DataFrame) -> dict[str, Any]:
    from doubleml import DoubleMLData, DoubleMLPLR
    from lightgbm import LGBMRegressor

    learner = LGBMRegressor(n_jobs=1, verbose=-1)
    model = DoubleMLPLR(DoubleMLData(data, "y", "pred", _CONFOUNDS), learner, learner).fit()
    return {"slope": model.coef[0]}


def _case(shape: str, work: str, rows: int, **targets: Any) -> Case:
    name, work = f"conclusion-{shape}-{rows}", f"fit and print; {rows:,} rows, 12 confounds, {work}"
    return Case(name, work, partial(_data, shape), _concluded, rows, 300, **targets)


# The two methods adjust differently, so their slopes agree only roughly.
_DOUBLE_ML = Peer("DoubleML", _double_ml, speedup=2, atol=0.05)
CASES = [
    _case("right", "a right formula", 1_000, seconds=0.3),
    _case("right", "a right formula", 10**6, peers=[Peer("plain fit", _plain_fit, speedup=1 / 4)]),
    _case("interaction", "a missed interaction", 100_000, peers=[_DOUBLE_ML]),
    _case("interaction", "a missed interaction", 10**6, seconds=60, gigabytes=2),
    _case("bump", "a shape to learn", 100_000, peers=[_DOUBLE_ML]),
    _case("bump", "a shape to learn", 10**6, seconds=60, gigabytes=2),
]
