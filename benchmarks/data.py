"""Simulated data that several groups of cases use."""

import numpy as np
import pandas as pd


def cohort(rows: int, sites: int = 20) -> pd.DataFrame:
    """Outcomes `y` and `case`, and a prediction `pred`, all of which follow `age` and `site`."""
    rng = np.random.default_rng(0)
    age, site = rng.uniform(20, 80, rows), rng.integers(sites, size=rows)
    confounding = np.sin(age / 10) + rng.normal(0, 0.5, sites)[site]
    signal = rng.normal(size=rows)
    eta = confounding + 0.3 * signal
    return pd.DataFrame(
        {
            "y": eta + rng.normal(size=rows),
            "case": (eta + rng.logistic(size=rows) > 0).astype(int),
            "pred": confounding + signal,
            "age": age,
            "site": pd.Categorical.from_codes(site, [f"s{x:04d}" for x in range(sites)]),
        }
    )


def clinical(rows: int, sites: int = 20) -> pd.DataFrame:
    """The cohort with a censored `time` to an `event`, in days, and a `grade` from 0 to 4."""
    data, rng = cohort(rows, sites), np.random.default_rng(1)
    event, censored = rng.exponential(np.exp(-data["y"] / 2)), rng.exponential(2, rows)
    return data.assign(
        time=np.ceil(365 * np.minimum(event, censored)),
        event=(event < censored).astype(int),
        grade=np.digitize(data["y"], [-1, -0.3, 0.3, 1]),
    )
