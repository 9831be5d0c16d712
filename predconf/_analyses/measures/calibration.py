"""This module asks whether the raw prediction is right on average, and all along its range.

It gives the calibration intercept and slope, the ratio of observed to expected, calibration in the
large, and a smooth curve with Austin and Steyerberg's ICI and E90.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from predconf._analyses.measures.metrics import censoring_warnings
from predconf._analyses.measures.observed import SEPARATED, Observed
from predconf._analyses.measures.raw import is_probability, mean_of, on_outcome_scale, raw_risks
from predconf._analyses.measures.sample import Sample, Settings
from predconf._analyses.separation import penalised_slope
from predconf._analyses.subsets import read_levels
from predconf._base import Array, PredconfError
from predconf._core.findings import Finding, found
from predconf._design.design import Design
from predconf._design.rows import some_rows
from predconf._design.variants import main_terms
from predconf._fit.baseline import Baseline
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._fit.space import build_space
from predconf._formula.rlang.calls import TransformState
from predconf._formula.terms.splines import ns
from predconf._inference.estimates.combiner import Combiner
from predconf._inference.estimates.estimates import Estimates
from predconf._inference.nested import Nested
from predconf._inference.weighted_quantiles import repeated_quantiles, rows_at_ranks
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import NestedFits
from predconf._model.raw import class_columns, single_column
from predconf._outcomes.base import Outcome
from predconf._outcomes.links import LINKS

_WITH_LIMITS = ("intercept", "slope", "observed_expected", "in_the_large")
COLUMNS = [
    "nobs",
    *(f"{name}{end}" for name in _WITH_LIMITS for end in ("", "_low", "_high")),
    "ici",
    "e90",
]
_CURVE_POINTS = 100
_CURVE_DF = 3
#: What turns a hazard or odds ratio, or a risk, into a linear predictor.
_TO_LINEAR = (np.log, LINKS["cloglog"].forward, LINKS["logit"].forward)


def _added(outcome: Outcome, columns: Array) -> Nested:
    """Fit the outcome on these columns alone, beside an intercept or its own strata."""
    levels = outcome.levels or Grouping.single(columns.shape[1])
    return Nested(Baseline(build_space(columns[:0], levels), outcome), columns)


@dataclass(frozen=True)
class Recalibration:
    """This fits the outcome on one `column`: the prediction, on the scale of the link."""

    observed: Observed
    column: Array
    predicted: Array | None  # on the outcome's scale; None for a score that predicts no value

    def take(self, rows: Array) -> Recalibration:
        """Give the same for some of the rows, such as a centre's."""
        predicted = None if self.predicted is None else self.predicted[rows]
        return Recalibration(self.observed.take(rows), self.column[rows], predicted)

    @cached_property
    def _line(self) -> tuple[Observed, Nested]:
        """This is the outcome as it is fitted, with its regression on the prediction."""
        observed = self.observed
        if observed.horizon is not None and observed.uncensored is None:
            observed = Observed(observed.outcome.until(observed.horizon), observed.options)
        # A model of the times on the prediction alone would not allow for the censoring's causes.
        observed = observed.at_horizon
        return observed, _added(observed.outcome, self.column[None])

    @property
    def no_slope_because(self) -> str:
        """This says why the slope cannot be estimated, and is empty where it can."""
        if reason := self.observed.no_association_because:
            return reason
        nested = self._line[1]
        if not nested.rank:
            return "the prediction does not vary"
        return SEPARATED if nested.full.separated else ""

    def intercept(self) -> Estimates:
        if self.no_slope_because or self.observed.outcome.levels is not None:
            return Estimates.unknown()
        observed = self._line[0]
        fit = self._line[1].full
        return observed.of_fit(fit, np.append(1.0, fit.space.to_levels[0])[None])

    def slope(self) -> Estimates:
        if self.no_slope_because:
            return Estimates.unknown()
        observed, nested = self._line
        return observed.of_fit(nested.full, nested.contrasts)

    def penalised_slope(self) -> Estimates:
        """Estimate a finite slope, although the prediction separates the outcome."""
        observed, nested = self._line
        return penalised_slope(nested, observed.options.dependence(observed.outcome))

    def in_the_large(self) -> Estimates:
        """Estimate the intercept with the slope held at 1."""
        if self.predicted is None or self.observed.no_association_because:
            return Estimates.unknown()
        outcome = replace(self.observed.at_horizon.outcome, offset=self.column)
        space = build_space(self.column[None][:0], Grouping.single(len(self.column)))
        fit = Baseline(space, outcome).fit
        contrast = np.ones((1, 1))
        if self.observed.horizon is None:
            return self.observed.of_fit(fit, contrast)
        return self.observed.from_influence(fit.coef[0], fit.influence(contrast)[0])

    def log_observed_expected(self) -> Estimates:
        """Estimate the log of the observed mean over the predicted mean, by the delta method."""
        outcome = self.observed.at_horizon.outcome
        predicted = self.predicted
        if predicted is None or min(outcome.y.min(), predicted.min()) < 0 or not predicted.any():
            return Estimates.unknown()
        if self.observed.unknown_because:
            return Estimates.unknown()
        if not outcome.y.any():
            return replace(Estimates.unknown(), values=np.array([-np.inf]))
        above, of_above = _log_mean(outcome, outcome.y)
        below, of_below = _log_mean(self.observed.outcome, predicted)
        if self.observed.has_independent_trials:
            expected = predicted / np.exp(below)
            per_trial = np.array([np.exp(-above) - expected, -expected]) / self.observed.size
            return self.observed.from_trial_influence(above - below, *per_trial)
        return self.observed.from_influence(above - below, of_above, -of_below)

    @cached_property
    def _spline(self) -> Fit | None:
        """This is the fit of the outcome on a natural spline of the prediction, if there can be
        one.
        """
        count = self.observed.size
        values = len(np.unique(self.column))
        if self.predicted is None or self.observed.no_association_because or values < 2:
            return None
        df = int(np.clip(min(values - 1, count // 30), 1, _CURVE_DF))
        columns = self.column[None]
        if df > 1:
            # The knots are learned from the quantiles of the trials, where rows are grouped.
            quantiles = repeated_quantiles(
                self.column, self.observed.counts, np.linspace(0, 1, df + 1)
            )
            knots = TransformState()
            ns(quantiles, df, state=knots)
            columns = ns(self.column, df, state=knots).columns
        return _added(self.observed.at_horizon.outcome, columns).full

    def distances(self) -> Array:
        """Give the ICI and E90: the mean and 90th percentile of |smooth curve - prediction|."""
        if (fit := self._spline) is None:
            return np.full(2, np.nan)
        smooth = self.observed.at_horizon.outcome.predicted(fit.eta, fit.information)
        distances = np.abs(smooth - self.predicted)
        outcome = self.observed.outcome
        if outcome.weights is None or np.allclose(outcome.weights, self.observed.counts):
            ninetieth = repeated_quantiles(distances, self.observed.counts, 0.9)
        else:
            ninetieth = np.quantile(distances, 0.9, weights=outcome.weights, method="inverted_cdf")
        return np.array([mean_of(outcome, distances), ninetieth])

    def curve(self) -> pd.DataFrame:
        """Give the smooth curve and its confidence band, at evenly spaced ranks of the
        prediction.
        """
        names = ["predicted", "observed", "low", "high"]
        observed = self.observed.at_horizon
        if (fit := self._spline) is None or self.predicted is None:
            return pd.DataFrame(columns=names, dtype=float)
        ranks = np.linspace(0.01, 0.99, _CURVE_POINTS) * (self.observed.size - 1)
        rows = rows_at_ranks(self.column, self.observed.counts, np.unique(ranks.round()))
        contrasts = np.column_stack([np.ones(len(rows)), fit.space.columns[:, rows].T])
        outcome = observed.outcome
        ends = observed.of_fit(fit, contrasts).limits().T[[0, outcome.sign, -outcome.sign]]
        if fit.separated:
            ends[1:] = np.nan
        limits = [outcome.predicted(eta, fit.information) for eta in ends]
        return pd.DataFrame(dict(zip(names, [self.predicted[rows], *limits], strict=True)))


def _log_mean(outcome: Outcome, values: Array) -> tuple[float, Array]:
    """Give the log of a weighted mean, and each row's influence on it."""
    weights = np.ones(len(values)) if outcome.weights is None else outcome.weights
    mean = mean_of(outcome, values)
    return float(np.log(mean)), weights * (values / mean - 1) / weights.sum()


def _open_interval(risks: Array, design: Design) -> Array:
    """Give the risks back, or refuse them unless all lie strictly between 0 and 1."""
    if risks.min() < 0 or risks.max() > 1:
        raise PredconfError(
            f"Calibration needs probabilities, and the prediction runs from {risks.min():g} to "
            f"{risks.max():g}. Turn log odds into probabilities with scipy.special.expit, and "
            "divide percentages by 100."
        )
    if (certain := (risks == 0) | (risks == 1)).any():
        raise PredconfError(
            f"The prediction is exactly 0 or 1 in {some_rows(certain, design.index)}, which is "
            "infinite on the scale that calibration is fitted on. If they were rounded, move "
            "them just inside those limits, as with .clip(0.001, 0.999)."
        )
    return risks


def linear_predictor(design: Design, values: Array) -> Array:
    """Give the prediction, or its log, logit or cloglog where the formula takes that."""
    prediction_terms = main_terms(design)
    fresh = design.with_values(
        {source: design.term_as_typed(source) for source in sum(prediction_terms, ())}
    )
    terms = fresh.matrix(prediction_terms, absorb=False).columns
    if len(terms) == 1 and values.min() > 0:
        with np.errstate(all="ignore"):
            for column in (values, *(link(values) for link in _TO_LINEAR)):
                if abs(np.corrcoef(column, terms[0])[0, 1]) > 1 - 1e-12:
                    return column
    return values


def recalibrations(fits: NestedFits, settings: Settings) -> dict[object, Recalibration]:
    """Give one recalibration under the key None, or one for each class against all the others."""
    design = fits.design
    observed = Observed.of(Sample.of(fits, settings), fits.options)
    outcome = observed.outcome
    if outcome.rows_per_obs > 1 and (columns := class_columns(design, outcome.classes)) is not None:
        return {
            label: Recalibration(
                Observed(outcome.one_class(code), observed.options),
                special.logit(_open_interval(risks, design)),
                risks,
            )
            for code, (label, risks) in enumerate(zip(outcome.classes, columns, strict=True))
        }
    values = (
        on_outcome_scale(design) if outcome.measured_as == "continuous" else single_column(design)
    )
    if values is None or outcome.rows_per_obs > 1:
        raise PredconfError(
            "Calibration needs one column of numbers on the outcome's scale, or a probability for "
            "each class."
        )
    if settings.horizon is None and outcome.levels is not None:
        return {None: Recalibration(observed, linear_predictor(design, values), None)}
    outcome = observed.at_horizon.outcome
    with np.errstate(all="ignore"):
        column = outcome.linked(
            _open_interval(values, design) if outcome.measured_as == "binary" else values
        )
    if not np.isfinite(column).all():
        raise PredconfError(
            "Calibration needs a predicted mean, and under this link every prediction must be "
            "positive."
        )
    return {None: Recalibration(observed, column, values)}


def calibration_warnings(fits: NestedFits, settings: Settings) -> list[Finding]:
    """Warn of censoring that follows the confounds, and of risks that were given no horizon."""
    values = fits.raw_prediction
    if values is None or settings.horizon is not None or not fits.outcome.has("horizon="):
        return censoring_warnings(fits, settings)
    as_given = linear_predictor(fits.design, values) is values
    return (
        [found("risks_without_horizon")]
        if as_given and 0 <= values.min() <= values.max() <= 1
        else []
    )


def looks_calibrated_in_scale(fits: NestedFits) -> bool:
    """Say whether the prediction seems to be in the outcome's units, and not a score that only
    ranks the rows.
    """
    outcome = fits.outcome
    values = on_outcome_scale(fits.design)
    if values is None or outcome.offset is not None:
        return False
    if outcome.measured_as == "binary":
        return is_probability(outcome, values) and bool(0 < values.min() < values.max() < 1)
    # Standardised scores beside a standardised outcome are alike by accident.
    bias = abs(values.mean() - outcome.y.mean())
    return outcome.linear and bool(bias < outcome.y.std() / 2 < abs(outcome.y.mean()) / 2)


def can_be_calibrated(fits: NestedFits, settings: Settings) -> bool:
    """Say whether calibration means something, where it was not asked for by name."""
    outcome = fits.outcome
    values = fits.raw_prediction
    if outcome.measured_as == "binary" or settings.horizon is not None:
        return raw_risks(fits, Sample.of(fits, settings)) is not None
    if outcome.measured_as == "survival" and values is not None:
        return bool(values.min() < 0 or linear_predictor(fits.design, values) is not values)
    return looks_calibrated_in_scale(fits)


def _subsets(fits: NestedFits, by: Any, settings: Settings) -> dict[str, Recalibration]:
    """Give the recalibration of all rows and of each level of `by`, under its row's label."""
    subsets = {}
    for label, overall in recalibrations(fits, settings).items():
        prefix = "" if label is None else f"{label}: "
        subsets[f"{prefix}all rows"] = overall
        if by is not None:
            name, factor = read_levels(fits.design, by)
            for code, level in enumerate(factor.levels):
                rows = np.flatnonzero(factor.codes == code)
                subsets[f"{prefix}{name} = {level}"] = overall.take(rows)
    return subsets


def _row(combiner: Combiner, models: list[Recalibration]) -> list[float]:
    """Give a row of `COLUMNS`, combined over imputations and repeats."""

    def limits(estimate: Callable[[Recalibration], Estimates]) -> Array:
        with np.errstate(invalid="ignore"):  # the log of no events is infinite
            return combiner.estimates([estimate(model) for model in models]).limits()[0]

    return [
        len(models[0].column),
        *limits(Recalibration.intercept),
        *limits(Recalibration.slope),
        *np.exp(limits(Recalibration.log_observed_expected)),
        *limits(Recalibration.in_the_large),
        *combiner.mean(np.array([model.distances() for model in models])),
    ]


def calibration_table(
    analysis: Analysis, by: Any, settings: Settings
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame], dict[str, str]]:
    """Give a row and a curve for all rows and each level of `by`, and why any has no slope."""
    each = [_subsets(fits, by, settings) for fits in analysis.nested_fits]
    rows = {}
    curves = {}
    reasons = {}
    for name in each[0]:
        if not all(name in subsets for subsets in each):
            continue
        models = [subsets[name] for subsets in each]
        rows[name] = _row(analysis.combiner, models)
        curves[name] = _combined_curve(analysis, [model.curve() for model in models])
        if reason := max(model.no_slope_because for model in models):
            reasons[name] = reason
    return pd.DataFrame(list(rows.values()), list(rows), COLUMNS), curves, reasons


def _combined_curve(analysis: Analysis, curves: list[pd.DataFrame]) -> pd.DataFrame:
    """Combine the curves of imputations and repeats, at the predicted values of the first."""
    first = curves[0]
    if len(curves) == 1 or not all(map(len, curves)):
        return first
    at = first["predicted"].to_numpy()
    ordered = [curve.sort_values("predicted").to_numpy().T for curve in curves]
    limits = np.array([[np.interp(at, x, y) for y in ys] for x, *ys in ordered]).mT
    combined = analysis.combiner.intervals(limits, 0.95)
    return pd.DataFrame(np.column_stack([at, combined]), columns=first.columns)
