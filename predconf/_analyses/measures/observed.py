"""This module gives standard errors for measures such as the AUC in one centre's rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from predconf._analyses.measures.censoring import with_estimated_censoring
from predconf._analyses.measures.sample import Sample
from predconf._analyses.separation import PENALISED, corrected_logit_auc
from predconf._base import Array
from predconf._fit.irls import Fit
from predconf._inference.concordance import area_influence, area_under_curve
from predconf._inference.estimates.estimates import Estimates
from predconf._inference.estimates.moderation import RELIABLE_DF
from predconf._model.options import FitOptions
from predconf._model.trials import trial_counts
from predconf._outcomes.base import Family, Outcome
from predconf._outcomes.binomial import Binomial
from predconf._outcomes.risk_sets import at_or_before

SEPARATED = "the prediction separates the outcome"
_TINY_WEIGHT = 1e-12  # the weight of a row that counts for nothing, since a fit divides by it


def _trial_influence(scores: Array, cases: Array, controls: Array) -> Array:
    """Give the part of the AUC's error (DeLong's) that one case, and one control, of a row has."""
    weights = np.array([cases, controls])
    none = np.zeros(len(scores))
    parts = area_influence(np.tile(scores, 2), np.append(cases, none), np.append(none, controls))
    per_trial = np.divide(
        parts.reshape(2, -1),
        weights,
        out=np.zeros(weights.shape),
        where=weights > 0,
    )
    # The variance's factor n / (n - 1) counted rows, and must count trials.
    rows = np.count_nonzero(weights, axis=1)
    trials = weights.sum(axis=1)
    return per_trial * np.sqrt(trials / (trials - 1) * np.maximum(rows - 1, 1) / rows)[:, None]


@dataclass(frozen=True)
class Observed:
    """This is the outcome in some rows, with what is needed for the errors of estimates from it."""

    outcome: Outcome
    options: FitOptions
    horizon: float | None = None
    #: Each row's modelled chance of being uncensored. With None, each set of rows has its own
    #: Kaplan–Meier curve.
    uncensored: Array | None = None
    trials: Array | None = None  # each row's number of trials, where binomial rows are grouped

    @classmethod
    def of(cls, sample: Sample, options: FitOptions) -> Observed:
        outcome = replace(sample.outcome, offset=None)
        trials = trial_counts(sample.confound_model)
        if sample.settings.prevalence is not None:
            cases, controls = sample.case_control_weights
            outcome = replace(outcome, y=cases / (cases + controls), weights=cases + controls)
            return cls(outcome, options, trials=trials).robust()
        return cls(outcome, options, sample.settings.horizon, sample.uncensored, trials)

    @property
    def counts(self) -> Array:
        """This is the number of observations that each row stands for."""
        return np.ones(len(self.outcome.y)) if self.trials is None else self.trials

    @property
    def size(self) -> int:
        """This is the number of observations, which counts each trial of a grouped row."""
        return int(self.counts.sum())

    @property
    def has_independent_trials(self) -> bool:
        """Say whether the trials of grouped rows, and not the rows, are the independent units."""
        if self.trials is None or not self.outcome.known_scale:
            return False
        return self.options.dependence(self.outcome).classical

    def robust(self) -> Observed:
        """Switch to robust errors, for weights that stand for other people and so are no counts."""
        return replace(self, options=self.options.robust())

    def take(self, rows: Array) -> Observed:
        uncensored = None if self.uncensored is None else self.uncensored[rows]
        trials = None if self.trials is None else self.trials[rows]
        return Observed(
            self.outcome.take(rows), self.options.within(rows), self.horizon, uncensored, trials
        )

    @cached_property
    def at_horizon(self) -> Observed:
        """This is the same with a time turned into whether the event came by the horizon."""
        if self.horizon is None:
            return self
        cases, controls = self.outcome.cases_and_controls(self.horizon, self.uncensored)
        outcome = Binomial(
            y=1.0 * (cases > 0),
            weights=np.maximum(cases + controls, _TINY_WEIGHT),
            family=Family("binomial", "cloglog"),
            name=self.outcome.name,
        )
        return Observed(outcome, self.options).robust()

    @property
    def unknown_because(self) -> str:
        """This says why these rows do not tell even the mean outcome, and is empty
        where they do.
        """
        ended = self.horizon is not None and at_or_before(self.outcome.observed, self.horizon).all()
        return "follow-up ends by the horizon" if ended else ""

    @property
    def no_association_because(self) -> str:
        """This says why these rows cannot relate the outcome to the prediction, or else
        is empty.
        """
        outcome = self.at_horizon.outcome
        if self.size < 3:
            return "too few rows"
        if outcome.constant:
            return "the outcome does not vary" if outcome.y.any() else "no events"
        return self.unknown_because

    def of_fit(self, fit: Fit, contrasts: Array) -> Estimates:
        """Estimate contrasts of a fit to these rows, with errors that allow for their
        dependence.
        """
        covariance = self.options.dependence(self.outcome).covariance(fit)
        return Estimates.of_contrasts(covariance, contrasts)

    def from_influence(
        self, value: float, terms: Array, unweighted: Array | float = 0.0
    ) -> Estimates:
        """Give a value its standard error, from each row's influence on it.

        `terms` carry any weights for censoring, and `unweighted` is the part that does not.
        """
        if self.horizon is not None and self.uncensored is None:
            terms = with_estimated_censoring(terms, self.outcome, self.horizon)
        dependence = self.options.dependence(self.outcome)
        resampler = dependence.resampler()
        df = resampler.independent_units - 1.0
        error = np.nan
        if df > 0:
            # The resampler's factor allows for any correlation between folds, and for few units.
            variance = float(dependence.uninflated.variances(terms + unweighted))
            error = variance**0.5 * resampler.inflation
        return Estimates(np.array([value]), np.array([error]), np.array([df]))

    def from_trial_influence(self, value: float, per_case: Array, per_control: Array) -> Estimates:
        """Estimate a value from the part of its error that one case or control of each row has."""
        cases, controls = self.outcome.cases_and_controls()
        spread_by_row = np.sqrt(cases * per_case**2 + controls * per_control**2)
        variance = self.options.dependence(self.outcome).variances(spread_by_row)
        error = np.sqrt(variance * self.size / (self.size - 1))
        return Estimates(np.array([value]), np.array([error]), np.array([self.size - 1.0]))

    def logit_auc(self, scores: Array) -> tuple[Estimates, str]:
        """Estimate the logit of the AUC. A note says why there is none, or if it is penalised."""
        if reason := self.no_association_because:
            return Estimates.unknown(), reason
        weights = self.outcome.cases_and_controls(self.horizon, self.uncensored)
        count = np.sum if self.has_independent_trials else np.count_nonzero
        cases, controls = (round(float(count(side))) for side in weights)
        if min(cases, controls) < 2:
            return Estimates.unknown(), "a single case or control"
        codes = np.unique(scores, return_inverse=True)[1]
        ties = np.bincount(codes, self.counts * (np.add(*weights) > 0))
        differing = ties.sum() - ties.max()
        if differing < 2:
            reason = "the prediction does not vary" + (", but for one row" if differing else "")
            return Estimates.unknown(), reason
        auc = area_under_curve(scores, *weights).item()
        if not 1e-9 < auc < 1 - 1e-9:
            dependence = self.options.dependence(self.outcome)
            return corrected_logit_auc(auc > 0.5, cases, controls, dependence), PENALISED
        if self.has_independent_trials:
            per_trial = _trial_influence(scores, *weights) / (auc * (1 - auc))
            estimate = self.from_trial_influence(special.logit(auc), *per_trial)
        else:
            terms = area_influence(scores, *weights) / (auc * (1 - auc))
            estimate = self.from_influence(special.logit(auc), terms)
        # DeLong's variance can rest on a handful of rows, however many the others are.
        if (df := min(cases, controls, differing) - 1) < RELIABLE_DF:
            estimate = replace(estimate, df=np.minimum(estimate.df, df))
        return estimate, ""
