"""This module holds what every plot shares: colours, axes, legends, and labels that stay text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from predconf._base import PredconfError
from predconf._present.markup import printable
from predconf._present.tables import row_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN = "#0072B2", "#E69F00", "#009E73"
RED, SKY, PINK = "#D55E00", "#56B4E9", "#CC79A7"
GREY, PALE = "#A6A6A6", "#E3E3E3"
SERIES = (BLUE, RED, GREEN, ORANGE, PINK, SKY, "#000000")
GUIDE: dict[str, Any] = {"color": "#555555", "linewidth": 0.8, "linestyle": "--"}
ASIDE: dict[str, Any] = {"color": "#555555", "fontsize": "small", "fontstyle": "italic"}

WIDTH, HEIGHT = 6.4, 3.6
_OWN = "predconf"


def plain(text: str) -> str:
    """Escape text so that matplotlib does not typeset it as mathematics."""
    return printable(text, keep="\n").replace("$", r"\$")


def shorten(label: Any, most: int = 40) -> str:
    """Cut the middle out of a long name, since names often differ at the end."""
    text = row_label(label)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def own_axes(figure: Any) -> Axes:
    """Add axes to a figure, and mark the figure as one that the plot may resize."""
    figure.set_size_inches(WIDTH, HEIGHT)
    figure.set_layout_engine("constrained")
    figure.set_gid(_OWN)
    ax = figure.add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def axes(ax: Axes | None, rows: int | None = None) -> Axes:
    """Give the axes to draw on, with room for `rows` bars. A figure that the user made keeps its
    size.
    """
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        ax = own_axes(pyplot.figure())
    elif not isinstance(ax, Axes):
        raise PredconfError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    figure: Any = ax.figure
    if rows is not None and figure.get_gid() == _OWN and len(figure.axes) == 1:
        figure.set_size_inches(WIDTH, min(1.5 + 0.24 * rows, 40))
    return ax


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Put a legend above the axes, where it hides no data."""
    if not handles:
        return
    longest = max(len(line) for label in labels for line in label.split("\n"))
    made = ax.legend(
        handles,
        [""] * len(handles),
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=int(np.clip(76 // (longest + 5), 1, len(handles))),
        frameon=False,
        fontsize="small",
        handlelength=1.4,
        columnspacing=1.2,
    )
    # Set afterwards, since matplotlib drops labels that start with an underscore.
    for text, label in zip(made.get_texts(), labels, strict=True):
        text.set_text(plain(label))
    for line in made.get_lines():
        line.set(alpha=1, markersize=5)


def points(ax: Axes, x: Any, y: Any, colour: str) -> Any:
    """Draw points that get smaller and fainter as they get more, and are stored as
    pixels if many.
    """
    size = float(np.interp(np.log10(max(len(x), 1)), [2, 5], [4.5, 2]))
    alpha = float(np.interp(np.log10(max(len(x), 1)), [1.5, 5], [0.9, 0.25]))
    look: dict[str, Any] = {"markersize": size, "markeredgewidth": 0, "alpha": alpha}
    return ax.plot(x, y, "o", color=colour, rasterized=len(x) > 1000, **look)[0]
