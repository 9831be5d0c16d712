"""This module looks for shapes of the confounds in many columns at once, and builds their terms.

A term that serves every column must be a function of the confounds alone. It has no penalty
either, so that all columns still share one factorised fit.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse, special

from predconf._analyses.checks.confounds import Confound, confounds_of, sampled_rows
from predconf._analyses.checks.extensions import rewrite
from predconf._analyses.checks.shape_sample import ShapeSample, outcome_residuals
from predconf._base import Array
from predconf._design.learned_columns import SHAPE_BASIS
from predconf._design.variants import is_curve
from predconf._inference.shapes.basis import kernel_basis
from predconf._inference.shapes.kernel import orthonormal, project_out
from predconf._inference.shapes.length_scales import length_scales
from predconf._inference.shapes.shape_test import shape_pvalues
from predconf._model.nested_fits import NestedFits

_ROWS_FOR_A_COLUMN = 12
_FEWEST_COLUMNS = 3
_MOST_COLUMNS = 60
_MOST_IN_PRESCREEN = 16
_BROADEST = 4  # leading eigenvectors of the kernel, which the prescreen tests apart too
_ROWS_FOR_A_KNOT = 60
_FEWEST_DF = 4
_MOST_DF = 10
_MOST_TESTED_ROWS = 2_000
_NEIGHBOURS = 5


def with_spline(confound: Confound) -> str | None:
    """Return the formula with a cubic spline in place of a line, or None if it has a curve."""
    design = confound.design
    if any(is_curve(design, term[0]) for term in confound.terms):
        return None
    df = int(np.clip(design.nobs // _ROWS_FOR_A_KNOT + 2, _FEWEST_DF, _MOST_DF))
    term = f"bs({confound.spelling}, df={df})"
    if confound.distinct <= df + 1:
        term = f"C({confound.spelling})"
    return rewrite(design, term, confound.plain_terms)


class Shapes:
    """This searches many predictions for functions of the confounds that the formula omits."""

    def __init__(self, fits: NestedFits) -> None:
        self.fits = fits
        self.confounds = confounds_of(fits.design)
        self._adjuster = fits.confound_model.by_observation

    def residuals(self, values: Array) -> Array:
        """Adjust (k, rows of the table) values. A missing one gets a residual near zero."""
        used = self.fits.design.used
        values = values if used.all() else values[:, used]
        known = np.isfinite(values)
        if known.all():
            return self._adjuster.remove_fit(values)
        means = np.where(known, values, 0).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
        filled = np.where(known, values, means[:, None])
        return self._adjuster.remove_fit(filled) * known

    def _sample(self, rows: Array | slice) -> ShapeSample:
        prediction = self._adjuster.remove_fit(
            self.fits.confound_model.prediction_matrix.columns[:1]
        )
        return ShapeSample.of(self.fits, self.confounds, prediction, rows)

    @cached_property
    def _all_rows(self) -> ShapeSample:
        return self._sample(slice(None))

    def _blocks(self, scales: Array, count: int, most_knots: int) -> tuple[Array, Array]:
        """Return orthonormal (k, observations) curves, and eigenvectors of the kernel."""
        space = self._all_rows.space
        rows = self._all_rows.rows
        everyone = np.arange(space.nobs)
        known = orthonormal(np.hstack([np.ones((space.nobs, 1)), space.columns]))
        curves = np.zeros((space.nobs, 0))
        if knots := space.affordable_knots(space.nobs // 2, most_knots):
            curves = orthonormal(project_out(known, space.curves(everyone, knots, False)))
        vectors = kernel_basis(space, scales, np.hstack([known, curves]), count)
        # The formula's factors are not among `known`, and are taken out here.
        left = np.empty((curves.shape[1] + vectors.shape[1], space.nobs))
        left[:, rows] = np.hstack([curves, vectors]).T
        left = self._adjuster.remove_fit(left)
        return _orthonormal_rows(left[: curves.shape[1]]), left[curves.shape[1] :]

    def _affordable(self, most: int) -> int:
        room = self.fits.design.nobs / _ROWS_FOR_A_COLUMN - self._adjuster.edf / 2
        return int(np.clip(room, _FEWEST_COLUMNS, most))

    @cached_property
    def _prescreen_blocks(self) -> list[Array]:
        space = self._all_rows.space
        curves, vectors = self._blocks(space.even_scales, self._affordable(_MOST_IN_PRESCREEN), 3)
        blocks = [curves, _orthonormal_rows(vectors[:_BROADEST]), _orthonormal_rows(vectors)]
        return [block for block in blocks if len(block)]

    @cached_property
    def _neighbours(self) -> sparse.csr_array:
        return self._all_rows.space.neighbours(_MOST_TESTED_ROWS, _NEIGHBOURS)

    def _among_neighbours(self, residuals: Array) -> Array:
        """Test whether close rows have like residuals, which shows a shape too fine for a block.

        This is Moran's test, with the variance that random signs would give.
        """
        pairs = self._neighbours
        values = residuals.T[self._all_rows.rows[: pairs.shape[0]]]
        sums, variances = (np.einsum("nk,nk->k", x, pairs @ x) for x in (values, values**2))
        return special.ndtr(-sums / np.sqrt(variances + 1e-300))

    def prescreen(self, residuals: Array) -> Array:
        """Give each of (k, observations) residuals a rough p-value for following any shape."""
        if not self._all_rows.space.coordinates:
            return np.ones(len(residuals))
        blocks = self._prescreen_blocks
        df = max(self.fits.design.nobs - self._adjuster.edf, 1)
        totals = np.vecdot(residuals, residuals) + 1e-300
        pvalues = self._among_neighbours(residuals)
        for block in blocks:
            shares = np.minimum(((residuals @ block.T) ** 2).sum(axis=1) / totals, 1)
            of_block = special.betaincc(len(block) / 2, max(df - len(block), 1) / 2, shares)
            pvalues = np.minimum(pvalues, of_block)
        return np.minimum((len(blocks) + 1) * pvalues, 1)

    def outcome_follows_one(self, level: float) -> bool:
        """Test the outcome's residuals for a shape, in full only if the prescreen sees one."""
        if self.prescreen(outcome_residuals(self.fits).T).min() > level:
            return False
        sample = self._sample(sampled_rows(self.fits.design, _MOST_TESTED_ROWS))
        pvalues = shape_pvalues(sample.space, sample.outcome)
        return bool(len(pvalues) * pvalues.min() <= level)

    def basis(self) -> dict[str, Array]:
        """Return named columns, on all rows of the table, for the shapes that this fit shows."""
        sample = self._all_rows
        design = self.fits.design
        if not sample.space.coordinates:
            return {}
        scales = length_scales(sample.space, np.hstack([sample.outcome, sample.prediction]))
        blocks = self._blocks(scales, self._affordable(_MOST_COLUMNS), 3)
        basis = _orthonormal_rows(np.vstack(blocks))
        columns = np.zeros((len(basis), design.table.nrows))
        columns[:, design.used] = basis * np.sqrt(design.nobs)
        return {f"{SHAPE_BASIS}_{number + 1}": column for number, column in enumerate(columns)}


def _orthonormal_rows(rows: Array) -> Array:
    """Return an orthonormal basis of rows that had a length of 1 before they were adjusted."""
    return orthonormal(rows[np.vecdot(rows, rows) > 1e-8].T).T
