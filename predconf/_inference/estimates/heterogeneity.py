"""This module tests whether independent estimates share one true value."""

from __future__ import annotations

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._core.hypothesis import HypothesisTest
from predconf._inference.estimates.estimates import Estimates
from predconf._inference.estimates.moderation import has_error, moderated
from predconf._inference.estimates.pvalues import chi2_test, no_test

_METHOD = "Cochran's Q test of equal slopes"


def heterogeneity(slopes: Estimates, sizes: Array) -> HypothesisTest:
    """Return Cochran's Q, with each Student deviation turned into the normal one of equal tail.

    Plain Q treats the standard errors as known, and so is too liberal with small groups. A group
    whose error is tiny by chance also pulls the mean to itself. So the mean with `moderated`
    weights is tried too, and the smaller Q counts. `sizes` count each group's rows or events.
    """
    known = has_error(slopes)
    if known.sum() < 2:
        return no_test(_METHOD, 0, "fewer than two groups have an estimate")
    estimates, errors, dfs = slopes.as_array()[:, known]
    weightings = (errors**-2.0, moderated(slopes, sizes).errors[known] ** -2.0)
    means = np.array([[np.average(estimates, weights=weights)] for weights in weightings])
    deviations = (estimates - means) / errors
    tails = special.stdtr(dfs, -np.abs(deviations))
    normal = np.where(tails > 0, special.ndtri(tails), deviations)
    return chi2_test(float(np.vecdot(normal, normal).min()), len(estimates) - 1, _METHOD)
