"""The learned test of all of a result's fits, and the test that stands after the checks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np

from predconf._analyses.checks.diagnosis import Verdicts, misses_a_shape
from predconf._analyses.learned import Learned, learn
from predconf._core.hypothesis import Conclusion, HypothesisTest, LearnedTest
from predconf._design.variants import confound_names
from predconf._model.analysis import Analysis

#: Unless it is asked for, the learned test is run up to this many rows times confounds, summed
#: over the fits. That takes up to about ten seconds.
MOST_CELLS = 200_000
_LEAST_ROWS, _LEAST_CONFOUNDS = 2_000, 5  # a smaller fit is hardly quicker


class ShapeTests:
    """The learners are trained once, when they are first needed."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis

    @cached_property
    def _each(self) -> list[Learned]:
        return [learn(fits) for fits in self._analysis.nested_fits]

    @property
    def has_learned(self) -> bool:
        return "_each" in vars(self)

    def learned(self, alternative: str | None = None) -> LearnedTest:
        analysis = self._analysis
        # The fit's own test refuses the sides that this one cannot have either.
        side = analysis.test(None, alternative).alternative
        test = analysis.combiner.test([x.test(side) for x in self._each])
        increment = analysis.combiner.mean(np.array([x.increment for x in self._each]))
        return LearnedTest(**asdict(test), increment=float(increment))

    def checked(self, verdicts: Verdicts, alternative: str | None = None) -> HypothesisTest:
        analysis = self._analysis
        own = analysis.test(None, alternative)
        if own.reason or not misses_a_shape(verdicts):
            return own
        learned = self.learned(alternative)
        if learned.distribution == "t" and learned.alternative == "two-sided":
            slope = analysis.mean(lambda x: x.partial_corr)
            if learned.statistic * slope < 0:  # an effect the other way is not the same finding
                return replace(learned, statistic=0.0, pvalue=1.0)
        return own if own.pvalue > learned.pvalue else learned

    @property
    def _cells(self) -> int:
        """What the learning still costs."""
        nested_fits = self._analysis.nested_fits
        rows = sum(max(len(x.outcome.y), _LEAST_ROWS) for x in nested_fits)
        confounds = max(len(confound_names(nested_fits[0].design)), _LEAST_CONFOUNDS)
        return 0 if self.has_learned else rows * confounds

    def standing(self, verdicts: Verdicts, fits: int = 1) -> Conclusion:
        """For a summary, which must not keep its reader waiting. So many `fits` share its time."""
        own = self._analysis.test()
        if own.reason or not misses_a_shape(verdicts):
            return Conclusion(own, own)
        if self._cells * fits > MOST_CELLS:
            return Conclusion(own)
        return Conclusion(own, self.checked(verdicts), self.learned())


def standings_of(
    analyses: Mapping[Any, Analysis], verdicts: Mapping[Any, Verdicts]
) -> dict[Any, Conclusion]:
    """Of those that were checked. Fits of the same terms share their verdicts, and so this too."""
    names = {id(x): name for name, x in verdicts.items()}
    flagged = sum(misses_a_shape(verdicts[name]) for name in names.values())
    each = {
        key: ShapeTests(analyses[name]).standing(verdicts[name], flagged)
        for key, name in names.items()
    }
    return {name: each[id(x)] for name, x in verdicts.items()}
