"""This module measures the raw prediction as it stands, neither recalibrated nor adjusted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from predconf._analyses.measures.sample import Sample
from predconf._base import Array
from predconf._design.design import Design
from predconf._design.variants import enters_raw, is_raw, main_terms
from predconf._formula.rlang.values import Numeric
from predconf._inference.concordance import area_under_curve, binned
from predconf._model.nested_fits import NestedFits
from predconf._model.raw import class_columns, single_column
from predconf._outcomes.base import Outcome

#: A score is a measure of performance, such as R². It takes an outcome, perhaps with a batch of
#: weights, and (batch, columns, rows) values.
RawScore = Callable[[Outcome, Array], Array]
_MOST_ODDS = 10  # a "probability" whose mean is further than this factor from the rate is no risk


def mean_of(outcome: Outcome, values: Array) -> Array:
    """Give the mean over the last axis, of observations, under the outcome's weights."""
    weights = outcome.observation_weights
    return values.mean(axis=-1) if weights is None else np.vecdot(values, weights) / weights.sum(-1)


def variance_of(outcome: Outcome, values: Array) -> Array:
    """Give the variance over the observations, under the outcome's weights and with divisor n."""
    return mean_of(outcome, (values - mean_of(outcome, values)[..., None]) ** 2)


def r2(outcome: Outcome, values: Array) -> Array:
    """Give one less the mean squared error over the outcome's variance. It can be negative."""
    return 1 - mean_of(outcome, (outcome.y - values) ** 2) / variance_of(outcome, outcome.y)


def correlation(outcome: Outcome, values: Array) -> Array:
    """Give Pearson's correlation with the outcome, or NaN for constant values."""
    product = mean_of(outcome, (outcome.y - mean_of(outcome, outcome.y)[..., None]) * values)
    spread = variance_of(outcome, outcome.y) * variance_of(outcome, values)
    return product / np.sqrt(np.where(np.ptp(values, axis=-1) > 0, spread, np.nan))


def _brier(outcome: Outcome, risks: Array) -> Array:
    """Give the Brier score, in a form that also holds where y is the share of a row's trials."""
    return mean_of(outcome, outcome.y * (1 - 2 * risks) + risks**2)


def rates_at_threshold(sample: Sample, risks: Array) -> tuple[Array, Array]:
    """Give the shares of the cases and of the controls whose risk reaches the threshold."""
    called = 1.0 * (risks >= sample.settings.threshold)
    cases, controls = (
        np.vecdot(side, called) / side.sum(axis=-1) for side in sample.case_control_weights
    )
    return cases, controls


def accuracy_of_risks(sample: Sample, risks: Array) -> Array:
    """Give the share of rows that are classed rightly at the threshold, or else at one half."""
    called = 1.0 * (risks >= (sample.settings.threshold or 0.5))
    cases, controls = sample.case_control_weights
    right = np.vecdot(cases, called) + np.vecdot(controls, 1 - called)
    return right / (cases.sum(axis=-1) + controls.sum(axis=-1))


def net_benefit(
    case_control_weights: tuple[Array, Array], rates: tuple[Array, Array], threshold: Array | float
) -> Array:
    """Give Vickers and Elkin's net benefit, from the weights and positive rates of cases and
    controls.
    """
    cases, controls = (side.sum(axis=-1) for side in case_control_weights)
    return (rates[0] * cases - rates[1] * controls * threshold / (1 - threshold)) / (
        cases + controls
    )


RAW_SCORES: dict[str, RawScore] = {
    "r2": lambda outcome, values: r2(outcome, values[:, 0]),
    "correlation": lambda outcome, values: correlation(outcome, values[:, 0]),
    "auc": lambda outcome, values: area_under_curve(values[:, 0], *outcome.cases_and_controls()),
    "brier": lambda outcome, values: _brier(outcome, values[:, 0]),
    "accuracy": lambda outcome, values: mean_of(
        outcome, 1.0 * (values.argmax(axis=1) == outcome.observed)
    ),
    "concordance": lambda outcome, values: outcome.concordance(values[:, 0]),
}
#: The one score that stands for each kind of outcome.
MAIN_SCORE = {"continuous": "r2", "binary": "auc", "classes": "accuracy"}


def main_score(outcome: Outcome) -> str:
    """Name the one score that stands for this kind of outcome."""
    return MAIN_SCORE.get(outcome.measured_as, "concordance")


def is_probability(outcome: Outcome, values: Array) -> bool:
    """Say whether values lie from 0 to 1, and have a mean of the order of the event rate."""
    if values.min() < 0 or values.max() > 1:
        return False
    ratio = mean_of(outcome, values) / mean_of(outcome, outcome.y)
    return bool(1 / _MOST_ODDS < ratio < _MOST_ODDS)


def on_outcome_scale(design: Design) -> Array | None:
    """Give the prediction on the scale of the formula's outcome: for log(y), a term log(pred)."""
    raw = single_column(design)
    left = design.formula.outcome
    if raw is None or left in design.formula.lookups or enters_raw(design):
        return raw
    transforms = design.wrappers_of(left)
    for source, *others in main_terms(design):
        if others or design.wrappers_of(source) != transforms:
            continue
        term = design.term_as_typed(source)
        if isinstance(term, Numeric) and (transforms or is_raw(design, source)):
            return term.columns[0]
    return None


def raw_scores(design: Design, outcome: Outcome) -> tuple[list[str], Array]:
    """Name the scores that suit the prediction, and give its (1, columns, observations) values."""
    if outcome.measured_as == "classes":
        columns = class_columns(design, outcome.classes)
    else:
        values = (
            on_outcome_scale(design)
            if outcome.measured_as == "continuous"
            else single_column(design)
        )
        columns = None if values is None else values[None]
    if columns is None:
        return [], np.zeros((1, 0, design.nobs))
    names = [main_score(outcome)]
    if outcome.measured_as == "continuous":
        names.append("correlation")
    elif outcome.measured_as == "binary" and is_probability(outcome, columns[0]):
        names.append("brier")
    return names, columns[None]


def raw_performance(design: Design, outcome: Outcome) -> pd.Series:
    """Give each score that suits the raw prediction, by name."""
    names, values = raw_scores(design, outcome)
    return pd.Series(
        {name: RAW_SCORES[name](outcome, values).item() for name in names}, dtype=float
    )


def raw_risks(fits: NestedFits, sample: Sample) -> Array | None:
    """Give the raw prediction, where it can be read as the risk of being one of the
    sample's cases.
    """
    values = fits.raw_prediction
    settings = sample.settings
    if values is None or values.min() < 0 or values.max() > 1:
        return None
    if settings.horizon is None and sample.outcome.measured_as != "binary":
        return None
    if fits.options.expected_sign < 0:
        return None
    # These settings speak of risks, so the user means it as one, however far off it is.
    return values if settings.given or is_probability(sample.outcome, values) else None


@dataclass(frozen=True)
class RawPrediction:
    """This holds the raw prediction's (1, columns, observations) values, for measuring.

    `names` are the scores that suit them. `risks` is None unless they can be read as risks.
    """

    names: list[str]
    values: Array
    risks: Array | None

    @classmethod
    def of(cls, fits: NestedFits, sample: Sample) -> RawPrediction:
        names, values = raw_scores(fits.design, fits.outcome)
        return cls([name for name in names if name != "brier"], values, raw_risks(fits, sample))

    def measures(self, sample: Sample, bins: int | None = None) -> dict[str, Array]:
        """Give each measure on a sample, or on a batch of resamples, under a name such
        as raw_auc.
        """
        settings = sample.settings
        measures = {}
        for name in self.names:
            if name == "auc":
                continue
            values = binned(self.values, bins) if name == "concordance" else self.values
            measures[name] = RAW_SCORES[name](sample.outcome, values)
        if "auc" in self.names or (settings.horizon is not None and self.names):
            measures["auc"] = sample.area(self.values[0], bins)
        if self.risks is not None:
            measures["brier"] = sample.brier(self.risks)
        if self.risks is not None and sample.outcome.measured_as == "binary":
            measures["accuracy"] = accuracy_of_risks(sample, self.risks)
        if self.risks is not None and settings.threshold is not None:
            rates = rates_at_threshold(sample, self.risks)
            measures |= {"sensitivity": rates[0], "specificity": 1 - rates[1]}
            measures["net_benefit"] = net_benefit(
                sample.case_control_weights, rates, settings.threshold
            )
        return {f"raw_{name}": value for name, value in measures.items()}
