"""This module corrects the prediction's coefficient for measurement error in some confounds.

With M the cross-product of those confounds and the prediction, beyond the other terms, and E that
of the errors, the coefficients b become (M - E)⁻¹ M b. That is exact for least squares, and is
regression calibration for a logistic model. A confound's reliability is the share of its variance
that is not measurement error.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, nearest
from predconf._core.conclusion import ALPHA
from predconf._fit.baseline import Adjuster
from predconf._inference.dependence.kinds import Clustered
from predconf._inference.dependence.leverage import capped_inflation
from predconf._inference.dependence.several_ways import Crossed
from predconf._inference.estimates.estimates import Estimates
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import NestedFits

COLUMNS = ["estimate", "low", "high", "statistic", "pvalue"]


class Correction:
    """A correction holds what one fit needs to allow for error in the named confounds."""

    def __init__(self, fits: NestedFits, names: Sequence[str]) -> None:
        design = fits.design
        confound_model = fits.confound_model
        fit = fits.full
        known = {design.formula.label(term): term for term in design.confound_terms}
        for term in design.confound_terms:
            variables = design.variables_of(term)
            if len(variables) == 1:
                known[variables[0]] = term
        terms = []
        for name in names:
            if name not in known:
                raise PredconfError(f"{name!r} is not a confound. {nearest(str(name), known)}")
            terms.append(known[name])
            self._check_term(fits, name, known[name])
        self.fits = fits
        self.count = len(terms)
        coefficients = fits.coefficients
        kept = fits.nested.kept
        places = [coefficients.terms.index(design.formula.label(term)) for term in terms]
        contrasts = coefficients.contrasts(np.append(places, coefficients.of_prediction[kept]))
        if coefficients.aliased[places].any() or fit.separated or not kept.any():
            raise PredconfError(
                "A coefficient is aliased or diverges, so it cannot be corrected. Drop the term "
                "that repeats others, or that separates the outcome."
            )
        noisy = design.matrix(terms, absorb=False).columns
        columns = np.vstack([noisy, confound_model.prediction_matrix.columns[kept]])
        prior = fits.outcome.weights
        self._weights = np.ones(design.nobs) if prior is None else prior
        others = confound_model.observation_space(
            [other for other in design.confound_terms if other not in terms]
        )
        self._left = Adjuster.least_squares(others, prior).remove_fit(columns)
        self._gram = self._left * self._weights @ self._left.T
        centred = noisy - np.average(noisy, axis=1, weights=prior)[:, None]
        # Fitting the other terms takes its share of the errors too.
        self._squares = centred**2 * self._weights * (design.nobs - others.size) / (design.nobs - 1)
        self._naive = contrasts @ fit.coef
        self._influence = fit.influence(contrasts) * capped_inflation(fit.leverage)
        self.df = fits.covariance.df(contrasts[self.count : self.count + 1])

    @staticmethod
    def _check_term(fits: NestedFits, name: str, term: tuple[str, ...]) -> None:
        """Refuse a confound that is not one linear term of a numeric variable."""
        design = fits.design
        variables = set(design.variables_of(term))
        every = (*design.confound_terms, *design.prediction_terms)
        uses = sum(bool(variables & set(design.variables_of(other))) for other in every)
        if (
            uses > 1
            or design.is_penalized(term)
            or design.matrix([term], absorb=False).columns.shape[0] != 1
            or (any(design.variables[variable].dtype.kind != "f" for variable in variables))
        ):
            raise PredconfError(
                f"{name} must be a number that enters the formula once, as a straight line. The "
                "correction does not hold for a curve, a factor or an interaction."
            )

    def at(self, reliabilities: Array) -> Estimates:
        """Estimate the prediction's coefficient at these reliabilities; NaN if impossible."""
        errors = np.zeros_like(self._left)
        errors[: self.count] = self._squares * (1 - reliabilities[:, None])
        true = self._gram - np.diag(errors.sum(axis=1))
        scales = np.sqrt(np.diag(self._gram))
        if np.linalg.eigvalsh(true / np.outer(scales, scales))[0] <= 1e-10:
            return Estimates.unknown()
        fits = self.fits
        corrected = np.linalg.solve(true, self._gram @ self._naive)
        gained = (corrected - self._naive) @ self._gram @ self._naive
        if fits.outcome.linear and gained > fits.full.deviance:
            # The true confounds would explain more than all of the outcome.
            return Estimates.unknown()
        moved = (self._naive - corrected) @ self._left * self._weights
        terms = self._gram @ self._influence + self._left * moved + errors * corrected[:, None]
        influence = np.linalg.solve(true, terms)[self.count :]
        variances = fits.dependence.variances(influence)
        if isinstance(fits.dependence, Clustered | Crossed):
            variances /= 1 - 1 / fits.resampler.independent_units
        errors = np.sqrt(variances)
        return Estimates(corrected[self.count :], errors, np.full(1, self.df))


def read_reliabilities(reliabilities: Any) -> dict[str, float]:
    """Check the user's reliabilities, and return them by the name of the confound."""
    if not isinstance(reliabilities, Mapping) or not reliabilities:
        raise PredconfError('Give the reliability of each noisy confound, as in {"ses": 0.8}.')
    for name, value in reliabilities.items():
        if not isinstance(value, Real) or not 0 < float(value) <= 1:
            raise PredconfError(
                f"The reliability of {name} must be above 0 and at most 1; got {value!r}."
            )
    return {name: float(value) for name, value in reliabilities.items()}


class Corrected:
    """This combines the corrections of all the fits of an analysis, at any reliabilities."""

    def __init__(self, analysis: Analysis, names: list[str]) -> None:
        self._corrections = [Correction(fits, names) for fits in analysis.nested_fits]
        self._combiner = analysis.combiner
        self._side = analysis.test().alternative
        self._count = len(names)

    def row(self, reliabilities: Array | float) -> list[float]:
        """Return a row of `COLUMNS`, which is NaN where the reliabilities are impossible."""
        each = [
            correction.at(np.broadcast_to(reliabilities, self._count))
            for correction in self._corrections
        ]
        slope = self._combiner.estimates(each)
        return [*slope.limits()[0], slope.statistics[0], slope.pvalues(self._side)[0]]

    def curve(self) -> pd.DataFrame:
        """Tabulate one reliability for all the named confounds, from 1 to the least possible."""
        levels = np.arange(100, 0, -1) / 100
        frame = pd.DataFrame(
            [self.row(level) for level in levels], pd.Index(levels, name="reliability"), COLUMNS
        )
        return frame[frame["estimate"].notna().cummin()]

    def tipping_point(self, curve: pd.DataFrame) -> float:
        """Find by bisection the reliability below which the finding is no longer significant."""

        def holds(row: Any) -> bool:
            return bool(row[-1] <= ALPHA and row[0] * curve["estimate"].iloc[0] > 0)

        failing = [level for level, *row in curve.itertuples() if not holds(row)]
        if not failing or failing[0] == 1:
            return failing[0] if failing else np.nan
        low = failing[0]
        high = failing[0] + 0.01
        for _ in range(20):
            middle = (low + high) / 2
            low, high = (low, middle) if holds(self.row(middle)) else (middle, high)
        return high
