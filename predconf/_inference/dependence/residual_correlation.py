"""Evidence that rows are alike in a way that the fit's covariance does not allow for."""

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
_PIECES = 6
_FEWEST_PAIRS = 5


class ResidualCorrelation(NamedTuple):
    pvalue: float = 1.0
    #: The factor by which the variance of the test is too small.
    inflation: float = 1.0


def _trends(groups: Grouping, values: Array | None, bends: int) -> Array:
    """(k, groups), orthonormal over the rows: a line in the groups' values, and some bends."""
    if values is None:
        return np.zeros((0, groups.size))
    order, ranks = np.argsort(values), np.empty(groups.size)
    ranks[order] = (np.cumsum(groups.counts[order]) - groups.counts[order] / 2) / len(groups.codes)
    shapes = [np.ones(groups.size), values - values.mean(), ranks, ranks**2][: 2 + bends]
    roots = np.sqrt(groups.counts)
    basis = np.array(shapes) * roots
    return orthonormalize(basis, 1e-7 * np.linalg.norm(basis, axis=1))[0][1:] / roots


def _upper_tail(ratio: float, df: float) -> float:
    """Of a chi-square over its degrees of freedom, whose cube root is near normal."""
    return float(special.ndtr((1 - 2 / (9 * df) - max(ratio, 0) ** (1 / 3)) * np.sqrt(4.5 * df)))


def both_within(
    pair: Sequence[Array], groups: Grouping, values: Array | None
) -> ResidualCorrelation:
    """Of two (classes, observations) residuals, which must both be alike within the groups.

    Where the groups are `values` of a number, a trend in it does not count: that number is then
    another measurement, which may well follow both.
    """
    trends, cells = _trends(groups, values, groups.size // 6), pair[0].size
    pairs = len(pair[0]) * float(groups.counts @ (groups.counts - 1.0))
    pvalue, inflation = 0.0, pairs / cells
    for residuals in pair:
        sums = groups.sum(residuals)
        sums -= sums @ trends.T @ (trends * groups.counts)
        excess = np.sum(sums**2) / (np.sum(residuals**2) + 1e-300) - 1
        ratio = 1 + excess * np.sqrt(1 + cells / pairs)
        if (pvalue := max(pvalue, _upper_tail(ratio, cells**2 / (pairs + cells)))) > 0.5:
            return ResidualCorrelation(pvalue)
        inflation *= excess * cells / pairs
    return ResidualCorrelation(pvalue, 1 + inflation)


def products_within(
    terms: Array, groups: Grouping, values: Array | None, known: Grouping | None
) -> ResidualCorrelation:
    """Of the terms that the test sums, as with a slope that differs between the groups.

    Pairs of rows that share a `known` group do not count, since the test allows for them.
    """
    trends = _trends(groups, values, 2)
    if len(trends):
        terms = terms - groups.expand(groups.sum(terms) @ trends.T @ trends)
    cells, owners = terms, groups
    if known is not None:
        both = crossed(groups, known)
        assert both is not None
        cells, owners = both.sum(terms), Grouping(np.zeros(both.size, np.intp), groups.size)
        owners.codes[both.codes] = groups.codes
    squares = cells**2
    own = owners.sum(squares)
    excess, variance = np.sum(groups.sum(terms) ** 2) - own.sum(), own @ own - squares @ squares
    if variance <= 1e-9 * (own @ own):
        return ResidualCorrelation()
    allowed = own.sum() if known is None else max(np.sum(known.sum(terms) ** 2), own.sum())
    df = own.sum() ** 2 / (own @ own)
    return ResidualCorrelation(
        _upper_tail(1 + excess / np.sqrt(variance * df), df), 1 + excess / allowed
    )


def _without_sorting(residuals: Array, columns: Sequence[Array]) -> Array:
    """Less a line in each stretch of the rows, if they are sorted by one of the columns.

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
    """Of each observation and the next in this order, where they share no `known` group.

    `columns` are those that the rows may merely be sorted by.
    """
    apart = slice(None) if known is None else np.diff(known.codes[order]) != 0
    outcome, prediction = (x[:, order] for x in pair)
    if (count := outcome[0, 1:][apart].size) < _FEWEST_PAIRS:
        return ResidualCorrelation()
    correlations = []
    for residuals in (outcome, _without_sorting(prediction, [x[order] for x in columns])):
        before, after = residuals[:, :-1][:, apart], residuals[:, 1:][:, apart]
        # The last and the first row of each group may differ from the rest, as December does.
        before, after = (x - x.mean(axis=1, keepdims=True) for x in (before, after))
        size = np.sqrt(np.vdot(before, before) * np.vdot(after, after))
        correlations.append(np.vdot(before, after) / (size + 1e-300))
    z = min(correlations) * np.sqrt(count * max(len(outcome) - 1, 1))
    return ResidualCorrelation(float(special.ndtr(-z)), 1 + 2 * correlations[0] * correlations[1])
