"""Cross-validated predictions, judged beyond the confounds."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._base import PredconfError
from predconf._design.table import Table
from predconf._fit.grouping import Grouping
from predconf._inference.partition import PARTS
from predconf._model.evaluation import Evaluation
from predconf._model.template import Template
from predconf._present import wording
from predconf._present.document import Figure, ReportTable, Section, Summary
from predconf._present.presentable import Presentable

if TYPE_CHECKING:
    from predconf._crossval.learner import Learner
    from predconf._questions.permutation import PermutationResults


def cross_validate(
    estimator: Any,
    X: Any,
    formula: str,
    data: Any,
    *,
    family: Any = "gaussian",
    cv: Any = 5,
    groups: Any = None,
    n_jobs: int | None = None,
    link: str | None = None,
    event: Any = None,
    missing: str = "drop",
    context: Mapping[str, Any] | None = None,
) -> CrossValidationResults:
    """Cross-validate an estimator, and split what it explains in each test fold.

    Rows that lack the outcome or a confound are dropped before the split.

    :param estimator: a scikit-learn estimator or pipeline. It is cloned, never changed.
    :param X: the features, with a row for each row of `data`.
    :param formula: ``pred`` stands for the out-of-fold prediction: for a classifier, the
        event's probability or else its decision function.
    :param family: as in `glm`, or ``"multinomial"``.
    :param cv: a number of unshuffled folds (stratified for classes, and keeping `groups`
        whole), a scikit-learn splitter, or a list of (train, test) row numbers.
    :param groups: a column name or array of dependent rows, such as families.
    """
    from predconf._crossval.learner import Learner
    from predconf._crossval.plan import Plan

    options = {"missing": missing, "context": context}
    plan = Plan(Template(formula, Table(data), family, link, event, options), cv, groups)
    return CrossValidationResults(Learner(estimator, plan.select_rows(X), plan), n_jobs)


class CrossValidationResults(Presentable):
    """Made by `cross_validate`. It has no parametric p-value: use `permutation_test`."""

    def __init__(self, learner: Learner, n_jobs: int | None) -> None:
        self._learner, self._plan, self._n_jobs = learner, learner.plan, n_jobs
        self._problem = learner.plan.problem
        estimators, self._predictions = learner.fit_folds(n_jobs)
        #: The fitted estimator of each fold.
        self.estimators = estimators
        self._folds = self._plan.fold_table(self._predictions)

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._problem.design.nobs

    @property
    def predictions(self) -> Any:
        """Each used row's out-of-fold prediction, averaged over any repeats."""
        values = np.ma.masked_invalid(self._predictions[0]).mean(axis=0).filled(np.nan)
        index = self._problem.design.index
        if self._problem.multinomial:
            return pd.DataFrame(values.T, index, self._problem.response.classes)
        return pd.Series(values[0], index, name="pred")

    @property
    def folds(self) -> pd.DataFrame:
        """Each fold's rows, partition and partial correlation; NaN where it cannot be scored."""
        return self._folds.copy()

    @property
    def partition(self) -> pd.Series:
        """The mean of the folds' partitions. Small folds bias its increment upwards."""
        return self._folds[list(PARTS)].mean()

    @property
    def partial_corr(self) -> float:
        """The mean of the folds' partial correlations."""
        return float(self._folds["partial_corr"].mean())

    def permutation_test(
        self,
        n_resamples: int = 999,
        *,
        statistic: str = "studentized",
        blocks: Any = None,
        groups: Any = None,
        alternative: str = "greater",
        rng: Any = None,
        n_jobs: int | None = None,
    ) -> PermutationResults:
        """Train again on shuffled rows of X, with outcome and confounds kept together.

        :param statistic: ``"studentized"``, or ``"delta"`` for the mean fold increment, which
            is not safe under unequal variances.
        :param blocks: shuffle only within these, such as sites.
        :param groups: rows that move as one. The default is the cross-validation's, unless
            `blocks` lie inside those.
        :param alternative: a trained model should predict in the right direction, so the
            default is one-sided. A prediction of several columns has no direction.
        :param rng: fixes the shuffles. A random estimator needs its own ``random_state``.
        """
        from predconf._crossval.refitting import permute_refitted

        result = permute_refitted(
            self._learner,
            self.estimators,
            self._predictions,
            n_resamples,
            statistic,
            blocks,
            groups,
            alternative,
            rng,
            self._n_jobs if n_jobs is None else n_jobs,
        )
        self._follow_ups["permutation"] = result._section()
        return result

    @cached_property
    def _pooled(self) -> Evaluation:
        """All folds' predictions as one column: for checks and raw scores, never for a test."""
        plan, design = self._plan, self._problem.design
        values = np.full((design.table.nrows, self._problem.depth), np.nan)
        values[design.used] = self.predictions.to_numpy().reshape(design.nobs, -1)
        problem = (
            plan.template.problem(values)
            if values.shape[1] == 1
            else plan.template.block_problem(values)
        )
        if plan.groups is None:
            return Evaluation(problem)
        return Evaluation(
            problem, groups=Grouping.of(plan.groups.codes[problem.design.used[design.used]])
        )

    def diagnose(self) -> pd.DataFrame:
        """The checks that concern the permutation test, on the pooled predictions."""
        from predconf._diagnostics.diagnosis import STRUCTURAL, diagnose

        table = diagnose(self._pooled).loc[STRUCTURAL]
        return table.replace({"advice": {'model.fit(groups="family")': 'groups="family"'}})

    def to_frame(self) -> pd.DataFrame:
        return self.folds

    def _notes(self) -> list[str]:
        notes = []
        if self._plan.pooled:
            notes.append("The folds are too small to be scored apart, so their rows are pooled.")
        if unscored := int(self._folds["prediction"].isna().sum()):
            notes.append(
                f"The mean leaves out {unscored} of {len(self._folds)} folds, for one value of "
                "the outcome or too few rows for the confounds."
            )
        if self.partial_corr < 0:
            notes.append("The direction is negative, so the increment is no sign of a good model.")
        return [
            *notes,
            *wording.design_notes(self._problem),
            "The confounds are fitted within each test fold, so their share is overstated too.",
            "Folds are not independent, so there is no parametric p-value. Use permutation_test().",
        ]

    def summary(self) -> Summary:
        from predconf._performance.raw import raw_performance
        from predconf._results.summary import flags_of

        problem, notes, flags, raw = self._problem, self._notes(), [], ""
        try:
            flags = flags_of(self.diagnose())
            raw = wording.performance_sentence(raw_performance(self._pooled.problem))
        except PredconfError as error:
            notes.insert(0, f"The assumptions were not checked. {error}")
        corr = self.partial_corr
        columns = problem.depth - 1 or len(problem.prediction_block)
        chance = np.mean([x.chance(columns) for x in self._plan.folds if x.has_partition])
        direction = "" if np.isnan(corr) else f"; partial correlation {corr:+.3f}"
        return Summary(
            f"Cross-validated {self._estimator_name}: {problem.design.text}",
            f"Over {len(self._plan.splits)} folds, "
            f"{wording.partition_sentence(problem, self.partition)} "
            f"(chance alone gives about {wording.percent(float(chance))}{direction}).",
            [
                wording.partition_table(problem, {"mean of folds": self.partition}),
                ReportTable("Test folds", self.folds, most_rows=10),
                wording.rows_sentence(problem) + raw,
            ],
            flags,
            notes,
        )

    @property
    def _estimator_name(self) -> str:
        estimator = self._learner.estimator
        steps = [step for _, step in getattr(estimator, "steps", [("", estimator)])]
        return " + ".join(type(step).__name__ for step in steps if hasattr(step, "fit"))

    def plot(self, *, ax: Any = None) -> Any:
        """The partition in each fold, and their mean."""
        from predconf._present.plots import partition_bars

        frame = self._folds[list(PARTS)].dropna().iloc[:20].rename(index=lambda x: f"fold {x}")
        frame.loc["mean"] = self.partition
        return partition_bars(frame, f"Share of {wording.variation(self._problem)}", ax)

    def _section(self) -> Section:
        methods = (
            f"Predictions came from {self._estimator_name}, cross-validated in "
            f"{len(self._plan.splits)} folds. {wording.model_methods(self._problem)} It was "
            f"computed on {'the pooled test rows' if self._plan.pooled else 'each test fold'} "
            "and averaged."
        )
        figure = Figure("The partition in each test fold.", lambda ax: self.plot(ax=ax))
        return Section(self.summary(), methods, [figure])
