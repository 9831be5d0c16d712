"""All the checks of a fit. Only what threatens the test is flagged."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from predconf._analyses.checks.censoring import censoring
from predconf._analyses.checks.confounds import confounds_of
from predconf._analyses.checks.dependence import dependence
from predconf._analyses.checks.influence import influence
from predconf._analyses.checks.leftover import any_shape
from predconf._analyses.checks.prescreen import Sums
from predconf._analyses.checks.proportionality import proportionality
from predconf._analyses.checks.structure import missed_curves, missed_interactions
from predconf._base import PredconfError
from predconf._core.findings import Rows, Verdict, found
from predconf._core.parallel import progress
from predconf._inference.checks import CLEAR, Checks, upper_tail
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
)
#: These find a shape of the confounds that the formula misses.
SHAPES = ("nonlinearity", "interaction", "basis", "leftover")
#: These threaten every test of the prediction, permutation tests too.
STRUCTURAL = ("nonlinearity", "interaction", "basis", "dependence", "leftover", "censoring")
#: The doubts that are flags, each with its check.
FLAGGED_DOUBTS = {
    "few_events": "events",
    "separation": "separation",
    "separation_in_folds": "separation",
    "survey_weights": "weights",
    "matched_sets": "matching",
    "stacked_imputations": "dependence",
}
_LEAST_RATIO = 1.1
# The shapes are harmless if together they move a clear z by this share at most.
_HARMLESS_SHARE, _CLEAR_Z, _Z_OF_A_TENTH = 0.2, 3.0, 1.645
_FAILURES = (ArithmeticError, np.linalg.LinAlgError, ValueError, IndexError, MemoryError)

Verdicts = dict[str, Verdict]


def _variance(fits: NestedFits, checks: Checks) -> Verdicts:
    if checks.categorical:
        return {}
    pvalue, ratio = checks.unequal_variance()
    threat = fits.is_classical and ratio >= _LEAST_RATIO
    weights, verdicts = fits.design.weights, {"variance": Verdict(pvalue)}
    if threat and pvalue <= CLEAR / 5:
        finding = found("unequal_variance", ratio=ratio, remedy={"cov_type": "HC3"})
        verdicts["variance"] = Verdict(pvalue, True, finding)
    if weights is not None and fits.confound_model.weight_type is None and np.ptp(weights):
        pvalue = checks.imprecise_weights(weights)
        if pvalue <= CLEAR / 5 and not fits.outcome.has_trials and fits.is_classical:
            finding = found("imprecise_weights", remedy={"weight_type": "sampling"})
            verdicts["weights"] = Verdict(pvalue, True, finding)
    return verdicts


def _overdispersion(fits: NestedFits) -> Verdict:
    if (excess := fits.outcome.overdispersion(fits.full)) is None:
        return Verdict()
    pvalue, dispersion = upper_tail(excess[0]), fits.full.dispersion
    if not fits.is_classical or pvalue > CLEAR or dispersion < _LEAST_RATIO:
        return Verdict(pvalue)
    values = {"dispersion": dispersion, "family": fits.confound_model.family.name}
    return Verdict(pvalue, True, found("overdispersion", remedy={"family": excess[1]}, **values))


def _far_rows(verdicts: Verdicts) -> Rows | None:
    finding = verdicts.get("influence", Verdict()).finding
    far = finding and finding.code in ("outlying_rows", "outlying_term")
    return finding.values["remedy"]["drop"] if finding and far else None


def _attempt(name: str, check: Callable[[], Verdict | Verdicts]) -> Verdicts:
    """A check that fails says so, and never takes the result with it."""
    try:
        with np.errstate(all="ignore"):
            result = check()
    except _FAILURES as error:
        reason = str(error) if isinstance(error, PredconfError) else type(error).__name__
        return {name: Verdict(finding=found("check_failed", error=reason.rstrip(".")))}
    return {name: result} if isinstance(result, Verdict) else result


def diagnose(fits: NestedFits, wanted: Sequence[str] | None = None) -> Verdicts:
    outcome = fits.outcome
    names = wanted or [*CHECKS, *filter(None, [outcome.proportionality]), "censoring"]
    names = [x for x in names if x != "censoring" or outcome.weights_for_censoring]
    verdicts = dict.fromkeys(names, Verdict())
    if fits.nested.rank and fits.partial_r2 < 1 - 1e-9:
        checks = Checks(fits.nested, fits.clusters)
        sums, confounds = Sums(checks), confounds_of(fits.design)
        each: dict[str, Callable[[], Verdict | Verdicts]] = {
            "nonlinearity": lambda: missed_curves(sums, outcome, confounds),
            "interaction": lambda: missed_interactions(sums, outcome, confounds),
            "variance": lambda: _variance(fits, checks),
            "overdispersion": lambda: _overdispersion(fits),
            "influence": lambda: influence(fits, checks, confounds),
            "dependence": lambda: dependence(fits, checks, confounds, _far_rows(verdicts)),
            "leftover": lambda: any_shape(fits, sums, confounds),
            outcome.proportionality: lambda: proportionality(fits),
            "censoring": lambda: censoring(fits),
        }
        for name in progress([x for x in each if x in names], "Checks"):
            verdicts |= _attempt(name, each[name])
        harmless = _is_harmless(fits, checks.z, verdicts)
        _prefer_specific(verdicts)
        for name in (x for x in SHAPES if harmless and x in verdicts and verdicts[x].flagged):
            note = found("harmless", finding=verdicts[name].finding)
            verdicts[name] = Verdict(verdicts[name].pvalue, False, note)
    for doubt in fit_warnings_of(fits):
        if FLAGGED_DOUBTS.get(doubt.code) in names:
            verdicts[FLAGGED_DOUBTS[doubt.code]] = Verdict(np.nan, True, doubt)
    return verdicts


def verdicts_of(analysis: Analysis, wanted: Sequence[str] | None = None) -> Verdicts:
    return usual_verdicts([diagnose(x, wanted) for x in progress(analysis.checked, "Fits")])


def usual_verdicts(each: Sequence[Verdicts]) -> Verdicts:
    """Over imputations, a check is flagged where it is in half of them."""
    return {
        name: sorted((x[name] for x in each), key=lambda x: x.flagged)[len(each) // 2]
        for name in each[0]
    }


def misses_a_shape(verdicts: Verdicts) -> bool:
    return any(verdicts[name].flagged for name in SHAPES if name in verdicts)


def _is_harmless(fits: NestedFits, z: float, verdicts: Verdicts) -> bool:
    """Whether all the shapes that were found leave the conclusion and the increment much as is."""
    if not misses_a_shape(verdicts):
        return False
    moves = {x: v.finding.values.get("move", 0) for x, v in verdicts.items() if v.finding}
    # Neighbours show the curves and the pairs too.
    specific = max(moves.get("nonlinearity", 0), moves.get("basis", 0)) + moves.get(
        "interaction", 0
    )
    move, pvalue = max(specific, moves.get("leftover", 0)), fits.test.pvalue
    if pvalue > 0.1:
        return bool(move < 1 and abs(z) + move < _Z_OF_A_TENTH)
    # The fit's own test may be more cautious than the checks' z, as a clustered one is.
    clear = pvalue < 2 * upper_tail(_CLEAR_Z) and abs(z) - 2 * move > _CLEAR_Z
    return bool(clear and move <= _HARMLESS_SHARE * abs(z))


def _prefer_specific(verdicts: Verdicts) -> None:
    """A missed curve or pair makes neighbours alike too. That is no second flag, unless the
    neighbours point to another remedy."""
    flagged = {
        name: x.finding.values.get("remedy")
        for name, x in verdicts.items()
        if x.flagged and x.finding
    }
    specific = [flagged[name] for name in ("nonlinearity", "interaction") if name in flagged]
    if specific and "leftover" in flagged and flagged["leftover"] in ({}, *specific):
        verdicts["leftover"] = Verdict(verdicts["leftover"].pvalue, False, found("same_cause"))
