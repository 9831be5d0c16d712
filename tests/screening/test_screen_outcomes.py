"""screen(outcomes=), its directions, and stored out-of-fold predictions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests

import predconf as pc
from predconf._core.parallel import stream

FORMULA = "y ~ pred + age + site"
NUMBERS = ["delta", "partial_corr", "statistic", "pvalue", "nobs"]
ROWS = 120


def sample():
    """Outcome a follows its prediction, b runs against it, and c has only the confound."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "age": rng.normal(size=ROWS),
            "site": np.resize(list("ABC"), ROWS),
            "set": np.arange(ROWS) // 4,
            "w": rng.integers(1, 4, ROWS),
            "died": rng.random(ROWS) < 0.8,
            "part": np.arange(ROWS) // 4 % 3,
        }
    )
    X, noise = rng.normal(size=(2, ROWS, 3))
    Y = X * [1, -1, 0] + noise + data[["age"]].to_numpy() / 2
    return data, pd.DataFrame(X, columns=list("abc")), pd.DataFrame(Y, columns=list("abc"))


def same(Y):
    return Y


def cases(Y):
    return 1.0 * (Y > 0)


def counts(Y):
    return np.floor(np.exp(Y / 2 + 1))


def grades(Y):
    return cases(Y) + (Y > 1)


def top_of_set(Y):
    return 1.0 * (Y.groupby(Y.index // 4).rank() > 2)


MODELS = {
    "plain": (FORMULA, same, {}, {}),
    "no confounds": ("y ~ pred", same, {}, {}),
    "weights": (FORMULA, same, {"weights": "w", "weight_type": "precision"}, {}),
    "frequencies": (FORMULA, same, {"weights": "w", "weight_type": "frequency"}, {}),
    "survey": (FORMULA, same, {"weights": "w", "weight_type": "sampling"}, {"groups": "set"}),
    "offset": (FORMULA, same, {"offset": "w"}, {}),
    "robust": (FORMULA, same, {}, {"cov_type": "HC3"}),
    "groups": (FORMULA, same, {}, {"groups": "set"}),
    "smooth": ("y ~ pred + s(age)", same, {}, {}),
    "transformed": ("log(y) ~ pred + age", np.exp, {}, {}),
    "binomial": (FORMULA, cases, {"family": "binomial"}, {}),
    "gamma": (FORMULA, np.exp, {"family": "gamma"}, {}),
    "negbin": (FORMULA, counts, {"family": "negbin"}, {}),
    "ordinal": (FORMULA, grades, {"family": "ordinal"}, {}),
    "cox": ("Surv(y, died) ~ pred + age", lambda Y: np.exp(-Y), {"family": "cox"}, {}),
    "clogit": ("y ~ pred + age + strata(set)", top_of_set, {"family": "clogit"}, {}),
}


def assert_single_calls(table, formula, data, X, Y, model, fit, one_sided=False):
    for name in Y:
        rows = data.assign(y=Y[name], pred=X[name] if X.ndim == 2 else X)
        expected = pc.glm(formula, rows, **model).fit(**fit).to_frame()[NUMBERS].iloc[0]
        if one_sided:
            half = expected["pvalue"] / 2
            expected["pvalue"] = half if expected["partial_corr"] > 0 else 1 - half
        assert_allclose(table.loc[name, NUMBERS].astype(float), expected.astype(float), rtol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_each_outcome_is_the_single_call_on_its_own_rows(name):
    formula, convert, model, fit = MODELS[name]
    fit = {**fit, "correct": False}
    data, X, Y = sample()
    Y = convert(Y)
    Y.loc[:15, "b"], X.loc[100:107, "c"], data.loc[50, "age"] = np.nan, np.nan, np.nan
    options = {"outcomes": Y, "n_resamples": 99, "rng": 0, **model, **fit}
    table = pc.screen(formula, data, X, alternative="greater", **options).to_frame()
    assert list(table["pvalue_fwer"] <= 0.05) == [True, False, False]
    assert table.loc["b", "pvalue_perm"] > 0.95
    assert_single_calls(table, formula, data, X, Y, model, fit, one_sided=True)
    assert "rows missing" in table.loc["b", "note"]


@pytest.mark.parametrize("gaps", [0, 30])
def test_one_prediction_serves_every_outcome(gaps):
    data, X, Y = sample()
    Y.iloc[:gaps, 0] = np.nan
    table = pc.screen(FORMULA, data, X["a"], outcomes=Y, n_resamples=99, rng=0).to_frame()
    assert_single_calls(table, FORMULA, data, X["a"], Y, {}, {})
    repeated = np.repeat(X[["a"]].to_numpy(), 3, axis=1) * [1, 2, 3]
    again = pc.screen(FORMULA, data, repeated, outcomes=Y, n_resamples=99, rng=0).to_frame()
    pd.testing.assert_frame_equal(table, again)
    by_name = pc.screen(FORMULA, data.join(Y).assign(score=X["a"]), "score", outcomes=list("abc"))
    assert_allclose(by_name.to_frame()["pvalue"], table["pvalue"])


@pytest.mark.filterwarnings("ignore:There are only")
@pytest.mark.parametrize("classes", [False, True])
def test_outcomes_without_a_direction_are_permuted(classes):
    data, X, Y = sample()
    formula, model = "y ~ bs(pred, df=3) + age", {}
    if classes:
        formula, Y, model = "y ~ pred + age", grades(Y), {"family": "multinomial"}
    table = pc.screen(formula, data, X, outcomes=Y, n_resamples=199, rng=0, **model).to_frame()
    assert_single_calls(table, formula, data, X, Y, model, {})
    assert list(table["pvalue_fwer"] <= 0.05) == [True, True, False]
    for options in ({}, {"n_resamples": 9}):
        with pytest.raises(pc.PredconfError, match="has no sign"):
            pc.screen(formula, data, X, outcomes=Y, alternative="less", **model, **options)


def test_the_permutations_of_a_wide_prediction_equal_a_loop():
    data, X, Y = sample()
    x, y, formula = X["c"].to_numpy(), Y["c"].to_numpy(), "y ~ pred + I(pred^2) + age"
    table = pc.screen(formula, data, x, outcomes=Y[["c"]], n_resamples=199, rng=0).to_frame()
    basis = np.linalg.qr(np.column_stack([np.ones(ROWS), data["age"]]))[0]
    left = np.eye(ROWS) - basis @ basis.T
    columns, errors = left @ np.column_stack([x, x**2]), left @ y
    inflated = errors / np.sqrt(left.diagonal())

    def form(columns, summed):
        score = summed @ columns
        return score @ np.linalg.solve(columns.T * inflated**2 @ columns, score)

    rng = stream(0, 0)
    signs = 2 * rng.integers(2, size=(199, ROWS)) - 1
    orders = rng.permuted(np.tile(np.arange(ROWS), (199, 1)), axis=1)
    nulls = [
        [form(columns[order], inflated) for order in orders],
        [form(columns, inflated * sign) for sign in signs],
    ]
    shuffled, flipped = (1 + (np.array(nulls) >= form(columns, errors)).sum(axis=1)) / 200
    assert_allclose(
        table.iloc[0][["pvalue_perm", "pvalue_fwer"]].tolist(), [shuffled, max(shuffled, flipped)]
    )


def test_a_bad_outcome_is_noted_and_spoils_no_other():
    data, X, Y = sample()
    bad = pd.DataFrame({"flat": 1.0, "empty": np.nan, "age": data["age"], "leak": X["a"]})
    options = {"n_resamples": 99, "rng": 0}
    table = pc.screen(FORMULA, data, X["a"], outcomes=bad.join(Y), **options).to_frame()
    assert table["pvalue"][:3].isna().all() and (table["note"][:4] != "").all()
    assert "leak" in table.loc["leak", "note"]
    clean = pc.screen(FORMULA, data, X["a"], outcomes=Y, **options).to_frame()
    assert_allclose(table[4:][[*NUMBERS, "pvalue_perm"]], clean[[*NUMBERS, "pvalue_perm"]])


@pytest.mark.parametrize("setting", ["many sites", "confounds of groups", "mostly missing"])
def test_the_permutations_of_outcomes_keep_their_level(setting):
    """Plain shuffles of the two residuals reject 8% to 18% in these."""
    rng, rates = np.random.default_rng(0), []
    runs, size = (5, 40) if setting == "confounds of groups" else (4, 500)
    for _ in range(runs):
        data, formula, fit = pd.DataFrame({"site": np.arange(80) // 4}), "y ~ pred", {}
        X, Y = rng.normal(size=(2, 80, size))
        if setting == "many sites":
            formula = "y ~ pred + C(site)"
        elif setting == "mostly missing":
            Y[14:, 1:] = np.nan
        else:
            data[list("abcdefgh")] = rng.normal(size=(20, 8))[data["site"]]
            X, Y = (x + 2 * rng.normal(size=(20, size))[data["site"]] for x in (X, Y))
            formula, fit = "y ~ pred + a + b + c + d + e + f + g + h", {"groups": "site"}
        table = pc.screen(formula, data, X, outcomes=Y, n_resamples=199, rng=rng, **fit).to_frame()
        rates.append((table["pvalue_perm"] <= 0.05).mean())
    assert 0.015 < np.mean(rates) < 0.05 + 2.5 * np.sqrt(0.05 * 0.95 / (runs * size))


def test_five_reversed_predictions_are_not_five_successes():
    data, X, Y = sample()
    data["y"] = Y["a"]
    backwards = np.random.default_rng(1).normal(size=(ROWS, 5)) / 4 - X[["a"]].to_numpy()
    found = {
        side: pc.screen(FORMULA, data, backwards, alternative=side, n_resamples=99, rng=0)
        for side in ("two-sided", "greater", "less")
    }
    assert "NEGATIVE in all" in str(found["two-sided"].summary()).replace("\n", " ")
    assert "0 of 5" in str(found["greater"].summary())
    both, greater, less = (x.to_frame() for x in found.values())
    assert (greater.filter(like="pvalue") > 0.99).all(axis=None)
    assert (less["pvalue_fwer"] == 0.01).all()
    assert_allclose(less["pvalue"], both["pvalue"] / 2)


@pytest.mark.parametrize("with_outcomes", [False, True])
@pytest.mark.parametrize("repeats", [None, "seed"])
@pytest.mark.parametrize(("side", "expect"), [(None, "positive"), ("less", "negative")])
@pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
def test_out_of_fold_columns_get_the_fold_test(with_outcomes, repeats, side, expect):
    data, X, Y = sample()
    Y = Y if with_outcomes else Y.assign(b=Y["a"], c=Y["a"])
    if repeats:
        data = pd.concat([data.assign(seed=x) for x in (0, 1)], ignore_index=True)
        X, Y = pd.concat([X, X + np.sin(7 * X)], ignore_index=True), Y.iloc[[*range(ROWS)] * 2]
        Y = Y.reset_index(drop=True)
    X.loc[:7, "c"] = np.nan
    fit = {"folds": "part", "repeats": repeats}
    given = {"outcomes": Y if with_outcomes else None, "alternative": side}
    table = pc.screen(FORMULA, data.assign(y=Y["a"]), X, **given, **fit).to_frame()
    assert_single_calls(table, FORMULA, data, X, Y, {}, fit | {"expect": expect})
    assert_allclose(table["pvalue_holm"], multipletests(table["pvalue"], method="holm")[1])


def test_mistakes_with_outcomes_are_named():
    data, X, Y = sample()
    for change, message in (
        ({"outcomes": Y[["a", "b"]]}, "3 predictions and 2 outcomes"),
        ({"outcomes": Y.to_numpy()[:100]}, r"120 rows.*\(100, 3\)"),
        ({"outcomes": Y[["b", "a", "c"]]}, "another order"),
        ({"folds": "part", "n_resamples": 9}, "only the one-sided fold test"),
        ({"alternative": "bigger"}, "alternative"),
        ({"outcomes": Y.mask(Y > 2), "missing": "raise"}, "missing values"),
    ):
        with pytest.raises(pc.PredconfError, match=message):
            pc.screen(FORMULA, data, X, **{"outcomes": Y} | change)


def test_a_screen_of_outcomes_survives_pickle():
    data, X, Y = sample()
    results = pc.screen(FORMULA, data, X, outcomes=Y, adjacency="sequence", n_resamples=19, rng=0)
    again = pickle.loads(pickle.dumps(results))
    pd.testing.assert_frame_equal(again.to_frame(), results.to_frame())
    assert str(again.summary()) == str(results.summary())
