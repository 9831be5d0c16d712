"""Each correction gives what a user would get by hand, and the interval goes with the test."""

import json
import re

import numpy as np
import pytest
from confounded import (
    LEFT,
    crossed,
    families,
    flags,
    model,
    numbers,
    outcomes,
    stacked,
    steps,
    table,
)
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import optimize, stats

import predconf as pc
from calibration import dependence as study
from predconf._core.hypothesis import HypothesisTest
from predconf._inference.increment_interval import Drop, lower_limit, upper_limit

pytestmark = pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
FORMULA = "y ~ pred + a + b"


def unequal():
    data = table(nobs=400)
    spread = np.exp(data["c"])
    return data.assign(
        y=(data["y"] - data["a"] / 2) * spread, pred=(data["pred"] - data["a"] / 2) * spread
    )


def weighted():
    return outcomes(nobs=400)[["y", "case", "pred", "a", "b", "c"]].eval("w = exp(c)")


def series():
    data = table(nobs=240)
    return data.assign(y=data["y"].ewm(alpha=0.1).mean(), pred=data["pred"].ewm(alpha=0.1).mean())


def small_survey():
    rng = np.random.default_rng(0)
    return study.with_outcome(*study.small_survey(rng), "gaussian", rng)


def one_row():
    data = table(nobs=400)
    data.loc[17, ["y", "pred"]] = 15
    return data


def not_proportional():
    data, rng = table(nobs=500), np.random.default_rng(1)
    top = rng.logistic(size=500) < 3 * (data["pred"] - data["a"] / 2) - 1
    return data.assign(grade=np.where(top, 2, rng.random(500) < 0.5))


def ols(data, formula=FORMULA, **options):
    return pc.ols(formula, data, **options)


def logit(data, **options):
    return pc.logit("case ~ pred + a", data, weights="w", **options)


def survey(data):
    return pc.ols("y ~ pred", data, weights="w", weight_type="sampling")


def counts(data):
    return pc.glm("round(w * w) ~ pred + a", data, family="poisson")


def graded(data):
    return pc.ordinal("grade ~ pred + a", data)


UNITS = {"groups": "unit", "strata": "stratum"}
# The step, its data, the fit as typed, and the fit by hand.
BY_HAND = {
    "variances": ("robust_errors", unequal, lambda d: ols(d).fit(), lambda d: ols(d).fit("HC3")),
    "overdispersion": (
        "robust_errors",
        weighted,
        lambda d: counts(d).fit(),
        lambda d: counts(d).fit("HC3"),
    ),
    "one row": ("robust_errors", one_row, lambda d: ols(d).fit(), lambda d: ols(d).fit("HC3")),
    "odds": (
        "robust_errors",
        not_proportional,
        lambda d: graded(d).fit(),
        lambda d: graded(d).fit("HC3"),
    ),
    "survey weights": (
        "sampling_weights",
        weighted,
        lambda d: logit(d).fit(),
        lambda d: logit(d, weight_type="sampling").fit(),
    ),
    "few units": (
        "small_sample_errors",
        small_survey,
        lambda d: survey(d).fit(**UNITS),
        lambda d: survey(d).fit("CR2", **UNITS),
    ),
    "curve": (
        "added_curve",
        lambda: table("curve"),
        lambda d: ols(d).fit(),
        lambda d: ols(d, "y ~ pred + s(a) + b").fit(),
    ),
    "interaction": (
        "added_interaction",
        lambda: table("interaction"),
        lambda d: ols(d).fit(),
        lambda d: ols(d, "y ~ pred + a * b").fit(),
    ),
    "families": (
        "guessed_groups",
        families,
        lambda d: ols(d).fit(),
        lambda d: ols(d).fit(groups="family"),
    ),
    "families in the index of a subset": (
        "guessed_groups",
        families,
        lambda d: ols(d.set_index("family"), subset=d["a"].to_numpy() > -1).fit(),
        lambda d: ols(d[d["a"] > -1]).fit(groups="family"),
    ),
    "families in the index of imputations": (
        "guessed_groups",
        lambda: stacked(families(200), 2),
        lambda d: ols(d.set_index("family")).fit(imputations="imputation"),
        lambda d: ols(d).fit(groups="family", imputations="imputation"),
    ),
    "a second grouping beside an array": (
        "guessed_groups",
        crossed,
        lambda d: ols(d.drop(columns="item")).fit(groups=d["item"].to_numpy()),
        lambda d: ols(d).fit(groups=["item", "person"]),
    ),
    "two levels of the index": (
        "guessed_groups",
        crossed,
        lambda d: ols(d.set_index(["item", "person"])).fit(),
        lambda d: ols(d).fit(groups=["item", "person"]),
    ),
    "series": ("guessed_time", series, lambda d: ols(d).fit(), lambda d: ols(d).fit(time=True)),
    "folds": (
        "guessed_folds",
        lambda: table(effect=0.4).assign(fold=np.arange(200) % 5),
        lambda d: ols(d).fit(),
        lambda d: ols(d).fit(folds="fold"),
    ),
    "imputations": (
        "pooled_imputations",
        lambda: stacked(table(effect=0.2)),
        lambda d: ols(d).fit(),
        lambda d: ols(d).fit(imputations="imputation"),
    ),
}


@pytest.mark.parametrize("step, make, typed, by_hand", BY_HAND.values(), ids=BY_HAND)
def test_a_correction_is_the_fit_that_a_user_would_make(step, make, typed, by_hand):
    data = make()
    results, expected = typed(data), by_hand(data)
    assert steps(results) == [step]
    own, formula = expected.test("formula").pvalue, results.test("formula").pvalue
    assert results.corrected.test("formula").pvalue == pytest.approx(own, rel=1e-5)
    assert_allclose(results.corrected.bse["pred"], expected.bse["pred"], 1e-5)
    cautious = step.startswith("guessed") or own <= 0.05 < formula
    assert results.pvalue == pytest.approx(max(own, formula) if cautious else own, rel=1e-5)
    assert (results.conclusion.low > 0) == (results.pvalue <= 0.05)


@pytest.mark.parametrize("left", ["y > 1.9", "pred > 0"], ids=["few events", "separation"])
def test_few_events_and_separation_get_the_permutation_test(left):
    results = pc.logit(f"{left} ~ pred + a + b", table(nobs=150, effect=0.2)).fit()
    assert steps(results) == ["permutation_test"]
    by_hand = results.permutation_test(1999, rng=1).pvalue
    assert results._concluded.corrected_test.pvalue == pytest.approx(by_hand, abs=0.04)


def test_out_of_fold_predictions_that_run_backwards_add_nothing():
    results = ols(table(effect=-0.5)).fit(folds=np.arange(200) % 5)
    assert results.partition["prediction"] > 0.05
    assert results.increment == results.conclusion.low == 0 and results.pvalue > 0.5


def test_a_correction_never_makes_a_finding():
    """The outcome follows the curve that the prediction lacks, which hides a real effect."""
    data = table("curve", 400, effect=0.25)
    data["y"] -= 1.1 * (data["a"] ** 2 - 1)
    results = ols(data).fit()
    assert results.corrected.test("formula").pvalue < 0.01 < 0.05 < results.test("formula").pvalue
    assert results.conclusion.status == "not significant" and results.conclusion.low == 0


def test_nothing_is_corrected_where_the_checks_pass_or_the_user_says_so():
    for results in ols(table(effect=0.3)).fit(), ols(table("curve")).fit(correct=False):
        assert results.corrected is results and results.conclusion.status == "significant"
        assert results.test() == results.test("formula")
        assert results.increment == results.partition["prediction"]
    assert "nonlinearity" in flags(results) and results.test("checked").pvalue > 0.05


@pytest.mark.parametrize("kind", LEFT)
def test_a_shape_with_no_name_is_learned_for_every_outcome(kind):
    results = model(kind, outcomes("unnamed", 240)).fit()
    assert "learned_shape" in steps(results) and results.test("formula").pvalue < 0.01
    assert results.pvalue > 0.01 and results.increment < results.partition["prediction"] / 3


def test_a_real_effect_survives_a_learned_shape_at_about_its_true_size():
    data = table("unnamed", 600, effect=0.6)
    conclusion = ols(data, "y ~ pred + a + b + c").fit().conclusion
    right = ols(data, "y ~ pred + a + b + c + tanh(3 * a * b * c)").fit().partition["prediction"]
    assert conclusion.status == "survives" and conclusion.low < right < conclusion.high


def test_the_intercepts_of_small_sites_do_not_pass_a_shape_off_as_an_increment():
    data = table("unnamed", 1500).assign(ward=np.arange(1500) // 3)
    assert ols(data, "y ~ pred + a + b + c + C(ward)").fit().conclusion.status == "explained"


@pytest.mark.parametrize("rank, statistic", [(1, 9.0), (1, 60.0), (3, 40.0), (6, 90.0)])
def test_the_limits_invert_the_noncentral_chi_square(rank, statistic):
    def limit(tail):
        return optimize.brentq(lambda x: stats.ncx2.cdf(statistic, rank, x) - tail, 1e-9, 500)

    drop = Drop(2 * statistic, 2.0, 0.0)
    test = HypothesisTest(statistic, rank, stats.chi2.sf(statistic, rank), "", "chi2")
    assert lower_limit(drop, test, 0.95) == pytest.approx(2 * limit(0.975), rel=0.01)
    assert upper_limit(drop, rank, np.inf, 0.95) == pytest.approx(2 * limit(0.025), rel=0.01)


@pytest.mark.parametrize("effect", [0.15, 0.5, 1.5])
def test_the_interval_is_close_to_that_of_a_bootstrap_by_hand(effect):
    data = table(nobs=2000, effect=effect)
    columns = data[["a", "b", "pred", "y"]].to_numpy()
    draws = np.random.default_rng(0).integers(2000, size=(1000, 2000))
    roots = np.linalg.cholesky([np.corrcoef(columns[rows].T) for rows in draws])
    low, high = np.quantile(roots[:, 3, 2] ** 2, [0.025, 0.975])
    conclusion = ols(data).fit(correct=False).conclusion
    slack = 0.12 * (high - low)
    assert conclusion.low < low + slack and conclusion.high > high - slack
    if conclusion.increment < 0.5:  # a larger share has a cautious interval
        assert_allclose([conclusion.low, conclusion.high], [low, high], atol=slack)


@pytest.mark.parametrize(
    "options", [{}, {"cov_type": "HC3"}, {"groups": "set"}, {"folds": "fifth"}]
)
@pytest.mark.parametrize("right", ["pred + a", "poly(pred, 2) + a"])
def test_the_interval_excludes_zero_exactly_where_the_test_is_significant(options, right):
    seen = set()
    for effect in np.linspace(0, 0.4, 7):
        data = outcomes(effect=effect).assign(fifth=lambda x: x["set"] % 5)
        increment, low, high, pvalue = numbers(
            model("gaussian", data, right).fit(correct=False, **options)
        )
        assert low <= increment < high and (low > 0) == (pvalue <= 0.05)
        seen.add(low > 0)
    assert seen == {False, True}


@pytest.mark.parametrize("shape", ["none", "interaction", "unnamed"])
def test_every_output_holds_the_same_numbers(shape, tmp_path, monkeypatch):
    monkeypatch.setattr("predconf._present.report.layout.render", lambda *_: b"")  # to be quick
    results = ols(table(shape, 300, effect=0.7), "y ~ pred + a + b + c").fit()
    expected = increment, low, high, pvalue = numbers(results)
    assert (results.increment, results.pvalue, results.test().pvalue) == (increment, pvalue, pvalue)
    assert results.to_frame().iloc[0][["delta", "low", "high", "pvalue"]].tolist() == expected
    record = json.loads(json.dumps(results.to_dict(), allow_nan=False))
    for part in record, record["conclusion"]:
        assert [part[name] for name in ("increment", "low", "high", "pvalue")] == expected
    assert results.plot(ax=Figure().subplots()).patches[0].get_width() == pytest.approx(increment)

    results.report(tmp_path / "report.md", n_resamples=0)
    for text in repr(results), str(results.summary()), (tmp_path / "report.md").read_text("utf-8"):
        finding = r"([\d.]+)% \(95% CI ([\d.]+)% to ([\d.]+)%\).*?p = ([\d.e-]*\d)"
        printed = np.array(re.search(finding, " ".join(text.split())).groups(), float)
        assert_allclose(printed[:3] / 100, [increment, low, high], atol=5e-4)
        assert printed[3] == pytest.approx(pvalue, rel=0.05, abs=0)
