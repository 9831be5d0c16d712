"""Newton or Fisher steps for one model, or for a batch of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._fit.factorised import Factorised
from predconf._fit.likelihood import TINY, CoupledInformation, Information, Likelihood
from predconf._fit.solver import Gram, Solver
from predconf._fit.space import DesignBasis, rounds

# Tolerances are on the deviance that one more step would gain, in units of the dispersion.
EXACT = 1e-15
DEVIANCE_ONLY = 1e-10
_RESAMPLED = 1e-7
# Steps with a borrowed curvature give way to Newton's when more than this share of a gain is left.
_SLOW = 0.25
_LAST_GAIN = 100  # tolerances; no larger step is taken on trust
_STEP_ERROR = 1e-4  # relative; the next step mends it
_FLAT = 1e-9
# Keeps a coefficient defined in a resample that lacks its rows.
_RIDGE = 1e-9
# A step that gains nothing and still moves eta this far is heading for infinity.
DRIFT = 1e-3
_DECAY = 0.1
# A step may double eta, or move it this far. Past that, a small site's hazard can overshoot to
# where its curvature is lost in rounding.
_FIRST_REACH = 6.0
_MANY_ROWS = 200_000
# Of so many rows, a last step needs no new weights if it moves no eta further than this, and
# leaves no more than this gain. Estimates and errors are then right to a millionth of an error.
_STILL, _LEFT = 1e-5, 1e-12
_STRIDE = 7.0
_DEAR_WIDTH = 90  # from so many columns, a step is dear enough to take strides in any fit
_MAX_STEPS = 200
_MAX_HALVINGS = 40


@dataclass(frozen=True)
class Fit(Factorised):
    outcome: Likelihood
    solver: Solver
    coef: Array
    eta: Array
    deviance: Array
    score: Array
    converged: Array
    separated: Array
    last_step: Array

    @property
    def information(self) -> Information:
        return self.solver.gram.information

    @property
    def penalized_deviance(self) -> Array:
        return self.deviance + np.vecdot(self.coef**2, self.solver.penalty)

    @cached_property
    def pearson(self) -> Array:
        """Pearson residuals."""
        gram = self.solver.gram
        return self.score if gram.weights is None else self.score / gram.root_weights

    @cached_property
    def dispersion(self) -> float:
        """Pearson's estimate."""
        return float(self.pearson @ self.pearson / (self.space.nobs - self.edf))

    @property
    def scale(self) -> float:
        return 1.0 if self.outcome.known_scale else self.dispersion

    @property
    def coupled(self) -> bool:
        """Whether rows share risk sets, matched sets or thresholds."""
        return isinstance(self.information, CoupledInformation)

    @cached_property
    def working_model(self) -> Factorised:
        """The nearest model with independent rows, whose leverages stand for those of the fit."""
        model, independent = Factorised(), Information(self.working_weights)
        model.solver = (
            Solver(Gram(self.space, independent), self.penalty) if self.coupled else self.solver
        )
        return model

    def influence(self, contrasts: Array) -> Array:
        """(k, rows): each row's part of the error of (k, size) contrasts."""
        return self.contributions(self.space.predict(self.solve(contrasts)))

    def contributions(self, directions: Array) -> Array:
        """Each row's part of the score along (..., k, n) directions."""
        return self.information.contributions(directions, self.score)

    def refit(self, counts: Array) -> Fit:
        """The same model on a batch of resamples, each given as how often it holds each row."""
        space = self.space
        ridge = _RIDGE * self.solver.gram.totals.mean() * (self.penalty == 0)
        if not space.random:
            ridge[: space.levels.size] = 0
        outcome, penalty = self.outcome.repeated(counts), self.penalty + ridge
        if self.separated:  # a start at a diverged estimate would be far from this draw's
            start = space.constant(self.outcome.starting_level())
            return fit_glm(space, outcome, penalty, start, _RESAMPLED)
        if outcome.linear:
            return fit_glm(space, outcome, penalty, self.coef, _RESAMPLED)
        near = _bfgs_refit(self, outcome, penalty)
        if np.all(near.converged):
            return near
        return fit_glm(space, outcome, penalty, tolerance=_RESAMPLED, at_start=near)


def _bfgs_refit(fit: Fit, outcome: Likelihood, penalty: Array) -> Fit:
    """Steps from `fit` to the optimum of a batch of like outcomes, for as long as they gain fast.

    They take their curvature from the fit, corrected by the steps so far as in BFGS, so no draw
    needs a Gram matrix. The last step is so small that the likelihood is not evaluated after it.
    """
    space, coef, eta = fit.space, fit.coef, fit.eta
    deviance, score, information = outcome.evaluate(eta, fit.information)
    gradient = space.project(score[..., None, :])[..., 0, :] - penalty * coef
    secants: list[tuple[Array, Array]] = []
    last_gain = None
    while True:
        step = _secant_step(fit.solver, gradient, secants)
        gain = np.vecdot(step, gradient)
        move = space.predict(step[..., None, :])[..., 0, :]
        allowed = _RESAMPLED * (outcome.mean_weight if outcome.discrete else deviance / space.nobs)
        # The gain falls by a steady factor, which says how much this step will leave.
        left = gain if last_gain is None else gain * gain / np.maximum(last_gain, TINY)
        converged = np.minimum(gain, np.maximum(left, gain / _LAST_GAIN)) <= allowed
        if np.all(converged):
            deviance = deviance - gain - np.vecdot(step * (2 * coef + step), penalty)
            coef, eta = coef + step, eta + move
            break
        if last_gain is not None and np.any(~converged & ~(gain < _SLOW * last_gain)):
            break
        new_coef, new_eta = coef + step, eta + move
        slopes = outcome.evaluate(new_eta, information)
        rise = slopes.deviance - deviance + np.vecdot(new_coef**2 - coef**2, penalty)
        if not np.all(rise <= allowed):
            break
        coef, eta, (deviance, score, information), last_gain = new_coef, new_eta, slopes, gain
        new_gradient = space.project(score[..., None, :])[..., 0, :] - penalty * coef
        secants.append((step, gradient - new_gradient))
        gradient = new_gradient
    coef, eta = np.broadcast_to(coef, step.shape), np.broadcast_to(eta, move.shape)
    solver, separated = Solver(Gram(space, information), penalty), np.zeros_like(converged)
    converged = np.full_like(converged, converged.all())
    return Fit(outcome, solver, coef, eta, deviance, score, converged, separated, step)


def _secant_step(solver: Solver, gradient: Array, secants: list[tuple[Array, Array]]) -> Array:
    """The step of BFGS, from each earlier step and the fall in the gradient along it."""
    if not secants:
        return solver.solve_factorised(gradient[..., None, :])[..., 0, :]
    step, fall = secants[-1]
    curvature = np.vecdot(step, fall)[..., None]
    along = np.divide(step, curvature, out=np.zeros_like(step), where=curvature > 0)
    share = np.vecdot(along, gradient)[..., None]
    rest = _secant_step(solver, gradient - share * fall, secants[:-1])
    return rest + share * step - np.vecdot(fall, rest)[..., None] * along


def _largest(values: Array) -> Array:
    return np.maximum(values.max(axis=-1), -values.min(axis=-1))


def _strides(gain: Array, last_gain: Array) -> Array:
    """How many steps to take at once. A draw often leaves a small level with one outcome only.

    On the way to infinity each of Newton's steps is the same, and divides the gain by e.
    """
    drifting = (gain < 1) & (np.abs(np.exp(1) * gain - last_gain) < 0.1 * last_gain)
    return np.where(drifting, _STRIDE, 1.0)


def is_large(space: DesignBasis, outcome: Likelihood) -> bool:
    """Whether a pass over the rows is so dear that it pays to spare one."""
    return outcome.independent_rows and outcome.discrete and space.nobs >= _MANY_ROWS


def fit_glm(
    space: DesignBasis,
    outcome: Likelihood,
    penalty: Array | None = None,
    start: Array | None = None,
    tolerance: float = EXACT,
    gram: Gram | None = None,
    at_start: Fit | None = None,
) -> Fit:
    """Minimise the penalised deviance.

    Where they are known, `gram` is the Gram matrix at `start`, and `at_start` a fit with its eta.
    """
    penalty = np.zeros(space.size) if penalty is None else penalty
    if at_start is None:
        coef = space.constant(outcome.starting_level()) if start is None else start
        eta = space.predict(coef[..., None, :])[..., 0, :]
        deviance, score, information = outcome.evaluate(eta)
    else:
        coef = at_start.coef if start is None else start
        eta, deviance, score = at_start.eta, at_start.deviance, at_start.score
        information = at_start.information
        del at_start  # so that its arrays are freed after the first step
    solver = guide = Solver(gram or Gram(space, information), penalty)
    last_gain, large = np.array(np.inf), score.ndim == 1 and is_large(space, outcome)
    for steps in rounds(_MAX_STEPS + 1, space, "Steps"):
        gradient = space.project(score[..., None, :]) - (penalty * coef)[..., None, :]
        if (solution := solver.solve_near(guide, gradient)) is None:
            solution, guide = solver.solve(gradient, _STEP_ERROR), solver
        step = solution[..., 0, :]
        unit = outcome.mean_weight if outcome.discrete else deviance / space.nobs
        gain = np.vecdot(step, gradient[..., 0, :])
        # The second term is what rounding leaves when the fit is all but perfect.
        noise = 1e-28 * np.vecdot(coef**2, space.mean_squares) * solver.gram.totals.sum(axis=-1)
        converged = gain <= tolerance * unit + noise
        separated = np.zeros_like(converged)
        if outcome.linear and (np.all(converged) or steps == 2):
            converged = ~separated
            break
        move = space.predict(step[..., None, :])[..., 0, :]
        if outcome.discrete and np.any(gain < _FLAT * unit):
            # Towards a finite optimum the gain collapses; towards infinity it only decays.
            decays = converged | (gain > _DECAY * last_gain)
            separated = (gain < _FLAT * unit) & decays & (_largest(move) > DRIFT)
        converged = converged | separated
        if np.all(converged) or steps == _MAX_STEPS:
            break
        # The gain will fall at least as fast as it last did.
        if large and steps and gain**2 <= _LEFT * unit * last_gain and _largest(move) < _STILL:
            deviance = deviance - gain - np.vecdot(step * (2 * coef + step), penalty)
            coef, eta, score = coef + step, eta + move, score - solver.gram.weigh(move[None])[0]
            converged = ~separated
            break
        length = np.where(converged, 0.0, 1.0)[..., None]
        if outcome.discrete and tolerance == _RESAMPLED:
            length *= _strides(gain / unit, last_gain / unit)[..., None]
        elif outcome.discrete and space.width >= _DEAR_WIDTH:
            # It stops short of where separation is judged, so that the judgement is the same.
            room = np.log(np.maximum(gain / (_FLAT * unit), np.exp(2))) - 1
            length *= np.minimum(_strides(gain / unit, last_gain / unit), room)[..., None]
        last_gain = np.where(separated, 0.0, gain)
        ceiling = (deviance + np.vecdot(coef**2, penalty)) * (1 + 1e-11) + 1e-13 * unit
        if solver.gram.coupled:
            reach = np.maximum(_largest(eta), _FIRST_REACH)
            length = np.minimum(length, (reach / np.maximum(_largest(move), TINY))[..., None])
        for halvings in range(_MAX_HALVINGS + 1):
            new_coef = coef + length * step
            new_eta = eta + (move if np.all(length == 1) else length * move)
            deviance, score, information = outcome.evaluate(new_eta, solver.gram.information)
            worse = ~(deviance + np.vecdot(new_coef**2, penalty) <= ceiling)
            if not worse.any():
                break
            length[worse] *= 0.5 if halvings < _MAX_HALVINGS - 1 else 0.0
        coef, eta = new_coef, new_eta
        if not outcome.linear:
            solver = Solver(Gram(space, information), penalty)
        if not length.any():
            break
    return Fit(outcome, solver, coef, eta, deviance, score, converged, separated, step)
