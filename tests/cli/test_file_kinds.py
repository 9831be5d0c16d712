"""Files as people save them. The made-up ones in files/ all hold the rows of clean.csv."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from predconf._cli import main

FILES = Path(__file__).parent / "files"
CLEAN = pd.read_csv(FILES / "clean.csv")
FORMULA = "y ~ pred + age + income"


@pytest.fixture
def run(capsys):
    def run(path, *flags, formula=FORMULA):
        return main(["fit", str(path), formula, "--json", *flags]), *capsys.readouterr()

    return run


def assert_read(outcome):
    """The increment is R's."""
    status, out, err = outcome
    assert (status, err) == (0, "")
    found = json.loads(out)
    assert (found["nobs"], found["dropped"]) == (40, 0)
    assert found["partition"]["prediction"] == pytest.approx(0.181838, abs=5e-7)


def assert_refused(outcome, *phrases):
    status, out, err = outcome
    assert (status, out) == (2, "")
    assert all(phrase in err for phrase in phrases), err


@pytest.mark.parametrize(
    "name",
    [
        *("clean.csv", "mixed-whitespace.txt", "trailing-spaces.txt", "last-note.csv"),
        *("clean.rds", "clean.rda", "clean.sas7bdat"),
    ],
)
def test_a_stored_file_is_read(run, name):
    assert_read(run(FILES / name))


@pytest.mark.parametrize("start", ["#", "# ", "   "])
def test_a_header_may_start_with_a_hash_or_spaces(run, tmp_path, start):
    (tmp_path / "d.txt").write_text(start + CLEAN.iloc[:, 1:].to_string(index=False).lstrip())
    assert_read(run(tmp_path / "d.txt"))


@pytest.mark.parametrize(
    ("name", "formula", "phrases"),
    [
        ("sum-row.csv", FORMULA, ["Row 42 is a summary"]),
        ("footer-rows.csv", FORMULA, ["Row 42 is a summary"]),
        ("stray-quotes.tsv", FORMULA, ["quotes on line"]),
        ("thousands-point.csv", FORMULA, ["'income'", "--thousands"]),
        ("merged-cells.xlsx", f"{FORMULA} + site", ["'site'", "in row 3", "empty"]),
    ],
)
def test_a_stored_file_is_refused(run, name, formula, phrases):
    assert_refused(run(FILES / name, formula=formula), *phrases)


def test_the_thousands_flag_reads_the_file_that_asks_for_it(run):
    assert_read(run(FILES / "thousands-point.csv", "--thousands", "."))


@pytest.mark.parametrize("statistic", ["sum", "mean", "median", "std"])
def test_a_summary_row_is_known_by_its_values_and_not_its_label(run, tmp_path, statistic):
    row = CLEAN.select_dtypes("number").agg([statistic]).round(2).assign(site="D", note="ok")
    pd.concat([CLEAN, row]).to_csv(tmp_path / "d.csv", index=False)
    assert_refused(run(tmp_path / "d.csv"), "Row 42 is a summary")
    CLEAN.assign(site=[*CLEAN.site[:-1], statistic]).to_csv(tmp_path / "d.csv", index=False)
    assert_read(run(tmp_path / "d.csv"))


@pytest.mark.parametrize(("ending", "writer"), [("csv", "to_csv"), ("xlsx", "to_excel")])
def test_a_spreadsheet_error_among_labels_is_asked_about(run, tmp_path, ending, writer):
    path, formula = tmp_path / f"d.{ending}", f"{FORMULA} + site"
    getattr(CLEAN.assign(site=CLEAN.site.mask(CLEAN.index == 5, "#REF!")), writer)(path)
    assert_refused(run(path, formula=formula), "'#REF!' in row 7", "--na")
    assert json.loads(run(path, "--na", "#REF!", formula=formula)[1])["dropped"] == 1


WRITERS = {
    **dict.fromkeys(("csv.gz", "csv.bz2", "csv.xz", "zip"), pd.DataFrame.to_csv),
    "feather": pd.DataFrame.to_feather,
    "dta": pd.DataFrame.to_stata,
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("ending", WRITERS)
def test_each_format_is_read(run, tmp_path, ending):
    WRITERS[ending](CLEAN, path := str(tmp_path / f"d.{ending}"))
    assert_read(run(path))


def test_standard_input_is_read(run, monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO((FILES / "clean.csv").read_bytes()))
    monkeypatch.setattr(sys, "stdin", stream)
    assert_read(run("-"))


@pytest.mark.parametrize(("name", "module"), [("rds", "rdata"), ("sas7bdat", "pyreadstat")])
def test_a_format_names_the_extra_that_it_needs(run, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert_refused(run(FILES / f"clean.{name}"), module, "predconf[formats]")


@pytest.mark.parametrize("from_r", [False, True])
def test_value_labels_make_a_factor_and_declared_codes_are_missing(run, tmp_path, from_r):
    path, formula = str(tmp_path / "d.sav"), f"{FORMULA} + site"
    coded = CLEAN.assign(site=CLEAN.site.map(ord), age=np.where(CLEAN.index < 2, 999, CLEAN.age))
    labels = {"site": {ord(x): x for x in "ABCD"}}
    pyreadstat.write_sav(coded, path, variable_value_labels=labels, missing_ranges={"age": [999]})
    path = FILES / "labelled.rds" if from_r else path
    for flags, df in [([], 3), (["--ignore-value-labels"], 1)]:
        found = json.loads(run(path, *flags, formula=formula)[1])
        assert (found["dropped"], found["terms"][-1]["df"]) == (2, df)
