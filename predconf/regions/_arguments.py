"""The types of the public arguments. None of these libraries is imported to name them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from nibabel.filebasedimages import FileBasedImage
    from nilearn.surface import PolyMesh, SurfaceImage, SurfaceMesh
    from scipy.sparse import sparray, spmatrix
    from sklearn.model_selection import BaseCrossValidator, BaseShuffleSplit
    from statsmodels.genmod.families import Family as StatsmodelsFamily

LoadedImage: TypeAlias = "FileBasedImage | SurfaceImage"
_OneImage: TypeAlias = "LoadedImage | SurfaceMesh | PolyMesh | str | PathLike[str]"
Image: TypeAlias = "_OneImage | Mapping[Literal['left', 'right'], _OneImage]"
FeatureInput: TypeAlias = "ArrayLike | pd.DataFrame | sparray | spmatrix | Image | Sequence[Image]"
Labels: TypeAlias = "ArrayLike | pd.DataFrame | Mapping[Hashable, object] | Image"
Positions: TypeAlias = "ArrayLike | pd.DataFrame | sparray | spmatrix | Image"
Names: TypeAlias = "Mapping[int, Hashable] | Sequence[Hashable] | pd.Series"
Data: TypeAlias = "pd.DataFrame | Mapping[str, ArrayLike]"
Column: TypeAlias = "str | ArrayLike"
Seed: TypeAlias = "int | np.random.Generator"
Folds: TypeAlias = (
    "int | Column | BaseCrossValidator | BaseShuffleSplit | Iterable[tuple[ArrayLike, ArrayLike]]"
)
FamilyName: TypeAlias = Literal[
    "gaussian",
    "binomial",
    "quasibinomial",
    "poisson",
    "quasipoisson",
    "negbin",
    "gamma",
    "multinomial",
    "ordinal",
    "cox",
    "clogit",
    "finegray",
]
FamilyChoice: TypeAlias = "FamilyName | StatsmodelsFamily"


class ModelOptions(TypedDict, total=False):
    link: str
    event: Hashable
    cause: Hashable
    missing: Literal["drop", "raise"]
    context: Mapping[str, object]


class PermutationOptions(TypedDict, total=False):
    statistic: Literal["studentized", "delta"]
    blocks: Column | None
    groups: Column | None
    alternative: Literal["greater", "less", "two-sided"]
    rng: Seed | None
    n_jobs: int | None
