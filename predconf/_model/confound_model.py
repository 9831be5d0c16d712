"""This module turns a design and an outcome into the models that need no prediction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from predconf._base import Array, PredconfError, quoted
from predconf._core.limits import check_size
from predconf._design.design import Design
from predconf._design.matrix import Matrix
from predconf._fit.baseline import Adjuster, Baseline
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._fit.space import DesignBasis, build_space
from predconf._fit.stacked import StackedBasis
from predconf._formula.rlang.values import RandomIntercept
from predconf._formula.syntax.formula import Term
from predconf._inference.resampling.shuffling import constant_within
from predconf._model.coded_factor import coded_model
from predconf._model.intercepts import refuse_large_crossing
from predconf._outcomes.base import Family, Outcome
from predconf._outcomes.registry import read_outcome

_DETERMINED = 1e-14  # the share of deviance below which the confounds are the outcome
_DETERMINED_DISCRETE = 1e-7


def _space(matrix: Matrix, raw: Array, levels: Grouping) -> DesignBasis:
    """Build the orthonormal basis of a model matrix, with its absorbed factor and penalties."""
    penalties = matrix.penalties
    absorbed = matrix.absorbed
    if absorbed:
        levels = Grouping(absorbed.factor.codes, len(absorbed.factor.levels))
    random = int(bool(absorbed and absorbed.random))
    if not random and not len(penalties):
        return build_space(raw, levels)
    penalties = block_diag(np.ones((random, levels.size)), np.pad(penalties, ((0, 0), (random, 0))))
    intercepts = (0,) * random + tuple(row + random for row in matrix.intercepts)
    return replace(build_space(raw, levels, penalties), intercepts=intercepts)


class ConfoundModel:
    """This holds a design and its outcome, and fits the null and the confound-only model.

    Each fit is made on first use, and then serves any number of predictions. `weight_type` is None
    where the user did not say what the weights mean.
    """

    def __init__(
        self,
        design: Design,
        family: Family,
        weight_type: str | None = None,
        fitted_by: ConfoundModel | None = None,
    ) -> None:
        if weight_type == "sampling" and design.weights is not None and not fitted_by:
            # Their scale means nothing, and at a mean of 1 the deviance is that of the sample.
            design = design.with_weights(design.weights / design.weights.mean())
        self.design = design
        self.family = family
        self.weight_type = weight_type
        self.outcome: Outcome = fitted_by.outcome if fitted_by else read_outcome(design, family)
        #: For one of a stack of imputations, this is the label of any original data in the stack.
        self.set_aside: str | None = fitted_by.set_aside if fitted_by else None
        #: A model with the same rows, outcome and confounds, which makes and keeps the fits.
        self._fitted_by = fitted_by

    def to_record(self) -> dict[str, Any]:
        """Return what a stored result needs, with only the columns that the formula uses."""
        record = {
            "design": self.design.recipe(),
            "family": self.family,
            "weights": self.weight_type,
        }
        return record if self.set_aside is None else record | {"set_aside": self.set_aside}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        model = cls(Design.from_recipe(record["design"]), record["family"], record["weights"])
        model.set_aside = record.get("set_aside")
        return model

    def with_design(self, design: Design) -> ConfoundModel:
        """Return a model of other rows or terms, in which the same label counts as the event."""
        classes = self.outcome.classes
        family = self.family
        if classes and self.outcome.has("event="):
            family = replace(family, event=classes[1])
        other = ConfoundModel(design, family, self.weight_type)
        other.set_aside = self.set_aside
        return other

    def with_weight_type(self, weight_type: str) -> ConfoundModel:
        """Return the same model with another meaning for its weights."""
        other = ConfoundModel(self.design, self.family, weight_type)
        other.set_aside = self.set_aside
        return other

    def with_prediction_of(self, design: Design) -> ConfoundModel:
        """Return a model that shares these fits, for a design with another prediction."""
        return ConfoundModel(design, self.family, self.weight_type, self._fitted_by or self)

    def matrix(self, terms: Sequence[Term]) -> Matrix:
        return self.design.matrix(terms, absorb=self.outcome.levels is None)

    def has_intercept_column(self, matrix: Matrix) -> bool:
        """Say whether the intercept is the first raw column, as it is where it is not absorbed."""
        return self.outcome.rows_per_obs > 1 or bool(matrix.absorbed and matrix.absorbed.random)

    def raw_columns(self, matrix: Matrix) -> Array:
        """Return the (columns, observations) values that this matrix's basis is built from."""
        if not self.has_intercept_column(matrix):
            return matrix.columns
        return np.vstack([np.ones(matrix.columns.shape[1]), matrix.columns])

    def space(self, matrix: Matrix) -> DesignBasis:
        """Build the basis on which a model with this matrix is fitted."""
        if self.outcome.rows_per_obs > 1:
            self.check_width(len(matrix.columns))
            observations = _space(matrix, matrix.columns, Grouping.single(self.design.nobs))
            return StackedBasis.of(observations, self.outcome.class_contrasts)
        levels = self.outcome.levels or Grouping.single(self.design.nobs)
        return _space(matrix, self.raw_columns(matrix), levels)

    def model_of(self, terms: Sequence[Term]) -> tuple[Matrix, DesignBasis]:
        """Return the terms' model matrix and basis. The matrix has no rows, to save memory."""
        refuse_large_crossing(self.design, terms)
        stacked = self.outcome.rows_per_obs > 1
        levels = Grouping.single(self.design.nobs) if stacked else self.outcome.levels
        if levels and (coded := coded_model(self.design, terms, levels)):
            matrix, space = coded
            if stacked:
                self.check_width(len(matrix.names))
                space = StackedBasis.of(space, self.outcome.class_contrasts)
            return matrix, space
        matrix = self.matrix(terms)
        return replace(matrix, columns=np.zeros((len(matrix.columns), 0))), self.space(matrix)

    def check_width(self, columns: int) -> None:
        """Refuse a multinomial model with too many coefficients to fit."""
        if (rows_per_obs := self.outcome.rows_per_obs) > 1:
            check_size(
                (columns + 1) * (rows_per_obs - 1), self.design.nobs, f"{rows_per_obs} classes"
            )

    def observation_space(self, terms: Sequence[Term]) -> DesignBasis:
        """Build a basis with one row per observation, and random intercepts as fixed ones."""
        levels = self.outcome.levels if self.outcome.rows_per_obs == 1 else None
        matrix = self.design.matrix(terms, absorb=levels is None or levels.size == 1)
        if absorbed := matrix.absorbed:
            levels = Grouping(absorbed.factor.codes, len(absorbed.factor.levels))
        return build_space(matrix.columns, levels or Grouping.single(self.design.nobs))

    @cached_property
    def by_observation(self) -> Adjuster:
        """This regresses on the confounds by least squares, with prior weights and no penalty."""
        if self._fitted_by:
            return self._fitted_by.by_observation
        if self.outcome.linear and not self.baseline.space.penalized:
            return self.baseline
        space = self.observation_space(self.design.confound_terms)
        return Adjuster.least_squares(space, self.outcome.observation_weights)

    def block(self, terms: Sequence[Term], beside: Sequence[Term]) -> Array:
        """Return the (columns, observations) values of `terms`, as coded next to `beside`."""
        return self.design.matrix(terms, beside, absorb=False).columns

    @cached_property
    def prediction_matrix(self) -> Matrix:
        design = self.design
        return design.matrix(design.prediction_terms, design.confound_terms, absorb=False)

    @property
    def prediction_block(self) -> Array:
        """These are the prediction's columns on the fitted rows, with classes stacked."""
        return self.outcome.stack(self.prediction_matrix.columns)

    def fit_terms(self, terms: Sequence[Term]) -> Baseline:
        return Baseline(self.model_of(terms)[1], self.outcome)

    @cached_property
    def null_baseline(self) -> Baseline:
        if self._fitted_by:
            return self._fitted_by.null_baseline
        return self.fit_terms([])

    @property
    def null(self) -> Fit:
        return self.null_baseline.fit

    @cached_property
    def _confound_design(self) -> tuple[Matrix, DesignBasis]:
        if self._fitted_by:
            return self._fitted_by._confound_design
        return self.model_of(self.design.confound_terms)

    @property
    def confound_matrix(self) -> Matrix:
        """This holds the names and penalties of the confounds' columns, without their values."""
        return self._confound_design[0]

    @cached_property
    def confound_columns(self) -> Array:
        if self._fitted_by:
            return self._fitted_by.confound_columns
        return self.matrix(self.design.confound_terms).columns

    @cached_property
    def baseline(self) -> Baseline:
        """This is the fitted confound-only model. It is refused if it leaves nothing to explain."""
        if self._fitted_by:
            return self._fitted_by.baseline
        space = self._confound_design[1]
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
        """Refuse random intercepts that determine the outcome, which their penalty would hide."""
        for term in self.design.confound_terms:
            value = self.design.values[term[0]]
            if isinstance(value, RandomIntercept) and constant_within(
                self.outcome.observed, Grouping(value.factor.codes, len(value.factor.levels))
            ):
                raise PredconfError(
                    f"The outcome {self.design.outcome_name} never varies within a level of "
                    f"{self.design.formula.label(term)}, so it is fully determined by that term. "
                    "Remove the term, and name its column in fit(groups=...)."
                )

    def _determined(self, fit: Fit) -> bool:
        share = _DETERMINED_DISCRETE if self.outcome.discrete else _DETERMINED
        return bool(fit.deviance <= share * self.null.deviance)

    def check_residual_df(self, size: int) -> None:
        if size >= len(self.outcome.y):
            count = size - self.design.nobs * (self.outcome.rows_per_obs > 1)
            raise PredconfError(
                f"The model has {count:,} coefficients for {self.design.nobs:,} rows, which "
                "leaves no residual degrees of freedom. Use fewer terms, or a smaller df= or k= "
                "in their splines."
            )

    def check_converged(self, fit: Fit, model: str) -> None:
        if not np.all(fit.converged):
            cause = self.outcome.cause_of_failure(fit)
            raise PredconfError(
                f"The {model} model did not converge, so it has no trustworthy p-value. {cause}"
            )
