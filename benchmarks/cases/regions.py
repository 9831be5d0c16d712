"""The searchlight, against nilearn's."""

from typing import Any

import numpy as np

import predconf as pc
from benchmarks.case import Case, Peer

ROWS, RADIUS, FOLDS = 100, 6.0, 5


def volume(voxels: int) -> dict[str, Any]:
    """A block of 3 mm voxels, so that a whole sphere holds 33."""
    from nibabel import Nifti1Image

    rng, affine = np.random.default_rng(0), np.diag([3.0, 3.0, 3.0, 1.0])
    shape = (voxels // 200, 20, 10) if voxels >= 200 else (voxels // 4, 2, 2)
    y, values = rng.normal(size=ROWS), rng.normal(size=(*shape, ROWS))
    values[:3, :3, :3] += y / 2
    mask = Nifti1Image(np.ones(shape, np.uint8), affine)
    return {"images": Nifti1Image(values, affine), "mask": mask, "y": y}


def ours(data: dict[str, Any]) -> dict[str, Any]:
    """Without permutations, as nilearn has none. The increments are computed besides."""
    from sklearn.linear_model import Ridge

    options = {"radius": RADIUS, "estimator": Ridge(), "cv": FOLDS, "n_resamples": 0}
    results = pc.regions.searchlight(
        data["images"], data["mask"], "y ~ pred", {"y": data["y"]}, **options
    )
    return {"r2": results.to_frame()["r2"]}


def with_nilearn(data: dict[str, Any]) -> dict[str, Any]:
    from nilearn.decoding import SearchLight
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import KFold

    model = SearchLight(
        data["mask"], radius=RADIUS, estimator=Ridge(), scoring="r2", cv=KFold(FOLDS)
    )
    return {"r2": model.fit(data["images"], data["y"]).scores_.ravel()}


CASES = [
    Case(
        "searchlight",
        "Ridge searchlight; 100 rows, 5,000 voxels",
        volume,
        ours,
        size=5000,
        warmup=20,
        peers=[Peer("nilearn SearchLight", with_nilearn, speedup=20, atol=1e-9)],
    )
]
