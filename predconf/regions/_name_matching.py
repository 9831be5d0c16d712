"""This module matches regions by name to an atlas that the analysis was not given."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, quoted, warn
from predconf.regions._atlas import Atlas
from predconf.regions._features import label_text
from predconf.regions._images import Anatomy
from predconf.regions._surfaces import Surface

_SIDES = {"left": "left", "lh": "left", "l": "left", "right": "right", "rh": "right", "r": "right"}
# What FreeSurfer's and ENIGMA's tables put around a region's own name.
_AROUND = {"ctx", "proper", "thickness", "thickavg", "area", "surfavg", "volume", "meancurv"}
# The names of Mindboggle and ANTs that FreeSurfer shortens or changes.
_AS_FREESURFER = {
    "inferiorlateralventricle": "inflatvent",
    "cerebellumexterior": "cerebellumcortex",
    "banksofthesuperiortemporalsulcus": "bankssts",
}

Key = tuple[str, str]  # the side, or "" for both, and the letters and digits of the rest


def key_of(name: Any) -> Key:
    """Reduce a region's name to its side and its letters.

    The key is the same for "left pars opercularis", "ctx-lh-parsopercularis" and
    "lh_parsopercularis".
    """
    words = re.findall(r"[^\W_]+", label_text(name).casefold().replace("&", "_and_"))
    side = next((_SIDES[word] for word in words if word in _SIDES), "")
    letters = "".join(word for word in words if word not in _SIDES and word not in _AROUND)
    return side, _AS_FREESURFER.get(letters, letters)


def _sides_of_points(anatomy: Anatomy) -> Array:
    """Give each point's hemisphere, since FreeSurfer uses the same names in both."""
    if isinstance(anatomy, Surface):
        return anatomy.side_of_each_vertex
    return np.full(np.count_nonzero(anatomy.mask), "")


def map_by_name(values: pd.Series, atlas: Any, names: Any) -> tuple[Anatomy, Array]:
    """Give the atlas's points, and at each the value of its region, or NaN."""
    read = Atlas.read(atlas, names)
    labels = read.labels_of(read.anatomy)
    sides = _sides_of_points(read.anatomy)
    places: dict[Key, int] = {}
    for place, name in enumerate(values.index):
        other = places.setdefault(key_of(name), place)
        if other != place:
            alike = quoted(map(label_text, values.index[[other, place]]))
            raise PredconfError(f"The regions {alike} would lie at one place in the atlas.")
    owner = np.full(len(labels), -1)
    for code, label in enumerate(labels.categories):
        named_side, letters = key_of(label)
        inside = labels.codes == code
        for side in np.unique(sides[inside]):
            either = places.get(("", letters), -1)
            owner[inside & (sides == side)] = places.get((named_side or side, letters), either)
    lacking = [label_text(name) for name in values.index.delete(np.unique(owner[owner >= 0]))]
    if len(lacking) == len(values):
        raise PredconfError(
            f"No region has a name in the atlas. The regions are {quoted(lacking, 3)}, and the "
            f"atlas has {quoted(labels.categories, 3)}. Give the atlas's names as names=."
        )
    if lacking:
        warn(f"{len(lacking):,} region(s) are not in the atlas, so stay blank: {quoted(lacking)}.")
    return read.anatomy, np.append(values.to_numpy(float), np.nan)[owner]
