"""This module decides which of a fit's warnings its conclusion makes needless."""

from __future__ import annotations

from predconf._core.findings import Finding
from predconf._model.analysis import Analysis

#: The conclusion does what these warnings of a fit advise, by the step that is named for each.
_CURES = {
    "stacked_imputations": "pooled_imputations",
    "survey_weights": "sampling_weights",
    "few_events": "permutation_test",
    "wide_sandwich": "permutation_test",
    "few_clusters": "small_sample_errors",
    "few_survey_units": "small_sample_errors",
}


def warnings_at_fit(analysis: Analysis) -> list[Finding]:
    """Return the warnings of a fit, without those that its conclusion will see to."""
    correct = analysis.first.options.correct
    return [
        warning for warning in analysis.fit_warnings if not (correct and warning.code in _CURES)
    ]


def uncured_warnings(typed: Analysis, corrected: Analysis, steps: list[Finding]) -> list[Finding]:
    """Return the warnings that still apply to a conclusion, with any that a correction raised."""
    taken = {step.code for step in steps}
    # Where a correction leaves the prediction nothing of its own, the conclusion says so itself.
    later = corrected.fit_warnings if corrected.first.nested.rank else []
    warnings = [warning for warning in typed.fit_warnings if warning.code not in _CURES]
    known = {warning.code for warning in warnings}
    warnings += [warning for warning in later if warning.code not in known]
    return [warning for warning in warnings if _CURES.get(warning.code) not in taken]


def overdue_warnings(typed: Analysis, corrected: Analysis, steps: list[Finding]) -> list[Finding]:
    """Return the warnings that the fit held back, and that the conclusion then could not cure."""
    held = {warning.code for warning in typed.fit_warnings} - {
        warning.code for warning in warnings_at_fit(typed)
    }
    return [
        warning for warning in uncured_warnings(typed, corrected, steps) if warning.code in held
    ]
