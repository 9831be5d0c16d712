"""The flags reach the library, and the advice that is printed runs as it is pasted."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest

import predconf as pc
from predconf._cli import main

N, TERMS = 400, "pred + age"


def simulate():
    rng = np.random.default_rng(0)
    age, motion, signal, noise, other = rng.normal(size=(5, N))
    y, rows = age + signal / 2 + noise, np.arange(N)
    return pd.DataFrame(
        {
            "y": y,
            "pred": age + signal,
            "age": age,
            "motion": motion,
            "noise": noise,
            "other": other,
            "case": 1 * (y > 0),
            "count": rng.negative_binomial(2, 2 / (2 + np.exp(y / 2))),
            "grade": np.digitize(y, [-1, 0, 1]),
            "time": rng.exponential(np.exp(-y / 2)),
            "event": 1 * (rng.random(N) < 0.7),
            "w": rng.integers(1, 4, N),
            "family": rows // 4,
            "region": rows // 100,
            "batch": rows % 5,
        }
    ).round(4)


DATA = simulate()


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, data=None):
        if data is not None:
            data.to_csv("my data.csv", index=False)
        status, (out, err) = main(shlex.split(line)[1:]), capsys.readouterr()
        assert status == 0, err
        return json.loads(out) if "--json" in line else out

    return run


def command(formula, flags=""):
    return f"predconf fit 'my data.csv' {shlex.quote(formula)} {flags}"


def assert_same(found, results):
    test = results.test()
    assert (found["nobs"], found["test"]["method"]) == (results.nobs, test.method)
    assert found["test"]["pvalue"] == pytest.approx(test.pvalue, rel=1e-8, abs=0)
    assert found["partition"] == pytest.approx(results.partition.to_dict())
    assert found["effect"]["per_sd"]["estimate"] == pytest.approx(results.effect.iloc[0, 0])


SURVEY = {"weights": "w", "weight_type": "sampling"}


@pytest.mark.parametrize(
    ("left", "model", "fitting"),
    [
        ("y ~", {"weights": "w", "weight_type": "precision"}, {}),
        ("y ~", {"weights": "w", "weight_type": "frequency"}, {}),
        ("y ~", SURVEY, {}),
        ("case ~", SURVEY | {"family": "binomial"}, {"groups": "family", "strata": "region"}),
        ("y ~", {}, {"folds": "batch"}),
        ("-y ~", {}, {"folds": "batch", "expect": "negative"}),
        ("Surv(time, event) ~ strata(region) +", {"family": "cox"}, {}),
        ("Surv(time, event) ~", {"family": "cox"}, {"groups": "family"}),
        ("grade ~", {"family": "ordinal", "link": "probit"}, {}),
        ("case ~ strata(region, batch) +", {"family": "clogit"}, {}),
        ("count ~", {"family": "negbin"}, {}),
        ("cbind(grade, 3 - grade) ~", {"family": "binomial"}, {}),
    ],
)
def test_flags_are_the_librarys_arguments(run, left, model, fitting):
    formula = f"{left} {TERMS}"
    flags = " ".join(f"--{x.replace('_', '-')} {value}" for x, value in (model | fitting).items())
    results = pc.glm(formula, DATA, **model).fit(**fitting)
    found = run(command(formula, f"{flags} --json"), DATA)
    assert_same(found, results)
    assert found["finding"] == results.summary().finding


def test_folds_that_were_not_kept_and_repeats(run):
    formula = f"y ~ {TERMS}"
    assert_same(
        run(command(formula, "--folds --json"), DATA), pc.ols(formula, DATA).fit(folds=True)
    )
    again = DATA.assign(seed=2, pred=DATA.pred + DATA.other, batch=DATA.family % 5)
    stacked = pd.concat([DATA.assign(seed=1), again], ignore_index=True)
    found = run(command(formula, "--folds batch --repeats seed --json"), stacked)
    assert_same(found, pc.ols(formula, stacked).fit(folds="batch", repeats="seed"))
    assert found["dropped"] == 0


@pytest.mark.parametrize(
    ("left", "family", "settings", "row"),
    [
        ("y", "gaussian", {}, "mae"),
        ("case", "binomial", {"prevalence": 0.01}, "liability_r2"),
        ("case", "binomial", {"threshold": 0.3}, "net_benefit"),
        ("Surv(time, event)", "cox", {"horizon": 1}, "auc"),
        ("grade", "ordinal", {}, "concordance"),
    ],
)
@pytest.mark.filterwarnings("ignore:Censoring depends")
def test_measures_are_the_librarys(run, left, family, settings, row):
    formula = f"{left} ~ {TERMS}"
    flags = f"--family {family} --metrics 39 --seed 1"
    flags += "".join(f" --{name} {value}" for name, value in settings.items())
    expected = pc.glm(formula, DATA, family=family).fit().metrics(39, rng=1, **settings)
    found = pd.DataFrame(run(command(formula, f"{flags} --json"), DATA)["metrics"]).T
    pd.testing.assert_frame_equal(found.astype(float), expected, check_names=False)
    assert f"{expected.loc[row, 'full']:.4f}" in run(command(formula, flags))


@pytest.mark.parametrize(
    ("left", "flags", "phrase"),
    [
        ("y", "--weight-type sampling", "--weights"),
        ("y", "--strata region", "--weight-type sampling"),
        ("y", "--folds batches", "Did you mean 'batch'"),
        ("y", "--prevalence 0.1", "--prevalence"),
        ("y", "--horizon 1", "--horizon"),
        ("y", "--threshold 0.5", "--threshold"),
        ("case", "--family binomial --prevalence 10", "prevalence"),
        ("case", "--family clogit", "strata("),
        ("time", "--family cox", "Surv("),
        ("Surv(time, event)", "", "--family cox"),
        ("y", "--folds batch --permutations 99", "Leave out --permutations"),
        ("y ~ strata(region) +", "", "--family cox or --family clogit"),
        ("Surv(time, event) ~ cluster(family) +", "--family cox", "column in --groups id."),
        ("foo(y)", "", "Compute it in the data."),
    ],
)
def test_a_flag_that_cannot_apply_is_refused_in_flags(run, capsys, left, flags, phrase):
    DATA.to_csv("my data.csv", index=False)
    formula = f"{left} {TERMS}" if "~" in left else f"{left} ~ {TERMS}"
    assert main(shlex.split(command(formula, flags))[1:]) == 2
    err = capsys.readouterr().err
    assert phrase in err
    assert not re.search(r"\w=|pc\.", err), err


def sharing(part):
    """Outcome and prediction have only this in common."""
    return DATA.assign(y=part + DATA.noise, pred=part + DATA.other)


def in_groups(column):
    first, second = np.random.default_rng(1).normal(size=(2, N))[:, DATA[column]]
    data = DATA.assign(y=2 * first + DATA.noise, pred=2 * second + DATA.other)
    return data[["y", "pred", "age", column]]


def matched():
    top = DATA.groupby("family").y.transform("max")
    return DATA.assign(case=np.where(DATA.y == top, "ill", "well"))


BINOMIAL, SPREAD = "--family binomial", np.exp(DATA.age)
CASES = {
    "nonlinearity": (
        "y ~ pred + `age at scan`",
        "--na=-999 --weights w --expect negative --no-correct",
        sharing(DATA.age**2).rename(columns={"age": "age at scan"}),
    ),
    "nonlinearity from the dot": ("y ~ .", "", sharing(DATA.age**2)[["y", "pred", "age"]]),
    "nonlinearity with a dashed code": (f"y ~ {TERMS}", "--na=-9d", sharing(DATA.age**2)),
    "nonlinearity in folds": (f"y ~ {TERMS}", "--folds", sharing(DATA.age**2)),
    "interaction": (f"y ~ {TERMS} + motion", "--seed 0", sharing(DATA.age * DATA.motion)),
    "basis": ("y ~ pred + s(age, k=3)", "", sharing(2 * np.sin(3 * DATA.age))),
    "variance": (
        f"y ~ {TERMS}",
        "--cov-type nonrobust",
        DATA.assign(y=DATA.noise * SPREAD, pred=DATA.other * SPREAD),
    ),
    "overdispersion": (f"count ~ {TERMS}", "--family poisson", DATA),
    "overdispersion of trials": (f"cbind(5 * case, 5 - 5 * case) ~ {TERMS}", BINOMIAL, DATA),
    "events": (f"y > 2.9 ~ {TERMS} + motion", BINOMIAL, DATA),
    "separation": (f"pred > 0 ~ {TERMS}", BINOMIAL, DATA),
    "dependence": (f"y ~ {TERMS}", "--cov-type HC3", in_groups("family")),
    "weights": (f"case ~ {TERMS}", f"{BINOMIAL} --weights w", DATA.assign(w=DATA.w * 1000)),
    "matching": (f"case ~ {TERMS} + C(family)", f"{BINOMIAL} --link logit --event ill", matched()),
}


@pytest.mark.parametrize("name", CASES)
def test_advice_runs_as_it_is_printed(run, name):
    (formula, flags, data), check = CASES[name], name.split()[0]
    before = run(command(formula, f"{flags} --json"), data)
    advice = {x["check"]: x["advice"] for x in before["flags"]}[check]
    if name == "nonlinearity":  # the longest, which shows that the summary wraps none
        assert advice in map(str.strip, run(command(formula, flags)).splitlines())
    # Fewer permutations show as much.
    after = run(f"{advice.replace('--permutations 9999', '--permutations 19')} --json")
    assert after["nobs"] == before["nobs"]
    repeated = ["--na", "--event", "--weights", "--folds", "--no-correct"]
    assert all(x in advice for x in repeated if x in flags)
    if check in ("events", "separation"):
        assert after["permutation"]["n_resamples"] == 19
    else:
        assert check not in [x["check"] for x in after["flags"]]


def test_a_far_row_is_named_by_its_number_in_the_file(run):
    data = DATA.assign(pred=DATA.pred.mask(DATA.index == 10, -2629))
    assert "Correct or remove the file's row(s) 12." in run(command(f"y ~ {TERMS}"), data)
