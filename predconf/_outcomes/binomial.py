"""This module models two classes, or the share of trials that succeeded."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from predconf._base import Array, PredconfError
from predconf._core.findings import Finding, found
from predconf._design.design import Design
from predconf._design.variants import source_of, with_confounds
from predconf._fit.irls import Fit
from predconf._fit.likelihood import Information
from predconf._formula.rlang.values import Factor, Numeric, RandomIntercept
from predconf._formula.syntax.nodes import spell
from predconf._outcomes import reading
from predconf._outcomes.base import Family
from predconf._outcomes.counts import excess_variance
from predconf._outcomes.glm import GLM_FEATURES, GeneralizedLinear
from predconf._outcomes.links import RowTerms, binary_logit_terms, binomial_terms
from predconf._outcomes.words import Words, of_probabilities

_FEATURES = GLM_FEATURES | {"event=", "prevalence=", "threshold="}
_MOST_IN_A_SET = 20  # on average; larger levels bear an intercept each without much bias


@dataclass(frozen=True, kw_only=True, eq=False)
class Binomial(GeneralizedLinear):
    """This outcome is binary, or a number of successes in some trials.

    Without `classes`, y is the share of successes, and the weights are the numbers of trials.
    """

    links = ("logit", "probit", "cloglog")
    peer_names = ("Binomial", "binomial")
    supports = _FEATURES | {"to_pygam()"}
    measured_as = "binary"

    @classmethod
    def read(cls, design: Design, family: Family) -> Self:
        value = reading.left_side(design)
        if isinstance(value, Numeric) and len(value.columns) == 2:
            return cls._from_counts(value.columns, design, family)
        value = reading.single_column(design)
        if isinstance(value, Numeric) and family.proportions and family.event is None:
            y = value.columns[0]
            if y.min() >= 0 and y.max() <= 1 and np.any(y * (1 - y)):
                return cls.of(y, design, family)._with_whole_successes()
        y, classes = reading.events(design, family.event)
        return replace(cls.of(y, design, family), classes=classes)

    @classmethod
    def _from_counts(cls, counts: Array, design: Design, family: Family) -> Self:
        """Read the two columns of cbind(successes, failures)."""
        trials = counts.sum(axis=0)
        name = design.outcome_name
        if family.event is not None:
            raise PredconfError(f"The first column of {name} counts the events, so drop event=.")
        if counts.min() < 0 or trials.min() == 0:
            raise PredconfError(
                f"{name} must count successes and failures: none below 0, and a trial or more in "
                "each row. Correct or drop the other rows."
            )
        outcome = cls.of(counts[0] / trials, design, family)
        outcome.check_complete()
        replace(outcome, weights=trials)._with_whole_successes()
        return replace(outcome, weights=trials * outcome.prior_weights)

    def _with_whole_successes(self) -> Self:
        """Return this outcome, or refuse it if its successes are not whole numbers."""
        y = self.y
        successes = self.y * self.prior_weights
        if self.known_scale and np.any(fractional := np.abs(successes - successes.round()) > 0.01):
            raise PredconfError(
                f"The outcome {self.name} holds fractions such as {y[fractional][0]:g}. Give the "
                'numbers of trials as weights=, use family="quasibinomial", or drop those rows.'
            )
        return self

    def has(self, feature: str) -> bool:
        logistic = self.family.link == "logit"
        return super().has(feature) or (feature == "measurement_error()" and logistic)

    @property
    def has_trials(self) -> bool:
        return not self.classes and self.weights is not None

    def row_terms(self, y: Array, eta: Array) -> RowTerms:
        if self.categorical and self.family.link == "logit":
            return binary_logit_terms(y, eta)
        return binomial_terms(y, eta, self.family.link)

    def pooled_terms(self, y: Array, eta: Array) -> RowTerms:
        if self.categorical and self.family.link == "logit":
            return binary_logit_terms(y, eta, pooled=True)
        return self.row_terms(y, eta)

    @cached_property
    def categorical(self) -> bool:
        return not np.any(self.y * (1 - self.y))

    @cached_property
    def saturated_deviance(self) -> Array | float:
        if self.categorical:
            return 0.0
        return -2 * self.total(special.entr(self.y) + special.entr(1 - self.y))

    def weight_slope(self, eta: Array, information: Information) -> Array:
        if self.family.link == "logit":
            return -np.tanh(self.with_offset(eta) / 2)
        return super().weight_slope(eta, information)

    def log_likelihood(self, fit: Fit) -> float:
        if not self.known_scale:
            return np.nan
        trials = self.prior_weights
        successes = self.y * self.prior_weights
        ways = -np.log1p(trials) - special.betaln(successes + 1, trials - successes + 1)
        return float(ways.sum() + (self.saturated_deviance - fit.deviance) / 2)

    def informative_events(self, fit: Fit) -> float:
        """Count the rarer class. Rows that the fit classifies with certainty do not count."""
        if self.family.link == "logit" and fit.working_weights is not None:
            variance = fit.working_weights.sum()
        else:
            mean = self.expected(fit)
            variance = self.total(mean * (1 - mean))
        return float(min(self.total(self.y), self.total(1 - self.y), 2 * variance))

    def overdispersion(self, fit: Fit) -> tuple[float, str] | None:
        """Return the z of Dean's (1992) score test, where rows have several trials."""
        if not self.has_trials or self.prior_weights.max() <= 1 or not self.known_scale:
            return None
        trials = self.prior_weights
        mean = self.expected(fit)
        error = trials * (self.y - mean)
        variance = trials * mean * (1 - mean)
        excess = error**2 - (1 - 2 * mean) * error - (1 - fit.leverage) * variance
        return excess_variance(excess, variance, np.maximum(1 - 1 / trials, 0)), "quasibinomial"

    def cdf_bounds(self, fit: Fit) -> tuple[Array, Array] | None:
        trials = np.ones(len(self.y)) if self.classes else self.prior_weights.round()
        count = (self.y * trials).round()
        mean = self.expected(fit)
        below, upto = (special.bdtr(k, trials.astype(int), mean) for k in (count - 1, count))
        return (np.where(count > 0, below, 0), upto) if self.known_scale else None

    def fit_warnings(self, design: Design) -> list[Finding]:
        fit_warnings = reading.event_order_warnings(design, self.family.event, self.classes)
        for term in design.confound_terms if self.classes else ():
            value = design.values[term[0]]
            factor = value.factor if isinstance(value, RandomIntercept) else value
            if len(term) == 1 and isinstance(factor, Factor) and self._are_matched_sets(factor):
                strata = f"strata({', '.join(map(spell, design.variables_of(term)))})"
                others = [source_of(other) for other in design.confound_terms if other != term]
                formula = with_confounds(design, [*others, strata])
                remedy = {"formula": formula, "family": "clogit"}
                fit_warnings.append(
                    found("matched_sets", term=design.formula.label(term), remedy=remedy)
                )
        return fit_warnings

    def _are_matched_sets(self, factor: Factor) -> bool:
        """Say whether small levels mix cases and controls far more often than by chance."""
        if len(factor.levels) * _MOST_IN_A_SET < len(self.y):
            return False
        sizes = np.bincount(factor.codes)
        cases = np.bincount(factor.codes, self.y)
        mixed = (cases > 0) & (cases < sizes)
        rate = self.y.mean()
        chance = 1 - rate**sizes - (1 - rate) ** sizes
        error = np.sqrt(np.sum(chance * (1 - chance)))
        return bool(mixed[sizes > 1].mean() > 0.9 and np.sum(mixed - chance) > 3 * error)

    def remarks(self, design: Design) -> list[Finding]:
        return [found("grouped_rows")] if self.has_trials else []

    @property
    def words(self) -> Words:
        words = super().words
        link = self.family.link
        target = f"{self.name} = {self.classes[1]}" if self.classes else self.name
        words = replace(words, target=target, scale=f"{link} of mean {target}")
        if link == "logit":
            model = "logistic" if self.known_scale else words.model
            words = replace(words, model=model, scale=f"log odds of {target}", ratio="odds ratio")
        if self.classes:
            return of_probabilities(words.model, target, words.scale, words.ratio)
        return words

    def describe(self, fit: Fit | None) -> str:
        return f"Event: {self.words.target} ({int(self.y.sum()):,} rows)." if self.classes else ""


@dataclass(frozen=True, kw_only=True, eq=False)
class QuasiBinomial(Binomial):
    """This is the binomial model with an estimated dispersion."""

    known_scale = False
    supports = _FEATURES
