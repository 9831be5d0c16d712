"""This module says how strong an unmeasured confound would have to be to explain a finding.

It follows Cinelli and Hazlett (2020). A confound's strength is a pair of partial R²: with the
prediction, and with the outcome. A benchmark is a measured confound that it is compared with.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from predconf._analyses.confound_effects import term_groups
from predconf._base import Array, PredconfError, nearest
from predconf._core.hypothesis import PERMUTATION, HypothesisTest
from predconf._core.parallel import progress
from predconf._design.learned_columns import is_learned
from predconf._fit.baseline import Adjuster
from predconf._formula.syntax.formula import Term
from predconf._inference.estimates.estimates import Estimates
from predconf._model.analysis import Analysis
from predconf._model.effect import slope
from predconf._model.nested_fits import NestedFits

MULTIPLES = (1, 2, 3)
_MOST_BENCHMARKS = 30
_LEAST_PERMUTED = 1 / 200
_COLUMNS = ["r2_prediction", "r2_outcome", "estimate", "std_error", "statistic", "low", "high"]


def robustness_value(f: float, critical: float = 0.0) -> float:
    """Return the least strength, with both partial R² equal, that takes Cohen's f to `critical`."""
    if not f > critical:
        return 0.0 if f <= critical else np.nan
    if f * critical > 1:  # the confound then does most harm by explaining less of the outcome
        return (f**2 - critical**2) / (1 + f**2)
    return float(2 / (1 + np.sqrt(1 + 4 / (f - critical) ** 2)))


def partial_f(fits: NestedFits) -> float:
    """Return Cohen's f of the prediction, in least squares or in the working linear model."""
    nested = fits.nested
    fit = fits.full
    df = fit.space.nobs - fit.edf
    if fits.outcome.linear:
        return float(np.sqrt(nested.drop / max(fits.deviances[3], 1e-300)))
    return float(np.sqrt(nested.drop / max(fit.dispersion * df, 1e-300)))


def critical_share(test: HypothesisTest, alpha: float) -> float:
    """Return the share of the statistic that is just significant, with one more confound."""
    if test.reason or not np.isfinite(test.statistic) or test.statistic == 0:
        return np.nan
    *rank, df = np.atleast_1d(test.df)
    if test.distribution == "χ²":
        return float(np.sqrt(special.chdtri(df, alpha) / test.statistic))
    spent = np.sqrt(df / (df - 1)) if 1 < df < np.inf else 1.0
    df = df - 1 if df > 1 else df
    if test.distribution == "F":
        return float(spent * np.sqrt(special.fdtri(rank[0], df, 1 - alpha) / test.statistic))
    tail = alpha / 2 if test.alternative == "two-sided" else alpha
    size = abs(test.statistic) if test.pvalue < 0.5 or tail < alpha else 1e-300
    return float(
        -spent * (special.ndtri(tail) if np.isinf(df) else special.stdtrit(df, tail)) / size
    )


def benchmark_strength(fits: NestedFits, terms: list[Term]) -> Array:
    """Return the partial R² of these confound terms with the prediction and the outcome."""
    confound_model = fits.confound_model
    fit = fits.full
    nested = fits.nested
    weights = fit.working_weights
    coef = np.zeros(len(nested.kept))
    coef[nested.kept] = nested.contrasts @ fit.coef if nested.rank > 1 else 1
    term = confound_model.outcome.combine(coef, confound_model.prediction_matrix.columns)
    pair = np.array([term, fit.eta + fit.pearson / fit.root_weights])
    others = [other for other in fits.design.confound_terms if other not in terms]
    squares = []
    for space in (fits.baseline.space, confound_model.model_of(others)[1]):
        left = Adjuster.least_squares(space, weights).remove_fit(pair) * fit.root_weights
        gram = left @ left.T
        squares.append([gram[0, 0], gram[1, 1] - gram[0, 1] ** 2 / gram[0, 0]])
    return np.clip(1 - np.divide(squares[0], squares[1]), 0, 1)


def bounded_strength(strength: Array, multiple: float) -> tuple[float, float]:
    """Return the strength of a confound so many times a benchmark's; NaN if impossible."""
    prediction, outcome = strength
    if multiple * prediction / (1 - prediction + 1e-300) >= 1:
        return np.nan, np.nan
    tied = multiple * prediction**2 / ((1 - multiple * prediction) * (1 - prediction))
    factor = (np.sqrt(multiple) + np.sqrt(tied)) ** 2 / (1 - tied)
    with_prediction = multiple * prediction / (1 - prediction)
    with_outcome = min(factor * outcome / (1 - outcome + 1e-300), 1.0)
    return with_prediction, with_outcome


def adjusted_f(f: float, with_prediction: Array, with_outcome: Array) -> tuple[Array, Array]:
    """Return what such a confound would leave of f, and its factor on the standard error."""
    bias = np.sqrt(with_outcome * with_prediction / (1 - with_prediction))
    return f - bias, np.sqrt((1 - with_outcome) / (1 - with_prediction))


def to_overturn(corrected: Analysis, concluded: HypothesisTest) -> HypothesisTest:
    """Return a conclusion's test, as a statistic that a confound would shrink in proportion."""
    default_test = corrected.test()
    if concluded.statistic == 0:
        return default_test
    if concluded.distribution != PERMUTATION:
        return concluded
    # So few permutations cannot say how far beyond chance the statistic is.
    if concluded.pvalue <= _LEAST_PERMUTED and default_test.pvalue < concluded.pvalue:
        return default_test
    statistic = float(special.chdtri(np.ravel(concluded.df)[0], concluded.pvalue))
    return replace(concluded, statistic=statistic, distribution="χ²")


def robustness_values(
    analysis: Analysis, alpha: float = 0.05, test: HypothesisTest | None = None
) -> tuple[float, float]:
    """Return the strengths that remove the increment, and that remove this test's significance."""
    f = analysis.mean(partial_f)
    critical = f * critical_share(test or analysis.test(), alpha)
    return robustness_value(f), robustness_value(f, critical)


def _benchmarks(fits: NestedFits, benchmark: Any) -> dict[str, list[Term]]:
    """Return the terms of each benchmark. A confound counts with all the terms that use it."""
    design = fits.design
    if benchmark is None:
        groups = term_groups(design)[:_MOST_BENCHMARKS]
        return {", ".join(design.variables_of(sum(group, ()))): group for group in groups}
    known = {design.formula.label(term): [term] for term in design.confound_terms}
    for name in {name for term in design.confound_terms for name in design.variables_of(term)}:
        known[name] = [term for term in design.confound_terms if name in design.variables_of(term)]
    names = list(benchmark) if isinstance(benchmark, list | tuple) else [benchmark]
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise PredconfError(f"{name!r} is not a confound. {nearest(str(name), known)}")
    return {name: known[name] for name in names}


def adjusted_statistic(
    test: HypothesisTest, f: float, with_prediction: Array, with_outcome: Array
) -> Array:
    """Return the t or z after such a confound, positive in the direction that was seen."""
    left, factor = adjusted_f(f, with_prediction, with_outcome)
    size = abs(test.statistic) if test.distribution == "t" else np.sqrt(test.statistic)
    df = np.atleast_1d(test.df)[-1] if test.distribution != "χ²" else np.inf
    with np.errstate(divide="ignore", invalid="ignore"):
        return size * left / f / factor * np.sqrt(1 - 1 / max(df, 2))


def benchmark_table(
    typed: Analysis, analysis: Analysis, test: HypothesisTest, benchmark: Any, alpha: float
) -> pd.DataFrame:
    """Tabulate the coefficient and test, after confounds as strong as each benchmark."""
    # A learned column stands in for the confounds, so beside it each would seem to have no
    # strength.
    measured = typed if any(map(is_learned, analysis.first.design.variables)) else analysis
    f = analysis.mean(partial_f)
    rows = {}
    seen = analysis.estimates(slope)
    seen = seen if len(seen.values) == 1 else Estimates.unknown()
    for name, terms in progress(_benchmarks(measured.first, benchmark).items(), "Benchmarks"):
        strength = measured.mean(partial(benchmark_strength, terms=terms))
        for multiple in MULTIPLES:
            pair = np.array(bounded_strength(strength, multiple))
            left, factor = adjusted_f(f, *pair)
            errors = seen.errors * factor / np.sqrt(1 - 1 / np.maximum(seen.df, 2))
            adjusted = Estimates(seen.values * left / f, errors, seen.df)
            estimate, *limits = adjusted.limits(1 - alpha)[0]
            statistic = adjusted_statistic(test, f, *pair)
            rows[name, multiple] = [*pair, estimate, errors[0], statistic, *limits]
    index = pd.MultiIndex.from_tuples(list(rows), names=["benchmark", "multiple"])
    return pd.DataFrame(list(rows.values()), index, _COLUMNS, dtype=float)
