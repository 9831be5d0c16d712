"""This module draws the folds: the rows that each one trains on, and those that it predicts."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, warn
from predconf._core.calls import Call
from predconf._core.facts import ModelFacts
from predconf._fit.grouping import Grouping
from predconf._foreign_internals import take_features
from predconf._inference.dependence.persistence import blocks_of
from predconf._inference.resampling.shuffling import constant_within
from predconf._model.analysis import facts_of
from predconf._model.confound_model import ConfoundModel
from predconf._model.groupings import each_grouping
from predconf._model.options import FitOptions
from predconf._model.placeholder import is_plain
from predconf._model.request import Request

Split = tuple[Array, Array]
_FEWEST_FOR_A_NAME = 10  # a smaller fold may be one person, whose label is not to be stored


def _is_fold_column(cv: Any) -> bool:
    """Say whether `cv` gives each row's fold, as a column name or a vector."""
    vector = isinstance(cv, list | np.ndarray) and len(cv) > 0 and np.isscalar(cv[0])
    return vector or isinstance(cv, str | pd.Series | pd.Categorical) or hasattr(cv, "to_list")


def _by_level(codes: Array) -> list[Split]:
    """Make the splits that leave out one level at a time."""
    return [
        (np.flatnonzero(codes != level), np.flatnonzero(codes == level))
        for level in np.unique(codes)
    ]


def _draw(
    confound_model: ConfoundModel, cv: Any, groups: Grouping | None
) -> tuple[list[Split], str]:
    """Give the training and test rows of each fold, and a description of the splitter."""
    from sklearn import model_selection

    design = confound_model.design
    balanced = confound_model.outcome.balanced_on
    if isinstance(cv, model_selection.PredefinedSplit):
        cv = list(cv.split())
    try:
        if cv is None or isinstance(cv, Integral):
            kind = "KFold" if groups is None else "GroupKFold"
            kind = kind if balanced is None else f"Stratified{kind}"
            cv = getattr(model_selection, kind)(5 if cv is None else cv)
        if hasattr(cv, "split"):
            y = confound_model.outcome.observed if balanced is None else balanced
            pairs = cv.split(np.zeros((design.nobs, 1)), y, groups.codes if groups else None)
            named = type(cv).__repr__ is not object.__repr__
            return list(pairs), " ".join(repr(cv).split()) if named else type(cv).__name__
        # Listed splits count the rows of the data, those that were dropped included.
        pairs = [(design.places_of(train), design.places_of(test)) for train, test in cv]
    except (ValueError, TypeError, IndexError) as error:
        raise PredconfError(f"Cannot split the rows with this cv: {error}") from error
    return pairs, "the given splits"


def _check(confound_model: ConfoundModel, pairs: list[Split], groups: Grouping | None) -> None:
    """Refuse folds that test their training rows or cannot be trained on. Warn of split groups."""
    if not pairs:
        raise PredconfError("cv gives no fold with test rows.")
    outcome = confound_model.outcome
    values = outcome.observed if outcome.balanced_on is None else outcome.balanced_on
    values = outcome.observed if np.ptp(values) == 0 else values
    for number, (train, test) in enumerate(pairs):
        if np.isin(test, train).any():
            raise PredconfError(f"Fold {number} tests on rows that it was trained on.")
        if len(train) == 0 or np.ptp(values[train]) == 0:
            raise PredconfError(
                f"The training rows of fold {number} hold one value of the outcome or none. Use "
                "stratified or shuffled folds."
            )

    def are_cut(units: Grouping | None) -> bool:
        if units is None:
            return False
        return any(np.isin(units.codes[test], units.codes[train]).any() for train, test in pairs)

    if are_cut(outcome.matched_sets):
        raise PredconfError("This cv cuts matched sets. Use GroupKFold, or a number of folds.")
    if are_cut(groups):
        warn("This cv puts rows of one group in both training and test sets. Use GroupKFold.")


@dataclass(frozen=True, eq=False)
class Splits:
    """Splits are the folds of a cross-validation, with the model that will judge its predictions.

    A round is a run of folds that test no row twice, such as one repeat of k folds. A batch of
    predictions is (batch, rounds, columns, observations), with NaN where a round does not test a
    row. There is one column, or one for each class.
    """

    confound_model: ConfoundModel
    call: Call
    pairs: Sequence[Split]  # each fold's training rows and test rows
    names: list[Any]  # of the folds
    options: FitOptions  # those of the fit, before the folds are added
    splitter: str  # how the folds were made, in words
    named_after_groups: bool = False  # Each fold is then one group, and has its label as a name.

    @classmethod
    def draw(cls, call: Call, formula: str, data: Any, cv: Any, groups: Any, **model: Any) -> Self:
        """Read the arguments of a cross-validation, and draw its folds."""
        arguments = {"formula": formula, "data": data, "groups": groups, **model}
        request = Request.read(
            call.given(cv=None if isinstance(cv, int) and cv == 5 else cv), arguments
        )
        confound_model = request.with_values().confound_model()
        if confound_model.outcome.rows_per_obs > 1 and not is_plain(confound_model):
            raise PredconfError(
                "With several classes, write the prediction as plain pred, with no function or "
                "interaction around it."
            )
        options = FitOptions.read(confound_model, **request.fit)
        dependence = options.dependence(confound_model.outcome)
        grouping = next(iter(dependence.groups), None)
        names = None
        if len(dependence.groups) + bool(dependence.time) > 1:
            raise PredconfError(
                "Folds cannot keep two crossed groupings whole, as in a panel, so there would be "
                "no valid test. Predict an independent test set, and fit that with these options."
            )
        if dependence.time and (cv is None or isinstance(cv, Integral)):
            codes = blocks_of(dependence.time, max(int(cv or 5), 1)).codes
            pairs = _by_level(codes)
            splitter = "unbroken stretches of time"
        elif _is_fold_column(cv):
            factor = confound_model.design.labels(cv, "cv")
            pairs = _by_level(factor.codes)
            names = factor.levels
            splitter = f"the folds in {cv if isinstance(cv, str) else 'a column'}"
        else:
            pairs, splitter = _draw(
                confound_model, cv, grouping or confound_model.outcome.matched_sets
            )
            pairs = [pair for pair in pairs if len(pair[1])]
        _check(confound_model, pairs, grouping)
        splits = cls(
            confound_model, request.call, pairs, names or list(range(len(pairs))), options, splitter
        )
        splits._check_rounds()
        if names is None and splits.leaves_one_group_out:
            factor = confound_model.design.labels(
                each_grouping(confound_model.design, groups)[0], "groups"
            )
            names = [factor.levels[factor.codes[test[0]]] for _, test in pairs]
            return replace(splits, names=names, named_after_groups=True)
        return splits

    def _check_rounds(self) -> None:
        fewest = int(self._round_sizes.min())
        if not self.partitions and fewest < self.confound_model.by_observation.edf + 2:
            raise PredconfError(
                f"This cv tests as few as {fewest} rows without testing one twice, which is too "
                "few to fit the formula to. Use larger test sets, KFold or RepeatedKFold."
            )

    @property
    def written_names(self) -> list[Any]:
        """These name the folds in files. Folds that may each be one person are only numbered."""
        smallest = min(len(test) for _, test in self.pairs)
        if self.named_after_groups or smallest < _FEWEST_FOR_A_NAME:
            return list(range(len(self.pairs)))
        return self.names

    def to_record(self) -> dict[str, Any]:
        # With leave-one-out, the training rows of all folds would take the rows squared.
        pairs = [
            (None if np.array_equal(train, self._others(test)) else train, test)
            for train, test in self.pairs
        ]
        record = {"setup": self.confound_model.to_record(), "call": self.call, "pairs": pairs}
        record["names"] = self.written_names
        return record | {"options": self.options, "splitter": self.splitter}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        confound_model = ConfoundModel.from_record(record["setup"])
        every = np.arange(confound_model.design.nobs)
        pairs = [
            (np.delete(every, test) if train is None else train, test)
            for train, test in record["pairs"]
        ]
        groups = record.get("groups")  # format 1 had these, and no other options
        options = record.get("options") or FitOptions(
            "cluster" if groups else "nonrobust", groups, corrects_coupled=False
        )
        return cls(
            confound_model, record["call"], pairs, record["names"], options, record["splitter"]
        )

    @property
    def groups(self) -> Grouping | None:
        return next(iter(self.options.dependence(self.confound_model.outcome).groups), None)

    def _others(self, rows: Array) -> Array:
        return np.delete(np.arange(self.nobs), rows)

    @property
    def nobs(self) -> int:
        return self.confound_model.design.nobs

    @cached_property
    def rounds(self) -> list[int]:
        """This lists the round of each fold."""
        rounds = []
        number = 0
        tested = np.zeros(self.nobs, bool)
        for _, test in self.pairs:
            if tested[test].any():
                number += 1
                tested[:] = False
            tested[test] = True
            rounds.append(number)
        return rounds

    @property
    def round_count(self) -> int:
        return self.rounds[-1] + 1

    @cached_property
    def _round_sizes(self) -> Array:
        return np.bincount(self.rounds, [len(test) for _, test in self.pairs])

    @property
    def partitions(self) -> bool:
        """This says whether each round tests every row, so that it is a repeat of k folds."""
        return bool(np.all(self._round_sizes == self.nobs))

    @property
    def facts(self) -> ModelFacts:
        """These are the model's facts for all the rows, whether tested or only trained on."""
        count = len(self.pairs)
        facts = facts_of(self.confound_model, self.options, self.call)
        facts = replace(facts, folds=self.rounds.count(0), repeats=self.round_count)
        if self.partitions:
            return facts
        tested = np.unique(np.concatenate([test for _, test in self.pairs]))
        return replace(facts, splits=count, tested=len(tested))

    @property
    def description(self) -> str:
        """This completes the sentence "It was cross-validated ..."."""
        count = len(self.pairs)
        repeats = self.round_count
        if not self.partitions:
            design = "1 split" if count == 1 else f"{count} splits"
        elif repeats > 1 and count == repeats * self.rounds.count(0):
            design = f"{repeats} repeats of {count // repeats} folds"
        else:
            design = f"{count} folds"
        return f"in {design} by {self.splitter}"

    def folds_in(self, number: int) -> Array:
        """Give each observation's fold in this round, or -1 where the round does not test it."""
        folds = np.full(self.nobs, -1)
        for fold in np.flatnonzero(np.array(self.rounds) == number).tolist():
            folds[self.pairs[fold][1]] = fold
        return folds

    @cached_property
    def leaves_one_group_out(self) -> bool:
        if self.groups is None or self.round_count > 1 or len(self.pairs) != self.groups.size:
            return False
        return constant_within(self.folds_in(0), self.groups) and self.folds_in(0).min() >= 0

    def empty(self, count: int, paired: bool = False) -> Array:
        """Make a batch of `count` predictions that are all NaN."""
        return np.full(
            (count, self.round_count + paired, self.confound_model.outcome.rows_per_obs, self.nobs),
            np.nan,
        )

    def rows_to_predict(self, number: int, paired: bool) -> tuple[Array, Array]:
        """Give the round and the row of each prediction that a fold's model makes.

        With `paired`, the model also predicts the rows of the fold before it, which go into a
        further round. Their difference from that fold's own predictions shows how stable the model
        is.
        """
        tests = [self.pairs[number - step][1] for step in range(1 + paired)]
        steps = np.repeat(range(len(tests)), [*map(len, tests)])
        return self.rounds[number] + steps, np.concatenate(tests)

    def without_pairs(self, predictions: Array) -> Array:
        """Drop the further round that paired predictions have."""
        return predictions[..., : self.round_count, :, :]

    def select_rows(self, X: Any) -> Any:
        """Give the rows used of X, which may be an array, a frame, a sparse matrix or a list."""
        from sklearn.utils import indexable

        design = self.confound_model.design
        count = X.shape[0] if getattr(X, "shape", ()) else len(X) if isinstance(X, list) else None
        if count != design.table.given_rows:
            raise PredconfError(
                f"X must have one row for each of the {design.table.given_rows:,} rows of the "
                f"data; it {'is a ' + type(X).__name__ if count is None else f'has {count:,}'}."
            )
        design.table.check_order(X, "X")
        X = indexable(X)[0]
        if isinstance(X, pd.DataFrame | pd.Series):  # its labels may say who the rows are
            X = X.reset_index(drop=True)
        # A copy, as permutations come later and must see the same features.
        rows = design.given_rows
        return copy(X) if np.array_equal(rows, np.arange(count)) else take_features(X, rows)
