"""Each measure for the three models, with bootstrap intervals from one set of draws."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.measures.measures import (
    AT_THRESHOLD,
    Sample,
    Scored,
    Settings,
    measures_for,
)
from predconf._analyses.measures.raw import RAW_SCORES, raw_scores
from predconf._base import Array, PredconfError, check_level
from predconf._fit.irls import Fit
from predconf._inference.estimates.estimates import LOGIT, Scale
from predconf._inference.resampling.bootstrap import Resampler, interval
from predconf._inference.resampling.engine import Batch, resample
from predconf._model.analysis import Analysis
from predconf._model.evaluation import MODELS, Evaluation
from predconf._model.prediction import check_horizon
from predconf._outcomes.base import Outcome

LEVEL = 0.95
_SCALES = dict.fromkeys(["auc", "adjusted_auc", "concordance", "raw_auc", "raw_concordance"], LOGIT)
_UNBOUNDED = {"r2", "mae", "rmse", "log_loss", "net_benefit", "raw_r2", "raw_correlation"}


def read_settings(outcome: Outcome, prevalence: Any, horizon: Any, threshold: Any) -> Settings:
    if prevalence is not None:
        outcome.require("prevalence=")
        prevalence = check_level("prevalence", prevalence)
    if horizon is not None:
        horizon = check_horizon(outcome, horizon)
        if not outcome.cases_and_controls(horizon)[0].any():
            raise PredconfError(
                f"No event has happened by horizon={horizon:g}. Choose a later one."
            )
    if threshold is not None:
        if horizon is None:
            outcome.require("threshold=")
        threshold = check_level("threshold", threshold)
    return Settings(prevalence, horizon, threshold)


def models_of(
    evaluation: Evaluation, settings: Settings, counts: Array | None = None
) -> list[Scored]:
    """The prediction, confound and full models: as they were fitted, or on a batch of resamples."""
    fits: list[Fit] = [evaluation.setup.null, *evaluation.fits.values()]
    outcome = evaluation.outcome
    if counts is not None:
        fits, outcome = [fit.refit(counts) for fit in fits], outcome.repeated(counts)
    confounds = evaluation.setup.by_observation
    sample = Sample(outcome, settings, confounds, fits[0].deviance, fits[3].deviance)
    return [
        Scored(sample, fit, name != "confounds") for name, fit in zip(MODELS, fits[1:], strict=True)
    ]


def _values(evaluation: Evaluation, settings: Settings, counts: Array | None) -> Array:
    """(measures, 3 models, draws). A raw score stands in the prediction's place."""
    models, size = models_of(evaluation, settings, counts), 1 if counts is None else len(counts)
    outcome, (names, raw) = models[0].outcome, raw_scores(evaluation.design, evaluation.outcome)
    with np.errstate(all="ignore"):  # a draw may hold one class
        rows = [
            [measure(x) for x in models] for measure in measures_for(outcome, settings).values()
        ]
        rows += [
            [RAW_SCORES[name](outcome, raw), np.array(np.nan), np.array(np.nan)] for name in names
        ]
    return np.array([[np.broadcast_to(x, size) for x in row] for row in rows])


def _draws(evaluation: Evaluation, settings: Settings, resampler: Resampler, batch: Batch) -> Array:
    return _values(evaluation, settings, resampler.counts(batch))


def _limits(name: str, estimate: float, draws: Array, resampler: Resampler) -> tuple[Any, Any]:
    draws = draws[np.isfinite(draws)]
    if np.isnan(estimate) or len(draws) < 19:
        return np.nan, np.nan
    return interval(np.asarray(estimate), draws, LEVEL, resampler, name not in AT_THRESHOLD)


def _table(
    evaluation: Evaluation, settings: Settings, count: int, seed: int, n_jobs: int | None
) -> pd.DataFrame:
    outcome = evaluation.outcome
    names = [*measures_for(outcome, settings)]
    names += [f"raw_{name}" for name in raw_scores(evaluation.design, outcome)[0]]
    table = pd.DataFrame(_values(evaluation, settings, None)[..., 0], names, MODELS)
    table["gain"] = table["full"] - table["confounds"]
    limits = np.full((len(names), 4), np.nan)
    if count:
        resampler = evaluation.resampler
        batches = resampler.batches(count, seed, evaluation.full.space.width)
        draws = resample(
            partial(_draws, evaluation, settings, resampler), batches, n_jobs, "Bootstrap"
        )
        for place, (name, (alone, confounds, full)) in enumerate(zip(names, draws, strict=True)):
            gain = _limits(name, table["gain"].iloc[place], full - confounds, resampler)
            own = _limits(name, table["prediction"].iloc[place], alone, resampler)
            limits[place] = [*gain, *(own if name in _UNBOUNDED else np.clip(own, 0, 1))]
        limits[names.index("new_information")] = limits[names.index("new_information")].clip(0, 1)
    table[["low", "high", "prediction_low", "prediction_high"]] = limits
    return table


def metrics_table(
    analysis: Analysis, settings: Settings, count: int, seed: int, n_jobs: int | None = None
) -> pd.DataFrame:
    tables = [_table(x, settings, count, seed, n_jobs) for x in analysis.evaluations]
    if len(tables) == 1:
        return tables[0]

    def combined(columns: list[str], scales: Mapping[str, Scale]) -> pd.DataFrame:
        return analysis.intervals([x.reindex(columns=columns) for x in tables], LEVEL, scales)

    table = combined(["prediction", "prediction_low", "prediction_high"], _SCALES)
    for model in ("confounds", "full"):
        table[model] = combined([model, "no low", "no high"], _SCALES)[model]
    gains = combined(["gain", "low", "high"], {})
    table[gains.columns] = gains.add(table["full"] - table["confounds"] - gains["gain"], axis=0)
    return table[tables[0].columns]
