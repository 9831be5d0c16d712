"""This module models the chance of staying uncensored, for inverse-probability weights."""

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
from predconf._outcomes.risk_sets import at_or_before, time_ranks


def _lost(outcome: Outcome, horizon: float) -> Array:
    """Mark the rows that are lost to follow-up: those censored by the horizon."""
    return outcome.censored & at_or_before(outcome.observed, horizon)


def censoring_model(fits: NestedFits, horizon: float) -> Fit | None:
    """Fit a Cox model of being censored by the horizon, on the confounds and within any strata.

    The result is None where no row is censored by then.
    """
    outcome = fits.outcome
    lost = _lost(outcome, horizon)
    if not lost.any():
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
    """Give each row's chance of being uncensored at its own event, or at the horizon.

    It holds for the rows that are not lost. The fit may be to a batch of resamples.
    """
    # Such a row's martingale residual is the negative of its cumulative hazard.
    score = model.outcome.evaluate(model.eta).score
    weights = model.outcome.weights
    return np.exp(score if weights is None else score / np.maximum(weights, TINY))


def followed_to_horizon(model: Fit) -> Array:
    """Return each row's chance of staying uncensored all the way to the horizon."""
    assert isinstance(model.outcome, Cox)
    return 1 - model.outcome.risk_by(model, model.outcome.observed.max())


def dependence_pvalue(model: Fit, strata: Grouping) -> float:
    """Test whether censoring depends on the confounds and the strata, by a likelihood ratio."""
    outcome = model.outcome
    count = len(strata.codes)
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
    """Add to each row's influence on a sum what it owes to estimating the Kaplan–Meier weights.

    A censored row hands its weight to the rows that outlast it, which steadies the sum.
    """
    weights = np.ones(len(terms)) if outcome.weights is None else outcome.weights
    codes = time_ranks(outcome.observed)[0]
    lost = _lost(outcome, horizon)

    def later(values: Array) -> Array:
        return values.sum() - np.cumsum(np.bincount(codes, values))

    leaving = np.bincount(codes, weights * lost)
    staying = np.maximum(later(weights), TINY)
    handed = np.where(staying > 1e-9 * weights.mean(), later(terms) / staying, 0)
    charged = np.cumsum(handed * leaving / (staying + leaving))
    return terms + weights * (lost * handed[codes] - charged[codes - ~outcome.censored])


def median_follow_up(outcome: Outcome) -> float:
    """Give the median of the reverse Kaplan–Meier curve, or NaN if that never falls to a half."""
    weights = np.ones(len(outcome.y)) if outcome.weights is None else outcome.weights
    codes, times = time_ranks(outcome.observed)
    at_risk = np.cumsum(np.bincount(codes, weights)[::-1])[::-1]
    curve = np.cumprod(1 - np.bincount(codes, weights * outcome.censored) / at_risk)
    return float(times[np.argmax(curve <= 0.5)]) if curve[-1] <= 0.5 else np.nan
