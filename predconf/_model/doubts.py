"""Reasons to doubt a fit that are known without further work, and so are warned about."""

from __future__ import annotations

import numpy as np

from predconf._core.findings import Finding, found
from predconf._inference.dependence.kinds import Survey
from predconf._model.evaluation import Evaluation

MIN_EVENTS_PER_PARAMETER = 5
_WIDE_BLOCK = 50
_MIN_CLUSTER_DF = 4
_MIN_PLAIN_CLUSTERS = 40  # for a sandwich with no small-sample correction
_LARGEST_LIKELY_COUNT = 10  # on average, where a row's weight counts identical people
_MIN_SURVEY_UNITS = 6  # by their shares of the variance; with fewer, a null is rejected in 10%
_PERMUTE = {"permute": True}
_REPORT_THE_TEST = {"instead": "Report the fold test and the increment, and not these effects."}


def doubts_about(evaluation: Evaluation) -> list[Finding]:
    design, outcome, options = evaluation.design, evaluation.outcome, evaluation.options
    doubts = outcome.doubts(design)
    if evaluation.nested.rank == 0:
        return [*doubts, found(evaluation.idleness or "aliased", names=design.prediction)]
    if not outcome.discrete and evaluation.partial_r2 > 1 - 1e-12:
        doubts.append(found("leak", names=design.prediction))
    if options.groups_span_folds:
        doubts.append(found("groups_span_folds"))
    if options.folds is None:
        return doubts + _about_the_test(evaluation)
    # The fold test is a studentised score test, which none of the others threaten.
    if evaluation.separated:
        terms = evaluation.separating_terms
        doubts.append(found("separation_in_folds", terms=terms, remedy=_REPORT_THE_TEST))
    return doubts


def _about_the_test(evaluation: Evaluation) -> list[Finding]:
    options, nested, dependence = evaluation.options, evaluation.nested, evaluation.dependence
    doubts = []
    if evaluation.full.separated:
        doubts.append(found("separation", terms=evaluation.separating_terms, remedy=_PERMUTE))
    # Each of a block's columns adds its own bias to the statistic, so a wide block needs more.
    needed = MIN_EVENTS_PER_PARAMETER * max(1, np.sqrt(nested.rank / _WIDE_BLOCK))
    if (events := evaluation.events_per_parameter) < needed:
        doubts.append(found("few_events", events=events, remedy=_PERMUTE))
    if options.groups is not None and evaluation.covariance.has_own_df:
        df = np.atleast_1d(evaluation.test.df)[-1]
        if not df >= _MIN_CLUSTER_DF:
            doubts.append(found("few_groups", groups=options.groups.size, df=df))
    elif options.groups is not None and (clusters := evaluation.clusters):
        shares = (nested.directions**2).sum(axis=0) * evaluation.full.root_weights**2
        effective = dependence.effective_units(shares)
        if min(clusters.size, 2 * effective) < _MIN_PLAIN_CLUSTERS * nested.rank:
            doubts.append(found("few_clusters", effective=effective))
    if isinstance(dependence, Survey):
        shares = (nested.leading_direction * evaluation.full.root_weights**2) ** 2
        if (effective := dependence.effective_units(shares)) < _MIN_SURVEY_UNITS:
            doubts.append(found("few_survey_units", effective=effective, remedy=_PERMUTE))
    wald = nested.default_kind(evaluation.covariance) != "score"
    if wald and dependence.robust_by_row and nested.too_wide_for_hc:
        doubts.append(found("wide_sandwich", cov_type=options.cov_type, columns=nested.rank))
    return doubts + _about_weights(evaluation)


def _about_weights(evaluation: Evaluation) -> list[Finding]:
    """With a known scale, weights multiply the evidence, so survey weights make any p tiny."""
    weights, outcome = evaluation.design.weights, evaluation.outcome
    unsaid = evaluation.setup.weight_type is None and evaluation.dependence.classical
    if weights is None or not unsaid or not outcome.known_scale:
        return []
    whole = bool(np.allclose(weights, np.round(weights)))
    large = weights.mean() > _LARGEST_LIKELY_COUNT and not outcome.has_trials
    if large or (not whole and (outcome.categorical or outcome.has_trials)):
        return [found("survey_weights", whole=whole, remedy={"weight_type": "sampling"})]
    return []
