"""This module gives each row of a table of fits the test of its conclusion."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from predconf._analyses.checks.diagnosis import Verdicts
from predconf._analyses.conclusion import Concluded
from predconf._core.hypothesis import LearnedTest, Standing
from predconf._model.analysis import Analysis


def standings_of(
    analyses: Mapping[Any, Analysis], verdicts: Mapping[Any, Verdicts]
) -> dict[Any, Standing]:
    """Conclude each of the analyses that were checked."""
    standings = {}
    for name, own in verdicts.items():
        answer = Concluded.of(analyses[name], own).answer
        corrected = LearnedTest(**asdict(answer.test), increment=answer.increment)
        standings[name] = Standing(
            answer.formula_test, answer.test, corrected if answer.steps else None
        )
    return standings
