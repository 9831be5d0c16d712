import io
import json
import os
import runpy
import signal
import subprocess
import sys
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
import pytest

import predconf as pc
from predconf._cli import main

FORMULA = "y ~ pred + age + site"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(5)
    data = pd.DataFrame({"id": [f"S{i}" for i in range(80)], "pred": rng.normal(size=80).round(2)})
    data["y"] = (data.pred + rng.normal(size=80)).round(2)
    data["age"] = rng.integers(20, 80, 80)
    data["site"] = np.resize(["Oslo", "Zürich", "New York", "None"], 80)
    return data


@pytest.fixture(scope="module")
def expected(data):
    return pc.ols(FORMULA, data).fit()


@pytest.fixture
def cli(tmp_path, capsys):
    def run(content, *flags, formula=FORMULA, name="data.csv"):
        path = tmp_path / name
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        status = main(["fit", str(path), formula, *map(str, flags)])
        return status, *capsys.readouterr()

    return run


def record(outcome):
    status, out, err = outcome
    assert status == 0, err
    return json.loads(out, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def assert_same(outcome, results):
    found = record(outcome)
    assert found["nobs"] == results.nobs
    assert found["partition"] == pytest.approx(results.partition.to_dict(), abs=1e-10)
    assert found["partial_corr"] == pytest.approx(results.partial_corr, nan_ok=True)
    assert found["test"]["pvalue"] == pytest.approx(results.test().pvalue, rel=1e-6, abs=0)


def assert_refused(outcome, *phrases):
    status, out, err = outcome
    assert (status, out, err.count("\n")) == (2, "", 1), err
    assert all(phrase in err for phrase in phrases), err


def csv(data, **options):
    return data.to_csv(index=False, lineterminator="\n", **options)


def with_cell(data, column, value, row=3):
    data = data.astype({column: object})
    data.loc[row, column] = value
    return data


SAVED = {
    "plain": csv,
    "tabs": lambda x: csv(x, sep="\t"),
    "spaces": lambda x: csv(x, sep=" "),
    "decimal commas": lambda x: csv(x, sep=";", decimal=","),
    "quoted decimal commas": lambda x: csv(x, decimal=","),
    "mark and CRLF": lambda x: "\ufeff" + csv(x.drop(columns="id")).replace("\n", "\r\n"),
    "title": lambda x: '"Study of y, 2024\n\n' + csv(x),
    "empty rows": lambda x: "\n" + csv(x).replace("\n", "\n,,,,\n\n"),
    "stray spaces": lambda x: csv(x).replace(",", " , ").replace(" Oslo", "Oslo\xa0", 3),
    "upper-case header": lambda x: csv(x.rename(columns=str.upper)),
    "row names": lambda x: x.to_csv(),
    "true minus": lambda x: csv(x).replace("-", "−"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_gives_the_librarys_result(cli, data, expected, how):
    assert_same(cli(SAVED[how](data), "--json"), expected)


@pytest.mark.parametrize(
    ("change", "phrases", "flags"),
    [
        (lambda x: csv(x).encode("cp1252"), ["--encoding"], ["--encoding", "cp1252"]),
        (lambda x: csv(x).encode("utf-16"), ["--encoding"], ["--encoding", "utf-16"]),
        (lambda x: csv(x, sep=":"), ["--sep"], ["--sep", ":"]),
        (lambda x: "title\n" * 60 + csv(x), ["--skip-rows"], ["--skip-rows", 60]),
        (
            lambda x: csv(x).replace("Oslo", "OSLO", 2),
            ["'OSLO'", "--similar-labels"],
            ["--similar-labels", "merge"],
        ),
        (lambda x: csv(x).replace("None", "?"), ["'?' in row 5", "--not-na"], ["--not-na", "?"]),
        (
            lambda x: csv(x.assign(age=x.age.map("1,{:03}".format))),
            ["'age'", "thousands", "--decimal"],
            None,
        ),
        (
            lambda x: csv(x.assign(age=x.age.map("1.{:03}".format)), sep=";", decimal=","),
            ["'age'", "thousands", "--decimal"],
            None,
        ),
        (lambda x: with_cell(x, "y", "1,5"), ["'1,5' in row 5", "one decimal mark"], None),
        (lambda x: with_cell(x, "age", "old"), ["'old' in row 5", "--na"], None),
        (lambda x: x.assign(age=(x.age // 20).map("{}%".format)), ["not a plain number"], None),
        (lambda x: x.assign(age=x.age.map("{} y".format)), ["not a plain number"], None),
        (lambda x: csv(x) + "S99,1,2\n", ["Row 82 has 3 fields"], None),
        (lambda x: csv(x) + "S99,1,2,3,4,Oslo\n", ["Row 82 has 6 fields"], None),
        (lambda x: csv(x).replace("S70", '"S70'), ["quotes"], None),
        (lambda x: x.rename(columns={"id": "age"}), ["2 columns named 'age'"], None),
        (lambda x: x.rename(columns={"age": "ages"}), ["Did you mean 'ages'"], None),
        (lambda x: x[:0], ["no rows"], None),
        (lambda x: "", ["empty"], None),
        (lambda x: None, ["Cannot read", "data.csv"], None),
    ],
)
def test_a_doubtful_file_names_the_cause_and_the_flag(cli, data, expected, change, phrases, flags):
    assert_refused(cli(change(data)), *phrases)
    if flags:
        assert_same(cli(change(data), "--json", *flags), expected)


@pytest.mark.parametrize(
    ("column", "code", "flags"),
    [("age", "NA", []), ("y", ".", []), ("age", "-999.0", ["--na", -999]), ("site", "NA", [])],
)
def test_missing_codes_drop_their_row(cli, data, column, code, flags):
    outcome = cli(with_cell(data, column, code), "--json", *flags)
    assert_same(outcome, pc.ols(FORMULA, data.drop(3)).fit())
    assert ("--not-na NA" in outcome[2]) == (column == "site")


def test_a_label_with_something_stuck_to_it_is_pointed_out(cli, data):
    status, _, err = cli(with_cell(data, "site", "Oslo*"))
    assert status == 0
    assert "'Oslo*' in row 5" in err


def test_labels_that_are_equal_as_numbers_can_be_kept_apart(cli, data):
    data = data.assign(id=[f"1.{row // 4 + 1}" for row in range(80)])
    assert_refused(cli(data, "--groups", "id"), "'1.1', '1.10'")
    outcome = cli(data, "--json", "--groups", "id", "--similar-labels", "keep")
    assert_same(outcome, pc.ols(FORMULA, data).fit(groups=np.arange(80) // 4))


def test_parquet_and_workbooks(cli, data, expected, tmp_path):
    data.set_index("site").to_parquet(tmp_path / "d.parquet")
    assert_same(cli(None, "--json", name="d.parquet"), expected)
    with pd.ExcelWriter(tmp_path / "d.xlsx") as book:
        pd.DataFrame({"About": ["notes"]}).to_excel(book, sheet_name="notes")
        data.to_excel(book, sheet_name="all", startrow=3, startcol=2, index=False)
    assert_same(cli(None, "--json", name="d.xlsx"), expected)
    with pd.ExcelWriter(tmp_path / "d.xlsx", mode="a") as book:
        data[:40].to_excel(book, sheet_name="half")
    assert_refused(cli(None, name="d.xlsx"), "'all', 'half'", "--sheet")
    half = pc.ols(FORMULA, data[:40]).fit()
    assert_same(cli(None, "--json", "--sheet", "half", name="d.xlsx"), half)
    for name in ("bad.xlsx", "bad.parquet"):
        assert_refused(cli(data, name=name), "damaged")


def test_the_event_does_not_depend_on_letter_case(cli, data):
    data = data.assign(y=np.where(data.y > 0, "Yes", "no"))
    formula, flags = "y ~ pred", ["--json", "--family", "binomial"]
    assert_same(cli(data, *flags, formula=formula), pc.logit(formula, data, event="Yes").fit())
    outcome = cli(data, *flags, "--event", "NO", formula=formula)
    assert_same(outcome, pc.logit(formula, data, event="no").fit())


def test_model_flags_reach_the_library(cli, data):
    data = data.rename(columns={"pred": "my score"}).assign(w=data.age / 50, o=data.y / 9)
    formula = "age ~ `my score` + C(site)"
    options = {"family": "quasipoisson", "prediction": "my score", "weights": "w", "offset": "o"}
    flags = [f"--{name}={value}" for name, value in options.items()]
    outcome = cli(data, "--json", "--cov-type", "HC3", *flags, formula=formula)
    assert_same(outcome, pc.glm(formula, data, **options).fit("HC3"))


def test_resampling_is_the_librarys_and_a_drawn_seed_repeats_it(cli, data):
    data = data.assign(y=data.y - data.pred)
    flags = ["--json", "--permutations", 199, "--blocks", "site", "--bootstrap", 99]
    found, results = record(cli(data, *flags)), pc.ols(FORMULA, data).fit()
    seed = found["seed"]
    assert record(cli(data, *flags, "--seed", seed)) == found
    test = results.permutation_test(199, blocks="site", rng=seed)
    assert found["permutation"]["pvalue"] == test.pvalue
    expected = results.bootstrap(99, rng=seed).loc["shared"].to_dict()
    assert found["bootstrap"]["shared"] == pytest.approx(expected)


def test_json_has_null_for_a_missing_pvalue_and_warnings_stay_out_of_it(cli, data):
    outcome = cli(data.assign(pred=data.age / 4), "--json")
    assert record(outcome)["test"]["pvalue"] is None
    assert "warning: The prediction 'pred' is constant or a function" in outcome[2]


def test_the_report_is_written_but_never_over_the_data(cli, data, tmp_path):
    status, out, _ = cli(data, "--report", tmp_path / "r.csv", formula="y ~ pred")
    results = pc.ols("y ~ pred", data).fit()
    printed = str(results).replace('fit(folds="fold")', "--folds fold")
    assert (status, out) == (0, printed.replace("summary()", "--summary") + "\n")
    summary = str(results.summary()).replace('fit(folds="fold")', "--folds fold")
    assert cli(data, "--summary", formula="y ~ pred")[1] == summary + "\n"
    assert "pred explains" in (tmp_path / "r.csv").read_text("utf-8")
    os.link(tmp_path / "data.csv", tmp_path / "same.html")
    assert_refused(cli(None, "--report", tmp_path / "same.html"), "overwrite")


@pytest.mark.parametrize(
    ("formula", "flags", "phrase"),
    [
        ("y ~ pred + id", [], "identifier"),
        ("y ~ pred + bs(age, df=1e9)", [], "df"),
        ("y ~ age", [], "--prediction"),
        ("y ~ pred +", [], "formula"),
        ("y", ["~", "pred"], "in quotes"),
        (FORMULA, ["--family", "normal"], "gaussian"),
        (FORMULA, ["--permutations", "many"], "whole number"),
        (FORMULA, ["--blocks", "site"], "--permutations"),
        (FORMULA, ["--cov-type", "cluster"], "needs --groups"),
        (FORMULA, ["--groups", "sites"], "Did you mean 'site'"),
        (FORMULA, ["--encoding", "klingon"], "--encoding"),
        (FORMULA, ["--report", "r.pdf"], ".docx"),
        (FORMULA, ["--sheet", "a"], "does not apply"),
    ],
)
def test_a_mistake_gives_one_line(cli, data, formula, flags, phrase):
    assert_refused(cli(data, *flags, formula=formula), phrase)


def test_a_files_contents_are_never_run(cli, data, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    changed = data.rename(columns={"id": code}).replace("None", code)
    assert_same(cli(changed, "--json"), pc.ols(FORMULA, data).fit())
    assert not (tmp_path / "ran").exists()


def test_the_demo_runs_as_a_module_on_a_plain_terminal(monkeypatch, capsys):
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr(sys, "argv", ["predconf", "demo"])
    with redirect_stdout(terminal), pytest.raises(SystemExit) as done:
        runpy.run_module("predconf", run_name="__main__")
    results = pc.ols("progression ~ pred + age + sex + bmi", pc.datasets.load_diabetes()).fit()
    assert (done.value.code, capsys.readouterr().err) == (0, "")
    assert results.summary().finding in " ".join(terminal.buffer.getvalue().decode().split())


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
@pytest.mark.parametrize("program", [["-m", "predconf"], ["predconf"], ["analysis.py"]])
def test_ctrl_c_during_the_imports_is_quiet_in_the_command_alone(tmp_path, program):
    (tmp_path / "numpy.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    if len(program) == 1:
        (tmp_path / program[0]).write_text("from predconf._cli import main")
    folders = os.pathsep.join([str(tmp_path), os.path.dirname(os.path.dirname(pc.__file__))])
    done = subprocess.run(
        [sys.executable, *program, "demo"],
        capture_output=True,
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": folders},
        # A run in the background starts with the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    if program == ["analysis.py"]:
        assert b"KeyboardInterrupt" in done.stderr
    else:
        assert (done.returncode, done.stderr) == (130, b"")
