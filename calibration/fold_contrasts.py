"""`compare` and `by` under folds, with the fold models and with their predictions alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from scipy.special import expit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import predconf as pc
from calibration.cell import ALPHA, AT_MOST, Cell, Outcomes
from calibration.stored_folds import LeastSquares
from predconf._analyses.comparison import paired_bootstrap
from predconf._analyses.instability import se_inflation_of_difference
from predconf._inference.out_of_fold import FOLD_SE_INFLATION

FORMULA = "y ~ pred + age"
Sample = Callable[[np.random.Generator], tuple[list[np.ndarray], pd.DataFrame]]


def copies(
    rng: np.random.Generator,
    n: int = 500,
    width: int = 6,
    effect: float = 0.25,
    noise: float = 0.5,
    confounded: float = 0.0,
    binary: bool = False,
) -> tuple[list[np.ndarray], pd.DataFrame]:
    """Two noisy measures of the same features. They are equally good at the default `noise`."""
    age, true = rng.normal(size=n), rng.normal(size=(n, width))
    eta = 0.4 * age + effect * true[:, :3].sum(axis=1)
    y = 1.0 * (rng.random(n) < expit(eta)) if binary else eta + rng.normal(size=n)
    true = true + confounded * np.outer(age, np.resize([0.8, -0.5, 0.3], width))
    features = [true + sd * rng.normal(size=true.shape) for sd in (0.5, noise)]
    return features, pd.DataFrame({"y": y, "age": age})


def apart(
    rng: np.random.Generator, n: int, width: int, effect: float
) -> tuple[list[np.ndarray], pd.DataFrame]:
    """Two unrelated sets of features, which are equally good."""
    age, features = rng.normal(size=n), rng.normal(size=(2, n, width))
    y = 0.4 * age + effect * features[..., :3].sum(axis=(0, 2)) + rng.normal(size=n)
    return list(features), pd.DataFrame({"y": y, "age": age})


def _crossed(learner: Any, X: np.ndarray, data: pd.DataFrame) -> pc.CrossValidationResults:
    family = "binomial" if data["y"].nunique() == 2 else "gaussian"
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        return pc.cross_validate(learner, X, FORMULA, data, family=family, cv=data.index.values % 5)


def difference(learner: Any, sample: Sample, rng: np.random.Generator) -> Outcomes:
    """The three tests differ only in their widening, so one bootstrap serves them all."""
    features, data = sample(rng)
    each = [_crossed(learner, X, data)._analysis for X in features]
    estimate, _, high = paired_bootstrap(each, 199, 1 - ALPHA, rng.integers(2**31), None)[1][0, :3]
    measured = se_inflation_of_difference(*each)
    se_inflations = {"as if fixed": 1, "stored": FOLD_SE_INFLATION, "with the models": measured}
    return {
        name: abs(estimate) > (high - estimate) * x / measured for name, x in se_inflations.items()
    }


def slopes(
    learner: Any, width: int, own: bool, effects: list[float], rng: np.random.Generator
) -> Outcomes:
    """At three sites. With `own`, each site has its own columns of X, and so its own model."""
    site, age, X = np.arange(300) % 3, rng.normal(size=300), rng.normal(size=(300, width))
    y = 0.4 * age + np.array(effects)[site] * X[:, :3].sum(axis=1) + rng.normal(size=300)
    X = np.hstack([X * (site == x)[:, None] for x in range(3)]) if own else X
    results = _crossed(learner, X, pd.DataFrame({"y": y, "age": age}))
    fits = {
        "as if fixed": results.model.fit(),
        "stored": results.model.fit(folds=np.arange(300) % 5),
    }
    fits["with the models"] = results
    return {name: x.by(site).heterogeneity.pvalue <= ALPHA for name, x in fits.items()}


def planned(binary: bool, rng: np.random.Generator) -> Outcomes:
    """Fixed predictions. The plan is made from what they give in a very large sample."""

    def sample(n: int, rng: np.random.Generator) -> pd.DataFrame:
        (first, second), data = copies(rng, n, 3, 0.5 if binary else 0.25, 1.0, binary=binary)
        return data.assign(a=first.sum(axis=1), b=second.sum(axis=1))

    family = "binomial" if binary else "gaussian"
    if binary not in _PLANS:
        large = sample(200_000, np.random.default_rng(0))
        fits = (pc.glm(f"y ~ {x} + age", large, family=family, prediction=x).fit() for x in "ab")
        first, second = (x.partial_r2 for x in fits)
        options = {"correlation": large["a"].corr(large["b"]), "n_confounds": 1}
        options["event_rate"] = 0.5 if binary else None
        _PLANS[binary] = pc.power(first, 500, versus=second, **options)
    found = pc.compare(
        FORMULA, sample(500, rng), ["a", "b"], family=family, n_resamples=199, rng=rng
    )
    return {"planned": _PLANS[binary], "found": found.differences["pvalue"].iloc[0] <= ALPHA}


_PLANS: dict[bool, float] = {}


def cells() -> list[Cell]:
    level, shrunk = {"stored": AT_MOST, "with the models": AT_MOST}, LeastSquares(200)
    plain, tree = LeastSquares(), DecisionTreeRegressor(max_depth=3, random_state=0)
    nulls = {
        "6 features": (plain, copies),
        "6 unrelated features": (plain, partial(apart, n=500, width=6, effect=0.25)),
        "60 unrelated features": (shrunk, partial(apart, n=200, width=60, effect=0.6)),
        "shrunk and confounded": (LeastSquares(1e5), partial(copies, effect=0.4, confounded=1)),
        "binary": (plain, partial(copies, n=300, effect=0.6, binary=True)),
        "neighbours": (KNeighborsRegressor(20), partial(apart, n=200, width=3, effect=0.5)),
        "tree": (tree, partial(apart, n=300, width=3, effect=0.5)),
    }
    chosen = [(f"compare: {x}", partial(difference, *y), level) for x, y in nulls.items()]
    chosen += [
        ("compare: power", partial(difference, plain, partial(copies, noise=0.9)), {}),
        ("by: one model", partial(slopes, plain, 6, False, [0.35] * 3), level),
        ("by: a model for each site", partial(slopes, shrunk, 20, True, [0.35] * 3), level),
        ("by: the same, with no signal", partial(slopes, shrunk, 20, True, [0] * 3), level),
        ("by: power", partial(slopes, plain, 6, False, [0.23, 0.35, 0.47]), {}),
    ]
    runs = {"compare: neighbours": 1100}  # it lies near its bound
    found = [Cell("fold-contrasts", x, run, runs.get(x, 400), bounds) for x, run, bounds in chosen]
    return found + [
        Cell("planned-difference", name, partial(planned, name == "binary"), 300)
        for name in ("continuous", "binary")
    ]
