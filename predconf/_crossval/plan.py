"""The part of a cross-validation that does not depend on the estimator: splits and scoring."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, warn
from predconf._fit.grouping import Grouping
from predconf._inference.folds import Fold, instabilities, variance_ratios
from predconf._inference.partition import PARTS
from predconf._inference.resampling.shuffling import Shuffler, crossed
from predconf._model.problem import Problem
from predconf._model.template import Template, block_for, is_plain
from predconf._questions.permutation import check_shuffler

Split = tuple[Array, Array]


def _draw_splits(problem: Problem, cv: Any, groups: Grouping | None) -> list[Split]:
    from sklearn import model_selection

    design, classes = problem.design, bool(problem.response.classes)
    if isinstance(cv, model_selection.PredefinedSplit):
        cv = list(cv.split())
    try:
        if cv is None or isinstance(cv, Integral):
            kind = f"{'Stratified' * classes}{'Group' * (groups is not None)}KFold"
            cv = getattr(model_selection, kind)(5 if cv is None else cv)
        if hasattr(cv, "split") and not isinstance(cv, str):
            codes = None if groups is None else groups.codes
            return list(cv.split(np.zeros((design.nobs, 1)), problem.response.y, codes))
        # Listed splits count the rows of the data, those that were dropped included.
        places = np.where(design.used, np.cumsum(design.used) - 1, -1)
        pairs = [(places[np.asarray(train)], places[np.asarray(test)]) for train, test in cv]
    except (ValueError, TypeError, IndexError) as error:
        raise PredconfError(f"Cannot split the rows with this cv: {error}") from error
    return [(train[train >= 0], test[test >= 0]) for train, test in pairs]


def _check_splits(problem: Problem, splits: list[Split], groups: Grouping | None) -> None:
    if not splits:
        raise PredconfError("cv gives no fold with test rows.")
    for number, (train, test) in enumerate(splits):
        if np.isin(test, train).any():
            raise PredconfError(f"Fold {number} tests on rows that it was trained on.")
        if len(train) == 0 or np.ptp(problem.response.y[train]) == 0:
            raise PredconfError(
                f"The training rows of fold {number} hold one value of the outcome or none. Use "
                "stratified or shuffled folds."
            )
    if groups and any(np.isin(groups.codes[b], groups.codes[a]).any() for a, b in splits):
        warn("This cv puts rows of one group in both training and test sets. Use GroupKFold.")


def _rounds(splits: list[Split], nobs: int) -> list[int]:
    """A round is a run of folds that test no row twice."""
    rounds, number, tested = [], 0, np.zeros(nobs, bool)
    for _, test in splits:
        if tested[test].any():
            number, tested = number + 1, np.zeros(nobs, bool)
        tested[test] = True
        rounds.append(number)
    return rounds


class Plan:
    """Predictions are (batch, rounds, columns, observations), NaN where a round tests no row.

    There is one column, or one for each class of a multinomial outcome.
    """

    def __init__(self, template: Template, cv: Any, groups: Any) -> None:
        self.template = template
        self.problem = problem = template.problem()
        if problem.multinomial and not is_plain(problem):
            raise PredconfError("With several classes, write the prediction as plain pred.")
        self.groups = problem.grouping(groups, "groups")
        self.splits = [x for x in _draw_splits(problem, cv, self.groups) if len(x[1])]
        _check_splits(problem, self.splits, self.groups)
        self.rounds = _rounds(self.splits, problem.design.nobs)
        #: The (round, observations) that are scored together: each fold, or each round.
        self.units = [(x, test) for x, (_, test) in zip(self.rounds, self.splits, strict=True)]
        self.folds = self.make_folds(self.groups)
        self.pooled = np.mean([fold.roomy for fold in self.folds]) < 0.5
        if self.pooled:
            self.units = [
                (number, np.concatenate([test for x, test in self.units if x == number]))
                for number in range(self.rounds[-1] + 1)
            ]
            self.folds = self.make_folds(self.groups)
        if not any(fold.has_partition for fold in self.folds):
            raise PredconfError(
                "No test fold can be scored: each is too small for the confounds, or holds one "
                "value of the outcome. Use larger, stratified or shuffled folds."
            )

    def make_folds(self, groups: Grouping | None) -> list[Fold]:
        problem = self.problem
        models = (problem.null_baseline, problem.baseline)
        return [Fold(*models, problem.rows_of(x), problem.clusters(groups)) for _, x in self.units]

    def empty(self, count: int, paired: bool = False) -> Array:
        shape = (count, self.rounds[-1] + 1 + paired, self.problem.depth, self.problem.design.nobs)
        return np.full(shape, np.nan)

    def select_rows(self, X: Any) -> Any:
        """The features of the rows used. Arrays, data frames, sparse matrices and lists work."""
        from sklearn.utils import _safe_indexing, indexable

        design = self.problem.design
        count = X.shape[0] if getattr(X, "shape", ()) else len(X) if isinstance(X, list) else None
        if count != design.table.nrows:
            raise PredconfError(
                f"X must have one row for each of the {design.table.nrows:,} rows of the data; it "
                f"{'is a ' + type(X).__name__ if count is None else f'has {count:,}'}."
            )
        design.table.check_order(X, "X")
        X = indexable(X)[0]
        # A copy, as permutations come later and must see the same features.
        return copy(X) if design.used.all() else _safe_indexing(X, np.flatnonzero(design.used))

    @property
    def keeps_splits(self) -> bool:
        """Whether shuffles stay within folds, so that each fold trains on the same rows of X."""
        return not self.pooled and self.rounds[-1] == 0

    @cached_property
    def shows_stability(self) -> bool:
        """Whether this is ordinary k-fold, with one column entering the formula as it is."""
        nobs, sizes = self.problem.design.nobs, np.array([[*map(len, x)] for x in self.splits])
        complete = sizes[:, 1].sum() == nobs and bool(np.all(sizes.sum(axis=1) == nobs))
        single = is_plain(self.problem) and not self.problem.multinomial
        return complete and single and self.keeps_splits

    def own(self, predictions: Array) -> Array:
        """Without the further round of paired predictions."""
        return predictions[..., : self.rounds[-1] + 1, :, :]

    def asked(self, number: int, paired: bool) -> tuple[Array, Array]:
        """The rounds and rows that a fold's model predicts. Its neighbour's are a round on."""
        tests = [self.splits[number - step][1] for step in range(1 + paired)]
        steps = np.repeat(range(len(tests)), [*map(len, tests)])
        return self.rounds[number] + steps, np.concatenate(tests)

    def shuffler(self, blocks: Any, groups: Any) -> Shuffler:
        """Without `blocks` or `groups`, the groups that were split move as wholes."""
        problem = self.problem
        blocks, groups = problem.grouping(blocks, "blocks"), problem.grouping(groups, "groups")
        if blocks and self._blocks_hide_confounding(blocks):
            warn(
                "The confounds differ between these blocks, which the formula does not adjust "
                "for, so the p-value may be too small. Add the blocks to it as a factor."
            )
        if groups is None and self.groups is not None:
            inside = blocks and crossed(blocks, self.groups).size == blocks.size  # type: ignore[union-attr]
            groups = None if inside else self.groups
        for train, test in self.splits if self.keeps_splits else ():
            roles = np.zeros(problem.design.nobs, np.intp)
            roles[train], roles[test] = 1, 2
            blocks = crossed(blocks, Grouping(roles, 3))
        shuffler = Shuffler(problem.design.nobs, blocks, groups, may_flip=False)
        check_shuffler(shuffler, {"outcome": problem.response.y})
        if shuffler.moving_share < 0.5:
            warn(
                f"Only {shuffler.moving_share:.0%} of the rows have a like partner to trade places "
                "with, so the test has little power. If the groups are sites, pass them as blocks=."
            )
        return shuffler

    def _blocks_hide_confounding(self, blocks: Grouping) -> bool:
        """Shuffled features then still predict the confounds, but less well than the real ones."""
        problem, baseline = self.problem, self.problem.baseline
        if all(np.ptp(blocks.codes[rows]) == 0 for _, rows in self.units):
            return False
        trend = baseline.fit.eta.reshape(-1, problem.depth).T
        trend = trend - trend.mean(axis=1, keepdims=True)
        between = blocks.expand(blocks.sum(trend) / blocks.counts) + np.zeros_like(trend)
        unadjusted = baseline.residualize(problem.stack(between)[None]).kept.any()
        return bool(unadjusted and np.sum(between**2) > 0.1 * np.sum(trend**2))

    def _blocks(self, predictions: Array, alone: bool = False) -> Array:
        """(batch, rounds, q, rows): the prediction block of the formula."""
        problem = self.problem
        if is_plain(problem):
            return problem.stack(predictions)
        flat = predictions.reshape(-1, problem.design.nobs)
        filled = np.where(np.isnan(flat), np.nanmedian(flat, axis=1, keepdims=True), flat)
        blocks = [block_for(problem, values, alone) for values in filled]
        padded = np.zeros((len(flat), max(map(len, blocks)), flat.shape[1]))
        for target, block, values in zip(padded, blocks, filled, strict=True):
            # So that a falling transform does not turn the one-sided test round.
            falls = len(block) == 1 and block[0] @ (values - values.mean()) < 0
            target[: len(block)] = -block if falls else block
        return padded.reshape(*predictions.shape[:2], *padded.shape[1:])

    def _by_fold(self, blocks: Array, folds: list[Fold]) -> Iterator[tuple[Fold, Array]]:
        for (number, _), fold in zip(self.units, folds, strict=True):
            yield fold, blocks[:, number].take(fold.rows, axis=-1)

    def statistics(self, predictions: Array, folds: list[Fold] | None = None) -> Array:
        """The studentised statistic of each, summed over folds.

        Paired predictions have one round more, which holds those of a neighbouring fold's model.
        """
        changes = None
        if predictions.shape[1] > self.rounds[-1] + 1:
            changes = predictions[:, 0] - predictions[:, 1]
            predictions = self.own(predictions)
        if self.problem.multinomial:  # each class's own score, as one column, keeps a sign
            blocks = predictions.mT.reshape(*predictions.shape[:2], 1, -1)
        else:
            blocks = self._blocks(predictions) * self.problem.family.sign
        pairs = self._by_fold(blocks, folds or self.folds)
        total, size, change = np.sum([fold.scores(block, changes) for fold, block in pairs], 0)
        if len(self.splits) == 1 or blocks.shape[2] > 1:
            return total
        instability = 1.0 if changes is None else instabilities(size, change, len(self.folds))
        return total / np.sqrt(self._variance_ratios(predictions, instability))

    def _variance_ratios(self, predictions: Array, instability: Array | float) -> Array:
        problem = self.problem
        tested = np.concatenate([rows for number, rows in self.units if number == 0])
        fitted, y = (
            x.reshape(-1, problem.depth).T[:, tested]
            for x in (problem.outcome.mean(problem.baseline.fit.eta), problem.outcome.y)
        )
        whole = len(tested) == problem.design.nobs and np.all(np.diff(tested) > 0)
        first = predictions[:, 0] if whole else predictions[:, 0][..., tested]
        return variance_ratios(y, fitted, first, instability)

    def increments(self, predictions: Array) -> tuple[Array, Array]:
        """The mean over folds of each one's increment, and of its partial correlation."""
        pairs = self._by_fold(self._blocks(predictions), self.folds)
        scores = np.array([fold.increments(block) for fold, block in pairs if fold.has_partition])
        partial = scores[:, 1]
        return scores[:, 0].mean(axis=0), (np.sign(partial) * np.sqrt(np.abs(partial))).mean(axis=0)

    def fold_table(self, predictions: Array) -> pd.DataFrame:
        """The partition in each fold, for a batch of one."""
        alone = self._by_fold(self._blocks(predictions, alone=True), self.folds)
        both = zip(self._by_fold(self._blocks(predictions), self.folds), alone, strict=True)
        rows = [
            [*fold.partition(block[0], own[0]), fold.increments(block)[1][0]]
            if fold.has_partition
            else [np.nan] * 5
            for (fold, block), (_, own) in both
        ]
        table = pd.DataFrame(rows, columns=[*PARTS, "partial_corr"]).rename_axis("fold")
        table["partial_corr"] = np.sign(table["partial_corr"]) * table["partial_corr"].abs() ** 0.5
        table.insert(0, "nobs", [len(observations) for _, observations in self.units])
        return table
