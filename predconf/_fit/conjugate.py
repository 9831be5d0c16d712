"""This module has preconditioned conjugate gradients, for a batch of right-hand sides."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from predconf._base import Array


def conjugate_gradients(
    times: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    rhs: Array,
    tolerance: float,
    most_steps: int,
) -> Array | None:
    """Solve times(x) = rhs along the last axis, by Hestenes and Stiefel's method.

    This returns None unless the relative `tolerance` is met within `most_steps`.
    """
    direction = precondition(rhs)
    solution = np.zeros(direction.shape)
    size = np.vecdot(rhs, direction)  # the residual's squared norm, under the preconditioner
    enough = tolerance**2 * size
    for _ in range(most_steps):
        done = size <= enough
        if np.all(done):
            return solution
        moved = times(direction)
        curvature = np.where(done, np.inf, np.vecdot(direction, moved))
        if not np.all(curvature > 0):
            break
        length = (size / curvature)[..., None]
        solution += length * direction
        rhs = rhs - length * moved
        preconditioned = precondition(rhs)
        last_size = np.where(done, np.inf, size)
        size = np.vecdot(rhs, preconditioned)
        direction = preconditioned + (size / last_size)[..., None] * direction
    return None
