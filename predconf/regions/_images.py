"""This module reads and writes NIfTI images. nilearn loads on first use."""

from __future__ import annotations

from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._storage import Storable
from predconf.regions._surfaces import Surface, is_surface

_AFFINE_TOLERANCE = 1e-3  # mm; headers store single precision


def is_image(value: Any) -> bool:
    return isinstance(value, str | PathLike) or hasattr(value, "affine") or is_surface(value)


def are_images(value: Any) -> bool:
    """Say whether the value is one 4D image, or a list with a 3D image for each row."""
    listed = isinstance(value, list | tuple | pd.Series | np.ndarray) and len(value) > 0
    return is_image(next(iter(value)) if listed else value)


def load(value: Any, name: str) -> Any:
    try:
        from nibabel.filebasedimages import ImageFileError
        from nilearn.image import load_img
    except ImportError:
        raise PredconfError('Images need nilearn: pip install "predconf[neuro]".') from None
    if is_surface(value):
        raise PredconfError(
            f"{name} is a surface, but the atlas or mask is a volume. Give both alike."
        )
    if not is_image(value):
        raise PredconfError(
            f"{name} must be a NIfTI image or its path; got {type(value).__name__}."
        )
    try:
        # A wildcard would put the rows in the order of the file names, not of the data.
        return load_img(value, wildcards=False)
    except (ValueError, TypeError, OSError, EOFError, ImageFileError) as error:
        raise PredconfError(f"Cannot read {name} as a NIfTI image: {error}") from error


def _voxels(image: Any, name: str) -> Array:
    values = np.asanyarray(image.dataobj)
    if values.ndim < 3 or values.size != np.prod(values.shape[:3]):
        raise PredconfError(f"{name} must be one 3D image; its shape is {values.shape}.")
    return values.reshape(values.shape[:3])


def _space_of(header: Any) -> dict[str, Any]:
    """Read the codes that name the space of the coordinates, such as MNI, and their unit."""
    if not hasattr(header, "get_sform"):
        return {}
    return {
        "sform": header.get_sform(coded=True),
        "qform": header.get_qform(coded=True),
        "unit": header.get_xyzt_units()[0],
    }


@dataclass(frozen=True)
class Volume(Storable, kind="regions.volume"):
    """A volume says which voxels are features. They come in C order, as in nilearn's maskers."""

    mask: Array
    affine: Array
    name: str  # what messages call the image, such as "the atlas"
    space: dict[str, Any] = field(default_factory=dict)  # the header's coordinate system and unit

    points = "voxels"

    @classmethod
    def of(cls, value: Any, name: str) -> Volume:
        image = load(value, name)
        mask = np.nan_to_num(_voxels(image, name)) != 0
        if not mask.any():
            raise PredconfError(f"Every voxel of {name} is zero.")
        return cls(mask, image.affine.copy(), name, _space_of(image.header))

    @property
    def coordinates(self) -> Array:
        """These are the (voxels, 3) coordinates, in mm."""
        return np.argwhere(self.mask) @ self.affine[:3, :3].T + self.affine[:3, 3]

    @property
    def index(self) -> pd.Index:
        return pd.MultiIndex.from_arrays(self.coordinates.T.round(3) + 0.0, names=list("xyz"))

    def _on_grid(self, value: Any, name: str) -> Any:
        """Load an image, and refuse it unless it has this volume's shape and affine."""
        image = load(value, name)
        remedy = (
            "Put them on one grid with nilearn.image.resample_to_img "
            '(interpolation="nearest" for an atlas or mask).'
        )
        if image.shape[:3] != self.mask.shape:
            raise PredconfError(
                f"The shape of {name} is {image.shape[:3]}, but that of {self.name} is "
                f"{self.mask.shape}. {remedy}"
            )
        if not np.allclose(image.affine, self.affine, rtol=0, atol=_AFFINE_TOLERANCE):
            mine, theirs = (affine[:3].round(3).tolist() for affine in (self.affine, image.affine))
            raise PredconfError(
                f"The affine of {name} is {theirs}, but that of {self.name} is {mine}. {remedy}"
            )
        return image

    def read_map(self, value: Any, name: str) -> Array:
        """Give a 3D image's value at each feature."""
        return _voxels(self._on_grid(value, name), name)[self.mask]

    def read_rows(self, X: Any) -> Array:
        """Read the images of X into a matrix of rows by voxels."""
        if not is_image(X):
            return np.array(
                [self.read_map(image, f"image {row} of X") for row, image in enumerate(X)]
            )
        image = self._on_grid(X, "X")
        if len(image.shape) != 4:
            raise PredconfError(
                f"X must be a 4D image, or a list of 3D images; its shape is {image.shape}."
            )
        return np.asanyarray(image.dataobj)[self.mask].T

    def to_image(self, values: Array, outside: float = np.nan) -> Any:
        from nibabel import Nifti1Image

        volume = np.full(self.mask.shape, outside)
        volume[self.mask] = values
        image = Nifti1Image(volume, self.affine)
        if self.space and (self.space["sform"][1] or self.space["qform"][1]):
            image.set_qform(*self.space["qform"])
            image.set_sform(*self.space["sform"])
        image.header.set_xyzt_units(self.space.get("unit"))
        return image


#: An anatomy says where in the brain the features lie.
Anatomy = Volume | Surface


def read_anatomy(value: Any, name: str) -> Anatomy:
    return (Surface if is_surface(value) else Volume).of(value, name)
