"""The paired comparison of several fitted predictions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts, diagnose
from predconf._core.facts import ModelFacts
from predconf._fit.baseline import Baseline
from predconf._inference.estimates.pvalues import holm
from predconf._inference.nested import Nested
from predconf._inference.resampling.bootstrap import share_interval, simultaneous
from predconf._model.analysis import Analysis, average
from predconf._model.evaluation import Evaluation
from predconf._present.document import Figure, Section, Summary, state_pvalue
from predconf._present.plots.bars import forest
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._present.text.sentences import shared_flags
from predconf._results.bootstrap import describe_draws, signs_of, usable_refits
from predconf._results.presentable import Presentable
from predconf._storage import Deferred

_COLUMNS = ["delta", "low", "high", "partial_corr", "pvalue", "unique", "pvalue_unique"]


def _beyond_others(evaluation: Evaluation, others: Sequence[Evaluation]) -> tuple[float, float]:
    setup, baseline, outcome = evaluation.setup, evaluation.baseline, evaluation.outcome
    rivals = Nested(baseline, np.vstack([other.setup.prediction_block for other in others])).full
    nested = Nested(Baseline(rivals.space, outcome, baseline.log_lambda), setup.prediction_block)
    setup.check_residual_df(nested.full.space.size)
    setup.check_converged(nested.full, "joint")
    share = outcome.increment(np.asarray(nested.drop), rivals.deviance, evaluation.deviances[0])
    return float(share), evaluation.test_of(nested).pvalue


def _tables(
    fitted: Sequence[Evaluation], count: int, level: float, seed: int, n_jobs: int | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Of the predictions, and of their pairs."""
    first = fitted[0]
    resampler = first.options.resampler(first.outcome)
    fits = [first.setup.null, first.baseline.fit, *(x.full for x in fitted)]
    refits = usable_refits(fits, resampler, count, seed, n_jobs)
    draws, deltas = refits.left[1] * refits.removed[2:], np.array([x.parts[0] for x in fitted])
    rows = []
    for place, x in enumerate(fitted):
        signs = signs_of(x, refits.last_coef[2 + place])
        limits = share_interval(deltas[place], draws[place], signs, level, resampler)
        unique = _beyond_others(x, [*fitted[:place], *fitted[place + 1 :]])
        rows.append([deltas[place], *limits, x.partial_corr, x.test.pvalue, *unique])
    left, right = np.array(list(combinations(range(len(fitted)), 2))).T
    difference = deltas[left] - deltas[right]
    margin, alone, corrected = simultaneous(
        difference, draws[left] - draws[right], level, resampler
    )
    pairs = {"estimate": difference, "low": difference - margin, "high": difference + margin}
    return pd.DataFrame(rows, columns=_COLUMNS), pd.DataFrame(
        pairs | {"pvalue": alone, "pvalue_fwer": corrected}
    )


def compare_analyses(
    analyses: Mapping[Any, Analysis], count: int, level: float, seed: int, n_jobs: int | None
) -> ComparisonResults:
    repeats = zip(*(analysis.evaluations for analysis in analyses.values()), strict=True)
    tables = [_tables(fitted, count, level, seed, n_jobs) for fitted in repeats]
    models, differences = (average(frames) for frames in zip(*tables, strict=True))
    models.index = pd.Index(list(analyses))
    models.insert(5, "pvalue_holm", holm(models["pvalue"].to_numpy()))
    models["pvalue_unique_holm"] = holm(models["pvalue_unique"].to_numpy())
    differences.index = pd.MultiIndex.from_tuples(
        list(combinations(analyses, 2)), names=["first", "second"]
    )
    main = next(iter(analyses.values()))
    first, facts = main.first, main.facts
    return ComparisonResults(
        seed,
        models,
        differences,
        [analysis.direction for analysis in analyses.values()],
        level,
        f"Each was tested by a {main.test().method}, with Holm's correction. "
        + describe_draws(first, first.options, count, level),
        facts,
        Deferred(lambda: {name: diagnose(x.first) for name, x in analyses.items()}),
    )


@dataclass(frozen=True, repr=False, eq=False)
class ComparisonResults(Presentable, kind="comparison"):
    """Made by `compare`."""

    #: The seed of the bootstrap.
    seed: int
    _models: pd.DataFrame
    _differences: pd.DataFrame
    _directions: list[int]
    _level: float
    _methods: str
    _facts: ModelFacts
    _verdicts: Deferred[dict[Any, Verdicts]]

    def to_frame(self) -> pd.DataFrame:
        """Each increment over the confounds (``delta``), and over the others too (``unique``)."""
        return self._models.copy()

    @property
    def differences(self) -> pd.DataFrame:
        """First less second increment, with intervals that hold for all pairs at once."""
        return self._differences.copy()

    @property
    def _pairs(self) -> pd.DataFrame:
        return self._differences.set_axis([f"{a} – {b}" for a, b in self._differences.index])

    def summary(self) -> Summary:
        facts, models = self._facts, self._models
        best, second = models["delta"].sort_values(ascending=False, kind="stable").index[:2]
        pair = (best, second) if (best, second) in list(self._differences.index) else (second, best)
        pvalue = self._differences["pvalue_fwer"][pair]
        finding = (
            f"{best} adds most to the confounds ({phrases.percent(models['delta'][best])} of the "
            f"{facts.variation} in {facts.outcome}). Its lead over "
            f"{second} ({phrases.percent(models['delta'][second])}) is "
            f"{'' if pvalue <= 1 - self._level else 'not '}more than chance "
            f"(corrected {state_pvalue(pvalue)})."
        )
        backwards = models.index[np.array(self._directions) == -facts.expected_sign]
        side, goes = ("negative", "lower") if facts.expected_sign > 0 else ("positive", "higher")
        if best in backwards:
            finding += f" But {best} runs BACKWARDS: higher values go with a {goes} outcome."
        notes = [
            "unique is the increment over the confounds and the other predictions. The intervals "
            f"of the differences hold together with {self._level:.0%} confidence."
        ]
        if len(backwards):
            names = phrases.listing(list(map(str, backwards)))
            notes.insert(
                0, f"The direction of {names} is {side}, so the increment is no sign of merit."
            )
        shown = models[["delta", "low", "high", "pvalue_holm", "unique", "pvalue_unique_holm"]]
        return Summary(
            f"Comparison: {facts.formula}",
            finding,
            [
                ReportTable("Increments", shown),
                ReportTable("Differences", self._pairs, most_rows=15),
                phrases.rows_sentence(facts),
            ],
            shared_flags(self._verdicts.value, facts),
            [*notes, *phrases.closing_notes(facts)],
        )

    def plot(self, *, ax: Any = None) -> Any:
        """Each increment and each difference, with its interval."""
        frame = pd.concat(
            [self._models.rename(columns={"delta": "estimate"}), self._pairs.iloc[:28]]
        )
        return forest(frame[["estimate", "low", "high"]], f"Δ{self._facts.symbol}", ax)

    def _section(self) -> Section:
        methods = (
            f"{len(self._models)} predictions were compared on the same rows. "
            f"{phrases.model_methods(self._facts)} {self._methods} Intervals and p-values of the "
            "paired differences come from their largest standardised deviation in each draw."
        )
        figure = Figure("Increments and their differences.", lambda ax: self.plot(ax=ax))
        return Section(self.summary(), methods, [figure], seed=self.seed)
