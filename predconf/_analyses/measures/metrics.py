"""This module tabulates each measure of the three models, with intervals from one bootstrap."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.bootstrap import overshoots
from predconf._analyses.measures.censoring import (
    censoring_model,
    dependence_pvalue,
    followed_to_horizon,
)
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
from predconf._analyses.subsets import Subset, first_sentence, read_levels, subsets
from predconf._base import Array, PredconfError
from predconf._core.findings import Finding, found
from predconf._inference.estimates.estimates import LOGIT, Scale
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import MODELS, NestedFits
from predconf._outcomes.risk_sets import at_or_before

LEVEL = 0.95
COLUMNS = [*MODELS, "gain", "low", "high", "prediction_low", "prediction_high", "optimism"]
_SCALES = dict.fromkeys(["auc", "adjusted_auc", "concordance", "raw_auc", "raw_concordance"], LOGIT)
_LOSSES = ["mae", "rmse", "log_loss", "brier"]  # Their best is 0, and no other measure exceeds 1.
_UNBOUNDED = {"r2", "mae", "rmse", "log_loss", "net_benefit", "correlation"}
# Censoring is flagged below this p-value, if it moves the risk by this share, or an AUC so far.
_CLEAR = 0.01
_RISK_MOVED = 0.02
_AUC_MOVED = 0.005
# The weights fail where this share of the rows has less than this chance of reaching the horizon.
_SOME_ROWS = 0.02
_ALMOST_NEVER = 0.05


def _measures(raw: RawPrediction, models: Models) -> dict[str, list[Array]]:
    """Give each measure's values: one for each of the three models, or the raw prediction's."""
    sample = models.sample
    three = three_models(models)
    measures = measures_for(sample.outcome, sample.settings)
    fitted = {name: list(map(measure, three)) for name, measure in measures.items()}
    return fitted | {name: [value] for name, value in raw.measures(sample, models.bins).items()}


def _with_intervals(raw: RawPrediction, models: Models) -> list[Array]:
    """List what gets an interval: the prediction's value of each measure, and then each gain.

    A gain is the full model's value of a measure less the confound model's.
    """
    rows = _measures(raw, models).values()
    return [*(row[0] for row in rows), *(row[2] - row[1] for row in rows if len(row) > 1)]


def _table(
    fits: NestedFits, settings: Settings, count: int, seed: int, n_jobs: int | None
) -> pd.DataFrame:
    """Give the table of `COLUMNS` for one data set, from `count` bootstrap resamples."""
    models = four_fits(fits)
    sample = Sample.of(fits, settings)
    raw = RawPrediction.of(fits, sample)
    with np.errstate(all="ignore"):
        rows = _measures(raw, Models.as_fitted(models, sample))
    table = pd.DataFrame(np.nan, list(rows), COLUMNS)
    for place, values in enumerate(rows.values()):
        table.iloc[place, : len(values)] = [np.asarray(value).item() for value in values]
    table["gain"] = table["full"] - table["confounds"]
    if not count or fits.resampler.independent_units < 2:
        return table
    scoring = Scoring(models, sample, partial(_with_intervals, raw))
    drawn = Resampled.of(scoring, fits.resampler, count, seed, n_jobs)
    prediction_limits = np.full((len(rows), 2), np.nan)
    gains = np.full((len(rows), 3), np.nan)
    for place, (name, values) in enumerate(rows.items()):
        kind = name.removeprefix("raw_")
        limits = drawn.limits(place, LEVEL, smooth=kind not in (*AT_THRESHOLD, "accuracy"))
        prediction_limits[place] = limits if kind in _UNBOUNDED else limits.clip(0, 1)
        if len(values) > 1:
            gains[place] = drawn.on_new_rows(len(rows) + place, LEVEL)
    table[["prediction_low", "prediction_high", "optimism", "low", "high"]] = np.hstack(
        [prediction_limits, gains]
    )
    return table


def _combined(analysis: Analysis, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Combine the tables of imputations and repeats into one."""

    def combined(columns: list[str], scales: Mapping[str, Scale]) -> pd.DataFrame:
        corrected = (table.assign(centre=table["gain"] - table["optimism"]) for table in tables)
        each = [table.reindex(columns=columns) for table in corrected]
        return analysis.intervals(each, LEVEL, scales)

    table = combined(["prediction", "prediction_low", "prediction_high"], _SCALES)
    for name, scales in (("confounds", _SCALES), ("full", _SCALES), ("optimism", {})):
        table[name] = combined([name, "no low", "no high"], scales)[name]
    table["gain"] = table["full"] - table["confounds"]
    limits = combined(["centre", "low", "high"], {})
    shift = table["gain"] - table["optimism"] - limits.pop("centre")
    return table.join(limits.add(shift, axis=0))[COLUMNS]


def metrics_table(
    analysis: Analysis, settings: Settings, count: int, seed: int, n_jobs: int | None = None
) -> pd.DataFrame:
    """Give the table of `metrics()`. A gain's interval includes 0 unless the test rejects."""
    tables = [_table(fits, settings, count, seed, n_jobs) for fits in analysis.nested_fits]
    table = tables[0] if len(tables) == 1 else _combined(analysis, tables)
    # A fit turns noise to its advantage, so no bootstrap holds where there is nothing to gain.
    # The test does, and decides that one point.
    if count and not analysis.test().pvalue <= (1 - LEVEL) / 2:
        table["low"], table["high"] = table["low"].clip(upper=0), table["high"].clip(lower=0)
    if overshoots(analysis.first):
        losses = table.index.isin(_LOSSES)
        table["low"] = table["low"].clip(lower=-table["confounds"].where(losses))
        table["high"] = table["high"].clip(upper=1 - table["confounds"].mask(losses))
    share = table.loc["new_information", ["low", "high"]]
    table.loc["new_information", ["low", "high"]] = share.clip(0, 1)
    return table


def _raw_table(analysis: Analysis, subset: Subset, settings: Settings) -> pd.DataFrame:
    """Return the measures of the prediction as it was given, which need no fit to the group."""
    each = []
    for fits, members in zip(analysis.nested_fits, subset.members, strict=True):
        whole = Sample.of(fits, settings)
        horizon = settings.horizon
        ended = horizon is not None and at_or_before(fits.outcome.observed[members], horizon).all()
        if ended or not members.any():
            return pd.DataFrame(columns=COLUMNS, dtype=float)
        raw = RawPrediction.of(fits, whole)
        risks = None if raw.risks is None else raw.risks[members]
        in_group = replace(raw, values=raw.values[..., members], risks=risks)
        with np.errstate(all="ignore"):
            measures = in_group.measures(whole.part(members))
        each.append({name: np.asarray(value).item() for name, value in measures.items()})
    means = pd.DataFrame(each, dtype=float).mean(skipna=False)
    return means.where(np.isfinite(means)).to_frame("prediction").reindex(columns=COLUMNS)


def metrics_by_group(
    analysis: Analysis, by: Any, settings: Settings, count: int, seed: int, n_jobs: int | None
) -> tuple[pd.DataFrame, dict[Any, str]]:
    """Return each group's own table, and why any has only the raw prediction's measures."""
    tables = {}
    reasons = {}
    for subset in subsets(analysis, by, as_centres=True):
        try:
            if subset.analysis is None:
                raise PredconfError(subset.reason)
            for fits in subset.analysis.nested_fits:
                if fits.outcome.rows_per_obs < analysis.first.outcome.rows_per_obs:
                    raise PredconfError("it lacks a class")  # so its measures are not comparable
                read_settings(fits.outcome, **settings.given)
            tables[subset.level] = metrics_table(subset.analysis, settings, count, seed, n_jobs)
        except PredconfError as error:
            tables[subset.level] = _raw_table(analysis, subset, settings)
            reasons[subset.level] = first_sentence(error)
    overall = _table(analysis.first, settings, 0, seed, None).index
    names = list(
        dict.fromkeys([*overall, *(name for table in tables.values() for name in table.index)])
    )
    levels = [read_levels(analysis.first.design, by)[0], "measure"]
    aligned = {level: table.reindex(names) for level, table in tables.items()}
    return pd.concat(aligned, names=levels), reasons


def _bias_of_kaplan_meier(fits: NestedFits, settings: Settings) -> Finding | None:
    """Return a finding where censoring follows the confounds by enough to bias the measures."""
    plain = Sample.of(fits, replace(settings, censoring="km"))
    modelled = Sample.of(fits, replace(settings, censoring="confounds"))
    strata = fits.outcome.levels
    if modelled.censoring is None or strata is None:
        return None
    pvalue = dependence_pvalue(modelled.censoring, strata)
    if not pvalue < _CLEAR:
        return None
    scores = np.array([fits.baseline.fit.eta, fits.full.eta])
    moved = float(np.abs(plain.area(scores) - modelled.area(scores)).max())
    before, after = float(plain.risk), float(modelled.risk)
    if abs(before / after - 1) < _RISK_MOVED and moved < _AUC_MOVED:
        return None
    return found("dependent_censoring", pvalue=pvalue, before=before, after=after, moved=moved)


def with_default_censoring(fits: NestedFits, settings: Settings) -> Settings:
    """Let censoring depend on the confounds where the data say so, unless the user has chosen."""
    if settings.horizon is None or settings.censoring or not _bias_of_kaplan_meier(fits, settings):
        return settings
    return replace(settings, censoring="confounds")


def censoring_warnings(fits: NestedFits, settings: Settings) -> list[Finding]:
    """Return the reasons why the weights for censoring may mislead."""
    if settings.horizon is None:
        return []
    findings = []
    if settings.censoring == "km" and (bias := _bias_of_kaplan_meier(fits, settings)):
        findings.append(bias)
    model = censoring_model(fits, settings.horizon)
    strata = fits.outcome.levels
    if model is not None and strata is not None and dependence_pvalue(model, strata) < _CLEAR:
        share = float(np.mean(followed_to_horizon(model) < _ALMOST_NEVER))
        if share >= _SOME_ROWS:
            findings.append(found("rarely_followed", share=share, chance=_ALMOST_NEVER))
    return findings
