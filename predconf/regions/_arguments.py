"""This module names the types of the public arguments, without importing their libraries."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict

import pandas as pd
from numpy.typing import ArrayLike

from predconf._core.arguments import Alternative, Column, LinkName, Missing, Seed

if TYPE_CHECKING:
    from nibabel.filebasedimages import FileBasedImage
    from nilearn.surface import PolyMesh, SurfaceImage, SurfaceMesh
    from scipy.sparse import sparray, spmatrix

LoadedImage: TypeAlias = "FileBasedImage | SurfaceImage"
_OneImage: TypeAlias = "LoadedImage | SurfaceMesh | PolyMesh | str | PathLike[str]"
Image: TypeAlias = "_OneImage | Mapping[Literal['left', 'right'], _OneImage]"
FeatureInput: TypeAlias = "ArrayLike | pd.DataFrame | sparray | spmatrix | Image | Sequence[Image]"
Labels: TypeAlias = "ArrayLike | pd.DataFrame | Mapping[Hashable, object] | Image"
Positions: TypeAlias = "ArrayLike | pd.DataFrame | sparray | spmatrix | Image"
Names: TypeAlias = "Mapping[int, Hashable] | Sequence[Hashable] | pd.Series"


class ModelOptions(TypedDict, total=False):
    """These are the arguments of the formula's model that every strategy passes on.

    A "strategy" is one of the package's public analyses, such as `roi`, `searchlight` or `mkl`.
    """

    link: LinkName
    event: Hashable
    cause: Hashable
    missing: Missing
    context: Mapping[str, object]


class PermutationOptions(TypedDict, total=False):
    """These are the arguments of a permutation test of the whole model."""

    statistic: Literal["studentized", "delta"]
    blocks: Column | None
    groups: Column | None
    alternative: Alternative
    rng: Seed | None
    n_jobs: int | None
