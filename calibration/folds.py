"""Cross-validated ridge regression on features that carry the confounds."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import Lasso, LinearRegression, Ridge, RidgeClassifier

import predconf as pc
from calibration.cell import ALPHA, NOMINAL_IN_500, Cell, Outcomes

FEATURES = 5


def _features(data: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    """The situation's prediction is one feature. The others are noise."""
    return np.column_stack([data["pred"], rng.normal(size=(len(data), FEATURES - 1))])


def cross_validated(name: str, family: str, effect: float, rng: np.random.Generator) -> Outcomes:
    data = pc.simulate.situation(name, family=family, effect=effect, rng=rng)
    X = _features(data, rng)
    estimator = RidgeClassifier() if family == "binomial" else Ridge()
    formula, groups = data.attrs["formula"], data.attrs["groups"]
    results = pc.cross_validate(estimator, X, formula, data, family=family, groups=groups)
    pooled = pc.glm(formula, data.assign(pred=results.predictions), family=family).fit()
    test = results.permutation_test(99, rng=rng)
    outcomes = {
        "pooled classical": pooled.test("formula").pvalue <= ALPHA,
        "studentised": test.pvalue <= ALPHA,
    }
    if family == "gaussian" and name in ("plain", "unequal_variance"):
        delta = results.permutation_test(99, statistic="delta", rng=rng)
        outcomes["mean increment"] = delta.pvalue <= ALPHA
    return outcomes


def decoding_age(rng: np.random.Generator) -> Outcomes:
    """Fifty features predict age almost perfectly, and age is 80% of the outcome."""
    age, noise = rng.normal(size=(2, 100))
    X = rng.normal(size=(100, 50)) + np.outer(age, rng.normal(size=50))
    results = pc.cross_validate(Ridge(50), X, "y ~ pred + age", {"y": 2 * age + noise, "age": age})
    return {"studentised": results.permutation_test(99, rng=rng).pvalue <= ALPHA}


def sparse_learner(rng: np.random.Generator) -> Outcomes:
    """A lasso is not linear in the outcome, so it gets no allowance for being stable."""
    data = pc.simulate.situation("unequal_variance", rng=rng)
    X = _features(data, rng)
    results = pc.cross_validate(Lasso(0.05), X, data.attrs["formula"], data)
    return {"studentised": results.permutation_test(19, rng=rng).pvalue <= ALPHA}


def unrelated(rng: np.random.Generator) -> Outcomes:
    """Features that are noise alone make the test exact."""
    data = pc.simulate.situation("unequal_variance", rng=rng)
    X = rng.normal(size=(len(data), FEATURES))
    results = pc.cross_validate(Ridge(), X, data.attrs["formula"], data)
    return {"studentised": results.permutation_test(99, rng=rng).pvalue <= ALPHA}


def scored(effect: float, rng: np.random.Generator) -> Outcomes:
    """One fixed prediction, scored in folds of two sizes."""
    age, own, noise = rng.normal(size=(3, 480))
    data = pd.DataFrame({"y": age / 2 + effect * own + noise, "age": age})
    data["site"], X = pd.Categorical(rng.integers(4, size=480)), pd.DataFrame(age + own)
    model, formula = LinearRegression().fit(X, X[0]), "y ~ pred + age + site"
    scorer, found = pc.scorer(formula, data), {"true": effect**2 / (1.25 + effect**2)}
    for size in (120, 30):
        folds = (X[start : start + size] for start in range(0, 480, size))
        found[f"scorer, {size} rows"] = np.mean([scorer(model, x) for x in folds])
    found["own fit, 30 rows"] = pc.ols(formula, data.assign(pred=X)[:30]).fit().partition.iloc[0]
    return found


def cells() -> list[Cell]:
    nominal, at_most = {"studentised": NOMINAL_IN_500}, {"studentised": (0.0, 0.075)}
    settings = [
        ("plain", "gaussian", 0, nominal),
        ("unequal_variance", "gaussian", 0, nominal),
        ("skewed", "gaussian", 0, nominal),
        ("smooth", "gaussian", 0, nominal),
        ("families", "gaussian", 0, nominal),
        ("plain", "binomial", 0, nominal),
        ("many_sites", "binomial", 0, at_most),
        ("near_separation", "binomial", 0, at_most),
        ("plain", "gaussian", 0.2, {}),
        ("plain", "binomial", 0.45, {}),
    ]
    scores = [Cell("scorer", f"effect {x}", partial(scored, x), 150) for x in (0, 0.2, 0.6)]
    return [
        *scores,
        Cell("folds", "features are noise", unrelated, 500, nominal),
        Cell("folds", "features decode age", decoding_age, 500, at_most),
        Cell("folds", "lasso, unequal_variance", sparse_learner, 500, at_most),
    ] + [
        Cell(
            "folds",
            f"{x}, {y}{', power' * (z > 0)}",
            partial(cross_validated, x, y, z),
            500 if z else 2000,
            bounds,
        )
        for x, y, z, bounds in settings
    ]
