"""Several predictions on the same rows: which is better, beyond the confounds?"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, check_level, warn
from predconf._design.columns import read_columns
from predconf._design.table import Table
from predconf._fit.baseline import Baseline
from predconf._inference.nested import Nested
from predconf._inference.pvalues import holm
from predconf._inference.resampling.bootstrap import refit_on_draws, share_interval, simultaneous
from predconf._model.evaluation import Evaluation
from predconf._model.template import Template, with_pred
from predconf._parallel import check_resamples, resolve_seed
from predconf._present import wording
from predconf._present.document import Figure, ReportTable, Section, Summary, state_pvalue
from predconf._present.presentable import Presentable
from predconf._questions.bootstrap import check_draws, describe_draws, usable_draws
from predconf._results.summary import shared_flags

_MAX_MODELS = 50


def compare(
    formula: str,
    data: Any,
    predictions: Any,
    *,
    family: Any = "gaussian",
    n_resamples: int = 1999,
    confidence_level: float = 0.95,
    groups: Any = None,
    cov_type: str = "nonrobust",
    rng: Any = None,
    n_jobs: int | None = None,
    link: str | None = None,
    event: Any = None,
    weights: Any = None,
    offset: Any = None,
    missing: str = "drop",
    context: Mapping[str, Any] | None = None,
) -> ComparisonResults:
    """Compare predictions by what they add to the confounds, on the rows that all of them have.

    :param formula: ``pred`` stands for each prediction in turn.
    :param predictions: column names, or a data frame, dict or array of rows by columns. For a
        prediction of several columns, such as class probabilities, give a list of their names
        in a dict: ``{"A": ["a1", "a2", "a3"], "B": ["b1", "b2", "b3"]}``.
    :param n_resamples: bootstrap draws, shared by all predictions.
    :param groups: dependent rows. They are resampled whole, and make the tests cluster-robust.
    """
    options = {"weights": weights, "offset": offset, "missing": missing, "context": context}
    template = Template(formula, Table(data), family, link, event, options)
    count, seed = check_resamples(n_resamples), resolve_seed(rng)
    level = check_level("confidence_level", confidence_level)
    check_draws(count, level)
    models = _read_models(predictions, template.table)
    incomplete = np.any([np.isnan(values).any(axis=0) for values in models.values()], axis=0)
    evaluations: dict[Any, Evaluation] = {}
    for name, values in models.items():
        values = np.where(incomplete, np.nan, values)
        try:
            problem = (
                template.problem(values[0])
                if len(values) == 1
                else template.block_problem(values.T)
            )
        except PredconfError as error:
            template.problem()  # a fault of the formula is not this prediction's
            raise PredconfError(f"With {name!r} as pred: {error}") from error
        if evaluations:  # the same rows, so the same confound model
            problem.baseline = next(iter(evaluations.values())).baseline
        evaluations[name] = Evaluation(problem, cov_type, groups)
        for doubt in evaluations[name].doubts:
            warn(f"With {name!r} as pred: {doubt}")
    return ComparisonResults(with_pred(formula), evaluations, count, level, seed, n_jobs)


def _read_models(predictions: Any, table: Table) -> dict[Any, Array]:
    def names_columns(value: Any) -> bool:
        return isinstance(value, str) or (
            isinstance(value, list | tuple) and all(isinstance(x, str) for x in value)
        )

    if isinstance(predictions, Mapping) and all(map(names_columns, predictions.values())):
        read = {name: read_columns(columns, table) for name, columns in predictions.items()}
        models = {name: columns.values for name, columns in read.items()}
        reasons = [x for columns in read.values() for x in columns.unreadable.values()]
    else:
        columns = read_columns(predictions, table)
        if not columns.names.is_unique:
            raise PredconfError("Two predictions have the same name. Rename one.")
        models = dict(zip(columns.names, columns.values[:, None], strict=True))
        reasons = list(columns.unreadable.values())
    if reasons:
        raise PredconfError(reasons[0])
    if not 2 <= len(models) <= _MAX_MODELS:
        raise PredconfError(
            f"compare takes 2 to {_MAX_MODELS} predictions; got {len(models):,}. Try screen."
        )
    return models


def _beyond_others(evaluation: Evaluation, others: Sequence[Evaluation]) -> tuple[float, float]:
    problem, baseline = evaluation.problem, evaluation.baseline
    rivals = Nested(baseline, np.vstack([other.problem.prediction_block for other in others])).full
    nested = Nested(
        Baseline(rivals.space, problem.outcome, baseline.log_lambda), problem.prediction_block
    )
    problem.check_residual_df(nested.full.space.size)
    problem.check_converged(nested.full, "joint")
    test = nested.test(problem.covariance(nested.full, evaluation.cov_type, evaluation.groups))
    return nested.drop / evaluation.deviances[0], test.pvalue


class ComparisonResults(Presentable):
    """Made by `compare`."""

    def __init__(
        self,
        formula: str,
        evaluations: dict[Any, Evaluation],
        count: int,
        level: float,
        seed: int,
        n_jobs: int | None,
    ) -> None:
        self._evaluations, self._count, self._level = evaluations, count, level
        self._formula = formula
        #: The seed of the bootstrap.
        self.seed = seed
        fitted = list(evaluations.values())
        self._first = first = fitted[0]
        problem, groups = first.problem, first.groups
        units = problem.design.nobs if groups is None else groups.size
        fits = [problem.null, first.baseline.fit, *(x.full for x in fitted)]
        refits = refit_on_draws(fits, problem.clusters(groups), count, seed, n_jobs)
        usable = usable_draws(refits.deviance[0], first.deviances[0], groups)
        drops = np.maximum(refits.penalized[1] - refits.penalized[2:], 0)
        draws, deltas = (
            drops[:, usable] / refits.deviance[0, usable],
            np.array([x.parts[0] for x in fitted]),
        )

        rows = []
        for place, x in enumerate(fitted):
            signs = (
                (x.nested.coef[0], refits.last_coef[2 + place, usable])
                if x.nested.rank == 1
                else None
            )
            limits = share_interval(deltas[place], draws[place], signs, level, units)
            unique = _beyond_others(x, [other for other in fitted if other is not x])
            rows.append(
                [deltas[place], *limits, x.partial_corr, x.test_with(x.cov_type).pvalue, *unique]
            )
        columns = ["delta", "low", "high", "partial_corr", "pvalue", "unique", "pvalue_unique"]
        self._models = pd.DataFrame(rows, list(evaluations), columns)
        self._models.insert(5, "pvalue_holm", holm(self._models["pvalue"].to_numpy()))
        self._models["pvalue_unique_holm"] = holm(self._models["pvalue_unique"].to_numpy())

        left, right = np.array(list(combinations(range(len(fitted)), 2))).T
        difference = deltas[left] - deltas[right]
        margin, alone, corrected = simultaneous(
            difference, draws[left] - draws[right], level, units
        )
        names = self._models.index
        self._differences = pd.DataFrame(
            {
                "estimate": difference,
                "low": difference - margin,
                "high": difference + margin,
                "pvalue": alone,
                "pvalue_fwer": corrected,
            },
            pd.MultiIndex.from_arrays([names[left], names[right]], names=["first", "second"]),
        )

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
        problem, models = self._first.problem, self._models
        best, second = models["delta"].sort_values(ascending=False, kind="stable").index[:2]
        pair = (best, second) if (best, second) in list(self._differences.index) else (second, best)
        pvalue = self._differences["pvalue_fwer"][pair]
        finding = (
            f"{best} adds most to the confounds ({wording.percent(models['delta'][best])} of the "
            f"{wording.variation(problem)} in {problem.design.outcome_name}). Its lead over "
            f"{second} ({wording.percent(models['delta'][second])}) is "
            f"{'' if pvalue <= 1 - self._level else 'not '}more than chance "
            f"(corrected {state_pvalue(pvalue)})."
        )
        if self._evaluations[best].direction < 0:
            finding += f" But {best} runs BACKWARDS: higher values go with a lower outcome."
        notes = [
            f"The direction of {name} is negative, so its increment is no sign of merit."
            for name, evaluation in self._evaluations.items()
            if evaluation.direction < 0
        ]
        notes.append(
            "unique is the increment over the confounds and the other predictions. The intervals "
            f"of the differences hold together with {self._level:.0%} confidence."
        )
        shown = models[["delta", "low", "high", "pvalue_holm", "unique", "pvalue_unique_holm"]]
        return Summary(
            f"Comparison: {self._formula}",
            finding,
            [
                ReportTable("Increments", shown),
                ReportTable("Differences", self._pairs, most_rows=15),
                wording.rows_sentence(problem),
            ],
            shared_flags(self._evaluations),
            [*notes, *wording.design_notes(problem), wording.INDEPENDENT_DATA],
        )

    def plot(self, *, ax: Any = None) -> Any:
        """Each increment and each difference, with its interval."""
        from predconf._present.plots import forest

        frame = pd.concat(
            [self._models.rename(columns={"delta": "estimate"}), self._pairs.iloc[:28]]
        )
        return forest(
            frame[["estimate", "low", "high"]], f"Δ{wording.measure(self._first.problem)}", ax
        )

    def _section(self) -> Section:
        first = self._first
        methods = (
            f"{len(self._models)} predictions were compared on the same rows. "
            f"{wording.model_methods(first.problem)} Each was tested by a "
            f"{first.test_with(first.cov_type).method}, with Holm's correction. "
            f"{describe_draws(self._count, first.groups, self._level)} Intervals and p-values of "
            "the paired differences come from their largest standardised deviation in each draw."
        )
        figure = Figure("Increments and their differences.", lambda ax: self.plot(ax=ax))
        return Section(self.summary(), methods, [figure], seed=self.seed)
