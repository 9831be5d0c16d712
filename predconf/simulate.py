"""These functions simulate data in which the truth is known.

In each, the prediction or the features add nothing to the confounds, unless `effect` says so.
"""

from __future__ import annotations

import math
from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from scipy.special import expit

from predconf._base import PredconfError, check_choice, check_count
from predconf._core.arguments import Seed
from predconf._core.parallel import generator
from predconf._core.parameters import with_shared_parameters

__all__ = ["FAILURES", "SITUATIONS", "classification", "failure", "regression", "situation"]

_Situation: TypeAlias = Literal[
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
]
_Failure: TypeAlias = Literal["variance", "shape", "joint", "outliers"]
_Strength: TypeAlias = Literal["low", "medium", "high"]

#: These are the names that `situation` takes.
SITUATIONS: tuple[_Situation, ...] = get_args(_Situation)
#: These are the kinds that `failure` takes.
FAILURES: tuple[_Failure, ...] = get_args(_Failure)

_LEVELS = get_args(_Strength)
_SITE_SDS = np.array([0.5, 1.0, 1.0, 3.0])
_FORMULAS = {
    "curve": "y ~ pred + age + sex",
    "interaction": "y ~ pred + age + sex",
    "families": "y ~ pred + age + sex",
    "smooth": "y ~ pred + s(age)",
    "two_smooths": "y ~ pred + s(age) + s(motion)",
}


def _start(n: int, rng: Seed | None) -> tuple[int, np.random.Generator]:
    """Check the number of rows, and make the random generator."""
    return check_count("n", n, 8, 10**8), generator(rng)


def _strength(confounding: str, values: tuple[float, float, float]) -> float:
    """Give the one of three `values` that goes with low, medium or high confounding."""
    check_choice("confounding", confounding, _LEVELS)
    return values[_LEVELS.index(confounding)]


@with_shared_parameters
def regression(
    n: int = 200, *, confounding: _Strength = "medium", effect: float = 0.0, rng: Seed | None = None
) -> pd.DataFrame:
    """Simulate the regression experiment of Dinga et al. (2020).

    The confound sets the outcome's mean, and the feature's mean and variance.

    :param n: the number of rows.
    :param confounding: how strongly the confound changes the feature's variance: ``"low"``,
        ``"medium"`` or ``"high"``.
    :param effect: how much the outcome rises, in residual standard deviations, with one standard
        deviation of the feature's own noise. At 0, the feature adds nothing to the confound.
    :returns: a data frame with the outcome ``y``, the feature ``x`` and the ``confound``.

    >>> import predconf as pc
    >>> pc.simulate.regression(rng=0).head(2).round(1)
           y      x  confound
    0  107.3  315.2      63.7
    1  107.2  137.6      27.0
    """
    n, rng = _start(n, rng)
    confound = rng.uniform(0, 100, n)
    own = rng.normal(size=n)  # This is the feature's part that is not due to the confound.
    x = 10 + 5 * confound + own * (10 + confound * _strength(confounding, (0.1, 0.2, 0.3)))
    y = 100 + 0.2 * confound + 5 * (rng.normal(size=n) + effect * own)
    return pd.DataFrame({"y": y, "x": x, "confound": confound})


@with_shared_parameters
def classification(
    n: int = 200, *, confounding: _Strength = "medium", effect: float = 0.0, rng: Seed | None = None
) -> pd.DataFrame:
    """Simulate the classification experiment of Dinga et al. (2020).

    A binary confound sets the outcome's rate, and the sign of the two features' correlation.

    :param n: the number of rows.
    :param confounding: ``"low"``, ``"medium"`` or ``"high"``, where the confound alone gets the
        outcome right in 60%, 70% or 80% of the rows.
    :param effect: the outcome's log odds ratio for one standard deviation of ``x1``. At 0, the
        features add nothing to the confound.
    :returns: a data frame with the outcome ``y``, the features ``x1`` and ``x2``, and the
        ``confound``.

    >>> import predconf as pc
    >>> pc.simulate.classification(rng=0).head(2).round(1)
       y   x1   x2  confound
    0  0 -1.3  0.7         1
    1  0 -1.4  1.6         1
    """
    n, rng = _start(n, rng)
    confound = rng.integers(2, size=n)
    x1 = rng.normal(size=n)
    sign = 1 - 2 * confound
    rate = _strength(confounding, (0.6, 0.7, 0.8))
    x2 = 0.9 * sign * x1 + np.sqrt(1 - 0.9**2) * rng.normal(size=n)
    y = rng.random(n) < expit(sign * np.log(rate / (1 - rate)) + effect * x1)
    return pd.DataFrame({"y": y.astype(int), "x1": x1, "x2": x2, "confound": confound})


@with_shared_parameters
def failure(kind: _Failure, n: int = 200, *, rng: Seed | None = None) -> pd.DataFrame:
    """Simulate features that still reveal a confound after it has been regressed out of them.

    The outcome depends on the binary confound alone, so whatever a model learns is confounding.

    :param kind: what the confound changes besides the features' means: their ``"variance"``, the
        ``"shape"`` of their distribution, their ``"joint"`` distribution, or their ``"outliers"``.
    :param n: the number of rows.
    :returns: a data frame with the outcome ``y``, the features ``x1`` and ``x2``, and the
        ``confound``.

    >>> import predconf as pc
    >>> data = pc.simulate.failure("variance", rng=0)
    >>> data.groupby("confound")["x1"].std().round(1).tolist()
    [1.0, 2.8]
    """
    check_choice("kind", kind, FAILURES)
    n, rng = _start(n, rng)
    data = classification(n, confounding="high", rng=rng)
    second = data[["confound"]].to_numpy() == 1  # These rows are in the second group.
    x = rng.normal(size=(n, 2))
    if kind == "variance":
        x *= np.where(second, 3.0, 1.0)
    elif kind == "shape":
        x = np.where(second, 0.97 * np.sign(x) + 0.24 * rng.normal(size=(n, 2)), x)
    elif kind == "joint":
        x = data[["x1", "x2"]].to_numpy()
    else:
        # The outliers drag one group's mean, so that removing it moves the rest of that group.
        x += 25.0 * second * (rng.random((n, 1)) < 0.1)
    data[["x1", "x2"]] = x + 2.0 * second
    return data


@with_shared_parameters
def situation(
    name: _Situation,
    n: int | None = None,
    *,
    family: Literal["gaussian", "binomial", "poisson"] | None = None,
    effect: float = 0.0,
    rng: Seed | None = None,
) -> pd.DataFrame:
    """Simulate an outcome and a prediction that both follow the confounds.

    Use it to see how a test behaves where the truth is known. These are the situations:

    ====================  ==============================================================
    ``plain``             The confounding is linear, and the variances are equal.
    ``unequal_variance``  The noise of both has SD 0.5, 1, 1 and 3 in four sites.
    ``skewed``            The noise of both is log-normal.
    ``curve``             Both follow age squared, which the formula misses.
    ``interaction``       Both follow age by sex, which the formula misses.
    ``families``          Families of four share half of the noise of both.
    ``smooth``            The prediction is a curve in age, plus a little noise.
    ``two_smooths``       The prediction is curves in age and motion, plus a little noise.
    ``many_sites``        The outcome is binary, with 100 rows in 20 sites.
    ``near_separation``   The outcome is binary, and age almost determines it in 100 rows.
    ====================  ==============================================================

    :param name: one of the situations above.
    :param n: the number of rows. The default is 200, unless the table says otherwise.
    :param family: the kind of outcome: ``"gaussian"``, ``"binomial"`` or ``"poisson"``. The default
        is gaussian, unless the table says otherwise.
    :param effect: the weight of the prediction's own noise in the outcome's linear predictor. At 0,
        the prediction adds nothing to the confounds.
    :returns: a data frame with the outcome ``y``, the prediction ``pred``, and ``age``, ``sex``,
        ``site``, ``motion`` and ``family`` (the relatives). Its ``attrs`` hold the ``formula``,
        ``family`` and ``groups`` to fit it with.

    >>> import predconf as pc
    >>> data = pc.simulate.situation("families", rng=0)
    >>> data.attrs
    {'formula': 'y ~ pred + age + sex', 'family': 'gaussian', 'groups': 'family'}
    """
    check_choice("name", name, SITUATIONS)
    small = name in ("many_sites", "near_separation")
    family = family or ("binomial" if small else "gaussian")
    check_choice("family", family, ("gaussian", "binomial", "poisson"))
    if small and family != "binomial":
        raise PredconfError(f"The situation {name!r} has a binary outcome.")
    n, rng = _start((100 if small else 200) if n is None else n, rng)
    age, motion = rng.uniform(-np.sqrt(3), np.sqrt(3), (2, n))
    sex = rng.integers(2, size=n)
    kin = np.arange(n) // (4 if name == "families" else 1)
    site = rng.permutation(n) % (20 if name == "many_sites" else 4)
    # `own` is the prediction's part that is not due to the confounds, and `noise` the outcome's.
    own, noise = rng.normal(size=(2, n))
    latent = np.zeros(n)  # A discrete outcome has this noise too.
    shared = 0.7 * age + 0.5 * sex  # The confounds add this to both.
    if name not in _FORMULAS:
        shared += np.array([-0.5, 0.0, 0.0, 0.5])[site % 4]

    if name == "unequal_variance":
        own = own * _SITE_SDS[site]
        noise = noise * _SITE_SDS[site]
    elif name == "skewed":
        own, noise = (np.exp([own, noise]) - np.sqrt(math.e)) / np.sqrt(math.e * (math.e - 1))
    elif name == "curve":
        shared += 0.8 * (age**2 - 1)
    elif name == "interaction":
        shared += 1.4 * age * (sex - 0.5)
    elif name == "families":
        common = rng.normal(size=(2, kin[-1] + 1))[:, kin]
        own = np.sqrt(0.5) * (own + common[0])
        noise = np.sqrt(0.5) * noise
        latent = np.sqrt(0.5) * common[1]
    elif name in ("smooth", "two_smooths"):
        shared = np.sin(2.5 * age) + 0.5 * age + (name == "two_smooths") * np.cos(2 * motion)

    pred = shared + own * (0.2 if "smooth" in name else 1.0)
    eta = shared * (6 if name == "near_separation" else 1) + latent + effect * own
    if family == "gaussian":
        y = eta + noise
    elif family == "poisson":
        y = rng.poisson(np.exp(eta / 2))
    else:
        y = 1 * (rng.random(n) < expit(eta))
    data = pd.DataFrame(
        {
            "y": y,
            "pred": pred,
            "age": 45 + 15 * age,
            "sex": pd.Categorical.from_codes(sex, ["F", "M"]),
            "site": pd.Categorical.from_codes(
                site, [f"site{code + 1}" for code in range(site.max() + 1)]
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
