"""Each formula of corpus.txt gives the design that make_corpus.R stored, or its refusal."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import orth

import predconf as pc
from predconf._design.design import Design
from predconf._formula.rlang.values import Factor, Survival

HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "corpus.json").read_text())
DATA = pd.read_csv(HERE / "corpus.csv").astype(
    dict.fromkeys(["site", "diet", "dx"], "category")
    | {"stage": pd.CategoricalDtype(["early", "mid", "late"], ordered=True)}
)


def read_corpus():
    for line in (HERE / "corpus.txt").read_text().splitlines():
        if line.startswith("["):
            section = line[1:-1]
        elif line and not line.startswith("#"):
            typed, *other = re.split(" => | !! ", line)
            yield pytest.param(section, typed, (other or [typed])[0], id=typed)


ACCEPTED = [x for x in read_corpus() if x.values[0] != "refused"]
REFUSED = [x for x in read_corpus() if x.values[0] == "refused"]


def close(values):
    return pytest.approx(values, rel=1e-8, abs=1e-9)


def response_of(design):
    value = design.values[design.formula.outcome]
    if isinstance(value, Survival):
        return np.array([x for x in (value.start, value.stop, value.event) if x is not None])
    return value.codes[None] if isinstance(value, Factor) else value.columns


def space_of(design, columns, wave):
    """Its dimension, and how much of the wave lies in it."""
    codes = design.strata.codes if design.strata else np.zeros(design.nobs)
    columns = np.vstack([codes == np.unique(codes)[:, None], columns])
    basis = orth(columns.T / np.maximum(np.linalg.norm(columns, axis=1), 1e-300), 1e-9)
    return [basis.shape[1], np.sum((wave @ basis) ** 2)]


@pytest.mark.parametrize(("section", "typed", "in_r"), ACCEPTED)
def test_a_formula_gives_rs_design(section, typed, in_r):
    data = DATA[["y", "pred", "age", "sex", "educ"]] if section == "dot" else DATA
    design, expected = Design(typed, data), ANSWERS[in_r]
    assert (np.flatnonzero(~design.used) + 1).tolist() == expected["dropped"]
    wave = np.sin((np.flatnonzero(design.used) + 1) ** 2)
    assert response_of(design) @ wave == close(expected["response"])
    assert ([] if design.offset is None else [design.offset @ wave]) == close(
        expected.get("offset", [])
    )
    confounds = design.matrix(design.confound_terms, absorb=False).columns
    tested = design.matrix(design.prediction_terms, design.confound_terms, absorb=False).columns
    columns = np.vstack([confounds, tested])
    assert space_of(design, columns, wave) == close(expected["space"])
    if "confounds" in expected:
        assert space_of(design, confounds, wave) == close(expected["confounds"])
    if section in ("same columns", "dot", "python"):
        assert np.sort(columns @ wave) == close(expected["columns"])
    if "partial_r2" in expected:
        results = pc.ols(typed, data).fit()
        assert [results.partial_r2] == close(expected["partial_r2"])
        assert results.df_resid == design.nobs - expected["space"][0]


@pytest.mark.parametrize(("section", "typed", "words"), REFUSED)
def test_what_is_not_supported_is_refused_with_advice(section, typed, words):
    with pytest.raises(pc.PredconfError, match=re.escape(words)):
        (pc.coxph if typed.startswith("Surv") else pc.ols)(typed, DATA)
