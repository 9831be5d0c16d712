"""HC0 to HC3 for several classes, with the columns unstacked."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._fit.stacked import StackedSpace
from predconf._inference.dependence.covariance import LEVERAGE_POWERS, Sandwich
from predconf._inference.dependence.leverage import FITTED_EXACTLY, inflation


class ClassSandwich(Sandwich):
    """The correction for leverage is symmetric, so it is applied once, to the residuals."""

    @cached_property
    def _scores(self) -> tuple[Array, Array]:
        """Each observation's corrected score, and that of each direction that is fitted exactly.

        The columns are those of the space, and both arrays have them first.
        """
        fit, space = self.fit, self.fit.space
        assert isinstance(space, StackedSpace)
        values, vectors = np.linalg.eigh(fit.class_hats)
        roots, pearson = (x.reshape(values.shape) for x in (fit.root_weights, fit.pearson))
        along = np.vecdot(vectors.mT, pearson[:, None])
        along *= inflation(values, LEVERAGE_POWERS[self.name])
        scores = space.project_each((roots * np.vecdot(vectors, along[:, None])).ravel())
        exact = np.nonzero(values > 1 - FITTED_EXACTLY)
        unseen = np.empty((space.width, len(exact[0])))
        for place, (observation, number) in enumerate(zip(*exact, strict=True)):
            rows = slice(observation * space.depth, (observation + 1) * space.depth)
            unseen[:, place] = space.columns_at(rows) @ (
                roots[observation] * vectors[observation, :, number]
            )
        return scores * self._correction, unseen

    def _errors(self, contrasts: Array) -> Array:
        split, (scores, unseen) = self.fit.space.levels.size, self._scores
        if contrasts[:, :split].any():
            return super()._errors(contrasts)
        solved = contrasts[:, split:] @ self.fit.column_covariance
        sizes = np.vecdot(solved, contrasts[:, split:]) - solved**2 @ self.fit.penalty[split:]
        errors = solved @ scores
        errors[((solved @ unseen) ** 2).sum(axis=1) > 1e-6 * sizes] = np.nan
        return errors
