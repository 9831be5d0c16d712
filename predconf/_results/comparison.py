"""This module presents the paired comparison of several fitted predictions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts
from predconf._analyses.comparison import comparison_tables, most_cautious
from predconf._analyses.concluded_fit import ConcludedFit
from predconf._analyses.measures.differences import COLUMNS, measure_differences
from predconf._analyses.measures.metrics import censoring_warnings
from predconf._analyses.measures.sample import Settings
from predconf._base import PredconfError
from predconf._core.arguments import Column
from predconf._core.facts import ModelFacts
from predconf._core.parallel import progress
from predconf._core.parameters import with_shared_parameters
from predconf._present.document import Flag, Section, Summary, state_pvalue
from predconf._present.plots.bars import forest
from predconf._present.tables import ReportTable
from predconf._present.text import conclusion, phrases, several_fits
from predconf._present.text.measures import measure_flags, state_settings
from predconf._present.text.sentences import shared_flags
from predconf._results.bootstrap import describe_bootstrap
from predconf._results.by_group import by_group
from predconf._results.checked_rows import checked_rows, with_checked, without_standings
from predconf._results.compared_groups import ComparedGroupResults
from predconf._results.presentable import Presentable
from predconf._storage import Deferred

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SHOWN = 5
_NO_MEASURES = Deferred.known(pd.DataFrame(columns=COLUMNS, dtype=float))


def compare_fits(
    fits: Mapping[Any, ConcludedFit],
    count: int,
    level: float,
    seed: int,
    n_jobs: int | None,
    settings: Settings,
) -> ComparisonResults:
    """Compare the fits' increments by a paired bootstrap of `count` resamples."""
    models, differences = comparison_tables(fits, count, level, seed, n_jobs)
    typed = {name: fit.typed for name, fit in fits.items()}
    main = next(iter(typed.values()))
    corrected = [fit.corrected for fit in fits.values()]
    cautious = most_cautious(corrected)
    bootstrap_method = describe_bootstrap(cautious, cautious.first.options, count, level)
    if sum(analysis.fold_models() is not None for analysis in corrected) > 1:
        bootstrap_method += (
            " A difference is widened less where the folds' models agree with each other."
        )
    tests = " or a ".join(dict.fromkeys(fit.answer.test.method for fit in fits.values()))
    return ComparisonResults(
        seed,
        models,
        differences,
        [analysis.direction for analysis in corrected],
        level,
        f"Each was tested by a {tests}, with Holm's correction. {bootstrap_method}",
        main.facts,
        Deferred(lambda: {name: fit.uncured() for name, fit in fits.items()}),
        checked_rows(fits),
        Deferred(lambda: measure_differences(typed, settings, count, level, seed, n_jobs)),
        settings.given,
        measure_flags(censoring_warnings(main.first, settings), main.facts),
        {name: conclusion.corrections(fit.answer) for name, fit in fits.items()},
        fits,
    )


@dataclass(frozen=True, repr=False, eq=False)
class ComparisonResults(Presentable, kind="comparison"):
    """These results say which of several predictions adds most. `compare` makes them.

    :ivar seed: the number to give as ``rng`` to get the same bootstrap resamples again.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> formula = "progression ~ pred + age"
    >>> results = pc.compare(formula, data, ["pred", "bp"], n_resamples=99, rng=0)
    >>> print(results.summary().finding)
    pred adds most to the confounds (28.8% of the variance in progression). Its lead over bp (11.0%)
    is more than chance (corrected p = 0.010).
    """

    seed: int
    #: This table has a row for each prediction.
    _models: pd.DataFrame
    _differences: pd.DataFrame
    #: These are the signs of the predictions' slopes.
    _directions: list[int]
    #: This is the confidence level.
    _level: float
    _methods: str
    _facts: ModelFacts
    _verdicts: Deferred[dict[Any, Verdicts]]
    #: These are each prediction's corrected p-value and status, even with ``correct=False``.
    _checked: Deferred[dict[Any, tuple[float, str]]] = field(
        default_factory=lambda: Deferred.known({})
    )
    _measures: Deferred[pd.DataFrame] = _NO_MEASURES
    _settings: dict[str, Any] = field(default_factory=dict)
    _flags: Sequence[Flag] = ()
    _corrections: Mapping[Any, Sequence[str]] = field(default_factory=dict)
    #: These hold the data's rows, so they are not stored.
    _fits: Mapping[Any, ConcludedFit] | None = None

    def _record(self) -> dict[str, Any]:
        record = {name: value for name, value in super()._record().items() if name != "_fits"}
        return record | {"follow_ups": self._follow_ups}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        follow_ups = record.pop("follow_ups", {})
        results = cls(**without_standings(record))
        results._follow_ups.update(follow_ups)
        return results

    @with_shared_parameters
    def by(self, group: Column) -> ComparedGroupResults:
        """Ask how well each prediction works in each group, such as each sex or site.

        Each prediction gets what `Results.by` gives for it. The comparison's report includes it.

        :param group: a column name or array that gives each row's group.
        :returns: `ComparedGroupResults`, with a row for each prediction and group.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.compare("progression ~ pred + age", data, ["pred", "bp"], n_resamples=99)
        >>> results.by("sex").to_frame().loc["bp", "delta"].round(2).to_dict()
        {1: 0.12, 2: 0.16}
        """
        if self._fits is None:
            raise PredconfError(
                "A stored comparison has none of the data's rows, so by() cannot fit its groups. "
                "Call by() before storing it, or run compare again."
            )
        each = progress(self._fits.items(), "Predictions")
        results = ComparedGroupResults(
            {name: by_group(fit, group, self._level) for name, fit in each}
        )
        self._follow_ups[f"by {results._first._frame.index.name}"] = results
        return results

    def to_frame(self) -> pd.DataFrame:
        """Give each prediction's increment, with its interval and its tests.

        :returns: a data frame with a row for each prediction, which holds its conclusion. ``delta``
            is its increment beyond the confounds, with the limits ``low`` and ``high``, and
            ``unique`` its increment beyond the other predictions too. ``alone`` is what it explains
            with no confounds, of which ``shared`` is shared with them. Columns that start with
            ``raw_`` score it as it was given. P-values that end in ``_holm`` are corrected for the
            number of predictions. ``delta_formula`` and ``pvalue_formula`` are those of the formula
            as typed. ``pvalue_checked`` and ``finding`` equal ``pvalue`` and ``status``, but are
            corrected even with ``correct=False``.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> formula = "progression ~ pred + age"
        >>> results = pc.compare(formula, data, ["pred", "bp"], n_resamples=99, rng=0)
        >>> results.to_frame()[["delta", "unique", "status"]].round(3)
              delta  unique       status
        pred  0.288   0.206  significant
        bp    0.110   0.028  significant
        """
        return with_checked(self._models, self._checked.value)

    @property
    def differences(self) -> pd.DataFrame:
        """This table has, for each pair, the first prediction's increment less the second's.

        The intervals and ``pvalue_fwer`` are corrected so that they hold for all pairs at once.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> formula = "progression ~ pred + age"
        >>> results = pc.compare(formula, data, ["pred", "bp"], n_resamples=99, rng=0)
        >>> results.differences["estimate"].round(3).to_dict()
        {('pred', 'bp'): 0.178}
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
    def _backwards(self) -> pd.Index:
        """These predictions have the sign that was not expected, and it matters.

        The sign of an effect that is not significant is chance, unless the predictions are out of
        fold: an increment that runs backwards then counts as 0.
        """
        backwards = np.array(self._directions) == -self._facts.expected_sign
        if self._facts.folds is None:
            backwards &= self._models["pvalue"].to_numpy() <= 1 - self._level
        return self._models.index[backwards]

    @property
    def _ranked(self) -> pd.DataFrame:
        """These are the predictions' rows, from the largest increment down."""
        deltas = self._models["delta"]
        # Out of fold, an increment that runs backwards comes of the folds, and not of the model.
        merit = deltas.mask(
            deltas.index.isin(self._backwards) & (self._facts.folds is not None), -deltas
        )
        return self._models.iloc[np.argsort(-merit.to_numpy(), kind="stable")]

    def _leads(self, best: Any) -> pd.DataFrame:
        """Give the best prediction's increment less each other one's, in the order of rank."""
        pairs = self._differences
        limits = {"estimate": -pairs["estimate"], "low": -pairs["high"], "high": -pairs["low"]}
        both_ways = pd.concat([pairs, pairs.assign(**limits).swaplevel()])
        return both_ways.loc[[(best, other) for other in self._ranked.index if other != best]]

    @property
    def _finding(self) -> str:
        facts = self._facts
        ranked = self._ranked
        best, second = ranked.index[:2]
        sizes = [phrases.percent(delta) for delta in ranked["delta"]]
        what = f"{sizes[0]} of the {facts.variation} in {facts.outcome}"
        if not ranked["pvalue"].min() <= 1 - self._level:
            return (
                f"There is no evidence that any of the {len(ranked)} predictions adds to the "
                f"confounds. The largest increment is that of {best} ({what})."
            )
        pvalue = self._leads(best)["pvalue_fwer"].iloc[0]
        finding = (
            f"{best} adds most to the confounds ({what}). Its lead over {second} ({sizes[1]}) is "
            f"{'' if pvalue <= 1 - self._level else 'not '}more than chance "
            f"(corrected {state_pvalue(pvalue)})."
        )
        if best in self._backwards:
            goes = "lower" if facts.expected_sign > 0 else "higher"
            finding += f" But {best} runs BACKWARDS: higher values go with a {goes} outcome."
        if not ranked["pvalue_holm"].iloc[0] <= 1 - self._level:
            finding += f" After Holm's correction, the increment of {best} may itself be chance."
        return finding

    @property
    def _notes(self) -> list[str]:
        facts = self._facts
        notes = [
            "A column that starts with raw_ scores the prediction as it was given. alone is what "
            "it explains with no confounds: shared is shared with them, and delta is beyond them, "
            f"with {self._level:.0%} limits. pvalue_holm is corrected for the number of "
            "predictions. The intervals and pvalue_fwer of the differences hold for all pairs at "
            "once.",
            *several_fits.legend(self._models.get("status", [])),
        ]
        if len(self._backwards):
            names = phrases.listing(list(map(str, self._backwards)))
            side = "negative" if facts.expected_sign > 0 else "positive"
            counted = "" if facts.folds is None else " The differences count it as 0."
            notes.insert(
                0,
                f"The direction of {names} is {side}, so the increment is no sign of merit."
                + counted,
            )
        return notes

    @property
    def _details(self) -> list[ReportTable | str]:
        """These are the parts of the long summary that follow the differences in increment."""
        unique = self._ranked[["unique", "pvalue_unique", "pvalue_unique_holm"]]
        parts: list[ReportTable | str] = [ReportTable("Beyond the other predictions too", unique)]
        if len(self._models) > _MOST_SHOWN:
            return [
                *parts,
                "For any differences in AUC, Brier score and concordance, see measures.",
            ]
        if not len(table := self.measures):
            return parts
        labels = [f"{a} – {b}: {name}" for a, b, name in table.index]
        note = (
            "Measures that start with raw_ compare the predictions as they were given, and the "
            "others compare the models that also have the confounds, as typed. low and high are "
            "the limits of the estimate less its optimism (what will be lost on new rows), and are "
            "not corrected for the number of pairs."
        )
        return [
            *parts,
            ReportTable("Differences in measures", table.set_axis(labels)),
            f"{note} {state_settings(self._settings)}".strip(),
        ]

    def summary(self, *, all_pairs: bool = False) -> Summary:
        """Rank the predictions, and set each against the best. Printing the results does the same.

        :param all_pairs: whether to show the difference of every pair, in increment and in
            `measures`, and what each prediction adds to all the others. A report has these.
        :returns: a `Summary`, which prints as text, and can be turned into HTML or LaTeX.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> formula = "progression ~ pred + age"
        >>> results = pc.compare(formula, data, ["pred", "bp", "bmi"], n_resamples=99, rng=0)
        >>> print(results.summary(all_pairs=True).title)
        Comparison: progression ~ pred + age
        """
        facts = self._facts
        ranked = self._ranked
        pairs = self._differences if all_pairs else self._leads(ranked.index[0])
        pairs = pairs.set_axis([f"{first} – {second}" for first, second in pairs.index])
        score = [name for name in ranked if name.startswith("raw_")][:1]
        shown = ranked.filter(
            [*score, "alone", "shared", "delta", "low", "high", "pvalue_holm", "status"]
        )
        formats = dict.fromkeys(score, "z.3f")
        return Summary(
            f"Comparison: {facts.formula}",
            self._finding,
            [
                ReportTable("Increments", shown, formats),
                *several_fits.corrections_by_fit(self._corrections),
                ReportTable(
                    "Differences", pairs.drop(columns="pvalue"), most_rows=None if all_pairs else 15
                ),
                *(self._details if all_pairs else []),
                phrases.rows_sentence(facts),
            ],
            [*shared_flags(self._verdicts.value, facts), *self._flags],
            [*self._notes, *phrases.closing_notes(facts)],
        )

    @with_shared_parameters
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw each prediction's increment with its interval, from the largest down.

        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> formula = "progression ~ pred + age"
        >>> results = pc.compare(formula, data, ["pred", "bp"], n_resamples=99, rng=0)
        >>> ax = results.plot()
        """
        label = f"Δ{self._facts.symbol} beyond the confounds, with {100 * self._level:g}% interval"
        return forest(self._ranked.rename(columns={"delta": "estimate"}), label, ax)

    def _section(self) -> Section:
        methods = (
            f"{len(self._models)} predictions were compared on the same rows. "
            f"{phrases.model_methods(self._facts)} {self._methods} Intervals and p-values of the "
            "paired differences come from their largest standardised deviation in each draw."
        )
        methods = " ".join([methods, *several_fits.corrections_by_fit(self._corrections)])
        figure = self._figure("Each prediction's increment.")
        return Section(self.summary(all_pairs=True), methods, [figure], seed=self.seed)
