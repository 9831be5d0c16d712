"""The summary of one prediction. Every number comes from the results."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import pandas as pd

from predconf._analyses.bounds import robustness_values
from predconf._analyses.checks.diagnosis import FLAGGED_DOUBTS
from predconf._analyses.measures.remarks import remarks_on_prediction
from predconf._base import PredconfError
from predconf._core.findings import found
from predconf._core.hypothesis import Conclusion
from predconf._design.variants import raw_spelling
from predconf._inference.dependence.kinds import Survey
from predconf._model.analysis import Analysis
from predconf._model.effect import term_sd
from predconf._model.options import FitOptions
from predconf._present.document import Summary
from predconf._present.tables import ReportTable
from predconf._present.text import phrases, sentences, shape
from predconf._results.quantities import Quantities
from predconf._results.robustness import robustness_sentence

_FEW_DF = 4
_MOST_TERMS = 10


def _tests_table(analysis: Analysis, standing: Conclusion) -> ReportTable:
    """Beside the test, the one that shows what its covariance changes, and any learned test."""
    first, test = analysis.first, analysis.test()
    tests, dependence = {test.method: test}, first.dependence
    # Beside the classical test, a robust one that is too noisy to trust would only mislead.
    untrusted = dependence.classical and first.nested.too_wide_for_hc
    alone = (
        first.predictions.out_of_fold or analysis.imputations > 1 or isinstance(dependence, Survey)
    )
    if not alone and not untrusted:
        plain = FitOptions("HC3" if dependence.classical else "nonrobust").dependence(first.outcome)
        other, robust = (
            first.nested.test(plain.covariance(first.full)),
            " (robust to unequal variance)",
        )
        if dependence.classical:
            tests[other.method + robust] = other
        elif dependence.robust_by_row and not first.outcome.true_likelihood:
            wald = first.nested.test(first.covariance, "wald")
            tests[wald.method] = wald
        elif dependence.robust_by_row:
            tests = {test.method + robust: test, other.method: other}
        else:
            tests[f"{other.method} (ignores {'time' if dependence.time else 'groups'})"] = other
    if standing.learned:
        tests[standing.learned.method] = standing.learned
    rows = [("" if x.reason else x.symbol, x.statistic, x.pvalue) for x in tests.values()]
    frame = pd.DataFrame(rows, list(tests), ["", "statistic", "pvalue"])
    return ReportTable("Test of the prediction", frame, {"statistic": ".3f"})


def _notes(results: Quantities) -> list[str]:
    analysis, partition = results._analysis, results.partition
    facts = analysis.facts
    findings = [
        x for x in analysis.fit_warnings if FLAGGED_DOUBTS.get(x.code) not in results._verdicts
    ]
    if not analysis.direction_is_clear:
        if abs(analysis.test().statistic) >= 1:
            findings.append(found("folds_disagree", spelling=raw_spelling(analysis.first.design)))
    elif analysis.direction == -facts.expected_sign:
        findings.append(found("wrong_direction", target=facts.target, sign=analysis.direction))
        if facts.folds is not None:
            findings.append(found("backwards_in_folds"))
    ratio, per_unit = analysis.first.outcome.words.ratio, results.effect.loc[["per_unit"]]
    if ratio and per_unit.isin([0, np.inf]).any(axis=None) and not analysis.first.full.separated:
        findings.append(found("huge_unit", sds=1 / analysis.mean(term_sd), ratio=ratio))
    if facts.times and (df := np.ravel(analysis.test().df)[-1]) < _FEW_DF:
        findings.append(found("few_blocks", df=df))
    if results.adjusted_partition.isna().any():
        findings.append(found("no_adjusted_partition"))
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
    analysis, standing = results._analysis, results._standing
    facts, test, partition = analysis.facts, analysis.test(), results.partition
    symbol, direction = facts.symbol, phrases.state_direction(analysis.direction, facts)
    if not analysis.direction_is_clear:
        direction = "no clear direction; "
    sizes = f"Partial {symbol} = {results.partial_r2:.4f} (Δ{symbol} over what the confounds leave)"
    if not np.isnan(results.partial_corr):
        sizes += f"; partial correlation = {results.partial_corr:+.3f}"
    effect = phrases.effect_sentence(results.effect, effect_name(analysis), facts)
    body: list[ReportTable | str] = [
        phrases.partition_table(facts, {symbol: partition, "adjusted": results.adjusted_partition}),
        f"{effect} {sizes}.{phrases.performance_sentence(results.performance)}".strip(),
        _tests_table(analysis, standing),
    ]
    stands = test.pvalue <= 0.05 and standing.status != "explained" and analysis.direction_is_clear
    if stands and results.partial_r2 < 1 - 1e-9:
        body.append(robustness_sentence(*robustness_values(analysis)))
    terms = ReportTable("Terms", results.terms, {"df": ".4g"}, most_rows=_MOST_TERMS)
    return Summary(
        f"{title or phrases.capitalized(phrases.model_name(facts))}: {facts.formula}",
        f"{phrases.partition_sentence(facts, partition)} ({direction}{phrases.state_test(test)})"
        f"{shape.clause(standing, facts)}.",
        [*body, phrases.rows_sentence(facts), terms],
        sentences.flags_of(results._verdicts, facts),
        _notes(results),
    )


def coefficient_table(results: Quantities) -> ReportTable:
    formats = dict.fromkeys(["estimate", "std_error", "low", "high"], "#.3g")
    formats |= {"statistic": ".2f", "df": ".1f", "fmi": ".2f"}
    return ReportTable("Pooled coefficients", results.coefficients, formats, most_rows=60)
