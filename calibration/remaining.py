"""Confounding that the formula leaves: flags, their remedies, and measurement error."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import predconf as pc
from calibration import outcomes
from calibration.cell import ALPHA, FEW_FLAGS, NOMINAL, Cell, Outcomes
from calibration.conclusion import passes

SHAPES = {
    "product of three": lambda a, b, c: 0.6 * a * b * c,
    "bump": lambda a, b, c: 3 * np.exp(-2 * ((a - 0.5) ** 2 + b**2 + c**2) / 1.5),
    "sign(a·b·c)": lambda a, b, c: 0.6 * np.sign(a * b * c),
    "curve": lambda a, b, c: 0.4 * a**2,
    "pair": lambda a, b, c: 0.5 * a * b,
}


def sample(setting: str, rng: np.random.Generator) -> tuple[str, pd.DataFrame]:
    n = 2000 if "bands" in setting else 500
    a, b, c = rng.normal(size=(3, n))
    data, formula = pd.DataFrame({"a": a, "b": b, "c": c}), "y ~ pred + a + b + c"
    shared, noise = 0.5 * (a + b), rng.normal(size=(2, n))
    if setting in SHAPES:
        shared += SHAPES[setting](a, b, c)
    elif setting == "step at 65":
        data, formula = pd.DataFrame({"age": rng.uniform(20, 90, n)}), "y ~ pred + s(age)"
        shared = 3.0 * (data["age"].to_numpy() > 65)
    elif "bands" in setting:
        data, formula = (
            pd.DataFrame({"age": rng.uniform(20, 90, n)}),
            "y ~ pred + cut(age, seq(20, 90, 10))",
        )
        shared = data["age"].to_numpy() / 8
    elif setting == "site codes":
        data["place"], formula = rng.integers(40, size=n), f"{formula} + place"
        shared += rng.normal(0, 0.6, 40)[data["place"]]
    else:
        data["subject"] = rng.permutation(n) // 4
        noise = (
            np.sqrt(0.3) * noise + np.sqrt(0.7) * rng.normal(size=(2, n // 4))[:, data["subject"]]
        )
    return formula, data.assign(y=shared + noise[0], pred=shared + noise[1])


def missed(setting: str, rng: np.random.Generator) -> Outcomes:
    formula, data = sample(setting, rng)
    return passes(pc.ols(formula, data).fit())


def correct(family: str, n: int, effect: float, rng: np.random.Generator) -> Outcomes:
    if family in outcomes.LEFT:
        data, formula = outcomes.sample(family, rng, effect=effect, n=n)
        data["ward"] = rng.choice(list("abcdefgh"), n)
        return {"flagged": pc.glm(formula, data, family=family).fit().diagnose()["flagged"].any()}
    data = pc.simulate.situation("plain", n, family=family, effect=effect, rng=rng)
    data["visit"] = rng.permutation(n) // 3
    results = pc.glm("y ~ pred + age + sex + site + motion", data, family=family).fit()
    return {"flagged": results.diagnose()["flagged"].any()}


def correct_but_skewed(n: int, effect: float, rng: np.random.Generator) -> Outcomes:
    data = pc.simulate.situation("skewed", n, effect=effect, rng=rng)
    return {"flagged": pc.ols(data.attrs["formula"], data).fit().diagnose()["flagged"].any()}


def unreliable(family: str, n: int, rng: np.random.Generator) -> Outcomes:
    true, error, own, noise, age = rng.normal(size=(5, n))
    eta = true + age / 2
    y = eta + noise if family == "gaussian" else rng.random(n) < expit(eta)
    data = {"y": y, "pred": true + own, "ses": true + error / 2, "age": age}
    results = pc.glm("y ~ pred + ses + age", data, family=family).fit()
    corrected = results.measurement_error({"ses": 0.8})
    return {
        "as measured": results.test("formula").pvalue <= ALPHA,
        "corrected": corrected.pvalue <= ALPHA,
    }


def cells() -> list[Cell]:
    settings = ["step at 65", "ten-year bands", "site codes", "four scans each"]
    targets = {"conclusion": (0, 0.075)}
    all_effects = (0, 0.15, 0.5)
    right_models = [
        ("gaussian", partial(correct, "gaussian"), {300: 400, 30_000: 50}, all_effects),
        ("binomial", partial(correct, "binomial"), {300: 400, 30_000: 50}, all_effects),
        ("skewed noise", correct_but_skewed, {300: 400, 30_000: 50}, all_effects),
        *((family, partial(correct, family), {300: 400}, (0.5,)) for family in outcomes.LEFT),
    ]
    return [
        *(Cell("missed", x, partial(missed, x), 400, targets) for x in settings),
        *(
            Cell(
                "flags",
                f"{name}, {n:,} rows, effect {effect}",
                partial(simulate, n, effect),
                runs,
                {"flagged": FEW_FLAGS},
            )
            for name, simulate, runs_by_rows, effects in right_models
            for n, runs in runs_by_rows.items()
            for effect in effects
        ),
        *(
            Cell(
                "reliability",
                f"{family}, {n:,} rows",
                partial(unreliable, family, n),
                4000 if n < 1000 else 1000,
                {"corrected": NOMINAL},
            )
            for family in ("gaussian", "binomial")
            for n in (200, 5000)
        ),
    ]
