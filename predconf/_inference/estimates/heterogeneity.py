"""Whether independent estimates share one true value."""

from __future__ import annotations

import numpy as np
from scipy import special

from predconf._core.hypothesis import HypothesisTest
from predconf._inference.estimates.estimates import Estimates
from predconf._inference.estimates.pvalues import chi2_test, no_test

_METHOD = "Cochran's Q test of equal slopes"


def heterogeneity(slopes: Estimates) -> HypothesisTest:
    """Cochran's Q, with each Student deviation turned into the normal one of equal tail.

    Plain Q treats the standard errors as known, and so is too liberal with small groups.
    """
    estimates, errors, dfs = slopes.as_array()[:, slopes.errors > 0]
    if len(estimates) < 2:
        return no_test(_METHOD, 0, "fewer than two groups have an estimate")
    deviations = (estimates - np.average(estimates, weights=errors**-2.0)) / errors
    tails = special.stdtr(dfs, -np.abs(deviations))
    normal = np.where(tails > 0, special.ndtri(tails), deviations)
    return chi2_test(float(normal @ normal), len(estimates) - 1, _METHOD)
