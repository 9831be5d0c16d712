"""This module names the columns that a correction adds to the confound model.

A "correction" is a change to that model after a check has failed. A "shape" is a function of the
confounds that their terms in the formula do not capture, such as a curve or an interaction.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from predconf._design.design import Design

#: The part of the prediction that rows with like confounds share has this name, or this prefix.
LEARNED_SHAPE = ".learned_shape"
#: The predictions of learners that saw the confounds of the training rows have this prefix.
TRAINED = ".trained"
#: The columns that stand for a shape in the confound model of many predictions have this prefix.
SHAPE_BASIS = ".shape"


def is_learned(name: str) -> bool:
    """Say whether a column was added by a correction, and is not one of the user's confounds."""
    return name.startswith((LEARNED_SHAPE, TRAINED, SHAPE_BASIS))


def has_learned_shape(design: Design) -> bool:
    return any(name.startswith(LEARNED_SHAPE) for name in design.variables)
