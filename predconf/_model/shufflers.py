"""This module builds the permutation scheme that a model's rows allow, and checks that it is
useful.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from predconf._base import Array, PredconfError, warn
from predconf._inference.dependence.kinds import Dependence
from predconf._inference.resampling.shuffling import Shuffler, constant_within, crossed
from predconf._model.confound_model import ConfoundModel
from predconf._model.groupings import read_grouping

_FEWEST_ARRANGEMENTS = 100


def check_shuffler(shuffler: Shuffler, sides: dict[str, Array]) -> Shuffler:
    """Refuse a scheme that moves nothing, and warn of one with few distinct permutations.

    `sides` are the (..., observations) values whose pairing the permutation should break.
    """
    if shuffler.log_arrangements == 0:
        unit = "row" if shuffler.groups is None else "group of its size"
        raise PredconfError(
            f"No block holds more than one {unit}, so there is nothing to shuffle. Rows move "
            "within blocks= (such as sites); for subjects or families use groups=."
        )
    for name, values in sides.items():
        if shuffler.blocks and not shuffler.flips and constant_within(values, shuffler.blocks):
            raise PredconfError(
                f"The {name} takes one value in each block, so shuffling within blocks changes "
                "nothing. Use larger blocks, or groups= to move them whole."
            )
    if shuffler.log_arrangements < np.log(_FEWEST_ARRANGEMENTS):
        count = round(np.exp(shuffler.log_arrangements))
        warn(f"These blocks and groups allow {count} arrangements, so p cannot go below 1/{count}.")
    return shuffler


def refuse_shuffling(dependence: Dependence, what: str) -> None:
    if dependence.bars_shuffling:
        raise PredconfError(
            f"{what} rests on shuffles of the rows, which are not valid for "
            f"{dependence.bars_shuffling}. The p-values of test() allow for that design."
        )


def shuffler_of_residuals(
    confound_model: ConfoundModel,
    dependence: Dependence,
    blocks: Any,
    prediction: Array | None = None,
    outcome_moves: bool = True,
) -> Shuffler:
    """Return the scheme that permutes residuals within blocks and strata, keeping groups whole."""
    outcome = confound_model.outcome
    design = confound_model.design
    refuse_shuffling(dependence, "A permutation test")
    strata = outcome.levels if design.strata is not None else None
    blocks = crossed(read_grouping(design, blocks, "blocks"), strata)
    shuffler = dependence.shuffler(outcome.rows_per_obs, blocks, bool(outcome.matched_sets))
    sides = {"outcome": outcome.for_regressor} if outcome_moves else {}
    return check_shuffler(
        shuffler, sides if prediction is None else sides | {"prediction": prediction}
    )
