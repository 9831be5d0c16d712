"""This module chooses smoothing parameters (lambda) by restricted maximum likelihood.

The criterion is that of Wood (2011, JRSS B 73, 3-36), with Laplace's approximation outside least
squares. All penalties are diagonal, so it and its derivatives need only the Gram matrix.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from predconf._base import Array
from predconf._fit.irls import Fit, fit_glm
from predconf._fit.likelihood import Likelihood
from predconf._fit.solver import Gram, Solver
from predconf._fit.space import DesignBasis, iterations
from predconf._fit.spectrum import minimize_single

# How far log(lambda) may go beyond the range in which it shrinks some columns and not others.
_BELOW, _ABOVE = 20.0, 14.0
_UNSHRUNK = 8.0  # above the lowest: shrinks by parts in a million, and keeps H well conditioned
_MAX_SHIFT = 0.1  # the bias allowed in a z statistic; it takes a test's size from 5% to 5.1%
_GRID = 16
_SMALL = 100  # up to this many coefficients, the whole grid is factorised in one call
_MAX_NEWTON = 100
_MAX_STEP = 5.0
_MAX_OUTER = 60


@dataclass(frozen=True)
class Criterion:
    """This is twice the negative restricted log-likelihood of a batch of least-squares problems.

    The penalised sum of squares is total - sum_k signs_k rhs_k' inv(H) rhs_k.
    """

    gram: Gram
    rhs: Array  # (batch, k, size): the right-hand sides X'Wy of the normal equations
    total: Array  # (batch,): the weighted sum of squares y'Wy
    signs: Array  # (k,): +1 or -1 for each right-hand side
    responses: int  # how many responses share the smoothing parameters
    known_scale: bool  # the dispersion is 1, and is not estimated

    def take(self, members: Array) -> Criterion:
        return replace(self, rhs=self.rhs[members], total=self.total[members])

    @property
    def _dof(self) -> int:
        space = self.gram.space
        return self.responses * (space.nobs - int((~space.penalties.any(axis=0)).sum()))

    def _solve(self, log_lambda: Array) -> tuple[Solver, Array, Array]:
        solver = Solver(self.gram, np.exp(log_lambda) @ self.gram.space.penalties)
        coef = solver.solve_factorised(self.rhs)
        squares = self.total - np.vecdot(coef, self.rhs) @ self.signs
        return solver, coef, np.maximum(squares, 1e-14 * np.abs(self.total) + 1e-300)

    def value(self, log_lambda: Array) -> Array:
        solver, _, squares = self._solve(log_lambda)
        shrunk = self.gram.space.penalties.any(axis=0)
        volume = solver.log_determinant - np.log(solver.penalty[..., shrunk]).sum(axis=-1)
        misfit = squares if self.known_scale else self._dof * np.log(squares)
        return misfit + self.responses * volume

    def derivatives(self, log_lambda: Array) -> tuple[Array, Array]:
        """Return the gradient and the Hessian in log(lambda)."""
        solver, coef, squares = self._solve(log_lambda)
        parts = np.exp(log_lambda)[..., None] * self.gram.space.penalties  # (batch, m, size)
        identity = np.eye(parts.shape[1])
        pulled = parts[:, :, None] * coef[:, None]  # (batch, m, k, size)
        solved = solver.solve_factorised(pulled.reshape(len(parts), -1, parts.shape[-1]))
        slope = np.vecdot(pulled, coef[:, None]) @ self.signs
        cross = np.einsum("bikp,bjkp,k->bij", pulled, solved.reshape(pulled.shape), self.signs)
        curve = slope[..., None] * identity - 2 * cross
        if not self.known_scale:
            slope = slope / squares[:, None]
            curve = curve / squares[:, None, None]
            curve = self._dof * (curve - slope[..., None] * slope[:, None])
            slope = self._dof * slope
        shares = parts / np.maximum(solver.penalty, 1e-300)[:, None]
        volume_slope = np.vecdot(parts, solver.inverse_diagonal[:, None]) - shares.sum(axis=-1)
        volume_curve = volume_slope[..., None] * identity + shares @ shares.mT
        volume_curve -= _pair_traces(solver, parts)
        return slope + self.responses * volume_slope, curve + self.responses * volume_curve


def _pair_traces(solver: Solver, parts: Array) -> Array:
    """Return tr(inv(H) S_i inv(H) S_j) for every pair of penalties, without forming inv(H)."""
    split = solver.space.levels.size
    ridges = parts[..., :split]
    dense = parts[..., split:]
    traces = dense @ solver.inverse**2 @ dense.mT
    if solver.space.random:
        mixed = dense @ (solver.inverse @ solver.means) ** 2 @ ridges.mT
        whitened = solver.root @ solver.means
        inverse_pivots = 1 / solver.pivots
        squares = (inverse_pivots * (inverse_pivots + 2 * (whitened**2).sum(axis=-2))).sum(axis=-1)
        squares += ((whitened @ whitened.mT) ** 2).sum(axis=(-2, -1))
        ridge = ridges[..., :1]  # a random intercept penalises all its levels alike
        traces = traces + mixed + mixed.mT + ridge * ridge.mT * squares[:, None, None]
    return traces


def _bounds(gram: Gram) -> tuple[Array, Array]:
    """Return the lowest and highest log(lambda) that are searched, for each penalty."""
    space = gram.space
    information = gram.totals.sum() * space.mean_squares
    ratios = [np.log(information[row > 0] / row[row > 0]) for row in space.penalties]
    low, high = np.array([(ratio.min(), ratio.max()) for ratio in ratios]).T
    return low - _BELOW, high + _ABOVE


def _middle(low: Array, high: Array) -> Array:
    return (low + _BELOW + high - _ABOVE) / 2


def _grid_start(criterion: Criterion, low: Array, high: Array) -> Array:
    """Return the best point of a coarse grid, because the criterion can have several minima."""
    grid = np.linspace(low + (high - low) / 5, high, _GRID)
    if len(criterion.total) == 1 and criterion.gram.space.size <= _SMALL:
        return grid[np.argmin(criterion.value(grid), keepdims=True)]
    return grid[np.argmin([criterion.value(point) for point in grid], axis=0)]


def _minimize(criterion: Criterion, start: Array, low: Array, high: Array) -> Array:
    """Minimise each member's criterion within bounds, by projected Newton steps."""
    best = np.clip(start, low, high)
    values = criterion.value(best)
    active = np.arange(len(best))
    for _ in iterations(_MAX_NEWTON, criterion.gram.space, "Smoothing"):
        point = best[active]
        slope, curve = criterion.take(active).derivatives(point)
        free = ~(((point >= high) & (slope < 0)) | ((point <= low) & (slope > 0)))
        free &= np.abs(slope) > 1e-8
        slope = slope * free
        curve = curve * free[..., None] * free[:, None]
        sizes, axes = np.linalg.eigh(curve)
        along = np.vecdot(axes.mT, slope[:, None]) / np.maximum(np.abs(sizes), 1e-9)
        step = -np.vecdot(axes, along[:, None]) * free
        # Where the criterion flattens exponentially, Newton creeps by one unit a step.
        step[(np.abs(np.abs(step) - 1) < 0.1) & (np.abs(slope) < 0.1)] *= 4
        step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / _MAX_STEP, 1)
        pending = np.flatnonzero(np.abs(step).max(axis=1) > 1e-8)
        moving = np.zeros(len(active), bool)
        for _ in range(12):
            if len(pending) == 0:
                break
            members = active[pending]
            trial = np.clip(point[pending] + step[pending], low, high)
            trial_values = criterion.take(members).value(trial)
            better = trial_values <= values[members] + 1e-12 * np.abs(values[members])
            best[members[better]] = trial[better]
            values[members[better]] = trial_values[better]
            moving[pending[better]] = np.abs(step[pending[better]]).max(axis=1) > 1e-4
            pending = pending[~better]
            step[pending] /= 3
        active = active[moving]
        if len(active) == 0:
            break
    return best


def smoothing_ceiling(gram: Gram, log_lambda: Array) -> Array:
    """Return the most smoothing that a prediction may get, if the outcome's is `log_lambda`.

    A confound's effect that the penalty leaves in both residuals is credited to the prediction.
    That shifts its z statistic by about tr(S_outcome (I - S_prediction)) / sqrt(n), for smoothers
    S.
    """
    space = gram.space
    ceiling = log_lambda.copy()
    intercepts = list(space.intercepts)
    # Every level adds to the shift, even where REML finds no variance between them in the outcome.
    ceiling[intercepts] = _bounds(gram)[0][intercepts] + _UNSHRUNK
    curves = np.delete(np.arange(len(ceiling)), intercepts)
    roots = np.sqrt(np.exp(ceiling[curves]) @ space.penalties[curves, space.levels.size :])
    if roots.any():
        inverse = Solver(gram, np.exp(ceiling) @ space.penalties).inverse
        shrunk = np.linalg.eigvalsh(inverse * np.outer(roots, roots)).clip(0, 1)
        cuts = np.linspace(-12, 0, 49)
        scaled = np.exp(cuts)[:, None] * shrunk
        shifts = (scaled / (1 - shrunk + scaled)) @ (1 - shrunk) / np.sqrt(space.nobs)
        ceiling[curves] += np.interp(_MAX_SHIFT, shifts, cuts)
    return ceiling


def smoothing_for(gram: Gram, responses: Array, ceiling: Array) -> Array:
    """Return log(lambda), at most `ceiling`, for each (q, n) block of a batch of responses."""
    weighted = gram.weigh(responses)
    total = np.vecdot(weighted, responses).sum(axis=-1)
    rank = max(int(responses.any(axis=-1).sum(axis=-1).max()), 1)
    return smoothing_from_sums(gram, gram.space.project(weighted), total, rank, ceiling)


def smoothing_from_sums(gram: Gram, rhs: Array, total: Array, rank: int, ceiling: Array) -> Array:
    """Do as `smoothing_for` does, from each block's (q, size) X'Wy and its sum of squares."""
    criterion = Criterion(gram, rhs, total, np.ones(rhs.shape[-2]), rank, False)
    low = np.minimum(_bounds(gram)[0], ceiling)
    intercepts = list(gram.space.intercepts)
    low[intercepts] = ceiling[intercepts]
    if len(intercepts) == len(ceiling):
        return np.tile(ceiling, (len(rhs), 1))
    if len(ceiling) == 1:
        centre = _middle(*_bounds(gram))[0]
        return minimize_single(gram, criterion.rhs, total, low[0], ceiling[0], centre)
    return _minimize(criterion, _grid_start(criterion, low, ceiling), low, ceiling)


def _working_criterion(fit: Fit) -> Criterion:
    """Return a least-squares criterion whose gradient at this fit is that of Laplace's REML."""
    gram = fit.solver.gram
    outcome = fit.outcome
    eta = fit.eta - np.average(fit.eta, weights=gram.weights)
    weighted = gram.weigh(eta[None])[0]
    total = fit.deviance + (2 * fit.score + weighted) @ eta
    vectors = (fit.score + weighted)[None]
    if not outcome.linear:
        # The weights move with lambda, which moves log det H. Differences of squares carry that.
        tilt = fit.solver.leverage * outcome.weight_slope(fit.eta, fit.information) / 2
        if not outcome.known_scale:
            tilt *= fit.deviance / (len(eta) - fit.edf)
        vectors = np.stack([vectors[0] - tilt, tilt])
    signs = np.array([1.0, -1.0])[: len(vectors)]
    rhs = gram.space.project(vectors)[None]
    return Criterion(gram, rhs, np.array([total]), signs, 1, outcome.known_scale)


def fit_smooth(space: DesignBasis, outcome: Likelihood) -> tuple[Fit, Array]:
    """Return the fit with REML smoothing and its log(lambda), which are updated in turn."""
    start = space.constant(outcome.starting_level())
    gram = Gram(space, outcome.evaluate(space.predict(start[None])[0]).information)
    low, high = _bounds(gram)
    log_lambda = _middle(low, high)
    fit = fit_glm(space, outcome, np.exp(log_lambda) @ space.penalties, start, 1.0, gram)
    damping = 1.0
    last_step = np.zeros_like(low)
    for number in iterations(_MAX_OUTER, space, "Smoothing"):
        criterion = _working_criterion(fit)
        begin = log_lambda[None] if number > 1 else _grid_start(criterion, low, high)
        step = _minimize(criterion, begin, low, high)[0] - log_lambda
        if number > 2 and step @ last_step < -0.25 * last_step @ last_step:
            damping /= 2  # the search is oscillating
        log_lambda = log_lambda + damping * step
        last_step = step
        penalty = np.exp(log_lambda) @ space.penalties
        # Judged by degrees of freedom, as lambda itself is arbitrary where it no longer matters.
        change = np.abs(Solver(fit.solver.gram, penalty).edf - fit.solver.edf).sum()
        if outcome.linear or (number > 0 and change < 1e-5):
            break
        fit = fit_glm(space, outcome, penalty, fit.coef, 1e-3 * change**2, fit.solver.gram)
    return fit_glm(space, outcome, penalty, fit.coef, gram=fit.solver.gram), log_lambda
