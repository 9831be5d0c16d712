"""This module finds the problems of a fit that cost nothing to see, and so are warned of."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from predconf._core.calls import Remedy
from predconf._core.findings import Finding, found
from predconf._inference.dependence.persistence import FEWEST_BLOCKS
from predconf._inference.estimates.estimates import Estimates
from predconf._model.nested_fits import NestedFits
from predconf._model.stacks import named_imputations

MIN_EVENTS_PER_PARAMETER = 5
_WIDE_BLOCK = 50
_MIN_CLUSTER_DF = 4
_MIN_PLAIN_CLUSTERS = 40  # for a sandwich with no small-sample correction
_LARGEST_LIKELY_COUNT = 10  # on average, where a row's weight counts identical people
_LIBERAL_SURVEY = 1.15  # how much wider the corrected interval is, where a null is rejected in 7%
_PERMUTE: Remedy = {"permute": True}
_FEWER_TERMS: Remedy = {"instead": "Fit fewer terms, as this design has no permutation test."}
_REPORT_THE_TEST = {"instead": "Report the fold test and the increment, and not these effects."}


def fit_warnings_of(fits: NestedFits) -> list[Finding]:
    design = fits.design
    outcome = fits.outcome
    options = fits.options
    fit_warnings = outcome.fit_warnings(design)
    if name := named_imputations(design):
        fit_warnings.append(found("stacked_imputations", name=name, remedy={"imputations": name}))
    if fits.nested.rank == 0:
        return [*fit_warnings, found(fits.degenerate_reason or "aliased", names=design.prediction)]
    if fits.leaks:
        fit_warnings.append(found("leak", names=design.prediction))
    if options.groups_span_folds:
        fit_warnings.append(found("groups_span_folds"))
    if not fits.predictions.out_of_fold:
        return fit_warnings + _about_the_test(fits)
    # The fold test is a studentised score test, which none of the others threaten.
    if fits.separated:
        terms = fits.separating_terms
        fit_warnings.append(found("separation_in_folds", terms=terms, remedy=_REPORT_THE_TEST))
    return fit_warnings


def _about_the_test(fits: NestedFits) -> list[Finding]:
    """Warn where the large-sample test of fixed predictions may reject a true null too often."""
    nested = fits.nested
    dependence = fits.dependence
    fit_warnings = []
    permute = _FEWER_TERMS if dependence.bars_shuffling else _PERMUTE
    if fits.full.separated:
        fit_warnings.append(found("separation", terms=fits.separating_terms, remedy=permute))
    # Each of a block's columns adds its own bias to the statistic, so a wide block needs more.
    needed = MIN_EVENTS_PER_PARAMETER * max(1, np.sqrt(nested.rank / _WIDE_BLOCK))
    if (events := fits.events_per_parameter) < needed:
        fit_warnings.append(found("few_events", events=events, remedy=permute))
    if not dependence.classical:
        fit_warnings += _about_units(fits)
    wald = nested.default_kind(fits.covariance) != "score"
    if wald and dependence.robust_by_row and nested.too_wide_for_hc:
        cov_type = dependence.reported_cov_type
        fit_warnings.append(found("wide_sandwich", cov_type=cov_type, columns=nested.rank))
    return fit_warnings + _about_weights(fits)


def _about_units(fits: NestedFits) -> list[Finding]:
    """Warn where the test rests on too few groups, times or sampling units."""
    nested = fits.nested
    dependence = fits.dependence
    sizes = dependence.group_counts
    if dependence.time and dependence.time.size < FEWEST_BLOCKS:
        return [found("few_times", times=dependence.time.size)]
    if fits.covariance.name == "survey":
        return _about_the_survey(fits)
    if fits.test.reason:
        return []
    if sizes and fits.covariance.has_own_df:
        df = np.atleast_1d(fits.test.df)[-1]
        # In a panel it may be the blocks of time that are few, and their jackknife bears that.
        if not df >= _MIN_CLUSTER_DF and (not dependence.time or sizes[0] < FEWEST_BLOCKS):
            return [found("few_groups", groups=min(sizes), df=df)]
    elif sizes:
        shares = (nested.directions**2).sum(axis=0) * fits.full.root_weights**2
        effective = dependence.effective_units(shares)
        if min(*sizes, 2 * effective) < _MIN_PLAIN_CLUSTERS * nested.rank:
            return [found("few_clusters", effective=effective, remedy={"cov_type": "CR2"})]
    return []


def _about_the_survey(fits: NestedFits) -> list[Finding]:
    """Warn where the CR2 correction would change much, as R's design-based test is then liberal."""
    nested = fits.nested
    survey = fits.dependence
    test = fits.test
    shares = (nested.leading_direction * fits.full.root_weights**2) ** 2
    if (effective := survey.effective_units(shares)) > _MIN_PLAIN_CLUSTERS * nested.rank:
        return []
    corrected = replace(survey, cov_type="CR2").covariance(fits.full)
    widths = []
    for covariance in (fits.covariance, corrected):
        limits = Estimates.of_contrasts(covariance, nested.contrasts).limits()
        widths.append(limits[:, 2] - limits[:, 0])
    overturned = test.pvalue <= 0.05 and not nested.test(corrected).pvalue <= 0.05
    if overturned or not np.all(widths[1] < _LIBERAL_SURVEY * widths[0]):
        return [found("few_survey_units", effective=effective, remedy={"cov_type": "CR2"})]
    return []


def _about_weights(fits: NestedFits) -> list[Finding]:
    """Warn of weights that look like a survey's. With a known scale they make any p-value tiny."""
    weights = fits.design.weights
    outcome = fits.outcome
    unsaid = fits.confound_model.weight_type is None and fits.dependence.classical
    if weights is None or not unsaid or not outcome.known_scale:
        return []
    whole = bool(np.allclose(weights, np.round(weights)))
    large = weights.mean() > _LARGEST_LIKELY_COUNT and not outcome.has_trials
    if large or (not whole and (outcome.categorical or outcome.has_trials)):
        return [found("survey_weights", whole=whole, remedy={"weight_type": "sampling"})]
    return []
