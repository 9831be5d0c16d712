"""This module gives paired differences in AUC, Brier score and concordance between predictions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.measures.measures import Models, Scored, measures_for
from predconf._analyses.measures.optimism import Resampled, Scoring
from predconf._analyses.measures.raw import RawPrediction
from predconf._analyses.measures.sample import Sample, Settings
from predconf._base import Array
from predconf._inference.estimates.estimates import LIMITS
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import NestedFits

_COMPARED = ("auc", "brier", "concordance")
COLUMNS = [*LIMITS, "optimism"]


def _by_measure(raw: Sequence[RawPrediction], models: Models) -> dict[str, list[Array]]:
    """Give each measure of each full model, and of each raw prediction if all of them have it."""
    sample = models.sample
    full = [Scored(models, place) for place in range(len(raw))]
    measures = measures_for(sample.outcome, sample.settings)
    rows = {name: list(map(measures[name], full)) for name in _COMPARED if name in measures}
    of_raw = [prediction.measures(sample, models.bins) for prediction in raw]
    shared = (
        f"raw_{name}" for name in _COMPARED if all(f"raw_{name}" in scores for scores in of_raw)
    )
    return rows | {name: [scores[name] for scores in of_raw] for name in shared}


def _differences(raw: Sequence[RawPrediction], models: Models) -> list[Array]:
    """List the difference in each measure, for each pair of predictions."""
    rows = _by_measure(raw, models).values()
    return [
        row[first] - row[second]
        for first, second in combinations(range(len(raw)), 2)
        for row in rows
    ]


def _table(
    fitted: Sequence[NestedFits],
    settings: Settings,
    count: int,
    level: float,
    seed: int,
    n_jobs: int | None,
) -> pd.DataFrame:
    """Bootstrap the differences on one data set. "centre" is the optimism-corrected difference."""
    fits = [nested.full for nested in fitted]
    sample = Sample.of(fitted[0], settings)
    raw = [RawPrediction.of(nested, sample) for nested in fitted]
    names = _by_measure(raw, Models.as_fitted(fits, sample))
    scoring = Scoring(fits, sample, partial(_differences, raw))
    drawn = Resampled.of(scoring, fitted[0].resampler, count, seed, n_jobs)
    labels = [(*pair, name) for pair in combinations(range(len(fits)), 2) for name in names]
    table = pd.DataFrame(
        [drawn.on_new_rows(place, level) for place in range(len(labels))],
        pd.MultiIndex.from_tuples(labels),
        ["optimism", "low", "high"],
    )
    return table.assign(centre=drawn.estimates - table["optimism"])


def measure_differences(
    analyses: Mapping[Any, Analysis],
    settings: Settings,
    count: int,
    level: float,
    seed: int,
    n_jobs: int | None,
) -> pd.DataFrame:
    """Give a row for each pair and measure. An outcome without these measures has no rows."""
    main = next(iter(analyses.values()))
    names = list(analyses)
    if not set(_COMPARED) & set(measures_for(main.first.outcome, settings)):
        return pd.DataFrame(columns=COLUMNS, dtype=float)
    fits = zip(*(analysis.nested_fits for analysis in analyses.values()), strict=True)
    tables = [_table(fitted, settings, count, level, seed, n_jobs) for fitted in fits]
    table = main.intervals([one[["centre", "low", "high"]] for one in tables], level, {})
    table["optimism"] = np.mean([one["optimism"].reindex(table.index) for one in tables], axis=0)
    table["estimate"] = table["centre"] + table["optimism"]
    labels = [(names[first], names[second], measure) for first, second, measure in table.index]
    index = pd.MultiIndex.from_tuples(labels, names=["first", "second", "measure"])
    return table[COLUMNS].set_axis(index)
