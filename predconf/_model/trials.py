"""This module says when a row of a binomial outcome stands for several observations."""

from __future__ import annotations

import numpy as np

from predconf._base import Array
from predconf._model.confound_model import ConfoundModel


def trial_counts(confound_model: ConfoundModel) -> Array | None:
    """Give each row's number of trials, or None where the weights are not whole counts of them."""
    outcome = confound_model.outcome
    if (
        outcome.weights is None
        or not outcome.has_trials
        or confound_model.weight_type == "sampling"
    ):
        return None
    counts = np.round(outcome.weights)
    return counts if np.allclose(counts, outcome.weights) else None
