"""Times that meet the horizon."""

import re

import numpy as np
import pandas as pd
import pytest

import predconf as pc

FORMULA = "Surv(time, event) ~ pred + age"


@pytest.fixture(scope="module")
def years():
    rng = np.random.default_rng(0)
    age, own = rng.normal(size=(2, 200))
    death = np.ceil(rng.exponential(8 * np.exp(-(age + own) / 2)))
    end = rng.integers(2, 11, 200)
    risk = -np.expm1(-5 / 8 * np.exp((age + own) / 2))
    return pd.DataFrame(
        {"time": np.minimum(death, end), "event": death <= end, "age": age, "pred": risk}
    )


def test_a_time_that_rounding_puts_after_the_horizon_is_at_it(years):
    blurred = years.assign(time=years.time + 7e-15 * (years.index % 2))
    assert (blurred.time > 5).sum() > (years.time > 5).sum()
    exact, rounded = (pc.coxph(FORMULA, x).fit() for x in (years, blurred))
    for ask in (
        lambda x: x.metrics(horizon=5, n_resamples=0),
        lambda x: x.calibration(horizon=5).to_frame(),
        lambda x: x.predict(horizon=5).to_frame(),
    ):
        pd.testing.assert_frame_equal(ask(rounded), ask(exact))


def test_a_horizon_at_the_end_of_follow_up_names_one_that_works(years):
    results = pc.coxph(FORMULA, years).fit()
    with pytest.raises(pc.PredconfError, match="outlast") as error:
        results.metrics(horizon=10)
    advised = float(re.search(r"horizon=([\d.]+)\.$", str(error.value))[1])
    assert advised == 9.99
    assert results.metrics(horizon=advised, n_resamples=0).loc["auc", "full"] > 0.5
