"""This module adjusts a fit for a shape of the confounds that no formula describes.

The prediction has a "shared" part, which rows with similar confounds have in common, and each row's
"own" part. `split_prediction` gives the column whose product with the outcome estimates the
covariance of the own parts. All else of the prediction becomes a confound. The ordinary test of the
prediction is then the test of that covariance, for every outcome and design.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from predconf._analyses.checks.confounds import Confound, confounds_of
from predconf._analyses.checks.shape_sample import (
    ShapeSample,
    outcome_residuals,
    prediction_residuals,
)
from predconf._base import Array
from predconf._design.learned_columns import LEARNED_SHAPE
from predconf._design.variants import is_curve, source_of
from predconf._formula.terms.smooths import DEFAULT_K
from predconf._inference.shapes.kernel import orthonormal
from predconf._inference.shapes.variance_components import split_prediction
from predconf._model.nested_fits import NestedFits

_LEAST_OWN_SHARE = 0.02  # keeps the prediction from being aliased with the learned column
_CURVE_LEVEL = 0.01
_LEAST_CURVE_SHARE = 0.005
_FEWEST_VALUES_FOR_A_SMOOTH = 10
_MOST_SMOOTH_CELLS = 30_000_000


class LearnedShape(NamedTuple):
    """These are the columns to add to the confounds, with the `Split.efficiency` that they
    leave.
    """

    columns: dict[str, Array]
    efficiency: float


def learn_shape(fits: NestedFits, n_jobs: int | None) -> LearnedShape | None:
    """Estimate the shared part as new confounds. It is None where no confound varies."""
    residuals, columns = prediction_residuals(fits)
    sample = ShapeSample.of(fits, confounds_of(fits.design), residuals, slice(None))
    if not sample.space.coordinates:
        return None
    # Learners that saw far fewer rows than these know none of the fine detail that these show.
    trained = fits.design.training_rows >= fits.design.nobs / 2
    split = split_prediction(sample.space, sample.outcome, sample.prediction, trained, n_jobs)
    own = np.empty(residuals.shape)
    own[:, sample.rows] = split.own.T
    single = fits.outcome.rows_per_obs == 1
    adjuster = fits.baseline if single else fits.confound_model.by_observation
    own = adjuster.remove_fit(own)
    # The slopes make the new columns orthogonal to `own` under the model's own weights.
    weighted = adjuster.solver.gram.weigh(own)
    sizes = np.sqrt(np.mean(residuals**2, axis=1, keepdims=True))
    slopes = np.linalg.lstsq(weighted @ own.T, weighted @ (residuals / sizes).T)[0].T
    shortfall = max(_LEAST_OWN_SHARE - np.linalg.eigvals(slopes).real.min(), 0)
    shared = columns / sizes - (slopes + shortfall * np.eye(len(own))) @ own
    shared -= shared.mean(axis=1, keepdims=True)
    names = [f"{LEARNED_SHAPE}_{number + 1}" for number in range(len(shared))]
    names = [LEARNED_SHAPE] if len(names) == 1 else names
    return LearnedShape(dict(zip(names, shared, strict=True)), split.efficiency)


def _curve_share(fits: NestedFits, confound: Confound, residuals: Array) -> float:
    """Return the share of the outcome's residuals that a curve explains, or 0 if it is chance."""
    basis = orthonormal(fits.confound_model.by_observation.remove_fit(confound.basis(4)).T)
    classes = max(residuals.shape[1] - 1, 1)
    df = basis.shape[1] * classes
    share = float(np.sum((basis.T @ residuals) ** 2) / np.sum(residuals**2))
    clear = df and special.chdtrc(df, share * len(residuals) * classes) < _CURVE_LEVEL
    return share if clear else 0.0


def smoothed_confounds(
    fits: NestedFits, residuals: Array | None = None
) -> tuple[list[str], list[str]]:
    """Return the confound terms with a smooth for each curve in the outcome, and those confounds.

    The learned column makes the test valid without them, but they win back power. Any
    (observations, k) `residuals` are searched for curves in place of the outcome's.
    """
    design = fits.design
    residuals = outcome_residuals(fits) if residuals is None else residuals
    straight = [
        confound
        for confound in confounds_of(design)
        if confound.numeric
        and confound.distinct >= _FEWEST_VALUES_FOR_A_SMOOTH
        and not any(is_curve(design, term[0]) for term in confound.terms)
    ]
    shares = [_curve_share(fits, confound, residuals) for confound in straight]
    room = min(design.nobs / 4, _MOST_SMOOTH_CELLS / len(fits.outcome.y)) // DEFAULT_K
    least = max([_LEAST_CURVE_SHARE, *sorted(shares, reverse=True)[int(room) :]])
    curved = [confound for confound, share in zip(straight, shares, strict=True) if share > least]
    lines = [term for confound in curved for term in confound.plain_terms]
    kept = [source_of(term) for term in design.confound_terms if term not in lines]
    smooths = [f"s({confound.spelling})" for confound in curved]
    return [*kept, *smooths], [confound.name for confound in curved]
