"""This module covers rows that depend on each other through time, or in crossed groups."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from predconf._base import Array
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._inference.dependence.combined import (
    OverBlocks,
    TwoWay,
    two_way_matrix,
    two_way_variances,
)
from predconf._inference.dependence.covariance import ClusterSandwich, Covariance, Sandwich
from predconf._inference.dependence.kinds import Clustered, Dependence
from predconf._inference.dependence.persistence import block_count, blocks_of
from predconf._inference.resampling.bootstrap import Resampler
from predconf._inference.resampling.shuffling import crossed


@dataclass(frozen=True, kw_only=True)
class Serial(Dependence):
    """In a series, rows that are close in time are alike.

    `clusters` are blocks of time, which count as independent once `fitted_to` has chosen their
    length.
    """

    times: Grouping  # of the fitted rows, in rising order
    rows_per_obs: int

    bars_shuffling = "a time series (time=), as even its blocks are alike where they meet"

    def block_count(self, residuals: Array, direction: Array) -> int:
        """Choose the number of blocks, from how persistent these two series are."""
        return block_count(residuals, direction, self.times, self.rows_per_obs)

    def fitted_to(self, fit: Fit, direction: Array) -> Serial:
        """Return this dependence with blocks that suit the fit and the tested `direction`."""
        count = self.block_count(fit.score, direction * fit.root_weights**2)
        return replace(self, clusters=blocks_of(self.times, count))

    def jackknife(self, fit: Fit, count: int) -> Covariance:
        """Return the covariance from leaving out each of `count` blocks of time in turn."""
        return ClusterSandwich(fit, blocks_of(self.times, count), power=1.0)

    def _covariance(self, fit: Fit) -> Covariance:
        return OverBlocks(fit, "block-jackknife", self.block_count, partial(self.jackknife, fit))

    def totals(self, terms: Array) -> Array:
        return super().totals(terms) * self._block_correction

    @property
    def _block_correction(self) -> float:
        """This factor allows for neighbouring blocks being alike, and for their leverage."""
        return 1 + 2 / self.units.size

    def _resampler(self) -> Resampler:
        return Resampler(self.units, se_inflation=self._block_correction)


@dataclass(frozen=True, kw_only=True)
class Crossed(Dependence):
    """Rows are alike if they share either of two groupings, such as a person or an item.

    In a panel the second is time. `clusters` are those of the first.
    """

    second: Clustered | Serial

    bars_shuffling = "crossed groups or a panel, as moving one grouping would break up the other"

    @property
    def groupings(self) -> list[Grouping]:
        return [self.units, self.second.units]

    def _clustered(self, clusters: Grouping) -> Clustered:
        return Clustered(self.rows, self.cov_type, clusters)

    @cached_property
    def _parts(self) -> list[Dependence]:
        cells = crossed(*self.groupings)
        assert cells is not None
        return [self._clustered(self.units), self.second, self._clustered(cells)]

    def fitted_to(self, fit: Fit, direction: Array) -> Crossed:
        if not isinstance(self.second, Serial):
            return self
        return replace(self, second=self.second.fitted_to(fit, direction))

    def totals(self, terms: Array) -> Array:
        """These count the cells twice, and so err on the safe side. `variances` does not."""
        return np.concatenate([part.totals(terms) for part in self._parts[:2]], axis=-1)

    def _variances(self, terms: Array) -> Array:
        return two_way_variances(*(part.variances(terms) for part in self._parts))

    def _matrix(self, terms: Array) -> Array:
        return two_way_matrix(*(part.matrix(terms) for part in self._parts))

    def effective_units(self, shares: Array) -> float:
        return min(part.effective_units(shares) for part in self._parts[:2])

    def _covariance(self, fit: Fit) -> Covariance:
        first = self._clustered(self.units).covariance(fit)
        if isinstance(self.second, Serial):
            of_count = partial(self._panel, first, self.second)
            return OverBlocks(fit, "panel-robust", self.second.block_count, of_count)
        return self._two_way(first, self.second.covariance(fit), self._parts[2].units)

    def _panel(self, first: Covariance, time: Serial, count: int) -> Covariance:
        cells = crossed(self.units, blocks_of(time.times, count))
        assert cells is not None
        return self._two_way(first, time.jackknife(first.fit, count), cells)

    def _two_way(self, first: Covariance, second: Covariance, cells: Grouping) -> Covariance:
        if cells.size == self.rows and self.cov_type != "CR0":
            return TwoWay([first, second, Sandwich(first.fit, "HC2")])
        return TwoWay([first, second, self._clustered(cells).covariance(first.fit)])

    def _resampler(self) -> Resampler:
        return replace(self.second.resampler(), crossed_with=self.units)
