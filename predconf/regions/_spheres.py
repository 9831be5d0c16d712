"""The neighbourhoods of a searchlight."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from predconf._base import Array, PredconfError, warn
from predconf._crossval.plan import Plan
from predconf._fit.baseline import batches
from predconf.regions._features import Features, as_floats
from predconf.regions._images import Volume, is_image
from predconf.regions._labels import Regions, by_name


def read_spheres(
    X: Any, positions: Any, plan: Plan, radius: Any, centers: Any
) -> tuple[Features, Regions]:
    if not isinstance(radius, Real) or not 0 <= float(radius) < np.inf:
        raise PredconfError(f"radius must be a distance in mm, from 0 up; got {radius!r}.")
    volume = Volume.of(positions, "the mask") if is_image(positions) else None
    features = Features.read(X, plan, volume)
    points = volume.coordinates if volume else _coordinates(positions, features)
    chosen = _centers(centers, features)
    # A voxel at exactly the radius belongs to the sphere, however the affine was rounded.
    tree, reach = KDTree(points), float(radius) * (1 + 1e-6)
    members = [
        np.array(found, dtype=np.int32)
        for part in batches(len(chosen), 1, 4096)
        for found in tree.query_ball_point(points[chosen[part]], reach, return_sorted=True)
    ]
    owner = np.full(len(points), -1)
    owner[chosen] = range(len(chosen))
    spheres = Regions(features.names[chosen], members, owner)
    sizes = spheres.sizes
    if radius and len(points) > 1 and (sizes.max() == 1 or sizes.min() == len(points)):
        holds = "only its centre" if sizes.max() == 1 else "all the features"
        warn(f"Each sphere holds {holds}. The radius and the coordinates must both be in mm.")
    return features, spheres


def _coordinates(positions: Any, features: Features) -> Array:
    points, count = (
        as_floats(by_name(positions, features, "positions"), "positions"),
        len(features.names),
    )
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
    count = len(features.names)
    if centers is None:
        return np.arange(count)
    if features.volume and is_image(centers):
        centers = np.nan_to_num(features.volume.read_map(centers, "centers")) != 0
    marks = np.asarray(by_name(centers, features, "centers"))
    if marks.dtype != bool or marks.shape != (count,):
        raise PredconfError(
            f"centers must be True or False for each of the {count:,} features or, with a mask "
            "image, another mask."
        )
    if not marks.any():
        raise PredconfError("centers marks none of the features.")
    return np.flatnonzero(marks)
