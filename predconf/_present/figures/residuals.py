"""The added-variable plot and the residual checks."""

from __future__ import annotations

from functools import partial

import numpy as np

from predconf._analyses.residuals import binned_means, normal_quantiles, standardized
from predconf._base import Array, PredconfError
from predconf._model.nested_fits import NestedFits
from predconf._present.document import Figure
from predconf._present.plots import graphs, style


def _stacking(fits: NestedFits) -> str:
    return " Each row has a point for each class." if fits.outcome.rows_per_obs > 1 else ""


def added_variable(fits: NestedFits) -> Figure:
    outcome, nested, design = fits.outcome, fits.nested, fits.design
    if nested.rank == 0:
        raise PredconfError(
            "The prediction is a function of the confounds, so nothing of it is left to draw."
        )
    before = outcome.expected(fits.baseline.fit)
    y, contribution = outcome.y - before, nested.fitted_term
    if nested.rank == 1 and outcome.rows_per_obs == 1:
        place = nested.kept.argmax()
        name, aside = fits.confound_model.prediction_matrix.names[place], ""
        x = nested.directions[0] / nested.mix[place, place]
    else:
        name, x = "The prediction's fitted term", contribution
        aside = " The term was fitted to this outcome, so some slope arises even from noise."
    if outcome.linear:
        ends = np.array([x.argmin(), x.argmax()])
        line = x[ends], contribution[ends]
    else:
        gain = binned_means(x, outcome.expected(fits.full) - before, outcome.weights)
        line = gain["x"].to_numpy(), gain["mean"].to_numpy()
    left = "beyond the confounds" if design.confound_terms else "centred"
    labels = (
        f"{style.shorten(name)} ({left})",
        f"{style.shorten(outcome.words.target, 34)}\n({left})",
    )
    return Figure(
        "Added-variable plot: what the confounds leave of the outcome, against what they leave "
        f"of the prediction.{aside}{_stacking(fits)}",
        partial(
            graphs.binned_scatter, x, y, binned_means(x, y, outcome.weights), *labels, line=line
        ),
    )


def _against_fitted(
    fits: NestedFits, y: Array, ylabel: str, reference: float | None, caption: str
) -> Figure:
    x, xlabel = fits.outcome.position(fits.full), fits.outcome.words.expected
    draw = partial(
        graphs.binned_scatter, x, y, binned_means(x, y), xlabel, ylabel, reference=reference
    )
    return Figure(caption + _stacking(fits), draw)


def residuals(fits: NestedFits) -> Figure:
    outcome = fits.outcome
    if label := outcome.words.residual:
        y = outcome.y - outcome.expected(fits.full)
    else:
        y, label = standardized(fits), "Standardised residual"
    caption = "Residuals of the full model. A trend in their means points to a missed curve."
    return _against_fitted(fits, y, label, 0.0, caption)


def scale(fits: NestedFits) -> Figure:
    fits.outcome.require('plot("scale")')
    y = np.sqrt(np.abs(standardized(fits)))
    caption = "Spread of the residuals. A trend points to variance that the model does not expect."
    return _against_fitted(fits, y, "√|standardised residual|", None, caption)


def qq(fits: NestedFits) -> Figure:
    fits.outcome.require('plot("qq")')
    expected, values, label = normal_quantiles(fits)
    caption = f"{label}s against normal quantiles. Under the model they follow the line."
    return Figure(caption, partial(graphs.quantiles, expected, values, label))
