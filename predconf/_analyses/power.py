"""This module plans a study: its power, or the increment or the rows that give a wanted power."""

from __future__ import annotations

from numbers import Real

import numpy as np
from scipy import special

from predconf._base import PredconfError, check_count, check_level
from predconf._inference.out_of_fold import FOLD_SE_INFLATION

_MAX_ROWS = 10**9
_POINTS = 400


def _deviance_of_a_row(rate: float) -> float:
    """Return the null deviance for each row of a binary outcome with this event rate."""
    return float(2 * (special.entr(rate) + special.entr(1 - rate)))


def _power_at(
    share: float,
    n: int,
    alpha: float,
    confounds: int,
    columns: int,
    rate: float | None,
    folds: bool,
) -> float:
    """Return the test's power, from the non-central F, or for events the non-central chi-square."""
    df = n - 1 - confounds - columns
    if rate is None:
        # The prediction is random too, so the non-centrality is itself a scaled chi-square.
        spread = special.chdtri(n - 1 - confounds, (np.arange(_POINTS) + 0.5) / _POINTS)
        noncentralities = share / (1 - share) * spread
    else:
        noncentralities = np.array([share * n * _deviance_of_a_row(rate)])
    if folds:
        return float(
            special.ndtr(np.sqrt(noncentralities) + FOLD_SE_INFLATION * special.ndtri(alpha)).mean()
        )
    if rate is not None:
        return float(
            1 - special.chndtr(special.chdtri(columns, alpha), columns, noncentralities[0])
        )
    below = special.ncfdtr(
        columns, df, noncentralities.clip(max=1e4), special.fdtri(columns, df, 1 - alpha)
    )
    return float(1 - np.nan_to_num(below).mean())


def _power_of_difference(
    shares: tuple[float, float], correlation: float, rows: int, alpha: float, folds: bool
) -> float:
    """Return the power to tell two increments apart.

    It uses Olkin and Siotani's covariance of two correlations with one outcome.
    """
    first, second = np.sqrt(shares)
    remainder = 1 - sum(shares) - correlation**2
    covariance = (correlation - first * second / 2) * remainder + correlation**3
    variance = (1 - shares[0]) ** 2 + (1 - shares[1]) ** 2 - 2 * covariance
    shift = abs(first - second) * np.sqrt(rows / variance)
    critical = -special.ndtri(alpha / 2) * (FOLD_SE_INFLATION if folds else 1)
    return float(special.ndtr(shift - critical) + special.ndtr(-shift - critical))


def _attainable_range(share: float, correlation: float) -> tuple[float, float]:
    """Return the least and the most that a prediction can explain, given this correlation."""
    along = correlation * np.sqrt(share)
    across = np.sqrt((1 - correlation**2) * (1 - share))
    return max(along - across, 0) ** 2, (along + across) ** 2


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
    versus: float | None = None,
    correlation: float | None = None,
) -> float:
    """Plan a study: give two of `partial_r2`, `n` and `power`, and get the third.

    :param partial_r2: the increment, as a share of what the confounds leave unexplained.
    :param n: the number of rows in the test data.
    :param power: the chance that the test finds such an increment, such as 0.8.
    :param alpha: the test's significance level.
    :param n_confounds: the confounds' degrees of freedom: one for each numeric variable, and one
        less than its levels for each factor.
    :param n_columns: the prediction's degrees of freedom, which is 1 for a single column.
    :param event_rate: for a logistic model, the share of rows with the event. `partial_r2` is then
        a share of the deviance. Confounds that predict the event strongly leave less power than
        this.
    :param folds: True plans for predictions from cross-validation, which get the one-sided fold
        test.
    :param versus: another prediction's `partial_r2`, to plan the test of their difference in
        `compare`. If you solve for the increment, you get the larger of the two.
    :param correlation: with `versus`, the correlation of the two predictions, given the confounds.
        The more alike they are, the smaller a difference can be found.
    :returns: the one of the three that was not given.

    >>> import predconf as pc
    >>> pc.power(0.02, power=0.8, n_confounds=5)
    395
    >>> pc.power(0.10, power=0.8, versus=0.07, correlation=0.8)
    1069
    """
    if sum(value is None for value in (partial_r2, n, power)) != 1:
        raise PredconfError("Give exactly two of partial_r2, n and power; the third is computed.")
    alpha = check_level("alpha", alpha)
    confounds = check_count("n_confounds", n_confounds, 0, 10**6)
    columns = check_count("n_columns", n_columns, 1, 1 if folds else 10**4)
    rate = None if event_rate is None else check_level("event_rate", event_rate)
    fewest = confounds + columns + 2
    share = 0.0 if partial_r2 is None else check_level("partial_r2", partial_r2)
    rows = fewest if n is None else check_count("n", n, fewest, _MAX_ROWS)

    least = 0.0
    most = 1 - 1e-9
    unit = 1.0 if rate is None else _deviance_of_a_row(rate)
    if (versus is None) != (correlation is None) or (versus is not None and columns > 1):
        raise PredconfError(
            "To plan a difference, give both versus and correlation, for predictions of one column."
        )
    if versus is not None and correlation is not None:
        least = check_level("versus", versus)
        if not isinstance(correlation, Real) or not 0 <= float(correlation) < 1:
            raise PredconfError(f"correlation must be from 0 to below 1; got {correlation!r}.")
        lowest, most = (
            bound / unit for bound in _attainable_range(min(least * unit, 1), correlation)
        )
        if least * unit >= 1 or (partial_r2 is not None and not lowest <= share <= most):
            raise PredconfError(
                f"Predictions that correlate at {correlation:g} cannot have these increments."
            )

    def at(share: float, rows: int) -> float:
        if correlation is None:
            return _power_at(share, rows, alpha, confounds, columns, rate, folds)
        shares = share * unit, least * unit
        return _power_of_difference(shares, correlation, rows - 1 - confounds, alpha, folds)

    if power is None:
        return at(share, rows)
    if not alpha < check_level("power", power):
        raise PredconfError(
            f"power must exceed alpha, {alpha:g}, as any test rejects that often by chance."
        )
    low, high = (fewest - 1.0, float(_MAX_ROWS)) if n is None else (least, most)
    if (at(share, _MAX_ROWS) if n is None else at(high, rows)) < power:
        raise PredconfError(
            f"No {'sample' if n is None else 'increment'} gives so much power. Ask for less."
        )
    for _ in range(50):
        middle = (low + high) / 2
        enough = (at(share, int(np.ceil(middle))) if n is None else at(middle, rows)) >= power
        low, high = (low, middle) if enough else (middle, high)
    return int(np.ceil(high)) if n is None else high
