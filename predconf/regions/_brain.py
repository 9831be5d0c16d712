"""A value for each feature, as an image and as a picture of the brain."""

from __future__ import annotations

from typing import Any

import numpy as np

from predconf._base import Array, PredconfError
from predconf._present import style
from predconf.regions._images import Volume, load


def require_volume(volume: Volume | None) -> Volume:
    if volume is None:
        raise PredconfError("A brain map needs an analysis that was given an atlas or mask image.")
    return volume


def draw_map(volume: Volume, values: Array, label: str, background: Any, ax: Any) -> Any:
    """Three slices through the largest value. NaN and zero are left blank."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize
    from nilearn import plotting

    ax = style.axes(ax)
    values = np.nan_to_num(values)
    size, points = np.abs(values), volume.coordinates
    peak = points[size == size.max()]
    # The middle of the top region, moved to a voxel of it in case the region is hollow.
    middle = peak[np.linalg.norm(peak - peak.mean(axis=0), axis=1).argmin()]
    look: dict[str, Any] = {"cut_coords": tuple(middle), "axes": ax, "figure": ax.figure}
    look |= {"draw_cross": False, "black_bg": False}
    if background is None:
        outline = volume.to_image(np.ones(len(values)), 0.0)
        display = plotting.plot_img(outline, cmap="Greys", vmin=0, vmax=5, colorbar=False, **look)
    else:
        display = plotting.plot_anat(load(background, "background"), dim=0, colorbar=False, **look)
    if size.any():
        signed, top = values.min() < 0, size.max()
        scale = ScalarMappable(Normalize(-top * signed, top), "RdBu_r" if signed else "viridis")
        colours = {"cmap": scale.cmap, "vmin": scale.norm.vmin, "vmax": top}
        display.add_overlay(volume.to_image(values, 0.0), size[size > 0].min() / 2, **colours)
        # nilearn's own bar would show the cut that blanks the zeros as if it were a threshold.
        bar = ax.inset_axes((0.25, -0.05, 0.5, 0.035))
        ax.figure.colorbar(scale, cax=bar, orientation="horizontal")
    ax.set_title(style.plain(label if size.any() else f"{label}: none"), fontsize="medium")
    return ax
