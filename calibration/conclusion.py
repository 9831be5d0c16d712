"""The conclusion with no option set: its false positives, its power, and its interval's
coverage.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit

import predconf as pc
from calibration import dependence
from calibration.cell import ALPHA, Cell, Outcomes

AT_MOST, SMALL_LOSS = (0.0, 0.075), (0.0, 0.03)
_RUNS = 400
_ROWS_FOR_THE_TRUTH = 400_000
Rng = np.random.Generator


def passes(results: pc.Results) -> dict[str, bool]:
    """No correction makes a finding, so a clear non-finding needs no conclusion."""
    typed = results.test("formula").pvalue
    return {"as typed": typed <= ALPHA, "conclusion": not typed > ALPHA and results.pvalue <= ALPHA}


def _base(n: int, rng: Rng) -> pd.DataFrame:
    a, b, own, noise = rng.normal(size=(4, n))
    data = pd.DataFrame({"a": a, "b": b, "own": own, "noise": noise})
    return data.assign(pred=a + own, y=a + noise)


def _situation(name: str, rng: Rng) -> pc.Results:
    data = pc.simulate.situation(name, rng=rng)
    return pc.glm(data.attrs["formula"], data, family=data.attrs["family"]).fit()


def _overdispersed(rng: Rng) -> pc.Results:
    data = _base(300, rng)
    data["y"] = rng.poisson(np.exp(1 + data["a"] / 2) * rng.gamma(2, 0.5, 300))
    return pc.glm("y ~ pred + a + b", data, family="poisson").fit()


def _weighted(binary: bool, rng: Rng) -> pc.Results:
    data = _base(500, rng).assign(w=rng.lognormal(7, 0.8, 500))
    if binary:
        data["y"] = rng.random(500) < expit(data["a"])
    return (pc.logit if binary else pc.ols)("y ~ pred + a + b", data, weights="w").fit()


def _dependent(sample: Callable[[Rng], dependence.Sample], rng: Rng) -> pc.Results:
    data, eta = sample(rng)
    return pc.ols("y ~ pred + x", dependence.with_outcome(data, eta, "gaussian", rng)).fit()


def _sites(rng: Rng) -> pc.Results:
    data = _base(400, rng).assign(site=rng.choice(list("abcdefghij"), 400))
    codes = pd.factorize(data["site"])[0]
    data[["y", "pred"]] += 0.5 * rng.normal(size=(10, 2))[codes]
    return pc.ols("y ~ pred + a + b", data).fit()


def _small_survey(rng: Rng) -> pc.Results:
    data, eta = dependence.small_survey(rng)
    data = dependence.with_outcome(data, eta, "gaussian", rng)
    model = pc.ols("y ~ pred + x", data, weights="w", weight_type="sampling")
    return model.fit(groups="unit", strata="stratum")


def _out_of_fold(named: bool, rng: Rng) -> pc.Results:
    """A ridge regression of 60 features that are noise is cross-validated in five folds."""
    data = _base(200, rng).assign(fold=np.arange(200) % 5)
    features, y = rng.normal(size=(200, 60)), data["y"].to_numpy()
    for fold in range(5):
        test = (data["fold"] == fold).to_numpy()
        train, centre = features[~test], y[~test].mean()
        coef = np.linalg.solve(train.T @ train + 300 * np.eye(60), train.T @ (y[~test] - centre))
        data.loc[test, "pred"] = centre + features[test] @ coef
    return pc.ols("y ~ pred + a + b", data).fit(folds="fold" if named else None)


def _stacked(rng: Rng) -> pc.Results:
    data, missing = _base(150, rng), rng.random(150) < 0.2
    copies = [
        data.assign(copy=number, b=np.where(missing, rng.normal(size=150), data["b"]))
        for number in range(1, 6)
    ]
    return pc.ols("y ~ pred + a + b", pd.concat(copies, ignore_index=True)).fit()


def _influential(rng: Rng) -> pc.Results:
    data = _base(200, rng)
    data.loc[:1, ["y", "pred"]] = 8 * rng.normal(size=(2, 2))
    return pc.ols("y ~ pred + a + b", data).fit()


def _not_proportional(family: str, rng: Rng) -> pc.Results:
    """The confound's effect is on the early times, or on the top category, alone."""
    data = _base(400, rng)
    if family == "ordinal":
        top = rng.random(400) < expit(3 * data["a"] - 1)
        return pc.ordinal("y ~ pred + a + b", data.assign(y=np.where(top, 2, data["b"] > 0))).fit()
    early = rng.exponential(np.exp(-2 * data["a"]))
    event, censored = (
        np.where(early < 0.3, early, 0.3 + rng.exponential(1, 400)),
        rng.exponential(3, 400),
    )
    data = data.assign(days=np.minimum(event, censored), died=event < censored)
    return pc.coxph("Surv(days, died) ~ pred + a + b", data).fit()


NULLS: dict[str, Callable[[Rng], pc.Results]] = {
    "nothing is wrong": partial(_situation, "plain"),
    "unequal variances": partial(_situation, "unequal_variance"),
    "overdispersed counts": _overdispersed,
    "survey weights, logistic": partial(_weighted, True),
    "survey weights, linear": partial(_weighted, False),
    "few events among many sites": partial(_situation, "many_sites"),
    "near separation": partial(_situation, "near_separation"),
    "a survey with few units": _small_survey,
    "a missed curve": partial(_situation, "curve"),
    "a missed interaction": partial(_situation, "interaction"),
    "unnamed families": partial(_situation, "families"),
    "ten unnamed sites": _sites,
    "an unnamed series, AR(0.5)": partial(_dependent, partial(dependence.series, 240, 0.5, 0)),
    "an unnamed series, AR(0.9)": partial(_dependent, partial(dependence.series, 240, 0.9, 0)),
    "unnamed folds": partial(_out_of_fold, False),
    "named folds": partial(_out_of_fold, True),
    "stacked imputations": _stacked,
    "two wild rows": _influential,
    "hazards that are not proportional": partial(_not_proportional, "cox"),
    "odds that are not proportional": partial(_not_proportional, "ordinal"),
}
_LEFT = {"cox": "Surv(days, y)", "finegray": "Surv(days, y)"}
_SHAPES = {
    "": lambda data: 0.0,
    "a missed curve": lambda data: 0.5 * (data["a"] ** 2 - 1),
    "a missed interaction": lambda data: 0.7 * data["a"] * data["b"],
    "a shape with no name": lambda data: np.sin(2 * data["a"]) * np.cos(1.5 * data["b"]) * 1.5,
}
_RIGHT_TERMS = {"": "", "a missed curve": " + I(a^2)", "a missed interaction": " + a:b"}
_RIGHT_TERMS["a shape with no name"] = " + I(sin(2 * a) * cos(1.5 * b))"


def _model(family: str, shape: str, effect: float, n: int, rng: Rng, terms: str = "") -> pc.Model:
    """The prediction's own noise adds `effect` to the linear predictor."""
    data = _base(n, rng).assign(set=np.arange(n) // 4)
    shared = (data["a"] + data["b"]) / 2 + _SHAPES[shape](data)
    eta = (shared + effect * data["own"]).to_numpy()
    data["pred"], options = shared + data["own"], {}
    if family in _LEFT:
        event, censored = rng.exponential(np.exp(-eta)), rng.exponential(3, n)
        status = 1 * (event < censored)
        if family == "finegray":  # the first cause has proportional subdistribution hazards
            first = rng.random(n) < 1 - 0.5 ** np.exp(eta)
            share = 1 - (1 - rng.random(n) * (1 - 0.5 ** np.exp(eta))) ** np.exp(-eta)
            event = np.where(
                first, -np.log1p(-np.minimum(2 * share, 1 - 1e-12)), rng.exponential(1, n)
            )
            status, options = np.where(event < censored, 2 - first, 0), {"cause": 1}
        data = data.assign(days=np.minimum(event, censored), y=status)
    else:
        chosen = eta + rng.gumbel(size=n)
        data["y"] = {
            "gaussian": lambda: eta + data["noise"],
            "gamma": lambda: rng.gamma(4, np.exp(eta / 2) / 4),
            "binomial": lambda: 1 * (eta + rng.logistic(size=n) > 0),
            "poisson": lambda: rng.poisson(np.exp(eta / 2)),
            "negbin": lambda: rng.poisson(np.exp(1 + eta / 2) * rng.gamma(3, 1 / 3, n)),
            "ordinal": lambda: np.digitize(eta + rng.logistic(size=n), [-1, 0, 1]),
            "multinomial": lambda: (np.outer(eta, [-1, 0, 1]) + rng.gumbel(size=(n, 3))).argmax(1),
            "clogit": lambda: 1 * (chosen == chosen.reshape(-1, 4).max(axis=1).repeat(4)),
        }[family]()
    strata = " + strata(set)" * (family == "clogit")
    formula = f"{_LEFT.get(family, 'y')} ~ pred + a + b{terms}{strata}"
    link = "log" if family == "gamma" else None
    return pc.glm(formula, data, family=family, link=link, **options)


@cache
def _truth(family: str, shape: str, effect: float) -> float:
    """This is the increment of the right formula in a very large sample."""
    rng = np.random.default_rng(0)
    model = _model(family, shape, effect, _ROWS_FOR_THE_TRUTH, rng, _RIGHT_TERMS[shape])
    return float(model.fit().partition["prediction"])


def coverage(family: str, shape: str, rng: Rng) -> Outcomes:
    """Each run has a small, a medium or a large effect."""
    effect = float(rng.choice([0.15, 0.4, 1.0]))
    truth = _truth(family, shape, effect)
    conclusion = _model(family, shape, effect, 400, rng).fit().conclusion
    return {
        "covered": conclusion.low <= truth <= conclusion.high,
        "interval too high": conclusion.low > truth,
        "interval too low": conclusion.high < truth,
    }


def _power(results: pc.Results) -> Outcomes:
    found = passes(results)
    return found | {"loss": found["as typed"] and not found["conclusion"]}


def power(family: str, effect: float, rng: Rng) -> Outcomes:
    return _power(_model(family, "", effect, 400, rng).fit())


def power_in_a_study(rng: Rng) -> Outcomes:
    """The table also has factors, and an unused column that groups the rows by chance."""
    data = pc.simulate.situation("plain", 500, effect=0.12, rng=rng)
    data["visit"] = rng.permutation(500) // 3
    return _power(pc.ols("y ~ pred + s(age) + sex + site + motion", data).fit())


def power_among_twelve(rng: Rng) -> Outcomes:
    confounds, (own, noise) = rng.normal(size=(500, 12)), rng.normal(size=(2, 500))
    shared = confounds.sum(axis=1) / 4
    data = pd.DataFrame(confounds).add_prefix("x")
    formula = f"y ~ pred + {' + '.join(data)}"
    return _power(
        pc.ols(formula, data.assign(pred=shared + own, y=shared + 0.12 * own + noise)).fit()
    )


def _null(name: str, rng: Rng) -> Outcomes:
    return passes(NULLS[name](rng))


def cells() -> list[Cell]:
    powers = {
        "linear": partial(power, "gaussian", 0.13),
        "logistic": partial(power, "binomial", 0.28),
        "Cox": partial(power, "cox", 0.15),
        "linear, with a smooth and factors": power_in_a_study,
        "linear, 12 confounds": power_among_twelve,
    }
    families = ["gaussian", "gamma", "binomial", "poisson", "negbin", "ordinal", "multinomial"]
    covered = [(family, "") for family in (*families, "cox", "finegray", "clogit")]
    covered += [("gaussian", "a missed curve"), ("gaussian", "a missed interaction")]
    covered += [("binomial", "a missed curve"), ("cox", "a missed interaction")]
    covered += [("gaussian", "a shape with no name")]
    return [
        *(
            Cell("conclusion-null", name, partial(_null, name), _RUNS, {"conclusion": AT_MOST})
            for name in NULLS
        ),
        *(
            Cell("conclusion-power", name, simulate, _RUNS, {"loss": SMALL_LOSS})
            for name, simulate in powers.items()
        ),
        *(
            Cell(
                "conclusion-coverage",
                f"{family}, {shape}" if shape else family,
                partial(coverage, family, shape),
                _RUNS,
                {"covered": (0.88 if shape else 0.92, 1.0)},
            )
            for family, shape in covered
        ),
    ]
