"""This module holds the fitted confound model, which scores a batch of candidate predictions.

A candidate is a block of q columns. It is first replaced by its residuals on the confounds (Frisch,
Waugh and Lovell), so the confound model is factorised once for all candidates.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._fit.factorised import Factorised
from predconf._fit.head_start import fit_from_sample, has_head_start
from predconf._fit.irls import DEVIANCE_ONLY, EXACT, Fit, fit_glm
from predconf._fit.likelihood import Information, Likelihood
from predconf._fit.reml import fit_smooth, smoothing_ceiling, smoothing_for, smoothing_from_sums
from predconf._fit.solver import Gram, Solver
from predconf._fit.space import ROUNDING, DesignBasis, orthonormalize
from predconf._fit.stacked import StackedBasis

# A prediction is aliased when its residual SD is below this share of its own SD, as in R.
_ALIASED = 1e-7
_BATCH_CELLS = 2**20
#: A batch of this many numbers stays in the processor's cache.
CACHED_CELLS = 2**16


def batches(count: int, cells_each: int, cells: int = _BATCH_CELLS) -> list[slice]:
    """Split `count` items into slices that each hold at most about `cells` numbers."""
    step = max(cells // max(cells_each, 1), 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


@dataclass(frozen=True)
class Residuals:
    """These are candidates' residuals on the confounds: values = mix @ candidates - X @ coef.

    `mix` is the lower triangular (batch, q, q) matrix of a Gram-Schmidt step on each candidate's
    residual columns. Its diagonal is zero for an aliased column.
    """

    values: Array  # (batch, q, n); aliased columns are zero
    mix: Array
    coef: Array
    log_lambda: Array  # the log smoothing parameters of the regression on the confounds

    @property
    def kept(self) -> Array:
        """This (batch, q) mask is False for the columns that are aliased."""
        return self.mix.diagonal(0, -2, -1) != 0

    def added_to(self, space: DesignBasis) -> DesignBasis:
        """Return `space` with the unaliased residual columns of a batch of one appended."""
        kept = self.kept[0]
        return space.extended(self.values[0, kept], self.mix[0, kept], self.coef[0, kept])


@dataclass(frozen=True)
class Gains:
    """This record says what each candidate adds to the confound model."""

    drop: Array  # in penalised deviance
    coef: Array  # (batch, q), of the residualised columns
    covariance: Array  # (batch, q, q), before scaling by the dispersion
    pearson: Array  # the full model's sum of squared Pearson residuals
    converged: Array
    separated: Array  # whether some coefficient diverges, as under complete separation


class Adjuster(Factorised):
    """An adjuster regresses candidates on the confounds, with given weights and smoothing."""

    def __init__(self, solver: Solver, log_lambda: Array) -> None:
        self.solver = solver
        self.log_lambda = log_lambda

    @staticmethod
    def least_squares(space: DesignBasis, weights: Array | None = None) -> Adjuster:
        """Return an adjuster that does not smooth. The weights may be a batch."""
        gram = Gram(space, Information(weights))
        ridge = 1e-10 * gram.totals.sum(axis=-1, keepdims=True) * space.mean_squares
        return Adjuster(Solver(gram, ridge * space.penalties.any(axis=0)), np.zeros(0))

    def reweighted(self, weights: Array | None) -> Adjuster:
        """Return this adjuster with other weights, and a penalty of the same relative strength."""
        gram = Gram(self.space, Information(weights))
        ratio = gram.totals.sum() / self.solver.gram.totals.sum()
        return Adjuster(Solver(gram, self.penalty * ratio), self.log_lambda + np.log(ratio))

    def on_rows(self, rows: Array) -> Adjuster:
        """Return this adjuster for a subset of the rows, with the same smoothing parameters."""
        space = self.space.take(rows)
        weights = self.solver.gram.weights
        gram = Gram(space, Information(None if weights is None else weights[rows]))
        return Adjuster(Solver(gram, np.exp(self.log_lambda) @ space.penalties), self.log_lambda)

    @cached_property
    def _unweighted(self) -> Gram:
        gram = self.solver.gram
        return gram if gram.weights is None else Gram(self.space, Information(None))

    @cached_property
    def _ceiling(self) -> Array:
        return smoothing_ceiling(self.solver.gram, self.log_lambda)

    def _ridge(self, strength: float) -> Solver:
        """Return a solver with unit weights and one relative ridge on every penalised column."""
        space = self.space
        shrunk = space.penalties.any(axis=0)
        return Solver(self._unweighted, strength * space.nobs * space.mean_squares * shrunk)

    @cached_property
    def _unpenalized_part(self) -> Solver:
        return self._ridge(1e20)

    @cached_property
    def _whole_span(self) -> Solver:
        return self._ridge(1e-10)

    def _standardize(self, candidates: Array, to_smooth: bool) -> tuple[Array, Array, Array]:
        """Regress candidates on the unpenalised columns with unit weights, and scale the residuals.

        This returns the `values`, `mix` and `coef` of `Residuals`.
        """
        space = self.space
        nobs = self.space.nobs
        means = candidates.mean(axis=-1, keepdims=True)
        values = candidates - means
        spread = np.vecdot(values, values)
        floors = _ALIASED * np.sqrt(spread) + ROUNDING * np.sqrt(spread + nobs * means[..., 0] ** 2)
        coef = self._unpenalized_part.regress(values)
        values -= space.predict(coef)
        coef += means * space.constant(1.0)
        if to_smooth and space.size < nobs:
            outside = self._whole_span.residualize(self._whole_span.residualize(values))
            mix = orthonormalize(outside, floors)[1]
            values = mix @ values
            # One common scale, so that the block's shared lambda ignores how it was coded.
            size = np.sqrt(np.vecdot(values, values).sum(axis=-1))[..., None, None]
            size[size == 0] = 1
            values = values / size
            mix = mix / size
        else:
            values, mix = orthonormalize(values, floors)
        values *= np.sqrt(nobs)
        mix *= np.sqrt(nobs)
        return values, mix, mix @ coef

    def residualize(self, candidates: Array, log_lambda: Array | None = None) -> Residuals:
        """Residualise a (batch, q, n) array, finding each block's rank.

        Without `log_lambda`, each block is smoothed by its own REML, but never more than the
        outcome: whatever a penalty leaves in both would be credited to the prediction. For that
        reason random intercepts are regressed out with next to no shrinkage.
        """
        space = self.space
        solver = self.solver
        values, mix, coef = self._standardize(candidates, space.penalized and log_lambda is None)
        if space.penalized:
            if log_lambda is None:
                log_lambda = smoothing_for(solver.gram, values, self._ceiling)
            solver = Solver(solver.gram, np.exp(log_lambda) @ space.penalties)
        if space.penalized or solver.gram.weights is not None:
            smooth = solver.regress(values)
            values -= space.predict(smooth)
            coef += smooth
        return Residuals(values, mix, coef, self.log_lambda if log_lambda is None else log_lambda)

    def adjust_stacked(self, full: StackedBasis, own_smoothing: bool = False) -> StackedBasis:
        """Replace the columns that a multinomial model `full` adds by their residuals on this one.

        No Kronecker product is multiplied out. With `own_smoothing`, the columns get smoothing
        parameters of their own, as in `residualize`.
        """
        solver = self.solver
        gram = Gram(full, solver.gram.information)
        width = self.space.width
        rhs = np.pad(gram.within[width:, :width], ((0, 0), (full.levels.size, 0)))
        if own_smoothing:
            total = gram.within.diagonal()[width:].sum(keepdims=True)
            log_lambda = smoothing_from_sums(solver.gram, rhs[None], total, len(rhs), self._ceiling)
            solver = Solver(solver.gram, np.exp(log_lambda[0]) @ self.space.penalties)
        removed = solver.solve(rhs)
        removed[:, : full.levels.size] += gram.means[width:]
        return full.less(removed)

    def information(self, residuals: Residuals) -> tuple[Array, Array]:
        """Return each block's (q, q) information given the confounds, and its residuals on them."""
        values = residuals.values
        outside = self.solver.residualize(values) if self.space.penalized else values
        information = self.solver.gram.weigh(values) @ outside.mT
        return information + np.eye(values.shape[-2]) * ~residuals.kept[..., None], outside


class Baseline(Adjuster):
    """The baseline is the confound model, fitted and factorised once."""

    def __init__(
        self, space: DesignBasis, outcome: Likelihood, log_lambda: Array | None = None
    ) -> None:
        if space.penalized and log_lambda is None:
            self.fit, log_lambda = fit_smooth(space, outcome)
        else:
            log_lambda = np.zeros(0) if log_lambda is None else log_lambda
            self.fit = fit_from_sample(space, outcome, np.exp(log_lambda) @ space.penalties)
        self.outcome = outcome
        super().__init__(self.fit.solver, log_lambda)

    def _fit_with(self, space: DesignBasis, free: Array, tolerance: float) -> Fit:
        """Fit the model on a larger `space`, whose added columns are aliased unless marked `free`.

        The confound model's penalty is kept, so the penalised deviance can only fall.
        """
        penalty = np.broadcast_to(self.solver.penalty, (*free.shape[:-1], self.space.size))
        penalty = np.concatenate([penalty, 1.0 * ~free], axis=-1)
        if free.ndim == 1 and has_head_start(space, self.outcome):
            return fit_from_sample(space, self.outcome, penalty)
        start = np.concatenate([self.fit.coef, np.zeros(free.shape[-1])])
        # A batch needs an eta for each member.
        known = self.fit if free.ndim == 1 else None
        return fit_glm(space, self.outcome, penalty, start, tolerance, at_start=known)

    def extend(self, residuals: Residuals) -> Fit:
        """Fit the full model, which is the confounds and the candidate, for a batch of one."""
        kept = residuals.kept[0]
        return self._fit_with(residuals.added_to(self.space), kept[kept], EXACT)

    def extend_stacked(self, block: Array) -> tuple[Fit, Array]:
        """Fit the full multinomial model, for a block with one value for each observation.

        This returns the fit, and the block's `Residuals.mix`.
        """
        space = self.space
        assert isinstance(space, StackedBasis)
        plain = Adjuster.least_squares(space.observations)
        contrasts = np.eye(space.rows_per_obs - 1)
        values, mix, coef = plain._standardize(block[None], space.penalized)
        # The product holds only what lies outside the confounds, so that no precision is lost.
        inside = plain.regress(values)
        outside = Residuals(values - plain.space.predict(inside), mix, coef + inside, np.zeros(0))
        full = space.with_observations(outside.added_to(space.observations))
        if space.penalized and full.width > space.width:
            inside = np.kron(inside[outside.kept], contrasts)
            full = full.less(np.pad(-inside, ((0, 0), (space.levels.size, 0))))
            full = self.adjust_stacked(full, own_smoothing=True)
        fit = self._fit_with(full, np.ones(full.width - space.width, bool), EXACT)
        return fit, np.kron(mix[0], np.sqrt(space.rows_per_obs) * contrasts)

    def steepest(self, full: DesignBasis) -> Array:
        """Return one Fisher scoring step along the residual columns that `full` adds."""
        width = self.space.width
        information = Gram(full, self.fit.information).within[width:, width:]
        return np.linalg.solve(information, full.project(self.fit.score)[self.space.size :])

    def score_statistic(self, full: DesignBasis) -> float:
        """Return Rao's score statistic, unscaled, for the columns that `full` adds."""
        added = full.size - self.space.size
        solver = Solver(Gram(full, self.fit.information), np.pad(self.penalty, (0, added)))
        score = full.project(self.fit.score[None])[0, -added:]
        return float(score @ solver.last_covariance(added) @ score)

    def gains(self, residuals: Residuals) -> Gains:
        """Fit the full model of each candidate. Least squares has a closed form."""
        values = residuals.values
        count, width, nobs = values.shape
        if self.outcome.linear:
            information, outside = self.information(residuals)
            covariance = np.linalg.inv(information)
            score = values @ self.fit.score
            coef = np.vecdot(covariance, score[:, None])
            pearson = self.fit.pearson - (coef[:, None] @ outside)[:, 0] * self.root_weights
            return Gains(
                drop=np.vecdot(coef, score),
                coef=coef,
                covariance=covariance,
                pearson=np.vecdot(pearson, pearson),
                converged=np.ones(count, bool),
                separated=np.zeros(count, bool),
            )
        tolerance = DEVIANCE_ONLY if self.outcome.known_scale else EXACT
        pieces = []
        for part in batches(count, (self.space.width + width + 4) * nobs, 2**18):
            fit = self._fit_with(self.space.beside(values[part]), residuals.kept[part], tolerance)
            size = len(values[part])
            piece = (
                np.maximum(self.fit.penalized_deviance - fit.penalized_deviance, 0),
                np.broadcast_to(fit.coef[..., -width:], (size, width)),
                fit.solver.last_covariance(width),
                np.vecdot(fit.pearson, fit.pearson),
                fit.converged,
                fit.separated,
            )
            pieces.append(piece)
        return Gains(*(np.concatenate(field) for field in zip(*pieces, strict=True)))
