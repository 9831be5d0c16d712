"""The checks of a fit, judged and put into words. Only what threatens the test is flagged."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from predconf._base import quoted
from predconf._diagnostics.extensions import Extension, curves, interactions
from predconf._inference.checks import Checks, Leftover
from predconf._model.evaluation import MIN_EVENTS_PER_PARAMETER, Evaluation
from predconf._model.problem import Problem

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
)
# These threaten every test of the prediction, permutation tests too.
STRUCTURAL = ["nonlinearity", "interaction", "basis", "dependence"]
UNCHECKED = "Not checked"
# Strict enough that all checks together rarely flag a right model.
_CLEAR, _SUSPECT = 0.02, 0.1
_PERMUTE = "results.permutation_test()"


class Verdict(NamedTuple):
    pvalue: float = np.nan
    flagged: bool = False
    advice: str = ""
    detail: str = ""


_Tried = list[tuple[Extension, Leftover | None]]


def _try(
    problem: Problem, checks: Checks, extensions: Iterable[Extension]
) -> tuple[_Tried, list[str]]:
    tried: _Tried = []
    skipped = []
    for extension in extensions:
        if extension.columns is None:
            skipped.append(extension.subject)
            continue
        leftover = checks.leftover(problem.stack(extension.columns))
        tried.append(
            (
                Extension(extension.subject, extension.formula, None, extension.outgrows_basis),
                leftover,
            )
        )
    return tried, skipped


def _structure(tried: _Tried, skipped: Sequence[str], problem: str) -> Verdict:
    found = [(extension, leftover) for extension, leftover in tried if leftover]
    unchecked = (
        f"{UNCHECKED}, as too large for these rows: {quoted(skipped, 3)}." if skipped else ""
    )
    if not found:
        return Verdict(detail=unchecked)
    # The bases tried for one subject overlap, so they count as one and a half tests.
    tests = (len(found) + len({extension.subject for extension, _ in found})) / 2
    pvalue = min(tests * min(leftover.pvalue for _, leftover in found), 1.0)
    threats = [
        (extension, x)
        for extension, x in found
        if x.material
        and (tests * x.pvalue < _CLEAR or (x.overturns and x.pvalue * np.sqrt(tests) < _SUSPECT))
    ]
    if not threats:
        return Verdict(pvalue, detail=unchecked)
    # The simplest remedy that does nearly as well as the best one.
    largest = max(abs(x.shift) for _, x in threats)
    worst, leftover = next(pair for pair in threats if abs(pair[1].shift) > 0.9 * largest)
    subjects = ", ".join(dict.fromkeys([worst.subject, *(x.subject for x, _ in threats)]))
    detail = (
        f"Outcome and prediction both follow {problem} {subjects}, which the model misses. "
        f"Adjusting for it would take the prediction's z from {leftover.before:.1f} to about "
        f"{leftover.after:.1f}."
    )
    return Verdict(pvalue, True, worst.formula, detail)


def _variance(evaluation: Evaluation, checks: Checks) -> Verdict:
    if checks.categorical:
        return Verdict()
    pvalue, ratio = checks.unequal_variance()
    if evaluation.cov_type != "nonrobust" or pvalue > _CLEAR / 5 or ratio < 1.1:
        return Verdict(pvalue)
    detail = (
        "Outcome and prediction are both noisier in the same rows, so the classical standard "
        f"error is too small by a factor of {ratio:.2f}."
    )
    return Verdict(pvalue, True, f'model.fit(cov_type="HC3")  # or {_PERMUTE}', detail)


def _overdispersion(evaluation: Evaluation, checks: Checks) -> Verdict:
    family = evaluation.problem.family
    if checks.categorical or not family.known_scale:
        return Verdict()
    pvalue, dispersion = checks.overdispersion()
    if evaluation.cov_type != "nonrobust" or pvalue > _CLEAR or dispersion < 1.1:
        return Verdict(pvalue)
    detail = f"The counts vary {dispersion:.1f} times as much as the {family.name} family allows."
    advice = f'family="quasi{family.name}"  # with the other arguments as they are'
    return Verdict(pvalue, True, advice, detail)


def _events(evaluation: Evaluation) -> Verdict:
    events = evaluation.events_per_parameter
    if events >= MIN_EVENTS_PER_PARAMETER:
        return Verdict()
    detail = (
        f"There are only {events:.1f} informative events for each parameter, so the parametric "
        "p-value may be too small."
    )
    return Verdict(np.nan, True, _PERMUTE, detail)


def _separation(evaluation: Evaluation) -> Verdict:
    if not evaluation.full.separated:
        return Verdict()
    detail = (
        f"The outcome is separated by {quoted(evaluation.separating_terms)}. The likelihood-ratio "
        "test stands, but Wald values of the diverging coefficients are NaN."
    )
    return Verdict(np.nan, True, _PERMUTE, detail)


def _influence(evaluation: Evaluation, checks: Checks) -> Verdict:
    if not evaluation.test_with(evaluation.cov_type).pvalue < 0.05:
        return Verdict()
    design, found = evaluation.problem.design, checks.decisive_observations()
    if not len(found):
        return Verdict()
    detail = f"Without {len(found)} of the rows, p would exceed 0.1. Check their values."
    if design.table.index is not None and design.table.index.is_unique:
        return Verdict(np.nan, True, f"data.drop(index={design.index[found].tolist()})", detail)
    places = np.flatnonzero(design.used)[found].tolist()
    return Verdict(
        np.nan, True, f"Leave out the rows at positions {places}, counted from 0.", detail
    )


def _dependence(evaluation: Evaluation, checks: Checks) -> Verdict:
    if evaluation.groups is not None:
        return Verdict()
    pvalue, inflation = checks.dependence()
    if pvalue > _CLEAR or inflation < 1.08:
        return Verdict(pvalue)
    detail = (
        "Neighbouring rows are alike in both outcome and prediction, as relatives, repeated "
        "visits or an unadjusted site would be. Name the groups, or adjust for them."
    )
    return Verdict(pvalue, True, 'model.fit(groups="family")', detail)


def diagnose(evaluation: Evaluation) -> pd.DataFrame:
    problem = evaluation.problem
    verdicts = dict.fromkeys(CHECKS, Verdict())
    verdicts |= {"events": _events(evaluation), "separation": _separation(evaluation)}
    if evaluation.nested.rank and evaluation.partial_r2 < 1 - 1e-9:
        checks = Checks(evaluation.nested, problem.clusters(evaluation.groups), problem.depth)
        bends, skipped = _try(problem, checks, curves(problem.design, problem.depth))
        pairs = _try(problem, checks, interactions(problem.design, problem.depth))
        verdicts |= {
            "nonlinearity": _structure(bends, skipped, "a curve in"),
            "basis": _structure([x for x in bends if x[0].outgrows_basis], (), "a curve in"),
            "interaction": _structure(*pairs, "the interaction of"),
            "variance": _variance(evaluation, checks),
            "overdispersion": _overdispersion(evaluation, checks),
            "influence": _influence(evaluation, checks),
            "dependence": _dependence(evaluation, checks),
        }
    return pd.DataFrame(list(verdicts.values()), list(verdicts))
