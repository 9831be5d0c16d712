"""The study's figure, from its stored tables."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

_STYLES = [("#D55E00", "x"), ("#0072B2", "o")]


def draw(folder: Path) -> None:
    panels = {
        "The paper's experiment": (["paper", "abide"], ["input adjustment", "output adjustment"]),
        "Fixed predictions": (["null"], ["classical", "permutation"]),
    }
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    for ax, (title, (tables, columns)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        paths = [path for name in tables if (path := folder / f"{name}.csv").exists()]
        if not paths:
            continue
        rates = pd.concat([pd.read_csv(path, index_col=0) for path in paths])
        ax.axvspan(3.5, 6.5, color="0.9")
        for column, (colour, marker) in zip(columns, _STYLES, strict=True):
            ax.plot(rates[column], rates.index, marker, color=colour, label=column, clip_on=False)
        ax.set_xscale("log")
        ax.set_xticks([1, 2, 5, 10, 20, 50, 100], ["1", "2", "5", "10", "20", "50", "100"])
        ax.set(title=title, xlabel="False positives at α = 0.05 (%)", xlim=(1, 110))
        ax.invert_yaxis()
        ax.grid(axis="y", color="0.93")
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=2, frameon=False)
    figure.savefig(folder / "false-positives.png", dpi=110)
