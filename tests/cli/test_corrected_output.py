"""--no-correct and --training reach the library, and advice repeats them."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

import predconf as pc
from predconf._cli import main

FORMULA = "y ~ pred + age + site"


def sample(rows, seed):
    """The outcome and the prediction share nothing but a curve in age."""
    rng = np.random.default_rng(seed)
    age, noise, own = rng.normal(size=(3, rows))
    columns = {"y": age**2 + noise, "pred": age**2 + own, "age": age}
    return pd.DataFrame(columns).round(4).assign(site=rng.choice(["north", "south"], rows))


DATA, TRAINING = sample(120, 0), sample(100, 1)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)
    TRAINING.to_csv("training rows.csv", index=False)


@pytest.fixture(scope="module")
def trained():
    return pc.ols(FORMULA, DATA, training=TRAINING).fit()


def record_of(line, capsys):
    status = main([*shlex.split(line)[1:], "--json"])
    out, err = capsys.readouterr()
    assert status == 0, err
    return json.loads(out)


def command(flags):
    return f"predconf fit data.csv '{FORMULA}' {flags}"


def test_no_correct_concludes_from_the_formula_as_typed(capsys):
    corrected, typed = (record_of(command(x), capsys) for x in ("", "--no-correct"))
    results = pc.ols(FORMULA, DATA).fit()
    assert (corrected["status"], typed["status"]) == ("explained", "significant")
    assert corrected["pvalue"] == pytest.approx(results.pvalue)
    assert typed["pvalue"] == pytest.approx(results.test("formula").pvalue, abs=0)
    assert typed["increment"] == pytest.approx(results.partition["prediction"])
    assert not typed["conclusion"]["corrections"]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("same.csv", lambda name: TRAINING.to_csv(name, index=False)),
        ("no prediction.csv", lambda name: TRAINING.drop(columns="pred").to_csv(name, index=False)),
        ("tabs.tsv", lambda name: TRAINING.iloc[:, ::-1].to_csv(name, sep="\t", index=False)),
        ("stata.dta", lambda name: TRAINING.drop(columns="pred").to_stata(name, write_index=False)),
    ],
)
def test_a_training_file_is_the_librarys_argument(trained, capsys, name, write):
    write(name)
    found = record_of(command(f"--training '{name}'"), capsys)
    assert found["conclusion"]["corrections"] == list(trained.conclusion.corrections)
    assert "training rows" in found["conclusion"]["corrections"][0]
    assert [found["increment"], found["pvalue"]] == pytest.approx(
        [trained.increment, trained.pvalue]
    )


def test_the_prediction_may_have_any_name(trained, capsys):
    DATA.rename(columns={"pred": "score"}).to_csv("data.csv", index=False)
    flags = "--prediction score --training 'training rows.csv'"
    found = record_of(f"predconf fit data.csv 'y ~ score + age + site' {flags}", capsys)
    assert found["pvalue"] == pytest.approx(trained.pvalue)


@pytest.mark.parametrize("flags", ["--no-correct", "--training 'training rows.csv'"])
def test_advice_repeats_the_flag_and_runs(capsys, flags):
    before = record_of(command(flags), capsys)
    advice = {flag["check"]: flag["advice"] for flag in before["flags"]}["nonlinearity"]
    assert flags in advice and "s(age)" in advice
    after = record_of(advice, capsys)
    assert "nonlinearity" not in [flag["check"] for flag in after["flags"]]
    assert bool(after["conclusion"]["corrections"]) == ("--training" in flags)


@pytest.mark.parametrize(
    ("flags", "phrases"),
    [
        ("--training absent.csv", ["absent.csv"]),
        ("--training data.csv", ["--training", "holds test rows"]),
        ("--training narrow.csv", ["--training", "no column 'age'"]),
        ("--training 'training rows.csv' --report 'training rows.csv'", ["would overwrite"]),
        ("--training 'training rows.csv' --no-correct", ["--training", "--no-correct"]),
    ],
)
def test_a_training_file_that_cannot_serve_is_refused(capsys, flags, phrases):
    TRAINING.drop(columns="age").to_csv("narrow.csv", index=False)
    assert main(shlex.split(command(flags))[1:]) == 2
    err = capsys.readouterr().err
    assert all(phrase in err for phrase in phrases) and "training=" not in err, err
    pd.testing.assert_frame_equal(pd.read_csv("training rows.csv"), TRAINING)


def test_a_guess_that_leaves_no_test_says_how_to_undo_it(capsys):
    data = DATA.assign(kin=DATA.index // 3, fold=DATA.index % 5)
    line = "predconf fit data.csv 'y ~ pred + I(age^2)' --groups kin"
    data.to_csv("data.csv", index=False)
    found = record_of(line, capsys)
    assert found["pvalue"] is None and "leave out the column fold" in found["finding"]
    data.drop(columns="fold").to_csv("data.csv", index=False)
    assert 0 < record_of(line, capsys)["pvalue"] <= 1
