"""This check asks whether the prediction depends on the confounds in a way the formula omits.

If it does not, the test is valid however the outcome depends on them. So it is the prediction's
residuals that are tested: a shape too faint to show in the outcome can still decide the test.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from predconf._analyses.checks.confounds import Confound, sampled_rows
from predconf._analyses.checks.shape_sample import (
    ShapeSample,
    dependent_units,
    prediction_residuals,
)
from predconf._base import Array
from predconf._core.findings import Verdict, found
from predconf._fit.grouping import Grouping
from predconf._inference.dependence.residual_correlation import products_within
from predconf._inference.shapes.length_scales import evidence_of_products
from predconf._inference.shapes.shape_test import shape_pvalues
from predconf._model.nested_fits import NestedFits

FEWEST_ROWS = 40
_MOST_ROWS = 8_000
_MOST_CELLS = 4_096
_LENIENT_LEVEL, _LEVEL, _STRICT_LEVEL = 0.3, 0.05, 0.002
_WINSORIZE_AT = 3.0  # standard deviations, as a few outliers would hide a shape in the other rows
_ROWS_AT_FULL_LEVEL = 2_000  # with more rows, a shape that matters gives a far smaller p-value
_NOTHING_AT_STAKE = 0.2  # a p-value of the prediction
_CLEAR_PRODUCT = 8.0  # by how much a product's squared z must exceed what chance gives


def _grid(confounds: Sequence[Confound], nobs: int) -> Grouping:
    """Cross-classify the rows by a few bins of each confound, as far as the cells stay large."""
    cells = np.zeros(nobs, np.intp)
    size = 1
    room = min(nobs / 20, _MOST_CELLS)
    ordered = sorted(confounds, key=lambda confound: confound.bins.size)
    for place, confound in enumerate(ordered):
        bins = confound.bins
        count = max(int((room / size) ** (1 / (len(ordered) - place))), 2)
        codes = np.arange(bins.size)
        if confound.numeric and count < bins.size:
            codes = (confound.bin_ranks * count).astype(np.intp).clip(max=count - 1)
        if size * (count := codes.max() + 1) <= room:
            cells += (size * codes)[bins.codes]
            size *= count
    return Grouping(cells, size)


def _pvalue_in_cells(fits: NestedFits, confounds: Sequence[Confound], residuals: Array) -> float:
    """Test all rows in one pass, for a shape that is too faint to show in a sample of them."""
    cells = _grid(confounds, fits.design.nobs)
    known: Sequence[Grouping | None] = dependent_units(fits) or [None]
    centred = residuals - residuals.mean()
    return max(products_within(centred, cells, None, units).pvalue for units in known)


def shape_flag_level(fits: NestedFits, forewarned: bool) -> float:
    """Return this check's significance level: the p-value below which a shape is corrected for.

    It is strict where the prediction is far from significant, and falls as the rows grow many. It
    is lenient where the fit is `forewarned`, that is, where its formula has an interaction or has
    been corrected for a missed term, as one shape seldom comes alone.
    """
    if fits.test.pvalue > _NOTHING_AT_STAKE:
        return _STRICT_LEVEL
    level = _LENIENT_LEVEL if forewarned else _LEVEL
    return max(level * min(_ROWS_AT_FULL_LEVEL / fits.design.nobs, 1), _STRICT_LEVEL)


def any_shape(fits: NestedFits, confounds: Sequence[Confound], named: float) -> Verdict:
    """Flag a shape that the prediction follows and the formula misses.

    `named` is the least p-value of a curve or interaction. However little that one term moves the
    test, it shows that the prediction has a shape.
    """
    design = fits.design
    if not confounds or design.nobs < FEWEST_ROWS:
        return Verdict()
    residuals = prediction_residuals(fits)[0]
    sample = ShapeSample.of(fits, confounds, residuals, sampled_rows(design, _MOST_ROWS))
    if not sample.space.coordinates:
        return Verdict()
    winsorized = (
        values.clip(-_WINSORIZE_AT, _WINSORIZE_AT)
        for values in (sample.prediction, sample.aligned_outcome)
    )
    pvalues = list(shape_pvalues(sample.space, *winsorized))
    if len(sample.rows) < design.nobs:
        pvalues.append(_pvalue_in_cells(fits, confounds, residuals[0]))
    pvalue = float(-np.expm1(len(pvalues) * np.log1p(-min(*pvalues, 1 - 1e-12))))
    pvalue = min(pvalue, named) if named < _STRICT_LEVEL else pvalue
    terms = [term for term in design.confound_terms if len(design.variables_of(term)) > 1]
    if pvalue > shape_flag_level(fits, bool(terms)) and not _follows_a_product(fits, sample):
        return Verdict(pvalue)
    return Verdict(
        pvalue, flagged=True, finding=found("prediction_shape", remedy={"learned": True})
    )


def _follows_a_product(fits: NestedFits, sample: ShapeSample) -> bool:
    """Look for a three-way interaction, which the kernel test can miss, in independent rows."""
    if len(sample.space.coordinates) < 3 or fits.dependence.groups or fits.dependence.time:
        return False
    return bool(evidence_of_products(sample.space, sample.prediction).max() > _CLEAR_PRODUCT)
