"""Follow-up that is missing, or that differs between people, biases no result in silence."""

import numpy as np
import pandas as pd
import pytest

import predconf as pc


def cohort(rows=400, end=3.0):
    rng = np.random.default_rng(0)
    age, pred = rng.normal(size=(2, rows))
    death, lost = rng.exponential(np.exp(-0.6 * pred - 0.3 * age)), rng.uniform(0, end, rows)
    columns = {
        "age": age,
        "pred": pred,
        "time": np.minimum(death, lost),
        "dead": 1 * (death < lost),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    ("left", "kept"),
    [
        ("Surv(to_death, dead)", 0),
        ("Surv(to_death, dead == 1)", 30),
        ("Surv(to_death, !is.na(to_death))", 0),
        ("Surv(time, only_deaths)", 0),
    ],
)
def test_times_or_statuses_for_the_events_alone_are_refused(left, kept):
    data = cohort()
    data["to_death"] = data["time"].where((data["dead"] == 1) | (data.index < kept))
    data["only_deaths"] = data["dead"].where(data["dead"] == 1)
    with pytest.raises(pc.PredconfError, match="follow-up ended"):
        pc.coxph(f"{left} ~ pred + age", data)


@pytest.mark.parametrize("end", [3.0, 1e9])
def test_times_that_are_missing_at_random_are_dropped(end):
    data = cohort(end=end).assign(time=lambda x: x["time"].mask(x.index % 3 == 0))
    assert pc.coxph("Surv(time, dead) ~ pred + age", data).nobs == data["time"].count()


def test_rows_that_are_never_followed_to_the_horizon_are_flagged():
    data = cohort().assign(late=lambda x: x.index % 4 == 0)
    cut = data["late"] & (data["time"] > 0.3 + data.index / 2000)
    data.loc[cut, "time"], data.loc[cut, "dead"] = 0.3 + data.index[cut] / 2000, 0
    results = pc.coxph("Surv(time, dead) ~ pred + age + late", data).fit()
    with pytest.warns(pc.PredconfWarning, match=r"2\d% of the rows.*earlier horizon"):
        results.metrics(0, horizon=1)
    results.metrics(0, horizon=0.25)


@pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
def test_an_increment_over_time_and_folds_is_at_most_what_the_confounds_leave():
    age, own, noise, other = np.random.default_rng(0).normal(size=(4, 120)).cumsum(axis=1)
    data = pd.DataFrame(
        {"age": age, "pred": own, "other": own + other, "y": 3 * age + own + noise / 2}
    )
    options = {"time": np.arange(120), "folds": np.arange(120) // 30}
    results = pc.ols("y ~ pred + age", data).fit(**options)
    left = results.partition[["prediction", "unexplained"]].sum()
    compared = pc.compare(
        "y ~ pred + age", data, ["pred", "other"], n_resamples=99, rng=0, **options
    )
    for high in (
        results.bootstrap(99, rng=0)["high"]["prediction"],
        results.metrics(99, rng=0)["high"]["r2"],
        compared.to_frame()["high"]["pred"],
    ):
        assert results.partition["prediction"] < high <= left + 1e-12
