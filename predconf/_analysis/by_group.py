"""The prediction's effect within each group."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from predconf._analysis import wording
from predconf._analysis.evaluation import MIN_EVENTS_PER_PARAMETER, Evaluation
from predconf._analysis.problem import Problem
from predconf._analysis.result import Result
from predconf._base import Array, PredconfError, check_level
from predconf._design.variants import on_rows
from predconf._fit.grouping import Grouping
from predconf._inference.heterogeneity import heterogeneity
from predconf._inference.nested import HypothesisTest, Nested
from predconf._inference.pvalues import t_critical
from predconf._inference.shuffling import constant_within
from predconf._present.document import Figure, Section, Summary, Table

_MAX_GROUPS = 1_000
_COLUMNS = ["nobs", "delta", "partial_corr", "pvalue", "estimate", "error", "df", "note"]


def _single_column(evaluation: Evaluation) -> Array:
    """A block counts as the one score that the fit of all rows makes of it."""
    block, nested = evaluation.problem.prediction_block, evaluation.nested
    if len(block) == 1:
        return block[0]
    return nested.coef @ nested.residuals.mix[0, nested.residuals.kept[0]] @ block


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
    column, rows = _single_column(evaluation), []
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
    margin = t_critical(dfs, level) * errors
    frame.insert(5, "low", frame["estimate"] - margin)
    frame.insert(6, "high", frame["estimate"] + margin)
    usable = errors > 0
    test = heterogeneity(frame["estimate"].to_numpy()[usable], errors[usable], dfs[usable])
    if evaluation.groups and not constant_within(factor.codes, evaluation.groups):
        reason = f"the fit's groups span levels of {name}, so the estimates are not independent"
        test = HypothesisTest(np.nan, test.df, np.nan, test.method, "", reason=reason)
    return GroupResults(frame, test, evaluation, level)


@dataclass(frozen=True, repr=False, eq=False)
class GroupResults(Result):
    """Made by `Results.by`. `heterogeneity` tests that the slope is the same in every group."""

    _frame: pd.DataFrame
    heterogeneity: HypothesisTest
    _evaluation: Evaluation
    _level: float

    def to_frame(self) -> pd.DataFrame:
        """Each group's own fit. ``estimate``, ``low`` and ``high`` are the prediction's slope."""
        return self._frame.copy()

    def summary(self) -> Summary:
        problem, frame = self._evaluation.problem, self._frame
        slopes = frame["estimate"].dropna() * (
            problem.family.sign if len(problem.prediction_block) == 1 else 1
        )
        finding = (
            f"The prediction points the right way in {(slopes > 0).sum()} of {len(slopes)} levels "
            f"of {frame.index.name}. Equal slopes: {wording.state_test(self.heterogeneity)}."
        )
        slope = "the prediction's coefficient in that group's own fit"
        if len(problem.prediction_block) > 1:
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
        table = Table(frame.index.name, frame.drop(columns="note"), formats, most_rows=30)
        return Summary(
            f"By {frame.index.name}: {problem.design.text}", finding, [table], notes=notes
        )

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
