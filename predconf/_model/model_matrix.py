"""The full model's columns as a data frame, for handing over to other packages."""

from __future__ import annotations

import numpy as np
import pandas as pd

from predconf._core.limits import check_size
from predconf._model.nested_fits import NestedFits


def model_matrix(fits: NestedFits) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The columns that are not aliased, and each one's term, penalty and place in `Coefficients`.

    Beside a penalised term, the prediction's columns are its residuals on the confounds.
    """
    confound_model, coefficients = fits.confound_model, fits.coefficients
    design, confounds, space = (
        confound_model.design,
        confound_model.confound_matrix,
        confound_model.baseline.space,
    )
    check_size(len(coefficients.names), design.nobs, "a dummy column for every level")
    leading = np.ones((int(not fits.full.coupled), design.nobs))
    if absorbed := confounds.absorbed:
        factor = absorbed.factor
        dummies = factor.codes == np.arange(len(factor.levels))[:, None]
        if absorbed.random:
            leading = np.vstack([dummies, leading])
        elif design.formula.intercept:
            leading = np.vstack([leading, np.delete(dummies, factor.reference, axis=0)])
        else:
            leading = dummies
    columns = np.vstack(
        [leading, confound_model.confound_columns, confound_model.prediction_matrix.columns]
    )
    start = len(leading) + len(confounds.columns)
    lambdas, penalty = np.exp(fits.baseline.log_lambda), np.zeros(len(columns))
    penalty[len(leading) : start] = lambdas[int(space.random) :] @ confounds.penalties
    if space.random:
        penalty[: space.levels.size] = lambdas[0]
    if space.penalized:
        kept = np.flatnonzero(fits.nested.kept)
        mix = fits.nested.mix[np.ix_(kept, kept)]
        columns[start + kept] = np.linalg.solve(mix, fits.nested.directions)
    about = pd.DataFrame({"term": coefficients.terms, "penalty": penalty})
    about["prediction"] = about.index >= start
    aliased = coefficients.aliased[:: len(confound_model.outcome.class_contrasts)]
    order = coefficients.order[~aliased[coefficients.order]]
    order = order[np.argsort(penalty[order] > 0, kind="stable")]
    names = [coefficients.names[place] for place in order]
    return pd.DataFrame(columns[order].T, design.index, names), about.loc[order]
