"""This module fits screened columns one at a time, where one batched fit cannot serve them.

A "pair" holds the residuals of an outcome and of its prediction on the confounds, for permuting.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from predconf._base import Array, PredconfError
from predconf._core.parallel import run
from predconf._design.rows import without_labels
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import NestedFits
from predconf._screening.scores import LEAK, SEPARATION, ScreenScores

_Pair = TypeVar("_Pair")


def _score(
    task: tuple[Callable[[int], Analysis], Callable[[NestedFits], _Pair] | None], position: int
) -> tuple[list[float], str, Array, _Pair | None] | str:
    """Return one column's numbers, note, rows and residuals, or else why it has no test."""
    analysis_of, pair_of = task
    try:
        analysis = analysis_of(position)
    except PredconfError as error:
        return without_labels(str(error))
    first = analysis.first
    test = analysis.test()
    if test.reason:
        return test.reason
    pair = pair_of(first) if pair_of else None
    note = LEAK if first.partial_r2 > 1 - 1e-12 else ""
    if first.full.separated and not first.baseline.fit.separated:
        note = SEPARATION
    sizes = [first.design.nobs, analysis.mean(lambda fits: fits.parts[0]), analysis.partial_corr]
    return [*sizes, test.statistic, test.pvalue], note, first.design.used, pair


def score_each(
    output: ScreenScores,
    analysis_of: Callable[[int], Analysis],
    positions: list[int],
    pair_of: Callable[[NestedFits], _Pair] | None,
    n_jobs: int | None,
) -> list[tuple[int, Array, _Pair]]:
    """Test the columns at these positions. With `pair_of`, return each one's rows and residuals."""
    pairs = []
    scores = run(_score, (analysis_of, pair_of), positions, n_jobs, "Columns", True)
    for position, scored in zip(positions, scores, strict=True):
        if isinstance(scored, str):
            output.notes[position] = scored
            continue
        output.numbers[position], note, rows, pair = scored
        output.notes[position] = note or output.notes[position]
        if pair:
            pairs.append((position, rows, pair))
    return pairs
