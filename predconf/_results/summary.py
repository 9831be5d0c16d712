"""The summary and the report of one prediction. Every number comes from the results."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.bounds import robustness_values
from predconf._analyses.checks.diagnosis import FLAGGED_DOUBTS
from predconf._analyses.measures.remarks import remarks_on_prediction
from predconf._base import PredconfError
from predconf._core.findings import found
from predconf._inference.dependence.kinds import Survey
from predconf._model.analysis import Analysis
from predconf._model.options import FitOptions
from predconf._present.document import Section, Summary
from predconf._present.figures.catalogue import report_figures
from predconf._present.tables import ReportTable
from predconf._present.text import phrases, sentences
from predconf._present.text.lead import lead_table
from predconf._results.bootstrap import bootstrap_partition
from predconf._results.metrics import measure_models
from predconf._results.quantities import Quantities
from predconf._results.robustness import robustness_sentence

_COVARIANCES = {
    "nonrobust": "",
    "cluster-robust (CR2)": " Its covariance was CR2, with Satterthwaite degrees of freedom.",
}
_MOST_TERMS = 10
# A report computes its own intervals where that takes a few seconds at most.
_MOST_CELLS_FOR_INTERVALS = 100_000
_REPORT_DRAWS, _REPORT_SEED = 999, 0


def _tests_table(analysis: Analysis) -> ReportTable:
    """Beside the test, the one that shows what its covariance changes."""
    first, test = analysis.first, analysis.test()
    tests, dependence = {test.method: test}, first.dependence
    # Beside the classical test, a robust one that is too noisy to trust would only mislead.
    untrusted = dependence.classical and first.nested.too_wide_for_hc
    alone = first.options.folds or analysis.imputations > 1 or isinstance(dependence, Survey)
    if not alone and not untrusted:
        plain = FitOptions("HC3" if dependence.classical else "nonrobust").dependence(first.outcome)
        other, robust = (
            first.nested.test(plain.covariance(first.full)),
            " (robust to unequal variance)",
        )
        if dependence.classical:
            tests[other.method + robust] = other
        elif dependence.robust_by_row:
            tests = {test.method + robust: test, other.method: other}
        else:
            tests[other.method + " (ignores groups)"] = other
    rows = [("" if x.reason else x.symbol, x.statistic, x.pvalue) for x in tests.values()]
    frame = pd.DataFrame(rows, list(tests), ["", "statistic", "pvalue"])
    return ReportTable("Test of the prediction", frame, {"statistic": ".3f"})


def _notes(results: Quantities) -> list[str]:
    analysis, partition = results._analysis, results.partition
    facts = analysis.facts
    findings = [x for x in analysis.doubts if FLAGGED_DOUBTS.get(x.code) not in results._verdicts]
    if analysis.direction == -facts.expected_sign:
        findings.append(found("wrong_direction", target=facts.target, sign=analysis.direction))
    if partition["shared"] < -5e-4:
        findings.append(found("negative_shared"))
    if partition["confounds"] < -5e-4 and facts.smooth:
        findings.append(found("negative_confounds"))
    with suppress(PredconfError, np.linalg.LinAlgError):
        findings += remarks_on_prediction(analysis.first)
    unchecked = sentences.unchecked_notes(results._verdicts, facts)
    return [*sentences.say_all(findings, facts), *unchecked, *phrases.closing_notes(facts)]


def effect_name(analysis: Analysis) -> str:
    outcome = analysis.first.outcome
    return (
        phrases.capitalized(outcome.words.ratio or f"change in {outcome.words.scale}") + " per SD"
    )


def summarize(results: Quantities, title: str = "") -> Summary:
    analysis = results._analysis
    facts, test, partition = analysis.facts, analysis.test(), results.partition
    symbol, direction = facts.symbol, phrases.state_direction(analysis.direction, facts)
    sizes = f"Partial {symbol} = {results.partial_r2:.4f} (Δ{symbol} over what the confounds leave)"
    if not np.isnan(results.partial_corr):
        sizes += f"; partial correlation = {results.partial_corr:+.3f}"
    effect = phrases.effect_sentence(results.effect, effect_name(analysis), facts)
    body: list[ReportTable | str] = [
        phrases.partition_table(facts, {symbol: partition, "adjusted": results.adjusted_partition}),
        f"{effect} {sizes}.{phrases.performance_sentence(results.performance)}".strip(),
        _tests_table(analysis),
    ]
    if test.pvalue <= 0.05 and results.partial_r2 < 1 - 1e-9:
        body.append(robustness_sentence(*robustness_values(analysis)))
    terms = ReportTable("Terms", results.terms, {"df": ".4g"}, most_rows=_MOST_TERMS)
    return Summary(
        f"{title or phrases.capitalized(phrases.model_name(facts))}: {facts.formula}",
        f"{phrases.partition_sentence(facts, partition)} ({direction}{phrases.state_test(test)}).",
        [*body, phrases.rows_sentence(facts), terms],
        sentences.flags_of(results._verdicts, facts),
        _notes(results),
    )


def _intervals(results: Quantities) -> tuple[Any, Any, bool]:
    """The user's latest bootstrap and measures, or the report's own, and whether it drew any."""
    analysis, known = results._analysis, results._follow_ups
    first = analysis.first
    cells = analysis.facts.repeats * first.full.space.nobs * (first.full.space.width + 4)
    units = first.resampler.independent_units
    enough = min(units, 2 * first.outcome.informative_events(first.setup.null)) >= 20
    count = _REPORT_DRAWS if cells <= _MOST_CELLS_FOR_INTERVALS and enough else 0
    parts, measures = known.get("bootstrap"), known.get("metrics")
    if parts is None and count:
        parts = bootstrap_partition(analysis, count, 0.95, None, _REPORT_SEED, None)
    if measures is None:
        measures = measure_models(
            analysis, count, _REPORT_SEED, None, prevalence=None, horizon=None, threshold=None
        )
    return parts, measures, bool(count) and not {"bootstrap", "metrics"} <= set(known)


def coefficient_table(results: Quantities) -> ReportTable:
    formats = dict.fromkeys(["estimate", "std_error", "low", "high"], "#.3g")
    formats |= {"statistic": ".2f", "df": ".1f", "fmi": ".2f"}
    return ReportTable("Pooled coefficients", results.coefficients, formats, most_rows=60)


def report_section(results: Quantities, origin: str = "") -> Section:
    """`origin` says where the predictions came from."""
    analysis, verdicts = results._analysis, results._verdicts
    facts, test, label = analysis.facts, analysis.test(), analysis.first.covariance.label
    parts, measures, drawn = _intervals(results)
    flagged = phrases.listing([name for name, verdict in verdicts.items() if verdict.flagged])
    covariance = (
        "" if facts.folds is not None else _COVARIANCES.get(label, f" Its covariance was {label}.")
    )
    methods = (
        f"{origin}{phrases.model_methods(facts)} {phrases.test_methods(test, facts)}{covariance} "
        f"Checks of its assumptions flagged {flagged or 'nothing'}."
    )
    if drawn:
        methods += f" {(measures if 'bootstrap' in results._follow_ups else parts).methods}"
    permutation: Any = results._follow_ups.get("permutation")
    tests = {test.method: phrases.state_test(test)}
    if permutation:
        tests[f"permutation test ({permutation.n_resamples:,} draws)"] = phrases.state_p(
            permutation
        )
    effect = (effect_name(analysis), results.effect)
    intervals = (parts.table, parts.level) if parts else None
    lead = lead_table(facts, results.partition, intervals, effect, measures.table, tests)
    checks = ReportTable("Checks", sentences.explained_checks(verdicts, facts))
    figures = report_figures(analysis, measures.settings.get("horizon"))
    tables = [checks] if len(checks.frame) else []
    if analysis.imputations > 1:
        tables.append(coefficient_table(results))
    return Section(
        results.summary(), methods, figures, tables, _REPORT_SEED if drawn else None, lead
    )
