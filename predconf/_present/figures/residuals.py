"""The added-variable plot and the residual checks."""

from __future__ import annotations

from functools import partial

import numpy as np

from predconf._analyses.residuals import binned_means, normal_quantiles, standardized
from predconf._base import Array, PredconfError
from predconf._model.evaluation import Evaluation
from predconf._present.document import Figure
from predconf._present.plots import graphs, style


def _stacking(evaluation: Evaluation) -> str:
    return " Each row has a point for each class." if evaluation.outcome.depth > 1 else ""


def added_variable(evaluation: Evaluation) -> Figure:
    outcome, nested, design = evaluation.outcome, evaluation.nested, evaluation.design
    if nested.rank == 0:
        raise PredconfError(
            "The prediction is a function of the confounds, so nothing of it is left to draw."
        )
    before = outcome.expected(evaluation.baseline.fit)
    y, contribution = outcome.y - before, nested.fitted_term
    if nested.rank == 1 and outcome.depth == 1:
        place = nested.kept.argmax()
        name, aside = evaluation.setup.prediction_matrix.names[place], ""
        x = nested.directions[0] / nested.mix[place, place]
    else:
        name, x = "The prediction's fitted term", contribution
        aside = " The term was fitted to this outcome, so some slope arises even from noise."
    if outcome.linear:
        ends = np.array([x.argmin(), x.argmax()])
        line = x[ends], contribution[ends]
    else:
        gain = binned_means(x, outcome.expected(evaluation.full) - before, outcome.weights)
        line = gain["x"].to_numpy(), gain["mean"].to_numpy()
    left = "beyond the confounds" if design.confound_terms else "centred"
    labels = (
        f"{style.shorten(name)} ({left})",
        f"{style.shorten(outcome.words.target, 34)}\n({left})",
    )
    return Figure(
        "Added-variable plot: what the confounds leave of the outcome, against what they leave "
        f"of the prediction.{aside}{_stacking(evaluation)}",
        partial(
            graphs.binned_scatter, x, y, binned_means(x, y, outcome.weights), *labels, line=line
        ),
    )


def _against_fitted(
    evaluation: Evaluation, y: Array, ylabel: str, reference: float | None, caption: str
) -> Figure:
    x, xlabel = evaluation.outcome.position(evaluation.full), evaluation.outcome.words.expected
    draw = partial(
        graphs.binned_scatter, x, y, binned_means(x, y), xlabel, ylabel, reference=reference
    )
    return Figure(caption + _stacking(evaluation), draw)


def residuals(evaluation: Evaluation) -> Figure:
    outcome = evaluation.outcome
    if label := outcome.words.residual:
        y = outcome.y - outcome.expected(evaluation.full)
    else:
        y, label = standardized(evaluation), "Standardised residual"
    caption = "Residuals of the full model. A trend in their means points to a missed curve."
    return _against_fitted(evaluation, y, label, 0.0, caption)


def scale(evaluation: Evaluation) -> Figure:
    evaluation.outcome.require('plot("scale")')
    y = np.sqrt(np.abs(standardized(evaluation)))
    caption = "Spread of the residuals. A trend points to variance that the model does not expect."
    return _against_fitted(evaluation, y, "√|standardised residual|", None, caption)


def qq(evaluation: Evaluation) -> Figure:
    evaluation.outcome.require('plot("qq")')
    expected, values, label = normal_quantiles(evaluation)
    caption = f"{label}s against normal quantiles. Under the model they follow the line."
    return Figure(caption, partial(graphs.quantiles, expected, values, label))
