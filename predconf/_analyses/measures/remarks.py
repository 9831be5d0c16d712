"""What a reader of the summary should know about the prediction itself."""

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
from predconf._formula.syntax.nodes import spell
from predconf._model.evaluation import Evaluation

_SLOPE_TOLERANCE = 0.2
_CLEARLY_BETTER = 6.0  # in deviance


def remarks_on_prediction(evaluation: Evaluation) -> Iterator[Finding]:
    if not evaluation.nested.rank or not looks_calibrated_in_scale(evaluation):
        return
    slope, low, high = recalibrations(evaluation, Settings())[None].slope().limits()[0]
    if abs(slope - 1) > _SLOPE_TOLERANCE and (low > 1 or high < 1):
        yield found("miscalibrated", slope=slope, low=low, high=high)
    design, baseline = evaluation.design, evaluation.baseline
    plain = all(x in design.formula.lookups for term in design.prediction_terms for x in term)
    if evaluation.outcome.measured_as == "binary" and plain and evaluation.nested.rank == 1:
        logits = special.logit(
            evaluation.setup.prediction_matrix.columns[None].clip(1e-9, 1 - 1e-9)
        )
        given, better = evaluation.nested.drop, baseline.gains(baseline.residualize(logits)).drop[0]
        if better > max(given + _CLEARLY_BETTER, 1.05 * given) and np.isfinite(better):
            shares = {"given": evaluation.increment(given), "better": evaluation.increment(better)}
            yield found("logit_fits_better", spelling=spell(design.prediction[0]), **shares)
