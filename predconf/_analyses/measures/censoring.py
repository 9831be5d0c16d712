"""Who stays uncensored until a horizon, where that depends on the confounds."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._fit.baseline import Baseline
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._fit.likelihood import TINY
from predconf._model.nested_fits import NestedFits
from predconf._outcomes.base import Family, Outcome
from predconf._outcomes.cox import Cox
from predconf._outcomes.risk_sets import reached, time_ranks


def _lost(outcome: Outcome, horizon: float) -> Array:
    return outcome.censored & reached(outcome.observed, horizon)


def censoring_model(fits: NestedFits, horizon: float) -> Fit | None:
    """A Cox model, on the confounds and within any strata, of being censored by the horizon.

    It is None where no row is.
    """
    outcome = fits.outcome
    if not (lost := _lost(outcome, horizon)).any():
        return None
    assert outcome.levels is not None
    censoring = Cox(
        y=1.0 * lost,
        # An event comes before the censorings that it ties with.
        stop=2.0 * time_ranks(outcome.observed)[0] + outcome.censored,
        start=None,
        strata=np.array(outcome.levels.codes),
        weights=outcome.weights,
        family=Family("cox", "log"),
        name="censoring",
    )
    return Baseline(fits.baseline.space, censoring).fit


def uncensored_by(model: Fit) -> Array:
    """For each row that is not lost, its chance of that. The fit may be of a batch of resamples."""
    # Such a row's martingale residual is the negative of its cumulative hazard.
    weights, score = model.outcome.weights, model.outcome.evaluate(model.eta).score
    return np.exp(score if weights is None else score / np.maximum(weights, TINY))


def followed_to_horizon(model: Fit) -> Array:
    """Return each row's chance of staying uncensored all the way to the horizon."""
    assert isinstance(model.outcome, Cox)
    return 1 - model.outcome.risk_by(model, model.outcome.observed.max())


def dependence_pvalue(model: Fit, strata: Grouping) -> float:
    """Of the likelihood ratio of the confounds and the strata, in the model of censoring."""
    outcome, count = model.outcome, len(strata.codes)
    assert isinstance(outcome, Cox)
    drop = outcome.evaluate(np.zeros(count)).deviance - model.deviance
    if strata.size > 1:
        # A log-rank statistic, in its plain form, for what the strata's own baselines hide.
        pooled = replace(outcome, strata=np.zeros(count, np.intp), sorted_times=[])
        excess = strata.sum(pooled.evaluate(np.zeros(count)).score)
        expected = strata.sum(outcome.event_weights) - excess
        drop += np.sum(excess**2 / np.maximum(expected, 1e-9))
    df = model.edf - 1
    return float(special.chdtrc(df, max(drop, 0))) if df > 1e-6 else np.nan


def with_estimated_censoring(terms: Array, outcome: Outcome, horizon: float) -> Array:
    """Each row's part of the error of a sum of terms that carry Kaplan and Meier's weights.

    A censored row hands its weight to the rows that outlast it, which steadies the sum.
    """
    weights = np.ones(len(terms)) if outcome.weights is None else outcome.weights
    codes, lost = time_ranks(outcome.observed)[0], _lost(outcome, horizon)

    def later(values: Array) -> Array:
        return values.sum() - np.cumsum(np.bincount(codes, values))

    leaving, staying = np.bincount(codes, weights * lost), np.maximum(later(weights), TINY)
    handed = np.where(staying > 1e-9 * weights.mean(), later(terms) / staying, 0)
    charged = np.cumsum(handed * leaving / (staying + leaving))
    return terms + weights * (lost * handed[codes] - charged[codes - ~outcome.censored])


def median_follow_up(outcome: Outcome) -> float:
    """By the reverse Kaplan–Meier curve; NaN where that never falls to a half."""
    weights = np.ones(len(outcome.y)) if outcome.weights is None else outcome.weights
    codes, times = time_ranks(outcome.observed)
    at_risk = np.cumsum(np.bincount(codes, weights)[::-1])[::-1]
    curve = np.cumprod(1 - np.bincount(codes, weights * outcome.censored) / at_risk)
    return float(times[np.argmax(curve <= 0.5)]) if curve[-1] <= 0.5 else np.nan
