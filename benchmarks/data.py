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
