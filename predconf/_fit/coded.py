"""This module holds a large factor in a model whose absorbed levels are the outcome's own.

A stratified Cox model absorbs its strata, for example, so the factor has a column for each of its
dummies. They are held as codes, and a product with them costs one pass over the rows however many
they are. "The outcome's own" levels are those that its likelihood conditions on or profiles out.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._fit.grouping import Grouping
from predconf._fit.likelihood import CoupledInformation
from predconf._fit.space import DesignBasis, build_space, with_progress

# Shares of a column's variance that lie within the factor's levels. Below the first it is aliased.
# Between the two, only orthonormal columns keep its coefficient precise.
_ALIASED = 1e-13
_DISTINCT = 1e-6
_DUMMY_CELLS = 2**18


@dataclass(frozen=True, kw_only=True)
class CodedBasis(DesignBasis):
    """This space's columns are a factor's dummies, held as codes, and then `basis`."""

    #: The same span with the factor absorbed. Its last level has no dummy here, and its columns
    #: are the dummies of `levels` and then `basis`.
    absorbing: DesignBasis

    @property
    def dummies(self) -> int:
        return self.absorbing.levels.size - 1

    @property
    def width(self) -> int:
        return self.dummies + int(self.basis.shape[-2])

    @cached_property
    def columns(self) -> Array:
        return self.columns_at(slice(None))

    def columns_at(self, rows: slice) -> Array:
        basis = self.basis[..., rows]
        dummies = self.absorbing.levels.codes[rows] == np.arange(self.dummies)[:, None]
        dummies = np.broadcast_to(dummies, basis.shape[:-2] + dummies.shape)
        return np.concatenate([dummies, basis], axis=-2)

    @cached_property
    def mean_squares(self) -> Array:
        squares = super().mean_squares
        split = self.levels.size
        shares = self.absorbing.levels.counts[:-1] / self.nobs
        variances = shares * (1 - shares)
        squares[split : split + self.dummies] = np.where(variances > 0, variances, 1)
        return squares

    @cached_property
    def _places(self) -> Array:
        """These are the positions of the coefficients among those of `absorbing`."""
        count = self.dummies
        others = np.arange(self.dummies + 1, self.absorbing.size)
        return np.insert(others, self.levels.size, np.arange(count))

    def to_absorbing(self, values: Array, last_level: float = 0.0) -> Array:
        """Put (..., size) values in the order of the coefficients of `absorbing`."""
        moved = np.full((*values.shape[:-1], self.size + 1), last_level)
        moved[..., self._places] = values
        return moved

    def from_absorbing(self, values: Array) -> Array:
        return values.take(self._places, axis=-1)

    def predict(self, coef: Array) -> Array:
        return self.absorbing.predict(self.to_absorbing(coef))

    def project(self, values: Array) -> Array:
        return self.from_absorbing(self.absorbing.project(values))

    def level_moments(self, weights: Array | None) -> tuple[Array, Array]:
        split = self.levels.size
        members = self.absorbing.basis[..., :split, :]
        sums = self.project(members if weights is None else members * weights[..., None, :])
        totals = np.maximum(sums[..., :split].diagonal(0, -2, -1), 1e-300)
        return totals, sums[..., split:].mT / totals[..., None, :]

    def moments(self, weights: Array | None) -> tuple[Array, Array, Array]:
        counts, centres, inside = self.absorbing.moments(weights)
        count = self.dummies
        split = self.levels.size
        sums = centres[..., split:, :] * counts[..., None, :]
        dense = inside[..., split:, split:] + sums @ centres[..., split:, :].mT
        diagonal = counts[..., None, :count] * np.eye(count)
        diagonal = np.broadcast_to(diagonal, (*dense.shape[:-2], count, count))
        whole = np.block([[diagonal, sums[..., :count].mT], [sums[..., :count], dense]])
        totals, means = self.level_moments(weights)
        return totals, means, whole - (means * totals[..., None, :]) @ means.mT

    def coupled_cross(self, information: CoupledInformation) -> Array:
        codes = self.absorbing.levels.codes
        step = max(_DUMMY_CELLS // self.nobs, 1)
        parts = [slice(start, start + step) for start in range(0, self.dummies, step)]
        levels = np.arange(self.dummies)[:, None]
        rows = [
            self.project(information.apply(1.0 * (codes == levels[part])))
            for part in with_progress(parts, self.width)
        ]
        if self.basis.shape[-2]:
            rows.append(self.project(information.apply(self.basis)))
        cross = np.concatenate(rows, axis=-2)[..., self.levels.size :]
        return (cross + cross.mT) / 2

    def beside(self, block: Array) -> DesignBasis:
        absorbing = self.absorbing.beside(block)
        penalties = np.pad(self.penalties, ((0, 0), (0, block.shape[-2])))
        basis = absorbing.basis[..., self.levels.size :, :]
        return replace(self, basis=basis, penalties=penalties, absorbing=absorbing)

    def take(self, rows: Array) -> DesignBasis:
        levels = self.levels.take(rows)
        factor = self.absorbing.levels
        penalties = np.delete(self.penalties, slice(levels.size, self.levels.size), axis=1)
        factor = Grouping(factor.codes[rows], factor.size)
        space = coded_space(self.basis[:, rows], levels, factor, 0, penalties, magnitude=1e4)
        return super().take(rows) if space is None else replace(space, intercepts=self.intercepts)


def coded_space(
    raw: Array,
    levels: Grouping,
    factor: Grouping,
    place: int,
    penalties: Array,
    magnitude: float = 0.0,
) -> CodedBasis | None:
    """Do as `build_space` does, with the factor's dummies inserted among `raw` at `place`.

    The last level has no dummy. This returns None where a column is nearly aliased with the factor,
    so that the caller must use dense dummies.
    """
    split = levels.size
    dummies = place + np.arange(factor.size - 1)
    kept = np.ones(len(dummies) + len(raw), bool)
    others = np.delete(np.arange(len(kept)), dummies)
    own_penalties = np.delete(penalties, split + dummies, axis=1)
    dense = build_space(raw, levels, own_penalties, magnitude)
    members = 1.0 * (levels.codes == np.arange(split)[:, None])
    if not penalties[:, split + dummies].any():
        aliased = _aliased(dense, members, factor, dummies, others)
        if aliased is None:
            return None
        kept[aliased] = False
        kept[dummies[factor.counts[:-1] == 0]] = False
        if not kept[others].all():
            used = kept[others] & dense.to_raw.any(axis=1)
            dense = build_space(raw * used[:, None], levels, own_penalties, magnitude)
    present = kept[dummies]
    dummies = dummies[present]
    count = len(dummies)
    codes = np.append(np.where(present, np.cumsum(present) - 1, count), count)[factor.codes]
    to_raw = np.zeros((len(kept), count + dense.width))
    to_raw[dummies, np.arange(count)] = 1
    to_raw[others, count:] = dense.to_raw
    basis = np.vstack([members, dense.basis])
    nothing = np.zeros((0, count + 1 + dense.size))
    of_levels, of_dense = np.hsplit(dense.penalties, [split])
    return CodedBasis(
        levels,
        basis[split:],
        np.hstack([of_levels, penalties[:, split + dummies], of_dense]),
        to_raw,
        np.pad(dense.to_levels, ((0, 0), (count, 0))),
        absorbing=DesignBasis(Grouping(codes, count + 1), basis, nothing, nothing, nothing),
    )


def _aliased(
    dense: DesignBasis, members: Array, factor: Grouping, dummies: Array, others: Array
) -> list[int] | None:
    """Return the positions of the raw columns that earlier ones span, or None if that is unclear.

    A combination of columns is aliased with the factor when it is constant within its levels.
    `members` are the absorbed levels' dummies. `dummies` and `others` are the positions of the
    factor's columns, and of the rest, among the raw columns.
    """
    free = ~dense.penalties[:, len(members) :].any(axis=0)
    columns = np.vstack([members / np.sqrt(members.mean(axis=1))[:, None], dense.basis[free]])
    means = factor.sum(columns) / np.maximum(factor.counts, 1)
    columns -= factor.expand(means)
    shares, axes = np.linalg.eigh(columns @ columns.T / dense.nobs)
    if np.any((shares > _ALIASED) & (shares < _DISTINCT)):
        return None
    axes = axes[:, shares <= _ALIASED].T
    # Each relation is a combination of the columns that the absorbed levels span.
    relations = np.zeros((len(axes), len(dummies) + len(others)))
    steps = axes @ means
    relations[:, others[dense.to_raw[:, free].any(axis=1)]] = axes[:, len(members) :]
    relations[:, dummies] = (steps[:, -1:] - steps[:, :-1]) * (factor.counts[:-1] > 0)
    aliased = []
    while len(involved := np.flatnonzero(np.linalg.norm(relations, axis=0) > 1e-7)):
        aliased.append(int(involved[-1]))
        pivot = relations[:, aliased[-1]] / np.linalg.norm(relations[:, aliased[-1]])
        relations -= np.outer(pivot, pivot @ relations)
    # The constant relates no columns, unless the level without a dummy has no rows.
    return aliased if len(aliased) == len(axes) - (factor.counts[-1] > 0) else None
