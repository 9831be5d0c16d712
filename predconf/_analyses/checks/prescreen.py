"""This module screens all curves and pairs roughly, so that few need the exact check.

It works on binned confounds, and does not make them orthogonal to the model. The residuals are
orthogonal already, so little is lost. A "pair" is the interaction of two confounds, and the "exact
check" is the test of an omitted term that `structure` makes on the unbinned rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import special

from predconf._analyses.checks.confounds import Confound
from predconf._base import Array
from predconf._fit.space import row_chunks
from predconf._inference.checks import Checks

_DENSE_LEVELS = 4  # a factor with more is summed by level, and not expanded into columns
_MAX_CELLS = 5_000_000  # in the table of two factors


class RoughTest(NamedTuple):
    """This is a curve or a pair of confounds, with a rough measure of what it would change."""

    confounds: tuple[Confound, ...]
    pvalue: float
    shift: float  # in the prediction's z


class BinnedResiduals:
    """This holds the residuals of each observation and class, ready to be summed over bins."""

    def __init__(self, checks: Checks) -> None:
        self.checks = checks
        self.rows_per_obs = checks.rows_per_obs
        roots = checks.roots
        pair = (checks.outcome, checks.prediction)
        #: (2 * classes, observations), the outcome's classes first.
        self.residuals = np.concatenate(
            [(residuals * roots).reshape(-1, self.rows_per_obs).T for residuals in pair]
        )
        self.weights = (roots**2).reshape(-1, self.rows_per_obs).T
        self._uniform = checks.baseline.working_weights is None

    def by_bin(self, confound: Confound) -> tuple[Array, Array]:
        """Return the sums of the residuals in each bin of a confound, and those of the weights."""
        bins = confound.bins
        totals = bins.counts[None] * 1.0 if self._uniform else bins.sum(self.weights)
        return bins.sum(self.residuals), np.tile(np.maximum(totals, 1e-300), (2, 1))

    def rough_test(self, confounds: tuple[Confound, ...], *projections: Array) -> RoughTest:
        """Test a curve or a pair by the strongest of some (2 * classes, ...) projections."""
        checks = self.checks
        found: list[tuple[float, float]] = []
        for values in projections:
            outcome, prediction = values.reshape(2, -1)
            excess = outcome @ prediction - len(outcome) * checks.z / np.sqrt(checks.df)
            spread = np.sqrt(np.max([outcome @ outcome, prediction @ prediction, len(outcome) / 2]))
            found.append((abs(excess) / spread, excess / np.sqrt(checks.df)))
        z, shift = max(found)
        return RoughTest(confounds, float(2 * special.ndtr(-z)), float(shift))


def _orthonormal(columns: Array, totals: Array) -> Array:
    """Make (k, bins) values orthonormal over the rows, and orthogonal to a constant."""
    roots = np.sqrt(totals / totals.sum())
    basis, triangle = np.linalg.qr((np.vstack([np.ones(len(roots)), columns]) * roots).T)
    return (basis.T / np.maximum(roots, 1e-8))[1:] * (np.abs(triangle.diagonal()[1:, None]) > 1e-9)


def _cosines(confound: Confound, count: int) -> Array:
    """Return (count, bins) cosines of a confound's rank, which stand in for a spline."""
    return np.cos(np.pi * np.arange(1, count + 1)[:, None] * confound.bin_ranks)


def prescreen_curves(binned: BinnedResiduals, confounds: Sequence[Confound]) -> Iterator[RoughTest]:
    """Judge each numeric confound by cosines of its rank, and by its bins."""
    for confound in (
        confound for confound in confounds if confound.numeric and confound.distinct > 2
    ):
        residuals, totals = binned.by_bin(confound)
        cosines = _orthonormal(
            _cosines(confound, min(16, confound.bins.size - 1)), totals.mean(axis=0)
        )
        smooth = residuals @ cosines.T / np.sqrt(totals.sum(axis=1, keepdims=True))
        yield binned.rough_test((confound,), smooth[:, :5], smooth, residuals / np.sqrt(totals))


def _bin_basis(confound: Confound) -> Array:
    """Return (k, bins) values: a line and two cosines, or a factor's contrasts."""
    bins = confound.bins
    if not confound.numeric:
        return _orthonormal(np.eye(bins.size)[1:], bins.counts)
    sums = bins.sum(confound.values.to_numpy())
    line = np.where(bins.counts > 0, sums / np.maximum(bins.counts, 1), confound.sample[0])
    line = (line - line.mean()) / (np.ptp(line) + 1e-300)
    return _orthonormal(np.vstack([line, _cosines(confound, 3)[1:]])[: bins.size - 1], bins.counts)


def prescreen_pairs(binned: BinnedResiduals, confounds: Sequence[Confound]) -> Iterator[RoughTest]:
    """Judge the interaction of each pair of confounds."""
    if len(confounds) < 2:
        return
    dense = [
        confound for confound in confounds if confound.numeric or confound.distinct <= _DENSE_LEVELS
    ]
    wide = [confound for confound in confounds if confound not in dense]
    if len(dense) > 3:
        yield from _dense_pairs(binned, dense)
    for pair in combinations(confounds, 2):
        by_table = len(dense) <= 3 or pair[0] in wide or pair[1] in wide
        if by_table and pair[0].bins.size * pair[1].bins.size <= _MAX_CELLS:
            yield _from_table(binned, pair, [confound in wide for confound in pair])


def _from_table(binned: BinnedResiduals, pair: tuple[Confound, ...], wide: list[bool]) -> RoughTest:
    """Judge one pair from the sums of the residuals in its two-way table."""
    first, second = (confound.bins for confound in pair)
    cells = first.codes.astype(np.intp) * second.size + second.codes
    shape = (-1, first.size, second.size)
    table = np.reshape(
        [np.bincount(cells, residuals, first.size * second.size) for residuals in binned.residuals],
        shape,
    )
    for confound, by_level in zip(pair, wide, strict=True):
        if by_level:
            counts = confound.bins.counts
            table = table / np.sqrt(counts / counts.sum())[:, None]
        else:
            table = _bin_basis(confound) @ table
        table = table.mT
    table = table / np.sqrt(np.tile(binned.weights.sum(axis=1), 2))[:, None, None]
    lines = tuple(slice(1 if confound.numeric else None) for confound in pair)
    return binned.rough_test(pair, table[:, *lines], table)


def _dense_pairs(binned: BinnedResiduals, confounds: Sequence[Confound]) -> Iterator[RoughTest]:
    """Judge all pairs at once, from one weighted cross-product for each residual."""
    bases = [_bin_basis(confound).astype(np.float32) for confound in confounds]
    ends = np.cumsum([0, *map(len, bases)])
    residuals = binned.residuals.astype(np.float32)
    products = np.zeros((len(residuals), ends[-1], ends[-1]))
    for rows in row_chunks(residuals.shape[1], 16):
        pairs = zip(bases, confounds, strict=True)
        columns = np.concatenate(
            [basis.take(confound.bins.codes[rows], axis=1) for basis, confound in pairs]
        )
        for product, weights in zip(products, residuals[:, rows], strict=True):
            product += (columns * weights) @ columns.T
    products /= np.sqrt(np.tile(binned.weights.sum(axis=1), 2))[:, None, None]
    # Every pair is judged at once by its linear-by-linear product and by all its products, and the
    # strongest are kept.
    outcome, prediction = products.reshape(2, binned.rows_per_obs, *products.shape[1:])
    overlap = (outcome * prediction).sum(axis=0)
    blocks = np.add.reduceat(np.add.reduceat(overlap, ends[:-1]), ends[:-1], axis=1)
    sizes = np.triu(np.maximum(np.abs(blocks), np.abs(overlap[np.ix_(ends[:-1], ends[:-1])])), 1)
    for first, second in zip(
        *np.unravel_index(np.argsort(-sizes, None)[:40], sizes.shape), strict=True
    ):
        if first < second:
            block = products[:, ends[first] : ends[first + 1], ends[second] : ends[second + 1]]
            yield binned.rough_test((confounds[first], confounds[second]), block[:, :1, :1], block)
