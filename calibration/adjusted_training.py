"""train="adjusted": the tests of one model, what the strategies choose, and real thickness data."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import predconf as pc
from calibration.cell import ALPHA, AT_MOST, Cell, Outcomes

STRATEGIES = {
    "select": {"k": 2},
    "sparse": {"n_subsamples": 10},
    "mkl": {"n_selected": 2},
    "summarize_weights": {},
}
_NEW_ROWS = 20_000


def _outcome(family: str, eta: np.ndarray, rng: np.random.Generator) -> tuple[str, dict[str, Any]]:
    """The left side of a formula, and its columns."""
    if family == "cox":
        times, ends = rng.exponential(np.exp(-eta)), rng.exponential(3, len(eta))
        return "Surv(time, event)", {"time": np.minimum(times, ends), "event": times < ends}
    if family == "binomial":
        return "y", {"y": rng.random(len(eta)) < expit(eta)}
    if family == "multinomial":
        return "y", {"y": np.digitize(eta + rng.logistic(size=len(eta)), [-1, 1])}
    return "y", {"y": eta + rng.normal(size=len(eta))}


def one_model(estimator: Any, family: str, rng: np.random.Generator) -> Outcomes:
    """Ten features and the outcome follow age, and have nothing else in common."""
    age = rng.normal(size=200)
    X = rng.normal(size=(200, 10)) + np.outer(age, rng.normal(size=10))
    left, data = _outcome(family, 1.5 * age, rng)
    options = {"family": family, "train": "adjusted"}
    results = pc.cross_validate(estimator, X, f"{left} ~ age", data | {"age": age}, **options)
    return {
        "fold test": results.test().pvalue <= ALPHA,
        "permutation": results.permutation_test(19, rng=rng).pvalue <= ALPHA,
    }


def chosen(name: str, train: str, rng: np.random.Generator) -> Outcomes:
    """Of eight regions that hold no signal, four follow age. By chance, one leads half the time."""
    age, noise = rng.normal(size=(2, 120))
    X = rng.normal(size=(120, 16)) + np.outer(age, np.arange(16) < 8)
    options = {"train": train, "correct": False, "cv": 2, "rng": rng, **STRATEGIES[name]}
    strategy, data = getattr(pc.regions, name), {"y": age + noise, "age": age}
    results = strategy(X, np.arange(16) // 2, "y ~ age", data, **options)
    return {"a region that follows age comes first": results.ranked().index[0] < 4}


def covered(family: str, effect: float, rng: np.random.Generator) -> Outcomes:
    """The truth is the mean increment of the five fitted models in 20,000 new rows."""
    age, trait = rng.normal(size=(2, 300 + _NEW_ROWS))
    X = rng.normal(size=(len(age), 3)) + (trait + age)[:, None]
    left, columns = _outcome(family, age + effect * trait, rng)
    data, formula = pd.DataFrame(columns | {"age": age}), f"{left} ~ pred + age"
    options = {"family": family, "train": "adjusted", "n_resamples": 0, "correct": False}
    results = pc.regions.roi(X[:300], [0] * 3, formula, data[:300], **options)
    new = np.column_stack([x.predict(X[300:]) for x in results.cross_validation(0).estimators])
    truth = (
        pc.screen(formula, data[300:], new, family=family, correct=False).to_frame()["delta"].mean()
    )
    row = results.to_frame().loc[0]
    return {"covers": row["delta_low"] <= truth <= row["delta_high"]}


@cache
def _thickness(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = pd.read_csv(path).dropna(subset="func_mean_fd").reset_index(drop=True)
    names = {"AGE_AT_SCAN": "age", "SITE_ID": "site", "SEX": "sex", "func_mean_fd": "fd"}
    data = table[list(names)].rename(columns=names).assign(asd=1 * (table["DX_GROUP"] == 1))
    return table.iloc[:, -62:], data


def cortex(path: Path, outcome: str, shuffle: bool, rng: np.random.Generator) -> Outcomes:
    """The 62 cortical regions, with the outcome permuted within each site."""
    X, data = _thickness(path)
    data = data.assign(**{outcome: data.groupby("site")[outcome].transform(rng.permutation)})
    other, family = ("asd", "gaussian") if outcome == "age" else ("age", "binomial")
    cv = KFold(5, shuffle=True, random_state=rng.integers(2**31)) if shuffle else 5
    options = {"family": family, "cv": cv, "train": "adjusted", "n_resamples": 39, "rng": rng}
    results = pc.regions.roi(
        X, list(X), f"{outcome} ~ site + sex + fd + {other}", data, correct=False, **options
    )
    return {"roi, error": (results.to_frame()["pvalue_fwer"] <= ALPHA).any()}


def cells(abide: Path | None) -> list[Cell]:
    level = {"fold test": AT_MOST, "permutation": AT_MOST}
    models = {
        f"ridge, {family}": (Ridge(10), family)
        for family in ("gaussian", "binomial", "cox", "multinomial")
    }
    models["discriminant analysis, binomial"] = LinearDiscriminantAnalysis(), "binomial"
    cells = [
        Cell("adjusted-tests", name, partial(one_model, *model), 500, level)
        for name, model in models.items()
    ]
    for name in STRATEGIES:
        by_chance = {"a region that follows age comes first": (0, 0.57)}
        cells += [
            Cell("adjusted-choice", f"{name}, raw", partial(chosen, name, "raw"), 50),
            Cell(
                "adjusted-choice",
                f"{name}, adjusted",
                partial(chosen, name, "adjusted"),
                200,
                by_chance,
            ),
        ]
    for family, effect in (("gaussian", 0.2), ("gaussian", 1), ("binomial", 1), ("cox", 0.7)):
        simulate, target = partial(covered, family, effect), {"covers": (0.9, 1)}
        cells.append(Cell("region-intervals", f"{family}, effect {effect}", simulate, 100, target))
    if abide is not None:
        for outcome, shuffle, runs in (
            ("age", True, 500),
            ("asd", True, 1000),
            ("age", False, 500),
        ):
            name = (
                f"{outcome}, {'shuffled folds' if shuffle else 'folds in the order of the sites'}"
            )
            simulate = partial(cortex, abide, outcome, shuffle)
            cells.append(Cell("abide-regions", name, simulate, runs, {"roi, error": AT_MOST}))
    return cells
