"""This module draws bars, forest plots and volcano plots. Each function takes `ax` and
returns it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._present.plots import style
from predconf._present.plots.style import plain
from predconf._present.text.phrases import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

_PARTS: dict[str, dict[str, Any]] = {
    "prediction": {"facecolor": style.BLUE},
    "shared": {"facecolor": style.SKY, "hatch": "////"},
    "confounds": {"facecolor": style.ORANGE},
    "unexplained": {"facecolor": style.PALE},
}
_NAMED_POINTS = 5


def _floats(values: Any) -> np.ndarray:
    return pd.Series(values).to_numpy(dtype=float, na_value=np.nan)


def _marks(marked: pd.Series | None, size: int) -> np.ndarray:
    """Say of each row whether it is marked. A missing value is no mark."""
    if marked is None:
        return np.zeros(size, dtype=bool)
    return _floats(marked) == 1


def _label_rows(ax: Axes, labels: pd.Index, xlabel: str) -> None:
    """Name the rows down the y axis, with the first at the top."""
    ax.set_yticks(range(len(labels)), [plain(style.shorten(label)) for label in labels])
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set_xlabel(plain(xlabel))


def _note_missing(ax: Axes, missing: np.ndarray) -> None:
    """Write "not estimable" in each row that has no value, which would otherwise read as zero."""
    for row in np.flatnonzero(missing).tolist():
        where = ax.get_yaxis_transform()
        ax.text(0.99, row, "not estimable", transform=where, ha="right", va="center", **style.ASIDE)


def partition_bars(frame: pd.DataFrame, xlabel: str, ax: Axes | None = None) -> Axes:
    """Draw a stacked bar for each row of prediction, shared, confounds and unexplained.

    Negative parts are stacked to the left of zero, so every length is the part's true size. Where
    little is explained, the axis stops short of the end of the unexplained part.
    """
    from matplotlib.patches import Patch
    from matplotlib.ticker import PercentFormatter

    parts = np.column_stack([_floats(frame[name]) for name in _PARTS])
    ax = style.axes(ax, rows=len(frame) + 1)
    missing = ~np.isfinite(parts).all(axis=1)
    sizes = np.where(missing[:, None], 0.0, parts)
    right, left = np.zeros(len(frame)), np.zeros(len(frame))
    for size, look in zip(sizes.T, _PARTS.values(), strict=True):
        start = np.where(size < 0, left, right)
        ax.barh(range(len(frame)), size, 0.65, left=start, edgecolor="white", linewidth=0, **look)
        right, left = right + size.clip(min=0), left + size.clip(max=0)

    explained = max(sizes[:, :3].clip(min=0).sum(axis=1).max(initial=0), -left.min(initial=0))
    cut = 0 < explained < 0.25
    end = max(1.25 * explained, 1e-4) if cut else right.max(initial=1)
    ax.set_xlim(1.05 * left.min(initial=0), end)
    ax.axvline(0, color="black", linewidth=0.8, clip_on=False)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    asides = ["negative parts lie left of zero"] if left.any() else []
    asides += ["unexplained runs past the end of the axis"] if cut else []
    _label_rows(ax, frame.index, "\n".join([xlabel, *(f"({aside})" for aside in asides)]))
    _note_missing(ax, missing)

    # The bare names could be read as what the prediction or the confounds explain alone.
    names = ["prediction (increment)", "shared", "unique to confounds", "unexplained"]
    if len(frame) == 1 and not missing[0]:
        names = [f"{name}\n{percent(size)}" for name, size in zip(names, parts[0], strict=True)]
    patches = [Patch(edgecolor="white", linewidth=0, **look) for look in _PARTS.values()]
    style.legend(ax, patches, names)
    return ax


def forest(
    frame: pd.DataFrame, xlabel: str, ax: Axes | None = None, reference: float | None = 0.0
) -> Axes:
    """Draw a point and an interval for each row, from the columns estimate, low and high."""
    estimate, low, high = (_floats(frame[name]) for name in ("estimate", "low", "high"))
    ax = style.axes(ax, rows=len(frame))
    rows = np.arange(len(frame))
    if reference is not None:
        ax.axvline(reference, **style.GUIDE)
    # Lines, not error bars: a bootstrap interval need not contain its estimate.
    bounded = np.isfinite(low) & np.isfinite(high)
    ax.hlines(rows[bounded], low[bounded], high[bounded], color=style.BLUE, linewidth=1.8)
    ax.plot(estimate, rows, "o", color=style.BLUE)
    for row in np.flatnonzero(~bounded & np.isfinite(estimate)):
        where: dict[str, Any] = {"xytext": (7, 0), "textcoords": "offset points", "va": "center"}
        ax.annotate("no interval", (estimate[row], row), **where, **style.ASIDE)
    _label_rows(ax, frame.index, xlabel)
    _note_missing(ax, ~np.isfinite(estimate))
    return ax


def null_histogram(null: ArrayLike, observed: float, xlabel: str, ax: Axes | None = None) -> Axes:
    """Draw a histogram of the resampled statistics, with a line at the observed one."""
    values = np.asarray(null, dtype=float).ravel()
    values = values[np.isfinite(values)]
    ax = style.axes(ax)
    handles: list[Any] = []
    names = []
    if values.size:
        low, high = values.min(), values.max()
        # Values equal up to rounding cannot be split into bins.
        pad = 0.0 if high - low > 1e-9 * max(-low, high) else 0.05 * (abs(high) or 1.0)
        count = int(np.clip(np.sqrt(values.size), 9, 60))
        counts, edges = np.histogram(values, count, (low - pad, high + pad))
        handles.append(ax.stairs(counts, edges, fill=True, color=style.GREY))
        names.append(f"null distribution ({values.size:,} resamples)")
    if np.isfinite(observed):
        handles.append(ax.axvline(observed, color=style.RED, linewidth=2))
        names.append(f"observed ({observed:z.3g})")
    ax.set(xlabel=plain(xlabel), ylabel="Resamples")
    style.legend(ax, handles, names)
    return ax


def ranked_bars(
    values: pd.Series,
    xlabel: str,
    ax: Axes | None = None,
    marked: pd.Series | None = None,
    marked_label: str = "",
    most: int = 30,
    asides: Sequence[str] = (),
) -> Axes:
    """Draw horizontal bars for the first `most` values.

    `marked` says which bars to highlight, such as the significant ones. It is in the same order, or
    has the same labels. `asides` are short texts, written beside the bars.
    """
    from matplotlib.patches import Patch

    sizes = _floats(values)[:most]
    chosen = _marks(_aligned(marked, values), len(values))[:most]
    ax = style.axes(ax, rows=len(sizes))
    colours = [style.BLUE if is_chosen or marked is None else style.GREY for is_chosen in chosen]
    missing = ~np.isfinite(sizes)
    ax.barh(range(len(sizes)), np.where(missing, 0, sizes), 0.7, color=colours)
    ax.axvline(0, color="black", linewidth=0.8, clip_on=False)
    ax.locator_params(axis="x", nbins=5)  # small shares have long tick labels
    if len(sizes) < len(values):
        xlabel = f"{xlabel}\n(the first {len(sizes):,} of {len(values):,})"
    _label_rows(ax, values.index[:most], xlabel)
    _note_missing(ax, missing)
    for row, text in enumerate(asides[:most]):
        ax.text(1.01, row, text, transform=ax.get_yaxis_transform(), va="center", fontsize="small")
    if marked is not None and marked_label:
        patches = [Patch(color=style.BLUE), Patch(color=style.GREY)]
        style.legend(ax, patches, [marked_label, "others"])
    return ax


def _aligned(other: Any, like: pd.Series) -> Any:
    """Match by label where the caller sorted one series and not the other."""
    if not isinstance(other, pd.Series) or other.index.equals(like.index):
        return other
    return other.reindex(like.index)


def volcano(
    effect: pd.Series,
    pvalue: pd.Series,
    marked: pd.Series,
    xlabel: str,
    marked_label: str,
    ax: Axes | None = None,
) -> Axes:
    """Draw each column's effect against its p-value, and name those with the smallest p-values."""
    x = _floats(effect)
    y = -np.log10(_floats(_aligned(pvalue, effect)).clip(min=1e-300))
    chosen = _marks(_aligned(marked, effect), len(x))
    known = np.isfinite(x) & np.isfinite(y)
    ax = style.axes(ax)
    handles = [
        style.points(ax, x[rows], y[rows], colour)
        for rows, colour in ((known & ~chosen, style.GREY), (known & chosen, style.BLUE))
    ]
    names = [
        f"others ({(known & ~chosen).sum():,})",
        f"{marked_label} ({(known & chosen).sum():,})",
    ]
    style.legend(ax, handles[::-1], names[::-1])
    if not known.all():
        xlabel = f"{xlabel}\n({(~known).sum():,} not estimable, and not shown)"
    ax.set(xlabel=plain(xlabel), ylabel="−log₁₀ p")

    # Names stand in a column at the right, where they can hide neither points nor each other.
    top = np.flatnonzero(known)[np.lexsort((-abs(x[known]), -y[known]))[:_NAMED_POINTS]]
    leader = {"arrowstyle": "-", "color": style.GREY, "linewidth": 0.6, "relpos": (0, 0.5)}
    for rank, row in enumerate(top):
        ax.annotate(
            plain(style.shorten(effect.index[row], 28)),
            (x[row], y[row]),
            (1.02, 0.96 - 0.09 * rank),
            textcoords="axes fraction",
            va="center",
            fontsize="small",
            arrowprops=leader,
        )
    return ax
