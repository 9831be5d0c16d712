"""The calibration study's cells, with fewer runs and bounds widened to match."""

import numpy as np
import pytest
from scipy import stats

import predconf as pc
from calibration import fixed, paper, questions
from calibration.cell import run_cell

CELLS = {f"{x.table}/{x.name}": x for x in [*fixed.cells(), *questions.cells(), *paper.cells(None)]}
RUNS = {
    "null/unequal_variance, gaussian": 200,
    "null/skewed, gaussian": 150,
    "null/smooth, gaussian": 100,
    "null/families, gaussian": 150,
    "null/many_sites, binomial": 100,
    "null/near_separation, binomial": 100,
    "null/curve, gaussian": 50,
    "null/interaction, gaussian": 50,
    "coverage/plain, gaussian": 100,
    "paper/regression, hold-out, high": 80,
    "questions/screen, unequal variance": 150,
    "questions/bias_test, nonlinear, unequal variance": 150,
}
# The obvious way must fail where the study says it does, or the cell tests nothing.
FAILS = {
    "null/unequal_variance, gaussian": "classical",
    "null/curve, gaussian": "classical",
    "null/interaction, gaussian": "classical",
    "paper/regression, hold-out, high": "input adjustment",
}


@pytest.mark.parametrize("name", RUNS)
def test_rates_are_consistent_with_their_targets(name):
    rates = run_cell(CELLS[name], RUNS[name])
    runs = int(rates["runs"])
    for outcome, (low, high) in CELLS[name].targets.items():
        count = round(rates[outcome] * runs)
        assert stats.binom.ppf(0.001, runs, low) <= count <= stats.binom.ppf(0.999, runs, high)
    if name in FAILS:
        assert rates[FAILS[name]] > 0.12


def test_the_permutation_test_keeps_the_t_tests_power():
    rates = run_cell(CELLS["power/plain, gaussian"], 150)
    assert rates["permutation"] > 0.5
    assert rates["loss"] <= 0.05


@pytest.mark.parametrize("kind", pc.simulate.FAILURES)
def test_each_failure_reveals_the_confound_after_input_adjustment(kind):
    from sklearn.model_selection import cross_val_predict
    from sklearn.svm import SVC

    data = pc.simulate.failure(kind, 600, rng=0)
    X = data[["x1", "x2"]] - data.groupby("confound")[["x1", "x2"]].transform("mean")
    assert np.mean(cross_val_predict(SVC(), X, data["confound"], cv=2) == data["confound"]) > 0.62


@pytest.mark.parametrize("name", pc.simulate.SITUATIONS)
def test_situations_repeat_with_a_seed(name):
    first, again, other = (pc.simulate.situation(name, rng=seed) for seed in (0, 0, 1))
    assert first.equals(again) and not first.equals(other)
