"""What a user waits for, beside the fits that it is made of."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import predconf as pc
from benchmarks.case import Case, Peer
from benchmarks.cases.fitting import OUTCOMES, SPLINE, evaluate
from benchmarks.data import cohort
from predconf._core.parallel import resolve_seed
from predconf._fit.grouping import Grouping
from predconf._inference.resampling.bootstrap import Resampler

COMPONENTS = [f"pc{place}" for place in range(40)]
MEASURED = COMPONENTS[:20]
DRAWS = 999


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


def _metrics(data: pd.DataFrame) -> dict[str, Any]:
    table = pc.logit("case ~ pred + age + site", data).fit().metrics(DRAWS, rng=0)
    return {
        "gains": table.loc[["auc", "brier", "adjusted_auc"], ["gain", "low", "high"]].to_numpy()
    }


def _metrics_loop(data: pd.DataFrame) -> dict[str, Any]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score

    X = pd.get_dummies(data[["pred", "age", "site"]], drop_first=True).to_numpy(float)
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), data["case"].to_numpy()
    models = [
        (
            LogisticRegression(C=np.inf, solver="lbfgs", warm_start=True),
            np.array(columns, order="C"),
        )
        for columns in (X[:, :1], X[:, 1:], X)
    ]

    def gains(rows: Any) -> Any:
        etas = [x.fit(z[rows], y[rows]).decision_function(z[rows]) for x, z in models]
        risks = expit(etas)
        scores = [(roc_auc_score(y[rows], x), np.mean((y[rows] - x) ** 2)) for x in risks]
        known, eta = np.c_[np.ones(len(y)), X[rows, 1:]], np.transpose(etas[::2])
        left = eta - known @ np.linalg.lstsq(known[y[rows] == 0], eta[y[rows] == 0])[0]
        adjusted = [roc_auc_score(y[rows], x) for x in left.T]
        return np.append(np.subtract(scores[2], scores[1]), adjusted[1] - 0.5)

    # predconf's own draws, so that the limits agree beyond their Monte Carlo error.
    resampler = Resampler(Grouping(np.arange(len(y)), len(y)))
    counts = (
        x for batch in resampler.batches(DRAWS, resolve_seed(0), 2) for x in resampler.counts(batch)
    )
    draws = [gains(np.arange(len(y)).repeat(x.astype(int))) for x in counts]
    # The percentiles are moved by twice the median bias, as predconf's are.
    estimate = gains(slice(None))
    limits = np.quantile(draws, [0.025, 0.975], axis=0, method="weibull")
    limits -= 2 * (np.median(draws, axis=0) - estimate)
    return {"gains": np.c_[estimate, limits.T]}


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
        "metrics",
        "metrics() with 999 draws; 10,000 binary rows, age and 20 sites",
        cohort,
        _metrics,
        10_000,
        300,
        [Peer("scikit-learn loop", _metrics_loop, 10, atol=2e-4)],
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
