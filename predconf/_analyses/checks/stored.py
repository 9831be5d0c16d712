"""This module keeps the flags of a stored result whose checks cannot be run again.

Only the formula's columns are stored, but the checks of dependence and folds read others too.
"""

from __future__ import annotations

from predconf._analyses.checks.candidates import candidates_of
from predconf._analyses.checks.confounds import confounds_of
from predconf._analyses.checks.diagnosis import Verdicts, verdicts_of
from predconf._model.analysis import Analysis

#: These checks look at columns outside the formula, which are not stored.
_OF_OTHER_COLUMNS = ("dependence", "folds")


def lost_columns(analysis: Analysis, verdicts: Verdicts) -> dict[str, str]:
    """Name the column behind each flag whose remedy needs one that the data lack."""
    design = analysis.first.design
    lost = {}
    for check in _OF_OTHER_COLUMNS:
        verdict = verdicts.get(check)
        if verdict is None or not verdict.flagged or verdict.finding is None:
            continue
        name = verdict.finding.values.get("name")
        if name and name not in design.table:
            candidates = candidates_of(design, confounds_of(design))  # the index is among them
            if all(candidate.name != name for candidate in candidates):
                lost[check] = name
    return lost


def checked_again(analysis: Analysis, stored: Verdicts) -> Verdicts:
    """Run the checks, and keep those of the `stored` flags that cannot be raised again."""
    return verdicts_of(analysis) | {name: stored[name] for name in lost_columns(analysis, stored)}
