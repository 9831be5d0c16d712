"""One result of each kind. Run this to store them in the current format, until it is released:

python tests/storage/stored_results.py
"""

import gzip
import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from flagged_results import FORMULA as OF_NULL_TABLES
from flagged_results import null_tables
from sklearn.linear_model import Ridge

import predconf as pc
from predconf._storage import FORMAT

HERE = Path(__file__).parent
FORMULA = "y ~ pred + age + site"


def cohort():
    rng, n = np.random.default_rng(0), 96
    age, own, site = rng.uniform(20, 80, n), rng.normal(size=n), np.arange(n) % 3
    y = age / 30 + own + rng.normal(size=n)
    columns = {"y": y, "pred": age / 30 + own, "other": own + rng.normal(size=n), "age": age}
    columns |= {"site": np.array(list("abc"))[site], "batch": np.arange(n) % 4, "w": 1.0 + site}
    columns |= {"case": y > np.median(y), "grade": np.digitize(y, [1, 2.2]), "time": np.exp(-y / 2)}
    columns |= {"event": rng.random(n) < 0.8, "count": rng.poisson(np.exp(y / 2))}
    columns |= {"set": np.arange(n) // 4, "patient": [f"PATIENT-{x}" for x in range(n)]}
    data = pd.DataFrame(columns).round(4)
    return data.assign(family="PATIENT-kin-" + (data["set"]).astype(str)).set_index(data["patient"])


def corrected_kinds():
    """Return results whose conclusion needed a correction. `CORRECTIONS` says which."""
    data, tables = cohort(), null_tables()
    shape = tables["shape"]
    rounded = pd.concat([shape.assign(m=1), shape.assign(m=2, age=shape["age"].round(1))])
    families = tables["grouping"].assign(kin=lambda x: "PATIENT-kin-" + x["kin"].astype(str))
    squares = shape[["age", "dose"]] ** 2
    return {
        "guessed groups": pc.ols(OF_NULL_TABLES, families).fit(),
        "guessed folds": pc.ols(OF_NULL_TABLES, tables["folds"]).fit(),
        "guessed imputations": pc.ols(OF_NULL_TABLES, tables["imputations"]).fit(),
        "learned shape": pc.ols(OF_NULL_TABLES, shape).fit(),
        "training": pc.ols(FORMULA, data[:60], training=data[60:]).fit(),
        "permuted": pc.logit("pred > 2 ~ pred + age", data).fit(),
        "corrected imputations": pc.ols(OF_NULL_TABLES, rounded).fit(imputations="m"),
        "corrected cross_validate": pc.cross_validate(
            Ridge(), squares, OF_NULL_TABLES, shape.drop(columns="pred")
        ),
        "not corrected": pc.ols(OF_NULL_TABLES, shape).fit(correct=False),
    }


CORRECTIONS = {
    "guessed groups": "guessed_groups",
    "guessed folds": "guessed_folds",
    "guessed imputations": "pooled_imputations",
    "learned shape": "learned_shape",
    "training": "added_training",
    "permuted": "permutation_test",
    "corrected imputations": "learned_shape",
    "corrected cross_validate": "added_curve",
}


def every_kind():
    data = cohort()
    X = np.c_[data[["pred", "other"]], np.random.default_rng(1).normal(size=(len(data), 2))]
    fit, seeded = pc.ols(FORMULA, data).fit(), {"n_resamples": 19, "rng": 0}
    shaped = "y ~ pred + bs(age, df=4) + scale(other) + C(site) + s(w, k=3)"
    weighted = pc.ols(FORMULA, data, weights="w", weight_type="sampling")
    crossed = pc.cross_validate(
        Ridge(), pd.DataFrame(X, data.index), FORMULA, data, cv=3, groups="family"
    )
    crossed.permutation_test(**seeded)
    highest = data["y"] == data.groupby("set")["y"].transform("max")
    labelled = (X, list("aabb"), FORMULA, data)
    competing = "Surv(time, status) ~ pred + age"
    ended = data.assign(status=data["event"] * (1 + data["batch"] // 3))
    stacked = pd.concat([data.assign(m=1), data.assign(m=2, age=data["age"].round())])
    kinds = {
        "model": pc.ols(FORMULA, data),
        "ols": fit,
        "terms": pc.ols(shaped, data).fit("HC3"),
        "clustered": pc.ols(FORMULA, data).fit(groups="family"),
        "crossed": pc.ols(FORMULA, data).fit(groups=["family", np.arange(len(data)) % 16]),
        "serial": pc.ols(FORMULA, data).fit(time="set"),
        "clustered cox": pc.coxph("Surv(time, event) ~ pred", data).fit(groups="family"),
        "imputations": pc.ols(FORMULA, stacked).fit(imputations="m"),
        "folds": pc.ols(FORMULA, data).fit(folds="batch"),
        "left out": pc.ols(FORMULA, data).fit(folds="patient"),
        "survey": weighted.fit(groups="family"),
        "frequency": pc.ols(FORMULA, data, weights="w", weight_type="frequency").fit(),
        "logit": pc.logit("case ~ pred + age", data).fit(),
        "negbin": pc.glm("count ~ pred + age", data, family="negbin").fit(),
        "mnlogit": pc.mnlogit("grade ~ pred + age", data).fit(),
        "ordinal": pc.ordinal("grade ~ pred + age", data).fit(),
        "cox": pc.coxph("Surv(time, event) ~ pred + age + strata(site)", data).fit(),
        "cause-specific": pc.coxph(competing, ended, cause=1).fit(),
        "finegray": pc.finegray(competing, ended, cause=1).fit(),
        "clogit": pc.clogit("case ~ pred + age + strata(set)", data.assign(case=highest)).fit(),
        "test": fit.test(),
        "summary": fit.summary(),
        "permutation": fit.permutation_test(**seeded),
        "attribute": fit.attribute(),
        "by": fit.by("site"),
        "meta": fit.meta("site"),
        "bias": fit.bias_test(**seeded),
        "calibration": fit.calibration("site"),
        "robustness": fit.robustness(),
        "measurement error": fit.measurement_error({"age": 0.9}),
        "pool": pc.pool([fit, pc.ols(FORMULA, data.assign(age=data["age"].round())).fit()]),
        "compare": pc.compare(FORMULA, data, ["pred", "other"], n_resamples=39, rng=0),
        "sensitivity": pc.sensitivity(FORMULA, data),
        "screen": pc.screen(FORMULA, data, X, adjacency="sequence", **seeded),
        "cross_validate": crossed,
        "roi": pc.regions.roi(*labelled, **seeded),
        "searchlight": pc.regions.searchlight(X, np.arange(4), FORMULA, data, radius=1, **seeded),
        "weights": pc.regions.summarize_weights(*labelled, **seeded),
    }
    fit.bootstrap(39, rng=0)
    fit.metrics(39, rng=0)
    fit.quantiles(3)
    kinds["compare by"] = kinds["compare"].by("site")
    corrected = corrected_kinds()
    corrected["learned shape"].quantiles(3)
    return kinds | corrected | {"conclusion": fit.conclusion}


def numbers_of(result):
    """Return what a reader would take from it, by name, so that a new column is no change."""
    if isinstance(result, pc.Model):
        result = result.fit()
    if isinstance(result, pc.HypothesisTest):
        return {"statistic": result.statistic, "pvalue": result.pvalue}
    if isinstance(result, pc.Summary):
        return {"flags": len(result.flags), "notes": len(result.notes)}
    if isinstance(result, pc.Conclusion):
        return {name: getattr(result, name) for name in ("increment", "low", "high", "pvalue")}
    table = result.to_frame()
    return {
        str(name): x.astype(float).tolist() for name, x in table.select_dtypes("number").items()
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", pc.PredconfWarning)
    kinds = every_kind()
    stored = {name: pickle.dumps(result, protocol=4) for name, result in kinds.items()}
    (HERE / f"format-{FORMAT}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(stored), mtime=0))
    numbers = {name: numbers_of(result) for name, result in kinds.items()}
    (HERE / f"format-{FORMAT}.json").write_text(json.dumps(numbers) + "\n")
