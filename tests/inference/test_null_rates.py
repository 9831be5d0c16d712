"""Quick simulations of a true null. Each band is the 99.9% range of a test that is exact."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import predconf as pc


def assert_uniform(pvalues):
    for level in (0.05, 0.5):
        low, high = stats.binom.interval(0.999, len(pvalues), level)
        assert low <= np.sum(np.array(pvalues) < level) <= high
    assert stats.kstest(pvalues, "uniform").pvalue > 0.001
    assert not np.isnan(pvalues).any()


def outcome(rng, family, eta):
    return eta + rng.normal(size=len(eta)) if family == "gaussian" else rng.binomial(1, expit(eta))


@pytest.mark.parametrize(
    "family, terms", [("gaussian", "s(age)"), ("binomial", "s(age)"), ("gaussian", "s(age) + s(z)")]
)
def test_prediction_that_follows_a_smooth_confound(family, terms):
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(150):
        age, z = rng.random((2, 300))
        curve = np.sin(2 * np.pi * age) + np.cos(2 * np.pi * z) * ("z" in terms)
        data = {"y": outcome(rng, family, curve), "age": age, "z": z}
        data["pred"] = curve + 0.2 * rng.normal(size=300)
        pvalues.append(pc.glm(f"y ~ pred + {terms}", data, family=family).fit().test().pvalue)
    assert_uniform(pvalues)


def test_prediction_that_follows_many_random_intercepts():
    rng, pvalues, site = np.random.default_rng(0), [], np.arange(300) // 3
    for _ in range(150):
        y, pred = 0.7 * rng.normal(size=100)[site] + rng.normal(size=(2, 300))
        res = pc.ols("y ~ pred + s(site, bs='re')", {"y": y, "pred": pred, "site": site}).fit()
        pvalues.append(res.test().pvalue)
    assert_uniform(pvalues)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_twenty_unequal_clusters(family):
    rng, pvalues = np.random.default_rng(0), []
    cluster = np.repeat(np.arange(20), np.arange(5, 45, 2))
    for _ in range(200):
        shared, pred = rng.normal(size=(2, 20))[:, cluster]
        age, noise = rng.normal(size=(2, len(cluster)))
        data = {"y": outcome(rng, family, shared + age / 2), "pred": pred + age + noise, "age": age}
        res = pc.glm("y ~ pred + age", data, family=family).fit(groups=cluster)
        pvalues.append(res.test().pvalue)
    assert_uniform(pvalues)
