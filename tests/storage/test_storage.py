"""Results are stored as plain data, and what any release stored still opens."""

import gzip
import io
import json
import pickle
import subprocess
import sys
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from flagged_results import null_tables
from numpy.testing import assert_allclose
from stored_results import CORRECTIONS, FORMULA, HERE, cohort, every_kind, numbers_of

import predconf as pc
from predconf import _storage
from predconf._analyses.conclusion import Concluded

STORED = {
    (version, name): (data, json.loads((HERE / f"format-{version}.json").read_text())[name])
    for version in range(1, _storage.FORMAT + 1)
    for name, data in pickle.loads(
        gzip.decompress((HERE / f"format-{version}.pickle.gz").read_bytes())
    ).items()
}
NAMES = [name for version, name in STORED if version == _storage.FORMAT]
FLAGGED = pickle.loads(gzip.decompress((HERE / "flagged-2.pickle.gz").read_bytes()))
# The release did not look for folds, so what it stored holds no trace of them.
del FLAGGED["folds"]
LOST_COLUMNS = dict.fromkeys(["grouping", "grouping in the index", "grouping and folds"], "kin")
LOST_COLUMNS |= {"time": "month", "imputations": "imputation"}


@pytest.fixture(scope="module")
def kinds():
    with warnings.catch_warnings(action="ignore", category=pc.PredconfWarning):
        return every_kind()


class OneLoader(pickle.Unpickler):
    def find_class(self, module, name):
        assert (module, name) == ("predconf._storage", "load")
        return super().find_class(module, name)


@pytest.mark.parametrize("version, name", STORED)
def test_a_stored_file_opens_with_its_numbers(version, name):
    data, numbers = STORED[version, name]
    result = OneLoader(io.BytesIO(data)).load()
    assert repr(result)
    found = numbers_of(as_typed(pickle.loads(data)) if version < 3 else result)
    for column, values in numbers.items():
        assert_allclose(found[column], values, rtol=1e-5, atol=1e-9, err_msg=column)


def as_typed(result):
    """Before format 3, the table of a fit held the numbers of its formula."""
    result = result.fit() if isinstance(result, pc.Model) else result
    if isinstance(result, pc.Results) and result._kind != "pooled":
        result._concluded = Concluded.of(result._analysis, correct=False)
    return result


@pytest.mark.parametrize("version", [1, 2])
def test_older_fits_draw_a_conclusion(version, tmp_path):
    opened = {name: pickle.loads(STORED[x, name][0]) for x, name in STORED if x == version}
    fits = {name: x for name, x in opened.items() if isinstance(x, pc.Results)}
    for name, results in fits.items():
        if results._kind == "pooled":
            continue
        conclusion = results.conclusion
        assert conclusion.sentence == results.summary().finding
        assert results.corrected.nobs == results.nobs and results.increment >= 0
        # The release took the patients' labels for groups of the rows that the weights repeat.
        assert 0 < results.pvalue <= 1 or (name, conclusion.status) == ("frequency", "no test")
    for name in ("ols", "frequency", "pool", "cross_validate"):
        fits[name].report(tmp_path / "report.csv")
        assert fits[name].summary().finding[:20] in (tmp_path / "report.csv").read_text()


def test_pooled_tables_give_what_they_can():
    data, numbers = STORED[1, "pool"]
    pooled = pickle.loads(data)
    assert [pooled.increment, pooled.pvalue] == pytest.approx(numbers["delta"] + numbers["pvalue"])
    assert pooled.corrected is pooled and pooled.test("formula") == pooled.test()
    with pytest.raises(pc.PredconfError, match=r"no conclusion\. Pool the fits again"):
        _ = pooled.conclusion
    # Where a check had failed, the stored test is not the answer.
    pooled._verdicts.update(pickle.loads(FLAGGED["curve"][0])._verdicts)
    assert pooled.test("formula").pvalue == pytest.approx(*numbers["pvalue"]) and repr(pooled)
    assert np.isnan([pooled.pvalue, *pooled.to_frame()["pvalue"]]).all()
    assert "pool them again" in pooled.summary().finding
    with pytest.raises(pc.PredconfError, match="Pool the fits again"):
        _ = pooled.corrected


def test_every_kind_opens_in_a_new_session():
    script = "import gzip, pickle, sys\nfor data in pickle.load(gzip.open(sys.argv[1])).values():"
    script += " pickle.loads(data)"
    file = HERE / f"format-{_storage.FORMAT}.pickle.gz"
    subprocess.run([sys.executable, "-c", script, file], check=True, cwd=HERE.parents[1])


def test_follow_ups_are_stored_with_their_results(kinds):
    for name in ("ols", "learned shape"):
        quantiles = pickle.loads(STORED[_storage.FORMAT, name][0]).to_dict()["quantiles"]
        assert_allclose(
            pd.DataFrame(quantiles).loc["estimate"].astype(float),
            kinds[name].quantiles(3)["estimate"],
            1e-5,
        )


@pytest.mark.parametrize("name", FLAGGED)
def test_a_flagged_result_of_the_release_is_corrected_or_has_no_test(name):
    (data, pvalue), table = FLAGGED[name], null_tables()[name]
    results = pickle.loads(data)
    fresh = pc.ols(results.model.formula, table).fit()
    assert results.test("formula").pvalue == pytest.approx(pvalue, rel=1e-8, abs=0)
    assert fresh.pvalue > pvalue
    if name in LOST_COLUMNS:
        assert np.isnan([results.pvalue, results.test("learned").pvalue]).all()
        assert f"{LOST_COLUMNS[name]}, which was not stored" in results.summary().finding
        assert pickle.loads(pickle.dumps(results)).conclusion.status == "no test"
        results = results.update(data=table)
    assert [results.increment, results.pvalue] == pytest.approx([fresh.increment, fresh.pvalue])


def test_older_checks_do_not_decide_the_corrections():
    results = pickle.loads(FLAGGED["shape"][0])
    results._verdicts.clear()  # as if that release had missed the shape
    assert results.conclusion.status == "explained"


@pytest.mark.parametrize("name", ["guessed groups", "guessed folds"])
def test_an_update_of_stored_columns_remembers_the_column_that_it_lacks(name):
    results = pickle.loads(STORED[_storage.FORMAT, name][0])
    assert "was not stored" in results.update(". ~ . - dose").test().reason


@pytest.mark.parametrize("name", CORRECTIONS)
def test_a_stored_conclusion_outlives_the_method(kinds, name, monkeypatch):
    before = kinds[name]
    assert CORRECTIONS[name] in [step.code for step in before._answer.steps]
    data, text, table = pickle.dumps(before), repr(before), before.headline()
    coefficients = before.corrected.params

    def another_method(*arguments, **options):
        raise AssertionError("The conclusion was drawn again.")

    monkeypatch.setattr(Concluded, "of", another_method)
    after = pickle.loads(pickle.dumps(pickle.loads(data)))
    assert after.conclusion == before.conclusion and after.test() == before.test()
    assert repr(after) == text and after.to_dict()["pvalue"] == before.pvalue
    pd.testing.assert_frame_equal(after.headline(), table)
    assert_allclose(after.corrected.params, coefficients, rtol=1e-6)


def test_explained_stays_explained(kinds):
    for name in ("learned shape", "guessed folds", "guessed imputations"):
        results = pickle.loads(pickle.dumps(kinds[name]))
        assert results.conclusion.status == results.to_dict()["status"] == "explained"
        assert results.test("formula").pvalue < 0.05 < results.pvalue


def test_every_public_result_class_is_among_the_stored(kinds):
    public = [getattr(x, name) for x in (pc, pc.regions) for name in x.__all__]
    classes = {x for x in public if isinstance(x, type) and x.__name__.endswith("Results")}
    assert classes <= {type(x) for x in kinds.values()} and list(kinds) == NAMES


@pytest.mark.parametrize("name", NAMES)
def test_it_comes_back_the_same_and_without_identifiers(kinds, name):
    data = pickle.dumps(kinds[name])
    assert b"PATIENT" not in data
    assert repr(OneLoader(io.BytesIO(data)).load()) == repr(kinds[name])


def test_joblib_keeps_the_resamples_and_the_terms(kinds, tmp_path):
    joblib.dump([kinds["ols"], kinds["terms"]], tmp_path / "results.joblib")
    plain, shaped = joblib.load(tmp_path / "results.joblib")
    for name, result in (("before", kinds["ols"]), ("after", plain)):
        (tmp_path / name).mkdir()
        result.report(tmp_path / name / "report.md")
    before, after = ((tmp_path / x / "report.md").read_text() for x in ("before", "after"))
    assert "19 permutations" in after and after == before
    assert_allclose(shaped.predict(cohort()[:5]), kinds["terms"].predict(cohort()[:5]))


def test_a_stored_cross_validation_can_train_again(kinds):
    loaded = pickle.loads(pickle.dumps(kinds["cross_validate"]))
    tests = [x.permutation_test(9, rng=1) for x in (loaded, kinds["cross_validate"])]
    assert_allclose(*(x.null_distribution for x in tests))


def test_a_function_from_the_context_is_not_needed_to_open_it():
    context = {"bend": lambda x: np.sqrt(x)}
    results = pc.ols("y ~ pred + bend(age)", cohort(), context=context).fit()
    assert repr(pickle.loads(pickle.dumps(results))) == repr(results)


def test_a_later_format_is_refused():
    loader, (version, record) = pc.ols(FORMULA, cohort()).__reduce__()
    with pytest.raises(pc.PredconfError, match="Upgrade predconf"):
        loader(version + 1, record)


def test_every_result_gives_plain_values(kinds):
    records = {name: x.to_dict() for name, x in kinds.items() if hasattr(x, "to_frame")}
    for name, record in records.items():
        assert json.loads(json.dumps(record, allow_nan=False)) == record
        assert record["finding"] == kinds[name].summary().finding
        assert "partition" in record or len(record["table"]) == len(kinds[name].to_frame())
        assert "PATIENT" not in json.dumps(record)
    assert records["by"]["heterogeneity"]["pvalue"] == kinds["by"].heterogeneity.pvalue
    assert records["permutation"]["pvalue"] == kinds["permutation"].pvalue
    assert list(records["compare"]["differences"]) == ["pred, other"]
    assert records["cross_validate"]["permutation"]["pvalue"] > 0
    assert records["ols"]["test"]["pvalue"] == kinds["ols"].test().pvalue
