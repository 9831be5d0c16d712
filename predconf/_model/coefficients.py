"""This module gives the full model's coefficients on the scale of the user's columns."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from predconf._base import Array
from predconf._core.parallel import progress
from predconf._fit.baseline import batches
from predconf._fit.irls import DIVERGING_STEP, Fit
from predconf._inference.dependence.covariance import Covariance
from predconf._inference.estimates.estimates import Estimates
from predconf._model.confound_model import ConfoundModel

INTERCEPT = "Intercept"


class Coefficients:
    """These are the coefficients that R would report, with their standard errors.

    The model is fitted on an orthonormal basis, so each reported coefficient is a contrast of the
    fitted ones. Out-of-fold predictions need inflated standard errors, and only the prediction's
    coefficients get that inflation.
    """

    def __init__(self, confound_model: ConfoundModel, fit: Fit, covariance: Covariance) -> None:
        self.outcome = confound_model.outcome
        self.fit = fit
        self.covariance = covariance
        design = confound_model.design
        space = fit.space
        outcome = confound_model.outcome
        confounds = confound_model.confound_matrix
        block = confound_model.prediction_matrix
        label = design.formula.label
        self.names = [*confounds.names, *block.names]
        self.terms = [label(term) for term in (*confounds.owners, *block.owners)]
        self._predicting = len(block.names) * len(outcome.class_contrasts)
        split = space.levels.size
        absorbed = confounds.absorbed
        if confound_model.has_intercept_column(confounds):
            self.names, self.terms = [INTERCEPT, *self.names], [INTERCEPT, *self.terms]
        # The first coefficients are an absorbed level's, less the reference level's in `_versus`.
        self._levels = np.arange(0 if outcome.levels else split)
        self._versus = slice(0)
        if outcome.levels:
            stacked = space.to_raw.reshape(len(self.names), len(outcome.class_contrasts), -1)
            self._dense = (outcome.against_reference @ stacked).reshape(len(space.to_raw), -1)
        else:
            names = terms = [INTERCEPT]
            if absorbed:
                factor = absorbed.factor
                name = label(absorbed.term)
                names = [f"{name}[{level}]" for level in factor.levels]
                terms = [name] * split
                if design.formula.intercept and not absorbed.random:
                    others = np.delete(self._levels, factor.reference)
                    self._levels = np.append(factor.reference, others)
                    self._versus = slice(1, split)
                    names = [INTERCEPT, *(name + suffix for suffix in factor.treatment_suffixes())]
                    terms[0] = INTERCEPT
            self._dense = np.vstack([space.to_levels[self._levels], space.to_raw])
            self._dense[self._versus] -= self._dense[0]
            self.names, self.terms = names + self.names, terms + self.terms
        positions = {label(term): place for place, term in enumerate(design.formula.terms)}
        self.order = np.argsort([positions.get(term, -1) for term in self.terms], kind="stable")

    def contrasts(self, positions: Array) -> Array:
        """Return the contrasts of some coefficients. All at once could take too much memory."""
        contrasts = np.pad(self._dense[positions], ((0, 0), (self.fit.space.levels.size, 0)))
        absorbed = np.flatnonzero(positions < len(self._levels))
        contrasts[absorbed, self._levels[positions[absorbed]]] = 1
        if self._versus.stop:
            contrasts[absorbed[positions[absorbed] > 0], self._levels[0]] = -1
        return contrasts

    @property
    def of_prediction(self) -> Array:
        """These are the positions of the prediction's coefficients."""
        return np.arange(len(self._dense) - self._predicting, len(self._dense))

    @cached_property
    def aliased(self) -> Array:
        return ~self._dense.any(axis=1) & (np.arange(len(self._dense)) >= len(self._levels))

    def _combine(self, coef: Array) -> Array:
        """Convert coefficients of the fitted basis into those of the user's columns."""
        values = np.pad(coef[self._levels], (0, len(self._dense) - len(self._levels)))
        values[self._versus] -= values[:1]
        return values + self._dense @ coef[self.fit.space.levels.size :]

    @cached_property
    def values(self) -> Array:
        return np.where(self.aliased, np.nan, self._combine(self.fit.coef))

    @cached_property
    def diverging(self) -> Array:
        """This marks the estimates that were still growing when the deviance stopped falling."""
        if not self.fit.separated:
            return np.zeros_like(self.aliased)
        units = np.linalg.norm(self._dense, axis=1)
        units[: len(self._levels)] += 1
        return np.abs(self._combine(self.fit.last_step)) > DIVERGING_STEP * units

    @property
    def diverging_terms(self) -> list[str]:
        diverging = self.diverging.reshape(len(self.terms), -1).any(axis=1)
        terms = list(dict.fromkeys(np.array(self.terms)[diverging].tolist()))
        return [term for term in terms if term != INTERCEPT] or terms

    def at(self, positions: Array) -> Estimates:
        """Estimate the coefficients at these positions. Aliased or diverging ones have no error."""
        errors, dfs = np.full((2, len(positions)), np.nan)
        for part in progress(batches(len(positions), self.fit.space.size), "Errors"):
            contrasts = self.contrasts(positions[part])
            errors[part] = np.sqrt(self.covariance.uninflated.variances(contrasts))
            dfs[part] = self.covariance.each_df(contrasts)
        errors[positions >= self.of_prediction[0]] *= self.covariance.se_inflation
        errors[(self.aliased | self.diverging)[positions]] = np.nan
        return Estimates(self.values[positions], errors, dfs)

    @cached_property
    def of_likelihood(self) -> Estimates:
        """These are the ordinal thresholds, shifted to where the user's columns are zero."""
        fit = self.fit
        space = self.fit.space
        if (nuisance := self.outcome.own_coefficients(fit)) is None:
            return replace(Estimates.unknown(0), names=[])
        origin = np.append(1.0, space.to_levels[0])
        contrasts = space.project(nuisance.slopes) - origin
        covariance = self.covariance.uninflated
        variances = covariance.variances_with(contrasts, nuisance.variances, nuisance.contributions)
        values = nuisance.estimates - origin @ fit.coef
        dfs = self.covariance.each_df(contrasts)
        return Estimates(values, np.sqrt(variances), dfs, nuisance.names)

    @cached_property
    def listed(self) -> tuple[Array, pd.Index]:
        """These are the positions and labels in the formula's order, class after class."""
        names = [self.names[position] for position in self.order]
        classes = len(self.outcome.class_contrasts)
        positions = (self.order * classes + np.arange(classes)[:, None]).ravel()
        if self.outcome.rows_per_obs > 1:
            return positions, pd.MultiIndex.from_product([self.outcome.classes[1:], names])
        return positions, pd.Index([*names, *self.of_likelihood.names])

    @cached_property
    def all(self) -> Estimates:
        positions, labels = self.listed
        return Estimates.joined([self.at(positions), self.of_likelihood], labels)

    @property
    def params(self) -> pd.Series:
        """These are the estimates alone, for which no covariance is computed."""
        positions, labels = self.listed
        return pd.Series(np.append(self.values[positions], self.of_likelihood.values), labels)

    @property
    def is_of_prediction(self) -> Array:
        """This marks the entries of `all` that belong to the prediction."""
        is_prediction = self.listed[0] >= self.of_prediction[0]
        return np.pad(is_prediction, (0, len(self.of_likelihood.values)))
