"""Measures against scikit-learn and known truths; planning; and an expected direction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, ndtri
from sklearn import metrics
from statsmodels.stats.power import FTestPowerF2

import predconf as pc

RNG = np.random.default_rng(0)
AGE, OWN, NOISE = RNG.normal(size=(3, 500))
DATA = pd.DataFrame({"pred": AGE + OWN, "age": AGE, "y": AGE + OWN / 2 + NOISE}).assign(
    case=1 * (RNG.random(500) < expit(AGE + OWN - 0.5)),
    label=lambda x: np.digitize(x["y"], [-1, 1]),
    k=RNG.integers(1, 4, 500),
)
MODELS = ["prediction", "confounds", "full"]


def _weighted(function, formula, weighted):
    options = {"weights": "k", "weight_type": "sampling"} if weighted else {}
    return function(formula, DATA, **options).fit(), {
        "sample_weight": DATA["k"] if weighted else None
    }


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("model", MODELS)
def test_measures_are_those_of_scikit_learn(model, weighted):
    results, w = _weighted(pc.ols, "y ~ pred + age", weighted)
    pair = DATA["y"], results.predict(model=model)
    theirs = [f(*pair, **w) for f in (metrics.r2_score, metrics.mean_absolute_error)]
    theirs.append(metrics.root_mean_squared_error(*pair, **w))
    assert_allclose(results.metrics(0)[model][["r2", "mae", "rmse"]], theirs, 1e-9)

    results, w = _weighted(pc.logit, "case ~ pred + age", weighted)
    y, risk = DATA["case"], results.predict(model=model)
    (rejected, false), (_, found) = counts = metrics.confusion_matrix(y, risk >= 0.3, **w)
    theirs = {
        "auc": metrics.roc_auc_score(y, risk, **w),
        "brier": metrics.brier_score_loss(y, risk, **w),
        "sensitivity": metrics.recall_score(y, risk >= 0.3, **w),
        "specificity": rejected / (rejected + false),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, risk >= 0.3, **w),
        "net_benefit": (found - false * 0.3 / 0.7) / counts.sum(),
    }
    assert results.metrics(0, threshold=0.3)[model][list(theirs)].to_dict() == pytest.approx(theirs)

    results, w = _weighted(pc.mnlogit, "label ~ pred + age", weighted)
    y, chances = DATA["label"], results.predict(model=model).to_numpy()
    theirs = [metrics.balanced_accuracy_score(y, chances.argmax(axis=1), **w)]
    theirs.append(metrics.log_loss(y, chances, **w))
    assert_allclose(results.metrics(0)[model][["balanced_accuracy", "log_loss"]], theirs, 1e-9)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_auc_of_tied_and_far_flung_scores(sign):
    pred = sign * np.append(1e4, DATA["pred"][1:].round(1))
    results = pc.logit(
        "case ~ pred", DATA.assign(pred=pred, case=np.append(1, DATA["case"][1:]))
    ).fit()
    theirs = metrics.roc_auc_score(np.append(1, DATA["case"][1:]), sign * pred)
    assert results.metrics(0)["prediction"]["auc"] == pytest.approx(theirs, abs=1e-6)


def test_the_adjusted_auc_of_a_confounded_score_is_a_half():
    rng = np.random.default_rng(1)
    age, noise = rng.normal(size=(2, 20_000))
    data = {"case": rng.random(20_000) < expit(2 * age), "pred": age + noise / 2, "age": age}
    table = pc.logit("case ~ pred + age", data).fit().metrics(0)["prediction"]
    assert table["auc"] > 0.75 and table["adjusted_auc"] == pytest.approx(0.5, abs=0.015)


@pytest.mark.parametrize("share", [0.0, 0.1])
def test_liability_r2_of_a_case_control_sample(share):
    score, other, noise = np.random.default_rng(2).normal(size=(3, 300_000))
    ill = np.sqrt([share, 0.3, 0.7 - share]) @ [score, other, noise] > -ndtri(0.05)
    rows = np.append(np.flatnonzero(ill), np.flatnonzero(~ill)[:15_000])
    results = pc.logit(
        "y ~ pred + other", {"y": ill[rows], "pred": score[rows], "other": other[rows]}
    )
    gain = results.fit().metrics(0, prevalence=0.05)["gain"]["liability_r2"]
    assert gain == pytest.approx(share, abs=0.01)


def test_survival_measures_at_a_horizon_allow_for_censoring():
    rng = np.random.default_rng(3)
    pred, age = rng.normal(size=(2, 30_000))
    event, censored = rng.exponential(np.exp(-pred - age / 2)), rng.exponential(1.5, 30_000)
    data = {"time": np.minimum(event, censored), "died": event < censored, "pred": pred, "age": age}
    results = pc.coxph("Surv(time, died) ~ pred + age", data).fit()
    risk, table = results.predict(horizon=1), results.metrics(0, horizon=1)["full"]
    assert table["auc"] == pytest.approx(metrics.roc_auc_score(event <= 1, risk), abs=0.005)
    assert table["brier"] == pytest.approx(metrics.brier_score_loss(event <= 1, risk), abs=0.003)


def test_the_effect_does_not_depend_on_units():
    effects = [
        pc.logit("case ~ pred + age", x).fit().effect
        for x in (DATA, DATA.assign(pred=DATA["pred"] * 1e3 + 7))
    ]
    assert_allclose(effects[0].loc["per_sd"], effects[1].loc["per_sd"], 1e-7)
    assert_allclose(effects[0].loc["per_unit"], effects[1].loc["per_unit"] ** 1e3, 1e-7)


def test_a_score_can_be_calibrated_overall_and_wrong_at_each_site():
    rng = np.random.default_rng(4)
    eta, site = rng.normal(size=8000), np.arange(8000) % 2
    data = {
        "y": rng.random(8000) < expit(eta * (0.6 + 0.9 * site)),
        "pred": expit(eta),
        "site": site,
    }
    table = pc.logit("y ~ logit(pred) + C(site)", data).fit().calibration("site").to_frame()
    assert_allclose(table["slope"], [1, 0.6, 1.5], atol=0.1)


def test_power_gives_whichever_is_left_out():
    n = pc.power(partial_r2=0.03, power=0.8, n_confounds=3)
    assert pc.power(0.03, n - 1, n_confounds=3) < 0.8 <= pc.power(0.03, n, n_confounds=3)
    assert pc.power(n=n, power=0.8, n_confounds=3) == pytest.approx(0.03, abs=2e-4)
    fixed_design = FTestPowerF2().power(0.003 / 0.997, 1, 2998, 0.05)
    assert pc.power(0.003, 3000) == pytest.approx(fixed_design, abs=0.002)
    with pytest.raises(pc.PredconfError, match="exactly two"):
        pc.power(0.1)


def test_power_in_a_small_sample_is_that_of_a_simulation():
    x, noise = np.random.default_rng(5).normal(size=(2, 40_000, 15))
    rejected = stats.pearsonr(x, 0.6 * x + 0.8 * noise, axis=1).pvalue <= 0.05
    assert pc.power(0.36, 15) == pytest.approx(rejected.mean(), abs=0.008)


def test_an_expected_negative_direction_is_not_called_backwards(tmp_path):
    model = pc.ols("y ~ pred + age", DATA.assign(pred=-DATA["pred"]))
    assert "no evidence of a good prediction" in " ".join(model.fit().summary().notes)
    results = model.fit(expect="negative")
    results.report(tmp_path / "report.md")
    text = (tmp_path / "report.md").read_text()
    assert "no evidence" not in text and "backwards" not in text.lower()
    assert results.test().pvalue == model.fit().test().pvalue


def test_settings_that_do_not_suit_are_refused():
    results = pc.ols("y ~ pred + age", DATA).fit()
    for setting in ("prevalence", "horizon", "threshold"):
        with pytest.raises(pc.PredconfError, match=setting):
            results.metrics(0, **{setting: 0.5})
    with pytest.raises(pc.PredconfError, match="prevalence"):
        pc.logit("case ~ pred", DATA).fit().metrics(0, prevalence=5)
