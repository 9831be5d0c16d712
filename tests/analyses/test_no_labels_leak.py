"""Nothing that is written out holds a label of the index, the groups or an unused column."""

import json
import pickle
import re
import zipfile

import numpy as np
import pytest
from confounded import families, flags, table
from test_advice import CASES, findings_of

import predconf as pc

pytestmark = pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
FIRST_NUMBER = 987_650_000
PLANTED = re.compile(rb"SECRET|(?<![\d.])987,?65\d,?\d{3}(?!\d)")
# These are the upper bytes of the patient numbers, as they lie in an array of integers or floats.
IN_ARRAYS = [np.array([FIRST_NUMBER + 5, FIRST_NUMBER + 17], kind) for kind in ("i8", "f8")]


def planted(data, numbered):
    places = np.arange(len(data))
    index = FIRST_NUMBER + places if numbered else [f"SECRET-patient-{x}" for x in places]
    groups = [
        name for name in ("id", "family", "firm", "cluster", "unit", "stratum") if name in data
    ]
    data = data.assign(**{name: "SECRET-group-" + data[name].astype(str) for name in groups})
    return data.assign(remark=[f"SECRET-remark-{x}" for x in places]).set_axis(index)


def leaks(content):
    content = content if isinstance(content, bytes) else content.encode()
    numbers = (number.tobytes() for array in IN_ARRAYS for number in array)
    return PLANTED.search(content) or any(
        x in content for x in (*numbers, "SECRET".encode("utf-32-le"))
    )


def report(results, path, **options):
    results.report(path, **options)
    if path.suffix not in (".docx", ".xlsx"):
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def assert_clean(results):
    assert not leaks(pickle.dumps(results))
    assert not leaks(json.dumps(results.to_dict()))


@pytest.mark.parametrize("numbered", [False, True])
def test_the_search_finds_what_was_planted(numbered):
    data = planted(table(), numbered)[["y"]]
    assert leaks(pickle.dumps(data)) and leaks(data.to_csv())


@pytest.mark.parametrize("place", range(len(CASES)), ids=[case[0] for case in CASES])
def test_no_flag_carries_a_label(place):
    code, call, make = CASES[place]
    data = make()
    for numbered in (False, True) if "row" in code else (place % 2,):
        results = eval(call, {"pc": pc, "data": planted(data, numbered)})
        assert code in findings_of(results)
        assert_clean(results)
        assert_clean(results.corrected)
        assert not leaks(results.summary().as_html() + results.diagnose().to_csv())


@pytest.fixture(scope="module")
def results():
    """Its index holds patient numbers and text, by turns."""
    data = families(160)
    data.loc[17, ["y", "pred"]] = 40
    data.loc[5, "a"] = np.nan
    data.loc[30, ["y", "pred"]] = 38
    labels = np.where(data.index % 2, *(planted(data, x).index.astype(object) for x in (1, 0)))
    results = pc.ols("y ~ pred + a + b", planted(data, True).set_axis(labels)).fit()
    assert {"influence", "dependence"} <= flags(results)
    return results


def test_no_follow_up_carries_a_label(results):
    for follow_up in (
        results.permutation_test(19, groups="family", rng=0),
        results.bootstrap(19, groups="family", rng=0),
        results.metrics(19, rng=0),
        results.calibration(),
        results.quantiles(3),
        results.robustness(),
        results.attribute(),
        results.bias_test(19, rng=0),
        results.by("site"),
        results.meta("site"),
    ):
        assert_clean(follow_up)
    assert_clean(results)


@pytest.mark.parametrize("ending", ["html", "tex", "md", "docx", "xlsx", "csv"])
def test_no_report_carries_a_label_but_those_of_its_centres(results, ending, tmp_path, monkeypatch):
    if ending != "html":  # the figures are the same in each format, and slow to draw
        for figures in ("diagnostic_figures", "possible_figures"):
            monkeypatch.setattr(f"predconf._results.report.{figures}", lambda *_: [])
    content = report(results, tmp_path / f"report.{ending}", by="site", n_resamples=0)
    assert b"north" in content and not leaks(content)
