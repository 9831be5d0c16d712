"""Fixed predictions: false positives, power, flags and interval coverage."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit

import predconf as pc
from calibration.cell import ALPHA, AT_MOST, NOMINAL, Cell, Outcomes
from calibration.conclusion import passes

PERMUTATIONS = 199


def fit(data: pd.DataFrame, formula: str | None = None, **options: object) -> pc.Results:
    formula = formula or data.attrs["formula"]
    return pc.glm(formula, data, family=data.attrs["family"]).fit(**options)


def rejections(name: str, family: str | None, rng: np.random.Generator) -> Outcomes:
    data = pc.simulate.situation(name, family=family, rng=rng)
    groups, results = data.attrs["groups"], fit(data)
    classical = results.test("formula").pvalue <= ALPHA
    robust = results.model.fit("cluster" if groups else "HC3", groups)
    return {
        "classical": classical,
        "robust": robust.test("formula").pvalue <= ALPHA,
        "permutation": robust.permutation_test(PERMUTATIONS, rng=rng).pvalue <= ALPHA,
    }


def weakly_missed(name: str, strength: float, rng: np.random.Generator) -> Outcomes:
    """A faint curve or interaction is the hard one to find."""
    data = pc.simulate.situation("plain", rng=rng)
    age = (data["age"] - 45) / 15
    missed = age**2 if name == "curve" else 2 * age * ((data["sex"] == "M") - 0.5)
    data[["y", "pred"]] += strength * missed.to_numpy()[:, None]
    return passes(fit(data))


def far_tail(rng: np.random.Generator) -> Outcomes:
    """Rejections at 1% under unequal variances."""
    results = fit(pc.simulate.situation("unequal_variance", rng=rng))
    tests = {
        "classical": results.test("formula"),
        "permutation": results.permutation_test(PERMUTATIONS, rng=rng),
        "permutation within sites": results.permutation_test(PERMUTATIONS, blocks="site", rng=rng),
    }
    return {name: test.pvalue <= 0.01 for name, test in tests.items()}


def twenty_clusters(rng: np.random.Generator) -> Outcomes:
    data = pc.simulate.situation("plain", 400, rng=rng)
    cluster = np.repeat(np.arange(20), np.linspace(6, 34, 20).round().astype(int))
    data[["y", "pred"]] += rng.normal(size=(20, 2))[cluster]
    robust = fit(data, groups=cluster)
    return {
        "classical": fit(data).test("formula").pvalue <= ALPHA,
        "robust": robust.test("formula").pvalue <= ALPHA,
        "permutation": robust.permutation_test(PERMUTATIONS, rng=rng).pvalue <= ALPHA,
    }


def three_classes(rng: np.random.Generator) -> Outcomes:
    data = pc.simulate.situation("plain", 300, rng=rng)
    trend = np.outer((data["age"] - 45) / 15, [-0.8, 0, 0.8])
    scores = np.exp(trend + rng.normal(size=trend.shape))
    data["y"] = (trend + rng.gumbel(size=trend.shape)).argmax(axis=1)
    data[["a", "b", "c"]] = scores / scores.sum(axis=1, keepdims=True)
    model = pc.mnlogit("y ~ a + b + c + age + sex", data, prediction=["a", "b", "c"])
    results = model.fit()
    return {
        "classical": results.test("formula").pvalue <= ALPHA,
        "robust": model.fit("HC3").test("formula").pvalue <= ALPHA,
        "permutation": results.permutation_test(PERMUTATIONS, rng=rng).pvalue <= ALPHA,
    }


def steep(effect: float, rng: np.random.Generator) -> Outcomes:
    """The working weights vary widely, and the prediction is a curve in the confound."""
    age, own = rng.normal(size=(2, 300))
    pred = age**3 + own / 2
    data = {"y": 3 * age + effect * pred + rng.logistic(size=300) > 0, "pred": pred, "age": age}
    results = pc.logit("y ~ pred + age", data).fit()
    classical = results.test("formula").pvalue <= ALPHA
    permutation = results.permutation_test(PERMUTATIONS, rng=rng).pvalue <= ALPHA
    loss = {"loss": int(classical) - int(permutation)} if effect else {}
    return {"classical": classical, "permutation": permutation, **loss}


def few_events(rare: bool, rng: np.random.Generator) -> Outcomes:
    """Of 400 rows, about ten inform: events are rare, or age settles nearly every outcome."""
    age, own = rng.normal(size=(2, 400))
    eta, pred = (age - 4, np.exp(age / 2 + own)) if rare else (25 * age, age + own)
    data = {"y": eta + rng.logistic(size=400) > 0, "pred": pred, "age": age}
    results = pc.logit("y ~ pred + age", data).fit()
    return {
        "classical": results.test("formula").pvalue <= ALPHA,
        "permutation": results.permutation_test(PERMUTATIONS, rng=rng).pvalue <= ALPHA,
    }


def power(name: str, family: str, effect: float, rng: np.random.Generator) -> Outcomes:
    results = fit(pc.simulate.situation(name, family=family, effect=effect, rng=rng))
    classical = results.test("formula").pvalue <= ALPHA
    permutation = results.permutation_test(999, rng=rng).pvalue <= ALPHA
    return {
        "classical": classical,
        "permutation": permutation,
        "loss": int(classical) - int(permutation),
    }


def _estimates(results: pc.Results) -> pd.Series:
    sizes = pd.Series({"partial_corr": results.partial_corr, "partial_r2": results.partial_r2})
    return pd.concat([results.partition, sizes])


@cache
def _truth(name: str, family: str, effect: float) -> pd.Series:
    return _estimates(fit(pc.simulate.situation(name, 10**6, family=family, effect=effect, rng=0)))


def coverage(name: str, family: str, effect: float, rng: np.random.Generator) -> Outcomes:
    data = pc.simulate.situation(name, 500, family=family, effect=effect, rng=rng)
    table = fit(data).bootstrap(199, groups=data.attrs["groups"], rng=rng)
    truth = _truth(name, family, effect).copy()
    if effect == 0:
        truth[["prediction", "partial_corr", "partial_r2"]] = 0
    covered = (table["low"] <= truth) & (truth <= table["high"])
    return {"true increment": truth["prediction"], **covered}


def far_prediction(rng: np.random.Generator) -> Outcomes:
    """The confound nearly separates the classes, and one prediction lies far out."""
    confound, pred = rng.normal(size=(2, 285))
    pred[0] = 1000
    data = {"y": rng.random(285) < expit(15 * confound), "pred": pred, "c": confound}
    results = pc.logit("y ~ pred + c", data).fit()
    return {
        "classical": results.test("formula").pvalue <= ALPHA,
        "permutation": results.permutation_test(199, rng=rng).pvalue <= ALPHA,
    }


def cells() -> list[Cell]:
    right = {"permutation": NOMINAL}
    smooth = right | {"classical": NOMINAL}
    nulls = [
        ("plain", "gaussian", right),
        ("plain", "binomial", right),
        ("plain", "poisson", right),
        ("unequal_variance", "gaussian", {"permutation": NOMINAL}),
        ("skewed", "gaussian", right),
        ("smooth", "gaussian", smooth),
        ("smooth", "binomial", smooth),
        ("two_smooths", "gaussian", smooth),
        ("two_smooths", "binomial", smooth),
        ("families", "gaussian", {"permutation": NOMINAL, "robust": NOMINAL}),
        ("families", "binomial", {"permutation": NOMINAL}),
        ("many_sites", "binomial", {"permutation": AT_MOST}),
        ("near_separation", "binomial", {"permutation": AT_MOST}),
        ("curve", "gaussian", {}),
        ("curve", "binomial", {}),
        ("interaction", "gaussian", {}),
        ("interaction", "binomial", {}),
    ]
    powers = [
        ("plain", "gaussian", 0.18),
        ("skewed", "gaussian", 0.18),
        ("smooth", "gaussian", 0.18),
        ("plain", "binomial", 0.4),
        ("plain", "poisson", 0.3),
    ]
    parts = ["prediction", "shared", "confounds", "unexplained", "partial_corr", "partial_r2"]
    covering = dict.fromkeys(parts, (0.92, 0.975))
    intervals = [
        ("plain", "gaussian", 0.30, covering),
        ("plain", "binomial", 0.62, covering),
        ("families", "gaussian", 0.29, covering),
        ("smooth", "gaussian", 0.30, {"prediction": covering["prediction"]}),
        ("plain", "gaussian", 0.0, {"prediction": (0.92, 1.0)}),
    ]
    clustered = {"robust": NOMINAL, "permutation": NOMINAL}
    return [
        *(Cell("null", f"{x}, {y}", partial(rejections, x, y), targets=z) for x, y, z in nulls),
        Cell("null", "20 unequal clusters", twenty_clusters, 10_000, clustered),
        Cell("tail", "unequal_variance, α = 0.01", far_tail, 5000),
        Cell("null", "steep, binomial", partial(steep, 0), 10_000, {"permutation": NOMINAL}),
        Cell("power", "steep, binomial", partial(steep, 0.6), targets={"loss": (-1, 0.05)}),
        *(
            Cell("null", name, partial(few_events, rare), targets={"permutation": AT_MOST})
            for name, rare in (("rare events", True), ("all but separated, 400 rows", False))
        ),
        Cell(
            "null",
            "all but separated, one far prediction",
            far_prediction,
            targets={"permutation": AT_MOST},
        ),
        Cell("null", "three classes", three_classes, targets=right),
        *(
            Cell(
                "faint",
                f"{x}, strength {y}",
                partial(weakly_missed, x, y),
                1000,
                {"conclusion": AT_MOST},
            )
            for x in ("curve", "interaction")
            for y in (0.15, 0.25, 0.35)
        ),
        *(
            Cell(
                "power",
                f"{x}, {y}",
                partial(power, x, y, z),
                10_000 if x == "skewed" else 2000,
                targets={"loss": (-1, 0.05)},
            )
            for x, y, z in powers
        ),
        *(
            Cell(
                "coverage",
                f"{x}, {y}{', no effect' * (z == 0)}",
                partial(coverage, x, y, z),
                targets=bounds,
            )
            for x, y, z, bounds in intervals
        ),
    ]
