"""Crossed groups, time, and the small-sample correction, against R and brute force."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import predconf as pc
from calibration import dependence as study
from predconf._inference.dependence import leverage
from predconf._inference.dependence.combined import two_way_matrix

HERE = Path(__file__).parent
R = json.loads((HERE / "dependence.json").read_text())
DATA = pd.read_csv(HERE.parent / "outcomes" / "clinical.csv")
DATA = DATA.assign(rater=(DATA.index + 1) % 17, kin=DATA.index // 12, month=DATA.index)
DATA["y"] += 2 * np.sin(2 * DATA["rater"]) + 2 * np.sin(3 * DATA["kin"])
DATA["pred"] += 2 * np.sin(5 * DATA["rater"]) + 2 * np.sin(7 * DATA["kin"])
LINEAR, BOTH = pc.ols("y ~ pred + age + site", DATA), ["kin", "rater"]
pytestmark = pytest.mark.filterwarnings("ignore:The test rests on about")


def monthly(seed=0, months=240):
    rng = np.random.default_rng(seed)
    data, eta = study.series(months, 0.9, 0, rng)
    return study.with_outcome(data, eta, "gaussian", rng)


def test_errors_agree_with_sandwich_and_clubsandwich():
    logistic = pc.logit("I(y > 0) ~ pred + age + site", DATA)
    ours = {
        "one_way": LINEAR.fit("CR0", "kin"),
        "two_way": LINEAR.fit("CR0", BOTH),
        "two_way_logistic": logistic.fit("CR0", BOTH),
        "two_way_hc2": LINEAR.fit(groups=BOTH),
        "two_way_cr2": LINEAR.fit(groups=BOTH),
        "cox": pc.coxph("Surv(time, event) ~ pred + age", DATA).fit("CR0", "kin"),
    }
    assert {x: y.bse["pred"] for x, y in ours.items()} == pytest.approx({x: R[x] for x in ours})
    assert ours["two_way_cr2"].test().df == pytest.approx(R["two_way_df"])


def test_time_is_clubsandwichs_jackknife_of_its_blocks():
    first = LINEAR.fit(time="month")._analysis.first
    covariance, contrast = first.dependence.jackknife(first.full, 12), first.nested.contrasts
    assert np.sqrt(covariance.variances(contrast)[0]) == pytest.approx(R["jackknife"])
    assert covariance.df(contrast) == pytest.approx(R["jackknife_df"])


@pytest.mark.parametrize("family, left", [("cox", "Surv(time, event)"), ("ordinal", "grade")])
def test_the_correction_of_coupled_models_lies_between_plain_and_jackknife(family, left):
    data, formula = DATA.assign(kin=DATA.index // 30), f"{left} ~ pred + age"
    model = pc.glm(formula, data, family=family)
    without = (data[data["kin"] != x] for x in range(12))
    slopes = [pc.glm(formula, x, family=family).fit().params["pred"] for x in without]
    jackknife = np.linalg.norm(slopes - model.fit().params["pred"])
    corrected, plain = model.fit(groups="kin"), model.fit("CR0", "kin").bse["pred"]
    assert corrected.bse["pred"] == pytest.approx(np.sqrt(plain * jackknife), rel=0.03)
    assert corrected.bse["pred"] > 1.02 * plain and 4 < corrected.test().df < 11


def test_a_cox_model_can_be_clustered_by_a_factor_of_its_own():
    data = DATA.assign(kin=DATA.index // 20)
    factor, strata = (
        pc.coxph(f"Surv(time, event) ~ pred + age + {term}(kin)", data).fit(groups="kin")
        for term in ("C", "strata")
    )
    assert factor.test().statistic == pytest.approx(strata.test().statistic, rel=0.2)
    assert factor.test().df == pytest.approx(strata.test().df, rel=0.2)
    assert factor.bse.filter(like="kin").isna().all()


def test_a_cox_fit_of_format_1_keeps_rs_plain_sandwich():
    model = pc.coxph("Surv(time, event) ~ pred + age", DATA)
    results = model.fit(groups="kin")
    record = results._options._record()
    old = {x: record[x] for x in list(record)[: list(record).index("expected_sign") + 1]}
    results = pc.Results(model, type(results._options)._from_record(old), results._call)
    for each in (results, pickle.loads(pickle.dumps(results))):
        assert each.bse["pred"] == pytest.approx(R["cox"]) and each.cov_type == "cluster"


def test_the_power_series_gives_the_eigenvectors_answer_to_the_stated_tenth_of_a_percent(
    monkeypatch,
):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(6000, 3)), columns=["y", "pred", "x"])
    data = data.assign(a=data.index % 200, b=data.index // 40, site=rng.choice(list("abc"), 6000))
    model = pc.ols("y ~ pred + x + site", data)
    exact = model.fit(groups=["a", "b"]).coefficients
    monkeypatch.setattr(leverage, "_SERIES_FROM", 0)
    monkeypatch.delattr(leverage.ClusterLeverage, "_blocks")
    assert_allclose(model.fit(groups=["a", "b"]).coefficients, exact, rtol=1e-3)


def test_the_two_way_matrix_is_positive_and_follows_a_change_of_units():
    rng = np.random.default_rng(0)
    parts = [x @ x.T for x in rng.normal(size=(3, 4, 6))]
    change, matrix = rng.normal(size=(4, 4)) * [1, 1e3, 1, 1e-3], two_way_matrix(*parts)
    assert np.linalg.eigvalsh(parts[0] + parts[1] - parts[2])[0] < 0 < np.linalg.eigvalsh(matrix)[0]
    changed = two_way_matrix(*(change.T @ x @ change for x in parts))
    assert_allclose(changed, change.T @ matrix @ change, rtol=1e-6)


def test_groups_may_be_given_in_many_ways():
    expected, one_way = (LINEAR.fit(groups=x).test().pvalue for x in (BOTH, "kin"))
    for groups in (
        BOTH[::-1],
        tuple(BOTH),
        DATA[BOTH],
        DATA[BOTH].to_numpy(),
        [DATA["kin"], "rater"],
    ):
        assert LINEAR.fit(groups=groups).test().pvalue == pytest.approx(expected)
    for groups in (["kin"], ["kin", DATA.index // 6], list(DATA["kin"].astype(str))):
        assert LINEAR.fit(groups=groups).test().pvalue == pytest.approx(one_way, rel=1e-12)


def test_time_may_be_given_in_many_ways_and_any_order():
    data = monthly().drop(index=range(50, 70))
    dates = pd.Timestamp("1990-01-01") + pd.to_timedelta(31 * data["month"], "D")
    data = data.assign(date=dates, text=dates.astype(str), period=dates.dt.to_period("M"))
    expected = pc.ols("y ~ pred + x", data).fit(time=True).test().pvalue
    model = pc.ols("y ~ pred + x", data.sample(frac=1, random_state=0))
    for time in ("month", "date", "text", "period"):
        assert model.fit(time=time).test().pvalue == pytest.approx(expected)


def test_each_coefficient_gets_blocks_that_suit_it():
    data = monthly(months=1200).assign(pred=np.random.default_rng(1).normal(size=1200))
    dfs = pc.ols("y ~ pred + x", data).fit(time="month").coefficients["df"]
    assert dfs["pred"] > 1.5 * dfs["x"]


def test_a_note_says_where_a_series_holds_almost_no_evidence():
    y, pred = np.random.default_rng(0).normal(size=(2, 200)).cumsum(axis=1).cumsum(axis=1)
    for data, noted in (({"y": y, "pred": pred}, True), (monthly(months=1200), False)):
        notes = pc.ols("y ~ pred", data).fit(time=True).summary().notes
        assert any("so persistent" in note for note in notes) == noted


def test_the_bootstraps_match_their_covariances():
    for results in (LINEAR.fit(groups=BOTH), pc.ols("y ~ pred + x", monthly()).fit(time="month")):
        limits = results.bootstrap(399, rng=0).loc["partial_corr"]
        plain = results.model.fit().bootstrap(399, rng=0).loc["partial_corr"]
        se_inflation = np.ptp(results.conf_int().loc["pred"]) / np.ptp(
            results.model.fit().conf_int().loc["pred"]
        )
        assert se_inflation > 1.8
        assert (limits.high - limits.low) / (plain.high - plain.low) == pytest.approx(
            se_inflation, rel=0.35
        )


def test_folds_must_be_stretches_of_time():
    data = monthly().sample(frac=1, random_state=0)
    data["y"] += data["pred"]
    arguments = (Ridge(), data[["pred"]], "y ~ pred + x", data)
    results = pc.cross_validate(*arguments, time="month")
    assert results.test().pvalue < 0.05 < 1e3 * results.test().pvalue
    unnamed = pc.cross_validate(*arguments)
    assert unnamed.test("formula").pvalue < 1e-6 and not unnamed.pvalue <= 0.05
    with pytest.warns(pc.PredconfWarning, match="stretches of time"):
        mixed = pc.ols("y ~ pred + x", data).fit(time="month", folds=data["month"] % 5)
    assert np.isnan(mixed.test().pvalue)
    with pytest.raises(pc.PredconfError, match="time series"):
        results.permutation_test(9)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: LINEAR.fit(groups=[*BOTH, "site"]), "one column or two"),
        (lambda: LINEAR.fit(groups=BOTH, time="month"), "units of the panel"),
        (lambda: LINEAR.fit("HC3", time="month"), "drop cov_type"),
        (lambda: LINEAR.fit("CR0"), "needs groups"),
        (lambda: LINEAR.fit(time="site"), "no order"),
        (lambda: LINEAR.fit(time="gappy"), "time is missing"),
        (lambda: LINEAR.fit(time="case"), "too few for a series"),
        (lambda: LINEAR.fit(groups=BOTH).permutation_test(9), "crossed groups"),
        (lambda: LINEAR.fit().permutation_test(9, groups=BOTH), "crossed groups"),
        (lambda: LINEAR.fit(time="month").permutation_test(9), "time series"),
        (
            lambda: pc.screen(LINEAR.formula, DATA, ["pred"], time="month", n_resamples=9),
            "time series",
        ),
        (
            lambda: pc.cross_validate(Ridge(), DATA[["pred"]], LINEAR.formula, DATA, groups=BOTH),
            "crossed",
        ),
        (
            lambda: pc.ols("y ~ pred", DATA, weights="w", weight_type="sampling").fit(groups=BOTH),
            "survey",
        ),
    ],
)
def test_what_the_design_does_not_allow_is_refused_by_name(call, message):
    with pytest.raises(pc.PredconfError, match=message):
        call()


@pytest.mark.parametrize(
    "keys", [["case"], ["site", "case"], ["site", "y"], ["age"], ["site", "age"]]
)
@pytest.mark.parametrize("family, left", [("gaussian", "y"), ("binomial", "case")])
def test_sorting_a_file_raises_no_flag_of_dependence(keys, family, left):
    rng, site = np.random.default_rng(0), np.arange(900) % 6
    age, own, noise = rng.normal(size=(3, 900))
    y = age**2 / 2 + own + noise
    # The prediction works at some sites and runs backwards at others, and misses a curve.
    pred = age**2 + own * np.where(site < 4, 1.5, -1) + rng.normal(size=900)
    data = pd.DataFrame(
        {"y": y, "case": y > 0.5, "pred": pred, "age": age, "site": site.astype(str)}
    )
    formula = f"{left} ~ pred + age + C(site)"
    results = pc.glm(formula, data.sort_values(keys), family=family).fit()
    assert not results.diagnose()["flagged"]["dependence"]
