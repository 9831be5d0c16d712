"""This module holds the column space of a multinomial model in its "stacked" (long) form.

That form has a row for each observation and class, and an absorbed intercept for each observation
(the Poisson trick). Each column of the observations becomes one for each contrast of the classes.
That Kronecker product is kept as its two factors, which saves a factor of the classes squared in
memory.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from predconf._base import MAX_CELLS, Array, PredconfError
from predconf._fit.blocks import Blocks
from predconf._fit.coded import CodedBasis
from predconf._fit.grouping import Grouping
from predconf._fit.space import CANCELLATION, DesignBasis, product, row_chunks, with_progress


def stack(columns: Array, contrasts: Array) -> Array:
    """Multiply out (..., p, observations) columns to (..., p * contrasts, stacked rows)."""
    *batch, count, nobs = columns.shape
    width = count * len(contrasts)
    rows = nobs * contrasts.shape[1]
    if width * rows > MAX_CELLS:
        raise PredconfError(
            f"With {contrasts.shape[1]} classes this needs {rows:,} rows by {width:,} columns; "
            f"the limit is {MAX_CELLS:,} cells. Merge classes, or use fewer terms."
        )
    return (columns[..., None, :, None] * contrasts[:, None]).reshape(*batch, width, rows)


def _pairs(left: Array, right: Array) -> Array:
    """Return the elementwise products left[i] * right[j] of (..., k, n) arrays, for all i <= j."""
    count = left.shape[-2]
    start = 0
    pairs = np.empty((*left.shape[:-2], count * (count + 1) // 2, left.shape[-1]))
    for row in range(count):
        stop = start + count - row
        np.multiply(left[..., [row], :], right[..., row:, :], out=pairs[..., start:stop, :])
        start = stop
    return pairs


def _pair_places(count: int) -> Array:
    """Return a symmetric (count, count) table of where `_pairs` puts each pair."""
    places = np.zeros((count, count), np.intp)
    places[np.triu_indices(count)] = np.arange(count * (count + 1) // 2)
    return np.maximum(places, places.T)


@dataclass(frozen=True, kw_only=True)
class StackedBasis(DesignBasis):
    """This space is the Kronecker product of the observations' columns and class contrasts.

    `basis` has a value for each observation, and starts with a constant. The absorbed levels are
    the observations. Where `observations` holds a large factor as codes, its dummies follow the
    constant, and products with them use the codes.
    """

    observations: DesignBasis  # the same columns, as a model of one number for each observation
    contrasts: Array  # (classes - 1, classes), with a mean square of 1

    @classmethod
    def of(cls, observations: DesignBasis, orthonormal: Array) -> StackedBasis:
        """Stack a space. The raw columns become the stacked constant and the stacked raw
        columns."""
        nobs = observations.nobs
        count, rows_per_obs = orthonormal.shape
        to_raw = np.pad(np.vstack([observations.to_levels, observations.to_raw]), ((0, 0), (1, 0)))
        to_raw[0, 0] = 1
        penalties = rows_per_obs * observations.penalties.repeat(count, axis=1)
        return cls(
            Grouping(np.arange(nobs).repeat(rows_per_obs), nobs),
            np.vstack([np.ones(nobs), observations.columns_at(slice(None))]),
            np.pad(penalties, ((0, 0), (nobs, 0))),
            np.kron(to_raw, np.sqrt(rows_per_obs) * np.eye(count)),
            np.broadcast_to(0.0, (nobs, observations.size * count)),
            observations.intercepts,
            observations=observations,
            contrasts=np.sqrt(rows_per_obs) * orthonormal,
        )

    @property
    def rows_per_obs(self) -> int:
        return int(self.contrasts.shape[1])

    @property
    def orthonormal(self) -> Array:
        return self.contrasts / np.sqrt(self.rows_per_obs)

    @property
    def width(self) -> int:
        return len(self.basis) * len(self.contrasts)

    @cached_property
    def mean_squares(self) -> Array:
        of_columns = np.append(1.0, self.observations.mean_squares[1:]).repeat(
            self.rows_per_obs - 1
        )
        return np.append(np.full(self.levels.size, 1 / self.levels.size), of_columns)

    @property
    def _factor(self) -> Grouping | None:
        """This is the factor that is held as codes, if any. Its last level has no dummy."""
        coded = self.observations
        return coded.absorbing.levels if isinstance(coded, CodedBasis) else None

    @property
    def has_blocks(self) -> bool:
        """This says whether `blocks` gives the cross-product in a form that is cheap to solve."""
        return self._factor is not None

    @property
    def _dummies(self) -> slice:
        return slice(1, self._factor.size if self._factor else 1)

    @cached_property
    def _plain(self) -> Array:
        """These are the columns of `basis` other than the coded factor's dummies."""
        return np.delete(self.basis, self._dummies, axis=0) if self._factor else self.basis

    def _within_levels(self, rows: slice) -> sparse.csc_array:
        """Return the sparse interaction of the factor's levels with the `_plain` columns."""
        assert self._factor
        values = self._plain[:, rows].T
        count = len(self._plain)
        places = self._factor.codes[rows, None] * count + np.arange(count)
        starts = count * np.arange(len(values) + 1)
        shape = (self._factor.size * count, len(values))
        return sparse.csc_array((values.ravel(), places.ravel(), starts), shape)

    @cached_property
    def columns(self) -> Array:
        return stack(self.basis, self.contrasts)

    def columns_at(self, rows: slice) -> Array:
        observations, classes = np.divmod(np.arange(*rows.indices(self.nobs)), self.rows_per_obs)
        products = self.basis[:, None, observations] * self.contrasts[:, classes]
        return products.reshape(self.width, -1)

    def last_columns(self, count: int) -> Array:
        return stack(self.basis[len(self.basis) - count // len(self.contrasts) :], self.contrasts)

    def combine(self, coef: Array) -> Array:
        """Turn (..., width) coefficients into (..., contrasts, observations) linear predictors."""
        by_contrast = coef.reshape(*coef.shape[:-1], len(self.basis), -1).mT
        if self._factor is None:
            return product(by_contrast, self.basis)
        values = product(np.delete(by_contrast, self._dummies, axis=-1), self._plain)
        of_levels = np.zeros((*by_contrast.shape[:-1], self._factor.size))
        of_levels[..., :-1] = by_contrast[..., self._dummies]
        return values + self._factor.expand(of_levels)

    def sums(self, values: Array) -> Array:
        """Apply the transpose of `combine`."""
        sums = product(values, self._plain.T)
        if self._factor:
            parts = sums[..., :1], self._factor.sum(values)[..., :-1], sums[..., 1:]
            sums = np.concatenate(parts, axis=-1)
        return sums.mT.reshape(*values.shape[:-2], self.width)

    def predict(self, coef: Array) -> Array:
        levels, dense = np.split(coef, [self.levels.size], axis=-1)
        values = self.combine(dense).mT @ self.contrasts
        values += levels[..., None]
        return values.reshape(*coef.shape[:-1], self.nobs)

    def project(self, values: Array) -> Array:
        by_class = values.reshape(*values.shape[:-1], -1, self.rows_per_obs)
        totals = by_class @ np.ones(self.rows_per_obs)
        return np.concatenate([totals, self.sums(self.contrasts @ by_class.mT)], axis=-1)

    def blocks(self, weights: Array | None) -> tuple[Array, Array, Blocks]:
        """Return each observation's total weight and mean contrasts, and the cross-product."""
        plain = self._plain
        contrasts = self.contrasts
        count = self.rows_per_obs - 1
        weights = np.ones(self.nobs) if weights is None else weights
        batch = weights.shape[:-1]
        width = len(plain) * count
        weights = weights.reshape(*batch, -1, self.rows_per_obs).mT
        totals = np.maximum(np.ones(self.rows_per_obs) @ weights, 1e-300)
        sums = contrasts @ weights
        shares = sums / totals[..., None, :]
        # Both factors are symmetric, so a quarter of the products are distinct.
        contrast_pairs = _pairs(contrasts, contrasts)
        levels = self._dummies.stop
        packed: Array | float = 0.0
        by_level = np.zeros((levels * len(plain), math.prod(batch) * len(contrast_pairs)))
        for rows in self._runs():
            spread = contrast_pairs @ weights[..., rows]
            spread -= _pairs(sums[..., rows], shares[..., rows])
            packed = packed + _pairs(plain[:, rows], plain[:, rows]) @ spread.mT
            if self._factor:
                by_level += self._within_levels(rows) @ spread.reshape(-1, spread.shape[-1]).T
        first, second = _pair_places(len(plain)), _pair_places(count)
        dense = np.asarray(packed)[..., first[:, None, :, None], second[:, None]]
        by_level = by_level.T.reshape(*batch, len(contrast_pairs), levels, len(plain))
        mixed = np.moveaxis(by_level[..., :-1, :], -3, -1)[..., second].swapaxes(-3, -2)
        mixed = mixed.reshape(*batch, levels - 1, count, width)
        squares = contrasts**2 @ weights
        floors = CANCELLATION * self.width * (plain**2 @ squares.mT).reshape(*batch, width, 1)
        diagonal_blocks = mixed[
            ..., :count
        ]  # a dummy's product with the constant is that with itself
        if self._factor:
            of_levels = self._factor.sum(squares).mT[..., :-1, :, None]
            diagonal_blocks = diagonal_blocks + CANCELLATION * self.width * of_levels * np.eye(
                count
            )
        dense = dense.reshape(*batch, width, width) + floors * np.eye(width)
        return totals, shares, Blocks(diagonal_blocks, mixed, dense, count)

    def moments(self, weights: Array | None) -> tuple[Array, Array, Array]:
        totals, shares, blocks = self.blocks(weights)
        means = self.basis[:, None] * shares[..., None, :, :]
        return totals, means.reshape(*totals.shape[:-1], self.width, -1), blocks.whole()

    def _runs(self) -> Iterable[slice]:
        """Split the observations into runs that fit in the processor's cache."""
        width = len(self._plain) * len(self.contrasts)
        return with_progress(row_chunks(self.basis.shape[1], width), width)

    def class_forms(self, matrix: Array) -> Array:
        """Return x' matrix z for all rows x, z of each observation: (observations, classes,
        classes).
        """
        plain = self._plain
        count = len(self.basis)
        rows_per_obs = self.rows_per_obs
        blocks = matrix.reshape(count, rows_per_obs - 1, count, rows_per_obs - 1).swapaxes(1, 2)
        dummies = np.arange(count)[self._dummies]
        others = np.delete(range(count), self._dummies)

        def packed(first: Array, second: Array) -> Array:
            """Return the bilinear forms of these pairs of columns, in both orders, for each pair
            of classes."""
            forms = self.contrasts.T @ blocks[first, second] @ self.contrasts
            forms = forms + forms.mT * (first != second)[..., None, None]
            return forms[..., *np.triu_indices(rows_per_obs)]

        among_plain = packed(*others[np.array(np.triu_indices(len(others)))])
        by_level = np.zeros((len(dummies) + 1, *among_plain[: len(others)].shape))
        by_level[:-1] = packed(dummies[:, None], others)
        by_level[:-1, 0] += packed(dummies, dummies)
        of_levels = np.concatenate(by_level)
        forms = []
        for rows in self._runs():
            forms.append(_pairs(plain[:, rows], plain[:, rows]).T @ among_plain)
            if self._factor:
                forms[-1] += self._within_levels(rows).T @ of_levels
        return np.concatenate(forms)[:, _pair_places(rows_per_obs)]

    def project_each(self, values: Array) -> Array:
        """Return each observation's contribution to X' @ values, as (columns, observations)."""
        by_contrast = self.contrasts @ values.reshape(-1, self.rows_per_obs).T
        return (self.basis[:, None] * by_contrast).reshape(self.width, -1)

    def less(self, removed: Array) -> StackedBasis:
        """Subtract (k, earlier size) combinations of the earlier columns from the last k
        columns."""
        split = self.levels.size
        to_raw = self.to_raw.copy()
        earlier = removed.shape[1] - split
        to_raw[:, earlier:] -= to_raw[:, :earlier] @ removed[:, split:].T
        names = [field.name for field in fields(StackedBasis) if field.name != "to_raw"]
        parts = {name: getattr(self, name) for name in names}
        return AdjustedBasis(**parts, to_raw=to_raw, removed=removed)

    def take(self, rows: Array) -> DesignBasis:
        """Return this space on some rows, which must be whole observations."""
        return self.with_observations(
            self.observations.take(rows[:: self.rows_per_obs] // self.rows_per_obs)
        )

    def with_observations(self, observations: DesignBasis) -> StackedBasis:
        return StackedBasis.of(observations, self.orthonormal)

    def beside(self, block: Array) -> DesignBasis:
        maps = (self.to_raw, self.to_levels, self.intercepts)
        return DesignBasis(self.levels, self.columns, self.penalties, *maps).beside(block)


@dataclass(frozen=True, kw_only=True)
class AdjustedBasis(StackedBasis):
    """This stacked space ends in residual columns, which are no Kronecker product.

    Their weights differ by class. So they are held as a product, minus a combination of the levels
    and the earlier columns.
    """

    removed: Array  # (k, earlier size)

    @property
    def has_blocks(self) -> bool:
        return False

    @property
    def _earlier(self) -> int:
        return self.width - len(self.removed)

    def _adjust(self, values: Array, of_levels: Array | float | None = None) -> Array:
        """Turn (..., width, m) sums with the product's columns into sums with these, in place."""
        levels, dense = np.hsplit(self.removed, [self.levels.size])
        values[..., self._earlier :, :] -= dense @ values[..., : self._earlier, :]
        if of_levels is not None:
            values[..., self._earlier :, :] -= levels * of_levels
        return values

    @cached_property
    def columns(self) -> Array:
        earlier = stack(self.basis, self.contrasts)
        earlier[self._earlier :] = self.last_columns(len(self.removed))
        return earlier

    def columns_at(self, rows: slice) -> Array:
        return self.columns[:, rows]

    def last_columns(self, count: int) -> Array:
        columns = super().last_columns(count)
        for column, removed in zip(columns, self.removed[len(self.removed) - count :], strict=True):
            column -= super().predict(np.pad(removed, (0, len(self.removed))))
        return columns

    def predict(self, coef: Array) -> Array:
        earlier, last = np.split(coef, [self.removed.shape[1]], axis=-1)
        return super().predict(np.concatenate([earlier - last @ self.removed, last], axis=-1))

    def project(self, values: Array) -> Array:
        earlier, last = np.split(super().project(values), [self.removed.shape[1]], axis=-1)
        return np.concatenate([earlier, last - earlier @ self.removed.T], axis=-1)

    def moments(self, weights: Array | None) -> tuple[Array, Array, Array]:
        totals, means, within = super().moments(weights)
        return totals, self._adjust(means, 1.0), self._adjust(self._adjust(within).mT)

    def class_forms(self, matrix: Array) -> Array:
        """These forms omit the levels' part, which is the same for all of an observation's rows."""
        turn = self._adjust(np.eye(self.width))
        return super().class_forms(turn.T @ matrix @ turn)

    def project_each(self, values: Array) -> Array:
        totals = values.reshape(-1, self.rows_per_obs).sum(axis=1)
        return self._adjust(super().project_each(values), totals)

    def less(self, removed: Array) -> StackedBasis:
        return replace(self, to_raw=super().less(removed).to_raw, removed=self.removed + removed)

    def take(self, rows: Array) -> DesignBasis:
        return DesignBasis.take(self, rows)
