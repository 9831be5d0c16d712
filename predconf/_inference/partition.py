"""This module splits the null deviance into the four parts of a commonality analysis."""

import numpy as np

from predconf._base import Array
from predconf._fit.likelihood import Likelihood

#: What only the prediction explains, what either does, what only the confounds do, and the rest.
PARTS = ("prediction", "shared", "confounds", "unexplained")


def split_deviance(
    outcome: Likelihood, null: Array, confounds: Array, prediction: Array, full: Array
) -> Array:
    """Return the four `PARTS`, on the first axis, from the four models' deviances."""
    deviances = (confounds, prediction, full)
    return split_shares(*(outcome.share_left(deviance, null) for deviance in deviances))


def split_shares(confounds: Array, prediction: Array, full: Array) -> Array:
    """Return the four `PARTS`, from the shares that three models leave unexplained."""
    added = confounds - full
    unique = prediction - full
    return np.array([added, 1 - added - unique - full, unique, full])


def full_deviance(confounds: Array, drop: Array) -> Array:
    """Return the full model's deviance for the partition, from the drop in penalised deviance.

    Without a penalty this is its actual deviance. With one, it keeps the increment equal to the
    statistic that is tested, and so never negative.
    """
    return confounds - np.clip(drop, 0, confounds)


def signed_root(share: Array, sign: Array) -> Array:
    return np.sign(sign) * np.sqrt(np.maximum(share, 0))
