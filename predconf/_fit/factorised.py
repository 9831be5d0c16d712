"""What the rest of the package may ask of a model whose normal equations are factorised."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._fit.solver import Solver
from predconf._fit.space import DesignBasis, row_chunks


class Factorised:
    """H is the information of the coefficients, with the penalty. Only `_fit` reads the solver."""

    solver: Solver

    @property
    def space(self) -> DesignBasis:
        return self.solver.space

    @property
    def working_weights(self) -> Array | None:
        """None where all are 1."""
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
        """The effective degrees of freedom of each coefficient."""
        return self.solver.edf

    @cached_property
    def edf(self) -> float:
        return float(self.solver.edf.sum())

    @property
    def column_covariance(self) -> Array:
        """The block of H's inverse that belongs to the columns, and not the absorbed levels."""
        return self.solver.inverse

    def solve(self, vectors: Array) -> Array:
        """H's inverse applied to (..., k, size)."""
        return self.solver.solve(vectors)

    def regress(self, values: Array) -> Array:
        """The coefficients of (..., k, n) responses, under this model's weights and penalty."""
        return self.solver.regress(values)

    def remove_fit(self, values: Array) -> Array:
        """(..., k, n) responses less their fit by `regress`."""
        return self.solver.residualize(values)

    @property
    def class_hats(self) -> Array:
        """With several classes: each observation's block of u'u, for the u of `hat`."""
        return self.solver.class_hats

    @cached_property
    def hat(self) -> tuple[Array, Array]:
        """(u, v) such that the hat matrix is u'u, plus v_i v_j where i and j share a level."""
        nobs, width = self.space.nobs, len(self.solver.root)
        dense, level = np.empty((width, nobs)), np.empty(nobs)
        for rows in row_chunks(nobs, width):
            dense[:, rows], level[rows] = self.solver.hat_factors(rows)
        return dense, level
