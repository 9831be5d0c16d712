"""Family-wise error and power of roi and searchlight, where the features carry the confounds."""

from dataclasses import replace
from functools import partial

import numpy as np

import predconf as pc
from calibration.cell import ALPHA, AT_MOST, Cell, Outcomes

PERMUTATIONS = 99
# A slab of 8 by 4 voxels of 3 mm, in four regions of unequal size.
POSITIONS = 3.0 * np.argwhere(np.ones((8, 4)))
LABELS = np.repeat([0, 1, 2, 3], [8, 4, 8, 12])
RADIUS = 3.0
NEAR = np.linalg.norm(POSITIONS[:, None] - POSITIONS, axis=-1) <= RADIUS


def mapped(name: str, family: str, effect: float, train: str, rng: np.random.Generator) -> Outcomes:
    """Regions 0 and 2 follow the confounds. With an `effect`, region 0 holds signal too."""
    data = pc.simulate.situation(name, family=family, effect=effect, rng=rng)
    age = data["age"].to_numpy()
    noise = rng.normal(size=(len(data), len(LABELS))) @ NEAR / np.sqrt(NEAR.sum(axis=0))
    if name == "unequal_variance":
        noise *= np.array([0.5, 1, 1, 3])[data["site"].cat.codes, None]
    if name == "families":
        noise += rng.normal(size=noise.shape)[data["family"]]
    X = noise + np.outer(data["pred"], LABELS == 0)
    X += np.outer((age - age.mean()) / age.std(), LABELS == 2)

    formula = data.attrs["formula"]
    options = {"family": family, "groups": data.attrs["groups"], "n_resamples": PERMUTATIONS}
    options |= {"train": train, "correct": False}
    regions = pc.regions.roi(X, LABELS, formula, data, rng=rng, **options)
    spheres = pc.regions.searchlight(X, POSITIONS, formula, data, radius=RADIUS, rng=rng, **options)
    found = {
        "roi": (regions, np.arange(4) == 0),
        "searchlight": (spheres, NEAR[:, LABELS == 0].any(axis=1)),
    }
    outcomes = {}
    for method, (results, holds_signal) in found.items():
        significant = results.to_frame()["pvalue_fwer"] <= ALPHA
        true = holds_signal & (effect != 0)
        outcomes[f"{method}, error"] = significant[~true].any()
        if effect:
            outcomes[f"{method}, power"] = significant[true].any()
    return outcomes


def decoding_age(weight: float, train: str, rng: np.random.Generator) -> Outcomes:
    """Ten regions of 50 features that predict age almost perfectly, and hold nothing else."""
    age, noise = rng.normal(size=(2, 100))
    X = rng.normal(size=(100, 500)) + np.outer(age, rng.normal(size=500))
    data = {"y": weight * age + noise, "age": age}
    options = {"train": train, "n_resamples": 39, "rng": rng, "correct": False}
    results = pc.regions.roi(X, np.arange(500) // 50, "y ~ age", data, **options)
    return {"roi, error": (results.to_frame()["pvalue_fwer"] <= ALPHA).any()}


def shared_confound(train: str, rng: np.random.Generator) -> Outcomes:
    """Each of 40 features is a sphere of its own, and nine tenths of its variance is age."""
    age, noise = rng.normal(size=(2, 100))
    X, data = rng.normal(size=(100, 40)) + 3 * age[:, None], {"y": age + noise, "age": age}
    options = {"radius": 0, "train": train, "n_resamples": PERMUTATIONS, "rng": rng}
    table = pc.regions.searchlight(
        X, np.arange(40), "y ~ age", data, correct=False, **options
    ).to_frame()
    return {"searchlight, error": (table["pvalue_fwer"] <= ALPHA).any()}


def _cells(table: str, train: str) -> list[Cell]:
    settings = {
        "plain, gaussian": ("plain", "gaussian", 0),
        "unequal_variance, gaussian": ("unequal_variance", "gaussian", 0),
        "families, gaussian": ("families", "gaussian", 0),
        "plain, binomial": ("plain", "binomial", 0),
        "plain, gaussian, power": ("plain", "gaussian", 0.3),
    }
    by_roi, by_sphere = {"roi, error": AT_MOST}, {"searchlight, error": AT_MOST}
    cells = [
        Cell(table, name, partial(mapped, *setting, train), 500, by_roi | by_sphere)
        for name, setting in settings.items()
    ]
    for share, weight in ((20, 0.5), (50, 1.0), (80, 2.0)):
        simulate = partial(decoding_age, weight, train)
        cells.append(Cell(table, f"features decode age, {share}% of y", simulate, 500, by_roi))
    simulate = partial(shared_confound, train)
    return [*cells, Cell(table, "all features share age", simulate, 500, by_sphere)]


def cells() -> list[Cell]:
    hardest = ("unequal_variance", "families", "power", "80%", "share age")
    adjusted = _cells("regions-adjusted", "adjusted")
    adjusted = [x for x in adjusted if any(y in x.name for y in hardest)]
    # Unequal variances come near the bound, so they need more runs.
    adjusted = [replace(x, runs=1500) if "unequal" in x.name else x for x in adjusted]
    return _cells("regions", "raw") + adjusted
