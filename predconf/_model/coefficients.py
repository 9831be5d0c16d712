"""The full model's coefficients, on the scale of the user's columns."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from predconf._base import Array
from predconf._fit.baseline import batches
from predconf._fit.irls import DRIFT, Fit
from predconf._inference.covariance import Covariance
from predconf._model.problem import Problem

_INTERCEPT = "Intercept"


class Coefficients:
    """Each coefficient is a contrast: a linear combination of those that were fitted."""

    def __init__(self, problem: Problem, fit: Fit, covariance: Covariance) -> None:
        self.problem, self.fit, self.covariance = problem, fit, covariance
        design, space = problem.design, fit.space
        confounds, block = problem.confound_matrix, problem.prediction_matrix
        label = design.formula.label
        self.names = [*confounds.names, *block.names]
        self.terms = [label(term) for term in (*confounds.owners, *block.owners)]
        split, absorbed = space.levels.size, confounds.absorbed
        if problem.multinomial or space.random:
            self.names, self.terms = [_INTERCEPT, *self.names], [_INTERCEPT, *self.terms]
        # The first coefficients are an absorbed level's, less the reference level's in `_versus`.
        self._levels, self._versus = np.arange(0 if problem.multinomial else split), slice(0)
        if problem.multinomial:
            versus_first = (problem.class_contrasts[:, 1:] - problem.class_contrasts[:, :1]).T
            stacked = space.to_raw.reshape(len(self.names), problem.depth - 1, -1)
            self._dense = (versus_first @ stacked).reshape(-1, stacked.shape[-1])
        else:
            names = terms = [_INTERCEPT]
            if absorbed:
                factor, name = absorbed.factor, label(absorbed.term)
                names, terms = [f"{name}[{level}]" for level in factor.levels], [name] * split
                if design.formula.intercept and not absorbed.random:
                    others = np.delete(self._levels, factor.reference)
                    self._levels = np.append(factor.reference, others)
                    self._versus = slice(1, split)
                    names = [_INTERCEPT, *(name + x for x in factor.treatment_suffixes())]
                    terms[0] = _INTERCEPT
            self._dense = np.vstack([space.to_levels[self._levels], space.to_raw])
            self._dense[self._versus] -= self._dense[0]
            self.names, self.terms = names + self.names, terms + self.terms
        places = {label(term): place for place, term in enumerate(design.formula.terms)}
        self.order = np.argsort([places.get(term, -1) for term in self.terms], kind="stable")

    def contrasts(self, places: Array) -> Array:
        """Only for some coefficients at a time, as all of them take the levels squared."""
        contrasts = np.pad(self._dense[places], ((0, 0), (self.fit.space.levels.size, 0)))
        own = np.flatnonzero(places < len(self._levels))
        contrasts[own, self._levels[places[own]]] = 1
        if self._versus.stop:
            contrasts[own[places[own] > 0], self._levels[0]] = -1
        return contrasts

    @cached_property
    def aliased(self) -> Array:
        return ~self._dense.any(axis=1) & (np.arange(len(self._dense)) >= len(self._levels))

    def _combine(self, coef: Array) -> Array:
        values = np.pad(coef[self._levels], (0, len(self._dense) - len(self._levels)))
        values[self._versus] -= values[0]
        return values + self._dense @ coef[self.fit.space.levels.size :]

    @cached_property
    def estimates(self) -> Array:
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
        return [term for term in terms if term != _INTERCEPT] or terms

    @cached_property
    def errors(self) -> Array:
        places = np.arange(len(self._dense))
        parts = (self.contrasts(places[x]) for x in batches(len(places), self.fit.space.size))
        errors = np.sqrt(np.concatenate([self.covariance.variances(part) for part in parts]))
        return np.where(self.aliased | self.diverging, np.nan, errors)

    @cached_property
    def dfs(self) -> Array:
        if self.covariance.name != "cluster":
            return np.full(len(self.aliased), self.covariance.df(self.contrasts(self.order[:1])))
        dfs = np.full(len(self.aliased), np.nan)
        for place in np.argwhere(~np.isnan(self.errors)):
            dfs[place] = self.covariance.df(self.contrasts(place))
        return dfs

    def labelled(self, values: Array) -> pd.Series | pd.DataFrame:
        """In the formula's order; for several classes, a column for each but the first."""
        index = pd.Index(self.names)[self.order]
        if not self.problem.multinomial:
            return pd.Series(values[self.order], index)
        classes = self.problem.response.classes[1:]
        return pd.DataFrame(values.reshape(len(index), -1)[self.order], index, classes)
