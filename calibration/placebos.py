"""The conclusion where the formula misses a shape that no term describes, in simulated data."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import predconf as pc
from calibration import real_tables
from calibration.cell import Cell, Outcomes
from calibration.conclusion import passes
from calibration.remaining import SHAPES

FEW = (0.0, 0.1)
OBLIQUE = {
    "oblique ripple": lambda a, b, c: np.sin(2 * (a + b + c)),
    "oblique crease": lambda a, b, c: 0.7 * np.abs(a + b + c),
}


def shaped(shape: str, confounds: int, rng: np.random.Generator, n: int = 500) -> pd.DataFrame:
    columns = rng.normal(size=(confounds, n))
    shared = (columns[0] + columns[1]) / 2 + (SHAPES | OBLIQUE)[shape](*columns[:3])
    y, pred = shared + rng.normal(size=(2, n))
    return pd.DataFrame(columns.T).add_prefix("x").assign(y=y, pred=pred)


def on_shape(shape: str, confounds: int, rng: np.random.Generator) -> Outcomes:
    data = shaped(shape, confounds, rng)
    return passes(pc.ols(real_tables.formula(data, False), data).fit())


def of_design(
    design: str,
    product: float,
    effect: float,
    rng: np.random.Generator,
    n: int = 400,
    shape: Callable = np.multiply,
) -> pc.Results:
    """Outcome and prediction share `product` times a `shape` of a and b, which the formula
    misses.
    """
    a, b, own, noise = rng.normal(size=(4, n))
    data, options = pd.DataFrame({"a": a, "b": b, "unit": np.arange(n) // 4}), {}
    if design == "groups":
        own, noise = (np.array([own, noise]) + rng.normal(size=(2, n))[:, data["unit"]]) / 2**0.5
    shared = (a + b) / 2 + product * shape(a, b)
    data["pred"], eta = shared + own, shared + effect * own
    chosen = eta + rng.gumbel(size=n)
    responses = {
        "binomial": 1 * (eta + rng.logistic(size=n) > 0),
        "poisson": rng.poisson(np.exp(eta / 2)),
        "ordinal": np.digitize(eta + rng.logistic(size=n), [-1, 0, 1]),
        "multinomial": (np.outer(eta, [-1, 0, 1]) + rng.gumbel(size=(n, 3))).argmax(axis=1),
        "clogit": 1 * (chosen == chosen.reshape(-1, 4).max(axis=1).repeat(4)),
    }
    data["y"], formula = responses.get(design, eta + noise), "y ~ pred + a + b"
    if design == "cox":
        event, censored = np.exp(-chosen), rng.exponential(2, n)
        data = data.assign(time=np.minimum(event, censored), status=1 * (event < censored))
        return pc.coxph("Surv(time, status) ~ pred + a + b", data).fit()
    if design in responses:
        strata = " + strata(unit)" if design == "clogit" else ""
        return pc.glm(formula + strata, data, family=design).fit()
    if design == "survey":
        weights = rng.uniform(1, 5, n)
        return pc.ols(formula, data, weights=weights, weight_type="sampling").fit()
    if design == "folds":
        from sklearn.linear_model import Ridge

        features = np.column_stack([data.pop("pred"), rng.normal(size=(n, 5))])
        return pc.cross_validate(Ridge(), features, formula, data)
    if design == "groups":
        options = {"groups": "unit"}
    return pc.ols(formula, data).fit(**options)


DESIGNS = ("gaussian", "binomial", "poisson", "multinomial", "ordinal", "cox", "clogit")
DESIGNS += ("groups", "survey", "folds")


def by_design(design: str, rng: np.random.Generator) -> Outcomes:
    """Outcome and prediction share a checkerboard, which no term of a formula describes."""
    return passes(of_design(design, 0.7, 0, rng, shape=lambda a, b: np.sign(a * b)))


def cells() -> list[Cell]:
    shapes = [
        Cell(
            "learned-shapes",
            f"{shape}, {confounds} confounds",
            partial(on_shape, shape, confounds),
            100 if shape == "bump" else 50,
            {} if (shape, confounds) == ("oblique ripple", 12) else {"conclusion": FEW},
        )
        for confounds in (3, 12)
        for shape in ("bump", "pair", "product of three", "sign(a·b·c)", *OBLIQUE)
    ]
    designs = [Cell("learned-designs", x, partial(by_design, x), 100) for x in DESIGNS]
    return [*shapes, *designs]
