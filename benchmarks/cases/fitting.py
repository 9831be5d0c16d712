"""The partition and the test of one prediction, from a formula and a data frame."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import predconf as pc
from benchmarks.case import Case, Peer
from benchmarks.data import cohort

SPLINE = "bs(age, df=5) + site"
BASIS = [f"basis{place}" for place in range(5)]
OUTCOMES = {"gaussian": "y", "binomial": "case"}


def evaluate(family: str, confounds: str, data: pd.DataFrame) -> dict[str, Any]:
    res = pc.glm(f"{OUTCOMES[family]} ~ pred + {confounds}", data, family=family).fit()
    statistic = res.test("formula").statistic
    return {
        "partition": res.partition,
        "statistic": statistic**2 if family == "gaussian" else statistic,
    }


def _partition(null: float, confounds: float, alone: float, full: float) -> Any:
    return np.array([confounds - full, null - confounds - alone + full, alone - full, full]) / null


def _statsmodels(family: str, data: pd.DataFrame) -> dict[str, Any]:
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    # One fit is kept at a time, which is the kindest to its memory.
    def deviances(terms: str) -> tuple[float, float]:
        if family == "gaussian":
            fit = smf.ols(f"y ~ {terms}", data).fit()
            return fit.ssr, fit.scale
        return smf.glm(f"case ~ {terms}", data, family=sm.families.Binomial()).fit().deviance, 1

    (confounds, _), (alone, _), (full, scale) = map(deviances, (SPLINE, "pred", f"pred + {SPLINE}"))
    partition = _partition(_null_deviance(family, data), confounds, alone, full)
    return {"partition": partition, "statistic": (confounds - full) / scale}


def _null_deviance(family: str, data: pd.DataFrame) -> float:
    y = data[OUTCOMES[family]]
    return _deviance(family, y, np.full(len(y), y.mean()))


def _deviance(family: str, y: pd.Series, mean: Any) -> float:
    if family == "gaussian":
        return float(np.sum((y - mean) ** 2))
    return float(-2 * np.log(np.where(y, mean, 1 - mean)).sum())


def _spline_columns(data: pd.DataFrame) -> pd.DataFrame:
    """Made once for all three fits, by the quickest public means."""
    from scipy.interpolate import BSpline

    low, *inner, high = np.quantile(data["age"], [0, 1 / 3, 2 / 3, 1])
    basis = BSpline(np.r_[[low] * 4, inner, [high] * 4], np.eye(6)[:, 1:], 3)(data["age"])
    return data.join(pd.DataFrame(basis, columns=BASIS))


def _glum(data: pd.DataFrame) -> dict[str, Any]:
    from glum import GeneralizedLinearRegressor

    data, deviances = _spline_columns(data), []
    for names in ([*BASIS, "site"], ["pred"], ["pred", *BASIS, "site"]):
        model = GeneralizedLinearRegressor(family="binomial", drop_first=True)
        mean = model.fit(data[names], data["case"]).predict(data[names])
        deviances.append(_deviance("binomial", data["case"], mean))
    return {"partition": _partition(_null_deviance("binomial", data), *deviances)}


def _pyfixest(data: pd.DataFrame) -> dict[str, Any]:
    import pyfixest

    data, spline = _spline_columns(data), f"{' + '.join(BASIS)} | site"
    fits = (
        pyfixest.feols(f"y ~ {terms}", data, vcov="iid", copy_data=False, store_data=False)
        for terms in (spline, "pred", f"pred + {spline}")
    )
    deviances = [np.sum(fit.resid() ** 2) for fit in fits]
    return {"partition": _partition(_null_deviance("gaussian", data), *deviances)}


def _pygam(family: str, data: pd.DataFrame) -> dict[str, Any]:
    import pygam

    model = pygam.LinearGAM if family == "gaussian" else pygam.LogisticGAM
    X, y = data[["age", "pred"]].to_numpy(), data[OUTCOMES[family]]
    line = partial(pygam.l, 1, penalties=None)
    confounds = model(pygam.s(0)).gridsearch(X, y, progress=False)
    # The smoothness is searched for once, as predconf does.
    full = model(pygam.s(0, lam=confounds.lam[0][0]) + line()).fit(X, y)
    fits = (confounds, model(line()).fit(X, y), full)
    deviances = (_deviance(family, y, fit.predict_mu(X)) for fit in fits)
    return {"partition": _partition(_null_deviance(family, data), *deviances)}


def _r(family: str, confounds: str, fit: str, alone: str) -> str:
    outcome = OUTCOMES[family]
    return f"""
        library(splines); suppressMessages(library(mgcv))
        confounds <- deviance({fit.format(f"{outcome} ~ {confounds}")})
        full <- deviance({fit.format(f"{outcome} ~ pred + {confounds}")})
        alone <- deviance({alone.format(f"{outcome} ~ pred")})
        null <- sum({family}()$dev.resids(d${outcome}, rep(mean(d${outcome}), nrow(d)), 1))
        parts <- c(confounds - full, null - confounds - alone + full, alone - full, full)
        list(partition = parts / null)
    """


_R_FITS = {"gaussian": "lm({}, d)", "binomial": "glm({}, binomial, d)"}


def _parametric(name: str, family: str, fastest: Peer) -> Case:
    fit = _R_FITS[family]
    peers = [
        fastest,
        Peer("statsmodels", partial(_statsmodels, family), 8),
        Peer(f"R {fit.partition('(')[0]}", _r(family, SPLINE, fit, fit), 1),
    ]
    work = f"{family}; 1,000,000 rows, bs(age, df=5) and 20 sites"
    return Case(name, work, cohort, partial(evaluate, family, SPLINE), 1_000_000, 2_000, peers)


def _smooth(family: str) -> Case:
    bam = f"bam({{}}, {family}, d, discrete = TRUE)"
    code = _r(family, "s(age, bs = 'cr', k = 20)", bam, _R_FITS[family])
    peers = [
        Peer("pygam grid search", partial(_pygam, family), 20, atol=0.002),
        Peer("mgcv bam, discrete", code, 1, atol=0.002),
    ]
    run = partial(evaluate, family, "s(age)")
    work = f"{family}; 100,000 rows, s(age)"
    return Case(f"smooth-{family}", work, cohort, run, 100_000, 2_000, peers)


CASES = [
    _parametric("ols", "gaussian", Peer("pyfixest", _pyfixest, 6)),
    _parametric("logistic", "binomial", Peer("glum", _glum, 3, atol=1e-5)),
    _smooth("gaussian"),
    _smooth("binomial"),
]
