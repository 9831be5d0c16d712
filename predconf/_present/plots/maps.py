"""This module draws a value at each point of a time course or a matrix.

The "marked" points are those to highlight, such as the significant ones.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._base import Array
from predconf._present.plots import style
from predconf._present.plots.style import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMES = 24


def _ticks(axis: Any, labels: pd.Index, most: int) -> None:
    """Label an axis at no more than `most` evenly spaced places."""
    places = range(0, len(labels), -(-len(labels) // most))
    texts = (
        f"{label:g}" if isinstance(label, float) else style.shorten(label, 18)
        for label in labels[places]
    )
    axis.set_ticks(places, [plain(text) for text in texts])


def course(
    values: pd.Series,
    marked: pd.Series,
    dotted: pd.Series | None,
    ylabel: str,
    marked_label: str,
    ax: Axes | None = None,
) -> Axes:
    """Draw a line over the index, shaded where it is `marked`, with dots where it is `dotted`."""
    from matplotlib.patches import Patch

    ax = style.axes(ax)
    index = values.index
    y = values.to_numpy(float)
    numeric = index.dtype.kind in "fiu" and index.is_monotonic_increasing
    x = index.to_numpy(float) if numeric else np.arange(len(index), dtype=float)
    halves = np.diff(x) / 2 if len(x) > 1 else np.full(1, 0.5)
    edges = np.concatenate([x[:1] - halves[0], (x[1:] + x[:-1]) / 2, x[-1:] + halves[-1]])
    changes = np.flatnonzero(np.diff(marked.to_numpy(int), prepend=0, append=0))
    shade: dict[str, Any] = {"color": style.SKY, "alpha": 0.35, "linewidth": 0}
    for start, stop in changes.reshape(-1, 2):
        ax.axvspan(edges[start], edges[stop], **shade)
    ax.axhline(0, **style.GUIDE)
    ax.plot(x, y, color=style.BLUE)
    handles: list[Any] = [Patch(**shade)]
    if dotted is not None:
        handles += ax.plot(
            x[dotted.to_numpy()], y[dotted.to_numpy()], "o", color=style.RED, markersize=3
        )
    if marked_label:
        style.legend(ax, handles, [marked_label, "point by point (max-T)"][: len(handles)])
    if not numeric:
        longest = max(len(style.shorten(name, 18)) for name in index)
        _ticks(ax.xaxis, index, max(70 // (longest + 2), 2))
    ax.set(
        xlabel=plain(str(index.name or "Point")), ylabel=plain(ylabel), xlim=(edges[0], edges[-1])
    )
    return ax


def _outline(marked: Array) -> list[Any]:
    """List the edges between cells that have a marked cell on one side only."""
    rows, columns = np.nonzero(np.diff(np.pad(marked, ((1, 1), (0, 0))), axis=0))
    level = [((x - 0.5, y - 0.5), (x + 0.5, y - 0.5)) for y, x in zip(rows, columns, strict=True)]
    rows, columns = np.nonzero(np.diff(np.pad(marked, ((0, 0), (1, 1))), axis=1))
    return level + [
        ((x - 0.5, y - 0.5), (x - 0.5, y + 0.5)) for y, x in zip(rows, columns, strict=True)
    ]


def matrix(
    values: pd.DataFrame,
    marked: pd.DataFrame,
    label: str,
    marked_label: str,
    ax: Axes | None = None,
) -> Axes:
    """Draw coloured cells, with a line around those that are marked."""
    from matplotlib.collections import LineCollection

    ax = style.axes(ax, rows=14)
    cells = values.to_numpy(float)
    reach = np.nanmax(np.abs(cells), initial=0) or 1.0
    named = values.index.dtype.kind not in "fiu"
    look: dict[str, Any] = {
        "cmap": "RdBu_r",
        "vmin": -reach,
        "vmax": reach,
        "interpolation": "none",
    }
    square: Any = "equal" if len(values) == len(values.columns) else "auto"
    image = ax.imshow(cells, origin="upper" if named else "lower", aspect=square, **look)
    sides = _outline(marked.to_numpy() == 1)
    for colour, width in (("white", 3.0), ("black", 1.2)):  # black alone is lost on dark cells
        line: dict[str, Any] = {"colors": colour, "linewidths": width, "capstyle": "projecting"}
        ax.add_collection(LineCollection(sides, clip_on=False, zorder=3, **line))
    for axis, labels in ((ax.yaxis, values.index), (ax.xaxis, values.columns)):
        _ticks(axis, labels, 8 if labels.dtype.kind in "fiu" else _MOST_NAMES)
        axis.set_label_text(plain(str(labels.name or "")))
    if values.columns.dtype.kind not in "fiu":
        ax.tick_params(axis="x", labelrotation=90)
    ax.figure.colorbar(image, ax=ax, label=plain(label))
    if marked_label:
        style.legend(ax, ax.plot([], [], color="black", linewidth=1.2), [marked_label])
    return ax
