"""These checks find curves and interactions that outcome and prediction share, and the model
misses.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from predconf._analyses.checks.confounds import Confound
from predconf._analyses.checks.extensions import Extension, all_pairs, curves, interactions, step
from predconf._analyses.checks.prescreen import Sums, Suspect, curve_suspects, pair_suspects
from predconf._core.findings import Verdict, found
from predconf._inference.checks import Checks, Leftover
from predconf._outcomes.base import Outcome

# Below this many rows times subjects, every subject gets the exact check.
_FEW_CELLS = 20_000
_FEW_SUBJECTS = 15
_MOST_SUSPECTS = 4
# Pairs are tried all at once too, among more confounds than this. With more cells there are rows
# enough to show them singly.
_FEW_LINES = 6
_MOST_JOINT_CELLS = 500_000
_JOINT_TESTS = 1.5
# Looser than a flag, so that whatever the exact check would flag is passed on to it.
_SUSPECT_PVALUE = 0.2
_SUSPECT_SHARE = 0.5


@dataclass
class Search:
    """This records the extensions that were tried for one kind of term.

    `tests` is how many tests they count as, in the correction of the p-value.
    """

    tests: float
    tried: list[tuple[Extension, Leftover]] = field(default_factory=list)
    too_large: list[str] = field(default_factory=list)
    least_pvalue: float = 1.0  # of the subjects that got only the quick look

    def attempt(self, checks: Checks, outcome: Outcome, extensions: Sequence[Extension]) -> None:
        """Try one subject's extensions. A number becomes a factor only if it acts as codes do."""
        for place, extension in enumerate(extensions):
            if not extension.is_affordable(len(outcome.observed), outcome.rows_per_obs):
                if place == 0:
                    self.too_large.append(extension.subject)
            elif leftover := checks.leftover(outcome.stack(extension.columns())):
                spline = self.tried[-1][1] if extension.rivals_a_spline and self.tried else None
                if spline is None or checks.follows_beyond(leftover, spline):
                    self.tried.append((extension, leftover))

    def verdict(self, code: str, only_bases: bool = False) -> Verdict:
        """Flag the extension that would move the test most, if any does so beyond chance."""
        tried = [pair for pair in self.tried if pair[0].outgrows_basis or not only_bases]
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
        worst, leftover = next(pair for pair in threats if abs(pair[1].shift) > 0.9 * largest)
        subjects = ", ".join(
            dict.fromkeys([worst.subject, *(extension.subject for extension, _ in threats)])
        )
        change = {"before": leftover.before, "after": leftover.after, "subject": worst.subject}
        remedy = {"formula": worst.formula()}
        return Verdict(pvalue, True, found(code, subjects=subjects, remedy=remedy, **change))


def _search(
    sums: Sums,
    outcome: Outcome,
    subjects: list[tuple[Confound, ...]],
    extend: Callable[[tuple[Confound, ...]], list[Extension]],
    prescreen: Iterable[Suspect],
) -> Search:
    """Try the extensions of every subject, or in large data those that the prescreen picks."""
    # The bases tried for one subject overlap, so they count as one and a half tests.
    search = Search(1.5 * len(subjects))
    checks = sums.checks
    if len(subjects) > _FEW_SUBJECTS or len(subjects) * len(outcome.y) > _FEW_CELLS:
        ranked = sorted(prescreen, key=lambda suspect: -abs(suspect.shift))
        least_shift = _SUSPECT_SHARE * max(0.25, 0.1 * abs(checks.z))  # in the checks' own z
        level = _SUSPECT_PVALUE / search.tests**0.5
        chosen = [
            suspect
            for suspect in ranked
            if abs(suspect.shift) > least_shift and suspect.pvalue < level
        ]
        chosen = chosen[:_MOST_SUSPECTS]
        search.least_pvalue = min(
            (suspect.pvalue for suspect in ranked if suspect not in chosen), default=1.0
        )
        subjects = [suspect.confounds for suspect in chosen]
    for subject in subjects:
        search.attempt(checks, outcome, extend(subject))
    return search


def _offer_steps(
    search: Search, checks: Checks, outcome: Outcome, confounds: Sequence[Confound]
) -> None:
    """Offer a jump where no spline is large enough.

    Its place is searched for, so it is only a remedy for what was found already, and has that
    finding's p-value.
    """
    threats = {
        extension.subject: omitted
        for extension, omitted in search.tried
        if extension.outgrows_basis and omitted.threatens(search.tests)
    }
    for confound in (confound for confound in confounds if confound.name in threats):
        jump = replace(step(confound, checks), outgrows_basis=True)
        if leftover := checks.leftover(outcome.stack(jump.columns())):
            search.tried.insert(0, (jump, replace(leftover, pvalue=threats[confound.name].pvalue)))


def missed_curves(
    sums: Sums, outcome: Outcome, confounds: Sequence[Confound]
) -> dict[str, Verdict]:
    """Check each numeric confound for a curve that both outcome and prediction follow."""
    subjects: list[tuple[Confound, ...]] = [
        (confound,) for confound in confounds if confound.numeric and confound.distinct > 2
    ]
    search = _search(
        sums, outcome, subjects, lambda single: curves(single[0]), curve_suspects(sums, confounds)
    )
    _offer_steps(search, sums.checks, outcome, confounds)
    return {
        "nonlinearity": search.verdict("missed_curve"),
        "basis": search.verdict("missed_curve", only_bases=True),
    }


def missed_interactions(sums: Sums, outcome: Outcome, confounds: Sequence[Confound]) -> Verdict:
    """Check each pair of confounds for an interaction that outcome and prediction follow."""
    pairs: list[tuple[Confound, ...]] = list(combinations(confounds, 2))
    search = _search(sums, outcome, pairs, interactions, pair_suspects(sums, confounds))
    verdict = search.verdict("missed_interaction")
    lines = [confound for confound in confounds if confound.width(1) == 1]
    together = all_pairs(lines) if len(lines) > _FEW_LINES else None
    if verdict.flagged or not together or together.width * len(outcome.y) > _MOST_JOINT_CELLS:
        return verdict
    # A model of many confounds learns many small products, and none of them stands out alone.
    joint = Search(_JOINT_TESTS)
    joint.attempt(sums.checks, outcome, [together])
    jointly = joint.verdict("missed_interaction")
    return jointly if jointly.flagged else verdict
