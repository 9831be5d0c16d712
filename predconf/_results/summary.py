"""The summary of one prediction. Every number comes from the results."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from predconf._analyses.bounds import robustness_values
from predconf._analyses.checks.diagnosis import FLAGGED_WARNINGS, SHAPES
from predconf._analyses.measures.remarks import remarks_on_prediction
from predconf._base import PredconfError
from predconf._core.conclusion import ALPHA
from predconf._core.findings import found
from predconf._design.variants import raw_spelling
from predconf._inference.dependence.kinds import Survey
from predconf._model.analysis import Analysis
from predconf._model.effect import term_sd
from predconf._model.options import FitOptions
from predconf._present.document import Flag, Summary
from predconf._present.tables import ReportTable
from predconf._present.text import phrases, sentences
from predconf._present.text.conclusion import as_typed
from predconf._results.concluding import Concluding
from predconf._results.quantities import Quantities
from predconf._results.robustness import robustness_sentence

_FEW_DF = 4
_MOST_TERMS = 10


def _tests_table(analysis: Analysis) -> ReportTable:
    """Tabulate the formula's test, and the one that shows what its covariance changes."""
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
    rows = [("" if x.reason else x.symbol, x.statistic, x.pvalue) for x in tests.values()]
    frame = pd.DataFrame(rows, list(tests), ["", "statistic", "pvalue"])
    return ReportTable("Test of the prediction", frame, {"statistic": ".3f"})


def _notes(results: Quantities) -> list[str]:
    analysis, partition = results._analysis, results.partition
    facts = analysis.facts
    findings = [
        x for x in analysis.fit_warnings if FLAGGED_WARNINGS.get(x.code) not in results._verdicts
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


def flags_beside(results: Concluding) -> list[Flag]:
    """Return the formula's flags, marked where a correction cured them, and any new ones."""
    answer, facts = results._answer, results._facts
    flags = sentences.flags_of(results._verdicts, facts)
    if not results._analysis.first.options.correct:
        return flags
    remaining = sentences.flags_of(answer.remaining, facts)
    # Advice on the corrected model's formula could name columns that the user does not have.
    new = [flag for flag in remaining if flag.check not in SHAPES]
    uncured, known = {flag.check for flag in remaining}, {flag.check for flag in flags}
    return [
        *(replace(flag, corrected=flag.check not in uncured) for flag in flags),
        *(flag for flag in new if flag.check not in known),
    ]


def summarize(results: Concluding, title: str = "") -> Summary:
    analysis, answer, conclusion = results._analysis, results._answer, results.conclusion
    facts, symbol = analysis.facts, analysis.facts.symbol
    sizes = f"Partial {symbol} = {results.partial_r2:.4f} (Δ{symbol} over what the confounds leave)"
    if not np.isnan(results.partial_corr):
        sizes += f"; partial correlation = {results.partial_corr:+.3f}"
    effect = phrases.effect_sentence(results.effect, effect_name(analysis), facts)
    columns = {symbol: results.partition, "adjusted": results.adjusted_partition}
    body: list[ReportTable | str] = []
    if answer.steps:
        body.append(" ".join([*conclusion.corrections, as_typed(answer)]))
        columns["corrected"] = results._concluded_partition
    body += [
        phrases.partition_table(facts, columns),
        f"{effect} {sizes}.{phrases.performance_sentence(results.performance)}".strip(),
        _tests_table(analysis),
    ]
    corrected = results.corrected._analysis
    stands = answer.low > 0 and corrected.test().pvalue <= ALPHA and corrected.direction_is_clear
    if stands and results.partial_r2 < 1 - 1e-9:
        body.append(robustness_sentence(*robustness_values(corrected)))
    terms = ReportTable("Terms", results.terms, {"df": ".4g"}, most_rows=_MOST_TERMS)
    return Summary(
        f"{title or phrases.capitalized(phrases.model_name(facts))}: {facts.formula}",
        conclusion.sentence,
        [*body, phrases.rows_sentence(facts), terms],
        flags_beside(results),
        _notes(results),
    )


def coefficient_table(results: Quantities) -> ReportTable:
    formats = dict.fromkeys(["estimate", "std_error", "low", "high"], "#.3g")
    formats |= {"statistic": ".2f", "df": ".1f", "fmi": ".2f"}
    return ReportTable("Pooled coefficients", results.coefficients, formats, most_rows=60)
