"""The paired comparison of several fitted predictions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts, verdicts_of
from predconf._analyses.comparison import comparison_tables
from predconf._analyses.measures.differences import COLUMNS, measure_differences
from predconf._analyses.measures.metrics import censoring_warnings
from predconf._analyses.measures.sample import Settings
from predconf._analyses.standings import standings_of
from predconf._core.facts import ModelFacts
from predconf._core.hypothesis import Standing
from predconf._core.parameters import with_shared_parameters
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

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
        measure_flags(censoring_warnings(first, settings), facts),
    )


@dataclass(frozen=True, repr=False, eq=False)
class ComparisonResults(Presentable, kind="comparison"):
    """These results say which of several predictions adds most. `compare` makes them.

    :ivar seed: the number to give as ``rng`` to get the same bootstrap draws again.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> formula = "progression ~ pred + bmi"
    >>> results = pc.compare(formula, data, ["pred", "bp"], n_resamples=99, rng=0)
    >>> print(results.summary().finding)
    pred adds most to the confounds (14.3% of the variance in progression). Its lead over bp
    (4.8%) is more than chance (corrected p = 0.030).
    """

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
        """Give each prediction's increment, with its interval and its tests.

        :returns: a data frame with a row for each prediction. ``delta`` is its increment beyond the
            confounds, and ``unique`` its increment beyond the confounds and the other predictions.
            P-values that end in ``_holm`` are corrected for the number of predictions.
            ``pvalue_checked`` is the p-value of ``test("checked")``, which allows for a missed
            curve or interaction, and ``finding`` says in a word what that test concludes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> formula = "progression ~ pred + bmi"
        >>> results = pc.compare(formula, data, ["pred", "bp"], n_resamples=99, rng=0)
        >>> results.to_frame()[["delta", "unique", "finding"]].round(3)
              delta  unique      finding
        pred  0.143   0.109  significant
        bp    0.048   0.014  significant
        """
        return shape.with_standings(self._models, self._standings.value)

    @property
    def differences(self) -> pd.DataFrame:
        """This table has, for each pair, the first prediction's increment less the second's.

        The intervals and ``pvalue_fwer`` are corrected so that they hold for all pairs at once.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> formula = "progression ~ pred + bmi"
        >>> results = pc.compare(formula, data, ["pred", "bp"], n_resamples=99, rng=0)
        >>> results.differences["estimate"].round(3).to_dict()
        {('pred', 'bp'): 0.095}
        """
        return self._differences.copy()

    def _numbers(self) -> dict[str, Any]:
        return super()._numbers() | {"differences": self._differences, "measures": self.measures}

    @property
    def measures(self) -> pd.DataFrame:
        """This table has each pair's difference in AUC, Brier score and concordance.

        Each is the first less the second, and an outcome has only those that suit it. They are of
        the models with the confounds, except in rows that start with ``raw_``, which are of the
        predictions as they were given. ``low`` and ``high`` are the limits of ``estimate`` less
        ``optimism``, and are not corrected for the number of pairs.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> formula = "I(progression > 150) ~ pred + bmi"
        >>> results = pc.compare(formula, data, ["pred", "bp"], family="binomial", n_resamples=99)
        >>> results.measures.loc[("pred", "bp"), "estimate"].round(2).to_dict()
        {'auc': 0.06, 'brier': -0.02, 'raw_auc': 0.11}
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
            "Measures that start with raw_ compare the predictions as they were given, and the "
            "others compare the models that also have the confounds. low and high are the limits "
            "of the estimate less its optimism (what will be lost on new rows), and are not "
            "corrected for the number of pairs."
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
            "delta is the increment over the confounds, and unique is the increment over the "
            "confounds and the other predictions. P-values that end in _holm or _fwer are "
            "corrected for their number. The intervals of the differences all hold at once with "
            f"{self._level:.0%} confidence."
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

    @with_shared_parameters
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw each increment and each difference between two, with its interval.

        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> formula = "progression ~ pred + bmi"
        >>> results = pc.compare(formula, data, ["pred", "bp"], n_resamples=99, rng=0)
        >>> ax = results.plot()
        """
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
