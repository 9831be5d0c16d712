"""This module holds the rows that measures are taken on, and weighs each as a case or a control."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np

from predconf._analyses.measures.censoring import censoring_model, uncensored_by
from predconf._base import Array, PredconfError, check_choice, check_level
from predconf._core.arguments import Censoring
from predconf._fit.baseline import Adjuster
from predconf._fit.irls import Fit
from predconf._inference.concordance import area_under_curve, binned, binned_area
from predconf._inference.resampling.shortcuts import Approximation, refitted
from predconf._model.confound_model import ConfoundModel
from predconf._model.nested_fits import NestedFits
from predconf._model.prediction import check_horizon
from predconf._outcomes.base import Outcome


@dataclass(frozen=True)
class Settings:
    """These are the user's options for the measures, which say who counts as a case."""

    prevalence: float | None = None
    horizon: float | None = None
    threshold: float | None = None
    #: With None, Kaplan and Meier's curve is used although the user did not name it.
    censoring: Censoring | None = None

    @property
    def given(self) -> dict[str, Any]:
        """These are the settings that are not at their defaults."""
        return {name: value for name, value in vars(self).items() if value is not None}


def read_settings(
    outcome: Outcome,
    prevalence: Any = None,
    horizon: Any = None,
    threshold: Any = None,
    censoring: Any = None,
) -> Settings:
    """Check the user's options, and refuse those that do not suit this outcome."""
    if prevalence is not None:
        outcome.require("prevalence=")
        prevalence = check_level("prevalence", prevalence)
    if horizon is not None:
        horizon = check_horizon(outcome, horizon)
        if not outcome.cases_and_controls(horizon)[0].any():
            raise PredconfError(
                f"No event has happened by horizon={horizon:g}. Choose a later one."
            )
    if threshold is not None:
        if horizon is None:
            outcome.require("threshold=")
        threshold = check_level("threshold", threshold)
    if censoring is not None:
        check_choice("censoring", censoring, get_args(Censoring))
    if censoring == "confounds" and horizon is None:
        raise PredconfError(
            "censoring= weights the measures of a survival outcome at a time, so it needs horizon=."
        )
    return Settings(prevalence, horizon, threshold, None if horizon is None else censoring)


@dataclass(frozen=True)
class Sample:
    """A sample is the outcome as it was observed, or under a batch of bootstrap resamples."""

    outcome: Outcome
    settings: Settings
    confound_model: ConfoundModel
    censoring: Fit | None = None  # the model of censoring given the confounds, if one is used
    #: For a part of the rows that `censoring` was fitted to, these are their positions.
    rows: Array | None = None

    @classmethod
    def of(cls, fits: NestedFits, settings: Settings) -> Sample:
        censoring = None
        if settings.censoring == "confounds" and settings.horizon is not None:
            censoring = censoring_model(fits, settings.horizon)
        return cls(fits.outcome, settings, fits.confound_model, censoring)

    def resampled(self, counts: Array, approximation: Approximation) -> Sample:
        """Give the sample with each row repeated by `counts`, and any model of
        censoring refitted.
        """
        censoring = self.censoring and refitted([self.censoring], counts, approximation)[0]
        return replace(self, outcome=self.outcome.repeated(counts), censoring=censoring)

    def part(self, members: Array) -> Sample:
        """Return some of the observations, for raw measures. Any model of censoring is kept."""
        rows = np.flatnonzero(self.outcome.per_row(members))
        return replace(self, outcome=self.outcome.take(rows), rows=rows)

    @cached_property
    def uncensored(self) -> Array | None:
        """This is each row's modelled chance of being uncensored, or None for Kaplan–Meier's."""
        if self.censoring is None:
            return None
        chances = uncensored_by(self.censoring)
        return chances if self.rows is None else chances[self.rows]

    @cached_property
    def _as_sampled(self) -> tuple[Array, Array]:
        """These are each row's weights as a case and as a control, at the sample's prevalence."""
        return self.outcome.cases_and_controls(self.settings.horizon, self.uncensored)

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        """These multiply the weights of the cases and of the controls, to give the prevalence."""
        prevalence = self.settings.prevalence
        assert prevalence is not None
        cases, controls = (side.sum(axis=-1, keepdims=True) for side in self._as_sampled)
        total = cases + controls
        return prevalence * total / cases, (1 - prevalence) * total / controls

    @cached_property
    def case_control_weights(self) -> tuple[Array, Array]:
        """These are each row's weights as a case and as a control, in the population."""
        cases, controls = self._as_sampled
        if self.settings.prevalence is None:
            return cases, controls
        return cases * self._factors[0], controls * self._factors[1]

    @cached_property
    def _weights(self) -> Array:
        return np.add(*self.case_control_weights)

    @cached_property
    def _total(self) -> Array:
        return self._weights.sum(axis=-1)

    @cached_property
    def risk(self) -> Array:
        """This is the share of cases."""
        return self.case_control_weights[0].sum(axis=-1) / self._total

    @cached_property
    def _is_case(self) -> Array | None:
        """This marks the cases. It is None where some row weighs as both a case and a control."""
        cases, controls = (
            np.atleast_2d(side).sum(axis=0) > 0 for side in self.case_control_weights
        )
        return None if np.any(cases & controls) else cases

    def area(self, scores: Array, bins: int | None = None) -> Array:
        """Give the area under the ROC curve. With `bins`, the scores are binned and not sorted."""
        if bins is None or self._is_case is None:
            return area_under_curve(binned(scores, bins), *self.case_control_weights)
        return binned_area(scores, bins, self._is_case, self._weights)

    def brier(self, risks: Array) -> Array:
        """Give the Brier score of these risks, under the weights of cases and controls."""
        squares = np.vecdot(self._weights, risks**2)
        hits = np.vecdot(self.case_control_weights[0], risks)
        return self.risk + (squares - 2 * hits) / self._total

    def in_population(self, risks: Array) -> Array:
        """Move risks that were fitted to these rows to the prevalence, by Bayes' rule."""
        if self.settings.prevalence is None:
            return risks
        as_case = risks * self._factors[0]
        return as_case / (as_case + (1 - risks) * self._factors[1])

    @cached_property
    def among_controls(self) -> Adjuster:
        """This regresses on the confounds among the controls, for the covariate-adjusted AUC."""
        # A tiny weight on the cases defines the coefficient of a factor level with no control.
        cases, controls = self._as_sampled
        weights = controls + 1e-9 * (cases + np.mean(controls))
        return Adjuster.least_squares(self.confound_model.by_observation.space, weights)
