"""The increment of a prediction that is known for some rows only, less what chance gives."""

from __future__ import annotations

import numpy as np

from predconf._base import Array, PredconfError
from predconf._fit.baseline import Baseline

_FEWEST_DF = 2


def beyond_chance(statistic: float, columns: int) -> float:
    """A chi-square less its degrees of freedom, bent near zero to stay positive and rising."""
    return float(statistic + columns * np.expm1(-statistic / columns))


def signed_drop(baseline: Baseline, rows: Array, block: Array, rising: Array) -> float:
    """The drop in deviance that a (q, rows) block would give if it were known for all rows.

    It is negative where the outcome's eta falls with the column `rising`. The confounds are
    taken out of the block within its rows, but their effects on the outcome are those of all
    rows, which a few could overfit or separate.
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
    padded = np.zeros((1, len(block), nobs))
    padded[..., rows] = left.values
    drop = baseline.gains(baseline.residualize(padded)).drop[0]
    sign = np.sign(within.residualize(rising[None, None]).values[0, 0] @ baseline.fit.score[rows])
    # In least squares, the scale of the confound model still holds what the block explains.
    scale, taken = baseline.fit.scale, rank * baseline.outcome.linear
    earned = scale * beyond_chance(drop / scale, rank) / (df - taken)
    return float(sign * earned * (nobs - baseline.edf))
