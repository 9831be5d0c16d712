"""This module gives a confound's effect in the confound-only model, with pointwise intervals.

Effects are evaluated at rows of the data, so no basis is rebuilt and nothing is extrapolated.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd

from predconf._base import Array
from predconf._design.design import Design
from predconf._fit.irls import DIVERGING_STEP
from predconf._formula.syntax.formula import Term
from predconf._inference.dependence.covariance import Covariance
from predconf._inference.estimates.estimates import LIMITS, Estimates
from predconf._model.nested_fits import NestedFits


def term_groups(design: Design) -> list[list[Term]]:
    """Group the terms that share a variable, as `age` means nothing without `I(age**2)`."""
    groups: list[list[Term]] = []
    for term in design.confound_terms:
        names = set(design.variables_of(term))
        linked = [group for group in groups if names & set(design.variables_of(sum(group, ())))]
        groups = [group for group in groups if group not in linked] + [[*chain(*linked), term]]
    place = design.confound_terms.index
    return sorted((sorted(group, key=place) for group in groups), key=lambda group: place(group[0]))


class Effect:
    """An effect is the centred sum of some fitted terms, on the scale of the link.

    For several classes, it is that of the class numbered `outcome` against the first.
    """

    def __init__(self, fits: NestedFits, terms: list[Term], outcome: int = 1) -> None:
        self._fits = fits
        self._fit = fits.baseline.fit
        self._confound_model = confound_model = fits.confound_model
        matrix = confound_model.confound_matrix
        space = self._fit.space
        self._own = np.array([owner in terms for owner in matrix.owners], dtype=bool)
        # The largest factor has no dummies, and is absorbed as fixed effects are.
        self._absorbed = bool(matrix.absorbed and matrix.absorbed.term in terms)

        # The centre is weighted by information, so that a separated level cannot drag it away.
        weights = self._fit.root_weights**2
        self._classes = np.ones(1)
        if (rows_per_obs := confound_model.outcome.rows_per_obs) > 1:
            self._classes = confound_model.outcome.against_reference[outcome - 1]
            weights = 1 / (1 / weights[::rows_per_obs] + 1 / weights[outcome::rows_per_obs])
        self._weights = weights / weights.sum()

        intercept = int(confound_model.has_intercept_column(matrix))
        shape = (intercept + len(self._own), len(self._classes), space.to_raw.shape[1])
        self._by_class = space.to_raw.reshape(shape)[intercept:]
        # This takes the fit's coefficients to those of these terms' own columns.
        self._to_raw = self._classes @ self._by_class[self._own]

    @property
    def _columns(self) -> Array:
        return self._confound_model.confound_columns[self._own]

    def _at_rows(self, coef: Array) -> Array:
        """Return the centred effect at every row, under these coefficients."""
        space = self._fit.space
        levels, dense = np.split(coef, [space.levels.size])
        values = (self._to_raw @ dense) @ self._columns
        if self._absorbed:
            values += (levels + space.to_levels @ dense)[space.levels.codes]
        return values - values @ self._weights

    @cached_property
    def values(self) -> Array:
        """This is the effect at every row, or NaN where separation sends it to infinity."""
        values = self._at_rows(self._fit.coef)
        if self._fit.separated:
            values[np.abs(self._at_rows(self._fit.last_step)) > DIVERGING_STEP] = np.nan
        return values

    @property
    def identified(self) -> bool:
        """This is false where an aliased column mixes these terms with others."""
        dropped = ~self._by_class.any(axis=(1, 2))
        columns = self._confound_model.confound_columns[dropped]
        for column, in_terms in zip(columns, self._own[dropped], strict=True):
            column = column - column.mean()
            coef = self._fit.regress(self._confound_model.outcome.stack(column[None])[:1])[0]
            moved = self._at_rows(coef) - in_terms * self._classes[0] * column
            if np.ptp(moved) > 1e-4 * np.ptp(column) > 0:
                return False
        return True

    @cached_property
    def _covariance(self) -> Covariance:
        return self._fits.dependence.uninflated.covariance(self._fit)

    def _contrasts(self, rows: Array) -> Array:
        """Return the combinations of the coefficients that give the effect at these rows."""
        space = self._fit.space
        columns = self._columns
        levels = np.zeros((len(rows), space.levels.size))
        dense = (columns[:, rows].T - columns @ self._weights) @ self._to_raw
        if self._absorbed:
            levels[np.arange(len(rows)), space.levels.codes[rows]] = 1
            levels -= np.bincount(space.levels.codes, self._weights, space.levels.size)
            dense += levels @ space.to_levels
        return np.hstack([levels, dense])

    def at(self, rows: Array, band: bool = True) -> pd.DataFrame:
        """Return the effect at these rows, with 95% intervals under the fit's own covariance."""
        estimates = Estimates.unknown(len(rows))
        if band:
            estimates = Estimates.of_contrasts(self._covariance, self._contrasts(rows))
        return pd.DataFrame(replace(estimates, values=self.values[rows]).limits(), columns=LIMITS)
