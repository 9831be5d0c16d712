"""This module computes Shapley values. A coalition is an integer whose bits are its members.

A coalition's "worth" is the value of the game's characteristic function for it.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import accumulate
from math import comb

import numpy as np

from predconf._base import Array


def exact(worth: Array) -> Array:
    """Return each player's Shapley value, from the worth of every coalition."""
    players = len(worth).bit_length() - 1
    coalitions = np.arange(len(worth))
    weights = np.array([1 / (players * comb(players - 1, size)) for size in range(players)])
    values = []
    for player in range(players):
        others = coalitions[coalitions >> player & 1 == 0]
        values.append(
            weights[np.bitwise_count(others)] @ (worth[others | 1 << player] - worth[others])
        )
    return np.array(values)


def sample_orders(players: int, count: int, rng: np.random.Generator) -> Array:
    """Draw (pairs, 2, players) orders, each with its reverse, whose errors largely cancel."""
    orders = rng.permuted(np.tile(np.arange(players), (-(-count // 2), 1)), axis=1)
    return np.stack([orders, orders[:, ::-1]], axis=1)


def coalitions_along(order: Array) -> list[int]:
    """Return the growing coalitions that form as the players join in this order."""
    return list(accumulate((1 << int(player) for player in order), initial=0))


def sampled(orders: Array, worth: Mapping[int, float]) -> tuple[Array, Array]:
    """Return Shapley values from sampled orders, and their Monte Carlo errors.

    Each order's gains sum to the whole, so the values do too.
    """
    gains = np.empty(orders.shape)
    for place in np.ndindex(orders.shape[:2]):
        order = orders[place]
        gains[place][order] = np.diff([worth[coalition] for coalition in coalitions_along(order)])
    pairs = gains.mean(axis=1)
    return pairs.mean(axis=0), pairs.std(axis=0, ddof=1) / np.sqrt(len(pairs))
