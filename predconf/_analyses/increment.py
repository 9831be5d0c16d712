"""This module estimates the increment of a corrected model, with its confidence interval."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from predconf._core.hypothesis import HypothesisTest
from predconf._inference.increment_interval import Drop, lower_limit, upper_limit
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import NestedFits
from predconf._outcomes.base import LikelihoodShares

# An efficiency near zero is mostly noise. The upper limit trusts a smaller one than the estimate.
LEAST_EFFICIENCY = 0.25
_LEAST_EFFICIENCY_AT_LIMIT = 0.05

_OVERSHOOT = 0.25  # see `with_overshoot`; set by simulations with a known increment
_LARGE_PARTIAL_R2 = 0.6  # from here on, the upper limit may pass what the confounds leave


class Increment(NamedTuple):
    """This is the share of the outcome that the prediction adds, with its limits."""

    estimate: float
    low: float
    high: float


def _chance_drop(fits: NestedFits) -> float:
    """Return the drop in deviance that one useless column gives, under the fit's covariance."""
    full = fits.full
    rank = fits.nested.rank
    plain = full.scale * fits.dependence.se_inflation**2
    if fits.dependence.classical or not rank or fits.nested.diverges:
        return float(plain)
    contrasts = np.eye(rank, full.space.size, full.space.size - rank)
    model_based = full.column_covariance[-rank:, -rank:]
    effects = np.linalg.solve(model_based, fits.covariance.matrix(contrasts)).diagonal()
    return float(effects.mean() if np.isfinite(effects).all() else plain)


def _relative_variance(fits: NestedFits) -> float:
    """Return what the root of the increment gains in variance because the rows are random.

    By the delta method, each row moves it through the slope, through the prediction's variance,
    and through the outcome's. Only the first is in the test's standard error.
    """
    nested = fits.nested
    dependence = fits.dependence.uninflated
    if not nested.rank or not (score := nested.leading_direction @ fits.baseline.fit.score):
        return 0.0
    direction = nested.leading_direction
    of_slope = fits.full.contributions(direction[None])[0] / score
    of_prediction = (direction * fits.baseline.root_weights) ** 2
    of_outcome = np.ones(len(direction))
    if not isinstance(fits.outcome, LikelihoodShares):
        of_outcome = fits.confound_model.null.pearson**2
    of_variances = (of_prediction / of_prediction.sum() - of_outcome / of_outcome.sum()) / 2
    both, alone, variances = (
        float(dependence.variances(terms))
        for terms in (of_slope + of_variances, of_slope, of_variances)
    )
    # Near zero the covariance of the two is noise, so it may only lessen the variance.
    return float(np.nan_to_num(np.clip(both - alone, 0, variances)))


def with_overshoot(limit: float, estimate: float, ceiling: float) -> float:
    """Raise a limit of the increment by what a learned shape may have taken too much.

    `ceiling` is the increment before the shape was learned. The adjustment errs towards taking too
    much, so a part of what it took, on the scale of roots, may belong to the prediction.
    """
    taken = max(np.sqrt(ceiling) - np.sqrt(estimate), 0) if np.isfinite(ceiling) else 0.0
    return float((np.sqrt(limit) + _OVERSHOOT * taken) ** 2) if taken else limit


def estimate_increment(
    analysis: Analysis,
    test: HypothesisTest,
    level: float = 0.95,
    *,
    efficiency: float = 1.0,
    ceiling: float = np.inf,
    backwards: bool = False,
) -> Increment:
    """Estimate the increment of this analysis, with limits that agree with `test`.

    A learned shape takes up a part of the prediction's own variation too. `efficiency` is the share
    that it leaves, by which the drop is divided, but never beyond the increment `ceiling`. An
    effect that runs `backwards` counts as none.
    """
    first = analysis.first
    default_test = analysis.test()
    missing = np.nan_to_num(analysis.default_test[1]) if analysis.imputations > 1 else 0.0
    drop = Drop(
        0.0 if backwards else float(analysis.mean(lambda fits: fits.nested.drop)),
        float(analysis.mean(_chance_drop)) / max(1 - missing, 0.05),
        float(analysis.mean(_relative_variance)),
    )

    def as_share(value: float) -> float:
        return float(analysis.mean(lambda fits: fits.increment(value)))

    plain = 0.0 if backwards else float(analysis.mean(lambda fits: fits.parts[0]))
    if not first.nested.rank or not drop.unit > 0:
        return Increment(plain, plain * (test.pvalue <= 1 - level), plain)
    estimate = plain
    if efficiency < 1:
        restored = as_share(drop.value / max(efficiency, LEAST_EFFICIENCY))
        estimate = min(restored, max(ceiling, plain))
    df = float(np.ravel(default_test.df)[-1]) if default_test.distribution in ("t", "F") else np.inf
    if first.predictions.out_of_fold and not first.dependence.classical:
        # The fold test is given as a z, but its errors may rest on few units.
        size = first.full.space.size
        df = min(df, float(np.nan_to_num(first.covariance.df(np.eye(1, size, size - 1)), nan=df)))
    upper = upper_limit(drop, first.nested.rank, df, level)
    # A function of the confounds that varies too fast to be learned passes for noise in the
    # prediction, and attenuates the effect again.
    high = as_share(upper / np.clip(efficiency**2, _LEAST_EFFICIENCY_AT_LIMIT, 1))
    if efficiency < 1:
        high = with_overshoot(high, estimate, ceiling)
    low = 0.0
    if estimate > 0:
        low = estimate * as_share(lower_limit(drop, test, level)) / as_share(drop.value)
    # What the confounds leave is an estimate too, so it is no limit for an increment close to it.
    left = estimate + float(analysis.mean(lambda fits: fits.parts[3]))
    most = left if estimate < _LARGE_PARTIAL_R2 * left else 1.0
    return Increment(estimate, min(low, estimate), max(min(high, most), estimate))
