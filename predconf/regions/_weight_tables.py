"""This module tabulates a cross-validated linear model's weights, by feature and by region."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from predconf._base import Array
from predconf._crossval.learner import Learner
from predconf._crossval.survival_learners import predicts_time
from predconf._crossval.training import TrainingFold
from predconf.regions._labels import Regions
from predconf.regions._weight_map import activation_pattern, mean_imputed, weights_of


@dataclass(frozen=True)
class Maps:
    """Maps hold each model's weights and activation pattern, as (models, features).

    The activation pattern says how much each feature moves with the prediction (Haufe et al.,
    2014). For two classes, positive values favour the event. For several they are mean magnitudes.
    """

    weights: Array
    patterns: Array

    @classmethod
    def of(cls, learner: Learner, fitted: Iterable[tuple[Any, TrainingFold]], per_sd: bool) -> Maps:
        """Compute the maps. `fitted` pairs each model with its training rows."""
        pairs = np.array(
            [_maps(learner, model, training_fold, per_sd) for model, training_fold in fitted]
        )
        return cls(pairs[:, 0], pairs[:, 1])


def _maps(learner: Learner, model: Any, training_fold: TrainingFold, per_sd: bool) -> Array:
    """Give one model's weights and its activation pattern."""
    X = mean_imputed(np.asarray(learner.inputs(training_fold, training_fold.rows[:1])[0]))
    weights = weights_of(model, X)
    # The SD of the training rows: an outlier among the test rows would blow a weight up.
    spread = X.std(axis=0) if per_sd else 1.0
    pattern = activation_pattern(weights, X) / np.where(spread > 0, spread, 1)
    both = np.array([weights * spread, pattern])
    if len(weights) > 1 or len(learner.classes) > 2:
        return np.abs(both).mean(axis=1)
    backwards = (
        learner.places_of_classes(model, training_fold.rows)[0]
        if learner.classes
        else predicts_time(model)
    )
    return -both[:, 0] if backwards else both[:, 0]


def _shares(values: Array) -> Array:
    totals = values.sum(axis=-1, keepdims=True)
    return values / np.where(totals > 0, totals, np.nan)


def weight_columns(regions: Regions, weights: Array, pattern: Array) -> dict[str, Array]:
    """Give each region's mean absolute weight and its share, and the same for the pattern.

    This is the normalised weight of Schrouff et al. (2013).
    """
    by_weight, by_pattern = regions.mean(np.abs([weights, pattern]))
    return {
        "weight": by_weight,
        "share": _shares(by_weight),
        "pattern": by_pattern,
        "pattern_share": _shares(by_pattern),
    }


def rank_columns(overall: Array, by_fold: Array) -> dict[str, Any]:
    """Rank the regions overall and in the folds. The largest is 1, and ties share ranks."""
    ranks = pd.DataFrame(rankdata(-by_fold, axis=1))
    return {
        "rank": rankdata(-overall),
        "mean_rank": ranks.mean().to_numpy(),
        "rank_sd": ranks.std().to_numpy(),
    }


def rank_stability(by_fold: Array) -> float:
    """Give the mean Spearman correlation of the pairs of folds that rank the regions at all."""
    ranks = rankdata(by_fold[np.ptp(by_fold, axis=1) > 0], axis=1)
    if len(ranks) < 2:
        return np.nan
    return float(np.corrcoef(ranks)[np.triu_indices(len(ranks), 1)].mean())
