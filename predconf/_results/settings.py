"""This module reads and checks the settings of a result's measures, such as the horizon."""

from __future__ import annotations

from typing import Any

from predconf._analyses.measures.metrics import with_default_censoring
from predconf._analyses.measures.sample import Settings, read_settings
from predconf._model.analysis import Analysis
from predconf._present.text.sentences import refuse_hidden_events


def settings_for(
    analysis: Analysis,
    prevalence: Any = None,
    horizon: Any = None,
    threshold: Any = None,
    censoring: Any = None,
) -> Settings:
    """Check the user's settings against the analysis, and choose how to allow for censoring."""
    settings = read_settings(analysis.first.outcome, prevalence, horizon, threshold, censoring)
    refuse_hidden_events(analysis.facts, horizon)
    return with_default_censoring(analysis.first, settings)
