"""Survival, ordinal, matched and count outcomes; surveys; and multiply imputed data."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import Ridge

import predconf as pc
from calibration.cell import ALPHA, AT_MOST, NOMINAL, Cell, Outcomes

LEFT = {"cox": "Surv(time, y)", "ordinal": "y", "clogit": "y", "negbin": "y"}


def sample(
    family: str, rng: np.random.Generator, smooth: bool = False, effect: float = 0.0, n: int = 400
) -> tuple[pd.DataFrame, str]:
    """With `smooth`, the prediction is a curve in age and a little noise. Censoring follows age."""
    age, own, sex = rng.uniform(-1.7, 1.7, n), rng.normal(size=n), rng.integers(2, size=n)
    shared = np.sin(2.5 * age) + 0.5 * age if smooth else 0.7 * age + 0.5 * sex
    data = pd.DataFrame({"pred": shared + own * (0.2 if smooth else 1), "age": age, "sex": sex})
    eta, right = shared + effect * own, "s(age) + sex" if smooth else "age + sex"
    if family == "cox":
        event, censored = rng.exponential(np.exp(-eta)), rng.exponential(2 * np.exp(-0.8 * age))
        data["time"], data["y"] = np.ceil(20 * np.minimum(event, censored)), event < censored
    elif family == "ordinal":
        data["y"] = np.digitize(eta + rng.logistic(size=n), [-1.5, 0, 0.7, 2])
    elif family == "negbin":
        data["y"] = rng.negative_binomial(1.5, 1.5 / (1.5 + np.exp(eta / 2 + 1)))
    else:
        data["set"], right = np.arange(n) // 4, f"{right} + strata(set)"
        latent = (eta + rng.gumbel(size=n)).reshape(-1, 4)
        data["y"] = (latent == latent.max(axis=1, keepdims=True)).ravel()
    return data, f"{LEFT[family]} ~ pred + {right}"


def null(family: str, smooth: bool, rng: np.random.Generator) -> Outcomes:
    data, formula = sample(family, rng, smooth)
    model = pc.glm(formula, data, family=family)
    results = model.fit()
    return {
        "default": results.test("formula").pvalue <= ALPHA,
        "robust": model.fit("HC3").test("formula").pvalue <= ALPHA if not smooth else np.nan,
        "permutation": results.permutation_test(99, rng=rng).pvalue <= ALPHA,
    }


def clustered(family: str, rng: np.random.Generator) -> Outcomes:
    """Sixty clusters share a frailty in the outcome, and noise in the prediction."""
    cluster, shared = np.arange(360) // 6, rng.normal(size=(2, 60))
    age, eta = rng.normal(size=360), 0.7 * shared[0, cluster]
    pred = age + shared[1, cluster] + rng.normal(size=360)
    y = np.digitize(eta + age + rng.logistic(size=360), [-1, 0, 1])
    data = {"pred": pred, "age": age, "cluster": cluster, "y": y}
    if family == "cox":
        data |= {"time": rng.exponential(np.exp(-eta - age / 2)), "y": rng.random(360) < 0.7}
    results = pc.glm(f"{LEFT[family]} ~ pred + age", data, family=family).fit(groups="cluster")
    permuted = results.permutation_test(99, rng=rng)
    return {
        "default": results.test("formula").pvalue <= ALPHA,
        "permutation": permuted.pvalue <= ALPHA,
    }


def survey(family: str, smooth: bool, rng: np.random.Generator) -> Outcomes:
    """Thirty strata with two units each, and weights that vary fourfold."""
    unit, shared = np.arange(900) // 15, rng.normal(0, 0.4, (2, 60))
    age = rng.uniform(-1.7, 1.7, 900)
    trend = np.sin(2.5 * age) if smooth else age
    eta, noise = trend + shared[0, unit], shared[1, unit] + rng.normal(size=900)
    y = eta + rng.normal(size=900) if family == "gaussian" else rng.random(900) < expit(eta)
    data = {"y": y, "pred": trend + noise * (0.2 if smooth else 1), "age": age}
    data |= {"unit": unit, "stratum": unit // 2, "w": 1000 * np.exp(rng.uniform(0, 1.4, 900))}
    formula = f"y ~ pred + {'s(age)' if smooth else 'age'}"
    model = pc.glm(formula, data, family=family, weights="w", weight_type="sampling")
    results = model.fit(groups="unit", strata="stratum")
    permuted = results.permutation_test(99, rng=rng)
    return {
        "default": results.test("formula").pvalue <= ALPHA,
        "permutation": permuted.pvalue <= ALPHA,
    }


def imputed(term: str, confound: str, rng: np.random.Generator) -> Outcomes:
    """A third of age is missing at random, and is imputed ten times by Bayesian regression."""
    age, own, noise = rng.normal(size=(3, 200))
    data = pd.DataFrame({"y": age + noise, "pred": age + own * (0.5 if "s(" in confound else 1)})
    gaps, X = rng.random(200) < expit(data["y"].to_numpy() / 2 - 0.8), np.c_[np.ones(200), data]
    coef, (squares,), *_ = np.linalg.lstsq(X[~gaps], age[~gaps])
    root, fits = np.linalg.cholesky(np.linalg.inv(X[~gaps].T @ X[~gaps])), []
    for _ in range(10):
        sd = np.sqrt(squares / rng.chisquare(np.sum(~gaps) - 3))
        drawn = X @ (coef + sd * root @ rng.normal(size=3)) + rng.normal(0, sd, 200)
        fits.append(
            pc.ols(f"y ~ {term} + {confound}", data.assign(age=np.where(gaps, drawn, age))).fit()
        )
    return {"default": pc.pool(fits).test("formula").pvalue <= ALPHA}


def follow_ups(family: str, rng: np.random.Generator) -> Outcomes:
    data, formula = sample(family, rng, n=300)
    data["half"], data["idle"] = np.arange(300) // 152, rng.normal(size=300)
    X = data[["pred"]].to_numpy() + rng.normal(size=(300, 5))
    results = pc.glm(f"{formula} + idle", data, family=family).fit()
    screened = pc.screen(
        formula, data, X, family=family, n_resamples=99, rng=rng, correct=False
    ).to_frame()
    trained = pc.cross_validate(Ridge(), X, formula, data, family=family, cv=3)
    return {
        "anova": results.anova()["pvalue"]["idle"] <= ALPHA,
        "by": results.by("half").heterogeneity.pvalue <= ALPHA,
        "screen": (screened["pvalue_fwer"] <= ALPHA).any(),
        "retraining": trained.permutation_test(19, rng=rng).pvalue <= ALPHA,
    }


def split_follow_up(rng: np.random.Generator) -> Outcomes:
    """Each person's time is cut into two rows, within three strata. No groups are named."""
    data = sample("cox", rng, n=300)[0].assign(start=0.0, site=np.arange(300) % 3)
    first = data.assign(time=data["time"].clip(upper=4), y=data["y"] & (data["time"] <= 4))
    rows = pd.concat([first, data[data["time"] > 4].assign(start=4.0)], ignore_index=True)
    results = pc.coxph("Surv(start, time, y) ~ pred + age + sex + strata(site)", rows).fit()
    permuted = results.permutation_test(99, rng=rng)
    return {
        "default": results.test("formula").pvalue <= ALPHA,
        "permutation": permuted.pvalue <= ALPHA,
    }


def cells() -> list[Cell]:
    nominal = {"default": NOMINAL}
    both = nominal | {"permutation": NOMINAL}
    shapes = {False: "", True: ", s(age)"}
    return [
        *(
            Cell(
                "outcomes",
                family + text,
                partial(null, family, smooth),
                1500,
                both,
            )
            for family in LEFT
            for smooth, text in shapes.items()
        ),
        *(
            Cell("outcomes", f"{x}, 60 clusters", partial(clustered, x), 1500, both)
            for x in ("cox", "ordinal")
        ),
        Cell("outcomes", "cox, start and stop, strata", split_follow_up, 1500, both),
        *(
            Cell(
                "outcome-questions",
                x,
                partial(follow_ups, x),
                500,
                dict.fromkeys(("anova", "by", "screen", "retraining"), (0, 0.075)),
            )
            for x in LEFT
        ),
        Cell("outcomes", "survey, gaussian", partial(survey, "gaussian", False), 1500, both),
        Cell("outcomes", "survey, binomial", partial(survey, "binomial", False), 1500, both),
        Cell("outcomes", "survey, s(age)", partial(survey, "gaussian", True), 1500, both),
        Cell("outcomes", "imputed", partial(imputed, "pred", "age"), 1000, nominal),
        Cell("outcomes", "imputed, s(age)", partial(imputed, "pred", "s(age)"), 500, nominal),
        Cell(
            "outcomes",
            "imputed, block",
            partial(imputed, "poly(pred, 2, raw=TRUE)", "age"),
            1000,
            {"default": AT_MOST},
        ),
    ]
