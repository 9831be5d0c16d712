"""This module runs the commands `fit` and `demo`. Each returns the text to print."""

from __future__ import annotations

import json
import os
import secrets
from argparse import Namespace
from dataclasses import replace

import pandas as pd

from predconf._analyses.centres import CannotPool
from predconf._base import PredconfError, warn
from predconf._cli.header import WantedColumns, normalized
from predconf._cli.reading import read_data
from predconf._core.calls import CommandLine
from predconf._model.request import Request
from predconf._present.report.writing import check_destination, check_title
from predconf._results.constructors import ols
from predconf._results.model import Model
from predconf._results.results import Results
from predconf.datasets import load_diabetes

_DEFAULTS = {"family": "gaussian", "expect": "positive"}
_LABEL_COLUMNS = ("time", "blocks", "strata", "folds", "repeats", "imputations", "by")
_MEASURES = ("prevalence", "horizon", "censoring")
_DEMO_FORMULA = "progression ~ pred + age + sex + bmi"
_DEMO_CONTEXT = f"""\
Do blood tests predict how diabetes progresses, beyond age, sex and BMI?
A ridge regression on six blood measures was trained on half of the patients in
scikit-learn's diabetes data. Its prediction, pred, is judged on the other half:

    import predconf as pc
    pc.ols("{_DEMO_FORMULA}", pc.datasets.load_diabetes()).fit()
"""


def demo() -> str:
    return f"{_DEMO_CONTEXT}\n{ols(_DEMO_FORMULA, load_diabetes()).fit()}"


def _check_flags(options: Namespace) -> None:
    if options.blocks is not None and not options.permutations:
        raise PredconfError("--blocks applies to the permutation test. Add --permutations N.")
    if options.reference and options.quantiles is None:
        raise PredconfError("--reference names one of the prediction's parts. Add --quantiles N.")
    if options.title is not None and options.report is None:
        raise PredconfError("--title is the title of a report. Add --report PATH.")
    check_title(options.title)
    if options.summary and options.json:
        raise PredconfError("--json prints nothing but JSON, so it cannot go with --summary.")
    if options.report is not None:
        target = check_destination(options.report)
        for source in filter(None, (options.file, options.training)):
            paths = target, os.path.expanduser(source)
            if all(map(os.path.exists, paths)) and os.path.samefile(*paths):
                raise PredconfError("--report would overwrite the data file. Give it another name.")


def _as_typed(options: Namespace) -> CommandLine:
    """Record the flags that say what is fitted, so that advice can repeat them."""
    skipped = ("command", "file", "formula", "report", "title", "json", "summary")
    flags = {
        name: [] if value is True else list(map(str, value if isinstance(value, list) else [value]))
        for name, value in vars(options).items()
        if name not in skipped and value and value != _DEFAULTS.get(name)
    }
    return CommandLine(options.file, flags=flags)


def _as_labelled(value: str | None, data: pd.DataFrame) -> str | None:
    """Return a flag's value as the file spells it, where only case or spaces differ."""
    if value is None:
        return None
    labelled = (
        column.astype(str).unique() for _, column in data.items() if column.dtype == "category"
    )
    alike = {
        str(level)
        for levels in labelled
        for level in levels
        if normalized(level) == normalized(value)
    }
    return alike.pop() if len(alike) == 1 else value


def _read_training(options: Namespace) -> pd.DataFrame:
    """Read the training rows with the data file's flags. They need not hold the prediction."""
    wanted = WantedColumns.of(options.formula, [options.weights, options.offset], [])
    predictions = options.prediction or ["pred"]
    wanted = replace(wanted, names=[name for name in wanted.names if name not in predictions])
    return read_data(Namespace(**vars(options) | {"file": options.training}), wanted)


def _fit(options: Namespace) -> Results:
    """Read the file, and fit the model that the flags describe."""
    arguments = vars(options)
    labels = [arguments[name] for name in _LABEL_COLUMNS if arguments[name] is not True]
    labels += options.groups or []
    wanted = WantedColumns.of(options.formula, [options.weights, options.offset], labels)
    wanted = replace(wanted, imputations=options.imputations)
    data = read_data(options, wanted)
    call = _as_typed(options)
    values: dict[str, object] = {
        name: _as_labelled(arguments[name], data) for name in ("event", "cause")
    }
    values |= {"data": data, "correct": not options.no_correct}
    if options.training is not None:
        values["training"] = _read_training(options)
    request = Request.read(call, arguments | values)
    return Model(request.confound_model(), call).fit(**request.fit)


def _measure(results: Results, options: Namespace, seed: int) -> list[str]:
    """Take the measures, which the result keeps, and return a note on any that is left out."""
    notes = []
    given = vars(options)
    settings = {name: given[name] for name in _MEASURES if given[name] is not None}
    if options.metrics is not None or options.threshold is not None or settings:
        count = 999 if options.metrics is None else options.metrics
        results.metrics(count, rng=seed, threshold=options.threshold, **settings)
    if options.calibration:
        results.calibration(options.by, **settings)
    if options.by is not None:
        try:
            results.meta(options.by, **settings)
        except CannotPool as error:
            notes.append(f"The meta-analysis is left out. {error}")
    if options.by is not None and options.metrics is not None:
        results.metrics(
            options.metrics, rng=seed, threshold=options.threshold, by=options.by, **settings
        )
    if options.quantiles is not None:
        results.quantiles(options.quantiles, reference=options.reference or 1)
    return notes


def fit(options: Namespace) -> str:
    _check_flags(options)
    results = _fit(options)
    learned = results.test("learned") if options.learned else None
    # One seed for every kind of resampling, so that --seed repeats the whole run.
    seed = secrets.randbelow(2**31) if options.seed is None else options.seed
    if options.permutations:
        results.permutation_test(options.permutations, blocks=options.blocks, rng=seed)
    if options.bootstrap:
        results.bootstrap(options.bootstrap, rng=seed)
    notes = _measure(results, options, seed)
    if options.report is not None:
        results.report(options.report, title=options.title, by=options.by)
    if options.json:
        for note in notes:
            warn(note)
        return json.dumps(results.to_dict(), indent=2, allow_nan=False)
    sections = [follow_up._section() for follow_up in results._follow_ups.values()]
    parts = [
        results.summary() if options.summary else results,
        *(section.summary for section in sections),
    ]
    drawn = any(section.seed is not None for section in sections) and options.seed is None
    asked = [learned] if learned else []
    repeat = [f"To repeat this run, add --seed {seed}."] if drawn else []
    return "\n\n".join(map(str, [*parts, *asked, *notes, *repeat]))
