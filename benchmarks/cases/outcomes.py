"""Outcomes beyond the GLM. Each peer fits the three models that the partition needs."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

import predconf as pc
from benchmarks.case import Case, Peer, Run
from benchmarks.data import clinical

CONFOUNDS = "age + site"


def _competing(rows: int) -> pd.DataFrame:
    data = clinical(rows)
    other = np.random.default_rng(2).random(rows) < 0.5
    return data.assign(status=data["event"] * (1 + other))


def _competing_ratio(family: str, data: pd.DataFrame) -> dict[str, Any]:
    formula = f"Surv(time, status) ~ pred + {CONFOUNDS}"
    results = pc.glm(formula, data, family=family, cause=1).fit()
    return {f"{family} statistic": results.test("formula").statistic, "rows": results.nobs}


def _cause_specific(data: pd.DataFrame) -> dict[str, Any]:
    return {"rows": _competing_ratio("cox", data)["rows"]}


def _finegray(data: pd.DataFrame) -> dict[str, Any]:
    results = pc.finegray("Surv(time, status) ~ pred + age", data, cause=1).fit()
    names = ["pred", "age"]
    return {
        "params": results.params[names],
        "bse": results.bse[names],
        "p": results.test("formula").pvalue,
    }


_CRR = """
    suppressMessages(library(cmprsk))
    fit <- crr(d$time, d$status, cbind(d$pred, d$age))
    list(params = unname(fit$coef), bse = sqrt(diag(fit$var)))
"""


def _ratio(family: str, formula: str, data: pd.DataFrame) -> dict[str, Any]:
    results = pc.glm(formula, data, family=family).fit()
    return {"statistic": results.test("formula").statistic, "partition": results.partition}


def _r(library: str, fit: str, confounds: str = CONFOUNDS, pred: str = "'pred'") -> str:
    return f"""
        suppressMessages(library({library}))
        terms <- list('{confounds}', {pred}, c({pred}, '{confounds}'))
        fits <- sapply(terms, function(x) as.numeric(logLik(suppressWarnings({fit}))))
        list(statistic = 2 * (fits[3] - fits[1]))
    """


def _lifelines(data: pd.DataFrame) -> dict[str, Any]:
    from lifelines import CoxPHFitter

    confounds, _, full = (
        CoxPHFitter().fit(data, "time", "event", formula=terms).log_likelihood_
        for terms in (CONFOUNDS, "pred", f"pred + {CONFOUNDS}")
    )
    return {"statistic": 2 * (full - confounds)}


def _classes(count: int, rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    age, sex = rng.normal(size=rows), rng.integers(2, size=rows)
    scores = np.outer(age, rng.normal(0, 0.5, count)) + rng.normal(size=(rows, count))
    label = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    data = pd.DataFrame(softmax(scores + rng.normal(0, 0.5, scores.shape), axis=1)).add_prefix("p")
    return data.assign(label=[f"c{x:02d}" for x in label], age=age, sex=sex)


def _fit_classes(data: pd.DataFrame, confounds: str = "age + sex", **options: Any) -> Any:
    names = [name for name in data if name.startswith("p")]
    formula = f"label ~ {' + '.join(names)} + {confounds}"
    return pc.mnlogit(formula, data, prediction=names).fit(**options)


def _multinomial(data: pd.DataFrame, **options: Any) -> dict[str, Any]:
    results = _fit_classes(data, **options)
    return {"statistic": results.test("formula").statistic, "partition": results.partition}


def _permuted_classes(data: pd.DataFrame) -> dict[str, Any]:
    return {"statistic": _fit_classes(data).permutation_test(19, rng=0).statistic}


def _thirty_classes(name: str, work: str, run: Run, seconds: float | None) -> Case:
    plain = _multinomial_case(30, 1)
    name, work = f"{plain.name}-{name}", f"{plain.work}; {work}"
    return replace(plain, name=name, work=work, run=run, peers=(), seconds=seconds, gigabytes=1.5)


def _sites_case(family: str, left: str) -> Case:
    run = partial(_ratio, family, f"{left} ~ pred + {CONFOUNDS}")
    work = "8,000 rows; from 50 sites"
    return Case(f"sites-{family}", work, partial(clinical, 8_000), run, 50, 40, growth=3)


def _multinomial_case(count: int, speedup: float) -> Case:
    # The probabilities sum to 1, so the first adds nothing. By default multinom stops too early.
    fit = "multinom(reformulate(x, 'label'), d, trace = FALSE, maxit = 5000, MaxNWts = 9999)"
    code = _r("nnet", fit, "age + sex", "grep('^p', names(d), value = TRUE)[-1]")
    return Case(
        f"classes-{count}",
        f"mnlogit; 6,000 rows, {count} classes and their probabilities",
        lambda rows: _classes(count if rows > 500 else 3, rows),
        _multinomial,
        6_000,
        500,
        [Peer("nnet::multinom", code, speedup, rtol=1e-3)],
        gigabytes=2,
    )


_COX = partial(_ratio, "cox", f"Surv(time, event) ~ pred + {CONFOUNDS}")
CASES = [
    Case(
        "cox",
        "100,000 rows with ties, age and 20 sites",
        clinical,
        _COX,
        100_000,
        2_000,
        [
            Peer(
                "survival::coxph",
                _r("survival", "coxph(reformulate(x, 'Surv(time, event)'), d)"),
                8,
            ),
            Peer("lifelines", _lifelines, 8),
        ],
    ),
    Case(
        "cox-biobank",
        "the same with 1,000,000 rows",
        clinical,
        _COX,
        1_000_000,
        2_000,
        gigabytes=1,
    ),
    Case(
        "finegray",
        "10,000 rows with ties and age; the peer fits the full model alone",
        _competing,
        _finegray,
        10_000,
        500,
        [Peer("cmprsk::crr", _CRR, 50, rtol=1e-4)],
    ),
    Case(
        "finegray-biobank",
        "1,000,000 rows, age and 20 sites, in at most twice the time and memory of Cox",
        _competing,
        partial(_competing_ratio, "finegray"),
        1_000_000,
        2_000,
        [Peer("predconf's coxph", _cause_specific, 0.5, 0.5)],
    ),
    Case(
        "ordinal",
        "100,000 rows, 5 grades, age and 20 sites",
        clinical,
        partial(_ratio, "ordinal", f"grade ~ pred + {CONFOUNDS}"),
        100_000,
        2_000,
        [
            Peer(
                "ordinal::clm", _r("ordinal", "clm(reformulate(x, 'ordered(grade)'), data = d)"), 15
            )
        ],
    ),
    _multinomial_case(15, 3),
    _multinomial_case(30, 1),
    _thirty_classes("robust", "HC3", partial(_multinomial, cov_type="HC3"), 10),
    _thirty_classes("smooth", "s(age)", partial(_multinomial, confounds="s(age) + sex"), 30),
    _thirty_classes("permuted", "19 permutations", _permuted_classes, None),
    _multinomial_case(50, 1),
    _sites_case("cox", "Surv(time, event)"),
    _sites_case("ordinal", "grade"),
    _sites_case("multinomial", "grade"),
]
