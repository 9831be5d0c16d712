"""This module draws a bar for each region, coloured by the sign of its features' effect.

A region is a named set of features, such as the voxels of one brain area.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._base import Array
from predconf._present.plots import style
from predconf._present.plots.bars import ranked_bars

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def region_bars(
    frame: pd.DataFrame,
    xlabel: str,
    ax: Axes | None,
    *,
    rows: int,
    target: str,
    asides: Sequence[str] = (),
    dots: Mapping[str, Array] | None = None,
    line: tuple[str, float] | None = None,
) -> Axes:
    """Draw the first `rows` of the columns size and direction, with any low, high and significant.

    `target` names what a positive effect makes higher, and `asides` are texts beside the bars.
    `dots` are (dots, regions) values under their name. `line` is a threshold with its name.
    """
    from matplotlib.patches import Patch

    ax = ranked_bars(frame["size"], xlabel, ax, most=rows, asides=asides)
    frame = frame.iloc[:rows]
    shown = frame.get("significant", pd.Series(True, frame.index)).to_numpy()
    direction = frame["direction"].to_numpy()
    places = np.arange(len(frame))
    kinds = [
        (f"rises with {style.shorten(target)}", style.RED, shown & (direction > 0)),
        (f"falls with {style.shorten(target)}", style.BLUE, shown & (direction < 0)),
        (
            "no clear direction",
            style.GREEN if "significant" in frame else style.GREY,
            shown & ~(np.abs(direction) > 0) & frame["size"].notna().to_numpy(),
        ),
        ("not significant", style.GREY, ~shown),
    ]
    legend: dict[str, Any] = {}
    for name, colour, members in kinds:
        for row in np.flatnonzero(members):
            ax.containers[-1][row].set_facecolor(colour)
            legend[name] = Patch(color=colour)
    if "low" in frame:
        legend["95% interval"] = ax.hlines(
            places, frame["low"], frame["high"], "black", linewidth=1
        )
    for name, values in (dots or {}).items():
        look: dict[str, Any] = {
            "color": "black",
            "markersize": 3,
            "markeredgewidth": 0,
            "alpha": 0.7,
        }
        legend[name] = ax.plot(values[:, :rows].T, places, "o", clip_on=False, **look)[0]
    if line and np.isfinite(line[1]):
        legend[line[0]] = ax.axvline(line[1], color="black", linewidth=1, linestyle="--")
    style.legend(ax, list(legend.values()), list(legend))
    return ax
