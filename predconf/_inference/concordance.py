"""The share of pairs that a score puts in the right order: the AUC, and concordance."""

from __future__ import annotations

import numpy as np

from predconf._base import Array

# Scores this close, beside their range, differ by rounding alone.
_TIED = 1e-10
_STEPS = 2**16 - 1


def _first_of_run(totals: Array, starts: Array) -> Array:
    """Rising (..., n) totals, each replaced by that at the start of its run."""
    return np.maximum.accumulate(totals * starts, axis=-1)


def _take(values: Array, order: Array) -> Array:
    if values.ndim == 1:
        return values[order]
    if len(order) == 1:
        return values.take(order[0], axis=-1)
    taken = np.empty(order.shape, values.dtype)
    for row, places, out in zip(np.broadcast_to(values, order.shape), order, taken, strict=True):
        row.take(places, out=out, mode="clip")
    return taken


def _sorted(scores: Array) -> tuple[Array, Array]:
    """The order of each row of scores, and the scores in it.

    A radix sort of rounded scores leaves a merge sort little to do. Together they are the faster.
    """
    low, high = scores.min(axis=-1, keepdims=True), scores.max(axis=-1, keepdims=True)
    with np.errstate(all="ignore"):  # whatever a score rounds to, the second sort puts it right
        rounded = ((scores - low) * (_STEPS / (high - low))).astype(np.uint16)
    rough = np.argsort(rounded, axis=-1, kind="stable")
    order = _take(rough, np.argsort(_take(scores, rough), axis=-1, kind="stable"))
    return order, _take(scores, order)


def ordered_pairs(
    scores: Array, ranks: Array, upper: Array, lower: Array, strata: Array | None = None
) -> tuple[Array, Array]:
    """Over pairs in one stratum where i has a higher rank than j, weighted upper[i] * lower[j]:
    the sum of those where i has the higher score, with a half for ties, and the sum of all.

    Scores and weights may be (batch, n). Each bit of the ranks costs one pass over the rows.
    """
    scores = np.atleast_2d(scores)
    bits = max(int(ranks.max()).bit_length(), 1)
    keys = ranks if strata is None else strata.astype(np.int64) << bits | ranks
    order, ordered = _sorted(scores)
    steps = np.diff(ordered, prepend=-np.inf) > _TIED * (ordered[:, -1:] - ordered[:, :1])
    size = max(len(np.atleast_2d(x)) for x in (scores, upper, lower))
    order, places = (
        np.broadcast_to(x, (size, x.shape[1])) for x in (order, np.cumsum(steps, axis=-1))
    )
    right, total = np.zeros((2, size))
    split = None if strata is None else strata[order]
    for bit in reversed(range(bits)):
        if split is not None:
            moves = np.argsort(split, axis=-1, kind="stable")
            order, places = (np.take_along_axis(x, moves, -1) for x in (order, places))
        sorted_keys = keys[order]
        split = (sorted_keys >> bit & 1).astype(bool)
        new_group = np.diff(sorted_keys >> bit + 1, prepend=-1) != 0
        new_run = new_group | (np.diff(places, prepend=-1) != 0)
        high, low = _take(upper, order) * split, _take(lower, order) * ~split
        upto = np.cumsum(low, axis=-1)
        before, after = upto - low, upto[:, -1:] - upto
        start, below = _first_of_run(before, new_group), _first_of_run(before, new_run)
        # The same totals from the other end give what lies up to the end of each group and run.
        end, level = (
            upto[:, -1:] - _first_of_run(after[:, ::-1], np.roll(x, -1, -1)[:, ::-1])[:, ::-1]
            for x in (new_group, new_run)
        )
        right += np.vecdot(high, (below + level) / 2 - start)
        total += np.vecdot(high, end - start)
    return right, total


def area_under_curve(scores: Array, cases: Array, controls: Array) -> Array:
    """Each row may weigh as both a case and a control, as grouped or censored rows do."""
    scores = np.atleast_2d(scores)
    order, ordered = _sorted(scores)
    new = np.diff(ordered, prepend=-np.inf) > _TIED * (ordered[:, -1:] - ordered[:, :1])
    high, low = (_take(x, order) for x in (cases, controls))
    upto = np.cumsum(low, axis=-1)
    if new.all():
        middle = upto - low / 2
    else:
        after = _first_of_run((upto[:, -1:] - upto)[:, ::-1], np.roll(new, -1, -1)[:, ::-1])
        middle = (_first_of_run(upto - low, new) + upto[:, -1:] - after[:, ::-1]) / 2
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.vecdot(high, middle) / (high.sum(axis=-1) * upto[:, -1])
