"""Files as people save them. The made-up ones in files/ all hold the rows of clean.csv."""

import gzip
import io
import itertools
import json
import re
import sys
import warnings
import zipfile
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pyreadstat
import pytest

import predconf as pc
from predconf._cli import commands, main, reading
from predconf._cli.arguments import parse_arguments
from predconf._cli.header import WantedColumns

FILES = Path(__file__).parent / "files"
CLEAN = pd.read_csv(FILES / "clean.csv")
FORMULA = "y ~ pred + age + income"
ODD = FILES / "odd-columns.rds"
EVENT = CLEAN.y > CLEAN.y.median()

# The command hides other libraries' warnings. Here they must not even arise.
pytestmark = pytest.mark.filterwarnings("error")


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


def assert_holds_the_clean_rows(path):
    """Every value, and without the cost of a fit."""
    found = reading.read_data(
        parse_arguments(["fit", str(path), FORMULA]), WantedColumns.of(FORMULA, [], [])
    )
    names = ["y", "pred", "age", "income"]
    np.testing.assert_allclose(found[names].to_numpy(float), CLEAN[names], rtol=1e-14)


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
def test_a_stored_file_is_read(name):
    assert_holds_the_clean_rows(FILES / name)


@pytest.mark.parametrize("start", ["#", "# ", "   "])
def test_a_header_may_start_with_a_hash_or_spaces(tmp_path, start):
    (tmp_path / "d.txt").write_text(start + CLEAN.iloc[:, 1:].to_string(index=False).lstrip())
    assert_holds_the_clean_rows(tmp_path / "d.txt")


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
    assert_holds_the_clean_rows(tmp_path / "d.csv")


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


def fitted(outcome):
    assert outcome[0] == 0, outcome[2]
    return json.loads(outcome[1])


def t_value(outcome):
    return fitted(outcome)["test"]["statistic"]


def expected_t(formula, data):
    return pytest.approx(pc.ols(formula, data).fit().test().statistic)


@pytest.mark.parametrize("name", ["series", "quarterly", "scaled", "as_is", "days", "named"])
def test_rows_of_an_r_column_pair_by_position_whatever_its_class(run, name):
    assert_read(run(ODD, "--prediction", name, formula=f"y ~ {name} + age + income"))


@pytest.mark.parametrize(
    ("name", "dropped", "in_r"),
    [("gap_level", 0, 5.8876209), ("text_codes", 0, 5.8876209), ("with_gaps", 2, 5.3726791)],
)
def test_an_r_factor_or_labelled_text_gives_rs_fit(run, name, dropped, in_r):
    found = fitted(run(ODD, formula=f"y ~ pred + {name}"))
    assert (found["dropped"], found["test"]["statistic"]) == (dropped, pytest.approx(in_r))


@pytest.mark.parametrize("name", ["tagged", "big"])
def test_rs_special_gaps_are_gaps(run, name):
    outcome = run(ODD, formula=f"y ~ pred + {name}")
    assert t_value(outcome) == expected_t("y ~ pred + age", CLEAN[2:])


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        *((name, "datetime64") for name in ("date", "moment")),
        *((name, "single values") for name in ("fields", "list", "matrix", "nested")),
        ("twice", "2 columns named"),
    ],
)
def test_an_odd_r_column_is_refused_where_it_is_used(run, name, phrase):
    assert_refused(run(ODD, formula=f"y ~ pred + {name}"), repr(name), phrase)


def write_arrow(path, **columns):
    table = pa.table({**CLEAN, **columns})
    if path.suffix == ".arrows":
        with pa.ipc.new_stream(path, table.schema) as stream:
            stream.write(table)
    else:
        (pa.parquet.write_table if path.suffix == ".parquet" else pa.feather.write_feather)(
            table, path
        )
    return path


@pytest.mark.parametrize("ending", ["parquet", "arrow", "arrows"])
@pytest.mark.parametrize("levels", [["Yes", "no"], ["no", "Yes"]])
@pytest.mark.parametrize("ordered", [False, True])
def test_only_an_ordered_dictionary_decides_the_event(run, tmp_path, ending, levels, ordered):
    y = pa.array(pd.Categorical(np.where(EVENT, "Yes", "no"), levels, ordered))
    path = write_arrow(tmp_path / f"d.{ending}", y=y)
    found = fitted(run(path, "--family", "binomial", formula="y ~ pred"))
    assert found["event"] == (levels[1] if ordered else "Yes")
    assert (found["effect"]["per_sd"]["estimate"] > 1) == (found["event"] == "Yes")


def test_a_dictionary_of_numbers_is_codes(run, tmp_path):
    site = pd.Categorical([None, *CLEAN.site[1:].map(ord)])
    y = pa.array(pd.Categorical(EVENT * 1, [1, 0]))
    path = write_arrow(tmp_path / "d.arrow", y=y, site=pa.array(site))
    assert fitted(run(path, "--family", "binomial", formula="y ~ pred"))["event"] == 1
    assert fitted(run(path, formula="age ~ pred + site"))["terms"][-1]["df"] == 3


def test_an_arrow_stream_under_another_ending_is_told_the_right_one(run, tmp_path):
    path = write_arrow(tmp_path / "d.arrows").rename(tmp_path / "d.arrow")
    assert_refused(run(path), "stream", ".arrows")


@pytest.mark.parametrize("through_pandas", [False, True])
def test_decimals_are_numbers_and_odd_unused_columns_do_no_harm(run, tmp_path, through_pandas):
    columns = {x: [Decimal(str(value)) for value in CLEAN[x]] for x in ("age", "pred")}
    unused = {"list": [[1, 2]] * 40, "record": [{"a": 1}] * 40, "id": [b"\xff"] * 40}
    path = write_arrow(tmp_path / "d.parquet", **columns, **unused)
    if through_pandas:
        pd.read_parquet(path, dtype_backend="pyarrow").drop(columns=["list", "record"]).to_parquet(
            path
        )
    assert_read(run(path))


@pytest.fixture(params=["sav", "dta"])
def labelled(request, tmp_path):
    path, write = tmp_path / f"d.{request.param}", getattr(pyreadstat, f"write_{request.param}")
    labels = {"dx": {1: "Yes", 2: "No"}, "stage": {0: "none", 1: "3", 3: "late", 7: "end"}}
    data = CLEAN.assign(dx=np.where(EVENT, 1, 2), stage=np.resize([0, 1, 3, 7], 40))
    write(data, str(path), variable_value_labels=labels)
    return path, data


def test_of_two_value_labels_the_later_is_the_event_and_is_named(capsys, labelled):
    assert main(["fit", str(labelled[0]), "dx ~ pred", "--family", "binomial"]) == 0
    assert "dx = Yes" in capsys.readouterr().out


@pytest.mark.parametrize(
    "term",
    [
        "I(stage == 3)",
        "I(stage %in% c(3, 7))",
        "I(1 != stage)",
        "I(stage > 2)",
        "as.numeric(stage)",
    ],
)
def test_a_labelled_column_beside_numbers_is_its_codes(run, labelled, term):
    outcome = run(labelled[0], formula=f"y ~ pred + {term}")
    assert t_value(outcome) == expected_t(f"y ~ pred + {term}", labelled[1])
    assert "read as its codes" in outcome[2]


def test_a_labelled_column_beside_text_is_its_labels(run, labelled):
    path, data = labelled
    outcome = run(path, formula="y ~ pred + I(stage == 'late')")
    assert t_value(outcome) == expected_t("y ~ pred + I(stage == 3)", data)
    both = "y ~ pred + I(stage == 'late') + I(stage == 1)"
    assert_refused(run(path, formula=both), "no value can match")


def test_more_than_two_value_labels_keep_the_order_of_their_codes(run, labelled):
    outcome = run(labelled[0], "--family", "ordinal", formula="ordered(stage) ~ pred")
    expected = pc.ordinal("stage ~ pred", labelled[1]).fit().test().statistic
    assert t_value(outcome) == pytest.approx(expected)


def test_value_labels_on_text_are_used(run, tmp_path):
    path, formula = str(tmp_path / "d.sav"), "y ~ pred + site"
    labels = {"site": {"A": "North", "B": "South", "C": "Unknown"}}
    pyreadstat.write_sav(CLEAN, path, variable_value_labels=labels)
    assert "site[T.South]" in fitted(run(path, formula=formula))["coefficients"]
    assert (
        "site[T.B]" in fitted(run(path, "--ignore-value-labels", formula=formula))["coefficients"]
    )
    for code in ("C", "Unknown"):
        assert fitted(run(path, "--na", code, formula=formula))["dropped"] == sum(CLEAN.site == "C")


@pytest.mark.parametrize("ending", ["xpt", "dta", "sav", "rds"])
@pytest.mark.parametrize("encoding", ["cp1252", "latin-1"])
def test_the_encoding_reaches_each_reader(run, tmp_path, ending, encoding):
    path, formula = FILES / "cp1252.rds", "y ~ pred + site"
    if ending != "rds":
        path = tmp_path / f"d.{ending}"
        getattr(pyreadstat, f"write_{ending.replace('xpt', 'xport')}")(
            CLEAN.assign(site=CLEAN.site + "~~~"), str(path)
        )
        path.write_bytes(path.read_bytes().replace(b"~~~", b"\xfcri"))
        assert_refused(run(path, formula=formula), "--encoding")
    found = fitted(run(path, "--encoding", encoding, formula=formula))
    assert any(name.startswith("site[T.Bü") for name in found["coefficients"])


def test_the_encoding_is_refused_where_it_has_no_effect(run):
    assert_refused(run(FILES / "merged-cells.xlsx", "--encoding", "cp1252"), "does not apply")


def write_workbook(path, **cells):
    book = openpyxl.Workbook()
    for row in [list(CLEAN), *CLEAN.to_numpy().tolist()]:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save(path)
    return path


@pytest.mark.parametrize("cells", [{"B5": "=1+1"}, dict.fromkeys(["B42", "B43"], "=1+1")])
def test_a_formula_with_no_stored_value_is_refused_where_it_is_used(run, tmp_path, cells):
    assert_refused(run(write_workbook(tmp_path / "d.xlsx", **cells)), "'age'", "no stored value")
    assert_holds_the_clean_rows(write_workbook(tmp_path / "d.xlsx", F5="=1+1"))


def with_stored_values(folder, age, note):
    """The cells B5 and F5 hold formulas, and this XML."""
    source, path = write_workbook(folder / "raw.xlsx", B5="=1", F5="=2"), folder / "d.xlsx"
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            content = re.sub(b"><f>1</f>(<v ?/>|<v></v>)", age, old.read(name))
            new.writestr(name, re.sub(b"><f>2</f>(<v ?/>|<v></v>)", note, content))
    return path


@pytest.mark.parametrize(
    ("age", "dropped"), [(b"><f>1</f><v>30</v>", 0), (b' t="str"><f>1</f><v/>', 1)]
)
def test_a_formulas_stored_value_is_read_even_if_it_is_empty_text(run, tmp_path, age, dropped):
    path = with_stored_values(tmp_path, age, b"><f>2</f><v>2</v>")
    assert fitted(run(path))["dropped"] == dropped


def test_formulas_that_are_marked_as_text_but_were_never_computed_are_refused(run, tmp_path):
    path = with_stored_values(tmp_path, b' t="str"><f>1</f>', b' t="str"><f>2</f>')
    assert_refused(run(path), "'age'", "no stored value")


@pytest.mark.parametrize("other", ["12b", "NA", True, datetime(2020, 1, 1)])
def test_the_first_column_of_a_workbook_may_mix_types(run, tmp_path, other):
    ids = {f"A{row}": row for row in range(2, 42)}
    assert_read(run(write_workbook(tmp_path / "d.xlsx", **ids | {"A1": "id", "A7": other})))


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_formatted_cell_far_away_is_not_walked_to(tmp_path, monkeypatch, elsewhere):
    book = openpyxl.load_workbook(path := write_workbook(tmp_path / "d.xlsx"))
    (book.create_sheet() if elsewhere else book.active)["Z1048576"].number_format = "0.0"
    book.save(path)
    made, make = itertools.count(), openpyxl.cell.Cell.__init__

    def counted(*arguments, **options):
        assert next(made) < 1_000
        make(*arguments, **options)

    monkeypatch.setattr(openpyxl.cell.Cell, "__init__", counted)
    assert_holds_the_clean_rows(path)


@pytest.mark.parametrize("ending", ["csv.gz", "csv.bz2", "csv.xz", "zip", "xlsx", "rds"])
def test_a_file_that_unpacks_past_the_limit_is_refused(run, tmp_path, monkeypatch, ending):
    path = FILES / "clean.rds" if ending == "rds" else tmp_path / f"d.{ending}"
    if ending != "rds":
        (CLEAN.to_excel if ending == "xlsx" else CLEAN.to_csv)(path)
    monkeypatch.setattr(reading, "MAX_UNPACKED", 900)
    assert_refused(run(path), "unpacks to over", "the limit")


def test_a_compressed_file_that_is_cut_short_is_damaged(run, tmp_path):
    (tmp_path / "d.csv.gz").write_bytes(gzip.compress(CLEAN.to_csv().encode())[:-30])
    assert_refused(run(tmp_path / "d.csv.gz"), "damaged")


def test_a_zip_from_macos_is_told_the_cause(run, tmp_path):
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        archive.writestr("d.csv", CLEAN.to_csv())
        archive.writestr("__MACOSX/._d.csv", b"\0\5\x16\7")
    assert_refused(run(tmp_path / "d.zip"), "several files", "macOS", "Unpack")


def test_another_librarys_warning_is_not_shown(capsys, monkeypatch):
    warnings.simplefilter("default")
    monkeypatch.setattr(commands, "demo", lambda: warnings.warn("old", FutureWarning, 1) or "done")
    assert (main(["demo"]), *capsys.readouterr()) == (0, "done\n", "")


def test_the_bound_on_rdata_is_a_release_that_reads_labels():
    assert '"rdata>=1.0"' in (Path(__file__).parents[2] / "pyproject.toml").read_text()
