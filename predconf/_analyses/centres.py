"""This module measures the prediction in each centre, and pools each measure over the centres."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from predconf._analyses.by_group import are_independent, cautious_limits, compared_column, slope_in
from predconf._analyses.concluded_fit import ConcludedFit
from predconf._analyses.measures.calibration import (
    Recalibration,
    can_be_calibrated,
    recalibrations,
)
from predconf._analyses.measures.observed import SEPARATED, Observed
from predconf._analyses.measures.sample import Sample, Settings
from predconf._analyses.participants import events_of
from predconf._analyses.separation import PENALISED
from predconf._analyses.subsets import Subset, first_sentence, read_levels, subsets
from predconf._base import Array, PredconfError
from predconf._core.conclusion import ALPHA
from predconf._inference.dependence.kinds import Dependence
from predconf._inference.estimates.estimates import LIMITS, Estimates
from predconf._inference.estimates.heterogeneity import heterogeneity
from predconf._inference.estimates.moderation import RELIABLE_DF, has_error, moderated
from predconf._inference.estimates.random_effects import RandomEffects
from predconf._inference.nested import Nested
from predconf._model.analysis import Analysis
from predconf._model.effect import as_reported
from predconf._model.nested_fits import NestedFits

COLUMNS = [*LIMITS, "new_low", "new_high", "tau", "i2", "pvalue_heterogeneity"]
_OF_CALIBRATION = {
    "in_the_large": Recalibration.in_the_large,
    "slope": Recalibration.slope,
    "observed_expected": Recalibration.log_observed_expected,
}
_BACK_TRANSFORMS: dict[str, Callable[[Array], Array]] = {
    "auc": special.expit,
    "observed_expected": np.exp,
}

#: A centre's estimate, on the scale that it is pooled on, and a note on it.
EstimateWithNote = tuple[Estimates, str]

# Where separated centres hold more than this share of the rows, the penalty would decide the mean.
_MOST_SEPARATED = 0.2
TOO_OFTEN_SEPARATED = "the prediction separates the outcome in too many centres for a summary"
_FEW_DF = "its error has few degrees of freedom, so its weight also rests on the other centres'"


class CannotPool(PredconfError):
    """These centres allow no meta-analysis, although each may have measures of its own."""


class RawPerformance(NamedTuple):
    """This holds one fit's prediction as it was given, ready to be measured in any centre."""

    observed: Observed
    #: The raw prediction, for the AUC. It is None unless the outcome is binary or has a horizon.
    scores: Array | None
    calibration: Recalibration | None
    #: Why calibration could not be fitted. It is empty if nothing was refused.
    refused_because: str

    @classmethod
    def of(cls, fits: NestedFits, settings: Settings) -> RawPerformance:
        of_risks = fits.outcome.measured_as == "binary" or settings.horizon is not None
        calibration = None
        reason = ""
        if can_be_calibrated(fits, settings):
            try:
                calibration = recalibrations(fits, settings)[None]
            except PredconfError as error:
                reason = first_sentence(error)
        observed = Observed.of(Sample.of(fits, settings), fits.options)
        return cls(observed, fits.raw_prediction if of_risks else None, calibration, reason)

    def within(self, members: Array) -> dict[str, EstimateWithNote]:
        """Return the AUC and the measures of calibration in these rows, where they apply."""
        rows = np.flatnonzero(members)
        measures = {}
        if self.scores is not None:
            measures["auc"] = self.observed.take(rows).logit_auc(self.scores[rows])
        if self.refused_because:
            measures |= dict.fromkeys(_OF_CALIBRATION, (Estimates.unknown(), self.refused_because))
        if self.calibration is not None:
            in_centre = self.calibration.take(rows)
            for name, estimate in _OF_CALIBRATION.items():
                if in_centre.predicted is not None or name == "slope":
                    reason = (
                        in_centre.no_slope_because
                        if name == "slope"
                        else in_centre.observed.no_association_because
                    )
                    measures[name] = Estimates.unknown() if reason else estimate(in_centre), reason
            if in_centre.no_slope_because == SEPARATED:
                measures["slope"] = in_centre.penalised_slope(), PENALISED
        return measures


def _in_centre(
    analysis: Analysis, performances: list[RawPerformance], subset: Subset
) -> dict[str, EstimateWithNote]:
    """Return a centre's raw measures, combined over any repeats and imputations."""
    each = [
        performance.within(members)
        for performance, members in zip(performances, subset.members, strict=True)
    ]
    measures = {}
    for name in (name for name in each[0] if all(name in of_fit for of_fit in each)):
        estimates, reasons = zip(*(of_fit[name] for of_fit in each), strict=True)
        measures[name] = analysis.combiner.estimates(estimates), max(reasons)
    return measures


def _summary(
    each: Estimates,
    information: Array,
    dependence: Dependence,
    back: Callable[[Array], Array],
    overall: Estimates | None,
) -> tuple[Array, Array]:
    """Return a row of `COLUMNS` with the mean's p-value, and each centre's weight.

    `back` undoes the transform that the measure is pooled under, such as the logit. The mean gets
    no narrower an interval than the `overall` estimate has, if that is given.
    """
    known = has_error(each)
    weights = np.full(len(each.values), np.nan)
    if known.sum() < 2:
        return np.full(len(COLUMNS) + 1, np.nan), weights
    errors = moderated(each, information).errors
    pooled = RandomEffects(each.values[known], errors[known], dependence)
    mean = pooled.mean
    new_centre = pooled.in_new_centre.limits()[0, 1:]
    if overall is not None and np.ptp(overall.limits()) > np.ptp(mean.limits()):
        mean = replace(overall, values=mean.values)
        new_centre = (
            mean.values
            + np.array([-1, 1]) * np.maximum(np.ptp(new_centre), np.ptp(mean.limits())) / 2
        )
    weights[known] = pooled.weights
    spread = np.sqrt(pooled.between), pooled.i2, heterogeneity(each, information).pvalue
    return np.hstack([back(np.append(mean.limits(), new_centre)), spread, mean.pvalues()]), weights


def _pooled_measure(
    first: NestedFits,
    centres: list[Subset],
    noted: list[EstimateWithNote],
    back: Callable[[Array], Array],
    overall: Estimates | None,
) -> tuple[Array, pd.DataFrame]:
    """Return one measure's row of `COLUMNS`, and each centre's limits, weight and note."""
    estimates, notes = zip(*noted, strict=True)
    each = Estimates.joined(
        [
            centre.with_df_of_groups(estimate, first)
            for centre, estimate in zip(centres, estimates, strict=True)
        ]
    )
    table = pd.DataFrame(back(each.limits()), columns=LIMITS)
    usual = np.select([~has_error(each), each.df < RELIABLE_DF], ["no standard error", _FEW_DF], "")
    final = [note or str(otherwise) for note, otherwise in zip(notes, usual, strict=True)]
    # A fit that does not converge is nearly always one that is separated.
    separated = np.array([note == PENALISED or "did not converge" in note for note in notes])
    nobs = np.array([centre.nobs for centre in centres])
    if nobs[separated].sum() > _MOST_SEPARATED * nobs[separated | has_error(each)].sum():
        final = [
            TOO_OFTEN_SEPARATED if is_separated else note
            for is_separated, note in zip(separated, notes, strict=True)
        ]
        each = Estimates.unknown(len(centres))
    information = np.array([centre.information(first) for centre in centres])
    row, weights = _summary(each, information, first.dependence, back, overall)
    return row, table.assign(weight=weights, note=final)


def _tables(
    analysis: Analysis, group: Any, settings: Settings | None, overall: Estimates | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Pool the centres of one analysis. With no `settings`, only the adjusted slope is pooled."""
    first = analysis.first
    name, factor = read_levels(first.design, group)
    columns, scored = zip(*map(compared_column, analysis.nested_fits), strict=True)
    performances = (
        [RawPerformance.of(fits, settings) for fits in analysis.nested_fits] if settings else []
    )
    events = events_of(first.outcome, settings.horizon if settings else None)
    centres = []
    found = []
    sizes = []
    for subset in subsets(analysis, group, as_centres=True):
        effect = slope_in(subset, columns, penalise=True)
        raw = _in_centre(analysis, performances, subset) if performances else {}
        found.append({"effect": effect} | raw)
        sizes.append([subset.nobs, np.nan if events is None else events[subset.members[0]].sum()])
        centres.append(subset._replace(analysis=None))  # Its fits need not stay in memory.
    counts = pd.DataFrame(sizes, columns=["nobs", "events"])
    backs = (
        _BACK_TRANSFORMS
        if scored[0]
        else _BACK_TRANSFORMS | {"effect": partial(as_reported, outcome=first.outcome)}
    )
    rows = {}
    tables = {}
    for measure in found[0]:
        noted = [measures[measure] for measures in found]
        if measure == "effect" or any(
            note or not np.isnan(estimate.values[0]) for estimate, note in noted
        ):
            back = backs.get(measure, np.positive)
            least = overall if measure == "effect" else None
            rows[measure], table = _pooled_measure(first, centres, noted, back, least)
            tables[measure] = counts.join(table).set_axis(pd.Index(factor.levels, name=name))
    summary = pd.DataFrame(list(rows.values()), list(rows), [*COLUMNS, "pvalue"])
    return summary, pd.concat(tables, names=["measure", name])


def _concluded(effect: pd.Series, typed: pd.Series, null: float, guessed: bool) -> dict[str, float]:
    """Return the pooled effect's limits and p-values. No correction makes it significant."""
    _, low, high = cautious_limits(effect[LIMITS].to_numpy(), typed[LIMITS].to_numpy(), null)
    pvalue = effect["pvalue"]
    if guessed and typed["pvalue"] > pvalue:
        pvalue = typed["pvalue"]
    if low < null < high and pvalue <= ALPHA:
        # Where the formula's effect is significant too, the correction has turned it round.
        pvalue = typed["pvalue"] if typed["pvalue"] > ALPHA else 1.0
    as_typed = {"estimate_formula": typed["estimate"], "pvalue_formula": typed["pvalue"]}
    return {"low": low, "high": high, "pvalue": pvalue, **as_typed}


def _overall_slope(analysis: Analysis) -> Estimates:
    """Estimate the compared column's slope in all rows, with the fit's own covariance."""

    def slope(fits: NestedFits) -> Estimates:
        nested = Nested(fits.baseline, compared_column(fits)[0][None])
        return fits.estimates(nested.full, nested.contrasts) if nested.rank else Estimates.unknown()

    return analysis.estimates(slope)


def centre_tables(
    fit: ConcludedFit, within: ConcludedFit, group: Any, settings: Settings
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a table with a row for each measure, and one for each measure and centre.

    `within` is the conclusion as it applies within the centres.
    """
    first = within.corrected.first
    name = read_levels(first.design, group)[0]
    if not are_independent(fit.typed.first, group):
        raise CannotPool(
            f"The fit's groups, matched sets or blocks of time span levels of {name}, so the "
            "levels are not independent centres, as meta() needs. Use by(), or metrics(by=)."
        )
    # Centres that share a guessed grouping are pooled, but tell no more than all their rows do.
    overall = None if are_independent(fit.corrected.first, group) else _overall_slope(fit.corrected)
    summary, by_centre = _tables(within.corrected, group, settings, overall)
    typed = summary if within.corrected is fit.typed else _tables(fit.typed, group, None)[0]
    is_ratio = first.outcome.words.ratio and not compared_column(first)[1]
    effect = _concluded(
        summary.loc["effect"], typed.loc["effect"], float(bool(is_ratio)), fit.guessed
    )
    summary["pvalue"] = np.nan  # The other measures have no test.
    for column, value in effect.items():
        summary.loc["effect", column] = value
    if summary["estimate"].isna().all():
        if (by_centre["note"] == TOO_OFTEN_SEPARATED).any():
            problem = f"Over the levels of {name}, {TOO_OFTEN_SEPARATED}"
        else:
            problem = (
                f"Fewer than two levels of {name} have an estimate, so there is nothing to pool: "
                f"{by_centre['note'].max()}"
            )
        raise CannotPool(f"{problem}. Merge the small ones.")
    return summary, by_centre
