"""This module puts the corrections of many predictions or outcomes into words.

They are the columns of a screen, or the regions of a brain map, and each is a row of one table. A
"step" records one correction. It is "shared" if all rows have it, and otherwise a row's "own". A
"shape" is a function of the confounds that the formula omits. `unit` is the noun for a row.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from predconf._analyses.many.conclusions import Corrections
from predconf._core.findings import Finding
from predconf._present.text import phrases
from predconf._present.text.conclusion import words_of_step

_NONLINEAR = "nonlinear effects of the confounds"
_OWN_SHAPE = "its own shape of the confounds"
#: Each correction of the shared model as a sentence, and as the words after "allowing for".
_SHARED = {
    "added_curve": ("A spline in {name} was added to the confounds.", "a curve in {name}"),
    "added_interaction": (
        "The interaction of {name} was added to the confounds.",
        "the interaction of {name}",
    ),
    "added_basis": (
        "A shape of the confounds had no simple form, so {count} columns were added to them: "
        "curves, and leading eigenvectors of their kernel.",
        _NONLINEAR,
    ),
}


def _words(step: Finding) -> list[str]:
    if step.code in _SHARED:
        return [text.format(**step.values) for text in _SHARED[step.code]]
    return words_of_step(step)


def allowed_for(steps: Sequence[Finding]) -> list[str]:
    """Name what these steps allowed for.

    Where basis functions of the confounds were added, single curves and interactions are not named.
    """
    if any(step.code == "added_basis" for step in steps):
        steps = [step for step in steps if step.code not in ("added_curve", "added_interaction")]
    return [words for words in dict.fromkeys(_words(step)[1] for step in steps) if words]


def _own(steps: Sequence[Finding]) -> list[str]:
    """Name what the conclusion of a single row allowed for, beyond the shared correction."""
    others = [step for step in steps if not step.code.startswith(("added", "learned"))]
    return [_OWN_SHAPE] * (len(others) < len(steps)) + allowed_for(others)


def annotated(table: pd.DataFrame, corrections: Corrections) -> pd.DataFrame:
    """Say in each row what its conclusion allows for, and note significant rows left unchecked."""
    texts = np.full(len(table), "; ".join(allowed_for(corrections.shared)), object)
    for position, steps in corrections.own.items():
        texts[position] = "; ".join(dict.fromkeys([*allowed_for(corrections.shared), *_own(steps)]))
    notes = table["note"].to_numpy(object, copy=True)
    notes[list(corrections.unchecked)] = "not checked by itself"
    return table.assign(note=notes, corrected_for=texts)


def after_allowing(corrections: Corrections) -> str:
    """Give the clause that the main sentence gains."""
    allowed = allowed_for(corrections.shared)
    return f", after allowing for {phrases.listing(allowed)}" if allowed else ""


def sentences(corrections: Corrections, unit: str) -> list[str]:
    """Describe every correction, for the notes and for a paper's methods."""
    texts = list(dict.fromkeys(_words(step)[0] for step in corrections.shared))
    if corrections.own:
        allowed = _own([step for steps in corrections.own.values() for step in steps])
        texts.append(
            f"For {len(corrections.own):,} {unit}(s), the conclusion of each allows for "
            f"{' or '.join(allowed)}{' too' if corrections.shared else ''}."
        )
    if corrections.by_holm:
        texts.append("The corrected design bars permutations, so Holm's rule took their place.")
    if texts:
        texts.append("Each p-value is the larger of the formula's and the corrected model's.")
    return texts


def unchecked_warning(corrections: Corrections, unit: str) -> str:
    return (
        f"Some significant {unit}s were explained by nonlinear effects of the confounds, and "
        f"{len(corrections.unchecked):,} more were too many to check one by one. Their note says "
        "so. Fit each alone before you report it."
    )
