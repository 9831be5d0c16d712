"""This module arranges the report of one prediction, from its conclusion to its appendices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from predconf._analyses.measures.censoring import median_follow_up
from predconf._analyses.measures.sample import Sample
from predconf._analyses.participants import events_of, participants
from predconf._core.hypothesis import PERMUTATION
from predconf._outcomes.risk_sets import at_or_before
from predconf._present.document import Section, Summary, state_pvalue
from predconf._present.tables import ReportTable
from predconf._present.text import conclusion, lead, phrases, sentences
from predconf._results import summary
from predconf._results.bias import BiasResults
from predconf._results.bootstrap import PartitionIntervals
from predconf._results.by_group import GroupResults
from predconf._results.calibration import CalibrationResults
from predconf._results.concluding import Concluding
from predconf._results.figures import diagnostic_figures, figure_of, possible_figures
from predconf._results.meta import MetaResults
from predconf._results.report_contents import Contents
from predconf._results.robustness import RobustnessResults

_COVARIANCES = {
    "nonrobust": "",
    "cluster-robust (CR2)": " Its covariance was CR2, with Satterthwaite degrees of freedom.",
    "two-way cluster-robust (CR2)": (
        " Its covariance was the sum of each grouping's CR2 covariance, less that of their cells, "
        "with the smaller of their Satterthwaite degrees of freedom."
    ),
    "block-jackknife": (
        " Its covariance was the jackknife of blocks of time, whose length was chosen from the "
        "persistence of the series, with Satterthwaite degrees of freedom."
    ),
}
#: These follow-ups are corrected as the conclusion is, or fit no model of the outcome on the
#: confounds. All others describe the formula as typed.
_NOT_AS_TYPED = (BiasResults, CalibrationResults, GroupResults, MetaResults, RobustnessResults)
#: These figures compare the formula's models with and without the prediction.
_COMPARING = ("roc", "decision", "risk", "quantiles")


def _methods(results: Concluding) -> str:
    """Describe the model, the checks, each correction and the test, for a paper."""
    answer = results._answer
    typed = results._analysis
    corrected = results.corrected._analysis
    if not typed.first.options.correct:
        checked = "No correction was made for any assumption that failed its check."
    elif answer.steps:
        checked = "The model's assumptions were checked, and it was corrected as follows."
    else:
        checked = "The model's assumptions were checked, and no correction was made."
    # The formula's test stands where the corrected test would have been less conservative.
    tested = typed if answer.test == answer.formula_test else corrected
    label = tested.first.covariance.label
    named = "" if label in answer.test.method else f" Its covariance was {label}."
    covariance = _COVARIANCES.get(label, named)
    if tested.facts.folds is not None or answer.test.distribution == PERMUTATION:
        covariance = ""
    testing = (
        f"{phrases.test_methods(answer.test, tested.facts)}{covariance} The 95% confidence "
        "interval of the increment was found on the scale of the root of the drop in deviance, and "
        "excludes 0 exactly where p is at most 0.05."
    )
    parts = [phrases.model_methods(typed.facts), checked, conclusion.methods(answer)]
    return " ".join(filter(None, [*parts, "" if answer.test.reason else testing]))


def _bias_row(contents: Contents) -> lead.Rows:
    """Give any bias test a row beside the increment, whose converse it is."""
    test = contents.parts.get("bias")
    if test is None:
        return {}
    share = phrases.percent(test.statistic)
    return {"Bias test (confounds in the prediction)": f"{share}; {state_pvalue(test.pvalue)}"}


def _opening(contents: Contents, notes: Sequence[str], origin: str) -> Section:
    """Make the first screen: the conclusion, the partition's figure and one short table."""
    results = contents.results
    analysis = results._analysis
    answer = results._answer
    facts = results._facts
    rows = lead.partition_rows(answer, facts)
    if not results.corrected._analysis.first.nested.diverges:
        rows |= lead.effect_rows(summary.effect_name(analysis), summary.concluded_effect(results))
    rows |= _bias_row(contents) | lead.count_rows({"Rows": results.corrected.nobs})
    table = lead.estimates_table(f"Main results{', corrected' if answer.steps else ''}", rows)
    beyond = " beyond the confounds" if facts.confounds else ""
    verb = "explain" if len(facts.prediction) > 1 else "explains"
    opening = Summary(
        f"What {phrases.prediction_name(facts)} {verb} of {facts.outcome}{beyond}",
        results.conclusion.sentence,
        [table, *summary.corrections_paragraph(results), *summary.unmeasured_confounding(results)],
        [*summary.flags_beside(results), *contents.flags],
        [*notes, *summary.urgent_notes(results), *phrases.assumptions(results.corrected._facts)],
    )
    return Section(
        opening,
        origin + _methods(results),
        lead=figure_of(analysis, "partition", answer=answer),
        numbers=ReportTable("Conclusion, unrounded", results.headline()),
    )


def _counts(contents: Contents) -> dict[str, float]:
    """Count the rows and events, and give the follow-up of a survival outcome."""
    first = contents.results._analysis.first
    horizon = contents.settings.horizon
    outcome = first.outcome
    counts = {"Rows": float(first.design.nobs)}
    if (events := events_of(outcome)) is not None:
        counts["Events"] = events.sum()
    if outcome.has("cause="):
        counts["Competing events"] = np.sum(~outcome.censored) - outcome.y.sum()
    if outcome.measured_as == "survival" and getattr(outcome, "start", None) is None:
        counts["Median follow-up (reverse Kaplan–Meier)"] = median_follow_up(outcome)
    if horizon is not None and (events := events_of(outcome, horizon)) is not None:
        counts[f"Events by time {horizon:g}"] = events.sum()
        counts[f"Rows followed beyond time {horizon:g}"] = np.sum(
            ~at_or_before(outcome.observed, horizon)
        )
    return counts


def _performance(contents: Contents) -> Section:
    """Describe the participants, and how well the prediction does as it was given."""
    results = contents.results
    settings = contents.settings
    analysis = results._analysis
    facts = results._facts
    calibration = contents.parts.get("calibration")
    measures = contents.parts["metrics"].table
    risk = (
        analysis.mean(lambda fits: float(Sample.of(fits, settings).risk))
        if settings.given
        else np.nan
    )
    rows = lead.count_rows(_counts(contents))
    rows |= lead.raw_rows(measures, calibration and calibration.to_frame(), settings.given, risk)
    body = [
        lead.participants_table(*participants(analysis.first, contents.by), facts),
        lead.estimates_table("The prediction as given, with no adjustment", rows),
    ]
    kinds = ["observed" if analysis.first.outcome.measured_as == "continuous" else "distribution"]
    if not results._answer.steps:
        body += lead.gain_table(measures)
    if not conclusion.changed_size(results._answer):
        kinds += _COMPARING
    text = Summary(
        "Participants and performance", phrases.rows_sentence(facts), body, notes=contents.notes
    )
    return Section(text, "", possible_figures(analysis, kinds, settings))


def _follow_ups(contents: Contents, opening: Summary) -> Iterator[Section]:
    """Yield each follow-up. One that could be mistaken for the conclusion is an appendix."""
    facts = contents.results._facts
    corrected = bool(contents.results._answer.steps)
    said = [phrases.model_methods(facts), conclusion.methods(contents.results._answer)]
    parts = sorted(contents.parts.items(), key=lambda item: item[0] != "bias")
    for name, part in parts:
        section = part._section()
        title = section.summary.title.removesuffix(f": {facts.formula}")
        typed = isinstance(part, PartitionIntervals) or (
            corrected and not isinstance(part, _NOT_AS_TYPED)
        )
        text = replace(
            section.summary,
            title=f"{title}, for the formula as typed" if typed else title,
            flags=[flag for flag in section.summary.flags if flag not in opening.flags],
            notes=[note for note in section.summary.notes if note not in opening.notes],
        )
        methods = section.methods
        for known in filter(None, said):
            methods = methods.replace(known, "").strip()
        yield replace(section, summary=text, methods=methods, appendix=typed or name == "metrics")


def _as_typed(contents: Contents) -> Section:
    """Describe the formula as typed, and say whether it is the conclusion's model."""
    results = contents.results
    analysis = results._analysis
    corrected = bool(results._answer.steps)
    body = [*summary.as_typed(results), summary.terms_table(results, most_rows=None)]
    if analysis.imputations > 1:
        body.append(summary.coefficient_table(results))
    finding = f"The formula was {results._facts.formula}."
    if corrected:
        finding += " Its numbers here are uncorrected, and are not the conclusion."
    text = Summary("The formula as typed", finding, body, notes=summary.further_notes(results))
    kinds = _COMPARING if conclusion.changed_size(results._answer) else ()
    figures = possible_figures(analysis, kinds, contents.settings)
    return Section(text, "", figures, appendix=True)


def _diagnostics(results: Concluding) -> Section:
    """Make the appendix of the checks and the plots of the residuals."""
    checks = ReportTable("Checks", sentences.explained_checks(results._verdicts, results._facts))
    text = Summary("Checks of the formula as typed", "", [checks] if len(checks.frame) else [])
    return Section(text, "", diagnostic_figures(results._analysis), appendix=True)


def report_sections(contents: Contents, notes: Sequence[str], origin: str = "") -> list[Section]:
    """Make a report's sections. `origin` says where the predictions came from."""
    opening = _opening(contents, notes, origin)
    return [
        opening,
        _performance(contents),
        _as_typed(contents),
        *_follow_ups(contents, opening.summary),
        _diagnostics(contents.results),
    ]
