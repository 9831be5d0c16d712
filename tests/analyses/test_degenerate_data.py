"""Data at the edge of what can be fitted get a clear word, and no foreign warning."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import helmert
from scipy.special import expit
from sklearn.linear_model import LinearRegression

import predconf as pc
from calibration.cell import Cell, run_cell
from calibration.fixed import far_prediction

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def sample(rows=300):
    rng = np.random.default_rng(0)
    c, own, noise = rng.normal(size=(3, rows))
    columns = {"c": c, "own": own, "pred": expit(own), "y": own + c + noise}
    columns |= {"case": rng.random(rows) < expit(0.3 * own + c), "kin": np.arange(rows) % 30}
    return pd.DataFrame(columns)


def test_one_far_prediction_does_not_make_the_logistic_permutations_liberal():
    # The rate was 27%. An exact test stays below 10% in all but one of 500 such studies.
    assert run_cell(Cell("test", "far", far_prediction), 200)["permutation"] < 0.1


@pytest.mark.parametrize("far", [[1e-80], [1e-80, 1e-30], [1e-15] * 6])
def test_far_probabilities_are_flagged_on_the_scale_of_their_term(far):
    data = sample()
    rows = data.index[~data["case"]][: len(far)]
    data.loc[rows, "pred"] = far
    check = pc.logit("case ~ qlogis(pred) + c", data).fit().diagnose().loc["influence"]
    assert check.flagged and check.advice == f"data.drop(index={rows.tolist()})"


def test_a_skewed_prediction_has_no_far_rows():
    data = sample(2000).assign(pred=lambda x: np.exp(x["own"]))
    assert not pc.ols("y ~ pred + c", data).fit().diagnose()["flagged"]["influence"]


def test_one_wild_prediction_of_a_cross_validation_is_flagged():
    data = sample()
    X = data[["own"]].assign(rare=np.random.default_rng(1).normal(0, 1e-4, 300))
    X.loc[7, "rare"] = 1.0
    results = pc.cross_validate(LinearRegression(), X, "y ~ pred + c", data)
    assert abs(results.predictions[7]) > 100
    assert "are outliers" in results.diagnose()["detail"]["influence"]


@pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
@pytest.mark.parametrize("events", [2, 3])
def test_a_few_events_give_no_share_above_one(events):
    data = sample(40).assign(time=np.arange(40) + 1, event=lambda x: x.index < events)
    data.loc[: events - 1, "own"] = 1.5
    results = pc.coxph(
        "Surv(time, event) ~ own + c + sin(kin) + cos(kin)", data, prediction="own"
    ).fit()
    assert results.partition.between(-1, 1).all() and results.diagnose()["flagged"]["events"]
    adjusted = results.adjusted_partition
    assert not (adjusted[:3].abs() > 1).any()
    assert adjusted.isna().any() == any(
        "too few rows or events" in x for x in results.summary().notes
    )


def test_an_adjustment_that_overshoots_is_left_out():
    # These three confounds explain nothing at all, so their adjusted R² is -1.
    columns = dict(zip("abcy", helmert(7)[:4], strict=True))
    columns["pred"] = columns["y"] + helmert(7)[4] / 100
    results = pc.ols("y ~ pred + a + b + c", columns).fit()
    assert results.adjusted_partition.isna().all()
    assert any("too few rows or events" in x for x in results.summary().notes)


@pytest.mark.parametrize("groups", [None, "kin"])
def test_a_prediction_that_is_the_outcome(groups):
    with pytest.warns(pc.PredconfWarning, match="leak"):
        results = pc.ols("y ~ pred + c", sample().assign(pred=lambda x: x["y"])).fit(groups=groups)
    assert np.isnan(results.pvalues["c"]) and results.pvalues["pred"] == 0
    for ask in (results.summary, results.anova, results.attribute, results.calibration):
        assert str(ask())
    assert results.bootstrap(19, rng=0)["low"]["partial_r2"] == pytest.approx(1)
    with pytest.raises(pc.PredconfError, match="reproduces the outcome"):
        results.robustness()


def test_anova_says_why_a_term_has_no_test():
    data = sample().assign(site=["alone", *"abc" * 99, "a", "b"])
    table = pc.ols("y ~ pred + c + site", data).fit(groups="kin").anova()
    assert table["pvalue"].isna().equals(table["note"] != "")
    assert "single row" in table["note"]["site"]


def test_a_ratio_per_unit_that_overflows_is_said_in_words():
    data = sample().assign(pred=lambda x: 0.5 + 1e-4 * x["own"])
    results = pc.logit("case ~ pred + c", data).fit()
    assert any("Read per_sd" in note for note in results.summary().notes)
    expected = pc.logit("case ~ own + c", data, prediction="own").fit().effect.loc["per_sd"]
    assert results.effect.loc["per_sd"].tolist() == pytest.approx(expected.tolist())


def test_least_squares_of_two_values_is_said():
    data, arguments = sample(), ("case ~ pred + c", sample(), ["pred", "own"])
    for results in (pc.compare(*arguments, n_resamples=19), pc.screen(*arguments)):
        assert any('family="binomial"' in note for note in results.summary().notes)
    assert not any("two values" in x for x in pc.ols("y ~ pred", data).fit().summary().notes)


def test_compare_of_results_uses_or_refuses_every_argument():
    data = sample()
    fits = {x: pc.logit(f"case ~ {x} + c", data, prediction=x).fit() for x in ("pred", "own")}
    assert (
        len(pc.compare(fits, family="binomial", expect="positive", n_resamples=19).to_frame()) == 2
    )
    for name, value in {
        "family": "gaussian",
        "expect": "negative",
        "groups": "kin",
        "time": True,
    }.items():
        with pytest.raises(pc.PredconfError, match=f"{name}="):
            pc.compare(fits, **{name: value})
