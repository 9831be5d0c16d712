"""This module carries a fit's conclusion over to the analyses that follow it up."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from predconf._analyses.checks.diagnosis import SHAPES, Verdicts, verdicts_of
from predconf._analyses.conclusion import Concluded
from predconf._analyses.corrections import GUESSES, Correction
from predconf._analyses.increment import Increment
from predconf._core.conclusion import ALPHA, Answer
from predconf._core.findings import found
from predconf._fit.grouping import Grouping
from predconf._inference.resampling.shuffling import constant_within
from predconf._model.analysis import Analysis
from predconf._model.options import FitOptions
from predconf._storage import Deferred


@dataclass(frozen=True)
class ConcludedFit:
    """This is an analysis as typed, with its corrected model and its conclusion.

    A stored result has all of these too, so it is followed up as it was before it was stored.
    """

    typed: Analysis
    corrected: Analysis
    answer: Answer
    #: These are the checks of the formula as typed.
    verdicts: Deferred[Verdicts]

    @classmethod
    def of(cls, analysis: Analysis, n_jobs: int | None = None) -> ConcludedFit:
        verdicts = Deferred(lambda: verdicts_of(analysis))
        corrects = analysis.first.options.correct
        concluded = Concluded.of(analysis, verdicts.value if corrects else None, n_jobs)
        return cls(analysis, concluded.corrected, concluded.answer, verdicts)

    @property
    def corrects(self) -> bool:
        """This is False where the user asked for no corrections."""
        return self.typed.first.options.correct

    def took(self, *codes: str) -> bool:
        """Say whether any of these corrections was made."""
        return any(step.code in codes for step in self.answer.steps)

    @property
    def guessed(self) -> bool:
        """This says whether a correction rests on a guess, and so may only raise the p-value."""
        return self.took(*GUESSES)

    @property
    def carried_over(self) -> Answer:
        """This is the conclusion with only those corrections that a part of the rows gets too."""
        steps = [step for step in self.answer.steps if step.code != "ran_backwards"]
        return replace(self.answer, steps=steps)

    def checked(self) -> Answer:
        """Return the corrected conclusion, even of a fit that was not to be corrected unasked."""
        if self.corrects:
            return self.answer
        return Concluded.of(self.typed, self.verdicts.value, correct=True).answer

    def uncured(self, wanted: Collection[str] | None = None) -> Verdicts:
        """Return the checks, or those that are `wanted`, that no correction has dealt with."""
        verdicts = self.verdicts.value
        if self.corrects:
            flagged = {
                name: verdict for name, verdict in self.answer.remaining.items() if verdict.flagged
            }
            typed = {
                name: verdict
                for name, verdict in verdicts.items()
                if verdict.flagged and name in flagged
            }
            # Advice on the corrected model's formula could name columns that the user lacks.
            verdicts = {
                name: verdict for name, verdict in flagged.items() if name not in SHAPES
            } | typed
        return {
            name: verdict for name, verdict in verdicts.items() if wanted is None or name in wanted
        }

    def increment(self, level: float) -> Increment:
        """Return the conclusion's increment, with limits at this confidence level."""
        answer = self.answer
        if level == 1 - ALPHA:
            return Increment(answer.increment, answer.low, answer.high)
        return self._repeated(self.typed, self.corrected, answer.ceiling).increment(level)

    def on_part(self, typed: Analysis, corrected: Analysis) -> Concluded:
        """Conclude on some of the rows, from their fits of the formula and the corrected model."""
        # Before the shape was learned, these rows kept the same share of their increment as all.
        answer = self.answer
        kept = answer.ceiling / max(answer.formula_increment, 1e-300)
        ceiling = (
            kept * float(typed.mean(lambda fits: fits.parts[0])) if np.isfinite(kept) else kept
        )
        return self._repeated(typed, corrected, ceiling)

    def _repeated(self, typed: Analysis, corrected: Analysis, ceiling: float) -> Concluded:
        if not self.corrects:
            return Concluded.of(typed, correct=False)
        return Concluded(typed, Correction.repeated(corrected, self.answer, ceiling))

    def within(self, levels: Grouping) -> ConcludedFit:
        """Undo a guessed grouping if each of these subgroups lies within one of its clusters.

        `levels` gives each row's subgroup, such as its centre. Fitting each subgroup by itself
        allows for that grouping, and one cluster gives no standard error.
        """
        typed = self.typed.first.options
        options = self.corrected.first.options
        same_fits = len(self.typed.nested_fits) == len(self.corrected.nested_fits)
        if not (self.took("guessed_groups") and same_fits) or options.strata:
            return self
        groupings = (options.groups, options.crossed_groups)
        varies = [
            grouping is not None and not constant_within(grouping.codes, levels)
            for grouping in groupings
        ]
        if sum(varies) == sum(grouping is not None for grouping in groupings):
            return self
        steps = [step for step in self.answer.steps if any(varies) or step.code != "guessed_groups"]
        cov_type = "cluster" if options.time else typed.cov_type
        # The clusters' errors had cured these flags too.
        checks = [self.verdicts.value.get(name) for name in ("variance", "overdispersion")]
        causes = [
            check.finding.code for check in checks if check and check.flagged and check.finding
        ]
        if causes and cov_type == "nonrobust" and not any(varies):
            cov_type = "HC3"
            steps.append(found("robust_errors", cause=causes[0]))

        def regrouped(current: FitOptions, named: FitOptions) -> FitOptions:
            if any(varies):
                kept = current.groups if varies[0] else current.crossed_groups
                return replace(current, groups=kept, crossed_groups=None, group_names=[None])
            current = replace(current, groups=named.groups, crossed_groups=named.crossed_groups)
            return replace(current, group_names=named.group_names, cov_type=cov_type)

        pairs = zip(self.corrected.nested_fits, self.typed.nested_fits, strict=True)
        parts = [
            (current.as_given, regrouped(current.options, named.options))
            for current, named in pairs
        ]
        answer = replace(self.answer, steps=steps)
        return replace(self, corrected=self.corrected.refitted(parts), answer=answer)
