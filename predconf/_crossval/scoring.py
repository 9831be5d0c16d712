"""Scores of a batch of out-of-fold predictions: fold by fold, and on all rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._crossval.splits import Splits
from predconf._crossval.training import Training, TrainingFold
from predconf._design.variants import on_rows
from predconf._fit.grouping import Grouping
from predconf._inference.folds import Fold, instabilities, variance_ratios
from predconf._inference.partition import PARTS, signed_root
from predconf._model.analysis import Analysis
from predconf._model.confound_model import ConfoundModel
from predconf._model.nested_fits import NestedFits
from predconf._model.options import FitOptions
from predconf._model.placeholder import (
    PRED,
    block_for,
    block_formula,
    is_one_raw_column,
    is_plain,
    raw_for,
)
from predconf._model.prediction_kinds import FixedPredictions
from predconf._storage import Deferred

_FEWEST_MODELS = 4  # with fewer, their spread is too rough a measure


class FoldScoring:
    def __init__(self, splits: Splits, training: Training | None = None) -> None:
        self.splits, self.confound_model, self.outcome = (
            splits,
            splits.confound_model,
            splits.confound_model.outcome,
        )
        self.training = training or Training()
        self.lessons = [TrainingFold(self.confound_model, train) for train, _ in splits.pairs]
        #: Shuffles move features that are adjusted on all rows. The folds' own fits differ by
        #: terms of the confounds, which once shuffled would make every model look less stable.
        self.all_rows = TrainingFold(self.confound_model, np.arange(splits.nobs))
        #: The round and the observations that are scored together: each fold, or each round.
        self.units = [(x, test) for x, (_, test) in zip(splits.rounds, splits.pairs, strict=True)]
        self.pooled = np.mean([x.is_large_enough for x in self.make_folds(None)]) < 0.5
        if self.pooled:
            self.units = [
                (number, np.concatenate([test for x, test in self.units if x == number]))
                for number in range(splits.round_count)
            ]
        #: Where each fold is one whole site, its rows are the only units that it has.
        self.within_groups = splits.leaves_one_group_out and not self.pooled
        self.groups = None if self.within_groups else splits.groups
        self.folds = self.make_folds(self.groups)

    def make_folds(self, groups: Grouping | None) -> list[Fold]:
        models = (self.confound_model.null_baseline, self.confound_model.baseline)
        clusters = FitOptions(groups=groups).clusters(self.outcome)
        return [Fold(*models, self.outcome.rows_of(rows), clusters) for _, rows in self.units]

    @property
    def keeps_splits(self) -> bool:
        """Whether shuffles stay within folds, so that each fold trains on the same rows of X."""
        return not self.pooled and self.splits.round_count == 1

    @cached_property
    def shows_stability(self) -> bool:
        """Whether this is ordinary k-fold, with one column entering the formula as it is."""
        nobs, sizes = self.splits.nobs, np.array([[*map(len, x)] for x in self.splits.pairs])
        complete = sizes[:, 1].sum() == nobs and bool(np.all(sizes.sum(axis=1) == nobs))
        return (
            complete
            and is_one_raw_column(self.confound_model)
            and self.outcome.rows_per_obs == 1
            and self.keeps_splits
        )

    @property
    def is_signed(self) -> bool:
        return self.outcome.rows_per_obs > 1 or len(self.confound_model.prediction_block) == 1

    def raw(self, predictions: Array) -> Array:
        """Give the raw predictions that the formula makes of these, as I(1 - pred) does."""
        return raw_for(self.confound_model, predictions)

    def _columns(self, predictions: Array, alone: bool = False) -> Array:
        """(batch, rounds, q, observations): the prediction's terms in the formula."""
        if is_plain(self.confound_model):
            return predictions
        flat = predictions.reshape(-1, self.splits.nobs)
        filled = np.where(np.isnan(flat), np.nanmedian(flat, axis=1, keepdims=True), flat)
        blocks = [block_for(self.confound_model, values, alone) for values in filled]
        padded = np.zeros((len(flat), max(map(len, blocks)), flat.shape[1]))
        for target, block, values in zip(padded, blocks, self.raw(filled), strict=True):
            # So that a falling transform does not turn the one-sided test round.
            falls = len(block) == 1 and block[0] @ (values - values.mean()) < 0
            target[: len(block)] = -block if falls else block
        return padded.reshape(*predictions.shape[:2], *padded.shape[1:])

    def _blocks(self, predictions: Array, alone: bool = False) -> Array:
        return self.outcome.stack(self._unless_idle(self._columns(predictions, alone), predictions))

    def _by_fold(self, blocks: Array, folds: list[Fold]) -> Iterator[tuple[Fold, Array]]:
        for (number, _), fold in zip(self.units, folds, strict=True):
            yield fold, blocks[:, number].take(fold.rows, axis=-1)

    def statistics(self, predictions: Array, folds: list[Fold] | None = None) -> Array:
        """The studentised statistic of each, summed over folds. They may be paired."""
        changes = None
        if predictions.shape[1] > self.splits.round_count:
            paired = self.raw(predictions[:, :2])
            changes = paired[:, 0] - paired[:, 1]
            predictions = self.splits.without_pairs(predictions)
        if self.outcome.rows_per_obs > 1:  # each class's own score, as one column, keeps a sign
            blocks = predictions.mT.reshape(*predictions.shape[:2], 1, -1)
        else:
            blocks = self._blocks(predictions) * self.outcome.sign
        pairs = self._by_fold(blocks, folds or self.folds)
        total, size, change = np.sum([fold.scores(block, changes) for fold, block in pairs], 0)
        if len(self.splits.pairs) == 1 or blocks.shape[2] > 1:
            return total
        instability = 1.0 if changes is None else instabilities(size, change, len(self.folds))
        return total / np.sqrt(self._variance_ratios(self.raw(predictions), instability))

    @cached_property
    def _trained_and_fitted(self) -> tuple[Array, Array]:
        """What a regressor learns from, and the confound model's part of it."""
        outcome, fit = self.outcome, self.confound_model.baseline.fit
        if outcome.rows_per_obs > 1 or not fit.coupled:
            return outcome.y, outcome.expected(fit)
        return outcome.for_regressor, fit.eta

    def _variance_ratios(self, predictions: Array, instability: Array | float) -> Array:
        tested = np.concatenate([rows for number, rows in self.units if number == 0])
        y, fitted = (
            x.reshape(-1, self.outcome.rows_per_obs).T[:, tested] for x in self._trained_and_fitted
        )
        in_order = len(tested) == self.splits.nobs and np.all(np.diff(tested) > 0)
        first = predictions[:, 0] if in_order else predictions[:, 0][..., tested]
        return variance_ratios(y, fitted, first, instability)

    def mean_fold_increments(self, predictions: Array) -> Array:
        pairs = self._by_fold(self._blocks(predictions), self.folds)
        scores = [fold.increments(block)[0] for fold, block in pairs if fold.has_partition]
        return np.mean(scores, axis=0) if scores else np.full(len(predictions), np.nan)

    def fold_table(self, predictions: Array) -> pd.DataFrame:
        """The partition in each fold, for a batch of one."""
        alone = self._by_fold(self._blocks(predictions, alone=True), self.folds)
        both = zip(self._by_fold(self._blocks(predictions), self.folds), alone, strict=True)
        rows = [
            [*fold.partition(block[0], unadjusted[0]), fold.increments(block)[1][0]]
            if fold.has_partition
            else [np.nan] * 5
            for (fold, block), (_, unadjusted) in both
        ]
        index = pd.Index(range(len(rows)) if self.pooled else self.splits.names, name="fold")
        table = pd.DataFrame(rows, index, [*PARTS, "partial_corr"])
        table["partial_corr"] = np.sign(table["partial_corr"]) * table["partial_corr"].abs() ** 0.5
        table.insert(0, "nobs", [len(observations) for _, observations in self.units])
        return table

    @cached_property
    def _rounds(self) -> list[tuple[Array, ConfoundModel, FitOptions]]:
        """Each round as stored predictions: its rows, its model, and its folds."""
        rounds, given = [], self.splits.options
        if self.within_groups and not given.dependence(self.outcome).strata_count:
            given = replace(given, cov_type="nonrobust", groups=None)
        for number in range(self.splits.round_count):
            folds = self.splits.folds_in(number)
            rows, confound_model = folds >= 0, self.confound_model
            if not rows.all():
                confound_model = confound_model.with_design(on_rows(confound_model.design, rows))
            codes = Grouping(folds, len(self.splits.pairs))
            options = replace(given, folds=codes, fold_names=self.splits.names)
            rounds.append((rows, confound_model, options.take(rows)))
        return rounds

    @cached_property
    def _folded(self) -> list[FixedPredictions]:
        return [options.predictions(confound_model) for _, confound_model, options in self._rounds]

    def _unless_idle(self, blocks: Array, predictions: Array) -> Array:
        """Pooled folds would credit the mean of the other rows with the outcome that it mirrors."""
        if not self.pooled:
            return blocks
        raw = self.raw(predictions)
        degenerate_reason = [
            folded.degenerate_reason(raw[:, number][..., self._rounds[number][0]])
            for number, folded in enumerate(self._folded)
        ]
        return np.where((np.transpose(degenerate_reason) == "")[..., None, None], blocks, 0.0)

    def increments(self, predictions: Array) -> tuple[Array, Array]:
        """Each one's increment and partial correlation on all rows, as `analysis` gives them."""
        columns, raw = self._columns(predictions), self.raw(predictions)
        scores = []
        for number, (rows, confound_model, _) in enumerate(self._rounds):
            baseline, outcome, folded = (
                confound_model.baseline,
                confound_model.outcome,
                self._folded[number],
            )
            degenerate_reason = folded.degenerate_reason(raw[:, number][..., rows])
            values = folded.terms(columns[:, number][..., rows], degenerate_reason)
            residuals, left = baseline.residualize(outcome.stack(values)), baseline.fit.deviance
            gains = baseline.gains(residuals)
            sign = gains.coef[:, 0] * outcome.sign if gains.coef.shape[1] == 1 else np.nan
            root = signed_root(outcome.share_removed(gains.drop, left), np.asarray(sign))
            scores.append([outcome.increment(gains.drop, left, confound_model.null.deviance), root])
        delta, correlation = np.mean(scores, axis=0)
        return delta, correlation

    def confound_models(self, predictions: Array) -> list[tuple[ConfoundModel, FitOptions]]:
        """Each round of a batch of one, as if its predictions had been stored with their folds."""
        confound_models, design = [], self.confound_model.design
        for values, (rows, confound_model, options) in zip(
            predictions[0], self._rounds, strict=True
        ):
            formula, names = design.formula.expanded, [PRED]
            if len(values) > 1:
                formula, names = block_formula(self.confound_model, self.outcome.classes)
            given = design.rebuilt(formula, dict(zip(names, values, strict=True)), rows)
            shared = (
                confound_model.with_prediction_of(given)
                if rows.all()
                else confound_model.with_design(given)
            )
            confound_models.append((shared, options))
        return confound_models

    @property
    def can_measure_instability(self) -> bool:
        """Whether a few models of the first round, on all rows, stand for those of its k folds."""
        pairs = self.splits.pairs[: self.splits.rounds.count(0)]
        complete = all(len(train) + len(test) == self.splits.nobs for train, test in pairs)
        one_column = self.outcome.rows_per_obs == 1 and self.is_signed
        return self.splits.partitions and complete and one_column and len(pairs) >= _FEWEST_MODELS

    def _terms_of(self, of_models: Deferred[Array | None]) -> Array | None:
        if (values := of_models.value) is None or is_plain(self.confound_model):
            return values
        try:
            return np.vstack([block_for(self.confound_model, x) for x in values])
        except PredconfError:  # a model may be certain of its training rows, and logit(1) is none
            return None

    def analysis(self, predictions: Array, of_models: Deferred[Array | None]) -> Analysis:
        """`of_models` are the (models, observations) predictions of some folds' estimators."""
        nested_fits = [NestedFits(*pair) for pair in self.confound_models(predictions)]
        places = [np.flatnonzero(rows) for rows, _, _ in self._rounds]
        whole = None if self.splits.partitions else self.splits.facts
        if whole:
            whole = replace(whole, prediction=nested_fits[0].design.prediction)
        index, terms = self.confound_model.design.index, partial(self._terms_of, of_models)
        return Analysis(
            nested_fits, self.splits.call, places, index, whole=whole, fold_models=terms
        )
