"""What a user waits for, beside the fits that it is made of."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import predconf as pc
from benchmarks.case import Case, Peer
from benchmarks.cases.fitting import OUTCOMES, SPLINE, evaluate
from benchmarks.data import cohort

COMPONENTS = [f"pc{place}" for place in range(40)]
MEASURED = COMPONENTS[:20]


def _with_components(rows: int) -> pd.DataFrame:
    values = np.random.default_rng(1).normal(size=(rows, len(COMPONENTS)))
    data = cohort(rows).join(pd.DataFrame(values, columns=COMPONENTS))
    # Without age and site in the formula, the prediction must not follow them in any other way.
    rng, shared = np.random.default_rng(2), values[:, :4].sum(axis=1) / 4
    signal = rng.normal(size=rows)
    eta = shared + 0.3 * signal
    outcomes = {"y": eta + rng.normal(size=rows), "case": eta + rng.logistic(size=rows) > 0}
    return data.assign(pred=shared + signal, **outcomes)


def _summary(family: str, confounds: str, data: pd.DataFrame) -> dict[str, Any]:
    results = pc.glm(f"{OUTCOMES[family]} ~ pred + {confounds}", data, family=family).fit()
    return {"characters": len(str(results.summary())), "partition": results.partition}


def _fit(family: str, confounds: str, data: pd.DataFrame) -> dict[str, Any]:
    return {"partition": evaluate(family, confounds, data)["partition"]}


def _summary_case(name: str, work: str, make: Any, rows: int, fits: int, *model: str) -> Case:
    alone = Peer("the fit alone", partial(_fit, *model), 1 / fits)
    return Case(
        name, f"fit and summary; {work}", make, partial(_summary, *model), rows, 2_000, [alone]
    )


def _sensitivity(data: pd.DataFrame) -> dict[str, Any]:
    results = pc.sensitivity(f"y ~ pred + age + site + {' + '.join(MEASURED)}", data)
    return {"characters": len(str(results.summary())), "deltas": results.to_frame()["delta"].sum()}


def _its_fits(data: pd.DataFrame) -> dict[str, Any]:
    every = ["age", "site", *MEASURED]
    sets = [[], every, every, [x if x == "site" else f"s({x})" for x in every]]
    sets += [[x for x in every if x != gone] for gone in every]
    fits = (pc.ols(" + ".join(["y ~ pred", *terms]), data).fit() for terms in sets)
    return {"deltas": sum(fit.partition["prediction"] for fit in fits)}


CASES = [
    _summary_case(
        "ols",
        "1,000,000 rows, bs(age, df=5) and 20 sites",
        cohort,
        1_000_000,
        3,
        "gaussian",
        SPLINE,
    ),
    _summary_case(
        "logistic",
        "100,000 rows, 40 components",
        _with_components,
        100_000,
        5,
        "binomial",
        " + ".join(COMPONENTS),
    ),
    Case(
        "sensitivity",
        "sensitivity() and its summary; 22 confounds, 5,000 rows",
        _with_components,
        _sensitivity,
        5_000,
        2_000,
        [Peer("its fits alone", _its_fits, 1 / 1.5)],
    ),
]
