"""This module gives the full model's residuals, and summarises them for diagnostic plots."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from predconf._base import Array
from predconf._model.nested_fits import NestedFits

_MOST_QUANTILES = 2_000
# Not a small number: data simulated with the same seed would be correlated with the jitter.
_JITTER_SEED = 7_305_918_246


def binned_means(x: Array, y: Array, weights: Array | None = None) -> pd.DataFrame:
    """Return the means of y in bins of about equal size. Tied values of x stay in one bin."""
    known = np.isfinite(y)
    weights = (np.ones(len(x)) if weights is None else weights)[known]
    x = x[known]
    y = y[known]
    count = int(np.clip(np.sqrt(len(x)) / 1.5, 1, 20))
    edges = np.quantile(x, np.arange(1, count) / count) if len(x) else x
    codes = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
    sizes = np.bincount(codes)
    totals = np.bincount(codes, weights)
    centres, means = (np.bincount(codes, weights * values) / totals for values in (x, y))
    squares = np.bincount(codes, (weights * (y - means[codes])) ** 2)
    errors = np.sqrt(squares * sizes / np.where(sizes > 1, sizes - 1, np.nan)) / totals
    return pd.DataFrame({"x": centres, "mean": means, "margin": 2 * errors})


def standardized(fits: NestedFits) -> Array:
    """Return Pearson residuals of unit variance, and NaN for rows that are fitted exactly."""
    fit = fits.full
    free = 1 - fit.leverage
    variance = fit.scale * np.where(free > 1e-9, free, np.nan)
    return fits.outcome.sign * fit.pearson / np.sqrt(np.maximum(variance, 1e-300))


def normal_quantiles(fits: NestedFits) -> tuple[Array, Array, str]:
    """Return the residuals' expected and observed quantiles, and the name of their kind."""
    bounds = fits.outcome.cdf_bounds(fits.full)
    if bounds is None:
        values = standardized(fits)
        label = "Standardised residual"
    else:
        # Dunn and Smyth's residuals, which are normal under the model even for small counts.
        below, upto = bounds
        level = below + (upto - below) * np.random.default_rng(_JITTER_SEED).random(len(below))
        values = special.ndtri(level.clip(1e-15, 1 - 1e-15))
        discrete = fits.outcome.discrete
        label = "Randomised quantile residual" if discrete else "Quantile residual"
    values = np.sort(values[np.isfinite(values)])
    expected = special.ndtri((np.arange(len(values)) + 0.5) / len(values))
    if len(values) > _MOST_QUANTILES:
        # Even steps along the axis thin the crowded middle and keep every point of the tails.
        steps = np.linspace(expected[0], expected[-1], _MOST_QUANTILES)
        kept = np.unique(np.searchsorted(expected, steps))
        expected = expected[kept]
        values = values[kept]
    return expected, values, label
