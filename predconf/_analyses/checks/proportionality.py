"""This check asks whether effects are the same at every time or ordinal category."""

from __future__ import annotations

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._core.calls import Remedy
from predconf._core.findings import Verdict, found
from predconf._inference.checks import FLAG_LEVEL, Checks, OmittedTerm
from predconf._model.nested_fits import NestedFits

_MOST_VARYING = 12
_BY_STRATA = "Move the confounds whose effects change into strata(), cut into bands if need be."
_AT_HORIZONS = "Report the estimate as an average, and judge early and late horizons apart."


def _efficient_score(
    score: Array, information: Array, tested: Array, known: Array
) -> tuple[Array, Array]:
    """Return the score and information of the `tested` columns, once the `known` are estimated."""
    slopes = np.linalg.lstsq(
        information[np.ix_(known, known)], information[np.ix_(known, tested)], rcond=1e-12
    )[0]
    remaining = information[np.ix_(tested, tested)] - information[np.ix_(tested, known)] @ slopes
    return score[tested] - score[known] @ slopes, remaining


def _pvalue(score: Array, information: Array) -> float:
    """Return the p-value of the chi-square score test."""
    solution, _, rank, _ = np.linalg.lstsq(information, score, rcond=1e-10)
    return float(special.chdtrc(rank, score @ solution)) if rank else np.nan


def _remedy(fits: NestedFits, for_times: str) -> Remedy:
    """Advise a model that does not assume proportional effects."""
    if fits.outcome.measured_as == "survival":
        return {"instead": for_times}
    if fits.design.offset is not None or fits.options.folds is not None:
        return {"instead": "Fit a logistic model for each cut between two grades."}
    return {"family": "multinomial", "link": None}


def proportionality(fits: NestedFits, checks: Checks) -> Verdict:
    """Test for effects that change with time or category, by score tests as in R's cox.zph."""
    outcome = fits.outcome
    nested = fits.nested
    fit = fits.full
    if fit.separated:
        return Verdict()
    confound_count = fits.baseline.space.width
    absorbed_count = fit.space.levels.size
    term = (nested.coef if nested.rank > 1 else np.ones(1)) @ nested.directions
    unpenalised = np.flatnonzero(fit.penalty[absorbed_count : absorbed_count + confound_count] == 0)
    varying = fit.space.columns[
        unpenalised if len(unpenalised) <= _MOST_VARYING else unpenalised[:0]
    ]
    if len(varying) < confound_count:
        varying = np.vstack([varying, fits.baseline.fit.eta - fits.baseline.fit.eta.mean()])
    score, information = outcome.with_trends(fit, fit.space.columns, np.vstack([varying, term]))
    constant = np.arange(fit.space.width)
    trends = np.arange(fit.space.width, len(score))
    score[constant] -= (fit.penalty * fit.coef)[absorbed_count:]
    information[constant, constant] += fit.penalty[absorbed_count:]
    # Weights that are no counts overstate the evidence, by as much as in the test itself.
    contrast = np.eye(1, fit.space.size, fit.space.size - 1)
    inflation = fits.covariance.variances(contrast)[0] / fit.column_covariance[-1, -1]
    score /= np.sqrt(max(inflation, 1))
    of_confounds = (
        _pvalue(*_efficient_score(score, information, trends[:-1], constant))
        if confound_count
        else 1.0
    )
    of_prediction = _pvalue(
        *_efficient_score(score, information, trends[-1:], np.append(constant, trends[:-1]))
    )
    pvalue = min(2 * min(of_confounds, of_prediction), 1.0)
    name = outcome.words.axis
    if of_confounds < FLAG_LEVEL and nested.rank == 1:
        both = np.append(constant, trends[:-1])
        inverse = np.linalg.pinv(information[np.ix_(both, both)])
        last = constant[-1]
        before = fit.coef[-1] / np.sqrt(fit.column_covariance[-1, -1])
        after = (fit.coef[-1] + inverse[last] @ score[both]) / np.sqrt(inverse[last, last])
        change = checks.on_scale_of_test(OmittedTerm(of_confounds, before, after, before - after))
        if change.material:
            remedy = _remedy(fits, _BY_STRATA)
            values = {"before": change.before, "after": change.after, "remedy": remedy}
            finding = found("confounds_not_proportional", outcome=name, **values)
            return Verdict(pvalue, flagged=True, finding=finding)
    if of_prediction < FLAG_LEVEL / 4:
        remedy = _remedy(fits, _AT_HORIZONS)
        return Verdict(
            pvalue,
            flagged=True,
            finding=found("prediction_not_proportional", outcome=name, remedy=remedy),
        )
    return Verdict(pvalue)
