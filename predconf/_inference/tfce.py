"""This module computes threshold-free cluster enhancement (Smith and Nichols, 2009).

A "map" is a brain map: a z statistic at each point, such as a voxel. A "height" is a threshold on
|z|, and a point's "level" is the number of heights that it exceeds. A peak's "basin" is the points
whose links to higher neighbours lead to that peak.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from predconf._base import Array
from predconf._fit.baseline import batches

STEP = 0.1  # between heights, in units of z


def _roots(parents: Array) -> Array:
    """Follow a forest's parent links until each node points to its root."""
    while not np.array_equal(further := parents[parents], parents):
        parents = further
    return parents


def _merge(clusters: Array, first: Array, second: Array) -> Array:
    """Return each peak's cluster once these pairs are joined. Its highest peak names a cluster."""
    while len(first):
        first, second = clusters[first], clusters[second]
        apart = first != second
        first, second = first[apart], second[apart]
        clusters[np.maximum(first, second)] = np.minimum(first, second)
        clusters = _roots(clusters) if len(first) else clusters
    return clusters


def _by_level(levels: Array, top: int) -> tuple[Array, Array]:
    """Return an order from the highest level down, and where each level starts in it."""
    falling = (top - levels).astype(np.uint16)
    starts = np.append(0, np.cumsum(np.bincount(falling, minlength=top + 1)))
    return np.argsort(falling, kind="stable"), starts


@dataclass(frozen=True)
class Clusters:
    """This graph says which points of a map are adjacent, and enhances maps on it.

    Positive and negative points are never in one cluster.
    """

    first: Array  # the two ends of each edge
    second: Array
    size: int

    def among(self, kept: Array) -> Clusters:
        """Return the graph of the points that are `kept`."""
        places = np.cumsum(kept) - 1
        inside = kept[self.first] & kept[self.second]
        return Clusters(places[self.first[inside]], places[self.second[inside]], int(kept.sum()))

    def scores(self, values: Array) -> Array:
        """Return the TFCE score of each point of one map."""
        return self._enhance(values[None])[0]

    def largest(self, maps: Array) -> Array:
        """Return the largest TFCE score of each map."""
        parts = batches(len(maps), len(self.first) + self.size, 2**19)
        return np.concatenate([self._enhance(maps[part]).max(axis=1) for part in parts])

    def _enhance(self, maps: Array) -> Array:
        # The number of heights that each point exceeds, with its sign.
        signed = np.trunc(np.clip(maps * (1 / STEP), -30_000, 30_000)).astype(np.int16)
        left, right = signed[:, self.first], signed[:, self.second]
        which, edges = np.nonzero(((left > 0) & (right > 0)) | ((left < 0) & (right < 0)))
        levels = np.abs(signed).ravel()
        first, second = (
            which * self.size + self.first[edges],
            which * self.size + self.second[edges],
        )

        # Each point links to a higher neighbour, and so belongs to the basin of one peak.
        sizes = np.abs(maps).ravel()
        rises = sizes[first] < sizes[second]
        rises |= (sizes[first] == sizes[second]) & (first < second)
        low = np.where(rises, first, second)
        high = first + second - low
        parents = np.arange(len(levels))
        parents[low] = high
        top = int(levels.max())
        peaks = np.flatnonzero((parents == np.arange(len(levels))) & (levels > 0))
        order, peaks_from = _by_level(levels[peaks], top)
        numbers = np.zeros(len(levels), np.intp)
        numbers[peaks[order]] = np.arange(len(peaks))
        basins = numbers[_roots(parents)]
        between = np.flatnonzero(basins[low] != basins[high])
        order, edges_from = _by_level(levels[low[between]], top)
        first, second = basins[low[between[order]]], basins[high[between[order]]]
        points, points_from = _by_level(levels, top)

        # As the height falls, points enter their basins, and edges between basins merge them.
        clusters = np.arange(len(peaks))
        counts, totals = np.zeros((2, len(peaks)))
        above = np.zeros(len(levels))
        for place in range(top):
            active = peaks_from[place + 1]
            joined = slice(*edges_from[place : place + 2])
            entering = points[points_from[place] : points_from[place + 1]]
            above[entering] = totals[basins[entering]]
            counts[:active] += np.bincount(basins[entering], minlength=active)
            clusters[:active] = _merge(clusters[:active], first[joined], second[joined])
            extents = np.sqrt(np.bincount(clusters[:active], counts[:active]))
            totals[:active] += ((top - place) * STEP) ** 2 * STEP * extents[clusters[:active]]
        scores = (totals[basins] - above) * (levels > 0) if top else above
        return scores.reshape(maps.shape)
