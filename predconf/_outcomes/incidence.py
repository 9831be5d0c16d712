"""This module computes one cause's cumulative incidence from the hazards of all the causes."""

from __future__ import annotations

import numpy as np

from predconf._base import Array
from predconf._fit.baseline import batches
from predconf._fit.grouping import Grouping
from predconf._fit.likelihood import TINY

# Step by step, the cost would be the rows times the events. So the steps are joined into periods.
_MOST_PERIODS = 64
_CELLS = 2**15  # few enough to stay in the processor's cache


def _periods(strata: Grouping) -> Grouping:
    """Assign each step of the hazard to a period. Up to `_MOST_PERIODS` steps get one each.

    Periods are shortest at the start, where rows of a high risk have their events, and at the end,
    where few rows are left and the steps are large.
    """
    counts = np.bincount(strata.codes, minlength=strata.size)
    codes = strata.codes
    width = int(np.clip(counts.max(), 1, _MOST_PERIODS))
    ranks = np.arange(len(codes)) - (np.cumsum(counts) - counts)[codes]
    graded = np.arccos(1 - 2 * (ranks + 0.5) / counts[codes]) / np.pi * width
    places = np.where(counts[codes] > width, graded.astype(np.intp), ranks)
    return Grouping(codes * width + places, strata.size * width)


def _totals_and_leads(steps: Array, strata: Grouping) -> tuple[Array, Array]:
    """Return each cause's hazard in each period, and its lead over the first cause there.

    The lead is how much more than half of that hazard has passed when the first cause's events
    come. Both arrays are (..., causes, strata, periods).
    """
    periods = _periods(strata)
    totals = periods.sum(steps)
    passed = np.cumsum(steps, axis=-1) - steps / 2
    passed -= periods.expand(np.cumsum(totals, axis=-1) - totals / 2)
    leads = periods.sum(passed * steps[..., :1, :]) / np.maximum(totals[..., :1, :], TINY)
    shape = (*steps.shape[:-1], strata.size, -1)
    return totals.reshape(shape), leads.reshape(shape)


def cumulative_incidence(steps: Array, strata: Grouping, relative: Array, levels: Array) -> Array:
    """Return the first cause's incidence after all (..., causes, times) steps of hazard.

    `strata` are those of the times. `relative` holds the (..., causes, rows) hazard ratios of the
    rows, and `levels` gives each row's stratum. Of those who are free of events, a step with a
    total hazard h takes 1 - exp(-h), shared by the causes' hazards. This is what R's survfit does,
    and it keeps every risk between 0 and 1.
    """
    batch = relative.shape[:-2]
    count = relative.shape[-1]
    if not steps.shape[-1]:
        return np.zeros((*batch, count))
    totals, leads = _totals_and_leads(steps, strata)
    risks = np.empty((*batch, count))
    for resample in np.ndindex(batch):
        for rows in batches(count, totals.shape[-1], _CELLS):
            ratios = relative[resample][:, rows, None]
            row_strata = levels[rows] if strata.size > 1 else slice(None)
            hazards = ratios * totals[resample][:, row_strata]
            total = np.maximum(hazards.sum(axis=0), TINY)
            # The period's events go less to the first cause where the others tend to come first.
            lead = (ratios * leads[resample][:, row_strata]).sum(axis=0)
            shares = np.minimum(hazards[0] / total * np.maximum(1 - lead, 0), 1)
            ended = -np.expm1(-np.cumsum(total, axis=-1))
            risks[resample][rows] = np.vecdot(shares, np.diff(ended, prepend=0))
    return risks
