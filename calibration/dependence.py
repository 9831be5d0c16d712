"""Rows that depend on each other: crossed groups, series, panels, few clusters and small surveys.

Each run fits the right call under the null, and again with a real effect for its power. It also
fits a call that misses the dependence. A run is "silent" where that call rejects with no flag.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import predconf as pc
from calibration.cell import ALPHA, Cell, Outcomes
from predconf._analyses.checks.diagnosis import verdicts_of

# The data without an outcome, and the part of the linear predictor that the prediction lacks.
Sample = tuple[pd.DataFrame, np.ndarray]


def with_outcome(data: pd.DataFrame, eta: np.ndarray, family: str, rng: np.random.Generator) -> Any:
    size = len(eta)
    if family == "cox":
        event, censored = rng.exponential(np.exp(-eta)), rng.exponential(3, size)
        return data.assign(days=np.minimum(event, censored), y=event < censored)
    if family == "clogit":
        latent = (eta + rng.gumbel(size=size)).reshape(-1, 2)
        chosen = latent == latent.max(axis=1, keepdims=True)
        return data.assign(y=chosen.ravel(), set=np.arange(size) // 2)
    if family == "ordinal":
        return data.assign(y=np.digitize(eta + rng.logistic(size=size), [-1, 0, 1]))
    if family == "binomial":
        return data.assign(y=rng.random(size) < expit(eta))
    return data.assign(y=eta + 0.3 * rng.normal(size=size))


def people_by_items(slopes: bool, rng: np.random.Generator) -> Sample:
    """Sixty people answer 24 items. With `slopes`, the effect is zero only on average."""
    person, item = np.divmod(np.arange(60 * 24), 24)
    people, items, own = rng.normal(size=(2, 60)), rng.normal(size=(3, 24)), rng.normal(size=1440)
    pred = own + (0 if slopes else 0.7 * people[0, person] + 0.7 * items[0, item])
    eta = people[1, person] + items[1, item] + (0.6 * items[2, item] * own if slopes else 0)
    columns = {"pred": pred, "x": rng.normal(size=1440), "id": person}
    return pd.DataFrame(columns | {"item": [f"item {x}" for x in item]}), eta


def persistent(rho: float, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    noise = rng.normal(size=(*shape[:-1], shape[-1] + 200))
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise)[..., 200:]


def series(months: int, rho: float, noise: float, rng: np.random.Generator) -> Sample:
    pred, x, eta = persistent(rho, (3, months), rng) + noise * rng.normal(size=(3, months))
    month = np.arange(months)
    return pd.DataFrame({"pred": pred, "x": x, "month": month, "year": month // 12}), eta + x


def panel(rng: np.random.Generator) -> Sample:
    """Thirty firms over 60 months share persistent shocks, and have levels of their own."""
    firm, month = np.divmod(np.arange(1800), 60)
    pred, eta = persistent(0.7, (2, 60), rng)[:, month] + rng.normal(size=(2, 30))[:, firm]
    own, x = rng.normal(size=(2, 1800))
    return pd.DataFrame({"pred": pred + own, "x": x, "firm": firm, "month": month}), eta


def unequal_clusters(count: int, rng: np.random.Generator) -> Sample:
    """Three confounds and most of the prediction belong to the cluster."""
    cluster = np.repeat(np.arange(count), 2 * np.ceil(rng.lognormal(1.2, 0.9, count)).astype(int))
    pred, frailty, x, u, v = rng.normal(size=(5, count))[:, cluster]
    columns = {"pred": pred + x + 0.5 * rng.normal(size=len(cluster)), "x": x, "u": u, "v": v}
    return pd.DataFrame(columns | {"cluster": cluster}), 0.6 * frailty + x / 2


def matched_clusters(rng: np.random.Generator) -> Sample:
    """The pairs of 20 unequal centres. The effect differs between them, and is zero on average."""
    cluster = np.repeat(np.arange(20), 2 * np.ceil(rng.lognormal(2.3, 0.8, 20)).astype(int))
    pred, x = rng.normal(size=(2, len(cluster)))
    eta = x / 2 + pred * rng.normal(0, 0.5, 20)[cluster]
    return pd.DataFrame({"pred": pred, "x": x, "cluster": cluster}), eta


def small_survey(rng: np.random.Generator) -> Sample:
    """Four strata of five unequal units each, with weights that vary widely."""
    unit = np.repeat(np.arange(20), np.ceil(rng.lognormal(3, 0.6, 20)).astype(int))
    pred, shared, x = rng.normal(size=(3, 20))[:, unit]
    weights = rng.lognormal(0, 0.7, 20)[unit] * rng.uniform(100, 200, len(unit))
    columns = {"pred": pred + rng.normal(size=len(unit)), "x": x, "w": weights}
    return pd.DataFrame(columns | {"unit": unit, "stratum": unit // 5}), 0.6 * shared + x / 2


def run(
    sample: Callable[[np.random.Generator], Sample],
    family: str,
    terms: str,
    right: dict[str, Any],
    wrong: dict[str, Any],
    effect: float,
    rng: np.random.Generator,
) -> Outcomes:
    data, eta = sample(rng)
    formula = f"{'Surv(days, y)' if family == 'cox' else 'y'} ~ pred + {terms}"
    weights = {"weights": "w", "weight_type": "sampling"} if "w" in data else {}
    null, real = (
        pc.glm(formula, with_outcome(data, x, family, rng), family=family, **weights)
        for x in (eta, eta + effect * data["pred"].to_numpy())
    )
    results, careless = null.fit(**right), null.fit(**wrong)
    mistaken = careless.test("formula").pvalue <= ALPHA
    return {
        "right call": results.test("formula").pvalue <= ALPHA,
        "power": real.fit(**right).test("formula").pvalue <= ALPHA,
        "wrong call": mistaken,
        "silent, of those": not is_flagged(careless) if mistaken else np.nan,
    }


def is_flagged(results: pc.Results) -> bool:
    """By the check of dependence, or by a warning of the fit."""
    return bool(
        results._analysis.fit_warnings
        or verdicts_of(results._analysis, ["dependence"])["dependence"].flagged
    )


def cells() -> list[Cell]:
    both, by_person, by_year = {"groups": ["id", "item"]}, {"groups": "id"}, {"groups": "year"}
    timed, clustered, design = (
        {"time": "month"},
        {"groups": "cluster"},
        {"groups": "unit", "strata": "stratum"},
    )
    plain = clustered | {"cov_type": "CR0"}
    items, slopes = partial(people_by_items, False), partial(people_by_items, True)
    settings = {
        "people by items, binary; grouped by person only": (
            items,
            "binomial",
            "x",
            both,
            by_person,
            0.5,
        ),
        "people by items, survival; grouped by person only": (
            items,
            "cox",
            "x",
            both,
            by_person,
            0.4,
        ),
        "a slope for each item; factors in the formula only": (
            slopes,
            "gaussian",
            "C(id) + item",
            both,
            {},
            0.4,
        ),
        "240 months, AR(0.9); independent rows": (
            partial(series, 240, 0.9, 0),
            "gaussian",
            "x + month",
            timed,
            {},
            0.6,
        ),
        "240 months, AR(0.9); grouped by year": (
            partial(series, 240, 0.9, 0),
            "gaussian",
            "x + month",
            timed,
            by_year,
            0.6,
        ),
        "100 months, AR(0.9); independent rows": (
            partial(series, 100, 0.9, 0),
            "gaussian",
            "x + month",
            timed,
            {},
            0.9,
        ),
        "600 months, AR(0.95) under noise; independent rows": (
            partial(series, 600, 0.95, 1),
            "gaussian",
            "x",
            timed,
            {},
            0.4,
        ),
        "240 months, AR(0.9), binary; independent rows": (
            partial(series, 240, 0.9, 0),
            "binomial",
            "x",
            timed,
            {},
            1.0,
        ),
        "240 months that are independent": (
            partial(series, 240, 0, 0),
            "gaussian",
            "x",
            timed,
            {},
            0.2,
        ),
        "a panel; grouped by firm only": (
            panel,
            "gaussian",
            "x",
            timed | {"groups": "firm"},
            {"groups": "firm"},
            0.4,
        ),
        "Cox, 45 unequal clusters; CR0": (
            partial(unequal_clusters, 45),
            "cox",
            "x + u + v",
            clustered,
            plain,
            0.3,
        ),
        "Cox, 80 unequal clusters; CR0": (
            partial(unequal_clusters, 80),
            "cox",
            "x + u + v",
            clustered,
            plain,
            0.25,
        ),
        "ordinal, 45 unequal clusters; CR0": (
            partial(unequal_clusters, 45),
            "ordinal",
            "x + u + v",
            clustered,
            plain,
            0.4,
        ),
        "matched pairs in 20 centres; CR0": (
            matched_clusters,
            "clogit",
            "x + strata(set)",
            clustered,
            plain,
            0.5,
        ),
        "a survey of 20 units; svyglm's test": (
            small_survey,
            "gaussian",
            "x",
            design | {"cov_type": "CR2"},
            design,
            0.3,
        ),
        "a survey of 20 units, binary; svyglm's test": (
            small_survey,
            "binomial",
            "x",
            design | {"cov_type": "CR2"},
            design,
            0.4,
        ),
    }
    # Where the wrong call is hardly worse than 5%, most of its rejections are chance.
    exempt = ("CR0", "that are independent", "AR(0.9), binary")
    level, flags = {"right call": (0, 0.075)}, {"silent, of those": (0, 0.1)}
    return [
        Cell(
            "dependence",
            name,
            partial(run, *setting),
            600,
            level if any(x in name for x in exempt) else level | flags,
        )
        for name, setting in settings.items()
    ]
