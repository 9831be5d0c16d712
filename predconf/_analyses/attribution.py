"""This module splits the shared part of the partition over the confounds, by Shapley values.

The shared part is what both the prediction and the confounds explain of the outcome.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._core.parallel import check_resamples, resolve_seed, run, stream
from predconf._formula.syntax.formula import Term
from predconf._inference import shapley
from predconf._inference.nested import Nested
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import NestedFits

_MOST_EXACT = 12


def _shared_with(context: tuple[NestedFits, list[Term]], coalition: int) -> float:
    """Return the part that the prediction shares with one set of terms, given as a bit mask."""
    fits, terms = context
    confound_model = fits.confound_model
    null, _, alone, _ = fits.deviances
    chosen = [term for place, term in enumerate(terms) if coalition >> place & 1]
    if len(chosen) in (0, len(terms)):
        return float(fits.parts[1]) if chosen else 0.0
    baseline = confound_model.fit_terms(chosen)
    nested = Nested(baseline, confound_model.block(confound_model.design.prediction_terms, chosen))
    confound_model.check_converged(nested.full, "reduced")
    added = confound_model.outcome.increment(np.asarray(nested.drop), baseline.fit.deviance, null)
    return float(1 - confound_model.outcome.share_left(alone, null) - added)


def _split(fits: NestedFits, orders: Array | None) -> pd.DataFrame:
    """Return each term's Shapley value, over all orders of the terms or the sampled ones."""
    design = fits.design
    # Sorted, so that the sampled orders do not depend on the formula's.
    terms = sorted(design.confound_terms, key=design.formula.label)
    if orders is None:
        coalitions = list(range(2 ** len(terms)))
    else:
        each = (shapley.coalitions_along(order) for order in orders.reshape(-1, len(terms)))
        coalitions = list(dict.fromkeys(coalition for along in each for coalition in along))
    worth = list(run(_shared_with, (fits, terms), coalitions, None, "Sets of terms", True))
    if orders is None:
        values = shapley.exact(np.array(worth))
        errors = np.zeros(len(terms))
    else:
        values, errors = shapley.sampled(orders, dict(zip(coalitions, worth, strict=True)))
    frame = pd.DataFrame({"shared": values, "mc_error": errors}, map(design.formula.label, terms))
    return frame.loc[list(map(design.formula.label, design.confound_terms))]


def attribute(
    analysis: Analysis, n_resamples: int, rng: Any
) -> tuple[pd.DataFrame, int, int | None]:
    """Return the table of Shapley values, the number of sampled orders, and their seed."""
    count = check_resamples(n_resamples, 4)
    seed = resolve_seed(rng)
    if not (terms := len(analysis.first.design.confound_terms)):
        raise PredconfError("The formula has no confounds, so there is no shared part to split.")
    if terms <= _MOST_EXACT:
        return analysis.mean(lambda fits: _split(fits, None)), 0, None
    orders = shapley.sample_orders(terms, count, stream(seed, 0))
    return analysis.mean(lambda fits: _split(fits, orders)), 2 * len(orders), seed
