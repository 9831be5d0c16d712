"""The paired comparison of several fitted predictions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts, verdicts_of
from predconf._analyses.comparison import comparison_tables
from predconf._analyses.learned_standing import standings_of
from predconf._analyses.measures.differences import COLUMNS, measure_differences
from predconf._analyses.measures.metrics import censoring_doubts
from predconf._analyses.measures.sample import Settings
from predconf._core.facts import ModelFacts
from predconf._core.hypothesis import Standing
from predconf._model.analysis import Analysis
from predconf._present.document import Flag, Section, Summary, state_pvalue
from predconf._present.plots.bars import forest
from predconf._present.tables import ReportTable
from predconf._present.text import phrases, shape
from predconf._present.text.measures import measure_flags, state_settings
from predconf._present.text.sentences import shared_flags
from predconf._results.bootstrap import describe_draws
from predconf._results.presentable import Presentable
from predconf._storage import Deferred

_MOST_SHOWN = 5
_NO_MEASURES = Deferred.known(pd.DataFrame(columns=COLUMNS, dtype=float))


def compare_analyses(
    analyses: Mapping[Any, Analysis],
    count: int,
    level: float,
    seed: int,
    n_jobs: int | None,
    settings: Settings,
) -> ComparisonResults:
    models, differences = comparison_tables(analyses, count, level, seed, n_jobs)
    main = next(iter(analyses.values()))
    first, facts = main.first, main.facts
    draws = describe_draws(main, first.options, count, level)
    if sum(x.fold_models() is not None for x in analyses.values()) > 1:
        draws += " A difference is widened less where the folds' models agree with each other."
    verdicts = Deferred(lambda: {name: verdicts_of(x) for name, x in analyses.items()})
    return ComparisonResults(
        seed,
        models,
        differences,
        [analysis.direction for analysis in analyses.values()],
        level,
        f"Each was tested by a {main.test().method}, with Holm's correction. {draws}",
        facts,
        verdicts,
        Deferred(lambda: standings_of(analyses, verdicts.value)),
        Deferred(lambda: measure_differences(analyses, settings, count, level, seed, n_jobs)),
        settings.given,
        measure_flags(censoring_doubts(first, settings), facts, settings.horizon),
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
    _standings: Deferred[dict[Any, Standing]] = field(default_factory=lambda: Deferred.known({}))
    _measures: Deferred[pd.DataFrame] = _NO_MEASURES
    _settings: dict[str, Any] = field(default_factory=dict)
    _flags: Sequence[Flag] = ()

    def to_frame(self) -> pd.DataFrame:
        """Each increment over the confounds (``delta``), and over the others too (``unique``).

        ``pvalue_checked`` is that of ``test("checked")``, and ``finding`` says what it means.
        """
        return shape.with_standings(self._models, self._standings.value)

    @property
    def differences(self) -> pd.DataFrame:
        """First less second increment, with intervals that hold for all pairs at once."""
        return self._differences.copy()

    def _numbers(self) -> dict[str, Any]:
        return super()._numbers() | {"differences": self._differences, "measures": self.measures}

    @property
    def measures(self) -> pd.DataFrame:
        """First less second AUC, Brier score and concordance, where the outcome has them.

        They are of the full models, and in rows that start with ``raw_`` of the predictions as
        given. ``low`` and ``high`` bound ``estimate - optimism``, for each pair by itself.
        """
        return self._measures.value.copy()

    @property
    def _measure_parts(self) -> list[ReportTable | str]:
        if len(self._models) > _MOST_SHOWN:
            return ["For any differences in AUC, Brier score and concordance, see measures."]
        if not len(table := self.measures):
            return []
        labels = [f"{a} – {b}: {name}" for a, b, name in table.index]
        note = (
            "Those that start with raw_ are of the predictions as given, and the others of the "
            "full models. Each interval holds by itself, and bounds the estimate less its optimism."
        )
        return [
            ReportTable("Differences in measures", table.set_axis(labels)),
            f"{note} {state_settings(self._settings)}".strip(),
        ]

    @property
    def _pairs(self) -> pd.DataFrame:
        return self._differences.set_axis([f"{a} – {b}" for a, b in self._differences.index])

    def summary(self) -> Summary:
        facts, models = self._facts, self._models
        against = np.array(self._directions) == -facts.expected_sign
        # Out of fold, an increment that runs backwards comes of the folds, and not of the model.
        merit = models["delta"].mask(against & (facts.folds is not None), -models["delta"])
        best, second = merit.sort_values(ascending=False, kind="stable").index[:2]
        pair = (best, second) if (best, second) in list(self._differences.index) else (second, best)
        pvalue = self._differences["pvalue_fwer"][pair]
        finding = (
            f"{best} adds most to the confounds ({phrases.percent(models['delta'][best])} of the "
            f"{facts.variation} in {facts.outcome}). Its lead over "
            f"{second} ({phrases.percent(models['delta'][second])}) is "
            f"{'' if pvalue <= 1 - self._level else 'not '}more than chance "
            f"(corrected {state_pvalue(pvalue)})."
        )
        backwards = models.index[against]
        side, goes = ("negative", "lower") if facts.expected_sign > 0 else ("positive", "higher")
        if best in backwards:
            finding += f" But {best} runs BACKWARDS: higher values go with a {goes} outcome."
        standings = self._standings.value
        if best in standings:
            finding += shape.sentence(str(best), standings[best])
        notes = [
            "unique is the increment over the confounds and the other predictions. The intervals "
            f"of the differences hold together with {self._level:.0%} confidence."
        ]
        if len(backwards):
            names = phrases.listing(list(map(str, backwards)))
            counted = "" if facts.folds is None else " The differences count it as 0."
            notes.insert(
                0,
                f"The direction of {names} is {side}, so the increment is no sign of merit."
                + counted,
            )
        shown = models[["delta", "low", "high", "pvalue_holm", "unique", "pvalue_unique_holm"]]
        return Summary(
            f"Comparison: {facts.formula}",
            finding,
            [
                ReportTable("Increments", shown),
                *shape.table(standings),
                ReportTable("Differences", self._pairs, most_rows=15),
                *self._measure_parts,
                phrases.rows_sentence(facts),
            ],
            [*shared_flags(self._verdicts.value, facts), *self._flags],
            [*notes, *shape.legend(standings), *phrases.closing_notes(facts)],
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
        figure = self._figure("Increments and their differences.")
        return Section(self.summary(), methods, [figure], seed=self.seed)
