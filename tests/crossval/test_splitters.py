"""What a cross-validation says of its splits, and folds that follow a sorted file."""

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as ms
from sklearn.linear_model import Ridge

import predconf as pc

FORMULA, N = "y ~ pred + age + site", 240


def sorted_by_site():
    """The features tell the site, so each fold's model has its own mean of a site that is cut."""
    rng, site = np.random.default_rng(0), np.arange(N) // 40
    age, own = rng.normal(size=(2, N))
    y = 3 * rng.normal(size=6)[site] + age + 0.5 * own + rng.normal(size=N)
    columns = {"y": y, "age": age, "site": np.array(list("abcdef"))[site]}
    return np.c_[own, np.eye(6)[site]], pd.DataFrame(columns)


X, DATA = sorted_by_site()
SHUFFLED = ms.KFold(4, shuffle=True, random_state=0)


def notes_of(results):
    return " ".join(results.summary().notes)


def test_folds_that_cut_sites_tell_the_story_of_shuffled_ones():
    cut, shuffled = (pc.cross_validate(Ridge(), X, FORMULA, DATA, cv=x) for x in (4, SHUFFLED))
    assert cut.partial_corr == pytest.approx(shuffled.partial_corr, abs=0.05)
    assert cut.effect.loc["per_unit", "low"] > 0
    assert "direction" not in cut.summary().finding and cut.conclusion.low > 0
    assert "nearly coincide with 'site'" in notes_of(cut)
    assert "coincide" not in notes_of(shuffled)
    screened = pc.screen(FORMULA, DATA, cut.predictions.to_frame(), folds=np.arange(N) // 60)
    assert screened.to_frame()["delta"].iloc[0] == pytest.approx(cut.partition["prediction"])


def test_sorted_numbers_are_named_and_sites_that_are_left_out_whole_are_not():
    data = DATA.assign(pred=X[:, 0], y=X[:, 0] + np.sin(DATA.index))
    model = pc.ols(FORMULA, data)
    assert "coincide with 'age'," in notes_of(model.fit(folds=pd.qcut(data["age"], 4)))
    assert "coincide with 'y'," in notes_of(model.fit(folds=pd.qcut(data["y"], 4)))
    assert "coincide" not in notes_of(model.fit(folds="site"))


def test_an_effect_against_the_test_has_no_clear_direction_and_a_cure():
    data = DATA.assign(pred=X[:, 0], fold=np.arange(N) % 4)
    data.loc[pc.ols(FORMULA, data).fit().resid.idxmin(), "pred"] = 1000
    results = pc.ols(FORMULA, data).fit(folds="fold")
    assert results.partial_corr < 0 and results.test().pvalue < 0.05
    assert "no clear direction" in results.summary().finding
    assert "rank(pred)" in notes_of(results)
    ranked = pc.ols("y ~ rank(pred) + age + site", data).fit(folds="fold")
    assert "direction" not in ranked.summary().finding and ranked.conclusion.low > 0


@pytest.mark.parametrize(
    "cv, rows, design",
    [
        (
            ms.RepeatedKFold(n_splits=3, n_repeats=2),
            "Folds: 3. Repeats: 2.",
            "2 repeats of 3 folds",
        ),
        (ms.ShuffleSplit(1, test_size=60), "Splits: 1. Rows tested: 60.", "1 split by"),
        (ms.TimeSeriesSplit(3), "Splits: 3. Rows tested: 180.", "3 splits by"),
        (ms.LeavePGroupsOut(2), "Groups: 6. Splits: 15. Rows tested: 240.", "15 splits by"),
    ],
)
def test_each_splitter_is_described_truly(cv, rows, design):
    groups = "site" if "Groups" in rows else None
    results = pc.cross_validate(Ridge(), X, "y ~ pred + age", DATA, cv=cv, groups=groups)
    assert f"Rows: 240 used, 0 dropped. {rows}" in results.summary().body
    assert f"cross-validated in {design}" in results._origin
    assert ("more than once" in notes_of(results)) == bool(groups)
    assert "were dropped" not in notes_of(results)


def test_tiny_overlapping_test_sets_are_refused_before_any_training():
    with pytest.raises(pc.PredconfError, match="as few as 2 rows"):
        pc.cross_validate(Ridge(), X[::12], "y ~ pred + age", DATA[::12], cv=ms.LeavePOut(2))
