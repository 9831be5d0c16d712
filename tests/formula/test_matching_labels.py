"""Levels match as in R, and a comparison that no value could meet is refused."""

import numpy as np
import pandas as pd
import pytest

import predconf as pc
from predconf._design.design import Design

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(60, 2)), columns=["y", "pred"]).assign(
    code=np.resize([0, 1, 2, 3], 60),
    site=np.resize(["a", "b", "c"], 60),
    arm=pd.Categorical(np.resize(["old", "new"], 60), ["old", "new", "unused"]),
    smoker=RNG.random(60) < 0.5,
)


def fit(term, data=DATA):
    return pc.ols(f"y ~ pred + {term}", data).fit()


@pytest.mark.parametrize(
    "term",
    [
        "factor(code * .1, levels = c(0, .1, .2, .3))",
        "factor(code / 10, levels = seq(0, .3, .1))",
        "factor(code * .1 * 10, levels = 0:3)",
        "C(code * .1, levels = c(0, .1, .2, .3))",
        "factor(ifelse(smoker, code * .1, code / 10))",
        "as.character(ifelse(smoker, code * .1, code / 10))",
    ],
)
def test_levels_are_equal_at_15_digits(term):
    found, expected = fit(term), fit("factor(code)")
    assert (found.nobs, found.df_resid) == (60, 55)
    assert found.partial_r2 == pytest.approx(expected.partial_r2)


@pytest.mark.parametrize(
    "condition",
    [
        *("site == 1", "site != 'A'", "'z' == site", "site %in% c(3, 4)", "site %in% 1:2"),
        *("arm == TRUE", "arm == site", "smoker == 'yes'", "code == 'a'", "code %in% c('a')"),
        *("site.isin([1, 2])", "site.eq(1)", "np.isin(site, [1])"),
    ],
)
def test_a_comparison_that_no_value_could_meet_is_refused(condition):
    with pytest.raises(pc.PredconfError, match="no value can match"):
        fit(f"I({condition})")


def test_one_value_that_can_match_is_enough():
    assert fit("I(site %in% c('a', 'z'))").partial_r2 == fit("I(site == 'a')").partial_r2
    assert fit("I(site == 'a' | arm == 'unused')").partial_r2 == fit("I(site == 'a')").partial_r2


def test_new_rows_and_groups_need_not_hold_the_value():
    results, others = fit("I(ifelse(site == 'a', 'x', 'y') == 'x')"), DATA.site != "a"
    np.testing.assert_allclose(
        results.predict(DATA[others]), np.asarray(results.predict(DATA))[others]
    )
    assert len(results.by("site").to_frame()) >= 3


def test_a_saved_design_opens_even_with_such_a_comparison():
    record = Design("y ~ pred + I(site == 'a')", DATA).recipe()
    assert Design.from_recipe(record | {"formula": "y ~ pred + I(site == 1)"}).nobs == 60
