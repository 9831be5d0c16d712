"""Data on which a check could give a false flag, wrong advice or another statistic."""

import numpy as np
import pandas as pd
import pytest
from confounded import flags, steps, table
from scipy.special import expit, softmax

import predconf as pc


def panel(seed, curve=0.0, effect=0.4):
    """The rate is the same for the 20 firms of a month."""
    rng, (firm, month) = np.random.default_rng(seed), np.divmod(np.arange(800), 40)
    rate, of_prediction, of_outcome = rng.normal(size=(3, 40))[:, month]
    shared = rate / 2 + curve * rate**2
    own = of_prediction + rng.normal(0, 0.5, 800)
    y = shared + effect * own + 0.7 * of_outcome + rng.normal(size=20)[firm] + rng.normal(size=800)
    return pd.DataFrame({"y": y, "pred": shared + own, "rate": rate, "firm": firm, "month": month})


@pytest.mark.parametrize(
    "options",
    [{"groups": "month"}, {"groups": ["firm", "month"]}, {"groups": "firm", "time": "month"}],
)
def test_a_confound_that_is_constant_in_each_cluster_gets_no_false_curve(options):
    def curved(data):
        return "nonlinearity" in flags(pc.ols("y ~ pred + rate", data).fit(**options))

    assert sum(curved(panel(seed)) for seed in range(8)) <= 1


def test_a_strong_curve_is_found_among_few_blocks_of_time():
    models = (pc.ols("y ~ pred + rate", panel(seed, curve=1, effect=0)) for seed in range(6))
    statuses = [model.fit(groups="firm", time="month").conclusion.status for model in models]
    assert "explained" in statuses and set(statuses) <= {"explained", "not significant"}


def test_a_curve_in_whole_years_is_advised_a_smooth():
    data = table("curve", 400).assign(a=lambda x: np.round(50 + 10 * x["a"]))
    assert pc.ols("y ~ pred + a", data).fit().diagnose()["advice"]["nonlinearity"].endswith("s(a)")


@pytest.mark.parametrize("classes", [7, 10])
def test_the_label_that_a_classifier_predicts_is_no_grouping(classes):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (2000, classes))
    data = {
        "y": (logits + rng.gumbel(size=logits.shape)).argmax(axis=1) == 0,
        "pred": softmax(logits, axis=1)[:, 0],
        "age": rng.normal(size=2000),
        "label": logits.argmax(axis=1).astype(str),
    }
    assert "dependence" not in flags(pc.logit("y ~ logit(pred) + age", data).fit())


@pytest.mark.parametrize("seed", [1, 2])
def test_the_column_of_frequencies_is_no_grouping(seed):
    rng = np.random.default_rng(seed)
    people = pd.DataFrame(rng.integers([8, 6], size=(3000, 2)), columns=["a", "b"])
    people["pred"] = rng.binomial(8, 0.3, 3000)
    people["y"] = rng.random(3000) < expit(0.15 * people["pred"] + 0.1 * people["a"] - 2)
    cells = people.value_counts().reset_index(name="Freq")
    results = pc.logit("y ~ pred + a + b", cells, weights="Freq", weight_type="frequency").fit()
    assert "guessed_groups" not in steps(results)


def test_centres_of_one_patient_are_no_shape():
    def flagged(seed):
        data = table(nobs=150, effect=0.5, seed=seed)
        data = data.assign(until=np.exp(-data["y"]), died=1, centre=data.index.map(lambda x: x % 6))
        data.loc[0, "centre"] = 6
        return "leftover" in flags(pc.coxph("Surv(until, died) ~ pred + a + C(centre)", data).fit())

    assert sum(map(flagged, range(8))) <= 2


@pytest.mark.parametrize("options", [{"cov_type": "HC3"}, {"groups": "fifth"}, {"folds": "fifth"}])
def test_a_flag_quotes_the_statistic_of_the_fit(options):
    data = table("curve", 400).assign(fifth=np.arange(400) % (5 if "folds" in options else 50))
    results = pc.ols("y ~ pred + a", data).fit(**options)
    statistic = results.test("formula").statistic
    assert f"from {statistic:.1f} " in results.diagnose()["detail"]["nonlinearity"]
