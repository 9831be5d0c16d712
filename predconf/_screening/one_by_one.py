"""Scoring the columns that cannot share a fit, each by its own analysis."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from predconf._base import Array, PredconfError
from predconf._core.parallel import run
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import NestedFits
from predconf._screening.sheet import LEAK, SEPARATION, ScreenScores

_Pair = TypeVar("_Pair")


def _score(
    task: tuple[Callable[[int], Analysis], Callable[[NestedFits], _Pair] | None], place: int
) -> tuple[list[float], str, Array, _Pair | None] | str:
    """Its numbers, note, rows and residuals; or else why it has no test."""
    analysis_of, pair_of = task
    try:
        analysis = analysis_of(place)
    except PredconfError as error:
        return str(error)
    first, test = analysis.first, analysis.test()
    if test.reason:
        return test.reason
    pair = pair_of(first) if pair_of else None
    note = LEAK if first.partial_r2 > 1 - 1e-12 else ""
    if first.full.separated and not first.baseline.fit.separated:
        note = SEPARATION
    sizes = [first.design.nobs, analysis.mean(lambda x: x.parts[0]), analysis.partial_corr]
    return [*sizes, test.statistic, test.pvalue], note, first.design.used, pair


def score_each(
    sheet: ScreenScores,
    analysis_of: Callable[[int], Analysis],
    places: list[int],
    pair_of: Callable[[NestedFits], _Pair] | None,
    n_jobs: int | None,
) -> list[tuple[int, Array, _Pair]]:
    """Fill in these places. With `pair_of`, give each one's rows and residuals."""
    pairs, scores = [], run(_score, (analysis_of, pair_of), places, n_jobs, "Columns", True)
    for place, scored in zip(places, scores, strict=True):
        if isinstance(scored, str):
            sheet.notes[place] = scored
            continue
        sheet.numbers[place], note, rows, pair = scored
        sheet.notes[place] = note or sheet.notes[place]
        if pair:
            pairs.append((place, rows, pair))
    return pairs
