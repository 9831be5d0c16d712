"""This module finds one smoothing parameter by REML for each of a batch of responses.

One eigendecomposition (the Demmler-Reinsch basis) makes the criterion a sum over directions, so
that no response needs a factorisation of its own. Searchlights and permutations have millions of
responses.

A "direction" here is one of its eigenvectors. A searchlight fits a model around each brain voxel.
"""

from __future__ import annotations

import numpy as np

from predconf._base import Array
from predconf._fit.solver import Gram, Solver

_GRID = 96
_NEWTON_STEPS = 4


def minimize_single(
    gram: Gram, rhs: Array, total: Array, low: float, high: float, centre: float
) -> Array:
    """Return the best log(lambda) for each of the (batch, k, size) right-hand sides X'Wy.

    A grid search from `low` to `high` is refined by Newton steps. `total` is y'Wy. The penalty must
    leave the absorbed levels alone. `centre` is a log(lambda) that shrinks some directions and not
    others, where the decomposition is accurate.
    """
    space = gram.space
    penalty = np.exp(centre) * space.penalties[0]
    solver = Solver(gram, penalty)
    shrunk = penalty > 0
    roots = np.sqrt(penalty[shrunk])
    dense = shrunk[space.levels.size :]
    # An eigenvalue is the penalty's share of the curvature in its direction.
    shares, axes = np.linalg.eigh(solver.inverse[np.ix_(dense, dense)] * np.outer(roots, roots))
    shares = shares.clip(0, 1)
    coef = solver.solve_factorised(rhs)
    pulls = ((coef[..., shrunk] * roots @ axes) ** 2).sum(axis=1)
    at_centre = total - np.vecdot(coef, rhs).sum(axis=1)
    floor = 1e-14 * total + 1e-300
    dof = space.nobs - np.sum(~shrunk)

    # With lambda at k times the centre's, direction j's curvature grows by 1 + (k - 1) shares[j].
    grid = np.linspace(low, high, _GRID)
    ratio = np.exp(grid - centre)[:, None]
    growth = 1 - shares + ratio * shares
    squares = np.maximum(at_centre[:, None] + pulls @ ((ratio - 1) / growth).T, floor[:, None])
    best = grid[np.argmin(dof * np.log(squares) + np.log(growth / ratio).sum(axis=1), axis=1)]
    reach = (high - low) / (_GRID - 1)
    for _ in range(_NEWTON_STEPS):
        ratio = np.exp(best - centre)[:, None]
        growth = 1 - shares + ratio * shares
        squares = np.maximum(at_centre + np.vecdot(pulls, (ratio - 1) / growth), floor)
        kept = (1 - shares) / growth
        rise = pulls * ratio / growth**2 / squares[:, None]
        slope = dof * rise.sum(axis=1) - kept.sum(axis=1)
        curve = dof * (np.vecdot(rise, 2 * kept - 1) - rise.sum(axis=1) ** 2)
        curve += np.vecdot(kept, 1 - kept)
        step = np.clip(-slope / np.maximum(np.abs(curve), 1e-300), -reach, reach)
        best = np.clip(best + step, low, high)
    return best[:, None]
