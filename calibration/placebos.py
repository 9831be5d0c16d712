"""The learned and the checked test: on real tables, on hard shapes, and under a right formula."""

from functools import partial

import numpy as np
import pandas as pd

import predconf as pc
from calibration import real_tables
from calibration.cell import ALPHA, Cell, Outcomes
from calibration.remaining import SHAPES

FEW, MOST, SMALL_LOSS = (0.0, 0.08), (0.85, 1.0), (0.0, 0.03)
OBLIQUE = {
    "oblique ripple": lambda a, b, c: np.sin(2 * (a + b + c)),
    "oblique crease": lambda a, b, c: 0.7 * np.abs(a + b + c),
}
_PROMISED = ("bump", "pair", "product of three", "sign(a·b·c)")
_RUNS = {"held out": (200, 100), "tuning": (40, 25), "wide": (60, 20)}  # placebos, predictions
_FORMS = {"lines": False, "s()": True}


def passes(results: pc.Results) -> tuple[bool, bool]:
    """The fit's own test, and the checked one, which is never the bolder of the two."""
    own = results.test().pvalue <= ALPHA
    return own, own and results.test("checked").pvalue <= ALPHA


def on_real_table(kind: str, learner: str, real: bool, rng: np.random.Generator) -> Outcomes:
    """For a real prediction, the checked rate is among the runs that the fit's own test passes."""
    tables = real_tables.SETS[kind]
    data = real_tables.predicted(tables[rng.integers(len(tables))], learner, real, rng)
    found = {}
    for form, smooth in _FORMS.items():
        model = pc.glm(real_tables.formula(data, smooth), data, family=real_tables.family(data))
        own, checked = passes(model.fit())
        found[f"{form}: own"] = own
        found[f"{form}: checked"] = np.nan if real and not own else checked
    return found


def shaped(shape: str, confounds: int, rng: np.random.Generator, n: int = 500) -> pd.DataFrame:
    columns = rng.normal(size=(confounds, n))
    shared = (columns[0] + columns[1]) / 2 + (SHAPES | OBLIQUE)[shape](*columns[:3])
    y, pred = shared + rng.normal(size=(2, n))
    return pd.DataFrame(columns.T).add_prefix("x").assign(y=y, pred=pred)


def on_shape(shape: str, confounds: int, rng: np.random.Generator) -> Outcomes:
    data = shaped(shape, confounds, rng)
    own, checked = passes(pc.ols(real_tables.formula(data, False), data).fit())
    return {"own": own, "checked": checked}


def of_design(
    design: str, product: float, effect: float, rng: np.random.Generator, n: int = 400
) -> pc.Results:
    """Outcome and prediction share `product` times a·b, which the formula misses."""
    a, b, own, noise = rng.normal(size=(4, n))
    data, options = pd.DataFrame({"a": a, "b": b, "unit": np.arange(n) // 4}), {}
    if design == "groups":
        own, noise = (np.array([own, noise]) + rng.normal(size=(2, n))[:, data["unit"]]) / 2**0.5
    shared = (a + b) / 2 + product * a * b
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
    right, missed = (of_design(design, product, 0, rng) for product in (0, 0.7))
    return {
        "no shape: learned": right.test("learned").pvalue <= ALPHA,
        "a·b: own": missed.test().pvalue <= ALPHA,
        "a·b: learned": missed.test("learned").pvalue <= ALPHA,
        "a·b: checked": missed.test("checked").pvalue <= ALPHA,
    }


def power(family: str, effect: float, own_shape: bool, rng: np.random.Generator) -> Outcomes:
    """With `own_shape`, the prediction follows a product that the outcome does not."""
    data = pc.simulate.situation("plain", 500, family=family, effect=effect, rng=rng)
    if own_shape:
        data["pred"] += 0.7 * (data["age"] - 45) / 15 * (data["motion"] - 0.2) / 0.1
    model = pc.glm("y ~ pred + age + sex + site + motion", data, family=family)
    own, checked = passes(model.fit())
    return {"own": own, "checked": checked, "loss": own and not checked}


def among_twelve(effect: float, rng: np.random.Generator) -> Outcomes:
    confounds, (own, noise) = rng.normal(size=(500, 12)), rng.normal(size=(2, 500))
    shared = confounds.sum(axis=1) / 4
    data = pd.DataFrame(confounds).add_prefix("x")
    data = data.assign(pred=shared + own, y=shared + effect * own + noise)
    found, checked = passes(pc.ols(real_tables.formula(data, False), data).fit())
    return {"own": found, "checked": checked, "loss": found and not checked}


def cells() -> list[Cell]:
    real = [
        Cell(
            "placebos",
            f"{kind} tables, {learner} {'prediction' if real else 'placebo'}",
            partial(on_real_table, kind, learner, real),
            _RUNS[kind][real],
            {f"{form}: checked": MOST if real else FEW for form in _FORMS if kind == "held out"},
        )
        for kind in _RUNS
        for real in (False, True)
        for learner in real_tables.LEARNERS
    ]
    shapes = [
        Cell(
            "learned-shapes",
            f"{shape}, {confounds} confounds",
            partial(on_shape, shape, confounds),
            100 if promised else 40,
            {"checked": FEW} if promised else {},
        )
        for confounds in (3, 12)
        for shape in (*_PROMISED, *OBLIQUE)
        for promised in [confounds == 3 and shape in _PROMISED]
    ]
    powers = [
        Cell(
            "learned-power",
            f"{family}, effect {effect}{', the prediction has a shape' if own_shape else ''}",
            partial(power, family, effect, own_shape),
            400,
            {} if own_shape else {"loss": SMALL_LOSS},
        )
        for family, effect, own_shape in [
            ("gaussian", 0.1, False),
            ("gaussian", 0.14, False),
            ("binomial", 0.25, False),
            ("gaussian", 0.14, True),
        ]
    ]
    name, simulate = "gaussian, effect 0.12, 12 confounds", partial(among_twelve, 0.12)
    powers.insert(-1, Cell("learned-power", name, simulate, 400, {"loss": SMALL_LOSS}))
    designs = [
        # Cox's rate was the highest in 50 runs, so it has enough to tell that from chance.
        Cell("learned-designs", x, partial(by_design, x), 300 if x == "cox" else 50)
        for x in DESIGNS
    ]
    return [*real, *shapes, *powers, *designs]
