"""Preconditioned conjugate gradients, for a batch of right-hand sides."""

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
    """x with times(x) = rhs along the last axis, to a relative tolerance; None if that fails."""
    direction = precondition(rhs)
    solution, size = np.zeros(direction.shape), np.vecdot(rhs, direction)
    enough = tolerance**2 * size
    for _ in range(most_steps):
        if np.all(done := size <= enough):
            return solution
        moved = times(direction)
        curvature = np.where(done, np.inf, np.vecdot(direction, moved))
        if not np.all(curvature > 0):
            break
        length = (size / curvature)[..., None]
        solution += length * direction
        rhs = rhs - length * moved
        nearly = precondition(rhs)
        last_size, size = np.where(done, np.inf, size), np.vecdot(rhs, nearly)
        direction = nearly + (size / last_size)[..., None] * direction
    return None
