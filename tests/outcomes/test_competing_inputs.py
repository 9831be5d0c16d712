"""Competing events: how a status is read, what is refused or flagged, and what must not matter."""

import json
import shlex
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import predconf as pc
from predconf._cli import main

DATA = pd.read_csv(Path(__file__).with_name("clinical.csv")).assign(
    status=lambda x: np.where(x["event"] == 1, 1 + x.index % 3 // 2, 0),
    label=lambda x: np.array(["censored", "relapse", "death"])[x["status"]],
    unsorted=lambda x: np.array(["well", "relapse", "death"])[x["status"]],
    ordered=lambda x: pd.Categorical(x["unsorted"], ["well", "relapse", "death"]),
    shifted=lambda x: x["status"].replace({0: 2, 2: 3}),
    four=lambda x: x["status"].mask((x["status"] == 1) & (x.index % 2 == 0), 3),
)
BOTH = pytest.mark.parametrize("family", ["cox", "finegray"])


def fit(family, status="status", cause=1, terms="pred + age", data=DATA, **options):
    formula = f"Surv(time, {status}) ~ {terms}"
    return pc.glm(formula, data, family=family, cause=cause, **options).fit()


@pytest.mark.parametrize(
    "status, cause",
    [
        ("status", "1"),
        ("factor(status)", 1.0),
        ("label", "relapse"),
        ("ordered", "relapse"),
        ("relevel(factor(unsorted), ref='well')", "relapse"),
        ("event=factor(shifted, levels=c(2, 1, 3))", np.int64(1)),
    ],
)
def test_codes_and_labels_mean_the_same(status, cause):
    assert_allclose(fit("finegray", status, cause).params, fit("finegray").params)


@pytest.mark.parametrize(
    "family, status, cause, match",
    [
        ("cox", "status", None, "cause=1.*finegray.*cumulative incidence"),
        ("cox", "age", None, "coded 0/1"),
        ("cox", "factor(event)", None, r"as in Surv\(time, factor\(event\) == 1"),
        ("finegray", "status", None, "with cause="),
        ("finegray", "status", 3, "not a value of status"),
        ("finegray", "status", 0, "means a censored time"),
        ("finegray", "age", 1, "whole numbers from 0"),
        ("finegray", "status - 1", 1, "whole numbers from 0"),
        ("finegray", "status == 1", 1, "hides the competing events"),
        ("cox", "shifted", 1, r"relevel\(factor\(shifted\), ref='2'\)"),
        ("cox", "event + 1", 2, "not clear which value"),
        ("cox", "unsorted", "relapse", "ref='well'"),
        ("cox", "factor(unsorted)", "relapse", "ref='well'"),
    ],
)
def test_an_unclear_status_is_refused(family, status, cause, match):
    with pytest.raises(pc.PredconfError, match=match):
        fit(family, status, cause)


def test_a_first_level_that_contradicts_a_label_is_refused():
    data = DATA.assign(label=pd.Categorical(DATA["label"], ["death", "censored", "relapse"]))
    with pytest.raises(pc.PredconfError, match="ref='censored'"):
        fit("cox", "label", "relapse", data=data)


def test_what_finegray_lacks_is_refused():
    model = pc.finegray("Surv(time, status) ~ pred + age", DATA, cause=1)
    refused = {
        "no likelihood-ratio test": lambda: model.fit().test("lr"),
        "only robust errors": lambda: model.fit("nonrobust"),
        "one row for each": lambda: pc.finegray("Surv(start, time, status) ~ pred", DATA, cause=1),
        "has no cause=": lambda: pc.glm("y ~ pred", DATA, cause=1),
    }
    for match, attempt in refused.items():
        with pytest.raises(pc.PredconfError, match=match):
            attempt()


@BOTH
def test_fits_of_different_causes_are_not_pooled(family):
    with pytest.raises(pc.PredconfError, match="cause 2"):
        pc.pool([fit(family), fit(family, cause=2)])


@pytest.mark.parametrize("term, columns", [("pred", 1), ("poly(pred, 2, raw=TRUE)", 2)])
def test_imputations_that_agree_have_the_score_test_of_one(term, columns):
    single = fit("finegray", terms=f"{term} + age")
    pooled = pc.pool([single, single]).test()
    square = pooled.statistic**2 if columns == 1 else pooled.statistic * columns
    assert pooled.method == "pooled robust score test"
    assert square == pytest.approx(single.test().statistic)


def test_without_censoring_the_score_test_is_that_of_a_plain_loop():
    data = DATA[DATA["status"] > 0]
    status = "factor(status, levels=c(0, 1, 2))"
    time, x, y = data["time"].to_numpy(), data["pred"].to_numpy(), data["status"].to_numpy() == 1
    at_risk = (time >= time[y, None]) | ~y
    shares = at_risk / at_risk.sum(axis=1, keepdims=True)
    gaps = x - (shares @ x)[:, None]
    terms = -(shares * gaps).sum(axis=0)
    terms[y] += x[y] - shares @ x
    test = fit("finegray", status, terms="pred", data=data).test()
    # The test's variance also allows for the leverage of the baseline, a factor of 1 + 1 / n.
    assert test.statistic == pytest.approx(terms.sum() ** 2 / (terms @ terms), rel=0.01)
    assert test.method == "robust score test"


@BOTH
def test_weights_resamples_and_repeated_rows_agree(family):
    terms = "pred + age + strata(site)"
    repeated = fit(family, "four", terms=terms, data=DATA.loc[DATA.index.repeat(DATA["k"])])
    weighted = fit(family, "four", terms=terms, weights="k")
    first = fit(family, "four", terms=terms)._analysis.first
    drawn = first.full.refit(np.array([DATA["k"], np.ones(len(DATA))], float))
    risks = drawn.outcome.risk_by(drawn, 8)
    assert_allclose(risks[0], weighted.predict(horizon=8), atol=1e-4)
    assert_allclose(risks[1], first.outcome.risk_by(first.full, 8), atol=1e-4)
    if family == "finegray":  # Efron's rule tells a weighted row from repeated ones
        assert_allclose(weighted.params, repeated.params)
        assert_allclose(weighted.predict(DATA, horizon=8), repeated.predict(DATA, horizon=8))


def test_finegrays_errors_in_strata_come_from_each_rows_true_influence():
    data = DATA.assign(time=DATA["time"] + DATA.index / 1000)
    first = fit("finegray", terms="pred + strata(site)", data=data, weights="w")._analysis.first
    full, step = first.full, 1e-6
    nudged = first.outcome.repeated(1 + step * np.eye(len(data))).evaluate(full.eta).score
    column = full.space.columns
    slopes = (nudged - full.score) @ column[0] / step
    without = super(type(full.information), full.information).contributions(column, full.score)[0]
    assert np.std(full.contributions(column)[0] - slopes) < 0.15 * np.std(without - slopes)


@BOTH
def test_order_and_units_do_not_matter(family):
    other = DATA.sample(frac=1, random_state=0).assign(time=lambda x: x["time"] * 0.1)
    first, second = (
        fit(family, terms="pred + s(age) + strata(site)", data=x) for x in (DATA, other)
    )
    assert second.test().statistic == pytest.approx(first.test().statistic, rel=1e-5)
    assert_allclose(second.predict(DATA, horizon=0.7), first.predict(horizon=7), 1e-5)


def test_the_risks_of_far_out_rows_stay_possible():
    far = DATA.assign(pred=DATA["pred"] * 20)
    risks = [fit("cox", cause=x).predict(far, horizon=15) for x in (1, 2)]
    assert min(x.min() for x in risks) >= 0
    assert sum(risks).max() == pytest.approx(1)


def test_with_no_competing_event_the_risks_are_coxs():
    plain = pc.coxph("Surv(time, event) ~ pred + offset(age / 50)", DATA).fit()
    specific = fit("cox", "event", terms="pred + offset(age / 50)")
    assert_allclose(specific.predict(DATA, horizon=8), plain.predict(horizon=8))


def test_a_group_with_no_censoring_keeps_the_meaning_of_its_codes():
    data = DATA.assign(done=(DATA["status"] > 0) & (DATA.index % 2 == 0))
    alone = fit("finegray", "factor(status, levels=0:2)", data=data[data["done"]])
    table = fit("finegray", data=data).by("done").to_frame()
    assert table["pvalue"].iloc[1] == pytest.approx(alone.test().pvalue)


@pytest.mark.parametrize(
    "condition",
    [
        "status == 1",
        "label == 'relapse'",
        "unsorted == 'relapse'",
        "shifted == 1",
        "four %in% c(1, 3)",
    ],
)
def test_a_risk_that_censors_competing_events_is_refused_with_the_right_call(condition):
    results = fit("cox", condition, None)
    with pytest.raises(pc.PredconfError, match="plain column of 0 and 1") as caught:
        results.predict(horizon=8)
    advised = eval(str(caught.value).split("use: ")[1], {"pc": pc, "data": DATA})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        results.predict(), results.metrics(0)
        right = advised.predict(horizon=8)
    assert_allclose(right, fit("cox").predict(horizon=8))


def test_every_question_at_a_horizon_is_refused(tmp_path):
    results = fit("cox", "status == 1", None, data=DATA.assign(pred=DATA["risk"]))
    for ask in (
        lambda: results.metrics(0, horizon=8),
        lambda: results.calibration(horizon=8),
        lambda: results.plot("roc", horizon=8),
        lambda: results.meta("site", horizon=8),
        lambda: results.report(tmp_path / "report.csv", horizon=8),
        lambda: pc.compare({"one": results, "other": results}, horizon=8),
    ):
        with pytest.raises(pc.PredconfError, match="cause=1"):
            ask()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("condition", ["status > 0", "event == 1", "y > 0"])
def test_a_condition_that_hides_no_event_is_not_flagged(condition):
    assert fit("cox", condition, None).predict(horizon=8).between(0, 1).all()


def test_censoring_that_follows_the_prediction_is_flagged():
    rng, n = np.random.default_rng(0), 3000
    pred, age = rng.normal(size=(2, n))
    time, lost = rng.exponential(size=n), rng.exponential(2 * np.exp(-pred))
    status = rng.integers(1, 3, n) * (time < lost)
    data = pd.DataFrame(
        {"time": np.minimum(time, lost), "status": status, "pred": pred, "age": age}
    )
    results = pc.finegray("Surv(time, status) ~ pred + age", data, cause=1).fit()
    check = results.diagnose().loc["censoring"]
    assert results.test().pvalue < 0.01 and check["flagged"]
    assert eval(check["code"], {"pc": pc, "data": data}).test().pvalue > 0.05
    assert not fit("finegray").diagnose()["flagged"]["censoring"]


def test_the_command_line(tmp_path, capsys):
    DATA.to_csv(file := tmp_path / "cohort.csv", index=False)
    command = ["fit", str(file), "Surv(time, label) ~ pred + age", "--family", "finegray", "--json"]
    assert main([*command, "--cause", "Relapse"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["test"]["pvalue"] == pytest.approx(fit("finegray").test().pvalue)
    assert main(command) == 2
    assert "with --cause." in capsys.readouterr().err

    command[2:] = ["Surv(time, status == 1) ~ pred", "--family", "cox", "--horizon", "8"]
    assert main([*command, "--metrics", "19"]) == 2
    advice = shlex.split(capsys.readouterr().err.split("use: predconf ")[1])
    assert main(advice) == 0
    output = capsys.readouterr()
    assert "Cause-specific" in output.out and not output.err


@BOTH
def test_a_prediction_that_orders_the_times_perfectly_is_named_as_separation(family):
    data = DATA[:40].assign(time=np.random.default_rng(0).exponential(size=40))
    with pytest.raises(pc.PredconfError, match="separation") as error:
        fit(
            family,
            "event",
            1 if family == "finegray" else None,
            data=data.assign(pred=-data["time"]),
        )
    assert "link" not in str(error.value)


def test_the_report_counts_the_competing_events_apart(tmp_path):
    results = fit("finegray")
    results.metrics(0), results.bootstrap(19, rng=0)
    results.report(tmp_path / "report.csv")
    cells = pd.read_csv(tmp_path / "report.csv")
    counts = cells[cells["row"] == "Competing events"][["value", "text"]].astype(float)
    assert np.nansum(counts) == (DATA["status"] == 2).sum()
    assert {"censored", "event", "competing event"} <= set(cells["column"])


@pytest.mark.parametrize("visits", [1, 5])
def test_the_bias_test_conditions_on_how_each_time_ended(visits):
    """Prediction and confound are related only through the competing event."""
    noise, other = np.random.default_rng(0).normal(size=(2, len(DATA))), 2.0 * (DATA["status"] == 2)
    data = DATA.assign(pred=other + noise[0], age=other + noise[1], time=DATA["time"] // visits)
    assert fit("cox", data=data).bias_test(199, rng=0).pvalue > 0.05


def test_split_follow_up_gives_the_same_cause_specific_risks():
    late = DATA[DATA["time"] > 4].assign(start=4)
    early = DATA.assign(start=0, time=DATA["time"].clip(upper=4))
    rows = pd.concat([early.assign(status=DATA["status"] * (DATA["time"] <= 4)), late])
    split = pc.coxph("Surv(start, time, status) ~ pred + age", rows, cause=1).fit()
    assert_allclose(split.predict(DATA, horizon=8), fit("cox").predict(horizon=8))
