"""What a program can rely on: names, arguments, table columns, flags, JSON keys and numbers.

Run this file with a release on the path to record it: ``python released_surface.py NAME.json``.
"""

import contextlib
import inspect
import io
import json
import re
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge

import predconf as pc
from predconf._cli import main

FORMULA = "y ~ pred + age + sex + site"
# The release took these from the mean of folds, which overfits, so their values may be corrected.
CORRECTED = {
    "cross_validate": ("partition", "partial_corr"),
    "cross_validate classes": ("partition", "partial_corr"),
    "summarize_weights": ("partition",),
    "roi": ("delta", "partial_corr", "null_mean_delta"),
    "searchlight": ("delta", "partial_corr", "null_mean_delta"),
}
# This is the upgrade step for a table that now holds a corrected conclusion.
AS_TYPED = {"correct": False} if "correct" in inspect.signature(pc.Model.fit).parameters else {}
# Weights are now trained on adjusted features, unless this is given.
RAW = {"train": "raw"} if AS_TYPED else {}


def sample(family="gaussian"):
    data = pc.simulate.situation("plain", 160, family=family, effect=0.3, rng=1)
    rng = np.random.default_rng(2)
    data["other"] = data["pred"] + rng.normal(size=160)
    data["kin"], data["w"] = np.arange(160) // 4, rng.integers(1, 4, 160)
    data["kind"] = pd.cut(data["other"] + rng.normal(size=160), 3, labels=["a", "b", "c"])
    return data


def results():
    data, binary, counts = sample(), sample("binomial"), sample("poisson")
    X = np.random.default_rng(3).normal(size=(160, 6)) + 0.3 * data[["y"]].to_numpy()
    labels, smooth = list("aabbcc"), "y ~ pred + s(age) + site"
    fit = pc.ols(FORMULA, data).fit()
    logit = pc.logit(smooth, binary).fit()
    cv = pc.cross_validate(Ridge(), X, FORMULA, data)
    classes = pc.cross_validate(LogisticRegression(), X, FORMULA, binary, family="binomial")
    grouped = pc.ols(FORMULA, data).fit(groups="kin")
    return {
        "model": fit.model,
        "ols": fit,
        "smooth": pc.ols(smooth, data).fit(),
        "weighted": pc.ols("y ~ pred * sex + bs(age, df=5)", data, weights="w").fit(
            "HC3", **AS_TYPED
        ),
        "grouped": grouped,
        "logit": logit,
        "probit": pc.glm(FORMULA, binary, family="binomial", link="probit").fit(),
        "poisson": pc.glm(FORMULA, counts, family="poisson").fit(),
        "quasipoisson": pc.glm(smooth, counts, family="quasipoisson").fit(),
        "gamma": pc.glm("exp(y / 4) ~ pred + age", data, family="gamma").fit(),
        "mnlogit": pc.mnlogit("kind ~ pred + age", data).fit(),
        "test": fit.test(),
        "summary": fit.summary(),
        "anova": fit.anova(),
        "diagnose": fit.diagnose()[["flagged", "advice", "detail"]],
        "conf_int": logit.conf_int(),
        "permutation": fit.permutation_test(199, blocks="site", rng=1),
        "permutation logit": logit.permutation_test(199, rng=1),
        "permutation grouped": grouped.permutation_test(199, rng=1),
        "bootstrap": fit.bootstrap(99, rng=1),
        "bootstrap logit": logit.bootstrap(99, groups="kin", rng=1),
        "attribute": fit.attribute(),
        "by": fit.by("site"),
        "bias_test": fit.bias_test(199, rng=1),
        "compare": pc.compare(FORMULA, data, ["pred", "other"], n_resamples=99, rng=1, **AS_TYPED),
        "screen": pc.screen(FORMULA, data, X, n_resamples=199, rng=1),
        "sensitivity": pc.sensitivity(FORMULA, data),
        "cross_validate": cv,
        "cross_validate classes": classes,
        "refitted": cv.permutation_test(99, rng=1),
        "refitted delta": classes.permutation_test(9, statistic="delta", rng=1),
        "roi": pc.regions.roi(X, labels, FORMULA, data, n_resamples=99, rng=1),
        "searchlight": pc.regions.searchlight(
            X, np.arange(6.0)[:, None], FORMULA, data, radius=1, n_resamples=99, rng=1
        ),
        "summarize_weights": pc.regions.summarize_weights(X, labels, FORMULA, data, **RAW),
    }


def signature(function):
    """Each parameter's name, kind and default."""
    parameters = inspect.signature(function).parameters.values()
    return [
        [x.name, x.kind.name, None if x.default is x.empty else repr(x.default)] for x in parameters
    ]


def public_functions():
    found = {}
    for module in (pc, pc.regions, pc.simulate, pc.datasets):
        for name in module.__all__:
            value = getattr(module, name)
            # Results are made by functions, so only estimators have a constructor to keep.
            made_by_hand = inspect.isfunction(value) or hasattr(value, "get_params")
            found[f"{module.__name__}.{name}"] = signature(value) if made_by_hand else None
    return found


def cells(table, skipped=()):
    """A table as {column: {row: value}}. A new row or column is no break."""
    frame = table.to_frame("value") if isinstance(table, pd.Series) else table
    return {
        str(name): {
            str(row): x if isinstance(x, int | float) and name not in skipped else None
            for row, x in column.iloc[:12].astype(object).items()
        }
        for name, column in frame.items()
    }


def members(result, skipped=()):
    if isinstance(result, pd.DataFrame):
        return cells(result)
    found = {}
    for name in (x for x in dir(result) if not x.startswith("_")):
        value = getattr(result, name)
        if inspect.ismethod(value):
            found[name] = signature(value)
        elif name in skipped:
            found[name] = None
        elif isinstance(value, pd.Series | pd.DataFrame):
            found[name] = cells(value, skipped)
        else:
            found[name] = value if isinstance(value, int | float) else None
    if hasattr(result, "to_frame"):
        found["to_frame()"] = cells(result.to_frame(), skipped)
    return found


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main(arguments)
    return text.getvalue()


def keys_and_numbers(value):
    if isinstance(value, dict):
        return {key: keys_and_numbers(item) for key, item in value.items()}
    return value if isinstance(value, int | float) else None


def command_line():
    with tempfile.TemporaryDirectory() as folder:
        sample().to_csv(path := Path(folder) / "data.csv", index=False)
        flags = ["--permutations", "99", "--bootstrap", "99", "--seed", "1", "--json"]
        record = json.loads(printed("fit", str(path), FORMULA, *flags))
    return {
        "flags": dict.fromkeys(re.findall(r"--[a-z-]+", printed("fit", "--help"))),
        "json": keys_and_numbers(record),
    }


def surface():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pc.PredconfWarning)
        found = {name: members(x, CORRECTED.get(name, ())) for name, x in results().items()}
    return found | {"functions": public_functions(), "command line": command_line()}


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in surface().items())
    Path(sys.argv[1]).write_text("{\n" + ",\n".join(lines) + "\n}\n")
