"""Validation of the prediction as it was given: known truths, awkward centres, and the report."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import predconf as pc
from predconf._cli import main
from predconf._inference.resampling import shortcuts
from predconf._present.report import layout
from predconf._results.report_contents import Contents

BINARY, TIMED = "y ~ logit(pred) + age", "Surv(time, event) ~ pred + age"


def cohort(rows, seed=0, intercept=-1.0, sites=4):
    """pred is the true risk of y."""
    rng = np.random.default_rng(seed)
    age, own = rng.uniform(-1.7, 1.7, rows), rng.normal(size=rows)
    risk = expit(intercept + 0.6 * age + 0.8 * own)
    columns = {"pred": risk, "age": age, "own": own, "site": np.arange(rows) % sites}
    return pd.DataFrame(columns).assign(y=1 * (rng.random(rows) < risk))


def followed(rows, by_age, seed=0):
    """pred is the true risk by time 1, and `truth` what no censoring would have shown."""
    rng, data = np.random.default_rng(seed + 1), cohort(rows, seed)
    rate = 0.4 * np.exp(0.8 * data["age"] + 0.6 * data["own"])
    death, lost = rng.exponential(1 / rate), rng.exponential(2 * np.exp(-by_age * data["age"]))
    observed = {"time": np.minimum(death, lost), "event": death < lost, "truth": death <= 1}
    return data.assign(pred=-np.expm1(-rate).clip(-1 + 1e-9), **observed)


def axes():
    return Figure().add_subplot()


def test_a_risk_that_is_too_low_shows_in_the_raw_measures_alone():
    data = cohort(600)
    true, low = (
        pc.logit("y ~ pred + age", x).fit() for x in (data, data.assign(pred=data["pred"] / 4))
    )
    table, called = low.metrics(0, threshold=0.1)["prediction"], data["pred"] / 4 >= 0.1
    benefit = np.mean(called * (data["y"] - (1 - data["y"]) / 9))
    theirs = [called[data["y"] == 1].mean(), 1 - called[data["y"] == 0].mean(), benefit]
    assert_allclose(table[["raw_sensitivity", "raw_specificity", "raw_net_benefit"]], theirs)
    assert table["sensitivity"] == true.metrics(0, threshold=0.1)["prediction"]["sensitivity"]
    ax = low.plot("decision", ax=axes())
    names = [x.get_text() for x in ax.get_legend().get_texts()]
    assert names[:3] == ["prediction as given", "confounds, refitted", "both, refitted"]
    assert np.interp(0.1, *ax.lines[0].get_data()) == pytest.approx(benefit, abs=0.005)


def test_a_case_control_sample_gives_the_populations_measures():
    people = cohort(100_000, intercept=-3.4)
    sample = pd.concat([people[people["y"] == 1], people[people["y"] == 0][:8000]])
    truth = pc.logit(BINARY, people).fit().metrics(0, threshold=0.1)
    results, prevalence = pc.logit(BINARY, sample).fit(), people["y"].mean()
    ours = results.metrics(0, threshold=0.1, prevalence=prevalence).loc[truth.index]
    assert_allclose(ours.iloc[:, :3], truth.iloc[:, :3], atol=0.015)
    small = ["brier", "net_benefit", "raw_brier", "raw_net_benefit"]
    assert_allclose(ours.loc[small].iloc[:, :3], truth.loc[small].iloc[:, :3], atol=0.001)
    calibration = results.calibration(prevalence=prevalence)
    assert_allclose([calibration.in_the_large, calibration.slope], [0, 1], atol=0.06)
    assert results.calibration().in_the_large > 2


@pytest.mark.filterwarnings("ignore:About .* chance of being followed")
def test_censoring_that_follows_a_confound_is_allowed_for_by_default():
    data = followed(30_000, by_age=1.2)
    results = pc.coxph(TIMED, data).fit()
    with pytest.warns(pc.PredconfWarning, match='censoring="confounds"'):
        biased = results.calibration(horizon=1, censoring="km")
    assert biased.observed_expected < 0.93 and biased.summary().flags[0].check == "censoring"
    cured = results.calibration(horizon=1)
    assert "censoring = confounds" in cured.summary().finding
    assert_allclose(
        [cured.observed_expected, cured.slope, cured.in_the_large], [1, 1, 0], atol=0.04
    )
    before, after = (metrics.roc_auc_score(data["truth"], data[x]) for x in ("age", "pred"))
    table = results.metrics(0, horizon=1)
    assert table["gain"]["auc"] == pytest.approx(after - before, abs=0.005)
    assert not pc.coxph(TIMED, followed(2000, 0)).fit().calibration(horizon=1).summary().flags
    with pytest.raises(pc.PredconfError, match="needs horizon="):
        results.metrics(0, censoring="confounds")


def test_risks_without_a_horizon_get_a_hint():
    with pytest.warns(pc.PredconfWarning, match="horizon="):
        pc.coxph(TIMED, followed(200, 0)).fit().calibration()


def test_the_gain_of_ten_columns_of_noise_is_all_optimism():
    data, names = cohort(300), [f"x{place}" for place in range(10)]
    data[names] = np.random.default_rng(1).normal(size=(300, 10))
    results = pc.logit(f"y ~ {' + '.join(names)} + age", data, prediction=names).fit()
    table = results.metrics(99, rng=0).loc[["auc", "adjusted_auc", "nagelkerke"]]
    assert (table["gain"] > 0).all() and (table["low"] < 0).all()
    assert table["optimism"]["auc"] > 0.02


@pytest.mark.parametrize("formula", [BINARY, TIMED])
def test_shortcuts_move_no_limit_beyond_its_monte_carlo_error(formula, monkeypatch):
    data, family = (cohort(1000), "binomial") if formula == BINARY else (followed(1000, 0), "cox")
    results = pc.glm(formula, data, family=family).fit()

    def limits():
        table = results.metrics(199, rng=0)
        own = table[["prediction_low", "prediction_high"]].to_numpy()
        parts = results.bootstrap(199, rng=0)[["low", "high"]]
        return np.vstack([table[["low", "high"]].dropna(), own, parts])

    rough = limits()
    monkeypatch.setattr(shortcuts, "_FEWEST_ROWS", np.inf)
    exact = limits()
    moved = np.abs(rough - exact) / (np.diff(exact) / 3.92)
    assert 1e-6 < moved.max() < 2.67 / np.sqrt(199)


@pytest.fixture(scope="module")
def uneven():
    """Four ordinary sites, one with no events, and one of two rows."""
    data = cohort(640).assign(site=lambda x: np.array(list("abcd"))[x["site"]])
    data.loc[600:, ["site", "y"]] = "healthy", 0
    data.loc[638:, ["site", "y"]] = [["tiny", 0], ["tiny", 1]]
    return data


def test_a_centre_without_an_estimate_is_named(uneven):
    results = pc.logit(f"{BINARY} + site", uneven)
    with pytest.warns(pc.PredconfWarning, match="separated"):
        results = results.fit()
    pooled = results.meta("site")
    notes = " ".join(pooled.summary().notes)
    assert "healthy" in notes and "tiny" in notes and "no events" in notes
    left_out = pooled.centres[pooled.centres["weight"].isna()]
    assert (left_out["note"] != "").all() and len(left_out) == 2 * len(pooled.to_frame())
    rest = pc.logit(BINARY, uneven[:600]).fit().meta("site")
    assert_allclose(pooled.to_frame(), rest.to_frame(), 1e-5)
    labels = [x.get_text() for x in pooled.plot("auc", ax=axes()).get_yticklabels()]
    assert labels[-4:] == ["healthy (n = 38)", "tiny (n = 2)", "Summary", "A new centre"]
    with pytest.warns(
        pc.PredconfWarning, match="No models could be fitted for site (healthy|tiny)"
    ):
        table = results.metrics(19, by="site", rng=0)
    alone = pc.logit(BINARY, uneven[uneven["site"] == "b"]).fit().metrics(19, rng=0)
    assert_allclose(table.loc["b"], alone, 1e-5, 1e-8)
    assert table.loc["tiny", "full"].isna().all()


@pytest.mark.filterwarnings("ignore:The 8 groups")
def test_centres_may_be_the_groups_but_not_cut_across_them():
    data = cohort(400, sites=8).assign(half=lambda x: x.index < 200)
    model = pc.logit(BINARY, data)
    grouped, robust = (
        x.meta("site").to_frame() for x in (model.fit(groups="site"), model.fit("HC0"))
    )
    assert_allclose(grouped, robust)
    with pytest.raises(pc.PredconfError, match="not independent centres"):
        model.fit(groups="site").meta("half")


@pytest.mark.parametrize("kind", ["pooled", "cross-validated", "repeats"])
def test_every_measure_of_several_fits(kind, tmp_path):
    data = cohort(400)
    single = pc.logit(BINARY, data).fit()
    if kind == "pooled":
        noise = np.random.default_rng(1).normal(0, 0.1, (2, 400))
        results = pc.pool([pc.logit(BINARY, data.assign(age=data["age"] + x)).fit() for x in noise])
    elif kind == "repeats":
        stacked = pd.concat([data.assign(seed=x, fold=data.index // 4 % (x + 3)) for x in range(2)])
        results = pc.logit(BINARY, stacked).fit(folds="fold", repeats="seed")
    else:
        results = pc.cross_validate(
            LogisticRegression(), data[["age", "own"]], BINARY, data, family="binomial", cv=4
        )
        single = pc.logit(BINARY, data.assign(pred=results.predictions)).fit()
    for ask, tolerance in (
        (
            lambda x: x.metrics(0, threshold=0.3, by="site").loc[
                (slice(None), ["auc", "raw_brier"]), "prediction"
            ],
            0.03,
        ),
        (lambda x: x.meta("site").to_frame()["estimate"][["effect", "auc"]], 0.15),
        (lambda x: x.calibration("site").to_frame()["observed_expected"], 0.15),
        (lambda x: x.by("site").to_frame()["nobs"], 0),
        (lambda x: x.quantiles(2)["estimate"], 0.35),
    ):
        assert_allclose(ask(results), ask(single), tolerance)
    results.report(tmp_path / "report.csv", threshold=0.3, by="site", n_resamples=19)
    assert "optimism-corrected gain" in (tmp_path / "report.csv").read_text("utf-8")


def test_a_part_with_no_events_leaves_the_others_their_ratios():
    data = cohort(400)
    data.loc[data["pred"] < data["pred"].quantile(0.2), "y"] = 0
    results = pc.logit(BINARY, data).fit()
    assert results.quantiles(5, reference=3)["estimate"].isna().tolist() == [True, *[False] * 4]
    with pytest.warns(pc.PredconfWarning, match="reference has no events"):
        assert results.quantiles(5)["estimate"].count() == 1
    for wrong in ({"count": 1}, {"reference": 11}, {"count": 2, "reference": [1, 2]}):
        with pytest.raises(pc.PredconfError, match=r"count|reference"):
            results.quantiles(**wrong)


def test_probabilities_of_0_or_1_are_pointed_to_and_the_advice_runs():
    data = cohort(200)
    data.loc[[7, 9], "pred"] = [0, 1]
    with pytest.raises(pc.PredconfError, match=r"2 rows \(first at index 7\)") as error:
        pc.logit("y ~ pred + age", data).fit().calibration()
    data["pred"] = eval("data.pred" + re.search(r"\.clip\(.*\)", str(error.value))[0])
    assert pc.logit("y ~ pred + age", data).fit().calibration().slope > 0


def test_separation_in_calibration_is_flagged():
    data = cohort(200)
    data.loc[data["site"] == 2, "y"] = 1 * (data["pred"] > 0.3)
    with pytest.warns(pc.PredconfWarning, match="separates the outcome in site = 2"):
        pc.logit(BINARY, data).fit().calibration("site")
    with pytest.warns(pc.PredconfWarning, match="separate"):
        calibration = pc.logit(BINARY, data[data["site"] == 2]).fit().calibration()
    assert "nan" not in str(calibration) and calibration.summary().flags[0].check == "separation"
    assert np.isfinite([calibration.in_the_large, calibration.observed_expected]).all()


@pytest.mark.parametrize("family", ["ordinal", "multinomial", "clogit", "cox"])
@pytest.mark.parametrize("term", ["pred", "poly(pred, 2)"])
def test_the_plot_that_observed_names_works(family, term):
    data = followed(240, 0).assign(grade=lambda x: x["y"] + x["truth"], set=lambda x: x.index // 24)
    left = {"clogit": "y ~ strata(set) +", "cox": "Surv(time, event) ~"}.get(family, "grade ~")
    results = pc.glm(f"{left} {term} + age", data, family=family).fit()
    with pytest.raises(pc.PredconfError) as error:
        results.plot("observed", ax=axes())
    assert results.plot(re.findall(r'"(\w+)"', str(error.value))[-1], ax=axes()).has_data()


def test_a_report_has_a_papers_items_once(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "render", lambda *_: b"<svg/>")  # drawing takes seconds
    results = pc.coxph(TIMED, followed(300, 0)).fit()
    results.calibration(horizon=1)
    results.report(tmp_path / "report.html", threshold=0.3, by="site", n_resamples=19)
    text = (tmp_path / "report.html").read_text("utf-8")
    first = text[text.index("The prediction as given") : text.index("<h2>Calibration")]
    for item in (
        "Events by time 1",
        "follow-up",
        "AUC by time 1",
        "in the large",
        "Net benefit at 0.3",
    ):
        assert item in first
    assert "site = 3" in text and "distribution of the prediction" in text and "Hartung" in text
    captions = re.findall(r"Figure \d+\.?(?:</\w+>)?(.*?)</figcaption>", text, re.DOTALL)
    assert len(captions) == len(set(captions)) > 10
    assert list(results._follow_ups) == ["calibration"] and "left out" not in text


def test_a_report_says_what_it_leaves_out():
    (note,) = Contents.of(pc.ols("age ~ pred", cohort(15)).fit()).notes
    assert "too few independent rows" in note and "n_resamples=999" in note
    notes = Contents.of(pc.coxph(TIMED, followed(100, 0)).fit(), n_resamples=0).notes
    assert "no resamples were asked for" in notes[0] and "horizon=" in notes[1]


@pytest.mark.filterwarnings("ignore:About .* chance of being followed")
def test_the_command_line(tmp_path, capsys):
    data = followed(400, 1)
    data.to_csv(tmp_path / "data.csv", index=False)
    flags = "--family cox --horizon 1 --censoring confounds --by site --calibration --metrics 0"
    assert (
        main(
            ["fit", str(tmp_path / "data.csv"), TIMED, *flags.split(), "--quantiles", "4", "--json"]
        )
        == 0
    )
    record, results = json.loads(capsys.readouterr().out), pc.coxph(TIMED, data).fit()
    settings = {"horizon": 1, "censoring": "confounds"}
    expected = results.meta("site", **settings).to_frame().astype(object)
    for measure, row in expected.where(expected.notna(), None).iterrows():
        assert record["meta"]["table"][measure] == pytest.approx(row.to_dict())
    assert record["calibration"]["ici"] == pytest.approx(results.calibration(**settings).ici)
    assert record["quantiles"]["4"] == pytest.approx(results.quantiles(4).loc[4].to_dict())
    grouped = results.metrics(0, by="site", **settings)
    assert record["metrics_by"]["2, auc"]["gain"] == pytest.approx(grouped["gain"][2, "auc"])
