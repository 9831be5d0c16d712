"""Which rows are fitted, and why the others are not."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._formula.rlang.vectors import Rows, gaps_of
from predconf._formula.terms.expression import Expression


def gaps_by_cause(
    nested_fits: Mapping[str, Expression],
    names: Mapping[str, Sequence[str]],
    columns: Mapping[str, Rows],
) -> dict[str, Array]:
    """A term's gaps are put down to its columns, and what is left, as from cut(), to the term.

    Rows where arithmetic is undefined are not among them: they are an error, if they are kept.
    """
    causes: dict[str, Array] = {}
    for source, fits in nested_fits.items():
        if not fits.gaps.any():
            continue
        left = fits.gaps if fits.undefined is None else fits.gaps & ~fits.undefined
        for name in names[source]:
            if name in columns and (own := gaps_of(columns[name]) & fits.gaps).any():
                causes[name] = causes.get(name, False) | own
                left = left & ~own
        if left.any():
            causes[fits.label] = causes.get(fits.label, False) | left
    return causes


def select_rows(
    causes: Mapping[str, Array], extras: Mapping[str, Array], missing: str, start: Array
) -> tuple[Array, dict[str, int]]:
    """The rows of `start` that are left, and how many rows each cause takes."""
    gaps = [*causes.items(), *((name, np.isnan(values)) for name, values in extras.items())]
    gaps = [(name, gap) for name, gap in gaps if gap.any()]
    dropped = {name: int(gap.sum()) for name, gap in gaps}
    if gaps and missing == "raise":
        raise PredconfError(
            f'Missing values in {counts(dropped)}. Fill them, or use missing="drop".'
        )
    if "weights" in extras:
        if np.any(extras["weights"] < 0):
            raise PredconfError("weights must not be negative.")
        if (zero := extras["weights"] == 0).any():
            gaps.append(("zero weight", zero))
            dropped["zero weight"] = int(zero.sum())
    used = start.copy()
    for _, gap in gaps:
        used &= ~gap
    return used, dropped


def counts(dropped: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in dropped.items())


def some_rows(mask: Array, index: pd.Index) -> str:
    count = int(mask.sum())
    return f"{count:,} row{'s' if count > 1 else ''} (first at index {index[mask.argmax()]})"
