"""This module gives a confidence interval for a drop in deviance, with no resampling.

The square root of the drop is nearly normal, so limits are found for that root and squared. With
several columns, they come from the noncentral chi-square (Steiger and Fouladi, 1997). The lower
limit is taken from the test itself, so it is above 0 exactly where the test is significant.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._core.hypothesis import PERMUTATION, HypothesisTest
from predconf._inference.estimates.pvalues import t_critical

_LARGEST_EXACT = 1e5  # beyond this statistic the noncentral chi-square is normal
_MOST_RELATIVE = 0.5  # the cap on critical² · relative variance, which keeps limits finite


class Drop(NamedTuple):
    """This is a drop in deviance, with what its sampling error needs."""

    value: float
    #: The drop that one column gives by chance, which is the squared error of its root near zero.
    unit: float
    #: The variance that the root gains for each unit of its square, as the rows are random too.
    relative_variance: float


def _noncentrality(statistic: float, rank: float, tail: float, shrinking: bool = False) -> float:
    """Return the noncentrality under which a smaller chi-square has the probability `tail`.

    With `shrinking`, the upper tail is twice as large at 0, where it must match a one-tailed test.
    """
    from scipy.optimize import brentq

    if statistic > _LARGEST_EXACT:
        return float((np.sqrt(statistic - rank + 1) - special.ndtri(tail)) ** 2)

    def excess(noncentrality: float) -> float:
        target = tail - shrinking * (1 - tail) * np.exp(-noncentrality / 2)
        return float(special.chndtr(statistic, rank, noncentrality) - target)

    return float(brentq(excess, 0, (statistic**0.5 + 10) ** 2)) if excess(0) > 0 else 0.0


def _rank(test: HypothesisTest) -> float:
    return 1.0 if test.distribution == "t" else float(np.ravel(test.df)[0])


def _chi_square(test: HypothesisTest, alpha: float) -> float:
    """Rescale the statistic so that its critical value at this level is a chi-square's."""
    rank = _rank(test)
    if test.distribution == PERMUTATION:
        return float(special.chdtri(rank, test.pvalue))
    if test.distribution == "t":
        sides = 1 if test.alternative == "two-sided" else 2
        ratio = (test.statistic / t_critical(test.df, 1 - sides * alpha)) ** 2
    elif test.distribution == "F":
        ratio = test.statistic / special.fdtri(rank, np.ravel(test.df)[-1], 1 - alpha)
    else:
        return test.statistic
    return float(ratio * special.chdtri(rank, alpha))


def _widened(root: float, margin: float, drop: Drop, critical: float, side: int) -> float:
    """Solve (limit − root)² = margin² + critical² · relative variance · limit², as Wilson did."""
    share = min(critical**2 * drop.relative_variance, _MOST_RELATIVE)
    return (root + side * np.sqrt(root**2 * share + margin**2 * (1 - share))) / (1 - share)


def lower_limit(drop: Drop, test: HypothesisTest, level: float) -> float:
    """Return the lower limit of the drop, from the test of it."""
    alpha = round(1 - level, 12)
    if not test.pvalue <= alpha:
        return 0.0
    statistic = min(_chi_square(test, alpha), 1e30)
    rank = _rank(test)
    critical = float(-special.ndtri(alpha / 2))
    if rank == 1:
        kept = 1 - critical / np.sqrt(statistic)
    else:
        kept = np.sqrt(_noncentrality(statistic, rank, 1 - alpha / 2, shrinking=True) / statistic)
    root = np.sqrt(drop.value)
    return float(max(_widened(root, root * (1 - kept), drop, critical, -1), 1e-9 * root) ** 2)


def upper_limit(drop: Drop, rank: float, df: float, level: float) -> float:
    """Return the upper limit of the drop. `df` are the degrees of freedom of its `unit`."""
    critical = float(t_critical(df, level))
    root = np.sqrt(drop.value)
    margin = critical * np.sqrt(drop.unit)
    if rank > 1 and drop.unit > 0:
        normal = -special.ndtri((1 - level) / 2)
        limit = _noncentrality(drop.value / drop.unit, rank, (1 - level) / 2) * drop.unit
        margin = max((np.sqrt(limit) - root) * critical / normal, margin - root, 0)
    return float(_widened(root, margin, drop, critical, 1) ** 2)


def errors_of_roots(increments: Array, z: Array, chance: Array, exact: bool) -> Array:
    """Return the standard errors of the roots of many increments, from the z of their tests.

    `chance` is what a useless column adds. It gives the error where z says little, which it does
    near zero unless it is `exact`, that is, the root of the increment over its error.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = np.sqrt(increments) / np.abs(z)
    usable = np.isfinite(errors) & (errors > 0) & (np.abs(z) > (1e-6 if exact else 1))
    return np.where(usable, errors if exact else np.fmax(errors, chance**0.5), chance**0.5)


def z_of(pvalues: Array, one_sided: bool) -> Array:
    """Return the normal deviates that have these p-values."""
    return -special.ndtri(pvalues if one_sided else pvalues / 2)


def limits_of_many(
    increments: Array, errors: Array, pvalues: Array, one_sided: bool
) -> tuple[Array, Array]:
    """Return 95% limits from the `errors` of the roots. They exclude 0 where p is at most 0.05."""
    roots = np.sqrt(np.maximum(increments, 0))
    z = z_of(pvalues, one_sided)
    normal, critical = (float(z_of(np.array(0.05), side)) for side in (False, one_sided))
    by_test = roots * (1 - critical / np.maximum(z, critical))
    by_error = roots - normal * errors
    lower = np.where(by_error > 0, by_error, by_test)
    low = np.where(pvalues <= 0.05, np.maximum(lower, 1e-9 * roots) ** 2, 0.0)
    high = np.minimum((roots + normal * errors) ** 2, np.maximum(increments, 1))
    untested = np.isnan(pvalues)
    return np.where(untested, np.nan, low), np.where(untested, np.nan, high)
