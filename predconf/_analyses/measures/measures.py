"""This module defines the measures of a fitted model, as one table of small functions.

Each works on a batch of fits, such as those to bootstrap resamples.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from predconf._analyses.measures.raw import (
    accuracy_of_risks,
    correlation,
    mean_of,
    net_benefit,
    r2,
    rates_at_threshold,
)
from predconf._analyses.measures.sample import Sample, Settings
from predconf._base import Array
from predconf._fit.irls import Fit
from predconf._inference.concordance import binned
from predconf._model.nested_fits import MODELS, NestedFits
from predconf._outcomes.base import Outcome

# Keeps the deviance of a risk that a resample has put at 0 or 1 finite.
_LEAST_RISK = 1e-6


@dataclass(frozen=True)
class Models:
    """These models were fitted to the sample `trained`, and are scored on `sample`.

    The two are the same unless optimism is being measured. The first fit is the null model.
    """

    fits: Sequence[Fit]
    trained: Sample
    sample: Sample
    #: These are the fits' deviances on `sample`.
    likelihood_deviances: Sequence[Array]
    #: For speed, resamples put the scores in this many bins and do not sort them.
    bins: int | None = None

    @classmethod
    def as_fitted(cls, fits: Sequence[Fit], sample: Sample, bins: int | None = None) -> Models:
        """Score the models on the sample that they were fitted to."""
        return cls(fits, sample, sample, [fit.deviance for fit in fits], bins)

    @cached_property
    def deviances(self) -> Sequence[Array]:
        """These are the fits' deviances, in the population where a prevalence was given."""
        if self.sample.settings.prevalence is None:
            return self.likelihood_deviances
        cases, controls = self.sample.case_control_weights
        deviances = []
        for place in range(len(self.fits)):
            risks = Scored(self, place).predicted.clip(_LEAST_RISK, 1 - _LEAST_RISK)
            log_likelihood = np.vecdot(cases, np.log(risks)) + np.vecdot(controls, np.log1p(-risks))
            deviances.append(self.sample.outcome.saturated_deviance - 2 * log_likelihood)
        return deviances


@dataclass(frozen=True)
class Scored:
    """This is the model at one place among `models`, with what its measures need."""

    models: Models
    #: The model's index in `models.fits`.
    place: int
    #: This is False for the confound model, which lacks the prediction's terms.
    has_prediction: bool = True

    @property
    def fit(self) -> Fit:
        return self.models.fits[self.place]

    @property
    def sample(self) -> Sample:
        return self.models.sample

    @property
    def outcome(self) -> Outcome:
        return self.sample.outcome

    @cached_property
    def score(self) -> Array:
        """This is the (batch, rows) linear predictor, with the sign that rises with the outcome."""
        eta = np.atleast_2d(self.outcome.with_offset(self.fit.eta))
        return eta if self.outcome.sign > 0 else -eta

    @cached_property
    def predicted(self) -> Array:
        """These are the predicted means, or for survival the risks by the horizon."""
        fit = self.fit
        trained = self.models.trained
        outcome = trained.outcome
        horizon = trained.settings.horizon
        if horizon is None:
            eta = np.atleast_2d(outcome.with_offset(fit.eta))
            return trained.in_population(outcome.predicted(eta, fit.information))
        return np.atleast_2d(outcome.risk_by(fit, horizon))

    @cached_property
    def rates(self) -> tuple[Array, Array]:
        """These are the true and the false positive rate at the threshold."""
        return rates_at_threshold(self.sample, self.predicted)

    def area(self, scores: Array) -> Array:
        """Give the area under the ROC curve of these scores."""
        return self.sample.area(scores, self.models.bins)


def _auc(model: Scored) -> Array:
    space = model.fit.space
    levels = model.outcome.levels
    if levels is not None:  # each stratum has its own baseline
        return model.area(model.predicted)
    if space.size == 2 and space.width == 1 and model.outcome.offset is None:
        # A straight line orders the rows alike in every resample, so one sort serves them all.
        return 0.5 + (model.area(space.columns) - 0.5) * np.sign(model.fit.coef[..., 1])
    return model.area(model.score)


def _adjusted_auc(model: Scored) -> Array:
    """Give the covariate-adjusted AUC of Janes and Pepe.

    A linear model among the controls compares each case with controls of the same confounds.
    """
    if not model.has_prediction:
        return np.full(len(model.score), 0.5)
    eta = np.atleast_2d(model.fit.eta)
    residuals = model.models.trained.among_controls.remove_fit(eta[:, None])[:, 0]
    beyond_rounding = np.vecdot(residuals, residuals) > 1e-14 * np.vecdot(eta, eta)
    return 0.5 + (model.area(residuals) - 0.5) * beyond_rounding


def _nagelkerke(model: Scored) -> Array:
    """Give Nagelkerke's R², which is that of Cox and Snell over its largest possible value."""
    outcome = model.outcome
    deviances = model.models.deviances
    size = outcome.total(np.ones(len(outcome.y)))
    null = deviances[0]
    most = np.expm1((outcome.saturated_deviance - null) / size)
    return np.expm1((deviances[model.place] - null) / size) / most


def _liability_r2(model: Scored) -> Array:
    """Give the liability-scale R² of Lee, Goddard, Wray and Visscher (2012).

    It allows for oversampled cases.
    """
    outcome = model.outcome
    prevalence = model.sample.settings.prevalence
    assert prevalence is not None
    share = mean_of(outcome, outcome.y)
    cut = -special.ndtri(prevalence)
    # A grouped row's trials vary around its share too.
    between = 1 - mean_of(outcome, outcome.y * (1 - outcome.y)) / (share * (1 - share))
    observed = np.nan_to_num(correlation(outcome, model.score)) ** 2 * between
    density = np.exp(-(cut**2) / 2) / np.sqrt(2 * np.pi)
    scale = (prevalence * (1 - prevalence) / density) ** 2 / (share * (1 - share))
    shift = density / prevalence * (share - prevalence) / (1 - prevalence)
    return scale * observed / (1 + scale * shift * (shift - cut) * observed)


def _class_recall(model: Scored) -> Array:
    """Give the balanced accuracy of several classes, which is the mean of their recalls."""
    outcome = model.outcome
    right = model.predicted.argmax(axis=-1) == outcome.observed
    classes = [1.0 * (outcome.observed == code) for code in range(outcome.rows_per_obs)]
    recalls = [mean_of(outcome, right * members) / mean_of(outcome, members) for members in classes]
    return np.nanmean(recalls, axis=0)


def _accuracy(model: Scored) -> Array:
    """Give the share of rows that the model puts in their own class."""
    outcome = model.outcome
    if outcome.measured_as == "binary":
        return accuracy_of_risks(model.sample, model.predicted)
    return mean_of(outcome, 1.0 * (model.predicted.argmax(axis=-1) == outcome.observed))


def _log_loss(model: Scored) -> Array:
    chances = model.predicted[:, np.arange(len(model.outcome.observed)), model.outcome.observed]
    return mean_of(model.outcome, -np.log(np.maximum(chances, 1e-300)))


def _new_information(model: Scored) -> Array:
    """Give a model's share of the full model's likelihood-ratio statistic.

    The gain in it, from the confound model to the full one, is the prediction's share.
    """
    deviances = model.models.deviances
    return np.clip((deviances[0] - deviances[model.place]) / (deviances[0] - deviances[-1]), 0, 1)


Measure = Callable[[Scored], Array]
_OF_RISKS: dict[str, Measure] = {
    "auc": _auc,
    "brier": lambda model: model.sample.brier(model.predicted),
}
AT_THRESHOLD: dict[str, Measure] = {
    "sensitivity": lambda model: model.rates[0],
    "specificity": lambda model: 1 - model.rates[1],
    "balanced_accuracy": lambda model: (model.rates[0] + 1 - model.rates[1]) / 2,
    "net_benefit": lambda model: net_benefit(
        model.sample.case_control_weights, model.rates, model.sample.settings.threshold or 0
    ),
}
_OF_ORDER: dict[str, Measure] = {
    "concordance": lambda model: model.outcome.concordance(binned(model.score, model.models.bins))
}
_BY_KIND: dict[str, dict[str, Measure]] = {
    "continuous": {
        "r2": lambda model: r2(model.outcome, model.predicted),
        "mae": lambda model: mean_of(model.outcome, np.abs(model.outcome.y - model.predicted)),
        "rmse": lambda model: np.sqrt(
            mean_of(model.outcome, (model.outcome.y - model.predicted) ** 2)
        ),
    },
    "binary": {
        "auc": _auc,
        "adjusted_auc": _adjusted_auc,
        **_OF_RISKS,
        "nagelkerke": _nagelkerke,
        "accuracy": _accuracy,
    },
    "classes": {"balanced_accuracy": _class_recall, "log_loss": _log_loss, "accuracy": _accuracy},
    "ordinal": {**_OF_ORDER, "nagelkerke": _nagelkerke},
    "survival": _OF_ORDER,
    "matched": _OF_ORDER,
}


def measures_for(outcome: Outcome, settings: Settings) -> dict[str, Measure]:
    """Choose the measures that suit this outcome and these settings."""
    measures = dict(_BY_KIND[outcome.measured_as])
    if settings.horizon is not None:
        measures |= _OF_RISKS
    if settings.prevalence is not None:
        measures["liability_r2"] = _liability_r2
    if settings.threshold is not None:
        measures |= AT_THRESHOLD
    return measures | {"new_information": _new_information}


def three_models(models: Models) -> list[Scored]:
    """Give the prediction, confound and full models, where the fits are those of `four_fits`."""
    return [Scored(models, place, name != "confounds") for place, name in enumerate(MODELS, 1)]


def four_fits(fits: NestedFits) -> list[Fit]:
    """List the null, prediction, confound and full fits."""
    return [fits.confound_model.null, *fits.by_model.values()]


def fitted_models(fits: NestedFits, settings: Settings) -> list[Scored]:
    """Give the prediction, confound and full models, scored on the rows they were fitted to."""
    return three_models(Models.as_fitted(four_fits(fits), Sample.of(fits, settings)))
