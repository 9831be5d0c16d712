"""Crossed groups and time, where they meet the checks and the follow-up analyses."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import predconf as pc


def series(seed, months=240):
    values = np.random.default_rng(seed).normal(size=(3, months + 100))
    y, pred, trend = (
        lfilter([1], [1, -r], x)[100:] for r, x in zip((0.9, 0.9, 0.98), values, strict=True)
    )
    return pd.DataFrame({"y": y, "pred": pred, "trend": trend, "month": range(months)})


def ratings():
    rng, (person, item) = np.random.default_rng(0), np.divmod(np.arange(30 * 8), 8)
    y, pred, age = rng.normal(size=(3, 8))[:, item] + rng.normal(size=(3, 240))
    return pd.DataFrame({"y": y + pred, "pred": pred, "age": age, "person": person, "item": item})


def flags(results):
    checks = results.diagnose()
    return list(checks.index[checks["flagged"]])


@pytest.mark.parametrize("far", [300, 3_000])
def test_a_far_row_neither_makes_nor_hides_dependence(far):
    rng, site = np.random.default_rng(0), np.arange(600) // 30
    y, noise = rng.normal(size=(2, 600))
    data = pd.DataFrame({"y": y + site % 3, "pred": y + noise + site % 3, "site": site})
    data.loc[100, "pred"] = far
    assert flags(pc.ols("y ~ pred + C(site)", data).fit()) == ["influence"]
    assert flags(pc.ols("y ~ pred", data).fit()) == ["influence", "dependence"]
