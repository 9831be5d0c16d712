"""This module draws a value for each vertex, with each hemisphere seen from both sides."""

from __future__ import annotations

from typing import Any

import numpy as np

from predconf._base import Array, PredconfError
from predconf._present.plots import style
from predconf.regions._colours import add_title_and_colour_bar, colour_scale
from predconf.regions._surfaces import Surface, mesh_of, side_of


def draw_surface(surface: Surface, values: Array, label: str, background: Any, ax: Any) -> Any:
    """Draw the values on the mesh, or on `background`, such as an inflated mesh.

    NaN and zero are left grey.
    """
    from matplotlib.collections import PolyCollection

    mesh = surface.mesh if background is None else mesh_of(background, "background")
    if not mesh:
        raise PredconfError(
            "GIFTI and CIFTI data hold no mesh to draw on. Give one as background=."
        )
    values = np.nan_to_num(values)
    ax = style.axes(ax)
    scale = colour_scale(values)
    parts = surface.by_part(values, mesh)
    left = 0.0
    for side, (points, faces) in mesh.items():
        corners = points[faces].astype(float)
        heights = np.nan_to_num(parts[side])[faces]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        light = 0.45 + 0.55 * np.abs(normals[:, 0]) / (np.linalg.norm(normals, axis=1) + 1e-300)
        shown = np.count_nonzero(heights, axis=1)
        colours = scale.to_rgba(heights.sum(axis=1) / np.maximum(shown, 1))[:, :3]
        colours = np.where(
            shown[:, None] > 0, colours * (0.6 + 0.4 * light[:, None]), 0.9 * light[:, None]
        )
        for towards in (-1, 1):  # seen from the left, and then from the right
            order = np.argsort(towards * corners[..., 0].mean(axis=1))  # the far triangles first
            flat = (corners[order, :, 1:] - points[:, 1:].mean(axis=0)) * [towards, 1]
            flat[..., 0] += left - flat[..., 0].min()
            look = {"facecolors": colours[order], "antialiaseds": False, "linewidths": 0}
            ax.add_collection(PolyCollection(flat, rasterized=True, **look))
            right = flat[..., 0].max()
            view = "lateral" if (towards < 0) == (side_of(side, points) == "left") else "medial"
            caption = f"{side} {view}".strip()
            ax.text(
                (left + right) / 2,
                1.1 * flat[..., 1].min(),
                caption,
                ha="center",
                va="top",
                fontsize="small",
            )
            left = right + 0.04 * (right - left)
    ax.autoscale_view()
    ax.set_aspect("equal")
    return add_title_and_colour_bar(ax, values, label, (0.25, -0.45, 0.5, 0.1))
