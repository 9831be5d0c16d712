"""This module reads an atlas image: which of its codes are regions, and their names."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, quoted, warn
from predconf._design.table import is_default
from predconf.regions._images import Anatomy, Volume, read_anatomy
from predconf.regions._surfaces import Surface

_UNLABELLED = -1  # as nibabel reads a FreeSurfer annotation
_NO_REGION = re.compile(
    r"background|unknown|unlabell?ed|unassigned|\?\?\?|medial.?wall|clear.label|^(none|nan|0|)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Atlas:
    """An atlas is an image whose whole-number codes mark named regions."""

    image: Any
    anatomy: Anatomy  # the points that lie in a region
    names: dict[int, Any]  # of the codes that are regions

    @classmethod
    def read(cls, image: Any, names: Any) -> Self:
        anatomy = read_anatomy(image, "the atlas")
        codes = _codes(replace(anatomy, mask=np.ones_like(anatomy.mask)), image)
        found = np.unique(codes[~np.isnan(codes)]).astype(int).tolist()
        if names is None:
            surface_names = anatomy.region_names if isinstance(anatomy, Surface) else {}
            named = {code: code for code in found if code not in (0, _UNLABELLED)} | surface_names
        else:
            named = _by_code(found, names)
        named = {code: _decoded(named[code]) for code in found if code in named}
        for code in (0, _UNLABELLED):
            if _is_background(named.get(code)):
                named.pop(code, None)
        if 0 in named and isinstance(anatomy, Volume) and _UNLABELLED not in found:
            warn(
                f"In a volume, 0 is no region, so {named.pop(0)!r} is left out. If it is a "
                "region, give it another code."
            )
        if not named:
            raise PredconfError("The atlas labels no region.")
        labelled = np.isin(codes, list(named)).reshape(anatomy.mask.shape)
        return cls(image, replace(anatomy, mask=labelled), named)

    def masked(self, mask: Any) -> Anatomy:
        """Give the voxels or vertices of the user's mask, in this atlas's coordinate space."""
        anatomy = read_anatomy(mask, "the mask")
        # A mask that the user made seldom says which space or hemisphere it lies in.
        if isinstance(anatomy, Volume) and isinstance(self.anatomy, Volume):
            return replace(anatomy, space=self.anatomy.space)
        if isinstance(anatomy, Surface) and isinstance(self.anatomy, Surface):
            return replace(anatomy, sides=anatomy.sides or self.anatomy.sides)
        return anatomy

    def labels_of(self, anatomy: Anatomy) -> pd.Categorical:
        """Give each point's region. Codes that share a name, as two hemispheres may, make one
        region.
        """
        codes = pd.Series(_codes(anatomy, self.image))
        present = set(codes.dropna())
        order = dict.fromkeys(name for code, name in self.names.items() if code in present)
        return pd.Categorical(codes.map(self.names), list(order))


def _codes(anatomy: Anatomy, image: Any) -> Array:
    """Read the atlas's code at each point, and refuse values that are not whole numbers."""
    values = anatomy.read_map(image, "the atlas").astype(float)
    codes = np.round(values)
    if np.isinf(values).any() or (np.abs(values - codes) > 0.01).any():
        raise PredconfError(
            "The atlas must hold whole numbers, one for each region. If it was resampled, use "
            'interpolation="nearest".'
        )
    return codes


def _decoded(name: Any) -> Any:
    return name.decode(errors="replace") if isinstance(name, bytes) else name


def _is_background(name: Any) -> bool:
    return bool(_NO_REGION.search(str(_decoded(name))))


def _by_code(found: list[int], names: Any) -> dict[int, Any]:
    """Match the user's names to the codes that were `found` in the atlas."""
    codes = [code for code in found if code not in (0, _UNLABELLED)]
    # A column of a table has the index 0, 1, 2, ..., which need not be codes.
    is_list = isinstance(names, pd.Series) and is_default(names.index)
    if isinstance(names, Mapping | pd.Series) and not is_list:
        known = {str(code).removesuffix(".0"): name for code, name in names.items()}
        if unnamed := [code for code in codes if str(code) not in known]:
            raise PredconfError(f"names lacks the atlas's code(s) {quoted(unnamed)}.")
        return {code: known[str(code)] for code in found if str(code) in known}
    listed = list(names) if np.ndim(names) == 1 else []
    has_background = bool(listed) and _is_background(listed[0])
    # Such a list starts at code 0, and may name regions that the image lacks.
    if (has_background or _UNLABELLED in found) and set(codes) <= set(range(len(listed))):
        return dict(enumerate(listed))
    if has_background and (len(listed) != len(codes) or str(listed[0]).casefold() == "background"):
        listed = listed[1:]
    if len(listed) != len(codes):
        raise PredconfError(
            f"The atlas has {len(codes):,} regions, but names lists {len(listed):,}. Give a dict "
            "from code to name."
        )
    return dict(zip(codes, listed, strict=True))
