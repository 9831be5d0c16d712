"""This module finds a searchlight's neighbourhoods: in space, along a mesh, or along a graph."""

from __future__ import annotations

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from predconf._base import Array, PredconfError, warn
from predconf._crossval.splits import Splits
from predconf._fit.baseline import batches
from predconf._inference.tfce import Clusters
from predconf._screening.adjacency import from_adjacency
from predconf.regions._features import Features, as_floats
from predconf.regions._images import Volume, is_image, read_anatomy
from predconf.regions._labels import Regions, by_name

# A feature at exactly the radius belongs to the sphere, however the affine was rounded.
_ROUNDING = 1 + 1e-6


class Spheres(NamedTuple):
    """These are a searchlight's features, and the overlapping regions around their centres."""

    features: Features
    regions: Regions
    clusters: Clusters  # which centres are neighbours
    unit: str  # of the radius
    shape: tuple[int, ...]  # (centres,) if they lie in order on a line, and otherwise ()


def read_spheres(X: Any, positions: Any, splits: Splits, radius: Any, centers: Any) -> Spheres:
    """Read X and the positions, and find the features within `radius` of each centre."""
    if not isinstance(radius, Real) or not 0 <= float(radius) < np.inf:
        raise PredconfError(f"radius must be a distance in mm, from 0 up; got {radius!r}.")
    anatomy = read_anatomy(positions, "the mask") if is_image(positions) else None
    features = Features.read(X, splits, anatomy)
    anatomy = features.anatomy
    count = len(features.names)
    chosen = _centers(centers, features)
    reach = float(radius) * _ROUNDING
    unit = "mm"
    shape: tuple[int, ...] = ()
    if anatomy is None and _is_graph(positions, count):
        graph = sparse.csr_array(positions) != 0
        unit = "steps"
    elif anatomy is None or isinstance(anatomy, Volume):
        points = anatomy.coordinates if anatomy else _coordinates(positions, features)
        graph = None
        tree = KDTree(points)
        if points.shape[1] == 1:  # a single axis may as well be time
            unit = ""
            shape = (len(chosen),) if np.all(np.diff(points[:, 0]) > 0) else ()
    else:
        graph = anatomy.graph
    members = []
    for part in batches(len(chosen), 1024 if graph is None else count, 2**22):
        if graph is None:
            found = tree.query_ball_point(points[chosen[part]], reach, return_sorted=True)
        else:
            found = map(np.flatnonzero, dijkstra(graph, False, chosen[part], limit=reach) <= reach)
        members += [np.array(sphere, dtype=np.int32) for sphere in found]
    owner = np.full(count, -1)  # the sphere that each feature is the centre of, if any
    owner[chosen] = range(len(chosen))
    spheres = Regions(features.names[chosen], members, owner)
    if radius and count > 1 and (spheres.sizes.max() == 1 or spheres.sizes.min() == count):
        holds = "only its centre" if spheres.sizes.max() == 1 else "all the features"
        alike = unit or "one unit"
        warn(f"Each sphere holds {holds}. The radius and the positions must both be in {alike}.")
    if graph is None:
        clusters = _nearest(np.argwhere(anatomy.mask)[chosen] if anatomy else points[chosen])
    else:
        clusters = from_adjacency(graph).among(owner >= 0)
    return Spheres(features, spheres, clusters, unit, shape)


def _nearest(points: Array) -> Clusters:
    """Join the points that lie at the usual least distance. On a grid, these share a face."""
    tree = KDTree(points)
    spacing = np.median(tree.query(points, 2)[0][:, 1]) if len(points) > 1 else 0.0
    pairs = tree.query_pairs(1.3 * spacing, output_type="ndarray")
    return Clusters(pairs[:, 0], pairs[:, 1], len(points))


def _is_graph(positions: Any, count: int) -> bool:
    """Say whether `positions` is an adjacency matrix, and not a list of coordinates."""
    if not sparse.issparse(positions) and not (np.shape(positions) == (count, count) and count > 3):
        return False
    if np.shape(positions) != (count, count):
        raise PredconfError(
            f"The adjacency matrix has the shape {np.shape(positions)}, but X has {count:,} "
            "features."
        )
    values = sparse.csr_array(
        positions if sparse.issparse(positions) else as_floats(positions, "positions")
    ).data
    # A sparse matrix may give its edges lengths, as nilearn's does, but a dense one of other
    # values holds distances or correlations.
    if not np.all(values >= 0 if sparse.issparse(positions) else np.isin(values, (0, 1))):
        raise PredconfError(
            "positions is a square matrix, but not one of 0 and 1 that says which features are "
            "adjacent. For distances, give a row of coordinates for each feature."
        )
    return True


def _coordinates(positions: Any, features: Features) -> Array:
    points = as_floats(by_name(positions, features, "positions"), "positions")
    count = len(features.names)
    points = points[:, None] if points.ndim == 1 else points
    if points.ndim != 2 or len(points) != count or points.size == 0:
        raise PredconfError(
            f"positions must be a mask image, or a row of coordinates for each of the {count:,} "
            f"features of X; its shape is {points.shape}."
        )
    if not np.isfinite(points).all():
        raise PredconfError("positions has missing or infinite coordinates.")
    return points


def _centers(centers: Any, features: Features) -> Array:
    """Give the positions of the features that are centres of spheres."""
    count = len(features.names)
    if centers is None:
        return np.arange(count)
    if features.anatomy and is_image(centers):
        centers = np.nan_to_num(features.anatomy.read_map(centers, "centers")) != 0
    marks = np.asarray(by_name(centers, features, "centers"))
    if marks.dtype != bool or marks.shape != (count,):
        raise PredconfError(
            f"centers must be True or False for each of the {count:,} features or, with a mask "
            "image, another mask."
        )
    if not marks.any():
        raise PredconfError("centers marks none of the features.")
    return np.flatnonzero(marks)
