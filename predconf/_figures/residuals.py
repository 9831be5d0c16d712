"""The added-variable plot and the residual checks."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from predconf._base import Array, PredconfError
from predconf._model.evaluation import Evaluation
from predconf._present import fitplots, style
from predconf._present.document import Figure

_MOST_QUANTILES = 2_000
# Not a small number: data simulated with the same seed would be correlated with the jitter.
_JITTER_SEED = 7_305_918_246


def binned_means(x: Array, y: Array, weights: Array | None = None) -> pd.DataFrame:
    """Means of y in bins of about equal size. Tied values of x stay in one bin."""
    known = np.isfinite(y)
    weights = (np.ones(len(x)) if weights is None else weights)[known]
    x, y = x[known], y[known]
    count = int(np.clip(np.sqrt(len(x)) / 1.5, 1, 20))
    edges = np.quantile(x, np.arange(1, count) / count) if len(x) else x
    codes = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
    sizes, totals = np.bincount(codes), np.bincount(codes, weights)
    centres, means = (np.bincount(codes, weights * values) / totals for values in (x, y))
    squares = np.bincount(codes, (weights * (y - means[codes])) ** 2)
    errors = np.sqrt(squares * sizes / np.where(sizes > 1, sizes - 1, np.nan)) / totals
    return pd.DataFrame({"x": centres, "mean": means, "margin": 2 * errors})


def _stacking(evaluation: Evaluation) -> str:
    return " Each row has a point for each class." * (evaluation.outcome.depth > 1)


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
    labels = f"{style.shorten(name)} ({left})", f"{style.shorten(outcome.target, 34)}\n({left})"
    return Figure(
        "Added-variable plot: what the confounds leave of the outcome, against what they leave "
        f"of the prediction.{aside}{_stacking(evaluation)}",
        partial(
            fitplots.binned_scatter, x, y, binned_means(x, y, outcome.weights), *labels, line=line
        ),
    )


def _standardized(evaluation: Evaluation) -> Array:
    """Pearson residuals of unit variance. Rows that the model fits exactly have none."""
    fit = evaluation.full
    free = 1 - fit.leverage
    variance = fit.scale * np.where(free > 1e-9, free, np.nan)
    return evaluation.outcome.sign * fit.pearson / np.sqrt(np.maximum(variance, 1e-300))


def _against_fitted(
    evaluation: Evaluation, y: Array, ylabel: str, reference: float | None, caption: str
) -> Figure:
    x, xlabel = evaluation.outcome.position(evaluation.full), evaluation.outcome.expected_name
    draw = partial(
        fitplots.binned_scatter, x, y, binned_means(x, y), xlabel, ylabel, reference=reference
    )
    return Figure(caption + _stacking(evaluation), draw)


def residuals(evaluation: Evaluation) -> Figure:
    outcome = evaluation.outcome
    if label := outcome.residual_name:
        y = outcome.y - outcome.expected(evaluation.full)
    else:
        y, label = _standardized(evaluation), "Standardised residual"
    caption = "Residuals of the full model. A trend in their means points to a missed curve."
    return _against_fitted(evaluation, y, label, 0.0, caption)


def scale(evaluation: Evaluation) -> Figure:
    evaluation.outcome.require('plot("scale")')
    y = np.sqrt(np.abs(_standardized(evaluation)))
    caption = "Spread of the residuals. A trend points to variance that the model does not expect."
    return _against_fitted(evaluation, y, "√|standardised residual|", None, caption)


def qq(evaluation: Evaluation) -> Figure:
    evaluation.outcome.require('plot("qq")')
    if (limits := evaluation.outcome.probability_limits(evaluation.full)) is None:
        values, label = _standardized(evaluation), "Standardised residual"
    else:
        # Dunn and Smyth's residuals, which are normal under the model even for small counts.
        below, upto = limits
        level = below + (upto - below) * np.random.default_rng(_JITTER_SEED).random(len(below))
        values = special.ndtri(level.clip(1e-15, 1 - 1e-15))
        discrete = evaluation.outcome.discrete
        label = "Randomised quantile residual" if discrete else "Quantile residual"
    values = np.sort(values[np.isfinite(values)])
    expected = special.ndtri((np.arange(len(values)) + 0.5) / len(values))
    if len(values) > _MOST_QUANTILES:
        # Even steps along the axis thin the crowded middle and keep every point of the tails.
        steps = np.linspace(expected[0], expected[-1], _MOST_QUANTILES)
        kept = np.unique(np.searchsorted(expected, steps))
        expected, values = expected[kept], values[kept]
    caption = f"{label}s against normal quantiles. Under the model they follow the line."
    return Figure(caption, partial(fitplots.quantiles, expected, values, label))
