"""A design and a family, turned into the arrays that the numerical core works on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag, helmert

from predconf._base import Array, PredconfError, quoted
from predconf._design.design import Design
from predconf._design.formula import Term
from predconf._design.limits import check_size
from predconf._design.matrix import Matrix
from predconf._design.values import RandomIntercept
from predconf._fit.baseline import Baseline
from predconf._fit.families import Family, Outcome
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._fit.space import Space, build_space
from predconf._inference.covariance import Covariance, Sandwich
from predconf._inference.resampling.shuffling import constant_within
from predconf._outcomes.response import code_response

_DETERMINED = 1e-14  # the share of deviance below which the confounds are the outcome
_DETERMINED_DISCRETE = 1e-7


class Problem:
    """A multinomial outcome takes one stacked row for each observation and class."""

    def __init__(
        self, design: Design, family: Family, event: Any = None, proportions: bool = True
    ) -> None:
        self.design, self.family = design, family
        self.response = code_response(design, family, event, proportions)
        self.multinomial = family.name == "multinomial"
        self.depth = len(self.response.classes) if self.multinomial else 1
        y, weights = self.response.y, design.weights
        if self.multinomial:
            if design.offset is not None:
                raise PredconfError("A multinomial model takes no offset.")
            y = np.eye(self.depth)[y].ravel()
            weights = None if weights is None else self.per_row(weights)
        self.outcome = Outcome(y, family, weights, design.offset)

    @cached_property
    def class_contrasts(self) -> Array:
        """Orthonormal, so that no class is the reference for a penalty or a rank decision.

        With two classes the contrast rises towards the later one, as in a logistic model.
        """
        return -helmert(self.depth)

    def per_row(self, values: Array) -> Array:
        return np.repeat(values, self.depth, axis=-1) if self.multinomial else values

    def rows_of(self, observations: Array) -> Array:
        stacked = observations[..., None] * self.depth + np.arange(self.depth)
        return stacked.reshape(*observations.shape[:-1], -1)

    def stack(self, columns: Array) -> Array:
        """(..., p, observations) to (..., columns, rows) of the model that is fitted."""
        if not self.multinomial:
            return columns
        *batch, count, nobs = columns.shape
        check_size(count * (self.depth - 1), nobs * self.depth, f"{self.depth} classes")
        stacked = columns[..., None, :, None] * self.class_contrasts[:, None]
        return stacked.reshape(*batch, count * (self.depth - 1), nobs * self.depth)

    @cached_property
    def observations(self) -> Grouping | None:
        """The rows of each observation, where it has several."""
        nobs = self.design.nobs
        return Grouping(self.per_row(np.arange(nobs)), nobs) if self.multinomial else None

    def grouping(self, value: Any, name: str) -> Grouping | None:
        """An argument such as `groups`, by observation."""
        if value is None or isinstance(value, Grouping):
            return value
        factor = self.design.labels(value, name)
        if name == "groups" and len(factor.levels) < 2:
            raise PredconfError("groups has a single value, so there are no independent groups.")
        return Grouping(factor.codes, len(factor.levels))

    def clusters(self, groups: Grouping | None) -> Grouping | None:
        """The independent units among the fitted rows; None where each row is one."""
        if groups is None:
            return self.observations
        return Grouping(self.per_row(groups.codes), groups.size)

    def covariance(self, fit: Fit, cov_type: str, groups: Grouping | None = None) -> Covariance:
        if cov_type == "nonrobust":
            return Covariance(fit)
        return Sandwich(fit, cov_type, self.clusters(groups))

    def matrix(self, terms: Sequence[Term]) -> Matrix:
        return self.design.matrix(terms, absorb=not self.multinomial)

    def space(self, matrix: Matrix) -> Space:
        """Where the intercept cannot be absorbed, it is the first raw column."""
        columns, penalties, absorbed = matrix.columns, matrix.penalties, matrix.absorbed
        levels = self.observations or Grouping.single(self.design.nobs)
        if absorbed:
            levels = Grouping(absorbed.factor.codes, len(absorbed.factor.levels))
        random = bool(absorbed and absorbed.random)
        if random or self.multinomial:
            columns = self.stack(np.vstack([np.ones(self.design.nobs), columns]))
            penalties = np.pad(penalties, ((0, 0), (1, 0))).repeat(max(self.depth - 1, 1), axis=1)
        if not random and not len(penalties):
            return build_space(columns, levels)
        penalties = block_diag(np.ones((int(random), levels.size)), penalties)
        intercepts = (0,) * random + tuple(row + random for row in matrix.intercepts)
        return replace(build_space(columns, levels, penalties), intercepts=intercepts)

    def block(self, terms: Sequence[Term], beside: Sequence[Term]) -> Array:
        return self.stack(self.design.matrix(terms, beside, absorb=False).columns)

    @cached_property
    def prediction_matrix(self) -> Matrix:
        design = self.design
        return design.matrix(design.prediction_terms, design.confound_terms, absorb=False)

    @property
    def prediction_block(self) -> Array:
        return self.stack(self.prediction_matrix.columns)

    def fit_terms(self, terms: Sequence[Term]) -> Baseline:
        return Baseline(self.space(self.matrix(terms)), self.outcome)

    @cached_property
    def null_baseline(self) -> Baseline:
        return self.fit_terms([])

    @property
    def null(self) -> Fit:
        return self.null_baseline.fit

    @cached_property
    def confound_matrix(self) -> Matrix:
        return self.matrix(self.design.confound_terms)

    @cached_property
    def baseline(self) -> Baseline:
        space = self.space(self.confound_matrix)
        self.check_residual_df(space.size + 1)
        self._refuse_saturating_intercepts()
        baseline = Baseline(space, self.outcome)
        self.check_converged(baseline.fit, "confound")
        if self._determined(baseline.fit):
            terms = self.design.confound_terms
            culprits = [term for term in terms if self._determined(self.fit_terms([term]).fit)]
            raise PredconfError(
                f"The outcome {self.design.outcome_name} is fully determined by "
                f"{quoted(map(self.design.formula.label, culprits or terms))}, so nothing is left "
                "to explain. Remove any confound that copies or encodes the outcome."
            )
        return baseline

    def _refuse_saturating_intercepts(self) -> None:
        """Their penalty would hide that they determine the outcome."""
        for term in self.design.confound_terms:
            value = self.design.values[term[0]]
            if isinstance(value, RandomIntercept) and constant_within(
                self.response.y, Grouping(value.factor.codes, len(value.factor.levels))
            ):
                raise PredconfError(
                    f"The outcome {self.design.outcome_name} never varies within a level of "
                    f"{self.design.formula.label(term)}, so it is fully determined by that term. "
                    "Remove the term, and name its column in fit(groups=...)."
                )

    def _determined(self, fit: Fit) -> bool:
        share = _DETERMINED_DISCRETE if self.family.discrete else _DETERMINED
        return bool(fit.deviance <= share * self.null.deviance)

    def check_residual_df(self, size: int) -> None:
        if size >= len(self.outcome.y):
            count = size - self.design.nobs * self.multinomial
            raise PredconfError(
                f"The model has {count:,} coefficients for {self.design.nobs:,} rows, which leaves "
                "no residual degrees of freedom. Use fewer terms, or a smaller df or k."
            )

    def check_converged(self, fit: Fit, model: str) -> None:
        if not np.all(fit.converged):
            raise PredconfError(
                f"The {model} model did not converge with the {self.family.link} link, so it has "
                "no trustworthy p-value. Try the family's log or logit link, or fewer terms."
            )
