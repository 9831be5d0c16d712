"""This module computes the AUC and concordance: the share of pairs in the right order.

A "score" here is a predicted value that orders the rows, and not a likelihood's derivative.
"""

from __future__ import annotations

import numpy as np

from predconf._base import Array

# Scores this close, relative to their range, differ by rounding alone.
_TIED = 1e-10
_RANK_BINS = 16


def _first_of_run(totals: Array, starts: Array) -> Array:
    """Replace each of some rising (..., n) totals by the one at the start of its run."""
    return np.maximum.accumulate(totals * starts, axis=-1)


def _take(values: Array, order: Array) -> Array:
    """Reorder each row of `values` by the matching row of `order`."""
    if values.ndim == 1:
        return values[order]
    return np.take_along_axis(values, order, axis=-1)


def binned(scores: Array, bins: int | None) -> Array:
    """Replace each row of scores by the numbers of equal bins over its range, unless `bins` is
    None.

    The functions below count the pairs of binned scores in a table, with no sort. That is many
    times faster and not exact, so it is for bootstrap resamples alone.
    """
    if bins is None:
        return scores
    low, high = scores.min(axis=-1, keepdims=True), scores.max(axis=-1, keepdims=True)
    with np.errstate(all="ignore"):
        scaled = scores - low
        scaled *= np.where(high > low, (bins - 1) / (high - low), 0)
        return scaled.astype(np.uint16)


def _tables(cells: Array, weights: Array, size: int) -> Array:
    """Return the (batch, size) total weight in each cell. Either argument may be a batch."""
    cells, weights = np.broadcast_arrays(cells, weights)
    tables = np.empty((len(cells), size))
    for table, row, row_weights in zip(tables, cells, weights, strict=True):
        table[:] = np.bincount(row, row_weights, size)
    return tables


def _binned_pairs(bins: Array, ranks: Array, upper: Array, lower: Array) -> tuple[Array, Array]:
    """Approximate `ordered_pairs` for binned scores, by binning the ranks too.

    A row counts as below a whole bin of ranks once it is below that bin's middle.
    """
    places = ranks.max() - ranks
    size = int(bins.max()) + 1
    width = places.max() // _RANK_BINS + 1
    high, low = (
        _tables(rows * size + bins, weights, (_RANK_BINS + 1) * size).reshape(
            -1, _RANK_BINS + 1, size
        )
        for rows, weights in ((places // width, upper), ((places + width // 2) // width, lower))
    )
    # For each bin of the upper rows, the lower rows of all later bins.
    later = np.triu(np.ones((_RANK_BINS + 1,) * 2), 1) @ low
    upto = np.cumsum(later, axis=-1)
    right = np.vecdot(high, upto) - np.vecdot(high, later) / 2
    return right.sum(axis=-1), np.vecdot(high.sum(axis=-1), upto[..., -1])


def _sorted(scores: Array) -> tuple[Array, Array]:
    """Return the order of each row of scores, and the scores in that order."""
    order = np.argsort(scores, axis=-1)
    return order, _take(scores, order)


def ordered_pairs(
    scores: Array, ranks: Array, upper: Array, lower: Array, strata: Array | None = None
) -> tuple[Array, Array]:
    """Return the weight of the concordant pairs, with a half for ties, and that of all pairs.

    A pair is two rows of one stratum where i has a higher rank than j. Its weight is upper[i] *
    lower[j], and it is concordant if i has the higher score. Scores and weights may be (batch, n).
    Each bit of the ranks costs one pass over the rows.
    """
    scores = np.atleast_2d(scores)
    if scores.dtype == np.uint16 and strata is None:
        return _binned_pairs(scores, ranks, upper, lower)
    scores = scores.astype(float, copy=False)
    bits = max(int(ranks.max()).bit_length(), 1)
    keys = ranks if strata is None else strata.astype(np.int64) << bits | ranks
    order, ordered = _sorted(scores)
    steps = np.diff(ordered, prepend=-np.inf) > _TIED * (ordered[:, -1:] - ordered[:, :1])
    size = max(len(np.atleast_2d(values)) for values in (scores, upper, lower))
    order = np.broadcast_to(order, (size, order.shape[1]))
    places = np.broadcast_to(np.cumsum(steps, axis=-1), order.shape)
    right, total = np.zeros((2, size))
    split = None if strata is None else strata[order]
    for bit in reversed(range(bits)):
        if split is not None:
            moves = np.argsort(split, axis=-1, kind="stable")
            order = np.take_along_axis(order, moves, -1)
            places = np.take_along_axis(places, moves, -1)
        sorted_keys = keys[order]
        split = (sorted_keys >> bit & 1).astype(bool)
        new_group = np.diff(sorted_keys >> bit + 1, prepend=-1) != 0
        new_run = new_group | (np.diff(places, prepend=-1) != 0)
        high, low = _take(upper, order) * split, _take(lower, order) * ~split
        upto = np.cumsum(low, axis=-1)
        before, after = upto - low, upto[:, -1:] - upto
        start = _first_of_run(before, new_group)
        below = _first_of_run(before, new_run)
        # The same totals from the other end give what lies up to the end of each group and run.
        end, level = (
            upto[:, -1:] - _first_of_run(after[:, ::-1], np.roll(new, -1, -1)[:, ::-1])[:, ::-1]
            for new in (new_group, new_run)
        )
        right += np.vecdot(high, (below + level) / 2 - start)
        total += np.vecdot(high, end - start)
    return right, total


def _weight_below(ordered: Array, weights: Array) -> Array:
    """Return, for each sorted score, the weight of the lower ones plus half that of its ties."""
    new = np.diff(ordered, prepend=-np.inf) > _TIED * (ordered[:, -1:] - ordered[:, :1])
    upto = np.cumsum(weights, axis=-1)
    if new.all():
        return upto - weights / 2
    after = _first_of_run((upto[:, -1:] - upto)[:, ::-1], np.roll(new, -1, -1)[:, ::-1])
    return (_first_of_run(upto - weights, new) + upto[:, -1:] - after[:, ::-1]) / 2


def _area(cases: Array, controls: Array, below: Array) -> Array:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.vecdot(cases, below) / (cases.sum(axis=-1) * controls.sum(axis=-1))


def area_under_curve(scores: Array, cases: Array, controls: Array) -> Array:
    """Return the AUC. A row may weigh as both case and control, as grouped or censored rows do."""
    scores = np.atleast_2d(scores)
    if scores.dtype == np.uint16:
        bins = scores.astype(np.intp)
        size = int(scores.max()) + 1
        high, low = _tables(bins, cases, size), _tables(bins, controls, size)
        return _area(high, low, np.cumsum(low, axis=-1) - low / 2)
    order, ordered = _sorted(scores)
    high, low = _take(cases, order), _take(controls, order)
    return _area(high, low, _weight_below(ordered, low))


def binned_area(scores: Array, bins: int, is_case: Array, weights: Array) -> Array:
    """Return the AUC of binned scores, where each row is either a case or a control."""
    cells = np.add(np.atleast_2d(binned(scores, bins)), bins * is_case, dtype=np.intp)
    low, high = np.split(_tables(cells, weights, 2 * bins), 2, axis=-1)
    return _area(high, low, np.cumsum(low, axis=-1) - low / 2)


def area_influence(scores: Array, cases: Array, controls: Array) -> Array:
    """Return each row's contribution to the AUC's error, as in DeLong et al. (1988)."""
    order, ordered = _sorted(scores[None])
    parts = np.zeros(len(scores))
    for side, other, sign in ((cases, controls, 1), (controls, cases, -1)):
        below = np.empty(len(scores))
        below[order[0]] = _weight_below(ordered, other[order])[0] / other.sum()
        count = int(np.count_nonzero(side))
        share = side / side.sum()
        parts += sign * share * (below - share @ below) * np.sqrt(count / max(count - 1, 1))
    return parts
