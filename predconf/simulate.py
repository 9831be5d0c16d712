"""Data in which the truth is known.

In each generator the prediction, or the features, add nothing to the confounds unless `effect`
says so. `rng` is a seed or a numpy generator.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from predconf._base import PredconfError, check_choice, check_count
from predconf._core.parallel import generator

__all__ = ["FAILURES", "SITUATIONS", "classification", "failure", "regression", "situation"]

#: The formula, family and groups that go with each `situation` are in its ``attrs``.
SITUATIONS = (
    "plain",
    "unequal_variance",
    "skewed",
    "curve",
    "interaction",
    "families",
    "smooth",
    "two_smooths",
    "many_sites",
    "near_separation",
)
#: The ways in which regressing a confound out of the features fails.
FAILURES = ("variance", "shape", "joint", "outliers")

_LEVELS = ("low", "medium", "high")
_SITE_SDS = np.array([0.5, 1.0, 1.0, 3.0])
_FORMULAS = {
    "curve": "y ~ pred + age + sex",
    "interaction": "y ~ pred + age + sex",
    "families": "y ~ pred + age + sex",
    "smooth": "y ~ pred + s(age)",
    "two_smooths": "y ~ pred + s(age) + s(motion)",
}


def _start(n: int, rng: Any) -> tuple[int, np.random.Generator]:
    return check_count("n", n, 8, 10**8), generator(rng)


def _strength(confounding: str, values: tuple[float, float, float]) -> float:
    check_choice("confounding", confounding, _LEVELS)
    return values[_LEVELS.index(confounding)]


def regression(
    n: int = 200, *, confounding: str = "medium", effect: float = 0.0, rng: Any = None
) -> pd.DataFrame:
    """The regression experiment of Dinga et al. (2020): columns ``y``, ``x`` and ``confound``.

    The confound sets the outcome's mean, and the feature's mean and variance.

    :param confounding: ``"low"``, ``"medium"`` or ``"high"``.
    :param effect: the weight in the outcome of the feature's own noise, in residual SDs.
    """
    n, rng = _start(n, rng)
    confound, own = rng.uniform(0, 100, n), rng.normal(size=n)
    x = 10 + 5 * confound + own * (10 + confound * _strength(confounding, (0.1, 0.2, 0.3)))
    y = 100 + 0.2 * confound + 5 * (rng.normal(size=n) + effect * own)
    return pd.DataFrame({"y": y, "x": x, "confound": confound})


def classification(
    n: int = 200, *, confounding: str = "medium", effect: float = 0.0, rng: Any = None
) -> pd.DataFrame:
    """The classification experiment of Dinga et al. (2020): ``y``, ``x1``, ``x2``, ``confound``.

    A binary confound sets the outcome's rate, and the sign of the features' correlation.

    :param effect: the outcome's log odds ratio for one SD of ``x1``.
    """
    n, rng = _start(n, rng)
    confound, x1 = rng.integers(2, size=n), rng.normal(size=n)
    sign, rate = 1 - 2 * confound, _strength(confounding, (0.6, 0.7, 0.8))
    x2 = 0.9 * sign * x1 + np.sqrt(1 - 0.9**2) * rng.normal(size=n)
    y = rng.random(n) < expit(sign * np.log(rate / (1 - rate)) + effect * x1)
    return pd.DataFrame({"y": y.astype(int), "x1": x1, "x2": x2, "confound": confound})


def failure(kind: str, n: int = 200, *, rng: Any = None) -> pd.DataFrame:
    """Features that reveal a binary confound even with its effect on their means removed.

    The columns are those of `classification`. The outcome depends on the confound alone.

    :param kind: what the confound changes: the features' ``"variance"``, the ``"shape"`` of
        their distribution, their ``"joint"`` distribution, or their ``"outliers"``.
    """
    check_choice("kind", kind, FAILURES)
    n, rng = _start(n, rng)
    data = classification(n, confounding="high", rng=rng)
    second, x = data[["confound"]].to_numpy() == 1, rng.normal(size=(n, 2))
    if kind == "variance":
        x *= np.where(second, 3.0, 1.0)
    elif kind == "shape":
        x = np.where(second, 0.97 * np.sign(x) + 0.24 * rng.normal(size=(n, 2)), x)
    elif kind == "joint":
        x = data[["x1", "x2"]].to_numpy()
    else:
        # They drag one group's mean, so that removing it moves the rest of that group.
        x += 25.0 * second * (rng.random((n, 1)) < 0.1)
    data[["x1", "x2"]] = x + 2.0 * second
    return data


def situation(
    name: str,
    n: int | None = None,
    *,
    family: str | None = None,
    effect: float = 0.0,
    rng: Any = None,
) -> pd.DataFrame:
    """An outcome ``y`` and a prediction ``pred`` that both follow the confounds.

    The other columns are ``age``, ``sex``, ``site``, ``motion`` and ``family``. ``attrs`` holds
    the ``formula``, ``family`` and ``groups`` to fit it with.

    ====================  ==============================================================
    ``plain``             linear confounding, equal variances
    ``unequal_variance``  four sites, where both have SD 0.5, 1, 1 and 3
    ``skewed``            log-normal noise in both
    ``curve``             both follow age squared, which the formula misses
    ``interaction``       both follow age by sex, which the formula misses
    ``families``          families of four share half their noise, in both
    ``smooth``            the prediction is a curve in age, plus a little noise
    ``two_smooths``       the same with curves in age and motion
    ``many_sites``        a binary outcome, 100 rows and 20 sites
    ``near_separation``   a binary outcome, 100 rows, all but determined by age
    ====================  ==============================================================

    :param n: rows; 200 unless stated above.
    :param family: ``"gaussian"``, ``"binomial"`` or ``"poisson"``.
    :param effect: the weight in the outcome's linear predictor of the prediction's own noise.
    """
    check_choice("name", name, SITUATIONS)
    small = name in ("many_sites", "near_separation")
    family = family or ("binomial" if small else "gaussian")
    check_choice("family", family, ("gaussian", "binomial", "poisson"))
    if small and family != "binomial":
        raise PredconfError(f"The situation {name!r} has a binary outcome.")
    n, rng = _start((100 if small else 200) if n is None else n, rng)
    age, motion = rng.uniform(-np.sqrt(3), np.sqrt(3), (2, n))
    sex, kin = rng.integers(2, size=n), np.arange(n) // (4 if name == "families" else 1)
    site = rng.permutation(n) % (20 if name == "many_sites" else 4)
    own, noise = rng.normal(size=(2, n))
    latent = np.zeros(n)  # noise that a discrete outcome has too
    shared = 0.7 * age + 0.5 * sex
    if name not in _FORMULAS:
        shared += np.array([-0.5, 0.0, 0.0, 0.5])[site % 4]

    if name == "unequal_variance":
        own, noise = own * _SITE_SDS[site], noise * _SITE_SDS[site]
    elif name == "skewed":
        own, noise = (np.exp([own, noise]) - np.sqrt(np.e)) / np.sqrt(np.e * (np.e - 1))
    elif name == "curve":
        shared += 0.8 * (age**2 - 1)
    elif name == "interaction":
        shared += 1.4 * age * (sex - 0.5)
    elif name == "families":
        common = rng.normal(size=(2, kin[-1] + 1))[:, kin]
        own, noise = np.sqrt(0.5) * (own + common[0]), np.sqrt(0.5) * noise
        latent = np.sqrt(0.5) * common[1]
    elif name in ("smooth", "two_smooths"):
        shared = np.sin(2.5 * age) + 0.5 * age + (name == "two_smooths") * np.cos(2 * motion)

    pred = shared + own * (0.2 if "smooth" in name else 1.0)
    eta = shared * (6 if name == "near_separation" else 1) + latent + effect * own
    if family == "gaussian":
        y = eta + noise
    else:
        y = (
            rng.poisson(np.exp(eta / 2))
            if family == "poisson"
            else 1 * (rng.random(n) < expit(eta))
        )
    data = pd.DataFrame(
        {
            "y": y,
            "pred": pred,
            "age": 45 + 15 * age,
            "sex": pd.Categorical.from_codes(sex, ["F", "M"]),
            "site": pd.Categorical.from_codes(
                site, [f"site{x + 1}" for x in range(site.max() + 1)]
            ),
            "motion": 0.2 + 0.1 * motion,
            "family": kin,
        }
    )
    data.attrs = {
        "formula": _FORMULAS.get(name, "y ~ pred + age + sex + site"),
        "family": family,
        "groups": "family" if name == "families" else None,
    }
    return data
