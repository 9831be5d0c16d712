"""Bad input to the clinical outcomes and designs, and the designs that are flagged."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import predconf as pc


@pytest.fixture
def data():
    rng, n = np.random.default_rng(0), 240
    age, own = rng.normal(size=(2, n))
    latent = (age + own + rng.gumbel(size=n)).reshape(-1, 3)
    return pd.DataFrame(
        {
            "pred": age + own,
            "age": age,
            "time": rng.exponential(np.exp(-own / 2)),
            "event": rng.integers(2, size=n),
            "case": (latent == latent.max(axis=1, keepdims=True)).ravel().astype(int),
            "set": np.arange(n) // 3,
            "grade": np.digitize(own + rng.logistic(size=n), [-1, 1]),
            "w": rng.integers(500, 4000, n),
        }
    )


SURVIVAL = "Surv(time, event) ~ pred + age"
MATCHED = "case ~ pred + age + strata(set)"


@pytest.mark.parametrize(
    "function, formula, change, message",
    [
        (pc.coxph, SURVIVAL, {"event": 0}, "no events"),
        (pc.coxph, SURVIVAL, {"time": lambda x: x["time"] - 0.5}, "negative"),
        (pc.coxph, SURVIVAL, {"event": lambda x: x["set"] % 4}, "event"),
        (pc.coxph, "Surv(start, time, event) ~ pred", {"start": 0.5}, "start"),
        (pc.coxph, "time ~ pred", {}, r"Surv\(time, event\)"),
        (pc.ols, SURVIVAL, {}, "coxph"),
        (pc.ordinal, "grade ~ pred", {"grade": 2}, "constant|one class"),
        (pc.ordinal, "word ~ pred", {"word": ["low", "mid", "high"] * 80}, "no order"),
        (
            pc.clogit,
            MATCHED,
            {"case": lambda x: x["case"] * (x["set"] > 1)},
            "2 of the 80.*no case",
        ),
        (pc.clogit, "case ~ pred + age", {}, r"strata\("),
        (pc.logit, MATCHED, {}, r"strata\(\).*clogit"),
    ],
)
def test_bad_input_is_named(data, function, formula, change, message):
    with pytest.raises(pc.PredconfError, match=message):
        function(formula, data.assign(**change)).fit()


@pytest.mark.parametrize("coded", ["event + 1", "event == 1", "as.logical(event)"])
def test_events_are_read_as_r_reads_them(data, coded):
    other = pc.coxph(f"Surv(time, {coded}) ~ pred + age", data).fit()
    assert_allclose(other.coefficients, pc.coxph(SURVIVAL, data).fit().coefficients)


def test_the_order_of_grades_gives_the_direction(data):
    words = np.array(["mild", "fair", "bad"])[data["grade"]]
    for order, sign in ((["mild", "fair", "bad"], 1), (["bad", "fair", "mild"], -1)):
        data["word"] = pd.Categorical(words, order, ordered=True)
        assert pc.ordinal("word ~ pred + age", data).fit().partial_corr == pytest.approx(
            sign * pc.ordinal("grade ~ pred + age", data).fit().partial_corr
        )


def test_a_stratum_with_one_unit_is_named(data):
    data["layer"] = np.where(data["set"] == 0, "lonely", "rest")
    model = pc.logit("event ~ pred", data, weights="w", weight_type="sampling")
    with pytest.raises(pc.PredconfError, match=r"'lonely' has one sampling unit"):
        model.fit(groups="set", strata="layer")


def test_imputations_must_be_alike(data):
    first = pc.ols("time ~ pred + age", data).fit()
    for other, message in (
        (pc.ols("time ~ pred", data), "different formulas"),
        (pc.ols("time ~ pred + age", data.assign(age=data["age"][1:])), "numbers of rows"),
    ):
        with pytest.raises(pc.PredconfError, match=message):
            pc.pool([first, other.fit()])


@pytest.mark.parametrize("term", ['s(set, bs="re")', "C(set)"])
def test_matched_sets_given_to_logit_are_sent_to_clogit(data, term):
    with pytest.warns(pc.PredconfWarning) as caught:
        table = pc.logit(f"case ~ pred + age + {term}", data).fit().diagnose()
    assert any("matched sets" in str(x.message) for x in caught)
    advised = eval(table["code"]["matching"])
    assert advised.test().pvalue == pytest.approx(pc.clogit(MATCHED, data).fit().test().pvalue)


def test_survey_weights_without_a_type_are_flagged(data):
    with pytest.warns(pc.PredconfWarning, match="survey weights"):
        pc.logit("event ~ pred + age", data, weights="w").fit(correct=False)
    results = pc.logit("event ~ pred + age", data, weights="w").fit()
    assert results.test("formula").pvalue < 1e-20 and results.pvalue > 0.05
    assert eval(results.diagnose()["code"]["weights"]).test().pvalue > 0.05


def test_a_survey_that_few_units_decide_is_warned_about(data):
    model = pc.ols(
        "time ~ pred", data.assign(w=np.exp(2 * data["age"])), weights="w", weight_type="sampling"
    )
    with pytest.warns(pc.PredconfWarning, match="sampling units decide"):
        model.fit(correct=False)
    assert "CR2" in model.fit().conclusion.corrections[-1]


def test_grouped_rows_say_what_their_partition_is_of(data):
    data["k"] = np.random.default_rng(1).binomial(10, expit(data["pred"]))
    summary = pc.glm("cbind(k, 10 - k) ~ pred + age", data, family="binomial").fit().summary()
    assert any("between the groups" in note for note in summary.notes)


@pytest.mark.parametrize("changes", [False, True])
def test_an_effect_that_turns_over_time_or_grades_is_flagged(changes):
    rng, n = np.random.default_rng(2), 1500
    pred, age = rng.normal(size=(2, n))
    early, later = rng.exponential(np.exp([-0.7 * pred, (0.7 if changes else -0.7) * pred]))
    data = {"pred": pred, "age": age, "time": np.where(early < 0.6, early, 0.6 + later)}
    data["grade"] = np.digitize(
        pred / 4 + rng.logistic(size=n) * np.exp(changes * pred / 2), [-1, 0, 1]
    )
    cox = pc.coxph("Surv(time, time > 0) ~ pred + age", data).fit().diagnose()
    ordinal = pc.ordinal("grade ~ pred + age", data).fit().diagnose()
    assert cox["flagged"]["proportional_hazards"] == changes
    assert ordinal["flagged"]["proportional_odds"] == changes


def test_many_classes_agree_with_statsmodels_and_the_stacked_fit():
    rng, n, names = np.random.default_rng(3), 600, [f"p{x}" for x in range(6)]
    age, scores = rng.normal(size=n), rng.normal(size=(n, 6))
    label = (scores + np.outer(age, np.arange(6) / 4) + rng.gumbel(size=(n, 6))).argmax(axis=1)
    data = pd.DataFrame(softmax(scores, axis=1), columns=names).assign(label=label, age=age)
    results = pc.mnlogit(f"label ~ {' + '.join(names)} + age", data, prediction=names).fit(
        correct=False
    )
    peer = results.to_statsmodels()
    assert results.test().df == 25 and results.llf == pytest.approx(peer.llf, rel=1e-9)
    assert_allclose(results.bse.dropna().loc[peer.bse.index], peer.bse, rtol=1e-5)
    nested = results._analysis.first.nested
    stacked = type(nested)(nested.baseline, results.model._confound_model.prediction_block)
    assert_allclose(nested.directions, stacked.directions, atol=1e-8)
    assert_allclose(nested.fitted_term, stacked.fitted_term, atol=1e-6)
    assert nested.score_statistic == pytest.approx(stacked.score_statistic)


def test_a_wide_block_needs_more_events_for_each_parameter():
    rng, names = np.random.default_rng(4), [f"p{x}" for x in range(14)]
    data = pd.DataFrame(rng.normal(size=(1800, 14)), columns=names).assign(y=np.arange(1800) % 15)
    with pytest.warns(pc.PredconfWarning, match=r"only 8\.0 informative events"):
        pc.mnlogit(f"y ~ {' + '.join(names)}", data, prediction=names).fit(correct=False)
