"""This module gives finite estimates for a centre in which the prediction separates the outcome.

Such centres are those where the prediction does best, so a summary that left them out would be
biased, and could even be reversed.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from predconf._fit.irls import fit_glm
from predconf._inference.dependence.kinds import Dependence
from predconf._inference.estimates.estimates import Estimates
from predconf._inference.nested import Nested

PENALISED = "the prediction separates the outcome, so the estimate is penalised"
_PRIOR_SD = 2.5  # of the slope, for each SD of the prediction's residuals


def penalised_slope(nested: Nested, dependence: Dependence) -> Estimates:
    """Estimate the slope of one column under a weakly informative normal prior.

    The estimate is the posterior mode, which is a ridge estimate. The error is that of the
    posterior, as residuals that are all but zero would make a robust one far too small.
    """
    space = nested.full.space
    outcome = nested.baseline.outcome
    penalty = np.append(nested.baseline.penalty, _PRIOR_SD**-2)
    fit = fit_glm(space, outcome, penalty)
    contrasts = nested.contrasts
    if not np.all(fit.converged):
        return Estimates.unknown()
    variances = max(fit.scale, 1) * np.vecdot(fit.solve(contrasts), contrasts)
    errors = np.sqrt(variances) * dependence.se_inflation
    return Estimates(contrasts @ fit.coef, errors, np.full(1, np.inf))


def corrected_logit_auc(
    is_one: bool, cases: int, controls: int, dependence: Dependence
) -> Estimates:
    """Estimate the logit of an AUC of 0 or 1, as if there were one more pair that is tied.

    The variance is Hanley and McNeil's, with the mean of the two counts in place of each.
    """
    pairs = cases * controls
    auc = 1 - 0.5 / (pairs + 1)
    overlap = (1 - auc) / (2 - auc) + auc / (1 + auc)
    variance = (1 + ((cases + controls) / 2 - 1) * overlap) / (pairs * auc * (1 - auc))
    value = special.logit(auc) * (1 if is_one else -1)
    error = np.sqrt(variance) * dependence.se_inflation
    return Estimates(np.array([value]), np.array([error]), np.full(1, np.inf))
