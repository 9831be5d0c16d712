"""Plots of a fitted model: curves, levels, surfaces and residuals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._base import Array
from predconf._present import style
from predconf._present.style import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DASHES = ("-", "--", "-.", ":")


def curves(
    series: Sequence[tuple[str, pd.DataFrame]],
    rug: Array,
    xlabel: str,
    ylabel: str,
    ax: Axes | None = None,
) -> Axes:
    """A line and its band for each frame of x, estimate, low and high."""
    ax = style.axes(ax)
    ax.axhline(0, **style.GUIDE)
    few, lines = len(series) <= len(style.SERIES), []
    for place, (_, frame) in enumerate(series):
        look: dict[str, Any] = {"color": style.BLUE, "linewidth": 0.8, "alpha": 0.6}
        if few:
            look = {"color": style.SERIES[place], "linestyle": _DASHES[place % len(_DASHES)]}
            band = frame["x"], frame["low"], frame["high"]
            ax.fill_between(*band, color=look["color"], alpha=0.18, linewidth=0)
        marker = "o" if frame["estimate"].count() == 1 else ""
        lines += ax.plot(frame["x"], frame["estimate"], marker=marker, **look)
    floor = ax.get_xaxis_transform()
    ax.vlines(rug, 0, 0.025, transform=floor, color="black", linewidth=0.5, alpha=0.5)
    if few and len(series) > 1:
        style.legend(ax, lines, [name for name, _ in series])
    ax.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    return ax


def surface(
    x: Array, y: Array, height: Array, labels: Sequence[str], ax: Axes | None = None
) -> Axes:
    """Rows coloured by their height, so that nothing is shown where there are no data."""
    ax = style.axes(ax)
    reach = np.nanmax(np.abs(height), initial=0) or 1.0
    look: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach, "linewidths": 0.2}
    dots = ax.scatter(x, y, 22, height, edgecolors=style.GREY, rasterized=len(x) > 1000, **look)
    ax.set(xlabel=plain(labels[0]), ylabel=plain(labels[1]))
    ax.figure.colorbar(dots, ax=ax, label=plain(labels[2]))
    return ax


def binned_scatter(
    x: Array,
    y: Array,
    bins: pd.DataFrame,
    xlabel: str,
    ylabel: str,
    ax: Axes | None = None,
    line: tuple[Array, Array] | None = None,
    reference: float | None = 0.0,
) -> Axes:
    """Points, their binned means (x, mean and margin), and the model's line."""
    ax = style.axes(ax)
    style.points(ax, x, y, style.GREY)
    if reference is not None:
        ax.axhline(reference, **style.GUIDE)
    look: dict[str, Any] = {"color": style.BLUE, "markersize": 4, "linewidth": 1.2, "zorder": 4}
    handles: list[Any] = [ax.errorbar(bins["x"], bins["mean"], bins["margin"], fmt="s", **look)]
    names = ["binned mean ± 2 SE"]
    if line is not None:
        handles += ax.plot(*line, color=style.RED, linewidth=1.8)
        names.append("full model")
    style.legend(ax, handles, names)
    ax.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    return ax


def quantiles(expected: Array, observed: Array, ylabel: str, ax: Axes | None = None) -> Axes:
    ax = style.axes(ax)
    style.points(ax, expected, observed, style.BLUE)
    ax.axline((0, 0), slope=1, **style.GUIDE)
    ax.set(xlabel="Normal quantile", ylabel=plain(ylabel))
    return ax
