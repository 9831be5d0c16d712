"""This module reads and writes surface data: nilearn's surface images, GIFTI and CIFTI.

Their libraries load on first use. A "part" is one piece of a surface, usually a hemisphere, and a
"side" is left or right. A "map" is one value for each vertex.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from predconf._base import Array, PredconfError
from predconf._storage import Sealed, Storable

_ENDINGS = (".gii", ".gii.gz", *(f".d{kind}.nii" for kind in ("label", "scalar", "tseries")))
_CORTEX = {"CIFTI_STRUCTURE_CORTEX_LEFT": "left", "CIFTI_STRUCTURE_CORTEX_RIGHT": "right"}
_GIFTI_CORTEX = {"CortexLeft": "left", "CortexRight": "right"}
_STRUCTURE = "AnatomicalStructurePrimary"
_POINTS, _TRIANGLES = 1008, 1009  # GIFTI's codes for the two arrays of a mesh

#: Each part's coordinates and triangles. A lone mesh that does not say its side is the part "".
Mesh = dict[str, tuple[Array, Array]]


def is_surface(value: Any) -> bool:
    if isinstance(value, str | PathLike):
        return fspath(value).lower().endswith(_ENDINGS)
    if isinstance(value, Mapping):
        sided = bool(value) and set(value) <= {"left", "right"}
        return sided and all(map(is_surface, value.values()))
    # A data frame has an attribute for each of its columns.
    signs = ("darrays", "nifti_header", "mesh", "parts", "faces")
    return not hasattr(type(value), "iloc") and any(hasattr(value, sign) for sign in signs)


def _is_one(X: Any) -> bool:
    """Say whether X is one image, and not a list of them."""
    return is_surface(X) or hasattr(X, "affine") or isinstance(X, str | PathLike)


def _load(value: Any, name: str) -> Any:
    if not is_surface(value):
        raise PredconfError(
            f"{name} must be a surface image, GIFTI or CIFTI; got {type(value).__name__}."
        )
    if isinstance(value, Mapping):
        parts = {side: _load(value[side], name) for side in sorted(value)}
        for side, part in parts.items():
            _check_sides(_sides(part), (side,), f"the {side} part of {name}", "its key")
        return parts
    if not isinstance(value, str | PathLike):
        return value
    try:
        import nibabel
    except ImportError:
        raise PredconfError('Surfaces need nilearn: pip install "predconf[neuro]".') from None
    try:
        return nibabel.load(value)
    except Exception as error:  # its parsers have their own errors, with no common base
        raise PredconfError(f"Cannot read {name}: {error}") from error


def _sides(image: Any) -> tuple[str, ...]:
    """Give the hemispheres that an image says it holds. Many say nothing."""
    if isinstance(image, Mapping):
        found = set(image)
    elif hasattr(image, "nifti_header"):
        found = {_CORTEX.get(name) for name in getattr(image.header.get_axis(1), "nvertices", ())}
    elif hasattr(image, "darrays"):
        found = {_GIFTI_CORTEX.get(part.meta.get(_STRUCTURE)) for part in (image, *image.darrays)}
    else:
        found = set(getattr(getattr(image, "mesh", image), "parts", ()))
    return tuple(side for side in ("left", "right") if side in found)


def _check_sides(theirs: tuple[str, ...], ours: tuple[str, ...], name: str, other: str) -> None:
    if theirs and ours and theirs != ours:
        raise PredconfError(
            f"The hemispheres differ: {name} is {' and '.join(theirs)}, but {other} is "
            f"{' and '.join(ours)}."
        )


def mesh_of(value: Any, name: str) -> Mesh:
    """Give an image's mesh, which is empty if the image holds values alone."""
    value = _load(value, name)
    if isinstance(value, Mapping):
        return {
            side: arrays for side, part in value.items() for arrays in mesh_of(part, name).values()
        }
    if hasattr(value, "darrays"):
        arrays = {array.intent: array for array in value.darrays}
        if not {_POINTS, _TRIANGLES} <= set(arrays):
            return {}
        side = next(iter(_sides(value)), "")
        return {side: (arrays[_POINTS].data, arrays[_TRIANGLES].data)}
    mesh = getattr(value, "mesh", value)
    parts = getattr(mesh, "parts", {"": mesh} if hasattr(mesh, "faces") else {})
    return {
        side: (np.array(part.coordinates), np.array(part.faces)) for side, part in parts.items()
    }


def side_of(part: str, points: Array) -> str:
    """Give a part's hemisphere. A mesh that does not say is on the side where it lies."""
    return part or ("left" if points[:, 0].mean() < 0 else "right")


def _parts(image: Any) -> dict[str, Array]:
    """Give each part's (maps, points) values. A bare mesh has no parts."""
    if isinstance(image, Mapping):
        return {side: maps for side, part in image.items() for maps in _parts(part).values()}
    if hasattr(image, "nifti_header"):
        return {"": np.asanyarray(image.dataobj)}
    if hasattr(image, "mesh"):
        return {side: data.reshape(len(data), -1).T for side, data in image.data.parts.items()}
    arrays = getattr(image, "darrays", ())
    columns = [array.data for array in arrays if array.intent not in (_POINTS, _TRIANGLES)]
    return {"": np.vstack([data.reshape(len(data), -1).T for data in columns])} if columns else {}


def _values(image: Any, mesh: Mesh, name: str) -> Array:
    """Give the (maps, points) values, with the parts in the order of `mesh`."""
    parts = _parts(image)
    counts = {len(maps) for maps in parts.values()}
    if len(counts) > 1:
        raise PredconfError(f"The hemispheres of {name} hold {min(counts)} and {max(counts)} maps.")
    sides = mesh if set(mesh) == set(parts) else sorted(parts)
    return np.hstack([parts[side] for side in sides]) if parts else np.zeros((0, 0))


def _check_sizes(theirs: dict[str, int], mesh: Mesh, name: str, other: str) -> None:
    ours = {side: len(points) for side, (points, _) in mesh.items()}
    if ours and theirs and "" not in (*ours, *theirs) and ours != theirs:
        raise PredconfError(
            f"The vertices of {name} are {theirs}, but those of {other} are {ours}."
        )


@dataclass(frozen=True, eq=False)
class Surface(Storable, kind="regions.surface"):
    """A surface says which vertices are features, part after part.

    For CIFTI they are its grey ordinates: cortical vertices and subcortical voxels.
    """

    mask: Array
    name: str  # what messages call the image, such as "the atlas"
    mesh: Mesh
    format: str  # "nilearn", "gifti" or "cifti"
    axis: Sealed | None = None  # CIFTI's BrainModelAxis, which locates each grey ordinate
    region_names: dict[int, str] = field(default_factory=dict)
    sides: tuple[str, ...] = ()  # the hemispheres, where the image names them

    points = "vertices"

    @classmethod
    def of(cls, value: Any, name: str) -> Surface:
        image = _load(value, name)
        mesh = mesh_of(value, name)
        maps = _values(image, mesh, name)
        if isinstance(image, Mapping) and len(maps):
            raise PredconfError(
                f"Give the hemispheres of {name} as one nilearn.surface.SurfaceImage(mesh, data)."
            )
        if len(maps) > 1:
            raise PredconfError(f"{name} must hold one map; it has {len(maps):,}.")
        mask = (
            np.nan_to_num(maps[0]) != 0
            if len(maps)
            else np.ones(sum(len(points) for points, _ in mesh.values()), bool)
        )
        if not mask.any():
            raise PredconfError(f"Every vertex of {name} is zero.")
        sides = _sides(image)
        if hasattr(image, "nifti_header"):
            table = getattr(image.header.get_axis(0), "label", [{}])[0]
            names = {int(code): label[0] for code, label in table.items()}
            return cls(mask, name, {}, "cifti", Sealed(image.header.get_axis(1)), names, sides)
        if hasattr(image, "darrays"):
            names = {
                label.key: label.label
                for label in image.labeltable.labels
                if getattr(label, "label", "")
            }
            return cls(mask, name, mesh, "gifti", None, names, sides)
        return cls(mask, name, mesh, "nilearn", sides=sides)

    def within(self, X: Any) -> Surface:
        """Drop the vertices that a CIFTI image X leaves out, which are the medial wall."""
        first = X if _is_one(X) else next(iter(X))
        if not self.mesh or not hasattr(image := _load(first, "X"), "nifti_header"):
            return self
        held = self._on_mesh(image.header.get_axis(1), np.ones((1, image.shape[1])), self.mesh, "X")
        mask = self.mask & (held[0] == 1)
        if not mask.any():
            raise PredconfError(f"X holds none of the vertices of {self.name}.")
        return replace(self, mask=mask)

    @property
    def index(self) -> pd.Index:
        if len(self.mesh) < 2:
            return pd.Index(np.flatnonzero(self.mask), name="vertex")
        sizes = [len(points) for points, _ in self.mesh.values()]
        levels = [
            np.repeat(list(self.mesh), sizes),
            np.concatenate([np.arange(size) for size in sizes]),
        ]
        return pd.MultiIndex.from_arrays(levels, names=["part", "vertex"])[self.mask]

    @property
    def side_of_each_vertex(self) -> Array:
        """This is "left" or "right" for each feature, or "" where the image does not say."""
        if self.axis:
            return np.array([_CORTEX.get(name, "") for name in self.axis.value.name])[self.mask]
        if self.mesh:
            sides = [side_of(part, points) for part, (points, _) in self.mesh.items()]
            return np.repeat(sides, [len(points) for points, _ in self.mesh.values()])[self.mask]
        return np.full(np.count_nonzero(self.mask), self.sides[0] if len(self.sides) == 1 else "")

    @property
    def graph(self) -> Any:
        """This sparse matrix holds the length of each edge of the mesh that joins two features."""
        if not self.mesh:
            raise PredconfError(
                f"{self.name} has no mesh to measure along. Give a surface image, or a mesh."
            )
        blocks = []
        for points, faces in self.mesh.values():
            edges = np.unique(np.sort(faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1), axis=0)
            lengths = np.linalg.norm(np.subtract(*points[edges.T].astype(float)), axis=1) + 1e-12
            blocks.append(sparse.coo_array((lengths, edges.T), (len(points), len(points))))
        return sparse.csr_array(sparse.block_diag(blocks))[self.mask][:, self.mask]

    def _on_mesh(self, axis: Any, maps: Array, mesh: Mesh, name: str) -> Array:
        """Spread CIFTI's cortex over every vertex. What it leaves out, the medial wall, is NaN."""
        if "" in mesh:
            raise PredconfError('For CIFTI, say which side the mesh is: {"left": mesh}.')
        parts = {
            side: np.full((len(maps), len(points)), np.nan) for side, (points, _) in mesh.items()
        }
        for structure, places, model in axis.iter_structures():
            if (side := _CORTEX.get(structure)) in parts:
                if (count := axis.nvertices[structure]) != parts[side].shape[1]:
                    raise PredconfError(
                        f"The {side} cortex of {name} has {count:,} vertices, but the mesh has "
                        f"{parts[side].shape[1]:,}."
                    )
                parts[side][:, model.vertex] = maps[:, places]
        return np.hstack(list(parts.values()))

    def _read(self, value: Any, name: str) -> Array:
        """Read an image's (maps, features) values, if it matches this surface."""
        image = _load(value, name)
        maps = _values(image, self.mesh, name)
        if hasattr(image, "nifti_header") and self.mesh:
            maps = self._on_mesh(image.header.get_axis(1), maps, self.mesh, name)
        if maps.shape[1] != len(self.mask):
            raise PredconfError(
                f"{name} has {maps.shape[1]:,} vertices, but {self.name} has {len(self.mask):,}."
            )
        if (
            hasattr(image, "nifti_header")
            and self.axis
            and image.header.get_axis(1) != self.axis.value
        ):
            raise PredconfError(f"{name} and {self.name} have other brain structures or vertices.")
        if not hasattr(image, "nifti_header"):
            sizes = {side: part.shape[1] for side, part in _parts(image).items()}
            _check_sizes(sizes, self.mesh, name, self.name)
        # A mesh takes its own hemispheres out of a CIFTI image.
        is_among = (
            hasattr(image, "nifti_header") and self.mesh and {*self.sides} <= {*_sides(image)}
        )
        if not is_among:
            _check_sides(_sides(image), self.sides, name, self.name)
        return maps[:, self.mask]

    def read_map(self, value: Any, name: str) -> Array:
        if len(maps := self._read(value, name)) != 1:
            raise PredconfError(f"{name} must hold one map; it has {len(maps):,}.")
        return maps[0]

    def read_rows(self, X: Any) -> Array:
        """Read (rows, vertices) from one image of all rows, or from an image for each row."""
        if _is_one(X):
            return self._read(X, "X")
        return np.array([self.read_map(image, f"image {row} of X") for row, image in enumerate(X)])

    def by_part(self, values: Array, mesh: Mesh) -> dict[str, Array]:
        """Spread a value for each feature over the vertices of each part of `mesh`."""
        every = np.full(len(self.mask), np.nan)
        every[self.mask] = values
        if self.axis:
            every = self._on_mesh(self.axis.value, every[None], mesh, self.name)[0]
        if (count := sum(len(points) for points, _ in mesh.values())) != len(every):
            raise PredconfError(
                f"The mesh has {count:,} vertices, but {self.name} has {len(every):,}."
            )
        sizes = {side: len(points) for side, (points, _) in mesh.items()}
        _check_sizes(sizes, self.mesh, "the mesh", self.name)
        if not self.axis:
            _check_sides(tuple(sorted(filter(None, mesh))), self.sides, "the mesh", self.name)
        sides = self.mesh if set(self.mesh) == set(mesh) else mesh
        return dict(
            zip(sides, np.split(every, np.cumsum([sizes[side] for side in sides])), strict=False)
        )

    def to_image(self, values: Array) -> Any:
        """Put the values in an image of the format that the atlas or mask had."""
        import nibabel
        from nilearn.surface import InMemoryMesh, SurfaceImage

        if self.format == "nilearn":
            sided = {side_of(part, arrays[0]): arrays for part, arrays in self.mesh.items()}
            mesh = {side: InMemoryMesh(*arrays) for side, arrays in sided.items()}
            return SurfaceImage(mesh, self.by_part(values, sided))
        every = np.full(len(self.mask), np.nan, np.float32)
        every[self.mask] = values
        if self.axis is None:
            names = [name for name, side in _GIFTI_CORTEX.items() if (side,) == self.sides]
            structure = {_STRUCTURE: names[0]} if names else {}
            return nibabel.GiftiImage(
                meta=nibabel.gifti.GiftiMetaData(structure),
                darrays=[nibabel.gifti.GiftiDataArray(every)],
            )
        axes = nibabel.cifti2.ScalarAxis(["predconf"]), self.axis.value
        image = nibabel.Cifti2Image(every[None], axes)
        image.nifti_header.set_intent("ConnDenseScalar", name="ConnDenseScalar")
        return image
