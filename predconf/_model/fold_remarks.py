"""This module notices folds that follow a confound or the outcome, as those of a sorted file do."""

from __future__ import annotations

import numpy as np
import pandas as pd

from predconf._base import Array
from predconf._core.findings import Finding, found
from predconf._design.variants import confound_names
from predconf._fit.grouping import Grouping
from predconf._inference.fold_offsets import FEWEST_ROWS
from predconf._model.confound_model import ConfoundModel
from predconf._model.options import FitOptions
from predconf._model.prediction_kinds import OutOfFoldPredictions

_NEARLY = 0.5  # the share of one's variation that the other must explain


def _beyond_chance(share: float, cells: Grouping) -> float:
    """Adjust a share of variance for the number of cells, as the adjusted R² does."""
    nobs = len(cells.codes)
    return 1 - (1 - share) * (nobs - 1) / (nobs - cells.size) if nobs > cells.size else 0.0


def _share_of_numbers(values: Array, folds: Grouping) -> float:
    """Return the adjusted share of the variance of the ranks that lies between folds."""
    ranks = pd.Series(values).rank().to_numpy()
    between = folds.expand(folds.mean(ranks[None])).var()
    return _beyond_chance(between / ranks.var(), folds) if np.ptp(ranks) else 0.0


def _share_of_labels(response: Grouping, predictor: Grouping) -> float:
    """Return Goodman and Kruskal's tau, adjusted: how well `predictor` predicts `response`."""
    cells, counts = np.unique(response.codes * predictor.size + predictor.codes, return_counts=True)
    within = np.sum(counts**2 / predictor.counts[cells % predictor.size]) / len(response.codes)
    chance = np.sum((response.counts / len(response.codes)) ** 2)
    return _beyond_chance((within - chance) / (1 - chance), predictor) if response.size > 1 else 0.0


def _follows(values: Array, is_number: bool, folds: Grouping, may_be_meant: bool) -> bool:
    """Say whether the folds and a variable explain half of each other's variation or more.

    With `may_be_meant`, folds that the variable determines exactly count as deliberate.
    """
    levels = Grouping.of(pd.factorize(values)[0])
    of_folds = _share_of_labels(folds, levels)
    if may_be_meant and of_folds > 1 - 1e-9:  # as when whole sites are left out
        return False
    share = _share_of_numbers(values, folds) if is_number else _share_of_labels(levels, folds)
    # Numbers with few values may be the codes of sites.
    few = levels.size <= len(values) / FEWEST_ROWS
    return bool(share >= _NEARLY or (few and of_folds >= _NEARLY))


def remarks_on_folds(confound_model: ConfoundModel, options: FitOptions) -> list[Finding]:
    predictions = options.predictions(confound_model)
    if not isinstance(predictions, OutOfFoldPredictions):
        return []
    design = confound_model.design
    outcome = confound_model.outcome
    folds = predictions.folds
    # Stretches of time follow any slow confound, and must not be shuffled.
    if options.dependence(outcome).time or not 1 < folds.size <= design.nobs / FEWEST_ROWS:
        return []
    names = []
    if _follows(outcome.observed, not outcome.classes, folds, False):
        names.append(design.outcome_name)
    for name in confound_names(design):
        values = design.variables[name]
        if _follows(values.to_numpy(), values.dtype.kind == "f", folds, True):
            names.append(name)
    return [found("folds_follow", names=names)] if names else []
