"""A fit to very many rows, started from the fit to a sample of them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from predconf._base import Array
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit, fit_glm, is_large
from predconf._fit.likelihood import Likelihood
from predconf._fit.solver import Gram, Solver
from predconf._fit.space import DesignBasis

_STRIDE = 17  # a prime, so that it misses no part of a table that repeats
_ROWS_EACH = 200  # of the sample, for each coefficient
# It keeps a coefficient defined where the sample lacks its rows.
_RIDGE = 1e-3
_SINGLE_ERROR = 1 + 1e-6  # a factor on a deviance, for its rounding in single precision


def has_head_start(space: DesignBasis, outcome: Likelihood) -> bool:
    return is_large(space, outcome) and 1 < space.size < space.nobs / (_STRIDE * _ROWS_EACH)


def fit_from_sample(space: DesignBasis, outcome: Likelihood, penalty: Array) -> Fit:
    """As `fit_glm`. The sample's fit is as near as two of Newton's steps from a constant."""
    # No name holds the start, so that its arrays are freed after the next step.
    return fit_glm(space, outcome, penalty, at_start=_head_start(space, outcome, penalty))


def _head_start(space: DesignBasis, outcome: Likelihood, penalty: Array) -> Fit | None:
    """The sample's fit, and one step on all the rows. It gives None where a sample is no help."""
    if not has_head_start(space, outcome):
        return None
    rows = np.arange(0, space.nobs, _STRIDE)
    if (few := outcome.take(rows)).constant:
        return None
    levels = Grouping(space.levels.codes[rows], space.levels.size)
    sample = replace(space, levels=levels, basis=space.basis[:, rows], spare=[])
    rough = fit_glm(sample, few, penalty / _STRIDE + _RIDGE * few.mean_weight, tolerance=1.0)
    # This pass only aims the first step, so single precision is enough, and it is much faster.
    near = outcome.evaluate(space.predict(rough.coef[None])[0].astype(np.float32))
    # A sample that misleads, as by a rare level, shows in the deviance of the other rows.
    if not near.deviance < 1.1 * _STRIDE * rough.deviance:
        return None
    # The sample's curvature serves a first step as well as that of all the rows would.
    gradient = space.project(near.score[None]) - penalty * rough.coef
    nearer = _moved(rough, space, outcome, penalty, rough.coef + rough.solve(gradient)[0] / _STRIDE)
    if nearer.penalized_deviance < near.deviance * _SINGLE_ERROR + rough.coef**2 @ penalty:
        return nearer
    return _moved(rough, space, outcome, penalty, rough.coef)


def _moved(fit: Fit, space: DesignBasis, outcome: Likelihood, penalty: Array, coef: Array) -> Fit:
    """To all the rows and these coefficients. Its Gram matrix is not computed until it is used."""
    eta = space.predict(coef[None])[0]
    deviance, score, information = outcome.evaluate(eta)
    solver = Solver(Gram(space, information), penalty)
    return replace(fit, solver=solver, coef=coef, eta=eta, deviance=deviance, score=score)
