"""Each measure for the three models, with bootstrap intervals from one set of draws."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.measures.censoring import dependence_pvalue
from predconf._analyses.measures.measures import (
    AT_THRESHOLD,
    Models,
    four_fits,
    measures_for,
    three_models,
)
from predconf._analyses.measures.optimism import Resampled, Scoring
from predconf._analyses.measures.raw import RawPrediction
from predconf._analyses.measures.sample import Sample, Settings, read_settings
from predconf._analyses.subsets import first_sentence, read_levels, subsets
from predconf._base import Array, PredconfError
from predconf._core.findings import Finding, found
from predconf._inference.estimates.estimates import LOGIT, Scale
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import MODELS, NestedFits

LEVEL = 0.95
COLUMNS = [*MODELS, "gain", "low", "high", "prediction_low", "prediction_high", "optimism"]
_SCALES = dict.fromkeys(["auc", "adjusted_auc", "concordance", "raw_auc", "raw_concordance"], LOGIT)
_UNBOUNDED = {"r2", "mae", "rmse", "log_loss", "net_benefit", "correlation"}
# Censoring is flagged below this p-value, if it moves the risk by this share, or an AUC so far.
_CLEAR, _RISK_MOVED, _AUC_MOVED = 0.01, 0.02, 0.005


def _measures(raw: RawPrediction, models: Models) -> dict[str, list[Array]]:
    """Each has a value for each of the three models, or for the raw prediction."""
    sample, three = models.sample, three_models(models)
    measures = measures_for(sample.outcome, sample.settings)
    fitted = {name: [measure(x) for x in three] for name, measure in measures.items()}
    return fitted | {name: [x] for name, x in raw.measures(sample, models.bins).items()}


def _with_intervals(raw: RawPrediction, models: Models) -> list[Array]:
    """The prediction's value of each measure, and then each gain."""
    rows = _measures(raw, models).values()
    return [*(x[0] for x in rows), *(x[2] - x[1] for x in rows if len(x) > 1)]


def _table(
    fits: NestedFits, settings: Settings, count: int, seed: int, n_jobs: int | None
) -> pd.DataFrame:
    models, sample = four_fits(fits), Sample.of(fits, settings)
    raw = RawPrediction.of(fits, sample)
    with np.errstate(all="ignore"):
        rows = _measures(raw, Models.as_fitted(models, sample))
    table = pd.DataFrame(np.nan, list(rows), COLUMNS)
    for place, values in enumerate(rows.values()):
        table.iloc[place, : len(values)] = [np.asarray(x).item() for x in values]
    table["gain"] = table["full"] - table["confounds"]
    if not count or fits.resampler.independent_units < 2:
        return table
    scoring = Scoring(models, sample, partial(_with_intervals, raw))
    drawn = Resampled.of(scoring, fits.resampler, count, seed, n_jobs)
    own, gains = np.full((len(rows), 2), np.nan), np.full((len(rows), 3), np.nan)
    for place, (name, values) in enumerate(rows.items()):
        kind = name.removeprefix("raw_")
        limits = drawn.limits(place, LEVEL, smooth=kind not in AT_THRESHOLD)
        own[place] = limits if kind in _UNBOUNDED else limits.clip(0, 1)
        if len(values) > 1:
            gains[place] = drawn.on_new_rows(len(rows) + place, LEVEL)
    table[["prediction_low", "prediction_high", "optimism", "low", "high"]] = np.hstack(
        [own, gains]
    )
    return table


def _combined(analysis: Analysis, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    def combined(columns: list[str], scales: Mapping[str, Scale]) -> pd.DataFrame:
        each = [x.assign(centre=x["gain"] - x["optimism"]).reindex(columns=columns) for x in tables]
        return analysis.intervals(each, LEVEL, scales)

    table = combined(["prediction", "prediction_low", "prediction_high"], _SCALES)
    for name, scales in (("confounds", _SCALES), ("full", _SCALES), ("optimism", {})):
        table[name] = combined([name, "no low", "no high"], scales)[name]
    table["gain"], limits = (
        table["full"] - table["confounds"],
        combined(["centre", "low", "high"], {}),
    )
    shift = table["gain"] - table["optimism"] - limits.pop("centre")
    return table.join(limits.add(shift, axis=0))[COLUMNS]


def metrics_table(
    analysis: Analysis, settings: Settings, count: int, seed: int, n_jobs: int | None = None
) -> pd.DataFrame:
    tables = [_table(x, settings, count, seed, n_jobs) for x in analysis.nested_fits]
    table = tables[0] if len(tables) == 1 else _combined(analysis, tables)
    # A fit turns noise to its advantage, so no bootstrap holds where there is nothing to gain.
    # The test does, and decides that one point.
    if count and not analysis.test().pvalue <= (1 - LEVEL) / 2:
        table["low"], table["high"] = table["low"].clip(upper=0), table["high"].clip(lower=0)
    share = table.loc["new_information", ["low", "high"]]
    table.loc["new_information", ["low", "high"]] = share.clip(0, 1)
    return table


def metrics_by_group(
    analysis: Analysis, by: Any, settings: Settings, count: int, seed: int, n_jobs: int | None
) -> tuple[pd.DataFrame, dict[Any, str]]:
    """Each group's own table, and the reason for each group that has none."""
    tables, reasons = {}, {}
    for subset in subsets(analysis, by, as_centres=True):
        tables[subset.level] = pd.DataFrame(columns=COLUMNS, dtype=float)
        try:
            if subset.analysis is None:
                raise PredconfError(subset.reason)
            for fits in subset.analysis.nested_fits:
                read_settings(fits.outcome, **settings.given)
            tables[subset.level] = metrics_table(subset.analysis, settings, count, seed, n_jobs)
        except PredconfError as error:
            reasons[subset.level] = first_sentence(error)
    overall = _table(analysis.first, settings, 0, seed, None).index
    names = list(dict.fromkeys([*overall, *(x for table in tables.values() for x in table.index)]))
    levels = [read_levels(analysis.first.design, by)[0], "measure"]
    return pd.concat(
        {x: table.reindex(names) for x, table in tables.items()}, names=levels
    ), reasons


def censoring_warnings(fits: NestedFits, settings: Settings) -> list[Finding]:
    """Whether Kaplan and Meier's weights mislead, as censoring follows the confounds."""
    if settings.horizon is None or settings.censoring != "km":
        return []
    plain, modelled = (Sample.of(fits, replace(settings, censoring=x)) for x in ("km", "confounds"))
    strata = fits.outcome.levels
    if modelled.censoring is None or strata is None:
        return []
    if not (pvalue := dependence_pvalue(modelled.censoring, strata)) < _CLEAR:
        return []
    scores = np.array([fits.baseline.fit.eta, fits.full.eta])
    shift = plain.area(scores) - modelled.area(scores)
    before, after, moved = float(plain.risk), float(modelled.risk), float(np.abs(shift).max())
    if abs(before / after - 1) < _RISK_MOVED and moved < _AUC_MOVED:
        return []
    return [found("dependent_censoring", pvalue=pvalue, before=before, after=after, moved=moved)]
