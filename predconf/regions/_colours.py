"""Pictures of a volume and of a surface share the colour scale and the title in this module."""

from __future__ import annotations

from typing import Any

import numpy as np

from predconf._base import Array
from predconf._present.plots import style


def colour_scale(values: Array) -> Any:
    """Make a scale from zero up or, where some values are negative, from blue to red."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    top = np.abs(values).max() or 1.0
    if values.min() < 0:
        return ScalarMappable(Normalize(-top, top), "RdBu_r")
    return ScalarMappable(Normalize(0, top), "viridis")


def add_title_and_colour_bar(
    ax: Any, values: Array, label: str, bar: tuple[float, float, float, float]
) -> Any:
    """Add the title and the colour bar. `bar` is where that stands, in shares of the axes."""
    ax.set_axis_off()
    if values.any():
        ax.figure.colorbar(colour_scale(values), cax=ax.inset_axes(bar), orientation="horizontal")
    ax.set_title(style.plain(label if values.any() else f"{label}: none"), fontsize="medium")
    return ax
