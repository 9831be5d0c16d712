"""The summary and the report of one prediction. Every number comes from the results."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._diagnostics.diagnosis import UNCHECKED, diagnose
from predconf._model.evaluation import Evaluation
from predconf._present import wording
from predconf._present.document import Flag, ReportTable, Section, Summary

if TYPE_CHECKING:
    from predconf._results.fixed import Results

_DIRECTIONS = {1: "positive", -1: "NEGATIVE"}
_COVARIANCES = {
    "nonrobust": "",
    "cluster": " Its covariance was CR2, with Satterthwaite degrees of freedom.",
}


def _tests_table(results: Results) -> ReportTable:
    other = "HC3" if results.cov_type == "nonrobust" else "nonrobust"
    tests = [results.test(), results._evaluation.test_with(other)]
    labels = [test.method for test in tests]
    labels[other == "HC3"] += (
        " (robust to unequal variance)" if results.cov_type != "cluster" else ""
    )
    if results.cov_type == "cluster":
        labels[1] += " (ignores groups)"
    rows = [("" if x.reason else x.symbol, x.statistic, x.pvalue) for x in tests]
    frame = pd.DataFrame(rows, labels, ["", "statistic", "pvalue"])
    return ReportTable("Test of the prediction", frame, {"statistic": ".3f"})


def flags_of(diagnosis: pd.DataFrame) -> list[Flag]:
    flagged = diagnosis[diagnosis["flagged"]].drop_duplicates(["detail", "advice"], keep="last")
    return [Flag(check, row.detail, row.advice) for check, row in flagged.iterrows()]


def shared_flags(evaluations: Mapping[Any, Evaluation]) -> list[Flag]:
    """The flags of several fits. Those with the same advice are shown once."""
    alike = defaultdict(list)
    for name, evaluation in evaluations.items():
        for flag in flags_of(diagnose(evaluation)):
            alike[flag.check, flag.advice].append((str(name), flag.problem))
    return [
        Flag(f"{check} ({', '.join(name for name, _ in found)})", found[0][1], advice)
        for (check, advice), found in alike.items()
    ]


def _notes(results: Results) -> list[str]:
    evaluation, problem = results._evaluation, results._problem
    flagged = ("There are only", "The outcome is separated")
    notes = [doubt for doubt in evaluation.doubts if not doubt.startswith(flagged)]
    if evaluation.direction < 0:
        notes.append(
            "The direction is negative: given the confounds, a higher prediction goes with a "
            "lower outcome. The increment is unsigned, so it is no evidence of a good prediction."
        )
    if results.partition["shared"] < -5e-4:
        notes.append("The shared part is negative: the prediction explains more once adjusted.")
    if results.partition["confounds"] < -5e-4:
        notes.append(
            "The confounds' own part is below zero, as penalised models are not quite nested."
        )
    details = results.diagnose()["detail"]
    notes += [f"{check}: {text}" for check, text in details.items() if text.startswith(UNCHECKED)]
    return [*notes, *wording.design_notes(problem), wording.INDEPENDENT_DATA]


def summarize(results: Results) -> Summary:
    evaluation, problem = results._evaluation, results._problem
    symbol, name = wording.measure(problem), wording.model_name(problem)
    direction = f"{_DIRECTIONS[evaluation.direction]} direction; " if evaluation.direction else ""
    finding = wording.partition_sentence(problem, results.partition)
    sizes = f"Partial {symbol} = {results.partial_r2:.4f} (Δ{symbol} over what the confounds leave)"
    if not np.isnan(results.partial_corr):
        sizes += f"; partial correlation = {results.partial_corr:+.3f}"
    rows = wording.rows_sentence(problem)
    if evaluation.groups is not None:
        rows += f" Groups: {evaluation.groups.size:,}."
    return Summary(
        f"{name.capitalize()}: {problem.design.text}",
        f"{finding} ({direction}{wording.state_test(results.test())}).",
        [
            wording.partition_table(
                problem, {symbol: results.partition, "adjusted": results.adjusted_partition}
            ),
            f"{sizes}.{wording.performance_sentence(results.performance)}",
            _tests_table(results),
            rows,
            ReportTable("Terms", results.terms, {"df": ".4g"}),
        ],
        flags_of(results.diagnose()),
        _notes(results),
    )


def report_section(results: Results) -> Section:
    from predconf._figures.catalogue import report_figures

    robust = f" Its covariance was {results.cov_type}."
    diagnosis = results.diagnose()
    flagged = list(diagnosis.index[diagnosis["flagged"]])
    methods = (
        f"{wording.model_methods(results._problem)} The prediction was tested by a two-sided "
        f"{results.test().method}.{_COVARIANCES.get(results.cov_type, robust)} Checks of its "
        f"assumptions flagged {wording.listing(flagged) or 'nothing'}."
    )
    checks = ReportTable("Checks", diagnosis[["pvalue", "flagged", "detail"]])
    return Section(results.summary(), methods, report_figures(results), [checks])
