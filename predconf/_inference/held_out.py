"""This module estimates what a prediction adds when it is known for held-out rows only.

The estimate is a drop in deviance, less what a useless prediction would give by chance.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from predconf._base import Array, PredconfError
from predconf._fit.baseline import Baseline
from predconf._fit.grouping import Grouping
from predconf._fit.space import build_space

_FEWEST_DF = 2


def beyond_chance(statistic: float, columns: int) -> float:
    """Subtract its degrees of freedom from a chi-square, bending near zero to stay positive."""
    return float(statistic + columns * np.expm1(-statistic / columns))


def _recalibrated(baseline: Baseline, rows: Array, outcome: Any) -> Baseline:
    """Fit the confound model's linear predictor, with a new intercept and slope, to some rows.

    Outside least squares, a new term also changes the other effects, the baseline hazard and the
    thresholds. Rows that lack the term would hold these back, and so hide part of its effect.
    """
    intercepts = outcome.stack(np.ones((1, len(rows) // outcome.rows_per_obs)))
    columns = np.vstack([intercepts, baseline.fit.eta[rows]])
    return Baseline(build_space(columns, outcome.levels or Grouping.single(len(rows))), outcome)


def signed_drop(baseline: Baseline, rows: Array, block: Array, rising: Array) -> float:
    """Return the drop in deviance that a (q, rows) block would give if known for all rows.

    `rising` is the column that gives the sign: the drop is negative where the outcome's eta falls
    as that column rises.

    The block is regressed on the confounds within its rows. The confounds' effects on the outcome
    come, up to one factor, from all rows, because a few rows could be overfitted or separated.
    """
    within = baseline.on_rows(rows)
    nobs = baseline.space.nobs
    df = len(rows) - within.edf
    if df < len(block) + _FEWEST_DF:
        raise PredconfError(
            f"The confounds leave too little of {len(rows) // baseline.outcome.rows_per_obs:,}"
            " test rows to score. Use fewer folds, or fewer confound terms."
        )
    left = within.residualize(block[None])
    if not (rank := int(left.kept.sum())):
        return 0.0
    if baseline.outcome.linear:
        model = baseline
        score = baseline.fit.score[rows]
        added = np.zeros((1, len(block), nobs))
        added[..., rows] = left.values
    else:
        outcome = baseline.outcome.take(rows)
        if outcome.constant:
            return 0.0
        model = _recalibrated(baseline, rows, outcome)
        score = model.fit.score
        added = left.values
    drop = model.gains(model.residualize(added)).drop[0]
    sign = np.sign(within.residualize(rising[None, None]).values[0, 0] @ score)
    # In least squares, the scale of the confound model still holds what the block explains.
    scale = baseline.fit.scale
    taken = rank * baseline.outcome.linear
    earned = scale * beyond_chance(drop / scale, rank) / (df - taken)
    return float(sign * earned * (nobs - baseline.edf))
