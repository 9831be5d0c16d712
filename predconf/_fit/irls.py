"""This module fits one model, or a batch of them, by Newton or Fisher scoring steps.

A "step" is a change in the coefficients, its "move" is the change in eta, and its "gain" is the
fall in penalised deviance that it promises. A "stride" is several Newton steps taken as one.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._fit.factorised import Factorised
from predconf._fit.likelihood import TINY, CoupledInformation, Information, Likelihood
from predconf._fit.solver import Gram, Solver
from predconf._fit.space import DesignBasis, iterations

# Tolerances are on the deviance that one more step would gain, in units of the dispersion.
EXACT = 1e-15
DEVIANCE_ONLY = 1e-10
_RESAMPLED = 1e-7
_MAX_STEPS = 200
_MAX_HALVINGS = 40
_STEP_ERROR = 1e-4  # the relative error of a step that is solved iteratively; the next mends it
# Keeps a coefficient defined in a resample that lacks its rows.
_RIDGE = 1e-9

# Under separation, a step gains less than _FLAT, but more than _DECAY times the last step's gain,
# and still moves some eta further than DIVERGING_STEP.
_FLAT = 1e-9
_DECAY = 0.1
DIVERGING_STEP = 1e-3
_STRIDE = 7.0  # Newton steps that are taken at once on the way to separation
_WIDE = 90  # from so many columns, a step is slow enough to take strides in any fit
# A step may double eta, or move it this far. Past that, a small site's hazard can overshoot to
# where its curvature is lost in rounding.
_FIRST_REACH = 6.0

_MANY_ROWS = 200_000
# With so many rows, a last step needs no new weights if it moves no eta further than this, and
# leaves no more than this gain. Estimates are then right to a millionth of a standard error.
_NEGLIGIBLE_MOVE = 1e-5
_NEGLIGIBLE_GAIN = 1e-12

# BFGS gives way to Newton's method when a step gains more than this share of the last one's gain.
_SLOW = 0.25
_LAST_GAIN = 100  # in tolerances; BFGS takes no larger step without evaluating the likelihood


@dataclass(frozen=True)
class Fit(Factorised):
    """A fit is a model at the minimum of its penalised deviance. It may be a batch of them.

    `score` is each row's derivative of the log-likelihood in eta. Where the outcome is `separated`,
    `last_step` points along the coefficients that diverge.
    """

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
        """These are the Pearson residuals."""
        gram = self.solver.gram
        return self.score if gram.weights is None else self.score / gram.root_weights

    @cached_property
    def dispersion(self) -> float:
        """This is Pearson's estimate of the dispersion."""
        return float(self.pearson @ self.pearson / (self.space.nobs - self.edf))

    @property
    def scale(self) -> float:
        # This is the dispersion that tests use: 1 where the family fixes it.
        return 1.0 if self.outcome.known_scale else self.dispersion

    @property
    def coupled(self) -> bool:
        """This says whether rows share risk sets, matched sets or thresholds."""
        return isinstance(self.information, CoupledInformation)

    @cached_property
    def working_model(self) -> Factorised:
        """This is the nearest model with independent rows. Its leverages stand for the fit's."""
        model = Factorised()
        independent = Information(self.working_weights)
        model.solver = (
            Solver(Gram(self.space, independent), self.penalty) if self.coupled else self.solver
        )
        return model

    def influence(self, contrasts: Array) -> Array:
        """Return each row's contribution to the error of (k, size) contrasts, as (k, rows)."""
        return self.contributions(self.space.predict(self.solve(contrasts)))

    def contributions(self, directions: Array) -> Array:
        """Return each row's contribution to the score of (..., k, n) columns."""
        return self.information.contributions(directions, self.score)

    def refit(self, counts: Array) -> Fit:
        """Refit the model to a batch of resamples, each given as how often it holds each row."""
        space = self.space
        ridge = _RIDGE * self.solver.gram.totals.mean() * (self.penalty == 0)
        if not space.random:
            ridge[: space.levels.size] = 0
        outcome = self.outcome.repeated(counts)
        penalty = self.penalty + ridge
        if self.separated:  # a start at a diverged estimate would be far from a resample's
            start = space.constant(self.outcome.starting_level())
            return fit_glm(space, outcome, penalty, start, _RESAMPLED)
        if outcome.linear:
            return fit_glm(space, outcome, penalty, self.coef, _RESAMPLED)
        near = _bfgs_refit(self, outcome, penalty)
        if np.all(near.converged):
            return near
        return fit_glm(space, outcome, penalty, tolerance=_RESAMPLED, at_start=near)


def _bfgs_refit(fit: Fit, outcome: Likelihood, penalty: Array) -> Fit:
    """Take quasi-Newton steps from `fit` to a batch of resamples, for as long as they gain fast.

    They take their curvature from the fit, corrected by the steps so far, so no resample needs a
    Gram matrix. The last step is so small that the likelihood is not evaluated after it.
    """
    space = fit.space
    coef = fit.coef
    eta = fit.eta
    deviance, score, information = outcome.evaluate(eta, fit.information)
    gradient = _gradient(space, score, penalty, coef)
    secants: list[tuple[Array, Array]] = []
    last_gain = None
    while True:
        step = _secant_step(fit.solver, gradient, secants)
        gain = np.vecdot(step, gradient)
        move = _linear_predictor(space, step)
        allowed = _RESAMPLED * _rough_dispersion(space, outcome, deviance)
        # The gain falls by a steady factor, which says how much this step will leave.
        left = gain if last_gain is None else gain * gain / np.maximum(last_gain, TINY)
        converged = np.minimum(gain, np.maximum(left, gain / _LAST_GAIN)) <= allowed
        if np.all(converged):
            deviance = _deviance_after(deviance, gain, coef, step, penalty)
            coef, eta = coef + step, eta + move
            break
        if last_gain is not None and np.any(~converged & ~(gain < _SLOW * last_gain)):
            break
        new_coef, new_eta = coef + step, eta + move
        slopes = outcome.evaluate(new_eta, information)
        rise = slopes.deviance - deviance + np.vecdot(new_coef**2 - coef**2, penalty)
        if not np.all(rise <= allowed):
            break
        coef, eta = new_coef, new_eta
        deviance, score, information = slopes
        last_gain = gain
        new_gradient = _gradient(space, score, penalty, coef)
        secants.append((step, gradient - new_gradient))
        gradient = new_gradient
    coef, eta = np.broadcast_to(coef, step.shape), np.broadcast_to(eta, move.shape)
    solver = Solver(Gram(space, information), penalty)
    separated = np.zeros_like(converged)
    converged = np.full_like(converged, converged.all())
    return Fit(outcome, solver, coef, eta, deviance, score, converged, separated, step)


def _secant_step(solver: Solver, gradient: Array, secants: list[tuple[Array, Array]]) -> Array:
    """Return the BFGS step, from each earlier step and the fall in the gradient along it.

    This is the two-loop recursion of Nocedal (1980).
    """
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


def is_large(space: DesignBasis, outcome: Likelihood) -> bool:
    """Say whether a pass over the rows is so slow that it pays to avoid one."""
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
    """Minimise deviance(X @ coef) + sum(penalty * coef**2), for one model or a batch.

    The method is penalised iteratively reweighted least squares with step halving (Wood, 2017,
    Generalized Additive Models, 2nd edition, section 6.1). A fit also stops, and says so, where the
    outcome is separated and the minimum lies at infinity.

    Where they are known, `gram` is the Gram matrix at `start`, and `at_start` a fit with its eta.
    """
    search = _NewtonSearch(space, outcome, penalty, start, tolerance, gram, at_start)
    del at_start  # so that its arrays are freed after the first step
    for number in iterations(_MAX_STEPS + 1, space, "Steps"):
        search.find_step()
        search.check_convergence()
        # One step solves least squares, and a second removes its rounding error.
        if outcome.linear and (search.finished or number == 2):
            return search.as_converged()
        search.find_move()
        search.check_separation()
        if search.finished or number == _MAX_STEPS:
            break
        if number > 0 and search.step_is_surely_last():
            search.take_step_without_evaluating()
            return search.as_converged()
        length = search.first_length()
        moved = search.halve_until_no_worse(length)
        if not moved:
            break
    return search.as_fit()


class _NewtonSearch:
    """This is the state of `fit_glm`. Each array has an entry for each member of the batch."""

    step: Array  # the Newton step in the coefficients
    move: Array  # the same step in eta
    gain: Array  # the fall in deviance that the step promises (Newton's decrement, squared)
    dispersion: Array | float  # the unit in which gains are judged
    converged: Array
    separated: Array

    def __init__(
        self,
        space: DesignBasis,
        outcome: Likelihood,
        penalty: Array | None,
        start: Array | None,
        tolerance: float,
        gram: Gram | None,
        at_start: Fit | None,
    ) -> None:
        self.space = space
        self.outcome = outcome
        self.tolerance = tolerance
        self.penalty = np.zeros(space.size) if penalty is None else penalty
        if at_start is None:
            self.coef = space.constant(outcome.starting_level()) if start is None else start
            self.eta = _linear_predictor(space, self.coef)
            self.deviance, self.score, information = outcome.evaluate(self.eta)
        else:
            self.coef = at_start.coef if start is None else start
            self.eta = at_start.eta
            self.deviance = at_start.deviance
            self.score = at_start.score
            information = at_start.information
        self.solver = Solver(gram or Gram(space, information), self.penalty)
        self.last_factorised = self.solver
        self.last_gain = np.array(np.inf)

    @property
    def finished(self) -> bool:
        return bool(np.all(self.converged))

    def find_step(self) -> None:
        """Solve H @ step = gradient. A wide model reuses an earlier factorisation if it can."""
        gradient = _gradient(self.space, self.score, self.penalty, self.coef)[..., None, :]
        solution = self.solver.solve_near(self.last_factorised, gradient)
        if solution is None:
            solution = self.solver.solve(gradient, _STEP_ERROR)
            self.last_factorised = self.solver
        self.step = solution[..., 0, :]
        self.gain = np.vecdot(self.step, gradient[..., 0, :])

    def check_convergence(self) -> None:
        """Note which fits have converged: those whose step would gain less than the tolerance."""
        self.dispersion = _rough_dispersion(self.space, self.outcome, self.deviance)
        # Rounding leaves this much gain when the fit is all but perfect.
        total_weight = self.solver.gram.totals.sum(axis=-1)
        rounding = 1e-28 * np.vecdot(self.coef**2, self.space.mean_squares) * total_weight
        self.converged = self.gain <= self.tolerance * self.dispersion + rounding
        self.separated = np.zeros_like(self.converged)

    def find_move(self) -> None:
        self.move = _linear_predictor(self.space, self.step)

    def check_separation(self) -> None:
        """Detect separation, under which the steps' gains only decay and do not collapse."""
        flat = self.gain < _FLAT * self.dispersion
        if self.outcome.discrete and np.any(flat):
            decays = self.converged | (self.gain > _DECAY * self.last_gain)
            self.separated = flat & decays & (_largest(self.move) > DIVERGING_STEP)
            self.converged = self.converged | self.separated

    def step_is_surely_last(self) -> bool:
        """Say whether a large fit will have converged, as gains fall at least as fast as before."""
        return bool(
            self.score.ndim == 1
            and is_large(self.space, self.outcome)
            and self.gain**2 <= _NEGLIGIBLE_GAIN * self.dispersion * self.last_gain
            and _largest(self.move) < _NEGLIGIBLE_MOVE
        )

    def take_step_without_evaluating(self) -> None:
        """Take the deviance and the score from the quadratic that the step minimises."""
        self.deviance = _deviance_after(
            self.deviance, self.gain, self.coef, self.step, self.penalty
        )
        self.coef = self.coef + self.step
        self.eta = self.eta + self.move
        self.score = self.score - self.solver.gram.weigh(self.move[None])[0]

    def first_length(self) -> Array:
        """Return the multiple of each step to try first, which is usually 1."""
        length = np.where(self.converged, 0.0, self._strides())
        if self.solver.gram.coupled:
            reach = np.maximum(_largest(self.eta), _FIRST_REACH)
            length = np.minimum(length, reach / np.maximum(_largest(self.move), TINY))
        return length[..., None]

    def _strides(self) -> Array | float:
        """Return how many steps to take at once, for members that are heading for separation.

        On the way to infinity each Newton step is the same, and divides the gain by e. That is
        common in resamples, which often leave a small level with one outcome only.
        """
        resampled = self.tolerance == _RESAMPLED
        if not (self.outcome.discrete and (resampled or self.space.width >= _WIDE)):
            return 1.0
        gain, last_gain = self.gain / self.dispersion, self.last_gain / self.dispersion
        drifting = (gain < 1) & (np.abs(math.e * gain - last_gain) < 0.1 * last_gain)
        strides = np.where(drifting, _STRIDE, 1.0)
        if resampled:
            return strides
        # They stop short of where separation is judged, so that the judgement is the same.
        return np.minimum(strides, np.log(np.maximum(gain / _FLAT, np.exp(2))) - 1)

    def halve_until_no_worse(self, length: Array) -> bool:
        """Take the step, halved while it raises the objective, and say whether anything moved."""
        self.last_gain = np.where(self.separated, 0.0, self.gain)
        objective = self.deviance + np.vecdot(self.coef**2, self.penalty)
        ceiling = objective * (1 + 1e-11) + 1e-13 * self.dispersion
        near = self.solver.gram.information
        for halvings in range(_MAX_HALVINGS + 1):
            coef = self.coef + length * self.step
            eta = self.eta + (self.move if np.all(length == 1) else length * self.move)
            self.deviance, self.score, information = self.outcome.evaluate(eta, near)
            worse = ~(self.deviance + np.vecdot(coef**2, self.penalty) <= ceiling)
            if not worse.any():
                break
            length[worse] *= 0.5 if halvings < _MAX_HALVINGS - 1 else 0.0
        self.coef, self.eta = coef, eta
        if not self.outcome.linear:
            self.solver = Solver(Gram(self.space, information), self.penalty)
        return bool(length.any())

    def as_converged(self) -> Fit:
        self.converged = ~self.separated
        return self.as_fit()

    def as_fit(self) -> Fit:
        point = self.coef, self.eta, self.deviance, self.score
        return Fit(self.outcome, self.solver, *point, self.converged, self.separated, self.step)


def _linear_predictor(space: DesignBasis, coef: Array) -> Array:
    return space.predict(coef[..., None, :])[..., 0, :]


def _gradient(space: DesignBasis, score: Array, penalty: Array, coef: Array) -> Array:
    """Return the gradient of the penalised log-likelihood in the coefficients."""
    return space.project(score[..., None, :])[..., 0, :] - penalty * coef


def _rough_dispersion(space: DesignBasis, outcome: Likelihood, deviance: Array) -> Array | float:
    return outcome.mean_weight if outcome.discrete else deviance / space.nobs


def _deviance_after(
    deviance: Array, gain: Array, coef: Array, step: Array, penalty: Array
) -> Array:
    """Return the deviance after a step that lowers the penalised deviance by `gain`."""
    return deviance - gain - np.vecdot(step * (2 * coef + step), penalty)
