"""Whatever the formula or the data, the result is right or the error is a PredconfError.

For a longer run, set the environment variable PREDCONF_FUZZ to a multiple of the quick one.
"""

import os
import random
import re
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import predconf as pc
from predconf._design.design import Design

HERE = Path(__file__).parent
ROUNDS = range(int(os.environ.get("PREDCONF_FUZZ", 1)))
DATA = pd.read_csv(HERE / "corpus.csv").astype({"site": "category"})
TOKEN = re.compile(r'`[^`]*`|"[^"]*"|%\w*/?%|[\w.]+|[<>=!]=|\S')
CALLS_PYTHON = re.compile(r"\bnp\.|(?<!\bas)(?<!\bis)\.[a-z_]+ [(\[]|\[")
FORMULAS = [
    TOKEN.findall(re.split(" => | !! ", line)[0])
    for line in (HERE / "corpus.txt").read_text().splitlines()
    if "~" in line
]
ODD = [*"()[]{}`'\"\\,~=;#$@.é\n\0", "", "1e999", "-1", "0", "1e9", "NA", "NULL", '""', "c()"]
TOKENS = sorted({token for formula in FORMULAS for token in formula} | set(ODD))
VALUES = [*DATA.columns[:-1], "0", "1", "-1", "2.5", "1e999", "NA", "NULL", "TRUE", '"a"', "1:3"]
FUNCTIONS = sorted({a for x in FORMULAS for a, b in pairwise(x) if b == "("})


def mutated(rng):
    """Changes that keep the syntax get past the parser, so they are the commoner."""
    tokens = list(rng.choice(FORMULAS))
    for _ in range(rng.choice([1, 1, 2, 3])):
        place, kind = rng.randrange(len(tokens)), rng.random()
        words = [i for i, x in enumerate(tokens) if re.match(r'[\w"]', x) and x != "pred"]
        if kind < 0.55 and words:
            place = rng.choice(words)
            tokens[place] = rng.choice(FUNCTIONS if tokens[place + 1 :][:1] == ["("] else VALUES)
        elif kind < 0.75:
            other = rng.choice(FORMULAS)
            tokens += [rng.choice("+++:*/-"), *other[other.index("~") + 3 :]]
        else:
            tokens[place : place + rng.randrange(2)] = [rng.choice(rng.choice([TOKENS, ODD]))]
    return " ".join(tokens)


def assert_least_squares(results, formula, data):
    """The share that the prediction explains is numpy's, wherever the model is plain."""
    design = Design(formula, data)
    terms = design.confound_terms
    if any(map(design.is_penalized, terms)) or not np.isfinite(results.test().pvalue):
        return
    y = np.ravel(getattr(design.values[design.formula.outcome], "columns", []))
    if len(y) == design.nobs:
        y = y - (0 if design.offset is None else design.offset)
        left = []
        for part in (terms, [*terms, *design.prediction_terms]):
            x = np.vstack([np.ones(len(y)), design.matrix(part, absorb=False).columns]).T
            x /= np.maximum(np.linalg.norm(x, axis=0), 1e-300)
            left.append(np.sum((y - x @ np.linalg.lstsq(x, y, rcond=1e-10)[0]) ** 2))
        assert results.partial_r2 == pytest.approx(1 - left[1] / left[0], abs=1e-6), formula


def summarised(constructor, formula, data, options=None, fitting=None):
    """Whether it gave a summary. numpy's warnings would reach the user, so they count too."""
    try:
        with warnings.catch_warnings(action="error"):
            warnings.simplefilter("ignore", pc.PredconfWarning)
            results = constructor(formula, data, **options or {}).fit(**fitting or {})
            text, pvalue = str(results.summary()), results.test().pvalue
            if constructor is pc.ols and not options and not fitting:
                assert_least_squares(results, formula, data)
    except pc.PredconfError as error:
        # A formula's errors are all reworded, which would also hide a slip in predconf's code.
        if not isinstance(error.__cause__, pc.PredconfError | None):
            assert CALLS_PYTHON.search(formula), f"{formula}: {error.__cause__!r}"
        return False
    except Exception as error:
        error.add_note(f"{constructor.__name__}({formula!r}, {options}).fit({fitting})")
        raise
    assert f"{results.nobs} used" in text
    assert np.isnan(pvalue) or 0 <= pvalue <= 1
    return True


@pytest.mark.parametrize("seed", ROUNDS)
def test_mutated_formulas(seed):
    rng, fitted = random.Random(seed), 0
    for _ in range(200):
        formula = mutated(rng)
        constructors = {"Surv": pc.coxph, "cbind": pc.logit, "dx": pc.logit, "stage": pc.ordinal}
        fitted += summarised(constructors.get(formula.split(" ")[0], pc.ols), formula, DATA)
    assert fitted >= 30  # a quarter are valid, so this is three standard deviations below


def awkward_column(rng, n):
    x, kind = rng.normal(size=n), rng.integers(9)
    return [
        x,
        x,
        x.round(),
        1.0 * (x > 0),
        np.where(rng.random(n) < 0.4, np.median(x), x),
        np.maximum(x, 0),
        np.where(np.arange(n) == 0, 1e6, x),
        1.0 * (np.arange(n) < rng.integers(3)),
        np.resize(x[:3], n),
    ][kind]


def awkward_data(rng):
    n = rng.choice([3, 4, 6, 8, 12, 20, 40, 86])
    data = pd.DataFrame({name: awkward_column(rng, n) for name in ("y", "pred", "age", "motion")})
    data["y"] += rng.choice([0, 0, 1, 100]) * data[rng.choice(["pred", "age"])]
    ranks = data.y.rank(method="dense")
    return data.assign(
        site=rng.choice(list("abcd")[: rng.integers(1, 5)], n),
        pair=np.arange(n) // 2,
        case=data.y > data.y.median(),
        higher=data.y.groupby(np.arange(n) // 2).rank(method="first") == 2,
        count=data.y.clip(0, 50).round(),
        grade=np.ceil(3 * ranks / ranks.max()),
        time=ranks,
        event=rng.random(n) < rng.choice([0.1, 0.7, 1]),
        w=rng.integers(1, 4, n),
    )


OUTCOMES = {
    "ols": (pc.ols, "y ~", {}),
    "logit": (pc.logit, "case ~", {}),
    "poisson": (pc.glm, "count ~", {"family": "poisson"}),
    "negbin": (pc.glm, "count ~", {"family": "negbin"}),
    "gamma": (pc.glm, "time ~", {"family": "gamma"}),
    "mnlogit": (pc.mnlogit, "factor(grade) ~", {}),
    "ordinal": (pc.ordinal, "grade ~", {}),
    "coxph": (pc.coxph, "Surv(time, event) ~", {}),
    "clogit": (pc.clogit, "higher ~ strata(pair) +", {}),
}
TERMS = [
    "pred",
    "pred + age",
    "pred + age + motion",
    "pred + age + site",
    "pred * site",
    "pred + ns(age, 3) + motion",
    "pred + s(age)",
    "pred + age + (1 | site)",
    "poly(pred, 2) + age * motion",
]
FITTING = [{}, {}, {}, {"cov_type": "HC3"}, {"groups": "pair"}, {"folds": "site"}]


@pytest.mark.parametrize("seed", ROUNDS)
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_summaries_of_tied_discrete_and_tiny_data(outcome, seed):
    constructor, left, options = OUTCOMES[outcome]
    rng, fitted = np.random.default_rng([seed, list(OUTCOMES).index(outcome)]), 0
    for _ in range(12):
        formula, data = f"{left} {rng.choice(TERMS)}", awkward_data(rng)
        weights = {"weights": "w"} if rng.random() < 0.15 else {}
        fitted += summarised(constructor, formula, data, options | weights, rng.choice(FITTING))
    assert fitted >= 3  # two in three can be fitted


def test_matched_pairs_that_a_far_value_separates():
    data = {
        "case": [1, 0, 0, 1, 0, 1, 0, 1],
        "pair": [0, 0, 1, 1, 2, 2, 3, 3],
        "pred": [1, 0, 1, 0, 0, 0, 0, 1],
        "age": [0.665, -0.652, -0.21, 0.665, -0.652, -0.21, 0.665, -0.652],
        "motion": [1e6, 0.298, 0.644, 2.098, 0.478, -0.133, -0.266, -0.557],
    }
    assert summarised(pc.clogit, "case ~ strata(pair) + pred + age + motion", data)


def test_a_constant_prediction_in_folds_has_no_test():
    with pytest.warns(pc.PredconfWarning, match="constant"):
        results = pc.ols("y ~ exp(pred) + age", DATA.assign(pred=1.0)).fit(folds="site")
        assert np.isnan(results.test().pvalue)
