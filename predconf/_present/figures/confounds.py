"""This module labels the figure of a confound's effect.

It shows a point for each level of a factor, or else curves or a surface.
"""

from __future__ import annotations

from functools import partial

from predconf._core.figure_data import ConfoundEffects, CurveEffects, LevelEffects
from predconf._present.document import Figure
from predconf._present.plots import bars, graphs, style


def confound_figure(confound: ConfoundEffects) -> Figure:
    """Make the figure that suits the form of the effect."""
    effects = confound.effects
    scale = confound.scale
    axis = f"Effect on {style.shorten(scale, 34)}\n(confound-only model)"
    caption = (
        f"The effect of {confound.label} on {scale} in the confound-only model, centred at zero"
    )
    intervals = ", with pointwise 95% intervals"
    if confound.robust_cov_type:
        intervals += f" ({confound.robust_cov_type} covariance)"
    if isinstance(effects, LevelEffects):
        axis = axis.replace("\n", " ")
        if effects.shown < effects.levels:
            axis += f"\n({effects.shown} of {effects.levels:,} levels, evenly spaced in rank)"
        return Figure(f"{caption}{intervals}.", partial(bars.forest, effects.frame, axis))
    if isinstance(effects, CurveEffects):
        if not effects.has_intervals:
            intervals = f": {len(effects.curves)} curves, without intervals"
        return Figure(
            f"{caption}{intervals}. Ticks mark the data.",
            partial(graphs.curves, effects.curves, effects.rug, effects.variable, axis),
        )
    where = "each row" if effects.at_every_row else f"{len(effects.x):,} of the rows"
    return Figure(
        f"{caption}, at {where}.",
        partial(graphs.surface, effects.x, effects.y, effects.heights, [*effects.variables, axis]),
    )
