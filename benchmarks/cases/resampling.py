"""Permutation tests, cross-validation and screening."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import predconf as pc
from benchmarks.case import Case, Peer
from benchmarks.data import cohort

CONFOUNDS = "bs(age, df=5) + site"
# Two sets of permutations give p-values that differ by their Monte Carlo error.
OF_9999 = 0.03


def weak_prediction(rows: int) -> pd.DataFrame:
    """So weak that its p-value is not the smallest possible, and so can be compared."""
    data = cohort(rows)
    data["pred"] = 0.05 * data["pred"] + np.random.default_rng(1).normal(size=rows)
    return data


def with_arrays(count: int, rows: int = 5000) -> dict[str, Any]:
    from patsy import dmatrix

    data = weak_prediction(rows)
    return {"data": data, "confounds": np.asarray(dmatrix(CONFOUNDS, data)), "count": count}


def permute(outcome: str, family: str, work: dict[str, Any]) -> dict[str, float]:
    results = pc.glm(f"{outcome} ~ pred + {CONFOUNDS}", work["data"], family=family).fit()
    test = results.permutation_test(work["count"], rng=0)
    return {"pvalue": test.pvalue, "statistic": test.statistic}


def _pvalue(observed: float, null: list[float]) -> float:
    return (1 + np.sum(np.abs(null) >= abs(observed))) / (1 + len(null))


def ols_loop(work: dict[str, Any]) -> dict[str, float]:
    import statsmodels.api as sm

    rng, y = np.random.default_rng(0), work["data"]["y"].to_numpy()
    X, reduced = (
        np.column_stack([work["confounds"], work["data"]["pred"]]),
        sm.OLS(y, work["confounds"]).fit(),
    )

    def t(outcome: np.ndarray) -> float:
        return sm.OLS(outcome, X).fit(cov_type="HC3").tvalues[-1]

    null = [t(reduced.fittedvalues + rng.permutation(reduced.resid)) for _ in range(work["count"])]
    return {"pvalue": _pvalue(t(y), null), "statistic": t(y)}


def logit_loop(work: dict[str, Any]) -> dict[str, float]:
    """Potter's test: shuffle the prediction's residual, and refit from a warm start."""
    import statsmodels.api as sm

    rng, y, confounds = np.random.default_rng(0), work["data"]["case"].to_numpy(), work["confounds"]
    residual = sm.OLS(work["data"]["pred"].to_numpy(), confounds).fit().resid
    start = np.append(sm.Logit(y, confounds).fit(disp=False).params, 0)

    def z(column: np.ndarray) -> float:
        model = sm.Logit(y, np.column_stack([confounds, column]), check_rank=False)
        return model.fit(start, disp=False).tvalues[-1]

    return {
        "pvalue": _pvalue(z(residual), [z(rng.permutation(residual)) for _ in range(work["count"])])
    }


def features(count: int) -> dict[str, Any]:
    data, X = cohort(500, sites=4), np.random.default_rng(1).normal(size=(500, 2000))
    X[:, :50] += 0.5 * data[["pred"]].to_numpy()
    return {"data": data, "X": X, "count": count}


def refit(work: dict[str, Any]) -> dict[str, float]:
    from sklearn.linear_model import Ridge

    data = work["data"]
    results = pc.cross_validate(Ridge(), work["X"], f"y ~ pred + {CONFOUNDS}", data)
    test = results.permutation_test(work["count"], rng=0)
    return {"error": np.mean((results.predictions - data["y"]) ** 2), "pvalue": test.pvalue}


def sklearn_refit(work: dict[str, Any]) -> dict[str, float]:
    """Its test is unadjusted, so only the cross-validated error can be compared."""
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import permutation_test_score

    options = {"n_permutations": work["count"], "scoring": "neg_mean_squared_error"}
    return {
        "error": -permutation_test_score(
            Ridge(), work["X"], work["data"]["y"].to_numpy(), **options
        )[0]
    }


def columns(width: int, count: int = 999) -> dict[str, Any]:
    rng, data = np.random.default_rng(1), cohort(1000)
    data["motion"] = rng.normal(size=1000)
    return {"data": data, "X": rng.normal(size=(1000, width)), "count": count}


def screen(work: dict[str, Any]) -> dict[str, Any]:
    formula = "y ~ pred + age + motion"
    table = pc.screen(formula, work["data"], work["X"], n_resamples=work["count"], rng=0).to_frame()
    return {"t": table["statistic"].to_numpy()}


def permuted_ols(work: dict[str, Any]) -> dict[str, Any]:
    from nilearn import mass_univariate

    data = work["data"]
    tested, confounds = data[["y"]].to_numpy(), data[["age", "motion"]].to_numpy()
    found = mass_univariate.permuted_ols(
        tested, work["X"], confounds, n_perm=work["count"], random_state=0, output_type="dict"
    )
    return {"t": found["t"][0]}


def bootstrap(work: dict[str, Any]) -> dict[str, float]:
    results = pc.ols(f"y ~ pred + {CONFOUNDS}", work["data"]).fit()
    return {"low": results.bootstrap(work["count"], rng=0).loc["prediction", "low"]}


ols, logit = partial(permute, "y", "gaussian"), partial(permute, "case", "binomial")
CASES = [
    Case(
        "ols",
        "9,999 permutations; 5,000 rows",
        with_arrays,
        ols,
        9999,
        20,
        [Peer("statsmodels loop", ols_loop, 30, atol=OF_9999)],
        12,
        1.5,
    ),
    Case(
        "logistic",
        "the same, logistic",
        with_arrays,
        logit,
        9999,
        20,
        [Peer("statsmodels loop", logit_loop, atol=OF_9999)],
    ),
    Case(
        "rows",
        "999 permutations; 20,000 rows",
        partial(with_arrays, 999),
        ols,
        20_000,
        500,
        growth=12,
    ),
    Case(
        "bootstrap",
        "199 bootstrap draws; 5,000 rows",
        with_arrays,
        bootstrap,
        199,
        20,
        growth=12,
        memory_growth=1.5,
    ),
    Case(
        "folds",
        "999 cross-validated permutations, ridge; 500 rows, 2,000 features",
        features,
        refit,
        999,
        3,
        [Peer("permutation_test_score", sklearn_refit, 100)],
        12,
        1.5,
    ),
    Case(
        "screen",
        "1,000 rows, 10,000 columns, 999 permutations",
        columns,
        screen,
        10_000,
        20,
        [Peer("nilearn permuted_ols", permuted_ols, 2, atol=1e-9)],
        12,
    ),
]
