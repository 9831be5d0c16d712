"""The measures with their intervals, and the report that holds them."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import expit

import predconf as pc
from benchmarks.case import Case, Peer
from benchmarks.data import clinical, cohort
from predconf._core.parallel import resolve_seed
from predconf._fit.grouping import Grouping
from predconf._inference.resampling import shortcuts
from predconf._inference.resampling.bootstrap import Resampler

DRAWS, FOR_OPTIMISM = 999, 100
LEFT = {"binomial": "case", "cox": "Surv(time, event)"}
TERMS = [f"x{place}" for place in range(12)]


def _metrics(data: pd.DataFrame) -> dict[str, Any]:
    table = pc.logit("case ~ pred + age + site", data).fit().metrics(DRAWS, rng=0)
    return {
        "gains": table.loc[["auc", "brier", "adjusted_auc"], ["gain", "low", "high"]].to_numpy()
    }


def _metrics_loop(data: pd.DataFrame) -> dict[str, Any]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score

    X = pd.get_dummies(data[["pred", "age", "site"]], drop_first=True).to_numpy(float)
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), data["case"].to_numpy()
    known, every = np.c_[np.ones(len(y)), X[:, 1:]], np.arange(len(y))
    models = [
        (LogisticRegression(C=np.inf, warm_start=True), np.array(columns, order="C"))
        for columns in (X[:, :1], X[:, 1:], X)
    ]

    def fitted(rows: Any) -> Any:
        """Every row's risk from each model, and what the controls' confounds leave of two."""
        etas = np.array([x.fit(z[rows], y[rows]).decision_function(z) for x, z in models])
        controls, eta = rows[y[rows] == 0], etas[::2].T
        return expit(etas), (eta - known @ np.linalg.lstsq(known[controls], eta[controls])[0]).T

    def gains(fit: Any, rows: Any) -> Any:
        risks, left = (x[:, rows] for x in fit)
        scores = [(roc_auc_score(y[rows], x), np.mean((y[rows] - x) ** 2)) for x in risks]
        adjusted = [roc_auc_score(y[rows], x) for x in left]
        return np.append(np.subtract(scores[2], scores[1]), adjusted[1] - 0.5)

    original, draws, losses = fitted(every), [], []
    estimate = gains(original, every)
    # predconf's own draws, so that the limits agree beyond their Monte Carlo error.
    resampler = Resampler(Grouping(every, len(y)))
    for batch in resampler.batches(DRAWS, resolve_seed(0), 2):
        for rows in (every.repeat(x.astype(int)) for x in resampler.counts(batch)):
            draws.append(gains(fit := fitted(rows), rows))
            if batch.indices.start < FOR_OPTIMISM:
                losses.append(draws[-1] - gains(fit, every) - gains(original, rows) + estimate)
    reach = np.quantile(draws, [0.025, 0.975], axis=0, method="weibull") - np.median(draws, axis=0)
    reach = np.sign(reach) * np.hypot(reach, 1.96 * np.std(losses, axis=0, ddof=1))
    return {"gains": np.c_[estimate, (estimate - np.mean(losses, axis=0) + reach).T]}


def _cox_metrics(data: pd.DataFrame) -> dict[str, Any]:
    table = pc.coxph("Surv(time, event) ~ pred + age + site", data).fit().metrics(DRAWS, rng=0)
    return {"concordance": table.loc["concordance"].to_numpy()}


def _without_shortcuts(data: pd.DataFrame) -> dict[str, Any]:
    with mock.patch.object(shortcuts, "_FEWEST_ROWS", np.inf):
        return _cox_metrics(data)


def _many_terms(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, len(TERMS))), columns=TERMS)
    eta = data[TERMS[:4]].sum(axis=1) / 3 + rng.normal(0, 0.4, rows)
    death, lost = rng.exponential(np.exp(-eta)), rng.uniform(0, 3, rows)
    outcomes = {"case": rng.random(rows) < expit(eta), "event": death < lost}
    return data.assign(pred=eta, time=np.minimum(death, lost), **outcomes)


def _report(family: str, data: pd.DataFrame) -> dict[str, Any]:
    results = pc.glm(f"{LEFT[family]} ~ pred + {' + '.join(TERMS)}", data, family=family).fit()
    with TemporaryDirectory() as folder:
        results.report(path := Path(folder, "report.html"))
        assert "gain less optimism" in path.read_text("utf-8")
    return {"partition": results.partition}


CASES = [
    Case(
        "binary",
        "metrics() with 999 draws; 10,000 binary rows, age and 20 sites",
        cohort,
        _metrics,
        10_000,
        300,
        [Peer("scikit-learn loop", _metrics_loop, 25, atol=2e-4)],
    ),
    Case(
        "cox",
        "metrics() with 999 draws; Cox, 8,000 rows, age and 50 sites",
        partial(clinical, sites=50),
        _cox_metrics,
        8_000,
        1_000,
        # A limit's Monte Carlo error is about 2e-4 here.
        [Peer("every draw fitted and sorted", _without_shortcuts, atol=2e-4)],
        seconds=10,
    ),
    *(
        Case(
            f"report-{family}",
            f"the full report with its intervals; {family}, 10,000 rows and 13 terms",
            _many_terms,
            partial(_report, family),
            10_000,
            200,
            seconds=15,
        )
        for family in LEFT
    ),
]
