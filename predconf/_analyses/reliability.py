"""The prediction's coefficient, had some confounds been measured without error.

With M the cross-product of those confounds and the prediction, beyond the other terms, and E that
of the errors, the coefficients b become (M - E)⁻¹ M b. That is exact for least squares, and is
regression calibration for a logistic model.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from predconf._base import Array, PredconfError, nearest
from predconf._fit.baseline import Adjuster
from predconf._model.evaluation import Evaluation


class Correction:
    def __init__(self, evaluation: Evaluation, names: Sequence[str]) -> None:
        design, setup, fit = evaluation.design, evaluation.setup, evaluation.full
        known = {design.formula.label(term): term for term in design.confound_terms}
        known |= {
            x[0]: term for term in design.confound_terms if len(x := design.variables_of(term)) == 1
        }
        terms = []
        for name in names:
            if name not in known:
                raise PredconfError(f"{name!r} is not a confound. {nearest(str(name), known)}")
            terms.append(known[name])
            self._check_term(evaluation, name, known[name])
        coefficients, self.evaluation, self.count = evaluation.coefficients, evaluation, len(terms)
        kept = evaluation.nested.kept
        places = [coefficients.terms.index(design.formula.label(term)) for term in terms]
        contrasts = coefficients.contrasts(np.append(places, coefficients.of_prediction[kept]))
        if coefficients.aliased[places].any() or fit.separated or not kept.any():
            raise PredconfError("A coefficient is aliased or diverges, so it cannot be corrected.")
        noisy = design.matrix(terms, absorb=False).columns
        columns = np.vstack([noisy, setup.prediction_matrix.columns[kept]])
        prior = evaluation.outcome.weights
        self._weights = np.ones(design.nobs) if prior is None else prior
        others = setup.observation_space([x for x in design.confound_terms if x not in terms])
        self._left = Adjuster.least_squares(others, prior).remove_fit(columns)
        self._gram = self._left * self._weights @ self._left.T
        centred = noisy - np.average(noisy, axis=1, weights=prior)[:, None]
        # Fitting the other terms takes its share of the errors too.
        self._squares = centred**2 * self._weights * (design.nobs - others.size) / (design.nobs - 1)
        self._naive = contrasts @ fit.coef
        self._influence = fit.influence(contrasts) / np.sqrt(np.maximum(1 - fit.leverage, 1e-6))
        self.df = evaluation.covariance.df(contrasts[self.count : self.count + 1])

    @staticmethod
    def _check_term(evaluation: Evaluation, name: str, term: tuple[str, ...]) -> None:
        design = evaluation.design
        variables = set(design.variables_of(term))
        every = (*design.confound_terms, *design.prediction_terms)
        uses = sum(bool(variables & set(design.variables_of(x))) for x in every)
        if (
            uses > 1
            or design.is_penalized(term)
            or design.matrix([term], absorb=False).columns.shape[0] != 1
            or (any(design.variables[x].dtype.kind != "f" for x in variables))
        ):
            raise PredconfError(
                f"{name} must be a number that enters the formula once, as a straight line. The "
                "correction does not hold for a curve, a factor or an interaction."
            )

    def at(self, reliabilities: Array) -> tuple[Array, Array] | None:
        """The prediction's coefficients and their covariance; None for impossible reliabilities."""
        errors = np.zeros_like(self._left)
        errors[: self.count] = self._squares * (1 - reliabilities[:, None])
        true = self._gram - np.diag(errors.sum(axis=1))
        scales = np.sqrt(np.diag(self._gram))
        if np.linalg.eigvalsh(true / np.outer(scales, scales))[0] <= 1e-10:
            return None
        evaluation, corrected = self.evaluation, np.linalg.solve(true, self._gram @ self._naive)
        gained = (corrected - self._naive) @ self._gram @ self._naive
        if evaluation.outcome.linear and gained > evaluation.full.deviance:
            return None  # the true confounds would explain more than all of the outcome
        moved = (self._naive - corrected) @ self._left * self._weights
        terms = self._gram @ self._influence + self._left * moved + errors * corrected[:, None]
        influence = np.linalg.solve(true, terms)[self.count :]
        if survey := evaluation.options.survey(evaluation.outcome):
            influence = survey.deviations(influence)
        elif clusters := evaluation.clusters:
            influence = clusters.sum(influence) * np.sqrt(clusters.size / (clusters.size - 1))
        return corrected[self.count :], influence @ influence.T * evaluation.options.widening**2
