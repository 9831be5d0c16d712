"""This module hands the conclusion of results to the analyses that follow it up."""

from __future__ import annotations

from predconf._analyses.concluded_fit import ConcludedFit
from predconf._results.concluding import Concluding
from predconf._storage import Deferred


def concluded_fit(results: Concluding) -> ConcludedFit:
    verdicts = Deferred(lambda: results._verdicts)
    return ConcludedFit(results._analysis, results.corrected._analysis, results._answer, verdicts)
