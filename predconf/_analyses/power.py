"""Planning: the power of the test, or the increment or the rows that give a wanted power."""

from __future__ import annotations

import numpy as np
from scipy import special

from predconf._base import PredconfError, check_count, check_level
from predconf._inference.out_of_fold import WIDENING

_MAX_ROWS = 10**9
_POINTS = 400


def _power_at(
    share: float,
    n: int,
    alpha: float,
    confounds: int,
    columns: int,
    rate: float | None,
    folds: bool,
) -> float:
    df = n - 1 - confounds - columns
    if rate is None:
        # The prediction is random too, so the non-centrality is itself a scaled chi-square.
        spread = special.chdtri(n - 1 - confounds, (np.arange(_POINTS) + 0.5) / _POINTS)
        shifts = share / (1 - share) * spread
    else:
        shifts = np.array([share * n * 2 * (special.entr(rate) + special.entr(1 - rate))])
    if folds:
        return float(special.ndtr(np.sqrt(shifts) + WIDENING * special.ndtri(alpha)).mean())
    if rate is not None:
        return float(1 - special.chndtr(special.chdtri(columns, alpha), columns, shifts[0]))
    below = special.ncfdtr(columns, df, shifts.clip(max=1e4), special.fdtri(columns, df, 1 - alpha))
    return float(1 - np.nan_to_num(below).mean())


def power(
    partial_r2: float | None = None,
    n: int | None = None,
    power: float | None = None,
    *,
    alpha: float = 0.05,
    n_confounds: int = 0,
    n_columns: int = 1,
    event_rate: float | None = None,
    folds: bool = False,
) -> float:
    """Give two of `partial_r2`, `n` and `power`, and get the third.

    :param partial_r2: the increment, as a share of what the confounds leave.
    :param n_confounds: the confounds' degrees of freedom.
    :param n_columns: the prediction's degrees of freedom.
    :param event_rate: for a logistic model, the share of rows with the event. `partial_r2` is then
        of the deviance. Confounds that predict the event strongly leave less power than this.
    :param folds: for the one-sided fold test of out-of-fold predictions.
    """
    if sum(x is None for x in (partial_r2, n, power)) != 1:
        raise PredconfError("Give exactly two of partial_r2, n and power; the third is computed.")
    alpha, confounds = (
        check_level("alpha", alpha),
        check_count("n_confounds", n_confounds, 0, 10**6),
    )
    columns = check_count("n_columns", n_columns, 1, 1 if folds else 10**4)
    rate = None if event_rate is None else check_level("event_rate", event_rate)
    fewest = confounds + columns + 2
    share = 0.0 if partial_r2 is None else check_level("partial_r2", partial_r2)
    rows = fewest if n is None else check_count("n", n, fewest, _MAX_ROWS)

    def at(share: float, rows: int) -> float:
        return _power_at(share, rows, alpha, confounds, columns, rate, folds)

    if power is None:
        return at(share, rows)
    if not alpha < check_level("power", power):
        raise PredconfError(f"power must exceed alpha, {alpha:g}, which any test has by chance.")
    low, high = (fewest - 1.0, float(_MAX_ROWS)) if n is None else (0.0, 1 - 1e-9)
    if (at(share, _MAX_ROWS) if n is None else at(high, rows)) < power:
        raise PredconfError(f"No {'sample' if n is None else 'increment'} gives so much power.")
    for _ in range(50):
        middle = (low + high) / 2
        enough = (at(share, int(np.ceil(middle))) if n is None else at(middle, rows)) >= power
        low, high = (low, middle) if enough else (middle, high)
    return int(np.ceil(high)) if n is None else high
