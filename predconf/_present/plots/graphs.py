"""This module draws the plots of a fitted model: curves, surfaces, residuals and performance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._base import Array
from predconf._present.plots import style
from predconf._present.plots.bars import forest
from predconf._present.plots.style import plain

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
    """Draw a line and its confidence band for each frame of x, estimate, low and high."""
    ax = style.axes(ax)
    ax.axhline(0, **style.GUIDE)
    few = len(series) <= len(style.SERIES)
    lines = []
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
    """Draw a point for each row, coloured by `height`, the fitted effect at its x and y.

    So nothing is shown where there are no data.
    """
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
    """Draw points, their binned means (columns x, mean and margin), and the model's line."""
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
    """Draw a normal quantile-quantile plot."""
    ax = style.axes(ax)
    style.points(ax, expected, observed, style.BLUE)
    ax.axline((0, 0), slope=1, **style.GUIDE)
    ax.set(xlabel="Normal quantile", ylabel=plain(ylabel))
    return ax


def lines(
    series: Sequence[tuple[str, Array, Array]],
    labels: tuple[str, str],
    ax: Axes | None = None,
    guides: Sequence[tuple[str, Array, Array]] = (),
    ylim: tuple[float, float] | None = None,
) -> Axes:
    """Draw a named line for each series, and grey reference lines for the `guides`."""
    ax = style.axes(ax)
    handles = [
        ax.plot(x, y, color=style.SERIES[place], linestyle=_DASHES[place % len(_DASHES)])[0]
        for place, (_, x, y) in enumerate(series)
    ]
    for place, (_, x, y) in enumerate(guides):
        handles += ax.plot(x, y, color=style.GREY, linewidth=1, linestyle=_DASHES[place], zorder=1)
    style.legend(ax, handles, [name for name, _, _ in (*series, *guides)])
    ax.set(xlabel=plain(labels[0]), ylabel=plain(labels[1]), ylim=ylim)
    return ax


def against_diagonal(
    series: Sequence[tuple[str, Array, Array]], labels: tuple[str, str], ax: Axes | None = None
) -> Axes:
    """Draw the points of each series, and the line on which the two axes agree."""
    ax = style.axes(ax)
    colours = [style.BLUE] if len(series) == 1 else [style.GREY, style.RED]
    dots = [
        style.points(ax, x, y, colour) for (_, x, y), colour in zip(series, colours, strict=True)
    ]
    middle = float(np.median(np.concatenate([x for _, x, _ in series])))
    ax.axline((middle, middle), slope=1, **style.GUIDE)
    if len(series) > 1:
        style.legend(ax, dots, [name for name, _, _ in series])
    ax.set(xlabel=plain(labels[0]), ylabel=plain(labels[1]))
    return ax


def calibration_curves(
    series: Sequence[tuple[str, pd.DataFrame]], labels: tuple[str, str], ax: Axes | None = None
) -> Axes:
    """Draw frames of predicted, observed, low and high. Only the first gets a band."""
    ax = style.axes(ax)
    few = len(series) <= len(style.SERIES)
    handles = []
    for place, (_, frame) in enumerate(series):
        look: dict[str, Any] = {"color": style.GREY, "linewidth": 0.8}
        if few or place == 0:
            look = {"color": style.SERIES[place], "linestyle": _DASHES[place % 4], "zorder": 3}
        handles += ax.plot(frame["predicted"], frame["observed"], **look)
    main = series[0][1]
    ax.fill_between(
        main["predicted"], main["low"], main["high"], color=style.BLUE, alpha=0.18, lw=0
    )
    middle = float(main["predicted"].median())
    ideal = ax.axline((middle, middle), slope=1, **style.GUIDE)
    names = [name for name, _ in series] if few else [series[0][0], "each of the others"]
    style.legend(ax, [*handles[: len(names)], ideal], [*names, "perfect"])
    ax.set(xlabel=plain(labels[0]), ylabel=plain(labels[1]))
    return ax


def steps(
    frame: pd.DataFrame, labels: tuple[str, str], ratio: bool, ax: Axes | None = None
) -> Axes:
    """Draw a point and an interval for each row of estimate, low and high, from left to right."""
    ax = style.axes(ax)
    ax.axhline(1.0 * ratio, **style.GUIDE)
    ax.vlines(range(len(frame)), frame["low"], frame["high"], color=style.BLUE, linewidth=1.8)
    ax.plot(range(len(frame)), frame["estimate"], "o", color=style.BLUE)
    ax.set_xticks(range(len(frame)), [plain(str(label)) for label in frame.index])
    if ratio:
        _ratio_scale(ax, "y")
    ax.set(xlabel=plain(labels[0]), ylabel=plain(labels[1]))
    return ax


def histograms(
    edges: Array,
    series: Sequence[tuple[str, Array]],
    xlabel: str,
    mark: float | None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each series' shares between the edges, and a line at any threshold."""
    from matplotlib.ticker import PercentFormatter

    ax = style.axes(ax)
    handles: list[Any] = []
    for (_, shares), colour in zip(series, style.SERIES, strict=False):
        handles.append(ax.stairs(shares, edges, fill=True, color=colour, alpha=0.35))
        ax.stairs(shares, edges, color=colour)
    names = [name for name, _ in series]
    if mark is not None:
        handles.append(ax.axvline(mark, **style.GUIDE))
        names.append("threshold")
    if len(names) > 1:
        style.legend(ax, handles, names)
    ax.set(xlabel=plain(xlabel), ylabel="Share of each group" if len(series) > 1 else "Share")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return ax


def _ratio_scale(ax: Axes, side: str) -> None:
    """Make the "x" or "y" axis logarithmic, with its ticks written as plain numbers."""
    from matplotlib.ticker import FormatStrFormatter, MaxNLocator, NullLocator

    getattr(ax, f"set_{side}scale")("log", base=2)
    axis = getattr(ax, f"{side}axis")
    low, high = getattr(ax, f"get_{side}lim")()
    axis.set(major_formatter=FormatStrFormatter("%g"), minor_locator=NullLocator())
    if high < 6 * low:  # too few powers of 2 lie within
        axis.set_major_locator(MaxNLocator(6))


def centres(
    frame: pd.DataFrame,
    pooled: pd.Series,
    xlabel: str,
    reference: float,
    ratio: bool,
    ax: Axes | None = None,
) -> Axes:
    """Draw a forest plot of the study centres in a meta-analysis.

    Under it are the pooled estimate, and the prediction interval for a new centre.
    """
    count = len(frame)
    limits = ["estimate", "low", "high"]
    names = [f"{style.shorten(name, 24)} (n = {nobs:,})" for name, nobs in frame["nobs"].items()]
    rows = frame[limits].set_axis(names)
    rows.loc["Summary"] = pooled[limits]
    if not np.isnan(pooled["new_low"]):
        rows.loc["A new centre"] = pooled[["estimate", "new_low", "new_high"]].to_numpy()
    ax = forest(rows, xlabel, ax, reference)
    ax.lines[-1].remove()  # its dots give way to squares
    sizes = 10 + 110 * frame["weight"].fillna(0) / frame["weight"].max()
    ax.scatter(frame["estimate"], range(count), sizes, style.BLUE, marker="s", zorder=3)
    corners = pooled[["low", "estimate", "high", "estimate"]]
    ax.fill(corners, count + np.array([0, -0.35, 0, 0.35]), color=style.RED, zorder=3)
    ax.hlines(
        range(count, len(rows)), rows["low"][count:], rows["high"][count:], style.RED, linewidth=2
    )
    ax.axhline(count - 0.5, color=style.PALE, linewidth=1)
    if ratio:
        _ratio_scale(ax, "x")
    return ax


def contours(
    axis: Array, heights: Array, critical: float, marks: pd.DataFrame, ax: Axes | None = None
) -> Axes:
    """Draw the test's statistic over an unmeasured confound's two partial R² values.

    Both run along `axis`. `marks` are named points, at the columns x and y.
    """
    from matplotlib.ticker import PercentFormatter

    ax = style.axes(ax)
    ax.clabel(
        ax.contour(axis, axis, heights, 8, colors=style.GREY, linewidths=0.7), fontsize="small"
    )
    handles: list[Any] = []
    names = []
    for level, colour, name in (
        (critical, style.RED, "just significant"),
        (0, "black", "no effect"),
    ):
        if heights.min() < level < heights.max():
            ax.contour(axis, axis, heights, [level], colors=colour, linewidths=1.6, linestyles="--")
            handles += ax.plot([], [], color=colour, linestyle="--")
            names.append(name)
    for place, (name, points) in enumerate(marks.groupby(level=0, sort=False)):
        look: dict[str, Any] = {
            "color": style.SERIES[(0, 2, 3)[place]],
            "markersize": 5,
            "clip_on": False,
        }
        handles += ax.plot(points["x"], points["y"], "D", **look)
        names.append(f"1×, 2×, 3× {style.shorten(name, 16)}")
    style.legend(ax, handles, names)
    ax.set(xlim=(0, axis[-1]), ylim=(0, axis[-1]))
    ax.set(xlabel="Partial R² of the confound with the prediction")
    ax.set(ylabel="Partial R² with the outcome\n(contours: the test's statistic)")
    for side in (ax.xaxis, ax.yaxis):
        side.set_major_formatter(PercentFormatter(1))
    return ax
