"""Whether independent estimates share one true value."""

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._core.hypothesis import HypothesisTest
from predconf._inference.nested import chi2_test, no_test

_METHOD = "Cochran's Q test of equal slopes"


def heterogeneity(estimates: Array, errors: Array, dfs: Array) -> HypothesisTest:
    """Cochran's Q, with each Student deviation turned into the normal one of equal tail.

    Plain Q treats the standard errors as known, and so is too liberal with small groups.
    """
    if len(estimates) < 2:
        return no_test(_METHOD, 0, "fewer than two groups have an estimate")
    deviations = (estimates - np.average(estimates, weights=errors**-2.0)) / errors
    tails = special.stdtr(dfs, -np.abs(deviations))
    normal = np.where(tails > 0, special.ndtri(tails), deviations)
    return chi2_test(float(normal @ normal), len(estimates) - 1, _METHOD)
