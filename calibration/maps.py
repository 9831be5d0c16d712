"""Family-wise error and power of maps: time courses, many outcomes, and searchlights."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

import predconf as pc
from calibration.cell import ALPHA, AT_MOST, Cell, Outcomes

FORMULA = "y ~ pred + age + site"
POINTS, TRUE = 120, slice(40, 70)
MARGIN = "TFCE less 1.5 max-T"
# These cells measure the tests themselves. The table "many" measures the corrections.
_screen = partial(pc.screen, correct=False)


def _smooth(rng: np.random.Generator, n: int, points: int) -> np.ndarray:
    noise = gaussian_filter1d(rng.normal(size=(n, points)), 2, axis=1, mode="wrap")
    return noise / noise.std()


def sample(
    setting: str, rng: np.random.Generator, points: int = POINTS
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    n = 100
    age, site = rng.normal(size=n), np.arange(n) % (20 if "20 sites" in setting else 4)
    spread = np.array([0.5, 1, 1, 3])[site, None] if "unequal" in setting else np.ones((n, 1))
    shared = (age + site / 2)[:, None]
    X, Y = (
        _smooth(rng, n, points) * spread + shared * (x or "confounds" in setting)
        for x in (False, True)
    )
    if "skewed" in setting:
        X, Y = np.exp(X), shared + np.exp(Y - shared)
    return pd.DataFrame({"y": Y[:, 0], "age": age, "site": pd.Categorical(site)}), X, Y


def _any(frame: pd.DataFrame) -> Outcomes:
    return {
        "max-T": (frame["pvalue_fwer"] <= ALPHA).any(),
        "TFCE": (frame["pvalue_tfce"] <= ALPHA).any(),
    }


def null(kind: str, setting: str, rng: np.random.Generator) -> Outcomes:
    data, X, Y = sample(setting, rng, 30 if kind == "searchlight" else POINTS)
    if kind == "searchlight":
        return _any(
            pc.regions.searchlight(
                X, np.arange(30), FORMULA, data, radius=1, correct=False, n_resamples=99, rng=rng
            ).to_frame()
        )
    if "gaps" in setting:
        Y[np.ix_(rng.random(len(Y)) < 0.3, np.arange(POINTS) % 2 == 0)] = np.nan
    outcomes = None if kind == "predictions" else Y
    X = X[:, 0] if kind == "one prediction" else X
    options = {"outcomes": outcomes, "adjacency": "sequence", "n_resamples": 99, "rng": rng}
    return _any(_screen(FORMULA, data, X, **options).to_frame())


def binary_outcomes(rng: np.random.Generator) -> Outcomes:
    data, X, Y = sample("confounds", rng, 8)
    cases = 1.0 * (np.quantile(Y, 0.75) < Y)
    options = {"outcomes": cases, "adjacency": "sequence", "n_resamples": 99, "rng": rng}
    return _any(
        _screen(
            "y ~ pred + age + C(site)", data, X[:, 0], family="binomial", link="probit", **options
        ).to_frame()
    )


def families(rng: np.random.Generator) -> Outcomes:
    """25 families of four, which share part of each map and all of their confounds."""
    data, X, Y = sample("smooth noise", rng, 8)
    family = np.arange(len(data)) // 4
    data[["a", "b", "c", "d"]] = rng.normal(size=(25, 4))[family]
    X, Y = (x + 1.5 * _smooth(rng, 25, 8)[family] for x in (X, Y))
    options = {"outcomes": Y, "adjacency": "sequence", "n_resamples": 99, "rng": rng}
    formula = f"{FORMULA} + a + b + c + d"
    return _any(_screen(formula, data, X, groups=family, **options).to_frame())


def several_columns(kind: str, setting: str, rng: np.random.Generator) -> Outcomes:
    """Six outcomes of three classes, or against a spline of their prediction."""
    data, X, Y = sample(setting, rng, 6 * 8)
    X, Y, options = X[:, ::8], Y[:, ::8], {}
    if setting == "families":
        options["groups"] = np.arange(len(data)) // 4
        X, Y = (x + rng.normal(size=(25, 6))[options["groups"]] for x in (X, Y))
    if kind == "classes":
        Y = np.digitize(Y + rng.logistic(size=Y.shape), np.quantile(Y, [0.3, 0.7])).astype(float)
        options["family"] = "multinomial"
    if "gaps" in setting:
        Y[rng.random(len(Y)) < 0.3, ::2] = np.nan
    formula = FORMULA if kind == "classes" else FORMULA.replace("pred", "bs(pred, df=3)")
    options |= {"outcomes": Y, "adjacency": "sequence", "n_resamples": 99, "rng": rng}
    table = _screen(formula, data, X, **options).to_frame()
    return {**_any(table), "each alone": (table["pvalue_perm"].dropna() <= ALPHA).mean()}


def broad_effect(rng: np.random.Generator) -> Outcomes:
    """The share of the 30 true points that is found."""
    data, X, _ = sample("confounds", rng)
    X[:, TRUE] += (
        0.25 * (data["y"] - data["age"] - data["site"].astype(float) / 2).to_numpy()[:, None]
    )
    found = _screen(FORMULA, data, X, adjacency="sequence", n_resamples=199, rng=rng).to_frame()[
        TRUE
    ]
    alone, enhanced = (found[["pvalue_fwer", "pvalue_tfce"]] <= ALPHA).mean()
    return {"max-T": alone, "TFCE": enhanced, MARGIN: enhanced - 1.5 * alone}


def cells() -> list[Cell]:
    level = {"max-T": AT_MOST, "TFCE": AT_MOST}
    settings = ("smooth noise", "unequal variances", "confounds")
    pairs = [(kind, x) for kind in ("predictions", "outcomes", "searchlight") for x in settings]
    pairs += [("outcomes", "skewed"), ("outcomes", "20 sites")]
    pairs += [("one prediction", "unequal variances, gaps")]
    return [
        *(Cell("maps", f"{kind}: {x}", partial(null, kind, x), 1000, level) for kind, x in pairs),
        Cell("maps", "one prediction: binary outcomes", binary_outcomes, 1000, level),
        Cell("maps", "outcomes: families", families, 1000, level),
        *(
            Cell("maps", f"outcomes, {kind}: {x}", partial(several_columns, kind, x), 1000, level)
            for kind in ("classes", "spline")
            for x in ("confounds", "unequal variances, gaps", "families")
        ),
        Cell("maps", "power: true points found", broad_effect, 500, {MARGIN: (0, 1)}),
    ]
