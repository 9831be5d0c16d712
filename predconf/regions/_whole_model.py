"""This module fits one model to all regions, for the strategies that describe its weights."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import Pipeline

from predconf._base import Array, PredconfError
from predconf._crossval.cross_validation import train_folds
from predconf._crossval.estimators import parts_of, warn_if_frozen
from predconf._crossval.learner import Learner
from predconf._crossval.scoring import FoldScoring
from predconf.regions._effects import directions
from predconf.regions._features import Features, read_permutations
from predconf.regions._labels import Regions
from predconf.regions._weight_results import Strategy, WeightResults
from predconf.regions._weight_tables import Maps, rank_columns, rank_stability, weight_columns

_UNLIKE_UNITS = 10  # the ratio of two features' SDs


def _bounded_score(model: Any, X: Any, y: Array) -> float:
    """Give the model's own score, with predictions clipped so that no outlier decides an R²."""
    if not is_regressor(model):
        return float(model.score(X, y))
    return float(r2_score(y, model.predict(X).clip(y.min() - np.ptp(y), y.max() + np.ptp(y))))


def tuned(build: Callable[[Any], Any], values: Any, name: str, classes: bool) -> tuple[Any, str]:
    """Give `build(value)` or, for a list of values, a search among them, with its description."""
    listed = list(values) if pd.api.types.is_list_like(values) else [values]
    candidates = [build(value) for value in listed]
    if not candidates:
        raise PredconfError(f"{name} is an empty list.")
    if len(candidates) == 1:
        return candidates[0], f"{name} = {listed[0]:g}"
    # Shuffled, as data often come sorted by site or class.
    kind = StratifiedKFold if classes else KFold
    search = GridSearchCV(
        Pipeline([("model", candidates[0])]),
        {"model": candidates},
        cv=kind(3, shuffle=True, random_state=0),
        scoring=_bounded_score,
        error_score="raise",
    )
    among = ", ".join(f"{value:g}" for value in listed)
    return search, f"{name} chosen among {among} by an inner 3-fold cross-validation"


class WholeModel:
    """This is one model of all the features. It checks its arguments before anything is fitted."""

    def __init__(
        self,
        scoring: FoldScoring,
        features: Features,
        regions: Regions,
        n_resamples: int,
        rng: Any,
        blocks: Any,
        n_jobs: int | None,
    ) -> None:
        self.scoring = scoring
        self.features = features
        self.regions = regions
        self._count, self.seed = read_permutations(n_resamples, rng, blocks)
        self._blocks = blocks
        self._n_jobs = n_jobs

    def fit(self, estimator: Any, per_sd: bool) -> None:
        """Cross-validate the estimator, and keep each fold's weights and activation pattern."""
        selects_by_name = any(isinstance(part, ColumnTransformer) for part in parts_of(estimator))
        X = self.features.for_estimator if selects_by_name else self.features.values
        self.learner = Learner(estimator, X, self.scoring)
        self._per_sd = per_sd
        warn_if_frozen(estimator)
        if self.learner.pairwise:
            raise PredconfError('X holds features, so use kernel="linear", not a precomputed one.')
        self.model = train_folds(self.learner, self._n_jobs)
        fitted = zip(self.model.estimators, self.scoring.training_folds, strict=True)
        self.maps = Maps.of(self.learner, fitted, per_sd)

    def results(
        self,
        strategy: Strategy,
        by_fold: Mapping[str, Array],
        by_region: Mapping[str, Array],
        by_feature: Mapping[str, Array],
        maps: Maps | None = None,
    ) -> WeightResults:
        """Tabulate the weights by region and by feature, with the strategy's own columns.

        The values of `by_fold` are (folds, regions). Any `maps` replace the mean of the folds'
        maps.
        """
        regions = self.regions
        maps = maps or self.maps
        by_fold = weight_columns(regions, self.maps.weights, self.maps.patterns) | dict(by_fold)
        # Stability selection has no folds of its own.
        ranked = np.nan_to_num(by_fold.get(strategy.key, by_fold.get("selected", np.zeros(0))))
        weights = maps.weights.mean(axis=0)
        pattern = maps.patterns.mean(axis=0)
        columns = {**by_region, **weight_columns(regions, weights, pattern)}
        columns = {strategy.key: columns[strategy.key]} | columns
        columns |= rank_columns(np.nan_to_num(columns[strategy.key]), ranked)
        columns["n_features"] = regions.sizes
        columns["direction"] = directions(
            self.scoring.confound_model, self.features.values, regions
        )
        frame = pd.DataFrame(columns, regions.names)
        owners = pd.Series([*regions.names, None], dtype=object).to_numpy()[regions.owner]
        features = {"region": owners, "weight": weights, "pattern": pattern, **by_feature}
        results = WeightResults(
            self.model,
            replace(strategy, notes=[*strategy.notes, *self._notes(weights)]),
            regions,
            self.features.anatomy,
            frame,
            pd.DataFrame(features, self.features.names),
            rank_stability(ranked),
            by_fold=by_fold,
        )
        if self._count:
            results.permutation_test(self._count, blocks=self._blocks, rng=self.seed)
        return results

    def _notes(self, weights: Array) -> list[str]:
        if not weights.any():
            return ["Every weight is zero: the model uses no feature."]
        unit = "SD of each feature" if self._per_sd else "unit of X"
        notes = [f"A weight is the change in the model's score for one {unit}."]
        if self._per_sd and self.scoring.training.adjusted:
            notes[0] += " The SD is that of what the confounds leave."
        notes += self.features.outlier_notes(np.arange(len(weights)), self.scoring.training)
        spread = np.ma.masked_invalid(self.features.values[:, weights != 0]).std(axis=0)
        if not self._per_sd and spread.max() > _UNLIKE_UNITS * spread.min():
            notes.append(
                "The features' SDs differ more than tenfold, so their weights cannot be compared. "
                "Use per_sd=True."
            )
        if outside := np.count_nonzero(weights[self.regions.owner < 0]):
            notes.append(f"The model also uses {outside:,} feature(s) that lie in no region.")
        return notes
