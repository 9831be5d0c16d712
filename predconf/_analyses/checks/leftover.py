"""Structure of any shape in the confounds, found by comparing neighbouring rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from predconf._analyses.checks import extensions
from predconf._analyses.checks.confounds import Confound
from predconf._analyses.checks.prescreen import Sums
from predconf._base import Array
from predconf._core.findings import Verdict, found
from predconf._fit.grouping import Grouping
from predconf._inference.checks import CRITICAL_Z, Leftover
from predconf._inference.neighbours import (
    NEAREST,
    Nearest,
    Neighbourhood,
    SameCell,
    shares_in_products,
)
from predconf._model.nested_fits import NestedFits

_MOST_DIMENSIONS = 5
_MOST_LEVELS = 5  # a factor with more would leave too few rows to be close within each
_MOST_FOR_NEAREST = 5_000
_MOST_CELLS = 4_096
_TESTS = 2  # makes the check stricter, so that all of them together rarely flag a right model
_HINT, _SURE = 0.15, 0.001
_REACH = 1.5  # neighbours show only a part of a shape
_CURED = 0.01  # a remedy must leave no more evidence than this p-value


def _coordinates(confound: Confound) -> Array:
    if not confound.numeric:
        return 2.0 * (confound.levels.codes == np.arange(confound.levels.size)[:, None])
    values = confound.values.to_numpy()
    ranks = np.searchsorted(confound.sample, values) + np.searchsorted(
        confound.sample, values, "right"
    )
    return ranks[None] / ranks.std()


def _neighbourhood(
    confounds: Sequence[Confound], groups: Grouping | None, sums: Sums
) -> Neighbourhood:
    nobs = confounds[0].design.nobs
    if nobs <= _MOST_FOR_NEAREST and any(x.distinct > nobs / NEAREST / 4 for x in confounds):
        points = np.vstack([_coordinates(confound) for confound in confounds]).T
        # Ties are broken at random, with draws that go to the rows by their values. By position,
        # the order of the rows would matter.
        order = np.lexsort([points.sum(axis=1).astype("f4"), *sums.residuals.round(3)])
        jitter = np.empty(points.shape)
        jitter[order] = np.random.default_rng(_MOST_CELLS).random(points.shape) * 1e-6
        return Nearest(points + jitter, groups)
    cells, size, room = np.zeros(nobs, np.intp), 1, min(nobs / NEAREST, _MOST_CELLS)
    for place, confound in enumerate(sorted(confounds, key=lambda x: x.bins.size)):
        bins = confound.bins
        count = max(int((room / size) ** (1 / (len(confounds) - place))), 2)
        if confound.numeric and count < bins.size:
            codes = (confound.bin_ranks * count).astype(np.intp).clip(max=count - 1)[bins.codes]
        else:
            codes, count = bins.codes, bins.size
        cells, size = codes if size == 1 else cells * count + codes, size * count
    return SameCell(Grouping(cells, size), groups)


def _most_relevant(sums: Sums, confounds: list[Confound]) -> list[Confound]:
    """With many confounds no rows are close. Those are kept along which the prediction's residual
    follows a product or changes most in size, which is a choice that the outcome has no part in."""
    if len(confounds) <= _MOST_DIMENSIONS:
        return confounds
    squares = (sums.residuals[sums.rows_per_obs :] ** 2).sum(axis=0)
    squares -= squares.mean()
    changes = np.array(
        [np.mean(x.bins.sum(squares) ** 2 / np.maximum(x.bins.counts, 1)) for x in confounds]
    )
    shares = np.zeros(len(confounds))
    if len(squares) <= _MOST_FOR_NEAREST:
        ranks = np.array([x.bin_ranks[x.bins.codes] for x in confounds])
        leading = sums.residuals[sums.rows_per_obs :][:1]
        shares = shares_in_products(ranks, leading, changes)
    order = np.lexsort([changes, shares])
    return [confounds[place] for place in sorted(order[-_MOST_DIMENSIONS:])]


class _Comparison:
    def __init__(self, fits: NestedFits, sums: Sums) -> None:
        self.fits, self.sums, self.checks = fits, sums, sums.checks
        self.pair = self.checks.outcome, self.checks.prediction
        # Rows of one group or one block of time are alike whatever the confounds' shape.
        self._units = None
        if fits.options.time or fits.options.crossed_groups:
            units = fits.dependence.widest
            self._units = Grouping(units.codes[:: sums.rows_per_obs], units.size)

    def among(
        self, confounds: Sequence[Confound], pair: tuple[Array, Array] | None = None
    ) -> Leftover:
        near = _neighbourhood(confounds, self._units or self.fits.options.groups, self.sums)
        near.units = self._units
        checks, pair = self.checks, pair or self.pair
        before = float(pair[0] @ pair[1] / np.sqrt(checks.df))
        outcome, prediction = (
            checks.for_pooling(x).reshape(-1, checks.rows_per_obs).T for x in pair
        )
        return near.leftover(outcome, prediction, checks.df, before)

    def may_decide(self, confounds: Sequence[Confound], leftover: Leftover) -> bool:
        """Where the prediction surely follows a shape, a hint that the outcome does so too is
        enough, if the finding hangs on it."""
        z = abs(leftover.before)
        if leftover.pvalue > _HINT or not z > CRITICAL_Z > z - _REACH * leftover.move:
            return False
        return self.among(confounds, (self.checks.prediction,) * 2).pvalue < _SURE

    def involved(self, confounds: list[Confound], leftover: Leftover) -> list[Confound]:
        """Without an idle confound, neighbours are closer in the others and no less alike."""
        while len(confounds) > 1:
            fewer = [[x for x in confounds if x is not gone] for gone in confounds]
            shifts = [self.among(x).shift * np.sign(leftover.shift) for x in fewer]
            if max(shifts) < 0.8 * abs(leftover.shift):
                break
            confounds = fewer[int(np.argmax(shifts))]
        return confounds

    def remedy(self, confounds: list[Confound], leftover: Leftover) -> dict[str, str]:
        """The first term that leaves neighbours no more alike than chance."""
        outcome, checks = self.fits.outcome, self.checks
        if len(confounds) > 2:
            # A smooth surface is not advised. It can hide a shape from this check, and leave
            # enough of it to keep the test significant.
            candidates = [extensions.full_product(confounds)]
        elif len(confounds) == 2:
            candidates = extensions.interactions(confounds)
        else:
            candidates = extensions.curves(confounds[0])
            if confounds[0].numeric:
                candidates.insert(0, extensions.step(confounds[0], checks))
        for extension in candidates:
            if extension.is_affordable(len(outcome.observed), outcome.rows_per_obs):
                left = self.among(confounds, checks.without(outcome.stack(extension.columns())))
                if left.pvalue > _CURED and left.shift / leftover.shift < 0.3:
                    return {"formula": extension.formula()}
        return {}


def any_shape(fits: NestedFits, sums: Sums, confounds: Sequence[Confound]) -> Verdict:
    usable = [x for x in confounds if x.numeric or x.distinct <= _MOST_LEVELS]
    if not usable or fits.design.nobs < 4 * NEAREST:
        return Verdict()
    comparison, usable = _Comparison(fits, sums), _most_relevant(sums, usable)
    leftover = comparison.among(usable)
    if not leftover.threatens(_TESTS):
        if not comparison.may_decide(usable, leftover):
            return Verdict(leftover.pvalue)
        values = {"before": leftover.before, "after": leftover.after, "move": leftover.move}
        finding = found("faint_shape", names=[x.name for x in usable], remedy={}, **values)
        return Verdict(leftover.pvalue, True, finding)
    involved = comparison.involved(usable, leftover)
    closer = comparison.among(involved)
    remedy = comparison.remedy(involved, closer)
    if not remedy and involved != usable and (remedy := comparison.remedy(usable, leftover)):
        involved, closer = usable, leftover
    change = {"before": closer.before, "after": closer.after}
    change["move"] = max(leftover.move, closer.move)
    finding = found("leftover", names=[x.name for x in involved], remedy=remedy, **change)
    return Verdict(leftover.pvalue, True, finding)
