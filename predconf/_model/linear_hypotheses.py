"""This module gives the coefficients' covariance, and Wald tests of linear hypotheses on them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, quoted
from predconf._core.hypothesis import HypothesisTest
from predconf._core.limits import check_size
from predconf._inference.dependence.covariance import Covariance
from predconf._inference.estimates.estimates import Estimates
from predconf._inference.estimates.pvalues import no_test
from predconf._inference.estimates.rubin import Rubin
from predconf._inference.nested import wald_test
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import NestedFits


def _contrasts(fits: NestedFits, positions: Array) -> Array:
    """Express the coefficients at these positions of `params` in those that were fitted."""
    check_size(len(positions), fits.full.space.size, "these coefficients")
    return fits.coefficients.contrasts(fits.coefficients.listed[0][positions])


def _count(analysis: Analysis) -> int:
    """Count the coefficients of the terms. An ordinal model's thresholds follow them."""
    return len(analysis.first.coefficients.listed[0])


def _require_same_coefficients(analysis: Analysis) -> None:
    names = analysis.first.coefficients.names
    if any(fits.coefficients.names != names for fits in analysis.nested_fits):
        raise PredconfError(
            "The repeats have different levels in their factors, so their coefficients have no "
            "joint covariance. Use coefficients or anova()."
        )


def coefficient_covariance(analysis: Analysis, errors: pd.Series) -> pd.DataFrame:
    """Return the covariance whose diagonal is the square of the reported standard `errors`.

    Its correlations are those of the fits' mean covariance. Imputations add the covariance between
    their estimates, by Rubin's rules.
    """
    _require_same_coefficients(analysis)
    errors = errors.iloc[: _count(analysis)]
    check_size(len(errors), len(errors), "cov_params()")
    known = np.flatnonzero(errors > 0)
    matrices = []
    estimates = []
    for fits in analysis.nested_fits:
        contrasts = _contrasts(fits, known)
        matrices.append(fits.covariance.uninflated.matrix(contrasts))
        estimates.append(contrasts @ fits.full.coef)
    total = np.mean(matrices, axis=0)
    if analysis.imputations > 1:
        by_imputation = np.reshape(estimates, (analysis.imputations, -1, len(known))).mean(axis=1)
        total = total + (1 + 1 / analysis.imputations) * np.cov(by_imputation.T)
    scales = errors.to_numpy()[known] / np.sqrt(total.diagonal())
    matrix = np.outer(errors, errors)  # which is NaN for a coefficient that has no error
    matrix[np.ix_(known, known)] = total * np.outer(scales, scales)
    return pd.DataFrame(matrix, errors.index, errors.index)


class LinearHypothesis(NamedTuple):
    """The hypothesis is that weights @ params[positions] equals `null_values`."""

    positions: Array
    weights: Array
    null_values: Array

    @classmethod
    def read(cls, given: Any, analysis: Analysis, pvalues: pd.Series) -> LinearHypothesis:
        """Read it as statsmodels does. A coefficient needs one of `pvalues` to take part."""
        from patsy import DesignInfo, PatsyError  # which is slow to import

        _require_same_coefficients(analysis)
        names = [
            f"{label[1]}:{label[0]}" if isinstance(label, tuple) else label
            for label in pvalues.index
        ]
        try:
            constraint = DesignInfo(names).linear_constraint(given)
        except (PatsyError, ValueError, TypeError) as error:
            raise PredconfError(
                f"Cannot read the hypothesis: {getattr(error, 'message', error)}. Write it as in "
                f'"{names[-1]} = 0", or as a matrix with {len(names)} columns. The coefficients '
                f"are {quoted(names, 12)}."
            ) from None
        weights = constraint.coefs
        null_values = constraint.constants[:, 0]
        if not (np.isfinite(weights).all() and np.isfinite(null_values).all()):
            raise PredconfError("The hypothesis must hold finite numbers.")
        if not weights.any(axis=1).all():
            raise PredconfError("Each part of the hypothesis must involve a coefficient.")
        positions = np.flatnonzero(weights.any(axis=0))
        for position in positions.tolist():
            _require_testable(analysis, position, names[position], pvalues.iloc[position])
        return cls(positions, weights[:, positions], null_values)

    def _in_fit(self, fits: NestedFits) -> tuple[Covariance, Array]:
        # No out-of-fold prediction takes part, so nothing is inflated.
        return fits.covariance.uninflated, self.weights @ _contrasts(fits, self.positions)

    def estimates(self, analysis: Analysis) -> Estimates:
        """Estimate the left side of each equation."""
        return analysis.estimates(lambda fits: Estimates.of_contrasts(*self._in_fit(fits)))

    def joint_test(self, analysis: Analysis) -> HypothesisTest:
        """Test all the equations at once. Imputations are pooled as they are in `anova`."""
        rank = len(self.weights)
        if np.linalg.matrix_rank(self.weights / np.abs(self.weights).max(axis=0)) < rank:
            raise PredconfError(
                "One equation of the hypothesis follows from the others, or contradicts them. "
                "Remove it."
            )
        covariances, contrasts = zip(*map(self._in_fit, analysis.nested_fits), strict=True)
        each = [
            (rows @ covariance.fit.coef - self.null_values, covariance, rows)
            for covariance, rows in zip(covariances, contrasts, strict=True)
        ]
        if not analysis.pools_coefficients:
            kind = "wald" if analysis.first.outcome.known_scale else "F"
            label = f"{covariances[0].label} " if covariances[0].robust else ""
            tests = [wald_test(*parts, kind, f"{label}Wald test") for parts in each]
            return analysis.combiner.test(tests)
        assert isinstance(analysis.combiner, Rubin)
        departures = np.array([departure for departure, _, _ in each])
        matrices = np.array([covariance.matrix(rows) for _, covariance, rows in each])
        df = float(np.mean([covariance.df(rows) for _, covariance, rows in each]))
        if not df > 0:
            return no_test("pooled Wald test", rank, "an imputation has no standard error")
        return analysis.combiner.wald_test(departures, matrices, df)[0]


def _require_testable(analysis: Analysis, position: int, name: str, pvalue: float) -> None:
    first = analysis.first
    if position >= _count(analysis):
        raise PredconfError(
            f"{name!r} is a threshold, which a hypothesis cannot involve. See coefficients."
        )
    if first.coefficients.is_of_prediction[position]:
        first.predictions.require_fixed(f"A Wald test of {name!r}", 'Use test("formula").')
    if np.isnan(pvalue):
        raise PredconfError(
            f"{name!r} has no p-value in coefficients, as when it is aliased or infinite, so a "
            "hypothesis cannot involve it."
        )
