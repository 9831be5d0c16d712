"""This module fits the four nested models of one prediction on one set of rows."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._core.hypothesis import HypothesisTest
from predconf._design.variants import enters_raw, on_rows
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._inference.dependence.kinds import Dependence, Survey
from predconf._inference.estimates.estimates import Estimates
from predconf._inference.nested import Nested
from predconf._inference.partition import full_deviance, signed_root, split_deviance
from predconf._inference.resampling.bootstrap import Resampler
from predconf._model.coefficients import Coefficients
from predconf._model.confound_model import ConfoundModel
from predconf._model.options import FitOptions
from predconf._model.prediction_kinds import Candidate, oriented
from predconf._model.raw import class_columns, single_column

_MAY_SEPARATE = 0.25  # the share of the deviance that a blurred separation still removes
MODELS = ("prediction", "confounds", "full")


class NestedFits:
    """These are the null, confound-only, prediction-only and full models of one data set.

    `nested` compares the full model with the confound model, and `alone` compares the
    prediction-only model with the null model. The partition of the deviance, the coefficients and
    the tests all follow from those two comparisons.
    """

    def __init__(self, confound_model: ConfoundModel, options: FitOptions) -> None:
        self.baseline = confound_model.baseline
        #: This is the model before out-of-fold predictions are aligned (see `FoldAlignment`).
        self.as_given = confound_model
        #: This says whether the predictions are fixed or out of fold, and owns what follows.
        self.predictions = options.predictions(confound_model)
        # The reason is a key of `DEGENERATE` where an out-of-fold model learned nothing.
        confound_model, self.degenerate_reason = self.predictions.prepared()
        self.confound_model = confound_model
        self.options = options
        self.design = confound_model.design
        self.outcome = confound_model.outcome
        confound_model.check_width(
            len(confound_model.prediction_matrix.columns)
            + len(confound_model.confound_matrix.columns)
        )
        self.nested = Nested(self.baseline, confound_model.prediction_matrix.columns)
        self.full = self.nested.full
        confound_model.check_residual_df(self.full.space.size)
        confound_model.check_converged(self.full, "full")
        #: Under folds, the errors from these two are inflated. Each has an `uninflated` form.
        self.dependence = self.dependence_under(options)
        self.covariance = self.dependence.covariance(self.full)
        self.alone = self.nested
        terms = self.design.prediction_terms
        if terms and self.design.confound_terms:
            self.alone = Nested(confound_model.null_baseline, confound_model.block(terms, ()))
            confound_model.check_converged(self.alone.full, "prediction")

    def of_observations(self, kept: Array) -> NestedFits:
        """Fit the same models again on these observations alone."""
        design = on_rows(self.as_given.design, kept)
        return NestedFits(self.as_given.with_design(design), self.options.take(kept))

    def dependence_under(self, options: FitOptions) -> Dependence:
        """Build the dependence for these options, with blocks of time chosen to suit this fit."""
        dependence = options.dependence(self.outcome)
        if dependence.time is None or not self.nested.rank:
            return dependence
        return dependence.fitted_to(self.baseline.fit, self.nested.leading_direction)

    @property
    def clusters(self) -> Grouping | None:
        return self.dependence.clusters

    @property
    def is_classical(self) -> bool:
        """This says whether the test rests on the model-based variance."""
        return self.dependence.classical and not self.predictions.out_of_fold

    @property
    def resampler(self) -> Resampler:
        return self.dependence.resampler()

    def estimates(self, fit: Fit, contrasts: Array) -> Estimates:
        """Estimate contrasts of the prediction's effect, in another model of these rows."""
        covariance = self.dependence.covariance(fit)
        return Estimates.of_contrasts(covariance, contrasts)

    @property
    def by_model(self) -> dict[str, Fit]:
        return dict(zip(MODELS, (self.alone.full, self.baseline.fit, self.full), strict=True))

    @cached_property
    def deviances(self) -> Array:
        """These are the deviances of the null, confound, prediction and full models."""
        null = self.confound_model.null.deviance
        confounds = self.baseline.fit.deviance
        alone, full = full_deviance(
            np.array([null, confounds]), np.array([self.alone.drop, self.nested.drop])
        )
        return np.array([null, confounds, alone, full])

    @property
    def parts(self) -> Array:
        """These are the shares of the null deviance, in the order of `PARTS`."""
        parts = split_deviance(self.outcome, *self.deviances)
        parts[0] = self.increment(self.nested.drop)
        return parts

    @property
    def adjusted_parts(self) -> Array:
        """These are `parts` adjusted for degrees of freedom, as in the adjusted R²."""
        fits = (self.confound_model.null, self.baseline.fit, self.alone.full, self.full)
        dfs = np.array([fit.space.nobs - fit.edf for fit in fits])
        parts = split_deviance(self.outcome, *self.outcome.adjusted(self.deviances, dfs))
        # Where the terms outnumber what informs them, the adjustment overshoots.
        return parts if np.abs(parts[:3]).max() <= 1 + 1e-9 and parts[3] < 2 else np.full(4, np.nan)

    def increment(self, drop: float) -> float:
        """Convert a drop from the confound model's deviance into a gain in (pseudo) R²."""
        null, confounds = self.deviances[:2]
        return float(self.outcome.increment(np.asarray(drop), confounds, null))

    @property
    def partial_r2(self) -> float:
        return float(self.outcome.share_removed(np.asarray(self.nested.drop), self.deviances[1]))

    @property
    def leaks(self) -> bool:
        """This says whether the prediction reproduces the outcome up to rounding error."""
        return not self.outcome.discrete and self.partial_r2 > 1 - 1e-12

    @property
    def partial_corr(self) -> float:
        if self.nested.rank != 1:
            return np.nan
        slope = self.nested.coef[0] * self.outcome.sign
        return float(signed_root(np.array(self.partial_r2), slope))

    @cached_property
    def raw_prediction(self) -> Array | None:
        """This is the untransformed prediction, if it is a single column of numbers."""
        return single_column(self.design) if self.outcome.rows_per_obs == 1 else None

    @cached_property
    def oriented_prediction(self) -> Array | None:
        """This is a column of the fitted rows that the outcome should rise with.

        It is the prediction's term where that is one column, and otherwise the raw prediction.
        """
        design = self.design
        raw = self.raw_prediction
        nested = self.nested
        if self.outcome.rows_per_obs > 1:
            columns = class_columns(design, self.outcome.classes)
            return None if columns is None else columns.T.ravel()
        block = self.confound_model.prediction_matrix.columns
        if len(block) > 1:
            return raw
        if raw is None or not nested.rank or enters_raw(design):
            return block[0]
        return oriented(block[0], nested.directions[0], raw, self.baseline)

    @cached_property
    def direction(self) -> int:
        """This is the sign of the raw prediction's adjusted association, or 0 if it has none."""
        if self.raw_prediction is None or self.nested.rank == 0:
            return 0
        column = self.oriented_prediction
        residual = self.nested.directions[0]
        assert column is not None
        if not np.shares_memory(column, self.confound_model.prediction_matrix.columns):
            residual = self.baseline.residualize(column[None, None]).values[0, 0]
        return int(np.sign(residual @ self.baseline.fit.score)) * self.outcome.sign

    @cached_property
    def coefficients(self) -> Coefficients:
        return Coefficients(self.confound_model, self.full, self.covariance)

    def test_of(
        self, nested: Nested, kind: str | None = None, alternative: str | None = None
    ) -> HypothesisTest:
        """Test the prediction as `nested` adds it to a baseline, which may have further terms."""
        is_full_model = nested is self.nested
        candidate = Candidate(
            nested,
            self.dependence,
            lambda: self.covariance if is_full_model else self.dependence.covariance(nested.full),
            lambda: self.oriented_prediction,
            self.degenerate_reason,
        )
        return self.predictions.test(candidate, kind, alternative)

    @cached_property
    def test(self) -> HypothesisTest:
        """This is the default test of the prediction."""
        return self.test_of(self.nested)

    @property
    def log_likelihood(self) -> float:
        """This is the full model's log-likelihood. With sampling weights there is none."""
        survey = isinstance(self.dependence, Survey)
        return np.nan if survey else self.outcome.log_likelihood(self.full)

    @property
    def parameters(self) -> float:
        """This counts the full model's parameters. As in R, an estimated scale counts as one."""
        return self.outcome.parameters(self.full.edf) + (not self.outcome.known_scale)

    @cached_property
    def events_per_parameter(self) -> float:
        outcome = self.outcome
        return outcome.informative_events(self.baseline.fit) / max(
            outcome.parameters(self.full.edf), 1
        )

    @cached_property
    def separated(self) -> bool:
        """This says whether the full model suffers from complete or quasi-complete separation.

        Centring within folds can blur a separation and leave a finite effect that means nothing, so
        the prediction is also tried as it was given.
        """
        if self.full.separated or self.confound_model is self.as_given or not self.outcome.discrete:
            return bool(self.full.separated)
        given = self.as_given.prediction_matrix.columns
        return self.partial_r2 > _MAY_SEPARATE and bool(Nested(self.baseline, given).full.separated)

    @cached_property
    def separating_terms(self) -> list[str]:
        """These are the labels of the terms that cause the separation."""
        if not self.separated:
            return []
        if self.baseline.fit.separated:
            return self.coefficients.diverging_terms
        # Once the prediction separates, every coefficient grows with it.
        return [self.design.formula.label(term) for term in self.design.prediction_terms]
