"""This module gives the checks a fit's residuals, and the z of its own test."""

from __future__ import annotations

import numpy as np

from predconf._inference.checks import Checks
from predconf._inference.estimates.combiner import normal_scores
from predconf._model.nested_fits import NestedFits


def z_of(fits: NestedFits) -> float:
    """Return the fit's default test as a signed z or t. It is 0 for an aliased prediction."""
    test = fits.test
    nested = fits.nested
    if not nested.rank:
        return 0.0
    if test.distribution == "t":
        return test.statistic
    if nested.rank == 1:
        return float(np.sqrt(test.statistic) * np.sign(nested.coef[0]))
    return float(normal_scores(np.array(test.pvalue / 2)))


def checks_of(fits: NestedFits) -> Checks:
    """Return a fit's residuals, ready for the checks."""
    return Checks(fits.nested, fits.dependence, z_of(fits))
