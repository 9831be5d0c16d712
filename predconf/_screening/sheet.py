"""The numbers of a screen as they are filled in, and their corrections."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._inference.estimates.pvalues import one_sided
from predconf._inference.resampling.engine import family_wise, resampled_pvalue
from predconf._inference.screening import Tally
from predconf._inference.tfce import Clusters
from predconf._model.options import FitOptions

NUMBERS = ["nobs", "delta", "partial_corr", "statistic", "pvalue"]
NO_SIGN = "A prediction of several columns has no sign, so drop alternative=."
LEAK, SEPARATION = "reproduces the outcome; did it leak?", "separates the outcome"


@dataclass(frozen=True)
class Testing:
    """How the columns are to be tested."""

    alternative: str
    count: int
    seed: int
    clusters: Clusters | None
    missing: str

    def by_missing_rows(self, gaps: Array, notes: Array) -> Iterator[tuple[Array, Array]]:
        """The places of the columns that have the same rows, and those rows."""
        if gaps.any() and self.missing == "raise":
            raise PredconfError('Some columns have missing values. Use missing="drop".')
        if not gaps.any():
            places = np.flatnonzero(notes == "")
            return iter([(places, ~gaps[0])] if len(places) else [])
        alike = defaultdict(list)
        for place in np.flatnonzero(notes == ""):
            alike[np.packbits(gaps[place]).tobytes()].append(place)
        return ((np.array(places), ~gaps[places[0]]) for places in alike.values())


class ScreenScores:
    """For some of the columns. `tally` is of those that are `permuted`."""

    def __init__(self, notes: Sequence[str]) -> None:
        self.numbers, self.notes = (
            np.full((len(notes), len(NUMBERS)), np.nan),
            np.array(notes, dtype=object),
        )
        self.permuted = np.zeros(len(notes), bool)
        self.tally: Tally | None = None

    @property
    def tested(self) -> Array:
        return ~np.isnan(self.numbers[:, -1])

    def sided(self, testing: Testing, options: FitOptions) -> ScreenScores:
        """Turn its two-sided p-values to the alternative. Those of the fold test are already."""
        if not options.prediction_kind.out_of_fold and testing.alternative != "two-sided":
            signs = self.numbers[:, NUMBERS.index("partial_corr")]
            if np.isnan(signs[self.tested]).any():
                raise PredconfError(NO_SIGN)
            self.numbers[:, -1] = one_sided(self.numbers[:, -1], signs, testing.alternative)
        return self


def table_of(sheets: Sequence[ScreenScores], names: pd.Index, testing: Testing) -> pd.DataFrame:
    frame = pd.DataFrame(np.vstack([x.numbers for x in sheets]), names, NUMBERS)
    frame["note"] = np.concatenate([x.notes for x in sheets])
    if not testing.count:
        return frame
    rows, tallies = (
        np.concatenate([x.permuted for x in sheets]),
        [x.tally for x in sheets if x.tally],
    )
    columns = ["pvalue_perm", "pvalue_fwer", *(["tfce", "pvalue_tfce"] if testing.clusters else [])]
    found = np.full((len(columns), len(frame)), np.nan)
    if tallies:
        observed, largest = (
            np.concatenate([x.observed for x in tallies]),
            np.max([x.largest for x in tallies], 0),
        )
        alone = resampled_pvalue(np.concatenate([x.reached for x in tallies]), testing.count)
        found[:2, rows] = (
            alone,
            np.max([alone, *(family_wise(observed, x) for x in largest)], axis=0),
        )
        if (scores := tallies[0].enhanced) is not None and (
            maxima := tallies[0].largest_enhanced
        ) is not None:
            found[2:, rows] = scores, np.max([family_wise(scores, x) for x in maxima], axis=0)
    frame[columns] = found.T
    at_odds = (frame["pvalue"] < 1e-4) & (frame["pvalue_perm"] > max(0.01, 5 / testing.count))
    frame.loc[(at_odds & (frame["note"] == "")).to_numpy(), "note"] = (
        "outliers or unequal variance: trust the permutation p-values"
    )
    return frame
