"""The measures of the three models, as a result keeps them for its report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

from predconf._analyses.bootstrap import check_draws
from predconf._analyses.measures.metrics import LEVEL, metrics_table, read_settings
from predconf._core.parallel import check_resamples, resolve_seed
from predconf._model.analysis import Analysis
from predconf._present.document import Section, Summary
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._results.bootstrap import describe_draws
from predconf._storage import Storable


def measure_models(
    analysis: Analysis, n_resamples: int, rng: Any, n_jobs: int | None, **settings: Any
) -> ModelMeasures:
    count, seed, first = check_resamples(n_resamples, 0), resolve_seed(rng), analysis.first
    chosen = read_settings(first.outcome, **settings)
    if count:
        check_draws(count, LEVEL)
    table = metrics_table(analysis, chosen, count, seed, n_jobs)
    methods = describe_draws(analysis, first.options, count, LEVEL) if count else ""
    given = {name: value for name, value in vars(chosen).items() if value is not None}
    return ModelMeasures(table, given, methods, seed if count else None)


@dataclass(frozen=True, eq=False)
class ModelMeasures(Storable, kind="model measures"):
    table: pd.DataFrame
    settings: dict[str, float]
    methods: str
    seed: int | None

    def _section(self) -> Section:
        name, main = phrases.measure_name(self.table.index[0]), self.table.iloc[0]
        limits = "" if self.seed is None else f" (95% interval {main.low:z.3f} to {main.high:z.3f})"
        raw = self.table["confounds"].isna()
        body: list[ReportTable | str] = [ReportTable("Models", self.table[~raw].iloc[:, :6])]
        if raw.any():
            alone = self.table.loc[raw, ["prediction", "prediction_low", "prediction_high"]]
            body.append(
                ReportTable("Raw prediction", alone.set_axis(["estimate", "low", "high"], axis=1))
            )
        notes = [
            "gain is the full model less the confound model. It has no p-value of its own, as the "
            "test of the prediction already asks whether it is zero.",
            "The models are scored on the rows that they were fitted to.",
        ]
        given = ", ".join(f"{name} = {value:g}" for name, value in self.settings.items())
        finding = (
            f"With the prediction, {name} goes from {main.confounds:.3f} to {main.full:.3f}, a "
            f"gain of {main.gain:z.3f}{limits}."
        )
        if given:
            finding += f" Settings: {given}."
        return Section(
            Summary("Measures", finding, body, notes=notes), self.methods, seed=self.seed
        )
