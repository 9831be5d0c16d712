"""This module words the measures of a prediction's performance, which several results share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from predconf._base import warn
from predconf._core.facts import ModelFacts
from predconf._core.findings import Finding
from predconf._present.document import Flag
from predconf._present.text import phrases
from predconf._present.text.sentences import say

#: The measures of calibration, with their formats.
CALIBRATION = {
    "in_the_large": ("calibration in the large", "z.2f"),
    "slope": ("calibration slope", "z.2f"),
    "observed_expected": ("observed over expected", "z.2f"),
    "ici": ("ICI", "#.2g"),
    "e90": ("E90", "#.2g"),
}


def with_limits(
    value: float, low: float, high: float, spec: str = "z.3f", named: bool = False
) -> str:
    """Write an estimate with its confidence interval. With `named`, say that it is one of 95%."""
    if np.isnan(value):
        return "–"
    opening = "95% interval " if named else ""
    spec = "z,.0f" if 1_000 <= abs(value) < 1e9 else spec  # such as an error in dollars
    middle, lower, upper = (format(number, spec).rstrip(".") for number in (value, low, high))
    return middle if np.isnan(low) else f"{middle} ({opening}{lower} to {upper})"


def state_settings(settings: Mapping[str, Any]) -> str:
    """List the settings that the user gave, such as the horizon, in a sentence."""
    given = (
        f"{name} = {value if isinstance(value, str) else f'{value:g}'}"
        for name, value in settings.items()
    )
    return f"Settings: {', '.join(given)}." if settings else ""


def settings_methods(settings: Mapping[str, Any]) -> str:
    """Say how the rows were weighted to a prevalence or for censoring, for a paper's methods."""
    if "prevalence" in settings:
        return f"Cases and controls were weighted to a prevalence of {settings['prevalence']:g}."
    if "horizon" not in settings:
        return ""
    modelled = settings.get("censoring") == "confounds"
    model = "a Cox model of the confounds" if modelled else "the Kaplan–Meier curve"
    return (
        f"At time {settings['horizon']:g}, rows were weighted by the inverse of their chance of "
        f"being uncensored, from {model}."
    )


def grouped_reasons(reasons: Mapping[Any, str]) -> list[str]:
    """Write a sentence for each reason, with all the groups that it holds for."""
    groups = defaultdict(list)
    for label, reason in reasons.items():
        groups[reason[0].lower() + reason[1:]].append(str(label))
    return [f"{phrases.listing(labels)}: {reason}." for reason, labels in groups.items()]


def measure_flags(fit_warnings: Iterable[Finding], facts: ModelFacts) -> list[Flag]:
    """Turn warnings about the measures into flags. The last sentence of each is its advice."""
    flags = []
    for warning in fit_warnings:
        problem, advice = say(warning, facts.call).rsplit(". ", 1)
        check = "risks" if warning.code == "risks_without_horizon" else "censoring"
        flags.append(Flag(check, f"{problem}.", advice, warning.code))
    return flags


def warn_of_flags(flags: Iterable[Flag]) -> None:
    """Issue each flag as a warning, for numbers that can be read without their summary."""
    for flag in flags:
        warn(f"{flag.problem} {flag.advice}")
