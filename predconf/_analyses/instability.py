"""This module says how much to inflate the standard error of a contrast of out-of-fold predictions.

The folds' models were trained on each other's test rows, which at worst doubles the variance. With
the predictions alone, that is assumed. Where each fold's model can predict every row, the
differences between the models (their instability) show how near that worst case is.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from predconf._analyses.subsets import Subset
from predconf._base import Array
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import NestedFits

# A model's fit to its own training rows hides part of its noise. Simulations set this margin.
_MARGIN = 1.5


class _Models(NamedTuple):
    """These are residuals on the confounds, with their scores and information.

    The first row is the out-of-fold prediction's, and the others are those of the folds' models.
    """

    residuals: Array
    scores: Array
    information: Array

    @classmethod
    def of(cls, fit: NestedFits, terms: Array) -> _Models:
        residuals = fit.baseline.remove_fit(terms)
        information = residuals**2 @ (np.ones(terms.shape[1]) * fit.baseline.root_weights**2)
        return cls(residuals, residuals @ fit.baseline.fit.score, information + 1e-300)

    @property
    def slopes(self) -> Array:
        return self.scores / self.information


def _terms(analysis: Analysis) -> Array | None:
    """Stack the out-of-fold prediction on each fold model's prediction of all rows, if known."""
    out_of_fold = analysis.first.confound_model.prediction_block
    each = analysis.fold_models()
    return None if each is None or len(out_of_fold) > 1 else np.vstack([out_of_fold, each])


def _se_inflation(fit: NestedFits, directions: Array, moved: Array, variances: Array) -> float:
    """Return the factor on a standard error, from two jackknives over the folds' models.

    The first finds the share of the contrast that is training noise, which makes the folds
    correlate. `directions` are the contrast's columns, laid out as `_Models.residuals`.

    The second finds how much the estimates vary with the training rows. `moved` has their values
    under each fold's model, and `variances` their sampling variances in the test rows.
    """
    assert fit.options.folds is not None
    others = fit.options.folds.size - 1
    weighted = directions * fit.baseline.root_weights
    noise = others * weighted[1:].var(axis=0, ddof=1).sum() / (weighted[0] @ weighted[0] + 1e-300)
    training = others * np.mean(moved.var(axis=0) / (variances + 1e-300))
    return float(np.sqrt(1 + min(1, _MARGIN * noise + training)))


def se_inflation_of_difference(first: Analysis, second: Analysis) -> float:
    """Return the factor on the error of the difference of two predictions' increments."""
    fits = (first.first, second.first)
    terms = (_terms(first), _terms(second))
    folds = [fit.options.folds and fit.options.folds.codes for fit in fits]
    if terms[0] is None or terms[1] is None or not np.array_equal(*folds):  # type: ignore[arg-type]
        return max(fit.dependence.se_inflation for fit in fits)
    sides = []
    for fit, stacked in zip(fits, (terms[0], terms[1]), strict=True):
        models = _Models.of(fit, stacked)
        added = models.slopes[0] * models.residuals
        # Each row's part of the drop in deviance.
        parts = fit.baseline.fit.contributions(added[:1]) + fit.full.contributions(added[:1])
        sides.append((added, (models.scores * models.slopes)[1:, None], parts - parts.mean()))
    added, drops, parts = (left - right for left, right in zip(*sides, strict=True))
    return _se_inflation(fits[0], added, drops, fits[0].dependence.uninflated.variances(parts))


def se_inflation_of_slopes(analysis: Analysis, groups: Sequence[Subset]) -> float:
    """Return the factor on the errors of the differences between these groups' slopes."""
    whole = analysis.first
    terms = _terms(analysis)
    fits = [(group.analysis.first, group.members[0]) for group in groups if group.analysis]
    fits = [(fit, members) for fit, members in fits if fit.nested.rank]
    if terms is None or len(fits) < 2:
        return whole.dependence.se_inflation
    directions = np.zeros(terms.shape)
    slopes = []
    variances = []
    for fit, members in fits:
        models = _Models.of(fit, terms[:, members])
        directions[:, members] = models.residuals
        parts = fit.full.contributions(models.residuals[:1]) / models.information[0]
        slopes.append(models.slopes[1:])
        variances.append(fit.dependence.uninflated.variances(parts)[0] + 1e-300)
    moved = np.transpose(slopes)
    errors = np.array(variances)
    common = np.average(moved, axis=1, weights=errors.min() / errors, keepdims=True)
    return _se_inflation(whole, directions, moved - common, errors)
