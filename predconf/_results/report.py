"""The report of one prediction. Every number comes from the results."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from predconf._analyses.centres import CannotPool
from predconf._analyses.measures.calibration import can_be_calibrated
from predconf._analyses.measures.censoring import median_follow_up
from predconf._analyses.measures.sample import Sample, Settings
from predconf._analyses.participants import events_of, participants
from predconf._base import PredconfError
from predconf._core.calls import CommandLine
from predconf._core.parallel import check_resamples
from predconf._design.rows import without_labels
from predconf._model.analysis import Analysis
from predconf._outcomes.risk_sets import reached
from predconf._present.document import Figure, Flag, Section
from predconf._present.tables import ReportTable
from predconf._present.text import conclusion, lead, phrases, sentences
from predconf._results.bootstrap import PartitionIntervals, bootstrap_partition
from predconf._results.calibration import CalibrationResults, calibrate
from predconf._results.concluding import Concluding
from predconf._results.figures import report_figures
from predconf._results.following import concluded_fit
from predconf._results.meta import MetaResults, pool_centres
from predconf._results.metrics import ModelMeasures, measure_models
from predconf._results.settings import settings_for
from predconf._results.summary import coefficient_table, effect_name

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
# A report draws its own intervals where that takes a minute or so at most.
_MOST_CELLS_FOR_INTERVALS = 1_000_000
_FEWEST_UNITS = 20
_REPORT_DRAWS, _REPORT_SEED = 999, 0
_ORDER = ("metrics", "calibration", "meta", "metrics by", "quantiles")


def _no_draws_because(analysis: Analysis) -> str:
    first = analysis.first
    events = first.outcome.informative_events(first.confound_model.null)
    if min(first.resampler.independent_units, 2 * events) < _FEWEST_UNITS:
        return "there are too few independent rows or events for a bootstrap to be trusted"
    cells = len(analysis.nested_fits) * first.full.space.nobs * (first.full.space.width + 4)
    return "they would take minutes" if cells > _MOST_CELLS_FOR_INTERVALS else ""


def _settings_of(part: Any) -> dict[str, Any]:
    if isinstance(part, ModelMeasures):
        return part.settings
    return part._settings if isinstance(part, CalibrationResults | MetaResults) else {}


@dataclass
class Contents:
    """The follow-ups of a report: the user's own where they suit, and the report's for the rest."""

    results: Concluding
    settings: Settings
    by: Any
    parts: dict[str, Any]
    notes: list[str] = field(default_factory=list)  # on what is left out

    @classmethod
    def of(
        cls,
        results: Concluding,
        given: Mapping[str, Any] | None = None,
        by: Any = None,
        n_resamples: int | None = None,
    ) -> Contents:
        parts = dict(results._follow_ups)
        settings: dict[str, Any] = {}
        for name in reversed(_ORDER):
            settings |= _settings_of(parts.get(name))
        settings |= {name: x for name, x in (given or {}).items() if x is not None}
        contents = cls(results, settings_for(results._analysis, **settings), by, parts)
        contents._add_intervals(n_resamples)
        contents._add_calibration()
        if by is not None:
            contents._add_meta()
        return contents

    def _add_meta(self) -> None:
        settings = replace(self.settings, threshold=None)
        self.parts.pop("meta", None)
        try:
            self.parts["meta"] = pool_centres(concluded_fit(self.results), self.by, settings)
        except CannotPool as error:
            self.notes.append(f"The meta-analysis is left out. {without_labels(str(error))}")

    def _add_intervals(self, n_resamples: int | None) -> None:
        analysis, parts = self.results._analysis, self.parts
        reason = _no_draws_because(analysis) if n_resamples is None else "no draws were asked for"
        count = (
            (0 if reason else _REPORT_DRAWS)
            if n_resamples is None
            else check_resamples(n_resamples, 0)
        )
        if n_resamples is not None:
            parts.pop("bootstrap", None)
        if count and "bootstrap" not in parts:
            parts["bootstrap"] = bootstrap_partition(
                analysis, count, 0.95, None, _REPORT_SEED, None
            )
        known = parts.get("metrics")
        if known is None or n_resamples is not None or known.settings != self.settings.given:
            parts["metrics"] = measure_models(analysis, self.settings, count, _REPORT_SEED)
        elif known.seed is None:
            reason = reason or "the latest metrics had no draws"
        if parts["metrics"].seed is None or "bootstrap" not in parts:
            call = analysis.facts.call
            flags = (
                "--bootstrap 999 --metrics 999"
                if isinstance(call, CommandLine)
                else "report(path, n_resamples=999)"
            )
            self.notes.append(
                f"Bootstrap intervals are left out, as {reason}. For all of them, use {flags}."
            )

    def _add_calibration(self) -> None:
        analysis, settings = self.results._analysis, replace(self.settings, threshold=None)
        known = self.parts.pop("calibration", None)
        if known is not None and known._settings == settings.given:
            self.parts["calibration"] = known
        elif known is not None or can_be_calibrated(analysis.first, settings):
            try:
                self.parts["calibration"] = calibrate(analysis, self.by, settings)
            except PredconfError as error:
                self.notes.append(f"Calibration is left out. {without_labels(str(error))}")
        elif analysis.first.outcome.has("horizon="):
            option = analysis.facts.call.option("horizon", 5)
            self.notes.append(
                f"For calibration and net benefit, give the time of the risks, as in {option}."
            )

    @property
    def flags(self) -> list[Flag]:
        """Those of the measures, which the report shows once, at its top."""
        calibration = self.parts.get("calibration")
        return list(
            dict.fromkeys(
                [*self.parts["metrics"].flags, *(calibration._flags if calibration else ())]
            )
        )

    @property
    def figures(self) -> list[Figure]:
        """Those that go among the main section's own."""
        parts = [self.parts[name] for name in _ORDER if name in self.parts]
        return [figure for part in parts for figure in part._section().figures]

    @property
    def own_bootstrap(self) -> PartitionIntervals | None:
        """One that the report drew. It shows in the first table, and has no section."""
        part = self.parts.get("bootstrap")
        return None if part is self.results._follow_ups.get("bootstrap") else part

    @property
    def sections(self) -> list[Section]:
        shown, sections = [*self.flags, *self.results.summary().flags], []
        for name in dict.fromkeys([*_ORDER, *self.parts]):
            if (part := self.parts.get(name)) is not None and part is not self.own_bootstrap:
                section = part._section()
                flags = [x for x in section.summary.flags if x not in shown]
                figures = () if name in _ORDER else section.figures
                summary = replace(section.summary, flags=flags)
                sections.append(replace(section, summary=summary, figures=figures))
        return sections


def _counts(contents: Contents) -> dict[str, float]:
    first, horizon = contents.results._analysis.first, contents.settings.horizon
    outcome, counts = first.outcome, {"Rows": float(first.design.nobs)}
    if (events := events_of(outcome)) is not None:
        counts["Events"] = events.sum()
    if outcome.has("cause="):
        counts["Competing events"] = np.sum(~outcome.censored) - outcome.y.sum()
    if outcome.measured_as == "survival" and getattr(outcome, "start", None) is None:
        counts["Median follow-up (reverse Kaplan–Meier)"] = median_follow_up(outcome)
    if horizon is not None and (events := events_of(outcome, horizon)) is not None:
        counts[f"Events by time {horizon:g}"] = events.sum()
        counts[f"Rows followed beyond time {horizon:g}"] = np.sum(
            ~reached(outcome.observed, horizon)
        )
    return counts


def _lead(contents: Contents, tests: Mapping[str, str]) -> ReportTable:
    results, settings = contents.results, contents.settings
    analysis, rows = results._analysis, lead.count_rows(_counts(contents))
    parts, calibration = contents.parts.get("bootstrap"), contents.parts.get("calibration")
    measures, risk = contents.parts["metrics"].table, np.nan
    if settings.given:
        risk = analysis.mean(lambda x: float(Sample.of(x, settings).risk))
    rows |= lead.raw_rows(measures, calibration and calibration.to_frame(), settings.given, risk)
    rows |= lead.partition_rows(
        analysis.facts, results.partition, parts and (parts.table, parts.level)
    )
    rows |= lead.effect_rows(effect_name(analysis), results.effect)
    return lead.lead_table(rows | lead.gain_rows(measures), tests)


def report_section(contents: Contents, origin: str = "") -> Section:
    """`origin` says where the predictions came from."""
    results = contents.results
    analysis, verdicts, answer = results._analysis, results._verdicts, results._answer
    facts, test = analysis.facts, answer.test
    label = results.corrected._analysis.first.covariance.label
    flagged = phrases.listing([name for name, verdict in verdicts.items() if verdict.flagged])
    covariance = (
        "" if facts.folds is not None else _COVARIANCES.get(label, f" Its covariance was {label}.")
    )
    methods = (
        f"{origin}{phrases.model_methods(facts)} {phrases.test_methods(test, facts)}{covariance} "
        f"Checks of its assumptions flagged {flagged or 'nothing'}. {conclusion.methods(answer)}"
    )
    permutation: Any = results._follow_ups.get("permutation")
    tests = {test.method: phrases.state_test(test)}
    if permutation:
        tests[f"permutation test ({permutation.n_resamples:,} draws)"] = phrases.state_p(
            permutation
        )
    checks = ReportTable("Checks", sentences.explained_checks(verdicts, facts))
    tables = [checks] if len(checks.frame) else []
    if analysis.imputations > 1:
        tables.append(coefficient_table(results))
    summary = results.summary()
    who = lead.participants_table(*participants(analysis.first, contents.by), facts)
    summary = replace(
        summary,
        body=[who, *summary.body],
        flags=[*summary.flags, *contents.flags],
        notes=[*contents.notes, *summary.notes],
    )
    figures = report_figures(analysis, answer, contents.settings, contents.figures)
    drawn = contents.own_bootstrap
    if drawn and drawn.methods not in contents.parts["metrics"].methods:
        methods += f" {drawn.methods}"
    seed = drawn.seed if drawn else None
    return Section(summary, methods, figures, tables, seed, _lead(contents, tests))
