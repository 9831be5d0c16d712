"""No centre takes over a summary, or drops out of it, by an accident of its own few rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn.metrics import roc_auc_score

import predconf as pc
from predconf._cli import main
from predconf._inference.estimates.estimates import Estimates
from predconf._inference.estimates.heterogeneity import heterogeneity

BINARY = "case ~ pred + age"


def hospitals(count=6, size=80, seed=0, slope=1.0):
    rng, row = np.random.default_rng(seed), np.arange(count * size)
    age, own, noise = rng.normal(size=(3, len(row)))
    pred = 0.5 * age + own
    risk = special.expit(slope * pred)
    data = pd.DataFrame({"age": age, "pred": pred, "risk": risk, "y": 0.5 * pred + noise})
    return data.assign(case=1 * (rng.random(len(row)) < risk), site=row // size, family=row % 40)


@pytest.mark.parametrize("exceptions", [0, 1])
def test_a_centre_with_one_risk_for_all_has_no_auc(exceptions):
    data = hospitals().assign(pred=lambda x: x["risk"])
    data.loc[exceptions:79, "pred"] = 0.3
    pooled, rest = (pc.logit(BINARY, x).fit().meta("site") for x in (data, data[80:]))
    assert_allclose(pooled.to_frame().loc["auc"], rest.to_frame().loc["auc"])
    assert any("auc" in x and "centre 0" in x and "vary" in x for x in pooled.summary().notes)


def test_a_perfect_fit_in_one_centre_is_left_out():
    data = hospitals()
    data.loc[:79, "y"] = 3 * data["pred"]
    results, rest = (pc.ols("y ~ pred + age", x).fit(correct=False) for x in (data, data[80:]))
    assert_allclose(*(x.meta("site").to_frame().loc["effect"] for x in (results, rest)))
    assert results.by("site").heterogeneity == rest.by("site").heterogeneity


@pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
@pytest.mark.parametrize("cov_type", ["CR2", "CR0"])
def test_two_wards_that_agree_by_chance_do_not_take_the_weight(cov_type):
    data = hospitals().assign(ward=lambda x: x.index // 8)
    twin = data[:40].assign(y=lambda x: x["y"] + 1e-3 * x["pred"], ward=-1)
    data = pd.concat([data[:40].assign(ward=-2), twin, data[80:]], ignore_index=True)
    results = pc.ols("y ~ pred + age", data).fit(cov_type, groups="ward")
    centres = results.meta("site").centres.loc["effect"]
    assert 0.05 < centres["weight"][0] < 0.3 and "degrees of freedom" in centres["note"][0]
    assert results.by("site").heterogeneity.pvalue > 0.001


def test_the_test_of_equal_slopes_holds_with_one_degree_of_freedom():
    rng, df = np.random.default_rng(0), np.ones(20)
    draws = (Estimates(rng.normal(size=20), abs(rng.normal(size=20)), df) for _ in range(1500))
    assert 0.02 < np.mean([heterogeneity(x, np.ones(20)).pvalue < 0.05 for x in draws]) < 0.07


def test_a_separated_centre_is_kept_by_a_penalised_fit():
    data = hospitals(8, 40)[26:].copy()
    first = data[data["site"] == 0]
    case = 1 * (first["pred"] > first["pred"].median())
    data.loc[first.index, "case"] = case
    centres = pc.logit("case ~ pred", data).fit().meta("site").centres.xs(0, level="site")
    assert (centres["weight"] > 0).all() and centres["note"].str.contains("penalised").all()

    def loss(coef):
        eta = coef[0] + coef[1] * first["pred"]
        prior = (coef[1] * first["pred"].std(ddof=0) / 2.5) ** 2 / 2
        return np.sum(np.logaddexp(0, eta) - case * eta) + prior

    assert_allclose(
        centres["estimate"]["effect"], np.exp(optimize.minimize(loss, [0, 0]).x[1]), 1e-3
    )


def test_there_is_no_summary_where_many_centres_are_separated():
    results = pc.logit("case ~ pred", hospitals(12, 8, slope=4)).fit()
    with pytest.raises(pc.PredconfError, match=r"separates the outcome in .* Merge"):
        results.meta("site")


def test_groups_that_span_the_centres_cost_only_the_meta_analysis(tmp_path, capsys):
    data, report = tmp_path / "data.csv", tmp_path / "report.csv"
    hospitals(3).to_csv(data, index=False)
    flags = ["--groups", "family", "--by", "site", "--metrics", "0", "--report", str(report)]
    assert not main(["fit", str(data), "y ~ pred + age", *flags])
    for text in (capsys.readouterr().out, report.read_text("utf-8")):
        assert "The meta-analysis is left out" in text and "Measures by site" in text


def test_a_centre_that_cannot_be_refitted_keeps_its_raw_measures():
    data = hospitals(3).assign(pred=lambda x: x["risk"])
    data.loc[:79, "age"] = data["case"]
    data.loc[80:159, "case"] = 0
    with pytest.warns(pc.PredconfWarning, match="No models could be fitted"):
        table = pc.logit(BINARY, data).fit().metrics(0, by="site")["prediction"]
    assert table[0, "raw_auc"] == pytest.approx(roc_auc_score(data["case"][:80], data["pred"][:80]))
    assert table[1, "raw_brier"] == pytest.approx(np.mean(data["pred"][80:160] ** 2))
    assert table[[(0, "auc"), (1, "raw_auc")]].isna().all()
