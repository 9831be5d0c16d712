"""This check asks whether censoring follows the prediction, which biases Fine-Gray's weights."""

from __future__ import annotations

import numpy as np

from predconf._core.findings import Verdict, found
from predconf._fit.baseline import Baseline
from predconf._inference.checks import FLAG_LEVEL, Checks, OmittedTerm
from predconf._inference.nested import Nested
from predconf._model.nested_fits import NestedFits


def censoring(fits: NestedFits, checks: Checks) -> Verdict:
    """Flag censoring that depends on the prediction enough to move the test.

    A Cox model of being censored gives the prediction's effect, and that gives the bias.
    """
    baseline = fits.baseline
    dependence = fits.dependence.uninflated
    if (bias := fits.outcome.censoring_bias(baseline.fit)) is None:
        return Verdict()
    being_censored, excess_events = bias
    direction = fits.nested.leading_direction
    model = Nested(Baseline(baseline.space, being_censored), direction[None])
    if not model.rank:
        return Verdict()
    pvalue = model.robust_score_test(dependence).pvalue
    slope = float(model.contrasts[0] @ model.full.coef)
    terms = baseline.fit.contributions(direction[None])[0]
    spread = np.sqrt(dependence.variances(terms))
    before = terms.sum() / spread
    shift = -slope * (excess_events @ direction**2) / spread
    change = checks.on_scale_of_test(OmittedTerm(pvalue, before, before - shift, shift))
    if pvalue >= FLAG_LEVEL or not change.material:
        return Verdict(pvalue)
    values = {"before": change.before, "after": change.after, "remedy": {"family": "cox"}}
    return Verdict(pvalue, flagged=True, finding=found("censoring_follows_prediction", **values))
