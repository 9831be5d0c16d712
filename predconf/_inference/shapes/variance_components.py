"""This module splits a prediction into what rows with like confounds share, and each row's own.

Many small effects can be measured in sum when none can be learned, as heritability is. Along the
eigenvectors of a kernel of the confounds, the product of outcome and prediction has the mean
`own + shared · eigenvalue`. The intercept of that regression (Haseman and Elston, 1972) is the
rows' own covariance. It is linear in the outcome, so it is the outcome's product with one column,
which this module returns.
"""

from __future__ import annotations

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
_POWERS = np.array([1, 0.85, 0.7, 0.6, 0.5, 0.35])
_ROWS_FOR_A_POWER = 1_500
_PULL_TO_FIRST = 30.0
_FEW_CONFOUNDS, _MANY_CONFOUNDS = 6, 10
#: Among few confounds, the power is this much above 1 under a broad kernel and under a sharp one.
_EXTRA_POWER_BY_SHARPNESS = ((1.0, 2.0), (0.8, 0.4))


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


def _variance_ratio(squares: Array, spectrum: Array) -> tuple[float, float]:
    """Fit var = σ²(1 + ratio · spectrum) by REML. Return the ratio and twice its log-likelihood."""
    variances = 1 + _RATIOS[:, None] * spectrum
    scales = np.maximum((squares / variances).mean(axis=1), 1e-300)
    likelihoods = -len(spectrum) * np.log(scales) - np.log(variances).sum(axis=1)
    return float(_RATIOS[likelihoods.argmax()]), float(likelihoods.max())


@dataclass(frozen=True)
class _Spectrum:
    """This says how the shared variance grows with the eigenvalue: as a power of it."""

    power: float
    unit: float  # the mean of the eigenvalues to that power, by which they are divided
    ratios: tuple[float, float]  # shared over own variance, in the outcome and in the prediction

    @classmethod
    def fit(cls, values: Array, squares: list[Array], powers: Array) -> _Spectrum:
        """Take the first of the `powers`, unless the prediction clearly has finer detail."""
        candidates = []
        for power in powers:
            unit = max(float(np.mean(values**power)), 1e-300)
            (of_outcome, _), (of_prediction, likelihood) = (
                _variance_ratio(side, values**power / unit) for side in squares
            )
            merit = likelihood - _PULL_TO_FIRST * np.log2(power / powers[0]) ** 2
            candidates.append((merit, cls(float(power), unit, (of_outcome, of_prediction))))
        return max(candidates, key=lambda candidate: candidate[0])[1]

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


def _powers(space: ConfoundSpace, scales: Array, trained: bool) -> Array:
    """Return the powers to try, in falling order. A lower one allows for more fine detail.

    "Fine detail" is variation over short distances in the confounds, which has small eigenvalues.
    Among few confounds rows are close, and the kernel sees nearly all of a shape. The bias from
    fine detail does not shrink with the rows, so more rows must allow for more, unless learners
    that saw the training rows have taken most of it up.
    """
    size = min(_ROWS_FOR_A_POWER / space.nobs, 1)
    few = np.interp(len(space.coordinates), [_FEW_CONFOUNDS, _MANY_CONFOUNDS], [1, 0])
    extra = np.interp(scales @ space.mean_distances, *_EXTRA_POWER_BY_SHARPNESS)
    first = (1 + extra * few * size) * (1 if trained else size ** (1 / 4))
    least = size ** (1 / 14 if trained else 2 / 5) - 0.08
    return first * _POWERS[least <= _POWERS]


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
    blocks = space.blocks(scales, largest)
    stride = -(-len(blocks) // _PILOT_BLOCKS)
    pilot = [_decompose(space, scales, rows) for rows in progress(blocks[::stride], "Shapes")]
    squares = [
        np.concatenate([np.mean((part.vectors.T @ side[part.rows]) ** 2, axis=1) for part in pilot])
        for side in (outcome, prediction)
    ]
    values = np.concatenate([part.values for part in pilot])
    if len(values) == 0:
        return Split(np.zeros(prediction.shape), 1.0)
    spectrum = _Spectrum.fit(values, squares, _powers(space, scales, trained))

    others = [rows for place, rows in enumerate(blocks) if place % stride]
    shared = (space, scales, spectrum, prediction)
    each = chain(
        (_moments(space, spectrum, prediction, part) for part in pilot),
        run(_moments_of_rows, shared, others, n_jobs, "Shapes", threads=True),
    )
    cross, totals, filtered = zip(*each, strict=True)
    coef = np.linalg.lstsq(np.sum(cross, axis=0), np.sum(totals, axis=0), rcond=1e-9)[0]
    own = np.empty(prediction.shape)
    for rows, part in zip([*blocks[::stride], *others], filtered, strict=True):
        own[rows] = np.tensordot(coef, part, 1)
    return Split(own, float(np.vdot(own, prediction) / (np.vdot(own, own) + 1e-300)))
