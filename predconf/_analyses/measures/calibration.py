"""Whether the raw prediction is right on average, and all along its range."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from predconf._analyses.measures.raw import is_probability, like_the_outcome, mean_of
from predconf._base import Array, PredconfError
from predconf._fit.baseline import Baseline
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._fit.space import build_space
from predconf._formula.terms.splines import ns
from predconf._inference.estimates.pvalues import t_critical
from predconf._inference.nested import Nested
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

    def _limits(self, fit: Fit, contrast: Array) -> list[float]:
        covariance = self.options.covariance(fit, self.outcome)
        error = np.sqrt(covariance.variances(contrast[None])[0]) * self.options.widening
        margin, estimate = (
            error * t_critical(covariance.df(contrast[None]), 0.95),
            contrast @ fit.coef,
        )
        return [float(estimate + side * margin) if side else float(estimate) for side in (0, -1, 1)]

    def row(self) -> list[float]:
        """In the order of `COLUMNS`."""
        outcome, intercept, slope, ratio = self.outcome, [np.nan] * 3, [np.nan] * 3, np.nan
        if self.predicted is not None:
            observed = outcome.y
            if self.horizon is not None:
                cases, controls = outcome.cases_and_controls(self.horizon)
                observed = np.full(len(cases), cases.sum() / (cases + controls).sum())
            if observed.min() >= 0 and self.predicted.min() >= 0:
                ratio = float(mean_of(outcome, observed) / mean_of(outcome, self.predicted))
        nested = None if outcome.constant else self._added(self.column[None])
        if nested and nested.rank and not nested.full.separated and len(self.column) > 2:
            fit, slope = nested.full, self._limits(nested.full, nested.contrasts[0])
            if outcome.levels is None:
                intercept = self._limits(fit, np.append(1.0, fit.space.to_levels[0]))
        return [len(self.column), *intercept, *slope, ratio]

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
        eta, margin = fit.eta[rows], np.full(len(rows), np.nan)
        if self.horizon is not None:
            observed = outcome.risk_by(fit.eta, self.horizon, eta, np.zeros(len(rows), np.intp))
            limits = [observed, margin, margin]
        else:
            contrasts = np.column_stack([np.ones(len(rows)), fit.space.columns[:, rows].T])
            variances = self.options.covariance(fit, outcome).variances(contrasts)
            margin = 1.96 * self.options.widening * np.sqrt(variances) * outcome.sign
            limits = [outcome.predicted(eta + x, fit.information) for x in (0, -margin, margin)]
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
