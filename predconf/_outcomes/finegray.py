"""This module holds Fine and Gray's model of one cause's cumulative incidence, as in R's cmprsk."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from predconf._base import Array, PredconfError
from predconf._core.findings import Finding, found
from predconf._design.design import Design
from predconf._fit.baseline import batches
from predconf._fit.irls import Fit
from predconf._inference.concordance import ordered_pairs
from predconf._outcomes.base import Outcome
from predconf._outcomes.competing import Competing
from predconf._outcomes.cox import Cox, Hazards
from predconf._outcomes.finegray_risk_sets import FineGrayRiskSets, Schedule
from predconf._outcomes.risk_sets import RiskSets
from predconf._outcomes.words import Words


class _SubdistributionHazards(Hazards):
    """This is the information of Fine and Gray's weighted partial likelihood."""

    def contributions(self, values: Array, score: Array) -> Array:
        """Return the score residuals, with each row's effect on the curve of censoring."""
        if not isinstance(self.sets, FineGrayRiskSets):
            return super().contributions(values, score)
        parts = np.empty(values.shape)
        for some in batches(values.shape[-2], values.shape[-1]):  # to keep temporaries small
            block = values[..., some, :]
            sums = self.sets.sums(block, self.risk)
            parts[..., some, :] = self._residuals(block, score, *sums)
            pulls = self._pulls(*sums)[0]
            parts[..., some, :] += self.sets.through_censoring(block, self.risk, self.steps, pulls)
        return parts


@dataclass(frozen=True, kw_only=True, eq=False)
class FineGray(Competing):
    """This outcome has Cox's likelihood, in risk sets that keep rows after a competing event."""

    schedules: list[Schedule] = field(default_factory=list)  # shared, as `sorted_times` is

    supports = Competing.supports - {"to_statsmodels()"}
    true_likelihood = False
    weights_for_censoring = True
    hazards_type = _SubdistributionHazards
    tie_rule = "Breslow"

    def take(self, rows: Array) -> Self:
        return replace(super().take(rows), schedules=[])

    def until(self, horizon: float) -> Cox:
        return Cox.until(replace(self, schedules=[]), horizon)

    def check_complete(self) -> None:
        if self.start is not None:
            raise PredconfError(
                "The Fine-Gray model needs one row for each person, as in Surv(time, status). "
                'With start times, use family="cox" and the same cause=.'
            )
        super().check_complete()

    @cached_property
    def risk_sets(self) -> RiskSets:
        sets = super().risk_sets
        if not self.competing.any():
            return sets
        if not self.schedules:
            self.schedules.append(
                Schedule(sets, self.stop, self.y, self.competing > 0, self.levels)
            )
        return FineGrayRiskSets(sets, self.schedules[0], self.weights)

    @property
    def for_estimator(self) -> Array:
        """A row with a competing event never has this one, so it is censored at the very end."""
        records = super().for_estimator
        records["time"][self.competing > 0] = self.stop.max()
        return records

    def _pairs(self, scores: Array) -> Array:
        """Also compare an event with each earlier competing event, by its weight."""
        sets = self.risk_sets
        pairs = super()._pairs(scores)
        if not isinstance(sets, FineGrayRiskSets):
            return pairs
        rows = self.schedules[0].rows
        upper = self.event_weights * sets.of_slots[..., sets.exits]
        lower = np.zeros(upper.shape)
        lower[..., rows] = sets.of_rows * (1 if self.weights is None else self.weights[..., rows])
        strata = self.levels.codes if self.levels.size > 1 else None
        return pairs + ordered_pairs(scores, sets.exits, upper, lower, strata)

    def censoring_bias(self, fit: Fit) -> tuple[Outcome, Array] | None:
        sets = self.risk_sets
        hazards = fit.information
        if not isinstance(sets, FineGrayRiskSets) or not isinstance(hazards, Hazards):
            return None
        censoring = self._cox_model_of(self.censored)
        if censoring.constant:
            return None
        return censoring, hazards.risk * sets.censoring_missed(hazards.steps)

    def remarks(self, design: Design) -> list[Finding]:
        return [*super().remarks(design), found("subdistribution")]

    @property
    def words(self) -> Words:
        return replace(
            super().words,
            model="Fine-Gray",
            target=f"cumulative incidence of cause {self.causes.event!r}",
            scale="log subdistribution hazard",
            ratio="subdistribution hazard ratio",
            expected="Log subdistribution hazard ratio",
        )
