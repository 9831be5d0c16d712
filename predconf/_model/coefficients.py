"""The full model's coefficients, on the scale of the user's columns."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from predconf._base import Array
from predconf._core.parallel import progress
from predconf._fit.baseline import batches
from predconf._fit.irls import DRIFT, Fit
from predconf._inference.dependence.covariance import Covariance
from predconf._inference.estimates.estimates import Estimates
from predconf._model.confound_model import ConfoundModel

INTERCEPT = "Intercept"


class Coefficients:
    """Each coefficient is a contrast: a linear combination of those that were fitted.

    Only the prediction's coefficients get the covariance's inflation.
    """

    def __init__(self, confound_model: ConfoundModel, fit: Fit, covariance: Covariance) -> None:
        self.outcome = confound_model.outcome
        self.fit = fit
        self.covariance = covariance
        design, space, outcome = confound_model.design, fit.space, confound_model.outcome
        confounds, block = confound_model.confound_matrix, confound_model.prediction_matrix
        label = design.formula.label
        self.names = [*confounds.names, *block.names]
        self.terms = [label(term) for term in (*confounds.owners, *block.owners)]
        self._predicting = len(block.names) * len(outcome.class_contrasts)
        split, absorbed = space.levels.size, confounds.absorbed
        if confound_model.has_intercept_column(confounds):
            self.names, self.terms = [INTERCEPT, *self.names], [INTERCEPT, *self.terms]
        # The first coefficients are an absorbed level's, less the reference level's in `_versus`.
        self._levels, self._versus = np.arange(0 if outcome.levels else split), slice(0)
        if outcome.levels:
            stacked = space.to_raw.reshape(len(self.names), len(outcome.class_contrasts), -1)
            self._dense = (outcome.against_reference @ stacked).reshape(len(space.to_raw), -1)
        else:
            names = terms = [INTERCEPT]
            if absorbed:
                factor, name = absorbed.factor, label(absorbed.term)
                names, terms = [f"{name}[{level}]" for level in factor.levels], [name] * split
                if design.formula.intercept and not absorbed.random:
                    others = np.delete(self._levels, factor.reference)
                    self._levels = np.append(factor.reference, others)
                    self._versus = slice(1, split)
                    names = [INTERCEPT, *(name + x for x in factor.treatment_suffixes())]
                    terms[0] = INTERCEPT
            self._dense = np.vstack([space.to_levels[self._levels], space.to_raw])
            self._dense[self._versus] -= self._dense[0]
            self.names, self.terms = names + self.names, terms + self.terms
        places = {label(term): place for place, term in enumerate(design.formula.terms)}
        self.order = np.argsort([places.get(term, -1) for term in self.terms], kind="stable")

    def contrasts(self, places: Array) -> Array:
        """Only for some coefficients at a time, as all of them take the levels squared."""
        contrasts = np.pad(self._dense[places], ((0, 0), (self.fit.space.levels.size, 0)))
        absorbed = np.flatnonzero(places < len(self._levels))
        contrasts[absorbed, self._levels[places[absorbed]]] = 1
        if self._versus.stop:
            contrasts[absorbed[places[absorbed] > 0], self._levels[0]] = -1
        return contrasts

    @property
    def of_prediction(self) -> Array:
        """The places of the prediction's coefficients."""
        return np.arange(len(self._dense) - self._predicting, len(self._dense))

    @cached_property
    def aliased(self) -> Array:
        return ~self._dense.any(axis=1) & (np.arange(len(self._dense)) >= len(self._levels))

    def _combine(self, coef: Array) -> Array:
        values = np.pad(coef[self._levels], (0, len(self._dense) - len(self._levels)))
        values[self._versus] -= values[:1]
        return values + self._dense @ coef[self.fit.space.levels.size :]

    @cached_property
    def values(self) -> Array:
        return np.where(self.aliased, np.nan, self._combine(self.fit.coef))

    @cached_property
    def diverging(self) -> Array:
        """Whose estimates were still growing when the deviance had stopped falling."""
        if not self.fit.separated:
            return np.zeros_like(self.aliased)
        units = np.linalg.norm(self._dense, axis=1)
        units[: len(self._levels)] += 1
        return np.abs(self._combine(self.fit.last_step)) > DRIFT * units

    @property
    def diverging_terms(self) -> list[str]:
        diverging = self.diverging.reshape(len(self.terms), -1).any(axis=1)
        terms = list(dict.fromkeys(np.array(self.terms)[diverging].tolist()))
        return [term for term in terms if term != INTERCEPT] or terms

    def at(self, places: Array) -> Estimates:
        """Those that are aliased or diverge have no error."""
        errors, dfs = np.full((2, len(places)), np.nan)
        for part in progress(batches(len(places), self.fit.space.size), "Errors"):
            contrasts = self.contrasts(places[part])
            errors[part] = np.sqrt(self.covariance.uninflated.variances(contrasts))
            dfs[part] = self.covariance.each_df(contrasts)
        errors[places >= self.of_prediction[0]] *= self.covariance.se_inflation
        errors[(self.aliased | self.diverging)[places]] = np.nan
        return Estimates(self.values[places], errors, dfs)

    @cached_property
    def of_likelihood(self) -> Estimates:
        """Thresholds, moved to where the user's columns are zero."""
        fit, space = self.fit, self.fit.space
        if (own := self.outcome.own_coefficients(fit)) is None:
            return replace(Estimates.unknown(0), names=[])
        origin = np.append(1.0, space.to_levels[0])
        contrasts = space.project(own.slopes) - origin
        covariance = self.covariance.uninflated
        variances = covariance.variances_with(contrasts, own.variances, own.contributions)
        values, dfs = own.estimates - origin @ fit.coef, self.covariance.each_df(contrasts)
        return Estimates(values, np.sqrt(variances), dfs, own.names)

    @cached_property
    def listed(self) -> tuple[Array, pd.Index]:
        """Places and labels in the formula's order. Several classes follow one another."""
        names, classes = [self.names[x] for x in self.order], len(self.outcome.class_contrasts)
        places = (self.order * classes + np.arange(classes)[:, None]).ravel()
        if self.outcome.rows_per_obs > 1:
            return places, pd.MultiIndex.from_product([self.outcome.classes[1:], names])
        return places, pd.Index([*names, *self.of_likelihood.names])

    @cached_property
    def all(self) -> Estimates:
        places, labels = self.listed
        return Estimates.joined([self.at(places), self.of_likelihood], labels)

    @property
    def params(self) -> pd.Series:
        """The values alone, which cost no covariance."""
        places, labels = self.listed
        return pd.Series(np.append(self.values[places], self.of_likelihood.values), labels)

    @property
    def is_of_prediction(self) -> Array:
        """For each of `all`."""
        own = self.listed[0] >= self.of_prediction[0]
        return np.pad(own, (0, len(self.of_likelihood.values)))
