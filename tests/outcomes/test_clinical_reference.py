"""Against stored answers of survival, ordinal, MASS, survey, mice, pROC, rms and PySensemakr."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import predconf as pc

FOLDER = Path(__file__).parent
DATA = pd.read_csv(FOLDER / "clinical.csv")
ANSWERS = json.loads((FOLDER / "clinical.json").read_text())
MEASURES = ANSWERS["measures"]
SURVEY = {"weights": "w", "weight_type": "sampling"}
DESIGN = {"groups": "psu", "strata": "stratum"}
TIME, ENTRY = "Surv(time, event) ~ pred + age", "Surv(start, time, event) ~ pred + age"
FITS = {
    "cox": ("cox", f"{TIME} + site", {}, {}),
    "cox_strata": ("cox", "Surv(time, event) ~ pred + ns(age, df=3) + strata(site)", {}, {}),
    "cox_entry": ("cox", f"{ENTRY} + offset(w / 5)", {}, {}),
    "cox_counts": ("cox", TIME, {"weights": "k"}, {}),
    "cox_weights": ("cox", TIME, {"weights": "w"}, {}),
    "cox_robust": ("cox", f"{TIME} + strata(site)", {}, {"cov_type": "HC0"}),
    "cox_cluster": ("cox", ENTRY, {}, {"groups": "family", "cov_type": "CR0"}),
    "ordinal": ("ordinal", "grade ~ pred + age + site", {}, {}),
    "probit": ("ordinal", "grade ~ pred + age", {"link": "probit", "weights": "k"}, {}),
    "clogit_one": ("clogit", "one ~ pred + age + strata(set)", {}, {}),
    "clogit_several": ("clogit", "several ~ pred + age + site + strata(set)", {}, {}),
    "negbin": ("negbin", "count ~ pred + age + site", {}, {}),
    "linear": ("gaussian", "y ~ pred + age", {"weights": "w"}, {}),
    "poisson": ("poisson", "count ~ pred + age", {}, {}),
    "survey": ("gaussian", "y ~ pred + age + site", SURVEY, DESIGN),
    "survey_domain": ("gaussian", "y ~ pred + gappy", SURVEY, DESIGN),
    "survey_logit": ("binomial", "case ~ pred + age", SURVEY, DESIGN),
    "survey_rows": ("gaussian", "y ~ pred + age", SURVEY, {}),
    "survey_cox": ("cox", TIME, SURVEY, DESIGN),
    "survey_block": ("gaussian", "y ~ pred + I(pred^2) + age", SURVEY, DESIGN),
}


@pytest.mark.parametrize("name", ANSWERS["fits"])
def test_estimates_errors_and_tests(name):
    family, formula, model, fit = FITS[name]
    results = pc.glm(formula, DATA, family=family, **model).fit(**fit)
    for key, expected in ANSWERS["fits"][name].items():
        source = results.test("formula") if key in ("statistic", "pvalue") else results
        ours = results.nuisance[key] if key == "theta" else getattr(source, key)
        assert_allclose(ours, expected, rtol=1e-5 if family == "negbin" else 1e-6, err_msg=key)


def imputed(formula, family="gaussian"):
    sets = (DATA.assign(age=DATA[f"age{number}"]) for number in range(1, 6))
    return pc.pool([pc.glm(formula, data, family=family).fit() for data in sets])


@pytest.mark.parametrize(
    ("name", "family", "left"),
    [
        ("linear", "gaussian", "y"),
        ("logit", "binomial", "case"),
        ("cox", "cox", "Surv(time, event)"),
    ],
)
def test_rubins_rules(name, family, left):
    pooled = imputed(f"{left} ~ pred + age + site", family)
    for column, expected in ANSWERS["pooling"][name].items():
        assert_allclose(pooled.coefficients[column], expected, rtol=1e-6, err_msg=column)
    assert pooled.test().pvalue == pytest.approx(pooled.coefficients["pvalue"]["pred"], rel=1e-9)
    assert pooled.fmi == pytest.approx(pooled.coefficients["fmi"]["pred"])
    assert pooled.partition.sum() == pytest.approx(1)


def test_a_block_is_pooled_by_d1():
    test = imputed("y ~ pred + I(pred^2) + age").test()
    assert_allclose([test.statistic, *test.df, test.pvalue], ANSWERS["pooling"]["block"][:4], 1e-6)


@pytest.mark.parametrize(
    ("family", "left", "row", "key"),
    [
        ("binomial", "case", "auc", "auc"),
        ("binomial", "case", "nagelkerke", "nagelkerke"),
        ("binomial", "case", "brier", "brier"),
        ("ordinal", "grade", "nagelkerke", "ordinal_nagelkerke"),
        ("cox", "Surv(time, event)", "concordance", "concordance"),
    ],
)
def test_measures_of_the_three_models(family, left, row, key):
    table = pc.glm(f"{left} ~ pred + age + site", DATA, family=family).fit().metrics(0)
    assert_allclose(table.loc[row].iloc[:3], MEASURES[key], rtol=1e-6)


@pytest.mark.parametrize(
    ("key", "model"),
    [
        ("raw_weighted", pc.coxph(f"{ENTRY} + strata(site)", DATA, weights="k")),
        ("raw_ordinal", pc.ordinal("grade ~ pred", DATA)),
        ("raw_matched", pc.clogit("several ~ pred + strata(set)", DATA)),
    ],
)
def test_raw_concordance(key, model):
    assert model.fit().performance["concordance"] == pytest.approx(MEASURES[key], rel=1e-9)


def test_calibration_is_that_of_val_prob():
    results = pc.logit("case ~ risk + age", DATA, prediction="risk").fit()
    calibration, raw = results.calibration(by="site"), results.performance
    ours = [calibration.intercept, calibration.slope, raw["brier"], raw["auc"]]
    assert_allclose(ours, list(MEASURES["calibration"].values()), rtol=1e-6)
    alone = (
        pc.logit("case ~ risk", DATA[DATA["site"] == "b"], prediction="risk").fit().calibration()
    )
    assert_allclose(calibration.to_frame().loc["site = b"], alone.to_frame().iloc[0])
    assert calibration.observed_expected == pytest.approx(DATA["case"].mean() / DATA["risk"].mean())


def test_survival_calibration_and_risks():
    results = pc.coxph(f"{TIME} + strata(site)", DATA).fit()
    assert_allclose(results.predict(DATA.iloc[:6], horizon=8), MEASURES["risk_by_8"], rtol=1e-6)
    assert pc.coxph(TIME, DATA).fit().calibration().slope == pytest.approx(MEASURES["cox_slope"])
    risks = (
        pc.coxph("Surv(time, event) ~ risk", DATA, prediction="risk").fit().calibration(horizon=8)
    )
    expected = (1 - MEASURES["survival_at_8"]) / DATA["risk"].mean()
    assert risks.observed_expected == pytest.approx(expected)


def test_robustness_is_that_of_sensemakr():
    theirs = json.loads((FOLDER / "sensemakr.json").read_text())
    ours = pc.ols("y ~ pred + age + w + site", DATA).fit().robustness(["age", "w"])
    assert_allclose([ours.value, ours.value_alpha], [theirs["value"], theirs["value_alpha"]], 1e-6)
    columns = ["r2dz_x", "r2yz_dx", "adjusted_estimate", "adjusted_se", "adjusted_t"]
    columns += ["adjusted_lower_CI", "adjusted_upper_CI"]
    for name in ("age", "w"):
        expected = np.transpose([theirs[name][column] for column in columns])
        assert_allclose(ours.to_frame().loc[name], expected, rtol=1e-6)
