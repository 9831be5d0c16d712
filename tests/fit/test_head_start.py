"""A fit to very many rows starts from a sample, and does not evaluate its last step."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import predconf as pc
from predconf._fit import head_start, irls
from predconf._outcomes import links

pytestmark = pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")


@pytest.mark.parametrize(
    ("formula", "model"),
    [
        ("case ~ pred + age + site", {"family": "binomial"}),
        ("case ~ pred + age + unsampled", {"family": "binomial", "link": "probit"}),
        ("count ~ pred + age + site", {"family": "negbin"}),
        ("outlying ~ pred + age", {"family": "poisson"}),
    ],
)
def test_the_fit_is_the_usual_one(monkeypatch, formula, model):
    rng, rows = np.random.default_rng(0), np.arange(5_000)
    pred, age = rng.normal(size=(2, len(rows)))
    mean = np.exp(0.3 * pred + 0.2 * age)
    data = pd.DataFrame(
        {"pred": pred, "age": age, "count": rng.negative_binomial(2, 2 / (2 + mean))}
    )
    data = data.assign(
        case=1 * (data["count"] > 0),
        site=np.where(rows % 170 == 1, "unsampled", "common"),
        unsampled=1.0 * (rows % 17 == 3),
        outlying=data["count"] + 500 * (rows == 1),
    )
    usual = pc.glm(formula, data, **model).fit()
    monkeypatch.setattr(irls, "_MANY_ROWS", 1_000)
    monkeypatch.setattr(head_start, "_ROWS_EACH", 20)
    sampled = pc.glm(formula, data, **model).fit()
    assert not np.array_equal(sampled.params, usual.params)
    assert np.all(np.abs(sampled.params - usual.params) < 2e-6 * usual.bse)
    assert_allclose(sampled.bse, usual.bse, rtol=2e-6)
    assert_allclose(sampled.partition, usual.partition, atol=1e-12)


@pytest.mark.parametrize(
    ("spread", "right"),
    [(1, 0.5), (5, 0.9), (300, 0.5), (300, 1.0)],
    ids=["usual", "steep", "products underflow", "all but perfect"],
)
def test_pooled_rows_have_the_deviance_of_single_ones(spread, right):
    rng = np.random.default_rng(0)
    eta = spread * rng.uniform(0.2, 1, (2, 8_192)) * (signs := rng.choice([-1, 1], 8_192))
    y = 1.0 * ((signs > 0) == (rng.random(8_192) < right))
    pooled = links.binary_logit_terms(y, eta, pooled=True)[0]
    assert (pooled.size < eta.size) == (spread < 300)
    expected = 2 * np.logaddexp(0, (1 - 2 * y) * eta).sum(axis=1)
    assert_allclose(pooled.sum(axis=1), expected, rtol=1e-13)
