"""This module computes HC0 to HC3 for a multinomial model, in its Kronecker form."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._fit.stacked import StackedBasis
from predconf._inference.dependence.covariance import LEVERAGE_POWERS, Sandwich
from predconf._inference.dependence.leverage import FITTED_EXACTLY, inflation


class ClassSandwich(Sandwich):
    """This sandwich corrects the residuals for leverage once, since that correction is
    symmetric."""

    @cached_property
    def _scores(self) -> Array | None:
        """These are the corrected (columns, observations) scores, or None if a leverage is 1."""
        fit = self.fit
        space = self.fit.space
        assert isinstance(space, StackedBasis)
        values, vectors = np.linalg.eigh(fit.class_hats)
        if values.max() > 1 - FITTED_EXACTLY:
            return None
        roots = fit.root_weights.reshape(values.shape)
        pearson = fit.pearson.reshape(values.shape)
        along = np.vecdot(vectors.mT, pearson[:, None])
        along *= inflation(values, LEVERAGE_POWERS[self.name])
        scores = space.project_each((roots * np.vecdot(vectors, along[:, None])).ravel())
        return scores * self._correction

    def _errors(self, contrasts: Array) -> Array:
        split = self.fit.space.levels.size
        if self._scores is None or contrasts[:, :split].any():
            return super()._errors(contrasts)
        return contrasts[:, split:] @ self.fit.column_covariance @ self._scores
