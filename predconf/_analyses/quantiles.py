"""The adjusted effect of each quantile of the prediction."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from predconf._base import PredconfError
from predconf._inference.estimates.estimates import LIMITS, Estimates
from predconf._inference.nested import Nested
from predconf._model.analysis import Analysis
from predconf._model.effect import natural
from predconf._model.evaluation import Evaluation


def _effects(evaluation: Evaluation, count: int) -> Estimates:
    values = evaluation.raw_prediction
    if values is None or not evaluation.nested.rank:
        raise PredconfError(
            'plot("quantiles") needs a prediction of one number, which the confounds do not '
            "determine, for an outcome with one linear predictor."
        )
    edges = np.quantile(values, np.arange(1, count) / count)
    present, codes = np.unique(np.searchsorted(edges, values), return_inverse=True)
    nested = Nested(evaluation.baseline, 1.0 * (codes == np.arange(1, len(present))[:, None]))
    names = present[1:] + 1
    if not nested.rank or nested.diverges:
        return replace(Estimates.unknown(len(names)), names=names)
    effects = evaluation.estimates(nested.full, nested.contrasts)
    return replace(effects, names=names[nested.kept]).matched(names)


def quantile_effects(analysis: Analysis, count: int) -> pd.DataFrame:
    """Each of `count` parts of the prediction against the lowest, with 95% limits."""
    effects = analysis.estimates(partial(_effects, count=count))
    limits = natural(np.vstack([[0, np.nan, np.nan], effects.limits()]), analysis.first.outcome)
    return pd.DataFrame(limits, [1, *effects.names], LIMITS)
