"""Competing events: the cause-specific Cox model, and Fine and Gray's."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import predconf as pc
from calibration.cell import ALPHA, AT_MOST, FEW_FLAGS, NOMINAL, Cell, Outcomes

_SHARE = 0.4  # of the rows with eta = 0 that have the first cause in the end


def sample(
    family: str,
    rng: np.random.Generator,
    n: int = 400,
    smooth: bool = False,
    skewed: bool = False,
    visits: int = 20,
    censoring: float = 0.0,
    shared: Any = (0.0, 0.0),
) -> pd.DataFrame:
    """The family's model holds, and the prediction adds nothing to it.

    Censoring follows age, and by `censoring` the prediction's own part. That part also drives the
    competing hazard under the cause-specific model. `shared` is added to eta and the prediction.
    """
    age, own, sex = rng.uniform(-1.7, 1.7, n), rng.normal(size=n), rng.integers(2, size=n)
    trend = np.sin(2.5 * age) + 0.5 * age if smooth else 0.7 * age + 0.5 * sex - 0.25
    ratio = np.exp(trend + shared[0])
    if family == "cox":
        first, other = rng.exponential([2 / ratio, np.exp(-(age + own) / 2)])
        time, status = np.minimum(first, other), np.where(first < other, 1, 2)
    else:  # Fine and Gray's own design
        left = (1 - rng.random(n)) ** (1 / ratio) - (1 - _SHARE)
        status = np.where(left > 0, 1, 2)
        other = rng.exponential(np.exp(-age / 2) / 2)
        time = np.where(left > 0, -np.log(np.abs(left) / _SHARE), other)
    censored = rng.exponential(2 * np.exp(-0.8 * age - censoring * own))
    noise = (np.exp(own) / 2 if skewed else own) * (0.2 if smooth else 1) + shared[1]
    return pd.DataFrame(
        {
            "time": np.ceil(visits * np.minimum(time, censored)),
            "status": status * (time < censored),
            "pred": trend + noise,
            "age": age,
            "sex": sex,
            "set": np.arange(n) // 8,
        }
    )


def null(family: str, terms: str, rng: np.random.Generator, **setting: Any) -> Outcomes:
    data = sample(family, rng, smooth="s(age)" in terms, **setting)
    results = pc.glm(f"Surv(time, status) ~ pred + {terms}", data, family=family, cause=1).fit()
    return {
        "default": results.test("formula").pvalue <= ALPHA,
        "wald": results.test("wald").pvalue <= ALPHA,
        "permutation": results.permutation_test(99, rng=rng).pvalue <= ALPHA,
    }


def clustered(rng: np.random.Generator) -> Outcomes:
    """Fifty clusters share a frailty in the outcome, and noise in the prediction."""
    shared = np.repeat(rng.normal(size=(2, 50)) * [[0.7], [1]], 8, axis=1)
    data = sample("finegray", rng, shared=shared)
    results = pc.finegray("Surv(time, status) ~ pred + age + sex", data, cause=1).fit(groups="set")
    permuted = results.permutation_test(99, rng=rng)
    return {
        "default": results.test("formula").pvalue <= ALPHA,
        "permutation": permuted.pvalue <= ALPHA,
    }


def imputed(rng: np.random.Generator) -> Outcomes:
    """A third of an idle confound is missing, and is drawn five times from its distribution."""
    data, gaps = sample("finegray", rng, 120, skewed=True), rng.random(120) < 1 / 3
    known, formula = rng.normal(size=120), "Surv(time, status) ~ pred + age + sex + idle"
    filled = (data.assign(idle=np.where(gaps, rng.normal(size=120), known)) for _ in range(5))
    pooled = pc.pool([pc.finegray(formula, x, cause=1).fit() for x in filled])
    return {
        "default": pooled.test("formula").pvalue <= ALPHA,
        "wald": pooled.test("wald").pvalue <= ALPHA,
    }


def flags(censoring: float, rng: np.random.Generator) -> Outcomes:
    data, formula = sample("finegray", rng, 1000, censoring=censoring), "Surv(time, status) ~ pred"
    results = pc.finegray(f"{formula} + age + sex", data, cause=1).fit()
    rejected, flagged = results.test("formula").pvalue <= ALPHA, results.diagnose()["flagged"].any()
    return {"default": rejected, "flagged": flagged, "unflagged": rejected and not flagged}


def follow_ups(rng: np.random.Generator) -> Outcomes:
    data, formula = sample("finegray", rng, 300), "Surv(time, status) ~ pred + age + sex"
    data["half"], data["idle"] = np.arange(300) // 152, rng.normal(size=300)
    X, model = (
        data[["pred"]].to_numpy() + rng.normal(size=(300, 5)),
        {"family": "finegray", "cause": 1},
    )
    results = pc.glm(f"{formula} + idle", data, **model).fit()
    screened = pc.screen(
        formula, data, X, n_resamples=99, rng=rng, correct=False, **model
    ).to_frame()
    trained = pc.cross_validate(Ridge(), X, formula, data, cv=3, **model)
    return {
        "anova": results.anova()["pvalue"]["idle"] <= ALPHA,
        "by": results.by("half").heterogeneity.pvalue <= ALPHA,
        "screen": (screened["pvalue_fwer"] <= ALPHA).any(),
        "fold test": trained.test("formula").pvalue <= ALPHA,
    }


def cells() -> list[Cell]:
    both, plain = {"default": NOMINAL, "permutation": NOMINAL}, "age + sex"
    finegray = partial(null, "finegray")
    nulls = {
        "cause-specific": partial(null, "cox", plain),
        "Fine-Gray": partial(finegray, plain),
        "Fine-Gray, s(age)": partial(finegray, "s(age) + sex"),
        "Fine-Gray, 120 rows, skewed prediction": partial(finegray, plain, n=120, skewed=True),
        "Fine-Gray, heavy ties": partial(finegray, plain, visits=2),
        "Fine-Gray, strata of 8": partial(finegray, f"{plain} + strata(set)"),
        "Fine-Gray, 50 clusters": clustered,
    }
    questions = dict.fromkeys(("anova", "by", "screen", "fold test"), (0, 0.075))
    return [
        *(Cell("competing", name, simulate, 1500, both) for name, simulate in nulls.items()),
        Cell(
            "competing", "Fine-Gray, 120 rows, skewed, imputed", imputed, 1000, {"default": NOMINAL}
        ),
        Cell(
            "competing-flags",
            "censoring follows age",
            partial(flags, 0.0),
            300,
            {"flagged": FEW_FLAGS},
        ),
        *(
            Cell(
                "competing-flags",
                f"and the prediction, {name}",
                partial(flags, x),
                300,
                {"unflagged": AT_MOST},
            )
            for name, x in (("weakly", 0.12), ("strongly", 0.5))
        ),
        Cell("competing-questions", "Fine-Gray", follow_ups, 400, questions),
    ]
