"""This module has the parametric tests of a block of columns that is added to a model."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from predconf._base import Array, PredconfError, check_choice
from predconf._core.hypothesis import HypothesisTest
from predconf._fit.baseline import Baseline
from predconf._fit.irls import DIVERGING_STEP
from predconf._fit.space import DesignBasis
from predconf._fit.stacked import AdjustedBasis, StackedBasis, stack
from predconf._inference.dependence.covariance import Covariance, Inflated, ScoreSums
from predconf._inference.dependence.score_covariance import ScoreSandwich
from predconf._inference.estimates.pvalues import (
    ALTERNATIVES,
    chi2_test,
    f_test,
    no_test,
    one_sided,
    t_test,
)

KINDS = ("t", "F", "lr", "wald", "score")
_NAMES = {"t": "t", "F": "F", "lr": "likelihood-ratio", "wald": "Wald", "score": "score"}


def require_one_column(rank: int) -> None:
    if rank > 1:
        raise PredconfError(
            f"The prediction has {rank} columns, so it has no single sign. Use the default "
            "two-sided test."
        )


def wald_test(
    estimate: Array, covariance: Covariance, contrasts: Array, kind: str, method: str
) -> HypothesisTest:
    """Test that `estimate`, the value of the contrasts, is zero. `kind` is "t", "F" or "wald"."""
    rank = len(contrasts)
    matrix = covariance.matrix(contrasts)
    df = covariance.df(contrasts)
    if np.isnan(matrix).any() or np.isnan(df):
        return no_test(method, rank, "it rests on a single row or cluster")
    if df <= 0:
        return no_test(method, rank, "the model has more coefficients than the design allows")
    scales = np.sqrt(np.diag(matrix))
    if not scales.all():
        standardized = np.sign(estimate) * np.inf
        square = np.inf
    else:
        standardized = estimate / scales
        correlation = matrix / np.outer(scales, scales)
        if np.linalg.eigvalsh(correlation)[0] < 1e-12 or covariance.joint_df(df, rank) <= 0:
            return no_test(method, rank, "there are too few clusters or rows for so many columns")
        square = standardized @ np.linalg.solve(correlation, standardized)
    if kind == "t":
        return t_test(standardized[0], df, method)
    if covariance.has_own_df:  # the chi-square form has no small-sample correction
        joint = covariance.joint_df(df, rank)
        return f_test(square * joint / (df * rank), rank, joint, method)
    if kind == "F":
        return f_test(square / rank, rank, df, method)
    return chi2_test(square, rank, method)


class Nested:
    """This is a pair of nested models: a baseline, and the full model that adds a (q, n) block.

    The full model is fitted on `directions`, which are the block's residuals on the baseline's
    columns, after a Gram-Schmidt step whose triangular (q, q) matrix is `mix`. `coef` are the
    coefficients of the directions, and `drop` is the fall in penalised deviance.

    With several classes, the block may have one value for each observation. It is then "stacked":
    expanded to a row for each observation and class.
    """

    def __init__(self, baseline: Baseline, block: Array) -> None:
        self.baseline = baseline
        space = baseline.space
        if isinstance(space, AdjustedBasis) and block.shape[1] < space.nobs:
            block = stack(block, space.orthonormal)
        self._unstacked = block.shape[1] < space.nobs
        if self._unstacked:
            self._block = block
            self.full, self.mix = baseline.extend_stacked(block)
        else:
            residuals = baseline.residualize(block[None])
            self.full = baseline.extend(residuals)
            self.mix = residuals.mix[0]
        #: Which of the block's columns are not aliased. `mix` turns them into `directions`.
        self.kept = self.mix.diagonal() != 0
        self.rank = int(self.kept.sum())
        before, after = baseline.fit.penalized_deviance, self.full.penalized_deviance
        self.drop = max(float(before - after), 0.0) if self.rank else 0.0
        self.coef = self.full.coef[baseline.space.size :]
        if self.rank and baseline.outcome.linear:
            # Exact where a difference of two large sums of squares would not be.
            information = np.linalg.inv(self.full.column_covariance[-self.rank :, -self.rank :])
            self.drop = float(self.coef @ information @ self.coef)

    @cached_property
    def residual_space(self) -> DesignBasis:
        """This is the full model's column space, with `directions` as its last columns."""
        space = self.full.space
        if isinstance(space, StackedBasis) and not space.penalized:
            return self.baseline.adjust_stacked(space)
        return space

    @cached_property
    def directions(self) -> Array:
        """These are the block's residuals on the confounds, without aliased columns."""
        return self.residual_space.last_columns(self.rank)

    def _along(self, coef: Array) -> Array:
        """Return coef @ directions, without forming the directions, which many classes make
        large."""
        return self.residual_space.predict(np.pad(coef, (self.baseline.space.size, 0))[None])[0]

    @property
    def fitted_term(self) -> Array:
        """This is the block's part of the full model's eta, beyond the confounds."""
        if not self._unstacked:
            return self.coef @ self.directions
        if self.full.space.penalized:
            return self._along(self.coef)
        return self.baseline.remove_fit(self.full.eta[None])[0]

    @property
    def leading_direction(self) -> Array:
        """This is the combination of the block's columns that the test responds to."""
        if self.rank == 1:
            return self.directions[0]
        if self._unstacked and self.full.space.penalized:
            return self._along(self.baseline.steepest(self.full.space))
        if self._unstacked:
            return self.fitted_term
        whitened = self.directions * self.baseline.root_weights
        score = self.directions @ self.baseline.fit.score
        return np.linalg.lstsq(whitened @ whitened.T, score)[0] @ self.directions

    def on_rows(self, rows: Array) -> Nested:
        """Refit both models to the rows of some observations, with the same smoothing."""
        baseline = self.baseline
        reduced = Baseline(
            baseline.space.take(rows), baseline.outcome.take(rows), baseline.log_lambda
        )
        if self._unstacked:
            rows_per_obs = baseline.outcome.rows_per_obs
            return Nested(reduced, self._block[:, rows[::rows_per_obs] // rows_per_obs])
        return Nested(reduced, self.directions[:, rows])

    @property
    def contrasts(self) -> Array:
        """These give the coefficients of the block's own columns from the full model's."""
        mix = self.mix[np.ix_(self.kept, self.kept)]
        return np.pad(mix.T, ((0, 0), (self.baseline.space.size, 0)))

    @cached_property
    def diverges(self) -> bool:
        """This says whether separation sends a coefficient of the block towards infinity."""
        step = self.full.last_step[self.baseline.space.size :]
        return bool(self.full.separated and np.any(np.abs(step) > DIVERGING_STEP / 10))

    @cached_property
    def score_statistic(self) -> float:
        return self.baseline.score_statistic(self.full.space)

    @property
    def too_wide_for_hc(self) -> bool:
        """This says whether the sandwich is so noisy that its Wald test would reject too often."""
        return self.rank > 2 and self.full.space.nobs < 4 * self.rank**2

    def robust_score(self, dependence: ScoreSums) -> tuple[Array, Array]:
        """Return the score along `directions`, and its covariance from the baseline's residuals."""
        fit = self.baseline.fit
        terms = fit.contributions(self.directions)
        score = terms.sum(axis=1)
        if dependence.clusters is None:
            terms /= np.sqrt(np.maximum(1 - fit.leverage, 1e-9))
        return score, dependence.matrix(terms)

    def robust_score_test(self, dependence: ScoreSums) -> HypothesisTest:
        """Return the robust score test, which uses no full model.

        So it holds its size even for a block of many columns.
        """
        if self.rank == 0:
            return no_test("robust score test", 0, "it is aliased")
        score, matrix = self.robust_score(dependence)
        solution, _, rank, _ = np.linalg.lstsq(matrix, score, rcond=1e-12)
        return chi2_test(float(score @ solution), int(rank), "robust score test")

    def _has_score_test(self, covariance: Covariance) -> bool:
        """Say whether the robust score test stands in for a likelihood ratio that does not
        exist."""
        return not self.baseline.outcome.true_likelihood and covariance.name == "HC0"

    def default_kind(self, covariance: Covariance) -> str:
        if self._has_score_test(covariance):
            return "score"
        if covariance.has_own_df or not self.baseline.outcome.known_scale:
            return "t" if self.rank <= 1 else "F"
        return "wald" if covariance.robust else "lr"

    def test(
        self, covariance: Covariance, kind: str | None = None, alternative: str = "two-sided"
    ) -> HypothesisTest:
        kind = self.default_kind(covariance) if kind is None else kind
        check_choice("kind", kind, KINDS)
        check_choice("alternative", alternative, ALTERNATIVES)
        if kind == "t" or alternative != "two-sided":
            require_one_column(self.rank)
        return self.sided(self._two_sided(covariance, kind), alternative)

    def sided(self, test: HypothesisTest, alternative: str) -> HypothesisTest:
        """Convert a two-sided test of this block to the alternative that was asked for."""
        if test.reason:
            return test
        signed = test.statistic if test.distribution == "t" else self.coef[0]
        pvalue = one_sided(test.pvalue, signed * self.baseline.outcome.sign, alternative)
        return replace(test, pvalue=float(pvalue), alternative=alternative)

    def _two_sided(self, covariance: Covariance, kind: str) -> HypothesisTest:
        robust = covariance.robust
        known = self.baseline.outcome.known_scale
        normal = kind == "t" and known and not covariance.has_own_df
        method = f"{'z' if normal else _NAMES[kind]} test"
        if kind == "score" and self._has_score_test(covariance):
            assert isinstance(covariance, ScoreSandwich | Inflated)
            if self.rank == 0:
                return no_test(
                    "robust score test", 0, "the prediction is a function of the confounds"
                )
            return self.robust_score_test(covariance.dependence)
        if kind == "lr" and not self.baseline.outcome.true_likelihood:
            raise PredconfError(
                "This model's weighted partial likelihood is no true likelihood, so it has no "
                'likelihood-ratio test. Use the default test, or kind="wald".'
            )
        if robust and kind in ("lr", "score"):
            raise PredconfError(
                f"The {method} has no robust form, so it would ignore "
                f'cov_type={covariance.name!r}. Use the default test, or kind="wald".'
            )
        if kind == "F" and known and not covariance.has_own_df:
            raise PredconfError(
                'This family has no estimated scale, so it has no F test. Use kind="lr".'
            )
        if robust:
            method = f"{covariance.label} {method}"
        if self.rank == 0:
            return no_test(method, 0, "the prediction is a function of the confounds")
        if robust or kind in ("t", "wald"):
            if self.diverges:
                return no_test(method, self.rank, "the prediction separates the outcome")
            contrasts = np.eye(self.rank, self.full.space.size, self.baseline.space.size)
            return wald_test(self.coef, covariance, contrasts, kind, method)
        with np.errstate(divide="ignore"):
            scaled = np.divide(
                self.score_statistic if kind == "score" else self.drop, self.full.scale
            )
        if kind == "F":
            df = self.full.space.nobs - self.full.edf
            return f_test(scaled / self.rank, self.rank, df, method)
        return chi2_test(scaled, self.rank, method)
