"""This module gives a generalised linear model's expected outcomes and slopes, with errors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._core.parallel import progress
from predconf._design.variants import is_curve
from predconf._fit.baseline import batches
from predconf._inference.estimates.estimates import Estimates
from predconf._model.coefficients import INTERCEPT
from predconf._model.nested_fits import NestedFits
from predconf._model.prediction import new_columns
from predconf._outcomes.glm import GeneralizedLinear

# A sandwich takes a pass over the fitted rows for each row that is predicted.
_MAX_ROBUST_PAIRS = 10**8

#: The first and second derivatives of the mean in eta, from eta and the mean, for each link.
DERIVATIVES: dict[str, Callable[[Array, Array], tuple[Array, Array]]] = {
    "identity": lambda eta, mu: (np.ones_like(eta), np.zeros_like(eta)),
    "log": lambda eta, mu: (mu, mu),
    "inverse": lambda eta, mu: (-(mu**2), 2 * mu**3),
    "sqrt": lambda eta, mu: (2 * eta, np.full_like(eta, 2)),
    "logit": lambda eta, mu: (mu * (1 - mu), mu * (1 - mu) * (1 - 2 * mu)),
    "probit": lambda eta, mu: (_normal_density(eta), -eta * _normal_density(eta)),
    "cloglog": lambda eta, mu: (np.exp(eta) * (1 - mu), -np.expm1(eta) * np.exp(eta) * (1 - mu)),
}


def _normal_density(values: Array) -> Array:
    return np.exp(-(values**2) / 2) / np.sqrt(2 * np.pi)


def require_one_mean(fits: NestedFits, what: str, instead: str) -> GeneralizedLinear:
    """Return the outcome, unless its model gives something other than one mean for each row."""
    if not isinstance(fits.outcome, GeneralizedLinear):
        raise PredconfError(
            f"The {fits.outcome.words.model} model has no {what}, which is for linear and "
            f"generalised linear models. {instead}"
        )
    return fits.outcome


def linear_predictors(fits: NestedFits, data: Any) -> Estimates:
    """Estimate eta for new rows, or else the fitted ones. A row with a missing value gets NaN."""
    space = fits.full.space
    if data is None:
        design = fits.design
        codes = space.levels.codes
        columns = space.columns.T
        used = np.ones(design.nobs, bool)
    else:
        design, codes, raw = new_columns(fits, "full", data)
        columns = raw.T @ space.to_raw + space.to_levels[codes]
        used = design.used
    if fits.covariance.robust and design.nobs * space.nobs > _MAX_ROBUST_PAIRS:
        raise PredconfError(
            f"With robust errors, get_prediction() takes at most "
            f"{max(_MAX_ROBUST_PAIRS // space.nobs, 1):,} rows for a fit of this size; got "
            f"{design.nobs:,}. Give it fewer rows, such as a grid of values."
        )
    numbers = np.full((3, len(used)), np.nan)
    rows = np.flatnonzero(used)
    width = space.size + (space.nobs if fits.covariance.robust else 0)
    for part in progress(batches(design.nobs, width), "Errors"):
        dummies = codes[part, None] == np.arange(space.levels.size)
        contrasts = np.hstack([dummies, columns[part]])
        numbers[:, rows[part]] = Estimates.of_contrasts(fits.covariance, contrasts).as_array()
    if design.offset is not None:
        numbers[0, rows] += design.offset
    return Estimates(*numbers)


def _terms_with_one_slope(fits: NestedFits) -> set[str]:
    """Return the labels of the terms whose columns can each change while all others stay put."""
    design = fits.design
    terms = [*design.prediction_terms, *design.confound_terms]
    uses = Counter(name for term in terms for name in design.variables_of(term))
    return {
        design.formula.label(term)
        for term in terms
        if len(term) == 1
        and not (design.is_penalized(term) or is_curve(design, term[0]))
        and all(uses[name] == 1 for name in design.variables_of(term))
    }


def marginal_effects(fits: NestedFits) -> Estimates:
    """Estimate each column's average marginal effect, with its error by the delta method.

    It is the mean over the rows of d(mean) / d(column). The rows count as fixed. A column of a
    spline or an interaction cannot change alone, so it gets NaN.
    """
    outcome = fits.outcome
    fit = fits.full
    coefficients = fits.coefficients
    eta = outcome.with_offset(fit.eta)
    first, second = DERIVATIVES[outcome.family.link](eta, outcome.expected(fit))
    counted = outcome.has_trials or fits.confound_model.weight_type == "sampling"
    weights = outcome.weights if counted and outcome.weights is not None else np.ones(len(eta))
    shares = weights / weights.sum()
    mean_slope = shares @ first
    slope_gradient = fit.space.project((shares * second)[None])[0]

    places = [place for place in coefficients.order if coefficients.terms[place] != INTERCEPT]
    plain = _terms_with_one_slope(fits)
    unknown = coefficients.aliased | coefficients.diverging
    numbers = np.full((3, len(places)), np.nan)
    for row, place in enumerate(places):
        if coefficients.terms[place] not in plain or unknown[place]:
            continue
        value = coefficients.values[place]
        gradient = mean_slope * coefficients.contrasts(np.array([place])) + value * slope_gradient
        of_prediction = place in coefficients.of_prediction
        covariance = fits.covariance if of_prediction else fits.covariance.uninflated
        error = np.sqrt(covariance.variances(gradient)[0])
        numbers[:, row] = mean_slope * value, error, covariance.df(gradient)
    values, errors, df = numbers
    return Estimates(values, errors, df, pd.Index([coefficients.names[place] for place in places]))
