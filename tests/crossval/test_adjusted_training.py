"""train="adjusted", against loops that fit the confounds with statsmodels."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import KFold

import predconf as pc
from predconf._crossval.shortcut import Shortcut

N, ADJUSTED = 90, {"train": "adjusted", "cv": KFold(3)}
RNG = np.random.default_rng(0)
C, T, E = RNG.normal(size=(3, N))
X = np.column_stack([T - 2 * C, RNG.normal(size=N)])
DATA = pd.DataFrame({"y": T + 2 * C + E, "c": C, "site": list("abc") * (N // 3)})
DATA = DATA.assign(ill=1 * (DATA["y"] > 0), count=RNG.poisson(2, N), w=RNG.uniform(0.5, 2, N))
CONFOUNDS = np.column_stack([C, pd.get_dummies(DATA["site"])]).astype(float)


@pytest.mark.parametrize(
    ("estimator", "outcome", "family", "options"),
    [
        (Ridge(), "y", sm.families.Gaussian(), {}),
        (Ridge(), "y", sm.families.Gaussian(), {"weights": "w", "weight_type": "precision"}),
        (Ridge(), "count", sm.families.Poisson(), {"offset": "w"}),
        (RidgeClassifier(), "ill", sm.families.Binomial(), {}),
        (LogisticRegression(tol=1e-9), "ill", sm.families.Binomial(), {}),
    ],
)
def test_each_fold_adjusts_by_its_training_rows_alone(estimator, outcome, family, options):
    formula = f"{outcome} ~ pred + c + site"
    results = pc.cross_validate(estimator, X, formula, DATA, family=family, **ADJUSTED, **options)
    weights = DATA["w"].to_numpy() if "weights" in options else np.ones(N)
    offset, expected = DATA["w"] if "offset" in options else np.zeros(N), []
    for train, test in KFold(3).split(X):
        y, known, w = DATA[outcome][train], CONFOUNDS[train], weights[train]
        left = X - CONFOUNDS @ sm.WLS(X[train], known, w).fit().params
        if isinstance(estimator, LogisticRegression):
            expected += [*estimator.fit(left[train], y).predict_proba(left[test])[:, 1]]
        else:
            fit = sm.GLM(y, known, family, offset=offset[train], var_weights=w).fit()
            score = fit.resid_response * w / w.mean()
            expected += [*Ridge().fit(left[train], score).predict(left[test])]
    assert_allclose(results.predictions, expected, atol=1e-6)


def test_the_advice_for_a_reversed_slope_finds_it():
    raw = pc.cross_validate(Ridge(), X, "y ~ pred + c", DATA)
    assert raw.test().pvalue > 0.99
    assert 'Use train="adjusted"' in raw.summary().notes[0]
    adjusted = pc.cross_validate(Ridge(), X, "y ~ pred + c", DATA, train="adjusted")
    stored = pickle.loads(pickle.dumps(adjusted))
    assert stored.test().pvalue < 0.001
    assert stored.permutation_test(99, rng=0).pvalue == 0.01


def test_a_site_that_training_never_saw_is_centred_on_itself():
    shifted = X + 50 * (DATA[["site"]] == "b").to_numpy()
    first, second = (
        pc.cross_validate(Ridge(), x, "y ~ c + site", DATA, train="adjusted", cv="site").predictions
        for x in (X, shifted)
    )
    assert_allclose(first, second, atol=1e-5)


@pytest.mark.parametrize("count", [3, 45])
def test_the_short_cut_is_kept_and_equals_the_loop(count, monkeypatch):
    results = pc.cross_validate(
        RidgeClassifier(), X, "ill ~ c", DATA, family="binomial", **ADJUSTED
    )
    assert Shortcut.applies(results._learner, results.estimators)
    quick = results.permutation_test(count, rng=0).null_distribution
    monkeypatch.setattr(Shortcut, "applies", lambda *_: False)
    assert_allclose(quick[:3], results.permutation_test(3, rng=0).null_distribution, atol=1e-7)


def test_all_folds_see_the_same_shuffled_features():
    """Otherwise shuffled models look less stable than the real one, and the null is too narrow."""
    learner = pc.cross_validate(Ridge(), X, "y ~ c + site", DATA, **ADJUSTED)._learner
    order = np.random.default_rng(1).permutation(N)
    for training_fold in learner.scoring.training_folds:
        shuffled = learner.inputs(training_fold, np.arange(N), order)[1]
        assert_allclose(shuffled, sm.OLS(X, CONFOUNDS).fit().resid[order], atol=1e-9)


def test_a_classifiers_shuffled_features_are_adjusted_again():
    results = pc.cross_validate(
        LogisticRegression(), X, "ill ~ c", DATA, family="binomial", **ADJUSTED
    )
    training_fold = results._scoring.training_folds[0]
    seen, _ = results._learner.inputs(training_fold, training_fold.rows, RNG.permutation(N))
    assert_allclose(C[training_fold.rows] @ seen, 0, atol=1e-6)


@pytest.mark.parametrize(
    "features", [np.where(X > 2, np.nan, X), sparse.csr_array(X), DATA[["site"]], ["text"] * N]
)
def test_features_that_cannot_be_adjusted_are_refused(features):
    with pytest.raises(pc.PredconfError, match="dense table of numbers"):
        pc.cross_validate(Ridge(), features, "y ~ c", DATA, **ADJUSTED)
