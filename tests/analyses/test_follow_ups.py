import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.multitest import multipletests

import predconf as pc
from predconf._analyses import attribution
from predconf._core.parallel import stream

FORMULA = "y ~ pred + age + sex + site"


def sample(family="gaussian", n=240):
    data = pc.simulate.situation("plain", n, family=family, effect=0.6, rng=0)
    noise = np.random.default_rng(1).normal(size=(2, n))
    return data.assign(a=data["pred"], b=data["pred"] + noise[0], c=noise[1])


def delta(formula, data, family="gaussian"):
    return pc.glm(formula, data, family=family).fit().partition["prediction"]


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_compare_equals_single_fits_on_the_common_rows(family):
    data = sample(family)
    data.loc[:9, "b"] = np.nan
    table = pc.compare(FORMULA, data, list("abc"), family=family, n_resamples=49, rng=0).to_frame()
    for name in "abc":
        alone = pc.glm(FORMULA, data.dropna().assign(pred=data[name]), family=family).fit()
        joint = pc.glm(
            "y ~ a + b + c + age + sex + site", data, family=family, prediction=name
        ).fit()
        expected = [
            alone.partition.iloc[0],
            alone.test().pvalue,
            joint.partition.iloc[0],
            joint.test().pvalue,
        ]
        assert table.loc[
            name, ["delta", "pvalue", "unique", "pvalue_unique"]
        ].tolist() == pytest.approx(expected)
    assert table["pvalue_holm"].tolist() == pytest.approx(
        multipletests(table["pvalue"], method="holm")[1]
    )


def test_compare_differences_equal_a_bootstrap_loop():
    data = sample()
    table = pc.compare(FORMULA, data, list("abc"), n_resamples=39, rng=2).differences

    def differences(rows):
        a, b, c = (delta(FORMULA, rows.assign(pred=rows[name])) for name in "abc")
        return np.array([a - b, a - c, b - c])

    draws = np.array(
        [differences(data.iloc[x]) for x in stream(2, 0).integers(240, size=(39, 240))]
    )
    largest = np.abs(stats.zscore(draws)).max(axis=1)
    critical = stats.t.isf(stats.norm.sf(np.sort(largest)[37]), 239) * np.sqrt(240 / 239)
    assert table["estimate"].to_numpy() == pytest.approx(differences(data))
    assert (table["high"] - table["estimate"]).to_numpy() == pytest.approx(
        critical * draws.std(axis=0), rel=1e-5
    )


def test_compare_finds_no_difference_between_copies_and_names_a_backwards_one():
    data = sample()
    results = pc.compare(
        FORMULA, data, {"a": data["a"], "back": -2 * data["a"]}, n_resamples=99, rng=0
    )
    assert results.differences["pvalue_fwer"].item() == 1
    assert results.to_frame()["pvalue_unique"].isna().all()
    assert "direction of back is negative" in repr(results)
    with pytest.raises(pc.PredconfError, match="2 to 50"):
        pc.compare(FORMULA, data, ["a"])


def test_sensitivity_rows_are_single_fits_on_the_common_rows():
    data = sample()
    data.loc[:29, "c"] = np.nan
    sets = {"other": "c + sex", "listed": ["motion"]}
    results = pc.sensitivity("y ~ pred + bs(age, df=4) + motion + sex + offset(motion)", data, sets)
    expected = {
        "unadjusted": "1",
        "other": "c + sex",
        "listed": "motion",
        "as specified": "bs(age, df=4) + motion + sex",
        "without age": "motion + sex",
        "without motion": "bs(age, df=4) + sex",
        "without sex": "bs(age, df=4) + motion",
        "linear": "age + motion + sex",
        "smooth": "s(age) + s(motion) + sex",
    }
    table = results.to_frame()
    assert list(table.index) == list(expected)
    for name, confounds in expected.items():
        single = pc.ols(f"y ~ pred + offset(motion) + {confounds}", data.dropna()).fit().to_frame()
        columns = ["delta", "shared", "partial_corr", "pvalue", "nobs"]
        assert table.loc[name, columns].tolist() == pytest.approx(single[columns].iloc[0].tolist())
    assert "30 dropped (missing: c 30)" in repr(results)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_attribution_is_the_mean_over_all_orders(family):
    data, terms = sample(family), ["s(age)", "sex", "site"]
    results = pc.glm(f"y ~ pred + {' + '.join(terms)}", data, family=family).fit()
    expected = dict.fromkeys(terms, 0.0)
    for order in permutations(terms):
        deltas = [delta(" + ".join(["y ~ pred", *order[:size]]), data, family) for size in range(4)]
        for term, drop in zip(order, -np.diff(deltas), strict=True):
            expected[term] += drop / 6
    shared = results.attribute().to_frame()["shared"]
    assert shared.to_dict() == pytest.approx(expected, abs=1e-7)
    assert shared.sum() == pytest.approx(results.partition["shared"], abs=1e-14)


def test_sampled_attribution_sums_exactly_and_is_near_the_exact_one(monkeypatch):
    results = pc.ols(FORMULA + " + motion + b + c", sample()).fit()
    exact = results.attribute().to_frame()
    monkeypatch.setattr(attribution, "_MOST_EXACT", 5)
    sampled = results.attribute(rng=0).to_frame()
    assert sampled["shared"].sum() == pytest.approx(results.partition["shared"], abs=1e-14)
    assert ((sampled["shared"] - exact["shared"]).abs() < 4 * sampled["mc_error"]).all()


@pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
@pytest.mark.parametrize(
    ("family", "cov_type"),
    [("gaussian", "nonrobust"), ("gaussian", "HC3"), ("binomial", "nonrobust")],
)
def test_by_equals_a_fit_in_each_group(family, cov_type):
    data, formula = sample(family, 600), "y ~ pred + bs(age, df=4) + site + offset(motion)"
    results = pc.glm(formula, data, family=family).fit(cov_type, correct=False).by("site")
    fits = {
        site: pc.glm(formula, rows, family=family).fit(cov_type, correct=False)
        for site, rows in data.groupby("site", observed=True)
    }
    for site, fit in fits.items():
        expected = [
            fit.partition.iloc[0],
            fit.test().pvalue,
            fit.params["pred"],
            *fit.conf_int().loc["pred"],
        ]
        row = results.to_frame().loc[site, ["delta", "pvalue", "estimate", "low", "high"]]
        assert row.tolist() == pytest.approx(expected)
    slopes, errors = np.array([(fit.params["pred"], fit.bse["pred"]) for fit in fits.values()]).T
    t = (slopes - np.average(slopes, weights=errors**-2)) / errors
    z = t if family == "binomial" else stats.norm.ppf(stats.t.cdf(t, fits["site1"].df_resid))
    assert results.heterogeneity.pvalue == pytest.approx(stats.chi2.sf(z @ z, 3))


def test_by_notes_a_group_that_cannot_be_fitted():
    data = sample()
    data["centre"] = np.where(data.index < 2, "tiny", data["site"])
    results = pc.ols(FORMULA, data).fit().by("centre")
    assert "too few" in results.to_frame().loc["tiny", "note"]
    assert results.heterogeneity.df == 3


def test_by_gives_no_heterogeneity_test_across_dependent_groups():
    data = pc.simulate.situation("families", effect=0.5, rng=0)
    assert (
        "not independent"
        in pc.ols(FORMULA, data).fit(groups="family").by("sex").heterogeneity.reason
    )


def test_bias_test_equals_a_loop_within_classes():
    data = sample("binomial")
    data["pred"] = data["c"] + data["y"] + 0.25 * (data["sex"] == "M")
    results = pc.logit("y ~ pred + sex + site", data).fit().bias_test(4000, rng=0)
    rng, pred = np.random.default_rng(0), data["pred"].to_numpy()
    shuffled = np.tile(pred, (4001, 1))
    for rows in data.groupby("y").indices.values():
        shuffled[1:, rows] = rng.permuted(shuffled[1:, rows], axis=1)

    def unexplained(columns):
        X = pd.get_dummies(data[["y", *columns]].astype(str), dtype=float).to_numpy()
        return ((shuffled.T - X @ np.linalg.lstsq(X, shuffled.T)[0]) ** 2).sum(axis=0)

    for row, columns in {
        "all confounds": ["sex", "site"],
        "sex": ["sex"],
        "site": ["site"],
    }.items():
        shares = 1 - unexplained(columns) / unexplained([])
        assert results.to_frame().loc[row, "partial_r2"] == pytest.approx(shares[0])
        assert results.to_frame().loc[row, "pvalue"] == pytest.approx(
            np.mean(shares >= shares[0]), abs=0.035
        )


def test_bias_test_finds_a_curved_bias_and_names_its_term():
    data = sample()
    data["pred"] = data["y"] + data["c"] + ((data["age"] - 45) / 15) ** 2
    table = pc.ols(FORMULA, data).fit().bias_test(199, rng=0).to_frame()
    assert list(table.index[table["pvalue_holm"] < 0.02]) == ["age"]


def test_every_result_prints_plots_and_reports(tmp_path):
    data = sample()
    fit = pc.ols(FORMULA, data).fit()
    for results in (
        pc.compare(FORMULA, data, ["a", "b"], n_resamples=19),
        pc.screen(FORMULA, data, ["a", "b"]),
        pc.sensitivity(FORMULA, data),
        fit.attribute(),
        fit.by("sex"),
        fit.bias_test(19),
    ):
        assert FORMULA in repr(results) and FORMULA in results._repr_html_()
        assert results.plot().has_data() and len(results.to_frame()) > 1
        results.report(tmp_path / "report.html")
        assert results.summary().title in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_by_sees_opposite_slopes_although_the_formula_allows_them():
    data = sample()
    data["y"] = np.where(data["sex"] == "F", 1, -1) * data["pred"] + data["c"]
    results = pc.ols("y ~ pred * sex + age", data).fit().by("sex")
    assert results.heterogeneity.pvalue < 1e-10
    assert "positive in 1 of 2" in results.summary().finding


def test_by_scales_the_outcome_once_for_all_groups():
    data = pc.simulate.situation("unequal_variance", effect=0.5, rng=0)
    plain, scaled = (pc.ols(f"{y} ~ pred + age", data).fit().by("site") for y in ("y", "scale(y)"))
    assert scaled.heterogeneity.pvalue == pytest.approx(plain.heterogeneity.pvalue)


def test_sensitivity_drops_an_interaction_with_its_confound():
    formula = "y ~ pred * site + age + I(age**2) + s(motion, by=C(code))"
    data = sample().assign(code=np.arange(240) % 3)
    formulas = pc.sensitivity(formula, data).to_frame()["formula"]
    assert formulas["unadjusted"] == "y ~ pred"
    assert "site" not in formulas["without site"]
    assert formulas["linear"] == "y ~ pred + pred:site + site + age + (motion*C(code))"


@pytest.mark.parametrize("argument", ["blocks", "groups"])
def test_bias_test_does_not_clear_a_term_that_no_permutation_moves(argument):
    data = sample().assign(site=np.arange(240) % 12)
    results = pc.ols("y ~ pred + age + C(site)", data).fit()
    with pytest.warns(pc.PredconfWarning, match="C.site. is not tested"):
        table = results.bias_test(19, rng=0, **{argument: "site"}).to_frame()
    assert list(table.index) == ["all confounds", "age"]


def test_compare_ranks_its_rows_and_sets_them_against_the_best():
    data = sample("binomial")
    data["a"] = data["pred"] = data["pred"] + data["y"]
    results = pc.compare(FORMULA, data, list("cba"), family="binomial", n_resamples=39, rng=0)
    ranked, leads = results.summary().tables[:2]
    assert list(ranked.index) == list("abc") and list(leads.index) == ["a – b", "a – c"]
    reverse = results.differences.loc["b", "a"]
    assert leads.loc["a – b", ["low", "high"]].tolist() == [-reverse["high"], -reverse["low"]]
    alone = pc.logit(FORMULA, data).fit()
    expected = [alone.performance["auc"], alone.explained["prediction"], alone.partition["shared"]]
    assert ranked.loc["a", ["raw_auc", "alone", "shared"]].tolist() == pytest.approx(expected)
    assert len(results.summary(all_pairs=True).tables[1]) == 3


def test_compare_by_is_each_fits_own_by():
    data = sample()
    results = pc.compare(FORMULA, data, ["a", "b"], n_resamples=19, confidence_level=0.9)
    groups = results.by("sex")
    for name in "ab":
        alone = pc.ols(FORMULA, data.assign(pred=data[name])).fit().by("sex", confidence_level=0.9)
        pd.testing.assert_frame_equal(groups.to_frame().loc[name], alone.to_frame())
        assert groups.heterogeneity.loc[name, "pvalue"] == pytest.approx(alone.heterogeneity.pvalue)
    women = data[data["sex"] == "F"]
    correlation = groups.to_frame().loc[("b", "F"), "raw_correlation"]
    assert correlation == pytest.approx(women["b"].corr(women["y"]))
    stored = pickle.loads(pickle.dumps(results))
    assert stored._sections()[1].summary.title.startswith("Comparison by sex")
    with pytest.raises(pc.PredconfError, match="stored comparison"):
        stored.by("site")


def test_bias_test_gives_the_sizes_of_a_regression_on_the_outcome_and_the_term():
    data = sample("binomial")
    data["pred"] = data["c"] + data["y"] - data["age"] / 20 + (data["site"] == "site2")
    bias = pc.logit("y ~ pred + s(age) + site", data).fit().bias_test(199, rng=0)
    table, spread = bias.to_frame(), data["pred"].std()
    slope = smf.ols("pred ~ y + age", data).fit().params["age"] * data["age"].std() / spread
    levels = smf.ols("pred ~ 0 + site + y", data).fit().params[:-1] / spread
    assert table["effect"].tolist()[1:] == pytest.approx([slope, np.ptp(levels)], rel=0.003)
    assert table.loc["s(age)", "direction"] == "falls" and "falls by" in bias.summary().finding
    assert table.loc["site", "direction"].startswith("site2 above")


def test_by_attribute_and_bias_test_are_kept_for_the_report():
    results = pc.ols(FORMULA, sample()).fit()
    ran = [results.by("sex"), results.by("site"), results.attribute(), results.bias_test(19)]
    assert list(results._follow_ups.values()) == ran
    two_questions = ran[-1].summary().tables[0]
    assert two_questions["pvalue"].tolist() == [results.pvalue, ran[-1].pvalue]


def test_accuracy_is_the_share_that_each_model_classes_rightly():
    data = sample("binomial").assign(pred=lambda x: stats.norm.cdf(x["pred"]))
    results = pc.logit(FORMULA, data).fit()
    risks = [smf.logit(f, data).fit(disp=0).predict() for f in ("y ~ age + sex + site", FORMULA)]
    for threshold in (None, 0.3):
        table = results.metrics(0, threshold=threshold)
        ours = [*table.loc["accuracy", ["confounds", "full"]], table["prediction"]["raw_accuracy"]]
        right = [np.mean((x >= (threshold or 0.5)) == data["y"]) for x in (*risks, data["pred"])]
        assert ours == pytest.approx(right)
    data["y"] = pd.qcut(data["a"] + data["c"], 3, labels=False)
    classes = smf.mnlogit("y ~ age", data).fit(disp=0).predict().argmax(axis=1)
    table = pc.mnlogit("y ~ pred + age", data).fit().metrics(0)
    assert table.loc["accuracy", "confounds"] == pytest.approx(np.mean(classes == data["y"]))


def test_a_constant_outcome_with_no_intercept_points_to_clogit():
    with pytest.raises(pc.PredconfError, match=r"paired preferences.*clogit"):
        pc.logit("win ~ 0 + pred + age", sample().assign(win=1))
