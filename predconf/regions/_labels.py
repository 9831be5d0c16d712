"""This module reads which features belong to which named region.

Where each row of X is a connectivity matrix, a "node" is one of that matrix's rows, an "edge" is
the entry for two nodes, and a "network" is the nodes that share a label.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, nearest, quoted
from predconf._crossval.splits import Splits
from predconf._storage import Storable
from predconf.regions._atlas import Atlas
from predconf.regions._features import Features, label_text
from predconf.regions._images import is_image


@dataclass(frozen=True)
class Regions(Storable, kind="regions.regions"):
    """Regions are named sets of features.

    A labelled region is drawn on all its features. Spheres overlap, so each is drawn at its centre.
    """

    names: pd.Index
    members: list[Array]  # for each region, the positions of its features
    owner: Array  # the region drawn at each feature, or -1
    symmetric: bool = False  # whether each is a pair of networks, in either order

    @classmethod
    def of(cls, names: pd.Index, codes: Array) -> Regions:
        """Make regions from each feature's region number, which is -1 outside all regions."""
        ends = np.cumsum(np.bincount(codes + 1, minlength=len(names) + 1))
        return cls(names, np.split(np.argsort(codes, kind="stable"), ends[:-1])[1:], codes)

    def _record(self) -> dict[str, Any]:
        members = np.concatenate(self.members)
        return vars(self) | {"members": members, "sizes": self.sizes}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        members = np.split(record["members"], np.cumsum(record["sizes"])[:-1])
        return cls(record["names"], members, record["owner"], record["symmetric"])

    @property
    def sizes(self) -> Array:
        return np.array([len(members) for members in self.members])

    def mean(self, values: Array) -> Array:
        """Average (..., features) values within each region."""
        return np.stack([values[..., members].mean(axis=-1) for members in self.members], axis=-1)

    def per_feature(self, values: Array) -> Array:
        """Spread a value for each region over the features, with NaN where no region is drawn."""
        return np.append(values, np.nan)[self.owner]

    def place(self, name: Any) -> int:
        """Give the position of the region with this name."""
        known = self.names.tolist()
        name = tuple(name) if isinstance(name, list) else name
        if self.symmetric and isinstance(name, tuple) and name[::-1] in known:
            name = name[::-1]
        if name not in known:
            offer = nearest(label_text(name), map(label_text, known[:2000]))
            raise PredconfError(f"There is no region {name!r}. {offer}")
        return known.index(name)

    def choose(self, wanted: Any) -> Regions:
        """Keep only the regions that ``regions=`` names."""
        single = not pd.api.types.is_list_like(wanted)
        if isinstance(wanted, tuple):  # A tuple may be the name of one region.
            known = self.names.tolist()
            single = wanted in known or (self.symmetric and wanted[::-1] in known)
        places = list(dict.fromkeys(map(self.place, [wanted] if single else wanted)))
        if not places:
            raise PredconfError("regions= names no region.")
        recoded = np.full(len(self.names) + 1, -1)
        recoded[places] = range(len(places))
        return replace(
            Regions.of(self.names[places], recoded[self.owner]), symmetric=self.symmetric
        )


def read_labelled(
    X: Any, labels: Any, splits: Splits, names: Any, mask: Any
) -> tuple[Features, Regions]:
    """Read X and its labels, which may be an atlas, a label for each node, or a table."""
    if is_image(labels):
        atlas = Atlas.read(labels, names)
        features = Features.read(X, splits, atlas.anatomy if mask is None else atlas.masked(mask))
        table = pd.DataFrame({"region": atlas.labels_of(features.anatomy or atlas.anatomy)})
    elif names is not None or mask is not None:
        raise PredconfError("names= and mask= go with an atlas image as labels.")
    else:
        features = Features.read(X, splits, None)
        if (nodes := _node_labels(labels, features)) is not None:
            return _connections(features, *nodes)
        table = _label_table(labels, features)
    return features, _group(table)


def _node_labels(labels: Any, features: Features) -> tuple[Any, list[str]] | None:
    """Give each node's label and names for an edge's two ends, if X holds symmetric matrices."""
    if len(features.shape) != 2 or features.shape[0] != features.shape[1]:
        return None
    ends = ["first", "second"]
    shape: tuple[int, ...] = () if isinstance(labels, Mapping) else np.shape(labels)
    per_node = shape == features.shape[:1]
    if len(shape) == 1 and not per_node and shape[0] != len(features.names):
        raise PredconfError(
            f"The matrices of X have {features.shape[0]:,} nodes and {len(features.names):,} "
            f"features, but labels has {shape[0]:,} entries."
        )
    if isinstance(labels, Mapping) and len(labels) == 2:
        first, second = labels.values()
        ends = list(labels)
        are_per_node = np.shape(first) == np.shape(second) == features.shape[:1]
        alike = are_per_node and list(first) == list(second)
        return (first, ends) if alike and features.is_symmetric() else None
    if per_node and not features.is_symmetric():
        raise PredconfError(
            "A label for each node needs symmetric matrices, and those of X are not. For directed "
            'ones, give labels={"from": labels, "to": labels}.'
        )
    return (labels, ends) if per_node else None


def _connections(features: Features, labels: Any, ends: list[str]) -> tuple[Features, Regions]:
    """Make each edge a feature, without the diagonal, and each pair of networks a region."""
    column = pd.Series(labels)
    codes, networks = column.factorize(isinstance(column.dtype, pd.CategoricalDtype))
    rows, columns = np.triu_indices(len(codes), 1)
    kept = rows * len(codes) + columns
    edges = Features(
        np.asfortranarray(features.values[:, kept]), features.names[kept], kept.shape, None
    )
    low, high = np.sort([codes[rows], codes[columns]], axis=0)
    if not np.any(low >= 0):
        raise PredconfError("No two nodes of X have labels.")
    pairs, owner = np.unique(
        np.where(low >= 0, low * len(networks) + high, -1), return_inverse=True
    )
    owner = owner - int(pairs[0] < 0)  # Edges with an unlabelled end get -1.
    pairs = pairs[pairs >= 0]
    levels = [np.array(networks.tolist(), object)[end] for end in np.divmod(pairs, len(networks))]
    return edges, replace(
        Regions.of(pd.MultiIndex.from_arrays(levels, names=ends), owner), symmetric=True
    )


def _label_table(labels: Any, features: Features) -> pd.DataFrame:
    """Give a table with a row for each feature, and a column for each kind of label."""
    count = len(features.names)
    if isinstance(labels, Mapping) and len(features.shape) > 1:
        return _along_axes(labels, features.shape)
    if isinstance(labels, Mapping):
        return _matched(pd.Series(labels).to_frame("region"), features.names, "labels")
    if isinstance(labels, pd.Series):
        labels = labels.to_frame("region")
    if isinstance(labels, pd.DataFrame):
        table = by_name(labels, features, "labels")
    elif isinstance(labels, pd.MultiIndex):
        table = labels.to_frame(index=False)
    elif not pd.api.types.is_list_like(labels, allow_sets=False):
        raise PredconfError(f"labels must give a label for each feature; got {labels!r}.")
    elif isinstance(labels, np.ndarray) and labels.ndim > 1:
        if labels.shape != features.shape:
            raise PredconfError(
                f"labels has the shape {labels.shape}, but a row of X has {features.shape}."
            )
        table = pd.DataFrame({"region": labels.ravel()})
    else:
        table = pd.Series(labels).to_frame("region")
    if len(table) != count:
        raise PredconfError(
            f"labels must have one label for each of the {count:,} features of X; it has "
            f"{len(table):,}."
        )
    return table


def by_name(values: Any, features: Features, name: str) -> Any:
    """Put a pandas object that is indexed by the features' names in the features' order."""
    if not isinstance(values, pd.Series | pd.DataFrame) or values.index.nlevels > 1:
        return values
    named = not any(map(pd.api.types.is_integer_dtype, (values.index, features.names)))
    if named and features.names.nlevels == 1:
        return _matched(values, features.names, name)
    return values


def _matched(values: Any, features: pd.Index, name: str) -> Any:
    if values.index.equals(features):
        return values
    if values.index.has_duplicates:
        raise PredconfError(f"{name} names a feature more than once.")
    if len(lacking := features[~features.isin(values.index)]):
        raise PredconfError(
            f"{name} is matched to the columns of X by name, and lacks {quoted(lacking[:7])}. "
            "Add them, or give a list to match by position."
        )
    return values.loc[features]


def _along_axes(labels: Mapping[Any, Any], shape: tuple[int, ...]) -> pd.DataFrame:
    """Label each feature of a multidimensional row by its position along each axis."""
    if len(labels) != len(shape) or all(values is None for values in labels.values()):
        raise PredconfError(
            f"A row of X has the shape {shape}, so labels needs {len(shape)} entries, one for each "
            "axis in order: its labels, or None to pool it. At least one must have labels."
        )
    columns = {}
    places = np.indices(shape).reshape(len(shape), -1)
    for (name, values), size, along in zip(labels.items(), shape, places, strict=True):
        if values is None:
            continue
        if np.shape(values) != (size,):
            raise PredconfError(
                f"labels[{name!r}] has the shape {np.shape(values)}, but its axis of X has "
                f"{size:,} entries. A row of X has the shape {shape}."
            )
        columns[name] = pd.Series(values).array.take(along)
    return pd.DataFrame(columns)


def _group(table: pd.DataFrame) -> Regions:
    """Make a region of each distinct label, in the categories' order or as they appear."""
    labelled = table.notna().all(axis=1).to_numpy()
    if not labelled.any() or table.shape[1] == 0:
        raise PredconfError("No feature of X has a label.")
    kept = table[labelled]
    codes = np.full(len(table), -1)
    try:
        if table.shape[1] > 1:
            codes[labelled], names = pd.MultiIndex.from_frame(kept).factorize()
            return Regions.of(names.set_names(list(table.columns)), codes)
        column = kept.iloc[:, 0]
        codes[labelled], names = column.factorize(isinstance(column.dtype, pd.CategoricalDtype))
    except TypeError as error:
        raise PredconfError(f"Each label must be a single name or number: {error}.") from None
    index = pd.Index(names.tolist())
    return Regions.of(index if index.nlevels > 1 else index.rename(table.columns[0]), codes)
