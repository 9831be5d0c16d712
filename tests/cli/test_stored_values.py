"""These files store a value in a way that a library passes on wrongly, or not at all."""

import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from openpyxl.worksheet.formula import ArrayFormula

import predconf as pc
from predconf._cli import commands, reading
from predconf._cli.arguments import parse_arguments
from predconf._cli.header import WantedColumns

FILES = Path(__file__).parent / "files"
FORMULA = "y ~ pred + age"
DATA = pd.DataFrame(np.random.default_rng(3).normal(size=(30, 3)), columns=["y", "pred", "age"])

pytestmark = pytest.mark.filterwarnings("error")


def read(path, *flags, formula=FORMULA):
    options = parse_arguments(["fit", str(path), formula, *flags])
    return reading.read_data(options, WantedColumns.of(formula, [], []))


def workbook(path, cells=(), merge=None, stored=None, recalculate=True):
    """`stored` becomes the result of each formula, which openpyxl cannot write."""
    book = openpyxl.Workbook()
    for row in [["id", *DATA], *DATA.reset_index().to_numpy().tolist()]:
        book.active.append(row)
    for place, value in dict(cells).items():
        book.active[place] = value
    if merge:
        book.active.merge_cells(merge)
    book.calculation.fullCalcOnLoad = recalculate or None
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            if stored is not None:
                text = re.sub(rb"<v ?/>|<v></v>", b"<v>%d</v>" % stored, text)
            archive.writestr(name, text)
    return path


@pytest.mark.parametrize(
    "cells", [{"D3": "=6*7"}, {"A3": ArrayFormula("A3:D3", "=A2:D2*2"), "D3": 0}]
)
def test_a_zero_that_awaits_recalculation_is_refused(tmp_path, cells):
    with pytest.raises(pc.PredconfError, match="no stored value>' in row 3"):
        read(workbook(tmp_path / "a.xlsx", cells, stored=0))


@pytest.mark.parametrize(("stored", "recalculate"), [(0, False), (42, True)])
def test_a_calculated_formula_is_read(tmp_path, stored, recalculate):
    path = workbook(tmp_path / "a.xlsx", {"D3": "=6*7"}, stored=stored, recalculate=recalculate)
    assert read(path)["age"][3] == stored


@pytest.mark.parametrize("block", ["A5:B8", "C5:D5"])
def test_every_column_of_a_merged_block_is_refused(tmp_path, block):
    with pytest.raises(pc.PredconfError, match="merged with another cell>' in row 5"):
        read(workbook(tmp_path / "a.xlsx", merge=block))


def test_a_merged_footnote_is_no_subject(tmp_path):
    path = workbook(tmp_path / "a.xlsx", {"A33": "Source: the registry"}, "A33:D33")
    assert read(path)["age"].count() == len(DATA)


@pytest.mark.parametrize("ending", ["dta", "parquet", "widened.parquet"])
def test_a_missing_code_is_found_in_single_precision(tmp_path, ending):
    data = DATA.assign(age=DATA.age.mask(DATA.index < 4, 999.9).astype("float32"))
    data = data.astype(float) if "widened" in ending else data
    path = tmp_path / f"a.{ending}"
    data.to_stata(path) if ending == "dta" else data.to_parquet(path)
    assert read(path, "--na=999.9")["age"].isna().tolist() == [True] * 4 + [False] * 26


def test_a_double_that_is_only_near_the_code_is_kept(tmp_path):
    DATA.assign(age=DATA.age.mask(DATA.index < 4, 1e8)).to_parquet(path := tmp_path / "a.parquet")
    assert read(path, "--na=99999999")["age"].notna().all()


def test_r_sequences_that_descend_are_whole():
    data = read(FILES / "countdown.rds", formula="y ~ age + below + text")
    assert data["age"].tolist() == (-data["below"]).tolist()[::-1] == list(range(12, 0, -1))
    assert data["text"].tolist() == list(map(str, range(12, 0, -1)))


def test_an_r_file_with_a_function_is_not_called_damaged():
    with pytest.raises(pc.PredconfError, match=r"': it holds .* a function.*saveRDS"):
        read(FILES / "beside-function.RData")


@pytest.mark.parametrize("label", ["Original data", "Datos originales"])
def test_spss_imputations_are_pooled_without_the_original(tmp_path, label):
    filled = [DATA.assign(age=DATA.age.mask(DATA.index < 5, value)) for value in (np.nan, 0, 1, 2)]
    stack = pd.concat(filled, keys=range(4), names=["Imputation_", None]).reset_index(0)
    path = tmp_path / "a.sav"
    pyreadstat.write_sav(stack, path, variable_value_labels={"Imputation_": {0: label}})
    options = parse_arguments(["fit", str(path), FORMULA, "--imputations", "Imputation_"])
    expected = pc.ols(FORMULA, stack[stack.Imputation_ > 0]).fit(imputations="Imputation_")
    assert commands._fit(options).test().pvalue == pytest.approx(expected.test().pvalue)


def test_one_labelled_number_can_be_declared_real(tmp_path):
    path = tmp_path / "a.sav"
    data = DATA.assign(age=range(61, 91))
    pyreadstat.write_sav(data, path, variable_value_labels={"age": {90: "90 or older"}})
    with pytest.raises(pc.PredconfError, match="--not-na=90"):
        read(path)
    assert read(path, "--not-na=90")["age"].tolist() == list(range(61, 91))


@pytest.mark.parametrize(
    ("encoding", "label"), [("euc-kr", "서울"), ("euc_jp", "東京"), ("macroman", "Köln")]
)
def test_spss_text_in_other_encodings(tmp_path, encoding, label):
    path = tmp_path / "a.sav"
    pyreadstat.write_sav(DATA.assign(site="@@@@"), path)
    path.write_bytes(path.read_bytes().replace(b"@@@@    ", label.encode(encoding).ljust(8)))
    assert set(read(path, "--encoding", encoding, formula="y ~ pred + site")["site"]) == {label}


@pytest.mark.parametrize(("ending", "codec"), [("zst", "zstd"), ("LZ4", "lz4")])
def test_other_compressions_are_read_up_to_the_limit(tmp_path, monkeypatch, ending, codec):
    with pa.output_stream(path := tmp_path / f"a.csv.{ending}", codec) as stream:
        stream.write(DATA.to_csv(index=False).encode())
    np.testing.assert_array_equal(read(path)[list(DATA)], DATA)
    monkeypatch.setattr(reading, "MAX_UNPACKED", 100)
    with pytest.raises(pc.PredconfError, match="unpacks to over"):
        read(path)


@pytest.mark.parametrize("name", ["a.csv.7z", "a.tgz", "a.dta.zst"])
def test_other_archives_must_be_unpacked(tmp_path, name):
    with pytest.raises(pc.PredconfError, match="Unpack it first"):
        read(tmp_path / name)


def test_months_with_a_point_stay_labels(tmp_path):
    months = pd.period_range("2019-01", periods=30, freq="M")
    DATA.assign(month=months.strftime("%m.%Y")).to_csv(path := tmp_path / "a.csv", index=False)
    options = parse_arguments(["fit", str(path), FORMULA, "--time", "month"])
    expected = pc.ols(FORMULA, DATA).fit(time=True).test().pvalue
    assert commands._fit(options).test().pvalue == pytest.approx(expected)
