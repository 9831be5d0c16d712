"""A batch of resamples, refitted from the fit, against each resample fitted from scratch."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import predconf as pc
from predconf._fit.irls import fit_glm

LEFT = {
    "binomial": "case",
    "poisson": "grade",
    "cox": "Surv(time, case)",
    "ordinal": "grade",
    "multinomial": "grade",
}


def cohort(rows):
    rng = np.random.default_rng(rows)
    pred, age, noise = rng.normal(size=(3, rows))
    y = 0.5 * (pred + age) + noise
    data = pd.DataFrame({"pred": pred, "age": age, "site": np.resize(list("abcd"), rows)})
    time = rng.exponential(np.exp(-y / 2)).round(2) + 0.01
    return data.assign(case=1 * (y > 0), grade=np.digitize(y, [-0.6, 0.6]), time=time)


# With few rows the fit's curvature does not suit a draw, and Newton's steps take over.
@pytest.mark.filterwarnings("ignore:There are only")
@pytest.mark.parametrize("rows", [80, 2000])
@pytest.mark.parametrize("family", LEFT)
def test_each_draw_reaches_its_own_optimum(family, rows):
    model = pc.glm(f"{LEFT[family]} ~ pred + age + site", cohort(rows), family=family)
    fit = model.fit()._analysis.first.full
    counts = np.random.default_rng(0).multinomial(rows, np.full(rows, 1 / rows), 6)
    counts = fit.outcome.per_row(1.0 * counts)
    refit = fit.refit(counts)
    assert refit.converged.all()
    exact = [fit_glm(fit.space, fit.outcome.repeated(x), refit.penalty) for x in counts]
    assert_allclose(refit.deviance, [x.deviance for x in exact], atol=1e-6, rtol=0)
    errors = np.sqrt([x.column_covariance[-1, -1] for x in exact])
    assert np.all(np.abs(refit.coef[:, -1] - [x.coef[-1] for x in exact]) < 1e-3 * errors)
    assert_allclose(refit.eta, fit.space.predict(refit.coef), atol=1e-10)
