"""This module turns a fit's confounds and residuals into the arrays of `_inference.shapes`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from predconf._analyses.checks.confounds import Confound
from predconf._base import Array
from predconf._fit.grouping import Grouping
from predconf._formula.rlang.values import Factor, Numeric, RandomIntercept, Smooth
from predconf._inference.shapes.kernel import ConfoundSpace, Coordinate
from predconf._model.nested_fits import NestedFits

_SEED = 0


@dataclass(frozen=True)
class ShapeSample:
    """This holds some observations in an order that follows from their values alone.

    So the order of the rows and terms, the units and the names of levels change no result.
    """

    rows: Array  # the observations, in that order
    space: ConfoundSpace
    #: These are (observations, k) residuals of the confound model, each with a variance near 1.
    outcome: Array
    prediction: Array

    @classmethod
    def of(
        cls, fits: NestedFits, confounds: Sequence[Confound], prediction: Array, rows: Array | slice
    ) -> ShapeSample:
        """Take these `rows`. `prediction` holds its (q, observations) residuals."""
        chosen = np.arange(fits.design.nobs)[rows]
        outcome = _standardized(outcome_residuals(fits)[chosen])
        residuals = _standardized(prediction.T[chosen])
        sizes = [(values**2).sum(axis=1).astype(np.float32) for values in (outcome, residuals)]
        order = np.lexsort(sizes)[np.random.default_rng(_SEED).permutation(len(chosen))]
        chosen = chosen[order]
        columns, factors = _formula_terms(fits, chosen)
        space = ConfoundSpace(
            _coordinates(fits, confounds, chosen),
            _standardized(columns.T - columns.mean(axis=1)),
            [factor.take(chosen) for factor in factors],
            [units.take(chosen) for units in dependent_units(fits)],
        )
        return cls(chosen, space, outcome[order], residuals[order])

    @property
    def aligned_outcome(self) -> Array:
        """These are the outcome's residuals, combined to rise with each column of `prediction`."""
        return _standardized(self.outcome @ (self.outcome.T @ self.prediction))


def outcome_residuals(fits: NestedFits) -> Array:
    """Return the confound model's (observations, classes) scores, without the prior weights."""
    scores = fits.baseline.fit.score
    weights = fits.outcome.weights
    return (scores if weights is None else scores / weights).reshape(fits.design.nobs, -1)


def prediction_residuals(fits: NestedFits) -> tuple[Array, Array]:
    """Return the prediction's (q, observations) residuals, and the columns that they are of.

    Aliased columns are left out, and the others are combined into uncorrelated ones.
    """
    residuals, columns = _uncorrelated_residuals(fits)
    if len(residuals) < 2:
        return residuals, columns
    # The axes of the fourth moments (Cardoso, 1989) do not depend on how the columns were written.
    axes = np.linalg.eigh((residuals * (residuals**2).sum(axis=0)) @ residuals.T)[1].T[::-1]
    return axes @ residuals, axes @ columns


def _uncorrelated_residuals(fits: NestedFits) -> tuple[Array, Array]:
    columns = fits.confound_model.prediction_matrix.columns
    if fits.outcome.rows_per_obs == 1:
        return fits.nested.directions, fits.nested.mix[fits.nested.kept] @ columns
    residuals = fits.confound_model.by_observation.residualize(columns[None])
    kept = residuals.kept[0]
    columns = residuals.mix[0, kept] @ columns
    if not fits.baseline.space.penalized:
        return residuals.values[0, kept], columns
    return np.array([_left_by_penalties(fits, column) for column in columns]), columns


def _left_by_penalties(fits: NestedFits, column: Array) -> Array:
    """Return what a model of several classes leaves of a column, averaged over its classes.

    The smooths keep the outcome's penalties. Least squares would leave less than the test does, and
    hide a shape that can still decide it.
    """
    stack = fits.outcome.stack
    shape = (-1, len(column), fits.outcome.rows_per_obs)
    units = stack(np.ones((1, len(column)))).reshape(shape)
    left = fits.baseline.remove_fit(stack(column[None])).reshape(shape)
    units = units - units.mean(axis=2, keepdims=True)
    return (left * units).sum(axis=(0, 2)) / (units**2).sum(axis=(0, 2))


def dependent_units(fits: NestedFits) -> list[Grouping]:
    """Return the groupings of the observations that the fit's errors allow for."""
    step = fits.outcome.rows_per_obs
    nobs = fits.design.nobs
    groupings = (Grouping(units.codes[::step], units.size) for units in fits.dependence.groupings)
    return [grouping for grouping in groupings if grouping.size < nobs]


def _standardized(values: Array) -> Array:
    return values / np.maximum(np.sqrt(np.mean(values**2, axis=0)), 1e-300)


def _formula_terms(fits: NestedFits, rows: Array) -> tuple[Array, list[Grouping]]:
    """Return the formula's (k, rows) unpenalised columns, and its factors as codes of all rows."""
    design = fits.design
    factors = [design.strata] if design.strata else []
    columns = []
    others = []
    for term in design.confound_terms:
        value = design.values[term[0]]
        if len(term) == 1 and isinstance(value, Factor | RandomIntercept):
            factors.append(value if isinstance(value, Factor) else value.factor)
        elif len(term) == 1 and isinstance(value, Numeric):
            columns.append(value.columns[:, rows])
        elif not design.is_penalized(term):
            others.append(term)
    beside = [term for term in design.confound_terms if term not in others]
    columns.append(fits.confound_model.block(others, beside)[:, rows])
    return np.vstack(columns), [Grouping(factor.codes, len(factor.levels)) for factor in factors]


def _coordinates(fits: NestedFits, confounds: Sequence[Confound], rows: Array) -> list[Coordinate]:
    """Return the kernel's axes: one for each confound that varies here, and one for any strata."""
    design = fits.design
    coordinates = []
    for confound in confounds:
        if confound.numeric and confound.distinct > 2:
            smooth = any(isinstance(design.values[term[0]], Smooth) for term in confound.terms)
            coordinates.append(_of_number(confound.values.to_numpy()[rows], smooth))
        else:
            coordinates.append(_of_labels(confound.levels.codes[rows]))
    if design.strata and not fits.outcome.matched_sets:
        coordinates.append(_of_labels(design.strata.codes[rows]))
    varying = [coordinate for coordinate in coordinates if np.ptp(coordinate.ranks)]
    # The positions are random, so this sorts the confounds by nothing but their values.
    positions = np.linspace(-1, 1, len(rows))
    return sorted(varying, key=lambda candidate: round(abs(float(candidate.ranks @ positions)), 6))


def _of_number(values: Array, smooth: bool) -> Coordinate:
    """Make the axis of a numeric confound, from its mid-ranks and its standardised values."""
    codes, counts = np.unique(values, return_inverse=True, return_counts=True)[1:]
    ranks = (np.cumsum(counts) - counts / 2) / len(values)
    return Coordinate(ranks[codes], _standardized(values - values.mean()), smooth)


def _of_labels(codes: Array) -> Coordinate:
    """Number the levels as they first appear, so that their names do not matter."""
    firsts, codes = np.unique(codes, return_index=True, return_inverse=True)[1:]
    return Coordinate(firsts.argsort().argsort()[codes].astype(float))
