"""This module splits a prediction into what rows with like confounds share, and each row's own.

Many small effects can be measured in sum when none can be learned, as heritability is. Along the
eigenvectors of a kernel of the confounds, the product of outcome and prediction has the mean
`own + shared · eigenvalue`. The intercept of that regression (Haseman and Elston, 1972) is the
rows' own covariance. It is linear in the outcome, so it is the outcome's product with one column,
which this module returns.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from predconf._base import Array
from predconf._core.parallel import progress, run
from predconf._fit.space import row_chunks
from predconf._inference.shapes.kernel import ConfoundSpace, project_out_both
from predconf._inference.shapes.length_scales import length_scales

_BLOCK = 640
_SMALL_BLOCK = 256
_MOST_ROWS_IN_FULL_BLOCKS = 20_000
_PILOT_BLOCKS = 32
_FEWEST_ROWS_FOR_GLOBAL_CURVES = 2_000
_GLOBAL_KNOTS = 8
_RATIOS = np.append(0, np.logspace(-2, 3, 16))  # of the shared variance to the own
_ROWS_AT_FULL_POWER = 1_500
_TRIAL_ROWS = 1_280
_MOST_DOUBLINGS = 2
_CLEARLY_BETTER = 4.0  # the sum of the outcome's z and the prediction's


class Split(NamedTuple):
    """This holds the columns that isolate the rows' own part of a prediction."""

    #: The outcome's product with these (observations, q) columns estimates its own covariance
    #: with the prediction's columns.
    own: Array
    #: The share of the information in the rows' own variation that those columns keep.
    efficiency: float


class _Block(NamedTuple):
    """This is the eigendecomposition of one block's kernel, beyond the additive terms."""

    rows: Array
    values: Array
    vectors: Array


def _decompose(space: ConfoundSpace, scales: Array, rows: Array) -> _Block:
    basis = space.additive_basis(rows, 3 if space.nobs <= _FEWEST_ROWS_FOR_GLOBAL_CURVES else 0)
    # The identity parts the kernel's own null space from the directions that are projected out.
    kernel = np.exp(-space.distances(rows, scales)) + np.eye(len(rows))
    values, vectors = np.linalg.eigh(project_out_both(basis, kernel))
    kept = values > 0.5
    return _Block(rows, np.maximum(values[kept] - 1 - 1e-9, 0), vectors[:, kept])


def _variance_ratio(squares: Array, spectrum: Array) -> float:
    """Fit var = σ²(1 + ratio · spectrum) by REML, and return the ratio."""
    variances = 1 + _RATIOS[:, None] * spectrum
    scales = np.maximum((squares / variances).mean(axis=1), 1e-300)
    likelihoods = -len(spectrum) * np.log(scales) - np.log(variances).sum(axis=1)
    return float(_RATIOS[likelihoods.argmax()])


@dataclass(frozen=True)
class _Spectrum:
    """This says how the shared variance grows with the eigenvalue: as a power of it."""

    power: float
    unit: float  # the mean of the eigenvalues to that power, by which they are divided
    ratios: tuple[float, float]  # shared over own variance, in the outcome and in the prediction

    @classmethod
    def fit(cls, values: Array, squares: list[Array], power: float) -> _Spectrum:
        unit = max(float(np.mean(values**power)), 1e-300)
        outcome, prediction = (_variance_ratio(side, values**power / unit) for side in squares)
        return cls(power, unit, (outcome, prediction))

    def shared(self, values: Array) -> Array:
        return values**self.power / self.unit

    def weights(self, values: Array) -> Array:
        """Return the precision of each product of outcome and prediction."""
        shared = self.shared(values)
        return 1 / ((1 + self.ratios[0] * shared) * (1 + self.ratios[1] * shared))


class _Moments(NamedTuple):
    """These are one block's parts of the regression of the products on their components."""

    cross: Array  # the weighted cross-product of the components
    totals: Array  # how much of each component is the rows' own
    filtered: Array  # (components, rows, q): the prediction, weighted by each component


def _moments(
    space: ConfoundSpace, spectrum: _Spectrum, residuals: Array, block: _Block
) -> _Moments:
    """What the rows of one family share is no shape, so each grouping is a component too."""
    vectors = block.vectors
    components = [np.ones(len(block.values))]
    # Rounding error turns the vectors of equal eigenvalues, so only their mean can be used.
    ties = np.cumsum(np.diff(block.values, prepend=block.values[:1]) > 1e-8)
    for units in space.units:
        shares = (units.take(block.rows).sum(vectors.T) ** 2).sum(axis=1)
        components.append((np.bincount(ties, shares) / np.bincount(ties))[ties])
    totals = np.append(np.sum(components, axis=1), 0.0)
    design = np.array([*components, spectrum.shared(block.values)])
    weighted = design * spectrum.weights(block.values)
    filtered = vectors @ (weighted[..., None] * (vectors.T @ residuals[block.rows]))
    return _Moments(weighted @ design.T, totals, filtered)


def _moments_of_rows(
    shared: tuple[ConfoundSpace, Array, _Spectrum, Array], rows: Array
) -> _Moments:
    space, scales, spectrum, residuals = shared
    return _moments(space, spectrum, residuals, _decompose(space, scales, rows))


def _own_part(each: Iterable[_Moments]) -> Array:
    """Solve the regression, and return the (rows, q) columns for these blocks, in their order."""
    cross, totals, filtered = zip(*each, strict=True)
    coef = np.linalg.lstsq(np.sum(cross, axis=0), np.sum(totals, axis=0), rcond=1e-9)[0]
    return np.concatenate([np.tensordot(coef, part, 1) for part in filtered])


def _efficiency(own: Array, prediction: Array) -> float:
    return float(np.vdot(own, prediction) / (np.vdot(own, own) + 1e-300))


def _without_curves(space: ConfoundSpace, values: Array) -> Array:
    """Subtract an additive spline of all rows, which is finer than any one block could fit."""
    everyone = np.arange(space.nobs)
    knots = space.affordable_knots(space.nobs, _GLOBAL_KNOTS)
    chunks = [everyone[part] for part in row_chunks(space.nobs, 64)]

    def columns(rows: Array) -> Array:
        return np.hstack([np.ones((len(rows), 1)), space.curves(rows, knots)])

    gram = 0.0
    products = 0.0
    for rows in chunks:
        basis = columns(rows)
        gram = gram + basis.T @ basis
        products = products + basis.T @ values[rows]
    coef = np.linalg.lstsq(np.asarray(gram), products, rcond=1e-11)[0]
    return values - np.vstack([columns(rows) @ coef for rows in chunks])


def _power(nobs: int, trained: bool) -> float:
    """Return the power of the eigenvalues. A lower one allows for more fine detail.

    "Fine detail" is variation over short distances in the confounds, which has small eigenvalues.
    Its bias does not shrink with the rows, so more rows must allow for more. Learners that saw the
    training rows leave less of it. The constants were set on real tables.
    """
    return float(min(_ROWS_AT_FULL_POWER / nobs, 1) ** 0.3 * (1.7 if trained else 1))


def _leave_one_out_errors(blocks: list[_Block], residuals: Array) -> Array:
    """Return each row's squared error when the others predict it, at the best variance ratio."""
    unit = max(np.concatenate([block.values for block in blocks]).mean(), 1e-300)
    errors = []
    for rows, values, vectors in blocks:
        precisions = 1 / (1 + values[:, None] / unit * _RATIOS)
        diagonals = np.maximum(vectors**2 @ precisions, 1e-9)
        rotated = (vectors.T @ residuals[rows]).T
        squares = sum((vectors @ (precisions * column[:, None])) ** 2 for column in rotated)
        # The first factor undoes the leverage of the terms that were projected out.
        errors.append(diagonals[:, :1] * squares / diagonals**2)
    by_ratio = np.vstack(errors)
    return by_ratio[:, by_ratio.sum(axis=0).argmin()]


def _sharpened(
    space: ConfoundSpace, scales: Array, trial: list[Array], sides: tuple[Array, Array]
) -> tuple[Array, list[_Block]]:
    """Double the scales while that clearly predicts the outcome and the prediction better.

    The likelihood cannot decide, as it also favours a sharp kernel where variances are unequal.
    The `trial` blocks are returned too, decomposed under the chosen scales.
    """
    blocks = [_decompose(space, scales, rows) for rows in trial]
    if not any(len(block.values) for block in blocks):
        return scales, blocks
    for _ in range(_MOST_DOUBLINGS):
        sharper = [_decompose(space, 2 * scales, rows) for rows in trial]
        gains = [
            _leave_one_out_errors(blocks, side) - _leave_one_out_errors(sharper, side)
            for side in sides
        ]
        # The floor keeps rounding error from counting as a gain.
        if sum(gain.sum() / np.sqrt(gain @ gain + 1e-9) for gain in gains) < _CLEARLY_BETTER:
            break
        scales, blocks = 2 * scales, sharper
    return scales, blocks


def split_prediction(
    space: ConfoundSpace, outcome: Array, prediction: Array, trained: bool, n_jobs: int | None
) -> Split:
    """Split (observations, q) residuals of the prediction, given those of the outcome.

    `trained` says that the confound model holds learners from the training rows.
    """
    width = outcome.shape[1]
    both = np.hstack([outcome, prediction])
    if space.nobs > _FEWEST_ROWS_FOR_GLOBAL_CURVES:
        both = _without_curves(space, both)
    outcome = both[:, :width]
    prediction = both[:, width:]
    # The prediction shows a shape best, so many classes of the outcome must not outvote it.
    votes = max(width // prediction.shape[1], 1)
    scales = length_scales(space, np.hstack([outcome, *[prediction] * votes]))
    largest = _BLOCK if space.nobs <= _MOST_ROWS_IN_FULL_BLOCKS else _SMALL_BLOCK
    # Positions are random, so the first blocks in this order are a random sample of them.
    blocks = sorted(space.blocks(scales, largest), key=lambda rows: int(rows[0]))
    trial = blocks[: max(_TRIAL_ROWS // len(blocks[0]), 2)]
    scales, pilot = _sharpened(space, scales, trial, (outcome, prediction))
    rest_of_pilot = progress(blocks[len(pilot) : _PILOT_BLOCKS], "Shapes")
    pilot += [_decompose(space, scales, rows) for rows in rest_of_pilot]
    squares = [
        np.concatenate([np.mean((part.vectors.T @ side[part.rows]) ** 2, axis=1) for part in pilot])
        for side in (outcome, prediction)
    ]
    values = np.concatenate([part.values for part in pilot])
    if len(values) == 0:
        return Split(np.zeros(prediction.shape), 1.0)
    spectrum = _Spectrum.fit(values, squares, _power(space.nobs, trained))

    shared = (space, scales, spectrum, prediction)
    each = chain(
        (_moments(space, spectrum, prediction, part) for part in pilot),
        run(_moments_of_rows, shared, blocks[len(pilot) :], n_jobs, "Shapes", threads=True),
    )
    own = np.empty(prediction.shape)
    own[np.concatenate(blocks)] = _own_part(each)
    efficiency = _efficiency(own, prediction)
    if spectrum.power > 1:
        # Fine detail that such a power ignores seldom misleads the test, but it dilutes the
        # estimate. So the efficiency is averaged with that of a power of 1, which allows for it.
        plain = _Spectrum.fit(values, squares, 1.0)
        in_pilot = _own_part(_moments(space, plain, prediction, part) for part in pilot)
        other = _efficiency(in_pilot, prediction[np.concatenate(blocks[: len(pilot)])])
        efficiency = float(np.sqrt(max(efficiency, 0) * max(other, 0)))
    return Split(own, efficiency)
