"""What was observed in some rows, such as a centre's, and the errors of sums over them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from predconf._analyses.measures.censoring import with_estimated_censoring
from predconf._analyses.measures.sample import Sample
from predconf._base import Array
from predconf._fit.irls import Fit
from predconf._inference.concordance import area_influence, area_under_curve
from predconf._inference.estimates.estimates import Estimates
from predconf._model.options import FitOptions
from predconf._outcomes.base import Family, Outcome
from predconf._outcomes.binomial import Binomial
from predconf._outcomes.risk_sets import reached

SEPARATED = "the prediction separates the outcome"
_TRACE = 1e-12  # the weight of a row that counts for nothing, since a fit divides by it


@dataclass(frozen=True)
class Observed:
    outcome: Outcome
    options: FitOptions
    horizon: float | None = None
    uncensored: Array | None = None  # with None, each set of rows has its own Kaplan–Meier curve

    @classmethod
    def of(cls, sample: Sample, options: FitOptions) -> Observed:
        outcome = replace(sample.outcome, offset=None)
        if sample.settings.prevalence is not None:
            cases, controls = sample.sides
            outcome = replace(outcome, y=cases / (cases + controls), weights=cases + controls)
            return cls(outcome, options).robust()
        return cls(outcome, options, sample.settings.horizon, sample.uncensored)

    def robust(self) -> Observed:
        """For weights that stand for other people, and so are no counts."""
        if self.options.cov_type != "nonrobust":
            return self
        return replace(self, options=replace(self.options, cov_type="HC0"))

    def take(self, rows: Array) -> Observed:
        uncensored = None if self.uncensored is None else self.uncensored[rows]
        return Observed(
            self.outcome.take(rows), self.options.within(rows), self.horizon, uncensored
        )

    @cached_property
    def at_horizon(self) -> Observed:
        """With a time turned into whether the event came by the horizon."""
        if self.horizon is None:
            return self
        cases, controls = self.outcome.cases_and_controls(self.horizon, self.uncensored)
        outcome = Binomial(
            y=1.0 * (cases > 0),
            weights=np.maximum(cases + controls, _TRACE),
            family=Family("binomial", "cloglog"),
            name=self.outcome.name,
        )
        return Observed(outcome, self.options).robust()

    @property
    def unknown_because(self) -> str:
        """Why these rows do not tell even the mean outcome, where they do not."""
        ended = self.horizon is not None and reached(self.outcome.observed, self.horizon).all()
        return "follow-up ends by the horizon" if ended else ""

    @property
    def flat_because(self) -> str:
        """Why these rows cannot show how the outcome goes with the prediction, if they cannot."""
        outcome = self.at_horizon.outcome
        if len(outcome.y) < 3:
            return "too few rows"
        if outcome.constant:
            return "the outcome does not vary" if outcome.y.any() else "no events"
        return self.unknown_because

    def of_fit(self, fit: Fit, contrasts: Array) -> Estimates:
        covariance = self.options.dependence(self.outcome).covariance(fit)
        return Estimates.of_contrasts(covariance, contrasts, self.options.se_inflation)

    def of_terms(self, value: float, terms: Array, unweighted: Array | float = 0.0) -> Estimates:
        """From each row's part of the error of a value. `terms` carry any weights for censoring."""
        if self.horizon is not None and self.uncensored is None:
            terms = with_estimated_censoring(terms, self.outcome, self.horizon)
        dependence = self.options.dependence(self.outcome)
        resampler, error = dependence.resampler(self.options.se_inflation), np.nan
        if (df := resampler.independent_units - 1.0) > 0:
            error = float(dependence.variances(terms + unweighted)) ** 0.5 * resampler.inflation
        return Estimates(np.array([value]), np.array([error]), np.array([df]))

    def logit_auc(self, scores: Array) -> tuple[Estimates, str]:
        """With the reason, where there is none."""
        if reason := self.flat_because:
            return Estimates.unknown(), reason
        sides = self.outcome.cases_and_controls(self.horizon, self.uncensored)
        if min(map(np.count_nonzero, sides)) < 2:
            return Estimates.unknown(), "a single case or control"
        auc = area_under_curve(scores, *sides).item()
        if not 1e-9 < auc < 1 - 1e-9:
            return Estimates.unknown(), SEPARATED
        terms = area_influence(scores, *sides) / (auc * (1 - auc))
        return self.of_terms(special.logit(auc), terms), ""
