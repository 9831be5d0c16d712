"""This module keeps the measures of the three models, and words them for a report.

A "measure" is a measure of performance, such as the AUC. The models are of the prediction alone, of
the confounds alone, and of both.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from predconf._analyses.bootstrap import check_enough_resamples
from predconf._analyses.measures.metrics import (
    COLUMNS,
    LEVEL,
    censoring_warnings,
    metrics_by_group,
    metrics_table,
)
from predconf._analyses.measures.sample import Settings
from predconf._base import warn
from predconf._core.parallel import check_resamples, resolve_seed
from predconf._inference.estimates.estimates import LIMITS
from predconf._model.analysis import Analysis
from predconf._present.document import Flag, Section, Summary
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._present.text.measures import (
    grouped_reasons,
    measure_flags,
    settings_methods,
    state_settings,
    with_limits,
)
from predconf._results.bootstrap import describe_bootstrap
from predconf._storage import Storable

_OPTIMISM = (
    " The optimism of a gain is how much more the models of a resample gain on it than on the "
    "original rows (Harrell, Lee and Mark, 1996), and the gain's interval is moved by that."
)


def measure_models(
    analysis: Analysis,
    settings: Settings,
    n_resamples: int,
    rng: Any,
    n_jobs: int | None = None,
    by: Any = None,
) -> ModelMeasures:
    """Score the models of the prediction, of the confounds and of both, overall or by group."""
    count = check_resamples(n_resamples, 0)
    seed = resolve_seed(rng)
    first = analysis.first
    if count:
        check_enough_resamples(count, LEVEL)
    flags = measure_flags(censoring_warnings(first, settings), analysis.facts)
    left_out = []
    methods = settings_methods(settings.given)
    if settings.horizon is not None and first.outcome.has("cause="):
        methods += " A row with a competing event by then counted as a control."
    if by is None:
        table = metrics_table(analysis, settings, count, seed, n_jobs)
    else:
        table, reasons = metrics_by_group(analysis, by, settings, count, seed, n_jobs)
        left_out = [
            f"No models could be fitted for {table.index.names[0]} {reason}"
            for reason in grouped_reasons(reasons)
        ]
    if count and by is None:
        methods = (
            f"{describe_bootstrap(analysis, first.options, count, LEVEL)}{_OPTIMISM} {methods}"
        )
    for text in left_out:
        warn(text)
    return ModelMeasures(
        table, settings.given, methods.strip(), seed if count else None, flags, left_out
    )


@dataclass(frozen=True, eq=False)
class ModelMeasures(Storable, kind="model measures"):
    """This holds the table of `metrics()`, with the settings, flags and method behind it."""

    table: pd.DataFrame
    settings: dict[str, Any]
    methods: str
    seed: int | None
    flags: Sequence[Flag] = ()
    #: These sentences name the groups in which no models could be fitted.
    left_out: Sequence[str] = ()

    @property
    def _finding(self) -> str:
        if self.table.index.nlevels > 1:
            return f"The models were fitted anew within each level of {self.table.index.names[0]}."
        name = phrases.measure_name(self.table.index[0])
        main = self.table.iloc[0]
        finding = (
            f"With the prediction, {name} goes from {main.confounds:.3f} to {main.full:.3f}, a "
            f"gain of {main.gain:z.3f}."
        )
        if self.seed is None or "optimism" not in main:
            return finding
        expected = with_limits(main.gain - main.optimism, main.low, main.high, named=True)
        return f"{finding} On new rows, expect a gain of {expected}."

    def _section(self) -> Section:
        table = self.table[[name for name in COLUMNS if name in self.table]].dropna(how="all")
        raw = table.index.get_level_values(-1).str.startswith("raw_")
        of_prediction = ["prediction", "prediction_low", "prediction_high"]
        body = [
            ReportTable(
                "Prediction as given", table.loc[raw, of_prediction].set_axis(LIMITS, axis=1)
            ),
            ReportTable("Refitted models", table[~raw].drop(columns=of_prediction[1:])),
        ]
        shown = [
            replace(part, frame=part.frame.dropna(axis=1, how="all"))
            for part in body
            if len(part.frame)
        ]
        notes = [
            *self.left_out,
            "The column prediction is a model of the prediction alone, and not the increment; "
            "confounds is a model of the confounds alone, and full has both. All three were "
            "fitted to these rows, which calibrates them. Only the rows that start with raw_ "
            "judge the prediction as it was given.",
            "gain is the full model less the confound model, and optimism is how much of it will "
            "be lost on new rows. low and high are the limits of the gain less its optimism. For "
            "a p-value, use the test of the prediction.",
        ]
        title = " by ".join(["Measures", *map(str, table.index.names[:-1])])
        finding = f"{self._finding} {state_settings(self.settings)}".strip()
        return Section(
            Summary(title, finding, shown, self.flags, notes), self.methods, seed=self.seed
        )
