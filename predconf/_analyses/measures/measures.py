"""The measures of a fitted model, as one table of small functions. Each works on a batch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from predconf._analyses.measures.raw import brier, correlation, mean_of, r2
from predconf._base import Array
from predconf._fit.baseline import Adjuster
from predconf._fit.irls import Fit
from predconf._inference.concordance import area_under_curve
from predconf._outcomes.base import Outcome


@dataclass(frozen=True)
class Settings:
    prevalence: float | None = None
    horizon: float | None = None
    threshold: float | None = None


@dataclass(frozen=True)
class Sample:
    """The outcome under some weights, with what all three models share."""

    outcome: Outcome
    settings: Settings
    confounds: Adjuster
    null_deviance: Array
    full_deviance: Array

    @cached_property
    def sides(self) -> tuple[Array, Array]:
        """Each row's weight as a case, and as a control."""
        return self.outcome.cases_and_controls(self.settings.horizon)

    @cached_property
    def among_controls(self) -> Adjuster:
        # A trace of the cases keeps a level that has no control defined.
        weights = self.sides[1] + 1e-9 * (self.sides[0] + self.sides[1].mean())
        return Adjuster.least_squares(self.confounds.space, weights)


@dataclass(frozen=True)
class Scored:
    sample: Sample
    fit: Fit
    has_prediction: bool

    @property
    def outcome(self) -> Outcome:
        return self.sample.outcome

    @cached_property
    def score(self) -> Array:
        """(batch, rows), rising with the outcome."""
        return np.atleast_2d(self.outcome.with_offset(self.fit.eta)) * self.outcome.sign

    @cached_property
    def predicted(self) -> Array:
        outcome, horizon = self.outcome, self.sample.settings.horizon
        if horizon is None:
            return outcome.predicted(self.score * outcome.sign, self.fit.information)
        return np.atleast_2d(outcome.risk_by(self.fit, horizon))

    @cached_property
    def rates(self) -> tuple[Array, Array]:
        """The shares of the cases and of the controls whose risk reaches the threshold."""
        called = self.predicted >= self.sample.settings.threshold
        cases, controls = (np.vecdot(x, called) / x.sum(axis=-1) for x in self.sample.sides)
        return cases, controls


def _auc(model: Scored) -> Array:
    sides, space = model.sample.sides, model.fit.space
    if model.sample.settings.horizon is not None:
        return area_under_curve(model.predicted, *sides)
    if space.size == 2 and space.width == 1 and model.outcome.offset is None:
        # Every draw of a straight line orders the rows alike, so one sort serves them all.
        return 0.5 + (area_under_curve(space.columns, *sides) - 0.5) * np.sign(
            model.fit.coef[..., 1]
        )
    return area_under_curve(model.score, *sides)


def _adjusted_auc(model: Scored) -> Array:
    """Janes and Pepe's: a linear model matches each case to controls of the same confounds."""
    if not model.has_prediction:
        return np.full(len(model.score), 0.5)
    eta = np.atleast_2d(model.fit.eta)
    left = model.sample.among_controls.remove_fit(eta[:, None])[:, 0]
    left *= np.ptp(left, axis=-1, keepdims=True) > 1e-7 * np.ptp(eta, axis=-1, keepdims=True)
    return area_under_curve(left, *model.sample.sides)


def _nagelkerke(model: Scored) -> Array:
    outcome, null = model.outcome, model.sample.null_deviance
    size = outcome.total(np.ones(len(outcome.y)))
    return np.expm1((model.fit.deviance - null) / size) / np.expm1(
        (outcome.saturated_deviance - null) / size
    )


def _liability_r2(model: Scored) -> Array:
    """Lee, Goddard, Wray and Visscher's (2012) transform, which allows for oversampled cases."""
    outcome, prevalence = model.outcome, model.sample.settings.prevalence
    assert prevalence is not None
    share, cut = mean_of(outcome, outcome.y), -special.ndtri(prevalence)
    # A grouped row's trials vary around its share too.
    between = 1 - mean_of(outcome, outcome.y * (1 - outcome.y)) / (share * (1 - share))
    observed = np.nan_to_num(correlation(outcome, model.score)) ** 2 * between
    density = np.exp(-(cut**2) / 2) / np.sqrt(2 * np.pi)
    scale = (prevalence * (1 - prevalence) / density) ** 2 / (share * (1 - share))
    shift = density / prevalence * (share - prevalence) / (1 - prevalence)
    return scale * observed / (1 + scale * shift * (shift - cut) * observed)


def net_benefit(
    sides: tuple[Array, Array], rates: tuple[Array, Array], threshold: Array | float
) -> Array:
    cases, controls = (x.sum(axis=-1) for x in sides)
    return (rates[0] * cases - rates[1] * controls * threshold / (1 - threshold)) / (
        cases + controls
    )


def _class_recall(model: Scored) -> Array:
    outcome = model.outcome
    right, classes = model.predicted.argmax(axis=-1) == outcome.observed, range(outcome.depth)
    members = [1.0 * (outcome.observed == code) for code in classes]
    return np.nanmean([mean_of(outcome, right * x) / mean_of(outcome, x) for x in members], axis=0)


def _log_loss(model: Scored) -> Array:
    chances = model.predicted[:, np.arange(len(model.outcome.observed)), model.outcome.observed]
    return mean_of(model.outcome, -np.log(np.maximum(chances, 1e-300)))


def _new_information(model: Scored) -> Array:
    """A model's share of the full model's likelihood ratio. The gain is the prediction's share."""
    null = model.sample.null_deviance
    return np.clip((null - model.fit.deviance) / (null - model.sample.full_deviance), 0, 1)


Measure = Callable[[Scored], Array]
_OF_RISKS: dict[str, Measure] = {
    "auc": _auc,
    "brier": lambda x: brier(*x.sample.sides, x.predicted),
}
AT_THRESHOLD: dict[str, Measure] = {
    "sensitivity": lambda x: x.rates[0],
    "specificity": lambda x: 1 - x.rates[1],
    "balanced_accuracy": lambda x: (x.rates[0] + 1 - x.rates[1]) / 2,
    "net_benefit": lambda x: net_benefit(x.sample.sides, x.rates, x.sample.settings.threshold or 0),
}
_OF_ORDER: dict[str, Measure] = {"concordance": lambda x: x.outcome.concordance(x.score)}
_BY_KIND: dict[str, dict[str, Measure]] = {
    "continuous": {
        "r2": lambda x: r2(x.outcome, x.predicted),
        "mae": lambda x: mean_of(x.outcome, np.abs(x.outcome.y - x.predicted)),
        "rmse": lambda x: np.sqrt(mean_of(x.outcome, (x.outcome.y - x.predicted) ** 2)),
    },
    "binary": {"auc": _auc, "adjusted_auc": _adjusted_auc, **_OF_RISKS, "nagelkerke": _nagelkerke},
    "classes": {"balanced_accuracy": _class_recall, "log_loss": _log_loss},
    "ordinal": {**_OF_ORDER, "nagelkerke": _nagelkerke},
    "survival": _OF_ORDER,
    "matched": _OF_ORDER,
}


def measures_for(outcome: Outcome, settings: Settings) -> dict[str, Measure]:
    measures = dict(_BY_KIND[outcome.measured_as])
    if settings.horizon is not None:
        measures |= _OF_RISKS
    if settings.prevalence is not None:
        measures["liability_r2"] = _liability_r2
    if settings.threshold is not None:
        measures |= AT_THRESHOLD
    return measures | {"new_information": _new_information}
