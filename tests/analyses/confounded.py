"""Seeded data with every kind of outcome, for the tests of the conclusion."""

import numpy as np
import pandas as pd
from scipy.special import expit

import predconf as pc

LEFT = {
    "gaussian": "y",
    "gamma": "cost",
    "binomial": "case",
    "trials": "cbind(hits, misses)",
    "poisson": "count",
    "quasipoisson": "count",
    "negbin": "count",
    "multinomial": "grade",
    "ordinal": "grade",
    "cox": "Surv(until, died)",
    "finegray": "Surv(until, status)",
    "clogit": "top",
}
SHAPES = {
    "none": lambda a, b, c: 0 * a,
    "curve": lambda a, b, c: a**2 - 1,
    "interaction": lambda a, b, c: a * b,
    "unnamed": lambda a, b, c: 1.5 * np.tanh(3 * a * b * c),
}


def sample(shape="none", nobs=200, effect=0.0, seed=0):
    """Outcome and prediction share a shape of a, b and c. `effect` is the prediction's own."""
    rng = np.random.default_rng(seed)
    a, b, c, own, noise = rng.normal(size=(5, nobs))
    shared = a / 2 + SHAPES[shape](a, b, c)
    eta = shared + effect * own
    data = pd.DataFrame({"a": a, "b": b, "c": c, "pred": shared + own, "y": eta + noise})
    return data.assign(site=rng.choice(["north", "south", "west"], nobs)), eta, rng


def table(*arguments, **options):
    """Return the sample with its one continuous outcome."""
    return sample(*arguments, **options)[0]


def outcomes(*arguments, **options):
    """Return the sample with every outcome of `LEFT`."""
    data, eta, rng = sample(*arguments, **options)
    y, sets = data["y"], data.index // 4
    hits, died = rng.binomial(4, expit(eta / 2)), rng.random(len(y)) < 0.85
    return data.assign(
        cost=np.exp(y.clip(-4, 4) / 3),
        case=y > 0,
        hits=hits,
        misses=4 - hits,
        count=rng.poisson(np.exp(eta.clip(-4, 4) / 2)),
        grade=np.digitize(y, [-0.8, 0.8]),
        until=rng.exponential(np.exp(-eta / 1.5)),
        died=died,
        status=died * rng.choice([1, 1, 1, 2], len(y)),
        set=sets,
        top=y == y.groupby(sets).transform("max"),
    )


def model(kind, data, right="pred + a + b + c", **options):
    """Return the model of one kind of outcome."""
    options |= {"finegray": {"cause": 1}, "gamma": {"link": "log"}}.get(kind, {})
    formula = f"{LEFT[kind]} ~ {right}" + " + strata(set)" * (kind == "clogit")
    return pc.glm(formula, data, family="binomial" if kind == "trials" else kind, **options)


def families(nobs=400, seed=0):
    """The four members of each family are alike in both outcome and prediction."""
    data, _, rng = sample(nobs=nobs, seed=seed)
    family = rng.permutation(nobs) // 4
    data[["y", "pred"]] += 1.5 * rng.normal(size=(nobs, 2))[family]
    return data.assign(family=family)


def crossed(seed=0):
    """Each of 30 people sees each of 24 items, and both move outcome and prediction."""
    data, _, rng = sample(nobs=720, seed=seed)
    person, item = np.divmod(rng.permutation(720), 24)
    data[["y", "pred"]] += rng.normal(size=(30, 2))[person] + rng.normal(size=(24, 2))[item]
    return data.assign(person=person, item=item)


def stacked(data, copies=3):
    """Stack imputations of every sixth value of a."""
    rng, gaps = np.random.default_rng(1), np.arange(len(data)) % 6 == 0
    each = (
        data.assign(imputation=number + 1, a=data["a"] + gaps * rng.normal(0, 0.3, len(data)))
        for number in range(copies)
    )
    return pd.concat(each)


def steps(results):
    """Return the codes of the corrections that were made."""
    return [step.code for step in results._answer.steps if step.code != "ran_backwards"]


def flags(results):
    """Return the checks that are flagged."""
    checks = results.diagnose()
    return set(checks.index[checks["flagged"]])


def numbers(results):
    conclusion = results.conclusion
    return [conclusion.increment, conclusion.low, conclusion.high, conclusion.pvalue]
