"""These checks find omitted curves and interactions that outcome and prediction both follow.

A subject is one confound, for a curve, or a pair of them, for an interaction. Its extensions are
the terms that could be added for it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from predconf._analyses.checks.confounds import Confound
from predconf._analyses.checks.extensions import Extension, all_pairs, curves, interactions, step
from predconf._analyses.checks.prescreen import (
    BinnedResiduals,
    RoughTest,
    prescreen_curves,
    prescreen_pairs,
)
from predconf._core.findings import Verdict, found
from predconf._inference.checks import Checks, OmittedTerm
from predconf._outcomes.base import Outcome

# Below this many rows times subjects, every subject gets the exact check.
_FEW_CELLS = 20_000
_FEW_SUBJECTS = 15
_MOST_EXACT_CHECKS = 4
# With more one-column confounds than this, all their products are tested jointly too.
_FEW_LINEAR_CONFOUNDS = 6
_MOST_JOINT_CELLS = 500_000  # rows times products; with more, the products show singly
_JOINT_TESTS = 1.5  # how many tests the joint one counts as
# Looser than a flag, so that whatever the exact check would flag is passed on to it.
_PRESCREEN_PVALUE = 0.2
_PRESCREEN_SHIFT_SHARE = 0.5


@dataclass
class TermSearch:
    """This records the extensions that were tried for one kind of term.

    `tests` is how many tests they count as, in the correction of the p-value.
    """

    tests: float
    tried: list[tuple[Extension, OmittedTerm]] = field(default_factory=list)
    #: The subjects whose simplest extension has too many columns to be fitted.
    too_large: list[str] = field(default_factory=list)
    least_pvalue: float = 1.0  # of the subjects that got only the prescreen

    def attempt(self, checks: Checks, outcome: Outcome, extensions: Sequence[Extension]) -> None:
        """Try one subject's extensions. A factor counts only if it finds more than a spline."""
        for place, extension in enumerate(extensions):
            if not extension.is_affordable(len(outcome.observed), outcome.rows_per_obs):
                if place == 0:
                    self.too_large.append(extension.subject)
            elif omitted := checks.test_omitted(outcome.stack(extension.columns())):
                spline = self.tried[-1][1] if extension.factor_for_spline and self.tried else None
                if spline is None or checks.follows_beyond(omitted, spline):
                    self.tried.append((extension, omitted))

    def verdict(self, code: str, only_bases: bool = False) -> Verdict:
        """Flag the extension that would move the test most, if any does so beyond chance.

        With `only_bases`, only those count that make an existing curve more flexible.
        """
        tried = [pair for pair in self.tried if pair[0].enlarges_basis or not only_bases]
        skipped = found("too_large", subjects=self.too_large) if self.too_large else None
        skipped = None if only_bases else skipped
        if not tried and (only_bases or self.least_pvalue == 1):
            return Verdict(finding=skipped)
        pvalue = min(
            self.tests * min([self.least_pvalue, *(omitted.pvalue for _, omitted in tried)]), 1.0
        )
        threats = [pair for pair in tried if pair[1].threatens(self.tests)]
        if not threats:
            return Verdict(pvalue, finding=skipped)
        # The simplest remedy that does nearly as well as the best one.
        largest = max(abs(omitted.shift) for _, omitted in threats)
        worst, omitted = next(pair for pair in threats if abs(pair[1].shift) > 0.9 * largest)
        subjects = ", ".join(
            dict.fromkeys([worst.subject, *(extension.subject for extension, _ in threats)])
        )
        change = {"before": omitted.before, "after": omitted.after, "subject": worst.subject}
        remedy = {"formula": worst.formula()}
        return Verdict(
            pvalue, flagged=True, finding=found(code, subjects=subjects, remedy=remedy, **change)
        )


def _search(
    binned: BinnedResiduals,
    outcome: Outcome,
    subjects: list[tuple[Confound, ...]],
    extend: Callable[[tuple[Confound, ...]], list[Extension]],
    prescreen: Iterable[RoughTest],
) -> TermSearch:
    """Try the extensions of every subject, or in large data those that the prescreen picks."""
    # The bases tried for one subject overlap, so they count as one and a half tests.
    search = TermSearch(1.5 * len(subjects))
    checks = binned.checks
    if len(subjects) > _FEW_SUBJECTS or len(subjects) * len(outcome.y) > _FEW_CELLS:
        ranked = sorted(prescreen, key=lambda rough: -abs(rough.shift))
        # This is on the scale of the checks' z, and not of the fit's test.
        least_shift = _PRESCREEN_SHIFT_SHARE * max(0.25, 0.1 * abs(checks.z))
        level = _PRESCREEN_PVALUE / search.tests**0.5
        chosen = [
            rough for rough in ranked if abs(rough.shift) > least_shift and rough.pvalue < level
        ]
        chosen = chosen[:_MOST_EXACT_CHECKS]
        search.least_pvalue = min(
            (rough.pvalue for rough in ranked if rough not in chosen), default=1.0
        )
        subjects = [rough.confounds for rough in chosen]
    for subject in subjects:
        search.attempt(checks, outcome, extend(subject))
    return search


def _offer_steps(
    search: TermSearch, checks: Checks, outcome: Outcome, confounds: Sequence[Confound]
) -> None:
    """Offer a step function where no spline is flexible enough.

    Its cut point is searched for, so it is only a remedy for what was found already, and has that
    finding's p-value.
    """
    threats = {
        extension.subject: omitted
        for extension, omitted in search.tried
        if extension.enlarges_basis and omitted.threatens(search.tests)
    }
    for confound in (confound for confound in confounds if confound.name in threats):
        jump = replace(step(confound, checks), enlarges_basis=True)
        if omitted := checks.test_omitted(outcome.stack(jump.columns())):
            search.tried.insert(0, (jump, replace(omitted, pvalue=threats[confound.name].pvalue)))


def missed_curves(
    binned: BinnedResiduals, outcome: Outcome, confounds: Sequence[Confound]
) -> dict[str, Verdict]:
    """Check each numeric confound for a curve that both outcome and prediction follow."""
    subjects: list[tuple[Confound, ...]] = [
        (confound,) for confound in confounds if confound.numeric and confound.distinct > 2
    ]
    search = _search(
        binned,
        outcome,
        subjects,
        lambda single: curves(single[0]),
        prescreen_curves(binned, confounds),
    )
    _offer_steps(search, binned.checks, outcome, confounds)
    return {
        "nonlinearity": search.verdict("missed_curve"),
        "basis": search.verdict("missed_curve", only_bases=True),
    }


def missed_interactions(
    binned: BinnedResiduals, outcome: Outcome, confounds: Sequence[Confound]
) -> Verdict:
    """Check each pair of confounds for an interaction that outcome and prediction follow."""
    pairs: list[tuple[Confound, ...]] = list(combinations(confounds, 2))
    search = _search(binned, outcome, pairs, interactions, prescreen_pairs(binned, confounds))
    verdict = search.verdict("missed_interaction")
    linear = [confound for confound in confounds if confound.width(1) == 1]
    together = all_pairs(linear) if len(linear) > _FEW_LINEAR_CONFOUNDS else None
    if verdict.flagged or not together or together.width * len(outcome.y) > _MOST_JOINT_CELLS:
        return verdict
    # A model of many confounds learns many small products, and none of them stands out alone.
    joint = TermSearch(_JOINT_TESTS)
    joint.attempt(binned.checks, outcome, [together])
    jointly = joint.verdict("missed_interaction")
    return jointly if jointly.flagged else verdict
