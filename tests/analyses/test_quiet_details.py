"""A slip in any of these details would change a published number, and give no other sign."""

import numpy as np
import pytest
import statsmodels.api as sm
from confounded import stacked, steps, table
from scipy import stats

import predconf as pc
from predconf._core.parallel import stream

FORMULA = "y ~ pred + a + b + c"
TERMS = ["pred", "a", "b", "c"]


def least_squares(data, terms=TERMS):
    return sm.OLS(data["y"], sm.add_constant(data[terms])).fit()


def test_the_upper_limit_allows_for_the_information_that_imputations_lack():
    """Half of the outcomes are missing. The root of a small increment is a slope, rescaled."""
    data, rng, count = table(nobs=400, effect=0.2), np.random.default_rng(1), 20
    observed = least_squares(data[:200])
    missing = sm.add_constant(data[TERMS])[200:]
    each = []
    for coef in rng.multivariate_normal(observed.params, observed.cov_params(), count):
        drawn = rng.normal(missing @ coef, np.sqrt(observed.scale))
        each.append(data.assign(y=[*data["y"][:200], *drawn]))

    fits = [least_squares(rows) for rows in each]
    within = np.mean([fit.bse["pred"] ** 2 for fit in fits])
    between = (1 + 1 / count) * np.var([fit.params["pred"] for fit in fits], ddof=1)
    assert between > within / 2
    df = (count - 1) * (1 + within / between) ** 2
    own_squares = least_squares(data.assign(y=data["pred"]), TERMS[1:]).ssr
    scale = np.sqrt(own_squares / np.mean([fit.centered_tss for fit in fits]))
    margin = stats.t.ppf(0.975, df) * np.sqrt(within + between) * scale

    conclusion = pc.pool(pc.ols(FORMULA, rows).fit(correct=False) for rows in each).conclusion
    assert conclusion.high**0.5 - conclusion.increment**0.5 == pytest.approx(margin, rel=0.1)


def folds_with_a_weak_effect():
    """The fold test is one-sided, so it gives a weak effect the smaller p-value."""
    return table(effect=0.08).assign(fold=np.arange(200) % 5), {"folds": "fold"}


def families_with_a_clear_effect():
    """The noise is largest where the prediction says least, so clustered errors are smaller."""
    data, rng, family = table(nobs=400), np.random.default_rng(1), np.arange(400) // 4
    own, noise = rng.normal(size=(2, 100))[:, family] + rng.normal(size=(2, 400))
    y = data["a"] + 0.1 * own + noise * np.exp(-(own**2))
    return data.assign(y=y, pred=own, family=family), {"groups": "family"}


@pytest.mark.parametrize(
    "step, make",
    [("guessed_folds", folds_with_a_weak_effect), ("guessed_groups", families_with_a_clear_effect)],
)
def test_a_guess_never_lowers_the_p_value(step, make):
    data, named = make()
    model = pc.ols(FORMULA, data)
    results = model.fit()
    as_typed = least_squares(data).pvalues["pred"]
    assert steps(results) == [step] and model.fit(**named).test("formula").pvalue < as_typed
    assert results.pvalue == pytest.approx(as_typed, rel=1e-6, abs=0)


def test_a_difference_restores_its_error_as_it_does_its_estimate():
    """A learned shape leaves only a share of an increment, and so of each resampled one."""
    data = table("unnamed", 600, effect=0.6).assign(idle=np.random.default_rng(1).normal(size=600))
    results = pc.ols(FORMULA, data).fit()
    kept = results.corrected.partition["prediction"] / results.increment
    assert steps(results) == ["learned_shape"] and kept < 0.8
    corrected = results.corrected.to_statsmodels().model
    data["shape"] = corrected.exog[:, corrected.exog_names.index(".learned_shape")]

    def increment(rows, prediction, confounds):
        full, reduced = (least_squares(rows, x) for x in ([prediction, *confounds], confounds))
        return full.rsquared - reduced.rsquared

    def difference(rows):
        restored = increment(rows, "pred", ["a", "b", "c", "shape"]) / kept
        return restored - increment(rows, "idle", ["a", "b", "c"])

    draws = np.array([difference(data.iloc[x]) for x in stream(2, 0).integers(600, size=(39, 600))])
    largest = np.sort(np.abs(stats.zscore(draws)))[37]
    margin = stats.t.isf(stats.norm.sf(largest), 599) * np.sqrt(600 / 599) * draws.std()
    found = pc.compare(FORMULA, data, ["pred", "idle"], n_resamples=39, rng=2).differences.iloc[0]
    # The shape may have taken too much: a quarter of the loss, on the scale of roots.
    root, before = np.sqrt([results.increment, increment(data, "pred", ["a", "b", "c"])])
    shortfall = (root + (before - root) / 4) ** 2 - root**2
    expected = difference(data) + np.array([0, -margin, margin + shortfall])
    assert found[["estimate", "low", "high"]].tolist() == pytest.approx(expected)


def test_a_finding_that_is_checked_by_itself_still_counts_as_one_of_many():
    """Its own test was not among the permutations, so Bonferroni's rule must stand in."""
    data = table("unnamed", 400).drop(columns="pred")
    shape = 1.5 * np.tanh(3 * data[["a", "b", "c"]].to_numpy().prod(axis=1, keepdims=True))
    columns = shape + np.random.default_rng(1).normal(size=(400, 6))
    found = pc.screen(FORMULA, data, columns, n_resamples=99, rng=0).to_frame()
    checked = found[found["corrected_for"].str.contains("its own shape")]
    assert len(checked) > 1 and (checked["status"] == "explained").all()
    bonferroni = np.minimum(6 * checked["pvalue"], 1)
    assert checked["pvalue_fwer"].tolist() == pytest.approx(bonferroni.tolist())


def test_joint_tests_of_imputations_under_folds_are_pooled_by_d2():
    """The rule is that of Li, Meng, Raghunathan and Rubin (1991), for 3 sets and 2 columns."""
    data = stacked(table(nobs=120, effect=0.3).assign(y=lambda x: x["y"] - x["a"] / 4))
    each = [least_squares(rows).f_test("a = 0, b = 0") for _, rows in data.groupby("imputation")]
    squares = stats.chi2.isf([test.pvalue for test in each], 2)
    increase = (1 + 1 / 3) * np.var(np.sqrt(squares), ddof=1)
    statistic = (squares.mean() / 2 - (3 + 1) / (3 - 1) * increase) / (1 + increase)
    df = 2 ** (-3 / 3) * (3 - 1) * (1 + 1 / increase) ** 2

    results = pc.ols(FORMULA, data).fit(imputations="imputation", folds=True, correct=False)
    test = results.wald_test("a = 0, b = 0")
    expected = [statistic, 2, df, stats.f.sf(statistic, 2, df)]
    assert [test.statistic, *test.df, test.pvalue] == pytest.approx(expected, rel=1e-6, abs=0)
