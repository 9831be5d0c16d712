"""This module places the regions' values in the brain, and draws slices of a volume.

A "map" is a brain map: a value at each "point", which is a voxel or a vertex of a surface.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._present.plots import style
from predconf.regions._colours import add_title_and_colour_bar, colour_scale
from predconf.regions._cortex import draw_surface
from predconf.regions._images import Anatomy, Volume
from predconf.regions._labels import Regions
from predconf.regions._name_matching import map_by_name

_PIXELS = 300  # along the longest side of a slice
_SPECKS = 0.02  # of the brightest voxel


def require_anatomy(anatomy: Anatomy | None) -> Anatomy:
    if anatomy is None:
        raise PredconfError(
            "A brain map needs an atlas or mask image. For a table of regions, give atlas=."
        )
    return anatomy


def place_regions(
    values: pd.Series, regions: Regions, anatomy: Anatomy | None, atlas: Any, names: Any
) -> tuple[Anatomy, Array]:
    """Spread each region's value over its points, in `atlas` or else in the analysed image."""
    if atlas is not None:
        return map_by_name(values, atlas, names)
    if names is not None:
        raise PredconfError("names= goes with atlas=.")
    return require_anatomy(anatomy), regions.per_feature(values.to_numpy(float))


def can_draw(anatomy: Anatomy | None) -> bool:
    return anatomy is not None and (isinstance(anatomy, Volume) or bool(anatomy.mesh))


def draw_map(anatomy: Anatomy, values: Array, label: str, background: Any, ax: Any) -> Any:
    if isinstance(anatomy, Volume):
        return _draw_slices(anatomy, values, label, background, ax)
    return draw_surface(anatomy, values, label, background, ax)


def _slice(voxels: Array, affine: Array, points: Array) -> Array:
    """Give the value of the nearest voxel to each point in mm, or NaN outside the image."""
    indices = np.rint((points - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3]).T).astype(int)
    inside = ((indices >= 0) & (indices < voxels.shape)).all(axis=-1)
    found = np.full(inside.shape, np.nan)
    found[inside] = voxels[tuple(indices[inside].T)]
    return found


def _backdrop(volume: Volume, background: Any) -> tuple[Array, Array, dict[str, Any]]:
    """Give the voxels that are drawn behind the map, with their affine and their colours."""
    if background is None:
        return volume.mask.astype(float), volume.affine, {"cmap": "Greys", "vmin": 0, "vmax": 5}
    anatomy = Volume.of(background, "background")
    values = anatomy.read_map(background, "background")
    colours = {"cmap": "gray", "vmin": min(values.min(), 0), "vmax": values.max()}
    # Resampling leaves specks around a template, which would be drawn black on white.
    values = np.where(np.abs(values) > _SPECKS * np.abs(values).max(), values, np.nan)
    return np.asarray(anatomy.to_image(values).dataobj), anatomy.affine, colours


def _draw_slices(volume: Volume, values: Array, label: str, background: Any, ax: Any) -> Any:
    """Draw three slices through the largest value. NaN and zero are left blank.

    nilearn's plots go through pyplot, which would choose a backend and redraw the user's figure.
    """
    ax = style.axes(ax)
    values = np.nan_to_num(values)
    size = np.abs(values)
    points = volume.coordinates
    peak = points[size == size.max()]
    # The middle of the top region, moved to a voxel of it in case the region is hollow.
    middle = peak[np.linalg.norm(peak - peak.mean(axis=0), axis=1).argmin()]
    scale = colour_scale(values)
    colours = {"cmap": scale.cmap, "norm": scale.norm}
    overlay = np.asarray(volume.to_image(np.where(size > 0, values, np.nan)).dataobj)
    backdrop = _backdrop(volume, background)
    behind, affine, _ = backdrop
    shown = np.vstack([points, np.argwhere(behind > 0) @ affine[:3, :3].T + affine[:3, 3]])
    margin = np.abs(volume.affine[:3, :3]).sum(axis=1)
    low, high = shown.min(axis=0) - margin, shown.max(axis=0) + margin
    step = (high - low).max() / _PIXELS
    height = (high - low)[1:].max()
    left = 0.0
    for cut, across, up in ((1, 0, 2), (0, 1, 2), (2, 0, 1)):
        columns, rows = (np.arange(low[axis] + step / 2, high[axis], step) for axis in (across, up))
        plane = np.tile(middle, (len(rows), len(columns), 1))
        plane[..., across], plane[..., up] = np.meshgrid(columns, rows)
        right = left + len(columns) * step
        half = len(rows) * step / 2
        look = {"extent": (left, right, -half, half), "origin": "lower", "interpolation": "none"}
        for voxels, placement, shades in (backdrop, (overlay, volume.affine, colours)):
            ax.imshow(_slice(voxels, placement, plane), **look, **shades)
        caption = f"{'xyz'[cut]} = {middle[cut]:z.0f}"
        ax.text((left + right) / 2, -height / 2, caption, ha="center", va="top")
        if across == 0:
            ax.text(left, height / 2, "L", ha="left", va="top")
            ax.text(right, height / 2, "R", ha="right", va="top")
        left = right + 0.05 * _PIXELS * step
    ax.set(xlim=(0, right), ylim=(-height / 2 - 0.05 * right, height / 2))
    return add_title_and_colour_bar(ax, values, label, (0.25, -0.08, 0.5, 0.05))
