"""This module holds the help on the parameters that the strategies and their results share.

A "strategy" is one of the package's public analyses, such as `roi` or `mkl`.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from predconf._core.parameters import with_shared_parameters

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OF_REGIONS = {
    "X": (
        "the features: rows by features (an array or data frame), an array with more axes, an "
        "image with a map for each row, or an image for each row. An image is a NIfTI volume, a "
        "nilearn surface image, GIFTI or CIFTI, and may be given by its path."
    ),
    "labels": (
        "the region of each feature, or None for no region. It may also be a data frame of "
        "several labels, whose combinations are the regions; a dict from column name to label; "
        "for more axes, a dict with each axis's labels or None; for symmetric matrices, a label "
        "for each node; or an atlas image, where 0 is no region."
    ),
    "formula": (
        'the model that judges the predictions, such as ``"y ~ pred + age + site"``. The '
        "estimator learns its left side, ``pred`` stands for the out-of-fold prediction, and the "
        "other terms are confounds."
    ),
    "data": (
        "a data frame, or a dict of arrays, with the outcome and the confounds. It has a row for "
        "each row of `X`."
    ),
    "estimator": (
        "a scikit-learn estimator or pipeline. The default is ridge regression or classification "
        "on standardised features, with ``alpha`` equal to their number."
    ),
    "cv": (
        "the folds. A number makes that many, unshuffled, so give ``KFold(5, shuffle=True, "
        "random_state=0)`` if the rows are sorted by site. It may be any scikit-learn splitter, a "
        "column that gives each row's fold, or a list of (train, test) row numbers."
    ),
    "train": (
        '``"raw"`` trains on the features and the outcome as they are. ``"adjusted"`` trains on '
        "what the confounds leave of them. That finds a region whose slope the confounds reverse, "
        "and gives one that only follows a confound no more weight than noise."
    ),
    "n_resamples": (
        "the number of permutations for a test of the whole model. With 0, ``permutation_test()`` "
        "can still run one later."
    ),
    "per_sd": (
        "True gives the weight of one standard deviation of each feature, and False that of one "
        "unit of `X`."
    ),
    "names": (
        "the names of the atlas's regions: a dict by code, or a list in the order of the codes."
    ),
    "mask": ("an image of the voxels to use. The default is all that the atlas labels."),
    "groups": (
        "a column name or array that marks rows which belong together, such as families. Each "
        "group stays in one fold, and is shuffled as one."
    ),
    "options": (
        'more about the outcome and the formula: ``link`` (such as ``"probit"``), ``event`` '
        "(which of two values is modelled), ``cause`` (which of several competing events), "
        '``missing`` (``"drop"`` or ``"raise"``) and ``context`` (a dict of your own values that '
        "the formula uses)."
    ),
    "atlas": (
        "where `X` was a table, an atlas image to put its regions on. They are matched by name, "
        "whatever the case and punctuation, and however FreeSurfer writes the hemisphere."
    ),
    "background": (
        "an anatomical image to draw behind the slices or, for a surface, the mesh to draw on. "
        "The default is the mask, or the surface's own mesh."
    ),
}
_TRAIN_OF_WEIGHTS = (
    '``"adjusted"`` trains on what the confounds leave of the features and the outcome, so the '
    'weights say where the signal beyond them lies. ``"raw"`` trains on both as they are, so the '
    "weights say what such a model uses, confounds included. The default is adjusted, unless the "
    "formula has no confounds, the estimator is fitted already, or `correct` is False."
)


def with_region_parameters(function: _Function) -> _Function:
    """Do what `with_shared_parameters` does, and add the help that holds only for regions."""
    return with_shared_parameters(function, _OF_REGIONS)


def with_weight_parameters(function: _Function) -> _Function:
    """This is `with_region_parameters` for the strategies that describe one model's weights."""
    return with_shared_parameters(function, _OF_REGIONS | {"train": _TRAIN_OF_WEIGHTS})
