"""The false-positive experiment of Dinga et al. (2020): input against output adjustment."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import predconf as pc
from calibration.cell import ALPHA, AT_MOST, NOMINAL, NOMINAL_IN_500, Cell, Outcomes

LEVELS = {"low": 3, "medium": 4, "high": 5}
Draw = Callable[[np.random.Generator], pd.DataFrame]


@cache
def _controls(path: Path) -> pd.DataFrame:
    data = pd.read_csv(path).query("DX_GROUP == 2")
    thickness = data.iloc[:, -97:].set_axis([f"x{place}" for place in range(97)], axis=1)
    return pd.concat([thickness, data["AGE_AT_SCAN"].rename("confound")], axis=1).dropna()


def abide(path: Path, weight: float, rng: np.random.Generator) -> pd.DataFrame:
    data = _controls(path).sample(frac=1, random_state=rng)
    y = 1 * (rng.random(len(data)) < expit((data["confound"] - 14.66) * weight))
    return pd.concat([data, y.rename("y")], axis=1)


def _adjusted_inputs(data: pd.DataFrame, training: slice) -> np.ndarray:
    raw = data.filter(like="x").to_numpy()
    confound = np.column_stack([np.ones(len(data)), data["confound"]])
    return raw - confound @ np.linalg.lstsq(confound[training], raw[training])[0]


def hold_out(draw: Draw, model: Any, family: str, term: str, rng: np.random.Generator) -> Outcomes:
    """As in the paper, output adjustment is applied to the input-adjusted model's predictions."""
    data = draw(rng)
    half = len(data) // 2
    X = _adjusted_inputs(data, slice(half))
    fitted = make_pipeline(StandardScaler(), model).fit(X[:half], data["y"][:half])
    outputs = ("decision_function", "predict_proba", "predict")
    pred = next(getattr(fitted, x) for x in outputs if hasattr(fitted, x))(X[half:])
    test = data[["y", "confound"]][half:].assign(pred=pred.reshape(len(pred), -1)[:, -1])
    plain, adjusted = (
        pc.glm(f"y ~ pred{x}", test, family=family).fit() for x in ("", f" + {term}")
    )
    return {
        "input adjustment": plain.test("formula").pvalue <= ALPHA,
        "output adjustment": adjusted.test("formula").pvalue <= ALPHA,
        "output, permutation": adjusted.permutation_test(199, rng=rng).pvalue <= ALPHA,
    }


def five_fold(draw: Draw, family: str, term: str, rng: np.random.Generator) -> Outcomes:
    """Kernel ridge stands in for the paper's learners: its permutations take one fit."""
    data, outcomes = draw(rng), {}
    if family == "gaussian":
        data["y"] -= data["y"].mean()  # kernel ridge has no intercept
    X = StandardScaler().fit_transform(_adjusted_inputs(data, slice(None)))
    for method, formula in (("input", "y ~ pred"), ("output", f"y ~ pred + {term}")):
        results = pc.cross_validate(KernelRidge(kernel="rbf"), X, formula, data, family=family)
        outcomes[f"{method} adjustment"] = results.permutation_test(19, rng=rng).pvalue <= ALPHA
    return outcomes


def _generated(generator: Any, level: str, rng: np.random.Generator) -> pd.DataFrame:
    return generator(confounding=level, rng=rng)


def cells(abide_path: Path | None) -> list[Cell]:
    found = []
    held, folded = {"output adjustment": NOMINAL}, {"output adjustment": NOMINAL_IN_500}
    for generator, model, family in (
        (pc.simulate.regression, SVR(), "gaussian"),
        (pc.simulate.classification, GaussianProcessClassifier(), "binomial"),
    ):
        draws = {level: partial(_generated, generator, level) for level in LEVELS}
        for level, draw in draws.items():
            simulate = partial(hold_out, draw, model, family, "confound")
            found.append(
                Cell("paper", f"{generator.__name__}, hold-out, {level}", simulate, 2000, held)
            )
        for level, draw in draws.items():
            simulate = partial(five_fold, draw, family, "confound")
            found.append(
                Cell("paper", f"{generator.__name__}, 5-fold, {level}", simulate, 500, folded)
            )
    if abide_path is None:
        return found
    fails = {"input adjustment": (0.15, 1.0)}
    draws = {level: partial(abide, abide_path, weight) for level, weight in LEVELS.items()}
    for level, draw in draws.items():
        simulate = partial(hold_out, draw, SVC(), "binomial", "s(confound)")
        found.append(
            Cell(
                "abide",
                f"ABIDE, hold-out, {level}",
                simulate,
                2000,
                fails | {"output, permutation": AT_MOST},
            )
        )
    for level, draw in draws.items():
        simulate = partial(hold_out, draw, SVC(kernel="linear"), "binomial", "s(confound)")
        targets = fails | {"output, permutation": (0, 0.09)}
        found.append(Cell("abide", f"ABIDE, hold-out, linear SVM, {level}", simulate, 200, targets))
    for level, draw in draws.items():
        simulate = partial(five_fold, draw, "binomial", "s(confound)")
        found.append(
            Cell(
                "abide",
                f"ABIDE, 5-fold, {level}",
                simulate,
                500,
                fails | {"output adjustment": (0, 0.075)},
            )
        )
    return found
