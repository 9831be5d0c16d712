"""This module computes the points of the added-variable plot and of the residual plots."""

from __future__ import annotations

import numpy as np

from predconf._analyses.residuals import binned_means, standardized
from predconf._base import Array, PredconfError
from predconf._core.figure_data import AddedVariable, Residuals, Scatter
from predconf._model.nested_fits import NestedFits


def added_variable(fits: NestedFits) -> AddedVariable:
    """Give the outcome's residuals on the confounds against the prediction's."""
    outcome = fits.outcome
    nested = fits.nested
    if nested.rank == 0:
        raise PredconfError(
            "The prediction is a function of the confounds, so nothing of it is left to draw."
        )
    before = outcome.expected(fits.baseline.fit)
    y = outcome.y - before
    x = contribution = nested.fitted_term
    column = None
    if nested.rank == 1 and outcome.rows_per_obs == 1:
        place = nested.kept.argmax()
        column = fits.confound_model.prediction_matrix.names[place]
        # The residuals were standardised, and are put back in the prediction's own units.
        x = nested.directions[0] / nested.mix[place, place]
    if outcome.linear:
        ends = np.array([x.argmin(), x.argmax()])
        fitted = x[ends], contribution[ends]
    else:
        gain = binned_means(x, outcome.expected(fits.full) - before, outcome.weights)
        fitted = gain["x"].to_numpy(), gain["mean"].to_numpy()
    return AddedVariable(
        Scatter(x, y, binned_means(x, y, outcome.weights)),
        fitted,
        column,
        outcome.words.target,
        adjusted=bool(fits.design.confound_terms),
        by_class=outcome.rows_per_obs > 1,
    )


def _against_fitted(fits: NestedFits, y: Array) -> Residuals:
    outcome = fits.outcome
    x = outcome.position(fits.full)
    points = Scatter(x, y, binned_means(x, y))
    return Residuals(
        points, outcome.words.expected, outcome.words.residual, outcome.rows_per_obs > 1
    )


def residuals_against_fitted(fits: NestedFits) -> Residuals:
    """Give the outcome's own kind of residual if it has one, and otherwise Pearson's."""
    if fits.outcome.words.residual:
        return _against_fitted(fits, fits.outcome.y - fits.outcome.expected(fits.full))
    return _against_fitted(fits, standardized(fits))


def spread_against_fitted(fits: NestedFits) -> Residuals:
    """Give the roots of the absolute standardised residuals, as in R's scale-location plot."""
    fits.outcome.require('plot("scale")')
    return _against_fitted(fits, np.sqrt(np.abs(standardized(fits))))
