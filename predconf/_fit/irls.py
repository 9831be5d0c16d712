"""Newton or Fisher steps for one model, or for a batch of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._fit.factorised import Factorised
from predconf._fit.likelihood import CoupledInformation, Information, Likelihood
from predconf._fit.solver import Gram, Solver
from predconf._fit.space import Space

# Tolerances are on the deviance that one more step would gain, in units of the dispersion.
EXACT = 1e-15
DEVIANCE_ONLY = 1e-10
_RESAMPLED = 1e-7
_FLAT = 1e-9
# Keeps a coefficient defined in a resample that lacks its rows.
_RIDGE = 1e-9
# A step that gains nothing and still moves eta this far is heading for infinity.
DRIFT = 1e-3
_DECAY = 0.1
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
        # A start at a diverged estimate would be far from this draw's.
        start = space.constant(self.outcome.starting_level()) if self.separated else self.coef
        outcome = self.outcome.repeated(counts)
        return fit_glm(space, outcome, self.penalty + ridge, start, _RESAMPLED)


def _largest(values: Array) -> Array:
    return np.maximum(values.max(axis=-1), -values.min(axis=-1))


def fit_glm(
    space: Space,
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
    coef = space.constant(outcome.starting_level()) if start is None else start
    if at_start is None:
        eta = space.predict(coef[..., None, :])[..., 0, :]
        deviance, score, information = outcome.evaluate(eta)
    else:
        eta, deviance, score = at_start.eta, at_start.deviance, at_start.score
        information = at_start.information
    solver = Solver(gram or Gram(space, information), penalty)
    last_gain = np.array(np.inf)
    for steps in range(_MAX_STEPS + 1):
        gradient = space.project(score[..., None, :]) - (penalty * coef)[..., None, :]
        step = solver.solve(gradient)[..., 0, :]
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
        last_gain = np.where(separated, 0.0, gain)
        if np.all(converged) or steps == _MAX_STEPS:
            break
        ceiling = (deviance + np.vecdot(coef**2, penalty)) * (1 + 1e-11) + 1e-13 * unit
        length = np.where(converged, 0.0, 1.0)[..., None]
        for halvings in range(_MAX_HALVINGS + 1):
            new_coef = coef + length * step
            new_eta = eta + (move if length.min() == 1 else length * move)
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
