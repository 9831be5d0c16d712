"""Whether the raw prediction is right on average, and all along its range."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from predconf._analyses.measures.raw import is_probability, like_the_outcome, mean_of
from predconf._analyses.subsets import read_levels
from predconf._base import Array, PredconfError
from predconf._fit.baseline import Baseline
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._fit.space import build_space
from predconf._formula.terms.splines import ns
from predconf._inference.estimates.estimates import LOG, Estimates
from predconf._inference.nested import Nested
from predconf._model.analysis import Analysis
from predconf._model.evaluation import Evaluation
from predconf._model.options import FitOptions
from predconf._model.raw import class_columns, single_column
from predconf._outcomes.base import Outcome

COLUMNS = [
    "nobs",
    *(f"{name}{end}" for name in ("intercept", "slope") for end in ("", "_low", "_high")),
    "observed_expected",
]
_CURVE_POINTS = 100
_CURVE_DF = 3


@dataclass(frozen=True)
class Recalibration:
    """The model that takes the prediction, on the scale of its link, as its one column."""

    outcome: Outcome
    options: FitOptions
    column: Array
    predicted: Array | None  # on the outcome's scale; None for a score that predicts no value
    horizon: float | None = None

    def take(self, rows: Array) -> Recalibration:
        predicted = None if self.predicted is None else self.predicted[rows]
        outcome, options = self.outcome.take(rows), self.options.take(rows)
        return Recalibration(outcome, options, self.column[rows], predicted, self.horizon)

    def _added(self, columns: Array) -> Nested:
        levels = self.outcome.levels or Grouping.single(len(self.column))
        return Nested(Baseline(build_space(columns[:0], levels), self.outcome), columns)

    def _estimates(self, fit: Fit, contrasts: Array) -> Estimates:
        covariance = self.options.dependence(self.outcome).covariance(fit)
        return Estimates.of_contrasts(covariance, contrasts, self.options.widening)

    def line(self) -> Estimates:
        """The intercept and the slope."""
        outcome, intercept, slope = self.outcome, Estimates.unknown(), Estimates.unknown()
        nested = None if outcome.constant else self._added(self.column[None])
        if nested and nested.rank and not nested.full.separated and len(self.column) > 2:
            fit, slope = nested.full, self._estimates(nested.full, nested.contrasts)
            if outcome.levels is None:
                intercept = self._estimates(fit, np.append(1.0, fit.space.to_levels[0])[None])
        return Estimates.joined([intercept, slope])

    def observed_expected(self) -> float:
        outcome, observed = self.outcome, self.outcome.y
        if self.horizon is not None:
            cases, controls = outcome.cases_and_controls(self.horizon)
            observed = np.full(len(cases), cases.sum() / (cases + controls).sum())
        if self.predicted is None or observed.min() < 0 or self.predicted.min() < 0:
            return np.nan
        return float(mean_of(outcome, observed) / mean_of(outcome, self.predicted))

    def curve(self) -> pd.DataFrame:
        """A spline of the outcome on the prediction, at evenly spaced ranks of the prediction."""
        outcome, curve = (
            self.outcome,
            pd.DataFrame(columns=["predicted", "observed", "low", "high"]),
        )
        if self.predicted is None or outcome.constant or len(np.unique(self.column)) < 2:
            return curve.astype(float)
        df = int(
            np.clip(min(len(np.unique(self.column)) - 1, len(self.column) // 30), 1, _CURVE_DF)
        )
        fit = self._added(ns(self.column, df).columns if df > 1 else self.column[None]).full
        ranks = np.linspace(0.01, 0.99, _CURVE_POINTS) * (len(self.column) - 1)
        rows = np.argsort(self.column)[np.unique(ranks.round().astype(np.intp))]
        margin = np.full(len(rows), np.nan)
        if self.horizon is not None:
            observed = outcome.risk_by(fit, self.horizon)[rows]
            limits = [observed, margin, margin]
        else:
            contrasts = np.column_stack([np.ones(len(rows)), fit.space.columns[:, rows].T])
            ends = self._estimates(fit, contrasts).limits().T[[0, outcome.sign, -outcome.sign]]
            limits = [outcome.predicted(x, fit.information) for x in ends]
        return pd.DataFrame(dict(zip(curve.columns, [self.predicted[rows], *limits], strict=True)))


def _open_interval(risks: Array) -> Array:
    if risks.min() <= 0 or risks.max() >= 1:
        raise PredconfError(
            f"Calibration needs probabilities between 0 and 1, and the prediction runs from "
            f"{risks.min():g} to {risks.max():g}. Turn log odds into probabilities with "
            "scipy.special.expit, and clip any that are exactly 0 or 1."
        )
    return risks


def recalibrations(evaluation: Evaluation, horizon: float | None) -> dict[object, Recalibration]:
    """One, under the key None, or one for each class against all the others."""
    design, options = evaluation.design, evaluation.options
    outcome = replace(evaluation.outcome, offset=None)
    if outcome.depth > 1 and (columns := class_columns(design, outcome.classes)) is not None:
        return {
            label: Recalibration(
                outcome.one_class(code), options, special.logit(_open_interval(x)), x
            )
            for code, (label, x) in enumerate(zip(outcome.classes, columns, strict=True))
        }
    values = (
        like_the_outcome(design) if outcome.measured_as == "continuous" else single_column(design)
    )
    if values is None or outcome.depth > 1:
        raise PredconfError(
            "Calibration needs one column of numbers on the outcome's scale, or a probability for "
            "each class."
        )
    if horizon is not None:
        risks = _open_interval(values)
        return {
            None: Recalibration(
                outcome.until(horizon), options, np.log(-np.log1p(-risks)), risks, horizon
            )
        }
    if outcome.levels is not None:
        return {None: Recalibration(outcome, options, values, None)}
    with np.errstate(all="ignore"):
        column = outcome.linked(
            _open_interval(values) if outcome.measured_as == "binary" else values
        )
    if not np.isfinite(column).all():
        raise PredconfError("Calibration needs a predicted mean, which this link wants positive.")
    return {None: Recalibration(outcome, options, column, values)}


def looks_calibrated_in_scale(evaluation: Evaluation) -> bool:
    """Whether the prediction seems meant as the outcome's own value, and not as a mere score."""
    outcome, values = evaluation.outcome, like_the_outcome(evaluation.design)
    if values is None or outcome.offset is not None:
        return False
    if outcome.measured_as == "binary":
        return is_probability(outcome, values) and bool(0 < values.min() < values.max() < 1)
    # Standardised scores beside a standardised outcome are alike by accident.
    gap, spread = abs(values.mean() - outcome.y.mean()), outcome.y.std()
    return outcome.linear and bool(gap < spread / 2 < abs(outcome.y.mean()) / 2)


def _subsets(evaluation: Evaluation, by: Any, horizon: float | None) -> dict[str, Recalibration]:
    subsets = {}
    for label, overall in recalibrations(evaluation, horizon).items():
        prefix = "" if label is None else f"{label}: "
        subsets[f"{prefix}all rows"] = overall
        if by is not None:
            name, factor = read_levels(evaluation.design, by)
            for code, level in enumerate(factor.levels):
                rows = np.flatnonzero(factor.codes == code)
                subsets[f"{prefix}{name} = {level}"] = overall.take(rows)
    return subsets


def calibration_table(
    analysis: Analysis, by: Any, horizon: float | None
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """A row and a curve for all rows, and for each level of `by`."""
    each, rows, curves = [_subsets(x, by, horizon) for x in analysis.evaluations], {}, {}
    for name in (x for x in each[0] if all(x in subsets for subsets in each)):
        models = [subsets[name] for subsets in each]
        line = analysis.combiner.estimates([x.line() for x in models])
        with np.errstate(divide="ignore"):
            ratio = analysis.combiner.mean(np.array([x.observed_expected() for x in models]), LOG)
        rows[name] = [len(models[0].column), *line.limits().ravel(), ratio]
        curves[name] = _combined_curve(analysis, [x.curve() for x in models])
    return pd.DataFrame(list(rows.values()), list(rows), COLUMNS), curves


def _combined_curve(analysis: Analysis, curves: list[pd.DataFrame]) -> pd.DataFrame:
    """At the predicted values of the first."""
    first = curves[0]
    if len(curves) == 1 or not all(map(len, curves)):
        return first
    at = first["predicted"].to_numpy()
    ordered = [curve.sort_values("predicted").to_numpy().T for curve in curves]
    limits = np.array([[np.interp(at, x, y) for y in ys] for x, *ys in ordered]).mT
    combined = analysis.combiner.intervals(limits, 0.95)
    return pd.DataFrame(np.column_stack([at, combined]), columns=first.columns)
