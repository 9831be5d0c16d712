import numpy as np
import pandas as pd
import polars as pl
import pytest
from statsmodels.stats.multitest import multipletests

import predconf as pc
from predconf._core.parallel import stream
from predconf._screening import tables as screening

FORMULA = "y ~ pred + age + site"
NUMBERS = ["delta", "partial_corr", "statistic", "pvalue", "nobs"]


def sample(family="gaussian"):
    data = pc.simulate.situation("families", 160, family=family, effect=0.5, rng=0)
    columns = np.random.default_rng(1).normal(size=(160, 4)) + np.outer(
        data.pop("pred"), [1, -1, 0.2, 0]
    )
    return data, pd.DataFrame(columns, columns=list("abcd"))


@pytest.mark.parametrize(
    ("formula", "simulated", "options", "fit"),
    [
        (FORMULA, "gaussian", {}, {}),
        (FORMULA, "gaussian", {"weights": "motion"}, {"cov_type": "HC3"}),
        (FORMULA, "gaussian", {}, {"groups": "family"}),
        ("y ~ pred + s(age) + sex", "gaussian", {}, {}),
        ("y ~ bs(pred, df=3) + bs(age, df=5)", "gaussian", {}, {}),
        ("y ~ pred + s(age)", "binomial", {"family": "binomial"}, {}),
        (FORMULA, "poisson", {"family": "quasipoisson", "offset": "motion"}, {}),
        ("y ~ pred + s(age)", "poisson", {"family": "quasipoisson"}, {}),
        ("I(y > 0) ~ pred + age", "gaussian", {"family": "multinomial"}, {}),
    ],
)
def test_each_row_is_the_single_call(formula, simulated, options, fit):
    data, columns = sample(simulated)
    columns.loc[:19, "b"] = np.nan
    fit = {**fit, "correct": False}
    table = pc.screen(formula, data, columns, n_resamples=99, rng=0, **options, **fit).to_frame()
    for name in columns:
        single = pc.glm(formula, data.assign(pred=columns[name]), **options).fit(**fit)
        expected = single.to_frame()[NUMBERS].to_numpy(float)[0]
        assert table.loc[name, NUMBERS].to_numpy(float) == pytest.approx(
            expected, rel=1e-6, nan_ok=True
        )
        if name != "b":
            assert table.loc[name, "pvalue_perm"] == single.permutation_test(99, rng=0).pvalue
    assert table["pvalue_fdr"].to_numpy() == pytest.approx(
        multipletests(table["pvalue"], method="fdr_bh")[1]
    )
    assert (table["pvalue_fwer"] >= table["pvalue_perm"]).all()


def test_family_wise_p_values_equal_a_loop():
    data, columns = sample()
    table = pc.screen(FORMULA, data, columns, n_resamples=39, rng=4, correct=False).to_frame()
    confounds = np.column_stack([data["age"], pd.get_dummies(data["site"], dtype=float)])
    residual = data["y"].to_numpy() - confounds @ np.linalg.lstsq(confounds, data["y"])[0]

    # Each column's t is put on a common scale through its own degrees of freedom.
    dfs, fits = [], []
    for name in columns:
        full = np.column_stack([confounds, columns[name]])
        solved = np.linalg.pinv(full)
        shares = (solved[-1] / (1 - np.diag(full @ solved))) ** 2
        dfs.append(shares.sum() ** 2 / (shares @ shares) - 1)
        fits.append((solved[-1], full @ solved, shares))

    def sizes(y):
        squared_hc3_t = [
            (row @ y) ** 2 / (shares @ (y - hat @ y) ** 2) for row, hat, shares in fits
        ]
        return dfs * np.log1p(np.divide(squared_hc3_t, dfs))

    rng = stream(4, 0)
    shuffled = rng.permuted(np.tile(residual, (39, 1)), axis=1)
    flipped = residual * (2 * rng.integers(2, size=(39, 160)) - 1)
    largest = np.array([[sizes(y).max() for y in draws] for draws in (shuffled, flipped)])
    reached = (largest[..., None] >= sizes(residual)).sum(axis=1).max(axis=0)
    assert table["pvalue_fwer"].to_numpy() == pytest.approx((1 + reached) / 40)


def test_bad_columns_are_noted_and_spoil_no_other():
    data, columns = sample()
    bad = {
        "constant": 1.0,
        "function": data["age"] / 7,
        "infinite": np.inf,
        "no values": np.nan,
        "numeric": "word",
    }
    clean = pc.screen(FORMULA, data, columns, n_resamples=99, rng=0).to_frame()
    given = columns.assign(**bad)
    before = given.copy()
    table = pc.screen(FORMULA, data, given, n_resamples=99, rng=0).to_frame()
    pd.testing.assert_frame_equal(table.iloc[:4], clean)
    assert all(word in table.loc[word, "note"] for word in bad)
    assert table.iloc[4:].filter(like="pvalue").isna().all(axis=None)
    assert given.equals(before)


def test_batches_workers_and_containers_do_not_matter(monkeypatch):
    data, columns = sample()
    options = {"n_resamples": 99, "rng": 0, "blocks": "site"}
    expected = pc.screen(FORMULA, data, columns, **options).to_frame()
    monkeypatch.setattr(screening, "_CELLS", 200)
    for form in (list(columns), pl.from_pandas(columns), dict(columns.items()), columns.to_numpy()):
        table = pc.screen(
            "y ~ age + site", data.join(columns), form, n_jobs=2, **options
        ).to_frame()
        pd.testing.assert_frame_equal(table.set_axis(expected.index), expected)


def test_mistakes_are_named():
    data, columns = sample()
    for predictions, message in [
        (columns.to_numpy().T, "a row for each"),
        (["agee"], "age"),
        (columns[::-1], "order"),
    ]:
        with pytest.raises(pc.PredconfError, match=message):
            pc.screen(FORMULA, data, predictions)


def test_the_summary_flags_a_missed_curve():
    data = pc.simulate.situation("curve", 400, rng=0)
    assert "s(age)" in repr(
        pc.screen("y ~ pred + age + sex", data, ["pred", "motion"], correct=False)
    )


@pytest.mark.parametrize("sites", [1, 2])
def test_a_column_seen_at_few_sites_spoils_no_other(sites):
    rng = np.random.default_rng(0)
    site, (y, noise, other) = np.arange(400) % 20, rng.normal(size=(3, 400))
    columns = {"a": 0.4 * y + noise, "b": np.where(site < sites, other, np.nan)}
    results = pc.screen("y ~ pred", {"y": y}, columns, groups=site, n_resamples=199, rng=0)
    assert results.to_frame().loc["a", "pvalue_fwer"] <= 0.02
