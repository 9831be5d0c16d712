"""This module finds what a reader of the summary should know about the raw prediction itself."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import special

from predconf._analyses.measures.calibration import (
    looks_calibrated_in_scale,
    recalibrations,
)
from predconf._analyses.measures.sample import Settings
from predconf._core.findings import Finding, found
from predconf._design.variants import enters_raw, raw_spelling
from predconf._model.nested_fits import NestedFits

_SLOPE_TOLERANCE = 0.2
_CLEARLY_BETTER = 6.0  # in deviance


def remarks_on_prediction(fits: NestedFits) -> Iterator[Finding]:
    """Yield a finding for a calibration slope far from 1, and for a risk whose logit
    fits better.
    """
    if not fits.nested.rank or not looks_calibrated_in_scale(fits):
        return
    slope, low, high = recalibrations(fits, Settings())[None].slope().limits()[0]
    if abs(slope - 1) > _SLOPE_TOLERANCE and (low > 1 or high < 1):
        yield found("miscalibrated", slope=slope, low=low, high=high)
    design = fits.design
    baseline = fits.baseline
    if fits.outcome.measured_as == "binary" and enters_raw(design) and fits.nested.rank == 1:
        logits = special.logit(
            fits.confound_model.prediction_matrix.columns[None].clip(1e-9, 1 - 1e-9)
        )
        given = fits.nested.drop
        better = baseline.gains(baseline.residualize(logits)).drop[0]
        if better > max(given + _CLEARLY_BETTER, 1.05 * given) and np.isfinite(better):
            shares = {"given": fits.increment(given), "better": fits.increment(better)}
            yield found("logit_fits_better", spelling=raw_spelling(design), **shares)
