"""What a newcomer from R or statsmodels tries first gets an answer, or a hint that works."""

import inspect

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.anova import anova_lm

import predconf as pc

DATA = pc.datasets.load_diabetes()
FORMULAS = [f"progression ~ pred{terms}" for terms in ("", " + age + sex", " + age + sex + bmi")]
MODEL = pc.ols(FORMULAS[1], DATA)


def flat(results):
    return " ".join(repr(results).split())


def test_anova_compares_a_sequence_on_the_scale_of_the_largest():
    first, second, third = (pc.ols(formula, DATA).fit() for formula in FORMULAS)
    theirs = anova_lm(*(smf.ols(formula, DATA).fit() for formula in FORMULAS))[1:]
    table = first.anova(second, third)
    assert list(table.index) == ["age + sex", "bmi"]
    assert_allclose(table[["df", "deviance", "statistic"]], theirs[["df_diff", "ss_diff", "F"]])
    # Unlike statsmodels, R takes the largest model's degrees of freedom too.
    assert_allclose(table["pvalue"], stats.f.sf(theirs["F"], [2, 1], theirs["df_resid"].min()))
    pd.testing.assert_frame_equal(third.anova(second, first)[::-1], table)
    with pytest.raises(pc.PredconfError, match="not nested"):
        second.anova(first, first.update(". ~ . + bp"))


def test_anova_with_robust_errors_tests_each_pair():
    first, second, third = (pc.ols(formula, DATA).fit("HC3") for formula in FORMULAS)
    pairs = pd.concat([first.anova(second), second.anova(third)])
    pd.testing.assert_frame_equal(first.anova(second, third), pairs)


def test_an_argument_in_the_wrong_place_is_sent_to_the_right_one():
    for name in inspect.signature(pc.glm).parameters:
        with pytest.raises(pc.PredconfError, match=r"argument of .*glm\(\)"):
            MODEL.fit(**{name: None})
    for name in inspect.signature(MODEL.fit).parameters:
        with pytest.raises(pc.PredconfError, match=r"argument of .*fit\(\)"):
            pc.ols(FORMULAS[0], DATA, **{name: None})
    with pytest.raises(pc.PredconfError, match="Did you mean 'groups'"):
        MODEL.fit(group="sex")


def test_members_of_results_are_sent_to_fit():
    for owner, name in [(MODEL, "summary"), (MODEL, "params"), (MODEL, "coef"), (pc, "anova")]:
        assert not hasattr(owner, name)
        with pytest.raises(pc.PredconfError, match=r"Call \.fit\(\)"):
            getattr(owner, name)


def test_the_hint_for_fvalue_gives_it():
    results = MODEL.fit()
    with pytest.raises(pc.PredconfError, match="wald_test") as error:
        _ = results.fvalue
    hint = str(error.value).split(", use ")[1].rstrip(".")
    assert_allclose(eval(f"results.{hint}").statistic, smf.ols(FORMULAS[1], DATA).fit().fvalue)


def test_a_level_is_not_taken_for_alpha():
    results = MODEL.fit()
    for interval in (results.conf_int, results.get_prediction().conf_int):
        with pytest.raises(pc.PredconfError, match=r"alpha=0\.1"):
            interval(level=0.9)
        with pytest.raises(pc.PredconfError, match=r"95% interval, use alpha=0\.05\."):
            interval(0.95)


def test_by_says_how_to_cross_columns_and_names_levels_as_such():
    data = DATA.assign(old=DATA["age"] > 50, ward=np.minimum(np.arange(len(DATA)), 2))
    results = pc.ols(FORMULAS[0], data).fit(correct=False)
    with pytest.raises(pc.PredconfError, match="To cross") as error:
        results.by(["sex", "old"])
    assert len(results.by(eval(str(error.value).split("give ")[1][:-1])).to_frame()) == 4
    assert "For the levels 0 and 1 of ward: " in flat(results.by("ward"))


def test_compare_names_no_direction_that_is_chance():
    noise = np.random.default_rng(0).normal(size=len(DATA))
    predictions = {"up": noise, "down": -noise, "back": -DATA["pred"]}
    results = pc.compare(FORMULAS[0], DATA, predictions, n_resamples=99, rng=0, correct=False)
    assert "The direction of back is negative" in flat(results)


def test_idle_terms_share_one_note_and_get_no_other():
    codes = np.arange(len(DATA)) % 3 + 1
    data = DATA.assign(label=codes.astype(str), site=codes, twice=2 * codes)
    results = pc.ols(f"{FORMULAS[0]} + C(label) + site + twice", data).fit(correct=False)
    text = flat(results)
    assert text.count("for nothing") == 1 and "'site', 'twice' adjust for nothing" in text
    assert "straight line" not in text


def test_an_increment_set_to_zero_has_no_partial_correlation():
    model = pc.ols(FORMULAS[0], DATA)
    folds = np.arange(len(DATA)) % 5
    assert "Partial correlation" in flat(model.fit(folds=folds))
    text = flat(model.fit(folds=folds, expect="negative"))
    assert "taken to be 0" in text and "per SD" in text and "Partial correlation" not in text
