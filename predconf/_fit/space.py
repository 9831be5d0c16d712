"""This module holds a model's column space: one absorbed factor, and columns of full rank."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from predconf._base import Array
from predconf._core.parallel import progress
from predconf._fit.grouping import Grouping
from predconf._fit.likelihood import CoupledInformation

_T = TypeVar("_T")
# A column is aliased when its residual on earlier columns is this small beside its spread,
_RANK_TOLERANCE = 1e-9
# or this small beside its magnitude, which makes it rounding error.
ROUNDING = 1e-13
# The Gram matrix is trusted while its correlation form has no smaller eigenvalue.
_WELL_CONDITIONED = 1e-5
# A cross-product that is a difference of sums gets this much more, so that it stays positive.
CANCELLATION = 1e-14
_CHUNK_CELLS = 2**17
_PANEL = 32  # vectors that are taken together, so that the earlier ones are read once for all
_LONG_WIDTH = 200  # a cross-product of more columns may keep the user waiting
_LONG_CELLS = 2**21  # and so may the fit of a model with more cells


@dataclass(frozen=True)
class DesignBasis:
    """This is a well-conditioned basis of a model matrix, and how the raw columns give it.

    Coefficient vectors hold the absorbed levels first, and then the columns. An intercept is an
    absorbed factor with one level. When the absorbed factor is a random effect, the first column is
    the intercept. Every penalty is diagonal.
    """

    levels: Grouping
    basis: Array  # (..., p, n)
    penalties: Array  # (smoothing parameters, levels + p)
    # Column k is to_raw[:, k] @ (the raw columns) + to_levels[:, k] @ (the level dummies).
    to_raw: Array
    to_levels: Array
    intercepts: tuple[int, ...] = ()  # the rows of `penalties` that belong to random intercepts
    #: An array that starts with `basis` and has one row free. The first column added takes it.
    spare: list[Array] = field(default_factory=list, kw_only=True)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"spare": []}

    @property
    def columns(self) -> Array:
        return self.basis

    def columns_at(self, rows: slice) -> Array:
        return self.basis[..., rows]

    def last_columns(self, count: int) -> Array:
        """Return the last `count` columns, which were appended to a smaller space."""
        return self.basis[len(self.basis) - count :]

    @property
    def width(self) -> int:
        """This is the number of columns, without the absorbed levels."""
        return int(self.basis.shape[-2])

    @property
    def nobs(self) -> int:
        return len(self.levels.codes)

    @property
    def size(self) -> int:
        """This is the number of coefficients, with the absorbed levels."""
        return self.levels.size + self.width

    @property
    def penalized(self) -> bool:
        return len(self.penalties) > 0

    @cached_property
    def random(self) -> bool:
        """This says whether the absorbed factor is a random effect."""
        return bool(self.penalties[:, 0].any())

    @cached_property
    def mean_squares(self) -> Array:
        """These are the nominal mean squares of each dummy and column."""
        squares = np.ones(self.size)
        squares[: self.levels.size] = 1 / self.levels.size
        return squares

    def predict(self, coef: Array) -> Array:
        """Return X @ coef, which takes (..., k, size) to (..., k, n)."""
        split = self.levels.size
        values = product(coef[..., split:], self.columns)
        for rows in row_chunks(self.nobs, 4):
            values[..., rows] += self.levels.expand(coef[..., :split], rows)
        return values

    def project(self, values: Array) -> Array:
        """Return X' @ values, which takes (..., k, n) to (..., k, size)."""
        dense = product(values, self.columns.mT)
        return np.concatenate([self.levels.sum(values), dense], axis=-1)

    def constant(self, value: float) -> Array:
        """Return the coefficients that make eta equal `value` in every row."""
        coef = np.zeros(self.size)
        if self.random:
            coef[self.levels.size] = value
        else:
            coef[: self.levels.size] = value
        return coef

    def beside(self, block: Array) -> DesignBasis:
        """Append unpenalised columns, or a batch of them, leaving `to_raw` and `to_levels`."""
        if self.spare and block.shape[:-1] == (1,):
            columns = self.spare.pop()
            columns[-1] = block
        else:
            shared = np.broadcast_to(self.columns, block.shape[:-2] + self.columns.shape)
            columns = np.concatenate([shared, block], axis=-2)
        penalties = np.pad(self.penalties, ((0, 0), (0, block.shape[-2])))
        return replace(self, basis=columns, penalties=penalties, spare=[])

    def extended(self, values: Array, mix: Array, coef: Array) -> DesignBasis:
        """Append the columns values = mix @ raw - predict(coef).

        Unlike `beside`, this extends `to_raw` and `to_levels` too.
        """
        levels = coef[:, : self.levels.size].T
        dense = coef[:, self.levels.size :].T
        corner = np.zeros((mix.shape[1], self.width))
        return replace(
            self.beside(values),
            to_raw=np.block([[self.to_raw, -self.to_raw @ dense], [corner, mix.T]]),
            to_levels=np.hstack([self.to_levels, -levels - self.to_levels @ dense]),
        )

    def level_totals(self, weights: Array | None) -> Array:
        if weights is None:
            return np.maximum(self.levels.counts, 1e-300)
        return np.maximum(self.levels.sum(weights[..., None, :])[..., 0, :], 1e-300)

    def level_moments(self, weights: Array | None) -> tuple[Array, Array]:
        """Return each level's total weight, and the columns' weighted means in it."""
        totals = self.level_totals(weights)
        return totals, self.levels.sum(self.columns, weights) / totals[..., None, :]

    def moments(self, weights: Array | None) -> tuple[Array, Array, Array]:
        """Return the `level_moments`, and the weighted cross-product within levels."""
        totals, means = self.level_moments(weights)
        within = np.zeros((*means.shape[:-1], self.width))
        for rows in with_progress(row_chunks(self.nobs, self.width), self.width):
            centred = self.columns[..., rows] - self.levels.expand(means, rows)
            if weights is not None:
                centred *= np.sqrt(weights[..., None, rows])
            within += centred @ centred.mT
        return totals, means, within

    def coupled_cross(self, information: CoupledInformation) -> Array:
        """Return X'IX for the columns X."""
        return information.cross(self.columns)

    def take(self, rows: Array) -> DesignBasis:
        """Return this space on some rows, with its rank found afresh and its penalties kept."""
        levels = Grouping.of(self.levels.codes[rows])
        split = self.levels.size
        penalties = np.hstack([self.penalties[:, : levels.size], self.penalties[:, split:]])
        space = build_space(self.columns[:, rows], levels, penalties, magnitude=1e4)
        return replace(space, intercepts=self.intercepts)


def product(left: Array, right: Array) -> Array:
    """Return left @ right, as one matrix product where `right` is not a batch."""
    if left.shape[-1] == 1:  # numpy does not hand this shape to BLAS, and its own loop is slow
        return left * right
    if right.ndim > 2 or left.ndim <= 2:
        return left @ right
    rows = math.prod(left.shape[:-1])
    return (left.reshape(rows, left.shape[-1]) @ right).reshape(*left.shape[:-1], right.shape[-1])


def cross_product(columns: Array, weights: Array | None) -> Array:
    """Return X'WX for (..., p, n) columns and (..., n) weights, none of them negative."""
    if weights is None:
        return columns @ columns.mT
    total: Array | float = 0.0
    width = columns.shape[-2]
    for rows in with_progress(row_chunks(columns.shape[-1], 2 * width), width):
        part = columns[..., rows] * np.sqrt(weights[..., None, rows])
        total = total + part @ part.mT
    return np.asarray(total)


def row_chunks(nobs: int, width: int) -> list[slice]:
    """Split the rows into runs that fit in the processor's cache."""
    step = max(_CHUNK_CELLS // max(width, 1), 1024)
    return [slice(start, start + step) for start in range(0, nobs, step)]


def with_progress(parts: Sequence[_T], width: int) -> Iterable[_T]:
    """Show a progress bar for a wide model. Narrow ones get none, as resampling fits thousands."""
    return progress(parts, "Fitting", len(parts)) if width > _LONG_WIDTH else parts


def iterations(count: int, space: DesignBasis, label: str) -> Iterable[int]:
    """Count up to `count` iterations, with a progress display where the model is large."""
    large = space.nobs * (space.width + 4) > _LONG_CELLS
    return progress(iter(range(count)), label) if large else range(count)


def orthonormalize(vectors: Array, floors: Array) -> tuple[Array, Array]:
    """Orthonormalise (..., q, n) vectors in order, by block Gram-Schmidt with two passes.

    This returns (basis, mix), where basis = mix @ vectors. A vector whose residual is no longer
    than its floor is aliased, and becomes zero.
    """
    count = vectors.shape[-2]
    basis = vectors.copy()
    mix = np.broadcast_to(np.eye(count), (*vectors.shape[:-1], count)).copy()

    def remove(these: slice, earlier: slice) -> None:
        if earlier.stop > earlier.start:
            overlap = basis[..., these, :] @ basis[..., earlier, :].mT
            basis[..., these, :] -= overlap @ basis[..., earlier, :]
            mix[..., these, :] -= overlap @ mix[..., earlier, :]

    def lengths(values: Array, these: slice) -> Array:
        return np.sqrt(np.vecdot(values[..., these, :], values[..., these, :]))

    panels = [slice(start, min(start + _PANEL, count)) for start in range(0, count, _PANEL)]
    for panel in with_progress(panels, count):
        start = panel.start
        remove(panel, slice(0, start))
        for index in range(start, panel.stop):
            this = slice(index, index + 1)
            remove(this, slice(start, index))
            # A second pass removes the first's rounding. In a short remainder that rounding is
            # large and would spread, so the earlier panels cannot wait for the panel's end.
            short = start and np.any(lengths(basis, this) < lengths(vectors, this) / 2)
            remove(this, slice(0 if short else start, index))
            length = lengths(basis, this)
            kept = length > floors[..., index, None]
            factor = np.divide(1, length, out=np.zeros_like(length), where=kept)[..., None]
            basis[..., this, :] *= factor
            mix[..., this, :] *= factor
        remove(panel, slice(0, start))
    return basis, mix


def build_space(
    raw: Array, levels: Grouping, penalties: Array | None = None, magnitude: float = 0.0
) -> DesignBasis:
    """Centre, scale and orthonormalise raw (p, n) columns, dropping aliased ones in order.

    Penalised columns are only scaled: their penalty identifies them. `magnitude` is the size
    of the numbers that the columns were computed from, where that exceeds their own.
    """
    count, nobs = raw.shape
    split = levels.size
    if penalties is None:
        penalties = np.zeros((0, split + count))
    random = bool(penalties[:, 0].any())
    centring = Grouping.single(nobs) if random else levels
    means = centring.sum(raw) / centring.counts
    if random:
        means[0] = 0
    room = np.empty((count + 1, nobs))
    columns = room[:count]
    for rows in row_chunks(nobs, count):
        np.subtract(raw[:, rows], centring.expand(means, rows), out=columns[:, rows])
    gram = columns @ columns.T
    grand = means @ centring.counts / nobs
    spread = np.diag(gram) + (means - grand[:, None]) ** 2 @ centring.counts
    length = np.sqrt(spread + nobs * (grand**2 + magnitude**2))
    floors = _RANK_TOLERANCE * np.sqrt(spread) + ROUNDING * length

    shrunk = penalties[:, split:].any(axis=0)
    free = np.flatnonzero(~shrunk & (np.sqrt(np.diag(gram)) > floors))
    mix = _orthonormal_mix(columns, gram, free, floors[free]) * np.sqrt(nobs)
    varies = np.sqrt(spread) > floors
    scales = np.sqrt(nobs / np.where(varies, spread, nobs))[shrunk]
    to_raw = np.zeros((count, len(mix) + len(scales)))
    to_raw[free, : len(mix)] = mix.T
    to_raw[shrunk, len(mix) :] = np.diag(scales)
    for rows in row_chunks(nobs, count):
        columns[: to_raw.shape[1], rows] = to_raw.T @ columns[:, rows]

    shifts = -means.T @ to_raw
    if random:
        to_raw[0] += shifts[0]
        shifts = np.zeros((split, to_raw.shape[1]))
    unpenalized = np.zeros((len(penalties), len(mix)))
    scaled = penalties[:, split:][:, shrunk] * scales**2
    penalties = np.hstack([penalties[:, :split], unpenalized, scaled])
    room = room[: to_raw.shape[1] + 1]
    return DesignBasis(levels, room[:-1], penalties, to_raw, shifts, spare=[room])


def _orthonormal_mix(columns: Array, gram: Array, free: Array, floors: Array) -> Array:
    """Return the matrix that combines columns[free] into an orthonormal basis of their span.

    It comes from the Cholesky factor where that is well conditioned, and otherwise from QR.
    """
    if len(free) == 0:
        return np.zeros((0, 0))
    gram = gram[np.ix_(free, free)]
    lengths = np.sqrt(np.diag(gram))
    correlation = gram / np.outer(lengths, lengths)
    if np.linalg.eigvalsh(correlation)[0] > _WELL_CONDITIONED:
        factor = np.linalg.cholesky(correlation)
        if np.all(np.diag(factor) * lengths > floors):
            return np.linalg.inv(factor) / lengths
    triangle = np.zeros((0, len(free)))
    for rows in row_chunks(columns.shape[1], min(len(free), 16)):
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, columns[free, rows].T]), mode="r"))
    _, mix = orthonormalize(triangle.T, floors)
    return mix[np.diag(mix) != 0]
