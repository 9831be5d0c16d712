"""Results are stored as plain data, and what any release stored still opens."""

import gzip
import io
import json
import pickle
import warnings

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from stored_results import FORMULA, HERE, cohort, every_kind, numbers_of

import predconf as pc
from predconf import _storage

STORED = {
    (version, name): (data, json.loads((HERE / f"format-{version}.json").read_text())[name])
    for version in range(1, _storage.FORMAT + 1)
    for name, data in pickle.loads(
        gzip.decompress((HERE / f"format-{version}.pickle.gz").read_bytes())
    ).items()
}
NAMES = [name for version, name in STORED if version == _storage.FORMAT]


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
    assert_allclose(numbers_of(result), numbers, rtol=1e-5, atol=1e-9)
    assert repr(result)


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
    assert "Permutation test (19 draws)" in after and after == before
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
