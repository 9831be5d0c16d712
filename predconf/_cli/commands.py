"""What `fit` and `demo` do. Each returns the text to print."""

from __future__ import annotations

import json
import math
import os
import secrets
from argparse import Namespace
from dataclasses import asdict
from typing import Any

import numpy as np

from predconf._base import VERSION, PredconfError
from predconf._cli.header import Wanted, fold
from predconf._cli.reading import read_data
from predconf._design.design import Design
from predconf._model.problem import Problem
from predconf._outcomes.response import resolve_family
from predconf._present.report import check_destination
from predconf._results.fixed import Results
from predconf._results.models import Model, ols

_DEMO_FORMULA = "progression ~ pred + age + sex + bmi"
_DEMO_CONTEXT = f"""\
Do blood tests predict how diabetes progresses, beyond age, sex and BMI?
A ridge regression on six blood measures was trained on half of the patients in
scikit-learn's diabetes data. Its prediction, pred, is judged on the other half:

    import predconf as pc
    pc.ols("{_DEMO_FORMULA}", pc.datasets.load_diabetes()).fit()
"""


def demo() -> str:
    from predconf.datasets import load_diabetes

    return f"{_DEMO_CONTEXT}\n{ols(_DEMO_FORMULA, load_diabetes()).fit().summary()}"


def _check_flags(options: Namespace) -> None:
    if options.blocks is not None and not options.permutations:
        raise PredconfError("--blocks applies to the permutation test. Add --permutations N.")
    if options.report is not None:
        paths = check_destination(options.report), os.path.expanduser(options.file)
        if all(map(os.path.exists, paths)) and os.path.samefile(*paths):
            raise PredconfError("--report would overwrite the data file. Give it another name.")


def _fit(options: Namespace) -> Results:
    family = resolve_family(options.family, options.link)
    numbers, labels = [options.weights, options.offset], [options.groups, options.blocks]
    wanted = Wanted.of(options.formula, numbers, labels)
    data = read_data(options, wanted)
    design = Design(
        options.formula,
        data,
        prediction=options.prediction or "pred",
        weights=options.weights,
        offset=options.offset,
    )
    event = options.event
    if event is not None:
        levels = [str(x) for x in getattr(design.values[design.formula.outcome], "levels", [])]
        alike = [level for level in levels if fold(level) == fold(event)]
        event = alike[0] if len(alike) == 1 else event
    return Model(Problem(design, family, event)).fit(options.cov_type, options.groups)


def _strict(value: Any) -> Any:
    """JSON has neither NaN nor infinity; they become null."""
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _record(results: Results) -> dict[str, Any]:
    problem, summary, test = results._problem, results.summary(), results.test()
    design, classes = problem.design, problem.response.classes
    df, df_denom = np.append(test.df, np.nan)[:2]
    return {
        "version": VERSION,
        "formula": design.text,
        "family": problem.family.name,
        "link": problem.family.link,
        "prediction": design.prediction,
        "event": classes[1] if classes and not problem.multinomial else None,
        "nobs": results.nobs,
        "dropped": design.table.nrows - results.nobs,
        "finding": summary.finding,
        "partition": results.partition.to_dict(),
        "adjusted_partition": results.adjusted_partition.to_dict(),
        "explained": results.explained.to_dict(),
        "partial_corr": results.partial_corr,
        "partial_r2": results.partial_r2,
        "performance": results.performance.to_dict(),
        "test": {
            "method": test.method,
            "statistic": test.statistic,
            "df": df,
            "df_denom": df_denom,
            "pvalue": test.pvalue,
        },
        "terms": results.terms.rename_axis("term").reset_index().to_dict("records"),
        "flags": [asdict(flag) for flag in summary.flags],
        "notes": list(summary.notes),
    }


def fit(options: Namespace) -> str:
    _check_flags(options)
    results = _fit(options)
    # One seed for both kinds of resampling, so that --seed repeats the whole run.
    seed = secrets.randbelow(2**31) if options.seed is None else options.seed
    resampled: dict[str, Any] = dict.fromkeys(["permutation", "bootstrap", "seed"])
    if options.permutations:
        test = results.permutation_test(options.permutations, blocks=options.blocks, rng=seed)
        names = ("statistic", "pvalue", "pvalue_interval", "n_resamples")
        resampled |= {"permutation": {x: getattr(test, x) for x in names}, "seed": seed}
    if options.bootstrap:
        intervals = results.bootstrap(options.bootstrap, rng=seed)
        resampled |= {"bootstrap": intervals.to_dict("index"), "seed": seed}
    if options.report is not None:
        results.report(options.report)
    if options.json:
        return json.dumps(_strict(_record(results) | resampled), indent=2, allow_nan=False)
    parts = [results.summary(), *(x.summary for x in results._follow_ups.values())]
    repeat = [] if resampled["seed"] is None else [f"To repeat this run, add --seed {seed}."]
    return "\n\n".join([*map(str, parts), *repeat * (options.seed is None)])
