"""This module makes the short print of one prediction, and its longer summary."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from predconf._analyses.bounds import robustness_values
from predconf._analyses.checks.diagnosis import FLAGGED_WARNINGS, SHAPES
from predconf._analyses.cured_warnings import uncured_warnings
from predconf._analyses.measures.remarks import remarks_on_prediction
from predconf._base import PredconfError
from predconf._core.calls import NO_REMEDY
from predconf._core.conclusion import ALPHA
from predconf._core.findings import Finding, found
from predconf._design.variants import raw_spelling
from predconf._inference.dependence.kinds import Survey
from predconf._model.analysis import Analysis
from predconf._model.effect import effect_table, term_sd
from predconf._model.options import FitOptions
from predconf._present.document import Flag, Summary
from predconf._present.tables import ReportTable
from predconf._present.text import conclusion, phrases, sentences
from predconf._results.concluding import Concluding
from predconf._results.quantities import Quantities
from predconf._results.robustness import robustness_sentence

_FEW_DF = 4
_MOST_TERMS = 10
#: These remarks explain a kind of model, and ask nothing of the user, so the print omits them.
_EXPLANATIONS = (
    *("likelihood_r2", "explained_randomness", "cause_specific", "subdistribution"),
    *("within_sets", "grouped_rows", "kept_intercept"),
)


def _tests_table(analysis: Analysis, title: str) -> ReportTable:
    """Tabulate the formula's test, and the one that shows what its covariance changes."""
    first = analysis.first
    test = analysis.test()
    tests = {test.method: test}
    dependence = first.dependence
    # Beside the classical test, a robust one that is too noisy to trust would only mislead.
    untrusted = dependence.classical and first.nested.too_wide_for_hc
    alone = (
        first.predictions.out_of_fold or analysis.imputations > 1 or isinstance(dependence, Survey)
    )
    if not alone and not untrusted:
        plain = FitOptions("HC3" if dependence.classical else "nonrobust").dependence(first.outcome)
        other = first.nested.test(plain.covariance(first.full))
        robust = " (robust to unequal variance)"
        if dependence.classical:
            tests[other.method + robust] = other
        elif dependence.robust_by_row and not first.outcome.true_likelihood:
            wald = first.nested.test(first.covariance, "wald")
            tests[wald.method] = wald
        elif dependence.robust_by_row:
            tests = {test.method + robust: test, other.method: other}
        else:
            tests[f"{other.method} (ignores {'time' if dependence.time else 'groups'})"] = other
    rows = [("" if row.reason else row.symbol, row.statistic, row.pvalue) for row in tests.values()]
    frame = pd.DataFrame(rows, list(tests), ["", "statistic", "pvalue"])
    return ReportTable(title, frame, {"statistic": ".3f"})


def _about_direction(results: Concluding) -> list[Finding]:
    """Point out an effect whose sign is unclear, or is not the one that was expected."""
    answer = results._answer
    facts = results._facts
    typed = results._analysis
    if not typed.direction_is_clear:
        disagree = found("folds_disagree", spelling=raw_spelling(typed.first.design))
        return [disagree] if abs(typed.test().statistic) >= 1 else []
    # The sign of what a correction leaves of a spurious finding is a matter of chance.
    sign = typed.direction if answer.status == "explained" else answer.direction
    if sign != -facts.expected_sign:
        return []
    wrong = found("wrong_direction", target=facts.target, sign=sign)
    uncorrected_folds = facts.folds is not None and not typed.first.options.correct
    return [wrong, found("backwards_in_folds")] if uncorrected_folds else [wrong]


def urgent_notes(results: Concluding) -> list[str]:
    """Return the notes that may change how the conclusion is read, or that ask for a change."""
    answer = results._answer
    facts = results._facts
    warnings = uncured_warnings(results._analysis, results.corrected._analysis, answer.steps)
    findings = [
        warning
        for warning in warnings
        if FLAGGED_WARNINGS.get(warning.code) not in results._verdicts
    ]
    findings += _about_direction(results)
    if results.corrected._facts.times and (df := np.ravel(answer.test.df)[-1]) < _FEW_DF:
        findings.append(found("few_blocks", df=df))
    if answer.partition[1] < -5e-4:
        findings.append(found("negative_shared"))
    findings += [remark for remark in facts.remarks if remark.code not in _EXPLANATIONS]
    unchecked = sentences.unchecked_notes(results._verdicts, facts)
    return [*sentences.say_all(findings, facts), *unchecked]


def further_notes(results: Quantities) -> list[str]:
    """Return the notes that the print leaves to the summary."""
    analysis = results._analysis
    facts = results._facts
    findings = []
    ratio = analysis.first.outcome.words.ratio
    per_unit = results.effect.loc[["per_unit"]]
    if ratio and per_unit.isin([0, np.inf]).any(axis=None) and not analysis.first.full.separated:
        findings.append(found("huge_unit", sds=1 / analysis.mean(term_sd), ratio=ratio))
    if results.adjusted_partition.isna().any():
        findings.append(found("no_adjusted_partition"))
    if results.partition["confounds"] < -5e-4 and facts.smooth:
        findings.append(found("negative_confounds"))
    with suppress(PredconfError, np.linalg.LinAlgError):
        findings += remarks_on_prediction(analysis.first)
    findings += [remark for remark in facts.remarks if remark.code in _EXPLANATIONS]
    return sentences.say_all(findings, facts)


def effect_name(analysis: Analysis) -> str:
    words = analysis.first.outcome.words
    return phrases.capitalized(words.ratio or f"change in {words.scale}") + " per SD"


def flags_beside(results: Concluding) -> list[Flag]:
    """Return the formula's flags, marked where a correction cured them, and any new ones."""
    answer = results._answer
    facts = results._facts
    flags = sentences.flags_of(results._verdicts, facts)
    if not results._analysis.first.options.correct:
        return flags
    remaining = sentences.flags_of(answer.remaining, facts)
    # Advice on the corrected model's formula could name columns that the user does not have.
    new = [flag for flag in remaining if flag.check not in SHAPES]
    uncured = {flag.check for flag in remaining}
    if answer.status == "no test":  # the flag's advice leads to one
        uncured.add("dependence")
    known = {flag.check for flag in flags}
    flags = [replace(flag, corrected=flag.check not in uncured) for flag in flags]
    # The only remedy for "leftover" is a learned shape, which has failed if the flag is uncured.
    return [
        *(
            replace(flag, advice=NO_REMEDY)
            if flag.check == "leftover" and not flag.corrected
            else flag
            for flag in flags
        ),
        *(flag for flag in new if flag.check not in known),
    ]


def concluded_effect(results: Concluding) -> pd.DataFrame:
    """Tabulate the effect in the model that the conclusion is drawn from."""
    return effect_table(results.corrected._analysis)


def _sizes(results: Concluding) -> str:
    """State the conclusion's effect and partial correlation, or else its partial R²."""
    answer = results._answer
    facts = results._facts
    effect = ""
    if not results.corrected._analysis.first.nested.diverges:
        name = effect_name(results._analysis)
        effect = phrases.effect_sentence(concluded_effect(results), name, facts)
    if any(step.code == "ran_backwards" for step in answer.steps):
        return effect  # The increment was set to 0, which would belie the slope.
    if np.isnan(answer.partial_corr):
        return f"{effect} Partial {facts.symbol} = {answer.partial_r2:.3f}.".strip()
    return f"{effect} Partial correlation = {answer.partial_corr:z.3f}.".strip()


def corrections_paragraph(results: Concluding) -> list[str]:
    """Say what was corrected, and what the formula gives as typed. A clean fit has no paragraph."""
    made = results.conclusion.corrections
    if not made:
        return []
    return [" ".join(filter(None, ["Corrections:", *made, conclusion.as_typed(results._answer)]))]


def brief(results: Concluding, heading: str, notes: Sequence[str] = ()) -> Summary:
    """Make the print. It computes nothing beyond the conclusion and what it shows."""
    answer = results._answer
    facts = results._facts
    columns = {facts.symbol: results._concluded_partition}
    if conclusion.changed_size(answer):
        columns = {"corrected": results._concluded_partition, "as typed": results.partition}
    return Summary(
        f"{heading}: {phrases.shortened(facts.formula)}",
        results.conclusion.sentence,
        [
            *corrections_paragraph(results),
            phrases.brief_partition_table(facts, columns),
            f"{_sizes(results)} {phrases.rows_sentence(facts)}".strip(),
        ],
        flags_beside(results),
        [*notes, *urgent_notes(results), phrases.brief_assumption(results.corrected._facts)],
    )


def unmeasured_confounding(results: Concluding) -> list[str]:
    """Say how strong an unmeasured confound must be to overturn a finding, if there is one."""
    answer = results._answer
    corrected = results.corrected._analysis
    stands = answer.low > 0 and corrected.test().pvalue <= ALPHA and corrected.direction_is_clear
    if not stands or results.partial_r2 >= 1 - 1e-9:
        return []
    return [robustness_sentence(*robustness_values(corrected))]


def as_typed(results: Concluding) -> list[ReportTable | str]:
    """Describe the formula as typed: its partition, its effect and its tests."""
    analysis = results._analysis
    facts = results._facts
    symbol = facts.symbol
    label = ", as typed" if results._answer.steps else ""
    sizes = f"Partial {symbol} = {results.partial_r2:.4f}"
    if not np.isnan(results.partial_corr):
        sizes += f"; partial correlation = {results.partial_corr:+.3f}"
    effect = phrases.effect_sentence(results.effect, effect_name(analysis), facts)
    sizes = f"{effect} {sizes}.{phrases.performance_sentence(results.performance)}".strip()
    columns = {symbol: results.partition, "adjusted": results.adjusted_partition}
    partition = phrases.partition_table(facts, columns)
    return [
        replace(partition, title=partition.title + label),
        f"As typed: {sizes}" if label else sizes,
        _tests_table(analysis, f"Test of the prediction{label}"),
    ]


def terms_table(results: Quantities, most_rows: int | None = _MOST_TERMS) -> ReportTable:
    return ReportTable("Terms", results.terms, {"df": ".4g"}, most_rows=most_rows)


def summarize(results: Concluding, heading: str, notes: Sequence[str] = ()) -> Summary:
    """Make the summary: the conclusion first, and then the formula as typed."""
    facts = results._facts
    unmeasured = unmeasured_confounding(results)
    body = [*as_typed(results), *unmeasured]
    if corrections := corrections_paragraph(results):
        sizes = " ".join([_sizes(results), *unmeasured])
        body = [*corrections, *([f"Corrected: {sizes}"] if sizes else []), *as_typed(results)]
    assumptions = phrases.assumptions(results.corrected._facts)
    return Summary(
        f"{heading}: {facts.formula}",
        results.conclusion.sentence,
        [*body, phrases.rows_sentence(facts), terms_table(results)],
        flags_beside(results),
        [*notes, *urgent_notes(results), *further_notes(results), *assumptions],
    )


def coefficient_table(results: Quantities) -> ReportTable:
    formats = dict.fromkeys(["estimate", "std_error", "low", "high"], "#.3g")
    formats |= {"statistic": ".2f", "df": ".1f", "fmi": ".2f"}
    return ReportTable("Pooled coefficients", results.coefficients, formats, most_rows=60)
