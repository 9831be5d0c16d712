"""This module says which rearrangements of the observations a permutation test may use."""

from __future__ import annotations

from copy import copy

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._fit.grouping import Grouping


def crossed(first: Grouping | None, second: Grouping | None) -> Grouping | None:
    """Return the grouping whose levels are the combinations of two, either of which may be None."""
    if first is None or second is None:
        return first or second
    return Grouping.of(first.codes.astype(np.int64) * second.size + second.codes)


def constant_within(values: Array, grouping: Grouping) -> bool:
    """Say whether (..., n) values take one value in every level."""
    first = np.zeros(grouping.size, np.intp)
    first[grouping.codes] = np.arange(len(grouping.codes))
    return bool(np.all(values == values[..., first[grouping.codes]]))


class Shuffler:
    """A shuffler lets observations, or whole groups, trade places within exchangeability blocks.

    Groups can only trade with their like: the same size, and the same blocks row by row. Where
    `may_flip` is set and not all groups are alike, each group's sign is flipped instead.
    """

    def __init__(
        self, nobs: int, blocks: Grouping | None, groups: Grouping | None, may_flip: bool = True
    ) -> None:
        self.nobs = nobs
        self.blocks = blocks
        self.groups = groups
        codes = np.zeros(nobs, np.intp) if blocks is None else blocks.codes
        # A pool is an array of row numbers, shaped (sets, units, rows in a unit). A unit is an
        # observation or a group, and a set holds the units that may trade places with each other.
        self.pools: list[Array] = []
        units = [np.arange(nobs)[:, None]] if groups is None else groups.members_by_size()
        for rows in units:
            kinds = (
                codes if groups is None else np.unique(codes[rows], axis=0, return_inverse=True)[1]
            )
            self.pools += [rows[alike] for alike in Grouping.of(kinds.ravel()).members_by_size()]
        self.flips = False
        if may_flip and groups is not None:
            nested = constant_within(codes, groups)
            self.flips = len(units) > 1 or not nested

    @staticmethod
    def of_signs(nobs: int, groups: Grouping | None) -> Shuffler:
        """Return a shuffler that flips each group's sign, or each row's if there are no groups."""
        shuffler = Shuffler(nobs, None, None)
        shuffler.groups = groups or Grouping(np.arange(nobs), nobs)
        shuffler.flips = True
        return shuffler

    def by_rank(self, ranks: Array) -> Shuffler:
        """Return this scheme with its units in the order of their observations' least rank.

        Where the ranks follow from the values, a seed gives the same test in any order of the rows.
        """
        other = copy(self)
        other.blocks = self.blocks or Grouping.single(self.nobs)  # so that the pools are used
        other.pools = []
        for pool in sorted(self.pools, key=lambda pool: ranks[pool].min()):
            least = ranks[pool].min(axis=2)
            units = np.take_along_axis(pool, least.argsort(axis=1)[..., None], axis=1)
            other.pools.append(units[least.min(axis=1).argsort()])
        if self.groups is not None:
            least = np.full(self.groups.size, self.nobs)
            np.minimum.at(least, self.groups.codes, ranks)
            other.groups = Grouping(least.argsort().argsort()[self.groups.codes], self.groups.size)
        return other

    @property
    def log_arrangements(self) -> float:
        """This is the log of the number of distinct rearrangements."""
        if self.flips:
            assert self.groups is not None
            return (self.groups.size - 1) * np.log(2)
        return float(sum(len(pool) * special.gammaln(pool.shape[1] + 1) for pool in self.pools))

    @property
    def moving_share(self) -> float:
        """This is the share of the observations that have somewhere to move."""
        moving = sum(pool.size for pool in self.pools if pool.shape[1] > 1)
        return 1.0 if self.flips else moving / self.nobs

    def orders(self, rng: np.random.Generator, count: int) -> Array:
        """Draw (count, n) permutations of the row numbers."""
        if self.blocks is None and self.groups is None:
            return _shuffled(rng, np.arange(self.nobs), count)
        orders = np.empty((count, self.nobs), np.intp)
        for pool in self.pools:
            sets, units, size = pool.shape
            places = _shuffled(rng, np.arange(sets * units).reshape(sets, units), count)
            orders[:, pool.ravel()] = pool.reshape(-1, size)[places].reshape(count, -1)
        return orders

    def rearrange(self, values: Array, rng: np.random.Generator, count: int) -> Array:
        """Draw `count` rearrangements of the values. An observation's rows stay together."""
        by_observation = values.reshape(self.nobs, -1)
        if self.flips:
            assert self.groups is not None
            signs = 2.0 * rng.integers(2, size=(count, self.groups.size)) - 1
            return (signs[:, self.groups.codes, None] * by_observation).reshape(count, -1)
        return by_observation.take(self.orders(rng, count), axis=0).reshape(count, -1)


def _shuffled(rng: np.random.Generator, values: Array, count: int) -> Array:
    copies = np.repeat(values[None], count, axis=0)
    return rng.permuted(copies, axis=-1, out=copies)
