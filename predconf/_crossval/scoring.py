"""This module scores batches of out-of-fold predictions, fold by fold and on all rows."""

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
    """This scores out-of-fold predictions beyond the confounds, in the folds of some `Splits`.

    See `Splits` for what a round is, and for the layout of a batch of predictions. Where most folds
    are too small to fit the confounds in, the folds of each round are `pooled` and scored as one.
    """

    def __init__(self, splits: Splits, training: Training | None = None) -> None:
        self.splits = splits
        self.confound_model = splits.confound_model
        self.outcome = splits.confound_model.outcome
        self.training = training or Training()
        self.training_folds = [
            TrainingFold(self.confound_model, train) for train, _ in splits.pairs
        ]
        #: Permutations move features that are adjusted on all rows. The folds' own fits differ by
        #: terms of the confounds, which once shuffled would make every model look less stable.
        self.all_rows = TrainingFold(self.confound_model, np.arange(splits.nobs))
        #: Each of these is a round's number and the observations that are scored together.
        self.test_sets = [
            (number, test) for number, (_, test) in zip(splits.rounds, splits.pairs, strict=True)
        ]
        self.pooled = np.mean([fold.is_large_enough for fold in self.make_folds(None)]) < 0.5
        if self.pooled:
            self.test_sets = [
                (
                    number,
                    np.concatenate(
                        [test for in_round, test in self.test_sets if in_round == number]
                    ),
                )
                for number in range(splits.round_count)
            ]
        #: Where each fold is one whole site, its rows are the only units that it has.
        self.within_groups = splits.leaves_one_group_out and not self.pooled
        self.groups = None if self.within_groups else splits.groups
        self.folds = self.make_folds(self.groups)

    def make_folds(self, groups: Grouping | None) -> list[Fold]:
        """Prepare the test of each fold, in which the rows of a group count as one unit."""
        models = (self.confound_model.null_baseline, self.confound_model.baseline)
        clusters = FitOptions(groups=groups).clusters(self.outcome)
        return [Fold(*models, self.outcome.rows_of(rows), clusters) for _, rows in self.test_sets]

    @property
    def keeps_splits(self) -> bool:
        """This says whether permutations stay within folds, so each fold keeps its rows of X."""
        return not self.pooled and self.splits.round_count == 1

    @cached_property
    def shows_stability(self) -> bool:
        """This says whether paired predictions can show how stable the model is across folds.

        That takes ordinary k-fold cross-validation, and a prediction that is one column in the
        formula.
        """
        nobs = self.splits.nobs
        sizes = np.array([[len(train), len(test)] for train, test in self.splits.pairs])
        complete = sizes[:, 1].sum() == nobs and bool(np.all(sizes.sum(axis=1) == nobs))
        return (
            complete
            and is_one_raw_column(self.confound_model)
            and self.outcome.rows_per_obs == 1
            and self.keeps_splits
        )

    @property
    def is_signed(self) -> bool:
        """This says whether the prediction is tested as one column, so the test is one-sided."""
        return self.outcome.rows_per_obs > 1 or len(self.confound_model.prediction_block) == 1

    def raw(self, predictions: Array) -> Array:
        """Give the raw predictions that the formula makes of these, as I(1 - pred) does."""
        return raw_for(self.confound_model, predictions)

    def _columns(self, predictions: Array, alone: bool = False) -> Array:
        """Give the prediction's terms in the formula, as (batch, rounds, columns, observations).

        With `alone`, they are coded as in the model that has no confounds.
        """
        if is_plain(self.confound_model):
            return predictions
        flat = predictions.reshape(-1, self.splits.nobs)
        filled = np.where(np.isnan(flat), np.nanmedian(flat, axis=1, keepdims=True), flat)
        blocks = [block_for(self.confound_model, values, alone) for values in filled]
        padded = np.zeros((len(flat), max(map(len, blocks)), flat.shape[1]))
        for target, block, values in zip(padded, blocks, self.raw(filled), strict=True):
            # A decreasing transform is negated, so that it does not reverse the one-sided test.
            falls = len(block) == 1 and block[0] @ (values - values.mean()) < 0
            target[: len(block)] = -block if falls else block
        return padded.reshape(*predictions.shape[:2], *padded.shape[1:])

    def _blocks(self, predictions: Array, alone: bool = False) -> Array:
        """Give the prediction's terms on the fitted rows, which for several classes are stacked."""
        return self.outcome.stack(
            self._zero_if_degenerate(self._columns(predictions, alone), predictions)
        )

    def tested_blocks(self, predictions: Array) -> Array:
        """Give the (batch, rounds, columns, fitted rows) terms that the folds' statistics test."""
        if self.outcome.rows_per_obs > 1:  # Each class's own score, as one column, keeps a sign.
            return predictions.mT.reshape(*predictions.shape[:2], 1, -1)
        return self._blocks(predictions)

    def _by_fold(self, blocks: Array, folds: list[Fold]) -> Iterator[tuple[Fold, Array]]:
        for (number, _), fold in zip(self.test_sets, folds, strict=True):
            yield fold, blocks[:, number].take(fold.rows, axis=-1)

    def statistics(self, predictions: Array, folds: list[Fold] | None = None) -> Array:
        """Give each prediction's studentised score statistic, summed over the folds.

        The sum is scaled for the correlation between folds. Paired predictions, which have one more
        round, show how large that is.
        """
        changes = None
        if predictions.shape[1] > self.splits.round_count:
            paired = self.raw(predictions[:, :2])
            changes = paired[:, 0] - paired[:, 1]
            predictions = self.splits.without_pairs(predictions)
        blocks = self.tested_blocks(predictions) * self.outcome.sign
        pairs = self._by_fold(blocks, folds or self.folds)
        total, size, change = np.sum([fold.scores(block, changes) for fold, block in pairs], 0)
        if len(self.splits.pairs) == 1 or blocks.shape[2] > 1:
            return total
        instability = 1.0 if changes is None else instabilities(size, change, len(self.folds))
        return total / np.sqrt(self._variance_ratios(self.raw(predictions), instability))

    @cached_property
    def _trained_and_fitted(self) -> tuple[Array, Array]:
        """These are what a regressor learns from, and the confound model's fit to it."""
        outcome = self.outcome
        fit = self.confound_model.baseline.fit
        if outcome.rows_per_obs > 1 or not fit.coupled:
            return outcome.y, outcome.expected(fit)
        return outcome.for_regressor, fit.eta

    def _variance_ratios(self, predictions: Array, instability: Array | float) -> Array:
        """Give the factor by which the correlation between folds inflates each sum's variance."""
        tested = np.concatenate([rows for number, rows in self.test_sets if number == 0])
        y, fitted = (
            values.reshape(-1, self.outcome.rows_per_obs).T[:, tested]
            for values in self._trained_and_fitted
        )
        in_order = len(tested) == self.splits.nobs and np.all(np.diff(tested) > 0)
        first = predictions[:, 0] if in_order else predictions[:, 0][..., tested]
        return variance_ratios(y, fitted, first, instability)

    def mean_fold_increments(self, predictions: Array) -> Array:
        pairs = self._by_fold(self._blocks(predictions), self.folds)
        scores = [fold.increments(block)[0] for fold, block in pairs if fold.has_partition]
        return np.mean(scores, axis=0) if scores else np.full(len(predictions), np.nan)

    def fold_table(self, predictions: Array) -> pd.DataFrame:
        """Tabulate the partition in each fold, for a batch of one."""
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
        table.insert(0, "nobs", [len(observations) for _, observations in self.test_sets])
        return table

    @cached_property
    def _rounds(self) -> list[tuple[Array, ConfoundModel, FitOptions]]:
        """This holds each round's tested rows, their confound model, and the options with its
        folds.
        """
        rounds = []
        given = self.splits.options
        if self.within_groups and not given.dependence(self.outcome).strata_count:
            given = replace(given, cov_type="nonrobust", groups=None)
        for number in range(self.splits.round_count):
            folds = self.splits.folds_in(number)
            rows = folds >= 0
            confound_model = self.confound_model
            if not rows.all():
                confound_model = confound_model.with_design(on_rows(confound_model.design, rows))
            codes = Grouping(folds, len(self.splits.pairs))
            options = replace(given, folds=codes, fold_names=self.splits.names)
            rounds.append((rows, confound_model, options.take(rows)))
        return rounds

    @cached_property
    def _preparers(self) -> list[FixedPredictions]:
        """These prepare each round's predictions, as for stored out-of-fold predictions."""
        return [options.predictions(confound_model) for _, confound_model, options in self._rounds]

    def _zero_if_degenerate(self, blocks: Array, predictions: Array) -> Array:
        """Zero the terms of models that learned nothing, where the folds are pooled.

        Such a model predicts the mean of the other folds, which mirrors its own fold's outcome.
        """
        if not self.pooled:
            return blocks
        raw = self.raw(predictions)
        degenerate_reason = [
            preparer.degenerate_reason(raw[:, number][..., self._rounds[number][0]])
            for number, preparer in enumerate(self._preparers)
        ]
        return np.where((np.transpose(degenerate_reason) == "")[..., None, None], blocks, 0.0)

    def terms_by_round(
        self, predictions: Array
    ) -> Iterator[tuple[ConfoundModel, FitOptions, Array]]:
        """Yield each round's model, its options, and the (batch, columns, rows) terms to fit."""
        columns = self._columns(predictions)
        raw = self.raw(predictions)
        for number, (rows, confound_model, options) in enumerate(self._rounds):
            preparer = self._preparers[number]
            degenerate_reason = preparer.degenerate_reason(raw[:, number][..., rows])
            terms = preparer.terms(columns[:, number][..., rows], degenerate_reason)
            yield confound_model, options, terms

    def increments(self, predictions: Array) -> tuple[Array, Array]:
        """Give the increments and partial correlations on all rows, as `analysis` does."""
        scores = []
        for confound_model, _, terms in self.terms_by_round(predictions):
            baseline = confound_model.baseline
            outcome = confound_model.outcome
            left = baseline.fit.deviance
            gains = baseline.gains(baseline.residualize(outcome.stack(terms)))
            sign = gains.coef[:, 0] * outcome.sign if gains.coef.shape[1] == 1 else np.nan
            root = signed_root(outcome.share_removed(gains.drop, left), np.asarray(sign))
            scores.append([outcome.increment(gains.drop, left, confound_model.null.deviance), root])
        delta, correlation = np.mean(scores, axis=0)
        return delta, correlation

    def confound_models(self, predictions: Array) -> list[tuple[ConfoundModel, FitOptions]]:
        """Give each round of a batch of one as a model of stored predictions, with its folds."""
        confound_models = []
        design = self.confound_model.design
        for values, (rows, confound_model, options) in zip(
            predictions[0], self._rounds, strict=True
        ):
            formula = design.formula.expanded
            names = [PRED]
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
        """This says whether a few of the first round's models can show how they differ."""
        pairs = self.splits.pairs[: self.splits.rounds.count(0)]
        complete = all(len(train) + len(test) == self.splits.nobs for train, test in pairs)
        one_column = self.outcome.rows_per_obs == 1 and self.is_signed
        return self.splits.partitions and complete and one_column and len(pairs) >= _FEWEST_MODELS

    def _terms_of(self, of_models: Deferred[Array | None]) -> Array | None:
        """Turn the predictions of some folds' estimators into the formula's terms, if that can be
        done.
        """
        values = of_models.value
        if values is None or is_plain(self.confound_model):
            return values
        try:
            return np.vstack([block_for(self.confound_model, of_model) for of_model in values])
        except PredconfError:  # a model may be certain of its training rows, and logit(1) is none
            return None

    def analysis(self, predictions: Array, of_models: Deferred[Array | None]) -> Analysis:
        """Analyse a batch of one.

        `of_models` are the (models, observations) predictions of some folds' estimators.
        """
        nested_fits = [NestedFits(*pair) for pair in self.confound_models(predictions)]
        places = [np.flatnonzero(rows) for rows, _, _ in self._rounds]
        whole = None if self.splits.partitions else self.splits.facts
        if whole:
            whole = replace(whole, prediction=nested_fits[0].design.prediction)
        index = self.confound_model.design.index
        terms = partial(self._terms_of, of_models)
        return Analysis(
            nested_fits, self.splits.call, places, index, whole=whole, fold_models=terms
        )
