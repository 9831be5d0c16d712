"""This module runs all the checks of a fit. Only what threatens the test is flagged."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from predconf._analyses.checks.censoring import censoring
from predconf._analyses.checks.confounds import confounds_of
from predconf._analyses.checks.dependence import dependence
from predconf._analyses.checks.folds import unnamed_folds
from predconf._analyses.checks.influence import influence
from predconf._analyses.checks.leftover import any_shape
from predconf._analyses.checks.prescreen import BinnedResiduals
from predconf._analyses.checks.proportionality import proportionality
from predconf._analyses.checks.residuals import checks_of, z_of
from predconf._analyses.checks.structure import missed_curves, missed_interactions
from predconf._base import PredconfError
from predconf._core.findings import Rows, Verdict, found
from predconf._core.parallel import progress
from predconf._design.learned_columns import has_learned_shape
from predconf._design.rows import without_labels
from predconf._inference.checks import CRITICAL_Z, FLAG_LEVEL, Checks, upper_tail
from predconf._model.analysis import Analysis
from predconf._model.fit_warnings import fit_warnings_of
from predconf._model.nested_fits import NestedFits

CHECKS = (
    "nonlinearity",
    "interaction",
    "variance",
    "overdispersion",
    "events",
    "separation",
    "basis",
    "influence",
    "dependence",
    "leftover",
    "weights",
    "matching",
    "folds",
)
#: These find a misspecified functional form: a curve, an interaction, a spline basis that is too
#: small, or any other function of the confounds.
SHAPES = ("nonlinearity", "interaction", "basis", "leftover")
#: These threaten every test of the prediction, permutation tests too.
STRUCTURAL = ("nonlinearity", "interaction", "basis", "dependence", "leftover", "censoring")
#: These are the fit's warnings that are flags too, each with its check.
FLAGGED_WARNINGS = {
    "few_events": "events",
    "separation": "separation",
    "separation_in_folds": "separation",
    "survey_weights": "weights",
    "matched_sets": "matching",
    "stacked_imputations": "dependence",
}
LEAST_RATIO = 1.1
_DECISIVE_RATIO = 1.3
_FAILURES = (ArithmeticError, np.linalg.LinAlgError, ValueError, IndexError, MemoryError)

Verdicts = dict[str, Verdict]


def _variance(fits: NestedFits, checks: Checks) -> Verdicts:
    """Check for unequal variances, and for weights that do not measure precision."""
    if checks.categorical:
        return {}
    pvalue, ratio = checks.unequal_variance()
    threat = fits.is_classical and ratio >= LEAST_RATIO
    weights = fits.design.weights
    verdicts = {"variance": Verdict(pvalue)}
    # A few wild rows can inflate the variance of the test without showing as a trend in the rest.
    decisive = ratio >= _DECISIVE_RATIO and abs(z_of(fits)) > CRITICAL_Z > abs(z_of(fits)) / ratio
    if threat and (pvalue <= FLAG_LEVEL / 5 or decisive):
        finding = found("unequal_variance", ratio=ratio, remedy={"cov_type": "HC3"})
        verdicts["variance"] = Verdict(pvalue, flagged=True, finding=finding)
    if weights is not None and fits.confound_model.weight_type is None and np.ptp(weights):
        pvalue = checks.imprecise_weights(weights)
        if pvalue <= FLAG_LEVEL / 5 and not fits.outcome.has_trials and fits.is_classical:
            finding = found("imprecise_weights", remedy={"weight_type": "sampling"})
            verdicts["weights"] = Verdict(pvalue, flagged=True, finding=finding)
    return verdicts


def _overdispersion(fits: NestedFits) -> Verdict:
    """Flag counts that vary more than their family allows, where the errors assume they do not."""
    if (excess := fits.outcome.overdispersion(fits.full)) is None:
        return Verdict()
    pvalue = upper_tail(excess[0])
    dispersion = fits.full.dispersion
    if not fits.is_classical or pvalue > FLAG_LEVEL or dispersion < LEAST_RATIO:
        return Verdict(pvalue)
    values = {"dispersion": dispersion, "family": fits.confound_model.family.name}
    return Verdict(
        pvalue,
        flagged=True,
        finding=found("overdispersion", remedy={"family": excess[1]}, **values),
    )


def _outliers_found(verdicts: Verdicts) -> Rows | None:
    """Return the outliers that the check of influence found, if any."""
    finding = verdicts.get("influence", Verdict()).finding
    is_of_outliers = finding and finding.code in ("outlying_rows", "outlying_term")
    return finding.values["remedy"]["drop"] if finding and is_of_outliers else None


def _least_term_pvalue(verdicts: Verdicts) -> float:
    """Return the least p-value of a missed curve or interaction."""
    pvalues = [verdicts.get(name, Verdict()).pvalue for name in ("nonlinearity", "interaction")]
    return float(np.nanmin([*pvalues, 1.0]))


def _attempt(name: str, check: Callable[[], Verdict | Verdicts]) -> Verdicts:
    """Run a check. If the check itself fails, its verdict says so, and the result is not lost."""
    try:
        with np.errstate(all="ignore"):
            result = check()
    except _FAILURES as error:
        known = isinstance(error, PredconfError)
        reason = without_labels(str(error)) if known else type(error).__name__
        return {name: Verdict(finding=found("check_failed", error=reason.rstrip(".")))}
    return {name: result} if isinstance(result, Verdict) else result


def diagnose(fits: NestedFits, wanted: Sequence[str] | None = None) -> Verdicts:
    """Run the `wanted` checks of one fit, or all of them."""
    outcome = fits.outcome
    names = wanted or [*CHECKS, *filter(None, [outcome.proportionality]), "censoring"]
    names = [name for name in names if name != "censoring" or outcome.weights_for_censoring]
    verdicts = dict.fromkeys(names, Verdict())
    if fits.nested.rank and fits.partial_r2 < 1 - 1e-9:
        checks = checks_of(fits)
        binned = BinnedResiduals(checks)
        confounds = confounds_of(fits.design)
        each: dict[str, Callable[[], Verdict | Verdicts]] = {
            "nonlinearity": lambda: missed_curves(binned, outcome, confounds),
            "interaction": lambda: missed_interactions(binned, outcome, confounds),
            "variance": lambda: _variance(fits, checks),
            "overdispersion": lambda: _overdispersion(fits),
            "influence": lambda: influence(fits, checks, confounds),
            "dependence": lambda: dependence(fits, checks, confounds, _outliers_found(verdicts)),
            "leftover": lambda: any_shape(fits, confounds, _least_term_pvalue(verdicts)),
            outcome.proportionality: lambda: proportionality(fits, checks),
            "censoring": lambda: censoring(fits, checks),
            "folds": lambda: unnamed_folds(fits),
        }
        # A learned shape stands for every curve and interaction.
        skipped = SHAPES if has_learned_shape(fits.design) else ()
        to_run = [name for name in each if name in names and name not in skipped]
        for name in progress(to_run, "Checks"):
            verdicts |= _attempt(name, each[name])
    _prefer_missed_terms(verdicts)
    for warning in fit_warnings_of(fits):
        if FLAGGED_WARNINGS.get(warning.code) in names:
            verdicts[FLAGGED_WARNINGS[warning.code]] = Verdict(flagged=True, finding=warning)
    return verdicts


def _prefer_missed_terms(verdicts: Verdicts) -> None:
    """Drop the flag of an unnamed shape where a missed curve or interaction accounts for it."""
    flagged = {name for name in SHAPES if name in verdicts and verdicts[name].flagged}
    if flagged > {"leftover"}:
        verdicts["leftover"] = Verdict(
            verdicts["leftover"].pvalue, flagged=False, finding=found("same_cause")
        )


def verdicts_of(analysis: Analysis, wanted: Sequence[str] | None = None) -> Verdicts:
    """Run the checks of each imputation, and combine them."""
    return usual_verdicts([diagnose(fits, wanted) for fits in progress(analysis.checked, "Fits")])


def usual_verdicts(each: Sequence[Verdicts]) -> Verdicts:
    """Combine the imputations' checks. A check is flagged where it is in half of them."""
    usual = {}
    for name in each[0]:
        ranked = sorted((verdicts[name] for verdicts in each), key=lambda verdict: verdict.flagged)
        usual[name] = ranked[len(each) // 2]
    return usual
