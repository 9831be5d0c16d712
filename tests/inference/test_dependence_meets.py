"""Crossed groups and time, where they meet the checks and the follow-up analyses."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import predconf as pc


def series(seed, months=240):
    values = np.random.default_rng(seed).normal(size=(3, months + 100))
    y, pred, trend = (
        lfilter([1], [1, -r], x)[100:] for r, x in zip((0.9, 0.9, 0.98), values, strict=True)
    )
    return pd.DataFrame({"y": y, "pred": pred, "trend": trend, "month": range(months)})


def ratings():
    rng, (person, item) = np.random.default_rng(0), np.divmod(np.arange(30 * 8), 8)
    y, pred, age = rng.normal(size=(3, 8))[:, item] + rng.normal(size=(3, 240))
    return pd.DataFrame({"y": y + pred, "pred": pred, "age": age, "person": person, "item": item})


def flags(results):
    checks = results.diagnose()
    return list(checks.index[checks["flagged"]])


@pytest.mark.parametrize("far", [300, 3_000])
def test_a_far_row_neither_makes_nor_hides_dependence(far):
    rng, site = np.random.default_rng(0), np.arange(600) // 30
    y, noise = rng.normal(size=(2, 600)) + rng.normal(size=(2, 20))[:, site]
    data = pd.DataFrame({"y": y, "pred": y + noise, "site": site})
    data.loc[100, "pred"] = far
    assert "dependence" not in flags(pc.ols("y ~ pred + C(site)", data).fit())
    assert {"influence", "dependence"} <= set(flags(pc.ols("y ~ pred", data).fit()))


def test_neighbours_in_time_are_no_sign_of_a_missed_shape():
    each = [pc.ols("y ~ pred + trend", series(seed)).fit(time="month") for seed in range(40)]
    assert sum("leftover" in flags(x) for x in each) <= 3


def test_the_order_of_crossed_groups_changes_no_check_and_no_test():
    model = pc.ols("y ~ pred + age", ratings())
    one, other = (model.fit(groups=x) for x in (["person", "item"], ["item", "person"]))
    assert one.test("learned").statistic == pytest.approx(other.test("learned").statistic)
    pvalues = [x.diagnose()["pvalue"]["leftover"] for x in (one, other)]
    assert pvalues[0] == pytest.approx(pvalues[1])


def test_with_nothing_to_learn_the_learned_test_is_the_fits_own():
    data = series(0).assign(y=lambda x: x["y"] + 2 * x["pred"], fold=lambda x: x["month"] // 48)
    for results in (
        pc.ols("y ~ pred", data).fit(time="month"),
        pc.ols("y ~ pred", ratings()).fit(groups=["person", "item"]),
    ):
        assert results.test("learned").pvalue == pytest.approx(results.test().pvalue)
    folded = pc.ols("y ~ pred", data).fit(time="month", folds=True)
    assert folded.test("learned").pvalue == pytest.approx(folded.test().pvalue)


@pytest.mark.parametrize("name", ["permutation_test", "bias_test", "bootstrap"])
def test_a_resampling_cannot_drop_one_of_the_crossed_groups(name):
    results = pc.ols("y ~ pred + age", ratings()).fit(groups=["person", "item"])
    with pytest.raises(pc.PredconfError, match="would ignore one"):
        getattr(results, name)(99, groups="person")


@pytest.mark.parametrize("other", [{"groups": ["person", "item"]}, {"time": "person"}])
def test_fits_that_allow_for_unlike_dependence_are_not_pooled(other):
    model = pc.ols("y ~ pred", ratings())
    with pytest.raises(pc.PredconfError, match="different groupings"):
        pc.pool([model.fit(groups="person"), model.fit(**other)])


def test_folds_of_time_are_not_advised_to_be_shuffled():
    data = series(0).assign(trend=lambda x: 1.0 * x["month"], fold=lambda x: x["month"] // 48)
    model = pc.ols("y ~ pred + trend", data)
    assert "nearly coincide" in str(model.fit(folds="fold").summary())
    assert "nearly coincide" not in str(model.fit(folds="fold", time="month").summary())


def test_a_survey_refuses_the_plain_sandwich():
    model = pc.ols("y ~ pred", ratings(), weights=1 + np.arange(240) % 3, weight_type="sampling")
    with pytest.raises(pc.PredconfError, match="design-based"):
        model.fit("CR0", "person")


def test_statsmodels_gets_the_errors_of_time_and_crossed_groups():
    noisy = series(0).assign(noise=np.random.default_rng(0).normal(size=240))
    for results in (
        pc.ols("y ~ pred + noise", noisy).fit(time="month"),
        pc.ols("y ~ pred + age", ratings()).fit(groups=["person", "item"]),
    ):
        assert list(results.to_statsmodels().bse) == pytest.approx(list(results.bse))
