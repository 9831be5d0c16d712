"""This module draws the conclusions of all regions' tests, under one correction that they share.

A "scan" is one run of those tests. `_analyses.many` explains the "probes" by which it is checked.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from predconf._analyses.many.conclusions import Conclusions, Corrections, findings_of
from predconf._analyses.many.shared_correction import (
    SharedCorrection,
    find_correction,
    spread_evenly,
)
from predconf._base import Array, PredconfWarning
from predconf._core.calls import Remedy
from predconf._core.conclusion import ALPHA
from predconf._crossval.scoring import FoldScoring
from predconf._crossval.splits import Splits
from predconf._inference.out_of_fold import FOLD_SE_INFLATION
from predconf._model.analysis import Analysis
from predconf._model.options import FitOptions
from predconf._present.text import many
from predconf._storage import Deferred
from predconf.regions._scan import Models, Scan, as_z

_MOST_RETRAINED = 5
_LIMITS = ("delta_low", "delta_high")


@dataclass(frozen=True)
class Probes:
    """This analyses the prediction of single regions, or their mean, for the checks."""

    typed: Models  # under the user's own formula, before any correction
    #: These are the (regions, columns, rows) predictions of the scan as typed.
    predictions: Array
    given_groups: Any
    #: This draws folds that keep other groups whole.
    redraw: Callable[[Any], Splits]
    _models: dict[int, Models] = field(default_factory=dict)

    def accepts(self, remedy: Remedy) -> bool:
        """Folds and permutations can keep one grouping whole, but not a time series."""
        groups = remedy.get("groups")
        return groups is not None and not isinstance(groups, list) and "time" not in remedy

    def models(self, correction: SharedCorrection) -> Models:
        """Return the regions' models with this correction. Each correction extends the last."""
        if not correction.steps:
            return self.typed
        if (count := len(correction.steps)) not in self._models:
            splits = self.typed.scoring.splits
            if "groups" in correction.arguments:
                splits = self.redraw(correction.arguments["groups"])
            if correction.terms is not None:
                model = splits.confound_model
                design = splits.confound_model.design
                columns = {name: values[design.used] for name, values in correction.columns.items()}
                extended = design.extended(correction.formula(design), columns)
                splits = replace(splits, confound_model=model.with_design(extended))
            scoring = FoldScoring(splits, self.typed.scoring.training)
            self._models[count] = replace(self.typed, scoring=scoring)
        return self._models[count]

    def values(self, positions: Array) -> Array:
        design = self.typed.scoring.confound_model.design
        values = np.full((len(positions), design.table.nrows), np.nan)
        values[:, design.used] = self.predictions[positions, -1]
        return values

    def analysis(self, correction: SharedCorrection, positions: Array) -> Analysis:
        models = self.models(correction)
        scoring = models.scoring
        retrains = bool(correction.arguments or (correction.steps and scoring.training.adjusted))
        if retrains or scoring.splits.round_count > 1:
            places = spread_evenly(positions, _MOST_RETRAINED).tolist()
            each = [scoring.splits.without_pairs(models.fit(place)[2]) for place in places]
            mean = np.mean(each, axis=0)
        else:
            mean = self.predictions[positions].mean(axis=0)[None, None]
        return scoring.analysis(mean, Deferred.known(None))

    def on_all_rows(self, correction: SharedCorrection) -> Analysis:
        splits = self.models(correction).scoring.splits
        return Analysis.of(splits.confound_model, FitOptions(), splits.call)


class ConcludedScan(NamedTuple):
    """This holds the scan of the corrected `models`, with the conclusions as its table."""

    scan: Scan
    models: Models
    corrections: Corrections
    #: This scores the scan's predictions under permutation.
    null_scoring: FoldScoring


def _findings(typed: Scan, scoring: FoldScoring, ranked: Array) -> Array:
    """Return the significant regions. Without permutations, Bonferroni's rule decides."""
    if typed.frame["pvalue"].notna().any():
        return findings_of(typed.frame, ranked)
    z = as_z(scoring, typed.frame["statistic"].to_numpy()[ranked])
    return ranked[z > -special.ndtri(ALPHA / max(len(ranked), 1)) * FOLD_SE_INFLATION]


def with_normal_tests(scan: Scan, scoring: FoldScoring) -> Scan:
    """Test a scan that has no permutations by its sums over the folds, as the fold test does."""
    statistics = scan.frame["statistic"].to_numpy()
    pvalues = special.ndtr(-as_z(scoring, statistics) / FOLD_SE_INFLATION)
    if not scoring.is_signed:
        df = len(scoring.folds) * len(scoring.confound_model.prediction_block)
        pvalues = special.chdtrc(df, statistics / FOLD_SE_INFLATION**2)
    return scan._replace(frame=scan.frame.drop(columns="pvalue_fwer").assign(pvalue=pvalues))


def _on_scale_of(scan: Scan, corrected: FoldScoring, typed: FoldScoring) -> Scan:
    """Restate the sums over folds, as a larger confound model may have pooled its folds."""
    ratio = len(typed.folds) / len(corrected.folds)
    ratio = np.sqrt(ratio) if typed.is_signed else ratio
    frame = scan.frame.assign(statistic=ratio * scan.frame["statistic"])
    return scan._replace(frame=frame, threshold=ratio * scan.threshold)


def _set_limits(conclusions: Conclusions, model_table: pd.DataFrame) -> None:
    """Make the intervals of this model's table agree with the conclusions."""
    table = conclusions.table
    low, root, high = np.sqrt(model_table[["delta_low", "delta", "delta_high"]].to_numpy(float).T)
    margins = np.maximum(high - root, root - low)
    if table["pvalue"].notna().any():
        conclusions.set_limits(_LIMITS, margins / -special.ndtri(ALPHA / 2), one_sided=True)
    else:
        zeroed = (table["delta"] == 0).to_numpy()
        table.loc[zeroed, "delta_low"], table.loc[zeroed, "delta_high"] = 0.0, margins[zeroed] ** 2


def _threshold(table: pd.DataFrame, thresholds: list[float]) -> float:
    """Return a threshold that parts the significant statistics from the others, if one does."""
    significant = table["pvalue_fwer"] <= ALPHA
    parting = (
        threshold
        for threshold in thresholds
        if ((table["statistic"] > threshold) == significant).all()
    )
    return next(parting, np.nan)


def conclude(
    models: Models,
    scan_of: Callable[[Models], Scan],
    groups: Any,
    redraw: Callable[[Any], Splits],
) -> ConcludedScan:
    """Scan the regions as typed, find what they need corrected, and scan them under that."""
    typed = corrected = scan_of(models)
    conclusions = Conclusions(typed.frame)
    scoring = models.scoring
    threshold = typed.threshold
    if scoring.splits.options.correct:
        statistics = typed.frame["statistic"].to_numpy()
        ranked = np.argsort(-statistics, kind="stable")[: np.count_nonzero(~np.isnan(statistics))]
        probes = Probes(models, typed.predictions, groups, redraw)
        correction = find_correction(probes, ranked, _findings(typed, scoring, ranked))
        if correction.steps:
            models = probes.models(correction)
            with warnings.catch_warnings(action="ignore", category=PredconfWarning):
                corrected = _on_scale_of(scan_of(models), models.scoring, scoring)
            conclusions.take(corrected.frame, correction.steps)
            conclusions.check_findings(probes, correction, ranked)
            threshold = _threshold(conclusions.table, [corrected.threshold, typed.threshold])
        conclusions.zero_backwards(1)
        _set_limits(conclusions, corrected.frame)
    frame = many.annotated(conclusions.finished(), conclusions.corrections)
    # The mean increment by chance comes from the last model that was permuted.
    permuted = (models.scoring, corrected) if len(corrected.null_predictions) else (scoring, typed)
    concluded = Scan(frame, typed.predictions, permuted[1].null_predictions, threshold)
    return ConcludedScan(concluded, models, conclusions.corrections, permuted[0])
