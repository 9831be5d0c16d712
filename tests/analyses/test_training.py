"""`training=` gives the confounds the rows that trained the model, and keeps none of them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from confounded import LEFT, model, numbers, outcomes, stacked, steps, table
from numpy.testing import assert_allclose

import predconf as pc

pytestmark = pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
FORMULA = "y ~ pred + a + b + site"
DATA, TRAINING = table("curve", 120), table("curve", 100, seed=1).drop(columns="pred")


@pytest.fixture(scope="module")
def results():
    return pc.ols(FORMULA, DATA, training=TRAINING).fit()


@pytest.mark.parametrize("kind", LEFT)
def test_the_learners_find_the_shape_for_every_outcome(kind):
    data, training = outcomes("curve", 120), outcomes("curve", 200, seed=1).drop(columns="pred")
    trained = model(kind, data, "pred + a", training=training).fit()
    columns = trained._analysis.first.design.trained_columns.values()
    assert max(abs(np.corrcoef(x, data["a"] ** 2 + data["a"] / 2)[0, 1]) for x in columns) > 0.6
    assert steps(trained)[0] == "added_training"
    assert trained.increment < trained.partition["prediction"] / 2


def test_the_model_as_typed_does_not_change(results):
    plain = pc.ols(FORMULA, DATA).fit()
    assert_allclose(results.params, plain.params)
    assert results.test("formula") == plain.test("formula")


def test_missing_values_and_levels_of_one_table_are_handled():
    training = TRAINING.assign(
        y=TRAINING["y"].mask(TRAINING.index % 9 == 0),
        b=TRAINING["b"].mask(TRAINING.index % 4 == 0),
        site=TRAINING["site"].replace("west", "east").mask(TRAINING.index % 7 == 0),
    )
    data = DATA.assign(a=DATA["a"].mask(DATA.index < 10))
    trained = pc.ols(FORMULA, data, training=training).fit()
    assert steps(trained)[0] == "added_training" and trained.corrected.nobs == 110
    assert trained.conclusion.status == "explained"


LEAKS = {
    "all": DATA,
    "all, among others": pd.concat([TRAINING, DATA]),
    "some, with a reset index": pd.concat([TRAINING, DATA[::10]], ignore_index=True),
    "one": pd.concat([TRAINING, DATA[7:8]], ignore_index=True),
    "in single precision": DATA.astype({"y": "float32", "a": "float32"})[::-1].reset_index(),
    "beside a repeated row": pd.concat([TRAINING, TRAINING[:1], DATA[:40]], ignore_index=True),
}


@pytest.mark.parametrize("training", LEAKS.values(), ids=LEAKS)
@pytest.mark.parametrize(
    "data, options",
    [
        (DATA, {}),
        (stacked(DATA), {}),
        (DATA.assign(copies=2), {"weights": "copies", "weight_type": "frequency"}),
    ],
    ids=["plain", "imputations", "frequencies"],
)
def test_test_rows_among_the_training_rows_are_refused(training, data, options):
    with pytest.raises(pc.PredconfError, match="training= holds test rows"):
        pc.ols(FORMULA, data, training=training, **options)


@pytest.mark.parametrize("step", [2, 0.5, 0.1])
def test_rows_that_are_equal_by_chance_are_not_refused(step, monkeypatch):
    monkeypatch.setattr("predconf._model.training._predictions", lambda *_: iter(()))
    for seed in range(5):
        rows = table(nobs=900, seed=seed)
        rows = rows.assign(y=rows["y"] > 0, a=rows["a"] // step, b=rows["b"] // step)
        data, training = rows[:300], rows[300:]
        assert len(data.merge(training, on=["y", "a", "b", "site"]))
        pc.logit(FORMULA, data, training=training.reset_index())
        with pytest.raises(pc.PredconfError, match="holds test rows"):
            pc.logit(FORMULA, data, training=rows)


@pytest.mark.parametrize(
    "formula, training, message",
    [
        (FORMULA, TRAINING.drop(columns="b"), "In training=.*'b'"),
        (FORMULA, TRAINING.drop(columns="y"), "In training=.*'y'"),
        (FORMULA, TRAINING[:5], "too few"),
        (FORMULA, TRAINING.assign(a=np.inf), "infinite"),
        ("y ~ pred", TRAINING, "has none"),
    ],
)
def test_training_rows_that_cannot_serve_are_refused(formula, training, message):
    with pytest.raises(pc.PredconfError, match=message):
        pc.ols(formula, DATA, training=training)


def test_training_rows_are_never_ignored(results):
    with pytest.raises(pc.PredconfError, match="correct=True"):
        results.model.fit(correct=False)
    with pytest.warns(pc.PredconfWarning, match="does not use training="):
        numbers(pc.ols("y ~ pred + a + b + c", DATA[:8], training=TRAINING).fit())


def test_a_stored_result_keeps_its_conclusion_and_no_training_row(results):
    stored = pickle.dumps(results)
    assert DATA["a"].to_numpy()[:1].tobytes() in stored
    assert not any(x.tobytes() in stored for x in TRAINING[["y", "a", "b"]].to_numpy().ravel())
    opened = pickle.loads(stored)
    assert numbers(opened) == numbers(results)
    with pytest.raises(pc.PredconfError, match="keep no training rows"):
        opened.update(". ~ . - b")


def test_an_update_trains_on_the_new_confounds(results):
    expected = pc.ols("y ~ pred + a + site", DATA, training=TRAINING).fit()
    assert_allclose(numbers(results.update(". ~ . - b")), numbers(expected))
    assert numbers(expected) != numbers(results)


def test_training_rows_do_not_take_the_place_of_the_learned_shape():
    """The learners take up this curve so well that no check would flag what they leave."""
    training = table("curve", 2000, seed=1).drop(columns="pred")
    made = steps(pc.ols(FORMULA, DATA, training=training).fit())
    assert made[0] == "added_training" and "learned_shape" in made
