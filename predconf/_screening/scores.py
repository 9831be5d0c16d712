"""This module collects the numbers of a screen, and turns permutation counts into p-values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._core.conclusion import ALPHA
from predconf._fit.baseline import CACHED_CELLS, Baseline, batches
from predconf._inference.estimates.pvalues import one_sided
from predconf._inference.resampling.engine import family_wise, resampled_pvalue
from predconf._inference.robust_batch import RobustSlopes
from predconf._inference.screening import Tally
from predconf._inference.tfce import Clusters
from predconf._model.options import FitOptions

NUMBERS = ["nobs", "delta", "partial_corr", "statistic", "pvalue"]
#: These hold the HC3 test of each significant column whose classical standard error is too small.
ROBUST = ["robust_statistic", "robust_pvalue"]
NO_SIGN = "A prediction of several columns has no sign, so drop alternative=."
LEAK = "reproduces the outcome; did it leak?"
SEPARATION = "separates the outcome"


@dataclass(frozen=True)
class Testing:
    """These settings say how the columns are tested. `count` is the number of permutations."""

    alternative: str
    count: int
    seed: int
    clusters: Clusters | None  # which columns are neighbours, for cluster enhancement (TFCE)
    missing: str
    #: Whether HC3 tests get Satterthwaite's degrees of freedom, as those of a correction do.
    far_tail: bool = False

    def by_missing_rows(self, is_missing: Array, notes: Array) -> Iterator[tuple[Array, Array]]:
        """Group the columns by their missing values, and give their positions and usable rows."""
        if is_missing.any() and self.missing == "raise":
            raise PredconfError('Some columns have missing values. Use missing="drop".')
        if not is_missing.any():
            positions = np.flatnonzero(notes == "")
            return iter([(positions, ~is_missing[0])] if len(positions) else [])
        alike = defaultdict(list)
        for position in np.flatnonzero(notes == ""):
            alike[np.packbits(is_missing[position]).tobytes()].append(position)
        return ((np.array(positions), ~is_missing[positions[0]]) for positions in alike.values())


class ScreenScores:
    """This collects `NUMBERS` and a note for each of some columns, as they are tested.

    `tally` holds the permutation counts of the columns that `permuted` marks.
    """

    def __init__(self, notes: Sequence[str]) -> None:
        self.numbers = np.full((len(notes), len(NUMBERS)), np.nan)
        self.robust = np.full((len(notes), len(ROBUST)), np.nan)
        self.notes = np.array(notes, dtype=object)
        self.permuted = np.zeros(len(notes), bool)
        self.tally: Tally | None = None

    @property
    def tested(self) -> Array:
        return ~np.isnan(self.numbers[:, -1])

    def add_robust(
        self, positions: Array, baseline: Baseline, outcomes: Array, predictions: Array
    ) -> None:
        """Give these least-squares columns their HC3 tests, where they need them.

        The residuals are those of `RobustSlopes`. Only a column that may be significant is checked.
        """
        chosen = np.flatnonzero(self.numbers[positions, -1] <= 2 * ALPHA)
        for part in batches(len(chosen), outcomes.shape[1], CACHED_CELLS):
            some = chosen[part]
            residual_pair = (
                side[some] if len(side) > 1 else side for side in (outcomes, predictions)
            )
            slopes = RobustSlopes(baseline, *residual_pair)
            needed = slopes.are_needed()
            self.robust[positions[some[needed]]] = np.transpose(slopes.tests())[needed]

    def sided(self, testing: Testing, options: FitOptions) -> ScreenScores:
        """Convert two-sided p-values to the alternative. The fold test is one-sided already."""
        if not options.prediction_kind.out_of_fold and testing.alternative != "two-sided":
            signs = self.numbers[:, NUMBERS.index("partial_corr")]
            if np.isnan(signs[self.tested]).any():
                raise PredconfError(NO_SIGN)
            self.numbers[:, -1] = one_sided(self.numbers[:, -1], signs, testing.alternative)
            self.robust[:, -1] = one_sided(self.robust[:, -1], signs, testing.alternative)
        return self


def table_of(outputs: Sequence[ScreenScores], names: pd.Index, testing: Testing) -> pd.DataFrame:
    """Join the batches into one table, with permutation p-values (Westfall and Young's max-T)."""
    frame = pd.DataFrame(np.vstack([batch.numbers for batch in outputs]), names, NUMBERS)
    frame["note"] = np.concatenate([batch.notes for batch in outputs])
    robust = dict(zip(ROBUST, np.vstack([batch.robust for batch in outputs]).T, strict=True))
    if not testing.count:
        return frame.assign(**robust)
    rows = np.concatenate([batch.permuted for batch in outputs])
    tallies = [batch.tally for batch in outputs if batch.tally]
    columns = ["pvalue_perm", "pvalue_fwer", *(["tfce", "pvalue_tfce"] if testing.clusters else [])]
    found = np.full((len(columns), len(frame)), np.nan)
    if tallies:
        observed = np.concatenate([tally.observed for tally in tallies])
        largest = np.max([tally.largest for tally in tallies], 0)
        alone = resampled_pvalue(
            np.concatenate([tally.reached for tally in tallies]), testing.count
        )
        found[0, rows] = alone
        found[1, rows] = np.max([alone, *(family_wise(observed, null) for null in largest)], axis=0)
        scores = tallies[0].enhanced
        maxima = tallies[0].largest_enhanced
        if scores is not None and maxima is not None:
            found[2, rows] = scores
            found[3, rows] = np.max([family_wise(scores, null) for null in maxima], axis=0)
    frame[columns] = found.T
    at_odds = (frame["pvalue"] < 1e-4) & (frame["pvalue_perm"] > max(0.01, 5 / testing.count))
    frame.loc[(at_odds & (frame["note"] == "")).to_numpy(), "note"] = (
        "outliers or unequal variance: trust the permutation p-values"
    )
    return frame.assign(**robust)
