"""Many classes kept as a Kronecker product give what the multiplied-out columns give."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import predconf as pc
from predconf._fit.stacked import StackedBasis
from predconf._inference.dependence.by_class import ClassSandwich
from predconf._inference.dependence.covariance import Sandwich
from predconf._inference.nested import Nested
from predconf._inference.resampling import residuals

NAMES = ["p0", "p1", "p2", "p3"]
CONFOUNDS = ["age + sex", "s(age) + sex", "s(age, k=5) + (1|ward)"]


@cache
def model(confounds):
    rng, rows = np.random.default_rng(0), 400
    age = rng.normal(size=rows)
    scores = rng.normal(size=(rows, 4)) + np.outer(np.sin(2 * age), np.arange(4) / 2)
    data = pd.DataFrame(softmax(scores, axis=1), columns=NAMES).assign(
        label=(scores + rng.gumbel(size=scores.shape)).argmax(axis=1),
        age=age,
        sex=rng.integers(2, size=rows),
        ward=rng.integers(4, size=rows),
        family=np.arange(rows) // 4,
        w=rng.integers(1, 3, rows),
    )
    formula = f"label ~ {' + '.join(NAMES)} + {confounds}"
    return pc.mnlogit(formula, data, prediction=NAMES, weights="w")


def both_forms(confounds):
    fits = model(confounds).fit()._analysis.first
    multiplied = Nested(fits.baseline, fits.confound_model.prediction_block)
    assert isinstance(fits.full.space, StackedBasis)
    assert not isinstance(multiplied.full.space, StackedBasis)
    return fits.nested, multiplied


def essentials(nested):
    space = nested.full.space
    kept = nested.mix[np.ix_(nested.kept, nested.kept)]
    return [
        nested.drop,
        nested.full.edf,
        nested.score_statistic,
        nested.fitted_term,
        nested.full.leverage,
        np.linalg.solve(kept, nested.directions),
        space.to_raw @ nested.full.coef[space.levels.size :],
        space.to_raw @ nested.full.column_covariance @ space.to_raw.T,
    ]


@pytest.mark.parametrize("confounds", CONFOUNDS)
def test_the_full_model_is_the_same(confounds):
    kept, multiplied = both_forms(confounds)
    for ours, theirs in zip(essentials(kept), essentials(multiplied), strict=True):
        assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)
    if kept.full.space.penalized:
        assert_allclose(kept.leading_direction, multiplied.leading_direction, atol=1e-6)
    assert_allclose(
        kept.full.space.columns.T @ kept.full.coef[400:],
        kept.full.eta - kept.full.coef[:400].repeat(4),
        atol=1e-9,
    )


@pytest.mark.parametrize("cov_type", ["HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("confounds", CONFOUNDS[:2])
def test_robust_errors_are_the_same(confounds, cov_type):
    fits = model(confounds).fit(cov_type=cov_type)._analysis.first
    assert isinstance(fits.covariance, ClassSandwich)
    multiplied = Sandwich(fits.full, cov_type, fits.clusters)
    contrasts = fits.coefficients.contrasts(np.flatnonzero(~fits.coefficients.aliased))
    ours, theirs = fits.covariance.matrix(contrasts), multiplied.matrix(contrasts)
    assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("groups", [None, "family"])
@pytest.mark.parametrize("confounds", CONFOUNDS[:2])
def test_permutations_are_the_same(confounds, groups, monkeypatch):
    # One form limits the far values of each class's row, and the other those of an observation.
    monkeypatch.setattr(residuals, "_WINSORIZE_AT", np.inf)
    tests = []
    for nested in both_forms(confounds):
        results = model(confounds).fit()
        results._analysis.first.nested = nested
        tests.append(results.permutation_test(19, groups=groups, rng=0))
    assert_allclose(*([x.statistic, *x.null_distribution] for x in tests), rtol=1e-6)


@pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
def test_a_far_prediction_in_a_certain_row_leaves_the_null_as_it_was():
    rng = np.random.default_rng(0)
    age, pred = rng.normal(size=(2, 300))
    age[0] = 30
    label = (np.outer(age, [0, 1, 2]) + rng.gumbel(size=(300, 3))).argmax(axis=1)
    nulls = []
    for value in (0, 300):
        data = pd.DataFrame({"label": label, "age": age, "pred": np.append(value, pred[1:])})
        results = pc.mnlogit("label ~ pred + age", data).fit()
        nulls.append(results.permutation_test(199, rng=0).null_distribution)
    assert np.corrcoef(nulls)[0, 1] > 0.9
