"""The summary and the report of one prediction. Every number comes from the results."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.checks.diagnosis import FLAGGED_DOUBTS
from predconf._analyses.measures.remarks import remarks_on_prediction
from predconf._base import PredconfError
from predconf._core.findings import found
from predconf._core.hypothesis import HypothesisTest
from predconf._model.analysis import Analysis
from predconf._present.document import Section, Summary
from predconf._present.figures.catalogue import report_figures
from predconf._present.tables import ReportTable
from predconf._present.text import phrases, sentences
from predconf._present.text.lead import lead_table
from predconf._results.bootstrap import bootstrap_partition, measure_models
from predconf._results.evaluated import Evaluated
from predconf._results.robustness import robustness_sentence, robustness_values

_COVARIANCES = {
    "nonrobust": "",
    "cluster-robust (CR2)": " Its covariance was CR2, with Satterthwaite degrees of freedom.",
}
_MOST_TERMS = 10
# A report computes its own intervals where that takes a few seconds at most.
_MOST_CELLS_FOR_INTERVALS = 100_000
_REPORT_DRAWS, _REPORT_SEED = 999, 0


def headline_row(
    nobs: int,
    partition: pd.Series,
    partial_corr: float,
    partial_r2: float,
    test: HypothesisTest,
    effect: pd.DataFrame,
) -> dict[str, Any]:
    df, df_denom = np.append(test.df, np.nan)[:2]
    per_sd = effect.iloc[0] * (np.nan if effect.index.nlevels > 1 else 1)
    return {
        "nobs": nobs,
        "delta": partition["prediction"],
        **partition.iloc[1:],
        "partial_corr": partial_corr,
        "partial_r2": partial_r2,
        "statistic": test.statistic,
        "df": df,
        "df_denom": df_denom,
        "pvalue": test.pvalue,
        "method": test.method,
        **dict(zip(["effect", "effect_low", "effect_high"], per_sd, strict=True)),
    }


def _tests_table(analysis: Analysis) -> ReportTable:
    """Beside the test, the one that shows what its covariance changes."""
    first, test = analysis.first, analysis.test()
    tests, cov_type = {test.method: test}, first.options.cov_type
    # Beside the classical test, a robust one that is too noisy to trust would only mislead.
    untrusted = cov_type == "nonrobust" and first.nested.too_wide_for_hc
    if first.options.folds is None and cov_type != "survey" and not untrusted:
        other = first.nested.test(
            first.covariance_of(first.full, "HC3" if cov_type == "nonrobust" else "nonrobust")
        )
        robust = " (robust to unequal variance)"
        asides = {"nonrobust": ("", robust), "cluster": ("", " (ignores groups)")}.get(
            cov_type, (robust, "")
        )
        tests = {x.method + aside: x for x, aside in zip((test, other), asides, strict=True)}
    rows = [("" if x.reason else x.symbol, x.statistic, x.pvalue) for x in tests.values()]
    frame = pd.DataFrame(rows, list(tests), ["", "statistic", "pvalue"])
    return ReportTable("Test of the prediction", frame, {"statistic": ".3f"})


def _notes(results: Evaluated) -> list[str]:
    analysis, partition = results._analysis, results.partition
    facts = analysis.facts
    findings = [x for x in analysis.doubts if FLAGGED_DOUBTS.get(x.code) not in results._verdicts]
    if analysis.direction == -facts.expected_sign:
        findings.append(found("wrong_direction", target=facts.target, sign=analysis.direction))
    findings += [found("negative_shared")] * bool(partition["shared"] < -5e-4)
    findings += [found("negative_confounds")] * bool(
        partition["confounds"] < -5e-4 and facts.smooth
    )
    with suppress(PredconfError, np.linalg.LinAlgError):
        findings += remarks_on_prediction(analysis.first)
    unchecked = sentences.unchecked_notes(results._verdicts, facts)
    return [*sentences.say_all(findings, facts), *unchecked, *phrases.closing_notes(facts)]


def effect_name(analysis: Analysis) -> str:
    outcome = analysis.first.outcome
    return phrases.capitalized(outcome.ratio_name or f"change in {outcome.scale_name}") + " per SD"


def summarize(results: Evaluated, title: str = "") -> Summary:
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


def _intervals(results: Evaluated) -> tuple[Any, Any, bool]:
    """The user's latest bootstrap and measures, or the report's own, and whether it drew any."""
    analysis, known = results._analysis, results._follow_ups
    first = analysis.first
    cells = len(analysis.evaluations) * first.full.space.nobs * (first.full.space.width + 4)
    units = first.options.resampler(first.outcome).independent_units
    enough = min(units, 2 * first.outcome.informative_events(first.setup.null)) >= 20
    count = _REPORT_DRAWS * (cells <= _MOST_CELLS_FOR_INTERVALS and enough)
    parts, measures = known.get("bootstrap"), known.get("metrics")
    if parts is None and count:
        parts = bootstrap_partition(analysis, count, 0.95, None, _REPORT_SEED, None)
    if measures is None:
        measures = measure_models(
            analysis, count, _REPORT_SEED, None, prevalence=None, horizon=None, threshold=None
        )
    return parts, measures, bool(count) and not {"bootstrap", "metrics"} <= set(known)


def report_section(results: Evaluated, origin: str = "") -> Section:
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
    tables = [checks] * bool(len(checks.frame))
    return Section(
        results.summary(), methods, figures, tables, _REPORT_SEED if drawn else None, lead
    )
