"""The full model's coefficients, on the scale of the user's columns."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from predconf._analysis.problem import Problem
from predconf._base import Array
from predconf._fit.irls import DRIFT, Fit
from predconf._inference.covariance import Covariance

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
        if problem.multinomial:
            versus_first = (problem.class_contrasts[:, 1:] - problem.class_contrasts[:, :1]).T
            stacked = space.to_raw.reshape(len(self.names), problem.depth - 1, -1)
            self._dense = (versus_first @ stacked).reshape(-1, stacked.shape[-1])
            self._levels = np.zeros((0, space.size))
        else:
            self._dense = space.to_raw
            self._levels = levels = np.hstack([np.eye(split), space.to_levels])
            names = terms = [_INTERCEPT]
            if absorbed:
                factor, name = absorbed.factor, label(absorbed.term)
                names, terms = [f"{name}[{level}]" for level in factor.levels], [name] * split
                if design.formula.intercept and not absorbed.random:
                    reference = levels[factor.reference]
                    others = np.delete(levels, factor.reference, axis=0) - reference
                    self._levels = np.vstack([reference, others])
                    names = [_INTERCEPT, *(name + x for x in factor.treatment_suffixes())]
                    terms[0] = _INTERCEPT
            self.names, self.terms = names + self.names, terms + self.terms
        places = {label(term): place for place, term in enumerate(design.formula.terms)}
        self._order = np.argsort([places.get(term, -1) for term in self.terms], kind="stable")

    @cached_property
    def contrasts(self) -> Array:
        padding = ((0, 0), (self.fit.space.levels.size, 0))
        return np.vstack([self._levels, np.pad(self._dense, padding)])

    @cached_property
    def aliased(self) -> Array:
        return np.concatenate([~self._levels.any(axis=1), ~self._dense.any(axis=1)])

    def _combine(self, coef: Array) -> Array:
        return np.concatenate(
            [self._levels @ coef, self._dense @ coef[self.fit.space.levels.size :]]
        )

    @cached_property
    def estimates(self) -> Array:
        return np.where(self.aliased, np.nan, self._combine(self.fit.coef))

    @cached_property
    def diverging(self) -> Array:
        """Whose estimates were still growing when the deviance had stopped falling."""
        if not self.fit.separated:
            return np.zeros_like(self.aliased)
        units = np.concatenate([np.linalg.norm(x, axis=1) for x in (self._levels, self._dense)])
        return np.abs(self._combine(self.fit.last_step)) > DRIFT * units

    @property
    def diverging_terms(self) -> list[str]:
        diverging = self.diverging.reshape(len(self.terms), -1).any(axis=1)
        terms = list(dict.fromkeys(np.array(self.terms)[diverging].tolist()))
        return [term for term in terms if term != _INTERCEPT] or terms

    @cached_property
    def errors(self) -> Array:
        errors = np.sqrt(self.covariance.variances(self.contrasts))
        return np.where(self.aliased | self.diverging, np.nan, errors)

    @cached_property
    def dfs(self) -> Array:
        if self.covariance.name != "cluster":
            return np.full(len(self.aliased), self.covariance.df(self.contrasts[:1]))
        pairs = zip(self.contrasts, np.isnan(self.errors), strict=True)
        return np.array([np.nan if lost else self.covariance.df(row[None]) for row, lost in pairs])

    def labelled(self, values: Array) -> pd.Series | pd.DataFrame:
        """In the formula's order; for several classes, a column for each but the first."""
        index = pd.Index(self.names)[self._order]
        if not self.problem.multinomial:
            return pd.Series(values[self._order], index)
        classes = self.problem.response.classes[1:]
        return pd.DataFrame(values.reshape(len(index), -1)[self._order], index, classes)
