"""This module models times to an event by Cox's partial likelihood, with Efron's rule for ties."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np

from predconf._base import Array, PredconfError
from predconf._core.findings import Finding, found
from predconf._design.design import Design
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._fit.likelihood import TINY, CoupledInformation, Information, Slopes
from predconf._fit.space import cross_product
from predconf._formula.rlang.values import Survival
from predconf._inference.concordance import ordered_pairs
from predconf._outcomes import reading
from predconf._outcomes.base import Family, LikelihoodShares, NewRows
from predconf._outcomes.causes import censored_competitors, single_event
from predconf._outcomes.risk_sets import RiskSets, at_or_before, time_ranks
from predconf._outcomes.words import Words

_ALL_BUT_PERFECT = 0.98  # in concordance


class Hazards(CoupledInformation):
    """This is the information of Cox's partial likelihood, with the hazards that it rests on.

    Each event is compared with its risk set, less a fraction of the events that it ties with
    (Efron, 1977). `shares` are the events' weights, and `totals` the risk that each is compared
    with. A row's `risk` is its weight times its hazard ratio, and no probability. A slot is a time
    at which a stratum has events; see `RiskSets`.
    """

    def __init__(self, outcome: Cox, risk: Array, shares: Array, totals: Array) -> None:
        self._outcome = outcome
        self.sets = outcome.risk_sets
        self.risk = risk
        self.shares = shares
        self.totals = totals
        self.hazards = self._by_slot(shares / totals, 2)
        self.steps = self.hazards[0]  # of the cumulative baseline hazard, in each slot
        self.expected = (
            risk * self.sets.spread(*(hazard[..., None, :] for hazard in self.hazards))[..., 0, :]
        )
        super().__init__(np.maximum(self.expected, TINY))

    def _by_slot(self, values: Array, powers: int) -> list[Array]:
        """Sum the events' values in each slot, times rising powers of their Efron fractions."""
        events = self.sets.events
        fractions = self._outcome.ties[1]
        return [events.sum((values * fractions**k)[..., None, :])[..., 0, :] for k in range(powers)]

    @cached_property
    def _squared_hazards(self) -> list[Array]:
        return [sums[..., None, :] for sums in self._by_slot(self.shares / self.totals**2, 3)]

    def _pulls(self, at_risk: Array, at_event: Array) -> tuple[Array, Array]:
        """Turn a column's sums in the risk sets into its means there, times their hazards."""
        plain, once, twice = self._squared_hazards
        return plain * at_risk - once * at_event, once * at_risk - twice * at_event

    def apply(self, values: Array) -> Array:
        means = self.sets.spread(*self._pulls(*self.sets.sums(values, self.risk)))
        return self.expected[..., None, :] * values - self.risk[..., None, :] * means

    def cross(self, columns: Array) -> Array:
        at_risk, at_event = self.sets.sums(columns, self.risk)
        first, second = self._pulls(at_risk, at_event)
        whole = cross_product(columns, self.weights)
        return whole - first @ at_risk.mT + second @ at_event.mT

    def contributions(self, values: Array, score: Array) -> Array:
        """Return the score residuals of Lin and Wei (1989)."""
        return self._residuals(values, score, *self.sets.sums(values, self.risk))

    def _residuals(self, values: Array, score: Array, at_risk: Array, at_event: Array) -> Array:
        sets = self.sets
        died = self._outcome.event_weights
        means = self.hazards[0] * at_risk - self.hazards[1] * at_event
        means /= np.maximum(sets.of_events(died), TINY)
        spread = self.risk * sets.spread(*self._pulls(at_risk, at_event))
        return values * score - died * means[..., sets.exits] + spread


@dataclass(frozen=True, kw_only=True, eq=False)
class Cox(LikelihoodShares):
    """This outcome is a time to an event, which may be censored.

    y is 1 where the row ends in an event. A higher eta means an earlier event.
    """

    stop: Array
    start: Array | None
    strata: Array
    # Sorting the times is slow, so resamples of the same rows share it.
    sorted_times: list[RiskSets] = field(default_factory=list)

    row_fields: ClassVar[tuple[str, ...]] = ("y", "weights", "offset", "stop", "start", "strata")
    links = ("log",)
    supports = frozenset({"offset", "horizon=", "strata()", "to_statsmodels()"})
    measured_as = "survival"
    proportionality = "proportional_hazards"
    hazards_type: ClassVar[type[Hazards]] = Hazards
    tie_rule: ClassVar[Literal["Efron", "Breslow"]] = "Efron"

    @classmethod
    def read(cls, design: Design, family: Family) -> Self:
        value = reading.left_side(design)
        name = design.outcome_name
        if not isinstance(value, Survival):
            raise PredconfError(
                f"A survival model needs Surv(time, event) to the left of ~, and has {name}."
            )
        outcome = cls(
            **cls._read_status(design, value, family),
            stop=value.stop,
            start=value.start,
            strata=np.zeros(design.nobs, np.intp) if design.strata is None else design.strata.codes,
            weights=design.weights,
            offset=design.offset,
            family=family,
            name=name,
        )
        outcome.check_complete()
        return outcome

    @classmethod
    def _read_status(cls, design: Design, times: Survival, family: Family) -> dict[str, Any]:
        """Return the fields that come from the status in Surv()."""
        return {"y": single_event(design, times)}

    def take(self, rows: Array) -> Self:
        return replace(super().take(rows), sorted_times=[])

    @property
    def risk_sets(self) -> RiskSets:
        if not self.sorted_times:
            self.sorted_times.append(RiskSets(self.start, self.stop, self.y, self.levels))
        return self.sorted_times[0]

    @cached_property
    def levels(self) -> Grouping:
        return Grouping.of(self.strata) if self.strata.any() else Grouping.single(len(self.y))

    @property
    def observed(self) -> Array:
        return self.stop

    @property
    def for_regressor(self) -> Array:
        """These are the martingale residuals of a model with no terms."""
        return self.evaluate(np.zeros(len(self.y))).score

    @property
    def for_estimator(self) -> Array:
        """This is the structured array of events and times that scikit-survival takes."""
        fields = {"event": self.y > 0, "time": self.stop}
        if self.start is not None:
            fields["start"] = self.start
        dtype = [(name, values.dtype) for name, values in fields.items()]
        return np.asarray(np.rec.fromarrays(list(fields.values()), dtype=dtype))

    @property
    def balanced_on(self) -> Array:
        return self.y.astype(int)

    @property
    def default_covariance(self) -> str:
        """As in R, weights that cannot be counts of rows make the errors robust."""
        whole = self.weights is None or np.all(self.weights == np.round(self.weights))
        return "nonrobust" if whole and self.true_likelihood else "HC0"

    def complete_data_df(self, fit: Fit) -> float:
        return max(self.y.sum() - self.parameters(fit.edf), 1)

    @cached_property
    def event_weights(self) -> Array:
        return self.y if self.weights is None else self.y * self.weights

    @property
    def size(self) -> Array:
        return self.event_weights.sum(axis=-1)

    @property
    def constant(self) -> bool:
        """This says whether no event has another row at risk that outlives it."""
        if not self.y.any():
            return True
        at_risk, at_event = self.risk_sets.sums(np.ones((1, len(self.y))))
        return not np.any((at_event > 0) & (at_risk > at_event))

    def check_complete(self) -> None:
        if not self.y.any():
            raise PredconfError(
                f"{self.name} has no events in the {len(self.y):,} rows used: every time is "
                "censored. Check how the event is coded."
            )
        if self.constant:
            raise PredconfError(
                f"No event in {self.name} has another row at risk that outlives it, so there is "
                "nothing to compare. Check the times and the strata."
            )

    def cause_of_failure(self, fit: Fit) -> str:
        """Explain a failure. The likelihood is concave, so only extreme hazard ratios fail."""
        concordance = self.concordance(self.with_offset(fit.eta)).item()
        if concordance > _ALL_BUT_PERFECT:
            return (
                f"This is separation: its terms order the times perfectly, or all but perfectly "
                f"(concordance {concordance:.4f}), so the hazard ratio runs to infinity. Did the "
                "outcome leak into them?"
            )
        return (
            "Some rows' hazards are too far from the rest to compute with. Look for a far-out "
            "value in its terms, or for a term that separates the earliest events."
        )

    @cached_property
    def ties(self) -> tuple[Array, Array, Array]:
        """These are each event's weight, its Efron fraction, and the saturated log-likelihood.

        The fraction is the share of its tied events that it leaves out of its risk set. Tied events
        share their mean weight. A row that a resample lacks is no tie.
        """
        sets = self.risk_sets
        count = sets.events.expand(sets.of_events(1.0 * (self.event_weights > 0)))
        total = sets.events.expand(sets.of_events(self.event_weights))
        present = sets.tie_ranks < count
        count = np.maximum(count, 1)
        shares = present * total / count
        fractions = present * sets.tie_ranks / count
        if self.tie_rule == "Breslow":
            fractions = np.zeros(fractions.shape)
        best = -np.vecdot(shares, np.log(np.maximum((1 - fractions) * total, TINY)))
        return shares, fractions, best

    def evaluate(self, eta: Array, near: Information | None = None) -> Slopes:
        sets = self.risk_sets
        shares, fractions, best = self.ties
        with np.errstate(all="ignore"):
            eta = self.with_offset(eta)
            eta = eta - eta.max(axis=-1, keepdims=True)
            risk = np.exp(eta) if self.weights is None else np.exp(eta) * self.weights
            at_risk, at_event = (
                sets.events.expand(sums[..., 0, :]) for sums in sets.sums(risk[..., None, :])
            )
            totals = np.where(shares > 0, at_risk - fractions * at_event, 1.0)
            # A risk set that underflows makes the deviance NaN, so the step is shortened.
            totals = np.where(totals > TINY, totals, np.nan)
            likelihood = np.vecdot(self.event_weights, eta) - np.vecdot(shares, np.log(totals))
            hazards = self.hazards_type(self, risk, shares, totals)
        return Slopes(2 * (best - likelihood), self.event_weights - hazards.expected, hazards)

    def hazard_parts(self, fit: Fit, new: NewRows | None) -> tuple[Array, Array]:
        """Return the steps of the baseline hazard in each slot, and each row's hazard ratio."""
        hazards = self.evaluate(fit.eta).information
        eta = self.with_offset(fit.eta)
        assert isinstance(hazards, Hazards)
        origin = eta.max(axis=-1, keepdims=True)
        if new is not None:
            eta = new.eta_of(fit) + (0 if self.offset is None else new.offset)
        return hazards.steps, np.exp(np.minimum(eta - origin, -np.log(TINY)))

    def risk_by(self, fit: Fit, horizon: float, new: NewRows | None = None) -> Array:
        steps, relative = self.hazard_parts(fit, new)
        sets = self.risk_sets
        baselines = sets.strata.sum((steps * at_or_before(sets.times, horizon))[..., None, :])[
            ..., 0, :
        ]
        levels = self.levels.codes if new is None else new.levels
        return -np.expm1(-baselines[..., levels] * relative)

    def risk_warnings(self, design: Design) -> list[Finding]:
        return censored_competitors(design, reading.left_side(design))

    def concordance(self, scores: Array) -> Array:
        """Return Harrell's C, which compares an event with each row at risk that outlives it."""
        right, compared = self._pairs(scores)
        return right / compared

    def _pairs(self, scores: Array) -> Array:
        """Return the weight of the concordant pairs, and that of all comparable pairs."""
        sets = self.risk_sets
        count = len(self.y)
        weights = np.ones(count) if self.weights is None else self.weights
        strata = self.levels.codes if self.levels.size > 1 else None
        # Higher ranks are earlier, and an event comes before the rows censored in its slot.
        ranks = 2 * (sets.size - sets.exits) + self.y.astype(np.intp)
        pairs = np.array(ordered_pairs(scores, ranks, self.event_weights, weights, strata))
        if sets.entries is not None:  # less the rows that had not yet entered
            ranks = np.append(ranks, 2 * (sets.size - sets.entries.codes))
            scores = np.concatenate([scores, scores], axis=-1)
            none = 0 * weights
            upper, lower = (
                np.concatenate(sides, -1) for sides in ([self.event_weights, none], [none, weights])
            )
            strata = None if strata is None else np.tile(strata, 2)
            pairs -= ordered_pairs(scores, ranks, upper, lower, strata)
        return pairs

    @property
    def censored(self) -> Array:
        return self.y == 0

    def _uncensored(self, horizon: float) -> Array:
        """Return the Kaplan–Meier curve of censoring, before each row's time or the horizon."""
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        codes, times = time_ranks(self.stop)
        both = np.stack([weights, weights * self.censored], axis=-2)
        leaving, censored = np.moveaxis(Grouping(codes, len(times)).sum(both), -2, 0)
        later = leaving.sum(axis=-1, keepdims=True) - np.cumsum(leaving, axis=-1)
        curve = np.cumprod(np.maximum(later, TINY) / np.maximum(later + censored, TINY), axis=-1)
        return curve[..., np.minimum(codes, at_or_before(times, horizon).sum()) - 1]

    def cases_and_controls(
        self, horizon: float | None = None, uncensored: Array | None = None
    ) -> tuple[Array, Array]:
        if self.start is not None:
            raise PredconfError("horizon= needs one row for each person, as in Surv(time, event).")
        assert horizon is not None
        if uncensored is None:
            uncensored = self._uncensored(horizon)
        weights = 1.0 if self.weights is None else self.weights
        ended = at_or_before(self.stop, horizon)
        known = weights * ~(ended & self.censored) / np.maximum(uncensored, TINY)
        cases = known * (self.y * ended)
        return cases, known - cases

    def until(self, horizon: float) -> Cox:
        events = self.y * at_or_before(self.stop, horizon)
        return replace(self, y=events, strata=0 * self.strata, sorted_times=[])

    def origins(self, fit: Fit, levels: Array) -> Array:
        return self.levels.mean(self.with_offset(fit.eta))[levels]

    def predicted(self, eta: Array, information: Information) -> Array:
        return np.exp(eta)

    def expected(self, fit: Fit) -> Array:
        return self.y - self.residuals(fit)

    def residuals(self, fit: Fit) -> Array:
        return fit.score if self.weights is None else fit.score / self.weights

    def log_likelihood(self, fit: Fit) -> float:
        return float(self.ties[2] - fit.deviance / 2)

    def usual_deviance(self, fit: Fit) -> float:
        return -2 * self.log_likelihood(fit)

    def informative_events(self, fit: Fit) -> float:
        return float(self.y.sum())

    def with_trends(self, fit: Fit, steady: Array, varying: Array) -> tuple[Array, Array]:
        """Test for a trend in the rank of the event's time, as Grambsch and Therneau (1994) do."""
        hazards = fit.information
        sets = self.risk_sets
        assert isinstance(hazards, Hazards)
        times = np.sort(self.stop[self.y > 0])
        middle = np.searchsorted(times, sets.times) + np.searchsorted(times, sets.times, "right")
        trend = middle / len(times) - 1
        once, twice = (
            Hazards(
                self, hazards.risk, hazards.shares * trend[sets.events.codes] ** k, hazards.totals
            )
            for k in (1, 2)
        )
        score = varying @ (self.event_weights * trend[sets.exits] - once.expected)
        mixed = once.apply(varying) @ steady.T
        information = np.block([[hazards.cross(steady), mixed.T], [mixed, twice.cross(varying)]])
        return np.append(steady @ fit.score, score), information

    def remarks(self, design: Design) -> list[Finding]:
        return [found("explained_randomness")]

    @property
    def words(self) -> Words:
        return Words(
            "Cox",
            "hazard",
            "log hazard",
            symbol="ρ²",
            variation="randomness",
            ratio="hazard ratio",
            residual="Martingale residual",
            expected="Log hazard ratio",
            axis="the follow-up",
        )

    def position(self, fit: Fit) -> Array:
        # The expected events grow with a row's own time, so residuals always fall along them.
        return fit.eta - fit.eta.mean()

    @property
    def _other_endings(self) -> str:
        """This is the summary's sentence on competing events and censored rows, if it has one."""
        return ""

    def describe(self, fit: Fit | None) -> str:
        events = f"Events: {int(self.y.sum()):,}, with ties by {self.tie_rule}'s rule."
        strata = f" Strata: {self.levels.size:,}." if self.levels.size > 1 else ""
        return events + self._other_endings + strata
