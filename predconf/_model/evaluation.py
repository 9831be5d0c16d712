"""The four models of one prediction, and the reasons to doubt them."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from predconf._base import Array, PredconfError, check_choice, quoted
from predconf._fit.grouping import Grouping
from predconf._inference.covariance import COV_TYPES
from predconf._inference.nested import HypothesisTest, Nested
from predconf._inference.partition import full_deviance, signed_root, split_deviance
from predconf._model.coefficients import Coefficients
from predconf._model.problem import Problem

MIN_EVENTS_PER_PARAMETER = 5
_MIN_CLUSTER_DF = 4


def resolve_covariance(problem: Problem, cov_type: str, groups: Any) -> tuple[str, Grouping | None]:
    check_choice("cov_type", cov_type, COV_TYPES)
    if groups is None and cov_type == "cluster":
        raise PredconfError('cov_type="cluster" needs groups=, such as groups="family".')
    if groups is not None and cov_type.startswith("HC"):
        raise PredconfError(
            f"{cov_type} treats rows as independent and would ignore groups. "
            'Use cov_type="cluster".'
        )
    return cov_type if groups is None else "cluster", problem.grouping(groups, "groups")


class Evaluation:
    def __init__(self, problem: Problem, cov_type: str = "nonrobust", groups: Any = None) -> None:
        self.problem = problem
        self.cov_type, self.groups = resolve_covariance(problem, cov_type, groups)
        self.groups_name = groups if isinstance(groups, str) else None
        self.baseline = problem.baseline
        self.nested = Nested(self.baseline, problem.prediction_block)
        self.full = self.nested.full
        problem.check_residual_df(self.full.space.size)
        problem.check_converged(self.full, "full")
        self.covariance = problem.covariance(self.full, self.cov_type, self.groups)
        self.alone = self.nested
        if terms := problem.design.confound_terms and problem.design.prediction_terms:
            self.alone = Nested(problem.null_baseline, problem.block(terms, ()))
            problem.check_converged(self.alone.full, "prediction")

    @cached_property
    def deviances(self) -> Array:
        """Of the null, confound, prediction and full models."""
        null, confounds = self.problem.null.deviance, self.baseline.fit.deviance
        alone, full = full_deviance(
            np.array([null, confounds]), np.array([self.alone.drop, self.nested.drop])
        )
        return np.array([null, confounds, alone, full])

    @property
    def residual_dfs(self) -> Array:
        fits = (self.problem.null, self.baseline.fit, self.alone.full, self.full)
        return np.array([fit.space.nobs - fit.edf for fit in fits])

    @property
    def parts(self) -> Array:
        parts = split_deviance(*self.deviances)
        parts[0] = min(self.nested.drop, self.deviances[1]) / self.deviances[0]
        return parts

    @property
    def partial_r2(self) -> float:
        return float(min(self.nested.drop / self.deviances[1], 1))

    @property
    def partial_corr(self) -> float:
        if self.nested.rank == 0 and len(self.nested.residuals.kept[0]) == 1:
            return 0.0
        if self.nested.rank != 1:
            return np.nan
        slope = self.nested.coef[0] * self.problem.family.sign
        return float(signed_root(np.array(self.partial_r2), slope))

    @cached_property
    def raw_prediction(self) -> Array | None:
        """The prediction as it was given, where it is one column of numbers."""
        design = self.problem.design
        values = design.variables[design.prediction[0]]
        single = len(design.prediction) == 1 and values.dtype.kind in "fb"
        return values.to_numpy(float) if single and not self.problem.multinomial else None

    @cached_property
    def direction(self) -> int:
        """+1 where the outcome rises with the raw prediction, given the confounds; 0 for none."""
        if self.raw_prediction is None or self.nested.rank == 0:
            return 0
        fit, design = self.baseline.fit, self.problem.design
        residuals = self.nested.residuals
        if any(x not in design.formula.lookups for x in sum(design.prediction_terms, ())) or (
            len(residuals.kept[0]) > 1
        ):
            residuals = self.baseline.residualize(self.raw_prediction[None, None])
        return int(np.sign(residuals.values[0, 0] @ fit.score)) * self.problem.family.sign

    @cached_property
    def coefficients(self) -> Coefficients:
        return Coefficients(self.problem, self.full, self.covariance)

    def test_with(self, cov_type: str) -> HypothesisTest:
        if cov_type == self.cov_type:
            return self.nested.test(self.covariance)
        return self.nested.test(self.problem.covariance(self.full, cov_type))

    @cached_property
    def events_per_parameter(self) -> float:
        """Rows that the confounds classify with certainty count as no events."""
        problem, fit = self.problem, self.baseline.fit
        if not (problem.family.binomial or problem.multinomial):
            return np.inf
        outcome = problem.outcome
        mean = outcome.mean(fit.eta)
        totals = np.atleast_1d(outcome.total(outcome.y))
        if problem.multinomial:
            weights = 1 if outcome.weights is None else outcome.weights
            totals = (outcome.y * weights).reshape(-1, problem.depth).sum(axis=0)
            information = outcome.total(mean * (1 - mean)) / (problem.depth - 1)
        else:
            totals = np.append(totals, outcome.total(1 - outcome.y))
            information = 2 * outcome.total(mean * (1 - mean))
        parameters = self.full.edf - problem.design.nobs * problem.multinomial
        return float(min(totals.min(), information) / parameters * max(problem.depth - 1, 1))

    @cached_property
    def separating_terms(self) -> list[str]:
        if not self.full.separated:
            return []
        if self.baseline.fit.separated:
            return self.coefficients.diverging_terms
        # Once the prediction separates, every coefficient grows with it.
        design = self.problem.design
        return [design.formula.label(term) for term in design.prediction_terms]

    @cached_property
    def doubts(self) -> list[str]:
        """What is known without further work, and so is warned about when fitting."""
        problem, doubts = self.problem, []
        names = quoted(problem.design.prediction)
        if self.nested.rank == 0:
            doubts.append(
                f"The prediction {names} is constant or a function of the confounds, so it can "
                "add nothing to them and has no p-value."
            )
        elif not problem.family.discrete and self.partial_r2 > 1 - 1e-12:
            doubts.append(f"The prediction {names} reproduces the outcome exactly. Did it leak?")
        if self.full.separated:
            doubts.append(
                f"The outcome is separated by {quoted(self.separating_terms)}: some fitted values "
                "are at their limit. The likelihood-ratio test stands; the Wald values of the "
                "diverging coefficients mean nothing and are NaN."
            )
        if self.nested.rank and self.events_per_parameter < MIN_EVENTS_PER_PARAMETER:
            doubts.append(
                f"There are only {self.events_per_parameter:.1f} informative events for each "
                "parameter, so the parametric p-value may be too small. Use permutation_test()."
            )
        if self.groups is not None and self.nested.rank:
            df = np.atleast_1d(self.nested.test(self.covariance).df)[-1]
            if not df >= _MIN_CLUSTER_DF:
                doubts.append(
                    f"The {self.groups.size} groups give the test only {df:.1f} degrees of "
                    "freedom, too few to trust. Adjust for the groups in the formula instead."
                )
        if self.cov_type.startswith("HC") and self.nested.too_wide_for_hc:
            doubts.append(
                f"The {self.cov_type} test of {self.nested.rank} columns rejects too often in so "
                "few rows. Use permutation_test()."
            )
        weights = problem.design.weights
        if problem.family.known_scale and self.cov_type == "nonrobust" and weights is not None:
            counts = problem.family.name != "poisson"
            if counts and not np.allclose(weights, np.round(weights)):
                doubts.append(
                    "These weights are read as numbers of trials, but are not whole. For sampling "
                    'weights use fit(cov_type="HC3"), or the p-value is wrong.'
                )
        return doubts
