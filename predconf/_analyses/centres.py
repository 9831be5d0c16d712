"""Each measure of the prediction in each centre, and its summary over the centres."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from predconf._analyses.by_group import compared_column, slope_in
from predconf._analyses.measures.calibration import (
    Recalibration,
    can_be_calibrated,
    recalibrations,
)
from predconf._analyses.measures.observed import Observed
from predconf._analyses.measures.sample import Sample, Settings
from predconf._analyses.participants import events_of
from predconf._analyses.subsets import Subset, first_sentence, read_levels, subsets
from predconf._base import Array, PredconfError
from predconf._inference.dependence.kinds import Dependence
from predconf._inference.estimates.estimates import LIMITS, Estimates
from predconf._inference.estimates.heterogeneity import heterogeneity
from predconf._inference.estimates.random_effects import RandomEffects
from predconf._inference.resampling.shuffling import constant_within
from predconf._model.analysis import Analysis
from predconf._model.effect import natural
from predconf._model.nested_fits import NestedFits

COLUMNS = [*LIMITS, "new_low", "new_high", "tau", "i2", "pvalue_heterogeneity"]
_OF_CALIBRATION = {
    "in_the_large": Recalibration.in_the_large,
    "slope": Recalibration.slope,
    "observed_expected": Recalibration.log_observed_expected,
}
_BACK: dict[str, Callable[[Array], Array]] = {"auc": special.expit, "observed_expected": np.exp}

#: A centre's estimate, on the scale that it is pooled on, and a note on it.
Noted = tuple[Estimates, str]


class RawPerformance(NamedTuple):
    """The raw prediction of one evaluation, for whichever measures suit it."""

    observed: Observed
    scores: Array | None
    calibration: Recalibration | None
    refused_because: str

    @classmethod
    def of(cls, fits: NestedFits, settings: Settings) -> RawPerformance:
        of_risks = fits.outcome.measured_as == "binary" or settings.horizon is not None
        calibration, reason = None, ""
        if can_be_calibrated(fits, settings):
            try:
                calibration = recalibrations(fits, settings)[None]
            except PredconfError as error:
                reason = first_sentence(error)
        observed = Observed.of(Sample.of(fits, settings), fits.options)
        return cls(observed, fits.raw_prediction if of_risks else None, calibration, reason)

    def within(self, members: Array) -> dict[str, Noted]:
        rows, measures = np.flatnonzero(members), {}
        if self.scores is not None:
            measures["auc"] = self.observed.take(rows).logit_auc(self.scores[rows])
        if self.refused_because:
            measures |= dict.fromkeys(_OF_CALIBRATION, (Estimates.unknown(), self.refused_because))
        if self.calibration is not None:
            own = self.calibration.take(rows)
            for name, estimate in _OF_CALIBRATION.items():
                if own.predicted is not None or name == "slope":
                    reason = own.no_slope_because if name == "slope" else own.observed.flat_because
                    measures[name] = estimate(own), reason
        return measures


def _in_centre(
    analysis: Analysis, judged: list[RawPerformance], subset: Subset
) -> dict[str, Noted]:
    each = [x.within(members) for x, members in zip(judged, subset.members, strict=True)]
    measures = {}
    for name in (x for x in each[0] if all(x in own for own in each)):
        estimates, reasons = zip(*(own[name] for own in each), strict=True)
        reason = max(reasons)
        measures[name] = (
            Estimates.unknown() if reason else analysis.combiner.estimates(estimates),
            reason,
        )
    return measures


def _summary(
    each: Estimates, dependence: Dependence, back: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """A row of `COLUMNS`, and each centre's weight."""
    known, weights = each.errors > 0, np.full(len(each.values), np.nan)
    if known.sum() < 2:
        return np.full(len(COLUMNS), np.nan), weights
    pooled = RandomEffects(each.values[known], each.errors[known], dependence)
    limits = back(np.append(pooled.mean.limits(), pooled.of_another.limits()[0, 1:]))
    weights[known] = pooled.weights
    spread = np.sqrt(pooled.between), pooled.share_between, heterogeneity(each).pvalue
    return np.append(limits, spread), weights


def _require_independent(fits: NestedFits, name: str, codes: Array) -> None:
    codes = fits.outcome.per_row(codes)
    if not all(constant_within(codes, x) for x in fits.dependence.groupings):
        raise PredconfError(
            f"The fit's groups, matched sets or blocks of time span levels of {name}, so the "
            "levels are not independent centres, as meta() needs. Use by(), or metrics(by=)."
        )


def centre_tables(
    analysis: Analysis, group: Any, settings: Settings
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each measure, and one for each measure and centre."""
    first = analysis.first
    name, factor = read_levels(first.design, group)
    _require_independent(first, name, factor.codes)
    columns, scored = zip(*map(compared_column, analysis.nested_fits), strict=True)
    judged = [RawPerformance.of(x, settings) for x in analysis.nested_fits]
    events, found, sizes = events_of(first.outcome, settings.horizon), [], []
    for subset in subsets(analysis, group, as_centres=True):
        effect, note = slope_in(subset, columns)
        if note and effect.errors[0] > 0:
            note = "few events, so the errors are rough"
        found.append({"effect": (effect, note)} | _in_centre(analysis, judged, subset))
        sizes.append([subset.nobs, np.nan if events is None else events[subset.members[0]].sum()])
    backs = _BACK if scored[0] else _BACK | {"effect": partial(natural, outcome=first.outcome)}
    rows, tables = {}, {}
    for measure in found[0]:
        each, back = (
            Estimates.joined([x[measure][0] for x in found]),
            backs.get(measure, np.positive),
        )
        if (
            measure != "effect"
            and np.isnan(each.values).all()
            and not any(x[measure][1] for x in found)
        ):
            continue
        rows[measure], weights = _summary(each, first.dependence, back)
        table = pd.DataFrame(sizes, pd.Index(factor.levels, name=name), ["nobs", "events"])
        table[LIMITS], table["weight"] = back(each.limits()), weights
        table["note"] = [
            x[measure][1] or ("" if error > 0 else "no standard error")
            for x, error in zip(found, each.errors, strict=True)
        ]
        tables[measure] = table
    summary = pd.DataFrame(list(rows.values()), list(rows), COLUMNS)
    centres = pd.concat(tables, names=["measure", name])
    if summary["estimate"].isna().all():
        raise PredconfError(
            f"Fewer than two levels of {name} have an estimate, so there is nothing to pool: "
            f"{centres['note'].max()}. Merge the small ones."
        )
    return summary, centres
