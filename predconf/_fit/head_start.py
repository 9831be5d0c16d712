"""This module starts a fit to very many rows from the fit to a systematic sample of them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from predconf._base import Array
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit, fit_glm, is_large
from predconf._fit.likelihood import Likelihood
from predconf._fit.solver import Gram, Solver
from predconf._fit.space import DesignBasis

_SAMPLE_EVERY = 17  # a prime, so that it misses no part of a table that repeats
_ROWS_EACH = 200  # of the sample, for each coefficient
# It keeps a coefficient defined where the sample lacks its rows.
_RIDGE = 1e-3
_SINGLE_ERROR = 1 + 1e-6  # a factor on a deviance, for its rounding in single precision


def has_head_start(space: DesignBasis, outcome: Likelihood) -> bool:
    """Say whether the data are large enough for a sample to estimate every coefficient."""
    return is_large(space, outcome) and 1 < space.size < space.nobs / (_SAMPLE_EVERY * _ROWS_EACH)


def fit_from_sample(space: DesignBasis, outcome: Likelihood, penalty: Array) -> Fit:
    """Do as `fit_glm` does, from a sample's fit where that helps. It saves two Newton steps."""
    # No name holds the start, so that its arrays are freed after the next step.
    return fit_glm(space, outcome, penalty, at_start=_head_start(space, outcome, penalty))


def _head_start(space: DesignBasis, outcome: Likelihood, penalty: Array) -> Fit | None:
    """Return the sample's fit after one step on all the rows, or None if a sample is no help."""
    if not has_head_start(space, outcome):
        return None
    rows = np.arange(0, space.nobs, _SAMPLE_EVERY)
    few = outcome.take(rows)
    if few.constant:
        return None
    levels = Grouping(space.levels.codes[rows], space.levels.size)
    sample = replace(space, levels=levels, basis=space.basis[:, rows], spare=[])
    rough = fit_glm(sample, few, penalty / _SAMPLE_EVERY + _RIDGE * few.mean_weight, tolerance=1.0)
    # This pass only aims the first step, so single precision is enough, and it is much faster.
    near = outcome.evaluate(space.predict(rough.coef[None])[0].astype(np.float32))
    # A sample that misleads, as by a rare level, shows in the deviance of the other rows.
    if not near.deviance < 1.1 * _SAMPLE_EVERY * rough.deviance:
        return None
    # The sample's curvature serves a first step as well as that of all the rows would.
    gradient = space.project(near.score[None]) - penalty * rough.coef
    nearer = _moved(
        rough, space, outcome, penalty, rough.coef + rough.solve(gradient)[0] / _SAMPLE_EVERY
    )
    if nearer.penalized_deviance < near.deviance * _SINGLE_ERROR + rough.coef**2 @ penalty:
        return nearer
    return _moved(rough, space, outcome, penalty, rough.coef)


def _moved(fit: Fit, space: DesignBasis, outcome: Likelihood, penalty: Array, coef: Array) -> Fit:
    """Evaluate `coef` on all the rows. The Gram matrix is not computed until it is used."""
    eta = space.predict(coef[None])[0]
    deviance, score, information = outcome.evaluate(eta)
    solver = Solver(Gram(space, information), penalty)
    return replace(fit, solver=solver, coef=coef, eta=eta, deviance=deviance, score=score)
