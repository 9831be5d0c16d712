"""Does the prediction follow the confounds more than the outcome implies?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, warn
from predconf._core.facts import ModelFacts
from predconf._core.findings import Finding, found
from predconf._core.parallel import check_resamples, resolve_seed
from predconf._design.design import Design
from predconf._design.variants import prediction_columns
from predconf._fit.baseline import Adjuster
from predconf._fit.grouping import Grouping
from predconf._fit.space import build_space, orthonormalize
from predconf._formula.rlang.values import Factor, Numeric, RandomIntercept, Smooth
from predconf._formula.syntax.formula import Term
from predconf._formula.terms.splines import ns
from predconf._inference.estimates.pvalues import holm
from predconf._inference.resampling.conditional import ConditionalTest, neighbours
from predconf._inference.resampling.engine import count_reaching, resampled_pvalue
from predconf._inference.resampling.shuffling import Shuffler, constant_within, crossed
from predconf._model.analysis import Analysis, average
from predconf._model.evaluation import Evaluation
from predconf._model.options import read_grouping
from predconf._outcomes.base import Outcome
from predconf._present.document import Figure, Section, Summary, state_pvalue
from predconf._present.plots.bars import ranked_bars
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._present.text.sentences import say_all
from predconf._results.permutation import check_shuffler
from predconf._results.presentable import Presentable

_JOINT = "all confounds"
_MOST_DISCRETE = 10
_CURVE_DF = 3
_FEWEST_IN_A_FOLD = 10


def _outcome_model(outcome: Outcome) -> tuple[Array, Grouping]:
    """Columns for any dependence on the outcome, and the rows that may trade places."""
    y, kinds = outcome.observed, outcome.balanced_on
    levels = Grouping.of(y)
    if levels.size <= _MOST_DISCRETE or (kinds is not None and np.array_equal(kinds, y)):
        return 1.0 * (levels.codes == np.arange(1, levels.size)[:, None]), levels
    # More flexible than a good fit needs: a bias here would be shared by both sides.
    df = int(np.clip(2 * len(y) ** (1 / 3), 2, min(40, max(len(y) // 6, 2))))
    if kinds is None:
        return ns(y, df).columns, neighbours(y)
    # A time means one thing where it ends in an event, and another where it is censored.
    curve = ns(y, max(df // 2, 2)).columns
    close = crossed(neighbours(y), Grouping.of(kinds))
    assert close is not None
    return np.vstack([curve, kinds, curve * kinds]), close


def _with_terms(design: Design, given: Array, terms: Sequence[Term]) -> Adjuster:
    """Lines gain a curve and smooths keep their smoothest part, for power against either."""
    margins = [(x,) for term in terms for x in term]
    matrix = design.matrix(list(dict.fromkeys([*margins, *terms])))
    columns, kept = [given], np.ones(len(matrix.columns), bool)
    for term in dict.fromkeys(margins):
        value = design.values[term[0]]
        if isinstance(value, Smooth):
            places = np.flatnonzero([owner == term for owner in matrix.owners])
            roughness = value.penalties.sum(axis=0)
            smoothest = _CURVE_DF * max(np.sum(roughness == 0), 1)
            kept[places[np.argsort(roughness, kind="stable")[smoothest:]]] = False
        elif isinstance(value, Numeric) and len(value.columns) == 1:
            columns.append(ns(value.columns[0], _CURVE_DF).columns)
    levels = (
        Grouping.of(matrix.absorbed.factor.codes)
        if matrix.absorbed
        else Grouping.single(design.nobs)
    )
    return Adjuster.least_squares(build_space(np.vstack([*columns, matrix.columns[kept]]), levels))


def _survives_shuffling(
    design: Design, term: Term, blocks: Grouping | None, groups: Grouping | None
) -> bool:
    """True of a term that is constant within blocks, or that tells all the groups apart."""
    codes = [Grouping.of(pd.factorize(design.variables[x])[0]) for x in design.variables_of(term)]
    if blocks and all(constant_within(x.codes, blocks) for x in codes):
        return True
    labels = any(isinstance(design.values[x], Factor | RandomIntercept) for x in term)
    return bool(groups and labels and len(codes) == 1 and constant_within(groups.codes, codes[0]))


def bias_test(
    analysis: Analysis, n_resamples: int, blocks: Any, groups: Any, rng: Any, n_jobs: int | None
) -> BiasResults:
    count, seed = check_resamples(n_resamples), resolve_seed(rng)
    if not analysis.first.design.confound_terms:
        raise PredconfError("The formula has no confounds, so there is no bias to test.")
    tests = [_test_one(x, count, blocks, groups, seed, n_jobs) for x in analysis.evaluations]
    _, how, untested = tests[0]
    if untested:
        warn(" ".join(say_all(untested, analysis.facts)))
    return BiasResults(average([x[0] for x in tests]), analysis.facts, how, untested, count, seed)


def _test_one(
    evaluation: Evaluation, count: int, blocks: Any, groups: Any, seed: int, n_jobs: int | None
) -> tuple[pd.DataFrame, str, list[Finding]]:
    """The table, how the rows were shuffled, and the terms that could not be tested."""
    design, options = evaluation.design, evaluation.options.regrouped(evaluation.setup, groups)
    terms, folds = design.confound_terms, options.folds
    columns, close = _outcome_model(evaluation.outcome)
    if folds is not None and folds.counts.min() >= _FEWEST_IN_A_FOLD:
        # Each fold has its own model, and so its own mean prediction.
        columns = np.vstack([columns, folds.codes == np.arange(1, folds.size)[:, None]])
    given, raw = _with_terms(design, columns, []), prediction_columns(design)
    raw = raw - raw.mean(axis=1, keepdims=True)
    residuals = orthonormalize(given.remove_fit(raw), 1e-7 * np.linalg.norm(raw, axis=1))[0]
    if not residuals.any():
        raise PredconfError(
            "The prediction is constant or a function of the outcome, so it has no bias."
        )
    blocks, groups = (
        read_grouping(design, blocks, "blocks"),
        options.groups or evaluation.outcome.matched_sets,
    )
    fixed = [term for term in terms if _survives_shuffling(design, term, blocks, groups)]
    reason = "the blocks or groups keep its effect in every permutation"
    if len(fixed) == len(terms):
        raise PredconfError(f"No confound can be tested: {reason}. Fit and test without them.")
    untested = [found("untested_term", term=design.formula.label(term)) for term in fixed]
    terms = [term for term in terms if term not in fixed]
    extended = [_with_terms(design, columns, x) for x in (terms, *([term] for term in terms))]
    if extended[0].space.size >= design.nobs:
        raise PredconfError(f"{design.nobs} rows are too few for a bias test of these confounds.")
    shuffler = Shuffler(design.nobs, crossed(close, blocks), groups)
    residuals = residuals[residuals.any(axis=1)]
    test = ConditionalTest(given, extended, residuals, check_shuffler(shuffler, {}), seed)
    observed, null = test.shares(residuals[None])[:, 0], test.null(count, n_jobs)
    pvalues = resampled_pvalue(count_reaching(null, observed), count)
    frame = pd.DataFrame(
        {
            "df": [x.space.size - given.space.size for x in extended],
            "partial_r2": observed,
            "null_mean": null.mean(axis=1),
            "pvalue": pvalues,
            "pvalue_holm": [np.nan, *holm(pvalues[1:])],
        },
        [_JOINT, *map(design.formula.label, terms)],
    )
    how = "shuffled among rows with nearly the same outcome" + " and the same block" * (
        blocks is not None
    )
    if groups is not None:
        how = f"{'flipped in sign' if shuffler.flips else how} as {groups.size:,} whole groups"
    return frame, how, untested


@dataclass(frozen=True, repr=False, eq=False)
class BiasResults(Presentable, kind="bias"):
    """Made by `Results.bias_test`."""

    _frame: pd.DataFrame
    _facts: ModelFacts
    _shuffling: str
    _untested: list[Finding]
    _count: int
    seed: int

    @property
    def statistic(self) -> float:
        """The share of the prediction, beyond the outcome, that all confounds explain."""
        return float(self._frame["partial_r2"].iloc[0])

    @property
    def pvalue(self) -> float:
        """Of all confounds jointly."""
        return float(self._frame["pvalue"].iloc[0])

    def to_frame(self) -> pd.DataFrame:
        """A row for all confounds, then one for each term by itself."""
        return self._frame.copy()

    def summary(self) -> Summary:
        facts = self._facts
        finding = (
            f"Given {facts.outcome}, the confounds explain {phrases.percent(self.statistic)} "
            f"of the prediction, against {phrases.percent(self._frame['null_mean'].iloc[0])} by "
            f"chance ({state_pvalue(self.pvalue)})."
        )
        note = (
            "This asks whether the prediction carries the confounds beyond what the outcome "
            "implies. The main test asks whether it carries the outcome beyond the confounds. A "
            "prediction can do both, or neither."
        )
        return Summary(
            f"Bias test: {facts.formula}",
            finding,
            [ReportTable("Bias by confound", self._frame)],
            notes=[*say_all(self._untested, facts), note],
        )

    def plot(self, *, ax: Any = None) -> Any:
        """What each term explains of the prediction, beyond the outcome and chance."""
        frame = self._frame
        marked = frame["pvalue_holm"].fillna(frame["pvalue"]) <= 0.05
        label = "Share of the prediction explained, less chance"
        return ranked_bars(
            frame["partial_r2"] - frame["null_mean"], label, ax, marked, "corrected p ≤ 0.05"
        )

    def _section(self) -> Section:
        figure = Figure(
            "Confounds in the prediction, given the outcome.", lambda ax: self.plot(ax=ax)
        )
        methods = (
            "To test that the prediction is independent of "
            f"{phrases.listing(list(self._frame.index[1:]))} given {self._facts.outcome}, its "
            f"residuals on a flexible function of the outcome were {self._shuffling} "
            f"{self._count:,} times ({self._facts.nobs:,} rows, unweighted). The statistic is the "
            "share of them that the confounds explain."
        )
        return Section(self.summary(), methods, [figure], seed=self.seed)
