"""This module words the conclusions of a table that has a row for each of several fits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from predconf._present.text import phrases

_MEANINGS = {
    "survives": "the finding stands after the corrections",
    "explained": "the formula as typed finds an effect, but a correction takes it away",
}
_MOST_NAMES = 6


def corrections_by_fit(corrections: Mapping[Any, Sequence[str]]) -> list[str]:
    """State each correction once, after the names of the fits that needed it."""
    names = defaultdict(list)
    for name, sentences in corrections.items():
        for sentence in sentences:
            names[sentence].append(f'"{name}"')
    lines = []
    for sentence, fits in names.items():
        if len(fits) == len(corrections):
            fits = ["every row"]
        elif len(fits) > _MOST_NAMES:
            fits = [*fits[: _MOST_NAMES - 1], f"{len(fits) - _MOST_NAMES + 1} others"]
        lines.append(f"For {phrases.listing(fits)}: {sentence}")
    return lines


def legend(statuses: Iterable[str]) -> list[str]:
    """Explain the statuses "survives" and "explained", if any conclusion has them."""
    present = set(statuses)
    meanings = [
        f'"{word}" means that {text}.' for word, text in _MEANINGS.items() if word in present
    ]
    return [" ".join(meanings)] if meanings else []


def corrections_of_all_rows(corrections: Sequence[str]) -> list[str]:
    """Say which corrections each group's fit took over from the fit of all rows."""
    opening = "Each fit has the corrections of all rows."
    return [" ".join([opening, *corrections])] if corrections else []
