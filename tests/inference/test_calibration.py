"""A few settings of the calibration study.

Rates need hundreds of runs, so most are left to the study. Those here are cheap, and set the right
test beside one that fails by far.
"""

import numpy as np
import pytest

import predconf as pc
from calibration.__main__ import all_cells
from calibration.cell import run_cell

CELLS = {f"{x.table}/{x.name}": x for x in all_cells(None)}


def test_permutations_hold_under_unequal_variances_where_the_t_test_fails():
    rng, rejected = np.random.default_rng(0), []
    for _ in range(400):
        data = pc.simulate.situation("unequal_variance", rng=rng)
        results = pc.ols(data.attrs["formula"], data).fit()
        rejected.append(
            [
                x.pvalue <= 0.05
                for x in (results.test("formula"), results.permutation_test(39, rng=rng))
            ]
        )
    classical, permutation = np.mean(rejected, axis=0)
    assert 0.02 < permutation < 0.085 and classical > 0.15


def test_adjusting_the_inputs_fails_where_adjusting_the_predictions_holds():
    rates = run_cell(CELLS["paper/regression, hold-out, high"], 80)
    assert (
        rates["input adjustment"] > 0.5
        and rates["output adjustment"] < rates["input adjustment"] / 4
    )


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
