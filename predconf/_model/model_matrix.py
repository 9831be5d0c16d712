"""This module writes the full model out as a plain model matrix, for other packages to fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from predconf._base import Array
from predconf._core.limits import check_size
from predconf._design.design import Design
from predconf._model.nested_fits import NestedFits


def all_columns(design: Design, absorb: bool, intercept: bool) -> Array:
    """Give the (coefficients, rows) columns of the full model, in the order of `Coefficients`.

    `absorb` says whether the fit held its largest factor as codes, which puts its dummies first.
    """
    confounds = design.matrix(design.confound_terms, absorb=absorb)
    prediction = design.matrix(design.prediction_terms, design.confound_terms, absorb=False)
    leading = np.ones((int(intercept), design.nobs))
    if confounds.absorbed:
        factor = confounds.absorbed.factor
        dummies = factor.codes == np.arange(len(factor.levels))[:, None]
        if confounds.absorbed.random:
            leading = np.vstack([dummies, leading])
        elif design.formula.intercept:
            leading = np.vstack([leading, np.delete(dummies, factor.reference, axis=0)])
        else:
            leading = dummies
    return np.vstack([leading, confounds.columns, prediction.columns])


@dataclass(frozen=True)
class ModelMatrix:
    """A model matrix holds the columns that are not aliased, with the penalised ones last.

    predconf fits the prediction's residuals on the confounds, and penalises the confounds'
    coefficients in that model. Those are ``to_penalized @ params``.
    """

    exog: pd.DataFrame
    terms: Array  # the label of each column's term
    places: Array  # where each column stands in `all_columns`
    penalty: Array  # the ridge penalty of each column, which is 0 outside smooths
    to_penalized: Array

    @classmethod
    def of(cls, fits: NestedFits) -> Self:
        design = fits.design
        coefficients = fits.coefficients
        space = fits.baseline.space
        check_size(len(coefficients.names), design.nobs, "a dummy column for every level")
        columns = all_columns(design, fits.outcome.levels is None, not fits.full.coupled)
        first_of_prediction = len(columns) - len(fits.confound_model.prediction_matrix.names)

        lambdas = np.exp(fits.baseline.log_lambda)
        ridges = lambdas[int(space.random) :] @ fits.confound_model.confound_matrix.penalties
        penalty = np.zeros(len(columns))
        penalty[first_of_prediction - len(ridges) : first_of_prediction] = ridges
        if space.random:
            penalty[: space.levels.size] = lambdas[0]

        aliased = coefficients.aliased[:: len(fits.outcome.class_contrasts)]
        places = coefficients.order[~aliased[coefficients.order]]
        places = places[np.argsort(penalty[places] > 0, kind="stable")]
        penalized = penalty[places] > 0
        predicting = places >= first_of_prediction

        to_penalized = np.eye(len(places))
        if penalized.any() and fits.outcome.rows_per_obs == 1:
            # This is how each coefficient moves with those of the residual columns.
            slopes = coefficients.contrasts(places)[:, space.size :]
            shifts = -slopes[penalized] @ np.linalg.inv(slopes[predicting])
            to_penalized[np.ix_(penalized, predicting)] = shifts
        names = [coefficients.names[place] for place in places]
        exog = pd.DataFrame(columns[places].T, design.index, names)
        terms = np.array(coefficients.terms, object)[places]
        return cls(exog, terms, places, penalty[places], to_penalized)

    @property
    def residualized(self) -> pd.DataFrame:
        """In these columns the prediction lacks its smooth part, so the penalty is a plain ridge.

        The coefficients of all unpenalised columns stay as they are.
        """
        shifts = self.to_penalized - np.eye(len(self.places))
        return self.exog - self.exog.to_numpy() @ shifts
