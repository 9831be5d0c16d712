"""This module tests for correlation between rows that the fit's covariance does not allow for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._fit.grouping import Grouping
from predconf._fit.space import orthonormalize
from predconf._inference.resampling.shuffling import crossed

_SORTED = 0.06  # the share of steps that go against a sorted column, where blocks meet
_PIECES = 6  # sorted rows are cut into about this many stretches or more, to be detrended
_FEWEST_PAIRS = 5


class ResidualCorrelation(NamedTuple):
    """This is the evidence that residuals are correlated, and how much that would matter."""

    pvalue: float = 1.0
    #: The factor by which the variance of the test is too small.
    inflation: float = 1.0


def _trends(groups: Grouping, values: Array | None, bends: int) -> Array:
    """Return a line and `bends` curves in the groups' values, as (k, groups) orthonormal
    columns."""
    if values is None:
        return np.zeros((0, groups.size))
    order = np.argsort(values)
    ranks = np.empty(groups.size)
    ranks[order] = (np.cumsum(groups.counts[order]) - groups.counts[order] / 2) / len(groups.codes)
    shapes = [np.ones(groups.size), values - values.mean(), ranks, ranks**2][: 2 + bends]
    roots = np.sqrt(groups.counts)
    basis = np.array(shapes) * roots
    return orthonormalize(basis, 1e-7 * np.linalg.norm(basis, axis=1))[0][1:] / roots


def _upper_tail(ratio: float, df: float) -> float:
    """Return the upper tail of a chi-square over its df, by Wilson and Hilferty's cube root."""
    return float(special.ndtr((1 - 2 / (9 * df) - max(ratio, 0) ** (1 / 3)) * np.sqrt(4.5 * df)))


def both_within(
    pair: Sequence[Array], groups: Grouping, values: Array | None
) -> ResidualCorrelation:
    """Test whether both of two (classes, observations) residuals correlate within the groups.

    Where the groups are `values` of a number, a trend in it does not count: that number is then
    another measurement, which may well follow both.
    """
    trends = _trends(groups, values, groups.size // 6)
    cells = pair[0].size
    pairs = len(pair[0]) * float(groups.counts @ (groups.counts - 1.0))
    pvalue = 0.0
    inflation = pairs / cells
    for residuals in pair:
        sums = groups.sum(residuals)
        sums -= sums @ trends.T @ (trends * groups.counts)
        excess = np.sum(sums**2) / (np.sum(residuals**2) + 1e-300) - 1
        ratio = 1 + excess * np.sqrt(1 + cells / pairs)
        pvalue = max(pvalue, _upper_tail(ratio, cells**2 / (pairs + cells)))
        if pvalue > 0.5:
            return ResidualCorrelation(pvalue)
        inflation *= excess * cells / pairs
    return ResidualCorrelation(pvalue, 1 + inflation)


def products_within(
    terms: Array, groups: Grouping, values: Array | None, known: Grouping | None
) -> ResidualCorrelation:
    """Test whether the terms of the score correlate within groups, as with a random slope.

    The `known` groups are those that the fit's covariance already allows for, so pairs of rows
    that share one do not count.
    """
    trends = _trends(groups, values, 2)
    if len(trends):
        terms = terms - groups.expand(groups.sum(terms) @ trends.T @ trends)
    cells = terms
    owners = groups
    if known is not None:
        both = crossed(groups, known)
        assert both is not None
        cells = both.sum(terms)
        owners = Grouping(np.zeros(both.size, np.intp), groups.size)
        owners.codes[both.codes] = groups.codes
    squares = cells**2
    group_squares = owners.sum(squares)
    excess = np.sum(groups.sum(terms) ** 2) - group_squares.sum()
    variance = group_squares @ group_squares - squares @ squares
    if variance <= 1e-9 * (group_squares @ group_squares):
        return ResidualCorrelation()
    allowed = (
        group_squares.sum()
        if known is None
        else max(np.sum(known.sum(terms) ** 2), group_squares.sum())
    )
    df = group_squares.sum() ** 2 / (group_squares @ group_squares)
    return ResidualCorrelation(
        _upper_tail(1 + excess / np.sqrt(variance * df), df), 1 + excess / allowed
    )


def _without_sorting(residuals: Array, columns: Sequence[Array]) -> Array:
    """Detrend each stretch of the rows, if they are sorted by one of the columns.

    Sorting makes neighbours alike, but only by slow trends. A series stays alike without those.
    """
    count = residuals.shape[1]
    cuts = np.zeros(count - 1, bool)
    for column in columns:
        rises, falls = column[1:] > column[:-1], column[1:] < column[:-1]
        against = min(rises, falls, key=np.count_nonzero)
        if np.count_nonzero(against) <= _SORTED * len(cuts):
            changes = rises | falls
            cuts |= changes if changes.mean() <= 3 * _SORTED else against
            cuts[count // _PIECES :: count // _PIECES + 1] = True
    if not cuts.any():
        return residuals
    pieces = Grouping.of(np.append(0, np.cumsum(cuts)))
    place = np.arange(count) - pieces.expand(pieces.mean(np.arange(count, dtype=float)))
    slopes = pieces.sum(residuals * place) / np.maximum(pieces.sum(place**2), 1e-9)
    return residuals - pieces.expand(pieces.mean(residuals)) - pieces.expand(slopes) * place


def neighbours(
    pair: Sequence[Array], order: Array | slice, columns: Sequence[Array], known: Grouping | None
) -> ResidualCorrelation:
    """Test both residuals for autocorrelation at lag 1 in this order, outside `known` groups.

    `columns` are those that the rows may merely be sorted by.
    """
    apart = slice(None) if known is None else np.diff(known.codes[order]) != 0
    outcome, prediction = (residuals[:, order] for residuals in pair)
    count = outcome[0, 1:][apart].size
    if count < _FEWEST_PAIRS:
        return ResidualCorrelation()
    correlations = []
    prediction = _without_sorting(prediction, [column[order] for column in columns])
    for residuals in (outcome, prediction):
        before, after = residuals[:, :-1][:, apart], residuals[:, 1:][:, apart]
        # The last and the first row of each group may differ from the rest, as December does.
        before, after = (side - side.mean(axis=1, keepdims=True) for side in (before, after))
        size = np.sqrt(np.vdot(before, before) * np.vdot(after, after))
        correlations.append(np.vdot(before, after) / (size + 1e-300))
    z = min(correlations) * np.sqrt(count * max(len(outcome) - 1, 1))
    return ResidualCorrelation(float(special.ndtr(-z)), 1 + 2 * correlations[0] * correlations[1])
