"""What should not matter changes no flag, no verdict and no number of the conclusion."""

from itertools import cycle, product

import numpy as np
import pytest
from confounded import LEFT, crossed, flags, model, numbers, outcomes, steps
from numpy.testing import assert_allclose

import predconf as pc

pytestmark = pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")


def disguised(data):
    """Make every change at once, to the right side `OTHER`."""
    rng = np.random.default_rng(1)
    noise = np.where(rng.random(len(data)) < 0.2, np.nan, rng.normal(size=len(data)))
    return (
        data.assign(
            unused=noise,
            site=data["site"].map({"north": "z", "south": "a", "west": "m"}),
            set=1000 - data["set"],
            percent=100 * (1 - data["pred"]),
            a=12 * data["a"] + 500,
            y=data["y"] / 1000,
            cost=data["cost"] * 7,
            until=data["until"] * 365,
        )
        .drop(columns="pred")
        .rename(columns={"a": "zone (m)", "b": "alpha"})
        .sample(frac=1, random_state=0)
        .iloc[:, ::-1]
    )


RIGHT, OTHER = "pred + a + b + c + site", "site + c + I(1 - percent / 100) + alpha + `zone (m)`"


def assert_same(first, second):
    assert flags(first) == flags(second) and steps(first) == steps(second)
    assert first.conclusion.status == second.conclusion.status
    assert_allclose(numbers(first), numbers(second), rtol=1e-3, atol=1e-9)


@pytest.mark.parametrize(
    "kind, shape",
    [*product(LEFT, ["unnamed"]), *zip(LEFT, cycle(["interaction", "none", "curve"]))],
)
def test_names_orders_units_and_unused_columns_do_not_matter(kind, shape):
    data = outcomes(shape, 240, effect=0.4)
    results = model(kind, data, RIGHT).fit()
    assert_same(results, model(kind, disguised(data), OTHER, prediction="percent").fit())


@pytest.mark.parametrize("kind", ["gaussian", "cox"])
def test_nor_do_they_matter_with_training_rows(kind):
    data, training = outcomes("unnamed", 160, 0.4), outcomes("unnamed", 100, seed=1)
    results = model(kind, data, RIGHT, training=training).fit()
    other = model(kind, disguised(data), OTHER, prediction="percent", training=disguised(training))
    assert steps(results)[0] == "added_training"
    assert_same(results, other.fit())


@pytest.mark.parametrize("kind", ["binomial", "cox", "clogit"])
def test_nor_do_they_matter_to_the_permutation_test(kind):
    data = outcomes(nobs=40, effect=0.3).assign(died=np.arange(40) % 3 == 0)
    results = model(kind, data, RIGHT).fit()
    other = model(kind, disguised(data), OTHER, prediction="percent").fit()
    assert "permutation_test" in steps(results)
    assert results._concluded.corrected_test.pvalue == pytest.approx(
        other._concluded.corrected_test.pvalue
    )


def test_nor_do_they_matter_where_the_rows_are_cut_into_blocks():
    data = outcomes("unnamed", 900, effect=0.4)
    results = model("gaussian", data, f"{RIGHT} + C(set)").fit()
    other = model("gaussian", disguised(data), f"C(set) + {OTHER}", prediction="percent")
    assert "learned_shape" in steps(results)
    assert_same(results, other.fit())


@pytest.mark.parametrize("kind", ["gaussian", "binomial", "multinomial", "cox"])
def test_the_order_of_the_groups_does_not_matter(kind):
    data = outcomes("unnamed", 160, effect=0.4).assign(item=np.arange(160) % 23)
    fitted = model(kind, data)
    assert_same(fitted.fit(groups=["set", "item"]), fitted.fit(groups=["item", "set"]))


def test_nor_does_it_where_a_confound_is_constant_in_each_group():
    data = crossed().assign(b=lambda x: x.groupby("item")["b"].transform("first"))
    fitted = pc.ols("y ~ pred + a + b", data)
    assert_same(fitted.fit(groups=["person", "item"]), fitted.fit(groups=["item", "person"]))
