"""Regions with the clinical outcomes, and the partition of all rows."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import predconf as pc

DATA = pd.read_csv(Path(__file__).parents[1] / "outcomes" / "clinical.csv")
X = np.random.default_rng(0).normal(size=(len(DATA), 6)) / 4
X[:, :2] += DATA[["pred"]].to_numpy()
LABELS = np.repeat(["signal", "noise", "other"], 2)
FORMULAS = {
    "gaussian": "y ~ pred + age",
    "cox": "Surv(time, event) ~ pred + age",
    "ordinal": "grade ~ pred + age",
    "clogit": "several ~ pred + age + strata(set)",
    "negbin": "count ~ pred + age",
}


@pytest.mark.parametrize("family", FORMULAS)
@pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
def test_a_region_is_its_own_cross_validation_and_the_partition_of_all_rows(family):
    formula, model = FORMULAS[family], {"family": family, "cv": 2}
    results = pc.regions.roi(X, LABELS, formula, DATA, n_resamples=39, rng=0, **model)
    results = pickle.loads(pickle.dumps(results))
    table = results.to_frame()
    assert list(table["pvalue_fwer"] <= 0.05) == [True, False, False]
    assert "1 of 3 regions" in str(results.summary())
    alone = results.cross_validation("noise")
    assert table.loc["noise", "delta_formula"] == pytest.approx(alone.partition["prediction"])
    assert table.loc["noise", "pvalue_formula"] == alone.permutation_test(39, rng=0).pvalue
    spheres = pc.regions.searchlight(
        X, np.arange(6), formula, DATA, radius=1, n_resamples=39, rng=0, **model
    ).to_frame()
    assert spheres["delta_formula"][0] == pytest.approx(table.loc["signal", "delta_formula"])
    assert list(spheres["pvalue_tfce"][[0, 1, 5]] <= 0.05) == [True, True, False]


@pytest.mark.parametrize("family", FORMULAS)
def test_adjusted_training_serves_every_outcome_and_the_direction_is_the_features_own(family):
    options = {"family": family, "cv": 2, "n_resamples": 0, "train": "adjusted"}
    table = pc.regions.roi(-X, LABELS, FORMULAS[family], DATA, **options).to_frame()
    assert list(table["delta_low"] > 0) == [True, False, False]
    assert table.loc["signal", "partial_corr"] > 0
    mean = -(X[:, :2] / X[:, :2].std(axis=0)).mean(axis=1)
    alone = pc.glm(FORMULAS[family], DATA.assign(pred=mean), family=family).fit()
    assert table.loc["signal", "direction"] == pytest.approx(alone.partial_corr, rel=1e-4)


def test_delta_is_that_of_the_stored_predictions_with_their_folds():
    formula, folds = FORMULAS["gaussian"], np.arange(len(DATA)) * 5 // len(DATA)
    results = pc.regions.roi(
        X, LABELS, formula, DATA, estimator=Ridge(), cv=KFold(5), n_resamples=0
    )
    stored = pc.screen(formula, DATA, results.predictions, folds=folds).to_frame()
    numbers = ["delta", "partial_corr"]
    assert_allclose(results.to_frame()[numbers], stored[numbers])


def test_the_bars_fall_in_the_order_of_the_ranking():
    results = pc.regions.roi(X, LABELS, FORMULAS["gaussian"], DATA, n_resamples=19, rng=0)
    ax = results.plot(ax=Figure().subplots())
    widths = [bar.get_width() for bar in ax.patches]
    assert widths == sorted(results.to_frame()["statistic"] / np.sqrt(5), reverse=True)
    assert [x.get_text() for x in ax.get_yticklabels()] == list(results.ranked().index)
