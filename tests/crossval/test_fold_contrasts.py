"""Differences between models and between groups, where the folds' estimators are at hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.tree import DecisionTreeRegressor

import predconf as pc

FORMULA, N = "y ~ pred + age", 300
RNG, FOLDS = np.random.default_rng(0), np.arange(N) % 5
X, AGE = RNG.normal(size=(N, 4)), RNG.normal(size=N)
DATA = pd.DataFrame({"y": AGE + X[:, 0] + X[:, 2] / 2 + RNG.normal(size=N), "age": AGE})


def pair(estimator, cv=FOLDS):
    return [pc.cross_validate(estimator, x, FORMULA, DATA, cv=cv) for x in (X[:, :2], X[:, 2:])]


def width(results):
    return np.ptp(pc.compare(results, n_resamples=39, rng=0).differences.iloc[0, 1:3].to_numpy())


def se_inflation(results):
    return width(results) / width([x.model.fit(folds=FOLDS) for x in results]) * np.sqrt(2)


def test_the_widening_is_that_of_a_loop():
    def left(values):
        known = np.c_[np.ones(N), AGE]
        return (values.T - known @ np.linalg.lstsq(known, values.T)[0]).T

    results, errors, sides = pair(Ridge()), left(DATA["y"].to_numpy()), []
    for result, features in zip(results, (X[:, :2], X[:, 2:]), strict=True):
        each = left(np.array([model.predict(features) for model in result.estimators]))
        own = left(result.predictions.to_numpy())
        own = left(own - pd.Series(own).groupby(FOLDS).transform("mean").to_numpy())
        slope = own @ errors / (own @ own)
        drops = (each @ errors) ** 2 / (each**2).sum(axis=1)
        sides.append((slope * own, slope * each, drops, errors**2 - (errors - slope * own) ** 2))
    own, each, drops, parts = (a - b for a, b in zip(*sides, strict=True))
    noise = 4 * each.var(axis=0, ddof=1).sum() / (own @ own)
    expected = np.sqrt(1 + 1.5 * noise + 4 * drops.var() / (N * parts.var()))
    assert 1 < expected < 1.1
    assert se_inflation(results) == pytest.approx(expected)
    assert se_inflation(pickle.loads(pickle.dumps(results))) == pytest.approx(expected)


def test_unstable_or_changed_models_keep_the_full_widening():
    assert se_inflation(pair(DecisionTreeRegressor(random_state=0))) == pytest.approx(np.sqrt(2))
    changed = pair(Ridge())
    for model in changed[0].estimators:
        model.fit(X[:, :2], DATA["y"])
    assert se_inflation(changed) == pytest.approx(np.sqrt(2))
    assert pair(Ridge(), TimeSeriesSplit(5))[0]._analysis.fold_models() is None


def test_stable_models_sharpen_the_test_of_equal_slopes():
    results, halves = pair(Ridge())[0], np.arange(N) % 2
    measured, stored = (x.by(halves) for x in (results, results.model.fit(folds=FOLDS)))
    assert 1.7 < measured.heterogeneity.statistic / stored.heterogeneity.statistic < 2
    pd.testing.assert_frame_equal(measured.to_frame(), stored.to_frame())


def test_a_backwards_increment_is_no_lead():
    data = DATA.assign(backwards=-X[:, 0], weak=X[:, 2])
    compared = pc.compare(FORMULA, data, ["backwards", "weak"], folds=FOLDS, n_resamples=39, rng=0)
    assert compared.differences["estimate"].iloc[0] == -compared.to_frame()["delta"]["weak"]


def test_power_plans_a_difference():
    """Against the spread of the difference of two correlations, in samples of 400."""
    shares, rng = np.sqrt([0.2, 0.12]), np.random.default_rng(0)
    matrix = [[1, *shares], [shares[0], 1, 0.7], [shares[1], 0.7, 1]]
    drawn = rng.multivariate_normal(np.zeros(3), matrix, (2000, 400))
    drawn /= np.linalg.norm(drawn, axis=1, keepdims=True)
    differences = np.vecdot(drawn[..., 0], drawn[..., 1] - drawn[..., 2])
    plan = {"versus": 0.12, "correlation": 0.7}
    power = pc.power(0.2, 400, **plan)
    assert power == pytest.approx(np.mean(differences > 1.96 * differences.std()), abs=0.03)
    assert pc.power(0.2, power=power - 1e-6, **plan) == 400
    assert pc.power(n=400, power=power, **plan) == pytest.approx(0.2)
    assert pc.power(0.2, 400, folds=True, **plan) < power
    for wrong, message in [({"versus": 0.1}, "both"), (plan | {"correlation": 0.999}, "cannot")]:
        with pytest.raises(pc.PredconfError, match=message):
            pc.power(0.2, 400, **wrong)
