import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import predconf as pc
from predconf._core.parallel import stream
from predconf._fit.grouping import Grouping
from predconf._inference.resampling.shuffling import Shuffler

FORMULA = "y ~ pred + age + sex + site"


@pytest.fixture
def data():
    return pc.simulate.situation("unequal_variance", 80, effect=0.2, rng=0)


def confounds_of(data):
    return sm.add_constant(
        pd.get_dummies(data[["age", "sex", "site"]], drop_first=True, dtype=float)
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("squared", [False, True])
def test_null_distribution_equals_a_freedman_lane_loop(data, weighted, squared):
    data["w"] = np.linspace(0.5, 3, 80) if weighted else 1.0
    formula = FORMULA + " + I(pred**2)" * squared
    test = (
        pc.ols(formula, data, weights="w" if weighted else None).fit().permutation_test(25, rng=3)
    )

    root = np.sqrt(data["w"].to_numpy())
    confounds = confounds_of(data).to_numpy() * root[:, None]
    block = np.column_stack([data["pred"], data["pred"] ** 2][: 1 + squared]) * root[:, None]
    reduced = sm.OLS(data["y"].to_numpy() * root, confounds).fit()

    def statistic(residuals):
        full = sm.OLS(reduced.fittedvalues + residuals, np.hstack([confounds, block])).fit(
            cov_type="HC3"
        )
        contrast = np.eye(len(full.params))[-2:]
        return (
            full.wald_test(contrast, use_f=False, scalar=True).statistic
            if squared
            else full.tvalues[-1]
        )

    null = [statistic(reduced.resid[x]) for x in Shuffler(80, None, None).orders(stream(3, 0), 25)]
    assert test.statistic == pytest.approx(statistic(reduced.resid), rel=1e-8)
    assert test.null_distribution == pytest.approx(null, rel=1e-7)
    assert test.pvalue == (1 + np.sum(np.abs(null) >= abs(test.statistic))) / 26


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("groups", [None, "family"])
def test_a_glm_statistic_takes_its_variance_from_the_confound_model(family, squared, groups):
    data = pc.simulate.situation("families", family=family, effect=0.3, rng=0)
    results = pc.glm(FORMULA + " + I(pred**2)" * squared, data, family=family).fit()

    confounds = confounds_of(data).to_numpy()
    reduced = sm.GLM(data["y"], confounds, getattr(sm.families, family.title())()).fit(tol=1e-13)
    weights = reduced.family.variance(reduced.mu)
    block = [data["pred"], data["pred"] ** 2][: 1 + squared]
    terms = pd.DataFrame([sm.WLS(x, confounds, weights).fit().resid for x in block]).T
    terms = terms.mul(reduced.resid_response, axis=0)
    score = terms.sum().to_numpy()
    terms = terms.div(np.sqrt(1 - reduced.get_hat_matrix_diag()), axis=0)
    terms = (terms.groupby(data[groups]).sum() if groups else terms).to_numpy()
    square = score @ np.linalg.solve(terms.T @ terms, score)
    expected = square if squared else np.sign(score[0]) * np.sqrt(square)
    test = results.permutation_test(19, groups=groups, rng=0)
    assert test.statistic == pytest.approx(expected, rel=1e-6)


def test_a_strong_effect_has_the_smallest_p_and_an_interval():
    results = pc.ols(FORMULA, pc.simulate.situation("plain", effect=1, rng=0)).fit()
    test = results.permutation_test(99, rng=0)
    assert test.pvalue == 0.01
    assert test.pvalue_interval == pytest.approx((0, 1 - 0.025 ** (1 / 99)))
    assert results.permutation_test(99, alternative="greater", rng=0).pvalue == 0.01
    assert results.permutation_test(99, alternative="less", rng=0).pvalue == 1


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_one_seed_gives_one_result_for_any_number_of_jobs(family):
    data = pc.simulate.situation("smooth", family=family, rng=0)
    results = pc.glm("y ~ pred + s(age)", data, family=family).fit()
    serial = results.permutation_test(700, rng=1).null_distribution
    assert np.array_equal(serial, results.permutation_test(700, rng=1, n_jobs=2).null_distribution)
    assert not np.array_equal(serial, results.permutation_test(700, rng=2).null_distribution)
    assert serial.std() == pytest.approx(1, abs=0.12)


def test_the_stated_seed_repeats_an_unseeded_run(data):
    results = pc.ols(FORMULA, data).fit()
    first = results.permutation_test(50)
    assert np.array_equal(
        first.null_distribution, results.permutation_test(50, rng=first.seed).null_distribution
    )


def test_rows_stay_in_their_block_and_groups_stay_whole():
    rng = np.random.default_rng(0)
    family = rng.permutation(np.arange(60) // 3)
    site = family % 4
    orders = Shuffler(60, Grouping.of(site), Grouping.of(family)).orders(rng, 50)
    assert np.all(np.sort(orders) == np.arange(60))
    assert np.all(site[orders] == site)
    assert all(len(set(zip(family, family[order], strict=True))) == 20 for order in orders)
    assert np.mean(family[orders] != family) > 0.7


def test_groups_of_unequal_size_flip_as_wholes():
    family = np.repeat(np.arange(10), np.arange(1, 11))
    signs = Shuffler(55, None, Grouping.of(family)).rearrange(
        np.ones(55), np.random.default_rng(0), 40
    )
    assert set(signs.ravel()) == {-1, 1}
    assert np.all(signs == signs[:, np.searchsorted(family, family)])


def test_groups_default_to_the_fits_and_follow_dropped_rows():
    data = pc.simulate.situation("families", rng=0)
    data.loc[:3, "age"] = np.nan
    model = pc.ols("y ~ pred + age", data)
    default = model.fit(groups="family").permutation_test(99, rng=0)
    given = model.fit().permutation_test(99, groups=data["family"].to_numpy(), rng=0)
    assert np.array_equal(default.null_distribution, given.null_distribution)
    assert "49 whole groups" in default.method


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"blocks": np.arange(80)}, "nothing to shuffle"),
        ({"blocks": "y"}, "nothing to shuffle"),
        ({"blocks": "sight"}, "site"),
        ({"n_resamples": 0}, "n_resamples"),
        ({"n_resamples": 10**9}, "n_resamples"),
        ({"alternative": "up"}, "alternative"),
        ({"rng": "seed"}, "rng"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"groups": "sex"}, "too few"),
    ],
)
def test_bad_arguments_are_named(data, options, message):
    with pytest.raises(pc.PredconfError, match=message):
        pc.ols(FORMULA, data).fit().permutation_test(**options)


def test_blocks_that_hold_one_value_each_are_refused():
    data = pc.simulate.situation("plain", family="binomial", rng=0)
    with pytest.raises(pc.PredconfError, match="one value in each block"):
        pc.logit(FORMULA, data).fit().permutation_test(blocks="y")


def test_an_aliased_prediction_has_no_permutation_p(data):
    with pytest.warns(pc.PredconfWarning, match="function of the confounds"):
        test = pc.ols(FORMULA, data.assign(pred=data["age"] / 100)).fit().permutation_test(99)
    assert np.isnan(test.pvalue)
    assert "no test" in repr(test)


def test_unequal_variances_get_a_note_on_the_far_tail():
    results = pc.ols(FORMULA, pc.simulate.situation("unequal_variance", 600, rng=0)).fit()
    assert "variances are unequal" in repr(results.permutation_test(99, rng=0))
    assert "variances are unequal" not in repr(results.permutation_test(99, blocks="site", rng=0))


def test_widely_varying_working_weights_cost_no_power():
    rng = np.random.default_rng(0)
    age, own = rng.normal(size=(2, 2000))
    pred = age**3 + own / 2
    data = {"y": 3 * age + pred + rng.logistic(size=2000) > 0, "pred": pred, "age": age}
    assert pc.logit("y ~ pred + age", data).fit().permutation_test(999, rng=0).pvalue == 0.001
