"""This module is the interface to a model whose normal equations are factorised."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._fit.solver import Solver
from predconf._fit.space import DesignBasis, row_chunks


class Factorised:
    """A factorised model gives solutions, leverages and residuals without refitting.

    H is the penalised information of the coefficients. Only `_fit` reads the solver itself.
    """

    solver: Solver

    @property
    def space(self) -> DesignBasis:
        return self.solver.space

    @property
    def working_weights(self) -> Array | None:
        """These are the weights of the last least-squares step, or None where all are 1."""
        return self.solver.gram.weights

    @property
    def root_weights(self) -> Array:
        return self.solver.gram.root_weights

    @property
    def penalty(self) -> Array:
        return self.solver.penalty

    @property
    def leverage(self) -> Array:
        return self.solver.leverage

    @property
    def coefficient_dfs(self) -> Array:
        """These are the effective degrees of freedom of each coefficient."""
        return self.solver.edf

    @cached_property
    def edf(self) -> float:
        """This is the model's total of effective degrees of freedom."""
        return float(self.solver.edf.sum())

    @property
    def column_covariance(self) -> Array:
        """This is the block of H's inverse that belongs to the columns, not the absorbed levels."""
        return self.solver.inverse

    def solve(self, vectors: Array) -> Array:
        """Apply H's inverse to (..., k, size) vectors."""
        return self.solver.solve(vectors)

    def regress(self, values: Array) -> Array:
        """Return the coefficients of (..., k, n) responses, under these weights and this
        penalty."""
        return self.solver.regress(values)

    def remove_fit(self, values: Array) -> Array:
        """Return the residuals of (..., k, n) responses from `regress`."""
        return self.solver.residualize(values)

    @property
    def class_hats(self) -> Array:
        """These are a multinomial model's blocks of u'u for each observation; see `hat`."""
        return self.solver.class_hats

    @cached_property
    def hat(self) -> tuple[Array, Array]:
        """This is (u, v): the hat matrix is u'u, plus v_i v_j where rows i and j share a level."""
        nobs = self.space.nobs
        width = len(self.solver.root)
        dense = np.empty((width, nobs))
        level = np.empty(nobs)
        for rows in row_chunks(nobs, width):
            dense[:, rows], level[rows] = self.solver.hat_factors(rows)
        return dense, level
