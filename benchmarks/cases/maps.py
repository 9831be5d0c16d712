"""Many outcomes against a loop of single calls, and TFCE against nilearn's and MNE's."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

import predconf as pc
from benchmarks.case import Case, Peer

FORMULA = "y ~ pred + age + site"
ROWS, GRID = 100, (25, 20, 20)


def _confounds(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame({"age": rng.normal(size=rows), "site": pd.Categorical(np.arange(rows) % 4)})


def phenotypes(count: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    data = _confounds(2000, rng)
    X, Y = rng.normal(size=(2, len(data), count)) + data[["age"]].to_numpy()
    return {"data": data, "X": X, "Y": Y + 0.05 * X}


def all_outcomes(given: dict[str, Any]) -> dict[str, Any]:
    table = pc.screen(FORMULA, given["data"], given["X"], outcomes=given["Y"]).to_frame()
    return {"pvalue": table["pvalue"], "delta": table["delta"]}


def one_by_one(given: dict[str, Any]) -> dict[str, Any]:
    pairs = zip(given["X"].T, given["Y"].T, strict=True)
    fits = (pc.ols(FORMULA, given["data"].assign(pred=x, y=y)).fit() for x, y in pairs)
    pvalue, delta = np.transpose(
        [(x.test("formula").pvalue, x.partition["prediction"]) for x in fits]
    )
    return {"pvalue": pvalue, "delta": delta}


def volume(count: int) -> dict[str, Any]:
    """Smooth noise with one blob. The size is the number of permutations."""
    rng = np.random.default_rng(0)
    data = _confounds(ROWS, rng).assign(y=rng.normal(size=ROWS))
    maps = gaussian_filter(rng.normal(size=(ROWS, *GRID)), (0, 1.5, 1.5, 1.5))
    maps[:, :5, :5, :5] += 0.5 * maps.std() * data["y"].to_numpy()[:, None, None, None]
    others = np.column_stack([data["age"], pd.get_dummies(data["site"], drop_first=True)])
    return {"data": data, "X": maps.reshape(ROWS, -1), "others": others, "count": count}


def enhanced(given: dict[str, Any]) -> dict[str, Any]:
    """Each permutation is a shuffled and a flipped map, where the peers enhance one."""
    options = {"adjacency": GRID, "n_resamples": given["count"], "rng": 0}
    return {"t": pc.screen(FORMULA, given["data"], given["X"], **options).to_frame()["statistic"]}


def with_nilearn(given: dict[str, Any]) -> dict[str, Any]:
    from nibabel import Nifti1Image
    from nilearn.maskers import NiftiMasker
    from nilearn.mass_univariate import permuted_ols

    found = permuted_ols(
        given["data"][["y"]].to_numpy(),
        given["X"],
        given["others"],
        n_perm=given["count"],
        masker=NiftiMasker(Nifti1Image(np.ones(GRID, np.uint8), np.eye(4))).fit(),
        tfce=True,
        random_state=0,
        output_type="dict",
    )
    return {"t": found["t"][0]}


def with_mne(given: dict[str, Any]) -> dict[str, Any]:
    """MNE takes no confounds, so it flips the signs of the products of the residuals."""
    from mne.stats import permutation_cluster_1samp_test

    basis = np.linalg.qr(np.column_stack([np.ones(ROWS), given["others"]]))[0]
    X, y = (x - basis @ (basis.T @ x) for x in (given["X"], given["data"][["y"]].to_numpy()))
    permutation_cluster_1samp_test(
        (X * y).reshape(ROWS, *GRID),
        threshold={"start": 0, "step": 0.1},
        n_permutations=given["count"] + 1,
        out_type="indices",
        rng=0,
        verbose="error",
    )
    partial = y[:, 0] @ X / np.linalg.norm(X, axis=0) / np.linalg.norm(y)
    return {"t": partial * np.sqrt((ROWS - basis.shape[1] - 1) / (1 - partial**2))}


CASES = [
    Case(
        "outcomes",
        "200 outcomes, each with its prediction; 2,000 rows",
        phenotypes,
        all_outcomes,
        size=200,
        warmup=3,
        peers=[Peer("a loop of single calls", one_by_one, speedup=10)],
    ),
    Case(
        "outcomes-10000",
        "10,000 outcomes, each with its prediction; 2,000 rows",
        phenotypes,
        all_outcomes,
        size=10_000,
        warmup=3,
    ),
    Case(
        "tfce",
        "TFCE with 999 permutations; 100 rows, 10,000 voxels",
        volume,
        enhanced,
        size=999,
        warmup=2,
        peers=[
            Peer("nilearn permuted_ols", with_nilearn, speedup=2),
            Peer("MNE cluster test", with_mne, speedup=2),
        ],
        memory_growth=1.2,
    ),
]
