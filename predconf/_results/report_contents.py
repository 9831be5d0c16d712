"""This module chooses the follow-ups that a report holds, and runs those that are lacking."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from predconf._analyses.centres import CannotPool
from predconf._analyses.measures.calibration import can_be_calibrated
from predconf._analyses.measures.sample import Settings
from predconf._base import PredconfError
from predconf._core.calls import CommandLine
from predconf._core.parallel import check_resamples
from predconf._design.rows import without_labels
from predconf._model.analysis import Analysis
from predconf._present.document import Flag
from predconf._results.calibration import CalibrationResults, calibrate
from predconf._results.concluding import Concluding, concluded_fit
from predconf._results.meta import MetaResults, pool_centres
from predconf._results.metrics import ModelMeasures, measure_models
from predconf._results.settings import settings_for

# A report draws its own intervals where that takes a minute or so at most.
_MOST_CELLS_FOR_INTERVALS = 1_000_000
_FEWEST_UNITS = 20
_REPORT_RESAMPLES = 999
_REPORT_SEED = 0
#: A setting that the report is not given is taken from the first of these that has it.
_WITH_SETTINGS = ("metrics", "calibration", "meta", "metrics by")


def _no_bootstrap_because(analysis: Analysis) -> str:
    """Say why a report should run no bootstrap of its own, or return "" if it may."""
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
    """These are a report's follow-ups: the user's own where they suit, and new ones otherwise."""

    results: Concluding
    settings: Settings
    #: This is the column that names each row's centre, or None.
    by: Any
    #: These are the follow-up analyses by name, such as "metrics".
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
        for name in reversed(_WITH_SETTINGS):
            settings |= _settings_of(parts.get(name))
        settings |= {name: value for name, value in (given or {}).items() if value is not None}
        contents = cls(results, settings_for(results._analysis, **settings), by, parts)
        contents._add_metrics(n_resamples)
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

    def _add_metrics(self, n_resamples: int | None) -> None:
        analysis = self.results._analysis
        parts = self.parts
        if n_resamples is None:
            reason = _no_bootstrap_because(analysis)
            count = 0 if reason else _REPORT_RESAMPLES
        else:
            reason = "no resamples were asked for"
            count = check_resamples(n_resamples, 0)
        known = parts.get("metrics")
        if known is None or n_resamples is not None or known.settings != self.settings.given:
            parts["metrics"] = measure_models(analysis, self.settings, count, _REPORT_SEED)
        elif known.seed is None:
            reason = reason or "the latest metrics had no resamples"
        if parts["metrics"].seed is None:
            call = analysis.facts.call
            flags = (
                "--metrics 999"
                if isinstance(call, CommandLine)
                else "report(path, n_resamples=999)"
            )
            self.notes.append(
                f"The measures have no intervals, as {reason}. For them, use {flags}."
            )

    def _add_calibration(self) -> None:
        analysis = self.results._analysis
        settings = replace(self.settings, threshold=None)
        known = self.parts.pop("calibration", None)
        if known is not None and known._settings == settings.given:
            self.parts["calibration"] = known
        elif known is not None or can_be_calibrated(analysis.first, settings):
            try:
                self.parts["calibration"] = calibrate(analysis, self.by, settings)
            except PredconfError as error:
                self.notes.append(f"Calibration is left out. {without_labels(str(error))}")
        elif settings.horizon is not None:
            self.notes.append("Calibration is left out, as the prediction is not a risk.")
        elif analysis.first.outcome.has("horizon="):
            option = analysis.facts.call.option("horizon", 5)
            self.notes.append(
                f"For calibration and net benefit, give the time of the risks, as in {option}."
            )

    @property
    def flags(self) -> list[Flag]:
        """These are the flags of the measures, which the report shows once, at its top."""
        calibration = self.parts.get("calibration")
        return list(
            dict.fromkeys(
                [*self.parts["metrics"].flags, *(calibration._flags if calibration else ())]
            )
        )
