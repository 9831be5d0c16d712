"""Confounding that the formula leaves: what the checks find, and what bounds the rest."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import predconf as pc
from calibration import outcomes, remaining


def flagged(formula, data):
    table = pc.ols(formula, data).fit().diagnose()
    return table[table["flagged"]]


@pytest.mark.parametrize("setting", ["product of three", "sign(a·b·c)", "bump"])
def test_any_shape_is_found(setting):
    rng = np.random.default_rng(0)
    assert all(len(flagged(*remaining.sample(setting, rng))) for _ in range(10))


def test_many_small_products_are_flagged_together_and_the_advice_cures_them():
    rng = np.random.default_rng(0)
    confounds, slopes = rng.normal(size=(600, 10)), np.triu(rng.choice([-1, 1], (10, 10)), 1)
    y, pred = 0.07 * np.vecdot(confounds @ slopes, confounds) + rng.normal(size=(2, 600))
    data = pd.DataFrame(confounds).add_prefix("x")
    formula, data = f"y ~ pred + {' + '.join(data)}", data.assign(y=y, pred=pred)
    code = flagged(formula, data)["code"]["interaction"]
    assert ")^2" in code and not eval(code).diagnose()["flagged"]["interaction"]


def most_by_chance(runs):
    """The check has a level of 5%."""
    return stats.binom.ppf(0.99, runs, 0.05)


def test_a_real_increment_is_no_leftover():
    rng, count = np.random.default_rng(0), 0
    for _ in range(60):
        a, b, own, noise = rng.normal(size=(4, 300))
        data = {"y": a + own + noise, "pred": b + own, "a": a, "b": b}
        count += "leftover" in flagged("y ~ pred + a + b", data).index
    assert count <= most_by_chance(60)


@pytest.mark.parametrize("where", ["column", "index"])
def test_the_grouping_is_named_and_its_advice_runs(where):
    formula, data = remaining.sample("four scans each", np.random.default_rng(0))
    data = data.set_index("subject") if where == "index" else data
    row = flagged(formula, data).loc["dependence"]
    assert "subject" in row["detail"] and eval(row["code"]).cov_type == "cluster"


def test_a_count_that_the_prediction_is_made_of_is_no_grouping():
    rng, count = np.random.default_rng(0), 0
    for _ in range(30):
        nodes, other, noise = rng.geometric(0.2, 700), *rng.normal(size=(2, 700))
        data = {"y": 2 * np.log(nodes) + noise, "pred": np.log(nodes) + other, "nodes": nodes}
        count += "dependence" in flagged("y ~ pred", data).index
    assert count <= 3


def test_a_time_series_is_advised_the_order_of_its_rows_where_no_column_has_the_time():
    y, pred = np.random.default_rng(0).normal(size=(2, 400)).cumsum(axis=1)
    assert (
        flagged("y ~ pred", {"y": y, "pred": pred})["code"]["dependence"]
        == 'pc.ols("y ~ pred", data).fit(time=True)'
    )


def test_site_codes_are_advised_a_factor():
    table = flagged(*remaining.sample("site codes", np.random.default_rng(0)))
    assert table["advice"]["nonlinearity"].endswith("C(place)")


def test_bands_get_a_note():
    formula, data = remaining.sample("ten-year bands", np.random.default_rng(0))
    data["band"] = pd.cut(data["age"], range(20, 91, 10))
    for text in (formula, "y ~ pred + band"):
        assert any("into bands" in x for x in pc.ols(text, data).fit().summary().notes)


def test_the_true_reliability_gives_the_nominal_level():
    rng = np.random.default_rng(0)
    runs = pd.DataFrame([remaining.unreliable("gaussian", 200, rng) for _ in range(200)]).sum()
    low, high = stats.binom.interval(0.999, 200, 0.05)
    assert low <= runs["corrected"] <= high < runs["as measured"]


@pytest.fixture
def results():
    true, error, own, noise, age = np.random.default_rng(0).normal(size=(5, 1000))
    data = {"y": true + noise + 0.1 * own, "pred": true + own, "ses": true + error / 2, "age": age}
    return pc.ols("y ~ pred + ses + age", data).fit()


def test_the_finding_disappears_at_the_critical_reliability(results):
    critical = results.measurement_error({"ses": 0.9}).critical_reliability
    assert results.measurement_error({"ses": critical}).pvalue == pytest.approx(0.05, abs=0.002)


@pytest.mark.parametrize("given", [{"ses": 1.2}, {"ses": 0}, {"ses": 0.1}, {"iq": 0.8}, 0.8])
def test_an_impossible_reliability_is_an_error(results, given):
    with pytest.raises(pc.PredconfError, match=r"(?i)reliabilit|iq"):
        results.measurement_error(given)


def test_a_significant_summary_states_its_robustness(results):
    assert f"{100 * results.robustness().value:.0f}" in str(results.summary())
    assert "An unmeasured confound" in str(results.summary())


def test_a_real_effect_on_survival_is_no_leftover_and_no_grouping():
    rng = np.random.default_rng(0)
    tables = []
    for _ in range(30):
        data, formula = outcomes.sample("cox", rng, effect=0.8, n=1500)
        data["ward"] = rng.choice(list("abcdefgh"), 1500)
        tables.append(pc.coxph(formula, data).fit().diagnose()["flagged"])
    assert sum(x["leftover"] for x in tables) <= most_by_chance(30)
    assert sum(x["dependence"] for x in tables) <= 2
