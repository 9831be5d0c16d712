"""The split of the null deviance."""

import numpy as np

from predconf._base import Array

PARTS = ("prediction", "shared", "confounds", "unexplained")


def split_deviance(null: Array, confounds: Array, prediction: Array, full: Array) -> Array:
    """The four parts, on the first axis, from the four models' deviances."""
    added, unique, left = (confounds - full) / null, (prediction - full) / null, full / null
    return np.array([added, 1 - added - unique - left, unique, left])


def full_deviance(confounds: Array, drop: Array) -> Array:
    """The full model's deviance for the partition, from the drop in penalised deviance.

    Without a penalty this is its actual deviance. With one, it keeps the increment equal to
    the statistic that is tested, and so never negative.
    """
    return confounds - np.clip(drop, 0, confounds)


def signed_root(share: Array, sign: Array) -> Array:
    return np.sign(sign) * np.sqrt(np.maximum(share, 0))
