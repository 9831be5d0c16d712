"""The full model's columns as a data frame, for handing over to other packages."""

from __future__ import annotations

import numpy as np
import pandas as pd

from predconf._core.limits import check_size
from predconf._model.evaluation import Evaluation


def model_matrix(evaluation: Evaluation) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The columns that are not aliased, and each one's term, penalty and place in `Coefficients`.

    Beside a penalised term, the prediction's columns are its residuals on the confounds.
    """
    setup, coefficients = evaluation.setup, evaluation.coefficients
    design, confounds, space = setup.design, setup.confound_matrix, setup.baseline.space
    check_size(len(coefficients.names), design.nobs, "a dummy column for every level")
    leading = np.ones((int(not evaluation.full.coupled), design.nobs))
    if absorbed := confounds.absorbed:
        factor = absorbed.factor
        dummies = factor.codes == np.arange(len(factor.levels))[:, None]
        if absorbed.random:
            leading = np.vstack([dummies, leading])
        elif design.formula.intercept:
            leading = np.vstack([leading, np.delete(dummies, factor.reference, axis=0)])
        else:
            leading = dummies
    columns = np.vstack([leading, setup.confound_columns, setup.prediction_matrix.columns])
    start = len(leading) + len(confounds.columns)
    lambdas, penalty = np.exp(evaluation.baseline.log_lambda), np.zeros(len(columns))
    penalty[len(leading) : start] = lambdas[int(space.random) :] @ confounds.penalties
    if space.random:
        penalty[: space.levels.size] = lambdas[0]
    if space.penalized:
        kept = np.flatnonzero(evaluation.nested.kept)
        mix = evaluation.nested.mix[np.ix_(kept, kept)]
        columns[start + kept] = np.linalg.solve(mix, evaluation.nested.directions)
    about = pd.DataFrame({"term": coefficients.terms, "penalty": penalty})
    about["prediction"] = about.index >= start
    aliased = coefficients.aliased[:: len(setup.outcome.class_contrasts)]
    order = coefficients.order[~aliased[coefficients.order]]
    order = order[np.argsort(penalty[order] > 0, kind="stable")]
    names = [coefficients.names[place] for place in order]
    return pd.DataFrame(columns[order].T, design.index, names), about.loc[order]
