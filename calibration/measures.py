"""The intervals of the gains, the liability-scale R², and planned power."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

import predconf as pc
from calibration import outcomes
from calibration.cell import ALPHA, Cell, Outcomes

AT_THRESHOLD = ["sensitivity", "specificity", "balanced_accuracy", "net_benefit"]
SETTINGS = {"binomial": {"threshold": 0.4}, "cox": {"horizon": 10}}


def _fit(family: str, n: int, rng: np.random.Generator) -> pc.Results:
    if family in outcomes.LEFT:
        data, formula = outcomes.sample(family, rng, effect=0.5, n=n)
    else:
        data = pc.simulate.situation("plain", n, family=family, effect=0.6, rng=rng)
        formula = "y ~ pred + age + sex"
    return pc.glm(formula, data, family=family).fit()


@cache
def _truth(family: str) -> pd.Series:
    return (
        _fit(family, 400_000, np.random.default_rng(0))
        .metrics(0, **SETTINGS.get(family, {}))["gain"]
        .dropna()
    )


def coverage(family: str, rng: np.random.Generator) -> Outcomes:
    truth = _truth(family)
    table = _fit(family, 500, rng).metrics(99, rng=rng, **SETTINGS.get(family, {})).loc[truth.index]
    return ((table["low"] <= truth) & (truth <= table["high"])).to_dict()


def liability(share: float, covariate: float, rng: np.random.Generator) -> Outcomes:
    """A thousand cases and as many controls, of a disease that 5% have."""
    score, other, noise = rng.normal(size=(3, 25_000))
    ill = np.sqrt([share, covariate, 1 - share - covariate]) @ [score, other, noise] > -ndtri(0.05)
    rows = np.append(np.flatnonzero(ill)[:1000], np.flatnonzero(~ill)[:1000])
    results = pc.logit(
        "y ~ pred + other", {"y": ill[rows], "pred": score[rows], "other": other[rows]}
    ).fit()
    return {"estimate": results.metrics(0, prevalence=0.05)["gain"]["liability_r2"], "truth": share}


def planned(n: int, slope: float, binary: bool, rng: np.random.Generator) -> Outcomes:
    own, noise, *confounds = rng.normal(size=(5, n))
    y = rng.random(n) < expit(slope * own - 1) if binary else slope * own + sum(confounds) + noise
    data = dict(zip("abc", confounds, strict=True)) | {"y": y, "pred": own + confounds[0]}
    test = (pc.logit if binary else pc.ols)("y ~ pred + a + b + c", data).fit().test("formula")
    return {"simulated": test.pvalue <= ALPHA, "planned": _planned(n, slope, binary)}


@cache
def _planned(n: int, slope: float, binary: bool) -> float:
    if not binary:
        return pc.power(slope**2 / (1 + slope**2), n, n_confounds=3)
    own = np.random.default_rng(0).normal(size=1_000_000)
    y = np.random.default_rng(1).random(len(own)) < expit(slope * own - 1)
    share = pc.logit("y ~ pred", {"y": y, "pred": own}).fit().partial_r2
    return pc.power(share, n, n_confounds=3, event_rate=y.mean())


def cells() -> list[Cell]:
    rows = {
        "gaussian": ["r2", "mae", "rmse"],
        "binomial": ["auc", "adjusted_auc", "brier", "nagelkerke", *AT_THRESHOLD],
    }
    rows |= {"cox": ["concordance", "auc", "brier"], "ordinal": ["concordance"]}
    powers = [(20, 0.6, False), (200, 0.18, False), (300, 0.35, True)]
    return [
        *(
            Cell(
                "gains",
                x,
                partial(coverage, x),
                500,
                dict.fromkeys([*y, "new_information"], (0.92, 0.975)),
            )
            for x, y in rows.items()
        ),
        *(
            Cell(
                "liability",
                f"covariate explains {y:.0%}, score {x:.0%}",
                partial(liability, x, y),
                200,
            )
            for x, y in ((0.1, 0), (0.3, 0), (0.1, 0.3), (0, 0.3))
        ),
        *(
            Cell(
                "planning",
                f"{'logistic' if z else 'linear'}, {x} rows",
                partial(planned, x, y, z),
                2000,
            )
            for x, y, z in powers
        ),
    ]
