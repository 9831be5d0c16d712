"""The increment of a prediction that is known for some rows only, less what chance gives."""

from __future__ import annotations

from typing import Any

import numpy as np

from predconf._base import Array, PredconfError
from predconf._fit.baseline import Baseline
from predconf._fit.grouping import Grouping
from predconf._fit.space import build_space

_FEWEST_DF = 2


def beyond_chance(statistic: float, columns: int) -> float:
    """A chi-square less its degrees of freedom, bent near zero to stay positive and rising."""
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
    """The drop in deviance that a (q, rows) block would give if it were known for all rows.

    It is negative where the outcome's eta falls with the column `rising`. The confounds are
    taken out of the block within its rows, but their effects on the outcome are, up to one
    factor, those of all rows, since a few rows could overfit or separate them.
    """
    within, nobs = baseline.on_rows(rows), baseline.space.nobs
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
        model, score = baseline, baseline.fit.score[rows]
        added = np.zeros((1, len(block), nobs))
        added[..., rows] = left.values
    else:
        outcome = baseline.outcome.take(rows)
        if outcome.constant:
            return 0.0
        model = _recalibrated(baseline, rows, outcome)
        score, added = model.fit.score, left.values
    drop = model.gains(model.residualize(added)).drop[0]
    sign = np.sign(within.residualize(rising[None, None]).values[0, 0] @ score)
    # In least squares, the scale of the confound model still holds what the block explains.
    scale, taken = baseline.fit.scale, rank * baseline.outcome.linear
    earned = scale * beyond_chance(drop / scale, rank) / (df - taken)
    return float(sign * earned * (nobs - baseline.edf))
