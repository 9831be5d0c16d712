"""This module gives the direction of a region's features, and its increment's interval.

Here a "direction" is the partial correlation of a region's mean feature with the outcome.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from predconf._base import Array
from predconf._crossval.scoring import FoldScoring
from predconf._fit.baseline import batches
from predconf._inference.partition import signed_root
from predconf._model.confound_model import ConfoundModel
from predconf._model.options import FitOptions
from predconf.regions._labels import Regions
from predconf.regions._weight_map import mean_imputed

_SMALL_DROP = 1e-6  # of the confound model's deviance


def directions(confound_model: ConfoundModel, X: Array, regions: Regions) -> Array:
    """Give the partial correlation of each region's mean standardised feature with the outcome."""
    outcome = confound_model.outcome
    baseline = confound_model.baseline
    correlations = np.full(len(regions.names), np.nan)
    if outcome.rows_per_obs > 1:
        return correlations
    X = mean_imputed(X)
    scales = np.divide(1, X.std(axis=0), out=np.zeros(X.shape[1]), where=np.ptp(X, axis=0) > 0)
    for part in batches(len(correlations), len(X)):
        sums = np.array([X[:, members] @ scales[members] for members in regions.members[part]])
        residuals = baseline.residualize(sums[:, None])
        gains = baseline.gains(residuals)
        shares = outcome.share_removed(gains.drop, baseline.fit.deviance)
        signed = signed_root(shares, gains.coef[:, 0] * outcome.sign)
        correlations[part] = np.where(residuals.kept[:, 0], signed, np.nan)
    return correlations


def with_clear_directions(frame: pd.DataFrame, nobs: int) -> pd.DataFrame:
    """Blank the directions that are within two standard errors of zero, for a plot."""
    direction = frame.get("direction", pd.Series(np.nan, frame.index))
    return frame.assign(direction=direction.where(direction.abs() * np.sqrt(nobs) > 2))


def increment_interval(
    scoring: FoldScoring, predictions: Array, delta: Array
) -> tuple[Array, Array]:
    """Give the 95% confidence interval of each of a batch of increments.

    An increment's square root is nearly normal. Its standard error is a sandwich, inflated as for
    any out-of-fold prediction. With several columns, the root is the length of a vector.
    """
    rounds = list(scoring.terms_by_round(predictions))
    errors = [_root_errors(*of_round) for of_round in rounds]
    columns = rounds[0][2].shape[1]
    rows_per_obs = scoring.outcome.rows_per_obs
    df = columns if rows_per_obs == 1 else (rows_per_obs - 1) ** 2
    margin = np.sqrt(special.chdtri(df, 0.05)) * np.mean(errors, axis=0)
    root = np.sqrt(delta)
    confound_model = scoring.confound_model
    most = confound_model.outcome.share_left(
        confound_model.baseline.fit.deviance, confound_model.null.deviance
    )
    return np.maximum(root - margin, 0) ** 2, np.minimum((root + margin) ** 2, np.fmax(most, delta))


def _root_errors(confound_model: ConfoundModel, options: FitOptions, values: Array) -> Array:
    """Give the standard error of each increment's square root, by the delta method."""
    outcome = confound_model.outcome
    baseline = confound_model.baseline
    fit = baseline.fit
    residuals = baseline.residualize(outcome.stack(values))
    information = baseline.information(residuals)[0]
    scores = residuals.values @ fit.score
    # The columns are combined into one, in the direction of their score, with unit information.
    steps = np.linalg.solve(information, scores[..., None])
    total = np.sqrt(np.maximum(np.vecdot(steps[..., 0], scores), 1e-300))[:, None]
    column = (steps.mT @ residuals.values)[:, 0] / total
    # The root is that score over the spreads of the column and, in least squares, of the outcome.
    shares = column * baseline.solver.gram.weigh(column)
    if outcome.linear:
        shares = shares + confound_model.null.pearson**2 / np.sum(confound_model.null.pearson**2)
    else:
        shares = shares + 1 / len(fit.score)
    terms = fit.contributions(column) - total * shares / 2
    drop = _SMALL_DROP * fit.deviance
    per_drop = (
        outcome.increment(np.asarray(drop), fit.deviance, confound_model.null.deviance) / drop
    )
    return np.sqrt(per_drop * options.dependence(outcome).variances(terms))
