"""The prediction's effect within each group."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, check_level
from predconf._design.variants import on_rows, prediction_columns
from predconf._diagnostics.diagnosis import STRUCTURAL, diagnose
from predconf._fit.grouping import Grouping
from predconf._inference.heterogeneity import heterogeneity
from predconf._inference.nested import HypothesisTest, Nested
from predconf._inference.pvalues import t_critical
from predconf._inference.resampling.shuffling import constant_within
from predconf._model.evaluation import MIN_EVENTS_PER_PARAMETER, Evaluation
from predconf._model.problem import Problem
from predconf._present import wording
from predconf._present.document import Figure, ReportTable, Section, Summary
from predconf._present.presentable import Presentable
from predconf._results.summary import flags_of

_MAX_GROUPS = 1_000
_COLUMNS = [
    "nobs",
    "delta",
    "partial_corr",
    "pvalue",
    "estimate",
    "error",
    "df",
    "direction",
    "note",
]


def _single_column(evaluation: Evaluation) -> tuple[Array, bool]:
    """The column whose slope is compared, and whether it is a score fitted to several.

    Interactions are left out: with them the score would already hold each group's own slope.
    """
    problem, design = evaluation.problem, evaluation.problem.design
    own = [
        x for x in design.prediction_terms if set(design.variables_of(x)) <= set(design.prediction)
    ]
    block = problem.block(own, ()) if own else problem.stack(prediction_columns(design))
    if len(block) == 1:
        return block[0], False
    nested = Nested(evaluation.baseline, block)
    return nested.coef @ nested.residuals.mix[0, nested.residuals.kept[0]] @ block, True


def _fit_group(whole: Evaluation, column: Array, members: Array) -> dict[str, Any]:
    classes = whole.problem.response.classes
    event = classes[1] if classes and whole.problem.family.binomial else None
    problem = Problem(on_rows(whole.problem.design, members), whole.problem.family, event)
    if problem.depth != whole.problem.depth:
        raise PredconfError("it lacks a class")
    groups = whole.groups and Grouping.of(whole.groups.codes[members])
    fit = Evaluation(problem, whole.cov_type, groups)
    test = fit.test_with(fit.cov_type)
    row = {"delta": fit.parts[0], "partial_corr": fit.partial_corr, "pvalue": test.pvalue}
    row["direction"] = fit.direction
    nested = Nested(fit.baseline, column[None, whole.problem.per_row(members)])
    covariance = problem.covariance(nested.full, fit.cov_type, groups)
    if reason := nested.test(covariance, "t").reason:
        return row | {"note": reason}
    contrast = np.eye(1, nested.full.space.size, fit.baseline.space.size) * nested.residuals.mix[0]
    return row | {
        "estimate": float(contrast[0] @ nested.full.coef),
        "error": float(np.sqrt(covariance.variances(contrast)[0])),
        "df": covariance.df(contrast),
        "note": "few events, so p may be too small"
        * (fit.events_per_parameter < MIN_EVENTS_PER_PARAMETER),
    }


def by_group(evaluation: Evaluation, group: Any, level: float) -> GroupResults:
    level = check_level("confidence_level", level)
    name = group if isinstance(group, str) else "group"
    factor = evaluation.problem.design.labels(group, name)
    if not 2 <= len(factor.levels) <= _MAX_GROUPS:
        raise PredconfError(
            f"{name} must have 2 to {_MAX_GROUPS:,} levels; it has {len(factor.levels):,}."
        )
    (column, scored), rows = _single_column(evaluation), []
    for code in range(len(factor.levels)):
        members = factor.codes == code
        try:
            row = _fit_group(evaluation, column, members)
        except PredconfError as error:
            row = {"note": str(error).split(". ")[0].rstrip(".")}
        rows.append({"nobs": int(members.sum()), **row})
    frame = pd.DataFrame(rows, pd.Index(factor.levels, name=name), _COLUMNS)
    frame[_COLUMNS[1:-1]] = frame[_COLUMNS[1:-1]].astype(float)
    errors, dfs = frame.pop("error").to_numpy(), frame.pop("df").to_numpy()
    directions = frame.pop("direction").fillna(0).to_numpy()
    margin = t_critical(dfs, level) * errors
    frame.insert(5, "low", frame["estimate"] - margin)
    frame.insert(6, "high", frame["estimate"] + margin)
    usable = errors > 0
    test = heterogeneity(frame["estimate"].to_numpy()[usable], errors[usable], dfs[usable])
    if evaluation.groups and not constant_within(factor.codes, evaluation.groups):
        reason = f"the fit's groups span levels of {name}, so the estimates are not independent"
        test = HypothesisTest(np.nan, test.df, np.nan, test.method, "", reason=reason)
    return GroupResults(frame, test, evaluation, level, directions, scored)


@dataclass(frozen=True, repr=False, eq=False)
class GroupResults(Presentable):
    """Made by `Results.by`. `heterogeneity` tests that the slope is the same in every group."""

    _frame: pd.DataFrame
    heterogeneity: HypothesisTest
    _evaluation: Evaluation
    _level: float
    _directions: Array
    _scored: bool

    def to_frame(self) -> pd.DataFrame:
        """Each group's own fit. ``estimate``, ``low`` and ``high`` are the prediction's slope."""
        return self._frame.copy()

    def summary(self) -> Summary:
        problem, frame = self._evaluation.problem, self._frame
        finding = (
            f"Test of equal slopes over the levels of {frame.index.name}: "
            f"{wording.state_test(self.heterogeneity)}."
        )
        if known := np.count_nonzero(self._directions):
            finding += f" The direction is positive in {np.sum(self._directions > 0)} of {known}."
        slope = "the prediction's coefficient in that group's own fit"
        if self._scored:
            slope = "the slope of the prediction's overall fitted score, where 1 is as in all rows"
        notes = [
            f"estimate is {slope}, with a {100 * self._level:g}% interval. The p-values of the "
            "groups are not corrected, and a small group has little power.",
            *(
                f"{note}: {wording.listing(list(map(str, x.index)))}."
                for note, x in frame.groupby("note")
                if note
            ),
        ]
        formats = dict.fromkeys(["estimate", "low", "high"], "#.3g") | {"partial_corr": "+.3f"}
        table = ReportTable(frame.index.name, frame.drop(columns="note"), formats, most_rows=30)
        title = f"By {frame.index.name}: {problem.design.text}"
        flags = [x for x in flags_of(diagnose(self._evaluation)) if x.check in STRUCTURAL]
        return Summary(title, finding, [table], flags, [*notes, wording.INDEPENDENT_DATA])

    def plot(self, *, ax: Any = None) -> Any:
        """A forest plot of the slopes."""
        from predconf._present.plots import forest

        return forest(
            self._frame, f"Slope of the prediction, with {100 * self._level:g}% interval", ax
        )

    def _section(self) -> Section:
        methods = (
            f"{wording.model_methods(self._evaluation.problem)} The model was fitted anew within "
            f"each level of {self._frame.index.name} ({self._evaluation.cov_type} covariance). The "
            "prediction's slopes were compared by Cochran's Q, with a small-sample correction."
        )
        return Section(
            self.summary(),
            methods,
            [Figure("The slope in each group.", lambda ax: self.plot(ax=ax))],
        )
