"""This module steadies noisy standard errors, so that they can weight independent estimates.

A "moderated" variance is shrunk towards a typical one, as in limma (Smyth, 2004).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from predconf._base import Array
from predconf._inference.estimates.estimates import Estimates

#: A variance with fewer degrees of freedom than this is too often a small fraction of the truth.
RELIABLE_DF = 6
# An error is only rounding below these shares of its estimate, or of the median error.
_OF_ESTIMATE = 1e-10
_OF_MEDIAN = 1e-7


def has_error(each: Estimates) -> Array:
    """Say which estimates have a standard error that is more than rounding."""
    known = np.isfinite(each.errors) & (each.df > 0)
    known &= each.errors > _OF_ESTIMATE * np.abs(each.values)
    return (
        known & (each.errors > _OF_MEDIAN * np.median(each.errors[known])) if known.any() else known
    )


def moderated(each: Estimates, sizes: Array) -> Estimates:
    """Return the estimates with errors to weight them by, and NaN where `has_error` finds none.

    A variance with fewer than `RELIABLE_DF` degrees of freedom takes those that it lacks from the
    variance that is typical for a sample of its size. This is the moderated variance of Smyth
    (2004). `sizes` count what each estimate rests on: its rows, or its events.
    """
    known = has_error(each)
    errors = np.where(known, each.errors, np.nan)
    rough = known & (each.df < RELIABLE_DF)
    if rough.any():
        # A median is not swayed by a centre whose prediction hardly varies.
        unit_variances = errors**2 * sizes
        reliable = known & ~rough
        if reliable.sum() >= rough.sum():
            typical = np.median(unit_variances[reliable])
        else:
            weights = np.minimum(each.df[known], RELIABLE_DF)
            typical = np.average(unit_variances[known], weights=weights)
        own_share = each.df[rough] / RELIABLE_DF
        mixed = own_share * unit_variances[rough] + (1 - own_share) * typical
        errors[rough] = np.sqrt(mixed / sizes[rough])
    return replace(each, errors=errors)
