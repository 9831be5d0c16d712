"""The prediction's effect within each group."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.checks.diagnosis import STRUCTURAL, Verdicts, diagnose
from predconf._base import Array, PredconfError, check_level
from predconf._core.facts import ModelFacts
from predconf._core.hypothesis import HypothesisTest
from predconf._design.design import Design
from predconf._design.variants import on_rows, prediction_columns
from predconf._formula.rlang.values import Factor
from predconf._inference.estimates.heterogeneity import heterogeneity
from predconf._inference.estimates.pvalues import t_critical
from predconf._inference.nested import Nested, no_test
from predconf._inference.resampling.shuffling import constant_within
from predconf._model.analysis import Analysis
from predconf._model.doubts import MIN_EVENTS_PER_PARAMETER
from predconf._model.evaluation import Evaluation
from predconf._present.document import Figure, Section, Summary
from predconf._present.plots.bars import forest
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._present.text.sentences import flags_of
from predconf._results.presentable import Presentable
from predconf._storage import Deferred

_MAX_GROUPS = 1_000
_NUMBERS = ["delta", "partial_corr", "pvalue", "estimate", "error", "df", "direction"]


def read_levels(design: Design, group: Any) -> tuple[str, Factor]:
    name = group if isinstance(group, str) else "group"
    factor = design.labels(group, name)
    if not 2 <= len(factor.levels) <= _MAX_GROUPS:
        raise PredconfError(
            f"{name} must have 2 to {_MAX_GROUPS:,} levels; it has {len(factor.levels):,}."
        )
    return name, factor


def _single_column(evaluation: Evaluation) -> tuple[Array, bool]:
    """The column whose slope is compared, and whether it is a score fitted to several.

    Interactions are left out: with them the score would already hold each group's own slope.
    """
    design = evaluation.design
    terms = [
        x for x in design.prediction_terms if set(design.variables_of(x)) <= set(design.prediction)
    ]
    block = (
        evaluation.outcome.stack(evaluation.setup.block(terms, ()))
        if terms
        else evaluation.outcome.stack(prediction_columns(design))
    )
    if len(block) == 1:
        return block[0], False
    nested = Nested(evaluation.baseline, block)
    return nested.coef @ nested.mix[nested.kept] @ block, True


def _fit_group(overall: Evaluation, column: Array, members: Array) -> dict[str, Any]:
    rows = overall.outcome.per_row(members)
    overall.outcome.take(np.flatnonzero(rows)).check_complete()
    setup = overall.setup.with_design(on_rows(overall.design, members))
    fit = Evaluation(setup, overall.options.take(members))
    row = {"delta": fit.parts[0], "partial_corr": fit.partial_corr, "pvalue": fit.test.pvalue}
    row["direction"] = fit.direction
    nested = Nested(fit.baseline, column[None, rows])
    covariance = fit.covariance_of(nested.full)
    if reason := nested.test(covariance, "t").reason:
        return row | {"note": reason}
    few = fit.events_per_parameter < MIN_EVENTS_PER_PARAMETER
    return row | {
        "estimate": float(nested.contrasts[0] @ nested.full.coef),
        "error": float(np.sqrt(covariance.variances(nested.contrasts)[0])) * fit.options.widening,
        "df": covariance.df(nested.contrasts),
        "note": "few events, so p may be too small" * few,
    }


def _table(evaluation: Evaluation, group: Any) -> pd.DataFrame:
    (name, factor), column, rows = (
        read_levels(evaluation.design, group),
        _single_column(evaluation)[0],
        [],
    )
    for code in range(len(factor.levels)):
        members = factor.codes == code
        try:
            row = _fit_group(evaluation, column, members)
        except PredconfError as error:
            row = {"note": str(error).split(". ")[0].rstrip(".")}
        rows.append({"nobs": int(members.sum()), **row})
    frame = pd.DataFrame(rows, pd.Index(factor.levels, name=name), ["nobs", *_NUMBERS, "note"])
    return frame.astype(dict.fromkeys(_NUMBERS, float))


def by_group(analysis: Analysis, group: Any, level: float) -> GroupResults:
    level, first = check_level("confidence_level", level), analysis.first
    frame = analysis.mean(lambda x: _table(x, group))
    errors, dfs = frame.pop("error").to_numpy(), frame.pop("df").to_numpy()
    directions = np.sign(frame.pop("direction").fillna(0).to_numpy())
    margin = t_critical(dfs, level) * errors
    frame.insert(5, "low", frame["estimate"] - margin)
    frame.insert(6, "high", frame["estimate"] + margin)
    usable = errors > 0
    test = heterogeneity(frame["estimate"].to_numpy()[usable], errors[usable], dfs[usable])
    name, factor = read_levels(first.design, group)
    if first.options.groups and not constant_within(factor.codes, first.options.groups):
        reason = f"the fit's groups span levels of {name}, so the estimates are not independent"
        test = no_test(test.method, len(frame) - 1, reason)
    verdicts = Deferred(lambda: diagnose(first, STRUCTURAL))
    scored, cov_type = _single_column(first)[1], first.options.cov_type
    return GroupResults(frame, test, analysis.facts, verdicts, cov_type, level, directions, scored)


@dataclass(frozen=True, repr=False, eq=False)
class GroupResults(Presentable, kind="groups"):
    """Made by `Results.by`. `heterogeneity` tests that the slope is the same in every group."""

    _frame: pd.DataFrame
    heterogeneity: HypothesisTest
    _facts: ModelFacts
    _verdicts: Deferred[Verdicts]
    _cov_type: str
    _level: float
    _directions: Array
    _scored: bool

    def to_frame(self) -> pd.DataFrame:
        """Each group's own fit. ``estimate``, ``low`` and ``high`` are the prediction's slope."""
        return self._frame.copy()

    def summary(self) -> Summary:
        facts, frame = self._facts, self._frame
        finding = (
            f"Test of equal slopes over the levels of {frame.index.name}: "
            f"{phrases.state_test(self.heterogeneity)}."
        )
        if known := np.count_nonzero(self._directions):
            side = "positive" if facts.expected_sign > 0 else "negative"
            expected = np.sum(self._directions == facts.expected_sign)
            finding += f" The direction is {side} in {expected} of {known}."
        slope = "the prediction's coefficient in that group's own fit"
        if self._scored:
            slope = "the slope of the prediction's overall fitted score, where 1 is as in all rows"
        notes = [
            f"estimate is {slope}, with a {100 * self._level:g}% interval. The p-values of the "
            "groups are not corrected, and a small group has little power.",
            *(
                f"{note}: {phrases.listing(list(map(str, x.index)))}."
                for note, x in frame.groupby("note")
                if note
            ),
        ]
        formats = dict.fromkeys(["estimate", "low", "high"], "#.3g") | {"partial_corr": "+.3f"}
        table = ReportTable(frame.index.name, frame.drop(columns="note"), formats, most_rows=30)
        title, flags = (
            f"By {frame.index.name}: {facts.formula}",
            flags_of(self._verdicts.value, facts),
        )
        return Summary(title, finding, [table], flags, [*notes, *phrases.assumptions(facts)])

    def plot(self, *, ax: Any = None) -> Any:
        """A forest plot of the slopes."""
        label = f"Slope of the prediction, with {100 * self._level:g}% interval"
        return forest(self._frame, label, ax)

    def _section(self) -> Section:
        methods = (
            f"{phrases.model_methods(self._facts)} The model was fitted anew within each level of "
            f"{self._frame.index.name} ({self._cov_type} covariance). The prediction's slopes were "
            "compared by Cochran's Q, with a small-sample correction."
        )
        figure = Figure("The slope in each group.", lambda ax: self.plot(ax=ax))
        return Section(self.summary(), methods, [figure])
