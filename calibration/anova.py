"""The rows of `anova` for terms that add nothing to a smooth confound."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import predconf as pc
from calibration.cell import ALPHA, NOMINAL_IN_500, Cell, Outcomes

IDLE_TERMS = ["prediction", "s(idle, k=5)", "echo", "site"]


def idle_pvalues(family: str, cov_type: str, rng: np.random.Generator) -> pd.Series:
    age, idle, noise = rng.random((3, 300))
    curve = np.sin(2 * np.pi * age)
    y = curve + rng.normal(size=300) if family == "gaussian" else rng.binomial(1, expit(curve))
    data = {"y": y, "pred": curve + noise, "age": age, "idle": idle}
    data |= {"echo": curve + 0.2 * rng.normal(size=300), "site": rng.choice(list("abc"), 300)}
    formula = "y ~ pred + s(age, k=10) + s(idle, k=5) + echo + site"
    return pc.glm(formula, data, family=family).fit(cov_type).anova()["pvalue"][IDLE_TERMS]


def rejections(family: str, cov_type: str, rng: np.random.Generator) -> Outcomes:
    return dict(idle_pvalues(family, cov_type, rng) <= ALPHA)


def cells() -> list[Cell]:
    targets = dict.fromkeys(IDLE_TERMS, NOMINAL_IN_500)
    return [
        Cell("anova", f"{x}, {y}", partial(rejections, x, y), 1000, targets)
        for x, y in (("gaussian", "nonrobust"), ("binomial", "HC3"))
    ]
